"""Finds the files of a Hugging Face model: in its folder, in the hub's local cache, and only then on the hub."""

import json
import os
import re
from contextlib import suppress
from difflib import get_close_matches
from http import HTTPStatus
from pathlib import Path
from typing import Any

from wfst_asr.errors import FormatError, UnsupportedError

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.(?!en$)([a-z]+|bz2|7z)$", re.IGNORECASE)  # whisper-tiny.en is a model
_USUAL_FOLDER = re.compile(
    r"(am|lm|lang|graph|model|checkpoint|ckpt|weight|exp|experiment|run|result|out|output|build|data|download|egs"
    r"|local|tmp|temp|work|path)s?([\d_].*)?",
    re.IGNORECASE,
)
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_VOCABULARIES = ("vocab.json", "tokenizer.json", "tokenizer.model")


def is_hub_name(name: str) -> bool:
    """Tell whether `name` is OWNER/MODEL. What looks like a mistyped path is not, and so never reaches the hub."""
    if not (match := _HUB_NAME.fullmatch(name)) or _FILE_SUFFIX.search(name):
        return False
    if os.path.lexists(match[1]) or _USUAL_FOLDER.fullmatch(match[1]):
        return False
    return not get_close_matches(match[1], [path.parent.name for path in Path().glob(f"*/{Path(name).name}")])


def model_folder(name: str) -> Path:
    """Return the model's folder. That of a hub model holds only the files that were fetched, all of one revision."""
    if os.path.isdir(name):
        return Path(name)
    if not is_hub_name(name):
        raise FormatError(f"{name}: it does not exist; give a model's folder, or a name such as OWNER/MODEL")
    import huggingface_hub as hub
    from huggingface_hub import constants

    # The cache's layout is documented, and the library's own look-up would import all of its HTTP client.
    cache = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    with suppress(OSError, ValueError):
        if ((folder := cache / "snapshots" / (cache / "refs" / "main").read_text()) / "config.json").is_file():
            return folder
    try:
        return Path(hub.hf_hub_download(name, "config.json")).parent
    except Exception as error:  # the hub's errors have no common base
        raise UnsupportedError(
            f"{name}: it does not exist as a folder, and Hugging Face has not given a model of that name "
            f"({first_line(error)}); check the path, or else the name and the network"
        ) from error


def model_file(name: str, *files: str, optional: bool = False) -> Path | None:
    """Return the local path of the first of `files` that the model has, fetching one only if none is here.

    An `optional` file is not asked for once the model's weights and tokens are in the cache.
    """
    folder = model_folder(name)
    if (path := _first_of(folder, files)) or os.path.isdir(name):
        return path
    if optional and _first_of(folder, _WEIGHTS) and _first_of(folder, _VOCABULARIES):
        return None
    return next(filter(None, (_fetch(name, file, folder.name) for file in files)), None)


def _first_of(folder: Path, files: tuple[str, ...]) -> Path | None:
    return next((folder / file for file in files if (folder / file).is_file()), None)


def _fetch(name: str, file: str, revision: str) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError

    try:
        # The cache also remembers which files a revision lacks.
        if hub.try_to_load_from_cache(name, file, revision=revision) is not None or hub.is_offline_mode():
            return None
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:
        if isinstance(cause := error.__cause__, HfHubHTTPError) and cause.response.status_code == HTTPStatus.NOT_FOUND:
            return None  # a mirror's answer, which lacks the hub's own error code
        raise UnsupportedError(
            f"{name}: Hugging Face has not given its {file} ({first_line(error)}); check the network"
        ) from error


def read_json(name: str, file: str) -> dict[str, Any]:
    """Return a file of the model, or nothing if it has none."""
    path = model_file(name, file, optional=True)
    return json.loads(path.read_bytes()) if path else {}


def weight_files(name: str) -> list[Path]:
    """Return the local paths of the model's safetensors files."""
    if (named := read_json(name, "config.json").get("transformers_weights", _WEIGHTS[0])) not in _WEIGHTS:
        raise UnsupportedError(f"{name}: its config.json keeps the weights in {named}; save them as {_WEIGHTS[0]}")
    index = model_file(name, *_WEIGHTS)
    files = set(read_json(name, index.name)["weight_map"].values()) if index and index.suffix == ".json" else None
    paths = []
    for file in sorted(files or _WEIGHTS[:1]):
        if Path(file).name != file or not file.endswith(".safetensors") or not (path := model_file(name, file)):
            raise UnsupportedError(
                f"{name}: it has no safetensors weights in {file}; pickles such as pytorch_model.bin are never loaded, "
                "so if you trust it, convert it with transformers' from_pretrained and save_pretrained"
            )
        paths.append(path)
    return paths


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
