"""A path through the search's records, split into words. native/api.h describes both."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.graph.cells import FIRST_UNIT
from wfst_asr.native import pointer
from wfst_asr.search.search import Network, Search

RECORD = np.dtype([("previous", "i4"), ("olabel", "i4"), ("frame", "i4"), ("graph", "f4"), ("cost", "f8")])
FRAME_MARGIN = np.dtype([("frame", "i4"), ("closeness", "f4")])
SPAN = np.dtype([(name, "f4" if field.type.cname == "float" else "i4") for name, field in ffi.typeof("Span").fields])

Records = NDArray[Any]


class Span(NamedTuple):
    word: int  # or GAP, for an earlier part of the phrase that the next word ends
    first: int  # its records
    last: int
    start: int  # its frames
    end: int
    acoustic: float  # above the best score of each frame since the word before
    graph: float


def copy_records(records: Any, count: int) -> bytes:
    return ffi.buffer(records, count * RECORD.itemsize)[:]


def copy_calls(outcome: Any) -> bytes:
    return ffi.buffer(outcome.margins, outcome.n_margins * FRAME_MARGIN.itemsize)[:]


def settle(search: Search, n_spans: int) -> bool:
    """Leave the first spans of the last partial path out of later ones, unless the path cannot be cut there."""
    return lib.search_settle(search._search, n_spans)


def words_of(outcome: Any) -> list[int]:
    return ffi.unpack(outcome.words, outcome.n_spans)


def split_words(network: Network, path: Records) -> list[Span]:
    spans = np.empty(len(path), SPAN)
    count = lib.split_words(network.struct, pointer(path, "Backpointer"), len(path), pointer(spans, "Span"))
    return list(map(Span._make, spans[:count].tolist()))


def units_of(path: Records, first: int, last: int) -> list[tuple[int, int]]:
    """Return the units that begin among some records, pauses included, each with its first frame."""
    return [(FIRST_UNIT - mark, frame) for _, mark, frame, _, _ in path[first:last].tolist() if mark <= FIRST_UNIT]
