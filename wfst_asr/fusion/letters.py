"""The letters in which graphs and tokens meet: UTF-8 bytes in lower case, with a space for each punctuation mark."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from wfst_asr import ragged
from wfst_asr.errors import FormatError
from wfst_asr.graph.pronunciation import PronunciationModel, UserPronunciations, Variant, Variants
from wfst_asr.graph.topology import Topology
from wfst_asr.io.lists import Entry
from wfst_asr.lexicon.spelling import SPOKEN_MARKS
from wfst_asr.lexicon.words import fold

SPACE = ord(" ")
TOPOLOGY = Topology(n_columns=256, n_labels=256, is_silence=np.arange(256, dtype=np.uint8) == SPACE, separator=SPACE)

# Chinese and Japanese have no spaces, so each character is a word. Its first byte tells, even in a token that cuts it.
_UNSPACED_BYTE = re.compile(rb"(?=[\xe3-\xe9])")
_PART = re.compile("[^ ][^ \u3000-\u9fff]*")


class _Spaces(dict[int, int]):
    def __missing__(self, point: int) -> int:
        character = chr(point)
        category = unicodedata.category(character)
        is_mark = (category[0] in "PZ" or category == "Cc") and character not in f"'’{SPOKEN_MARKS}"
        self[point] = SPACE if is_mark else point
        return self[point]


_SPACES = _Spaces()


def letters_of(text: str) -> bytes:
    """Return the letters of some text, in which surrogates stand for the bytes of a character that is cut short."""
    if text.isascii():
        return text.translate(_SPACES).lower().encode()
    return _UNSPACED_BYTE.sub(b" ", fold(text.translate(_SPACES)).encode(errors="surrogateescape"))


def parts_of(text: str) -> list[tuple[str, int, int]]:
    """Return each run of letters in `text`, folded, with its start and end."""
    return [(fold(part[0]), *part.span()) for part in _PART.finditer(text.translate(_SPACES))]


def spelling_of(text: str) -> bytes:
    """Return a word or a phrase as a graph has it, with single spaces between its parts."""
    return text.lower().encode() if text.isascii() and text.isalnum() else b" ".join(letters_of(text).split())


def no_letters(entry: Entry) -> FormatError:
    return FormatError(f"{entry.place}: {entry.text!r} has no letters; write it as it sounds, in a --words file")


class ByteLexicon(PronunciationModel):
    gap = SPACE

    def unit_names(self) -> list[str]:
        return list(map(chr, range(256)))

    def variants(self, phrases: Sequence[str], given: UserPronunciations, guess: bool = True) -> Variants:
        rows = list(map(spelling_of, phrases))
        if given or not all(rows):
            return super().variants(phrases, given, guess)
        labels = np.frombuffer(b"".join(rows), np.uint8).astype(np.int32)
        owners = np.arange(len(rows), dtype=np.int32)
        return Variants(owners, labels, ragged.offsets_of(rows), np.zeros(len(rows), np.float32), {}, [])

    def _known(self, word: str) -> list[Variant]:
        return self._say(Entry(word, source=""), [])

    def _say(self, entry: Entry, guessed: list[str]) -> list[Variant]:
        if not (spelling := spelling_of(entry.sounds or entry.text)):
            raise no_letters(entry)
        return [(0.0, tuple(spelling))]
