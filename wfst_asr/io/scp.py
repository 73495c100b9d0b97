"""Reads Kaldi script files, which say where each utterance is, and the tables that go with them."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from wfst_asr.errors import FormatError
from wfst_asr.io import audio
from wfst_asr.io.ark import read_entry, read_wav
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import cannot_open, command_words, compression_of, reading, stamps, suffix_of
from wfst_asr.io.kaldi_objects import KaldiReader, reader_of
from wfst_asr.io.numpy_files import load_npy
from wfst_asr.io.text import fields, read_lines
from wfst_asr.io.utterance import Matrix, Source, Utterance

ROW_OVERSHOOT = 3  # Kaldi lets a range pass the last row by this much, for the frames that a segment's edges lose

_ENTRY = re.compile(r"([^ \t]+)[ \t]*(.*)")
_WITHIN = re.compile(r":\d+(\[.*\])?$|\[.*\]$")
_RANGE = re.compile(r"(?:(\d{1,10}):(\d{1,10})|:)(?:,(?:(\d{1,10}):(\d{1,10})|:))?")


@dataclass(frozen=True)
class _Target:
    """What follows the key on one line."""

    text: str
    place: str
    folders: tuple[str, str]  # where a relative path is sought: the working folder, as in Kaldi, then the scp's
    allow_commands: bool

    def load(self) -> Source:
        if self.text.endswith("]") and "[" in self.text:
            where, _, ranges = self.text[:-1].rpartition("[")
            return _select(replace(self, text=where)._whole(), ranges, self.place)
        return self._whole()

    def load_segment(self, place: str, *segment: Any) -> Audio:
        name, offset = self._location()
        if offset is None and not self.text.endswith("|") and not compression_of(name):
            return Audio.open(self._path(name), place, *segment)
        return Audio.open(_recording(self, stamps(self.files)), place, *segment)

    def recording(self) -> bytes:
        """Return the sound file that a command writes, or that is inside another file."""
        if self.text.endswith("|"):
            return _output(self.text, self.place, self.allow_commands)
        with self._opened() as stream:
            return stream.read() if self._location()[1] is None else read_wav(KaldiReader(stream, self.place))

    @property
    def files(self) -> tuple[str, ...]:
        return _candidates(self.text if self.text.endswith("|") else _WITHIN.sub("", self.text), self.folders)

    def _whole(self) -> Source:
        if self.text.endswith("|"):
            if audio.looks_like_audio(output := _output(self.text, self.place, self.allow_commands)):
                return Audio.open(output, self.place)
            return read_entry(reader_of(output, self.place))
        name, offset = self._location()
        if name.lower().endswith(".npy"):
            return load_npy(self._path(name), self.place)
        with self._opened() as stream:
            if offset is None and (suffix_of(name) in audio.SUFFIXES or audio.looks_like_audio(stream.peek(16))):
                return Audio.open(stream.read() if compression_of(name) else self._path(name), self.place)
            return read_entry(KaldiReader(stream, self.place))

    def _location(self) -> tuple[str, int | None]:
        name, _, offset = self.text.rpartition(":")
        return (name, int(offset)) if name and offset.isdecimal() and len(offset) < 16 else (self.text, None)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        name, offset = self._location()
        try:
            with reading(self._path(name)) as stream:
                stream.seek(offset or 0)
                yield stream
        except OSError as error:
            raise FormatError(cannot_open(self.place, error)) from error

    def _path(self, name: str) -> str:
        if not name:
            raise FormatError(f"{self.place}: the line has no path; write `ID PATH` or `ID PATH:OFFSET`")
        first, second = _candidates(name, self.folders)
        return first if os.path.exists(first) or not os.path.exists(second) else second


@lru_cache(maxsize=64)
def _candidates(name: str, folders: tuple[str, str]) -> tuple[str, ...]:
    """Return where a file may be or, for a command, where any of its words may be."""
    if name.endswith("|"):
        return tuple(os.path.join(folders[0], word) for word in command_words(name))
    return tuple(os.path.join(folder, name) for folder in folders)


def _output(pipe: str, place: str, allowed: bool) -> bytes:
    with running(pipe, place, allowed) as stream:
        return stream.read()


@lru_cache(maxsize=1)
def _recording(target: _Target, version: object) -> bytes:
    """Segments in a row share one run of their command, or one reading of their archive, in each process."""
    return target.recording()


@contextmanager
def running(pipe: str, place: str, allowed: bool) -> Iterator[Any]:
    """Yield the output of Kaldi's `COMMAND |`, and raise at the end if the command failed."""
    command = pipe.removesuffix("|").strip()
    if not allowed:
        raise FormatError(f"{place}: `{command}` is a shell command; if you trust it, pass --allow-commands to run it")
    import subprocess

    with subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        yield process.stdout
    if process.returncode:
        raise FormatError(f"{place}: `{command}` ended with exit status {process.returncode}; mend the command")


