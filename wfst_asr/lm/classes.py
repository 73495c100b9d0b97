"""Replaces listed phrases in training text by the slot that stands for them."""

from collections.abc import Iterable, Mapping

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose, fields
from wfst_asr.lm.arrays import Ids, as_ids
from wfst_asr.lm.vocabulary import LINE_END, Block, Vocabulary
from wfst_asr.symbols import is_slot


class Classes:
    """Matches in any case. The earliest phrase wins, then the longest, then the class that was given first."""

    def __init__(self, members: Mapping[str, Iterable[str]], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._codes: dict[str, int] = {}  # from 1, for the words of the phrases
        self._slots: dict[tuple[int, ...], int] = {}
        for slot, phrases in members.items():
            if not is_slot(slot):
                raise FormatError(f"{slot!r} cannot name a class; use letters, digits and underscores, as in $contact")
            slot_id = int(vocabulary.tokenize(Block.of(f"{slot}\n"))[0])
            for phrase in phrases:
                words = fields(compose(phrase).casefold())
                if codes := tuple(self._codes.setdefault(word, len(self._codes) + 1) for word in words):
                    self._slots.setdefault(codes, slot_id)
        self._longest = np.zeros(len(self._codes) + 1, np.int32)  # by a phrase's first code
        for codes in self._slots:
            self._longest[codes[0]] = max(self._longest[codes[0]], len(codes))
        self._code_of = as_ids([])

    def replace(self, ids: Ids) -> Ids:
        new = [self._codes.get(word.casefold(), 0) for word in self._vocabulary.words(len(self._code_of))]
        self._code_of = np.concatenate([self._code_of, as_ids(new)])
        codes = np.where(ids == LINE_END, 0, self._code_of[ids])
        longest, keep, done = self._longest[codes], np.ones(len(ids), bool), 0
        for at in np.flatnonzero(longest).tolist():
            phrase = tuple(codes[at : at + longest[at]].tolist()) if at >= done else ()
            while phrase and phrase not in self._slots:
                phrase = phrase[:-1]
            if phrase:
                done = at + len(phrase)
                ids[at], keep[at + 1 : done] = self._slots[phrase], False
        return ids[keep]
