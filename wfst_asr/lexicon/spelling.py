"""Spells words in an alphabet that may lack their case, accents or typography."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.io.text import compose
from wfst_asr.lexicon.ragged import Ints, flatten, offsets_of, row_of, take

# Letters that Unicode does not decompose, and what is typed for them where they are missing.
_STAND_INS = {
    **dict.fromkeys("’‘ʼ`´", "'"),
    **dict.fromkeys("‐‑–—", "-"),
    **{"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "ς": "σ"},
}


class Spellings(NamedTuple):
    """The letter ids of many words. One that cannot be spelled has none, and its index leads to the cause."""

    letters: Ints
    offsets: Ints
    failures: dict[int, str]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)


def stand_ins(character: str) -> Iterator[str]:
    """Yield `character`, then ever looser ways to write it."""
    yield character
    parts = unicodedata.normalize("NFKD", character)
    yield parts
    # Only Latin, Greek and Cyrillic accents are dropped: the marks of other scripts make another letter.
    base = "".join(part for part in parts if not "\u0300" <= part <= "\u036f")
    yield base
    yield _STAND_INS.get(character, _STAND_INS.get(base.lower(), base))


def spell_all(words: Sequence[str], spell_character: Callable[[str], Sequence[int] | None], lacks: str) -> Spellings:
    """Spell `words`, asking once about each distinct character. `lacks` starts the cause of a failure."""
    text = "".join(words)
    if not text.isascii():
        words = list(map(compose, words))
        text = "".join(words)
    bounds = offsets_of(words)
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    present = np.zeros(points.max(initial=0) + 1, np.int32)
    present[points] = 1
    distinct = np.flatnonzero(present)
    present[distinct] = np.arange(distinct.size)
    characters = present[points]
    spelled = [spell_character(chr(point)) for point in distinct.tolist()]

    unknown = np.flatnonzero(np.array([ids is None for ids in spelled], bool)[characters])
    failed, firsts = np.unique(row_of(bounds, unknown), return_index=True)
    failures = {w: f"{lacks} {text[at]!r}" for w, at in zip(failed.tolist(), unknown[firsts].tolist(), strict=True)}
    if failures:
        characters[take(np.arange(points.size), bounds, failed)[0]] = len(spelled)
    letters, ends = take(*flatten([ids or () for ids in spelled] + [()]), characters)
    offsets = ends[bounds]
    for index in np.flatnonzero(offsets[1:] == offsets[:-1]).tolist():
        failures.setdefault(index, "it has no letters")
    return Spellings(letters, offsets, failures)
