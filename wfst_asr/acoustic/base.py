"""What the decoder needs of any acoustic model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.errors import UnsupportedError
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import StrPath
from wfst_asr.io.utterance import Matrix

Input = Audio | StrPath | ArrayLike  # audio, its file, [frames, columns] of features, or [samples] at the model's rate


class Stream(Protocol):
    """Gives the frames that each chunk completes. They do not depend on where the chunks are cut."""

    def accept(self, chunk: Any) -> NDArray[Any]: ...

    def finish(self) -> NDArray[Any]: ...


def drain(stream: Stream, chunks: Iterable[Any]) -> Iterator[NDArray[Any]]:
    yield from map(stream.accept, chunks)
    yield stream.finish()


def joined(blocks: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate matrices, of which the empty ones may have any width."""
    every = list(blocks)
    full = [block for block in every if len(block)] or every[-1:] or [np.zeros((0, 0), np.float32)]
    return full[0] if len(full) == 1 else np.concatenate(full)


class AcousticModel(ABC):
    """Turns audio or features into [frames, units] scores. Threads may share a model, but not a stream."""

    frame_shift: float | None = None
    sample_rate: int | None = None
    needs_audio = False
    uses_speakers = False

    def speaker(self, sources: Iterable[Input]) -> Speaker | None:
        """Make a first pass over one speaker's utterances, leaving out those that are unusable."""
        return None

    @abstractmethod
    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Matrix]:
        """Yield an utterance's scores a few frames at a time."""

    @abstractmethod
    def stream(self, speaker: Speaker | None = None, sample_rate: int | None = None) -> Stream:
        """Begin an utterance that arrives in chunks of features, or of samples at `sample_rate` or the model's own."""

    def scores(self, source: Input, speaker: Speaker | None = None) -> Matrix:
        return joined(self.blocks(source, speaker))

    def _source(self, source: Input) -> Audio | NDArray[Any]:
        if isinstance(source, Audio):
            return source
        if isinstance(source, str | os.PathLike):
            return Audio.open(source)
        array = np.asarray(source)
        return Audio.of(array, self._rate()) if array.ndim == 1 else array

    def _rate(self) -> int:
        if self.sample_rate is None:
            raise UnsupportedError(
                "this model does not say how it hears audio; give it features, or add mfcc.conf or fbank.conf to its "
                "folder (for a function, give its sample_rate)"
            )
        return self.sample_rate
