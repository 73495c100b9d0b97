"""States that emit symbols."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.probabilities import distributions, draw, indices, log, normalised


class Discrete:
    """`probabilities[state, symbol]`. Re-estimation adds `smoothing` to every count."""

    def __init__(self, probabilities: ArrayLike, smoothing: float = 0.0) -> None:
        self.probabilities = distributions("probabilities", probabilities, (None, None))
        self.n_states, self.n_symbols = self.probabilities.shape
        self.smoothing = smoothing
        self.by_symbol = np.ascontiguousarray(log(self.probabilities).T)

    def observations(self, sequence: ArrayLike) -> NDArray[np.int64]:
        return indices("observations", sequence, self.n_symbols)

    def log_densities(self, symbols: NDArray[np.int64]) -> Floats:
        return self.by_symbol.take(symbols, axis=0)

    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        return draw(self.probabilities, states, rng)

    def statistics(self, symbols: NDArray[np.int64], posteriors: Floats) -> Floats:
        """Return the expected counts, by state and symbol."""
        return np.array([np.bincount(symbols, column, self.n_symbols) for column in posteriors.T])

    def reestimated(self, counts: Floats) -> Self:
        return type(self)(normalised(counts + self.smoothing, self.probabilities), self.smoothing)
