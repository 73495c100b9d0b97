"""Writes Kaldi's serialisation, binary and text."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.io.files import StrPath, writing
from wfst_asr.io.kaldi_objects import BINARY


class KaldiWriter:
    """Writes objects in the forms that `KaldiReader`'s methods of the same names read."""

    def __init__(self, stream: Any, binary: bool = True) -> None:
        self.write = stream.write
        self.binary = binary

    def begin(self) -> None:
        self.write(BINARY if self.binary else b"")

    def token(self, *tokens: object) -> None:
        self.write("".join(f"{token} " for token in tokens).encode())

    def line_end(self) -> None:
        self.write(b"" if self.binary else b"\n")

    def _number(self, code: str, value: float, tag: int = 4) -> None:
        self.write(struct.pack(f"<b{code}", tag, value) if self.binary else f"{value:.10g} ".encode())

    def integer(self, *values: int) -> None:
        for value in values:
            self._number("i", value)

    def unsigned(self, value: int) -> None:
        self._number("I", value, -4)

    def real(self, value: float) -> None:
        self._number("f", value)

    def integer_list(self, values: Iterable[int]) -> None:
        array = np.fromiter(values, "<i4")
        if self.binary:
            self.integer(len(array))
            self.write(array.tobytes())
        else:
            self.token("[", *array.tolist(), "]")

    def array(self, values: ArrayLike) -> None:
        """Write a vector or a matrix in single precision."""
        array = np.asarray(values, "<f4")
        if not array.size:
            array = array.reshape((0,) * array.ndim)  # Kaldi has no matrix with just one size zero
        if self.binary:
            self.token("FM" if array.ndim == 2 else "FV")
            self.integer(*array.shape)
            self.write(array.tobytes())
        else:
            rows = (" ".join(map("{:.9g}".format, row)) for row in np.atleast_2d(array).tolist())
            start = "\n  " if array.ndim == 2 else " "
            self.write(f" [{''.join(start + row for row in rows)} ]\n".encode())


@contextmanager
def writing_object(path: StrPath, binary: bool = True) -> Iterator[KaldiWriter]:
    with writing(path) as stream:
        writer = KaldiWriter(stream, binary)
        writer.begin()
        yield writer


def write_matrix(path: StrPath, matrix: ArrayLike, binary: bool = True) -> None:
    with writing_object(path, binary) as writer:
        writer.array(matrix)
