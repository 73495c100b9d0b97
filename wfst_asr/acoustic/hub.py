"""Reads Hugging Face models from a folder or the hub. Pickles and a model's own code are never run."""

import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

from wfst_asr.errors import UnsupportedError, require

PURPOSE = "a Hugging Face model"
WHISPER, TRANSDUCERS = "WhisperForConditionalGeneration", ("ParakeetForRNNT", "ParakeetForTDT")

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)


def is_hub_model(model: Any) -> bool:
    """Tell whether `model` is a Hugging Face folder, or a name such as OWNER/MODEL."""
    # A mistyped path under a folder that exists is not sent to the hub.
    if isinstance(model, str) and (match := _HUB_NAME.fullmatch(model)) and not os.path.exists(match[1]):
        return True
    return isinstance(model, str | os.PathLike) and Path(model, "config.json").is_file()


def token_architecture(model: Any) -> str | None:
    """Return the class of a Hugging Face model that emits tokens in place of scores, or None for anything else."""
    try:
        kinds = read_json(os.fspath(model), "config.json").get("architectures", ()) if is_hub_model(model) else ()
        return next((kind for kind in (WHISPER, *TRANSDUCERS) if kind in kinds), None)
    except (AttributeError, TypeError, ValueError, RecursionError):
        return None  # loading it as any other model reports the damage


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
        return network.to(device).eval(), *others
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
