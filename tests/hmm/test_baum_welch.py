from itertools import islice

import numpy as np
import pytest

from wfst_asr.errors import FormatError
from wfst_asr.hmm import HMM, Discrete, Gaussians, MarkovChain, Mixtures
from wfst_asr.hmm.quantise import kmeans, lbg, quantise

KINDS = ["discrete", "diagonal", "full", "mixture"]


def random_model(kind, rng, n=3):
    roots = rng.normal(size=(n, 2, 2))
    emissions = {
        "discrete": Discrete(rng.dirichlet(np.ones(5), n)),
        "diagonal": Gaussians(2 * rng.normal(size=(n, 2)), rng.uniform(0.5, 2, (n, 2))),
        "full": Gaussians(2 * rng.normal(size=(n, 2)), roots @ roots.mT + np.eye(2)),
        "mixture": Mixtures(rng.dirichlet([5, 5], n), 2 * rng.normal(size=(n, 2, 2)), rng.uniform(0.5, 2, (n, 2, 2))),
    }
    return HMM(MarkovChain(rng.dirichlet(np.ones(n)), rng.dirichlet(np.ones(n), n)), emissions[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_one_step_equals_hmmlearn_s(kind):
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    model = random_model(kind, rng)
    sequences = [model.sample(length, rng)[0] for length in rng.integers(1, 200, 60)]
    old, options = model.emissions, {"n_components": 3, "n_iter": 1, "init_params": ""}
    if kind == "discrete":
        peer = hmm.CategoricalHMM(**options)
        peer.emissionprob_ = old.probabilities
    elif kind == "mixture":
        peer = hmm.GMMHMM(n_mix=2, **options)
        peer.weights_, peer.means_ = old.weights.reshape(3, 2), old.gaussians.means.reshape(3, 2, 2)
        peer.covars_ = old.gaussians.variances.reshape(3, 2, 2)
    else:
        peer = hmm.GaussianHMM(covariance_type=kind[:4], covars_prior=0, **options)
        peer.means_, peer.covars_ = old.means, old.variances
    peer.startprob_, peer.transmat_ = model.chain.start, model.chain.transitions
    stacked = np.concatenate(sequences)
    peer.fit(stacked.reshape(len(stacked), -1), [len(each) for each in sequences])

    (_, before), (fitted, _) = islice(model.baum_welch(sequences), 2)
    new, close = fitted.emissions, np.testing.assert_allclose
    close(before, peer.monitor_.history[0])
    close(fitted.chain.start, peer.startprob_)
    close(fitted.chain.transitions, peer.transmat_)
    if kind == "discrete":
        close(new.probabilities, peer.emissionprob_)
    elif kind == "mixture":
        close(new.weights, peer.weights_.ravel())
        close(new.gaussians.means, peer.means_.reshape(6, 2))
        # hmmlearn takes a mixture's variances about the old means.
        moved = (new.gaussians.means - old.gaussians.means) ** 2
        close(new.gaussians.variances + moved, peer.covars_.reshape(6, 2))
    else:
        close(new.means, peer.means_)
        close(new.variances, peer.covars_ if kind == "full" else np.diagonal(peer.covars_, axis1=1, axis2=2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_the_likelihood_never_falls(kind, seed):
    rng = np.random.default_rng(seed)
    source, model = random_model(kind, rng), random_model(kind, rng, 4)
    if seed % 2:
        model = HMM(MarkovChain.left_to_right(4), model.emissions)
    sequences = [source.sample(length, rng)[0] for length in rng.integers(4, 40, 2 + 5 * seed)]
    history = np.array([total for _, total in islice(model.baum_welch(sequences), 40)])
    assert np.diff(history).min() > -1e-7
    assert history[-1] > history[0] + 1


def test_models_are_recovered_from_their_samples():
    rng = np.random.default_rng(0)
    chain = MarkovChain([0.6, 0.4], [[0.9, 0.05], [0.2, 0.77]], end=[0.05, 0.03])
    start = MarkovChain([0.5, 0.5], [[0.6, 0.3], [0.3, 0.6]], end=[0.1, 0.1])
    mixtures = Mixtures([[0.3, 0.7], [0.5, 0.5]], [[[-8], [-3]], [[2], [7]]], [[[1], [0.5]], [[2], [1]]])
    for true, guess, parameters in [
        (Discrete([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]]), Discrete([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]]), "probabilities"),
        (Gaussians([[0], [3]], [[1], [2]]), Gaussians([[-1], [1]], [[5], [5]]), "means variances"),
        (mixtures, Mixtures([[0.5, 0.5]] * 2, [[[-6], [-5]], [[4], [5]]], np.full((2, 2, 1), 4)), "weights"),
    ]:
        fitted = HMM(start, guess).fit([HMM(chain, true).sample(seed=rng)[0] for _ in range(1500)])
        for name in ("start", "transitions", "end"):
            np.testing.assert_allclose(getattr(fitted.chain, name), getattr(chain, name), atol=0.04)
        for name in parameters.split():
            np.testing.assert_allclose(getattr(fitted.emissions, name), getattr(true, name), atol=0.04, rtol=0.04)
    np.testing.assert_allclose(fitted.emissions.gaussians.means, mixtures.gaussians.means, atol=0.1)


def test_constant_data_and_unvisited_states_leave_a_usable_model():
    model = HMM(MarkovChain([1, 0], np.eye(2)), Gaussians([[0.0], [5.0]], [[1.0], [1.0]])).fit([[2.0] * 9])
    assert model.emissions.means.tolist() == [[2], [5]]
    assert np.isfinite(model.log_likelihood([2.0, 3.0]))


def test_a_large_offset_in_the_data_costs_no_precision():
    frames = np.random.default_rng(0).normal(size=(500, 1))
    model = HMM(MarkovChain.uniform(1), Gaussians([[1e9]], [[1]])).fit([frames + 1e9])
    assert model.emissions.variances[0, 0] == pytest.approx(frames.var(), rel=1e-6)


def test_splitting_keeps_each_state_s_mean():
    mixtures = random_model("mixture", np.random.default_rng(0)).emissions
    grown = mixtures.split([1, 3, 9])
    assert grown.sizes.tolist() == [2, 3, 9]
    assert len(np.unique(grown.gaussians.means, axis=0)) == 14
    means = [each.by_state(each.weights[:, None] * each.gaussians.means) for each in (mixtures, grown)]
    np.testing.assert_allclose(*means)


def test_a_markov_chain_is_counted_from_its_samples():
    chain = MarkovChain([1, 0], [[0.9, 0.1], [0.3, 0.7]])
    fitted = MarkovChain.uniform(2).fit([chain.sample(20_000, seed=0)])
    np.testing.assert_allclose(fitted.transitions, chain.transitions, atol=0.02)
    np.testing.assert_allclose(chain.stationary(), [0.75, 0.25])
    np.testing.assert_allclose(MarkovChain([1, 0], [[0, 1], [1, 0]]).stationary(), [0.5, 0.5])
    assert chain.log_likelihood([0, 0, 1]) == pytest.approx(np.log(0.9 * 0.1))


@pytest.mark.parametrize("method", [kmeans, lbg])
def test_codebooks_find_separate_clusters(method):
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [20, 0], [0, 20], [20, 30], [50, 50]])
    codebook = method(np.repeat(centres, 100, axis=0) + rng.normal(size=(500, 2)), 5)
    np.testing.assert_allclose(codebook[quantise(codebook, centres)], centres, atol=0.4)
    assert np.isfinite(method(np.ones((9, 2)), 4)).all()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: MarkovChain([0.5, 0.4], np.eye(2)), "sums to 0.9"),
        (lambda: MarkovChain([1, 0], np.eye(3)), r"shape is \(3, 3\)"),
        (lambda: Discrete([[-0.7, -0.7]]), "logarithms"),
        (lambda: Gaussians([[0]], [[0]]), "above 0"),
        (lambda: HMM(MarkovChain.uniform(2), Discrete([[1]])), "2 states"),
        (lambda: HMM(MarkovChain.uniform(1), Discrete([[1]])).viterbi([0, 1]), "from 0 to 0"),
        (lambda: HMM(MarkovChain.uniform(1), Discrete([[1]])).viterbi([]), "at least one"),
        (lambda: HMM(MarkovChain.uniform(1), Gaussians([[0]], [[1]])).viterbi([np.nan]), "NaN"),
    ],
)
def test_a_bad_model_or_sequence_is_refused_with_its_cause(build, cause):
    with pytest.raises(FormatError, match=cause):
        build()
