"""Graphs as lists of arcs, and in the packed form that is searched. native/cells.h describes the arcs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import UnsupportedError
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints
from wfst_asr.stored import MAX_CELLS

EPSILON, WORD, FINAL, CALL, RETURN = lib.EPSILON, lib.WORD, lib.FINAL, lib.CALL, lib.RETURN
NO_OLABEL, GAP, JOIN, FIRST_UNIT = lib.NO_OLABEL, lib.GAP, lib.JOIN, lib.FIRST_UNIT

ARC = np.dtype([("label", "i4"), ("cost", "f4"), ("target", "i4"), ("olabel", "i4")])
STATE = np.dtype([("column", "i4"), ("loop", "f4"), ("emitting", "i4"), ("epsilons", "i4")])

Cells = NDArray[Any]


def make_arcs(n: int, label: ArrayLike, cost: ArrayLike, target: ArrayLike = 0, olabel: ArrayLike = NO_OLABEL) -> Cells:
    arcs = np.empty(n, ARC)
    arcs["label"], arcs["cost"], arcs["target"], arcs["olabel"] = label, cost, target, olabel
    return arcs


def select(arcs: Cells, chosen: NDArray[Any]) -> Cells:
    """Return `arcs[chosen]`, many times as fast as NumPy copies records."""
    return arcs.view(np.complex128)[chosen].view(ARC)


class ArcList(NamedTuple):
    """`arcs[i]` leaves state `sources[i]`. A CALL's target is the state that it returns to."""

    n_states: int
    start: int
    sources: Ints
    arcs: Cells

    def plus(self, sources: ArrayLike, arcs: Cells, n_states: int = 0) -> "ArcList":
        """Return the graph with more arcs, and with at least `n_states` states."""
        return joined([self, ArcList(n_states, self.start, np.broadcast_to(sources, len(arcs)), arcs)])

    def only(self, chosen: NDArray[Any]) -> "ArcList":
        return self._replace(sources=self.sources[chosen], arcs=select(self.arcs, chosen))


class PackedFst(NamedTuple):
    cells: Cells
    start: int
    returns: Ints  # by site and context: the state that a subgraph returns to, or -1


def joined(parts: Sequence[ArcList]) -> ArcList:
    """Return the arcs of several lists over the same states."""
    sources = np.concatenate([part.sources for part in parts], dtype=np.int32)
    arcs = np.concatenate([part.arcs.view(np.complex128) for part in parts]).view(ARC)
    return ArcList(max(part.n_states for part in parts), parts[0].start, sources, arcs)


def no_arcs(n_states: int, start: int = 0) -> ArcList:
    return ArcList(n_states, start, np.empty(0, np.int32), np.empty(0, ARC))


def pack(graph: ArcList, roots: Sequence[int] | Ints, hmm: bool = False) -> tuple[Cells, Ints]:
    """Return the cells that `roots` reach, and where each root is in them. CALL arcs keep their targets as they are."""
    if graph.n_states + len(graph.arcs) > MAX_CELLS:
        raise UnsupportedError(f"the graph has over {MAX_CELLS:,} states and arcs; use a smaller model")
    roots = np.asarray(roots, np.int32)
    cells, offsets = np.empty(graph.n_states + len(graph.arcs), ARC), np.empty(graph.n_states, np.int32)
    size = lib.pack_cells(
        *(graph.n_states, len(graph.arcs), pointer(graph.sources), pointer(graph.arcs, "Arc")),
        *(len(roots), pointer(roots), hmm, pointer(cells, "Cell"), pointer(offsets)),
    )
    if size < 0:
        raise MemoryError
    return cells[:size], offsets[roots]


def find_states(cells: Cells, **limits: int) -> NDArray[np.bool_] | None:
    """Tell which cells are states, or return None if a search could leave the cells or these `Limits`."""
    is_state = np.zeros(len(cells), bool)
    limits = {name: 2**31 - 1 for name, _ in ffi.typeof("Limits").fields} | limits
    sound = lib.check_cells(pointer(cells, "Cell"), len(cells), ffi.new("Limits *", limits), pointer(is_state))
    return is_state if sound else None


def unpack(cells: Cells, start: int, hmm: bool) -> ArcList:
    """List a sound graph's arcs, without those that lead to subgraphs."""
    is_state = find_states(cells)
    assert is_state is not None
    state_of = np.cumsum(is_state, dtype=np.int32) - 1
    places = np.flatnonzero(~is_state & (cells["label"] >= FINAL))
    arcs = select(cells, places)
    arcs["target"] = state_of[np.where(arcs["label"] == FINAL, 0, places + arcs["target"])]
    graph = ArcList(int(state_of[-1]) + 1, int(state_of[start]), state_of[places], arcs)
    if not hmm:
        return graph
    states = select(cells, is_state).view(STATE)
    loops = np.flatnonzero(states["loop"] < np.inf)
    return graph.plus(loops, make_arcs(len(loops), states["column"][loops], states["loop"][loops], loops))
