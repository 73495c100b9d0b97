"""States that each emit from a mixture of Gaussians."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.hmm.gaussians import Gaussians
from wfst_asr.hmm.network import Floats, bounds
from wfst_asr.hmm.probabilities import Seed, distributions, draw, finite, log

_NUDGE = 0.2  # how far, in standard deviations, the halves of a split Gaussian move from it


class Mixtures:
    """`weights[state, m]`, `means[state, m, dim]` and `variances[state, m, dim]`, or `[state, m, dim, dim]`.

    With `sizes`, states have these numbers of Gaussians, and the arrays have one axis in place of the first two.
    That is how they are kept: `weights` and `gaussians` run through all states. `floor` is as for `Gaussians`.
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike,
        floor: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
    ) -> None:
        if sizes is None:
            weights = distributions("weights", weights, (None, None))
            means = finite("means", means, (*weights.shape, None))
            variances = finite("variances", variances, means.shape + means.shape[2:] * (np.ndim(variances) == 4))
            sizes = np.full(len(weights), weights.shape[1])
            weights, means, variances = weights.ravel(), np.concatenate(means), np.concatenate(variances)
        self.sizes = np.asarray(sizes, np.int64)
        self.n_states, self.offsets = len(self.sizes), bounds(self.sizes)
        self.state = np.repeat(np.arange(self.n_states), self.sizes)
        self.weights = finite("weights", weights, (len(self.state),))
        self.gaussians = Gaussians(finite("means", means, (len(self.state), None)), variances, floor)
        self.dim = self.gaussians.dim
        self._check()

    def _check(self) -> None:
        if not self.sizes.all() or (self.weights < 0).any() or not np.allclose(self.by_state(self.weights), 1):
            raise FormatError("weights: those of each state must be probabilities that sum to 1")

    @classmethod
    def single(cls, gaussians: Gaussians) -> Self:
        ones = np.ones(gaussians.n_states)
        return cls(ones, gaussians.means, gaussians.variances, gaussians.floor, ones)

    def replaced(self, weights: Floats, gaussians: Gaussians) -> Self:
        """Return mixtures of the same sizes. `weights` need only be in proportion within each state."""
        weights = weights / self.by_state(weights)[self.state]
        return type(self)(weights, gaussians.means, gaussians.variances, gaussians.floor, self.sizes)

    def by_state(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add up values that are given for each Gaussian."""
        return np.add.reduceat(values, self.offsets[:-1])

    def observations(self, sequence: ArrayLike) -> Floats:
        return self.gaussians.observations(sequence)

    def log_densities(self, frames: Floats) -> Floats:
        return self._shares(frames)[1].T

    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> Floats:
        table = np.zeros((self.n_states, self.sizes.max()))
        table[self.state, self._rank] = self.weights
        return self.gaussians.sample(self.offsets[states] + draw(table, states, rng), rng)

    def statistics(self, frames: Floats, posteriors: Floats) -> Floats:
        """Return the statistics of `Gaussians`, a row for each."""
        return self.gaussians.statistics(frames, (self._shares(frames)[0] * posteriors.T[self.state]).T)

    def reestimated(self, statistics: Floats) -> Self:
        counts = statistics[:, 0]
        weights = np.where(self.by_state(counts)[self.state] > 0, counts, self.weights)
        return self.replaced(weights, self.gaussians.reestimated(statistics))

    def split(self, sizes: ArrayLike, seed: Seed = 0) -> Self:
        """Halve the heaviest Gaussians of each state until it has as many as `sizes` asks."""
        missing = np.maximum(np.asarray(sizes) - self.sizes, 0)
        if not missing.any():
            return self
        rng, old = np.random.default_rng(seed), self.gaussians
        by_weight = np.lexsort((-self.weights, self.state))
        copies = np.ones(len(self.weights), np.int64)
        copies[by_weight[self._rank < missing[self.state]]] = 2
        parent = np.repeat(np.arange(len(copies)), copies)
        first = bounds(copies)[:-1][copies == 2]
        means, variances = old.means[parent], old.variances[parent]
        nudge = _NUDGE * (old.sample(parent[first], rng) - means[first])
        means[first] += nudge
        means[first + 1] -= nudge
        grown = type(self)((self.weights / copies)[parent], means, variances, old.floor, self.by_state(copies))
        return grown.split(sizes, rng)

    @property
    def _rank(self) -> NDArray[np.int64]:
        return np.arange(len(self.state)) - self.offsets[self.state]

    def _shares(self, frames: Floats) -> tuple[Floats, Floats]:
        """Return each Gaussian's share of its mixture's density, and those log densities, with a column a frame."""
        shares = np.add(self.gaussians.log_densities(frames).T, log(self.weights)[:, None], order="C")
        totals = np.empty((self.n_states, len(frames)))
        for state, own in enumerate(np.split(shares, self.offsets[1:-1])):
            peak = own.max(0)
            np.exp(np.maximum(own - peak, -700), out=own)  # denormal numbers are slow
            total = own.sum(0)
            own /= total
            totals[state] = peak + np.log(total)
        return shares, totals
