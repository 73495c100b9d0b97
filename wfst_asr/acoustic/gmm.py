"""A diagonal Gaussian mixture for each pdf."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.acoustic.dense_scorer import MAX_DIM, DenseScorer
from wfst_asr.errors import FormatError
from wfst_asr.io.kaldi_objects import KaldiReader
from wfst_asr.io.kaldi_writer import KaldiWriter

MAX_MAGNITUDE = 1e12  # of a mean, a variance or its inverse


@dataclass(frozen=True, eq=False)
class DiagGmms:
    """Pdf `p` has the Gaussians `offsets[p]` to `offsets[p + 1]`. The arrays must not change once scoring begins."""

    offsets: NDArray[np.integer[Any]]
    weights: NDArray[np.floating[Any]]
    means: NDArray[np.floating[Any]]
    variances: NDArray[np.floating[Any]]

    def __post_init__(self) -> None:
        if not (
            self.means.ndim == 2
            and self.means.shape == self.variances.shape
            and self.offsets[0] == 0 < self.offsets[-1] == len(self.means) == len(self.weights)
            and (np.diff(self.offsets) > 0).all()
            and 0 < self.dim <= MAX_DIM
        ):
            raise FormatError(f"each mixture needs Gaussians, all of one size from 1 to {MAX_DIM}; train them again")
        if not (
            ((self.weights >= 0) & (self.weights < MAX_MAGNITUDE)).all()
            and np.add.reduceat(self.weights, self.offsets[:-1]).all()
            and (abs(self.means) < MAX_MAGNITUDE).all()
            and ((self.variances > 1 / MAX_MAGNITUDE) & (self.variances < MAX_MAGNITUDE)).all()
        ):
            raise FormatError("a Gaussian has an impossible weight, mean or variance; train or copy the model again")

    @property
    def n_pdfs(self) -> int:
        return len(self.offsets) - 1

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @cached_property
    def inv_vars(self) -> NDArray[np.float64]:
        return 1 / self.variances.astype(np.float64)

    @cached_property
    def means_invvars(self) -> NDArray[np.float64]:
        return self.means * self.inv_vars

    @cached_property
    def gconsts(self) -> NDArray[np.float64]:
        """Each Gaussian's weighted log density at the origin."""
        with np.errstate(divide="ignore"):
            spread = np.log(2 * np.pi / self.inv_vars) + self.means * self.means_invvars
            return np.log(self.weights) - spread.sum(axis=1) / 2

    @cached_property
    def scorer(self) -> DenseScorer:
        return DenseScorer(self.offsets, self.weights, self.means, self.variances)

    def scores(self, features: ArrayLike) -> NDArray[np.float32]:
        """Return the [frames, pdfs] log-likelihoods of [frames, dim] features."""
        return self.scorer(features)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.offsets, self.weights, self.means, self.variances)  # the scorer suits one processor

    @classmethod
    def read(cls, reader: KaldiReader) -> "DiagGmms":
        """Read what follows `<DIMENSION>`, the token that tells a GMM system from a network."""
        dim = reader.count()
        reader.expect("<NUMPDFS>")
        mixtures = [_read_mixture(reader, dim) for _ in range(reader.count())]
        if not mixtures:
            raise reader.error("the model has no mixtures")
        with reader.blamed():
            weights, scaled_means, inv_vars = (
                np.concatenate(part, dtype=float) for part in zip(*mixtures, strict=True)
            )
            offsets = np.cumsum([0, *(len(mixture[0]) for mixture in mixtures)])
            return cls(offsets, weights, scaled_means / inv_vars, 1 / inv_vars)

    def write(self, writer: KaldiWriter) -> None:
        writer.integer(self.dim)
        writer.token("<NUMPDFS>")
        writer.integer(self.n_pdfs)
        for mixture in map(slice, self.offsets[:-1], self.offsets[1:]):
            writer.token("<DiagGMM>")
            for name in ("gconsts", "weights", "means_invvars", "inv_vars"):
                writer.token(f"<{name.upper()}>")
                writer.array(getattr(self, name)[mixture])
            writer.token("</DiagGMM>")
            writer.line_end()


def _read_mixture(reader: KaldiReader, dim: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    reader.expect("<DiagGMM>")
    if reader.expect("<GCONSTS>", "<WEIGHTS>") == "<GCONSTS>":
        reader.vector()  # computed anew, as Kaldi does
        reader.expect("<WEIGHTS>")
    weights = reader.vector()
    reader.expect("<MEANS_INVVARS>")
    scaled_means = reader.matrix()
    reader.expect("<INV_VARS>")
    inv_vars = reader.matrix()
    reader.expect("</DiagGMM>")
    if not scaled_means.shape == inv_vars.shape == (len(weights), dim):
        raise reader.error(f"a mixture does not have {len(weights)} Gaussians of dimension {dim}")
    return weights, scaled_means, inv_vars
