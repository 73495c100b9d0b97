"""A network of everything that might be said: a Markov chain of pdfs, counted from the alignments.

It stands in for a word graph, as the rivals of MMI and as the first pass of adaptation.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.hmm.network import POSTERIOR, Floats, Network, Scores, Spans, bounds
from wfst_asr.hmm.probabilities import finite, indices
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.train.graphs import Ints, pdfs_of
from wfst_asr.train.phones import Inventory
from wfst_asr.train.scorer import Frames, Posteriors
from wfst_asr.train.shards import Corpus

PIECE_FRAMES = 500  # scored at once; a path may begin and end anywhere, so a piece may too
LEAST_WEIGHT = 0.005

_BEAM = 8.0  # in scaled nats


class PdfLoop(NamedTuple):
    frames: Floats  # by pdf
    quiet: NDArray[np.bool_]  # by pdf: whether it is silence or noise
    pairs: Ints  # ascending: n_pdfs * a + b, for each pdf b that followed a pdf a
    counts: Floats  # by pair

    @classmethod
    def of(cls, corpus: Corpus, tree: ContextTree, inventory: Inventory) -> "PdfLoop":
        frames, quiet = np.zeros(tree.n_pdfs), np.zeros(tree.n_pdfs, bool)
        moves: Counter[int] = Counter()
        for shard in corpus.shards:
            runs = shard.load("runs")
            pdfs = pdfs_of(tree, runs["context"], runs["state"]).astype(np.int64)
            frames += np.bincount(pdfs, runs["length"], tree.n_pdfs)
            quiet[pdfs] = np.isin(runs["context"][:, 1], inventory.quiet)
            moves.update((pdfs * tree.n_pdfs + np.roll(pdfs, -1)).tolist())
        pairs, counts = np.array(sorted(moves.items())).T
        return cls(frames, quiet, pairs, counts.astype(np.float64))

    def checked(self, n_pdfs: int) -> "PdfLoop":
        frames, quiet = finite("frames", self.frames, (n_pdfs,)), finite("quiet", self.quiet, (n_pdfs,)) > 0
        pairs, counts = indices("pairs", self.pairs, n_pdfs**2), finite("counts", self.counts, self.pairs.shape)
        visits = np.bincount(pairs // n_pdfs, counts, n_pdfs)
        if (
            (np.diff(pairs) <= 0).any()
            or not (pairs % (n_pdfs + 1)).all()
            or counts.min() < 1
            or (visits > frames).any()
        ):
            raise ValueError("the pdfs' counts are impossible")
        return PdfLoop(frames, quiet, pairs, counts)

    def network(self, scale: float) -> Network:
        """Return the loop, with a state a pdf. Durations are scaled as the scores will be, and the order is not."""
        n = len(self.frames)
        states, (source, target) = np.arange(n), np.divmod(self.pairs, n)
        visits = np.bincount(source, self.counts, n)
        leave = (visits + 1) / (self.frames + 3)
        moves = np.log(self.counts / visits[source]) + scale * np.log(leave[source])
        arcs = np.append(source, states), np.append(target, states), np.append(moves, scale * np.log1p(-leave))
        return Network.from_arcs(*arcs, np.log((self.frames + 1) / (self.frames.sum() + n)), np.zeros(n), states, n)


def scaled_scores(gmms: DiagGmms, frames: Frames, scale: float) -> Floats:
    return np.multiply(gmms.scores(frames), scale, dtype=np.float64)


def piece_posteriors(loop: Network, scores: Floats, first: int) -> tuple[float, Posteriors]:
    """Return the log-likelihood of the scores, which begin at frame `first`, and their pdfs' posteriors."""
    [total], posteriors = loop.sparse_posteriors(
        Scores.table(scores), Spans(bounds([len(scores)])), _BEAM, LEAST_WEIGHT
    )
    posteriors["frame"] += first
    return total, posteriors


def guessed_pdfs(loop: Network, gmms: DiagGmms, frames: Frames, scale: float) -> Posteriors:
    parts = [
        piece_posteriors(loop, scaled_scores(gmms, frames[first : first + PIECE_FRAMES], scale), first)[1]
        for first in range(0, len(frames), PIECE_FRAMES)
    ]
    return np.concatenate([np.empty(0, POSTERIOR), *parts])
