"""Networks that must hear a piece of audio whole."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.acoustic.base import AcousticModel, FrameStream, Input, Listener, joined
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.acoustic.windows import LONGEST_PAUSE, RECORDED, Cut, Cutter, Piece, Window
from wfst_asr.io.audio import Resampler, Samples, to_samples
from wfst_asr.io.utterance import Matrix

_MIN_SECONDS = 0.2  # shorter audio is padded, as the first convolutions need some
_UNHEARD = -1e4  # the log-probability of a token in skipped silence
_SEAM_SECONDS = 0.1
_LONG_PAUSE = 2.0  # seconds; it always cuts a long recording
_PEEK_SECONDS, _PEEK_GROWTH = 0.3, 1.2  # of new audio before a piece is heard again, so that the work stays linear

# A network makes words of babble and breaths too, but is not sure of them: on the whole, or for a run of tokens.
_SURE_MEAN, _SURE_RUN, _RUN = 0.8, 0.97, 4


class OfflineModel(AcousticModel):
    """A CTC model or a transducer whose subclass gives `encode`, and the attributes below."""

    needs_audio = is_neural = True
    sample_rate: int
    frame_shift: float
    units: TokenUnits
    width: int  # of a frame
    window: Window = RECORDED
    live_window: Window | None = None  # fixed windows for a stream, which then does not wait for pauses

    def encode(self, samples: Samples) -> Matrix:
        """Return float32 [frames, width] for 0.2 to about 35 seconds: log-probabilities, or a transducer's encoding."""
        raise NotImplementedError

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Matrix]:
        audio = self.audio(source)
        listener = _PieceListener(self, None, audio.rate, audio.live)
        for block in audio.blocks():
            yield from (frames for frames, _ in listener.hear(block))
        yield listener.finish()

    def stream(self, speaker: Speaker | None = None, sample_rate: int | None = None) -> FrameStream:
        return _PieceListener(self, None, sample_rate, True)

    def listen(self, pause: float | None, speaker: Speaker | None = None, sample_rate: int | None = None) -> Listener:
        return _PieceListener(self, pause, sample_rate, True)

    def silence(self, count: int) -> Matrix:
        """Return the frames that stand for audio which the network did not hear."""
        frames = np.zeros((count, self.width), np.float32)
        if self.topology == "ctc":
            frames[:] = _UNHEARD
            frames[:, self.units.blank] = 0
        return frames


class _PieceListener(Listener):
    """Runs the network once on each piece. Frames are counted from the audio, so times cannot drift."""

    def __init__(self, model: OfflineModel, pause: float | None, rate: int | None, is_live: bool) -> None:
        self._model, self._hop = model, round(model.frame_shift * model.sample_rate)
        self._resampler = Resampler(rate or model.sample_rate, model.sample_rate)
        self._pause_ends = pause is not None and pause <= LONGEST_PAUSE
        fixed = model.live_window if is_live else None
        length = None if fixed else min(pause or _LONG_PAUSE, LONGEST_PAUSE)
        self._cutter = Cutter(model.sample_rate, self._hop, fixed or model.window, length, eager=pause is not None)
        self._peeked, self._next_peek = joined([]), math.inf if fixed else 0.0

    def accept(self, chunk: ArrayLike) -> Matrix:
        return joined(frames for frames, _ in self.hear(chunk))

    def hear(self, chunk: ArrayLike) -> list[tuple[Matrix, bool]]:
        return self._advance(self._resampler.accept(to_samples(chunk)))

    def finish(self) -> Matrix:
        blocks = [frames for frames, _ in self._advance(self._resampler.finish())]
        return joined([*blocks, self._frames(self._cutter.rest())])

    def peek(self) -> Matrix:
        piece = self._cutter.rest()
        seconds = piece.n_frames * self._model.frame_shift
        if piece.cut is not Cut.SKIP and seconds >= max(self._next_peek, _PEEK_SECONDS):
            self._peeked, self._next_peek = self._frames(piece), max(_PEEK_GROWTH * seconds, seconds + _PEEK_SECONDS)
        return self._peeked

    def _advance(self, samples: Samples) -> list[tuple[Matrix, bool]]:
        self._cutter.accept(samples)
        blocks = []
        while piece := self._cutter.next():
            blocks.append((frames := self._frames(piece), self._pause_ends and piece.cut is Cut.PAUSE))
            self._cutter.drop(len(frames), piece.cut)
            if self._next_peek < math.inf:
                self._peeked, self._next_peek = joined([]), 0.0
        return blocks

    def _frames(self, piece: Piece) -> Matrix:
        model, n_frames = self._model, piece.n_frames
        if piece.cut is Cut.SKIP:
            return model.silence(n_frames)
        # The last frame of a pause is left unheard, which starts a transducer's predictor afresh.
        unheard = piece.cut in (Cut.PAUSE, Cut.BREAK)
        frames = self._encode(piece.samples[: len(piece.samples) - unheard * self._hop])
        if piece.is_doubtful and not _is_sure(_token_probabilities(model, frames)):
            return model.silence(n_frames)
        if piece.cut is Cut.END:
            return frames[piece.first :]
        if piece.cut is Cut.SEAM and model.topology == "ctc":
            n_frames = self._amid_blanks(frames, piece.first + n_frames, n_frames // 3) - piece.first
        kept = frames[piece.first : piece.first + n_frames - unheard]
        return np.concatenate((kept, model.silence(n_frames - len(kept))))

    def _encode(self, samples: Samples) -> Matrix:
        if (lacking := round(_MIN_SECONDS * self._model.sample_rate) - len(samples)) > 0:
            return self._model.encode(np.pad(samples, (0, lacking)))[: len(samples) // self._hop]
        return self._model.encode(samples)

    def _amid_blanks(self, scores: Matrix, last: int, leeway: int) -> int:
        """Choose a seam: two windows may put a token a frame apart, which would double or lose it."""
        reach, last = max(1, round(_SEAM_SECONDS / self._model.frame_shift)), min(last, len(scores))
        quiet = np.convolve(np.exp(scores[:, self._model.units.blank]), np.ones(2 * reach + 1))[reach:]
        return last - int(quiet[last - leeway : last + 1][::-1].round(2).argmax())


def _token_probabilities(model: OfflineModel, frames: Matrix) -> NDArray[np.float32]:
    """Return how likely the model finds each token of its greedy path."""
    if not (transducer := model.transducer):
        return np.exp(frames.max(1)[frames.argmax(1) != model.units.blank])
    size, state, frame = model.units.n_columns, transducer.start(), 0
    found: list[float] = []
    while frame < len(frames) and len(found) < len(frames):
        logits = transducer.join(frames[frame], [state])[0]
        if (token := int(logits[:size].argmax())) != transducer.blank:
            [state] = transducer.predict([state], [token])
            found.append(1 / np.exp(logits[:size] - logits[token]).sum())
        wait = transducer.durations[logits[size:].argmax()] if transducer.durations else 0
        frame += wait or token == transducer.blank
    return np.array(found, np.float32)


def _is_sure(probabilities: NDArray[np.float32]) -> bool:
    if not len(probabilities):
        return False
    return bool(
        probabilities.mean() >= _SURE_MEAN or np.convolve(probabilities, np.ones(_RUN)).max() >= _RUN * _SURE_RUN
    )
