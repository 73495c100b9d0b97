"""Finds listed phrases in text, and replaces those of a class by the slot that stands for them."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose, fields
from wfst_asr.lm.arrays import Ids, as_ids
from wfst_asr.lm.vocabulary import Block, WordIds
from wfst_asr.symbols import is_slot
from wfst_asr.text.prose import Prose
from wfst_asr.writing import segmented

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class PhraseTable(Generic[K, V]):
    """Phrases, each a tuple of words with a value, for leftmost-longest matching."""

    def __init__(self, values: Mapping[tuple[K, ...], V]) -> None:
        self._values = values
        self._longest = {phrase[0]: len(phrase) for phrase in sorted(values, key=len)}

    def matches(self, words: Sequence[K]) -> Iterator[tuple[int, int, V]]:
        """Yield the start, end and value of each phrase in `words`. The earliest wins, and then the longest."""
        done = 0
        for start in [at for at, word in enumerate(words) if word in self._longest]:
            phrase = tuple(words[start : start + self._longest[words[start]]]) if start >= done else ()
            while phrase and phrase not in self._values:
                phrase = phrase[:-1]
            if phrase:
                done = start + len(phrase)
                yield start, done, self._values[phrase]


class Classes:
    """Matches in any case. The earliest phrase wins, then the longest, then the class that was given first."""

    def __init__(self, members: Mapping[str, Iterable[str]], vocabulary: WordIds, prose: Prose | None = None) -> None:
        self._vocabulary = vocabulary
        self._codes: dict[str, int] = {}  # from 1, for the words of the phrases
        slots: dict[tuple[int, ...], int] = {}
        for slot, phrases in members.items():
            if not is_slot(slot):
                raise FormatError(f"{slot!r} cannot name a class; use letters, digits and underscores, as in $contact")
            slot_id = int(vocabulary.tokenize(Block.of(f"{slot}\n"))[0])
            for phrase in (form for each in phrases for form in _forms(compose(each), prose)):
                words = fields(phrase.casefold())
                if codes := tuple(self._codes.setdefault(word, len(self._codes) + 1) for word in words):
                    slots.setdefault(codes, slot_id)
        self._table = PhraseTable(slots)
        self._code_of = as_ids([])

    def replace(self, ids: Ids) -> Ids:
        new = [self._codes.get(word.casefold(), 0) for word in self._vocabulary.words(len(self._code_of))]
        self._code_of = np.concatenate([self._code_of, as_ids(new)])
        codes = self._code_of[ids]
        keep = np.ones(len(ids), bool)
        for start, end, slot in self._table.matches(codes.tolist()):
            ids[start], keep[start + 1 : end] = slot, False
        return ids[keep]


def _forms(phrase: str, prose: Prose | None) -> list[str]:
    """Return a phrase as it is written, and as prose that has it is read."""
    if not prose or (phrase.isascii() and phrase.replace(" ", "").isalpha()):
        return [phrase]
    tokens = fields(prose.normalizer.tied(segmented(phrase)))
    return [phrase, " ".join(word for token in tokens for word in prose.read(token)[0])]
