"""A lattice's arcs as an array, and the C that works on them. native/api.h describes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import UnsupportedError
from wfst_asr.lm.automaton import Automaton
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints
from wfst_asr.search.search import Backpointers, SearchGraph, copied

MAX_ARCS = 20_000_000  # of a lattice that is being rescored

WORD_ARC = np.dtype(
    [(name, "f4" if field.type.cname == "float" else "i4") for name, field in ffi.typeof("WordArc").fields]
)
WordArcs = NDArray[Any]


def join_words(
    graph: SearchGraph, backpointers: Backpointers, margins: NDArray[Any], beam: float, max_ways: int
) -> Any:
    """Return the C's `WordLattice` of the search's backpointers."""
    arrays = pointer(backpointers, "Backpointer"), len(backpointers), pointer(margins, "FrameMargin"), len(margins)
    lattice = lib.lattice_of(graph.struct, *arrays, beam, max_ways)
    if not lattice:
        raise MemoryError
    return ffi.gc(lattice, lib.lattice_free)


def arcs_of(lattice: Any) -> WordArcs:
    return np.frombuffer(bytearray(ffi.buffer(lattice.arcs, lattice.n_arcs * WORD_ARC.itemsize)), WORD_ARC)


def steps_of(lattice: Any) -> Ints:
    return copied(lattice.steps, lattice.n_steps, np.dtype(np.int32))


def costs_of(arcs: WordArcs) -> NDArray[np.float64]:
    return arcs["graph"].astype(float) + arcs["acoustic"]


def costs_to_end(arcs: WordArcs) -> NDArray[np.float64]:
    costs = np.empty(arcs["target"][-1] + 1)
    lib.costs_to_end(pointer(arcs, "WordArc"), len(arcs), pointer(costs))
    return costs


def expand(
    arcs: WordArcs, lm: Automaton, words: Ints, offsets: Ints, unknown: int
) -> tuple[WordArcs, Ints, NDArray[Any]]:
    """Split nodes until each has one state of `lm`, in which word w is row w of `words`.

    Return the new arcs, the old arc that each is a copy of, and its cost in `lm`, or NaN where that has none.
    """
    rows = pointer(words), pointer(offsets)
    wide = lib.lattice_expand(pointer(arcs, "WordArc"), len(arcs), lm.struct(), *rows, unknown, MAX_ARCS)
    if not wide:
        raise UnsupportedError(f"the lattice is too large to rescore (over {MAX_ARCS:,} arcs); lower --lattice-beam")
    found = arcs_of(ffi.gc(wide, lib.lattice_free))
    copies = arcs.take(found["word"])
    copies["source"], copies["target"] = found["source"], found["target"]
    return copies, found["word"], found["graph"]
