"""A back-off n-gram model, held as a trie in flat arrays."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wfst_asr._native import lib
from wfst_asr.errors import UnsupportedError
from wfst_asr.lm.arrays import Costs, Ids, Mask, as_ids, batches, group, renumbering
from wfst_asr.native import pointer
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START

MAX_ORDER = 64
MAX_NGRAMS = 2_000_000_000  # nodes are numbered in 32 bits


class Rows(NamedTuple):
    """N-grams of one order, spelled out."""

    ids: Ids  # [n-grams, order]
    cost: Costs
    backoff: Costs

    def take(self, which: Mask | Ids | slice) -> "Rows":
        return Rows(self.ids[which], self.cost[which], self.backoff[which])


@dataclass(frozen=True, eq=False)
class NGram:
    """Each n-gram is a node, and nodes are sorted by (context, word), so each order is one range of them.

    Node 0 is the empty n-gram and node `1 + i` the unigram of `words[i]`. `words` has <s>, which is never predicted,
    and </s>. Costs are in nats, and infinite for what cannot happen. The top order has no back-off costs.
    """

    words: list[str]
    bounds: tuple[int, ...]  # order n is the nodes from bounds[n - 1] to bounds[n]
    context: Ids  # the node of the n-gram without its last word
    word: Ids
    cost: Costs
    backoff: Costs

    @classmethod
    def from_unigrams(cls, words: list[str], cost: Costs, backoff: Costs) -> "NGram":
        size = len(words) + 1
        cost, backoff = (np.concatenate([[0], values]).astype(np.float32) for values in (cost, backoff))
        return cls(words, (1, size), np.zeros(size, np.int32), np.arange(-1, size - 1, dtype=np.int32), cost, backoff)

    def __repr__(self) -> str:
        return f"NGram(counts={self.counts})"

    @property
    def order(self) -> int:
        return len(self.bounds) - 1

    @property
    def counts(self) -> list[int]:
        """The number of n-grams of each order."""
        return np.diff(self.bounds).tolist()

    @property
    def start_word(self) -> int:
        return self.words.index(SENTENCE_START)

    @property
    def end_word(self) -> int:
        return self.words.index(SENTENCE_END)

    def level(self, order: int) -> slice:
        """Return the nodes of one order: `cost[level(1)]` are the unigram costs, by word."""
        return slice(self.bounds[order - 1], self.bounds[order])

    def batches(self, order: int) -> Iterator[slice]:
        return batches(self.bounds[order], self.bounds[order - 1])

    def rows(self, order: int) -> Iterator[Rows]:
        """Spell out the n-grams of one order, a batch at a time."""
        for batch in self.batches(order):
            nodes = np.arange(batch.start, batch.stop, dtype=np.int32)
            ids = np.empty((len(nodes), order), np.int32)
            for column in reversed(range(order)):
                ids[:, column], nodes = self.word[nodes], self.context[nodes]
            yield Rows(ids, self.cost[batch], self.backoff[batch])

    @cached_property
    def first_child(self) -> Ids:
        """The continuations of node i are the nodes from `first_child[i]` to `first_child[i + 1]`."""
        first = np.zeros(len(self.word) + 1, np.int32)
        first[0] = 1
        for batch in batches(len(self.word), 1):
            context = self.context[batch]
            first[context[0] + 1 : context[-1] + 2] += np.bincount(context - context[0])
        return np.cumsum(first, out=first)

    @cached_property
    def suffix(self) -> Ids:
        """For each node, the longest listed n-gram that it ends in, itself aside: where it backs off to."""
        suffix = np.zeros(len(self.word), np.int32)
        for order in range(2, self.order + 1):
            for batch in self.batches(order):
                suffix[batch] = self._back_off(suffix[self.context[batch]], self.word[batch], suffix)[0]
        return suffix

    def child(self, nodes: Ids, words: Ids) -> Ids:
        """Return the node that continues each node by its word, or -1; a node or word of -1 has none."""
        found = np.empty(len(nodes), np.int32)
        lib.lm_find(
            pointer(self.first_child),
            pointer(self.word),
            len(nodes),
            pointer(as_ids(nodes)),
            pointer(as_ids(words)),
            pointer(found),
        )
        return found

    def find(self, ids: Ids) -> Ids:
        """Return the node of each row of word ids, or -1."""
        nodes = np.zeros(len(ids), np.int32)
        for words in ids.T:
            nodes = self.child(nodes, words)
        return nodes

    def step(self, histories: Ids, words: Ids) -> tuple[Ids, Costs]:
        """Return the n-gram that predicts each word after its history's node, and the cost with back-off.

        Word -1 stands for one that the model lacks: it is impossible, and leads to the empty history.
        """
        return self._back_off(histories, words, self.suffix)

    def score(self, ids: Ids) -> Costs:
        """Return the cost of each row's last word after the words before it."""
        nodes = np.zeros(len(ids), np.int32)
        for words in ids.T:
            nodes, cost = self.step(nodes, words)
        return cost

    def _back_off(self, histories: Ids, words: Ids, suffix: Ids) -> tuple[Ids, Costs]:
        nodes = self.child(histories, words)
        cost = self.cost[nodes]
        if len(missed := np.flatnonzero(nodes < 0)):
            nodes[missed], cost[missed] = 0, np.inf
            missed = missed[histories[missed] > 0]
            nodes[missed], shorter = self._back_off(suffix[histories[missed]], words[missed], suffix)
            cost[missed] = self.backoff[histories[missed]] + shorter
        return nodes, cost

    def truncate(self, order: int) -> "NGram":
        """Return the model of the n-grams up to `order`."""
        if order >= self.order:
            return self
        end = self.bounds[order]
        backoff = self.backoff[:end].copy()
        backoff[self.level(order)] = 0
        return NGram(
            self.words, self.bounds[: order + 1], self.context[:end], self.word[:end], self.cost[:end], backoff
        )

    def restrict(self, keep: Mask) -> "NGram":
        """Drop the words that are not in the mask, and their n-grams, without renormalising. <s> and </s> stay."""
        keep = np.array(keep, bool)
        keep[[self.start_word, self.end_word]] = True
        if keep.all():
            return self
        nodes = keep[self.word]
        nodes[0] = True
        for order in range(2, self.order + 1):
            nodes[self.level(order)] &= nodes[self.context[self.level(order)]]
        model = self.select(nodes)
        model.word[1:] = renumbering(keep)[model.word[1:]]
        return replace(model, words=[word for word, kept in zip(self.words, keep.tolist(), strict=True) if kept])

    def select(self, keep: Mask) -> "NGram":
        """Keep the nodes in the mask, which includes each one's context."""
        index = renumbering(keep)
        bounds = tuple(int(index[bound - 1]) + 1 for bound in self.bounds)
        context = index[self.context[keep]]
        return NGram(self.words, bounds, context, self.word[keep], self.cost[keep], self.backoff[keep])

    def with_next_order(self, parts: Iterable[Rows]) -> tuple["NGram", list[Rows]]:
        """Add an order; of an n-gram that is given twice, the first counts.

        Also return the rows that were left out because the model lacks their context or their word.
        """
        records, orphans, total = [np.empty((0, 4), np.int32)], [], len(self.word)
        for rows in parts:
            if (total := total + len(rows.ids)) > MAX_NGRAMS:
                raise UnsupportedError(f"the model has over {MAX_NGRAMS:,} n-grams; train it with higher --min-counts")
            context = self.find(rows.ids[:, :-1])
            if (lost := (context < 0) | (rows.ids[:, -1] >= len(self.words))).any():
                orphans.append(rows.take(lost))
                context, rows = context[~lost], rows.take(~lost)
            records.append(np.column_stack([context, rows.ids[:, -1], *(x.view(np.int32) for x in rows[1:])]))
        table, size = np.concatenate(records), len(self.word)
        del records
        columns = [np.empty(size + len(table), np.int32) for _ in range(4)]
        for column, old in zip(columns, (self.context, self.word, self.cost, self.backoff), strict=True):
            column[:size] = old.view(np.int32)
        for batch in _sorted_distinct(table, size):
            for column, values in zip(columns, batch.T, strict=True):
                column[size : size + len(batch)] = values
            size += len(batch)
        context, word, cost, backoff = (column[:size] for column in columns)
        bounds = (*self.bounds, size)
        return NGram(self.words, bounds, context, word, cost.view(np.float32), backoff.view(np.float32)), orphans

    def with_words(self, words: list[str]) -> "NGram":
        """Add new words, as impossible unigrams."""
        ids = np.arange(len(words), dtype=np.int32) + len(self.words)
        model = self._insert(1, np.zeros_like(ids), ids, np.full(len(ids), np.inf, np.float32))
        return replace(model, words=self.words + words)

    def with_ngrams(self, ids: Ids) -> "NGram":
        """List these n-grams and their contexts, at the costs that backing off gives them, so that no score changes."""
        model = self
        for order in range(2, ids.shape[1] + 1):
            absent = ids[model.find(ids[:, :order]) < 0, :order]
            if len(absent):
                context = model.find(absent[:, :-1])
                _, once = np.unique(_pair_keys(context, absent[:, -1]), return_index=True)
                model = model._insert(order, context[once], absent[once, -1], model.score(absent[once]))
        return model

    def _insert(self, order: int, context: Ids, word: Ids, cost: Costs) -> "NGram":
        level = self.level(order)
        keys = _pair_keys(self.context[level], self.word[level])
        at = level.start + np.searchsorted(keys, _pair_keys(context, word))
        moved = self.context + np.searchsorted(at, self.context, "right").astype(np.int32)
        return NGram(
            self.words,
            (*self.bounds[:order], *(bound + len(at) for bound in self.bounds[order:])),
            np.insert(moved, at, context),
            np.insert(self.word, at, word),
            np.insert(self.cost, at, cost),
            np.insert(self.backoff, at, 0),
        )


def _pair_keys(context: Ids, word: Ids) -> np.ndarray:
    return context.astype(np.int64) << 32 | word


def _sorted_distinct(table: Ids, n_contexts: int) -> Iterator[Ids]:
    """Sort rows that begin (context, word): by context as a whole, and then by word a few contexts at a time."""
    order, starts = group(table[:, 0], n_contexts)
    cuts = np.unique(starts[starts.searchsorted(as_ids([0, *(batch.stop for batch in batches(len(table)))]))])
    for start, stop in itertools.pairwise(cuts):
        rows = table.take(order[start:stop], axis=0)
        keys = _pair_keys(rows[:, 0], rows[:, 1])
        yield rows if (keys[1:] > keys[:-1]).all() else rows.take(np.unique(keys, return_index=True)[1], axis=0)
