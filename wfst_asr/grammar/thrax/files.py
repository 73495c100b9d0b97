"""Reads the files that a Thrax grammar may name: lists of strings, symbol tables, FSTs and archives."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import pynini

from wfst_asr.errors import FormatError
from wfst_asr.fst.symbols import parse_symbols
from wfst_asr.grammar.budget import OverBudget, within_budget
from wfst_asr.grammar.source import Place, Source
from wfst_asr.grammar.thrax.functions import Mode, string, table_of, weighted
from wfst_asr.grammar.thrax.machine import Machine, Misuse
from wfst_asr.io.text import fields

T = TypeVar("T")

_GENERATED_SYMBOLS = "*StringFstSymbolTable"
_COMMENT = re.compile(r"(?<!\\)#")


def read_string_rows(source: Source) -> list[tuple[list[str], Place]]:
    """Return the columns of each line: input, and perhaps output and weight."""
    rows = []
    for line, place in source.lines():
        if "#" in line:
            text, *comment = _COMMENT.split(line, maxsplit=1)
            line = (text.rstrip(" \t\v\f") if comment else text).replace("\\#", "#")
        if line:
            rows.append((line.split("\t"), place))
    return rows


def compile_string_rows(rows: list[tuple[list[str], Place]], inputs: Mode, outputs: Mode) -> Machine:
    for row, place in rows:
        if len(row) > 3:
            raise place.error(
                f"the line has {len(row)} columns; give input, output and weight at most, with tabs between"
            )
    try:
        fst = pynini.string_map([row for row, _ in rows], input_token_type=inputs, output_token_type=outputs)
    except pynini.FstArgError:
        for row, place in rows:
            try:
                string(row[0], inputs)
                weighted(string(row[:2][-1], outputs), row[2] if row[2:] else "0")
            except Misuse as error:
                raise place.error(str(error)) from None
        raise
    return Machine(fst.set_input_symbols(None).set_output_symbols(None), table_of(inputs), table_of(outputs))


def read_symbol_table(source: Source) -> pynini.SymbolTable:
    table = pynini.SymbolTable(str(source.path))
    for _, symbol, label in parse_symbols(enumerate(map(fields, source.text.split("\n")), 1), source.path):
        table.add_symbol(symbol, label)
    return table


def _read_binary(path: Path, read: Callable[[str], T], kind: str) -> T:
    """OpenFst trusts the counts in a file, so a damaged one may ask for any amount of time and memory."""
    megabytes = path.stat().st_size / 1e6
    try:
        return within_budget(lambda: read(str(path)), seconds=1 + megabytes, megabytes=100 + 30 * megabytes)
    except (pynini.FstIOError, pynini.FstOpError, OverBudget, UnicodeDecodeError):
        raise FormatError(f"{path}: not a whole {kind} file; make or copy it again") from None


def read_machine(path: Path) -> Machine:
    try:
        return Machine.of(_read_binary(path, pynini.Fst.read, "OpenFst"))
    except Misuse as error:
        raise FormatError(f"{path}: {error}") from None


class Archive(Mapping[str, Machine]):
    """The rules of a FAR file, with its generated symbols renumbered to agree with ours."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fsts = _read_binary(path, lambda name: dict(pynini.Far(name)), "FAR")
        carrier = self._fsts.pop(_GENERATED_SYMBOLS, None)
        symbols = carrier.input_symbols() if carrier is not None else None
        # Two names in one bracket are never read as numbers.
        self._labels = [
            (label, string(f"[{name} {name}]").fst.paths().ilabels()[0]) for label, name in symbols or () if label
        ]

    def __getitem__(self, name: str) -> Machine:
        try:
            machine = Machine.of(self._fsts[name])
        except Misuse as error:
            raise FormatError(f"{self._path}: rule {name}: {error}") from None
        if self._labels:
            machine.fst.relabel_pairs(self._labels, self._labels)
        return machine

    def __contains__(self, name: object) -> bool:
        return name in self._fsts

    def __iter__(self) -> Iterator[str]:
        return iter(self._fsts)

    def __len__(self) -> int:
        return len(self._fsts)
