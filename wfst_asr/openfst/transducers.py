"""A graph's arcs as a pynini FST, behind the transducer that gives it the input labels that other decoders read."""

from itertools import pairwise

import numpy as np
import pynini
from numpy.typing import ArrayLike

from wfst_asr._native import lib
from wfst_asr.fst.arrays import Arcs, fst_arcs
from wfst_asr.graph.packed import FINAL, FIRST_UNIT, WORD, ArcList
from wfst_asr.graph.topology import Ctc
from wfst_asr.hmm.transitions import TransitionModel

Links = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]  # sources, input labels, output labels, targets


def from_labels(graph: ArcList, ilabels: ArrayLike | None = None) -> pynini.Fst:
    """Return the FST from the graph's own labels, or from `ilabels` by arc, to its words. Both count from 1."""
    labels, ends = graph.arcs["label"], graph.arcs["label"] == FINAL
    finals = np.full(graph.n_states, np.inf, np.float32)
    np.minimum.at(finals, graph.sources[ends], graph.arcs["cost"][ends])
    ilabels = np.maximum(labels + 1, 0) if ilabels is None else ilabels
    olabels = np.where(labels == WORD, graph.arcs["olabel"] + 1, 0)
    arcs = fst_arcs(ilabels, olabels, graph.arcs["cost"], graph.arcs["target"])
    return Arcs(graph.start, finals, graph.sources.astype(np.intp), arcs).where(~ends).to_fst().arcsort("ilabel")


def from_ctc(graph: ArcList, topology: Ctc) -> pynini.Fst:
    spelled = pynini.compose(_pieces(topology), from_labels(graph))
    return pynini.compose(_repeat_rule(topology), spelled.arcsort("ilabel"))


def _pieces(topology: Ctc) -> pynini.Fst:
    """Return the transducer from columns to letters, which may add the separator that ends the utterance.

    It is a tree of letters that reads a column at its last one, so that composing tries only the pieces that fit.
    """
    letters, separator, last, unspaced = (topology.letters + 1).tolist(), topology.separator + 1, 1, 2
    flags = [0] * len(letters) if topology.letter_flags is None else topology.letter_flags.tolist()
    links = [(0, 0, separator, last)] if separator else []
    children: dict[tuple[int, int], int] = {}  # by state and letter, which is 0 for a separator that is optional
    for column, (first, end) in enumerate(pairwise(topology.letter_offsets[: topology.n_columns + 1].tolist())):
        row = [x for i in range(first, end) for x in [0] * (flags[i] & lib.MAY_BREAK) + [letters[i]]]
        target = unspaced if row and flags[end - 1] & lib.CLOSES else 0
        ways = [(0, row)] if row else []
        if row[:1] == [separator] and flags[first] & lib.FIRST:  # it may be passed over after an unspaced letter
            ways.append((unspaced, row[1:]))
        for state, way in ways:
            for letter in way[:-1]:
                state = children.setdefault((state, letter), len(children) + 3)
            links.append((state, column + 1, way[-1], target) if way else (state, column + 1, 0, state))
    links += [(state, 0, letter, child) for (state, letter), child in children.items()]
    links += [(state, 0, separator, child) for (state, letter), child in children.items() if not letter]
    links += [(unspaced, 0, 0, 0), (unspaced, 0, separator, 0)]
    return _transducer(len(children) + 3, [0, last], *links)


def _repeat_rule(topology: Ctc) -> pynini.Fst:
    """Return the transducer from frames to the columns that they begin. State c + 1 holds column c, and 0 a blank."""
    labels = np.arange(1, topology.n_columns + 1)
    held = np.where(np.diff(topology.letter_offsets)[: len(labels)] > 0, labels, 0)  # what spells nothing is as a blank
    states = np.unique(np.r_[0, held])[:, None]
    return _transducer(len(labels) + 1, states, (states, labels, np.where(held == states, 0, held), held))


def from_transition_ids(graph: ArcList, model: TransitionModel) -> pynini.Fst:
    """Return an HMM graph in Kaldi's usual order: the transition out of a state, and then that state's self-loops."""
    # Each arc gets a symbol: for its column as a self-loop, within a phone, or at the start of some phone. An epsilon
    # gets one too, so that it is taken on one side only of a phone's end.
    n_pdfs, arcs = model.n_pdfs, graph.arcs
    before_loop, elsewhere, looping, within = 1, 2, 3, 3 + n_pdfs
    starts = arcs["olabel"] <= FIRST_UNIT
    is_loop = (arcs["label"] >= 0) & (arcs["target"] == graph.sources) & ~starts
    has_loop = np.bincount(graph.sources[is_loop], minlength=graph.n_states) > 0
    symbols = np.select(
        [arcs["label"] < 0, is_loop],
        [np.where(has_loop[arcs["target"]], before_loop, elsewhere), looping + arcs["label"]],
        within + n_pdfs * np.where(starts, FIRST_UNIT - arcs["olabel"], 0) + arcs["label"],
    )

    # The transducer is in state t after the transition t, and in state 0 between phones.
    moves, loops = np.flatnonzero(~model.is_loop[1:]) + 1, np.flatnonzero(model.is_loop[1:]) + 1
    firsts = moves[model.state[moves] == 0]
    loop_of = np.zeros(len(model.tuples), np.int32)
    loop_of[model.tuple_index[loops]] = loops
    staying = moves[loop_of[model.tuple_index[moves]] > 0]
    stays = loop_of[model.tuple_index[staying]]
    links: list[Links] = [
        (0, firsts, within + n_pdfs * model.phone[firsts] + model.pdf[firsts], firsts),
        (staying, stays, looping + model.pdf[stays], staying),
        (moves, 0, before_loop, moves),
        (0, 0, elsewhere, 0),
    ]
    for phone in model.topology.phones:
        own, last = moves[model.phone[moves] == phone], len(model.topology[phone]) - 1
        inner = own[model.destination[own] != last]
        before, after = (own[index] for index in np.nonzero(model.destination[own, None] == model.state[own]))
        links += [
            (before, after, within + model.pdf[after], after),
            (inner, 0, elsewhere, inner),
            (own[model.destination[own] == last], 0, 0, 0),
        ]
    return pynini.compose(_transducer(model.n_ids + 1, [0], *links), from_labels(graph, symbols))


def _transducer(n_states: int, final_states: ArrayLike, *links: Links) -> pynini.Fst:
    """Return an unweighted FST that starts in state 0. The parts of each of the `links` broadcast."""
    sources, ilabels, olabels, targets = np.concatenate(
        [np.reshape(np.broadcast_arrays(*x), (4, -1)) for x in links], 1
    )
    finals = np.full(n_states, np.inf, np.float32)
    finals[np.asarray(final_states)] = 0
    return Arcs(0, finals, sources, fst_arcs(ilabels, olabels, 0, targets)).to_fst().arcsort("olabel")
