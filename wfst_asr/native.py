"""Makes NumPy arrays, and hands them to the C extension."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi

_C_TYPES = {
    **{f"i{size}": f"int{8 * size}_t[]" for size in (1, 2, 4, 8)},
    **{f"u{size}": f"uint{8 * size}_t[]" for size in (1, 2, 4, 8)},
    "b1": "uint8_t[]",
    "f4": "float[]",
    "f8": "double[]",
}


def as_array(values: Any) -> NDArray[Any]:
    """Return any array as NumPy's, a torch tensor on a GPU included."""
    return np.asarray(values.detach().float().cpu() if hasattr(values, "detach") else values)


def pointer(array: NDArray[Any], struct: str | None = None) -> Any:
    """Return a C view of a contiguous array, typed by its dtype so that cffi refuses a mismatch.

    An array of records needs the name of its `struct`. The view keeps the array alive; a C field set from it does not.
    """
    return ffi.from_buffer(f"{struct}[]" if struct else _C_TYPES[array.dtype.str[1:]], array)
