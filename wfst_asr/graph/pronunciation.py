"""L, the pronunciation model: the labels in which words are said.

A graph spells them in its tokens' letters, or finds them in a lexicon of phones.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from heapq import nsmallest
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged, stored
from wfst_asr.errors import FormatError
from wfst_asr.graph.file import Groups
from wfst_asr.io.lists import Entry
from wfst_asr.lexicon import LetterToSound, Lexicon, PhoneSet, Pronunciation, Tokens
from wfst_asr.lexicon.pronouncer import MAX_COMBINATIONS, Pronouncer
from wfst_asr.lexicon.words import fold
from wfst_asr.ragged import Ints
from wfst_asr.text import normalizer_for
from wfst_asr.text.normalizer import NUMERIC, TIE, Readings, joined
from wfst_asr.writing import as_said

Variant = tuple[float, tuple[int, ...]]  # cost and labels
UserPronunciations = Mapping[str, Sequence[Entry]]  # by folded word: what users said of how it sounds

# Marks that names have and nobody says: punctuation, and emoji with their joiners. Not &, + or digits.
_SILENT = re.compile('[.,;:!?()\\[\\]"_\u2600-\u27bf\U0001f300-\U0001faff-]')


class Variants(NamedTuple):
    """The ways to say some phrases: row i of `labels` is a way to say phrase `owners[i]`. Owners ascend."""

    owners: Ints
    labels: Ints
    offsets: Ints
    costs: NDArray[np.float32]
    failures: dict[int, str]  # why a phrase has none
    guessed: list[str]

    def only(self, rows: NDArray[np.intp]) -> "Variants":
        labels, offsets = ragged.take(self.labels, self.offsets, rows)
        return self._replace(owners=self.owners[rows], labels=labels, offsets=offsets, costs=self.costs[rows])

    def heard(self, is_heard: NDArray[np.bool_]) -> "Variants":
        """Return these without the letters that no column spells: the punctuation which a model may write anywhere."""
        if is_heard.all() or (kept := is_heard[self.labels] | (self.labels <= 0)).all():  # a gap is 0 or -1
            return self
        kept |= self.have_only(~kept).repeat(np.diff(self.offsets))
        return self._replace(labels=self.labels[kept], offsets=np.r_[0, kept.cumsum()][self.offsets].astype(np.int32))

    def have_only(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Tell which rows have only the `chosen` items of `labels`."""
        return np.diff(np.r_[0, chosen.cumsum()][self.offsets]) == np.diff(self.offsets)


