"""Interpolates several models into one."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Ids, Mask, Reals, to_cost, to_probability
from wfst_asr.lm.backoff import normalize
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.ngram import NGram, Rows
from wfst_asr.lm.score import case_of, model_windows, word_ids

_EM_ROUNDS = 50
_MIN_WEIGHT = 1e-4  # so that no model's words become impossible just because the development text lacks them


def mix(models: Sequence[NGram], weights: Sequence[float]) -> NGram:
    """Return the model that lists every model's n-grams, each at its weighted mean probability.

    A model gives nothing to a word that it lacks. Weights are scaled to sum to one. If the first model's words are
    all in one case, the others' are put in it.
    """
    if len(weights) != len(models) or not all(0 < weight < math.inf for weight in weights):
        raise FormatError(f"the weights are {list(weights)}; give one above 0 for each of the {len(models)} models")
    return _weighted(*_tabulate(models), np.divide(weights, sum(weights)))


def learn_weights(models: Sequence[NGram], corpus: Corpus) -> list[float]:
    """Return the weights with which `mix` best predicts `corpus`.

    Expectation-maximisation finds those of the exact mixture. A back-off model differs from that wherever it backs
    off, and its best weights can be twice as large, so a search on the model itself goes on from there.
    """
    from scipy.optimize import minimize

    union, table = _tabulate(models)
    rows = np.concatenate([rows[known] for rows, known in model_windows(union, corpus)])
    keep = _needed(union, rows)
    union, table = union.select(keep), table[:, keep]
    rows = rows[np.isfinite(_weighted(union, table, np.full(len(models), 1 / len(models))).score(rows))]
    exact = np.array([_probabilities(model, corpus) for model in models])
    exact = exact[:, exact.any(axis=0)]
    if not exact.size or not len(rows):
        raise FormatError("no model can predict any of the development text; give text like that they were trained on")
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_EM_ROUNDS):
        weights = weights * (exact @ (1 / (weights @ exact))) / exact.shape[1]

    def weights_at(point: Reals) -> Reals:
        scaled = weights * np.exp(np.append(0, point))
        scaled = np.maximum(scaled / scaled.sum(), _MIN_WEIGHT)
        return scaled / scaled.sum()

    def mean_cost(point: Reals) -> float:
        return float(_weighted(union, table, weights_at(point)).score(rows).mean(dtype=float))

    best = np.zeros(len(models) - 1)
    if len(best):
        options = {"initial_simplex": np.eye(len(models), len(best)) / 2, "xatol": 0.1, "maxfev": 30 * len(best)}
        best = minimize(mean_cost, best, method="Nelder-Mead", options=options).x
    return weights_at(best).tolist()


def _probabilities(model: NGram, corpus: Corpus) -> Reals:
    return np.concatenate([to_probability(model.score(rows)) * known for rows, known in model_windows(model, corpus)])


def _needed(model: NGram, rows: Ids) -> Mask:
    """Return the nodes that the rows' scores depend on: those that continue any part of their histories."""
    used = np.zeros(len(model.word), bool)
    used[0] = True
    for first in range(model.order - 1):
        used[np.maximum(model.find(rows[:, first:-1]), 0)] = True
    for order in range(model.order - 1, 1, -1):
        used[model.context[model.level(order)][used[model.level(order)]]] = True
    return used[model.context]


def _weighted(union: NGram, table: Reals, weights: Reals) -> NGram:
    return normalize(replace(union, cost=to_cost(weights @ table)))


def _tabulate(models: Sequence[NGram]) -> tuple[NGram, Reals]:
    """Return all the models' n-grams, and the probability that each model gives each one."""
    convert = case_of(models[0])
    models = [models[0], *(_respelled(model, convert) for model in models[1:])]
    union = _union(models)
    table = np.ones((len(models), len(union.word)))
    for model, probability in zip(models, table, strict=True):
        ids, nodes = word_ids(model, union.words), np.zeros(len(union.word), np.int32)
        for order in range(1, union.order + 1):
            for batch in union.batches(order):
                nodes[batch], cost = model.step(nodes[union.context[batch]], ids[union.word[batch]])
                probability[batch] = to_probability(cost)
    return union, table


def _union(models: Sequence[NGram]) -> NGram:
    words = list(dict.fromkeys(itertools.chain.from_iterable(model.words for model in models)))
    union = NGram.from_unigrams(words, *np.zeros((2, len(words)), np.float32))
    ids = [word_ids(union, model.words) for model in models]
    for order in range(2, max(model.order for model in models) + 1):
        union = union.with_next_order(
            Rows(new_id[rows.ids], rows.cost, rows.backoff)
            for model, new_id in zip(models, ids, strict=True)
            if order <= model.order
            for rows in model.rows(order)
        )[0]
    return union


def _respelled(model: NGram, convert: Callable[[str], str]) -> NGram:
    """Convert the model's words. Of several that would become one, only the likeliest does."""
    words, taken = model.words.copy(), set(model.words)
    for i in np.argsort(model.cost[model.level(1)], kind="stable").tolist():
        if (word := convert(words[i])) not in taken:
            words[i] = word
            taken.add(word)
    return model if words == model.words else replace(model, words=words)
