"""Kaldi's programs as an oracle, a small model, and damage for parsers."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import strategies as st

from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.pipeline import FeaturePipeline
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.hmm.topology import FINAL, HmmState, HmmTopology
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import PDF_CLASS, ContextTree, Split, Table
from wfst_asr.io.inputs import read_inputs

PLAIN = (HmmState(0, 0, ((0, 0.75), (1, 0.25))), HmmState(1, 1, ((1, 0.5), (2, 0.5))), FINAL)
CHAIN = (HmmState(0, 1, ((0, 0.5), (1, 0.5))), FINAL)
TREE = ContextTree(
    3,
    1,
    Table(
        1,
        (
            None,
            Table(PDF_CLASS, (0, 1)),
            Split(PDF_CLASS, frozenset({0}), Split(0, frozenset({0, 1}), 2, 3), 4),
            Split(PDF_CLASS, frozenset({0}), 5, Split(2, frozenset({3}), 6, 7)),
        ),
    ),
)


def kaldi(program, *args):
    """Return what a Kaldi program prints."""
    if not shutil.which(program):
        pytest.skip(f"needs Kaldi's {program} on the PATH")
    env = os.environ | {"LD_PRELOAD": ""}  # scripts/sanitize preloads a C++ library that Kaldi may not run with
    done = subprocess.run([program, *map(str, args)], capture_output=True, env=env)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def load_all(*inputs, **options):
    return {utterance.id: utterance.load() for utterance in read_inputs(inputs, **options)}


def random_gmms(counts, dim, seed=0):
    rng, size = np.random.default_rng(seed), sum(counts)
    weights = np.concatenate([rng.dirichlet(np.ones(count)) for count in counts])
    return DiagGmms(weights, rng.normal(size=(size, dim)), rng.uniform(0.3, 2, (size, dim)), sizes=counts)


def small_model(pipeline=None, dim=39, hmm=PLAIN):
    transitions = TransitionModel.from_tree(HmmTopology(dict.fromkeys((1, 2, 3), hmm)), TREE)
    gmms, front_end = random_gmms([1, 2, 3, 1, 2, 3, 1, 2], dim), FrontEnd("mfcc", {"use-energy": False})
    pipeline = pipeline or FeaturePipeline(norm_vars=True, deltas=(2, 2))
    return GmmModel(PhoneUnits(transitions, TREE, ["<eps>", "SIL", "a", "é"]), gmms, pipeline, front_end)


@st.composite
def damaged(draw, data, within=None):
    """Draw `data` cut short, or with a few bytes changed."""
    places = st.integers(0, (within or len(data)) - 1)
    if draw(st.integers(0, 3)) == 0:
        return data[: draw(places)]
    altered = bytearray(data)
    for place, value in draw(st.lists(st.tuples(places, st.sampled_from(b"\0\1\4\x7f\x80\xff -9[]\n")), max_size=3)):
        altered[place] = value
    return bytes(altered)
