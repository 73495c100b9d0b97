"""Runs a streaming encoder, one of its own chunks at a time, so that no caller's chunks can change a frame."""

from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.acoustic.base import Listener, joined
from wfst_asr.acoustic.exported.encoder import HOP, RATE, Encoder
from wfst_asr.acoustic.windows import LONGEST_PAUSE, RECORDED, Cut, Cutter
from wfst_asr.io.audio import Resampler, Samples, to_samples
from wfst_asr.io.utterance import Matrix

TOKEN_LAG = 0.4  # seconds after its sound by which a streaming network has emitted a token

_MARGIN = 2  # frames of features that feel the edge of their samples


class ChunkListener(Listener):
    """Blanks show a pause half a second late: a token lags, and so does a chunk. The audio's levels show it at once."""

    def __init__(self, encoder: Encoder, width: int, pause: float | None, rate: int) -> None:
        self._chunks, self._resampler = _Chunks(encoder, width), Resampler(rate, RATE)
        self._hop, self._cutter = encoder.subsampling * HOP, None
        if pause is not None and pause <= LONGEST_PAUSE:
            self._cutter = Cutter(RATE, self._hop, RECORDED, max(pause, TOKEN_LAG), eager=True)
        self._n_cut = self._n_known = 0  # frames

    def accept(self, chunk: ArrayLike) -> Matrix:
        return joined(frames for frames, _ in self.hear(chunk))

    def hear(self, chunk: ArrayLike) -> list[tuple[Matrix, bool]]:
        samples, blocks = self._resampler.accept(to_samples(chunk)), []
        for end in self._pause_ends(samples):
            before, samples = np.split(samples, [end * self._hop - self._chunks.n_samples])
            blocks += [(self._chunks.accept(before), False), (self._chunks.catch_up(), True)]
        return [*blocks, (self._chunks.accept(samples), False)]

    def finish(self) -> Matrix:
        return joined([self._chunks.accept(self._resampler.finish()), self._chunks.flush(TOKEN_LAG)])

    def _pause_ends(self, samples: Samples) -> list[int]:
        ends = []
        if self._cutter:
            self._cutter.accept(samples)
            while piece := self._cutter.next():
                if piece.cut is Cut.PAUSE and self._n_cut + piece.n_known > self._n_known:
                    ends.append(self._n_cut + piece.n_known)
                self._n_known = max(self._n_known, self._n_cut + piece.n_known)
                self._n_cut += piece.n_frames
                self._cutter.drop(piece.n_frames, piece.cut)
        return ends


class _Chunks:
    """Its arrays are replaced and never changed, so a copy can run ahead."""

    def __init__(self, encoder: Encoder, width: int) -> None:
        self._encoder, self._width, self._states = encoder, width, encoder.start()
        self._hop = encoder.subsampling * HOP
        self._samples = np.zeros(0, np.float32)
        self._margin = 0  # frames at the start of `_samples` whose features are made already
        self._features = joined([])  # those that the next chunk shares with the last
        self.n_samples = self._n_encoded = self._n_given = 0

    def accept(self, samples: Samples) -> Matrix:
        encoder, blocks = self._encoder, []
        self._samples, self.n_samples = np.concatenate((self._samples, samples)), self.n_samples + len(samples)
        while len(self._samples) >= (needed := self._needed()):
            features = joined([self._features, encoder.features(self._samples[:needed])[self._margin : -_MARGIN]])
            frames, self._states = encoder.run(features, self._width, self._states)
            self._features, self._margin = features[encoder.shift :], _MARGIN
            self._samples = self._samples[needed - 2 * _MARGIN * HOP :]
            blocks.append(frames[self._n_given - self._n_encoded :])
            self._n_encoded += len(frames)
            self._n_given = max(self._n_given, self._n_encoded)
        return joined(blocks)

    def flush(self, seconds: float) -> Matrix:
        """Add silence until frames are out for all the audio, and for so many seconds more."""
        end, blocks = self.n_samples and self.n_samples + seconds * RATE, []
        while self._n_given * self._hop < end:
            blocks.append(self.accept(np.zeros(self._needed() - len(self._samples), np.float32)))
        return joined(blocks)

    def catch_up(self) -> Matrix:
        """Return the frames up to now, as if silence followed. They take the place of those that would come later."""
        frames = copy(self).flush(0)[: self.n_samples // self._hop - self._n_given]
        self._n_given += len(frames)
        return frames

    def _needed(self) -> int:
        return (self._margin + self._encoder.window - len(self._features) + _MARGIN) * HOP
