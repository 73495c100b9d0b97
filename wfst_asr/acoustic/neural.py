"""CTC models from Hugging Face. Their tokens come from a few small files; torch is imported only to score."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from wfst_asr.acoustic.base import AcousticModel, Input, drain
from wfst_asr.acoustic.hub import first_line, load_network, read_json, token_architecture
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.windows import LIVE, RECORDED, Window, WindowStream
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.audio import Audio, Samples
from wfst_asr.io.utterance import Matrix

MAX_TOKENS = 1 << 20

_MIN_SECONDS = 0.2  # shorter audio is padded, as the first convolutions need some


class CtcModel(AcousticModel):
    """Gives log-probabilities of `tokens`. `device` is torch's; by default it is the GPU if there is one."""

    needs_audio = True
    sample_rate: int

    def __init__(
        self, name: str, device: str | None = None, window: Window = RECORDED, live_window: Window = LIVE
    ) -> None:
        self.name, self._device, self._window, self._live_window = name, device, window, live_window
        self._lock = threading.Lock()
        try:
            self._config = read_json(self.name, "config.json")
            if token_architecture(name):
                raise UnsupportedError(
                    f"{name}: this is not a CTC model, and gives no scores; use it with `wfst-asr decode` or "
                    "wfst_asr.fusion.FusionDecoder"
                )
            if not any(kind.endswith("ForCTC") for kind in self._config.get("architectures") or ()):
                raise UnsupportedError(f"{name}: this is not a CTC model; try one such as facebook/wav2vec2-base-960h")
            self._extractor = read_json(self.name, "preprocessor_config.json") or read_json(
                self.name, "processor_config.json"
            ).get("feature_extractor", {})
            self.sample_rate = int(self._extractor["sampling_rate"])
            self.tokens, self.blank = self._vocabulary()
            self._hop = self._stated_hop() or self._measured_hop()
            self.frame_shift = self._hop / self.sample_rate
        except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise FormatError(f"{name}: its JSON files are damaged or incomplete ({cause}); save it again") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self._device, self._window, self._live_window)

    def _vocabulary(self) -> tuple[list[str], int]:
        settings = read_json(self.name, "tokenizer_config.json")
        if ids := read_json(self.name, "vocab.json"):
            ids = ids[settings["target_lang"]] if settings.get("target_lang") else ids
            added = read_json(self.name, "added_tokens.json") if len(ids) < self._config["vocab_size"] else {}
        else:
            tokenizer = read_json(self.name, "tokenizer.json")
            ids, added = tokenizer["model"]["vocab"], {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
            ids = ids if isinstance(ids, dict) else {piece: number for number, (piece, _) in enumerate(ids)}
        ids = added | ids
        pad: Any = settings.get("pad_token")
        size, blank = self._config["vocab_size"], ids.get(pad["content"] if isinstance(pad, dict) else pad)
        blank = self._config["pad_token_id"] if blank is None else blank
        if not 0 <= blank < size <= MAX_TOKENS:
            raise ValueError(f"the blank is token {blank} of {size}")
        names = {number: token for token, number in ids.items()}
        return [names.get(number, f"<unused{number}>") for number in range(size)], blank

    def _stated_hop(self) -> int | None:
        """Return the samples a frame, for the families whose settings give it."""
        if "conv_stride" in self._config and not self._config.get("add_adapter"):
            return math.prod(self._config["conv_stride"])
        factor = self._config.get("encoder_config", {}).get("subsampling_factor")
        return factor * self._extractor["hop_length"] if factor and "hop_length" in self._extractor else None

    def _measured_hop(self) -> int:
        span = round(2.56 * self.sample_rate)  # a whole number of frames at any usual shift
        short, long = (len(self._run(np.zeros(size, np.float32))) for size in (span, 2 * span))
        return round(span / (long - short))

    @cached_property
    def _network(self) -> tuple[Any, ...]:
        return load_network(self.name, "AutoModelForCTC", "AutoFeatureExtractor", device=self._device)

    def _run(self, samples: Samples) -> Matrix:
        with self._lock:
            network, extractor = self._network
        import torch

        inputs = extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt").to(network.device)
        with torch.inference_mode():
            return network(**inputs).logits[0].log_softmax(-1).cpu().numpy()

    def _score(self, samples: Samples) -> Matrix:
        if not len(samples):
            return np.zeros((0, len(self.tokens)), np.float32)
        if (lacking := round(_MIN_SECONDS * self.sample_rate) - len(samples)) > 0:
            return self._run(np.pad(samples, (0, lacking)))[: len(samples) // self._hop]
        return self._run(samples)

    def _windows(self, window: Window, rate: int) -> WindowStream:
        return WindowStream(self._score, self.sample_rate, self._hop, self.blank, window, rate)

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Matrix]:
        audio = self._source(source)
        if not isinstance(audio, Audio):
            raise FormatError(f"this is a matrix, but {self.name} takes audio; if it holds scores, leave out --model")
        stream = self._windows(self._live_window if audio.live else self._window, audio.rate)
        return filter(len, drain(stream, audio.blocks()))

    def scores(self, source: Input, speaker: Speaker | None = None) -> Matrix:
        return super().scores(source).reshape(-1, len(self.tokens))

    def stream(self, speaker: Speaker | None = None, sample_rate: int | None = None) -> WindowStream:
        return self._windows(self._live_window, sample_rate or self.sample_rate)
