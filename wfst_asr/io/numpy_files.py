"""Reads .npy and .npz files of floats. Nothing is unpickled."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from functools import lru_cache, partial
from os.path import abspath
from typing import Any

import deflate
import numpy as np
from numpy.lib import format as npy

from wfst_asr.errors import FormatError
from wfst_asr.io.files import cannot_open
from wfst_asr.io.text import compose
from wfst_asr.io.utterance import Matrix, Utterance, as_matrix

MAX_EXPANSION = 1100  # deflate cannot shrink data by more

_STORED, _DEFLATED = 0, 8
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends in the sizes of the name and the extra field, which follow it


def load_npy(path: str, place: str) -> Matrix:
    try:
        with open(path, "rb", buffering=0) as stream:
            return parse_npy(stream.read(), place)
    except OSError as error:
        raise FormatError(cannot_open(place, error)) from error


def parse_npy(data: bytes | bytearray, place: str) -> Matrix:
    offset = data.find(b"\n", 10) + 1  # the header is one line, after its version and size
    try:
        shape, fortran_order, dtype = _header(bytes(data[:offset]))
    except Exception as error:  # NumPy passes on whatever Python's parser raises
        raise FormatError(f"{place}: this is not a NumPy array; write it with numpy.save or numpy.savez") from error
    if dtype.char not in "efd":
        found = "Python objects" if dtype.hasobject else f"values of type {dtype.str!r}"
        raise FormatError(f"{place}: the array holds {found}; save float16, float32 or float64, an array an utterance")
    if len(data) - offset != math.prod(shape) * dtype.itemsize or len(shape) > 8 or any(n >> 31 for n in shape):
        raise FormatError(f"{place}: the data is truncated or does not have the shape {shape}; write the file again")
    return as_matrix(np.ndarray(shape, dtype, data, offset, order="F" if fortran_order else "C"), place)


@lru_cache(maxsize=4096)  # parsing takes 18 µs, as long as the rest of reading an utterance
def _header(line: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = npy.read_magic(stream := io.BytesIO(line))
    with warnings.catch_warnings(action="ignore"):
        return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)


def read_npz(path: str) -> Iterator[Utterance]:
    """Yield an utterance for each array, in the file's order."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        if any(b"PK\1\2" in member.comment + member.extra + member.orig_filename.encode() for member in members):
            raise ValueError("an entry of its directory runs into the next")  # which zipfile would pass over
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise FormatError(f"{path}: not a whole .npz file ({error}); copy or write it again") from error
    files = (abspath(path),)
    for member in members:
        name = compose(member.filename.removesuffix(".npy"))
        place = f"{path}:{name}"
        stored = member.header_offset, member.compress_size, member.compress_type, member.file_size, member.CRC
        yield Utterance("_".join(name.split()) or "_", place, partial(_load, files[0], place, *stored), None, files)


def _load(path: str, place: str, offset: int, size: int, method: int, full_size: int, checksum: int) -> Matrix:
    """Read one member, with no directory at hand.

    libdeflate unpacks an utterance 30 µs sooner than `ZipFile.read`, which is a sixth of the time of decoding it.
    """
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
