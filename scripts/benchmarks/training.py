"""Baum-Welch beside hmmlearn, the isolated-word recogniser, and `wfst-asr train` beside Kaldi's published times."""

from itertools import islice

import click
import numpy as np

from benchmarks.common import clock, report
from wfst_asr.hmm import HMM, Discrete, Gaussians, MarkovChain, Mixtures


@click.group()
def main():
    pass


@main.command()
@click.option("--frames", default=40_000)
@click.option("--iterations", default=4)
def baum_welch(frames, iterations):
    """Time the same iterations from the same start, against the faster of hmmlearn's two modes."""
    rng = np.random.default_rng(0)
    for kind, n, length in [
        *(("discrete", *size) for size in [(3, frames), (8, 100), (32, 1000), (128, 1000)]),
        *(("gaussian", *size) for size in [(3, frames), (8, 100), (32, 1000)]),
        ("full covariance", 8, 100),
        ("mixture", 8, 100),
    ]:
        model = HMM(MarkovChain(rng.dirichlet(np.ones(n)), rng.dirichlet(np.ones(n), n)), emissions(kind, n, rng))
        sequences = np.split(model.sample(frames // 8 if n > 100 else frames, rng)[0], range(length, frames, length))
        sequences = [each for each in sequences if len(each)]
        steps, ours = clock(lambda: list(islice(model.baum_welch(sequences), iterations)))  # noqa: B023
        runs = [hmmlearn_fit(kind, model, sequences, iterations, mode) for mode in ("scaling", "log")]
        history, theirs = min(runs, key=lambda run: run[1])
        gap = abs(steps[-1][1] / history[-1] - 1)
        report(kind=kind, states=n, length=length, seconds=ours, hmmlearn=theirs, ratio=theirs / ours, gap=gap)


def emissions(kind, n, rng, dim=13):
    if kind == "discrete":
        return Discrete(rng.dirichlet(np.ones(32), n))
    if kind == "mixture":
        return Mixtures(np.full((n, 4), 0.25), rng.normal(size=(n, 4, dim)), np.ones((n, 4, dim)))
    return Gaussians(rng.normal(size=(n, dim)), np.ones((n, dim)) if kind == "gaussian" else [np.eye(dim)] * n)


def hmmlearn_fit(kind, model, sequences, iterations, mode):
    from hmmlearn import hmm

    n, own = model.chain.n_states, model.emissions
    options = {"n_components": n, "n_iter": iterations, "tol": -np.inf, "init_params": "", "implementation": mode}
    if kind == "discrete":
        peer = hmm.CategoricalHMM(**options)
        peer.emissionprob_ = own.probabilities
    elif kind == "mixture":
        peer = hmm.GMMHMM(n_mix=4, **options)
        peer._init = lambda *_: None  # it would run k-means only to throw the result away
        peer.weights_ = own.weights.reshape(n, 4)
        peer.means_, peer.covars_ = (each.reshape(n, 4, -1) for each in (own.gaussians.means, own.gaussians.variances))
    else:
        peer = hmm.GaussianHMM(covariance_type="full" if own.full else "diag", covars_prior=0, **options)
        peer.means_, peer.covars_ = own.means, own.variances
    peer.startprob_, peer.transmat_ = model.chain.start, model.chain.transitions
    stacked = np.concatenate(sequences)
    _, seconds = clock(lambda: peer.fit(stacked.reshape(len(stacked), -1), [len(each) for each in sequences]))
    return peer.monitor_.history, seconds


if __name__ == "__main__":
    main()
