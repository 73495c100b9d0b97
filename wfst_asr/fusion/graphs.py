"""Spells a graph's words in the letters that any tokenizer's tokens can be read as."""

from wfst_asr.compile.acoustics import Acoustics
from wfst_asr.compile.respell import respell
from wfst_asr.errors import UnsupportedError
from wfst_asr.fusion.letters import TOPOLOGY, ByteLexicon
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.build import assemble
from wfst_asr.graph.graph import open_graph
from wfst_asr.graph.language import OPEN, FreeLanguage, Language, SpottingLanguage
from wfst_asr.graph.packed import CALL, FINAL, ArcList, make_arcs
from wfst_asr.io.files import StrPath
from wfst_asr.lexicon import WordTable


def respelled(source: Graph | StrPath | None) -> Graph | None:
    """Return a graph's grammar or n-gram over bytes, whatever model it was compiled for; None if it has neither."""
    if source is None or isinstance((graph := open_graph(source)).language, FreeLanguage):
        return None
    if isinstance(graph.language, SpottingLanguage):
        raise UnsupportedError(f"{graph.path}: this model cannot use a graph made with --spot; compile it without")
    return respell(graph, Acoustics("pieces", ByteLexicon(), lambda used: TOPOLOGY))


def free_graph(tree: ArcList) -> Graph:
    """Return a graph of any number of words: those of a tree whose root is state 0, and others that are spelled out."""
    packed = assemble(tree.plus(0, make_arcs(2, [FINAL, CALL], 0, olabel=0)), TOPOLOGY)
    return Graph(packed, TOPOLOGY, ByteLexicon(), Language(words=WordTable.of([]), calls=(OPEN,)), "pieces", Options())
