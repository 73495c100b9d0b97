"""H, the topology: how a graph's letters or phones are read from the columns of a score matrix."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr import stored
from wfst_asr._native import ffi, lib
from wfst_asr.graph.packed import ARC, Cells
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints, row_of

MAX_COLUMNS = 65_534
MAX_LABELS = 1 << 21  # more than Unicode has letters
MAX_COST = 1e30
SILENT, IMPOSSIBLE = lib.SILENT, lib.IMPOSSIBLE
HMM_STATE = np.dtype([(name, "f4" if name == "loop" else "i4") for name, _ in ffi.typeof("HmmState").fields])
HMM_MOVE = np.dtype([("target", "i4"), ("cost", "f4")])

_STATES_BETWEEN_SIGNALS = 200_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Topology:
    """What all topologies have. This base is also that of an imported graph, whose arcs already read columns.

    A label is what the lexicon is written in: a letter or a phone. A unit is what a path's times are kept for: a CTC
    column or a phone.
    """

    name: ClassVar[str] = "imported"
    is_peaky: ClassVar[bool] = False  # its scores are probabilities, and sure of a unit in the one frame that has it
    weights: ClassVar[tuple[str, ...]] = ()  # the options that weigh its own moves
    tokens_each: ClassVar[int] = 1  # of the hypotheses that `max_active` counts

    n_columns: int
    n_labels: int = 0
    is_silence: NDArray[np.uint8]  # by unit: whether it belongs to no word
    delay: int = 0  # how many of a word's units come after the arc that names it
    separator: int = -1  # the label that must end each word
    silence: int = -1  # the label that may repeat between words
    silence_cost: float = 0.0
    word_cost: float = 0.0  # of having no silence after it; a silence costs the difference
    successors: Ints | None = None  # by column, between offsets: those that may follow it, or none if any may
    successor_offsets: Ints | None = None

    @property
    def n_contexts(self) -> int:
        return 1

    @property
    def n_arc_labels(self) -> int:
        """How many labels the arcs of a packed graph may read."""
        return self.n_columns

    @property
    def frame_width(self) -> int | None:
        """That of the rows which its search takes, or None if the model decides it."""
        return self.n_columns

    @cached_property
    def is_heard(self) -> NDArray[np.bool_]:
        """By label: whether some column can read it."""
        return np.ones(self.n_labels, bool)

    @cached_property
    def whole_units(self) -> Ints:
        """By unit: itself, or the column that it is a part of."""
        return np.arange(len(self.is_silence), dtype=np.int32)

    def describe(self, lexicon_kind: str) -> str:
        return self.name

    def search_fields(self) -> dict[str, Any]:
        """Return its fields of the C's `SearchGraph`."""
        none = np.zeros(self.n_columns + 1, np.int32)
        successors = (none, none) if self.successors is None else (self.successors, self.successor_offsets)
        arrays = dict(zip(("successors", "successor_offsets"), successors, strict=True), is_silence=self.is_silence)
        numbers = {name: getattr(self, name) for name in ("n_columns", "n_contexts", "delay", "separator")}
        return {name: pointer(np.asarray(array)) for name, array in arrays.items()} | numbers | {"blank": -1}

    def labels_of(self, units: list[int]) -> list[int]:
        """Return the letters or phones that units stand for."""
        return units

    def columns_of(self, units: Ints) -> NDArray[np.bool_]:
        """Tell, for each of `units`, which score columns it may read."""
        return units[:, None] == np.arange(self.n_columns)

    def unit_scores(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Return, for each frame and unit, the best score of the columns that it may read."""
        return scores

    def apply(self, cells: Cells, entrances: Ints, n_starts: int = 0) -> tuple[Cells, Ints]:
        """Return the searchable form of a graph of labels, and where each entrance is in it, by context, or -1.

        The first `n_starts` entrances are used only at the start of an utterance; the others, between words.
        """
        return cells, entrances[:, None]

    def parts(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Return the settings and the arrays that `from_parts` takes."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in values.items() if name not in arrays}, arrays

    @classmethod
    def from_parts(cls, settings: dict[str, Any], arrays: stored.Arrays) -> Self:
        topology = cls(**{**settings, **arrays})
        topology._check(arrays)
        return topology

    def _check(self, arrays: stored.Arrays) -> None:
        stored.vector(arrays, "is_silence", np.uint8)
        stored.check(all(type(getattr(self, f.name)) is int for f in fields(self) if f.type is int), "topology")
        stored.check(abs(self.silence_cost) + abs(self.word_cost) < MAX_COST, "topology")
        stored.check(0 <= self.n_labels <= MAX_LABELS, "topology")
        stored.check(0 < self.n_columns <= MAX_COLUMNS and 0 <= self.delay <= 1, "topology")
        stored.check(-1 <= self.separator < self.n_labels and -1 <= self.silence < self.n_labels, "topology")
        if self.successors is not None or self.successor_offsets is not None:
            successors = stored.indices(arrays, "successors", np.int32, self.n_columns)
            stored.offsets(arrays, "successor_offsets", len(successors), self.n_columns, empty_rows=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ctc(Topology):
    """The search applies CTC's rule itself. It needs each column's letters; one more holds the separator."""

    name: ClassVar[str] = "ctc"
    is_peaky: ClassVar[bool] = True
    weights: ClassVar[tuple[str, ...]] = ("blank_penalty",)

    blank: int
    letters: Ints
    letter_offsets: Ints  # after that one come the parts of the columns inside which a word may end
    letter_flags: Ints | None = None  # beside `letters`: search/native/api.h describes them

    @property
    def n_arc_labels(self) -> int:
        return self.n_labels

    def describe(self, lexicon_kind: str) -> str:
        return f"CTC, {lexicon_kind}"

    @cached_property
    def is_heard(self) -> NDArray[np.bool_]:
        return np.bincount(self.letters, minlength=self.n_labels) > 0

    def search_fields(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("letters", "letter_offsets", "letter_flags")}
        letters = {name: pointer(array) for name, array in arrays.items() if array is not None}
        return super().search_fields() | letters | {"blank": self.blank}

    @cached_property
    def whole_units(self) -> Ints:
        if self.letter_flags is None:
            return super().whole_units
        wholes = row_of(self.letter_offsets, np.flatnonzero(self.letter_flags >= 2 * lib.PART))
        return np.r_[: self.n_columns + 1, wholes].astype(np.int32)

    def labels_of(self, units: list[int]) -> list[int]:
        return [letter for unit in units for letter in self._spellings[unit]]

    @cached_property
    def _spellings(self) -> list[list[int]]:
        letters, offsets = self.letters.tolist(), self.letter_offsets.tolist()
        return [[x for x in letters[a:b] if x != self.separator] for a, b in pairwise(offsets)]

    def _check(self, arrays: stored.Arrays) -> None:
        super()._check(arrays)
        stored.indices(arrays, "letters", np.int32, self.n_labels)
        stored.offsets(arrays, "letter_offsets", len(self.letters), len(self.is_silence), empty_rows=True)
        if self.letter_flags is not None:
            parts = len(self.is_silence) - self.n_columns
            stored.indices(arrays, "letter_flags", np.int32, lib.PART * (parts + 1), len(self.letters))
            stored.check(self.separator >= 0 and np.diff(self.letter_offsets)[self.is_silence == 0].all(), "topology")
        stored.check(0 <= self.blank < self.n_columns < len(self.is_silence) == len(self.whole_units), "topology")


class Transducer(Ctc):
    """CTC with no repeat rule. Its search takes the encoder's frames, and counts predictor contexts as hypotheses."""

    name, weights, tokens_each = "transducer", ("blank_penalty", "ilm_weight", "token_bonus"), 100

    @property
    def frame_width(self) -> None:
        return None

    def describe(self, lexicon_kind: str) -> str:
        return f"transducer, {lexicon_kind}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Hmm(Topology):
    """H∘C as tables, which native/api.h describes. Context 0 is the start of the utterance."""

    name = "hmm"

    states: NDArray[Any]
    moves: NDArray[Any]
    entries: Ints
    contexts: Ints
    boundaries: Ints  # the contexts that can stand between words

    @property
    def n_contexts(self) -> int:
        return len(self.entries)

    def describe(self, lexicon_kind: str) -> str:
        return f"HMM, {'context-dependent' if self.n_contexts > 1 else 'context-independent'} phones"

    def columns_of(self, units: Ints) -> NDArray[np.bool_]:
        reads, states = np.zeros((self.n_labels, self.n_columns), bool), self.states
        reads[states["phone"], states["column"]] = reads[states["phone"], states["loop_column"]] = True
        return reads[units]

    def unit_scores(self, scores: NDArray[Any]) -> NDArray[Any]:
        reads = self.columns_of(np.arange(self.n_labels, dtype=np.int32))
        return np.column_stack([scores[:, columns].max(axis=1, initial=-np.inf) for columns in reads])

    def apply(self, cells: Cells, entrances: Ints, n_starts: int = 0) -> tuple[Cells, Ints]:
        hmms = {
            "states": pointer(self.states, "HmmState"),
            "moves": pointer(self.moves, "HmmMove"),
            "entries": pointer(self.entries),
            "contexts": pointer(self.contexts),
            "n_phones": self.n_labels,
        }
        expansion = ffi.gc(lib.expansion_new(ffi.new("Hmms *", hmms), pointer(cells, "Cell")), lib.expansion_free)
        if not expansion:
            raise MemoryError
        wanted = np.zeros((len(entrances), self.n_contexts), bool)
        wanted[:, 0] = wanted[n_starts:, self.boundaries] = True
        rows, contexts = (np.ascontiguousarray(index, np.int32) for index in wanted.nonzero())
        states, nodes = entrances[rows], np.empty_like(rows)
        lib.expansion_seed(expansion, len(rows), pointer(states), pointer(contexts), pointer(nodes))
        while status := lib.expansion_run(expansion, _STATES_BETWEEN_SIGNALS):
            if status < 0:
                raise MemoryError
        size = ffi.new("int32_t *")
        expanded = ffi.gc(lib.expansion_finish(expansion, len(nodes), pointer(nodes), size), lib.cells_free)
        places = np.full(wanted.shape, -1, np.int32)
        places[wanted] = nodes
        return np.frombuffer(ffi.buffer(expanded, size[0] * ARC.itemsize), ARC), places

    def _check(self, arrays: stored.Arrays) -> None:
        super()._check(arrays)
        states, moves = stored.vector(arrays, "states", HMM_STATE), stored.vector(arrays, "moves", HMM_MOVE)
        stored.indices(arrays, "boundaries", np.int32, self.n_contexts)
        stored.check(self.entries.shape == self.contexts.shape == (self.n_contexts, len(self.is_silence)), "entries")
        stored.check(self.entries.dtype == self.contexts.dtype == np.int32 and self.entries.size, "entries")
        ranges = [
            (self.entries, IMPOSSIBLE, len(states)),
            (self.contexts, 0, self.n_contexts),
            (moves["target"], -1, len(states)),
            (states["phone"], 0, self.n_labels),
            (states["column"], 0, self.n_columns),
            (states["loop_column"], 0, self.n_columns),
            (states["n_moves"], 0, len(moves) + 1),
            (states["first_move"], 0, len(moves) + 1 - states["n_moves"]),
        ]
        stored.check(all(((low <= values) & (values < high)).all() for values, low, high in ranges), "states")
        stored.check(self.n_labels == len(self.is_silence), "is_silence")
        stored.check((moves["cost"] > -np.inf).all() and (states["loop"] > -np.inf).all(), "moves")

        # States of one unit are merged, so they must end their phone by the same moves.
        _, firsts, units = np.unique(states["unit"], return_index=True, return_inverse=True)
        counts, starts, alike = states["n_moves"], states["first_move"], firsts[units]
        stored.check((counts == counts[alike]).all() and counts.sum() == len(moves), "moves")
        stored.check((starts == counts.cumsum() - counts).all(), "moves")
        ends = moves["target"] < 0
        stored.check((ends == ends[np.arange(len(moves)) + (starts[alike] - starts).repeat(counts)]).all(), "moves")


TOPOLOGIES: dict[str, type[Topology]] = {kind.name: kind for kind in (Topology, Ctc, Transducer, Hmm)}
