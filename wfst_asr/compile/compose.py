"""L∘G with pynini: composed, determinized and, if small, minimized.

L reads a word's labels and then the word itself, so the result is an acceptor, in which a word's own symbol tells
homophones and prefixes apart and marks the boundary that no optimisation may blur. Arcs of G that are not words pass
through L as symbols of their own.
"""

import logging
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.grammar import arcs as fst_arrays
from wfst_asr.graph.build import pause_loops
from wfst_asr.graph.cells import CALL, EPSILON, FINAL, GAP, NO_MARK, WORD, ArcList, make_arcs
from wfst_asr.graph.sounds import Variants
from wfst_asr.graph.topology import Topology

_MINIMIZED_STATES = 100_000  # determinizing already shares the tails of words, so minimizing gains little
_DELTA = 1e-5

log = logging.getLogger(__name__)


class _Symbols(NamedTuple):
    """pynini's labels: 0 for epsilon, then the topology's labels, then these, the words and the subgraphs."""

    gap: int
    pause: int
    backoff: int
    first_word: int
    first_call: int
    end: int

    @classmethod
    def of(cls, topology: Topology, n_words: int, n_calls: int) -> "_Symbols":
        first = topology.n_labels + 1
        return cls(first, first + 1, first + 2, first + 3, first + 3 + n_words, first + 3 + n_words + n_calls)


def compose(words: ArcList, variants: Variants, gap: int, topology: Topology) -> ArcList:
    """Return L∘G for a deterministic graph of words."""
    calls = words.arcs["mark"][words.arcs["label"] == CALL]
    n_words = max(words.arcs["label"].max(initial=0), variants.owners.max(initial=0)) + 1
    symbols = _Symbols.of(topology, int(n_words), int(calls.max(initial=-1)) + 1)
    lexicon = _lexicon(variants, gap, topology, symbols).arcsort("olabel")
    log.info("Composing %s pronunciations with %s arcs of words", f"{len(variants.owners):,}", f"{len(words.arcs):,}")
    fst = pynini.compose(lexicon, _words(words, topology, symbols).arcsort("ilabel")).project("input")
    log.info("Determinizing %s states", f"{fst.num_states():,}")
    fst = pynini.determinize(fst, delta=_DELTA)
    if fst.num_states() <= _MINIMIZED_STATES:
        encoder = pynini.EncodeMapper(encode_labels=True, encode_weights=True)
        fst.encode(encoder).minimize().decode(encoder)
    return _arc_list(fst_arrays.Arcs.of(fst), topology, symbols)


def _lexicon(variants: Variants, gap: int, topology: Topology, symbols: _Symbols) -> pynini.Fst:
    """Return L: from state 0 and back, a chain for each variant and a loop for each symbol that passes through."""
    words = variants.owners + symbols.first_word
    labels = np.where(variants.labels == gap, symbols.gap, variants.labels + 1)
    labels = np.insert(labels, variants.offsets[1:], words)
    if topology.separator >= 0:
        labels = np.insert(labels, np.flatnonzero(labels >= symbols.gap), topology.separator + 1)
    lasts = np.flatnonzero(labels >= symbols.first_word)
    firsts = np.r_[0, lasts + 1][:-1]
    arcs = fst_arrays.make_arcs(labels, 0, 0, np.arange(1, len(labels) + 1))
    arcs["olabel"][firsts], arcs["weight"][firsts], arcs["target"][lasts] = (
        words,
        variants.costs + topology.word_cost,
        0,
    )
    sources = np.arange(len(labels))
    sources[firsts] = 0

    passed = np.r_[symbols.pause, symbols.backoff, symbols.first_call : symbols.end]
    gaps = arcs["target"][labels == symbols.gap] if topology.pause >= 0 else np.empty(0, np.int32)
    loops = (
        fst_arrays.make_arcs(passed, passed, 0, np.zeros_like(passed)),
        fst_arrays.make_arcs(symbols.pause, 0, topology.pause_cost, gaps),
    )
    finals = np.r_[0, np.full(len(labels), np.inf)].astype(np.float32)
    return fst_arrays.Arcs(0, finals, np.r_[sources, np.zeros_like(passed), gaps], np.r_[arcs, *loops]).to_fst()


def _words(words: ArcList, topology: Topology, symbols: _Symbols) -> pynini.Fst:
    ends = words.arcs["label"] == FINAL
    finals = np.full(words.n_states, np.inf, np.float32)
    np.minimum.at(finals, words.sources[ends], words.arcs["cost"][ends])
    _, _, sources, arcs = words.only(~ends)
    labels = np.select(
        [arcs["label"] == EPSILON, arcs["label"] == CALL],
        [symbols.backoff, symbols.first_call + arcs["mark"]],
        symbols.first_word + arcs["label"],
    )
    waiting, pauses = pause_loops(words.n_states, topology)
    labels = np.r_[labels, np.full(len(pauses), symbols.pause)]
    costs, targets = np.r_[arcs["cost"], pauses["cost"]], np.r_[arcs["target"], waiting]
    arcs = fst_arrays.make_arcs(labels, labels, costs, targets)
    return fst_arrays.Arcs(words.start, finals, np.r_[sources, waiting], arcs).to_fst()


def _arc_list(fst: fst_arrays.Arcs, topology: Topology, symbols: _Symbols) -> ArcList:
    n_words, n_calls = symbols.first_call - symbols.first_word, symbols.end - symbols.first_call
    labels = np.r_[-1 : topology.n_labels, EPSILON, topology.pause, EPSILON, [WORD] * n_words, [CALL] * n_calls]
    marks = np.r_[[NO_MARK] * symbols.gap, GAP, NO_MARK, NO_MARK, :n_words, :n_calls]
    symbol = fst.arcs["ilabel"]
    arcs = make_arcs(
        len(symbol),
        labels.astype(np.int32)[symbol],
        fst.arcs["weight"],
        fst.arcs["target"],
        marks.astype(np.int32)[symbol],
    )
    ends = np.flatnonzero(fst.finals < np.inf)
    graph = ArcList(len(fst.finals), fst.start, fst.sources.astype(np.int32), arcs)
    return graph.plus(ends, make_arcs(len(ends), FINAL, fst.finals[ends]))
