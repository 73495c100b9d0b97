"""How far speech is from the words that a grammar found in it. 1 is the limit, for every kind of model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wfst_asr.decoder._native import ffi, lib
from wfst_asr.decoder.heard import Heard
from wfst_asr.graph import Graph
from wfst_asr.graph.cells import FIRST_UNIT
from wfst_asr.graph.tolerance import Tolerance
from wfst_asr.graph.topology import Ctc
from wfst_asr.native import pointer
from wfst_asr.search.path import Records
from wfst_asr.symbols import WILDCARD

FREE_LENIENCY = 2.0  # a wildcard has only the lexicon's words, which need not be the ones that were said
_STEEPNESS = 4


def match_confidence(mismatch: float) -> float:
    """Return a number from 1, for a perfect fit, to 0. It is a half at the default threshold."""
    return 1 / (1 + min(mismatch, 1e30) ** _STEEPNESS)


class Gauge:
    """Measures paths through one graph."""

    def __init__(self, graph: Graph) -> None:
        self._tolerance, topology = Tolerance.from_arrays(graph.meaning, graph.path), graph.topology
        self._is_ctc, self._is_pause = graph.is_ctc, topology.is_pause
        self._leniency = 1.0 if graph.spelling else FREE_LENIENCY
        letters = pointer(ffi, np.diff(topology.letter_offsets)) if isinstance(topology, Ctc) else ffi.NULL
        self._fields = (letters, pointer(ffi, topology.is_pause), self._tolerance.slack)
        self._steps = ffi.new("Steps *", self._fields)

    def sentence(self, path: Records, heard: Sequence[Heard]) -> float:
        """Return the mismatch of a whole utterance."""
        return self._mismatch(path, heard, 1, len(path), self._tolerance.overall)

    def phrase(self, path: Records, heard: Sequence[Heard]) -> float:
        """Return the mismatch of some words among others."""
        first, marks = heard[0].spans[0].first, path["mark"]

        def sounds(record: int) -> bool:
            return marks[record] <= FIRST_UNIT and not self._is_pause[FIRST_UNIT - marks[record]]

        if self._is_ctc:  # the boundary before the phrase must have been heard too, or it is only a word's tail
            while first > 1 and not sounds(first - 1):
                first -= 1
        else:
            first = next(filter(sounds, range(first, len(path))), first)
        return self._mismatch(path, heard, first, min(heard[-1].spans[-1].last + 1, len(path)), self._tolerance.spotted)

    def _mismatch(self, path: Records, heard: Sequence[Heard], first: int, last: int, overall: float) -> float:
        """Free speech fits whatever was said, so it is kept from vouching for the words around it."""
        records, cuts = ffi.from_buffer(path), [first]
        for item in heard:
            if item.symbol == WILDCARD:
                cuts += [max(first, item.spans[0].first), item.spans[-1].last]
        fits = [lib.measure_fit(self._steps, records, a, b) for a, b in zip(cuts, [*cuts[1:], last], strict=True)]
        fixed, free = fits[::2], fits[1::2]
        return max(
            max([fit.worst for fit in fixed]) / self._tolerance.local,
            self._rate(fixed) / overall,
            *[self._rate([fit]) / (self._tolerance.overall * self._leniency) for fit in free],
        )

    def _rate(self, fits: list[Any]) -> float:
        return sum([fit.excess for fit in fits]) / max(1, sum([fit.steps for fit in fits]))
