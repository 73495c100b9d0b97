"""Checks, estimates and draws from the tables of probabilities that every model is made of."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import Floats

Seed = int | np.random.Generator | None


def finite(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    """Return `values` as an array of finite numbers with this shape, where None is any size."""
    array = np.asarray(values, np.float64)
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise FormatError(f"{name}: the shape is {array.shape}, but must be {str(shape).replace('None', 'any')}")
    if not np.isfinite(array).all():
        raise FormatError(f"{name}: holds NaN or infinity; give finite numbers")
    return array


def distributions(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    """Return `values` as an array whose rows are probability distributions."""
    array = finite(name, values, shape)
    if (array < 0).any():
        raise FormatError(f"{name}: holds a negative number; give probabilities, not their logarithms")
    totals = np.ravel(array.sum(-1))
    if len(wrong := np.flatnonzero(abs(totals - 1) > 1e-6)):
        raise FormatError(f"{name}: row {wrong[0]} sums to {totals[wrong[0]]:.7g}; make it sum to 1")
    return array


def indices(name: str, values: ArrayLike, count: int) -> NDArray[np.int64]:
    """Return `values` as a sequence of whole numbers below `count`. A single column counts as a sequence."""
    array = np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iub" or array.min() < 0 or array.max() >= count)):
        raise FormatError(f"{name}: each sequence must be a list of integers from 0 to {count - 1}")
    return array.astype(np.int64, copy=False)


def vectors(values: ArrayLike, dim: int) -> Floats:
    """Return `values` as a sequence of feature vectors. With one dimension, plain numbers will do."""
    array = np.asarray(values, np.float64)
    return finite("observations", array[:, None] if dim == 1 == array.ndim else array, (None, dim))


def normalised(counts: Floats, fallback: Floats) -> Floats:
    """Return each row of counts as probabilities, or the row of `fallback` where nothing was counted."""
    totals = counts.sum(-1, keepdims=True)
    return np.divide(counts, totals, out=np.array(np.broadcast_to(fallback, counts.shape)), where=totals > 0)


def log(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def draw(rows: Floats, choices: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Draw one column from each of `rows[choices]`."""
    drawn = np.empty(len(choices), np.int64)
    for row in np.unique(choices):
        chosen = choices == row
        drawn[chosen] = rng.choice(rows.shape[1], chosen.sum(), p=rows[row] / rows[row].sum())
    return drawn
