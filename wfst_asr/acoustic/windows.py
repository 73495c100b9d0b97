"""Cuts audio of any length into windows, for networks that must take a window whole."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.acoustic.base import joined
from wfst_asr.io.audio import Audio, Resampler, Samples, to_samples
from wfst_asr.io.utterance import Matrix


class Window(NamedTuple):
    """Seconds that the network hears. Only the scores of the `body` are kept."""

    before: float
    body: float
    after: float


RECORDED = Window(4.0, 26.0, 4.0)
LIVE = Window(5.0, 2.0, 1.0)

_SEAM_SECONDS = 0.1
_PAUSE_SECONDS = 0.3


class WindowStream:
    """`score` gives a frame of log-probabilities for each `hop` samples at `rate`.

    Windows start on whole frames, so times cannot drift. Their places depend on the audio and not on its chunks.
    """

    def __init__(
        self, score: Callable[[Samples], Matrix], rate: int, hop: int, blank: int, window: Window, source_rate: int
    ) -> None:
        self._score, self._hop, self._blank = score, hop, blank
        self._before, self._body, self._after, self._seam = (
            max(1, round(seconds * rate / hop)) for seconds in (*window, _SEAM_SECONDS)
        )
        self._resampler = Resampler(source_rate, rate)
        self._samples = np.zeros(0, np.float32)
        self._given = 0  # frames at the start of `_samples` whose scores are out already

    def accept(self, chunk: ArrayLike) -> Matrix:
        return joined(self._advance(self._resampler.accept(to_samples(chunk))))

    def finish(self) -> Matrix:
        blocks = self._advance(self._resampler.finish())
        return joined([*blocks, self._score(self._samples)[self._given :]])

    def _advance(self, samples: Samples) -> list[Matrix]:
        self._samples = np.concatenate((self._samples, samples))
        blocks = []
        while len(self._samples) > (size := (self._given + self._body + self._after) * self._hop):
            scores = self._score(self._samples[:size])
            end = self._quiet_frame(scores)
            blocks.append(scores[self._given : end])
            self._given = min(end, self._before)
            self._samples = self._samples[(end - self._given) * self._hop :]
        return blocks

    def _quiet_frame(self, scores: Matrix) -> int:
        """Choose a seam amid blanks: two windows may put a token a frame apart, which would double or lose it."""
        quiet = np.convolve(np.exp(scores[:, self._blank]), np.ones(2 * self._seam + 1))[self._seam :]
        last = min(self._given + self._body, len(scores))
        return last - int(quiet[last : last - self._body // 3 - 1 : -1].round(2).argmax())


def loudness(samples: Samples, hop: int) -> NDArray[np.float32]:
    """Return the root mean square of each frame, the last of which may be short."""
    return np.sqrt(np.square(np.pad(samples, (0, -len(samples) % hop)).reshape(-1, hop)).mean(1))


def pause_windows(audio: Audio, rate: int, hop: int, seconds: float) -> Iterator[tuple[Samples, bool]]:
    """Cut audio into whole frames, at the quietest place in each window's second half. Tell which piece is the last."""
    size, pause = round(seconds * rate), np.hanning(round(_PAUSE_SECONDS * rate / hop) + 2)
    held = np.zeros(0, np.float32)
    for block in audio.blocks(rate):
        held = np.concatenate((held, block))
        while len(held) > size:
            first = size // 2 // hop
            levels = np.convolve(loudness(held[first * hop : size], hop), pause, "valid")
            cut = (first + len(levels) - 1 - int(levels[::-1].argmin()) + len(pause) // 2) * hop
            yield held[:cut], False
            held = held[cut:]
    yield held, True
