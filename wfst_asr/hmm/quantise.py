"""Vector quantisation: a codebook turns feature vectors into the symbols of a discrete HMM."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.probabilities import Seed, finite

_BLOCK = 4096
_MAX_ITERATIONS = 100
_SETTLED = 2e-3  # the relative fall in distortion below which a codebook is done


def quantise(codebook: Floats, frames: Floats) -> NDArray[np.int64]:
    """Return the index of each frame's nearest codeword. The first wins a tie."""
    half_norms = (codebook**2).sum(1) / 2
    blocks = np.split(frames, range(_BLOCK, len(frames), _BLOCK))
    return np.concatenate([(block @ codebook.T - half_norms).argmax(1) for block in blocks])


def kmeans(frames: ArrayLike, size: int, seed: Seed = 0) -> Floats:
    """Return a codebook refined from seeds that are drawn far apart (k-means++)."""
    points, rng = _points(frames, size), np.random.default_rng(seed)
    seeds, distances = [int(rng.integers(len(points)))], np.full(len(points), np.inf)
    while len(seeds) < size:
        distances = np.minimum(distances, ((points - points[seeds[-1]]) ** 2).sum(1))
        seeds.append(rng.choice(len(points), p=distances / distances.sum() if distances.any() else None))
    return _refined(points[seeds], points)[0]


def lbg(frames: ArrayLike, size: int) -> Floats:
    """Return a codebook grown from one codeword by splitting those with the most distortion (Linde, Buzo and Gray)."""
    points = _points(frames, size)
    distortions: Floats = np.zeros(1)
    codebook = points.mean(0, keepdims=True)
    nudge = 0.01 * points.std(0)
    while len(codebook) < size:
        worst = np.argsort(-distortions)[: size - len(codebook)]
        codebook, distortions = _refined(np.vstack([codebook, codebook[worst] + nudge]), points)
    return codebook


def _points(frames: ArrayLike, size: int) -> Floats:
    points = finite("frames", frames, (None, None))
    if not 1 <= size <= len(points):
        raise FormatError(f"cannot make {size} codewords from {len(points)} frames; ask for 1 to {len(points)}")
    return points


def _refined(codebook: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Run Lloyd's iteration. Return the codebook, and the distortion in each cell."""
    size, previous = len(codebook), np.inf
    for _ in range(_MAX_ITERATIONS):
        cell = quantise(codebook, points)
        counts = np.bincount(cell, minlength=size)
        sums = np.column_stack([np.bincount(cell, column, size) for column in points.T])
        codebook = sums / np.maximum(counts, 1)[:, None]
        errors = ((points - codebook[cell]) ** 2).sum(1)
        if len(empty := np.flatnonzero(counts == 0)):
            codebook[empty] = points[np.argsort(-errors)[: len(empty)]]
        if errors.sum() >= previous * (1 - _SETTLED):
            break
        previous = errors.sum()
    return codebook, np.bincount(cell, errors, size).astype(np.float64)
