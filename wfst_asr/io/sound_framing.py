"""Finds where the sound in a file really ends, for the formats in which FFmpeg does not.

FFmpeg believes a header that claims too little, stops at the end of the first of several joined files, and says
nothing when a file lacks its end. Only sizes and marks are read here; all decoding is FFmpeg's.
"""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Literal, NamedTuple

# The first bytes of each format. MPEG audio is known by only 11 bits, which raw samples may well begin with.
MARKS = re.compile(
    rb"(RIF[FX]|RF64|BW64)....(WAVE|AVI )|riff\x2e\x91|FORM....AIF|\.snd\0|NIST_1A|caff\0\x01|fLaC[\0\x80]|OggS\0"
    rb"|ID3[\2-\4]|\0...(ftyp|moov|mdat|wide|free)|\x1a\x45\xdf\xa3|#!AMR|\x30\x26\xb2\x75|FLV\x01|G\x40[\0\x11]\x10",
    re.S,
)
MPEG_MARK = re.compile(rb"\xff[\xe0-\xfb]")

_UNKNOWN_SIZE = 0x7F000000  # what was written to a pipe claims no size, or one at least as large
_CHUNK_NAME = re.compile(rb"[A-Za-z_(][ -~]{3}")
_XING = re.compile(rb"\xff[\xe0-\xfb].{11,36}?(?:(?:Xing|Info)\0\0\0[\3\7\x0b\x0f]....|VBRI......)(....)", re.S)
_ID3V1_SIZE = 128
_SPHERE_HEADER = 1024
_MAX_CHUNKS = 1000  # round the samples
_MAX_PADDING = 4096  # to the end of a disk's block
_MAX_OGG_PAGE = 65307
_SCAN = 1 << 20


class Part(NamedTuple):
    """Bytes that are a sound file by themselves."""

    start: int
    end: int
    is_cut: bool = False
    is_overlong: bool = False  # its samples go on to its end, past what the header claims
    size_at: int = 0  # where a big-endian header claims that, counted from `start`


def find_parts(stream: IO[bytes]) -> list[Part]:
    """Return the files that were joined to make this one: nearly always, it alone."""
    file = _File(stream)
    head = file.at(0, 12)
    if head.startswith(b"OggS"):
        # Streams that play together, such as sound and picture, have their first pages in a row.
        starts = [at for at in file.find(b"OggS\0\2") if not _follows_first_page(file, at)] or [0]
        return [Part(start, end, _ogg_is_cut(file, start, end)) for start, end in pairwise([*starts, file.size])]
    if head.startswith(b"fLaC"):
        return [Part(*span) for span in pairwise([0, *filter(None, file.find(b"fLaC\0\0\0\x22")), file.size])]
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return [Part(0, file.size, _matroska_is_cut(file))]
    if head.startswith(b"\0") and MARKS.match(head):
        return [Part(0, file.size, _mp4_is_cut(file))]
    if head.startswith(b"NIST_1A"):
        return [Part(0, file.size, file.size < _SPHERE_HEADER)]
    if head.startswith(b".snd"):
        return [Part(0, file.size, False, file.number(4, 4) + file.number(8, 4) + _ID3V1_SIZE < file.size, 8)]
    find = _chunked if head[:4] in (b"RIFF", b"RF64", b"FORM") else _mp3
    parts = [find(file, 0)]
    while parts[-1].end < file.size:
        parts.append(find(file, parts[-1].end))
    return parts


class _File:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.size = stream, stream.seek(0, os.SEEK_END)

    def at(self, offset: int, length: int) -> bytes:
        self._stream.seek(min(offset, self.size))
        return self._stream.read(length)

    def number(self, offset: int, length: int, order: Literal["big", "little"] = "big") -> int:
        return int.from_bytes(self.at(offset, length), order)

    def find(self, mark: bytes) -> Iterator[int]:
        for offset in range(0, self.size, _SCAN):
            block, at = self.at(offset, _SCAN + len(mark) - 1), -1
            while (at := block.find(mark, at + 1)) >= 0:
                yield offset + at


