"""NeMo's log-mel features, as its AudioToMelSpectrogramPreprocessor computes them outside training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wfst_asr.acoustic.frontend import MAX_MEL_BINS, MAX_WINDOW
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Samples

_LOG_GUARD, _DEVIATION_GUARD = 2.0**-24, 1e-5

# Slaney's mel scale is linear up to 1 kHz, and logarithmic from there.
_KNEE_HERTZ, _KNEE_MELS, _MELS_A_NEPER = 1000, 15, 27 / np.log(6.4)


@dataclass(frozen=True)
class NemoFrontend:
    """Sizes are in samples. `normalize` gives each bin zero mean and unit deviation over the audio of one call."""

    n_mels: int = 80
    sample_rate: int = 16000
    hop: int = 160
    window: int = 400
    n_fft: int = 512
    preemphasis: float = 0.97
    normalize: bool = True

    def __post_init__(self) -> None:
        if not (0 < self.hop <= self.window <= self.n_fft <= MAX_WINDOW and 0 < self.n_mels <= MAX_MEL_BINS):
            raise FormatError(
                f"no front end has {self.n_mels} mel bins, a hop of {self.hop}, a window of {self.window} and "
                f"an FFT of {self.n_fft}; check the model's settings"
            )

    def features(self, samples: Samples) -> NDArray[np.float32]:
        """Return [len(samples) // hop, n_mels] features of samples within ±1. Frame t is centred on sample t × hop."""
        if not (n_frames := len(samples) // self.hop):
            return np.zeros((0, self.n_mels), np.float32)
        emphasized = np.concatenate((samples[:1], samples[1:] - self.preemphasis * samples[:-1]), dtype=np.float32)
        frames = sliding_window_view(np.pad(emphasized, self.n_fft // 2), self.n_fft)[:: self.hop][:n_frames]
        spare = self.n_fft - self.window
        spectra = np.fft.rfft(frames * np.pad(np.hanning(self.window), (spare // 2, spare - spare // 2)).astype("f4"))
        features = np.log((np.square(spectra.real) + np.square(spectra.imag)) @ self._filters + _LOG_GUARD)
        if self.normalize:
            features -= features.mean(0, np.float64)
            features /= features.std(0, ddof=min(1, n_frames - 1)) + _DEVIATION_GUARD
        return features

    @cached_property
    def _filters(self) -> NDArray[np.float32]:
        """Triangles of equal area, as [frequencies, n_mels]."""
        top = _KNEE_MELS + _MELS_A_NEPER * np.log(self.sample_rate / 2 / _KNEE_HERTZ)
        mels = np.linspace(0, top, self.n_mels + 2)
        edges = _KNEE_HERTZ * np.where(
            mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) / _MELS_A_NEPER)
        )
        low, middle, high = edges[:-2], edges[1:-1], edges[2:]
        hertz = np.fft.rfftfreq(self.n_fft, 1 / self.sample_rate)[:, None]
        triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0)
        return (triangles * 2 / (high - low)).astype(np.float32)
