"""Sound from files, pipes or memory, read in blocks, as one channel at any rate."""

import math
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.io.files import reading, suffix_of
from wfst_asr.io.sound_framing import MARKS, MPEG_MARK

if TYPE_CHECKING:
    from wfst_asr.io.sound_file import Frame, SoundFile

Samples = NDArray[np.float32]

MIN_RATE, MAX_RATE = 1000, 1_000_000
MAX_CHANNELS = 64  # of an array; one with more is surely [channels, samples]
MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
SUFFIXES = frozenset(
    f".{name}"
    for names in (
        "wav w64 rf64 aif aiff aifc au caf sph flac wv mp3 mp2 ogg oga opus m4a m4b aac ac3 amr wma mka weba",
        "mp4 m4v mov 3gp mkv webm ogv avi wmv flv mpg mpeg mts m2ts",
    )
    for name in names.split()
)
RAW_SUFFIXES = frozenset({".raw", ".pcm"})
FULL_SCALE = 32768

# Of MPEG program streams, AC-3, WavPack, VOC and IRCAM. Raw samples could start so, but no archive does.
_OTHER_MARKS = re.compile(rb"\0\0\x01\xba|\x0b\x77|wvpk...\0|Creative Voice|\x64\xa3[\1-\4]\0", re.S)
_BLOCK = 1 << 16
_WAV_FORMAT = struct.Struct("<HHI6xH")  # the coding, channels, rate and bits of a sample
_WAV_PCM = (1, 0xFFFE)


def looks_like_audio(start: bytes) -> bool:
    return any(mark.match(start) for mark in (MARKS, MPEG_MARK, _OTHER_MARKS))


def is_sound_file(path: str) -> bool:
    if suffix_of(path) in SUFFIXES:
        return True
    with open(path, "rb") as stream:
        return looks_like_audio(stream.read(16))


@dataclass(frozen=True)
class Audio:
    """A recording that is read anew each time, unless it is `live`: raw samples from a pipe, which come once."""

    rate: int
    place: str
    read: Callable[[], Iterable[Samples]]  # yields [samples, channels]
    live: bool = False
    channels: int = 1
    claimed_seconds: float = 0.0  # its length, if a header gives it, which may be wrong

    def __post_init__(self) -> None:
        _check_rate(self.rate, self.place)

    @classmethod
    def of(cls, samples: ArrayLike, rate: int) -> "Audio":
        """Wrap [samples] or [samples, channels]: floats from -1 to 1, or integers that fill their type's range."""
        array = _floats(_checked(samples), "samples")
        return cls(rate, "samples", partial(_split, array), channels=array.shape[1])

    @classmethod
    def open(
        cls,
        file: str | os.PathLike[str] | bytes,
        place: str | None = None,
        start: float = 0.0,
        end: float | None = None,
        channel: int | None = None,
    ) -> "Audio":
        """Refer to a sound file, or the bytes of one, from `start` to `end` seconds. Channels are mixed by default."""
        from wfst_asr.io.sound_file import SoundFile

        place = place or ("audio" if isinstance(file, bytes) else str(file))
        sound = SoundFile(file, place)
        read, seconds = partial(_segment, sound, place, start, end), (end or sound.claimed_seconds) - start
        audio = cls(sound.rate, place, read, channels=sound.channels, claimed_seconds=seconds)
        if (start and start >= sound.claimed_seconds) or (end or 0) > sound.claimed_seconds + MAX_OVERSHOOT:
            for _ in audio.read():  # the header may be wrong; if it is right, this refuses the segment now
                pass
        return audio if channel is None else audio.channel(channel)

    @classmethod
    def raw(cls, path: str, rate: int) -> "Audio":
        """Refer to 16-bit little-endian mono samples; `-` is standard input. If they have a header, it is obeyed."""
        if path != "-" and not os.path.exists(path):
            raise FormatError(f"{path}: there is no such file; check the path")
        live = path == "-" or not os.path.isfile(path)
        with ExitStack() as stack:
            stream = stack.enter_context(reading(path))
            head, channels = stream.read(12), 1
            if live and head.startswith(b"RIFF") and head.endswith(b"WAVE"):
                head, form = _wav_header(stream, head)
                if form:
                    head, (channels, rate) = b"", form
            if MARKS.match(head):
                return cls.open(head + stream.read(), path)
            if not live:
                return cls(rate, path, partial(_raw_file, path))
            return cls(rate, path, partial(_raw, stack.pop_all(), stream, head, channels), True, channels)

    def channel(self, number: int) -> "Audio":
        """Return one of its channels, counted from 0."""
        if not 0 <= number < self.channels:
            raise FormatError(f"{self.place}: there is no channel {number}; choose from 0 to {self.channels - 1}")
        return replace(self, read=partial(_column, self.read, number), channels=1)

    def blocks(self, rate: int | None = None) -> Iterator[Samples]:
        """Yield the mean of the channels, at `rate`."""
        resampler = Resampler(self.rate, rate or self.rate)
        for block in self.read():
            yield resampler.accept(_mono(block))
        yield resampler.finish()

    def samples(self, rate: int | None = None) -> Samples:
        return np.concatenate(list(self.blocks(rate)))


