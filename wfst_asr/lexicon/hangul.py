"""Korean for models that write jamo, the letters of its syllables, in their free-standing forms."""

import re
import unicodedata
from collections.abc import Container

from wfst_asr.io.text import compose

_SYLLABLE = re.compile("([ㄱ-ㅎ])([ㅏ-ㅣ])(?:([ㄱ-ㅎ])(?![ㅏ-ㅣ]))?")


def is_in_jamo(letters: Container[str]) -> bool:
    return "ㅏ" in letters and "가" not in letters


def as_jamo(character: str) -> list[str]:
    """Return the ways to write a syllable in free-standing jamo: with a double final as one letter, or as two."""
    if not "가" <= character <= "힣":
        return []
    names = [_name(part) for part in unicodedata.normalize("NFD", character)]
    ways = names, "-".join(names).split("-")
    return ["".join(unicodedata.lookup(f"HANGUL LETTER {name}") for name in way) for way in ways]


def as_syllables(text: str) -> str:
    return _SYLLABLE.sub(_syllable, text)


def _syllable(jamo: re.Match[str]) -> str:
    places = zip(("CHOSEONG", "JUNGSEONG", "JONGSEONG"), jamo.groups(), strict=True)
    try:
        return compose("".join(unicodedata.lookup(f"HANGUL {place} {_name(each)}") for place, each in places if each))
    except KeyError:  # a consonant that cannot stand there
        return jamo[0]


def _name(jamo: str) -> str:
    return unicodedata.name(jamo).split()[-1]
