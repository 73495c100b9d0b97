"""Seeded ways to spoil bytes, arrays and JSON values."""

import re
import struct
from random import Random

import numpy as np

_NUMBERS = [0, 1, 2, 3, -1, -2, -3, -4, -9, 255, 256, 65_535, 70_000, 2**24, 2**30, 2**31 - 1, -(2**31)]
_FLOATS = [float("nan"), float("inf"), -float("inf"), 3e38, -3e38, 1e-44, -1e9, 1e9, -0.5, 0.5]
_WORDS = [
    *(str(number).encode() for number in (*_NUMBERS, *_FLOATS, 2**64, "1e999", "9" * 5000)),
    *(text.encode() for text in ("", "é", "e\u0301", "²", "٣", "\ufeff", "\u2028", "\xa0", "\U0010ffff", "\\ud800")),
    *(b"null", b"true", b"[]", b"{}", b'""', b"<s>", b"</s>", b"<unk>", b"<eps>", b"$x", b"$*", b"->", b"(" * 3000),
]
_BYTES = b"\0\1\4\x7f\x80\xff\t\n\r !\"#$'()*+,-./09:;<=>@[\\]{|}"
_VALUES = [*_NUMBERS, *_FLOATS, 2**64, None, True, False, "", " ", "a", "\ud800", [], [[]], [1], ["a"], {}, {"a": 1}]


def spoil_bytes(content: bytes, rng: Random) -> bytes:
    if rng.random() < 0.15:
        return content[: rng.randrange(len(content))]
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        # Headers lie at either end, and matter more than their share of the bytes.
        at = rng.choice((rng.randrange(-64, 128), rng.randrange(1 << 30), rng.randrange(1 << 30))) % (len(data) or 1)
        size, other = rng.choice((1, 1, 2, 4, 16, 64)), rng.randrange(len(content))
        match rng.randrange(8):
            case 0:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
            case 1:
                data[at : at + rng.randrange(2)] = [rng.choice(_BYTES)]
            case 2:
                del data[at : at + size]
            case 3:
                data[at:at] = content[other : other + size]
            case 4:
                data[at : at + 4] = _four_bytes(rng)
            case 5:
                lines = data.splitlines(keepends=True) or [data]
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                if rng.random() < 0.5:
                    del lines[rng.randrange(len(lines))]
                data = bytearray().join(lines)
            case _ if word := re.compile(rb"[-\w.]+").search(data, at):
                data[slice(*word.span())] = rng.choice((rng.choice(_WORDS), rng.choice(content.split() or [b""])))
    return bytes(data)


def _four_bytes(rng: Random) -> bytes:
    return struct.pack("<i", rng.choice(_NUMBERS)) if rng.random() < 0.7 else struct.pack("<f", rng.choice(_FLOATS))


def spoil_array(array: np.ndarray, rng: Random) -> np.ndarray:
    if array.nbytes < 4 or rng.random() < 0.1:
        raw = array.reshape(-1).view(np.uint8)
        return rng.choice((array[:0], array[:-1], array[1:], array[None], array[::-1], array.repeat(2, 0), raw)).copy()
    array = array.copy()
    numbers = array.reshape(-1).view(np.uint8)[: array.nbytes // 4 * 4].view(np.int32)
    for _ in range(rng.choice((1, 1, 3))):
        at = rng.randrange(len(numbers))
        # A value from elsewhere in the array, or one nearly right, is the likeliest to pass a check of its range.
        near, copied = numbers[at] ^ rng.randrange(1, 8), numbers[rng.randrange(at % 4, len(numbers), 4)]
        numbers[at] = rng.choice((near, copied, np.frombuffer(_four_bytes(rng), np.int32)[0]))
    return array


def spoil_value(value: object, rng: Random) -> object:
    """Return JSON with one part replaced or missing."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        value = value.copy()
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
        if rng.random() < 0.1:
            del value[key]
        else:
            value[key] = spoil_value(value[key], rng)
        return value
    if isinstance(value, int) and rng.random() < 0.3:
        return rng.choice((value + 1, value - 1, float(value)))
    return rng.choice(_VALUES)
