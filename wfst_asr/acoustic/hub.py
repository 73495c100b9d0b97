"""Reads the settings of Hugging Face models."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.hub_files import first_line, is_hub_name, model_file, read_json
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose

MAX_TOKENS = 1 << 20


def is_hub_model(model: object) -> bool:
    """Tell whether `model` is a Hugging Face folder, or a name such as OWNER/MODEL."""
    if isinstance(model, str) and is_hub_name(model):
        return True
    return isinstance(model, str | os.PathLike) and Path(model, "config.json").is_file()


class HubModel(AcousticModel):
    """Its front end, tokens and frame shift come from a few small files, and need no weights."""

    architectures: ClassVar[tuple[str, ...]]  # how the names of the transformers classes that it serves end
    needs_audio = is_neural = True
    sample_rate: int
    frame_shift: float
    units: TokenUnits

    def __init__(self, name: str) -> None:
        self.name = name
        with blaming_json(name):
            self.config = read_json(name, "config.json")
            self.preprocessing = _preprocessing(name)
            self.sample_rate = int(self.preprocessing["sampling_rate"])
            self.units = self._read_units()
            self.hop = self._samples_a_frame()
            self.frame_shift = self.hop / self.sample_rate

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
