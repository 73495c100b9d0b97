"""An n-gram model as a deterministic automaton with back-off arcs: as lists to build G from, and packed for the search.

States are the histories that have continuations, shortest first; state 0 is the empty one. Any other history can only
back off, so the arc into it pays for that at once and leads to where it would. Hypotheses with the same future
therefore share a state, and a sentence costs exactly what the model says once its </s> is taken.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Costs, Ids, as_ids, batches, renumbering
from wfst_asr.native import pointer

if TYPE_CHECKING:
    from wfst_asr.lm.ngram import NGram

_VERSION = 1
_ARCS_PER_BUCKET = 4  # on average, of five places
_BUCKET_WIDTH = 16  # an LmBucket in int32s: 5 tags, the spill bits, and 5 pairs of cost and next state
_SPILLED, _NEXT = 5, slice(7, None, 2)
_GOLDEN = 0x9E3779B97F4A7C15


class BackoffArcs(NamedTuple):
    """Word arcs, sorted by (source, word), and one back-off arc a state. An arc on </s> leads to state 0."""

    start: int
    source: Ids
    word: Ids
    cost: Costs
    target: Ids
    backoff_target: Ids  # by state, and below it; state 0 has itself, at an infinite cost
    backoff_cost: Costs

    @classmethod
    def from_ngram(cls, model: "NGram") -> "BackoffArcs":
        """List the arcs that can be taken, with states numbered as in the model's `Automaton`."""
        return _possible(_all_arcs(model))


def _possible(arcs: BackoffArcs) -> BackoffArcs:
    possible = np.isfinite(arcs.cost)
    return arcs._replace(**{name: getattr(arcs, name)[possible] for name in ("source", "word", "cost", "target")})


def _all_arcs(model: "NGram") -> BackoffArcs:
    start, suffix, first = 1 + model.start_word, model.suffix, model.first_child
    is_state = first[1:] > first[:-1]
    is_state[start] |= model.backoff[start] != 0
    state = renumbering(is_state)
    folded = np.zeros(len(state), np.float32)  # the cost of getting from each node to its state
    for order in range(1, model.order + 1):
        for batch in model.batches(order):
            stays, shorter = is_state[batch], suffix[batch]
            state[batch] = np.where(stays, state[batch], state[shorter])
            folded[batch] = np.where(stays, 0, model.backoff[batch] + folded[shorter])
    shorter = suffix[is_state]
    backoff_target, backoff_cost = state[shorter], model.backoff[is_state] + folded[shorter]
    backoff_cost[0] = np.inf
    folded[model.word == model.end_word] = 0
    folded += model.cost
    source = np.empty_like(state)
    for batch in batches(len(state)):
        source[batch] = state[model.context[batch]]
    return BackoffArcs(
        int(state[start]), source[1:], model.word[1:], folded[1:], state[1:], backoff_target, backoff_cost
    )


