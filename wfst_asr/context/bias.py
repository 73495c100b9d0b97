"""Bias phrases. An automaton over words pays the bonus; a tree of the same words promises it before they are pruned."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr.context.parts import BIAS, Part, say, subgraph_of, tree_of
from wfst_asr.context.words import word_costs
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.graph import MAX_WORDS, OPEN
from wfst_asr.graph.sounds import Given, Variants
from wfst_asr.io.lists import CARRIER, Entry
from wfst_asr.lexicon.words import fold
from wfst_asr.ragged import Ints
from wfst_asr.search.request import Phrases


class Strength(NamedTuple):
    """A word's bonus, in the graph's units: `per_unit` for each letter or phone, and its cost above `ceiling`."""

    per_unit: float
    ceiling: float


CTC, HMM = Strength(2.2, 6.0), Strength(0.5, 7.0)
USUAL_ENTRIES = 100  # in a longer list each entry is less likely, and the ceiling rises to match
LEAST_SCALE = 0.5  # nats for each unit of bonus: the LM weight, but a sure model needs no less of a push
SUPPRESSION = 2.0  # beams for each unit of negative weight, which no clear speech makes up for
UNKNOWN_COST = 18.0  # of a word that the graph lacks, if its phrase is not finished
MAX_CREDIT = 2.0  # in beams: promising more would only keep hopeless words alive

_NEVER = 1e4


class SplitPhrases(NamedTuple):
    words: list[str]  # distinct
    entries: list[Entry]  # where each first occurs
    rows: NDArray[np.intp]  # of indices into `words`
    offsets: Ints
    weights: NDArray[np.float64]  # by item of `rows`; 0 in a carrier


def bias_phrases(graph: Graph, options: Options, entries: Sequence[Entry], given: Given) -> Part:
    graph.require_sounds("bias phrases")
    phrases = split_phrases(entries)
    known = graph.words.find_all(phrases.words)
    if graph.grammar and (known < 0).any():
        entry, word = phrases.entries[known.argmin()], phrases.words[known.argmin()]
        raise FormatError(f"{entry.place}: the grammar has no word {word!r}; add it there, or weight it in a slot")
    variants = say(graph, phrases.words, phrases.entries, given, "bias phrases")
    marks = np.where(known < 0, BIAS * MAX_WORDS + np.arange(len(known)), known).astype(np.int32)
    texts = [given[fold(w)][0].text if fold(w) in given else w for w in phrases.words] if given else phrases.words

    strength = CTC if graph.is_ctc else HMM
    bonuses = strength.per_unit * _lengths(variants)
    if not graph.grammar:
        lm_words, ahead, net = word_costs(graph, known, UNKNOWN_COST)
        crowd = max(0, math.log(len(entries) / USUAL_ENTRIES))
        bonuses += np.maximum(0, ahead - strength.ceiling - crowd)
    weights, lengths = options.bias_weight * phrases.weights, np.diff(phrases.offsets)
    boosts = max(options.lm_weight, LEAST_SCALE) * np.maximum(weights, 0) * bonuses[phrases.rows]
    penalties = SUPPRESSION * min(graph.defaults.beam, _NEVER) * np.minimum(weights, 0) / np.repeat(lengths, lengths)
    shares = np.clip(boosts + penalties, -_NEVER, _NEVER).astype(np.float32)
    automaton = Phrases(marks[phrases.rows], phrases.offsets, shares)
    if graph.grammar:
        return Part(texts, phrases=automaton, guessed=variants.guessed)

    promised = np.zeros(len(marks))
    np.maximum.at(promised, phrases.rows, boosts / options.lm_weight)
    promised = np.minimum(promised, ahead + MAX_CREDIT * min(options.beam, _NEVER) / options.lm_weight)
    unwanted = np.where(promised > 0, 0, _NEVER)  # these are in the tree only so that they can be suppressed
    tree = tree_of(graph, variants, marks, lm_words, ahead - promised + unwanted, net + unwanted)
    credit = options.lm_weight * max(0, float((promised - ahead).max()) + float(ahead.min()))
    suppressed = tree if graph.spelling and (weights < 0).any() else None
    return Part(texts, subgraph_of(graph, OPEN, tree, credit), automaton, suppressed, variants.guessed)


def split_phrases(entries: Sequence[Entry]) -> SplitPhrases:
    texts = [entry.text for entry in entries]
    by_entry = np.array([1.0 if entry.weight is None else entry.weight for entry in entries])
    words = fold(" ".join(texts)).split(" ")
    if len(words) == len(set(words)) == len(texts) and CARRIER not in words:  # single words, all different
        offsets = np.arange(len(texts) + 1, dtype=np.int32)
        return SplitPhrases(texts, list(entries), np.arange(len(texts)), offsets, by_entry)

    rows = [text.split(" ") for text in texts]
    carriers = {}
    for index in (i for i, row in enumerate(rows) if CARRIER in row):
        carriers[index] = rows[index].index(CARRIER)
        del rows[index][carriers[index]]
        if carriers[index] in (0, len(rows[index])):
            raise FormatError(
                f"{entries[index].place}: {entries[index].text!r} lacks a side; write: call {CARRIER} Anna"
            )
    offsets = ragged.offsets_of(rows)
    weights = np.repeat(by_entry, np.diff(offsets))
    for index, length in carriers.items():
        weights[offsets[index] : offsets[index] + length] = 0

    every = list(chain.from_iterable(rows))
    first_of: dict[str, int] = {}
    firsts, items = np.unique([first_of.setdefault(fold(word), i) for i, word in enumerate(every)], return_inverse=True)
    owners = ragged.row_of(offsets, firsts).tolist()
    return SplitPhrases([every[i] for i in first_of.values()], [entries[i] for i in owners], items, offsets, weights)


def _lengths(variants: Variants) -> NDArray[np.float64]:
    """Return the number of labels in each word's first variant."""
    firsts = variants.owners.searchsorted(np.arange(variants.owners[-1] + 1))
    return (variants.offsets[firsts + 1] - variants.offsets[firsts]).astype(float)
