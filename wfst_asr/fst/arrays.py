"""Moves an FST between pynini and NumPy in one piece, through the bytes of OpenFst's `const` format."""

import struct
from typing import Any, NamedTuple

import numpy as np
import pynini
import pywrapfst
from numpy.typing import ArrayLike, NDArray

ARC = np.dtype([("ilabel", "i4"), ("olabel", "i4"), ("weight", "f4"), ("target", "i4")])
_STATE = np.dtype([("final", "f4"), ("first", "u4"), ("count", "u4"), ("iepsilons", "u4"), ("oepsilons", "u4")])
_HEADER = struct.Struct("=ii5si8siiQqqq")
_MAGIC, _VERSION, _EXPANDED = 2125659606, 2, 1


class Arcs(NamedTuple):
    """An FST as arrays: `arcs[i]` leaves state `sources[i]`, and a state that is not final has an infinite cost."""

    start: int
    finals: NDArray[np.float32]
    sources: NDArray[np.intp]
    arcs: NDArray[Any]

    @classmethod
    def of(cls, fst: pynini.Fst) -> "Arcs":
        if fst.input_symbols() is not None or fst.output_symbols() is not None:
            fst = fst.copy().set_input_symbols(None).set_output_symbols(None)
        content = pywrapfst.convert(fst, "const").write_to_string()
        *_, start, n_states, n_arcs = _HEADER.unpack_from(content)
        states = np.frombuffer(content, _STATE, n_states, _HEADER.size)
        arcs = np.frombuffer(content, ARC, n_arcs, _HEADER.size + states.nbytes)
        return cls(start, states["final"].copy(), np.repeat(np.arange(n_states), states["count"]), arcs.copy())

    def offsets(self) -> NDArray[np.intp]:
        """Return where each state's arcs begin, and where the last one's end, once arcs are ordered by source."""
        return np.r_[0, np.bincount(self.sources, minlength=len(self.finals)).cumsum()]

    def where(self, kept: NDArray[np.bool_]) -> "Arcs":
        """Return the FST with only some of its arcs."""
        return self._replace(sources=self.sources[kept], arcs=self.arcs[kept])

    def to_fst(self) -> pynini.Fst:
        offsets = self.offsets()
        states = np.zeros(len(self.finals), _STATE)
        states["final"], states["first"], states["count"] = self.finals, offsets[:-1], np.diff(offsets)
        arcs = self.arcs[np.argsort(self.sources, kind="stable")]
        header = _HEADER.pack(
            _MAGIC, 5, b"const", 8, b"standard", _VERSION, 0, _EXPANDED, self.start, len(states), len(arcs)
        )
        return pynini.Fst.from_pywrapfst(pywrapfst.Fst.read_from_string(header + states.tobytes() + arcs.tobytes()))


def make_arcs(ilabels: ArrayLike, olabels: ArrayLike, weights: ArrayLike, targets: ArrayLike) -> NDArray[Any]:
    arcs = np.empty(np.size(targets), ARC)
    arcs["ilabel"], arcs["olabel"], arcs["weight"], arcs["target"] = ilabels, olabels, weights, targets
    return arcs


def chain(*pairs: tuple[int, int]) -> pynini.Fst:
    """Return the FST whose one path has these input and output labels."""
    fst = pynini.Fst()
    fst.add_states(len(pairs) + 1)
    for state, (ilabel, olabel) in enumerate(pairs):
        fst.add_arc(state, pynini.Arc(ilabel, olabel, 0, state + 1))
    return fst.set_start(0).set_final(len(pairs))


def has(fst: pynini.Fst, properties: pynini.FstProperties) -> bool:
    return fst.properties(properties, True) == properties
