"""Cuts a lexicon's entries into graphones: single letters, each with the phones that it stands for."""

from typing import Any, NamedTuple

import numpy as np

from wfst_asr._native import ffi, lib
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints, offsets_from, take

ITERATIONS = 5
EVENNESS = 0.5
RAREST = 1 / 4000  # of a letter's uses; rarer graphones come from abbreviations and slips, and only slow the search

_BATCH = 10_000

Rows = tuple[Ints, Ints]


class Graphones(NamedTuple):
    letters: Ints  # by graphone, ascending; of one letter's graphones, the commonest is first
    phones: Rows  # by graphone
    entries: Rows  # the graphones of each entry that could be cut


def c_rows(values: Ints, offsets: Ints) -> dict[str, Any]:
    return {"values": pointer(values), "offsets": pointer(offsets)}


def find_graphones(letters: Rows, phones: Rows) -> Graphones:
    """Learn graphones from entries, given as their letters and their phones."""
    n_letters, n_phones = np.diff(letters[1]), np.diff(phones[1])
    fit = np.flatnonzero((n_letters > 0) & (np.maximum(n_letters, n_phones) <= lib.MAX_ALIGNED))
    letters, phones = take(*letters, fit), take(*phones, fit)
    spans, keys = _align(letters, phones)
    aligned = np.flatnonzero(keys[letters[1][:-1]] >= 0)
    units = take(*phones, aligned)[0]
    (spans, offsets), (keys, _) = take(spans, letters[1], aligned), take(keys, letters[1], aligned)

    distinct, used, counts = np.unique(keys, return_inverse=True, return_counts=True)
    examples = np.empty(distinct.size, np.intp)
    examples[used] = np.arange(used.size)
    letter = (distinct >> lib.LETTER_SHIFT).astype(np.int32)
    kept = np.lexsort((-counts, letter))
    kept = kept[(counts >= RAREST * np.bincount(letter, counts)[letter])[kept]]
    ids = np.full(distinct.size, -1, np.int32)
    ids[kept] = np.arange(kept.size)
    sequences = ids[used]
    whole = np.flatnonzero(np.minimum.reduceat(sequences, offsets[:-1]) >= 0)
    return Graphones(letter[kept], take(units, offsets_from(spans), examples[kept]), take(sequences, offsets, whole))


def _align(letters: Rows, phones: Rows) -> tuple[Ints, np.ndarray]:
    size = letters[1].size - 1
    batches = [(first, min(first + _BATCH, size)) for first in range(0, size, _BATCH)]
    hash_bits = max(18, phones[0].size.bit_length() + 1)
    weights = np.ones(1 << hash_bits, np.float32)
    entries = ffi.new("Entries *", [c_rows(*letters), c_rows(*phones), pointer(weights), hash_bits, EVENNESS])
    for _ in range(ITERATIONS):
        counts = np.zeros_like(weights)
        for first, end in batches:
            lib.count_graphones(entries, first, end, pointer(counts))
        weights[:] = counts / max(size, 1) + 1e-15
    spans, keys = np.zeros(letters[0].size, np.int32), np.full(letters[0].size, -1, np.int64)
    for first, end in batches:
        lib.align_entries(entries, first, end, pointer(spans), pointer(keys))
    return spans, keys
