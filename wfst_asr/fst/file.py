"""OpenFst's binary format, without pynini. OpenFst's own reader trusts the sizes and targets in a file."""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, reading
from wfst_asr.io.text import compose
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints
from wfst_asr.stored import MAX_CELLS

MAGIC = struct.pack("<i", 2125659606)
ARC = np.dtype([("ilabel", "i4"), ("olabel", "i4"), ("weight", "f4"), ("target", "i4")])

_CONST_STATE = np.dtype([("final", "f4"), ("first", "u4"), ("count", "u4"), ("epsilons", "2u4")])
_VECTOR_STATE_SIZE = 12
_SYMBOLS_MAGIC, _ADD_ON_MAGIC = 2125658996, 446681434
_HEADER = "<iiQqqq"  # after the two types: version, flags, properties, start, states and arcs
_CONST_VERSION, _EXPANDED = 2, 1
_HAS_INPUTS, _HAS_OUTPUTS, _IS_ALIGNED = 1, 2, 4
_ALIGNMENT = 16
_STATES_BETWEEN_SIGNALS = 1 << 20


class Symbols(NamedTuple):
    name: str
    by_label: dict[int, str]


class Fst(NamedTuple):
    """State s has the next `counts[s]` arcs, and a finite cost in `finals` if it is final."""

    start: int
    finals: NDArray[np.float32]
    counts: Ints
    arcs: NDArray[Any]
    inputs: Symbols | None
    outputs: Symbols | None


class NGramFst(NamedTuple):
    """OpenFst's `ngram` type: a tree of histories, numbered level by level. Its arcs' targets are left implicit.

    State s backs off to `parents[s]`, whose history lacks its first word; <s> is the word 0. State 0 has no history.
    It predicts the next `counts[s]` of the `labels`.
    """

    parents: Ints
    first_words: Ints
    backoffs: NDArray[np.float32]
    finals: NDArray[np.float32]
    counts: Ints
    labels: Ints
    costs: NDArray[np.float32]
    outputs: Symbols | None


def read_fst(path: StrPath) -> Fst:
    return _Reader.of(path).checked()


def read_any_fst(path: StrPath) -> Fst | NGramFst:
    """Also read the halves of a look-ahead graph. The first is an ordinary FST, with an index that is passed over."""
    reader = _Reader.of(path)
    return reader.ngram() if reader.kind == "ngram" else reader.unwrapped() if reader.is_wrapped else reader.checked()


def parse_fst(content: bytes, place: str) -> Fst:
    return _Reader(memoryview(content)[len(MAGIC) :], place).checked()


def parse_unchecked(content: bytes) -> Fst:
    """Parse what pynini has just written, whose weights and start may be anything."""
    return _Reader(memoryview(content)[len(MAGIC) :], "the FST").fst()


def const_bytes(start: int, finals: NDArray[np.float32], counts: NDArray[np.integer], arcs: NDArray[np.void]) -> bytes:
    """Return a `const` FST with standard arcs, which are in the order of their states."""
    states = np.zeros(len(finals), _CONST_STATE)
    states["final"], states["first"], states["count"] = finals, counts.cumsum() - counts, counts
    types = struct.pack("<i5si8s", 5, b"const", 8, b"standard")
    header = struct.pack(_HEADER, _CONST_VERSION, 0, _EXPANDED, start, len(states), len(arcs))
    return b"".join([MAGIC, types, header, states.tobytes(), arcs.tobytes()])


