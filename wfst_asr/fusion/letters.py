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
from wfst_asr.lexicon.byte_pieces import begins_unspaced
from wfst_asr.lexicon.words import fold
from wfst_asr.writing import as_said, is_unspaced

SPACE = ord(" ")
TOPOLOGY = Topology(n_columns=256, n_labels=256, is_silence=np.arange(256, dtype=np.uint8) == SPACE, separator=SPACE)

# A token's first bytes tell these scripts. Whisper cuts Lao, Khmer and Burmese before the byte that would.
_KEPT_WHOLE = re.compile("[\u0e00-\u0e7f\u2e80-\U0010ffff]")
_CUT = re.compile("(\udce0[\udcb8\udcb9]|[\udce3-\udcf0])[\udc80-\udcbf]*$")


class _Letters(dict[int, str]):
    """Each letter of an unspaced script is a word, so that an entry may begin or end at any."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        category = unicodedata.category(character)
        said = " " if category[0] == "Z" or category == "Cc" else as_said(character).replace("İ", "i")
        self[point] = f" {said} " if is_unspaced(character) and _KEPT_WHOLE.match(character) else said
        return self[point]


_LETTERS = _Letters()


def letters_of(text: str) -> bytes:
    """Return the letters of some text, in which surrogates stand for the bytes of a character that is cut short."""
    if text.isascii():
        return text.translate(_LETTERS).lower().encode()
    if (cut := _CUT.search(text)) and begins_unspaced(cut[0].encode(errors="surrogateescape")):
        text = f"{text[: cut.start()]} {cut[0]}"
    return fold(text.translate(_LETTERS)).encode(errors="surrogateescape")


def parts_of(text: str) -> list[tuple[str, int, int]]:
    """Return each run of letters in `text`, folded, with its start and end."""
    letters = [_LETTERS[ord(character)] for character in text]
    places = [place for place, each in enumerate(letters) for _ in each]
    parts = re.finditer("[^ ]+", "".join(letters))
    spans = ((fold(part[0]), places[part.start()], places[part.end() - 1] + 1) for part in parts)
    return [
        (part, start, next((i for i in range(end, len(text)) if letters[i]), len(text))) for part, start, end in spans
    ]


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
