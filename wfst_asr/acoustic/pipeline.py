"""From raw features to what the Gaussians see: CMVN, deltas or splicing and a transform, then a speaker's fMLLR."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.acoustic.options import format_options, read_options, typed
from wfst_asr.errors import FormatError
from wfst_asr.io.kaldi_objects import read_matrix
from wfst_asr.io.kaldi_writer import write_matrix

MAX_CONTEXT = 100  # frames on either side
RUNNING_WINDOW = 1000  # frames whose statistics normalise a stream
RUNNING_START = 100  # a stream's first frames wait for this many, since its first few are mostly silence

FILES = ("cmvn_opts", "delta_opts", "splice_opts", "final.mat")

_VARIANCE_FLOOR = 1e-20
Frames = NDArray[np.floating[Any]]


class Speaker(NamedTuple):
    """Kaldi's CMVN statistics, [[sums, count], [sums of squares, 0]], and an affine [dim, dim + 1] fMLLR transform."""

    stats: NDArray[np.float64]
    transform: Frames | None = None
    ivector: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None  # an online extractor's adaptation state

    @classmethod
    def of(cls, matrices: Iterable[Frames]) -> "Speaker":
        """Gather the statistics of raw features."""
        return cls(np.asarray(sum(_statistics(matrix) for matrix in matrices), np.float64))


def _statistics(matrix: Frames) -> NDArray[np.float64]:
    sums = np.einsum("td->d", matrix, dtype=np.float64), np.einsum("td,td->d", matrix, matrix, dtype=np.float64)
    return np.column_stack((sums, (len(matrix), 0)))


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    norm_means: bool = True
    norm_vars: bool = False
    deltas: tuple[int, int] | None = None  # order and window
    splice: tuple[int, int] | None = None  # frames to the left and right
    transform: Frames | None = None  # affine if it has a column to spare

    def __post_init__(self) -> None:
        if self.deltas and self.splice:
            raise FormatError("features have deltas or splicing, not both; drop one")
        if (
            not all(0 <= n <= MAX_CONTEXT for n in (*self.context, *(self.deltas or ())))
            or 0 in (self.deltas or ())[1:]
        ):
            raise FormatError(f"deltas and splicing may reach 0 to {MAX_CONTEXT} frames each way; correct the options")
        if self.norm_vars and not self.norm_means:
            raise FormatError("variances cannot be normalised without means; set --norm-means=true")
        if self.transform is not None and not (self.transform.size and np.isfinite(self.transform).all()):
            raise FormatError("the feature transform is empty or not finite; estimate or copy it again")

    @property
    def context(self) -> tuple[int, int]:
        return (self.deltas[0] * self.deltas[1],) * 2 if self.deltas else self.splice or (0, 0)

    def input_dim(self, output_dim: int) -> int:
        """Return the number of raw features from which this makes `output_dim`."""
        copies = self.deltas[0] + 1 if self.deltas else sum(self.context) + 1
        rows, columns = (output_dim, output_dim) if self.transform is None else self.transform.shape
        if rows != output_dim or columns < copies or columns % copies > (self.transform is not None):
            raise FormatError(
                f"{copies} blocks of features cannot fill the {columns} inputs and {rows} outputs that lead to "
                f"Gaussians of dimension {output_dim}; check splice_opts, delta_opts and final.mat"
            )
        return columns // copies

    def apply(self, raw: ArrayLike, speaker: Speaker | None = None) -> NDArray[np.float32]:
        """Process a whole utterance, normalised by its own statistics if it has no `speaker`."""
        raw = np.asarray(raw)
        return FeatureStream(self, speaker or Speaker.of([raw]), raw.shape[1]).accept(raw, last=True)

    @classmethod
    def load(cls, folder: Path) -> "FeaturePipeline":
        """Follow Kaldi's decoding scripts: splice if there is a final.mat, and add deltas if not."""

        def options(name: str, **defaults: Any) -> tuple[Any, ...]:
            defaults = {key.replace("_", "-"): value for key, value in defaults.items()}
            return tuple(typed(read_options(folder / name), defaults, folder / name).values())

        norms = options("cmvn_opts", norm_means=True, norm_vars=False)
        deltas = splice = transform = None
        if (folder / "final.mat").is_file():
            splice = options("splice_opts", left_context=4, right_context=4)
            transform = read_matrix(folder / "final.mat")
        else:
            deltas = options("delta_opts", delta_order=2, delta_window=2)
        try:
            return cls(norms[0], norms[1], deltas, splice, transform)
        except FormatError as error:
            raise FormatError(f"{folder}: {error}") from error

    def save(self, folder: Path, dim: int) -> None:
        """Write the files from which Kaldi and `load` make the same features of dimension `dim`."""
        cmvn = {"norm-means": self.norm_means, "norm-vars": self.norm_vars}
        (folder / "cmvn_opts").write_text(format_options(cmvn))
        if self.transform is None and not self.splice:
            order, window = self.deltas or (0, 2)
            (folder / "delta_opts").write_text(format_options({"delta-order": order, "delta-window": window}))
            return
        left, right = self.context
        (folder / "splice_opts").write_text(format_options({"left-context": left, "right-context": right}))
        matrix, shift = linear_map(self, self.input_dim(dim))
        write_matrix(folder / "final.mat", np.column_stack((matrix.T, shift)) if shift.any() else matrix.T)


