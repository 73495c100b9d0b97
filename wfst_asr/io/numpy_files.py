"""Reads .npy and .npz files of floats. Nothing is unpickled.

`numpy.load` takes longer over an utterance than the search does, so the headers are read here, and libdeflate
unpacks the data.
"""

import math
import re
import struct
from collections.abc import Iterator
from functools import partial
from os.path import abspath

import deflate
import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose
from wfst_asr.io.utterance import Matrix, Utterance, as_matrix, cannot_open
from wfst_asr.io.zip_directory import read_directory

MAX_EXPANSION = 1100  # deflate cannot shrink data by more

_START = re.compile(rb"\x93NUMPY(?:\x01\0(..)|[\x02\x03]\0(....))", re.S)
_HEADER = re.compile(
    rb"""(?=.*?descr['"]: *['"]?([^'",]*))(?=.*?fortran_order['"]: *(T?))(?=.*?shape['"]: *\(([\d, ]{0,200})\))"""
)
_FLOATS = {f"{order}f{size}".encode(): np.dtype(f"{order}f{size}") for order in "<>" for size in (2, 4, 8)}
_STORED, _DEFLATED = 0, 8
_LOCAL_HEADER = struct.Struct("<26xHH")


def load_npy(path: str, place: str) -> Matrix:
    try:
        with open(path, "rb", buffering=0) as stream:
            return parse_npy(stream.read(), place)
    except OSError as error:
        raise FormatError(cannot_open(place, error)) from error


def parse_npy(data: bytes | bytearray, place: str) -> Matrix:
    start = _START.match(data)
    offset = start.end() + int.from_bytes(start[1] or start[2], "little") if start else 0
    if not start or not (header := _HEADER.match(data, start.end(), offset)):
        raise FormatError(f"{place}: this is not a NumPy array; write it with numpy.save or numpy.savez")
    if (dtype := _FLOATS.get(header[1])) is None:
        found = "Python objects" if b"O" in header[1] else f"values of type {header[1][:20].decode('latin-1')!r}"
        raise FormatError(f"{place}: the array holds {found}; save float16, float32 or float64, an array an utterance")
    shape = tuple(map(int, header[3].replace(b",", b" ").split()))
    if len(data) - offset != math.prod(shape) * dtype.itemsize or len(shape) > 8 or max(shape, default=0) >> 31:
        raise FormatError(f"{place}: the data is truncated or does not have the shape {shape}; write the file again")
    return as_matrix(np.ndarray(shape, dtype, data, offset, order="F" if header[2] else "C"), place)


def read_npz(path: str) -> Iterator[Utterance]:
    """Yield an utterance for each array, in the file's order."""
    files = (abspath(path),)
    with open(path, "rb") as stream:
        try:
            for name, *stored in read_directory(stream):
                name = compose(name.removesuffix(".npy"))
                place = f"{path}:{name}"
                load = partial(_load_member, files[0], place, *stored)
                yield Utterance("_".join(name.split()) or "_", place, load, None, files)
        except (struct.error, ValueError) as error:
            raise FormatError(f"{path}: not a whole .npz file ({error}); copy or write it again") from error


def _load_member(path: str, place: str, offset: int, size: int, method: int, full_size: int, checksum: int) -> Matrix:
    if method not in (_STORED, _DEFLATED):
        raise FormatError(f"{place}: unknown compression; write the file with numpy.savez or numpy.savez_compressed")
    try:
        with open(path, "rb", buffering=512) as stream:
            if not 0 <= offset <= stream.seek(0, 2) - size or full_size > MAX_EXPANSION * size:
                raise ValueError("impossible sizes")
            stream.seek(offset)
            stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), 1)
            data: bytes | bytearray = stream.read(size)
        if method == _DEFLATED:
            data = deflate.deflate_decompress(data, full_size)
        if deflate.crc32(data) != checksum:
            raise ValueError("wrong checksum")
    except OSError as error:
        raise FormatError(cannot_open(place, error)) from error
    except (deflate.DeflateError, struct.error, ValueError) as error:
        raise FormatError(f"{place}: the array is damaged ({error}); copy or write the file again") from error
    return parse_npy(data, place)
