"""The fMLLR transforms of the training speakers."""

import numpy as np

from wfst_asr.acoustic import fmllr
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.sparse_scorer import SparseScorer
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.train.alignment import speech_posteriors
from wfst_asr.train.phones import Inventory
from wfst_asr.train.shards import TrainingSet, TrainingShard

_MOST_EXAMPLES = 200
_TOGETHER = 8  # speakers whose transforms are solved for at once


def adapt_speakers(
    corpus: TrainingSet, features: str, tree: ContextTree, gmms: DiagGmms, inventory: Inventory, prior: fmllr.Prior
) -> None:
    """Store each shard's "transforms" and "adapted" features. The Gaussians are chosen by its present `features`."""
    scorer = SparseScorer(gmms)

    def adapt(shard: TrainingShard) -> None:
        x, turns = shard.load("features"), shard.turns
        terms = fmllr.frame_terms(scorer, shard.load(features), speech_posteriors(shard, tree, inventory))
        transforms = []
        for first in range(0, len(turns), _TOGETHER):
            goals = [fmllr.objective(x[turn], terms[turn]) for turn in turns[first : first + _TOGETHER]]
            transforms += list(prior.likeliest(fmllr.Objective(*map(np.array, zip(*goals, strict=True)))))
        for turn, transform in zip(turns, transforms, strict=True):
            x[turn] = fmllr.transformed(x[turn], transform)
        shard.save("transforms", np.array(transforms, np.float32))
        shard.save("adapted", x)

    corpus.each(adapt)


def learned_prior(corpus: TrainingSet) -> fmllr.Prior:
    """Fit a prior to the transforms that had the most frames behind them."""
    turns = [(turn.stop - turn.start, shard, i) for shard in corpus.shards for i, turn in enumerate(shard.turns)]
    longest = sorted(turns, key=lambda turn: -turn[0])[:_MOST_EXAMPLES]
    return fmllr.Prior.fit(np.array([shard.load("transforms")[i].astype(np.float64) for _, shard, i in longest]))
