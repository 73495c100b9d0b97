"""A hidden Markov model, and the questions that can be put to it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.hmm.chain import MarkovChain
from wfst_asr.hmm.discrete import Discrete
from wfst_asr.hmm.network import EmissionScores, Floats, Spans, bounds
from wfst_asr.hmm.probabilities import Seed, log

_BATCH_FRAMES = 4096


class Emissions(Protocol):
    """What the states emit. Statistics are arrays that add up over batches."""

    n_states: int

    def observations(self, sequence: ArrayLike, /) -> NDArray[Any]: ...
    def log_densities(self, frames: NDArray[Any], /) -> Floats: ...
    def sample(self, states: NDArray[np.int64], rng: np.random.Generator, /) -> NDArray[Any]: ...
    def statistics(self, frames: NDArray[Any], posteriors: Floats, /) -> Floats: ...
    def reestimated(self, statistics: Floats, /) -> Self: ...


class Batch(NamedTuple):
    """Sequences laid end to end."""

    frames: NDArray[Any]
    spans: Spans


class ExpectedCounts(NamedTuple):
    """What the expectation step of Baum-Welch gathers."""

    log_likelihoods: Floats
    start: Floats
    transitions: Floats
    end: Floats
    emissions: Floats


class HMM:
    """A model never changes: training returns new ones. Every likelihood is a natural logarithm."""

    def __init__(self, chain: MarkovChain, emissions: Emissions) -> None:
        if chain.n_states != emissions.n_states:
            raise FormatError(f"the chain has {chain.n_states} states but the emissions have {emissions.n_states}")
        self.chain, self.emissions = chain, emissions

    def sample(self, length: int | None = None, seed: Seed = None) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Draw observations and the states behind them: `length` of each, or fewer if the chain ends first."""
        rng = np.random.default_rng(seed)
        states = self.chain.sample(length, rng)
        return self.emissions.sample(states, rng), states

    def log_likelihood(self, sequence: ArrayLike) -> float:
        """Return log P(sequence) over all paths, which is -inf if there is none."""
        return float(self.log_likelihoods(self.batches([sequence]))[0])

    def log_likelihoods(self, batches: Iterable[Batch]) -> Floats:
        network = self.chain.network
        return np.concatenate([network.forward_backward(self._scores(frames), spans) for frames, spans in batches])

    def forward(self, sequence: ArrayLike) -> Floats:
        """Return log P(observations up to and including t, state s at t), by t and s."""
        [(frames, spans)] = self.batches([sequence])
        return self.chain.network.forward(self._scores(frames), spans)

    def backward(self, sequence: ArrayLike) -> Floats:
        """Return log P(observations after t, and then the end | state s at t), by t and s."""
        [(frames, spans)] = self.batches([sequence])
        network = self.chain.network
        # The forward pass of the reversed chain gives the same but for frame t's own emission, so step back once more.
        onward = network.reversed().forward(self._scores(frames[::-1]), spans)[-2::-1]
        rows = [np.logaddexp.reduce(onward + row, axis=1) for row in log(self.chain.transitions)]
        return np.vstack([np.column_stack(rows), network.log_end])

    def posteriors(self, sequence: ArrayLike) -> Floats:
        """Return P(state s at t | sequence), by t and s."""
        [(frames, spans)] = self.batches([sequence])
        posteriors = np.zeros((len(frames), self.chain.n_states))
        _check_possible(self.chain.network.forward_backward(self._scores(frames), spans, posteriors))
        return posteriors

    def viterbi(self, sequence: ArrayLike) -> tuple[NDArray[np.int32], float]:
        """Return the likeliest states, and log P(sequence, those states)."""
        [(frames, spans)] = self.batches([sequence])
        path = np.empty(len(frames), np.int32)
        totals = self.chain.network.viterbi(self._scores(frames), spans, path)
        _check_possible(totals)
        return path, float(totals[0])

    def baum_welch(self, sequences: Iterable[ArrayLike]) -> Iterator[tuple["HMM", float]]:
        """Yield this model and then each re-estimate of it, without end, each with the sequences' log-likelihood."""
        model, batches = self, self.batches(sequences)
        while True:
            counts = model.count(batches)
            _check_possible(counts.log_likelihoods)
            yield model, float(counts.log_likelihoods.sum())
            chain = model.chain.reestimated(counts.start, counts.transitions, counts.end)
            model = HMM(chain, model.emissions.reestimated(counts.emissions))

    def fit(self, sequences: Iterable[ArrayLike], iterations: int = 100, tolerance: float = 1e-2) -> "HMM":
        """Return the model after `iterations` re-estimates, or once the log-likelihood gains less than `tolerance`."""
        best, previous = self, -np.inf
        for best, log_likelihood in islice(self.baum_welch(sequences), iterations + 1):  # noqa: B007
            if log_likelihood - previous < tolerance:
                break
            previous = log_likelihood
        return best

    def count(self, batches: Iterable[Batch], weights: Floats | None = None) -> ExpectedCounts:
        """Return the expected counts. `weights`, one a sequence, scale those of the emissions."""
        network, n = self.chain.network, self.chain.n_states
        start, end, arcs = np.zeros(n), np.zeros(n), np.zeros(len(network.target))
        totals: list[Floats] = []
        emissions: Any = 0
        for frames, spans in batches:
            posteriors = np.zeros((len(frames), n))
            totals.append(network.forward_backward(self._scores(frames), spans, posteriors, arcs))
            start += posteriors[spans.frames[:-1]].sum(0)
            end += posteriors[spans.frames[1:] - 1].sum(0)
            if weights is not None:
                own, weights = np.split(weights, [len(totals[-1])])
                posteriors *= np.repeat(own, np.diff(spans.frames))[:, None]
            emissions += self.emissions.statistics(frames, posteriors)
        transitions = np.zeros((n, n))
        transitions[network.source, network.target] = arcs
        return ExpectedCounts(np.concatenate(totals), start, transitions, end, emissions)

    def batches(self, sequences: Iterable[ArrayLike]) -> list[Batch]:
        """Check the sequences and pack them, so that many short ones cost no more than one long one."""
        checked = [self.emissions.observations(sequence) for sequence in sequences]
        lengths = np.array([len(sequence) for sequence in checked])
        if not checked or not lengths.all():
            raise FormatError("observations: give at least one sequence, and at least one observation in each")
        edges = [*np.unique(bounds(lengths)[:-1] // _BATCH_FRAMES, return_index=True)[1], len(checked)]
        groups = map(slice, edges, edges[1:])
        return [Batch(np.concatenate(checked[group]), Spans(bounds(lengths[group]))) for group in groups]

    def _scores(self, frames: NDArray[Any]) -> EmissionScores:
        if isinstance(self.emissions, Discrete):
            return EmissionScores.of_symbols(self.emissions.by_symbol, frames)
        return EmissionScores.table(self.emissions.log_densities(frames))


def _check_possible(log_likelihoods: Floats) -> None:
    if len(impossible := np.flatnonzero(np.isneginf(log_likelihoods))):
        raise FormatError(
            f"sequence {impossible[0]} has probability 0 under this model; "
            "it is too short to reach the end, or needs a transition or symbol whose probability is 0"
        )
