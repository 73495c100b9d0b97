"""Bias phrases. An automaton over words pays the bonus; a tree of the same words promises it before they are pruned."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr.context.lists import (
    BIAS,
    EMPTY,
    WORD_DISCOUNT,
    PreparedList,
    entry_tree,
    length_bonuses,
    list_scale,
    packed_with_promises,
    pronounce,
    spoken_lengths,
    subgraph_of,
)
from wfst_asr.context.rarity import FOLLOWING_COST, bonus_shares, unigram_costs
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import OPEN, EntryCosts, NGramLanguage
from wfst_asr.graph.pronunciation import UserPronunciations
from wfst_asr.io.lists import CARRIER, Entry
from wfst_asr.lexicon.words import fold
from wfst_asr.ragged import Ints
from wfst_asr.search.request import Phrases

SUPPRESSION = 2.0  # beams for each unit of negative weight, which no clear speech makes up for
UNKNOWN_COST = 7.0  # of a word that the graph lacks, above the log of its number of words; at least RARE_COST
RARE_COST = 13.0
LEAST_LENGTH = 0.5  # of a short word inside a phrase, which must earn something to be looked for
MAX_CREDIT = 2.0  # in beams: promising more would only keep hopeless words alive

_NEVER = 1e4  # a cost that no speech makes up for, and that float32 still adds to others without loss

Floats = NDArray[np.floating[Any]]


class SplitPhrases(NamedTuple):
    words: list[str]  # distinct
    entries: list[Entry]  # where each first occurs
    rows: NDArray[np.intp]  # of indices into `words`
    offsets: Ints
    weights: NDArray[np.float64]  # by item of `rows`; 0 in a carrier

    def shares(self, weight: float, bonuses: Floats, suppression: float) -> tuple[Floats, NDArray[np.float32]]:
        """Return `item_shares`, given each word's bonus."""
        return self.item_shares(weight, bonuses[self.rows], suppression)

    def item_shares(self, weight: float, bonuses: Floats, suppression: float) -> tuple[Floats, NDArray[np.float32]]:
        """Return what each item of `rows` earns of its bonus; and that, less its part of any penalty."""
        weights, lengths = weight * self.weights, self.offsets[1:] - self.offsets[:-1]
        boosts = np.maximum(weights, 0) * bonuses
        penalties = np.maximum(suppression * np.minimum(weights, 0) / lengths.repeat(lengths), -_NEVER)
        return boosts, np.minimum(boosts + penalties, _NEVER).astype(np.float32)

    def follows(self) -> NDArray[np.bool_]:
        """Tell which items of `rows` come after a word of their phrase that is not its carrier's."""
        is_later = np.concatenate([[False], self.weights[:-1] != 0])
        is_later[self.offsets[:-1]] = False
        return is_later

    def most(self, boosts: Floats) -> Floats:
        """Return the most that each word earns in any phrase."""
        promised = np.zeros(len(self.words))
        np.maximum.at(promised, self.rows, boosts)
        return promised