def _select(source: Source, ranges: str, place: str) -> Matrix:
    if isinstance(source, Audio) or not (match := _RANGE.fullmatch(ranges)):
        raise FormatError(f"{place}: [{ranges}] is not a range of a matrix; write [FIRST:LAST] or [ROWS,COLUMNS]")
    rows, columns = source.shape
    top, bottom, left, right = map(int, (match[1] or 0, match[2] or rows - 1, match[3] or 0, match[4] or columns - 1))
    if not (top <= bottom < rows + ROW_OVERSHOOT and top < rows and left <= right < columns):
        raise FormatError(
            f"{place}: [{ranges}] is not within {rows} rows and {columns} columns; count from 0, both ends included"
        )
    return source[top : bottom + 1, left : right + 1].copy()


def _targets(path: str, lines: Iterator[tuple[int, str]], allow_commands: bool) -> Iterator[tuple[str, _Target]]:
    folders = os.getcwd(), os.path.dirname(os.path.abspath(path))
    for number, line in lines:
        if entry := _ENTRY.match(line.strip(" \t")):
            yield entry[1], _Target(entry[2], f"{path}:{number}: {entry[1]}", folders, allow_commands)


def read_scp(path: str, lines: Iterator[tuple[int, str]], allow_commands: bool) -> Iterator[Utterance]:
    for key, target in _targets(path, lines, allow_commands):
        yield Utterance(key, target.place, target.load, None, target.files)


def read_segments(path: str, wav_scp: str, allow_commands: bool, encoding: str) -> Iterator[Utterance]:
    """Yield the utterances of a file of `ID RECORDING START END [CHANNEL]` lines; an end of -1 is the recording's."""
    recordings = dict(_targets(wav_scp, read_lines(wav_scp, encoding), allow_commands))
    for number, line in read_lines(path, encoding):
        if not (parts := fields(line)):
            continue
        key, place = parts[0], f"{path}:{number}: {parts[0]}"
        if not (segment := _segment(parts[2:])):
            yield Utterance.unreadable(key, place, f"{place}: bad segment; write `ID RECORDING START END`, in seconds")
        elif parts[1] not in recordings:
            yield Utterance.unreadable(key, place, f"{place}: no recording {parts[1]!r}; add it to {wav_scp}")
        else:
            target = recordings[parts[1]]
            load = partial(target.load_segment, place, *segment)
            yield Utterance(key, place, load, None, target.files, (parts[1], segment[0]))


def _segment(parts: list[str]) -> tuple[float, float | None, int | None] | None:
    try:
        start, end = map(float, parts[:2])
        channel = int(parts[2]) if len(parts) == 3 else None
    except ValueError:
        return None
    valid = len(parts) <= 3 and 0 <= start < 1e9 and (start < end < math.inf or end == -1) and (channel or 0) >= 0
    return (start, None if end == -1 else end, channel) if valid else None
