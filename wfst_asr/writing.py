"""Writing systems, by Unicode's properties: what is written but not said, and where words part with no spaces."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

SPOKEN_MARKS = "#%&@٪‰％＃＆＠"  # Unicode counts these as punctuation, but they stand for words
APOSTROPHES = "'’"

_FIRST_UNSPACED = "\u0e00"  # Thai
_MAY_BE_UNSPACED = re.compile("[\u0e00-\u1dff\u2e80-\uabff\uf900-\U0010ffff]")  # so other text never loads `regex`
_UNSPACED = (
    r"[[\p{L}\p{M}\p{Nl}]&&[\p{Line_Break=Complex_Context}\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Bopomofo}\p{Yi}"
    r"\p{Tibetan}\p{Javanese}\p{Balinese}]--\p{Block=Combining_Diacritical_Marks}]"
)
_LEADING = r"[\p{Logical_Order_Exception}\p{InSC=Invisible_Stacker}]"  # as Thai's เ, or Khmer's subscript sign
_TRAILING = rf"[[\p{{M}}\p{{Lm}}\p{{Line_Break=CJ}}\p{{InSC=Vowel_Dependent}}]--{_LEADING}]"  # as า, ょ and ー
_CLUSTER = rf"{_UNSPACED}(?:{_TRAILING}|\p{{InSC=Invisible_Stacker}}|(?<={_LEADING}){_UNSPACED})*"
_OPENING = r"[\p{Ps}\p{Pi}]"
_LONGEST_WORDS = 6  # clusters, on average, in text that has been segmented


@cache
def _pattern(source: str) -> Any:
    import regex  # which takes 20 ms

    return regex.compile(source, regex.VERSION1)


@cache
def is_optional(character: str) -> bool:
    """Tell whether a word is the same without `character`: it is invisible, or a vowel point of Arabic or Hebrew."""
    category = unicodedata.category(character)
    if category == "Mn":
        is_point = 10 <= unicodedata.combining(character) <= 36
        return is_point or any(kind in unicodedata.name(character) for kind in ("HEBREW", "VARIATION", "JOINER"))
    return category == "Cf" or character == "\N{ARABIC TATWEEL}"


@cache
def is_ignorable(character: str) -> bool:
    """Tell whether a model may write `character` anywhere, and say the same words."""
    return (unicodedata.category(character)[0] == "P" and character != "'") or is_optional(character)


def is_punctuation(character: str) -> bool:
    """Tell whether `character` is a mark that nobody says, of any script. An apostrophe is part of its word."""
    return unicodedata.category(character)[0] == "P" and character not in SPOKEN_MARKS + APOSTROPHES


class _Said(dict[int, str]):
    def __missing__(self, point: int) -> str:
        character = chr(point)
        parts = is_punctuation(character) or character == "\N{ZERO WIDTH SPACE}"
        self[point] = " " if parts else "" if is_optional(character) else character
        return self[point]


_SAID = _Said()


def as_said(text: str) -> str:
    """Return `text` with a space for each punctuation mark, and with no optional characters."""
    return text.translate(_SAID)


@cache
def is_unspaced(character: str) -> bool:
    """Tell whether `character` is a letter of a script that puts no spaces between words, as Chinese and Thai."""
    return has_unspaced(character)


def has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_MAY_BE_UNSPACED.search(text) and _pattern(_UNSPACED).search(text))


@cache
def is_leading(character: str) -> bool:
    """Tell whether an unspaced letter is in one cluster with the next."""
    return bool(_pattern(_LEADING).match(character))


@cache
def is_trailing(character: str) -> bool:
    """Tell whether an unspaced letter is in one cluster with the one before."""
    return bool(_pattern(rf"{_TRAILING}|\p{{InSC=Invisible_Stacker}}").match(character))


def split_clusters(word: str) -> list[str]:
    """Split a word around each cluster of an unspaced script: a letter with its marks. Punctuation stays attached."""
    if not has_unspaced(word):
        return [word]
    spaced = rf"(?:(?!{_OPENING}*{_UNSPACED}).)+"
    return list(_pattern(rf"(?s)[^\w\s]*{_CLUSTER}(?:(?!{_OPENING})[\p{{P}}\p{{Cf}}])*|{spaced}").findall(word))


def split_scripts(word: str) -> list[str]:
    """Split a word where the letters of an unspaced script meet others."""
    if not has_unspaced(word):
        return [word]
    other = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
    return list(_pattern(rf"(?<={_UNSPACED})(?={other})|(?<={other})(?={_UNSPACED})").split(word))


def segmented(text: str) -> str:
    """Return lines of text with each cluster of an unspaced script as a word, unless spaces part its words already."""
    if not has_unspaced(text):
        return text
    text, cluster = text.replace("\N{ZERO WIDTH SPACE}", " "), _pattern(_CLUSTER)
    n_spaces = len(_pattern(rf"{_UNSPACED}[ \t\u3000]+(?={_UNSPACED})").findall(text))
    return text if _LONGEST_WORDS * n_spaces >= len(cluster.findall(text)) else str(cluster.sub(r" \g<0> ", text))


def space_between(before: str, after: str) -> str:
    """Return what a reader expects between two words: a space, or nothing inside a run of an unspaced script."""
    last, first = as_said(before).rstrip()[-1:], as_said(after).lstrip()[:1]
    return "" if last >= _FIRST_UNSPACED <= first and is_unspaced(last) and is_unspaced(first) else " "


def join_words(words: Iterable[str]) -> str:
    """Return words as a reader expects them in a line."""
    parts: list[str] = []
    for word in words:
        parts += [space_between(parts[-1], word), word] if parts else [word]
    return "".join(parts)
