"""Makes a model smaller. Unigrams always stay, and so do the context and the suffix of each n-gram that does."""

from collections.abc import Sequence

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Mask, Reals, sums, to_probability
from wfst_asr.lm.backoff import level_masses, normalize
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import min_counts_by_order
from wfst_asr.lm.ngram import NGram
from wfst_asr.lm.score import model_windows

_ROUNDS = 8  # of the power method; text forgets its start within a few words


def prune(model: NGram, *, size: int | None = None, threshold: float | None = None) -> NGram:
    """Prune by relative entropy (Stolcke's method), to `size` n-grams in all, by `threshold`, or both.

    An n-gram is below the threshold if dropping it alone would raise perplexity by a smaller fraction than that.
    """
    worth = _inherited(model, _entropy_losses(model))
    return _keep(model, worth, size, worth >= (-np.inf if threshold is None else np.log1p(threshold)))


def prune_by_count(model: NGram, corpus: Corpus, *, size: int | None = None, min_counts: Sequence[int] = ()) -> NGram:
    """Keep the n-grams that `corpus` has often enough, or the `size` that it has most often, or both."""
    minima = min_counts_by_order(min_counts, model.order) if min_counts else [0] * model.order
    if minima[0] > 1:
        raise FormatError("pruning keeps every word; begin the minimum counts with 1, or limit words when training")
    counts = np.zeros(len(model.word))
    for rows in model_windows(model, corpus):
        for order in range(2, model.order + 1):
            nodes = model.find(rows[:, -order:])
            np.add.at(counts, nodes[nodes >= 0], 1.0)
    worth = _inherited(model, counts)
    return _keep(model, worth, size, worth >= np.repeat([0, *minima], [1, *model.counts]))


def history_probabilities(model: NGram) -> Reals:
    """Return, by node, how often it is the history in use, in text that the model itself would write.

    Multiplying along the n-gram instead would mislead: Kneser-Ney's lower orders are not frequencies.
    """
    n = model.bounds[-2]  # only these can be histories; a longer n-gram hands on to its suffix
    start, probability, weight = 1 + model.start_word, to_probability(model.cost), to_probability(model.backoff[:n])
    context, suffix = model.context.astype(np.intp), model.suffix.astype(np.intp)
    target = np.concatenate([np.arange(n), suffix[n:]])
    target[model.word == model.end_word] = start
    # What backs off from a history does not go to the words that the history lists: take that from their suffixes.
    skipped = np.zeros(len(context))
    for order in range(2, model.order + 1):
        for batch in model.batches(order):
            lower = model.step(model.suffix[context[batch]], model.word[batch])[1]
            skipped[batch] = weight[context[batch]] * to_probability(lower)
    probability[0], skipped_target = 0, target[suffix]
    share: Reals = np.zeros(n)
    share[0] = 1
    for round in range(_ROUNDS + 1):
        for order in reversed(range(1, model.order)):
            level = model.level(order)
            share += sums(suffix[level], share[level] * weight[level], n)
        if round < _ROUNDS:
            source = share[context]
            share = sums(target, source * probability, n) - sums(skipped_target, source * skipped, n)
            share = np.maximum(share, 0) / max(share.sum(), 1e-300)
    return share


def _entropy_losses(model: NGram) -> Reals:
    losses = np.zeros(len(model.word))
    if model.order == 1:
        return losses
    share = history_probabilities(model)
    for order in range(2, model.order + 1):
        level = model.level(order)
        listed, lower, spare, room = level_masses(model, order)
        history = model.context[level] - model.bounds[order - 2]
        spare, room = spare[history], room[history]
        weight = (spare + listed) / (room + lower)  # once this n-gram is gone
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = np.where(listed > 0, listed * np.log(listed / (weight * lower)), 0)
            loss = share[model.context[level]] * (loss + spare * np.log(spare / (room * weight)))
        losses[level] = np.fmax(loss, 0)
    return losses


def _inherited(model: NGram, worth: Reals) -> Reals:
    """Make each n-gram worth at least as much as the longer ones that need it."""
    for order in range(model.order, 2, -1):
        level = model.level(order)
        values = worth[level].copy()
        np.maximum.at(worth, model.context[level], values)
        np.maximum.at(worth, model.suffix[level], values)
    return worth


def _keep(model: NGram, worth: Reals, size: int | None, keep: Mask) -> NGram:
    keep[: model.bounds[1]] = False
    if size is not None and (room := max(0, size - len(model.words))) < len(values := worth[keep]):
        cutoff = np.partition(values, -room - 1)[-room - 1]
        tied = np.flatnonzero(keep & (worth == cutoff))
        keep &= worth > cutoff
        keep[tied[: room - np.count_nonzero(keep)]] = True  # shortest first, so each still has its context
    keep[: model.bounds[1]] = True
    return model if keep.all() else normalize(model.select(keep))