class PronunciationModel(ABC):
    gap: int  # the label between the words of a phrase
    locale: str | None = None  # the code of the language in which numbers and signs are read

    @property
    def outputs(self) -> dict[str, str]:
        """The words that are printed otherwise than they are listed."""
        return {}

    @property
    def n_labels(self) -> int:
        return len(self.unit_names())

    def lists(self, word: str) -> bool:
        """Tell whether a word or phrase has an entry of its own."""
        return False

    def knows(self, word: str) -> bool:
        """Tell whether a word can be said just as it is written, with no guess."""
        try:
            return bool(self._known(word))
        except FormatError:
            return False

    def in_locale(self, locale: str | None) -> Self:
        """Return this for another language. With none, it keeps its own."""
        other = copy(self)
        other.locale = locale or self.locale
        return other

    def parts(self) -> tuple[dict[str, Any], Groups]:
        """Return the settings and the arrays that `lexicon_from_parts` takes."""
        raise NotImplementedError

    @abstractmethod
    def unit_names(self) -> list[str]: ...

    @abstractmethod
    def _known(self, word: str) -> list[Variant]:
        """Return the ways to say a word that need no guess, or raise."""

    @abstractmethod
    def _say(self, entry: Entry, guessed: list[str]) -> list[Variant]:
        """Return the ways to say a word as its entry has it, adding any guess to `guessed`, or raise."""

    def _word(self, word: str, entries: Sequence[Entry], guess: bool, guessed: list[str]) -> list[Variant]:
        """Return a word's known ways and those of its entries, each at its least cost, cheapest first."""
        try:
            ways = self._known(word)
        except FormatError:
            if not entries and not guess:
                raise
            ways, entries = [], entries or [Entry(word, source="")]
            if (bare := _bare(word)) and bare != word and not any(entry.sounds for entry in entries):
                entries = [entry._replace(text=bare) for entry in entries]
                guessed += [word] if bare.split() != _without_native_marks(word).replace("-", " ").split() else []
        ways += [way for entry in entries for way in self._say(entry, guessed)]
        return ways if len(ways) == 1 else sorted({way[1]: way for way in sorted(ways, reverse=True)}.values())

    def read_aloud(self, phrases: Sequence[str], given: UserPronunciations, guess: bool = True) -> Variants:
        """Return the `variants` of every usual reading of each phrase, which may have numbers, signs and initials.

        Without `guess` these are an n-gram's words, of which only numbers are read.
        """
        readings = self.readings(phrases, given) if guess else self.readings(phrases, given, NUMERIC)
        if not readings:
            return self.variants(phrases, given, guess)
        rows = [readings.get(owner) or (phrase,) for owner, phrase in enumerate(phrases)]
        owner_of = np.repeat(np.arange(len(rows), dtype=np.int32), list(map(len, rows)))
        found = self.variants([way for row in rows for way in row], given, guess)
        owners = owner_of[found.owners]
        is_said = np.bincount(owners, minlength=len(rows)) > 0
        failures = {int(owner_of[i]): why for i, why in sorted(found.failures.items(), reverse=True)}
        failures = {
            owner: f"in {phrases[owner]!r}, {why}" if owner in readings else why
            for owner, why in sorted(failures.items())
            if not is_said[owner]
        }
        return found._replace(owners=owners, failures=failures)

    def readings(
        self, phrases: Sequence[str], given: UserPronunciations, forms: re.Pattern[str] | None = None
    ) -> dict[int, Readings]:
        """Return, by index, the readings of the phrases that have written `forms`.

        A word that users or a lexicon have listed is said as they have it. One that can be spelled may also be.
        """
        normalizer = normalizer_for(self.locale)
        text = " ".join(phrases)
        if not (forms := forms or normalizer.written_forms(text)) or not forms.search(text):
            return {}
        is_written = forms.search

        def is_listed(text: str) -> bool:
            return self.lists(text) or (bool(given) and any(entry.sounds for entry in given.get(fold(text), ())))

        @cache
        def read(tied: str) -> Readings:
            word = tied.replace(TIE, " ")
            if word != tied and any(map(is_listed, word.split(" "))):
                return joined(*map(read, word.split(" ")))
            if not is_written(word) or is_listed(word):
                return [word]
            ways = normalizer.readings(tied) or [word]
            return [word, *ways] if word not in ways and self.knows(word) else ways

        return {
            index: joined(*map(read, normalizer.tied(phrase).split(" ")))
            for index, phrase in enumerate(phrases)
            if is_written(phrase) and not is_listed(phrase)
        }

    def variants(self, phrases: Sequence[str], given: UserPronunciations, guess: bool = True) -> Variants:
        """Return the ways to say each phrase as it is spelled, those of the words in `given` among them."""
        guessed: list[str] = []

        @cache
        def say(word: str) -> list[Variant]:
            return self._word(word, given.get(fold(word), ()), guess, guessed)

        found, failures = [], {}
        for owner, phrase in enumerate(phrases):
            try:
                first, *others = (
                    [phrase]
                    if fold(phrase) in given or (" " in phrase and self.lists(phrase))
                    else _said_words(phrase, given)
                )
                ways = say(first)
                for word in others:
                    longer = ((c + d, (*head, self.gap, *tail)) for c, head in ways for d, tail in say(word))
                    ways = nsmallest(2 * MAX_COMBINATIONS, longer)
                found += [(owner, *way) for way in ways]
            except FormatError as error:
                failures[owner] = str(error).removeprefix(": ")
        owners, costs, rows = zip(*found, strict=True) if found else ((), (), ())
        labels, offsets = ragged.flatten(rows)
        return Variants(np.array(owners, np.int32), labels, offsets, np.array(costs, np.float32), failures, guessed)


