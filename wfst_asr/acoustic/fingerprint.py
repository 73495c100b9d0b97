"""Tells HMM models apart by what their score columns mean. Graph files store it, so it must never change."""

import zlib

import numpy as np

from wfst_asr.acoustic.gmm_model import GmmModel


def fingerprint(model: GmmModel) -> int:
    """Return a number that further training of the same tree leaves as it is."""
    tuples = np.unique(model.transitions.tuples, axis=0).astype("<i4")
    phones = " ".join(model.phones[phone] for phone in model.transitions.topology.phones)
    return zlib.crc32(phones.encode() + tuples.tobytes())
