"""Reads Hugging Face models. Pickles and a model's own code are never run."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.hub_files import first_line, is_hub_name, model_file, model_folder, read_json, weight_files
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.errors import FormatError, UnsupportedError, require
from wfst_asr.io.audio import Samples
from wfst_asr.io.text import compose

PURPOSE = "a Hugging Face model"
MAX_TOKENS = 1 << 20

_TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt")
_loading = threading.Lock()


def is_hub_model(model: object) -> bool:
    """Tell whether `model` is a Hugging Face folder, or a name such as OWNER/MODEL."""
    if isinstance(model, str) and is_hub_name(model):
        return True
    return isinstance(model, str | os.PathLike) and Path(model, "config.json").is_file()


class HubModel(AcousticModel):
    """Its settings and tokens come from a few small files; torch is imported only to run it.

    `device` is torch's; by default it is the GPU if there is one.
    """

    architectures: ClassVar[tuple[str, ...]]  # how the names of the transformers classes that it serves end
    needs_audio = is_neural = True
    sample_rate: int
    frame_shift: float
    units: TokenUnits
    _adapter: str | None = None

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name, self._device = name, device
        with blaming_json(name):
            self.config = read_json(name, "config.json")
            self.preprocessing = _preprocessing(name)
            self.sample_rate = int(self.preprocessing["sampling_rate"])
            self.units = self._read_units()
            self.hop = self._samples_a_frame()
            self.frame_shift = self.hop / self.sample_rate

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    @property
    def network(self) -> Any:
        with _loading:
            return self._loaded[0]

    def features(self, samples: Samples) -> Any:
        """Return the network's keyword arguments for some audio."""
        device, extractor = self.network.device, self._loaded[1]
        return extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt").to(device)

    @cached_property
    def _loaded(self) -> tuple[Any, ...]:
        return load_network(
            self.name, self._network_class(), "AutoFeatureExtractor", device=self._device, adapter=self._adapter
        )

    def _network_class(self) -> str:
        return self.config["architectures"][0]

    def _samples_a_frame(self) -> int:
        return self.config["encoder_config"]["subsampling_factor"] * self.preprocessing["hop_length"]

    def _read_units(self) -> TokenUnits:
        return self._units(*read_vocabulary(self.name), self.config["vocab_size"])

    def _units(self, ids: Mapping[str, int], added: Mapping[str, int], size: int) -> TokenUnits:
        settings, ids = read_json(self.name, "tokenizer_config.json"), {**added, **ids}
        padding = ids.get(_special_token(settings, "pad_token"), self.config.get("pad_token_id"))
        blank: Any = padding if self.config.get("blank_token_id") is None else self.config["blank_token_id"]
        if not 0 <= blank < size <= MAX_TOKENS:
            raise ValueError(f"the blank is token {blank} of {size}")
        names = {number: compose(token) for token, number in ids.items()}
        delimiter = _special_token(settings, "word_delimiter_token")
        boundary = compose(delimiter) if delimiter and ids.get(delimiter, size) < size else None
        return TokenUnits([names.get(number, f"<unused{number}>") for number in range(size)], blank, boundary)


def _preprocessing(name: str) -> dict[str, Any]:
    """Return the front end's settings, from where transformers looks for them."""
    model_file(name, "preprocessor_config.json", "processor_config.json")
    processor = read_json(name, "processor_config.json")
    nested = processor.get("feature_extractor", processor.get("audio_processor"))
    return nested or read_json(name, "preprocessor_config.json")


def read_vocabulary(name: str) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the ids of a model's tokens, which MMS has for each language, and those of the tokens added to them."""
    path = model_file(name, "vocab.json", "tokenizer.json")
    if path and path.name == "vocab.json":
        return read_json(name, "vocab.json"), read_json(name, "added_tokens.json")
    tokenizer = read_json(name, "tokenizer.json")
    ids, added = tokenizer["model"]["vocab"], {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    return ids if isinstance(ids, dict) else {piece: number for number, (piece, _) in enumerate(ids)}, added


def _special_token(settings: Mapping[str, Any], key: str) -> str:
    token = settings.get(key)
    return (token["content"] if isinstance(token, dict) else token) or ""


def architectures(name: str) -> list[str]:
    """Return the transformers classes that a model was saved from."""
    with blaming_json(name):
        return list(map(str, read_json(name, "config.json").get("architectures") or ()))


@contextmanager
def blaming_json(name: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise FormatError(f"{name}: its JSON files are damaged or incomplete ({cause}); save it again") from error


def load_network(
    name: str, kind: str, *helpers: str, device: str | None = None, adapter: str | None = None
) -> tuple[Any, ...]:
    """Return the model as the transformers class `kind`, and then as each of `helpers`, such as AutoTokenizer.

    `device` is torch's; by default it is the GPU if there is one. `adapter` is a language of MMS, whose file is here.
    """
    torch, transformers = require("torch", PURPOSE, "neural"), require("transformers", PURPOSE, "neural")
    if "AutoTokenizer" in helpers:
        model_file(name, "tokenizer.json", "tokenizer.model", "vocab.json")
        for file in _TOKENIZER_FILES:
            model_file(name, file, optional=True)
    with blaming_json(name):
        weight_files(name)
    # Given a name, transformers would ask the hub about every file, and take weights from a bot's pull request.
    folder = model_folder(name)
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    logging.getLogger(__name__).info("Loading %s on the %s", name, device)
    chatter = transformers.logging
    verbosity, bars = chatter.get_verbosity(), chatter.is_progress_bar_enabled()
    chatter.set_verbosity_error()
    if not (sys.stderr.isatty() and logging.getLogger(__name__).isEnabledFor(logging.INFO)):
        chatter.disable_progress_bar()
    try:
        others = [getattr(transformers, helper).from_pretrained(folder, trust_remote_code=False) for helper in helpers]
        network, report = getattr(transformers, kind).from_pretrained(
            folder, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
        if missing := [key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")]:
            raise ValueError(f"it has no weights for {min(missing)}")  # transformers would make them up
        if adapter:
            network.load_adapter(adapter, use_safetensors=True)
        return network.to(device).eval().requires_grad_(False), *others
    except ImportError as error:
        raise UnsupportedError(
            f"{name}: it needs a library that is not installed ({first_line(error)}); install that with pip"
        ) from error
    except Exception as error:
        raise UnsupportedError(
            f"{name}: cannot load the model ({first_line(error)}); it needs whole safetensors weights and "
            "an architecture that transformers has, as pickles and a model's own code are never run"
        ) from error
    finally:
        chatter.set_verbosity(verbosity)
        if bars:
            chatter.enable_progress_bar()
