"""States that each emit from one Gaussian."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.probabilities import finite, vectors

LEAST_COUNT = 1e-8  # a Gaussian that was seen less than this is left as it is


class Gaussians:
    """`means[state, dim]`, with `variances[state, dim]` or full covariances `variances[state, dim, dim]`.

    Re-estimation keeps variances at or above `floor`, by default a millionth of the least that is given.
    """

    def __init__(self, means: ArrayLike, variances: ArrayLike, floor: ArrayLike | None = None) -> None:
        self.means = finite("means", means, (None, None))
        self.n_states, self.dim = self.means.shape
        self.full = np.ndim(variances) == 3
        self.variances = finite("variances", variances, self.means.shape + (self.dim,) * self.full)
        spread = np.linalg.eigvalsh(self.variances) if self.full else self.variances
        if (spread <= 0).any() or (self.full and not np.allclose(self.variances, self.variances.mT)):
            raise FormatError("variances: each must be above 0, and each matrix symmetric and positive definite")
        least = (np.diagonal(self.variances, axis1=1, axis2=2) if self.full else self.variances).min(0)
        self.floor = least * 1e-6 if floor is None else np.broadcast_to(np.asarray(floor, np.float64), self.dim)
        self.log_peaks = -0.5 * np.log(2 * np.pi * spread).sum(1)
        self.centre = self.means.mean(0)  # squares are taken about this, so that a large offset costs no precision

    def observations(self, sequence: ArrayLike) -> Floats:
        return vectors(sequence, self.dim)

    def log_densities(self, frames: Floats) -> Floats:
        if self.full:
            whiteners = np.linalg.inv(np.linalg.cholesky(self.variances)).mT
            whitened = ((frames - mean) @ matrix for mean, matrix in zip(self.means, whiteners, strict=True))
            return self.log_peaks - 0.5 * np.column_stack([np.einsum("td,td->t", z, z) for z in whitened])
        means, precisions = self.means - self.centre, 1 / self.variances
        constant = self.log_peaks - 0.5 * (means**2 * precisions).sum(1)
        return self._powers(frames) @ np.column_stack([constant, means * precisions, -0.5 * precisions]).T

    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(states), self.dim))
        if self.full:
            return self.means[states] + np.einsum("tij,tj->ti", np.linalg.cholesky(self.variances)[states], noise)
        return self.means[states] + np.sqrt(self.variances)[states] * noise

    def statistics(self, frames: Floats, posteriors: Floats) -> Floats:
        """Return a row for each state: the weighted count, sum and sum of squares of the frames, about the centre."""
        if not self.full:
            return posteriors.T @ self._powers(frames)
        x = frames - self.centre
        squares = [((x.T * weights) @ x).ravel() for weights in posteriors.T]
        return np.column_stack([posteriors.sum(0), posteriors.T @ x, squares])

    def reestimated(self, statistics: Floats) -> Self:
        seen = statistics[:, 0] > LEAST_COUNT
        first, second = np.hsplit(statistics[seen, 1:] / statistics[seen, :1], [self.dim])
        means, variances = self.means.copy(), self.variances.copy()
        means[seen] = first + self.centre
        if self.full:
            unit = np.sqrt(np.outer(self.floor, self.floor))
            scatter = second.reshape(-1, self.dim, self.dim) - first[:, :, None] * first[:, None, :]
            spread, axes = np.linalg.eigh(scatter / unit)
            floored = (axes * np.maximum(spread, 1)[:, None, :]) @ axes.mT * unit
            variances[seen] = (floored + floored.mT) / 2
        else:
            variances[seen] = np.maximum(second - first**2, self.floor)
        return type(self)(means, variances, self.floor)

    def _powers(self, frames: Floats) -> Floats:
        powers = np.empty((1 + 2 * self.dim, len(frames)))
        powers[0] = 1
        x = np.subtract(frames.T, self.centre[:, None], out=powers[1 : 1 + self.dim])
        np.square(x, out=powers[1 + self.dim :])
        return powers.T
