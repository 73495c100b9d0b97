"""The recursions, against every path written out and against hmmlearn."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from wfst_asr.errors import FormatError
from wfst_asr.hmm import HMM, Discrete, Gaussians, MarkovChain
from wfst_asr.hmm.network import EmissionScores, Spans, bounds
from wfst_asr.hmm.probabilities import log


def random_chain(rng, n, ends):
    moves = rng.dirichlet(np.ones(n + ends), n)
    if rng.random() < 0.7:
        moves *= rng.random(moves.shape) < 0.6
        moves[range(n), rng.integers(n, size=n)] += 0.1
        moves[:, -1] += rng.choice([1e-250, 1e-140, 0.1], n)
    moves /= moves.sum(1, keepdims=True)
    return MarkovChain(rng.dirichlet(np.ones(n)), moves[:, :n], moves[:, n] if ends else None)


def every_path(chain, densities):
    paths = np.array(list(product(range(chain.n_states), repeat=len(densities))))
    priors = [chain.log_likelihood(path) for path in paths]
    return paths, priors + densities[range(len(densities)), paths].sum(1)


@pytest.mark.parametrize("seed", range(60))
def test_recursions_equal_the_sum_and_the_best_of_every_path(seed):
    rng = np.random.default_rng(seed)
    n, length = rng.integers(1, 6), rng.integers(1, 5)
    chain = random_chain(rng, n, ends=seed % 2)
    spread = [1, 15, 100][seed % 3]  # the widest sets states thousands of nats apart
    model = HMM(chain, Gaussians(spread * rng.normal(size=(n, 2)), rng.uniform(0.5, 2, (n, 2))))
    frames = spread * rng.normal(size=(length, 2))
    paths, joint = every_path(chain, model.emissions.log_densities(frames))
    total, shares = logsumexp(joint), np.exp(joint - logsumexp(joint))
    posteriors = np.array([np.bincount(column, shares, n) for column in paths.T])
    moves = np.zeros((n, n))
    np.add.at(moves, (paths[:, :-1], paths[:, 1:]), shares[:, None])

    assert model.log_likelihood(frames) == pytest.approx(total, rel=1e-11)
    np.testing.assert_allclose(model.posteriors(frames), posteriors, atol=1e-10)
    np.testing.assert_allclose(np.exp(model.forward(frames) + model.backward(frames) - total), posteriors, atol=1e-9)
    np.testing.assert_allclose(model.count(model.batches([frames])).transitions, moves, atol=1e-10)
    path, best = model.viterbi(frames)
    assert best == pytest.approx(joint.max(), rel=1e-11)
    assert list(path) == list(paths[joint.argmax()])


def test_a_path_far_below_the_best_survives_until_it_wins():
    model = HMM(MarkovChain([0.5, 0.5], np.eye(2)), Discrete([[0.9, 0.1], [0.1, 0.9]]))
    symbols = [0] * 2000 + [1] * 2001
    expected = np.logaddexp(*(np.log([0.9, 0.1]) @ counts for counts in ([2000, 2001], [2001, 2000]))) + np.log(0.5)
    assert model.log_likelihood(symbols) == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(model.posteriors(symbols), np.tile([0.1, 0.9], (4001, 1)), atol=1e-8)


def test_a_million_observations_give_hmmlearn_s_answers():
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    peer = hmm.CategoricalHMM(3, n_features=4, implementation="scaling")
    peer.startprob_, peer.transmat_ = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 3)
    peer.emissionprob_ = rng.dirichlet(np.ones(4), 3)
    model = HMM(MarkovChain(peer.startprob_, peer.transmat_), Discrete(peer.emissionprob_))
    symbols = rng.integers(4, size=(1_000_000, 1))
    total, posteriors = peer.score_samples(symbols)
    assert model.log_likelihood(symbols) == pytest.approx(total, rel=1e-10)
    assert abs(model.posteriors(symbols) - posteriors).max() < 1e-9
    assert model.viterbi(symbols)[1] == pytest.approx(peer.decode(symbols)[0], rel=1e-10)


def test_a_beam_keeps_the_posteriors_that_matter():
    rng = np.random.default_rng(1)
    model = HMM(MarkovChain.left_to_right(30), Gaussians(3 * rng.normal(size=(30, 4)), np.ones((30, 4))))
    sequences = [model.sample(seed=rng)[0] for _ in range(50)]
    scores = EmissionScores.table(model.emissions.log_densities(np.vstack(sequences)))
    spans = Spans(bounds([len(each) for each in sequences]))
    totals, listed = model.chain.network.sparse_posteriors(scores, spans, beam=30, least_weight=1e-4)
    dense = np.zeros((spans.frames[-1], 30))
    dense[listed["frame"], listed["label"]] = listed["weight"]
    np.testing.assert_allclose(totals, [model.log_likelihood(each) for each in sequences])
    assert abs(dense - np.vstack([model.posteriors(each) for each in sequences])).max() < 1.1e-4
    assert len(listed) < dense.size / 10


def test_a_sequence_with_no_path_has_no_likelihood_and_no_posteriors():
    model = HMM(MarkovChain.left_to_right(3), Discrete([[1, 0]] * 3))
    for symbols in ([0, 0], [0, 1, 0, 0]):
        assert model.log_likelihood(symbols) == -np.inf
        for question in (model.posteriors, model.viterbi, lambda each: model.fit([each])):
            with pytest.raises(FormatError, match="probability 0"):
                question(symbols)
    np.testing.assert_allclose(model.forward([0, 0]), log(np.array([[1, 0, 0], [0.75, 0.25, 0]])))
