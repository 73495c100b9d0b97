"""How often a model uses each history and n-gram in the text that it would write itself, and fitting a model to that.

Multiplying probabilities along an n-gram would mislead, since Kneser-Ney's lower orders are not frequencies.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wfst_asr.lm.arrays import Mask, Reals, sums, to_cost, to_probability
from wfst_asr.lm.backoff import normalize
from wfst_asr.lm.ngram import NGram

_POWER_ROUNDS = 5  # beyond one for each order; text soon forgets how it began
_FIT_ROUNDS = 5
_PRIOR = 1e-12  # the weight of the old probabilities, which decide only where a history is never used


class Usage(NamedTuple):
    """Shares of all words, by node."""

    history: Reals  # it is the longest listed n-gram before the word
    ngram: Reals  # it is the one that gives the word its probability

    @classmethod
    def of(cls, model: NGram) -> "Usage":
        size, context, suffix = len(model.word), model.context.astype(np.intp), model.suffix.astype(np.intp)
        probability, weight = to_probability(model.cost), to_probability(model.backoff)
        probability[0] = 0
        # What backs off from a history does not go to the words that the history lists: take it from their suffixes.
        skipped = np.zeros(size)
        for order in range(2, model.order + 1):
            for batch in model.batches(order):
                lower = model.step(model.suffix[context[batch]], model.word[batch])[1]
                skipped[batch] = weight[context[batch]] * to_probability(lower)
        ends = np.flatnonzero(model.word == model.end_word)
        ngram: Reals = np.zeros(size)
        ngram[0] = 1
        for _ in range(_POWER_ROUNDS + model.order):
            history = ngram / max(ngram.sum(), 1e-300)
            history[1 + model.start_word] += history[ends].sum()
            history[ends] = 0
            source = reached(model, history, weight)[context]
            ngram = source * probability
            ngram[: model.bounds[-2]] -= sums(suffix, source * skipped, model.bounds[-2])
            np.maximum(ngram, 0, out=ngram)
        return cls(history, ngram)

    def select(self, model: NGram, keep: Mask) -> "Usage":
        """Return the usage of the kept nodes, once each stands in for the dropped ones that end in it."""
        history, ngram = (reached(model, values, ~keep)[keep] for values in self)
        return Usage(history, ngram)


def reached(model: NGram, shares: Reals, passed: Reals | Mask) -> Reals:
    """Return the shares after each node, longest first, has added the part `passed` of its own to its suffix's."""
    shares = shares.copy()
    for order in range(model.order, 0, -1):
        level = model.level(order)
        shares[: level.start] += sums(model.suffix[level], shares[level] * passed[level], level.start)
    return shares


def fit(model: NGram, usage: Usage) -> NGram:
    """Return the model with the same n-grams that best predicts text with this usage.

    A history is never asked for the words that a longer one lists, so their counts there are missing data, which
    expectation-maximisation fills in.
    """
    size, context, suffix = len(model.word), model.context, model.suffix
    old = to_probability(model.cost)
    old[0] = 0
    counts = usage.ngram + _PRIOR * old
    leaving = reached(model, usage.history - sums(context, usage.ngram, size), np.ones(size))
    leaving = np.maximum(leaving, 0) + _PRIOR * np.maximum(1 - sums(context, old, size), 0)
    leaving[0] = 0
    probability, direct = old, suffix[context] == context[suffix]
    for _ in range(_FIT_ROUNDS):
        room = np.maximum(1 - sums(context, probability[suffix] * direct, size), 1e-6)
        filled = counts + probability * sums(suffix, (leaving / room)[context] * direct, size)
        probability = filled / np.maximum(sums(context, filled, size) + leaving, 1e-300)[context]
    probability[0] = 1
    return normalize(replace(model, cost=to_cost(probability)))
