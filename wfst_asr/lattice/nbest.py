"""Lists a lattice's different sentences, cheapest first."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any

import numpy as np

from wfst_asr.lattice.arcs import WordArcs, costs_of, costs_to_end


def distinct_paths(arcs: WordArcs, words: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    """Yield the arcs of each sentence's best path. An arc with word w says `words[w]`.

    This is A* with the exact cost to the end, so it follows a node's best arc at once and queues only the next best.
    A path that comes to a node with the same words as an earlier one is dropped.
    """
    to_end = costs_to_end(arcs)
    alive = np.flatnonzero(to_end[arcs["target"]] < np.inf)
    sources, targets = arcs["source"][alive], arcs["target"][alive]
    detours = costs_of(arcs)[alive] + to_end[targets] - to_end[sources]
    order = np.lexsort((detours, sources))
    # A memoryview is as quick to index as a list, and makes no objects for the arcs that are never looked at.
    first_of = np.searchsorted(sources[order], np.arange(len(to_end) + 1)).data
    arc_of, source_of, target_of, word_of = (a[order].data for a in (alive, sources, targets, arcs["word"][alive]))
    detour_of: Any = detours[order].data
    final, tick = len(to_end) - 1, count()

    prefixes: dict[tuple[int, str], int] = {}
    visited: set[tuple[int, int]] = set()
    queue: list[tuple[float, int, int, float, int, Any]] = [(0.0, next(tick), 0, 0.0, 0, None)]
    while queue:
        _, _, row, excess, prefix, trail = heappop(queue)
        while True:
            target = target_of[row]
            if row + 1 < first_of[source_of[row] + 1]:
                heappush(queue, (excess + detour_of[row + 1], next(tick), row + 1, excess, prefix, trail))
            for part in words[word_of[row]]:
                prefix = prefixes.setdefault((prefix, part), len(prefixes) + 1)
            if (target, prefix) in visited:
                break
            visited.add((target, prefix))
            row, excess, trail = first_of[target], excess + detour_of[row], (arc_of[row], trail)
            if target == final:
                yield _unrolled(trail)
                break


def _unrolled(trail: Any) -> list[int]:
    path = []
    while trail:
        arc, trail = trail
        path.append(arc)
    return path[::-1]
