"""Each estimator, on data whose answer is known."""

import logging
import re
import shutil
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from wfst_asr.acoustic import fmllr
from wfst_asr.acoustic.adaptation import FILE
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.sparse_scorer import SparseScorer, certain
from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import POSTERIOR, EmissionScores, Spans, bounds
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.lexicon import Lexicon
from wfst_asr.train.graphs import expanded, triphones
from wfst_asr.train.phones import Inventory
from wfst_asr.train.recipe import train
from wfst_asr.train.trees import Events, monophone_tree, triphone_tree

INVENTORY = Inventory.of(Lexicon.of({"x": "A1 A0 B C D"}))


def random_mixtures(rng, sizes, dim):
    weights = np.concatenate([rng.dirichlet(np.ones(size)) for size in sizes])
    shape = len(weights), dim
    return DiagGmms(weights, 2 * rng.normal(size=shape), rng.uniform(0.5, 2, shape), sizes=sizes)


@pytest.mark.parametrize("dim", [1, 7, 40])
def test_the_sparse_scorer_agrees_with_the_library_s_mixtures(dim):
    rng = np.random.default_rng(dim)
    mixtures = random_mixtures(rng, [1, 4, 5, 19, 2], dim)
    x = mixtures.sample(rng.integers(5, size=70), rng).astype(np.float32)
    scorer, densities, dense = SparseScorer(mixtures), mixtures.log_densities(x), rng.random((70, 5))
    listed = np.array([(t, pdf, weight) for (t, pdf), weight in np.ndenumerate(dense)], POSTERIOR)
    total, statistics = scorer.statistics(x, listed)
    mixtures.gaussians.centre[:] = 0
    assert total == pytest.approx((dense * densities).sum(), rel=1e-5)
    np.testing.assert_allclose(statistics, mixtures.statistics(x, dense), rtol=1e-3, atol=0.02)

    tree = monophone_tree(INVENTORY)
    graph = triphones([[]], INVENTORY.silence)  # silence alone has five pdfs
    network = expanded(graph, tree, TransitionModel.from_tree(INVENTORY.topology, tree)).network
    table, spans = np.pad(densities / 2, ((0, 0), (0, tree.n_pdfs - 5))), Spans(bounds([70]))
    np.testing.assert_allclose(
        network.forward(scorer.scores(x, 0.5), spans), network.forward(EmissionScores.table(table), spans), rtol=1e-5
    )


def test_a_transcript_s_graph_has_each_way_of_saying_it_once():
    words = [[([2, 3], np.log(0.3)), ([4], np.log(0.7))], [([5], 0.0)]]
    graph, found = triphones([[[([9], 0.0)]], words], silence=1), {}
    pending = [([node], graph.log_start[node]) for node in range(*graph.nodes[1:]) if graph.log_start[node] > -np.inf]
    while pending:
        path, weight = pending.pop()
        arcs = np.flatnonzero(graph.source == path[-1])
        pending += [([*path, graph.target[arc]], weight + graph.log_prob[arc]) for arc in arcs]
        if graph.log_end[path[-1]] > -np.inf:
            left, phones, right = graph.contexts[path].T.tolist()
            assert (left, right) == ([0, *phones[:-1]], [*phones[1:], 0])
            found[tuple(phones)] = found.get(tuple(phones), 0) + np.exp(weight + graph.log_end[path[-1]])
    ways = product([[], [1]], words[0], [[], [1]], [[], [1]])
    assert found == pytest.approx({(*a, *word, *b, 5, *c): np.exp(weight) / 8 for a, (word, weight), b, c in ways})


def test_the_tree_splits_where_the_context_matters():
    ids = {name: number for number, name in enumerate(INVENTORY.phones.names)}
    phones = [ids[name] for name in ("A1_I", "A0_I", "B_I", "C_I", "D_I")]
    *contexts, states = np.array(list(product(phones, phones, phones, range(3)))).T
    left, phone, _ = contexts
    shifted = (phone == ids["B_I"]) & (states == 0) & (left == ids["C_I"]) | (phone == ids["A1_I"]) & (states == 1)
    means = (phone + 3.0 * shifted) * (phone > ids["A1_I"]) + 3.0 * shifted
    statistics = 30 * np.column_stack([np.ones(len(means)), means, means**2 + 1]).astype(np.float32)
    events = Events(np.column_stack(contexts), states, statistics)
    tree = triphone_tree(events, INVENTORY, monophone_tree(INVENTORY).n_pdfs + 2)
    pdfs = tree.pdfs(events.contexts, states)
    assert len(set(pdfs[shifted])) == 2
    assert not set(pdfs[shifted]) & set(pdfs[~shifted])
    assert (tree.pdfs(list(product(range(len(ids)), range(1, len(ids)), [0])), 2) >= 0).all()


