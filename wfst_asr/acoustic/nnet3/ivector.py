"""Kaldi's online i-vector extractor. native/ivector.c does the arithmetic."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.acoustic.dense_scorer import checked_features
from wfst_asr.acoustic.nnet3.cmvn import Cmvn, Stats
from wfst_asr.acoustic.nnet3.file import read_component, real
from wfst_asr.acoustic.nnet3.folder import CmvnConfig, IvectorConfig
from wfst_asr.acoustic.nnet3.layers import Floats, Layer, appended
from wfst_asr.acoustic.nnet3.network import Network, owned, save_network
from wfst_asr.acoustic.options import read_options, typed
from wfst_asr.acoustic.pipeline import MAX_CONTEXT, Speaker
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.kaldi_objects import KaldiReader, parse_matrix, read_matrix, reading_object
from wfst_asr.native import pointer

MAX_DIM = 1024  # of an i-vector, and of its features
MAX_GAUSSIANS = 16_384
MAX_NUMBERS = 1 << 27  # in the Gaussians' quadratic terms

State = tuple[Stats, Stats]  # what a speaker's earlier utterances leave: statistics for CMVN, and for the i-vector

_DEFAULTS = {
    "num-gselect": 5,
    "min-post": 0.025,
    "posterior-scale": 0.1,
    "max-count": 0.0,
    "max-remembered-frames": 1000.0,
    "online-cmvn-iextractor": False,
    # These change nothing: a chunk always takes the i-vector of all the frames so far.
    "ivector-period": 10,
    "use-most-recent-ivector": True,
    "greedy-ivector-extractor": False,
}


class IvectorExtractor:
    """`folder` is what `save_extractor` wrote."""

    def __init__(self, config: IvectorConfig, folder: Path, instructions: int) -> None:
        options = _options(config)
        self._ubm = Network(folder, 1, instructions)
        cmvn = CmvnConfig(config.files["cmvn-config"], config.files["global-cmvn-stats"])
        self._cmvn = Cmvn(cmvn, self._ubm.input_dim // 2)
        projections, precisions = (np.load(folder / f"{name}.npy", "r") for name in ("projections", "precisions"))
        self.dim = projections.shape[2]
        self._remembered, self._scale = options["max-remembered-frames"], options["posterior-scale"]
        self._arrays = pointer(projections), pointer(precisions)
        sizes = *projections.shape, options["num-gselect"]
        weights = options["min-post"], self._scale, options["max-count"], float(np.load(folder / "prior_offset.npy"))
        self._struct = ffi.new(
            "IvectorExtractor *", (self._cmvn.struct, self._ubm.struct, *sizes, *weights, *self._arrays)
        )

    def stream(self, state: State | None) -> tuple[Any, Stats]:
        """Return a C stream, and the statistics that it keeps up to date."""
        size = 1 + self.dim + self.dim * (self.dim + 1) // 2
        stats = np.array(state[1], np.float64) if state else np.zeros(size)
        if stats.shape != (size,):
            raise FormatError("the speaker is of another model; make it with this one")
        pointers = self._cmvn.speaker_pointer(state[0] if state else None), pointer(stats)
        return owned(lib.ivector_new(self._struct, *pointers), lib.ivector_free, self, pointers), stats

    def ivectors(self, chunks: Iterable[Floats], state: State | None = None) -> Floats:
        """Return the estimate after each chunk of features, and then after the utterance's end."""
        return self._follow(self.stream(state)[0], chunks)

    def adapted(self, state: State | None, features: Floats) -> State:
        """Return a speaker's state after one more utterance. Older ones fade, as Kaldi's max-remembered-frames says."""
        stream, stats = self.stream(state)
        self._follow(stream, [features])
        cmvn = Speaker.of([features]).stats + (state[0] if state else 0)
        kept = max(self._remembered, 1e-6)
        return cmvn / max(1, cmvn[0, -1] / kept), stats / max(1, stats[0] / (kept * self._scale))

    def _follow(self, stream: Any, chunks: Iterable[Floats]) -> Floats:
        def estimate() -> Floats:
            lib.ivector_estimate(stream, pointer(ivector := np.empty(self.dim, np.float32)))
            return ivector

        rows = []
        for chunk in chunks:
            frames = checked_features(chunk, self._cmvn.dim)
            lib.ivector_accept(stream, pointer(frames), len(frames))
            rows.append(estimate())
        lib.ivector_finish(stream)
        return np.array([*rows, estimate()])


def _options(config: IvectorConfig) -> dict[str, Any]:
    options = typed(config.options, _DEFAULTS, config.place)
    for name, low, high in (
        ("num-gselect", 1, lib.IVECTOR_MAX_SELECTED),
        ("min-post", 0, 0.5),
        ("posterior-scale", 1e-6, 1),
        ("max-count", 0, 1e9),
        ("max-remembered-frames", 0, 1e9),
    ):
        if not low <= options[name] <= high:
            raise FormatError(f"{config.place}: --{name} is {options[name]}; make it from {low:g} to {high:g}")
    return options


