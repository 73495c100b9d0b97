"""Follows words through G, to learn what a path's records do not say: the states between its words."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.graph import Graph
from wfst_asr.graph.cells import CALL, EPSILON, FINAL
from wfst_asr.graph.sounds import by_word

_Trail = tuple[Any, int, int] | None  # the trail so far, and the source and the target of the last word's arc
_Frontier = dict[int, tuple[float, _Trail]]


class Parse(NamedTuple):
    arcs: list[tuple[int, int]]  # each word's source and target
    state: int  # where it ends, which is final if the words are a whole sentence


class Sentences:
    """A state's arcs are unpacked when a path first visits it, so a large grammar costs only what is used of it."""

    def __init__(self, graph: Graph) -> None:
        assert graph.grammar
        self._graph, self._words, self.start = graph, graph.grammar, graph.grammar.start
        self._exits: dict[int, dict[str | int, list[tuple[float, int]]]] = {}
        self._openings: dict[int, list[tuple[list[int], str]]] = {}

    def parse(self, symbols: Sequence[str]) -> Parse | None:
        """Return the cheapest way to say `symbols`: as a whole sentence, or else as the beginning of one."""
        frontier = self._closed({self.start: (0.0, None)})
        for symbol in symbols:
            reached: _Frontier = {}
            for state, (so_far, trail) in frontier.items():
                for cost, target in self._leaving(state).get(symbol, ()):
                    if target not in reached or so_far + cost < reached[target][0]:
                        reached[target] = (so_far + cost, (trail, state, target))
            if not (frontier := self._closed(reached)):
                return None
        state = min(frontier, key=lambda state: (FINAL not in self._leaving(state), frontier[state][0]))
        arcs, trail = [], frontier[state][1]
        while trail:
            trail, source, target = trail
            arcs.append((source, target))
        return Parse(arcs[::-1], state)

    def ending(self, symbols: Sequence[str], begun: list[int]) -> list[str]:
        """Return the fewest words that make a sentence of `symbols`, the first beginning with the labels `begun`."""
        parse = self.parse(symbols)
        words = self._word_beginning(parse.state, begun) if parse and begun else []
        if not (parse := self.parse([*symbols, *words]) if words else parse):
            return []
        state = parse.state
        while (arc := self._ways_out[state]) >= 0:
            label, _, state, mark = self._words.arcs[arc].item()
            words += [name] if isinstance(name := self._name(label, mark), str) else []
        return words

    def _word_beginning(self, state: int, begun: list[int]) -> list[str]:
        if (openings := self._openings.get(state)) is None:
            graph = self._graph
            exits = (name for source in self._closed({state: (0.0, None)}) for name in self._leaving(source))
            words = [name for name in exits if isinstance(name, str) and name not in graph.calls]
            owners, labels, offsets, *_ = graph.require_sounds("grammars").variants(words, by_word(graph.given))
            rows = (labels[begin:end].tolist() for begin, end in pairwise(offsets))
            openings = self._openings[state] = sorted(zip(rows, (words[owner] for owner in owners), strict=True))
        place = bisect_left(openings, (begun,))
        return [word for labels, word in openings[place : place + 1] if labels[: len(begun)] == begun]

    def _closed(self, frontier: _Frontier) -> _Frontier:
        """Follow the epsilon arcs, which only leave wildcards and spotted phrases, and make no cycle."""
        waiting = list(frontier)
        for state in waiting:
            so_far, trail = frontier[state]
            for cost, target in self._leaving(state).get(EPSILON, ()):
                if target not in frontier or so_far + cost < frontier[target][0]:
                    frontier[target] = (so_far + cost, trail)
                    waiting += [target] * (len(waiting) < 4 * len(frontier))  # bounded, in case the file is damaged
        return frontier

    def _leaving(self, state: int) -> dict[str | int, list[tuple[float, int]]]:
        """Return a state's arcs, by their words or else by their kinds."""
        if (exits := self._exits.get(state)) is None:
            order, offsets = self._by_source
            exits = {}
            for label, cost, target, mark in self._words.arcs[order[offsets[state] : offsets[state + 1]]].tolist():
                exits.setdefault(self._name(label, mark), []).append((cost, target))
            self._exits[state] = exits
        return exits

    def _name(self, label: int, mark: int) -> str | int:
        return self._graph.words[label] if label >= 0 else self._graph.calls[mark] if label == CALL else label

    @cached_property
    def _by_source(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        order = np.argsort(self._words.sources, kind="stable")
        return order, np.searchsorted(self._words.sources[order], np.arange(self._words.n_states + 1))

    @cached_property
    def _ways_out(self) -> NDArray[np.intp]:
        """By state, the arc that leads soonest to the end of a sentence, the cheapest if several do; -1 at the end."""
        n_states, _, sources, arcs = self._words
        ways, done = np.full(n_states, -1), np.zeros(n_states, bool)
        done[sources[arcs["label"] == FINAL]] = True
        left, targets = np.argsort(arcs["cost"], kind="stable"), arcs["target"]
        while len(ready := (left := left[~done[sources[left]]])[done[targets[left]]]):
            states, firsts = np.unique(sources[ready], return_index=True)
            ways[states], done[states] = ready[firsts], True
        return ways
