"""Guesses pronunciations with a joint-sequence model: an n-gram over graphones, learned from a lexicon."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr import stored
from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.lexicon.graphones import Rows, c_rows, find_graphones
from wfst_asr.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.lexicon.phones import PhoneSet
from wfst_asr.lexicon.spelling import Alphabet, Spellings, stand_ins
from wfst_asr.lexicon.words import WordTable
from wfst_asr.lm.automaton import Automaton
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints, offsets_from, take
from wfst_asr.writing import SPOKEN_MARKS, is_optional

ORDER = 8
MIN_COUNTS = (1, 1, 1, 1, 1, 2)  # by order; leaving out long n-grams that were seen once halves the model
BEAM = 7.0
WIDTH = 16
MAX_VARIANTS = 32

_VERSION = 1
_BATCH = 256
_LACKS = "no word of the lexicon has"
_NOT_SPEECH = re.compile(r"<.*>|\[.*\]|\{.*\}|\+.*\+|!(SIL|NULL|ENTER|EXIT)", re.IGNORECASE)


class Guesses(NamedTuple):
    """Pronunciations, laid out as in a `Lexicon`. A word that cannot be guessed has no variants."""

    variant_offsets: Ints
    unit_offsets: Ints
    units: Ints
    probabilities: NDArray[np.float32]  # a word's best variant has 1


class LetterToSound:
    """A trained model. It is read-only, so threads may share it."""

    def __init__(self, letters: list[str], phones: list[str], firsts: Ints, sounds: Rows, lm: Automaton) -> None:
        self.phones = phones
        self._alphabet = Alphabet(letters, _forms, _LACKS)
        self._firsts, self._sounds, self._lm = firsts, sounds, lm

    @classmethod
    def train(cls, lexicon: Lexicon, model_phones: PhoneSet | None = None) -> Self:
        """Learn from `lexicon`. Stress that `model_phones` lacks is not learned, which makes the model smaller."""
        from wfst_asr.lm.estimate import estimate

        words = ["" if _NOT_SPEECH.fullmatch(word) else word for word in lexicon.words]
        letters = sorted({letter for character in set("".join(words)) for letter in _forms(character)[0]})
        spelled = Alphabet(letters, _forms, _LACKS).spell_all(words)
        owners = np.repeat(np.arange(len(words)), np.diff(lexicon.variant_offsets))
        plain = [model_phones.as_known(phone) for phone in lexicon.phones] if model_phones else lexicon.phones
        phones, merged = np.unique(plain, return_inverse=True)
        graphones = find_graphones(
            take(spelled.letters, spelled.offsets, owners),
            (merged.astype(np.int32)[lexicon.units], lexicon.unit_offsets),
        )
        # Endings tell more about what comes before them than beginnings do about what follows, so read backwards.
        ids, offsets = graphones.entries
        names = list(map(str, range(max(graphones.letters.size, 1))))
        ngram = estimate(ids[::-1], np.diff(offsets)[::-1] if ids.size else [0], names, ORDER, min_counts=MIN_COUNTS)
        learned, counts = np.unique(graphones.letters, return_counts=True)
        letters = [letters[letter] for letter in learned]
        return cls(letters, phones.tolist(), offsets_from(counts), graphones.phones, Automaton.from_ngram(ngram))

    @classmethod
    def from_arrays(cls, arrays: stored.Arrays) -> Self:
        """Check and adopt, without copying, what `to_arrays` gave."""
        stored.check(stored.vector(arrays, "version", np.int32, 1)[0] == _VERSION, "version")
        letters, phones = (WordTable.from_arrays(arrays, f"{name}.").tolist() for name in ("letters", "phones"))
        units = stored.indices(arrays, "units", np.int32, len(phones))
        offsets = stored.offsets(arrays, "unit_offsets", units.size, empty_rows=True)
        firsts = stored.offsets(arrays, "firsts", offsets.size - 1, len(letters))
        lm = {name.removeprefix("lm."): array for name, array in arrays.items() if name.startswith("lm.")}
        return cls(letters, phones, firsts, (units, offsets), Automaton.from_arrays(lm, "letter-to-sound model"))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "version": np.array([_VERSION], np.int32),
            "firsts": self._firsts,
            "units": self._sounds[0],
            "unit_offsets": self._sounds[1],
            **WordTable.of(self._alphabet.letters).to_arrays("letters."),
            **WordTable.of(self.phones).to_arrays("phones."),
            **{f"lm.{name}": array for name, array in self._lm.to_arrays().items()},
        }

    def guess(self, word: str, variants: int = 1) -> list[Pronunciation]:
        """Return up to `variants` pronunciations, best first. If there is none, `why_not` gives the cause."""
        _, offsets, units, probabilities = self.guess_all([word], variants)
        said = [self.phones[unit] for unit in units.tolist()]
        return [
            Pronunciation(word, tuple(said[start:end]), float(f"{probability:.3g}"))
            for (start, end), probability in zip(pairwise(offsets.tolist()), probabilities.tolist(), strict=True)
        ]

    def why_not(self, word: str) -> str:
        spelled = self._alphabet.spell_all([word])
        if spelled.letters.size > lib.MAX_GUESSED:
            return f"it has over {lib.MAX_GUESSED} letters"
        return spelled.failures.get(0, "its letters are silent in the lexicon")

    def guess_all(self, words: Sequence[str], variants: int = 1) -> Guesses:
        if not 1 <= variants <= MAX_VARIANTS:
            raise FormatError(f"{variants} variants cannot be guessed; ask for 1 to {MAX_VARIANTS}")
        spelled = self._alphabet.spell_all(words)
        found, costs, graphones = self._search(spelled, variants)
        variant_offsets = offsets_from(found)
        units, ends = take(*self._sounds, graphones)
        unit_offsets = ends[offsets_from(spelled.lengths.repeat(found))]
        probabilities = np.exp(costs[variant_offsets[:-1].repeat(found)] - costs)
        return Guesses(variant_offsets, unit_offsets, units, probabilities)

    def _search(self, spelled: Spellings, variants: int) -> tuple[Ints, NDArray[np.float32], Ints]:
        lm = self._lm.struct()
        beam, width = BEAM + 2 * np.log(variants), min(WIDTH * variants, lib.MAX_WIDTH)
        guesser = ffi.new("Guesser *", [lm, pointer(self._firsts), c_rows(*self._sounds), beam, width])
        lengths = spelled.lengths
        found = np.zeros(lengths.size, np.int32)
        costs = np.empty(lengths.size * variants, np.float32)
        graphones = np.empty(spelled.letters.size * variants, np.int32)
        step, n_costs, n_graphones = _BATCH // variants, 0, 0
        for first in range(0, lengths.size, step):
            batch = slice(first, first + step)
            words = c_rows(spelled.letters, spelled.offsets[first:])
            outputs = (pointer(array) for array in (found[batch], costs[n_costs:], graphones[n_graphones:]))
            if not lib.guess_words(guesser, words, found[batch].size, variants, *outputs):
                raise MemoryError
            n_costs += found[batch].sum()
            n_graphones += int(found[batch] @ lengths[batch])
        return found, costs[:n_costs], graphones[:n_graphones]


def _forms(character: str) -> list[str]:
    """Return ways to write `character` in the model's letters, best first. Punctuation that it lacks is silent."""
    if "가" <= character <= "힣":  # Hangul syllables are too many to learn whole
        return [unicodedata.normalize("NFD", character)]
    forms = [form.lower() for form in stand_ins(character)]
    is_silent = unicodedata.category(character)[0] in "PZ" and character not in SPOKEN_MARKS
    return [*forms, ""] if is_silent or is_optional(character) else forms
