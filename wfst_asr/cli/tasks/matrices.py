"""The tasks of `wfst-asr scores` and `wfst-asr features`, which make a matrix of each utterance."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio
from wfst_asr.io.utterance import Matrix, Source, Utterance


class Computing(NamedTuple):
    model: AcousticModel | None
    compute: Callable[[Source, Speaker | None], Matrix]

    def __call__(self, utterance: Utterance, speaker: Speaker | None) -> list[tuple[str, Matrix]]:
        return [(utterance.id, self.compute(utterance.load(), speaker))]


class ScoresTask(NamedTuple):
    model: str
    language: str | None = None

    @property
    def files(self) -> list[str]:
        return [self.model]

    def start(self) -> Computing:
        from wfst_asr.acoustic.model import load_model

        model = load_model(self.model, self.language)
        return Computing(model, model.scores)


class FeaturesTask(NamedTuple):
    folder: str | None
    config: str | None
    processed: bool

    @property
    def files(self) -> list[str]:
        return [path for path in (self.folder, self.config) if path]

    def start(self) -> Computing:
        if self.folder and self.processed:
            from wfst_asr.acoustic.gmm_model import GmmModel

            gmm = GmmModel.load(self.folder)
            return Computing(gmm, lambda source, who: gmm.pipeline.apply(gmm.raw_features(source), who))
        if self.folder:
            from wfst_asr.acoustic.hmm_model import HmmModel
            from wfst_asr.acoustic.model import load_model

            if not isinstance(model := load_model(self.folder), HmmModel):
                raise FormatError(f"{self.folder}: this model takes audio, not features; give a Kaldi or Vosk folder")
            front = model.require_front_end()
        else:
            front = FrontEnd.load(Path(self.config)) if self.config else FrontEnd("mfcc", {"use-energy": False})

        def compute(source: Source, _: Speaker | None) -> Matrix:
            if not isinstance(source, Audio):
                raise FormatError("this is a matrix already; give audio, or pass --processed to transform it")
            return front.features(source)

        return Computing(None, compute)
