"""Reads token lists: `token id` lines, one token a line, SentencePiece's .vocab, or JSON as in vocab.json."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from wfst_asr.errors import FormatError
from wfst_asr.fst.symbols import parse_symbols
from wfst_asr.io.files import StrPath
from wfst_asr.io.text import fields, read_lines
from wfst_asr.lexicon.tokens import BLANKS, Tokens, is_disambiguation

MAX_TOKENS = 1 << 20

_JSON = re.compile(r'\s*(\{\s*".*"\s*:|\[\s*".*"\s*[,\]])')
_SCORE = re.compile(r"0|-[0-9.e+-]+")


def read_tokens(
    source: StrPath | Tokens | Mapping[str, int] | Iterable[str],
    encoding: str = "utf-8",
    *,
    blank: str | int | None = None,
    boundary: str | None = None,
    case: str | None = None,
) -> Tokens:
    """Return the tokens of a file, list or mapping to columns. The keywords are those of `Tokens`."""
    given = {"blank": blank, "boundary": boundary, "case": case}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if isinstance(source, Tokens):
        return Tokens(**source.settings() | options)
    if not isinstance(source, str | os.PathLike):
        return Tokens(_from_mapping(source, "tokens") if isinstance(source, Mapping) else source, **options)
    names = _read_names(source, encoding)
    try:
        return Tokens(names, **options)
    except FormatError as error:
        raise FormatError(f"{source}: {error}") from None


def _read_names(path: StrPath, encoding: str) -> list[str]:
    lines = [line for _, line in islice(read_lines(path, encoding), MAX_TOKENS + 1)]
    if len(lines) > MAX_TOKENS:
        raise FormatError(f"{path}: there are over {MAX_TOKENS:,} lines; give the model's token list")
    if _JSON.match(text := "\n".join(lines)):
        return _from_json(text, str(path))
    rows = [(number, row) for number, line in enumerate(lines, 1) if (row := fields(line))]
    if not rows:
        raise FormatError(f"{path}: there are no tokens; write one on each line")
    if all(len(row) == 2 and _SCORE.fullmatch(row[1]) for _, row in rows) and any(row[1] != "0" for _, row in rows):
        return [row[0] for _, row in rows]
    if 2 * sum(len(row) > 1 for _, row in rows) > len(rows):
        return _from_symbol_table(rows, lines, str(path))
    return _from_plain_lines(lines, str(path))


def _from_json(text: str, path: str) -> list[str]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        place = f"{path}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else path
        raise FormatError(f"{place}: this is not whole JSON; copy the model's vocab.json again") from error
    return _from_mapping(value, path) if isinstance(value, dict) else value


def _from_mapping(columns: Mapping[str, Any], source: str) -> list[str]:
    for name, column in columns.items():
        if not hasattr(column, "__index__"):
            raise FormatError(
                f"{source}: {name!r} does not map to a column number; give one mapping of token to column"
            )
    return _by_column([(source, name, column) for name, column in columns.items()])


def _from_symbol_table(rows: list[tuple[int, list[str]]], lines: list[str], path: str) -> list[str]:
    spaced = ((number, [" ", *row] if len(row) == 1 and lines[number - 1][0] == " " else row) for number, row in rows)
    names = _by_column([(f"{path}:{number}", name, column) for number, name, column in parse_symbols(spaced, path)])
    # A table made for an FST also lists symbols that have no score column.
    while names and is_disambiguation(names[-1]):
        names.pop()
    return names[1:] if len(names) > 1 and names[0] == "<eps>" and names[1].lower() in BLANKS else names


def _from_plain_lines(lines: list[str], path: str) -> list[str]:
    while not lines[-1]:
        lines.pop()
    names: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if not line or (line.isspace() and "|" in names and number == len(lines)):
            raise FormatError(
                f"{path}:{number}: an empty line may or may not be a column; remove it, or name its token"
            )
        name, *more = fields(line) or [" "]
        if more:
            raise FormatError(f"{path}:{number}: {line[:40]!r} is not one token; give ids on all lines or on none")
        if names.setdefault(name, number) != number:
            raise FormatError(f"{path}:{number}: {name!r} is also on line {names[name]}; list each token once")
    return list(names)


def _by_column(entries: list[tuple[str, str, int]]) -> list[str]:
    entries = sorted(entries, key=lambda entry: entry[2])
    for expected, (place, name, column) in enumerate(entries):
        if column != expected:
            cause = f"as has {entries[expected - 1][1]!r}" if 0 <= column < expected else f"but none has {expected}"
            raise FormatError(f"{place}: {name!r} has the id {column}, {cause}; number the score columns from 0")
    return [name for _, name, _ in entries]
