"""New words, and new ways to say known ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wfst_asr.context.lists import (
    EMPTY,
    SAVED,
    PreparedList,
    entry_tree,
    packed_with_promises,
    positive_weights,
    pronounce,
    subgraph_of,
    unit_bonuses,
)
from wfst_asr.context.rarity import bonus_shares, unigram_costs
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.build import assemble, compose_as_trees, with_glued_words
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import OPEN, EntryCosts, GrammarLanguage, NGramLanguage
from wfst_asr.graph.pronunciation import UserPronunciations, by_word
from wfst_asr.io.lists import Entry, WordsLike, word_entries
from wfst_asr.lexicon.words import fold

MAX_NEW_WORD_BONUS = 30.0  # promising more would only keep hopeless words alive


def add_words(graph: Graph, words: WordsLike, encoding: str = "utf-8") -> Graph:
    """Return `graph` with more words, given as to `Decoder.decode` or as a file. It needs no pynini."""
    entries = word_entries(words, encoding)
    if isinstance(graph.language, GrammarLanguage):
        return replace(_with_variants(graph, graph.language, entries), pronunciations=(*graph.pronunciations, *entries))
    added = tuple({entry[:4]: entry for entry in (*graph.added, *entries)}.values())
    said = set(map(fold, with_words(graph, graph.defaults, added, SAVED)[0].texts))  # faults are named now
    return replace(graph, added=tuple(entry for entry in added if fold(entry.text) in said))


def with_words(graph: Graph, options: Options, entries: Sequence[Entry], number: int) -> tuple[PreparedList, Graph]:
    """Return the list and the graph that take these words. An n-gram gains words; a grammar, only pronunciations."""
    graph.require_lexicon("new words")
    if isinstance(graph.language, GrammarLanguage):
        return EMPTY, _with_variants(graph, graph.language, entries)
    if entries and not isinstance(graph.language, NGramLanguage):
        raise UnsupportedError(f"{graph.path}: this graph has no place for new words; compile one with --lm")
    return new_words(graph, options, entries, number) if entries else EMPTY, graph


def new_words(graph: Graph, options: Options, entries: Sequence[Entry], number: int) -> PreparedList:
    """Prepare words for an n-gram graph."""
    assert isinstance(graph.language, NGramLanguage)
    given = by_word(entries)
    firsts = [_merged(variants) for variants in given.values()]
    texts = [entry.text for entry in firsts]
    variants = pronounce(graph, texts, firsts, given, "new words")
    if variants.failures:
        lost = {fold(texts[index]) for index in variants.failures}
        return new_words(graph, options, [entry for entry in entries if fold(entry.text) not in lost], number)
    known = graph.words.find_all(texts)
    models = np.array([_known(graph, e) if e.like else word for e, word in zip(firsts, known, strict=True)], np.int32)
    lm_words, ahead, net = graph.language.entry_costs(models, graph.language.new_word_cost(len(texts)))
    extra = -np.log(positive_weights(firsts))
    extra -= (lm_words == graph.language.unknown_word) * graph.language.discounts(ahead, options)  # as a known word's
    credit = 0.0
    if not graph.language.has_vocabulary:  # being listed then earns nothing by itself, so it earns a bias word's bonus
        shares = bonus_shares(unigram_costs(graph, texts, known), graph)
        extra -= np.minimum(shares * unit_bonuses(graph, variants), MAX_NEW_WORD_BONUS)
        credit = graph.defaults.lm_weight * max(0, -float(extra.min()))
    olabels = np.where(known < 0, number * MAX_WORDS + np.arange(len(texts)), known)
    tree = entry_tree(graph, variants, olabels, EntryCosts(lm_words, ahead + extra, net + extra))
    cells = packed_with_promises(graph, tree, 0, graph.defaults.lm_weight)
    return PreparedList(texts, subgraph_of(graph, OPEN, cells, credit), guessed=variants.guessed)


def _with_variants(graph: Graph, grammar: GrammarLanguage, entries: Sequence[Entry]) -> Graph:
    """Return a grammar's graph in which its words may also be said as `entries` have it."""
    assert graph.lexicon
    for entry in entries:
        if entry.text not in graph.words and not graph.language.calls:
            raise FormatError(
                f"{entry.place}: the grammar has no word {entry.text!r} and no slot; add it to the grammar"
            )
    changed = [entry for entry in entries if entry.text in graph.words]
    if not changed:
        return graph
    labels = grammar.acceptor.arcs["label"]
    spoken = np.unique(labels[labels >= 0])
    texts = [graph.words[word] for word in spoken]
    given = by_word([*graph.pronunciations, *changed])
    variants = pronounce(graph, texts, [changed[0]] * len(texts), given, "new words")
    if variants.failures:  # a grammar cannot do without its words
        raise FormatError(next(iter(variants.failures.values())))
    words = compose_as_trees(
        grammar.acceptor, variants._replace(owners=spoken[variants.owners]), graph.lexicon.gap, graph.topology
    )
    return replace(graph, packed=assemble(with_glued_words(words, grammar, graph.topology), graph.topology))


def pronunciations(graph: Graph, entries: Sequence[Entry]) -> UserPronunciations:
    """Return all that users have said of how words sound, for the lists that may hold those words."""
    return by_word([entry for entry in (*graph.pronunciations, *graph.added, *entries) if entry.sounds])


def _merged(variants: Sequence[Entry]) -> Entry:
    """Return a word's first entry, with the last weight and model that any of its lines gives."""
    entry = variants[0]
    for other in variants[1:]:
        entry = entry._replace(
            like=other.like or entry.like, weight=entry.weight if other.weight is None else other.weight
        )
    return entry


def _known(graph: Graph, entry: Entry) -> int:
    if (word := graph.words.find(entry.like or "")) < 0:
        raise FormatError(
            f"{entry.place}: {entry.text!r} is like {entry.like!r}, which the graph lacks; name a word that it has"
        )
    return word
