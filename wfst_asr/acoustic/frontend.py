"""Kaldi's MFCC and filterbank features: their options, their tables, and framing. native/frontend.c does the rest.

kaldi-native-fbank gives the same numbers at 1,100 times real time, as it hands Python one frame a call. That is about
as long as all the rest of a decode with a small Vosk model.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.acoustic.base import drain, joined
from wfst_asr.acoustic.options import format_options, read_options, typed
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import FULL_SCALE, MAX_RATE, MIN_RATE, Audio, Samples
from wfst_asr.native import pointer

MAX_WINDOW = 1 << 14  # samples
MAX_MEL_BINS = 1024

_COMMON = {
    "sample-frequency": 16000.0,
    "frame-length": 25.0,
    "frame-shift": 10.0,
    "snip-edges": True,
    "dither": 1.0,
    "remove-dc-offset": True,
    "preemphasis-coefficient": 0.97,
    "window-type": "povey",
    "blackman-coeff": 0.42,
    "round-to-power-of-two": True,
    "num-mel-bins": 23,
    "low-freq": 20.0,
    "high-freq": 0.0,
    "raw-energy": True,
    "energy-floor": 0.0,
    "htk-compat": False,
    # These change nothing: audio is always resampled, and frequencies are never warped.
    "allow-downsample": False,
    "allow-upsample": False,
    "vtln-low": 100.0,
    "vtln-high": -500.0,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "mfcc": _COMMON | {"use-energy": True, "num-ceps": 13, "cepstral-lifter": 22.0},
    "fbank": _COMMON | {"use-energy": False, "use-log-fbank": True, "use-power": True},
}
_EPSILON = float(np.finfo(np.float32).eps)


class FrontEnd:
    """`options` are those of Kaldi's compute-mfcc-feats or compute-fbank-feats, without their dashes."""

    def __init__(self, kind: str = "mfcc", options: Mapping[str, object] | None = None, place: object = None) -> None:
        self.kind, self.options, self._place = kind, dict(options or {}), place or kind
        self._settings = settings = typed(self.options, DEFAULTS[kind], self._place)
        self.sample_rate = int(settings["sample-frequency"])
        self._require(MIN_RATE <= self.sample_rate <= MAX_RATE, "sample-frequency", f"from {MIN_RATE} to {MAX_RATE}")
        length, shift = (self.sample_rate * 0.001 * settings[name] for name in ("frame-length", "frame-shift"))
        self._require(2 <= length <= MAX_WINDOW, "frame-length", f"from 2 to {MAX_WINDOW} samples")
        self._require(1 <= shift <= length, "frame-shift", "from one sample to the frame's length")
        self._require(0 <= settings["preemphasis-coefficient"] <= 1, "preemphasis-coefficient", "from 0 to 1")
        self._require(0 <= settings["dither"] <= FULL_SCALE, "dither", f"from 0 to {FULL_SCALE}")
        self.length, self.hop = int(length), int(shift)
        self.frame_shift = self.hop / self.sample_rate
        self._padded = 1 << (self.length - 1).bit_length() if settings["round-to-power-of-two"] else self.length
        self._window = self._make_window()
        self._mel = self._make_mel()
        self._cosines = self._make_cosines() if kind == "mfcc" else np.zeros((0, 0))
        self.dim = settings["num-ceps"] if kind == "mfcc" else settings["num-mel-bins"] + settings["use-energy"]

    @classmethod
    def load(cls, path: Path) -> "FrontEnd":
        """Read a Kaldi conf file: of a filterbank if its name has `fbank`, otherwise of MFCCs."""
        path.stat()
        return cls("fbank" if "fbank" in path.name else "mfcc", read_options(path), path)

    def save(self, folder: Path) -> None:
        (folder / f"{self.kind}.conf").write_text(format_options(self.options, "\n"))

    def blocks(self, audio: Audio) -> Iterator[NDArray[np.float32]]:
        return drain(self.stream(), audio.blocks(self.sample_rate))

    def features(self, audio: Audio) -> NDArray[np.float32]:
        return joined(self.blocks(audio))

    def stream(self) -> "_Framer":
        """Begin a stream of samples at `sample_rate`."""
        return _Framer(self, self._settings["dither"], self._settings["snip-edges"])

    def _require(self, holds: bool, option: str, allowed: str) -> None:
        if not holds:
            raise FormatError(f"{self._place}: --{option} is {self._settings[option]}; make it {allowed}")

    def _make_window(self) -> NDArray[np.float64]:
        angles, weight = np.linspace(0, 2 * np.pi, self.length), self._settings["blackman-coeff"]
        windows = {
            "povey": np.hanning(self.length) ** 0.85,
            "hanning": np.hanning(self.length),
            "hamming": np.hamming(self.length),
            "sine": np.sin(angles / 2),
            "rectangular": np.ones(self.length),
            "blackman": weight - np.cos(angles) / 2 + (0.5 - weight) * np.cos(2 * angles),
        }
        self._require(self._settings["window-type"] in windows, "window-type", f"one of {', '.join(windows)}")
        return windows[self._settings["window-type"]]

    def _make_mel(self) -> NDArray[np.float64]:
        """Return [bins, frequencies]: triangles that are evenly spaced on the mel scale."""
        count, low, high = (self._settings[name] for name in ("num-mel-bins", "low-freq", "high-freq"))
        nyquist = self.sample_rate / 2
        high += nyquist * (high <= 0)
        self._require(0 < high <= nyquist, "high-freq", f"within {nyquist:g} of 0")
        self._require(0 <= low < high, "low-freq", f"from 0 to below {high:g}")
        self._require(3 <= count <= MAX_MEL_BINS, "num-mel-bins", f"from 3 to {MAX_MEL_BINS}")
        edges, step = np.linspace(np.log1p(low / 700), np.log1p(high / 700), count + 2, retstep=True)
        pitches = np.log1p(np.arange(self._padded // 2) * self.sample_rate / self._padded / 700)
        triangles = np.maximum(0, 1 - abs(pitches[:, None] - edges[1:-1]) / step)
        self._require(bool(triangles.any(axis=0).all()), "num-mel-bins", "smaller, so that no bin is empty")
        return triangles.T

    def _make_cosines(self) -> NDArray[np.float64]:
        """Return the [cepstra, bins] orthonormal cosine transform, liftered."""
        bins, count, lifter = (self._settings[name] for name in ("num-mel-bins", "num-ceps", "cepstral-lifter"))
        self._require(1 <= count <= bins, "num-ceps", f"from 1 to {bins}")
        orders = np.arange(count)
        cosines = np.sqrt(2 / bins) * np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, orders))
        cosines[:, 0] /= 1 if self._settings["htk-compat"] else np.sqrt(2)
        cosines *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter) if lifter else 1
        return np.roll(cosines.T, -self._settings["htk-compat"], axis=0)

    @cached_property
    def _native(self) -> tuple[Any, object]:
        """The C struct, and the tables that it points to."""
        settings, used = self._settings, self._mel > 0
        firsts = used.argmax(axis=1)
        circle = np.exp(-2j * np.pi * np.arange(self._padded) / self._padded).view(np.float64)
        floats = {"window": self._window, "circle": circle, "bin_weights": self._mel[used], "cosines": self._cosines}
        tables = {name: pointer(np.ascontiguousarray(table, np.float32)) for name, table in floats.items()}
        tables["bin_ranges"] = pointer(np.column_stack((firsts, firsts + used.sum(axis=1))).astype(np.int32))
        energy_column = (self.dim - 1) * settings["htk-compat"] if settings["use-energy"] else -1
        fields = {
            "length": self.length,
            "hop": self.hop,
            "padded": self._padded,
            "n_bins": len(self._mel),
            "n_cepstra": len(self._cosines),
            "dim": self.dim,
            "first_column": self.kind == "fbank" and energy_column == 0,
            "energy_column": energy_column,
            "remove_offset": settings["remove-dc-offset"],
            "raw_energy": settings["raw-energy"],
            "use_power": settings.get("use-power", True),
            "use_log": settings.get("use-log-fbank", True),
            "preemphasis": settings["preemphasis-coefficient"],
            "energy_floor": max(_EPSILON, settings["energy-floor"]),
        }
        return ffi.new("MelFrontEnd *", fields | tables), tables

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def compute(self, signal: Samples, count: int) -> NDArray[np.float32]:
        """Return the features of the first `count` frames of samples that have been scaled."""
        assert len(signal) >= (count - 1) * self.hop + self.length
        features = np.empty((count, self.dim), np.float32)
        if not lib.mel_features(self._native[0], pointer(signal), count, pointer(features)):
            raise MemoryError
        return features


