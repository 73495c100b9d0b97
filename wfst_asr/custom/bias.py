"""Bias phrases. An automaton over words pays the bonus; a tree of the same words promises it before they are pruned."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.custom.parts import BIAS, Part, say, subgraph_of, tree_of
from wfst_asr.custom.words import word_costs
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.graph import MAX_WORDS, OPEN
from wfst_asr.graph.sounds import Given, Variants
from wfst_asr.io.lists import CARRIER, Entry
from wfst_asr.lexicon import ragged
from wfst_asr.lexicon.ragged import Ints
from wfst_asr.lexicon.words import fold
from wfst_asr.search.request import Phrases


class Strength(NamedTuple):
    """A word's bonus, in the graph's units: `per_unit` for each letter or phone, and its cost above `ceiling`."""

    per_unit: float
    ceiling: float
    crowding: float  # raises the ceiling by this much for each e-fold of entries beyond USUAL_ENTRIES


CTC, HMM = Strength(1.0, 6.0, 1.0), Strength(0.3, 7.0, 1.0)
USUAL_ENTRIES = 100
UNKNOWN_COST = 18.0  # of a word that the graph lacks, if its phrase is not finished
MAX_CREDIT = 2.0  # in beams: promising more would only keep hopeless words alive

_NEVER = 1e4


class SplitPhrases(NamedTuple):
    words: list[str]  # distinct
    entries: list[Entry]  # where each first occurs
    rows: NDArray[np.intp]  # of indices into `words`
    offsets: Ints
    weights: NDArray[np.float64]  # by item of `rows`; 0 in a carrier


def bias_phrases(graph: Graph, options: Options, entries: Sequence[Entry], given: Given, numbers: Any) -> Part:
    """Prepare a bias list. `numbers` gives, by folded word, the numbers of the request's new words."""
    graph.require_sounds("bias phrases")
    phrases = split_phrases(entries)
    known = graph.words.find_all(phrases.words)
    if graph.grammar and (known < 0).any():
        entry, word = phrases.entries[known.argmin()], phrases.words[known.argmin()]
        raise FormatError(f"{entry.place}: the grammar has no word {word!r}; add it there, or to a slot")
    variants = say(graph, phrases.words, phrases.entries, given, "bias phrases")
    marks = np.where(known < 0, BIAS * MAX_WORDS + np.arange(len(known)), known).astype(np.int32)
    if numbers:
        marks = np.array([numbers.get(fold(w), mark) for w, mark in zip(phrases.words, marks, strict=True)], np.int32)

    strength = CTC if graph.is_ctc else HMM
    bonuses = strength.per_unit * _lengths(variants)
    if not graph.grammar:
        lm_words, ahead, net = word_costs(graph, known, UNKNOWN_COST)
        crowd = max(0, math.log(len(entries) / USUAL_ENTRIES))
        bonuses += np.maximum(0, ahead - strength.ceiling - strength.crowding * crowd)
    weights = options.bias_weight * phrases.weights
    boosts = np.maximum(weights, 0) * bonuses[phrases.rows]
    # A suppressed phrase pays a beam for each unit of weight, which no clear speech makes up for.
    lengths = np.diff(phrases.offsets)
    penalties = np.minimum(weights, 0) * min(graph.defaults.beam, 1e4) / np.repeat(lengths, lengths)
    automaton = Phrases(
        marks[phrases.rows], phrases.offsets, (options.lm_weight * boosts + penalties).astype(np.float32)
    )
    if graph.grammar:
        return Part(phrases.words, phrases=automaton, guessed=variants.guessed)

    promised = np.zeros(len(marks))
    np.maximum.at(promised, phrases.rows, boosts)
    wanted = promised > 0
    promised = np.minimum(promised, ahead + MAX_CREDIT * options.beam / options.lm_weight)
    tree = tree_of(
        graph, variants, marks, lm_words, np.where(wanted, ahead - promised, _NEVER), np.where(wanted, net, _NEVER)
    )
    credit = options.lm_weight * max(0, float((promised - ahead).max()) + float(ahead.min()))
    suppressed = tree if graph.spelling and (weights < 0).any() else None
    return Part(phrases.words, subgraph_of(graph, OPEN, tree, credit), automaton, suppressed, variants.guessed)


def split_phrases(entries: Sequence[Entry]) -> SplitPhrases:
    rows = [entry.text.split(" ") for entry in entries]
    carriers = {}
    for index in (i for i, row in enumerate(rows) if CARRIER in row):
        carriers[index] = rows[index].index(CARRIER)
        del rows[index][carriers[index]]
        if carriers[index] in (0, len(rows[index])):
            raise FormatError(
                f"{entries[index].place}: {entries[index].text!r} lacks a side; write: call {CARRIER} Anna"
            )
    offsets = ragged.offsets_of(rows)
    weights = np.repeat([1.0 if entry.weight is None else entry.weight for entry in entries], np.diff(offsets))
    for index, length in carriers.items():
        weights[offsets[index] : offsets[index] + length] = 0

    every = list(chain.from_iterable(rows))
    first_of: dict[str, int] = {}
    firsts, items = np.unique([first_of.setdefault(fold(word), i) for i, word in enumerate(every)], return_inverse=True)
    owners = ragged.row_of(offsets, firsts).tolist()
    return SplitPhrases([every[i] for i in first_of.values()], [entries[i] for i in owners], items, offsets, weights)


def _lengths(variants: Variants) -> NDArray[np.float64]:
    """Return the number of labels in each word's first variant."""
    return np.diff(variants.offsets)[np.flatnonzero(np.diff(variants.owners, prepend=-1))].astype(float)
