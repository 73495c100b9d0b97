import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kaldi_support import random_gmms
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm

from wfst_asr.acoustic.dense_scorer import DenseScorer, instruction_sets
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.errors import FormatError

every_kernel = pytest.mark.parametrize("kernel", instruction_sets())


def exact(gmms, features):
    densities = norm.logpdf(features[:, None], gmms.gaussians.means, np.sqrt(gmms.gaussians.variances)).sum(axis=2)
    mixtures = map(slice, gmms.offsets[:-1], gmms.offsets[1:])
    return np.column_stack([logsumexp(densities[:, m], axis=1, b=gmms.weights[m]) for m in mixtures])


def scorer(gmms, kernel):
    return DenseScorer(gmms, kernel)


@every_kernel
@given(st.lists(st.integers(1, 9), min_size=1, max_size=70), st.integers(1, 41), st.integers(1, 110))
def test_scores_are_the_mixtures_log_likelihoods(kernel, counts, dim, frames):
    gmms = random_gmms(counts, dim)
    features = np.random.default_rng(1).normal(size=(frames, dim)).astype(np.float32)
    assert_allclose(scorer(gmms, kernel)(features), exact(gmms, features), atol=0.01, rtol=1e-4)


@every_kernel
def test_sharp_and_weightless_gaussians_are_scored_rightly(kernel):
    gmms = random_gmms([3] * 40, 13)
    variances, weights = gmms.gaussians.variances.copy(), gmms.weights.copy()
    variances[[0, 1, 2, 4, 100]] = 1e-3  # a whole mixture, and parts of others
    weights[[5, 7]] = 0
    gmms = DiagGmms(weights, gmms.gaussians.means, variances, sizes=gmms.sizes)
    features = (gmms.gaussians.means + 0.02).astype(np.float32)
    assert_allclose(scorer(gmms, kernel)(features), exact(gmms, features), atol=0.02, rtol=1e-4)


@every_kernel
def test_outliers_do_not_overflow_or_touch_other_frames(kernel):
    gmms = random_gmms([4] * 40, 20)
    score = scorer(gmms, kernel)
    calm = np.random.default_rng(2).normal(size=(12, 20)).astype(np.float32)
    wild = calm.copy()
    wild[1, 3], wild[3], wild[5, 0], wild[7], wild[9] = 300, 1e3, -1e5, 1e20, -3e38
    scores = score(wild)
    assert_array_equal(scores[::2], score(calm)[::2])
    assert_allclose(scores[:7], exact(gmms, wild[:7]), atol=0.01, rtol=1e-3)
    assert np.isfinite(scores).all() and scores[[7, 9]].max() < -1e10


@every_kernel
def test_scores_do_not_depend_on_the_block(kernel):
    score = scorer(random_gmms([1, 5, 2] * 20, 7), kernel)
    features = np.random.default_rng(3).normal(size=(250, 7))
    for size in (1, 7, 100):
        assert_array_equal(np.vstack([score(features[i : i + size]) for i in range(0, 250, size)]), score(features))


def test_bad_features_and_gaussians_are_refused():
    gmms = random_gmms([2, 2], 3)
    assert gmms.scores(np.zeros((0, 0))).shape == (0, 2)
    with pytest.raises(FormatError, match=r"\(5, 4\).*\[frames, 3\]"):
        gmms.scores(np.zeros((5, 4)))
    with pytest.raises(FormatError, match="NaN"):
        gmms.scores([[0, np.nan, 0]])
    with pytest.raises(FormatError, match="variance"):
        DiagGmms(gmms.weights, gmms.gaussians.means, gmms.gaussians.variances * 1e-20, sizes=gmms.sizes)


def test_mixtures_can_go_to_another_process_after_scoring():
    gmms = random_gmms([2, 2], 3)
    scores = gmms.scores(gmms.gaussians.means)
    assert_array_equal(pickle.loads(pickle.dumps(gmms)).scores(gmms.gaussians.means), scores)