def bias_phrases(graph: Graph, options: Options, entries: Sequence[Entry], given: UserPronunciations) -> PreparedList:
    """Prepare a list. Its bonuses are in nats, whatever the weight of the n-gram."""
    graph.require_lexicon("bias phrases")
    ngram = graph.language if isinstance(graph.language, NGramLanguage) else None
    phrases = split_phrases(entries)
    known = graph.words.find_all(phrases.words)
    if not ngram and (known < 0).any():
        entry, word = phrases.entries[known.argmin()], phrases.words[known.argmin()]
        raise FormatError(f"{entry.place}: the grammar has no word {word!r}; add it there, or weight it in a slot")
    variants = pronounce(graph, phrases.words, phrases.entries, given, "bias phrases")
    if variants.failures:  # a phrase goes with its word
        is_lost = np.logical_or.reduceat(np.isin(phrases.rows, list(variants.failures)), phrases.offsets[:-1])
        left = [entry for entry, lost in zip(entries, is_lost, strict=True) if not lost]
        return bias_phrases(graph, options, left, given) if left else EMPTY
    olabels = np.where(known < 0, BIAS * MAX_WORDS + np.arange(len(known)), known).astype(np.int32)
    texts = [given[fold(w)][0].text if fold(w) in given else w for w in phrases.words] if given else phrases.words

    unknown_cost = max(RARE_COST, math.log(len(graph.words)) + UNKNOWN_COST)
    costs = ngram.entry_costs(known, unknown_cost) if ngram else None
    lengths = spoken_lengths(graph, variants)
    bonuses = _bonuses(graph, phrases, lengths, known, costs)
    weight, suppression = options.bias_weight, SUPPRESSION * min(graph.defaults.beam, _NEVER)
    boosts, shares = phrases.item_shares(weight, list_scale(graph, len(entries)) * bonuses, suppression)
    automaton = Phrases(olabels[phrases.rows], phrases.offsets, shares)
    if not (ngram and costs):
        return PreparedList(texts, phrases=automaton, guessed=variants.guessed)

    surcharge = (known < 0) * _surcharges(graph, options, costs.ahead - ngram.letter_bonus(options) * lengths)
    lm_words, ahead, net = costs.lm_words, costs.ahead + surcharge, costs.net + surcharge
    promised = phrases.most(boosts) / options.lm_weight
    promised = np.minimum(promised, ahead + MAX_CREDIT * min(options.beam, _NEVER) / options.lm_weight)
    is_carrier = phrases.most((phrases.weights == 0) * 1.0) > 0  # one that the graph lacks can be heard only here
    unwanted = np.where((promised > 0) | (is_carrier & (known < 0)), 0, _NEVER)  # in the tree only to be suppressed
    costs = EntryCosts(lm_words, ahead - promised + unwanted, net + unwanted)
    usual = float(ahead.min())
    tree = packed_with_promises(graph, entry_tree(graph, variants, olabels, costs), usual, options.lm_weight)
    credit = options.lm_weight * max(0, float((promised - ahead).max()) + usual)
    suppressed = tree if ngram.spelling and (shares < 0).any() else None
    return PreparedList(texts, subgraph_of(graph, OPEN, tree, credit), automaton, suppressed, variants.guessed)


def _surcharges(graph: Graph, options: Options, costs: Floats) -> Floats:
    """Return what to add to the costs of words that the graph lacks, so that no `lm_weight` makes them a bargain.

    A high one must not multiply their letter bonuses, nor a low one waive the cost that their bonuses were set against.
    """
    usual = graph.model_defaults.ngram.lm_weight if graph.language.has_open_ngram(options) else 0
    return np.maximum(costs, 0) * max(1, usual / options.lm_weight) - costs


def _bonuses(
    graph: Graph, phrases: SplitPhrases, lengths: NDArray[Any], known: Ints, costs: EntryCosts | None
) -> Floats:
    """Return what each item of the phrases' `rows` earns, given each word's length, and its costs in an n-gram."""
    defaults, follows = graph.model_defaults.bias, phrases.follows()
    bonuses = length_bonuses(graph, np.maximum(lengths[phrases.rows] - WORD_DISCOUNT * follows, LEAST_LENGTH))
    if not costs:
        return defaults.grammar_share * bonuses
    if defaults.rare_cost is None:
        return bonuses + defaults.per_cost * np.maximum(0, costs.ahead[phrases.rows] - defaults.ceiling)
    rarities = unigram_costs(graph, phrases.words, known)[phrases.rows] + FOLLOWING_COST * follows
    return bonuses * bonus_shares(rarities, graph)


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

    words = [word for word in words if word != CARRIER] if carriers else words
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    items = np.fromiter(map(numbers.__getitem__, words), np.intp, len(words))
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(items), prepend=-1))
    every, owners = list(chain.from_iterable(rows)), ragged.row_of(offsets, firsts).tolist()
    return SplitPhrases([every[i] for i in firsts.tolist()], [entries[i] for i in owners], items, offsets, weights)
