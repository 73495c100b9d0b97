"""What a request adds to the graph, as the C takes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.graph.packed import Cells
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints


class Subgraph(NamedTuple):
    """A graph made at run time. A CALL of `number` in context c enters it at `entries[c]`."""

    number: int
    cells: Cells
    entries: Ints
    credit: float = 0.0  # the most that its costs promise before a word has earned it


class Phrases:
    """Pays for phrases, which are rows of word numbers. One earns `shares` word by word, and keeps them if it ends."""

    def __init__(self, words: Ints, offsets: Ints, shares: NDArray[np.float32]) -> None:
        arrays = (pointer(array) for array in (words, offsets, shares))
        self.struct = ffi.gc(lib.phrases_new(len(offsets) - 1, *arrays), lib.phrases_free)
        if not self.struct:
            raise MemoryError

    def advance(self, state: int, word: int) -> tuple[float, int]:
        """Return the bonus for `word` and the state after it. States start at 0; word -1 ends the utterance."""
        cell = ffi.new("int32_t *", state)
        return lib.phrases_advance(self.struct, cell, word), cell[0]


class Request:
    """Holds a `Request *` as `struct`, and all that it points to."""

    def __init__(self, subgraphs: Sequence[Subgraph], phrases: Phrases | None, suppressed: Cells | None) -> None:
        self._parts = (subgraphs, phrases, suppressed)
        rows = [(s.number, len(s.cells), pointer(s.cells, "Cell"), pointer(s.entries), s.credit) for s in subgraphs]
        self._subgraphs = ffi.new("Subgraph[]", rows)
        tree = ffi.NULL if suppressed is None else pointer(suppressed, "Cell")
        self.struct = ffi.new("Request *", (len(rows), self._subgraphs, phrases.struct if phrases else ffi.NULL, tree))
