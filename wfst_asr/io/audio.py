"""Sound from files, pipes or memory, read in blocks, as one channel at any rate."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError, warn
from wfst_asr.io.files import reading

Samples = NDArray[np.float32]

MIN_RATE, MAX_RATE = 1000, 1_000_000
MAX_CHANNELS = 64  # of an array; one with more is surely [channels, samples]
MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
SUFFIXES = frozenset(
    {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".caf", ".sph", ".w64", ".m4a", ".webm"}
)
RAW_SUFFIXES = frozenset({".raw", ".pcm"})
FULL_SCALE = 32768

_BLOCK = 1 << 16
_SIZES = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)\)", re.M)
_SPHERE_LENGTH = re.compile(rb"^sample_count -i (\d{1,18})$", re.M)
_SPHERE_HEADER = 1024
_UNKNOWN_SIZE = 0x7F000000  # what was written to a pipe claims no size, or one at least as large
_MAGIC = re.compile(rb"(RIFF|RF64)....WAVE|fLaC[\0\x80]|OggS\0|ID3[\2-\4]|\xff[\xe0-\xfb]|NIST_1A|FORM....AIF", re.S)


def looks_like_audio(start: bytes) -> bool:
    return bool(_MAGIC.match(start))


@dataclass(frozen=True)
class Audio:
    """A recording that is read anew each time, unless it is `live`: raw samples from a pipe, which come once."""

    rate: int
    place: str
    read: Callable[[], Iterable[Samples]]
    live: bool = False

    def __post_init__(self) -> None:
        _check_rate(self.rate, self.place)

    @classmethod
    def of(cls, samples: ArrayLike, rate: int) -> "Audio":
        """Wrap [samples] or [samples, channels]: floats from -1 to 1, or integers that fill their type's range."""
        return cls(rate, "samples", partial(_split, to_samples(samples)))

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
        place = place or ("audio" if isinstance(file, bytes) else str(file))
        with _sound(file, place) as sound:
            rate, length, channels = sound.samplerate, sound.frames, sound.channels
            if _is_cut(sound, file):
                _warn_of_cut(place, length / rate)
        if end is not None and (start >= length / rate or end > length / rate + MAX_OVERSHOOT):
            raise FormatError(f"{place}: the recording ends at {length / rate:.2f} s, before {end} s; mend the segment")
        if channel is not None and channel >= channels:
            raise FormatError(f"{place}: there is no channel {channel}; choose from 0 to {channels - 1}")
        last = length if end is None else min(length, round(end * rate))
        return cls(rate, place, partial(_decode, file, place, round(start * rate), last, channel))

    @classmethod
    def raw(cls, path: str, rate: int) -> "Audio":
        """Refer to headerless 16-bit little-endian mono samples; `-` is standard input."""
        if path != "-" and not os.path.exists(path):
            raise FormatError(f"{path}: there is no such file; check the path")
        return cls(rate, path, partial(_raw, path), live=path == "-" or not os.path.isfile(path))

    def blocks(self, rate: int | None = None) -> Iterator[Samples]:
        resampler = Resampler(self.rate, rate or self.rate)
        for block in self.read():
            yield resampler.accept(block)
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
    array = np.asarray(samples)
    shaped = array.ndim == 1 or (array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS)
    if not shaped or (array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32)):
        raise FormatError(
            f"samples: {array.dtype} of shape {array.shape} is not audio; give floats, int16 or int32, "
            "shaped [samples] or [samples, channels]"
        )
    return _mono(array, "samples")


def _mono(array: NDArray[Any], place: str) -> Samples:
    if array.dtype.kind == "i":
        array = array.astype(np.float32) / -np.iinfo(array.dtype).min
    elif not np.isfinite(array).all():
        raise FormatError(f"{place}: a sample is NaN or infinite; make the recording again")
    if array.ndim == 2:
        array = sum(array.T[1:], array[:, 0]) / array.shape[1]  # several times as fast as a mean along rows
    return np.ascontiguousarray(array, np.float32)


def _check_rate(rate: int, place: str) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise FormatError(f"{place}: a sample rate of {rate} Hz is not from {MIN_RATE:,} to {MAX_RATE:,}; correct it")


def _split(samples: Samples) -> Iterator[Samples]:
    return (samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK))


@contextmanager
def _sound(file: Any, place: str) -> Iterator[Any]:
    import soundfile

    try:
        if isinstance(file, bytes):
            file = io.BytesIO(file)
        else:
            open(file, "rb").close()  # libsndfile would say only "System error"
            file = os.fspath(file) if sys.platform == "win32" else os.fsencode(file)
        with soundfile.SoundFile(file) as sound:
            if sound.format == "RAW":  # libsndfile takes any bytes named .au for 8 kHz µ-law
                raise FormatError(f"{place}: the audio has no header; convert it to WAV, or copy it again")
            yield sound
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise FormatError(f"{place}: cannot decode the audio ({cause}); convert it to WAV, FLAC, MP3 or Ogg") from error
    except OSError as error:
        raise FormatError(f"{place}: cannot read {error.filename} ({error.strerror}); check the path") from error


def _is_cut(sound: Any, file: Any) -> bool:
    """libsndfile reads a file that lacks its end without complaint, and at most notes it in its log."""
    if sound.format == "NIST":
        with io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb") as stream:
            claimed = _SPHERE_LENGTH.search(stream.read(_SPHERE_HEADER))
        return bool(claimed and sound.frames < int(claimed[1]))
    sizes = _SIZES.search(log := sound.extra_info)
    return "File ended unexpectedly" in log or bool(sizes and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE)


def _warn_of_cut(place: str, seconds: float) -> None:
    warn(f"{place}: the file is cut short, after {seconds:.2f} s; copy it again to have the rest")


def _decode(file: Any, place: str, first: int, last: int, channel: int | None) -> Iterator[Samples]:
    with _sound(file, place) as sound:
        if first:
            sound.seek(first)
        sound.seekable = lambda: False  # or soundfile seeks after each read, which garbles MP3
        while first < last and len(block := sound.read(min(_BLOCK, last - first), "float32", always_2d=True)):
            first += len(block)
            yield _mono(block if channel is None else block[:, channel], place)
        if sound.format == "FLAC" and first < last < _UNKNOWN_SIZE:  # it was cut between two frames
            _warn_of_cut(place, first / sound.samplerate)


def _raw(path: str) -> Iterator[Samples]:
    stream: Any
    with reading(path) as stream:
        while data := stream.read1(2 * _BLOCK):  # whatever has arrived, so that a live stream is not held up
            data += stream.read(len(data) % 2)
            yield to_samples(np.frombuffer(data, "<i2", len(data) // 2))
