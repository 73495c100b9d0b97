"""A sound that fits any speech a little worse than its right words do, and far better than wrong ones.

It is one more label of the topology, and reads one more column of the scores.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.graph.cells import ArcList, make_arcs
from wfst_asr.graph.topology import HMM_MOVE, HMM_STATE, Ctc, Hmm, Topology

_CTC_COST = 3.0  # of a frame, above its best score
_HMM_SHARE = 0.17  # that cost, as a share of the distance from a frame's best score to its median
_SAMPLED_FRAMES, _SAMPLED_COLUMNS = 12, 200


def filler_cost(scores: NDArray[Any], is_ctc: bool) -> float:
    """Return what a frame of filler costs, which for an HMM model depends on how far apart its scores lie."""
    if is_ctc or not len(scores):
        return _CTC_COST
    sample = scores[:: math.ceil(len(scores) / _SAMPLED_FRAMES)].astype(np.float32)
    ranked = np.sort(sample[:, :: math.ceil(sample.shape[1] / _SAMPLED_COLUMNS)])
    return _HMM_SHARE * float(np.minimum(sample.max(axis=1) - ranked[:, ranked.shape[1] // 2], 1e3).mean())


def with_filler_column(scores: NDArray[Any], cost: float) -> NDArray[np.float32]:
    return np.column_stack([scores, scores.max(axis=1) - np.float32(cost)])


def with_filler_loops(graph: ArcList, topology: Ctc) -> ArcList:
    """Let the filler, the last label of a CTC topology, go on after a blank or a separator."""
    filler = topology.n_labels - 1
    states = graph.arcs["target"][graph.arcs["label"] == filler]
    for label in {filler, topology.separator} - {-1}:
        graph = graph.plus(states, make_arcs(len(states), label, 0, states))
    return graph


def with_filler_label(topology: Topology) -> Topology:
    """Return the topology in which the label `topology.n_labels` is the filler."""
    label, column = topology.n_labels, topology.n_columns
    sizes: dict[str, Any] = {"n_labels": label + 1, "n_columns": column + 1}
    sizes |= {"successors": None, "successor_offsets": None}  # any column may follow the filler's, and it any
    if isinstance(topology, Ctc):  # the column of the last separator stays last
        offsets = topology.letter_offsets
        letters = [topology.separator, label] if topology.silence == topology.separator >= 0 else [label]
        return replace(
            topology,
            **sizes,
            is_silence=np.insert(topology.is_silence, column, 0),
            letters=np.insert(topology.letters, offsets[column], letters),
            letter_offsets=np.r_[offsets[: column + 1], offsets[column:] + len(letters)],
        )
    assert isinstance(topology, Hmm)
    state, move = np.zeros(1, HMM_STATE), np.zeros(1, HMM_MOVE)
    state["unit"], state["phone"], state["first_move"], state["n_moves"] = -1, label, len(topology.moves), 1
    state["column"] = state["loop_column"] = column
    move["target"] = -1
    # To its neighbours, it is as the edge of the utterance: phone 0, and context 0.
    entries, contexts = np.c_[topology.entries, topology.entries[:, 0]], np.pad(topology.contexts, [(0, 0), (0, 1)])
    if topology.delay:  # a phone starts once the next is known, so it waits in a context of its own
        contexts[:, label] = len(contexts)
        entries, contexts = np.r_[entries, entries[:1]], np.r_[contexts, contexts[:1]]
    entries[np.s_[-1, :] if topology.delay else np.s_[:, label]] = len(topology.states)
    return replace(
        topology,
        **sizes,
        is_silence=np.pad(topology.is_silence, (0, 1)),
        states=np.r_[topology.states, state],
        moves=np.r_[topology.moves, move],
        entries=np.ascontiguousarray(entries),
        contexts=np.ascontiguousarray(contexts),
    )
