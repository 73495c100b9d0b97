"""Makes a model smaller, and refits what is left to stand in for what is gone.

Unigrams always stay, and so do the context and the suffix of each n-gram that does.
"""

from collections.abc import Sequence

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Mask, Reals, to_probability
from wfst_asr.lm.backoff import level_masses
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import min_counts_by_order
from wfst_asr.lm.ngram import NGram
from wfst_asr.lm.score import model_windows
from wfst_asr.lm.usage import Usage, fit, reached

_STEP = 0.4  # the part of the n-grams that one step keeps; each one's worth changes as others go


def prune(model: NGram, *, size: int | None = None, threshold: float | None = None, order: int | None = None) -> NGram:
    """Prune to an `order`, then by relative entropy (Stolcke's method) by `threshold`, then to `size` n-grams in all.

    An n-gram is below the threshold if dropping it alone would raise perplexity by a smaller fraction than that.
    """
    usage = Usage.of(model)
    if order is not None and order < model.order:
        model, usage = _select(model, usage, np.arange(len(model.word)) < model.bounds[order])
    if threshold is not None:
        model, usage = _select(model, usage, _entropy_losses(model, usage) >= np.log1p(threshold))
    while size is not None and model.order > 1 and sum(model.counts) > size:
        target = max(size, int(_STEP * sum(model.counts)))
        model, usage = _select(model, usage, _best(model, _entropy_losses(model, usage), target))
    return model


def prune_by_count(model: NGram, corpus: Corpus, *, size: int | None = None, min_counts: Sequence[int] = ()) -> NGram:
    """Keep the n-grams that `corpus` has often enough, and of those the commonest, up to `size` in all."""
    minima = min_counts_by_order(min_counts or [0], model.order)
    if minima[0] > 1:
        raise FormatError("pruning keeps every word; begin the minimum counts with 1, or limit words when training")
    counts = np.zeros(len(model.word))
    for rows, _ in model_windows(model, corpus):
        for order in range(2, model.order + 1):
            nodes = model.find(rows[:, -order:])
            np.add.at(counts, nodes[nodes >= 0], 1.0)
    counts = _inherited(model, counts)
    keep = counts >= np.repeat([0, *minima], [1, *model.counts])
    if size is not None:
        keep &= _best(model, np.where(keep, counts, -1), size)
    return _select(model, Usage.of(model), keep)[0]


def _entropy_losses(model: NGram, usage: Usage) -> Reals:
    losses, share = np.zeros(len(model.word)), reached(model, usage.history, to_probability(model.backoff))
    for order in range(2, model.order + 1):
        level = model.level(order)
        listed, lower, spare, room = level_masses(model, order)
        history = model.context[level] - model.bounds[order - 2]
        spare, room = spare[history], room[history]
        weight = (spare + listed) / (room + lower)  # once this n-gram is gone
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = np.where(listed > 0, listed * np.log(listed / (weight * lower)), 0)
            loss = share[model.context[level]] * (loss + spare * np.log(spare / (room * weight)))
        losses[level] = np.clip(np.nan_to_num(loss), 0, 1e9)
    return _inherited(model, losses)


def _inherited(model: NGram, worth: Reals) -> Reals:
    """Make each n-gram worth at least as much as the longer ones that need it, and unigrams beyond price."""
    for order in range(model.order, 2, -1):
        level = model.level(order)
        values = worth[level].copy()
        np.maximum.at(worth, model.context[level], values)
        np.maximum.at(worth, model.suffix[level], values)
    worth[: model.bounds[1]] = np.inf
    return worth


def _best(model: NGram, worth: Reals, size: int) -> Mask:
    n_nodes = min(len(worth), max(size + 1, model.bounds[1]))
    cutoff = np.partition(worth, -n_nodes)[-n_nodes]
    keep = worth > cutoff
    tied = np.flatnonzero(worth == cutoff)
    keep[tied[: n_nodes - np.count_nonzero(keep)]] = True  # shortest first, so each still has its context
    return keep


def _select(model: NGram, usage: Usage, keep: Mask) -> tuple[NGram, Usage]:
    if keep.all():
        return model, usage
    usage = usage.select(model, keep)
    return fit(model.select(keep), usage), usage
