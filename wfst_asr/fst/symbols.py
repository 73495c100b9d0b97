"""Reads symbol tables in OpenFst's text form, such as Kaldi's words.txt and phones.txt."""

from collections.abc import Iterable, Iterator

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath
from wfst_asr.io.text import fields, read_lines

MAX_LABEL = 2**31 - 1


def read_symbols(path: StrPath, encoding: str = "utf-8", max_label: int = MAX_LABEL) -> dict[int, str]:
    """Return each label's symbol."""
    symbols: dict[int, str] = {}
    rows = ((number, fields(line)) for number, line in read_lines(path, encoding))
    for number, symbol, label in parse_symbols(rows, path, max_label):
        if (known := symbols.setdefault(label, symbol)) != symbol:
            raise FormatError(f"{path}:{number}: {symbol!r} has the id of {known!r}; give each symbol its own")
    return symbols


def parse_symbols(
    rows: Iterable[tuple[int, list[str]]], path: StrPath, max_label: int = MAX_LABEL
) -> Iterator[tuple[int, str, int]]:
    """Yield the line number, symbol and label of each numbered row of fields that is not empty."""
    for number, row in rows:
        match row:
            case [symbol, label] if (
                label.isascii() and label.isdecimal() and len(label) < 19 and int(label) <= max_label
            ):
                yield number, symbol, int(label)
            case [_, *_]:
                raise FormatError(
                    f"{path}:{number}: {' '.join(row)[:40]!r} is not a line of a symbol table; "
                    f"write `SYMBOL ID`, with an id up to {max_label:,}"
                )
