"""Array types and the small array operations that the n-gram code shares."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import lib
from wfst_asr.native import pointer

Ids = NDArray[np.int32]
Costs = NDArray[np.float32]
Reals = NDArray[np.float64]
Mask = NDArray[np.bool_]

BATCH = 1 << 17  # rows a step: temporaries stay in the cache, and the C returns soon


def as_ids(values: ArrayLike) -> Ids:
    return np.ascontiguousarray(values, np.int32)


def batches(stop: int, start: int = 0) -> Iterator[slice]:
    return (slice(at, min(at + BATCH, stop)) for at in range(start, stop, BATCH))


def group(keys: Ids, n_keys: int) -> tuple[Ids, Ids]:
    """Return, in linear time, the stable order that sorts keys below `n_keys`, and the bounds of each key's run."""
    order, starts = np.empty(len(keys), np.int32), np.empty(n_keys + 1, np.int32)
    lib.lm_group(len(keys), pointer(as_ids(keys)), n_keys, pointer(starts), pointer(order))
    return order, starts


def renumbering(keep: Mask) -> Ids:
    """Return the index that each kept item has once the others are gone."""
    index = np.cumsum(keep, dtype=np.int32)
    index -= 1
    return index


def sums(index: NDArray[np.integer], values: Reals, size: int = 0) -> Reals:
    """Return the sum of the values at each index."""
    return np.bincount(index, values, size).astype(float, copy=False)


def to_cost(probability: Reals) -> Costs:
    with np.errstate(divide="ignore"):
        return (0 - np.log(probability)).astype(np.float32)


def to_probability(cost: NDArray[np.floating]) -> Reals:
    return np.exp(-cost, dtype=np.float64)
