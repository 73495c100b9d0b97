"""Options that several subcommands share."""

import os
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from wfst_asr.errors import FormatError

_LEAD = re.compile(r"^((ark|scp)[a-z,]*:|[^=]*=)")  # before the path in a Kaldi specifier, or in NAME=FILE


def _known_encoding(ctx: click.Context, parameter: click.Parameter, name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise click.BadParameter(f"{name!r} is not a text encoding; try utf-8, utf-16, latin-1 or cp1252") from error
    return name


encoding = click.option(
    "--encoding", default="utf-8", show_default=True, callback=_known_encoding, help="Encoding of the text files."
)


def sparing_inputs(*replaceable: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a command refuse an `output` that is the file of another parameter, unless that one is `replaceable`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def guarded(**given: Any) -> Any:
            outputs = _files(given["output"])
            for parameter in click.get_current_context().command.params:
                if parameter.name in ("output", *replaceable) or isinstance(parameter.type, click.Choice):
                    continue
                if outputs and outputs & _files(given[str(parameter.name)]):
                    raise FormatError(f"{given['output']}: this is an input; give the output a path of its own")
            return command(**given)

        return guarded

    return decorate


def _files(value: Any) -> set[str]:
    values = value if isinstance(value, tuple) else [value]
    names = [os.fspath(each) for each in values if isinstance(each, str | os.PathLike)]
    return {os.path.realpath(path) for name in names for path in (name, _LEAD.sub("", name)) if os.path.isfile(path)}
