"""Speaker adaptation by fMLLR. Its first pass is over the denominator graph, and so needs no decoding graph."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from wfst_asr.acoustic import fmllr
from wfst_asr.acoustic.denominator import Denominator, guessed_pdfs
from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.acoustic.pipeline import FeaturePipeline, linear_map
from wfst_asr.acoustic.sparse_scorer import Frames, Posteriors, SparseScorer
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import UnsupportedError
from wfst_asr.hmm.network import Floats
from wfst_asr.io.safetensors_files import loading_arrays, save_arrays
from wfst_asr.lexicon.phones import NOISES, SILENCES

FILE = "adaptation.safetensors"
VERSION = 1
MOST_FRAMES = 30_000  # of one speaker, past which more speech changes the transform little
MAX_DIM = 160  # the statistics of a transform grow with its cube

_SCALE = 0.2  # of the scores in the first pass
_KIND = "speaker adaptation"


class Adaptation:
    """What a speaker-adapted model needs, besides its Gaussians, to estimate a new speaker's transform."""

    def __init__(self, denominator: Denominator, prior: fmllr.Prior) -> None:
        self.denominator, self.prior = denominator, prior
        self._network = denominator.network(_SCALE)

    @classmethod
    def of_model(cls, units: PhoneUnits, gmms: DiagGmms, pipeline: FeaturePipeline) -> "Adaptation":
        """Make do with what Kaldi keeps of a speaker-adapted model, which is neither alignments nor transforms."""
        variances = np.average(gmms.gaussians.variances, axis=0, weights=gmms.weights)
        tree = None
        with suppress(UnsupportedError):  # a folder for an imported graph needs none
            tree = units.tree
        denominator = Denominator.sampled(units.transitions, tree, _quiet_phones(units))
        raw_dim = pipeline.input_dim(gmms.dim)
        return cls(denominator, fmllr.Prior.of_warps(linear_map(pipeline, raw_dim)[0].T, raw_dim, variances))

    def transform(self, x: Frames, adapted_gmms: DiagGmms, unadapted_gmms: DiagGmms) -> Floats:
        """Return the transform of one speaker's features: guess their pdfs and fit it, then guess and fit again."""
        scorer = SparseScorer(adapted_gmms)

        def fitted(guesses: Posteriors, adapted: Frames) -> Floats:
            terms = fmllr.frame_terms(scorer, adapted, guesses[~self.denominator.quiet[guesses["label"]]])
            return self.prior.likeliest(fmllr.objective(x, terms))

        guesses = guessed_pdfs(self._network, unadapted_gmms, x, _SCALE)
        adapted = fmllr.transformed(x, fitted(guesses, fmllr.transformed(x, self.prior.mean)))
        return fitted(guessed_pdfs(self._network, adapted_gmms, adapted, _SCALE), adapted)

    def save(self, folder: Path) -> None:
        arrays = {f"loop.{name}": each for name, each in self.denominator._asdict().items()}
        arrays |= {f"prior.{name}": each for name, each in self.prior._asdict().items()}
        save_arrays(folder / FILE, _KIND, VERSION, arrays)

    @classmethod
    def load(cls, folder: Path, gmms: DiagGmms) -> "Adaptation":
        with loading_arrays(folder / FILE, _KIND, VERSION) as (arrays, _):
            denominator = Denominator(*(arrays[f"loop.{name}"] for name in Denominator._fields))
            prior = fmllr.Prior(*(arrays[f"prior.{name}"] for name in fmllr.Prior._fields))
            return cls(denominator.checked(gmms.n_pdfs), prior.checked(gmms.dim))


def _quiet_phones(units: PhoneUnits) -> list[int]:
    """Return silence and noise: by name, or else as Kaldi lays them out, first and with more states than speech."""
    topology, phones = units.transitions.topology, np.unique(units.transitions.tuples[:, 0]).tolist()
    usual = np.median([len(topology[phone]) for phone in phones])
    quiet = {phone for phone in phones if len(topology[phone]) > usual}
    with suppress(UnsupportedError):  # the folder has no phones.txt
        names = units.phones
        quiet |= {phone for phone in phones if names[phone].partition("_")[0] in (*SILENCES, *NOISES)}
    return sorted(quiet) or phones[:1]
