"""What the paths of HCLr.fst or HCLG.fst show: each word's phones, and each HMM state's neighbours."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.fst.file import Fst
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints

WORD_END = np.dtype([("step", "i4"), ("word", "i4"), ("prefix", "i4"), ("late", "i4"), ("cost", "f4")])

_POSITIONS = {"_B": lib.STARTS_WORD, "_I": lib.INSIDE_WORD, "_E": lib.ENDS_WORD, "_S": lib.WHOLE_WORD}
_MAX_COST = 1e4
_NODES_BETWEEN_SIGNALS = 100_000
_MOST_NODES_AN_ARC = 32  # Kaldi's graphs have under 2. A cycle within a word would give any number.


class WordPaths(NamedTuple):
    """The graph with its states split by the unfinished word: see `walk_words` in native/api.h."""

    nodes: Ints  # [nodes, 3]: state, prefix and queue of labels
    prefixes: Ints  # [prefixes, 3]: shorter prefix, phone and position
    targets: Ints  # by step
    ends: NDArray[Any]

    @property
    def between_words(self) -> NDArray[np.bool_]:
        return (self.nodes[:, 1] | self.nodes[:, 2]) == 0


class Paths:
    """Walks a graph whose input labels are the model's transition-ids, and whose phones have their word positions."""

    def __init__(self, fst: Fst, model: TransitionModel, phones: Sequence[str], place: str) -> None:
        self.fst, self.model, self.place = fst, model, place
        self.offsets = ragged.offsets_from(fst.counts)
        moves = (model.tuple_index >= 0) & ~model.is_loop
        self.starts_phone = moves & (model.state == 0)
        positions = np.array([_POSITIONS.get(name[-2:], lib.BETWEEN_WORDS) for name in phones])[model.phone]
        columns = (np.where(moves, model.tuple_index, -1), model.phone, np.where(self.starts_phone, positions, 0))
        self._transitions = np.column_stack(columns).astype(np.int32)

    def words(self, start: int) -> WordPaths:
        """Walk from a state between words. The ends' costs leave out the HMMs' transitions."""
        arcs = self.fst.arcs.copy()
        with np.errstate(all="ignore"):
            arcs["weight"] = (arcs["weight"] - _transition_costs(self.fst, self.model)).clip(-_MAX_COST, _MAX_COST)
        with self._walked(lib.walk_words, self.fst._replace(start=start, arcs=arcs)) as walk:
            targets, ends = _copy(walk.targets, walk.n_steps, np.int32), _copy(walk.ends, walk.n_ends, WORD_END)
            return WordPaths(_rows(walk.nodes), _rows(walk.found), targets, ends)

    def contexts(self) -> Ints:
        """Return the rows of left phone, tuple and right phone that some path has."""
        with self._walked(lib.walk_contexts, self.fst) as walk:
            return _rows(walk.found)

    @cached_property
    def silence(self) -> int | None:
        """The phone that most often stands between words."""
        labels = self.fst.arcs["ilabel"]
        between = labels[self._transitions[labels, 2] == lib.BETWEEN_WORDS]
        return int(np.bincount(self.model.phone[between]).argmax()) if len(between) else None

    @contextmanager
    def _walked(self, advance: Callable[..., int], fst: Fst) -> Iterator[Any]:
        tuple_phones = self.model.tuples[:, 0].copy()
        arrays = (pointer(self.offsets), pointer(fst.finals), pointer(fst.arcs, "KaldiArc"))
        tables = (pointer(self._transitions, "Transition"), pointer(tuple_phones))
        graph, walk = ffi.new("KaldiGraph *", (fst.start, *arrays, *tables)), ffi.new("KaldiWalk *")
        most = _MOST_NODES_AN_ARC * len(fst.arcs) + _NODES_BETWEEN_SIGNALS
        try:
            status = lib.WALK_PAUSED
            while status == lib.WALK_PAUSED and max(walk.nodes.n, walk.n_steps) < most:
                # A node may have any number of arcs, so the first budgets are small.
                status = advance(walk, graph, min(walk.n_expanded + 1, _NODES_BETWEEN_SIGNALS))
            if status == lib.WALK_NO_MEMORY:
                raise MemoryError
            if status != lib.WALK_DONE:
                raise FormatError(
                    f"{self.place}: its paths are not this model's words, each from a first phone to a last; "
                    "keep the files of one model together"
                )
            yield walk
        finally:
            lib.kaldi_walk_free(walk)


def _transition_costs(fst: Fst, model: TransitionModel) -> NDArray[np.float64]:
    """Return the HMMs' part of each arc's cost: that of its transition, and of leaving the self-loop before it."""
    counts, arcs = fst.counts, fst.arcs
    stay = np.bincount(model.tuple_index[1:], (np.exp(model.log_prob) * model.is_loop)[1:])[model.tuple_index]
    leaving = -np.log(np.maximum(1 - stay, 1e-10))
    moving = np.where(model.is_loop, 0, -model.log_prob - leaving)
    moving[0] = 0
    sources, loops = np.arange(len(counts)).repeat(counts), model.is_loop[arcs["ilabel"]]
    labels, left = arcs["ilabel"][loops], np.zeros(len(counts))
    scales = arcs["weight"][loops].clip(0, _MAX_COST) / np.maximum(-model.log_prob[labels], 1e-10)
    left[sources[loops]] = scales * leaving[labels]
    return moving[arcs["ilabel"]] + left[sources]


def _copy(items: Any, count: int, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(ffi.buffer(items, count * np.dtype(dtype).itemsize) if count else b"", dtype).copy()


def _rows(triples: Any) -> Ints:
    return _copy(triples.at, 3 * triples.n, np.int32).reshape(-1, 3)
