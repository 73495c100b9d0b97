"""Files of named arrays that training writes: safetensors, with a header that has a version and a checksum."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, replacing

Arrays = dict[str, NDArray[Any]]


def save_arrays(path: StrPath, kind: str, version: int, arrays: Arrays, **header: Any) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps({"version": version, "checksum": _checksum(arrays), **header})
    with replacing(path) as draft:
        draft.write_bytes(save(arrays, {kind: text}))


@contextmanager
def loading_arrays(path: StrPath, kind: str, version: int) -> Iterator[tuple[Arrays, dict[str, Any]]]:
    """Yield the arrays and the header. What the block finds wrong with them is blamed on the file."""
    open(path, "rb").close()  # safetensors would not say which file it cannot open
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[kind])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["version"] != version:
            raise ValueError(f"its version is {header['version']}, and this release reads {version}")
        if header["checksum"] != _checksum(arrays):
            raise ValueError("its checksum is wrong")
        yield arrays, header
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"{path}: this is not a whole {kind} file ({error}); train or copy it again") from error


def _checksum(arrays: Arrays) -> int:
    return zlib.crc32(b"".join(arrays[name].dtype.str.encode() + arrays[name].tobytes() for name in sorted(arrays)))
