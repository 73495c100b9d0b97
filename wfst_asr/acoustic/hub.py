"""Reads Hugging Face models from a folder or the hub. Pickles and a model's own code are never run."""

import json
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.errors import FormatError, UnsupportedError, require
from wfst_asr.io.audio import Samples

PURPOSE = "a Hugging Face model"
MAX_TOKENS = 1 << 20

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_loading = threading.Lock()


def is_hub_model(model: object) -> bool:
    """Tell whether `model` is a Hugging Face folder, or a name such as OWNER/MODEL."""
    # A mistyped path under a folder that exists is not sent to the hub.
    if isinstance(model, str) and (match := _HUB_NAME.fullmatch(model)) and not os.path.exists(match[1]):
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

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name, self._device = name, device
        with _blaming_json(name):
            self.config = read_json(name, "config.json")
            self.preprocessing = read_json(name, "preprocessor_config.json")
            self.preprocessing = self.preprocessing or read_json(name, "processor_config.json")["feature_extractor"]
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
        return load_network(self.name, self._network_class(), "AutoFeatureExtractor", device=self._device)

    def _network_class(self) -> str:
        return self.config["architectures"][0]

    def _samples_a_frame(self) -> int:
        return self.config["encoder_config"]["subsampling_factor"] * self.preprocessing["hop_length"]

    def _read_units(self) -> TokenUnits:
        settings, size = read_json(self.name, "tokenizer_config.json"), self.config["vocab_size"]
        if ids := read_json(self.name, "vocab.json"):
            ids = ids[settings["target_lang"]] if settings.get("target_lang") else ids
            added = read_json(self.name, "added_tokens.json") if len(ids) < size else {}
        else:
            tokenizer = read_json(self.name, "tokenizer.json")
            ids, added = tokenizer["model"]["vocab"], {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
            ids = ids if isinstance(ids, dict) else {piece: number for number, (piece, _) in enumerate(ids)}
        ids = added | ids
        pad: Any = settings.get("pad_token")
        padding = ids.get(pad["content"] if isinstance(pad, dict) else pad, self.config.get("pad_token_id"))
        blank: Any = padding if self.config.get("blank_token_id") is None else self.config["blank_token_id"]
        if not 0 <= blank < size <= MAX_TOKENS:
            raise ValueError(f"the blank is token {blank} of {size}")
        names = {number: token for token, number in ids.items()}
        return TokenUnits([names.get(number, f"<unused{number}>") for number in range(size)], blank)


def architectures(name: str) -> list[str]:
    """Return the transformers classes that a model was saved from."""
    with _blaming_json(name):
        return list(map(str, read_json(name, "config.json").get("architectures") or ()))


@contextmanager
def _blaming_json(name: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise FormatError(f"{name}: its JSON files are damaged or incomplete ({cause}); save it again") from error


def read_json(name: str, file: str) -> dict[str, Any]:
    """Return a file of the model, or nothing if it has none."""
    path = Path(name, file)
    if not Path(name).is_dir():
        hub = require("huggingface_hub", PURPOSE, "neural")
        try:
            path = Path(hub.hf_hub_download(name, file))
        except Exception as error:  # the hub's errors have no common base
            if file != "config.json" and isinstance(error, hub.errors.EntryNotFoundError):
                return {}
            raise UnsupportedError(
                f"{name}: this is no folder, and Hugging Face did not give it ({first_line(error)}); "
                "check the name and the network"
            ) from error
    return json.loads(path.read_bytes()) if path.is_file() else {}


def load_network(name: str, kind: str, *helpers: str, device: str | None = None) -> tuple[Any, ...]:
    """Return the model as the transformers class `kind`, and then as each of `helpers`, such as AutoTokenizer.

    `device` is torch's; by default it is the GPU if there is one.
    """
    torch, transformers = require("torch", PURPOSE, "neural"), require("transformers", PURPOSE, "neural")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    logging.getLogger(__name__).info("Loading %s on the %s", name, device)
    chatter = transformers.logging
    verbosity, bars = chatter.get_verbosity(), chatter.is_progress_bar_enabled()
    chatter.set_verbosity_error()
    if not (sys.stderr.isatty() and logging.getLogger(__name__).isEnabledFor(logging.INFO)):
        chatter.disable_progress_bar()
    try:
        others = [getattr(transformers, helper).from_pretrained(name, trust_remote_code=False) for helper in helpers]
        network, report = getattr(transformers, kind).from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
        if missing := [key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")]:
            raise ValueError(f"it has no weights for {min(missing)}")  # transformers would make them up
        return network.to(device).eval().requires_grad_(False), *others
    except Exception as error:
        raise UnsupportedError(
            f"{name}: cannot load the model ({first_line(error)}); it needs whole safetensors weights and "
            "an architecture that transformers has, as pickles and a model's own code are never run"
        ) from error
    finally:
        chatter.set_verbosity(verbosity)
        if bars:
            chatter.enable_progress_bar()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