class Resampler:
    """Changes the rate of a stream. The samples that come out do not depend on how it is cut into chunks."""

    def __init__(self, source: int, target: int) -> None:
        self._filter = None
        if source != target:
            import soxr

            _check_rate(source, "samples")
            self._filter = soxr.ResampleStream(source, target, 1)

    def accept(self, samples: Samples) -> Samples:
        return self._filter.resample_chunk(samples) if self._filter else samples

    def finish(self) -> Samples:
        nothing = np.zeros(0, np.float32)
        return self._filter.resample_chunk(nothing, last=True) if self._filter else nothing


def to_samples(samples: ArrayLike) -> Samples:
    """Return one channel of float32 from -1 to 1."""
    return _mono(_floats(_checked(samples), "samples"))


def _checked(samples: ArrayLike) -> NDArray[Any]:
    array = np.asarray(samples)
    shaped = array.ndim == 1 or (array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS)
    if not shaped or (array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32)):
        raise FormatError(
            f"samples: {array.dtype} of shape {array.shape} is not audio; give floats, int16 or int32, "
            "shaped [samples] or [samples, channels]"
        )
    return array[:, None] if array.ndim == 1 else array


def _floats(array: NDArray[Any], place: str) -> Samples:
    if array.dtype.kind != "f":
        limits = np.iinfo(array.dtype)
        floats = array.astype(np.float32) / np.float32(2.0 ** (limits.bits - 1))
        return floats if limits.min else floats - 1
    with np.errstate(over="ignore", invalid="ignore"):
        floats = array.astype(np.float32, copy=False)
    if not np.isfinite(floats).all():
        raise FormatError(f"{place}: a sample is NaN or infinite; make the recording again")
    return floats


def _mono(block: Samples) -> Samples:
    if block.shape[1] == 1:
        return np.ascontiguousarray(block[:, 0])
    return sum(block.T[1:], block[:, 0]) / block.shape[1]  # several times as fast as a mean along rows


def _check_rate(rate: int, place: str) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise FormatError(f"{place}: a sample rate of {rate} Hz is not from {MIN_RATE:,} to {MAX_RATE:,}; correct it")


def _split(samples: Samples) -> Iterator[Samples]:
    return (samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK))


def _column(read: Callable[[], Iterable[Samples]], number: int) -> Iterator[Samples]:
    return (block[:, number, None] for block in read())


def _segment(sound: "SoundFile", place: str, start: float, end: float | None) -> Iterator[Samples]:
    """Yield the samples from `start` to `end` seconds, in blocks."""
    first, last = round(start * sound.rate), math.inf if end is None else round(end * sound.rate)
    position, n_held = 0, 0
    held: list[NDArray[Any]] = []
    for frame in _alike(sound.frames(start), sound.rate, sound.channels, place):
        wanted = frame[max(0, first - position) : int(min(last - position, len(frame)))]
        for piece in _split(wanted) if len(wanted) > _BLOCK else [wanted] if len(wanted) else []:
            if held and (n_held >= _BLOCK or piece.dtype != held[0].dtype):
                yield _floats(np.concatenate(held), place)
                held, n_held = [], 0
            held.append(piece)
            n_held += len(piece)
        if (position := position + len(frame)) >= last:
            break
    length = position / sound.rate
    if (start and start >= length) or (end or 0) > length + MAX_OVERSHOOT:
        raise FormatError(f"{place}: the recording ends at {length:.2f} s, before {end or start} s; mend the segment")
    if held:
        yield _floats(np.concatenate(held), place)


def _alike(frames: Iterator["Frame"], rate: int, channels: int, place: str) -> Iterator[NDArray[Any]]:
    """Give the later parts of a joined file the rate and the channels of the first, by way of one channel."""
    for form, run in groupby(frames, lambda frame: (frame[0], frame[1].shape[1])):
        if form == (rate, channels):
            yield from (samples for _, samples in run)
            continue
        _check_rate(form[0], place)
        resampler = Resampler(form[0], rate)
        mixed = (resampler.accept(_mono(_floats(samples, place))) for _, samples in run)
        for block in chain(mixed, map(Resampler.finish, [resampler])):
            yield np.broadcast_to(block[:, None], (len(block), channels))


def _wav_header(stream: IO[bytes], head: bytes) -> tuple[bytes, tuple[int, int] | None]:
    """Read on to the samples. Return all that has been read and, if they are 16-bit PCM, their channels and rate."""
    form = None
    while len(chunk := stream.read(8)) == 8 and not chunk.startswith(b"data") and len(head) < _BLOCK:
        size = min(int.from_bytes(chunk[4:], "little"), _BLOCK)
        head += chunk + (body := stream.read(size + size % 2))
        if chunk.startswith(b"fmt ") and len(body) >= _WAV_FORMAT.size:
            coding, channels, rate, bits = _WAV_FORMAT.unpack_from(body)
            form = (channels, rate) if coding in _WAV_PCM and bits == 16 and channels else None
    return head + chunk, form if chunk.startswith(b"data") else None


def _raw_file(path: str) -> Iterator[Samples]:
    stack = ExitStack()
    return _raw(stack, stack.enter_context(reading(path)), b"", 1)


def _raw(closing: ExitStack, stream: Any, data: bytes, channels: int) -> Iterator[Samples]:
    size = 2 * channels
    with closing:
        while data := data + stream.read1(2 * _BLOCK):  # whatever has arrived, so that a live stream is not held up
            data += stream.read(-len(data) % size)
            yield _floats(np.frombuffer(data, "<i2", len(data) // size * channels).reshape(-1, channels), "samples")
            data = b""
