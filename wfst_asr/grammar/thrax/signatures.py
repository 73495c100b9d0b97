"""Holds a call of a built-in function to the annotations of the Python function behind it."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_args, get_origin

import pynini

from wfst_asr.grammar.thrax.machine import Machine, Misuse

_KINDS = {Machine: "an FST", str: "a 'single-quoted' string", pynini.SymbolTable: "a symbol table"}


def check_kind(value: Any, annotation: Any, what: str) -> None:
    if annotation is type(value):
        return
    options = _options(annotation)
    if type(value) not in options and not (isinstance(value, str) and value in options):
        found = repr(value) if isinstance(value, str) else _KINDS[type(value)]
        wanted = " or ".join(_KINDS.get(option) or repr(option) for option in options)
        hint = "; an FST's text goes in double quotes" if isinstance(value, str) and Machine in options else ""
        raise Misuse(f"{what} must be {wanted}, not {found}{hint}")


def check_arguments(name: str, function: Callable[..., Any], arguments: list[Any]) -> None:
    parameters = _parameters(function)
    endless = parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL
    least = sum(parameter.default is inspect.Parameter.empty for parameter in parameters) - endless
    if len(arguments) < least or (len(arguments) > len(parameters) and not endless):
        names = ", ".join(parameter.name for parameter in parameters)
        raise Misuse(f"{name} cannot take {len(arguments)} arguments; write {name}[{names}{'...' * endless}]")
    for i, argument in enumerate(arguments):
        check_kind(argument, parameters[min(i, len(parameters) - 1)].annotation, f"argument {i + 1} of {name}")


@cache
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _options(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [option for part in get_args(annotation) for option in _options(part)] or [annotation]