def save_extractor(folder: Path, config: IvectorConfig, input_dim: int, dim: int) -> None:
    """Work out all that does not depend on the speech, for a network that takes so many features and i-vectors."""
    with reading_object(config.files["ivector-extractor"]) as reader:
        means, inverse_covariances, prior_offset = _read_extractor(reader, dim)
        projections = inverse_covariances @ means
        rows, columns = np.tril_indices(dim)
        precisions = np.array([(m.T @ p)[rows, columns] for m, p in zip(means, projections, strict=True)], np.float32)
        if not ((abs(projections) < 1e30).all() and (abs(precisions) < 1e30).all()):
            raise reader.error("a number is NaN or far too large")
    n_gaussians, feature_dim = means.shape[:2]
    offsets, lda = _read_lda(config, input_dim, feature_dim)
    gaussians = _read_ubm(config.files["diag-ubm"], n_gaussians, feature_dim)
    gathers_normalised = _options(config)["online-cmvn-iextractor"]
    with reader.blamed():  # a network from [raw, normalised] frames to [log-likelihoods, the features to gather]
        source, width = Layer(lib.NNET_ZEROS, 2 * input_dim), len(offsets) * input_dim
        raw, normalised = (
            appended(map(frames.at, offsets)).affine(lda[:, :width], lda[:, width:].ravel())
            for frames in source.value.split(input_dim, input_dim)
        )
        likelihoods = appended([normalised, normalised * normalised]).affine(*gaussians)
        output = appended([likelihoods, normalised if gathers_normalised else raw]).layer()
        save_network(folder, source, output, subsampling=1, chunk=0, quantize=False)
    np.save(folder / "projections.npy", projections.astype(np.float32))
    np.save(folder / "precisions.npy", precisions)
    np.save(folder / "prior_offset.npy", prior_offset)


def _read_lda(config: IvectorConfig, input_dim: int, feature_dim: int) -> tuple[range, Floats]:
    """Return the offsets of the frames to splice, and their transform, which is affine if it has a column to spare."""
    conf = config.files["splice-config"]
    left, right = typed(read_options(conf), {"left-context": 4, "right-context": 4}, conf).values()
    if not (0 <= left <= MAX_CONTEXT and 0 <= right <= MAX_CONTEXT):
        raise FormatError(f"{conf}: splicing may reach 0 to {MAX_CONTEXT} frames each way; correct the options")
    width = (left + 1 + right) * input_dim
    lda = read_matrix(path := config.files["lda-matrix"]).astype(np.float32)
    if lda.shape not in ((feature_dim, width), (feature_dim, width + 1)) or not (abs(lda) < 1e15).all():
        raise FormatError(
            f"{path}: this does not take the {width} features of {conf.name} to the extractor's {feature_dim}; "
            "keep the files of one model together"
        )
    return range(-left, right + 1), lda


def _read_ubm(path: Path, n_gaussians: int, feature_dim: int) -> tuple[Floats, Floats]:
    """Return the weights and biases that take [features, their squares] to each Gaussian's log-likelihood."""
    with reading_object(path) as reader:
        ubm = read_component(reader, reader.expect("<DiagGMM>"))
    with reader.blamed():
        weights, scaled_means, inv_vars = ubm.vector("WEIGHTS"), ubm.matrix("MEANS_INVVARS"), ubm.matrix("INV_VARS")
    if not (scaled_means.shape == inv_vars.shape == (n_gaussians, feature_dim) and len(weights) == n_gaussians):
        raise reader.error("its Gaussians are not the extractor's", "keep the files of one model together")
    spread = np.log(2 * np.pi / inv_vars) + scaled_means**2 / inv_vars
    constants = np.log(weights).clip(-1e3) - spread.sum(axis=1, dtype=np.float64) / 2
    if not ((abs(constants) < 1e30).all() and (abs(inv_vars) < 1e15).all()):
        raise reader.error("a Gaussian has an impossible weight, mean or variance")
    return np.hstack([scaled_means, -inv_vars / 2]), constants.astype(np.float32)


def _read_extractor(reader: KaldiReader, dim: int) -> tuple[Stats, Stats, float]:
    """Return final.ie's [Gaussians, features, dim] projections, inverse covariances, and prior offset."""
    reader.expect("<IvectorExtractor>")
    reader.expect("<w>")
    if reader.array().size:
        raise UnsupportedError(f"{reader.place}: its weights depend on the i-vector; train one for online use")
    reader.expect("<w_vec>")
    reader.array()
    reader.expect("<M>")
    count = reader.count()
    if not (0 < count <= MAX_GAUSSIANS and dim <= MAX_DIM and count * dim * (dim + 1) // 2 <= MAX_NUMBERS):
        raise reader.error(f"{count:,} Gaussians with i-vectors of {dim} is past the limit", "use a smaller extractor")
    means = [reader.matrix() for _ in range(count)]
    if {matrix.shape for matrix in means} != {(size := len(means[0]), dim)} or size > MAX_DIM:
        raise reader.error(f"its i-vectors are not the network's, of {dim}", "keep the files of one model together")
    reader.expect("<SigmaInv>")
    triangles = [_read_triangle(reader, size) for _ in range(count)]
    rows, columns = np.tril_indices(size)
    inverse_covariances = np.zeros((count, size, size))
    inverse_covariances[:, rows, columns] = inverse_covariances[:, columns, rows] = triangles
    reader.expect("<IvectorOffset>")
    offset = struct.unpack("<xd", reader.raw(9))[0] if reader.binary else reader.token()
    reader.expect("</IvectorExtractor>")
    with reader.blamed():
        return np.array(means, np.float64), inverse_covariances, real(offset)


def _read_triangle(reader: KaldiReader, size: int) -> NDArray[Any]:
    count = size * (size + 1) // 2
    if reader.binary:
        dtype = np.dtype("<f8" if reader.expect("DP", "FP") == "DP" else "<f4")
        numbers = np.frombuffer(reader.raw(count * dtype.itemsize) if reader.count() == size else b"", dtype)
    else:
        numbers = parse_matrix(b" ".join(reader.bracketed().split()), reader.place).ravel()
    if len(numbers) != count:
        raise reader.error(f"a covariance is not of {size} features")
    return numbers
