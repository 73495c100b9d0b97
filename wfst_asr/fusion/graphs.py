"""Spells a graph's words in the letters that any tokenizer's tokens can be read as."""

from dataclasses import replace

import numpy as np

from wfst_asr.context.lists import pronounce
from wfst_asr.errors import UnsupportedError
from wfst_asr.fusion.letters import SPACE, TOPOLOGY, ByteLexicon, spelling_of
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.build import assemble, compose_as_trees
from wfst_asr.graph.graph import open_graph
from wfst_asr.graph.language import OPEN, GrammarLanguage, Language, NGramLanguage, SpottingLanguage
from wfst_asr.graph.packed import CALL, FINAL, WORD, ArcList, make_arcs, no_arcs
from wfst_asr.graph.pronunciation import UserPronunciations, by_word
from wfst_asr.io.files import StrPath
from wfst_asr.io.lists import Entry
from wfst_asr.lexicon import WordTable
from wfst_asr.lexicon.words import fold
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN


def respelled(source: Graph | StrPath) -> Graph:
    """Return a graph's grammar or n-gram over bytes, whatever model it was compiled for."""
    graph = open_graph(source)
    graph.require_lexicon("models that emit tokens")
    language, texts, given = replace(graph.language, spelling=None), graph.words.tolist(), by_word(graph.pronunciations)
    match language:
        case SpottingLanguage() | NGramLanguage(ngram=None):
            raise UnsupportedError(
                f"{graph.path}: this model cannot use a graph made with --spot or --static; compile it without"
            )
        case GrammarLanguage():
            words = language.acceptor
        case NGramLanguage():
            words = _unigrams(language, texts, given)
    graph = replace(graph, topology=TOPOLOGY, lexicon=ByteLexicon(), language=language)
    spoken = np.unique(words.arcs["label"][words.arcs["label"] >= 0])
    chosen = [texts[word] for word in spoken.tolist()]
    variants = pronounce(graph, chosen, [Entry("", source=graph.path)] * len(chosen), given, "")
    letters = compose_as_trees(words, variants._replace(owners=spoken[variants.owners]), SPACE, TOPOLOGY)
    if isinstance(language, NGramLanguage):  # at its end, a word gets back what it was charged, and pays the n-gram
        ends = letters.arcs["label"] == WORD
        letters.arcs["cost"][ends] -= language.word_costs[letters.arcs["olabel"][ends]]
    return replace(graph, packed=assemble(letters, TOPOLOGY))


def _unigrams(language: NGramLanguage, texts: list[str], given: UserPronunciations) -> ArcList:
    costs = language.word_costs
    unspoken = {SENTENCE_START, SENTENCE_END, UNKNOWN, *language.calls}
    spoken = [text not in unspoken and bool(spelling_of(text) or fold(text) in given) for text in texts]
    words = np.flatnonzero((costs < np.inf) & spoken)
    calls = [0, *(costs[language.words.find(slot)] for slot in language.slots)]
    loop = no_arcs(1).plus(0, make_arcs(len(words), words, costs[words])).plus(0, make_arcs(1, FINAL, 0))
    return loop.plus(0, make_arcs(len(calls), CALL, calls, 0, np.arange(len(calls))))


def free_graph(tree: ArcList) -> Graph:
    """Return a graph of any number of words: those of a tree whose root is state 0, and others that are spelled out."""
    packed = assemble(tree.plus(0, make_arcs(2, [FINAL, CALL], 0, olabel=0)), TOPOLOGY)
    return Graph(packed, TOPOLOGY, ByteLexicon(), Language(words=WordTable.of([]), calls=(OPEN,)), "pieces", Options())
