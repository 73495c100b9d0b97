"""A lattice's arcs as an array, and the C that works on them. native/api.h describes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import UnsupportedError
from wfst_asr.lm.automaton import Automaton
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints
from wfst_asr.search.path import RECORD, Records
from wfst_asr.search.search import Network

MAX_ARCS = 20_000_000  # of a lattice that is being rescored

ARC = np.dtype([(name, "f4" if field.type.cname == "float" else "i4") for name, field in ffi.typeof("WordArc").fields])
Arcs = NDArray[Any]


def join_words(network: Network, records: bytes, calls: bytes, beam: float, max_ways: int) -> Any:
    """Return the C's `WordLattice` of the search's records."""
    steps, margins = ffi.from_buffer("Backpointer[]", records), ffi.from_buffer("FrameMargin[]", calls)
    lattice = lib.lattice_of(network.struct, steps, len(steps), margins, len(margins), beam, max_ways)
    if not lattice:
        raise MemoryError
    return ffi.gc(lattice, lib.lattice_free)


def arcs_of(lattice: Any) -> Arcs:
    return np.frombuffer(bytearray(ffi.buffer(lattice.arcs, lattice.n_arcs * ARC.itemsize)), ARC)


def steps_of(lattice: Any) -> Records:
    return np.frombuffer(ffi.buffer(lattice.steps, lattice.n_steps * RECORD.itemsize)[:], RECORD)


def costs_of(arcs: Arcs) -> NDArray[np.float64]:
    return arcs["graph"].astype(float) + arcs["acoustic"]


def costs_to_end(arcs: Arcs) -> NDArray[np.float64]:
    costs = np.empty(arcs["target"][-1] + 1)
    lib.costs_to_end(pointer(arcs, "WordArc"), len(arcs), pointer(costs))
    return costs


def expand(arcs: Arcs, lm: Automaton, words: Ints, offsets: Ints, unknown: int) -> tuple[Arcs, Ints, NDArray[Any]]:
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
