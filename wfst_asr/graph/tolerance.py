"""How far speech may be from a grammar's sentence, and still be taken for it."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError

_NAME = "tolerance"


class Tolerance(NamedTuple):
    """The excess at which the mismatch is 1, in nats a step: a letter of a CTC model, or a frame of an HMM.

    Excess is what a path's scores cost above each frame's best.
    """

    local: float  # in any stretch of an utterance,
    slack: float  # which counts as this many steps longer than it is, so that one slip is forgiven
    overall: float  # in all of a sentence's words
    spotted: float  # in all of a spotted phrase, which has far more chances to fit by accident

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {_NAME: np.array(self, np.float64)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]], path: str) -> Self:
        values = arrays.get(_NAME, np.empty(0))
        if values.shape != (len(cls._fields),) or values.dtype != np.float64 or not (values > 0).all():
            raise FormatError(f"{path}: the grammar's tolerance is damaged; compile the graph again")
        return cls(*values.tolist())
