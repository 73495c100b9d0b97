"""Trains each word's HMM by Baum-Welch, and then all of them against one another."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, logsumexp, softmax

from wfst_asr.errors import FormatError
from wfst_asr.hmm import HMM, Discrete, Gaussians, MarkovChain, Mixtures
from wfst_asr.hmm.discriminative import extended_discrete, extended_mixtures
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.quantise import kmeans, lbg
from wfst_asr.train.isolated.clips import Clips
from wfst_asr.train.isolated.recogniser import Encoder, WordRecogniser

Kind = Literal["mixtures", "lbg", "kmeans"]
Criterion = Literal["mmi", "mce"]

STATES = 8
GAUSSIANS = 4
CODEWORDS = 256

_ITERATIONS = 5  # for each size of mixture
_FLOOR = 0.3  # of a feature's overall variance
_SMOOTHING = 0.1
_FRAMES_PER_GAUSSIAN = 20
_FRAMES_PER_CODEWORD = 10
_SHARPNESS = 2.0  # scales log-likelihoods a frame
_CAUTIONS = (2, 4, 8, 16, 32, 64)
_INERTIA = 10.0


def train_words(
    clips: Clips,
    kind: Kind = "mixtures",
    states: int = STATES,
    gaussians: int = GAUSSIANS,
    codewords: int = CODEWORDS,
) -> WordRecogniser:
    """Train by maximum likelihood. `gaussians` a state and `codewords` are cut down if the clips are too few."""
    if len(words := sorted(set(clips.words))) < 2:
        raise FormatError(f"the clips hold the words {words}; give two or more, as in WORD/x.wav or WORD_x.wav")
    frames = np.vstack(clips.features)
    encoder = Encoder(1 / np.maximum(frames.std(0), 1e-3), states)
    if kind != "mixtures":
        size = min(codewords, 1 + len(frames) // _FRAMES_PER_CODEWORD)
        encoder = replace(encoder, codebook=(lbg if kind == "lbg" else kmeans)(frames * encoder.scale, size))
    models = {}
    for word in words:
        own = [encoder(each) for said, each in zip(clips.words, clips.features, strict=True) if said == word]
        logging.getLogger(__name__).info("Training %r on %d clips", word, len(own))
        models[word] = _word_model(own, encoder, gaussians)
    return WordRecogniser(models, encoder, clips.front_end)


def _word_model(sequences: list[NDArray[Any]], encoder: Encoder, gaussians: int) -> HMM:
    """Begin with each clip shared equally among the states."""
    n, frames = encoder.n_states, np.concatenate(sequences)
    shares = np.eye(n)[np.concatenate([np.arange(len(each)) * n // len(each) for each in sequences])]
    chain = MarkovChain.left_to_right(n)
    if encoder.codebook is not None:
        flat = Discrete(np.full((n, len(encoder.codebook)), 1 / len(encoder.codebook)), _SMOOTHING)
        return _open_ended(
            HMM(chain, flat.reestimated(flat.statistics(frames, shares))).fit(sequences, 2 * _ITERATIONS)
        )
    unit = Gaussians(np.zeros((n, frames.shape[1])), np.ones((n, frames.shape[1])), _FLOOR)
    model = HMM(chain, Mixtures.single(unit.reestimated(unit.statistics(frames, shares)))).fit(sequences, _ITERATIONS)
    for size in range(2, 1 + min(gaussians, len(frames) // (n * _FRAMES_PER_GAUSSIAN))):
        assert isinstance(model.emissions, Mixtures)
        model = HMM(model.chain, model.emissions.split(size)).fit(sequences, _ITERATIONS)
    return _open_ended(model)


def _open_ended(model: HMM) -> HMM:
    """Let every state last, so that a clip of any length has a path however short the training clips were."""
    chain, usual = model.chain, MarkovChain.left_to_right(model.chain.n_states)
    assert chain.end is not None and usual.end is not None
    counts = 19 * chain.transitions + usual.transitions, 19 * chain.end + usual.end
    return HMM(chain.reestimated(chain.start, *counts), model.emissions)


def sharpen(recogniser: WordRecogniser, clips: Clips, criterion: Criterion) -> Iterator[tuple[WordRecogniser, float]]:
    """Yield the recogniser and then ever better ones, each with its objective, until no step improves it.

    MMI raises the mean log posterior of the right word. MCE lowers a smooth count of the errors, given as a share.
    """
    judge, sign = (_mmi, 1) if criterion == "mmi" else (_mce, -1)
    right = np.array(clips.words)[:, None] == list(recogniser.models)
    scales = _SHARPNESS / np.array([[len(each)] for each in clips.features])
    sequences = list(map(recogniser.encoder, clips.features))
    objective, slopes = judge(recogniser.log_likelihoods(clips.features) * scales, right)
    while True:
        yield recogniser, objective
        models = recogniser.models
        counts = [
            (_counts(model, sequences, own), _counts(model, sequences, -own))
            for model, own in zip(models.values(), slopes.T, strict=True)
        ]
        for caution in _CAUTIONS:
            stepped = {word: _stepped(models[word], *own, caution) for word, own in zip(models, counts, strict=True)}
            candidate = replace(recogniser, models=stepped)
            outcome = judge(candidate.log_likelihoods(clips.features) * scales, right)
            if sign * outcome[0] > sign * objective:
                recogniser, (objective, slopes) = candidate, outcome
                break
        else:
            return


def _mmi(scores: Floats, right: NDArray[np.bool_]) -> tuple[float, Floats]:
    """Return the objective, and in proportion how much each score's rise would improve it."""
    return float(log_softmax(scores, axis=1)[right].mean()), right - softmax(scores, axis=1)


def _mce(scores: Floats, right: NDArray[np.bool_]) -> tuple[float, Floats]:
    rivals = np.where(right, -np.inf, scores)
    losses = expit(logsumexp(rivals, axis=1) - scores[right])
    return float(losses.mean()), (4 * losses * (1 - losses))[:, None] * (right - softmax(rivals, axis=1))


def _counts(model: HMM, sequences: Sequence[NDArray[Any]], weights: Floats) -> Floats:
    """Return the emissions' statistics over the sequences whose weight is positive."""
    chosen = np.union1d(np.flatnonzero(weights > 1e-4), weights.argmax())
    return model.count(model.batches([sequences[i] for i in chosen]), np.maximum(weights[chosen], 0)).emissions


def _stepped(model: HMM, right: Floats, rival: Floats, caution: float) -> HMM:
    old, inertia = model.emissions, _INERTIA * caution
    if isinstance(old, Discrete):
        return HMM(model.chain, extended_discrete(old, right, rival, caution, inertia))
    assert isinstance(old, Mixtures)
    return HMM(model.chain, extended_mixtures(old, right, rival, caution, inertia, old.gaussians.centre))
