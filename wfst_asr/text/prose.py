"""Prose, token by token: the words that are said, and where sentences end. A token is what lies between spaces."""

import re
import unicodedata
from collections.abc import Callable
from enum import IntEnum

from wfst_asr.symbols import SENTENCE_END, is_slot
from wfst_asr.text.normalizer import CURRENCIES, SIGN, TIE, Normalizer, Readings
from wfst_asr.writing import as_said, is_punctuation

_STOPS = ".!?…。！？．｡।॥؟۔။។።։"
_CLAUSE_MARKS = ',;:"“”„«»()，、；：،؛¿¡—'
_PROSE = re.compile(rf"[{_CLAUSE_MARKS}{_STOPS[1:]}]|^[^.]*\.$|\.\.")
_NUMBER = re.compile(rf"^[{CURRENCIES}]?\d|{TIE}")
_STOP = re.compile(rf"[{_STOPS}]+(\W*)$")
_INNER_STOP = re.compile(rf"(?<=[{_STOPS[4:]}])(?=\W*\w)")  # in the scripts that put no space after it
_DASH = re.compile(r"--+|[—―…]|\.{3,}")
_MARKER = re.compile(r"<\S+>|\[\S+\]")
_INITIALS = re.compile(r"(?:[^\W\d_]\.){2,}|(?!I)[A-Z]\.")
_IN_WORDS = "_·׳״"  # marks that part no words
_OUTER = re.compile(rf"^(?:(?!{SIGN}|[-−.]\d)\W)+|(?:(?!{SIGN}|[¢])\W)+$")


class End(IntEnum):
    """Whether a sentence ends after a token."""

    NO = 0
    UNLESS_LOWER_CASE = 1  # "Stop!" he said
    YES = 2


class Prose:
    """`keeps` tells the words that stay as they are written: those of a lexicon, say, or numbers for some models."""

    def __init__(self, normalizer: Normalizer, keeps: Callable[[str], bool] = lambda word: False) -> None:
        self.normalizer, self._keeps = normalizer, keeps

    def shows_in(self, token: str) -> bool:
        """Tell whether a token is one that text as it is spoken would not have."""
        if token.isalpha() or _MARKER.fullmatch(token):
            return False
        return bool(_PROSE.search(token) or _NUMBER.search(token)) and (TIE in token or not self._keeps(token))

    def read(self, token: str) -> tuple[list[str], End]:
        """Return a token's words as they are most often said, with SENTENCE_END where one ends inside it."""
        if token.isalpha():
            return [token], End.NO
        words: list[str] = []
        for sentence in _INNER_STOP.split(token):
            words += [SENTENCE_END] * bool(words)
            words += [word for part in self.parts(sentence) for word in part[0].split()]
        return words, self._end(token)

    def parts(self, token: str) -> list[Readings]:
        """Return the readings of each part of a token, with no punctuation."""
        bare = token.strip(_STOPS + _CLAUSE_MARKS)
        if _MARKER.fullmatch(bare) or is_slot(bare):
            return [[bare]]
        if self._keeps(token):
            return [[token]]
        return [ways for part in _DASH.split(token) if (ways := self._readings(part))]

    def _readings(self, part: str) -> Readings:
        bare = part.strip(_STOPS + _CLAUSE_MARKS)
        if bare.isalpha() and not (bare.lower() in self.normalizer.abbreviations and f"{bare}." in part):
            return [bare]
        bare = _trimmed(part.replace("’", "'"))
        if self._keeps(written := bare.replace(TIE, " ")):
            return [written]
        is_written = re.search(rf"{SIGN}|\w\.\w", bare) or bare.lower() in self.normalizer.abbreviations
        ways = self.normalizer.readings(bare) if is_written else [bare]
        return [said for way in ways if (said := _unpunctuated(way))]

    def _end(self, token: str) -> End:
        if not (stop := _STOP.search(token)):
            return End.NO
        if stop[0] == ".":
            last = token.rpartition(TIE)[2].lstrip(_CLAUSE_MARKS + "'‘[")
            if last[:-1].lower() in self.normalizer.abbreviations or (TIE not in token and _INITIALS.fullmatch(last)):
                return End.NO
        return End.UNLESS_LOWER_CASE if stop[1] or re.search(r"…|\.\w?\.", token) else End.YES


def _trimmed(text: str) -> str:
    """Return `text` without the marks around it. A vowel sign is no word character to `re`, and stays."""
    return _OUTER.sub(lambda edge: "".join(c for c in edge[0] if unicodedata.category(c)[0] == "M"), text).strip("_")


def _unpunctuated(text: str) -> str:
    if text.isascii() and text.replace(" ", "").replace("'", "").isalpha():
        return text
    kept = (c if c in _IN_WORDS or not is_punctuation(c) else " " for c in text)
    return " ".join(word for word in "".join(kept).split() if any(map(str.isalnum, as_said(word))))
