"""Which score column can follow which. An HMM search looks ahead along these pairs: search/native/outlook.c."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from wfst_asr.graph._native import ffi, lib
from wfst_asr.graph.cells import FINAL, Cells, find_states, make_arcs, no_arcs, pack
from wfst_asr.graph.topology import Hmm, Topology
from wfst_asr.lexicon import ragged
from wfst_asr.lm.arrays import group
from wfst_asr.native import pointer

MAX_SUCCESSORS = 128  # a column with more lists none, which allows any

T = TypeVar("T", bound=Topology)


def with_successors(topology: T, cells: Cells) -> T:
    """Return the topology with the pairs of columns that these cells have."""
    is_state = find_states(cells)
    assert is_state is not None
    # A state's self-loop lies where an arc has its label and cost.
    places = np.flatnonzero((cells["label"] >= 0) & (cells["cost"] < np.inf)).astype(np.int32)
    order, bounds = group(cells["label"][places], topology.n_columns)
    targets = np.where(is_state[places], places, places + cells["target"][places])[order]
    stack, seen_cells, seen_columns = (
        np.zeros(size, np.int32) for size in (len(cells), len(cells), topology.n_columns)
    )
    found, rows = np.empty(MAX_SUCCESSORS + 1, np.int32), []
    graph, work, *rest = (
        pointer(ffi, cells, "Cell"),
        *(pointer(ffi, a) for a in (stack, seen_cells, seen_columns, found)),
    )
    for column, (first, last) in enumerate(zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)):
        stack[: last - first] = targets[first:last]
        n = lib.find_successors(graph, column, work, last - first, *rest, MAX_SUCCESSORS)
        rows.append(sorted(found[:n].tolist()) if n <= MAX_SUCCESSORS else [])
    successors, offsets = ragged.flatten(rows)
    return replace(topology, successors=successors, successor_offsets=offsets)


def with_all_successors(hmm: Hmm) -> Hmm:
    """Return it with the pairs of every string of phones, since words that are added later may have any."""
    phones = np.arange(1, hmm.n_labels)
    loop = no_arcs(1).plus(0, make_arcs(len(phones), phones, 0)).plus(0, make_arcs(1, FINAL, 0))
    return with_successors(hmm, hmm.apply(*pack(loop, [0]), n_starts=1)[0])
