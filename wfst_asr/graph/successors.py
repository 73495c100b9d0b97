"""Which score column can follow which. An HMM search looks ahead along these pairs: search/native/lookahead.c."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from wfst_asr import ragged
from wfst_asr._native import ffi, lib
from wfst_asr.graph.packed import FINAL, Cells, make_arcs, no_arcs, pack
from wfst_asr.graph.topology import Hmm, Topology
from wfst_asr.native import pointer

MAX_SUCCESSORS = 128  # a column with more lists none, which allows any

T = TypeVar("T", bound=Topology)


def with_successors(topology: T, cells: Cells) -> T:
    """Return the topology with the pairs of columns that these cells have."""
    finder = ffi.gc(lib.successors_new(pointer(cells, "Cell"), len(cells), topology.n_columns), lib.successors_free)
    if not finder:
        raise MemoryError
    found, columns = ffi.new("int32_t[]", MAX_SUCCESSORS), range(topology.n_columns)
    rows = [sorted(found[0 : lib.successors_of(finder, column, found, MAX_SUCCESSORS)]) for column in columns]
    successors, offsets = ragged.flatten(rows)
    return replace(topology, successors=successors, successor_offsets=offsets)


def with_all_successors(hmm: Hmm) -> Hmm:
    """Return it with the pairs of every string of phones, since words that are added later may have any."""
    phones = np.arange(1, hmm.n_labels)
    loop = no_arcs(1).plus(0, make_arcs(len(phones), phones, 0)).plus(0, make_arcs(1, FINAL, 0))
    return with_successors(hmm, hmm.apply(*pack(loop, [0]), n_starts=1)[0])
