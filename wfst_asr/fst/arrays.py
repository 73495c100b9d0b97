"""Moves an FST between pynini and NumPy in one piece, through the bytes of OpenFst's `const` format."""

from typing import Any, NamedTuple

import numpy as np
import pynini
import pywrapfst
from numpy.typing import ArrayLike, NDArray

from wfst_asr.fst.file import ARC, const_bytes, parse_unchecked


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
        start, finals, counts, arcs, *_ = parse_unchecked(pywrapfst.convert(fst, "const").write_to_string())
        return cls(start, finals, np.arange(len(counts)).repeat(counts), arcs)

    def offsets(self) -> NDArray[np.intp]:
        """Return where each state's arcs begin, and where the last one's end, once arcs are ordered by source."""
        return np.r_[0, np.bincount(self.sources, minlength=len(self.finals)).cumsum()]

    def where(self, kept: NDArray[np.bool_]) -> "Arcs":
        """Return the FST with only some of its arcs."""
        return self._replace(sources=self.sources[kept], arcs=self.arcs[kept])

    def to_fst(self) -> pynini.Fst:
        arcs = self.arcs[np.argsort(self.sources, kind="stable")]
        content = const_bytes(self.start, self.finals, np.diff(self.offsets()), arcs)
        return pynini.Fst.from_pywrapfst(pywrapfst.Fst.read_from_string(content))


def fst_arcs(ilabels: ArrayLike, olabels: ArrayLike, weights: ArrayLike, targets: ArrayLike) -> NDArray[Any]:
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
