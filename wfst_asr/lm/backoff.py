"""Back-off weights that make each history sum to one."""

from dataclasses import replace

import numpy as np

from wfst_asr.lm.arrays import Reals, sums, to_cost, to_probability
from wfst_asr.lm.ngram import NGram

_ROUNDING = 1e-5  # a smaller remainder of a sum of float32 probabilities is mostly noise


def balance(spare: Reals, room: Reals) -> tuple[Reals, Reals]:
    """Return each history's back-off weight, and the factor for its listed probabilities.

    The listed words leave `spare` in the history and `room` in the one that it backs off to. The factor is 1 unless
    there is no room, that is, no word for the spare probability to go to.
    """
    full = (room < _ROUNDING) & (spare > 0)
    weight = np.where(full, 1, spare / np.maximum(room, _ROUNDING))
    return weight, np.where(full, (1 - room) / np.maximum(1 - spare, 1e-300), 1)


def level_masses(model: NGram, order: int) -> tuple[Reals, Reals, Reals, Reals]:
    """Return each n-gram's probability and that after the shorter history; then, by history, what each leaves."""
    level, below = model.level(order), model.level(order - 1)
    listed, lower = to_probability(model.cost[level]), np.empty(level.stop - level.start)
    for batch in model.batches(order):
        cost = model.step(model.suffix[model.context[batch]], model.word[batch])[1]
        lower[batch.start - level.start : batch.stop - level.start] = to_probability(cost)
    history, size = model.context[level] - below.start, below.stop - below.start
    spare, room = (np.maximum(1 - sums(history, values, size), 1e-8) for values in (listed, lower))
    return listed, lower, spare, room


def normalize(model: NGram) -> NGram:
    """Return the model with the back-off weights that its probabilities call for, and no empty order at the top."""
    model = model.truncate(max(order for order, count in enumerate(model.counts, 1) if count))
    model = replace(model, cost=model.cost.copy(), backoff=np.zeros_like(model.backoff))
    for order in range(2, model.order + 1):
        level, below = model.level(order), model.level(order - 1)
        weight, factor = balance(*level_masses(model, order)[2:])
        model.backoff[below] = to_cost(weight)
        model.cost[level] += to_cost(factor)[model.context[level] - below.start]
    return model