@lru_cache(maxsize=16)
def linear_map(pipeline: FeaturePipeline, dim: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the matrix and shift that take a window of normalised frames, oldest first, to one output frame."""
    width = sum(pipeline.context) + 1
    if pipeline.transform is not None and not pipeline.deltas:
        return _affine(pipeline.transform, width * dim)
    taps = np.eye(width)
    if pipeline.deltas:
        order, window = pipeline.deltas
        slope = np.arange(-window, window + 1.0)
        filters = [taps[width // 2]]
        for _ in range(order):
            filters.append(np.convolve(filters[-1], slope / (slope @ slope), "same"))
        taps = np.array(filters)
    matrix = np.kron(taps.T, np.eye(dim))
    return _then(matrix, np.zeros(matrix.shape[1]), pipeline.transform)


def _then(matrix: NDArray[Any], shift: NDArray[Any], transform: Frames | None) -> tuple[NDArray[Any], NDArray[Any]]:
    if transform is None:
        return matrix, shift
    linear, offset = _affine(transform, len(shift))
    return matrix @ linear, shift @ linear + offset


def _affine(transform: Frames, size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if transform.shape[1] not in (size, size + 1):
        raise FormatError(f"a transform of shape {transform.shape} does not fit {size} features; use the model's own")
    return transform[:, :size].T.astype(np.float64), transform[:, size:].sum(axis=1, dtype=np.float64)


class FeatureStream:
    """Applies a pipeline chunk by chunk. With no `speaker`, the statistics are those of the recent past.

    The arithmetic is in double precision, so that the order of a sum does not show in the float32 result.
    """

    def __init__(self, pipeline: FeaturePipeline, speaker: Speaker | None, dim: int) -> None:
        self._pipeline = pipeline
        self._matrix, self._shift = _then(*linear_map(pipeline, dim), speaker.transform if speaker else None)
        self._running = _RunningMoments(dim) if speaker is None and pipeline.norm_means else None
        self._moments = np.zeros((2, dim))
        if speaker and pipeline.norm_means:
            if speaker.stats.shape != (2, dim + 1):
                raise FormatError(f"the speaker's statistics are not those of {dim} features; gather them again")
            self._moments = speaker.stats[:, :-1] / (speaker.stats[0, -1] or 1)
        self._window = np.zeros((0, dim))
        self._begun = False

    def accept(self, chunk: Frames, last: bool = False) -> NDArray[np.float32]:
        chunk, moments = self._running.accept(chunk, last) if self._running else (chunk, self._moments)
        means = moments[..., 0, :]
        frames = chunk - means
        if self._pipeline.norm_vars:
            frames /= np.sqrt(np.maximum(moments[..., 1, :] - means**2, _VARIANCE_FLOOR))
        left, right = self._pipeline.context
        before = self._window if self._begun else frames[:1].repeat(left, axis=0)
        self._begun |= len(frames) > 0
        frames = np.concatenate((before, frames))
        if last:
            frames = np.concatenate((frames, frames[-1:].repeat(right, axis=0)))
        count = max(0, len(frames) - left - right)
        self._window = frames[count:]
        if not count:
            return np.zeros((0, len(self._shift)), np.float32)
        windows = np.ndarray((count, len(self._matrix)), np.float64, frames, strides=frames.strides).copy()
        limit = np.finfo(np.float32).max
        return (windows @ self._matrix + self._shift).clip(-limit, limit).astype(np.float32)


class _RunningMoments:
    """Gives with each frame the mean and mean square of the `RUNNING_WINDOW` frames that end there."""

    def __init__(self, dim: int) -> None:
        self._totals = np.zeros((1, 2, dim))  # running sums, before each frame of the window and after the last
        self._waiting: Frames = np.zeros((0, dim))

    def accept(self, chunk: Frames, last: bool) -> tuple[Frames, NDArray[np.float64]]:
        frames, seen = np.concatenate((self._waiting, chunk)), len(self._totals)
        ready = len(frames) if last or seen + len(frames) > RUNNING_START else 0
        frames, self._waiting = frames[:ready], frames[ready:]
        steps = np.concatenate((self._totals[-1:], np.stack((frames, frames**2), axis=1)))
        totals = np.concatenate((self._totals[:-1], steps.cumsum(axis=0)))
        self._totals = totals[-RUNNING_WINDOW:]
        ends = np.maximum(np.arange(seen, len(totals)), min(RUNNING_START, len(totals) - 1))
        starts = np.maximum(ends - RUNNING_WINDOW, 0)
        return frames, (totals[ends] - totals[starts]) / (ends - starts)[:, None, None]
