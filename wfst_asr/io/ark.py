"""Reads Kaldi archives of matrices or of WAV files."""

import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import cannot_open
from wfst_asr.io.kaldi_objects import KaldiReader, Layout, parse_matrix
from wfst_asr.io.text import compose
from wfst_asr.io.utterance import Matrix, Source, Utterance, as_matrix

WAV = "WAV"
TEXT = "text"


def read_ark(stream: Any, name: str) -> Iterator[Utterance]:
    """Yield each entry of a buffered stream. Damage that hides where the next entry starts ends the archive.

    Entries of a plain file are passed over and referred to; those of any other stream are kept, undecoded.
    """
    plain = isinstance(stream, io.BufferedReader) and name != "-" and os.path.isfile(name)
    path, length = (os.path.realpath(name), os.path.getsize(name)) if plain else ("", 0)
    reader, files = KaldiReader(stream, name), (path,) if plain else ()
    key = ""
    while not reader.at_end():
        reader.place = f"{name}:after {key}" if key else name
        key = compose(reader.token())
        if not key.isprintable() or "\ufffd" in key:
            raise reader.error(f"{key[:20]!r} is not a key, so this is damaged or is not a Kaldi archive")
        place = reader.place = f"{name}:{key}"
        load: Callable[[], Source]
        try:
            layout, data = _begin_entry(reader)
            if not plain:
                load = partial(_decode, layout, data + reader.raw(layout.size - len(data)), place)
            elif layout.size > length or (end := stream.seek(layout.size - len(data), os.SEEK_CUR)) > length:
                raise reader.truncated()
            else:
                load = partial(_load, path, end - layout.size - (layout.kind == TEXT), layout, place)
        except FormatError as error:
            yield Utterance.unreadable(key, place, str(error))
            return
        yield Utterance(key, place, load, None, files)


def read_entry(reader: KaldiReader) -> Source:
    """Read the matrix or WAV file that starts here."""
    layout, data = _begin_entry(reader)
    return _decode(layout, data + reader.raw(layout.size - len(data)), reader.place)


def read_wav(reader: KaldiReader) -> bytes:
    """Return the bytes of the WAV file that starts here."""
    layout, data = _begin_entry(reader)
    if layout.kind != WAV:
        raise reader.error("this is a matrix, not a recording", "cut segments from audio only")
    return data + reader.raw(layout.size - len(data))


def _begin_entry(reader: KaldiReader) -> tuple[Layout, bytes]:
    """Read until the entry's size is known; return its layout, and as much of its data as that took."""
    if reader.next_byte() == b"R":
        start = reader.raw(8)
        if not start.startswith(b"RIFF"):
            raise reader.error("expected a Kaldi matrix or a WAV file")
        return Layout(WAV, (), 8 + int.from_bytes(start[4:], "little")), start
    reader.begin()
    if reader.binary:
        return reader.layout(), b""
    text = reader.bracketed()
    return Layout(TEXT, (), len(text)), text


def _decode(layout: Layout, data: bytes, place: str) -> Matrix | Audio:
    if layout.kind == WAV:
        return Audio.open(data, place)
    return as_matrix(parse_matrix(data, place) if layout.kind == TEXT else layout.decode(data), place)


def _load(path: str, offset: int, layout: Layout, place: str) -> Source:
    try:
        with io.FileIO(path) as stream:
            stream.seek(offset)
            data = KaldiReader(stream, place).raw(layout.size)
    except OSError as error:
        raise FormatError(cannot_open(place, error)) from error
    return _decode(layout, data, place)
