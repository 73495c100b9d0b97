"""Writes out the whole H∘L∘G that a graph stands for, with all that the search would apply by itself."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from wfst_asr.acoustic.model import ModelLike, load_model
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import FormatError, UnsupportedError, require, warn
from wfst_asr.graph import Graph
from wfst_asr.graph.build import assemble
from wfst_asr.graph.graph import open_graph
from wfst_asr.graph.language import OPEN
from wfst_asr.graph.packed import WORD, ArcList, unpack
from wfst_asr.graph.pronunciation import by_word
from wfst_asr.graph.topology import Ctc
from wfst_asr.io.files import StrPath
from wfst_asr.openfst.importing import COLUMNS, TRANSITION_IDS

if TYPE_CHECKING:
    import pynini

log = logging.getLogger(__name__)


def export_fst(graph: Graph | StrPath, *, model: ModelLike | None = None) -> "pynini.Fst":
    """Return the graph as a pynini FST from score columns, counted from 1, to words, with both symbol tables.

    With a Kaldi `model`, it reads that model's transition-ids. Its weights are the graph's costs, before `lm_weight`.
    """
    require("pynini", "Exporting")
    from wfst_asr.openfst import transducers

    graph, transitions = open_graph(graph), None
    if model is not None:
        (loaded := load_model(model)).check(graph)
        transitions = loaded.units.transitions if isinstance(loaded.units, PhoneUnits) else None
    if transitions and graph.lexicon is None:
        raise UnsupportedError(f"{graph.path}: an imported graph has kept no transition-ids; leave --model out")
    if graph.topology.frame_width is None:
        raise UnsupportedError(f"{graph.path}: no FST can hold a transducer's predictor; compile with --tokens for CTC")
    _name_what_is_left_out(graph)
    arcs = _all_arcs(graph)
    log.info("Writing out %s states and %s arcs", f"{arcs.n_states:,}", f"{len(arcs.arcs):,}")
    if transitions:
        fst = transducers.from_transition_ids(arcs, transitions)
        inputs = _symbols(TRANSITION_IDS, map(str, range(1, transitions.n_ids + 1)))
    else:
        topology = graph.topology
        fst = transducers.from_ctc(arcs, topology) if isinstance(topology, Ctc) else transducers.from_labels(arcs)
        inputs = _symbols(COLUMNS, map(str, range(topology.n_columns)))
    if not fst.connect().num_states():
        raise FormatError(f"{graph.path}: every sentence has a slot; write the slots' entries into the grammar")
    return fst.arcsort("ilabel").set_input_symbols(inputs).set_output_symbols(_symbols("words", graph.words))


def _name_what_is_left_out(graph: Graph) -> None:
    parts = [f"the sentences with {name}" for name in graph.language.calls if name != OPEN]
    if graph.added:
        parts.append(f"the added words, such as {graph.added[0].text}")
    if graph.language.is_open(graph.defaults):
        parts.append("the spelling of unknown words")
    if parts:
        warn(f"{graph.path}: the FST leaves out what is made while decoding: {', '.join(parts)}")


def _all_arcs(graph: Graph) -> ArcList:
    """List the graph's arcs, once any n-gram that it applies during search is composed into it."""
    packed, ngram = graph.packed, graph.language.ngram
    if ngram and graph.lexicon:
        from wfst_asr.compile.compose import compose
        from wfst_asr.compile.ngram import word_graph

        # The cells name each word at its end, so composing them with G would try every word after every history.
        spoken = np.unique(packed.cells["olabel"][packed.cells["label"] == WORD])
        variants = graph.lexicon.read_aloud(
            [graph.words[word] for word in spoken], by_word(graph.pronunciations), guess=False
        )
        variants = variants.heard(graph.topology.is_heard)
        words = word_graph(ngram.arcs(), ngram.end_word)
        composed = compose(words, variants._replace(owners=spoken[variants.owners]), graph.lexicon.gap, graph.topology)
        packed = assemble(composed, graph.topology)
    return unpack(packed.cells, packed.start, hmm=not graph.topology.is_peaky)


def _symbols(name: str, symbols: Iterable[str]) -> "pynini.SymbolTable":
    import pynini

    table = pynini.SymbolTable(name)
    for label, symbol in enumerate(("<eps>", *symbols)):
        if symbol:  # an imported graph leaves unused ids empty
            table.add_symbol(symbol.replace(" ", "_"), label)  # a table in text form cannot hold a space
    return table
