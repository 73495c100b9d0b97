"""LDA, which finds the directions that tell pdfs apart, and MLLT, which rotates them to suit diagonal Gaussians."""

import numpy as np
from scipy.linalg import eigh

from wfst_asr.acoustic import fmllr
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.pipeline import FeaturePipeline
from wfst_asr.acoustic.sparse_scorer import SparseScorer
from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.train.alignment import speech_posteriors
from wfst_asr.train.phones import Inventory
from wfst_asr.train.shards import TrainingSet, TrainingShard
from wfst_asr.train.trees import sums_by

_RIDGE = 1e-5  # keeps features that are constant or repeated from making a matrix singular
_PRIOR_FRAMES = 50.0


def lda(corpus: TrainingSet, spliced: FeaturePipeline, tree: ContextTree, inventory: Inventory, dim: int) -> Floats:
    """Return the projection of spliced features, which leaves them with unit variance within a pdf."""

    def gather(shard: TrainingShard) -> list[Floats]:
        aligned, x = speech_posteriors(shard, tree, inventory), shard.features(spliced)
        sums = sums_by(aligned["label"], aligned["frame"], x, tree.n_pdfs)
        x = x[aligned["frame"]].astype(np.float64)
        return [np.bincount(aligned["label"], minlength=tree.n_pdfs), sums, x.T @ x]  # type: ignore[list-item]

    counts, sums, scatter = corpus.sum(gather)
    if not counts.any():
        raise FormatError("the transcripts hold only silence, noise and unknown words; check the lexicon's words")
    total, mean = counts.sum(), sums.sum(0) / counts.sum()
    explained = (sums.T / np.maximum(counts, 1)) @ sums
    within, between = (scatter - explained) / total, explained / total - np.outer(mean, mean)
    spread = np.diag(scatter) / total
    within += np.diag(spread * (_RIDGE + len(spread) / total / 10) + 1e-8)
    return eigh(between, within)[1].T[::-1][:dim]


def mllt(corpus: TrainingSet, mixtures: DiagGmms, tree: ContextTree, inventory: Inventory) -> Floats:
    """Return the square matrix that, applied to the features and the means, best suits the variances."""
    scorer, dim = SparseScorer(mixtures), mixtures.gaussians.dim

    def gather(shard: TrainingShard) -> list[Floats]:
        aligned, x = speech_posteriors(shard, tree, inventory), shard.load("features")
        goal = fmllr.objective(x, fmllr.frame_terms(scorer, x, aligned))
        return [goal.frames, goal.quadratic[:, :dim, :dim], scorer.statistics(x, aligned)[1][:, : 1 + dim]]

    count, quadratic, statistics = corpus.sum(gather)
    means = mixtures.gaussians.means
    halves = statistics[:, 1:] - statistics[:, :1] * means / 2
    for row, precisions in enumerate(1 / mixtures.gaussians.variances.T):  # take the squares about the means
        cross = (means.T * precisions) @ halves
        quadratic[row] += _PRIOR_FRAMES * np.eye(dim) - cross - cross.T
    return fmllr.maximised(fmllr.Objective(count + _PRIOR_FRAMES, np.zeros((dim, dim)), quadratic), np.eye(dim))
