"""The graph file: named arrays that are used as they lie, with nothing to parse.

It holds the magic line, the format's version, the header's length and a checksum of all that follows; then a JSON
header; then the arrays, little-endian, each at a multiple of 64 bytes.

It is read and not mapped, which takes 5 ms more for 64 MB: a mapped file that is then overwritten kills the process.
Forked workers share their parent's copy, and others map a `snapshot` of it.
"""

import json
import math
import mmap
import os
import struct
from collections.abc import Mapping
from io import BufferedReader
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xxhash
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from wfst_asr.errors import FormatError
from wfst_asr.fst.file import MAGIC as OPENFST_MAGIC
from wfst_asr.io.files import StrPath, replacing

VERSION = 3

Groups = dict[str, Mapping[str, NDArray[Any]]]

_MAGIC = b"wfst-asr graph\n\0"
_PREAMBLE = struct.Struct("<16sIIQ")
_CACHE_LINE = 64

# Both by a graph's absolute path.
_loaded: WeakValueDictionary[str, NDArray[np.uint8]] = WeakValueDictionary()
_snapshots: dict[str, Path] = {}


def write(path: StrPath, settings: dict[str, Any], groups: Groups) -> None:
    layout: dict[str, dict[str, Any]] = {}
    blocks: list[Any] = []
    size = 0
    for group, arrays in groups.items():
        for name, array in arrays.items():
            layout.setdefault(group, {})[name] = [dtype_to_descr(array.dtype), array.shape, size]
            blocks += [np.ascontiguousarray(array).reshape(-1).view(np.uint8), bytes(-array.nbytes % _CACHE_LINE)]
            size += array.nbytes + len(blocks[-1])
    header = json.dumps({"settings": settings, "arrays": layout}).encode()
    header += b" " * (-(_PREAMBLE.size + len(header)) % _CACHE_LINE)
    checksum = xxhash.xxh3_64()
    for block in (header, *blocks):
        checksum.update(block)
    with replacing(path) as draft, open(draft, "wb") as stream:
        stream.writelines([_PREAMBLE.pack(_MAGIC, VERSION, len(header), checksum.intdigest()), header, *blocks])


def read(path: StrPath) -> tuple[int, dict[str, Any], Groups]:
    """Return the file's version, its settings and its arrays."""
    key = os.path.abspath(path)
    with open(_snapshots.get(key, path), "rb") as stream:
        preamble = stream.read(_PREAMBLE.size)
        if preamble.startswith(OPENFST_MAGIC):
            raise FormatError(f"{path}: this is an OpenFst file; turn it into a graph with `wfst-asr import`")
        if len(preamble) < _PREAMBLE.size or not preamble.startswith(_MAGIC):
            raise FormatError(f"{path}: this is not a graph; give the file that `wfst-asr compile` wrote")
        whole = _mapped(stream) if key in _snapshots else _copied(stream)
    content = whole.data[_PREAMBLE.size :]
    _, version, header_size, checksum = _PREAMBLE.unpack(preamble)
    if not 0 < version <= VERSION:
        raise FormatError(
            f"{path}: the graph has format {version}, and {VERSION} is the newest known; upgrade wfst-asr"
        )
    if xxhash.xxh3_64_intdigest(content) != checksum:
        raise damaged(path, "its checksum is wrong")
    if (_PREAMBLE.size + header_size) % _CACHE_LINE:
        raise damaged(path, "its arrays are out of place")
    _loaded[key] = whole
    try:
        header, data = json.loads(bytes(content[:header_size])), content[header_size:]
        groups: Groups = {
            group: {name: _array(data, *layout) for name, layout in arrays.items()}
            for group, arrays in header["arrays"].items()
        }
        return version, header["settings"], groups
    except (AttributeError, LookupError, OverflowError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise damaged(path, "its header is wrong") from error


def snapshot(folder: Path) -> dict[str, Path]:
    """Write the graph files that this process holds, as they were read, into a folder that nothing else will touch."""
    files = {}
    for number, (key, whole) in enumerate(list(_loaded.items())):
        files[key] = folder / f"{number}.wfst"
        files[key].write_bytes(whole.data)
    return files


def use_snapshot(files: dict[str, Path]) -> None:
    """From now on, map what another process's `snapshot` returned in place of reading those graphs."""
    _snapshots.update(files)


def damaged(path: StrPath, cause: str) -> FormatError:
    return FormatError(f"{path}: the graph is damaged or cut short ({cause}); copy or compile it again")


def _mapped(stream: BufferedReader) -> NDArray[np.uint8]:
    return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def _copied(stream: BufferedReader) -> NDArray[np.uint8]:
    """Return a whole file, read-only and from the start of a cache line."""
    size = stream.seek(0, os.SEEK_END)
    memory = np.empty(size + _CACHE_LINE, np.uint8)  # NumPy asks for huge pages, which fill five times as fast
    whole = memory[-memory.ctypes.data % _CACHE_LINE :][:size]
    stream.seek(0)
    whole = whole[: stream.readinto(whole.data)]
    whole.flags.writeable = False
    return whole


def _array(data: memoryview, description: Any, shape: list[int], offset: int) -> NDArray[Any]:
    if offset % _CACHE_LINE or min(shape, default=0) < 0:
        raise ValueError("an array is out of place")
    return np.frombuffer(data, descr_to_dtype(description), math.prod(shape), offset).reshape(shape)
