"""One input to decode, as a reference that is read only when asked."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio

Matrix = NDArray[np.floating[Any]]
Source = Matrix | Audio


class Utterance(NamedTuple):
    """`load` gives a [frames, columns] matrix or audio, or raises FormatError for this utterance alone.

    An utterance can be pickled. It holds its data only if it came from a stream that cannot be read twice.
    """

    id: str
    place: str
    load: Callable[[], Source]
    speaker: str | None = None
    files: tuple[str, ...] = ()  # all that `load` may read, as absolute paths
    segment: tuple[str, float] | None = None  # the recording that it is cut from, and the second at which it starts

    @classmethod
    def unreadable(cls, id: str, place: str, message: str) -> "Utterance":
        return cls(id, place, partial(_refuse, message))

    @property
    def is_unreadable(self) -> bool:
        return getattr(self.load, "func", None) is _refuse

    def explain(self, error: Exception) -> str:
        """Return the message of an error that this utterance caused, starting with its place."""
        return str(error) if str(error).startswith(self.place) else f"{self.place}: {error}"


def _refuse(message: str) -> NoReturn:
    raise FormatError(message)


def as_matrix(array: NDArray[Any], place: str) -> Matrix:
    """Return `array` as aligned, row-major [frames, columns] of float32, or of float16 if it is that."""
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim != 2:
        found = f"a vector of {array.size} values" if array.ndim == 1 else f"an array of shape {array.shape}"
        raise FormatError(f"{place}: this is {found}, not a matrix; give one [frames, columns] matrix an utterance")
    if array.dtype.char in "ef" and array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array(array, np.float32, order="C")
