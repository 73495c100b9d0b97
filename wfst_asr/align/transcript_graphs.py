"""The graphs of words that a transcript is aligned with. Its words are numbered by their place, and the filler last."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from wfst_asr.graph.packed import EPSILON, FINAL, ArcList, make_arcs, no_arcs
from wfst_asr.ragged import Ints

ANCHOR_WORDS = 3  # so many words that are recognised in a row are taken to have been said

_BACKOFF_COST = 2.0
_FILLER_COST = 14.0  # of starting it, where the transcript is followed
_SKIP_COST = 12.0  # of leaving the transcript, and again of coming back to it
_SKIP_REACH = 30  # words from an anchor, within which a skip may begin or end


def chain(places: Sequence[int], is_filler: Sequence[bool]) -> ArcList:
    """Return the graph of these words in turn. One that is said as filler may repeat, to go on after a pause."""
    n = len(places)
    arcs = make_arcs(n + 1, [*places, FINAL], 0, [*range(1, n + 1), 0])
    graph = ArcList(n + 1, 0, np.arange(n + 1, dtype=np.int32), arcs)
    if not (after := [state for state, place in enumerate(places, 1) if is_filler[place]]):
        return graph
    return graph.plus(after, make_arcs(len(after), [places[state - 1] for state in after], _FILLER_COST, after))


def bigram(kinds: Ints) -> ArcList:
    """Return a graph that can follow the transcript from anywhere to anywhere.

    `kinds` gives, for each place, the first place of the same word. Only those places are used, and each has a state.
    """
    n = hub = len(kinds)
    words, counts = np.unique(kinds, return_counts=True)
    pairs, repeats = np.unique(kinds[:-1] * np.int64(n) + kinds[1:], return_counts=True)
    firsts, seconds = np.divmod(pairs, n)
    return (
        no_arcs(n + 1, hub)
        .plus(firsts, make_arcs(len(pairs), seconds, np.log(counts[words.searchsorted(firsts)] / repeats), seconds))
        .plus(words, make_arcs(len(words), EPSILON, _BACKOFF_COST, hub))
        .plus(hub, make_arcs(len(words), words, np.log(n / counts), words))
        .plus(hub, make_arcs(2, [n, FINAL], [_BACKOFF_COST, 0], hub))
    )


def anchored(kinds: Ints, heard: Sequence[int]) -> list[bool]:
    """Tell which places are in a run of words that was `heard`, in the order of the transcript."""
    runs: dict[tuple[int, ...], int] = {}
    written, spoken = (
        [runs.setdefault(run, len(runs)) for run in zip(*(words[i:] for i in range(ANCHOR_WORDS)), strict=False)]
        for words in (kinds.tolist(), heard)
    )
    is_anchor = np.zeros(len(kinds), bool)
    for block in Levenshtein.opcodes(written, spoken):
        if block.tag == "equal":
            is_anchor[block.src_start : block.src_end + ANCHOR_WORDS - 1] = True
    return is_anchor.tolist()


def lenient_chain(is_anchor: Sequence[bool], is_filler: Sequence[bool]) -> ArcList:
    """Return the chain in which filler may come between any words, and those between two anchors may be skipped."""
    n = len(is_anchor)
    firsts, lasts = np.flatnonzero(np.diff(np.r_[True, is_anchor, True])).reshape(-1, 2).T
    sizes = lasts - firsts + 1
    hubs = np.arange(len(sizes)).repeat(sizes)
    states = np.arange(sizes.sum()) + (lasts + 1 - sizes.cumsum())[hubs]
    near = np.minimum(states - firsts[hubs], lasts[hubs] - states) <= _SKIP_REACH
    states, hubs = states[near], hubs[near]
    # Filler stands in every skip, if only for a frame, so that no cycle is free of frames.
    exits, returns = n + 1 + 2 * hubs, n + 2 + 2 * hubs
    inner = n + 1 + 2 * np.arange(len(sizes))
    return (
        chain(range(n), is_filler)
        .plus(np.arange(n + 1), make_arcs(n + 1, n, _FILLER_COST, np.arange(n + 1)), n + 1 + 2 * len(sizes))
        .plus(states, make_arcs(len(states), EPSILON, _SKIP_COST, exits))
        .plus(inner, make_arcs(len(inner), n, 0, inner + 1))
        .plus(returns, make_arcs(len(states), EPSILON, _SKIP_COST, states))
    )
