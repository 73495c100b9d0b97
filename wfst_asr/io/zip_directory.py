"""Lists a zip file one member at a time. `zipfile` holds the whole list, at 600 bytes a member, before it gives any."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

_END, _LONG_END = struct.Struct("<4s8xII2x"), struct.Struct("<4s36xQQ20x")  # the second has its locator after it
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_FIELD = struct.Struct("<HH")
_MAX_COMMENT = 0xFFFF
_SEE_LONG_FIELD = 0xFFFFFFFF
_UTF8 = 1 << 11


class Member(NamedTuple):
    name: str
    offset: int  # of its local header
    size: int
    method: int
    full_size: int
    checksum: int


def read_directory(stream: IO[bytes]) -> Iterator[Member]:
    """Raise ValueError or struct.error where the directory is damaged."""
    start = stream.seek(max(0, stream.seek(0, 2) - _MAX_COMMENT - _END.size - _LONG_END.size))
    tail = stream.read()
    if (end := tail.rfind(b"PK\5\6", 0, len(tail) - _END.size + 4)) < 0:
        raise ValueError("it has no directory")
    _, size, offset = _END.unpack_from(tail, end)
    if end >= _LONG_END.size and tail.startswith(b"PK\6\6", end - _LONG_END.size):
        _, size, offset = _LONG_END.unpack_from(tail, end := end - _LONG_END.size)
    if offset + size != start + end:
        raise ValueError("its directory is out of place")
    stream.seek(offset)
    while size > 0:
        mark, flags, method, checksum, packed, full, n_name, n_extra, n_comment, header = _ENTRY.unpack(
            stream.read(_ENTRY.size)
        )
        rest = stream.read(n_name + n_extra + n_comment)
        size -= _ENTRY.size + len(rest)
        if mark != b"PK\1\2" or size < 0:
            raise ValueError("its directory is damaged")
        if _SEE_LONG_FIELD in (full, packed, header):
            full, packed, header = _long_values(rest[n_name : n_name + n_extra], full, packed, header)
        yield Member(
            rest[:n_name].decode("utf-8" if flags & _UTF8 else "cp437"), header, packed, method, full, checksum
        )


def _long_values(extra: bytes, *values: int) -> list[int]:
    """Replace the values that did not fit 32 bits with those of the zip64 field, which has them in order."""
    at = 0
    while (field := _FIELD.unpack_from(extra, at))[0] != 1:
        at += _FIELD.size + field[1]
    long = list(struct.unpack_from(f"<{values.count(_SEE_LONG_FIELD)}Q", extra, at + _FIELD.size))
    return [long.pop(0) if value == _SEE_LONG_FIELD else value for value in values]
