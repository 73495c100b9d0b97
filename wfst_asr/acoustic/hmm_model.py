"""What Kaldi's models share, whatever scores their states: HMMs, a tree, and a front end."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.acoustic.base import AcousticModel, FrameStream, Input, joined
from wfst_asr.acoustic.dense_scorer import checked_features
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.units import PhoneUnits, present
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.io.audio import Audio, Resampler, to_samples
from wfst_asr.io.files import reading
from wfst_asr.io.text import read_text

Floats = NDArray[np.float32]


class HmmModel(AcousticModel):
    """By itself this scores nothing: it is what a graph is compiled for when the scores come from elsewhere."""

    topology = "hmm"
    units: PhoneUnits

    def __init__(self, units: PhoneUnits, front_end: FrontEnd | None = None, frame_shift: float | None = None) -> None:
        self.units, self.front_end = units, front_end
        self.frame_shift = frame_shift or (front_end.frame_shift if front_end else None)
        self.sample_rate = front_end.sample_rate if front_end else None

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "chain" if self.units.is_chain else "cross-entropy"

    @property
    def transitions(self) -> TransitionModel:
        return self.units.transitions

    @property
    def tree(self) -> ContextTree:
        return self.units.tree

    @property
    def phones(self) -> list[str]:
        return self.units.phones

    @property
    def raw_dim(self) -> int:
        """The width of the features that it takes."""
        raise UnsupportedError(f"{self.name} has HMMs but nothing that scores them; decode scores without it")

    def raw_features(self, source: Input) -> Floats:
        return joined(self._raw_blocks(self._source(source)))

    def _raw_blocks(self, source: Audio | NDArray[Any]) -> Iterator[Floats]:
        dim = self.raw_dim
        blocks = self.require_front_end().blocks(source) if isinstance(source, Audio) else [source]
        return (checked_features(block, dim) for block in blocks)

    def require_front_end(self) -> FrontEnd:
        """Return the front end, or say why this model cannot take audio."""
        self._rate()
        return present(self.front_end, "mfcc.conf")


class FrontEndStream:
    """Takes chunks of samples or of features. `score` gets their features, and whether those are the last."""

    def __init__(self, model: HmmModel, score: Callable[[Floats, bool], Floats], sample_rate: int | None) -> None:
        self._model, self._score, self._rate, self._dim = model, score, sample_rate, model.raw_dim
        self._audio: tuple[Resampler, FrameStream] | None = None

    def accept(self, chunk: ArrayLike) -> Floats:
        if self._audio or self._rate or np.ndim(chunk) == 1:
            if self._audio is None:
                front = self._model.require_front_end()
                self._audio = Resampler(self._rate or front.sample_rate, front.sample_rate), front.stream()
            resampler, framer = self._audio
            chunk = framer.accept(resampler.accept(to_samples(chunk)))
        return self._score(checked_features(chunk, self._dim), False)

    def finish(self) -> Floats:
        rest = np.zeros((0, self._dim))
        if self._audio:
            resampler, framer = self._audio
            rest = joined((framer.accept(resampler.finish()), framer.finish()))
        return self._score(checked_features(rest, self._dim), True)


def has_gaussians(mdl: Path) -> bool:
    """Tell whether Gaussians follow the HMMs in a final.mdl, and not a network or nothing."""
    with reading(mdl) as stream:
        after = re.search(rb"</TransitionModel>\s*(<DIMENSION>)?", stream.read())
    return bool(after and after[1])


def read_number(path: Path) -> float | None:
    """Read a file such as `frame_shift`, if it is there."""
    if not path.is_file():
        return None
    text = read_text(path)
    with suppress(ValueError):
        if 0 < float(text) < 1000:
            return float(text)
    raise FormatError(f"{path}: {text.strip()[:40]!r} is not a positive number below 1000; correct or remove the file")
