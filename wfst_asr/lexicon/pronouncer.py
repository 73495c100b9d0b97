"""Finds phones for a new word: as given, from words that sound like it, from the lexicon, or by guessing."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple, Self

from wfst_asr.errors import FormatError
from wfst_asr.io.lists import Entry
from wfst_asr.lexicon.g2p import LetterToSound
from wfst_asr.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.lexicon.phones import PhoneSet

MAX_COMBINATIONS = 4  # of the variants of a phrase's words

_INITIALS = re.compile(r"[B-DF-HJ-NP-TV-XZ]{2,6}")


class Pronounced(NamedTuple):
    variants: list[Pronunciation]
    guessed: list[str]  # the words that the lexicon lacks


def guess_each(model: LetterToSound, words: Sequence[str], variants: int = 1) -> list[list[Pronunciation]]:
    """Return what `model.guess` would for each word, from one search."""
    firsts, offsets, units, probabilities = (array.tolist() for array in model.guess_all(words, variants))
    said = [model.phones[unit] for unit in units]
    return [
        [
            Pronunciation(word, tuple(said[offsets[i] : offsets[i + 1]]), float(f"{probabilities[i]:.3g}"))
            for i in range(*rows)
        ]
        for word, rows in zip(words, pairwise(firsts), strict=True)
    ]


class Pronouncer:
    """`letter_to_sound` gives the model, and is not called until a word has to be guessed."""

    def __init__(self, lexicon: Lexicon, phones: PhoneSet, letter_to_sound: Callable[[], LetterToSound]) -> None:
        self._lexicon, self._phones, self._make_model = lexicon, phones, letter_to_sound
        self._guesses: dict[str, list[Pronunciation]] = {}

    @cached_property
    def _model(self) -> LetterToSound:
        return self._make_model()

    def expecting(self, texts: Iterable[str]) -> Self:
        """Return a pronouncer that has guessed the new words of `texts` in one batch, which is much faster."""
        words = {word for text in texts for word in self._words(text)}
        ready = copy(self)
        if new := [word for word in words if word not in self._lexicon]:
            ready._guesses = dict(zip(new, guess_each(self._model, new), strict=True))
        return ready

    def pronounce(self, entry: Entry) -> Pronounced:
        spoken = entry.sounds or entry.text
        parts = spoken.split(" ")
        if entry.sounds and self._are_phones(parts):
            self._phones.encode(parts, entry.text, entry.place)
            return Pronounced([Pronunciation(entry.text, tuple(map(self._phones.as_known, parts)))], [])
        variants, guessed = [Pronunciation(entry.text, ())], []
        for word in self._words(spoken):
            if not (found := self._lexicon.lookup(word)):
                found = self._spelled_out(word) or self._guess(word, entry)
                guessed.append(word)
            joined = (
                Pronunciation(entry.text, head.phones + tail.phones, head.probability * tail.probability)
                for head in variants
                for tail in found
            )
            variants = nlargest(max(MAX_COMBINATIONS, len(found)), joined, key=lambda variant: variant.probability)
        best = variants[0].probability or 1
        return Pronounced(
            [v._replace(probability=round(max(v.probability / best, 1e-4), 4)) for v in variants], guessed
        )

    def _are_phones(self, parts: list[str]) -> bool:
        """Tell phones, even with a slip among them, from words. What could be either is phones."""
        phones = sum(self._phones.knows([part]) for part in parts)
        return phones == len(parts) or (2 * phones > len(parts) and not all(part in self._lexicon for part in parts))

    def _words(self, text: str) -> list[str]:
        """Split at spaces and then at hyphens, but nothing that the lexicon has whole."""
        if text.isalpha():
            return [text]
        words = [text]
        for mark in " -":
            words = [part for word in words for part in ([word] if word in self._lexicon else word.split(mark)) if part]
        return words or [text]

    def _spelled_out(self, word: str) -> list[Pronunciation]:
        """Say capitals with no vowel among them, such as BBC, by the names of the letters."""
        letters = [self._lexicon.lookup(letter) for letter in word] if _INITIALS.fullmatch(word) else [[]]
        return [Pronunciation(word, sum((names[0].phones for names in letters), ()))] if all(letters) else []

    def _guess(self, word: str, entry: Entry) -> list[Pronunciation]:
        if not (found := self._guesses.get(word) or self._model.guess(word)):
            raise FormatError(
                f"{entry.place}: {word!r} cannot be guessed: {self._model.why_not(word)}; "
                "give its phones, or words that sound like it"
            )
        return found