def _chunked(file: _File, start: int) -> Part:
    """Walk the chunks of a WAV or AIFF file. What follows the samples' chunk, and is not a chunk, is more samples."""
    kind = file.at(start, 4)
    order: Literal["big", "little"] = "big" if kind == b"FORM" else "little"
    at, samples_at = start + 12, 0
    for _ in range(_MAX_CHUNKS):
        head = file.at(at, 12)
        name, size = head[:4], int.from_bytes(head[4:8], order)
        if samples_at and name == kind and MARKS.match(head):
            return Part(start, at)
        if len(head) < 8 or (samples_at and _is_tag_or_padding(file, at)):
            break
        if name in (b"data", b"SSND") and not samples_at:
            samples_at, size = at, file.number(start + 28, 8, order) if kind == b"RF64" else size
            if at + 8 + size > file.size:
                return Part(start, file.size, kind == b"RF64" or size < _UNKNOWN_SIZE)
        elif samples_at and not (_CHUNK_NAME.fullmatch(name) and at + 8 + size <= file.size):
            return Part(
                start,
                file.size,
                False,
                name not in (b"LIST", b"id3 "),
                samples_at + 4 - start if kind == b"FORM" else 0,
            )
        at += 8 + size
        at += size % 2 and not _CHUNK_NAME.fullmatch(file.at(at, 4))  # some writers leave out the byte of padding
    return Part(start, file.size)


def _is_tag_or_padding(file: _File, at: int) -> bool:
    rest = file.at(at, _MAX_PADDING + 1)
    is_padding = len(rest) <= _ID3V1_SIZE or (len(rest) <= _MAX_PADDING and not any(rest))
    return is_padding or rest.startswith((b"ID3\2", b"ID3\3", b"ID3\4", b"APETAGEX"))


def _mp3(file: _File, start: int) -> Part:
    """Find the end that the first frame claims, and end the part there if another file follows."""
    first = _after_id3(file, start)
    if not (header := _XING.match(file.at(first, 64))):
        return Part(start, file.size)
    end = first + int.from_bytes(header[1])
    after = end + _ID3V1_SIZE * (file.at(end, 3) == b"TAG")
    is_joined = end > first and (file.at(after, 3) == b"ID3" or _XING.match(file.at(after, 64)))
    if is_joined and MPEG_MARK.match(file.at(_after_id3(file, after), 2)):
        return Part(start, after)
    counts_tags = abs(end - first - (file.size - start)) <= _ID3V1_SIZE  # as some encoders' size does
    return Part(start, file.size, end > file.size + _ID3V1_SIZE and not counts_tags)


def _after_id3(file: _File, start: int) -> int:
    head = file.at(start, 10)
    if not head.startswith(b"ID3"):
        return start
    return start + 10 + sum(byte << 7 * place for place, byte in enumerate(head[:5:-1]))


def _follows_first_page(file: _File, at: int) -> bool:
    before = file.at(max(0, at - 1024), min(at, 1024))
    return before[before.rfind(b"OggS\0") :].startswith(b"OggS\0\2")


def _ogg_is_cut(file: _File, start: int, end: int) -> bool:
    """The last page is whole, and is marked as the last."""
    tail = file.at(max(start, end - _MAX_OGG_PAGE), min(end - start, _MAX_OGG_PAGE))
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or not page[5] & 4 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _matroska_is_cut(file: _File) -> bool:
    """The header and the segment each have a name of four bytes, and a size that says its own length."""
    at = 0
    for _ in range(2):
        length = 9 - file.number(at + 4, 1).bit_length()
        size = file.number(at + 4, length) & (unknown := (1 << 7 * length) - 1)
        at += 4 + length + (size if size != unknown else 0)
    return at > file.size


def _mp4_is_cut(file: _File) -> bool:
    at = 0
    while _CHUNK_NAME.fullmatch(file.at(at + 4, 4)) and (size := file.number(at, 4)):
        at += max(8, file.number(at + 8, 8) if size == 1 else size)
    return at > file.size
