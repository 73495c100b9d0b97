"""Networks that must hear a piece of audio whole."""

from collections.abc import Iterator

import numpy as np

from wfst_asr.acoustic.base import AcousticModel, Input
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.acoustic.windows import pause_windows
from wfst_asr.io.audio import Samples
from wfst_asr.io.utterance import Matrix

_UNHEARD = -1e4  # the log-probability of a token in skipped silence


class OfflineModel(AcousticModel):
    """A CTC model or a transducer whose subclass gives `encode`, and the attributes below."""

    needs_audio = is_neural = True
    sample_rate: int
    frame_shift: float
    units: TokenUnits
    width: int  # of a frame

    def encode(self, samples: Samples) -> Matrix:
        """Return float32 [frames, width] for 0.2 to about 35 seconds: log-probabilities, or a transducer's encoding."""
        raise NotImplementedError

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Matrix]:
        hop = round(self.frame_shift * self.sample_rate)
        for samples, last in pause_windows(self.audio(source), self.sample_rate, hop, 30.0):
            frames = self.encode(np.pad(samples, (0, max(0, self.sample_rate // 5 - len(samples)))))
            if last:
                yield frames[: -(-len(samples) // hop)]
            else:
                yield (frames := frames[: len(samples) // hop - 1])
                yield self.silence(len(samples) // hop - len(frames))

    def silence(self, count: int) -> Matrix:
        """Return the frames that stand for audio which the network did not hear."""
        frames = np.zeros((count, self.width), np.float32)
        if self.topology == "ctc":
            frames[:] = _UNHEARD
            frames[:, self.units.blank] = 0
        return frames
