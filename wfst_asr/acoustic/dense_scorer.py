"""Lays Gaussian mixtures out for the C kernel; native/api.h describes the layout."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.hmm.mixtures import Mixtures
from wfst_asr.hmm.probabilities import log
from wfst_asr.native import pointer

MAX_DIM: int = lib.GMM_MAX_DIM
# Rounding to int16 costs a Gaussian about 1e-4 nats for each unit of its weights' norm. Sharper ones stay floats.
MAX_QUANTIZED_NORM = 200.0

_MAX_PRECISION = 1e10  # in standard scores; sharper than float32 features can tell, and sums would overflow
_NEVER = -1e30  # the log2 density of a Gaussian that only fills a lane
_WORK_PER_CALL = 1 << 28  # products; Ctrl-C is seen between calls


def instruction_sets() -> dict[str, int]:
    """Return the kernels that this processor runs, the fastest last."""
    names = ("portable", "avx2", "avx512", "avx512_vnni")[: lib.gmm_best_instructions() + 1]
    return {name: getattr(lib, f"GMM_{name.upper()}") for name in names}


class DenseScorer:
    """Called with [frames, dim] features, gives [frames, pdfs] log-likelihoods. Threads may share it."""

    def __init__(self, mixtures: Mixtures, instructions: str | None = None) -> None:
        means, variances = mixtures.gaussians.means, mixtures.gaussians.variances
        self._instructions = instruction_sets()[instructions] if instructions else lib.gmm_best_instructions()
        self._n_pdfs, self._dim = mixtures.n_states, mixtures.dim
        self._step = max(1, _WORK_PER_CALL // (means.size * lib.GMM_BLOCK_FRAMES)) * lib.GMM_BLOCK_FRAMES
        # Standard scores keep the terms of a product alike in size, and its rounding error small.
        self._center = means.mean(axis=0).astype(np.float32)
        self._gain = ((means.var(axis=0) + variances.mean(axis=0)) ** -0.5).astype(np.float32)
        means = (means - self._center) * self._gain
        precisions = np.minimum(1 / (variances * self._gain.astype(np.float64) ** 2), _MAX_PRECISION)
        peaks = log(mixtures.weights) + mixtures.gaussians.log_peaks
        terms = np.stack((means * precisions, -precisions / 2), axis=2).reshape(len(means), -1)
        at_mean = np.stack((means, means**2 - 1), axis=2).reshape(terms.shape)
        norms = np.linalg.norm(terms, axis=1)
        blunt = (norms <= MAX_QUANTIZED_NORM) & (self._instructions != lib.GMM_PORTABLE)
        scales = np.maximum(norms / lib.GMM_GAUSSIAN_NORM, abs(terms).max(axis=1) / np.iinfo(np.int16).max)
        self._banks: list[tuple[Any, dict[str, Any]]] = []
        for chosen, cells, units in (
            (blunt, np.rint(terms[blunt] / scales[blunt, None]).astype(np.int16), scales[blunt]),
            (~blunt, terms[~blunt].astype(np.float32), np.ones((~blunt).sum())),
        ):
            if len(cells):
                # The offset comes from the rounded weights, so that each Gaussian's peak keeps its exact height.
                heights = np.maximum(peaks[chosen] - units * np.einsum("gd,gd->g", cells, at_mean[chosen]), _NEVER)
                tails = (np.column_stack((units, heights)) / np.log(2)).astype(np.float32)
                self._add_bank(np.bincount(mixtures.state[chosen], minlength=self._n_pdfs), cells, tails)

    def _add_bank(self, counts: NDArray[Any], cells: NDArray[Any], tails: NDArray[np.float32]) -> None:
        """Lay out `counts[pdf]` Gaussians for each pdf. The first bank fills every column, and a second adds."""
        adds, lanes = bool(self._banks), lib.gmm_lanes(self._instructions)
        # Mixtures of like size share a group, so few lanes idle. Copies of the smallest fill the first.
        pdfs = np.argsort(counts, kind="stable")
        pdfs = pdfs[counts[pdfs] >= adds]
        pdfs = np.pad(pdfs, (-len(pdfs) % lanes, 0), mode="edge").reshape(-1, lanes)
        sizes = counts[pdfs[:, -1]].clip(min=1)
        owners = np.repeat(pdfs, sizes, axis=0)
        ranks = np.concatenate([np.arange(size) for size in sizes])[:, None]
        gaussians = np.where(ranks < counts[owners], (counts.cumsum() - counts)[owners] + ranks, -1)
        table = np.column_stack((cells.view(np.uint32), tails.view(np.uint32)))
        filler = np.array([0] * (table.shape[1] - 1) + [_NEVER], np.float32).view(np.uint32)
        rows = _aligned(np.vstack((table, filler))[gaussians].transpose(0, 2, 1)).view(np.float32)

        arrays = {"center": self._center, "gain": self._gain, "rows": rows}
        arrays |= {"sizes": sizes.astype(np.int32), "pdfs": pdfs.astype(np.int32)}
        fields = {name: pointer(array) for name, array in arrays.items()}
        fields |= {"instructions": self._instructions, "quantized": cells.dtype == np.int16, "adds": adds}
        bank = ffi.new("GmmBank *", fields | {"dim": self._dim, "n_groups": len(sizes)})
        self._banks.append((bank, fields))  # the fields keep the arrays alive

    def __call__(self, features: ArrayLike) -> NDArray[np.float32]:
        features = checked_features(features, self._dim)
        scores = np.empty((len(features), self._n_pdfs), np.float32)
        for start in range(0, len(features), self._step):
            block, out = features[start : start + self._step], scores[start : start + self._step]
            for bank, _ in self._banks:
                if not lib.gmm_score(bank, pointer(block), len(block), pointer(out), self._n_pdfs):
                    raise MemoryError
        return scores


def checked_features(features: ArrayLike, dim: int) -> NDArray[np.float32]:
    """Return finite, row-major float32 of shape [frames, dim], or say why not."""
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(features, np.float32)
    if array.ndim == 2 and not len(array):
        return array.reshape(0, dim)
    if array.ndim != 2 or array.shape[1] != dim:
        raise FormatError(
            f"the features have shape {array.shape} but the model takes [frames, {dim}]; "
            "give it audio, or features as its front end makes them"
        )
    if not np.isfinite(array).all():
        raise FormatError("a feature is NaN or infinite; compute the features again")
    return array


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    space = np.empty(array.nbytes + 64, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, space, -space.ctypes.data % 64)
    copy[...] = array
    return copy
