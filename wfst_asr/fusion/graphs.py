"""Spells a graph's words in the letters that any tokenizer's tokens can be read as."""

from dataclasses import replace

import numpy as np

from wfst_asr.context.parts import say
from wfst_asr.errors import UnsupportedError
from wfst_asr.fusion.letters import SPACE, TOPOLOGY, Bytes, spelling_of
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.build import assemble, grow_words
from wfst_asr.graph.cells import CALL, FINAL, WORD, ArcList, make_arcs, no_arcs
from wfst_asr.graph.sounds import Given, by_word
from wfst_asr.io.files import StrPath
from wfst_asr.io.lists import Entry
from wfst_asr.lexicon import WordTable
from wfst_asr.lexicon.words import fold
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN


def respelled(source: Graph | StrPath) -> Graph:
    """Return a graph's grammar or n-gram over bytes, whatever model it was compiled for."""
    graph = source if isinstance(source, Graph) else Graph.load(source)
    graph.require_sounds("models that emit tokens")
    if graph.spotting or not (graph.grammar or graph.lm):
        option = "--spot" if graph.spotting else "--static"
        raise UnsupportedError(f"{graph.path}: this model cannot use a graph made with {option}; compile it without")
    graph = replace(graph, topology=TOPOLOGY, sounds=Bytes(), spelling=None)
    texts, given = graph.words.tolist(), by_word(graph.given)
    words = graph.grammar or _unigrams(graph, texts, given)
    spoken = np.unique(words.arcs["label"][words.arcs["label"] >= 0])
    chosen = [texts[word] for word in spoken.tolist()]
    variants = say(graph, chosen, [Entry("", source=graph.path)] * len(chosen), given, "")
    letters = grow_words(words, variants._replace(owners=spoken[variants.owners]), SPACE, TOPOLOGY)
    if graph.word_costs is not None:  # at its end, a word gets back what it was charged, and pays the n-gram
        ends = letters.arcs["label"] == WORD
        letters.arcs["cost"][ends] -= graph.word_costs[letters.arcs["olabel"][ends]]
    return replace(graph, packed=assemble(letters, TOPOLOGY))


def _unigrams(graph: Graph, texts: list[str], given: Given) -> ArcList:
    costs = graph.word_costs
    assert costs is not None
    unspoken = {SENTENCE_START, SENTENCE_END, UNKNOWN, *graph.calls}
    spoken = [text not in unspoken and bool(spelling_of(text) or fold(text) in given) for text in texts]
    words = np.flatnonzero((costs < np.inf) & spoken)
    calls = [0, *(costs[graph.words.find(slot)] for slot in graph.calls[1:])]
    loop = no_arcs(1).plus(0, make_arcs(len(words), words, costs[words])).plus(0, make_arcs(1, FINAL, 0))
    return loop.plus(0, make_arcs(len(calls), CALL, calls, 0, np.arange(len(calls))))


def open_graph(tree: ArcList) -> Graph:
    """Return a graph of any number of words: those of a tree whose root is state 0, and others that are spelled out."""
    packed = assemble(tree.plus(0, make_arcs(2, [FINAL, CALL], 0, olabel=0)), TOPOLOGY)
    return Graph(packed, TOPOLOGY, WordTable.of([]), Options(), sounds=Bytes())
