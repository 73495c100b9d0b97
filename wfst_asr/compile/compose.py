"""L∘G with pynini: composed and determinized, a few first labels at a time.

L reads a word's labels and then the word itself, so the result is an acceptor, in which a word's own symbol tells
homophones and prefixes apart. Words that begin differently share nothing but G's states, so each group of them is
a problem of its own, which bounds pynini's memory. G's states go through it by name, and come out as they went in:
no optimisation can blur a word boundary.
"""

import logging
from collections.abc import Iterator

import numpy as np
import pynini
from numpy.typing import NDArray

from wfst_asr.fst import arrays as fst_arrays
from wfst_asr.graph.build import silence_loops
from wfst_asr.graph.packed import EPSILON, GAP, NO_OLABEL, WORD, ArcList, joined, make_arcs
from wfst_asr.graph.pronunciation import Variants
from wfst_asr.graph.topology import Topology

_ARCS_PER_GROUP = 250_000
_DELTA = 1e-5

log = logging.getLogger(__name__)


def compose(words: ArcList, variants: Variants, gap: int, topology: Topology) -> ArcList:
    """Return L∘G for a deterministic graph of words, whose states keep their numbers."""
    parts = [words.only(words.arcs["label"] < 0).plus(*silence_loops(words.n_states, topology))]
    spoken = words.only(words.arcs["label"] >= 0)
    n_words = int(max(spoken.arcs["label"].max(initial=0), variants.owners.max(initial=0))) + 1
    groups = list(_groups(np.bincount(spoken.arcs["label"], minlength=n_words), variants))
    for number, rows in enumerate(groups, 1):
        log.info("Composing and determinizing L∘G: part %d of %d", number, len(groups))
        group = variants.only(rows)
        in_group = np.bincount(group.owners, minlength=n_words).astype(bool)
        part = _Part(spoken.only(in_group[spoken.arcs["label"]]), n_words, topology)
        parts.append(part.compose(group, gap, parts[-1].n_states))
    return joined(parts)


def _groups(uses: NDArray[np.intp], variants: Variants) -> Iterator[NDArray[np.intp]]:
    """Split the variants by their first labels, into groups of about equal work."""
    firsts = variants.labels[variants.offsets[:-1]]
    work = np.bincount(firsts, uses[variants.owners])
    group_of = ((np.cumsum(work) - work) // _ARCS_PER_GROUP)[firsts]
    return (np.flatnonzero(group_of == group) for group in np.unique(group_of[uses[variants.owners] > 0]))


class _Part:
    """Some word arcs of G. pynini's labels are epsilon, the topology's, a gap, the words, and the names of states."""

    def __init__(self, words: ArcList, n_words: int, topology: Topology) -> None:
        self.words, self.topology = words, topology
        self.sources, self.source_of = np.unique(words.sources, return_inverse=True)
        self.targets, self.target_of = np.unique(words.arcs["target"], return_inverse=True)
        self.gap = topology.n_labels + 1
        self.first_word = self.gap + 1
        self.first_name = self.first_word + n_words
        self.names = self.first_name + np.arange(len(self.sources) + len(self.targets))

    def compose(self, variants: Variants, gap: int, first_state: int) -> ArcList:
        fst = pynini.compose(self._lexicon(variants, gap), self._word_pairs()).project("input")
        # A prefix is charged for all the words that it may become, or for the likeliest. The first prunes an HMM
        # search better; CTC's acoustics are too sharp for it to matter, and the second is quicker.
        if not self.topology.is_peaky:
            fst = pynini.arcmap(pynini.determinize(pynini.arcmap(fst, map_type="to_log"), _DELTA), map_type="to_std")
        else:
            fst = pynini.determinize(fst, _DELTA)
        return self._unname(fst_arrays.Arcs.of(fst), first_state)

    def _lexicon(self, variants: Variants, gap: int) -> pynini.Fst:
        """Return L: from state 0 and back, a chain for each variant and a loop for each name."""
        words, topology = variants.owners + self.first_word, self.topology
        labels = np.insert(np.where(variants.labels == gap, self.gap, variants.labels + 1), variants.offsets[1:], words)
        if topology.separator >= 0:
            labels = np.insert(labels, np.flatnonzero(labels >= self.gap), topology.separator + 1)
        lasts = np.flatnonzero(labels >= self.first_word)
        firsts, sources = np.r_[0, lasts + 1][:-1], np.arange(len(labels))
        arcs = fst_arrays.fst_arcs(labels, 0, 0, sources + 1)
        sources[firsts], arcs["target"][lasts] = 0, 0
        arcs["olabel"][firsts], arcs["weight"][firsts] = words, variants.costs + topology.word_cost
        loops = fst_arrays.fst_arcs(self.names, self.names, 0, np.zeros_like(self.names))
        finals = np.r_[0, np.full(len(labels), np.inf)].astype(np.float32)
        return (
            fst_arrays.Arcs(0, finals, np.r_[sources, loops["target"]], np.r_[arcs, loops]).to_fst().arcsort("olabel")
        )

    def _word_pairs(self) -> pynini.Fst:
        """Return an acceptor of a source's name, a word, and its target's name. State i + 2 has name i."""
        n_sources, arcs = len(self.sources), self.words.arcs
        states = np.arange(len(self.names)) + 2
        labels = np.r_[self.names, self.first_word + arcs["label"]]
        sources = np.r_[np.zeros(n_sources, int), states[n_sources:], states[self.source_of]]
        targets = np.r_[states[:n_sources], np.ones(len(self.targets), int), states[n_sources + self.target_of]]
        pairs = fst_arrays.fst_arcs(labels, labels, np.r_[np.zeros(len(states)), arcs["cost"]], targets)
        finals = np.r_[np.inf, 0, np.full(len(states), np.inf)].astype(np.float32)
        return fst_arrays.Arcs(0, finals, sources, pairs).to_fst().arcsort("ilabel")

    def _unname(self, fst: fst_arrays.Arcs, first_state: int) -> ArcList:
        """Make the named states G's again, and number the others from `first_state`."""
        symbols, targets, topology = fst.arcs["ilabel"], fst.arcs["target"], self.topology
        named = symbols >= self.first_name
        states = np.arange(first_state, first_state + len(fst.finals), dtype=np.int32)
        bearers = np.where(fst.sources[named] == fst.start, targets[named], fst.sources[named])
        states[bearers] = np.r_[self.sources, self.targets][symbols[named] - self.first_name]

        labels = np.where(symbols < self.gap, symbols - 1, np.where(symbols == self.gap, EPSILON, WORD))
        olabels = np.where(symbols < self.gap, NO_OLABEL, np.where(symbols == self.gap, GAP, symbols - self.first_word))
        arcs = make_arcs(len(symbols), labels, fst.arcs["weight"], states[targets], olabels)
        graph = ArcList(first_state + len(states), self.words.start, states[fst.sources], arcs).only(~named)
        gaps = np.unique(states[targets[symbols == self.gap]] if topology.silence >= 0 else [])
        return graph.plus(gaps.astype(np.int32), make_arcs(len(gaps), topology.silence, topology.silence_cost, gaps))
