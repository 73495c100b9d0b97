"""Interpolates several models into one."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import to_cost, to_probability
from wfst_asr.lm.backoff import normalize
from wfst_asr.lm.case import case_of, respelled
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.ngram import NGram, Rows
from wfst_asr.lm.score import token_costs, word_ids

_MAX_ROUNDS = 1000
_MIN_WEIGHT = 1e-4  # so that no model's words become impossible just because the development text lacks them


def mix(models: Sequence[NGram], weights: Sequence[float]) -> NGram:
    """Return the model that lists every model's n-grams, each at its weighted mean probability.

    A model gives nothing to a word that it lacks. Weights are scaled to sum to one. If the first model's words are
    all in one case, the others' are put in it.
    """
    if len(weights) != len(models) or not all(0 < weight < math.inf for weight in weights):
        raise FormatError(f"the weights are {list(weights)}; give one above 0 for each of the {len(models)} models")
    convert = case_of(models[0])
    models = [models[0], *(respelled(model, convert) for model in models[1:])]
    union = _union(models)
    probability = np.zeros(len(union.word))
    for model, weight in zip(models, weights, strict=True):
        ids, nodes = word_ids(model, union.words), np.zeros(len(union.word), np.int32)
        for order in range(1, union.order + 1):
            for batch in union.batches(order):
                nodes[batch], cost = model.step(nodes[union.context[batch]], ids[union.word[batch]])
                probability[batch] += weight / sum(weights) * to_probability(cost)
    probability[0] = 1
    return normalize(replace(union, cost=to_cost(probability)))


def learn_weights(models: Sequence[NGram], corpus: Corpus) -> list[float]:
    """Return the weights that make `corpus` likeliest, by expectation-maximisation."""
    table = np.array(
        [
            np.concatenate([to_probability(costs) * known for costs, known in token_costs(model, corpus)])
            for model in models
        ]
    )
    table = table[:, table.any(axis=0)]
    if not table.size:
        raise FormatError("no model can predict any of the development text; give text like that they were trained on")
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_MAX_ROUNDS):
        before, weights = weights, weights * (table @ (1 / (weights @ table))) / table.shape[1]
        if np.abs(weights - before).max() < 1e-6:
            break
    weights = np.maximum(weights, _MIN_WEIGHT)
    return (weights / weights.sum()).tolist()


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
