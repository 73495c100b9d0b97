"""CTC models from Hugging Face."""

import math
from collections.abc import Iterator

import numpy as np

from wfst_asr.acoustic.base import Input, drain
from wfst_asr.acoustic.hub import HubModel
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.windows import LIVE, RECORDED, Window, WindowStream
from wfst_asr.io.audio import Samples
from wfst_asr.io.utterance import Matrix

_MIN_SECONDS = 0.2  # shorter audio is padded, as the first convolutions need some


class CtcModel(HubModel):
    """Gives log-probabilities of its tokens."""

    topology, architectures = "ctc", ("ForCTC",)

    def __init__(
        self, name: str, device: str | None = None, window: Window = RECORDED, live_window: Window = LIVE
    ) -> None:
        self._window, self._live_window = window, live_window
        super().__init__(name, device)

    def _samples_a_frame(self) -> int:
        if "conv_stride" in self.config and not self.config.get("add_adapter"):
            return math.prod(self.config["conv_stride"])
        if "subsampling_factor" in self.config.get("encoder_config", {}) and "hop_length" in self.preprocessing:
            return super()._samples_a_frame()
        span = round(2.56 * self.sample_rate)  # a whole number of frames at any usual shift
        short, long = (len(self._run(np.zeros(size, np.float32))) for size in (span, 2 * span))
        return round(span / (long - short))

    def _network_class(self) -> str:
        return "AutoModelForCTC"

    def _run(self, samples: Samples) -> Matrix:
        return self.network(**self.features(samples)).logits[0].log_softmax(-1).cpu().numpy()

    def _score(self, samples: Samples) -> Matrix:
        if not len(samples):
            return np.zeros((0, self.units.n_columns), np.float32)
        if (lacking := round(_MIN_SECONDS * self.sample_rate) - len(samples)) > 0:
            return self._run(np.pad(samples, (0, lacking)))[: len(samples) // self.hop]
        return self._run(samples)

    def _windows(self, window: Window, rate: int) -> WindowStream:
        return WindowStream(self._score, self.sample_rate, self.hop, self.units.blank, window, rate)

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Matrix]:
        audio = self.audio(source)
        stream = self._windows(self._live_window if audio.live else self._window, audio.rate)
        return filter(len, drain(stream, audio.blocks()))

    def scores(self, source: Input, speaker: Speaker | None = None) -> Matrix:
        return super().scores(source).reshape(-1, self.units.n_columns)

    def stream(self, speaker: Speaker | None = None, sample_rate: int | None = None) -> WindowStream:
        return self._windows(self._live_window, sample_rate or self.sample_rate)
