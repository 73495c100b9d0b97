"""The n-gram estimator, for words, letters or any other integer sequences.

An n-gram, the others of its history, and the shorter ones that it backs off to all have the same word second to last.
So once unigrams and discounts are known, the corpus falls into parts by that word, each smoothed in memory alone.
Only a back-off weight belongs elsewhere, on the line of its history, and is sent to that line's part.
"""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Ids, Mask, Reals, as_ids, batches, renumbering, sums, to_cost
from wfst_asr.lm.backoff import balance
from wfst_asr.lm.corpus import Corpus, is_reserved
from wfst_asr.lm.counts import Counts, Histories, count_ngrams, spell_histories
from wfst_asr.lm.ngram import MAX_ORDER, NGram, Rows
from wfst_asr.lm.smoothing import METHODS, TALLIES, Smoothing, tally
from wfst_asr.lm.spill import BYTES_PER_NGRAM, Budget, Shuffle, Spill
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START

log = logging.getLogger(__name__)

PART_TOKENS = 1 << 18  # a part this small is counted within the processor's cache
_PARTS_PER_REPORT = 32
_MANY_PARTS = 256  # beyond this many, parts grow as far as memory allows, so that reads from disk stay long


def estimate(
    ids: ArrayLike,
    lengths: ArrayLike,
    words: Sequence[str],
    order: int = 3,
    *,
    smoothing: str | Smoothing = "kneser-ney",
    min_counts: Sequence[int] = (),
) -> NGram:
    """Return a model of sequences laid end to end. Its words are `words`, and then <s> and </s> if those lack them."""
    return Estimate(Corpus.from_sequences(ids, lengths, words), order, smoothing, min_counts).load()


