"""The part of an n-gram that is composed into the graph when the search applies all of it.

Its costs only steer the pruning: a word's last arc gives back what the word was charged, and the search then charges
what the whole model asks. So a path that backs off where it should not is no cheaper for it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wfst_asr.graph.packed import EPSILON, FINAL, WORD, ArcList, make_arcs, no_arcs
from wfst_asr.graph.topology import Topology
from wfst_asr.lm.automaton import BackoffArcs
from wfst_asr.lm.ngram import NGram
from wfst_asr.lm.prune import prune

# Both count the n-grams above the unigrams. Pruned to less than a fifth, they steer no better than unigrams do.
MOST_COMPOSED = 100_000
SMALL_MODEL = 5 * MOST_COMPOSED

_BACKOFF_COST = 1.0  # for each order. The true one depends on the history, which a shared word's end does not know.


def part_to_compose(model: NGram, unigrams: NGram, topology: Topology) -> NGram:
    """Choose by size. CTC's acoustics are sharp enough to need no more than unigrams."""
    if topology.is_peaky or sum(model.counts[1:]) > SMALL_MODEL:
        return unigrams
    return prune(model, size=len(model.words) + MOST_COMPOSED)


class LookAhead:
    """`words` is a G in which each word arc leads to a state of its own, by which `refund` knows it in L∘G."""

    def __init__(self, part: NGram, slots: Sequence[int], word_costs: NDArray[np.float32]) -> None:
        arcs = BackoffArcs.from_ngram(part)
        self._n_histories = n = len(arcs.backoff_cost)
        lengths = np.zeros(n, np.int32)
        for _ in range(part.order - 1):
            lengths[1:] = lengths[arcs.backoff_target[1:]] + 1
        said = ~np.isin(arcs.word, [part.end_word, *slots])
        sources, size = arcs.source[said], int(np.count_nonzero(said))
        self._costs = arcs.cost[said] + _BACKOFF_COST * (lengths.max() - lengths[sources])
        self._targets = arcs.target[said]
        called = [slot for slot in slots if word_costs[slot] < np.inf]  # out of context, as their lists give it back
        self.words = (
            no_arcs(n + size, arcs.start)
            .plus(sources, make_arcs(size, arcs.word[said], self._costs, n + np.arange(size)))
            .plus(np.arange(1, n), make_arcs(n - 1, EPSILON, 0, arcs.backoff_target[1:]))
            .plus(0, make_arcs(len(called), called, word_costs[called]))
            .plus(0, make_arcs(1, FINAL, 0))
        )

    def refund(self, graph: ArcList) -> None:
        """Make each word's last arc give its cost back, and lead to the word's history."""
        ends = np.flatnonzero(graph.arcs["label"] == WORD)
        taken = graph.arcs["target"][ends] - self._n_histories
        graph.arcs["cost"][ends] -= self._costs[taken]
        graph.arcs["target"][ends] = self._targets[taken]
