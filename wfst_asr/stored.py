"""Checks on arrays that come back from a graph file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.ragged import Ints

MAX_CELLS = 2**31 - 2  # states and arcs of a graph, which 32-bit integers index
Arrays = Mapping[str, NDArray[Any]]


def check(sound: object, name: str) -> None:
    if not sound:
        raise FormatError(f"the stored array {name!r} is missing or damaged; compile the graph again")


def vector(arrays: Arrays, name: str, dtype: DTypeLike, size: int | None = None) -> NDArray[Any]:
    check(name in arrays, name)
    array = np.asarray(arrays[name])
    check(array.dtype == dtype and array.ndim == 1 and size in (None, array.size), name)
    return np.require(array, requirements=["C", "A"])


def indices(arrays: Arrays, name: str, dtype: DTypeLike, limit: int, size: int | None = None) -> NDArray[Any]:
    """Return a vector whose values lie in `range(limit)`."""
    array = vector(arrays, name, dtype, size)
    check(not array.size or 0 <= array.min() <= array.max() < limit, name)
    return array


def offsets(arrays: Arrays, name: str, total: int, rows: int | None = None, empty_rows: bool = False) -> Ints:
    """Return offsets that rise from 0 to `total`."""
    array = vector(arrays, name, np.int32, None if rows is None else rows + 1)
    rises = np.less_equal if empty_rows else np.less
    check(array.size and array[0] == 0 and array[-1] == total and rises(array[:-1], array[1:]).all(), name)
    return array
