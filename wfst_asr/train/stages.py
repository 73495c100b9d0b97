"""The stages of training. Each starts from the alignments of the one before, and always gives the same result."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from wfst_asr.acoustic.adaptation import Adaptation
from wfst_asr.acoustic.fmllr import Prior
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.pipeline import FeaturePipeline
from wfst_asr.acoustic.sparse_scorer import Posteriors, SparseScorer
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import FormatError
from wfst_asr.hmm import Gaussians
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.train import projections
from wfst_asr.train.alignment import align, estimate_transitions, hard_posteriors, leave_out_misfits, soft_posteriors
from wfst_asr.train.gmms import grown, reestimated, single_gaussians
from wfst_asr.train.mmi import count_denominator, mmi_step
from wfst_asr.train.phones import Inventory
from wfst_asr.train.shards import TrainingSet, TrainingShard
from wfst_asr.train.speakers import adapt_speakers, learned_prior
from wfst_asr.train.trees import Events, monophone_tree, triphone_tree

log = logging.getLogger(__name__)

SPLICE = 4
DIM = 40
MONO_STEPS = 18
STEPS = 16
SETTLING_STEPS = 4  # the last ones, in which the mixtures do not grow
REALIGN_STEPS = (6, 12)
MLLT_STEPS = (1, 3, 5, 9)
FMLLR_STEPS = (3, 7, 11)
MMI_STEPS = 3

_MONO_SHARDS = 8
_MONO_FRAMES = 60_000  # of the shortest utterances, on which the flat start is made
_MONO_GAUSSIANS = 8  # a pdf
_LDA_SHARDS = 40
_MLLT_SHARDS = 12
_NO_ALIGNMENT = "no utterance could be aligned with its transcript; check that the text belongs to the audio"

Refine = Callable[[int, ContextTree, DiagGmms], DiagGmms]


def default_sizes(n_frames: int) -> tuple[int, int]:
    """Return the numbers of pdfs and Gaussians for so much data."""
    hours = n_frames / 360_000
    return round(min(500 * hours**0.85, 1000 * hours**0.35)), round(5000 * hours**0.75)


@dataclass
class Trainer:
    """A shard's "features" are those of the latest pipeline, and its "adapted" ones those after fMLLR."""

    corpus: TrainingSet
    inventory: Inventory
    front_end: FrontEnd | None
    n_pdfs: int
    n_gaussians: int

    def prepare(self, model: GmmModel) -> None:
        """Align the whole corpus with a finished stage's model."""
        self.corpus.set_features(model.pipeline)
        transitions, tree, gmms = model.transitions, model.tree, model.gmms
        self._align("features", transitions, tree, model.unadapted_gmms or gmms)
        if tree.width == 1:
            leave_out_misfits(self.corpus, gmms, tree, self.inventory)
        if model.adaptation:
            adapt_speakers(self.corpus, "features", tree, gmms, self.inventory, model.adaptation.prior)
            adapt_speakers(self.corpus, "adapted", tree, gmms, self.inventory, model.adaptation.prior)
            self._align("adapted", transitions, tree, gmms)

    def mono(self, _: None) -> GmmModel:
        """Start with every state alike, and run Baum-Welch with scores that count for more in each step."""
        corpus, pipeline = self.corpus.sample(_MONO_SHARDS), FeaturePipeline(deltas=(2, 2))
        corpus.set_features(pipeline)
        tree = monophone_tree(self.inventory)
        transitions = TransitionModel.from_tree(self.inventory.topology, tree)
        mixtures = single_gaussians(np.tile(corpus.sum(_overall_statistics)[0], (tree.n_pdfs, 1)))
        lengths = np.sort(np.concatenate([np.diff(shard.frames) for shard in corpus.shards]))
        short = lengths[np.searchsorted(lengths.cumsum(), _MONO_FRAMES).clip(max=len(lengths) - 1)]
        for step in range(1, MONO_STEPS + 1):
            scale, longest = min(1.0, 0.08 * 1.3**step), short if step < MONO_STEPS - 1 else lengths[-1]
            posteriors = partial(soft_posteriors, tree, transitions, scale, longest)
            mixtures, frames = _reestimate(f"mono {step}/{MONO_STEPS}", corpus, "features", mixtures, posteriors)
            if 6 < step < MONO_STEPS:
                mixtures = grown(mixtures, frames, tree.n_pdfs * _MONO_GAUSSIANS ** ((step - 6) / (MONO_STEPS - 7)))
        scorer = SparseScorer(mixtures)
        corpus.each(partial(align, "features", tree, transitions, scorer))
        return self._model(estimate_transitions(corpus, self.inventory.topology, tree), tree, mixtures, pipeline)

    def tri(self, previous: GmmModel) -> GmmModel:
        return self._model(*self._tied("tri", "features", lambda step, tree, mixtures: mixtures), previous.pipeline)

    def lda(self, previous: GmmModel) -> GmmModel:
        corpus, splice = self.corpus, (SPLICE, SPLICE)
        spliced = FeaturePipeline(splice=splice)
        matrix = projections.lda(corpus.sample(_LDA_SHARDS), spliced, previous.tree, self.inventory, DIM)
        corpus.set_features(FeaturePipeline(splice=splice, transform=matrix.copy()))

        def rotate(step: int, tree: ContextTree, mixtures: DiagGmms) -> DiagGmms:
            if step not in MLLT_STEPS:
                return mixtures
            rotation = projections.mllt(corpus.sample(_MLLT_SHARDS), mixtures, tree, self.inventory)
            matrix[:] = rotation @ matrix
            corpus.each(lambda shard: shard.save("features", shard.load("features") @ rotation.T.astype(np.float32)))
            old = mixtures.gaussians
            return mixtures.replaced(mixtures.weights, Gaussians(old.means @ rotation.T, old.variances))

        return self._model(*self._tied("lda", "features", rotate), FeaturePipeline(splice=splice, transform=matrix))

    def sat(self, previous: GmmModel) -> GmmModel:
        """Train on features that are adapted to each speaker, and learn how speakers' transforms vary."""
        corpus, vague = self.corpus, Prior.vague(previous.gmms.dim)
        adapt_speakers(corpus, "features", previous.tree, previous.gmms, self.inventory, vague)

        def adapt(step: int, tree: ContextTree, mixtures: DiagGmms) -> DiagGmms:
            if step in FMLLR_STEPS:
                adapt_speakers(corpus, "adapted", tree, mixtures, self.inventory, vague)
            return mixtures

        transitions, tree, mixtures = self._tied("sat", "adapted", adapt)
        unadapted = mixtures
        for step in (1, 2, 3):
            name = f"sat, for unknown speakers {step}/3"
            unadapted, _ = _reestimate(name, corpus, "features", unadapted, partial(_aligned, tree))
        model = self._model(transitions, tree, mixtures, previous.pipeline)
        model.unadapted_gmms = unadapted
        model.adaptation = Adaptation(count_denominator(corpus, tree, self.inventory), learned_prior(corpus))
        return model

    def mmi(self, model: GmmModel) -> GmmModel:
        denominator = count_denominator(self.corpus, model.tree, self.inventory)
        features = "adapted" if model.adaptation else "features"
        for step in range(1, MMI_STEPS + 1):
            model.gmms, objective = mmi_step(self.corpus, features, model.gmms, model.tree, denominator)
            log.info("mmi %d/%d: objective %.4f a frame", step, MMI_STEPS, objective)
        return model

    def _tied(self, name: str, features: str, refine: Refine) -> tuple[TransitionModel, ContextTree, DiagGmms]:
        """Grow a tree from the alignments, and then its mixtures by Viterbi training."""
        corpus, topology = self.corpus, self.inventory.topology
        events = Events.gather(corpus, features, len(self.inventory.phones.names))
        tree = triphone_tree(events, self.inventory, self.n_pdfs)
        mixtures = single_gaussians(events.by_pdf(tree))
        del events
        for step in range(1, STEPS + 1):
            mixtures, frames = _reestimate(
                f"{name} {step}/{STEPS}", corpus, features, mixtures, partial(_aligned, tree)
            )
            mixtures = refine(step, tree, mixtures)
            if step in REALIGN_STEPS:
                self._align(features, estimate_transitions(corpus, topology, tree), tree, mixtures)
            if (done := step / (STEPS - SETTLING_STEPS)) <= 1:
                mixtures = grown(mixtures, frames, tree.n_pdfs * (1 - done) + self.n_gaussians * done)
        return estimate_transitions(corpus, topology, tree), tree, mixtures

    def _align(self, features: str, transitions: TransitionModel, tree: ContextTree, gmms: DiagGmms) -> None:
        self.corpus.each(partial(align, features, tree, transitions, SparseScorer(gmms)))
        if all(shard.unaligned == shard.ids for shard in self.corpus.shards):
            raise FormatError(_NO_ALIGNMENT)

    def _model(
        self, transitions: TransitionModel, tree: ContextTree, mixtures: DiagGmms, pipeline: FeaturePipeline
    ) -> GmmModel:
        return GmmModel(PhoneUnits(transitions, tree, self.inventory.phones.names), mixtures, pipeline, self.front_end)


def _overall_statistics(shard: TrainingShard) -> list[Floats]:
    x = shard.load("features").astype(np.float64)
    return [np.concatenate([[len(x)], x.sum(0), (x * x).sum(0)])]


def _aligned(tree: ContextTree, scorer: SparseScorer, shard: TrainingShard) -> Posteriors:
    return hard_posteriors(shard.load("runs"), tree)


def _reestimate(
    name: str,
    corpus: TrainingSet,
    features: str,
    mixtures: DiagGmms,
    posteriors: Callable[[SparseScorer, TrainingShard], Posteriors],
) -> tuple[DiagGmms, Floats]:
    """Make one pass over the corpus. Return the new mixtures, and the frames that each had."""
    scorer = SparseScorer(mixtures)
    total, statistics = corpus.sum(lambda shard: scorer.statistics(shard.load(features), posteriors(scorer, shard)))
    if not (frames := statistics[:, 0].sum()):
        raise FormatError(_NO_ALIGNMENT)
    sizes = f"{mixtures.n_states:,} pdfs, {len(mixtures.weights):,} Gaussians"
    log.info("%s: %s, log-likelihood %.2f a frame", name, sizes, total / frames)
    return reestimated(mixtures, statistics), mixtures.by_state(statistics[:, 0])
