"""What normalisers of all languages share: finding the written forms in a text, and joining their readings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache
from heapq import nsmallest
from itertools import product
from math import prod

MAX_READINGS = 32  # of one phrase
MAX_DIGITS = 15  # a longer number is read digit by digit
CURRENCIES = "$€£¥₹"
TIE = "\x1f"  # in place of the space between words that are read together, as in `$5 million`

Readings = Sequence[str]  # the usual one first
Rule = tuple[str, Callable[..., Readings]]  # a pattern, and what reads its groups

NUMERIC = re.compile(r"[\d½¼¾&]")
SIGN = rf"[\d½¼¾&+=@#%°×/{CURRENCIES}]"
_CAPITALS = re.compile(r"[A-Z]{2,5}")
_LETTERS = rf"(?:(?!{SIGN})[^\0-@\[-`{{-\x7f‐-―“”„«»…−]|(?<=\w)'(?=\w))+"
_LONG_WORD = re.compile(r"\w{5}")


class Normalizer(ABC):
    """Reads by the first rule that matches at each place in a word. Marks that match none are not said.

    Nothing is compiled or loaded until a text needs it.
    """

    abbreviations: Collection[str] = ()  # in lower case; the stop after one ends no sentence

    def __init__(self) -> None:
        self.readings = lru_cache(1 << 16)(self._read)

    @abstractmethod
    def rules(self) -> Sequence[Rule]: ...

    @abstractmethod
    def ties(self) -> str:
        """Return the pattern of the spaces that are to be a TIE."""

    @cached_property
    def _rules(self) -> list[tuple[re.Pattern[str], Callable[..., Readings]]]:
        return [(re.compile(pattern), read) for pattern, read in (*self.rules(), (f"({_LETTERS})", self._letters))]

    @cached_property
    def _ties(self) -> re.Pattern[str]:
        return re.compile(self.ties())

    def written_forms(self, text: str) -> re.Pattern[str] | None:
        """Return the pattern that finds the words of `text` that are not said as they are spelled, if it has any.

        Capitals mark an initialism unless the whole text is in capitals.
        """
        shouts = text.isupper() and _LONG_WORD.search(text)
        if (shouts or text.islower()) and text.replace(" ", "").replace("'", "").isalpha():
            return None
        shorts = [form for short in self.abbreviations for form in (rf"{short.title()}\b", rf"{short}\.")]
        openings = "|".join([*shorts, "(?!)" if shouts else rf"{_CAPITALS.pattern}s?\b"])
        pattern = re.compile(rf"{SIGN}|\.(?<=\w\.)\w|\b(?:{openings})")
        return pattern if pattern.search(text) else None

    def tied(self, text: str) -> str:
        """Return `text` with a TIE between the words that are read together."""
        return self._ties.sub(TIE, text)

    def _read(self, word: str) -> Readings:
        """Return the ways to say a word, or tied words, with the usual one first."""
        parts: list[Readings] = []
        at = 0
        while at < len(word):
            for pattern, read in self._rules:
                if (match := pattern.match(word, at)) and (ways := read(*match.groups())):
                    parts.append(ways)
                    at = match.end()
                    break
            else:
                at += 1
        return [way.replace(" '", "'") for way in joined(*parts) if way]

    def _letters(self, letters: str) -> Readings:
        return [letters, " ".join(letters)] if _CAPITALS.fullmatch(letters) else [letters]


def joined(*parts: Readings) -> Readings:
    """Return the ways to say parts in turn, without repeats: of too many, those nearest to the usual way."""
    if len(parts) == 1:
        return list(dict.fromkeys(parts[0]))
    if prod(map(len, parts)) <= MAX_READINGS:
        return list(dict.fromkeys([" ".join(filter(None, way)) for way in product(*parts)]))
    best = [(0, "")]
    for part in parts:
        longer = ((rank + more, f"{head} {tail}".strip()) for rank, head in best for more, tail in enumerate(part))
        best = nsmallest(MAX_READINGS, longer)
    return list(dict.fromkeys(way for _, way in best))
