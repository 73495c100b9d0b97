"""Lays layers out as the tables that the C reads, saves them, and maps them back into memory."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.acoustic.nnet3.layers import Floats, Layer
from wfst_asr.acoustic.nnet3.schedule import schedule
from wfst_asr.errors import FormatError
from wfst_asr.native import pointer

MAX_BYTES = 1 << 30  # of the weights, as they are laid out
MAX_STREAM_BYTES = 1 << 28  # of the frames that all layers keep

_PANEL = lib.NNET_PANEL


class Network:
    """A network that `save_network` wrote. `instructions` is one of `dense_scorer.instruction_sets()`."""

    def __init__(self, folder: Path, subsampling: int, instructions: int) -> None:
        layers, terms, numbers = (np.load(folder / f"{name}.npy", "r") for name in ("layers", "terms", "numbers"))
        self.input_dim, self.output_dim = int(layers[0]["dim"]), int(layers[-1]["dim"])
        self._arrays = pointer(layers, "NnetLayer"), pointer(terms, "NnetTerm"), pointer(numbers)
        self.struct = ffi.new("Nnet *", (instructions, len(layers), subsampling, *self._arrays))


def save_network(folder: Path, source: Layer, output: Layer, subsampling: int, chunk: int, quantize: bool) -> None:
    """Write the network from `source` to `output`, whose input will come in chunks of at most `chunk` frames."""
    timings = schedule(source, output, subsampling)
    timings[source].history += chunk + timings[output].delay - timings[source].first
    index = {layer: number for number, layer in enumerate(timings)}
    numbers, ring = _Numbers(), 0
    layers: list[dict[str, int]] = []
    terms: list[tuple[int, ...]] = []
    for layer, timing in timings.items():
        # The features' first column, their energy, would leave few bits for the others.
        quantized = quantize and all(term.source is not source for term in layer.inputs)
        gain = np.ones(layer.dim) if layer.gain is None else layer.gain
        shift = np.zeros(layer.dim) if layer.shift is None else layer.shift
        row = vars(layer) | asdict(timing)
        row |= {
            "depth": sum(term.width for term in layer.inputs),
            "inputs": len(terms),
            "addends": len(terms) + len(layer.inputs),
            "end": len(terms) + len(layer.terms),
            "gains": numbers.add(np.concatenate([gain, shift])),
            "weights": 0 if layer.weights is None else numbers.add_weights(layer, quantized),
            "quantized": quantized,
            "ring": ring,
            # A multiple of the subsampling, so that the rows of frames that are skipped are never touched.
            "ring_rows": _rounded_up(lib.NNET_STEP + timing.history, subsampling),
            "ring_stride": _rounded_up(layer.dim, _PANEL),
        }
        layers.append(row)
        for number, term in enumerate(layer.terms):
            scales = 0 if number < len(layer.inputs) else numbers.add(term.scale)
            terms.append((index[term.source], term.offset, term.column, term.width, term.target, scales))
        if 4 * (ring := ring + row["ring_rows"] * row["ring_stride"]) > MAX_STREAM_BYTES:
            raise FormatError(f"a stream would need over {MAX_STREAM_BYTES >> 20} MB; use a smaller network")
    fields = [name for name, _ in ffi.typeof("NnetLayer").fields]
    folder.mkdir(exist_ok=True)
    records = [tuple(row[name] for name in fields) for row in layers]
    np.save(folder / "layers.npy", np.array(records, [(name, np.int32) for name in fields]))
    np.save(folder / "terms.npy", np.array(terms, np.int32))
    np.save(folder / "numbers.npy", np.concatenate(numbers.parts))  # NumPy starts a file's data on a cache line


class _Numbers:
    def __init__(self) -> None:
        self.parts: list[Floats] = []
        self._size = 0

    def add(self, values: NDArray[Any]) -> int:
        """Return where the values will be."""
        return self._add_bits(_finite(values.astype(np.float32)))

    def _add_bits(self, values: Floats) -> int:
        start = self._size
        self.parts += [values.ravel(), np.zeros(-values.size % _PANEL, np.float32)]
        self._size += _rounded_up(values.size, _PANEL)
        if 4 * self._size > MAX_BYTES:
            raise FormatError(f"the network would need over {MAX_BYTES >> 20:,} MB; use a smaller one")
        return start

    def add_weights(self, layer: Layer, quantized: bool) -> int:
        assert layer.weights is not None and layer.bias is not None
        cells, scales = _finite(layer.weights), np.ones(len(layer.weights), np.float32)
        if quantized:
            norms = np.sqrt(np.einsum("oi,oi->o", cells, cells, dtype=np.float64))
            scales = np.maximum(norms / lib.NNET_WEIGHT_NORM, abs(cells).max(axis=1) / 32767).clip(1e-30)
            pairs = np.zeros((len(cells), _rounded_up(cells.shape[1], 2)), np.int16)
            pairs[:, : cells.shape[1]] = np.rint(cells / scales.astype(np.float32)[:, None])
            cells = pairs.view(np.float32)
        rows = np.zeros((_rounded_up(len(cells), _PANEL), cells.shape[1] + 2), np.float32)
        rows[: len(cells), :-2], rows[: len(cells), -2], rows[: len(cells), -1] = cells, scales, _finite(layer.bias)
        return self._add_bits(rows.reshape(-1, _PANEL, rows.shape[1]).transpose(0, 2, 1))


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise FormatError("a weight is too large for a float; train or copy the model again")
    return values


def _rounded_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def owned(stream: Any, free: Any, *used: object) -> Any:
    """Return a stream that the C has just made, which keeps alive what it `used` until it is dropped."""
    if stream == ffi.NULL:
        raise MemoryError
    return ffi.gc(stream, lambda stream, _=used: free(stream))