class Estimate:
    """A model trained on a corpus and held in temporary files, to `load` or to give to `write_arpa`.

    `min_counts` are the times that an n-gram must be seen to be listed, from unigrams up; the last serves all higher
    orders. `memory` bounds the process's bytes, and does not change the model.
    """

    def __init__(
        self,
        corpus: Corpus,
        order: int = 3,
        smoothing: str | Smoothing = "kneser-ney",
        min_counts: Sequence[int] = (),
        memory: int | None = None,
    ) -> None:
        if not 1 <= order <= MAX_ORDER:
            raise FormatError(f"the order is {order}; choose one from 1 to {MAX_ORDER}")
        if isinstance(smoothing, str) and smoothing not in METHODS:
            raise FormatError(f"no smoothing is called {smoothing!r}; choose from {', '.join(METHODS)}")
        self.order = order
        self._method = METHODS[smoothing] if isinstance(smoothing, str) else smoothing
        self._min_counts = min_counts_by_order(min_counts, order)
        self._start = corpus.words.index(SENTENCE_START)
        self._tallies = np.zeros((order + 1, TALLIES))
        budget = Budget(memory).after_vocabulary(len(corpus.words), sum(map(len, corpus.words)))
        budget = budget.after(order << 22, f"batches of {order}-grams")
        self._part_of = self._divide(corpus, budget)
        self._n_parts, n_tokens = int(self._part_of[-1]) + 1, int(corpus.counts.sum())
        shuffles = 2 * order * Shuffle.bytes_needed(self._n_parts, n_tokens, order + 1)
        budget = budget.after(shuffles, f"an index of {n_tokens:,} words")

        spill = Spill()
        unigram_counts, parts = self._count(corpus, budget, spill)
        keep = (corpus.counts >= self._min_counts[0]) | (self._min_counts[0] <= 1)
        keep[[i for i in np.flatnonzero(~keep).tolist() if is_reserved(corpus.words[i])]] = True
        self.words = [word for word, kept in zip(corpus.words, keep.tolist(), strict=True) if kept]
        self.counts = [len(self.words)] + [0] * (order - 1)
        self._keep, self._unigrams = keep, self._smooth_unigrams(unigram_counts, keep)
        self._unigram_backoffs = np.zeros(len(keep), np.float32)
        # By order, rows of word ids and then a float32: n-grams with their costs, histories with their back-off costs.
        self._ngrams = {n: Shuffle(self._n_parts) for n in range(2, order + 1)}
        self._backoffs = {n: Shuffle(self._n_parts) for n in range(2, order + 1)}
        for part, stored in enumerate(parts):
            self._smooth([Counts.fetch(spill, level) for level in stored])
            self._progress("Smoothed", part)

    def rows(self, order: int) -> Iterator[Rows]:
        """Yield the n-grams of one order, in parts."""
        new_id = renumbering(self._keep)
        if order == 1:
            yield Rows(new_id[:, None], to_cost(self._unigrams), self._unigram_backoffs).take(self._keep)
            return
        for part in range(self._n_parts):
            histories, costs = Histories(order), []
            for rows in self._backoffs[order].part(part):
                histories.number(rows[:, :-1])  # all are different, so they are numbered in turn
                costs.append(rows[:, -1].copy())
            backoffs = np.concatenate([*costs, as_ids([0])]).view(np.float32)
            for rows in self._ngrams[order].part(part):
                ids, cost = rows[:, :-1], rows[:, -1].view(np.float32)
                backoff = backoffs.take(histories.number(ids), mode="clip") if costs else np.zeros_like(cost)
                yield Rows(new_id[ids], cost, backoff)

    def load(self) -> NGram:
        (unigrams,) = self.rows(1)
        model = NGram.from_unigrams(self.words, unigrams.cost, unigrams.backoff)
        for order in range(2, self.order + 1):
            model = model.with_next_order(self.rows(order))[0]
        return model

    def _divide(self, corpus: Corpus, budget: Budget) -> Ids:
        """Return, by word, the part that counts what follows it."""
        followed = corpus.counts.copy()
        followed[self._start] = followed[corpus.words.index(SENTENCE_END)]
        size = max(PART_TOKENS, int(followed.sum()) // _MANY_PARTS)
        size = max(1, min(size, budget.free // (3 * self.order * BYTES_PER_NGRAM)))
        # A part is one word that fills it, or several that come to less than twice its size.
        starts = np.diff((np.cumsum(followed) - followed) // size, prepend=-1) > 0
        return renumbering(starts | (followed > size))

    def _count(self, corpus: Corpus, budget: Budget, spill: Spill) -> tuple[Reals, list[list[list[int]]]]:
        """Tally and store the counts of each part and order. Return those of the unigrams, and where the rest are."""
        if self.order == 1:
            return corpus.counts.astype(float), []
        windows = Shuffle(self._n_parts)
        for rows in corpus.windows(self.order):
            windows.add(rows, self._part_of[rows[:, -2]])
        unigrams, stored = np.zeros(len(corpus.words)), []
        for part in range(self._n_parts):
            levels = count_ngrams(windows.part(part), self.order, self._start, self._method.by_contexts, budget)
            for order, level in enumerate(levels, 2):
                self._tallies[order] += tally(level.adjusted[level.real])
            np.add.at(unigrams, levels[0].word, 1.0 if self._method.by_contexts else levels[0].raw)
            if len(levels[0].word):
                stored.append([level.store(spill) for level in levels])
            del levels, level
            self._progress("Counted", part)
        return unigrams, stored

    def _progress(self, done: str, part: int) -> None:
        if part % _PARTS_PER_REPORT == _PARTS_PER_REPORT - 1:
            log.info(f"{done} {(part + 1) / self._n_parts:.0%} of the n-grams")

    def _smooth_unigrams(self, counts: Reals, keep: Mask) -> Reals:
        history = np.zeros(len(counts), np.int32)
        kept, (whole,) = self._method.split(1, counts, history, counts.sum(keepdims=True), tally(counts))
        probability = (kept + (whole - kept[keep].sum()) / (keep.sum() - 1)) / whole
        probability[self._start] = 0
        return probability

    def _smooth(self, levels: list[Counts]) -> None:
        below = self._unigrams
        for order, level in enumerate(levels, 2):
            totals = sums(level.history, level.adjusted)
            kept, whole = self._method.split(order, level.adjusted, level.history, totals, self._tallies[order])
            listed = np.flatnonzero(level.real & (level.raw >= self._min_counts[order - 1]))
            kept, history, lower = kept[listed], level.history[listed], below[level.suffix[listed]]
            weight = (whole - sums(history, kept, len(whole))) / whole
            probability = kept / whole[history]
            if self._method.interpolates:
                probability += weight[history] * lower
            else:
                weight, factor = balance(weight, 1 - sums(history, lower, len(whole)))
                probability *= factor[history]
            below = np.empty(len(level.word))
            below[listed] = probability
            self._store(levels[: order - 1], listed, probability, weight)

    def _store(self, levels: list[Counts], listed: np.ndarray, probability: Reals, weight: Reals) -> None:
        level, order = levels[-1], len(levels) + 1
        self.counts[order - 1] += len(listed)
        for batch in batches(len(listed)):
            rows = spell_histories(levels, level.history[listed[batch]], order + 1)
            rows[:, -2], rows[:, -1] = level.word[listed[batch]], to_cost(probability[batch]).view(np.int32)
            self._ngrams[order].add(rows, self._part_of[rows[:, -3]])
        used = as_ids(np.flatnonzero(np.bincount(level.history[listed])))
        for histories in (used[batch] for batch in batches(len(used))):
            if order == 2:
                self._unigram_backoffs[level.oldest[histories]] = to_cost(weight[histories])
            else:
                rows = spell_histories(levels, histories, order)
                rows[:, -1] = to_cost(weight[histories]).view(np.int32)
                self._backoffs[order - 1].add(rows, self._part_of[rows[:, -3]])


def min_counts_by_order(min_counts: Sequence[int], order: int) -> list[int]:
    counts = list(min_counts) or [1]
    if counts != sorted(counts) or counts[0] < 0 or len(counts) > order:
        raise FormatError(
            f"the minimum counts are {counts}; give at most {order}, from unigrams up, none below the one before it"
        )
    return counts + counts[-1:] * (order - len(counts))
