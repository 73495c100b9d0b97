"""Rows of unequal length, held as flat values and offsets: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int32]


def offsets_from(lengths: NDArray[np.integer]) -> Ints:
    offsets = np.zeros(lengths.size + 1, np.int32)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def offsets_of(rows: Iterable[Sized]) -> Ints:
    return offsets_from(np.fromiter(map(len, rows), np.int32))


def flatten(rows: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    return np.fromiter(chain.from_iterable(rows), np.int32), offsets_of(rows)


def take(values: NDArray[Any], offsets: Ints, rows: NDArray[np.integer]) -> tuple[NDArray[Any], Ints]:
    """Return the values and offsets of the chosen rows, in the order chosen."""
    starts = offsets[rows]
    lengths = offsets[1:][rows] - starts
    taken = offsets_from(lengths)
    return values[(starts - taken[:-1]).repeat(lengths) + np.arange(taken[-1])], taken


def row_of(offsets: Ints, position: ArrayLike) -> Any:
    """Return the row that holds each position of the flat values."""
    return np.searchsorted(offsets, position, side="right") - 1
