"""Draws random sentences from a model."""

from collections.abc import Iterator

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Ids, as_ids, sums, to_probability
from wfst_asr.lm.backoff import level_masses
from wfst_asr.lm.ngram import NGram

_AT_ONCE = 1 << 13
_TRIES = 200  # after which a history is taken to have no word that it does not list


def sample(model: NGram, count: int, seed: int | None = None, max_length: int = 200) -> Iterator[list[str]]:
    """Yield `count` sentences. One that reaches `max_length` words is cut there."""
    drawer, end = _Drawer(model, seed), model.end_word
    for done in range(0, count, _AT_ONCE):
        sentences: list[list[str]] = [[] for _ in range(min(_AT_ONCE, count - done))]
        active, nodes = np.arange(len(sentences)), np.full(len(sentences), 1 + model.start_word, np.int32)
        for _ in range(max_length):
            words = drawer.draw(nodes)
            active, nodes, words = (values[words != end] for values in (active, nodes, words))
            if not len(active):
                break
            for sentence, word in zip(active.tolist(), words.tolist(), strict=True):
                sentences[sentence].append(model.words[word])
            nodes = model.step(nodes, words)[0]
        yield from sentences


class _Drawer:
    def __init__(self, model: NGram, seed: int | None) -> None:
        self.model, self.rng = model, np.random.default_rng(seed)
        self.before = np.concatenate([[0], np.cumsum(to_probability(model.cost))])  # the sum over all earlier nodes
        if self.before[model.bounds[1]] == self.before[1]:
            raise FormatError("the model gives every word probability zero; train it again")
        # Not every model sums to one, so each history's total is worked out.
        self.total = np.ones(len(model.word))
        self.total[0] = self.before[model.bounds[1]] - self.before[1]
        for order in range(2, model.order + 1):
            below = model.level(order - 1)
            history, size = model.context[model.level(order)] - below.start, below.stop - below.start
            listed, lower = (sums(history, values, size) for values in level_masses(model, order)[:2])
            room = np.maximum(self.total[model.suffix[below]] - lower, 0)
            self.total[below] = listed + to_probability(model.backoff[below]) * room

    def draw(self, nodes: Ids) -> Ids:
        """Draw a word after each history: a listed one or, with the rest of the probability, one that is not."""
        model = self.model
        first, last = model.first_child[nodes], model.first_child[nodes + 1] - 1
        listed = self.before[last + 1] - self.before[first]
        points = self.before[first] + listed * self.rng.random(len(nodes))
        words = model.word[np.minimum(np.searchsorted(self.before, points, "right") - 1, last)]
        pending = np.flatnonzero((nodes > 0) & (self.total[nodes] * self.rng.random(len(nodes)) >= listed))
        for _ in range(_TRIES):
            if not len(pending):
                break
            lower = self.draw(model.suffix[nodes[pending]])
            taken = (model.child(nodes[pending], lower) < 0) | (listed[pending] == 0)
            words[pending[taken]], pending = lower[taken], pending[~taken]
        return as_ids(words)
