"""The ways in which token lists write bytes, so that a model can spell any character."""

import re
import unicodedata
from collections.abc import Collection, Iterator

from wfst_asr.writing import is_unspaced

BYTE_SPACE = "Ġ"

_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")
_CHARACTER = re.compile(rb"(?s)[\x80-\xff][\x80-\xbf]*|.")


class ByteLetters:
    """A letter for each byte."""

    def __init__(self, hidden: list[int], letters: list[int]) -> None:
        self._letters = dict(zip(hidden, letters, strict=False))
        self._bytes = {letter: byte for byte, letter in self._letters.items()}
        self.all = "".join(map(chr, range(256))).translate(self._letters)

    def encode(self, text: str) -> str:
        return text.encode(errors="replace").decode("latin-1").translate(self._letters)

    def decode(self, letters: str) -> bytes:
        return letters.translate(self._bytes).encode("latin-1", "replace")


# Each writes some bytes as themselves, and the others, in order, from U+0100: icefall's passes over what NFKC changes.
GPT2 = ByteLetters([byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()], [*range(256, 512)])
ICEFALL = ByteLetters(
    [*range(32), *range(127, 256)],
    [point for point in range(256, 512) if unicodedata.is_normalized("NFKC", chr(point))],
)


def is_icefall(letters: Collection[str]) -> bool:
    """Tell whether these are the letters of icefall's byte-level BPE: no language has so many and no others."""
    others = {letter for letter in letters if not letter.isascii()} - {"▁"}
    return len(others) >= 64 and others <= set(ICEFALL.all)


def fallback_letter(name: str) -> str | None:
    """Return the letter of a token such as SentencePiece's `<0xE3>`: past ASCII, the surrogate of Python's escape."""
    byte = _FALLBACK.fullmatch(name)
    return bytes.fromhex(byte[1]).decode(errors="surrogateescape") if byte and byte[1] > "20" else None


def fallback_letters(text: str) -> str:
    return text.encode(errors="replace").decode("ascii", "surrogateescape")


def characters_of(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each character of some UTF-8, or "" for one that is cut, with its bytes."""
    for part in _CHARACTER.findall(data):
        text = part.decode(errors="ignore")
        yield text if text.encode() == part else "", part


def begins_unspaced(cut: bytes) -> bool:
    """Tell whether the first bytes of a character are those of an unspaced script."""
    guesses = ((cut + 3 * filler).decode(errors="ignore") for filler in (b"\x81", b"\xa0"))
    return any(is_unspaced(guess[0]) for guess in guesses if guess)
