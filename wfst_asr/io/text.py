"""Turns users' text files into lines, the same way for every reader."""

import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, reading

MAX_LINE_LENGTH = 1 << 24

_BLOCK_LENGTH = 1 << 16
_CONTROLS = re.compile(r"\r\n|[\0-\x1f\x7f-\x9f\u2028\u2029]")
_SPACE = re.compile(r"\s")
_FIELD = re.compile(r"[^ \t]+")


def read_lines(path: StrPath, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text, with no line end. From a pipe, each comes as it arrives."""
    number = 1
    for block in read_whole_lines(path, encoding, _BLOCK_LENGTH if os.path.isfile(path) else 0):
        lines = block[:-1].split("\n")
        yield from enumerate(lines, number)
        number += len(lines)


def read_whole_lines(path: StrPath, encoding: str, length: int) -> Iterator[str]:
    """Yield whole lines, `length` characters or more at a time: accents composed, no byte-order mark, ends in LF.

    The lines before one that is refused are yielded first.
    """
    with reading(path) as stream:
        encoding = marked_encoding(stream.peek(2) if hasattr(stream, "peek") else b"", encoding)
        text, number = io.TextIOWrapper(stream, encoding, errors="surrogateescape"), 1
        try:
            while block := text.read(length) + text.readline(MAX_LINE_LENGTH):
                block = block if block.endswith("\n") else block + "\n"
                flaw = _find_flaw(block)
                end = block.rfind("\n", 0, flaw if flaw >= 0 else -1) + 1  # only the last line can be too long
                sound = flaw < 0 and len(block) - end <= MAX_LINE_LENGTH
                if lines := block if sound else block[:end]:
                    if "\ufeff" in lines:
                        lines = lines.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                    yield compose(lines)
                    number += lines.count("\n")
                if flaw >= 0:
                    raise not_text(f"{path}:{number}", encoding)
                if not sound:
                    raise FormatError(f"{path}:{number}: a line has {MAX_LINE_LENGTH:,} characters or more; split it")
        except UnicodeError as error:
            raise not_text(str(path), encoding) from error
        finally:
            text.detach()


def marked_encoding(opening: bytes, encoding: str) -> str:
    """Return UTF-16 for a file that begins with its byte-order mark, as Windows' "Unicode text" does."""
    return "utf-16" if encoding == "utf-8" and opening.startswith((b"\xff\xfe", b"\xfe\xff")) else encoding


def _find_flaw(text: str) -> int:
    """Return where the first NUL or undecodable byte is, or -1."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        return (text[: error.start] + "\0").find("\0")
    return text.find("\0")


def read_text(path: StrPath, encoding: str = "utf-8") -> str:
    return "".join(read_whole_lines(path, encoding, _BLOCK_LENGTH))


def as_lines(sentences: Iterable[str], place: str) -> str:
    """Return sentences that were given in place of a file as `read_text` would."""
    lines = list(sentences) if isinstance(sentences, Iterable) else [sentences]
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str) or _find_flaw(line) >= 0:
            raise FormatError(f"{place}:{number}: {line!r:.60} is not text; give a file, or a list of strings")
    return compose("".join(" ".join(line.splitlines()) + "\n" for line in lines))


def fields(line: str) -> list[str]:
    """Split on spaces and tabs alone: any other white space may be part of a word."""
    words = line.split(" ")  # quicker, and enough where single spaces part them, as they nearly always do
    return _FIELD.findall(line) if "\t" in line or "" in words else words


def one_line(text: str) -> str:
    """Return `text` with a space for each line break or control character."""
    return text if text.isprintable() else _CONTROLS.sub(" ", text)


def one_field(text: str) -> str:
    """Return `text` as one field of a line, for any reader: with `_` for each kind of white space or control."""
    return (text.replace(" ", "_") if text.isprintable() else _SPACE.sub("_", one_line(text))) or "_"


def width(text: str) -> int:
    """Return how many columns of a terminal or a subtitle `text` fills."""
    if text.isascii():
        return len(text)
    import wcwidth  # which takes 15 ms

    return wcwidth.width(text, control_codes="ignore")


def compose(text: str) -> str:
    """Return `text` in the one Unicode form, NFC, in which words are compared."""
    return unicodedata.normalize("NFC", text)


def not_text(place: str, encoding: str) -> FormatError:
    return FormatError(f"{place}: this is not {encoding} text; save it as UTF-8, or name its encoding with --encoding")
