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
_SYMBOLS_MAGIC = 2125658996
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


def read_fst(path: StrPath) -> Fst:
    with reading(path) as stream:
        if stream.read(len(MAGIC)) != MAGIC:
            raise FormatError(f"{path}: this is not a binary OpenFst file; if it is in text form, run fstcompile on it")
        return _Reader(stream.read(), str(path)).checked()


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

    def fst(self) -> Fst:
        kind, arc_type = self._string(), self._string()
        if "lookahead" in kind or kind == "ngram":
            raise FormatError(
                f"{self._place}: the FST's type is {kind[:40]!r}, so it is one half of a look-ahead graph, as Vosk's "
                "HCLr.fst and Gr.fst are; compose the halves with fstcompose, or give a whole HCLG.fst"
            )
        if kind not in ("vector", "const"):
            raise FormatError(
                f"{self._place}: the FST's type is {kind[:40]!r}; convert it with `fstconvert --fst_type=const`"
            )
        if arc_type not in ("standard", "log"):
            raise FormatError(f"{self._place}: the arcs' type is {arc_type[:40]!r}; give a graph with standard arcs")
        version, flags, _, start, n_states, n_arcs = self._numbers(_HEADER)
        inputs, outputs = (self._symbols() if flags & flag else None for flag in (_HAS_INPUTS, _HAS_OUTPUTS))
        if kind == "const":
            finals, counts, arcs = self._const(n_states, n_arcs, aligned=bool(version == 1 or flags & _IS_ALIGNED))
        else:
            finals, counts, arcs = self._vector(n_states)
        if self._position != len(self._content):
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

    def _array(self, dtype: np.dtype[Any], count: int, aligned: bool) -> NDArray[Any]:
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
