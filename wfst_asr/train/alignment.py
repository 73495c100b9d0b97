"""Finds the HMM state of each frame, given the transcripts."""

from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.sparse_scorer import Posteriors, SparseScorer, certain
from wfst_asr.hmm.network import POSTERIOR, Floats, Spans, bounds
from wfst_asr.hmm.probabilities import normalised
from wfst_asr.hmm.topology import HmmTopology
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.train.graphs import Ints, expanded, pdfs_of
from wfst_asr.train.phones import MOST_STATES, Inventory
from wfst_asr.train.shards import TrainingSet, TrainingShard

BEAMS = (100.0, 400.0)  # in nats; the second is for utterances whose end the first does not reach

# A stay in one state. `next` is the state that follows within the phone, or the final state.
RUN = np.dtype([("context", "i2", 3), ("state", "i1"), ("next", "i1"), ("start", "i4"), ("length", "i4")])

_MISFIT_RATIO = 2.4
_MISFIT_MARGIN = 3.0  # nats a frame
_LEAST_TRANSITION = 0.01
_PRIOR_TRANSITIONS = 5.0


def align(
    features: str, tree: ContextTree, transitions: TransitionModel, scorer: SparseScorer, shard: TrainingShard
) -> None:
    """Store the shard's "runs", and note the utterances that have none."""
    graph = shard.load_graph()
    network, states, node, rank = expanded(graph, tree, transitions)
    scores, path = scorer.scores(shard.load(features)), np.full(shard.frames[-1], -1, np.int32)
    wanted = np.array([id not in shard.left_out for id in shard.ids])
    totals = _widening(
        lambda part, beam: network.viterbi(scores, part, path, beam), Spans(shard.frames, states), wanted
    )

    starts = np.flatnonzero(np.diff(path, prepend=-2))
    state, lengths = path[starts], np.diff(starts, append=len(path))
    following = np.append(state[1:], -1)
    runs = np.empty(len(starts), RUN)
    runs["context"], runs["state"] = graph.contexts[node[state]], rank[state]
    runs["next"] = np.where((node[following] == node[state]) & (following >= 0), rank[following], rank[state] + 1)
    runs["start"], runs["length"] = starts, lengths
    shard.save("runs", runs[state >= 0])
    shard.unaligned = [shard.ids[i] for i in np.flatnonzero(np.isneginf(totals))]


def soft_posteriors(
    tree: ContextTree,
    transitions: TransitionModel,
    scale: float,
    longest: int,
    scorer: SparseScorer,
    shard: TrainingShard,
) -> Posteriors:
    """Return the pdfs' posteriors over all paths, in utterances of up to `longest` frames, with scores scaled."""
    network, states, _, _ = expanded(shard.load_graph(), tree, transitions)
    scores, parts = scorer.scores(shard.load("features"), scale), [np.empty(0, POSTERIOR)]

    def run(part: Spans, beam: float) -> Floats:
        totals, posteriors = network.sparse_posteriors(scores, part, beam * max(scale, 0.3), 0.01)
        parts.append(posteriors)
        return totals

    _widening(run, Spans(shard.frames, states), np.diff(shard.frames) <= longest)
    return np.concatenate(parts)


def _widening(run: Callable[[Spans, float], Floats], spans: Spans, wanted: NDArray[np.bool_]) -> Floats:
    totals = np.full(len(wanted), -np.inf)
    for beam in BEAMS:
        edges = np.flatnonzero(np.diff(wanted & np.isneginf(totals), prepend=False, append=False))
        for first, last in edges.reshape(-1, 2):
            totals[first:last] = run(spans.part(first, last), beam)
    return totals


def frames_of(runs: NDArray[np.void]) -> Ints:
    ends = bounds(runs["length"])
    return np.arange(ends[-1]) + np.repeat(runs["start"] - ends[:-1], runs["length"])


def hard_posteriors(runs: NDArray[np.void], tree: ContextTree) -> Posteriors:
    return certain(frames_of(runs), np.repeat(pdfs_of(tree, runs["context"], runs["state"]), runs["length"]))


def speech_posteriors(shard: TrainingShard, tree: ContextTree, inventory: Inventory) -> Posteriors:
    """Return the aligned pdfs of the frames that are neither silence nor noise."""
    runs = shard.load("runs")
    return hard_posteriors(runs[~np.isin(runs["context"][:, 1], inventory.quiet)], tree)


def leave_out_misfits(corpus: TrainingSet, gmms: DiagGmms, tree: ContextTree, inventory: Inventory) -> None:
    """Set aside the utterances whose aligned pdfs score much further below each frame's best than the rest do."""

    def mean_gaps(shard: TrainingShard) -> Floats:
        x, runs = shard.load("features"), shard.load("runs")
        aligned = hard_posteriors(runs[~np.isin(runs["context"][:, 1], inventory.quiet[1:])], tree)  # not noise
        utterance, gaps = np.searchsorted(shard.frames[1:], aligned["frame"], "right"), []
        for block in np.split(aligned, range(1000, len(aligned), 1000)):
            scores = gmms.scores(x[block["frame"]])
            gaps.append(scores.max(1) - scores[np.arange(len(block)), block["label"]])
        sums, frames = (np.bincount(utterance, weights, len(shard.ids)) for weights in (np.concatenate(gaps), None))
        return sums / np.maximum(frames, 1)

    gaps = np.concatenate(list(corpus.map(mean_gaps)))
    usual = np.median(gaps[gaps > 0]) if gaps.any() else 0.0
    misfits = gaps > max(usual * _MISFIT_RATIO, usual + _MISFIT_MARGIN)
    ids = compress((id for shard in corpus.shards for id in shard.ids), misfits)
    corpus.leave_out(dict.fromkeys(ids, "its transcript does not fit its audio; check the transcript"))
    for shard in corpus.shards:
        runs, kept = shard.load("runs"), np.array([id not in shard.left_out for id in shard.ids])
        shard.save("runs", runs[kept[np.searchsorted(shard.frames[1:], runs["start"], "right")]])


def estimate_transitions(corpus: TrainingSet, topology: HmmTopology, tree: ContextTree) -> TransitionModel:
    """Count the aligned transitions. All the phones that share a pdf share its probabilities."""

    def count(shard: TrainingShard) -> list[Floats]:
        runs, counts = shard.load("runs"), np.zeros((tree.n_pdfs, MOST_STATES + 1))
        pdfs = pdfs_of(tree, runs["context"], runs["state"])
        np.add.at(counts, (pdfs, runs["state"]), runs["length"] - 1.0)
        np.add.at(counts, (pdfs, runs["next"]), 1.0)
        return [counts]

    [counts] = corpus.sum(count)
    untrained = TransitionModel.from_tree(topology, tree)
    cells = untrained.pdf[1:], untrained.destination[1:]
    prior = np.zeros_like(counts)
    prior[cells] = np.exp(untrained.log_prob[1:])
    shares = np.maximum(normalised(counts + _PRIOR_TRANSITIONS * prior, prior), _LEAST_TRANSITION * (prior > 0))
    return TransitionModel(topology, untrained.tuples, np.append(0, np.log(normalised(shares, prior)[cells])))
