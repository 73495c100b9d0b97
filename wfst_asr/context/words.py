"""New words, and new ways to say known ones."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.context.parts import SAVED, Part, positive_weights, say, subgraph_of, tree_of
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph
from wfst_asr.graph.build import assemble, grow_words
from wfst_asr.graph.graph import MAX_WORDS, OPEN
from wfst_asr.graph.sounds import Given, by_word
from wfst_asr.io.lists import Entry, word_entries
from wfst_asr.ragged import Ints

NEW_WORD_RANK = 2000  # a new word is as likely as the graph's word of this rank, or as its median word
NEW_WORDS_SHARE = 0.05  # but all of them together take no more of the probability than this


def add_words(graph: Graph, words: Any, encoding: str = "utf-8") -> Graph:
    """Return `graph` with more words, given as to `Decoder.decode` or as a file. It needs no pynini."""
    entries = word_entries(words, encoding)
    graph.require_sounds("new words")
    if graph.grammar:
        return replace(with_variants(graph, entries), given=(*graph.given, *entries))
    graph = replace(graph, added=tuple({entry[:4]: entry for entry in (*graph.added, *entries)}.values()))
    if graph.added:
        new_words(graph, graph.added, SAVED)  # refuses now what could not be used later
    return graph


def new_words(graph: Graph, entries: Sequence[Entry], role: int) -> Part:
    """Prepare words for an n-gram graph."""
    given = by_word(entries)
    firsts = [_merged(variants) for variants in given.values()]
    texts = [entry.text for entry in firsts]
    variants = say(graph, texts, firsts, given, "new words")
    known = graph.words.find_all(texts)
    models = np.array([_known(graph, e) if e.like else word for e, word in zip(firsts, known, strict=True)], np.int32)
    lm_words, ahead, net = word_costs(graph, models, new_word_cost(graph, len(texts)))
    extra = -np.log(positive_weights(firsts))
    marks = np.where(known < 0, role * MAX_WORDS + np.arange(len(texts)), known)
    tree = tree_of(graph, variants, marks, lm_words, ahead + extra, net + extra)
    return Part(texts, subgraph_of(graph, OPEN, tree), guessed=variants.guessed)


def new_word_cost(graph: Graph, count: int = 1) -> float:
    assert graph.word_costs is not None
    costs = graph.word_costs[graph.word_costs < np.inf]
    rank = min(NEW_WORD_RANK, len(costs) // 2)
    return max(float(np.partition(costs, rank)[rank]), math.log(count / NEW_WORDS_SHARE))


def word_costs(graph: Graph, models: Ints, cost: float) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
    """Return `tree_of`'s n-gram words and costs, for entries that stand as the words `models` do.

    Where the model is -1, an entry stands where <unk> does, and out of context it has the given cost.
    """
    assert graph.word_costs is not None
    is_new = (models < 0) | (graph.word_costs[models] == np.inf)
    ahead = np.where(is_new, cost, graph.word_costs[models])
    net = np.where(is_new, cost - graph.unknown_cost, 0) if graph.lm else ahead
    return np.where(is_new, graph.unknown_word, models), ahead, net


def with_variants(graph: Graph, entries: Sequence[Entry]) -> Graph:
    """Return a grammar's graph in which its words may also be said as `entries` have it."""
    assert graph.grammar
    assert graph.sounds
    for entry in entries:
        if entry.text not in graph.words and not graph.calls:
            raise FormatError(
                f"{entry.place}: the grammar has no word {entry.text!r} and no slot; add it to the grammar"
            )
    changed = [entry for entry in entries if entry.text in graph.words]
    if not changed:
        return graph
    labels = graph.grammar.arcs["label"]
    spoken = np.unique(labels[labels >= 0])
    texts = [graph.words[word] for word in spoken]
    given = by_word([*graph.given, *changed])
    variants = say(graph, texts, [changed[0]] * len(texts), given, "new words")
    words = grow_words(
        graph.grammar, variants._replace(owners=spoken[variants.owners]), graph.sounds.gap, graph.topology
    )
    return replace(graph, packed=assemble(words, graph.topology))


def pronunciations(graph: Graph, entries: Sequence[Entry]) -> Given:
    """Return all that users have said of how words sound, for the lists that may hold those words."""
    return by_word([entry for entry in (*graph.given, *graph.added, *entries) if entry.sounds])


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
