"""How far speech is from the words that a grammar found in it. 1 is the limit, for every kind of model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from wfst_asr._native import ffi, lib
from wfst_asr.decoder.heard import Heard
from wfst_asr.graph import Graph
from wfst_asr.graph.cells import FIRST_UNIT
from wfst_asr.graph.tolerance import Tolerance
from wfst_asr.graph.topology import Ctc
from wfst_asr.native import pointer
from wfst_asr.search.path import Records
from wfst_asr.symbols import WILDCARD

FREE_LENIENCY = 2.0  # a wildcard has only the lexicon's words, which need not be the ones that were said
UNCOUNTED_FRAMES = 2  # so that a word squeezed into the best few frames of a silence does not pass
_STEEPNESS = 4


def match_confidence(mismatch: float) -> float:
    """Return a number from 1, for a perfect fit, to 0. It is a half at the default threshold."""
    return round(1 / (1 + min(mismatch, 1e30) ** _STEEPNESS), 4)


class Gauge:
    """Measures paths through one graph."""

    def __init__(self, graph: Graph, blank_penalty: float) -> None:
        self._tolerance, topology = Tolerance.from_arrays(graph.meaning, graph.path), graph.topology
        self._is_ctc, self._is_pause = graph.is_ctc, topology.is_silence
        self._leniency = 1.0 if graph.spelling else FREE_LENIENCY
        self._fields = {"is_silence": pointer(topology.is_silence), "slack": self._tolerance.slack, "blank": -1}
        if isinstance(topology, Ctc):
            letters = pointer(np.diff(topology.letter_offsets))
            self._fields |= {"letters": letters, "blank": topology.blank, "blank_penalty": blank_penalty}
        self._steps = ffi.new("FitScale *", self._fields)

    def sentence(self, path: Records, heard: Sequence[Heard]) -> float:
        """Return the mismatch of a whole utterance."""
        return self._mismatch(path, heard, 1, len(path), self._tolerance.overall)

    def phrase(self, path: Records, heard: Sequence[Heard]) -> float:
        """Return the mismatch of some words among others."""
        first, last = heard[0].spans[0].first, min(heard[-1].spans[-1].last + 1, len(path))
        if not self._is_ctc:  # the pause before it may hold any noise
            first = next((record for record in range(first, last) if self._sounds(path, record)), first)
        return self._mismatch(path, heard, first, last, self._tolerance.spotted)

    def _mismatch(self, path: Records, heard: Sequence[Heard], first: int, last: int, overall: float) -> float:
        """Free speech fits whatever was said, so it is kept from vouching for the words around it."""
        cuts = [first]
        for item in heard:
            if item.symbol == WILDCARD:
                cuts += [max(first, item.spans[0].first), item.spans[-1].last]
        fits = [self._fit(path, *stretch) for stretch in pairwise([*cuts, last])]
        fixed, free = fits[::2], fits[1::2]
        return max(
            max([fit.worst for fit in fixed]) / self._tolerance.local,
            self._rate(fixed) / overall,
            *[self._rate([fit]) / (self._tolerance.overall * self._leniency) for fit in free],
        )

    def _fit(self, path: Records, first: int, last: int) -> Any:
        """A CTC word's boundary, and so its first piece, is paid for by the time that the word before it is marked."""
        while self._is_ctc and first > 1 and not self._sounds(path, first - 1):
            first -= 1
        return lib.measure_fit(self._steps, ffi.from_buffer("Backpointer[]", path), first, last)

    def _sounds(self, path: Records, record: int) -> bool:
        mark = path["olabel"][record]
        return mark <= FIRST_UNIT and not self._is_pause[FIRST_UNIT - mark]

    def _rate(self, fits: list[Any]) -> float:
        steps = sum([fit.steps for fit in fits]) - (0 if self._is_ctc else UNCOUNTED_FRAMES)
        return sum([fit.excess for fit in fits]) / max(1, steps)