@dataclass(frozen=True, eq=False)
class Automaton:
    """The arrays behind the C's `LmAutomaton`. It is read-only, so threads may share it."""

    start: int
    end_word: int
    n_homes: int
    unigrams: Ids  # LmArc[]
    backoffs: Ids  # LmArc[]
    buckets: Ids  # LmBucket[]

    @classmethod
    def from_ngram(cls, model: "NGram") -> "Automaton":
        arcs, n_words = _all_arcs(model), len(model.words)
        unigrams = _pairs(arcs.cost[:n_words], arcs.target[:n_words])
        backoffs = _pairs(arcs.backoff_cost, arcs.backoff_target)
        n_homes = (len(arcs.word) - n_words) // _ARCS_PER_BUCKET + 1
        while True:
            automaton = cls(arcs.start, model.end_word, n_homes, unigrams, backoffs, _empty_buckets(n_homes + 16))
            if automaton._fill(arcs):
                return automaton
            n_homes += n_homes // 8 + 1

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], place: str = "n-gram") -> "Automaton":
        """Wrap, without copying, what `to_arrays` gave, and refuse it if the C could not read it safely."""
        damaged = FormatError(f"{place}: the language model's tables are damaged; copy or compile the file again")
        for name, row in (("header", ()), ("unigrams", (2,)), ("backoffs", (2,)), ("buckets", (_BUCKET_WIDTH,))):
            array = arrays.get(name)
            if array is None or array.dtype != np.int32 or array.ndim != len(row) + 1 or array.shape[1:] != row:
                raise damaged
            if not (array.flags.c_contiguous and array.flags.aligned and 0 < len(array) < 2**31):
                raise damaged
        version, *header = arrays["header"].tolist()
        if version != _VERSION or len(header) != 3:
            raise FormatError(f"{place}: the language model is damaged or from a later release; compile it again")
        start, end_word, n_homes = header
        self = cls(start, end_word, n_homes, arrays["unigrams"], arrays["backoffs"], arrays["buckets"])
        if not (0 <= start < self.n_states and 0 <= end_word < self.n_words and 0 < n_homes <= len(self.buckets)):
            raise damaged
        if not lib.lm_is_sound(self.struct(), len(self.buckets)):
            raise damaged
        return self

    def to_arrays(self) -> dict[str, Ids]:
        """Return int32 arrays. Lookups are fastest if `buckets` is stored at a multiple of 64 bytes."""
        header = as_ids([_VERSION, self.start, self.end_word, self.n_homes])
        return {"header": header, "unigrams": self.unigrams, "backoffs": self.backoffs, "buckets": self.buckets}

    @property
    def n_words(self) -> int:
        return len(self.unigrams)

    @property
    def n_states(self) -> int:
        return len(self.backoffs)

    def struct(self) -> Any:
        """Return an `LmAutomaton *` for any extension that includes automaton.h. It is valid while `self` lives."""
        return ffi.new(
            "LmAutomaton *",
            {
                "unigrams": pointer(self.unigrams, "LmArc"),
                "backoffs": pointer(self.backoffs, "LmArc"),
                "buckets": pointer(self.buckets, "LmBucket"),
                "multiplier": self._factor << 64 - self._key_bits,
                **{name: getattr(self, name) for name in ("n_homes", "n_words", "n_states", "start", "end_word")},
            },
        )

    def advance(self, states: ArrayLike, words: ArrayLike) -> tuple[Costs, Ids]:
        """Return each word's cost in its state, infinite if it cannot follow, and the state after it. Broadcasts."""
        states, words = np.broadcast_arrays(states, words)
        if states.size and not 0 <= states.min() <= states.max() < self.n_states:
            raise IndexError(f"states must be from 0 to {self.n_states - 1}")
        costs, targets = np.empty(states.shape, np.float32), np.empty(states.shape, np.int32)
        lib.lm_advance_all(
            self.struct(),
            states.size,
            pointer(as_ids(states)),
            pointer(as_ids(words)),
            pointer(costs),
            pointer(targets),
        )
        return costs, targets

    def arcs(self) -> BackoffArcs:
        """Unpack the lists that `BackoffArcs.from_ngram` gives for the same model."""
        keys, pairs = [np.arange(self.n_words, dtype=np.uint64)], [self.unigrams]
        for batch in batches(len(self.buckets)):
            buckets = self.buckets[batch]
            row, place = np.nonzero(buckets[:, _NEXT] >= 0)
            keys.append(self._keys(buckets[row, place].view(np.uint32), batch.start + row))
            pairs.append(buckets[:, _SPILLED + 1 :].reshape(len(buckets), -1, 2)[row, place])
        key, order = np.unique(np.concatenate(keys), return_index=True)
        if key[-1] >= self.n_states * self.n_words:
            raise FormatError("the language model's tables are damaged; copy or compile the file again")
        source, word = map(as_ids, np.divmod(key, self.n_words))
        cost, target = _columns(np.concatenate(pairs).take(order, axis=0))
        backoff_cost, backoff_target = _columns(self.backoffs)
        return _possible(BackoffArcs(self.start, source, word, cost, target, backoff_target, backoff_cost))

    def _keys(self, tags: NDArray[np.uint32], buckets: NDArray[np.intp]) -> NDArray[np.uint64]:
        """Undo the hash: a key's is the greatest that has its tag's low bits and a home no later than its bucket."""
        homes = np.minimum(buckets + 1, self.n_homes).astype(np.uint64)
        greatest = (((homes << 32) - 1) // self.n_homes + 1 << self._key_bits - 32) - 1
        hashes = greatest - (greatest - tags.astype(np.uint64) * self._factor & 0xFFFFFFFF)
        return (hashes * pow(self._factor, -1, 1 << self._key_bits) & (1 << self._key_bits) - 1).astype(np.uint64)

    @property
    def _factor(self) -> int:
        return _GOLDEN >> 64 - self._key_bits | 1

    @property
    def _key_bits(self) -> int:
        return max(32, (self.n_states * self.n_words).bit_length())

    def _fill(self, arcs: BackoffArcs) -> bool:
        """Put the arcs in the buckets, and tell whether the table was roomy enough."""
        for batch in batches(len(arcs.word), self.n_words):
            columns = (pointer(column[batch]) for column in (arcs.source, arcs.word, arcs.cost, arcs.target))
            buckets = pointer(self.buckets, "LmBucket")
            if not lib.lm_fill(self.struct(), buckets, len(self.buckets), batch.stop - batch.start, *columns):
                return False
        # The hash is a bijection on keys of `_key_bits`, under which two keys with one tag have homes at least
        # `apart` buckets apart. So a tag is exact if no lookup can be led that far.
        apart = (self.n_homes >> self._key_bits - 32) - 1
        longest_probe = np.diff(np.flatnonzero(self.buckets[:, _SPILLED] == 0), prepend=-1).max()
        return self._key_bits == 32 or bool(longest_probe < apart)


def _pairs(cost: Costs, target: Ids) -> Ids:
    return np.column_stack([cost.view(np.int32), target])


def _columns(pairs: Ids) -> tuple[Costs, Ids]:
    return pairs[:, 0].copy().view(np.float32), pairs[:, 1].copy()


def _empty_buckets(count: int) -> Ids:
    memory = np.zeros((count + 1) * _BUCKET_WIDTH, np.int32)
    skip = -memory.ctypes.data % 64 // 4  # to the start of a cache line
    buckets = memory[skip : skip + count * _BUCKET_WIDTH].reshape(count, _BUCKET_WIDTH)
    buckets[:, _NEXT] = -1
    return buckets