class GraphemeLexicon(PronunciationModel):
    """Spells any word in the letters of a model's tokens."""

    gap = 0

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def unit_names(self) -> list[str]:
        return self.tokens.names

    @property
    def n_labels(self) -> int:
        return len(self.tokens.alphabet)

    def parts(self) -> tuple[dict[str, Any], Groups]:
        return {"tokens": self.tokens.settings()}, {}

    def variants(self, phrases: Sequence[str], given: UserPronunciations, guess: bool = True) -> Variants:
        """Spell all phrases at once, and redo the few that have a given word or a part with no letters."""
        letters, offsets, failures = self.tokens.spell_all(phrases)
        redo = {*failures, *self.tokens.with_other_writings(phrases)}
        if given:
            redo |= {
                i for i, p in enumerate(map(fold, phrases)) if p in given or not given.keys().isdisjoint(p.split())
            }
        owners, costs = np.arange(len(phrases), dtype=np.int32), np.zeros(len(phrases), np.float32)
        if not redo:
            return Variants(owners, letters, offsets, costs, {}, [])
        again = sorted(redo)
        slow = super().variants([phrases[i] for i in again], given, guess)
        owners[again] = -1
        owners = np.r_[owners, np.array(again, np.int32)[slow.owners]]
        rows = np.argsort(owners, kind="stable")[len(again) :]
        labels, offsets = np.r_[letters, slow.labels], np.r_[offsets, offsets[-1] + slow.offsets[1:]]
        failures = {again[i]: why for i, why in slow.failures.items()}
        return Variants(owners, labels, offsets, np.r_[costs, slow.costs], failures, slow.guessed).only(rows)

    def _known(self, word: str) -> list[Variant]:
        ways = [self.tokens.spell(word)]
        for other in self.tokens.other_writings(word):
            with suppress(FormatError):
                ways.append(self.tokens.spell(other))
        return [(0.0, tuple(way)) for way in ways]

    def _say(self, entry: Entry, guessed: list[str]) -> list[Variant]:
        return self._known(entry.sounds or entry.text)


class PhoneLexicon(PronunciationModel):
    """Words by a lexicon of phones, or of a CTC model's tokens. A `separator` that ends an entry is left off."""

    gap = -1

    def __init__(self, lexicon: Lexicon, phones: PhoneSet, letter_to_sound: LetterToSound, separator: int = -1) -> None:
        self.lexicon, self.phones, self.letter_to_sound, self.separator = lexicon, phones, letter_to_sound, separator
        self._pronouncer = Pronouncer(lexicon, phones, lambda: letter_to_sound)

    def unit_names(self) -> list[str]:
        return self.phones.names

    def variants(self, phrases: Sequence[str], given: UserPronunciations, guess: bool = True) -> Variants:
        ready = copy(self)  # threads may share this one
        if guess:
            ready._pronouncer = self._pronouncer.expecting(phrases)
        return PronunciationModel.variants(ready, phrases, given, guess)

    @property
    def outputs(self) -> dict[str, str]:
        entries = self.lexicon if self.lexicon.has_outputs else ()
        return {way.word: way.output for way in entries if way.output is not None}

    def lists(self, word: str) -> bool:
        return word in self.lexicon

    def parts(self) -> tuple[dict[str, Any], Groups]:
        settings = {"phones": self.phones.names, "separator": self.separator}
        return settings, {"lexicon": self.lexicon.to_arrays(), "letter_to_sound": self.letter_to_sound.to_arrays()}

    def _known(self, word: str) -> list[Variant]:
        if not (found := self.lexicon.lookup(word)):
            raise FormatError(f"{word!r} is not in the lexicon")
        return [self._encode(way, self.lexicon.source) for way in found]

    def _say(self, entry: Entry, guessed: list[str]) -> list[Variant]:
        found, guesses = self._pronouncer.pronounce(entry)
        guessed += guesses
        return [self._encode(way, entry.place) for way in found]

    def _encode(self, way: Pronunciation, place: str) -> Variant:
        labels = self.phones.encode(way.phones, way.word, place)
        if len(labels) > 1 and labels[-1] == self.separator:
            labels.pop()
        return -math.log(max(way.probability, 1e-30)), tuple(labels)


def _bare(word: str) -> str:
    return " ".join(_SILENT.sub(" ", _without_native_marks(word)).split())


def _without_native_marks(word: str) -> str:
    return word if word.isascii() else "".join(each if each.isascii() else as_said(each) for each in word)


def _said_words(phrase: str, given: UserPronunciations) -> list[str]:
    """Split a phrase, leaving out a mark that stands alone unless users have said how it sounds."""
    return [word for word in phrase.split(" ") if word.isalpha() or _bare(word) or fold(word) in given] or [phrase]


def by_word(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    given: dict[str, list[Entry]] = {}
    for entry in entries:
        given.setdefault(fold(entry.text), []).append(entry)
    return given


def lexicon_from_parts(settings: dict[str, Any], groups: Groups) -> PronunciationModel:
    if "tokens" in settings:
        return GraphemeLexicon(Tokens(**settings["tokens"]))
    stored.check(settings["separator"] in range(-1, len(settings["phones"])), "lexicon")
    lexicon, guesser = Lexicon.from_arrays(groups["lexicon"]), LetterToSound.from_arrays(groups["letter_to_sound"])
    return PhoneLexicon(lexicon, PhoneSet(settings["phones"], silence=""), guesser, settings["separator"])
