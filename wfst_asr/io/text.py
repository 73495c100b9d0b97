"""Turns users' text files into lines, the same way for every reader."""

import io
import re
import unicodedata
from collections.abc import Iterator

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, reading

MAX_LINE_LENGTH = 1 << 24

_FIELD = re.compile(r"[^ \t]+")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_lines(path: StrPath, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text: accents composed, no byte-order mark and no line end."""
    with reading(path) as stream:
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
                if _NOT_TEXT.search(line):
                    raise not_text(f"{path}:{number}", encoding)
                if len(line) == MAX_LINE_LENGTH:
                    raise FormatError(f"{path}:{number}: a line has {MAX_LINE_LENGTH:,} characters or more; split it")
                yield number, compose(line.rstrip("\n").removeprefix("\ufeff"))
        except UnicodeError as error:
            raise not_text(str(path), encoding) from error
        finally:
            text.detach()


def read_text(path: StrPath, encoding: str = "utf-8") -> str:
    return "".join(f"{line}\n" for _, line in read_lines(path, encoding))


def fields(line: str) -> list[str]:
    """Split on spaces and tabs alone: any other white space may be part of a word."""
    return _FIELD.findall(line)


def compose(text: str) -> str:
    """Return `text` in the one Unicode form, NFC, in which words are compared."""
    return unicodedata.normalize("NFC", text)


def not_text(place: str, encoding: str) -> FormatError:
    return FormatError(f"{place}: this is not {encoding} text; save it as UTF-8, or name its encoding with --encoding")
