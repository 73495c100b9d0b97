"""A model that adapts to each speaker before decoding. Its first pass is its own, and needs no graph."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.base import Input, joined
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import Floats
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import StrPath
from wfst_asr.train import fmllr
from wfst_asr.train.gmms import gmms_of
from wfst_asr.train.pdf_loop import PdfLoop, guessed_pdfs
from wfst_asr.train.scorer import Frames, Posteriors, Scorer
from wfst_asr.train.stored import loading_arrays, save_arrays

FILE = "adaptation.safetensors"
VERSION = 1
MOST_FRAMES = 30_000  # of one speaker, past which more speech changes the transform little

_SCALE = 0.2  # of the scores in the first pass
_KIND = "speaker adaptation"


class AdaptiveModel(GmmModel):
    """`speaker` gives an fMLLR transform too. An utterance with no speaker adapts to itself, but not a stream."""

    def __init__(self, model: GmmModel, loop: PdfLoop, prior: fmllr.Prior) -> None:
        parts = model.transitions, model.tree, model.phones, model.gmms, model.pipeline, model.front_end
        super().__init__(*parts, model.unadapted_gmms, model.frame_shift)
        self.loop, self.prior = loop, prior
        self._adapted = gmms_of(model)
        self._scorer, self._network = Scorer(self._adapted), loop.network(_SCALE)

    def speaker(self, sources: Iterable[Input]) -> Speaker | None:
        kept: list[Frames] = []

        def heard() -> Iterator[Frames]:
            room = MOST_FRAMES
            for source in map(self._source, sources):
                if not (isinstance(source, Audio) and source.live):
                    with suppress(FormatError):  # reported when the utterance is scored
                        raw = self.raw_features(source)
                        if room and len(raw):
                            kept.append(raw[:room].copy())
                            room -= len(kept[-1])
                        yield raw

        speaker = super().speaker(heard())
        return speaker and speaker._replace(transform=self._transform([self.pipeline.apply(x, speaker) for x in kept]))

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[NDArray[np.float32]]:
        return super().blocks(source, speaker or self.speaker([source]))

    def scores(self, source: Input, speaker: Speaker | None = None) -> NDArray[np.float32]:
        return super().scores(source, speaker or self.speaker([source]))

    def _transform(self, utterances: list[Frames]) -> Floats:
        """Guess the pdfs with the pdf loop and fit the transform to them; then guess better, and fit again."""
        x = joined(utterances)

        def fitted(guesses: Posteriors, adapted: Frames) -> Floats:
            terms = fmllr.frame_terms(self._scorer, adapted, guesses[~self.loop.quiet[guesses["label"]]])
            return self.prior.likeliest(fmllr.objective(x, terms))

        guesses = guessed_pdfs(self._network, self.unadapted_gmms or self._adapted, x, _SCALE)
        adapted = fmllr.transformed(x, fitted(guesses, fmllr.transformed(x, self.prior.mean)))
        return fitted(guessed_pdfs(self._network, self._adapted, adapted, _SCALE), adapted)

    def save(self, folder: StrPath, binary: bool = True) -> None:
        super().save(folder, binary)
        arrays = {f"loop.{name}": each for name, each in self.loop._asdict().items()}
        arrays |= {f"prior.{name}": each for name, each in self.prior._asdict().items()}
        save_arrays(Path(folder, FILE), _KIND, VERSION, arrays)


def adapting(model: GmmModel, folder: StrPath) -> GmmModel:
    """Return the model that was loaded from `folder`, made to adapt to speakers if it was trained to."""
    if not (path := Path(folder, FILE)).is_file():
        return model
    if not (model.gmms and model.unadapted_gmms):
        raise FormatError(f"{folder}: there is {FILE} but no final.alimdl; copy the model's whole folder")
    with loading_arrays(path, _KIND, VERSION) as (arrays, _):
        loop = PdfLoop(*(arrays[f"loop.{name}"] for name in PdfLoop._fields))
        prior = fmllr.Prior(*(arrays[f"prior.{name}"] for name in fmllr.Prior._fields))
        return AdaptiveModel(model, loop.checked(model.gmms.n_pdfs), prior.checked(model.gmms.dim))
