"""Viterbi parsing with a grammar's acceptor. It serves decoding too, and so needs no pynini."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

Exits = Mapping[str | None, Sequence[tuple[float, int]]]  # a state's arcs, by word or None: their costs and targets
Reading = tuple[str, int, float]  # a word, the place in the input where it ends, and a penalty


class Trail(NamedTuple):
    """The last word of a parse. It covers the input from `begin` to `end`."""

    before: "Trail | None"
    word: str
    begin: int
    end: int
    source: int
    target: int


Frontier = dict[int, tuple[float, Trail | None]]  # by state: its cheapest parse


def frontiers(start: int, exits: Callable[[int], Exits], readings: Sequence[Iterable[Reading]]) -> list[Frontier]:
    """Return the states that each beginning of the input leads to. `readings[i]` are the words at place i."""
    reached: list[Frontier] = [{start: (0.0, None)}, *({} for _ in readings)]
    for begin, choices in enumerate(readings):
        _close(reached[begin], exits)
        for word, end, penalty in choices:
            after = reached[end]
            for state, (so_far, trail) in reached[begin].items():
                for cost, target in exits(state).get(word, ()):
                    if target not in after or so_far + cost + penalty < after[target][0]:
                        after[target] = (so_far + cost + penalty, Trail(trail, word, begin, end, state, target))
    _close(reached[-1], exits)
    return reached


def unrolled(trail: Trail | None) -> list[Trail]:
    words = []
    while trail:
        words.append(trail)
        trail = trail.before
    return words[::-1]


def _close(frontier: Frontier, exits: Callable[[int], Exits]) -> None:
    """Follow the epsilon arcs, which only leave wildcards and spotted phrases, and make no cycle."""
    waiting = list(frontier)
    for state in waiting:
        so_far, trail = frontier[state]
        for cost, target in exits(state).get(None, ()):
            if target not in frontier or so_far + cost < frontier[target][0]:
                frontier[target] = (so_far + cost, trail)
                waiting += [target] * (len(waiting) < 4 * len(frontier))  # bounded, in case a file is damaged