class _Reader:
    """Reads what follows the magic number. It allocates no more than the bytes can fill."""

    def __init__(self, content: bytes | memoryview, place: str) -> None:
        self._content, self._place, self._position = content, place, 0
        self.kind = self._string()
        self.is_wrapped = self.kind.endswith("_lookahead")

    @classmethod
    def of(cls, path: StrPath) -> "_Reader":
        with reading(path) as stream:
            if stream.read(len(MAGIC)) == MAGIC:
                return cls(stream.read(), str(path))
        raise FormatError(f"{path}: this is not a binary OpenFst file; if it is in text form, run fstcompile on it")

    def fst(self) -> Fst:
        kind = self.kind
        if kind == "ngram" or kind.endswith("_lookahead"):
            raise FormatError(
                f"{self._place}: the FST's type is {kind[:40]!r}, so it is one half of a look-ahead graph, as Vosk's "
                "HCLr.fst and Gr.fst are; give the model's folder to `wfst-asr compile --model`"
            )
        if kind not in ("vector", "const"):
            raise FormatError(
                f"{self._place}: the FST's type is {kind[:40]!r}; convert it with `fstconvert --fst_type=const`"
            )
        version, flags, start, n_states, n_arcs, inputs, outputs = self._header()
        if kind == "const":
            finals, counts, arcs = self._const(n_states, n_arcs, aligned=bool(version == 1 or flags & _IS_ALIGNED))
        else:
            finals, counts, arcs = self._vector(n_states)
        if self._position != len(self._content) and not self.is_wrapped:
            raise self._damaged("there is more after its last state")
        return Fst(start, finals, counts, arcs, inputs, outputs)

    def checked(self) -> Fst:
        start, finals, _, arcs, *_ = fst = self.fst()
        if start == -1:
            raise FormatError(f"{self._place}: the FST is empty; check the steps that made it")
        if not 0 <= start < len(finals) or arcs["target"].view(np.uint32).max(initial=0) >= len(finals):
            raise self._damaged("it names a state that it lacks")
        if min(arcs["ilabel"].min(initial=0), arcs["olabel"].min(initial=0)) < 0:
            raise self._damaged("a label is negative")
        if not (finals.min() > -np.inf and arcs["weight"].min(initial=0) > -np.inf):
            raise self._damaged("a weight is NaN or -inf")
        return fst

    def unwrapped(self) -> Fst:
        self._header()
        if self._numbers("<i4s") != (_ADD_ON_MAGIC, MAGIC):
            raise self._damaged("there is no FST inside it")
        self.kind = self._string()
        return self.checked()

    def ngram(self) -> NGramFst:
        outputs = self._header()[-1]
        n, n_arcs, n_finals = self._numbers("<QQQ")
        tree, futures, is_final = (self._bits(size) for size in (2 * n + 1, n_arcs + n + 1, n))
        first_words, labels = (self._array(np.dtype("<i4"), size) for size in (n + 1, n_arcs))
        backoffs, endings, costs = (self._array(np.dtype("<f4"), size) for size in (n + 1, n_finals, n_arcs + 1))
        # Each state has a 1 for each child or arc, and then a 0.
        parents, ends = np.flatnonzero(tree), np.flatnonzero(~futures)
        parents -= np.arange(1, len(parents) + 1)
        sizes = (len(parents), len(ends) - 1, is_final.sum(), futures[0])
        if not n or sizes != (n, n, n_finals, False) or futures[-1] or (parents >= np.arange(n)).any():
            raise self._damaged("its states do not add up")
        if labels.min(initial=1) <= 0 or parents[1:].min(initial=0) < 0:
            raise self._damaged("a label or a state is out of range")
        if not all(weights.min(initial=0) > -np.inf for weights in (backoffs, endings, costs)):
            raise self._damaged("a weight is NaN or -inf")
        finals, counts = np.full(n, np.inf, np.float32), np.diff(ends).astype(np.int32) - 1
        finals[is_final] = endings
        return NGramFst(parents.astype(np.int32), first_words, backoffs, finals, counts, labels, costs, outputs)

    def _header(self) -> tuple[int, int, int, int, int, Symbols | None, Symbols | None]:
        if (arc_type := self._string()) not in ("standard", "log"):
            raise FormatError(f"{self._place}: the arcs' type is {arc_type[:40]!r}; give a graph with standard arcs")
        version, flags, _, start, n_states, n_arcs = self._numbers(_HEADER)
        inputs, outputs = (self._symbols() if flags & flag else None for flag in (_HAS_INPUTS, _HAS_OUTPUTS))
        return version, flags, start, n_states, n_arcs, inputs, outputs

    def _bits(self, count: int) -> NDArray[np.bool_]:
        packed = self._array(np.dtype(np.uint8), (count + 63) // 64 * 8)
        return np.unpackbits(packed, count=count, bitorder="little").view(bool)

    def _const(self, n_states: int, n_arcs: int, aligned: bool) -> tuple[NDArray[np.float32], Ints, NDArray[Any]]:
        states, arcs = self._array(_CONST_STATE, n_states, aligned), self._array(ARC, n_arcs, aligned)
        ends = states["count"].cumsum(dtype=np.int64)
        if ends.max(initial=0) != n_arcs or (states["first"] != ends - states["count"]).any():
            raise self._damaged("its states do not add up to its arcs")
        return states["final"].copy(), states["count"].astype(np.int32), arcs.view(np.uint8).copy().view(ARC)

    def _vector(self, n_states: int) -> tuple[NDArray[np.float32], Ints, NDArray[Any]]:
        """A file that was written to a pipe may give -1 states, and then ends with its last."""
        size = len(self._content) - self._position
        most = size // _VECTOR_STATE_SIZE if n_states == -1 else n_states
        if not 0 <= most <= min(size // _VECTOR_STATE_SIZE, MAX_CELLS):
            raise self._damaged(f"it is too short for its {n_states:,} states")
        finals, counts = np.empty(most, np.float32), np.empty(most, np.int32)
        arcs = np.empty(size // ARC.itemsize, ARC)
        content, room = ffi.from_buffer(self._content), ffi.from_buffer(arcs)
        body, done = ffi.new("Body *", (content, len(content), self._position, room)), 0
        while n := min(most - done, _STATES_BETWEEN_SIGNALS):
            done += (found := lib.read_states(body, n, pointer(finals[done:]), pointer(counts[done:])))
            if found < n:
                break
        self._position = body.position
        if done < n_states:
            raise self._damaged(f"state {done:,} does not fit in it")
        return finals[:done], counts[:done], arcs[: counts[:done].sum()]

    def _symbols(self) -> Symbols:
        if self._numbers("<i") != (_SYMBOLS_MAGIC,):
            raise self._damaged("a symbol table is missing")
        name, (_, size) = self._string(), self._numbers("<qq")
        pairs = ((self._string(), self._numbers("<q")[0]) for _ in range(size))
        return Symbols(name, {label: symbol for symbol, label in pairs})

    def _array(self, dtype: np.dtype[Any], count: int, aligned: bool = False) -> NDArray[Any]:
        self._take(-(len(MAGIC) + self._position) % _ALIGNMENT * aligned)
        return np.frombuffer(self._content, dtype, count, self._take(count * dtype.itemsize))

    def _numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self._content, self._take(struct.calcsize(layout)))

    def _string(self) -> str:
        first = self._take(*self._numbers("<i"))
        return compose(str(self._content[first : self._position], "utf-8", "replace"))

    def _take(self, size: int) -> int:
        """Pass over `size` bytes, and return where they start."""
        if not 0 <= size <= len(self._content) - self._position:
            raise self._damaged(f"it ends within the part that starts at byte {len(MAGIC) + self._position:,}")
        self._position += size
        return self._position - size

    def _damaged(self, cause: str) -> FormatError:
        return FormatError(f"{self._place}: the FST is damaged or cut short ({cause}); copy or build it again")
