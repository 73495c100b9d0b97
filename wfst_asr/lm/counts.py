"""Counts the n-grams of one part of a corpus, in hash tables."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from wfst_asr._native import lib
from wfst_asr.lm.arrays import Ids, Mask, Reals, as_ids, batches, sums
from wfst_asr.lm.spill import BYTES_PER_NGRAM, Budget, Spill
from wfst_asr.native import pointer


class Pairs:
    """Gives each pair of integers the next id when it is first met."""

    def __init__(self) -> None:
        self.size = 0
        self._pairs = np.empty((0, 2), np.int32)

    def number(self, left: Ids, right: Ids) -> Ids:
        ids = np.empty(len(left), np.int32)
        for batch in batches(len(ids)):
            if (needed := self.size + batch.stop - batch.start) > len(self._pairs):
                self._grow(needed)
            pair = pointer(as_ids(left[batch])), pointer(as_ids(right[batch]))
            table = pointer(self._slots), self._bits, pointer(self._pairs), self.size
            self.size = lib.lm_number_pairs(*table, batch.stop - batch.start, *pair, pointer(ids[batch]))
        return ids

    def columns(self) -> tuple[Ids, Ids]:
        return self._pairs[: self.size, 0].copy(), self._pairs[: self.size, 1].copy()

    def _grow(self, needed: int) -> None:
        known = self._pairs[: self.size]
        self._bits = needed.bit_length() + 1
        self._slots = np.full(1 << self._bits, -1, np.int32)
        self._pairs, self.size = np.empty((len(self._slots) // 2, 2), np.int32), 0
        self.number(*known.T)


class Histories:
    """Numbers word sequences of one length, and with them their suffixes."""

    def __init__(self, length: int) -> None:
        self.tables = [Pairs() for _ in range(length)]  # each pairs a suffix with the word before it

    def number(self, rows: Ids) -> Ids:
        ids = np.zeros(len(rows), np.int32)
        for table, words in zip(self.tables, rows.T[::-1], strict=True):
            ids = table.number(ids, words)
        return ids


class Counts(NamedTuple):
    """The n-grams of one order above the first. `shorter` and `suffix` index the order below."""

    shorter: Ids  # by history: itself less its oldest word
    oldest: Ids  # by history
    history: Ids
    word: Ids
    suffix: Ids  # for a bigram, its word
    raw: Reals  # times seen
    adjusted: Reals  # what smoothing works on
    real: Mask  # false for an n-gram that is filled out with a second <s>

    def store(self, spill: Spill) -> list[int]:
        narrow = np.min_scalar_type(int(self.raw.max()))
        columns: list[Any] = [*self[:5], self.raw.astype(narrow), self.adjusted.astype(narrow), self.real]
        return [spill.put(column) for column in columns]

    @classmethod
    def fetch(cls, spill: Spill, stored: list[int]) -> "Counts":
        counts = cls(*map(spill.get, stored))
        return counts._replace(raw=counts.raw.astype(float), adjusted=counts.adjusted.astype(float))


def count_ngrams(windows: Iterable[Ids], order: int, start: int, by_contexts: bool, budget: Budget) -> list[Counts]:
    """Return the counts of orders 2 and up.

    With `by_contexts`, a lower-order n-gram counts once for each different word before it, as Kneser-Ney has it.
    """
    histories, ngrams = Histories(order - 1), Pairs()
    raw: Reals = np.zeros(0)
    for rows in windows:
        ids = ngrams.number(histories.number(rows[:, :-1]), rows[:, -1])
        budget.after(ngrams.size * BYTES_PER_NGRAM, "the n-grams around the commonest word")
        if len(raw) < ngrams.size:
            raw = np.pad(raw, (0, ngrams.size))
        np.add.at(raw, ids, 1.0)
    raw = count = raw[: ngrams.size].copy()
    tables = [table.columns() for table in histories.tables]
    del histories
    levels: list[Counts] = []
    while tables:
        (shorter, oldest), (history, word) = tables.pop(), ngrams.columns()
        budget = budget.after(len(word) * BYTES_PER_NGRAM, "the n-grams around the commonest word")
        if levels and by_contexts:
            count = np.where((oldest == start)[history], raw, np.bincount(levels[0].suffix))
        ngrams = Pairs()
        suffix = ngrams.number(shorter[history], word) if tables else word
        real = (tables[-1][1] != start)[shorter][history] if tables else np.ones(len(word), bool)
        levels.insert(0, Counts(shorter, oldest, history, word, suffix, raw, count, real))
        raw = count = sums(suffix, raw)
    return levels


def spell_histories(levels: list[Counts], histories: Ids, width: int) -> Ids:
    """Return rows of `width` columns that begin with the words of the last level's histories."""
    rows = np.empty((len(histories), width), np.int32)
    for column, level in enumerate(reversed(levels)):
        rows[:, column], histories = level.oldest[histories], level.shorter[histories]
    return rows
