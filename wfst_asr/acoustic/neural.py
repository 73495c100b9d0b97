"""CTC models from Hugging Face."""

import math
from copy import copy
from difflib import get_close_matches

import numpy as np
from safetensors import SafetensorError, safe_open

from wfst_asr.acoustic.hub import blaming_json, read_vocabulary
from wfst_asr.acoustic.hub_files import model_file, read_json
from wfst_asr.acoustic.offline import OfflineModel
from wfst_asr.acoustic.torch_model import TorchModel
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.acoustic.windows import RECORDED, Window
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.audio import Samples
from wfst_asr.io.utterance import Matrix


class CtcModel(OfflineModel, TorchModel):
    """Gives log-probabilities of its tokens. MMS has tokens and an adapter for each language: see `in_language`."""

    topology, architectures = "ctc", ("ForCTC",)

    def __init__(
        self, name: str, device: str | None = None, window: Window = RECORDED, live_window: Window | None = None
    ) -> None:
        self.window, self.live_window = window, live_window
        super().__init__(name, device)

    def in_language(self, language: str) -> "CtcModel":
        if not any(isinstance(ids, dict) for ids in read_vocabulary(self.name)[0].values()):
            return self
        other = copy(self)  # without the network, which the adapter changes
        with blaming_json(self.name):
            other.units = other._take_language(language)
        return other

    def _read_units(self) -> TokenUnits:
        ids, added = read_vocabulary(self.name)
        if not all(isinstance(tokens, dict) for tokens in ids.values()):
            return self._units(ids, added, self.config["vocab_size"])
        return self._take_language(self._saved_language() or next(iter(ids)))

    def _saved_language(self) -> str | None:
        saved = read_json(self.name, "tokenizer_config.json").get("target_lang")
        return saved or ("eng" if "eng" in read_vocabulary(self.name)[0] else None)

    def _take_language(self, language: str) -> TokenUnits:
        """Choose the output layer of a language, and return its tokens."""
        vocabularies, added = read_vocabulary(self.name)
        languages = [code for code, ids in vocabularies.items() if isinstance(ids, dict)]
        if language not in languages:
            near = [code for code in languages if code.startswith(language.lower())]
            near = (near or get_close_matches(language, languages, 20) or languages)[:20]
            raise UnsupportedError(f"{self.name} has no language {language!r}; give a code such as {' '.join(near)}")
        ids, size = vocabularies[language], self.config["vocab_size"]
        # Nothing records whose layer the weights hold. MMS is published with English; else only the width can tell.
        fitting = [code for code in languages if size in (len(vocabularies[code]), len(added | vocabularies[code]))]
        saved = language == self._saved_language() and language in fitting and (language == "eng" or len(fitting) == 1)
        if saved or len(languages) == 1:
            self._adapter = None
            return self._units(ids, added, size)
        file = f"adapter.{language}.safetensors"
        if not (path := model_file(self.name, file)):
            raise UnsupportedError(f"{self.name}: it has tokens for {language!r} but no {file}; copy that file there")
        try:
            with safe_open(path, "numpy") as weights:
                size = weights.get_slice("lm_head.weight").get_shape()[0]
        except SafetensorError as error:
            raise FormatError(f"{path}: this is not a whole adapter ({error}); copy it again") from error
        if size < len(ids):
            raise FormatError(f"{path}: it scores {size} of the {len(ids)} tokens of {language!r}; copy it again")
        self._adapter = language
        return self._units(ids, {}, size)

    def _samples_a_frame(self) -> int:
        if "conv_stride" in self.config and not self.config.get("add_adapter"):
            return math.prod(self.config["conv_stride"])
        if "subsampling_factor" in self.config.get("encoder_config", {}) and "hop_length" in self.preprocessing:
            return super()._samples_a_frame()
        span = round(2.56 * self.sample_rate)  # a whole number of frames at any usual shift
        short, long = (len(self.encode(np.zeros(size, np.float32))) for size in (span, 2 * span))
        return round(span / (long - short))

    def _network_class(self) -> str:
        return "AutoModelForCTC"

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.units.n_columns

    def encode(self, samples: Samples) -> Matrix:
        return self.network(**self.features(samples)).logits[0].log_softmax(-1).cpu().numpy()
