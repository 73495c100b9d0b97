"""The graph of no language model, in which a model writes its own words."""

import numpy as np

from wfst_asr.compile.acoustics import Acoustics
from wfst_asr.compile.wildcard import any_spelling
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph
from wfst_asr.graph.build import silence_loops
from wfst_asr.graph.defaults import DEFAULTS
from wfst_asr.graph.language import OPEN, FreeLanguage
from wfst_asr.graph.packed import CALL, FINAL, NO_OLABEL, make_arcs, no_arcs
from wfst_asr.graph.pronunciation import GraphemeLexicon
from wfst_asr.lexicon import WordTable
from wfst_asr.symbols import UNKNOWN


def compile_free(acoustics: Acoustics) -> Graph:
    options = DEFAULTS[acoustics.kind].free
    if not (options and isinstance(acoustics.lexicon, GraphemeLexicon)):
        raise FormatError("a graph of phones needs either an n-gram or a grammar; give one of --lm and --grammar")
    topology = acoustics.topology(np.empty(0, np.int32))
    loop = no_arcs(1).plus(0, make_arcs(2, [FINAL, CALL], 0, olabel=[NO_OLABEL, 0])).plus(*silence_loops(1, topology))
    language = FreeLanguage(
        words=WordTable.of([UNKNOWN]),
        calls=(OPEN,),
        spelling=any_spelling(topology.n_labels, 0),
        word_costs=np.zeros(1, np.float32),
    )
    return acoustics.graph(topology, loop, language, options)
