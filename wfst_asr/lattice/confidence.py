"""The chance that a word is right: a logistic function of the clues that native/api.h lists."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.topology import Ctc
from wfst_asr.lattice.arcs import Arcs
from wfst_asr.lattice.calibration import WEIGHTS
from wfst_asr.native import pointer

CLUES = [name for name, _ in ffi.typeof("ConfidenceFeatures").fields]

_ODDS = CLUES.index("odds")
_GRAMMAR_TEMPERATURE = 2.0  # a grammar's rivals differ by whole words, and so cost more


class Calibration(NamedTuple):
    kind: str  # a key of WEIGHTS
    temperature: float  # divides costs, to make probabilities of them

    @classmethod
    def of(cls, graph: Graph, options: Options) -> "Calibration":
        """A CTC model's scores are probabilities as they are. Others are scaled as the language model is."""
        topology, temperature = graph.topology, max(1.0, options.lm_weight)
        if graph.sounds is None:
            return cls("imported", temperature)
        kind = "hmm"
        if isinstance(topology, Ctc):
            kind = "pieces" if len(topology.letters) > 2 * topology.n_columns else "characters"
        if graph.grammar:
            return cls(f"{kind} grammar", temperature * _GRAMMAR_TEMPERATURE)
        return cls(kind, temperature)

    @property
    def reach(self) -> float:
        """The lattice beam beyond which rivals no longer count."""
        return lib.REACH * self.temperature

    def clues(self, arcs: Arcs, path: Arcs) -> NDArray[np.float32]:
        """Return a row for each word of a path, whose last arc has none."""
        lattice, words = (pointer(array, "WordArc") for array in (arcs, path))
        return self._clues(lattice, len(arcs), words, len(path) - 1)

    def first_clues(self, lattice: Any) -> NDArray[np.float32]:
        """Do the same for the search's own path through a `WordLattice`."""
        path = _uncleared("WordArc[]", lattice.n_arcs)
        return self._clues(lattice.arcs, lattice.n_arcs, path, lib.first_path(lattice.arcs, lattice.n_arcs, path) - 1)

    def confidences(self, clues: NDArray[np.float32]) -> list[float]:
        """None is above its word's posterior, however well the word fits: its rivals may fit as well."""
        odds = np.minimum(clues.dot(_WEIGHTS[self.kind]), clues[:, _ODDS])
        return (0.5 + 0.5 * np.tanh(odds / 2)).round(4).tolist()

    def _clues(self, arcs: Any, n_arcs: int, path: Any, n_words: int) -> NDArray[np.float32]:
        clues = np.empty((n_words, len(CLUES)), np.float32)
        if not lib.confidence_features(
            arcs, n_arcs, path, n_words, self.temperature, ffi.from_buffer("ConfidenceFeatures[]", clues)
        ):
            raise MemoryError
        return clues


_uncleared = ffi.new_allocator(should_clear_after_alloc=False)
_WEIGHTS = {kind: np.array(weights) for kind, weights in WEIGHTS.items()}
