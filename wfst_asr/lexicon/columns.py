"""Finds the word and its phones in a lexicon that is a table: with a header, quotes, or further columns."""

import re

from wfst_asr.errors import warn
from wfst_asr.io.files import suffix_of
from wfst_asr.io.spreadsheet import NUMBER, Row, read_rows

_TITLE = re.compile(r"pronunciations?|pron|phones|phonemes|phonetics?|transcription|ipa|x?-?sampa|arpabet", re.I)
_SAMPLE = 2000  # rows

Lines = list[tuple[int, str]]


def plain_lines(lines: Lines, source: str) -> Lines:
    """Return the lines with no header and no quotes, and with only a word, any numbers and its phones, after tabs."""
    if suffix_of(source) != ".csv" and 2 * sum("\t" in line for _, line in lines[:_SAMPLE]) <= len(lines[:_SAMPLE]):
        return lines
    rows = read_rows(lines, source)
    titled = [i for i, cell in enumerate(rows[0][1]) if i and _TITLE.fullmatch(cell.strip())] if rows else []
    rows = rows[1:] if titled else rows
    if column := titled[0] if titled else _column_of_phones(rows[:: 1 + len(rows) // _SAMPLE]):
        others = ((n, cell) for n, cells in rows for cell in _others(cells, column))
        if not titled and (first := next(others, None)):
            warn(f"{source}:{first[0]}: column {column + 1} is read as the phones; others, as {first[1]!r}, are not")
        rows = [(n, _kept(cells, column)) for n, cells in rows]
    return [(number, "\t".join(cells)) for number, cells in rows]


def _column_of_phones(rows: list[Row]) -> int:
    """Return the column whose cells have spaces between the shortest items, or 0 if tabs may part the phones too."""
    columns: dict[int, list[list[str]]] = {}
    for _, cells in rows:
        for column, cell in enumerate(cells[1:], 1):
            if (items := cell.split()) and not _is_detail(cell):
                columns.setdefault(column, []).append(items)
    lengths = {
        column: sum(len(item) for items in cells for item in items) / sum(map(len, cells))
        for column, cells in columns.items()
        if 2 * len(cells) > len(rows) and any(items[1:] for items in cells)
    }
    if not lengths:
        return 0
    column = min(lengths, key=lengths.__getitem__)
    phones = {item for items in columns[column] for item in items}
    if any(" " in cells[-1].strip() for _, cells in rows if 1 < len(cells) <= column):  # tabs part a phrase's words
        return 0
    spaced = (cells for _, cells in rows if len(cells) > column and " " in cells[column].strip())
    others = [item for cells in spaced for cell in _others(cells, column) for item in cell.split()]
    return column if 2 * sum(item not in phones for item in others) > len(others) else 0


def _is_detail(cell: str) -> bool:
    """Tell whether a cell is a probability, or HTK's output symbol."""
    return bool(NUMBER.fullmatch(cell := cell.strip())) or (cell.startswith("[") and cell.endswith("]"))


def _kept(cells: list[str], column: int) -> list[str]:
    if len(cells) <= column:  # it lacks the columns in between, or its phones
        return cells
    return [cells[0], *filter(_is_detail, cells[1:column]), cells[column]]


def _others(cells: list[str], column: int) -> list[str]:
    before = [cell for cell in cells[1:column] if not _is_detail(cell)] if len(cells) > column else []
    return [cell for cell in (*before, *cells[column + 1 :]) if cell.strip() and not cell.lstrip().startswith("#")]
