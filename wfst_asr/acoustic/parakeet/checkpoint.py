"""Reads a network's tensors from safetensors files, one at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx  # noqa: F401  (its import teaches NumPy bfloat16)
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from wfst_asr.errors import FormatError

Floats = NDArray[np.float32]


class Checkpoint:
    """`progress` is told the share of the tensors that has been read."""

    def __init__(self, name: str, files: Sequence[Path], progress: Callable[[float], None]) -> None:
        self._name, self._progress = name, progress
        self._files = {key: path for path in files for key in _open(path).keys()}  # noqa: SIM118
        self._n_read = 0

    def tensor(self, key: str, *shape: int) -> Floats:
        """Return a tensor of this shape, but for dimensions of size 1, which 1×1 convolutions have."""
        if key not in self._files:
            raise FormatError(f"{self._name}: it has no weights for {key}; save or fetch it again")
        # The file is mapped, so keeping it open would hold all that has been read in memory.
        tensor = _open(self._files[key]).get_tensor(key).astype(np.float32, copy=False)
        if tensor.squeeze().shape != tuple(size for size in shape if size != 1):
            raise FormatError(
                f"{self._files[key]}: {key} has the shape {tensor.shape}, and config.json calls for {shape}; "
                "keep the files of one model together"
            )
        if not np.isfinite(tensor).all():
            raise FormatError(f"{self._files[key]}: {key} holds NaN or infinity; save or fetch it again")
        self._n_read += 1
        self._progress(self._n_read / len(self._files))
        return tensor.reshape(shape)

    def layer(self, key: str, *shape: int, biased: bool = True) -> tuple[Floats, Floats]:
        """Return a layer's weight, and its bias or zeros."""
        bias = self.tensor(f"{key}.bias", shape[0]) if biased else np.zeros(shape[0], np.float32)
        return self.tensor(f"{key}.weight", *shape), bias


def _open(path: Path) -> safe_open:
    try:
        return safe_open(path, "numpy")
    except SafetensorError as error:
        raise FormatError(f"{path}: this is not a whole safetensors file ({error}); save or fetch it again") from error