class _Framer:
    """Cuts samples into overlapping frames. Unless edges are snipped, the signal is mirrored at both ends."""

    def __init__(self, front_end: FrontEnd, dither: float, snip_edges: bool) -> None:
        self._front_end, self._dither, self._snip = front_end, dither, snip_edges
        self._samples = np.zeros(0, np.float32)
        self._origin = 0  # the place in the signal of the first sample that is held
        self._done = 0

    def accept(self, chunk: Samples) -> NDArray[np.float32]:
        held, chunk = len(self._samples), np.ascontiguousarray(chunk, np.float32)
        samples = np.empty(held + len(chunk), np.float32)
        samples[:held], self._samples = self._samples, samples
        lib.scale_samples(pointer(chunk), len(chunk), self._origin + held, self._dither, pointer(samples[held:]))
        room = self._origin + len(self._samples) - self._start(0) - self._front_end.length
        return self._emit(room // self._front_end.hop + 1)

    def finish(self) -> NDArray[np.float32]:
        hop = self._front_end.hop
        return self._emit(0 if self._snip else (self._origin + len(self._samples) + hop // 2) // hop)

    def _start(self, frame: int) -> int:
        hop = self._front_end.hop
        return frame * hop + (0 if self._snip else hop // 2 - self._front_end.length // 2)

    def _emit(self, end: int) -> NDArray[np.float32]:
        front, first = self._front_end, self._done
        if end <= first:
            return np.zeros((0, front.dim), np.float32)
        begin, stop = self._start(first) - self._origin, self._start(end - 1) + front.length - self._origin
        margins = max(0, -begin), max(0, stop - len(self._samples))
        signal = np.pad(self._samples, margins, "symmetric") if any(margins) else self._samples
        spent = max(0, self._start(end - 1) - self._origin)
        self._samples, self._origin, self._done = self._samples[spent:], self._origin + spent, end
        return front.compute(signal[max(0, begin) :], end - first)