def distorted_speaker(rng, n_frames):
    mixtures, pdfs = random_mixtures(rng, [1] * 20, 3), rng.integers(20, size=n_frames)
    true = fmllr.identity(3) + 0.2 * rng.normal(size=(3, 4))
    x = np.linalg.solve(true[:, :3], (mixtures.sample(pdfs, rng) - true[:, 3]).T).T.astype(np.float32)
    terms = fmllr.frame_terms(SparseScorer(mixtures), x, certain(np.arange(n_frames), pdfs))
    return (
        fmllr.objective(x, terms),
        true,
        lambda w: mixtures.log_densities(x @ w[:, :3].T + w[:, 3])[range(n_frames), pdfs],
    )


def test_fmllr_undoes_a_distortion():
    goal, true, _ = distorted_speaker(np.random.default_rng(0), 50_000)
    np.testing.assert_allclose(fmllr.maximised(goal, fmllr.identity(3)), true, atol=0.02)


def test_with_a_prior_fmllr_finds_what_a_general_optimiser_finds():
    rng = np.random.default_rng(1)
    goal, _, densities = distorted_speaker(rng, 60)
    prior = fmllr.Prior.fit(fmllr.identity(3) + 0.1 * rng.normal(size=(6, 3, 4)))
    directions = prior.directions.reshape(-1, 12)
    precision = np.linalg.inv(directions.T @ directions + np.diag(1 / prior.precisions.ravel()))

    def cost(change):
        w = prior.mean + change.reshape(3, 4)
        return change @ precision @ change / 2 - densities(w).sum() - 60 * np.linalg.slogdet(w[:, :3])[1]

    np.testing.assert_allclose(
        prior.likeliest(goal).ravel(), prior.mean.ravel() + minimize(cost, np.zeros(12)).x, atol=3e-3
    )


def test_adapting_raises_a_new_speaker_s_likelihood(trained, speech):
    plain, said = GmmModel.load(trained), list(speech(1, 10, seed=9).features.values())
    model, plain.adaptation = GmmModel.load(trained), None
    speaker = model.speaker(said)
    before = np.concatenate([plain.scores(x, plain.speaker(said)).max(1) for x in said]).mean()
    after = np.concatenate([model.scores(x, speaker).max(1) for x in said]).mean()
    assert after + np.linalg.slogdet(speaker.transform[:, :-1])[1] > before + 0.3
    np.testing.assert_array_equal(model.scores(said[0]), model.scores(said[0], model.speaker(said[:1])))
    assert model.speaker([np.zeros((0, 5)), np.full((9, 5), np.nan)]) is None
    assert np.isfinite(model.scores(np.zeros((1, 5)))).all()


def test_a_damaged_adaptation_file_is_refused_or_harmless(trained, speech, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    whole, rng = (trained / FILE).read_bytes(), np.random.default_rng(0)
    x, refused = speech(1, 1).features["s0-0"], 0
    for case in range(60):
        content = bytearray(whole[: rng.integers(len(whole))] if case < 10 else whole)
        for place in rng.integers(-3000, 700, 4 * (case >= 10)) if case % 2 else rng.integers(len(content), size=20):
            content[place] = rng.integers(256)
        (tmp_path / FILE).write_bytes(content)
        try:
            assert np.isfinite(GmmModel.load(tmp_path).scores(x)).all()
        except FormatError:
            refused += 1
    assert refused >= 10


def test_mmi_raises_its_objective(speech, tmp_path, caplog):
    said = speech()
    for matrix in said.features.values():
        matrix += 2.5 * np.random.default_rng(len(matrix)).normal(size=matrix.shape)
    folder = said.write(tmp_path / "data")
    with caplog.at_level(logging.INFO, "wfst_asr"):
        train(folder, folder / "lexicon.txt", tmp_path / "model", stages=["mono", "mmi"])
    objectives = list(map(float, re.findall(r"objective (\S+)", caplog.text)))
    assert len(objectives) > 1
    assert (np.diff(objectives) > 0).all()
