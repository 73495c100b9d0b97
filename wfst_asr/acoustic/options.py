"""Kaldi's option files, such as mfcc.conf and splice_opts."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wfst_asr.errors import FormatError
from wfst_asr.io.text import read_lines

_BOOLEANS = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}


def read_options(path: Path) -> dict[str, str]:
    """Return the `--name=value` pairs of a file, or none if it is absent."""
    options = {}
    for number, line in read_lines(path) if path.is_file() else ():
        for word in line.partition("#")[0].split():
            if not word.startswith("--"):
                raise FormatError(f"{path}:{number}: {word[:40]!r} is not an option; write --name=value")
            name, _, value = word[2:].partition("=")
            options[name.lower().replace("_", "-")] = value
    return options


def format_options(options: Mapping[str, object], separator: str = " ") -> str:
    return separator.join(f"--{name}={str(value).lower()}" for name, value in options.items()) + "\n"


def typed(options: Mapping[str, object], defaults: Mapping[str, Any], place: object) -> dict[str, Any]:
    """Return `defaults` overridden by `options`, each converted to its default's type."""
    values = dict(defaults)
    for name, value in options.items():
        if name not in defaults:
            raise FormatError(f"{place}: the option --{name[:40]} is not supported; remove it")
        kind, text = type(defaults[name]), str(value).lower()
        try:
            values[name] = _BOOLEANS[text] if kind is bool else kind(text)
            if kind is float and not math.isfinite(values[name]):
                raise ValueError(text)
        except (KeyError, ValueError) as error:
            example = format_options({name: defaults[name]}).strip()
            raise FormatError(f"{place}: --{name} cannot be {text[:40]!r}; write it like {example}") from error
    return values
