"""A grammar, an n-gram and bias phrases as costs of a model's next token."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from wfst_asr.context import Context
from wfst_asr.context.words import pronunciations
from wfst_asr.errors import FormatError
from wfst_asr.fusion.bias import Bias
from wfst_asr.fusion.graphs import open_graph, respelled
from wfst_asr.fusion.vocabulary import Vocabulary
from wfst_asr.fusion.walker import UNWEIGHTED, Costs, Walker
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.cells import no_arcs
from wfst_asr.graph.sounds import by_word
from wfst_asr.io.files import StrPath
from wfst_asr.io.lists import Entry, list_entries, word_entries

State = tuple[tuple[Walker, bytes], ...]  # opaque and hashable

# A graph's own defaults are for its acoustic model, which knows far less of the language than these models do.
DEFAULTS = Options(beam=8, max_active=4, lm_weight=0.1, word_bonus=0.5)


class Scorer:
    """Costs are in nats, already weighted, and infinite for what a grammar forbids. Threads may share a scorer.

    The costs of a text's tokens and of finishing add up to `lm_weight` × its cost in the graph, less its bonuses,
    however it is cut into tokens and whatever its capitals and punctuation. For the density ratio, `source` is an
    n-gram's graph of the model's training text, and `source_weight` × the text's cost in it is subtracted.
    """

    def __init__(
        self,
        tokenizer: Any,
        graph: Graph | StrPath | None = None,
        *,
        bias: Any = None,
        words: Any = None,
        slots: Any = None,
        source: Graph | StrPath | None = None,
        source_weight: float = 0.1,
        **options: Any,
    ) -> None:
        self.vocabulary = tokenizer if isinstance(tokenizer, Vocabulary) else Vocabulary(tokenizer)
        self.options = DEFAULTS.but(**options)
        self.graph = open_graph(no_arcs(1)) if graph is None else respelled(graph)
        self._source = None if source is None else self._source_walker(respelled(source), source_weight)
        self.custom = Context.of(self.graph)
        self.bias: Bias | None = None
        self._phrases: list[Entry] = []
        self._words: list[Entry] = []
        self.walker = None if graph is None else self._graph_walker()
        self._set_lists([] if bias is None else bias, words, slots)

    def but(self, *, bias: Any = None, words: Any = None, slots: Any = None) -> Self:
        """Return a scorer with other lists, which shares the graph. Each list may be that of another scorer."""
        if bias is None and words is None and slots is None:
            return self
        other = copy.copy(self)
        other._set_lists(bias, words, slots)
        return other

    def start(self) -> State:
        walkers = (self.walker, self._source, self.bias and self.bias.walker)
        return tuple((walker, walker.start) for walker in walkers if walker)

    def costs(self, state: State, size: int | None = None) -> Costs:
        """Return what `advance` would cost for every token, or for the ids below `size`. Do not change the array."""
        rows = [walker.costs(places) for walker, places in state]
        costs = sum(rows[1:], rows[0]) if rows else np.zeros(self.vocabulary.pause + 1, np.float32)
        size = len(self.vocabulary) if size is None else size
        return costs[:size] if size <= len(costs) else np.pad(costs, (0, size - len(costs)), "edge")

    def advance(self, state: State, token: int) -> tuple[float, State]:
        """Return the cost of `token` and the state after it. An id past the last is a special token."""
        if token < 0:
            raise FormatError(f"there is no token {token}; give an id from 0")
        moves = {walker: walker.advance(places, min(token, self.vocabulary.pause)) for walker, places in state}
        return sum(cost for cost, _ in moves.values()), tuple((walker, after) for walker, (_, after) in moves.items())

    def finish(self, state: State) -> float:
        """Return the cost of ending here, which takes back what an unfinished phrase has earned."""
        return sum(walker.finish(places) for walker, places in state)

    def score(self, tokens: Iterable[int]) -> float:
        """Return the cost of a whole text."""
        total, state = 0.0, self.start()
        for token in tokens:
            cost, state = self.advance(state, token)
            total += cost
        return total + self.finish(state)

    def _set_lists(self, bias: Any, words: Any, slots: Any) -> None:
        if not self.walker and (slots.custom.names if isinstance(slots, Scorer) else slots):
            raise FormatError("slots need a graph; give one whose grammar or n-gram has them")
        if self.walker and (words is not None or slots is not None):
            prepared = (part.custom if isinstance(part, Scorer) else part for part in (words, slots))
            self.custom = self.custom.but(self.options, None, *prepared)
            self.walker = self._graph_walker()
        if words is not None:
            self._words = words._words if isinstance(words, Scorer) else word_entries(words)
        if bias is not None:
            self._phrases = bias._phrases if isinstance(bias, Scorer) else list_entries(bias, "bias")
        if isinstance(bias, Scorer) and bias._words is self._words and bias.vocabulary is self.vocabulary:
            self.bias = bias.bias
        elif bias is not None or words is not None:
            # A model seldom writes a new word unless it is pushed to. A grammar's words need no push.
            new = by_word([] if self.graph.grammar else [*self.graph.added, *self._words])
            entries = [*(entries[0]._replace(weight=None) for entries in new.values()), *self._phrases]
            given = pronunciations(self.graph, self._words)
            self.bias = Bias(self.vocabulary, entries, given, self.options.bias_weight) if entries else None

    def _graph_walker(self) -> Walker:
        return Walker(self.vocabulary, self.custom.graph, self.custom.request, self.options)

    def _source_walker(self, graph: Graph, weight: float) -> Walker:
        if graph.grammar:
            raise FormatError(f"{graph.path}: the source is a grammar; give an n-gram of the model's training text")
        return Walker(self.vocabulary, graph, Context.of(graph).request, UNWEIGHTED.but(lm_weight=weight), sign=-1)
