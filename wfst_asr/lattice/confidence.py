"""The chance that a word is right: a logistic function of the features that native/api.h lists."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.language import GrammarLanguage
from wfst_asr.lattice.arcs import WordArcs
from wfst_asr.lattice.calibration import WEIGHTS
from wfst_asr.native import pointer

FEATURES = [name for name, _ in ffi.typeof("ConfidenceFeatures").fields]

_ODDS = FEATURES.index("odds")
_GRAMMAR_TEMPERATURE = 2.0  # a grammar's rivals differ by whole words, and so cost more


class Calibration(NamedTuple):
    kind: str  # a key of WEIGHTS
    temperature: float  # divides costs, to make probabilities of them

    @classmethod
    def of(cls, graph: Graph, options: Options) -> "Calibration":
        """A CTC model's scores are probabilities as they are. Others are scaled as the language model is."""
        kind, temperature = graph.model_defaults.confidence, max(1.0, options.lm_weight)
        if isinstance(graph.language, GrammarLanguage):
            return cls(f"{kind} grammar", temperature * _GRAMMAR_TEMPERATURE)
        return cls(kind if graph.lexicon else "imported", temperature)

    @property
    def reach(self) -> float:
        """The lattice beam beyond which rivals no longer count."""
        return lib.REACH * self.temperature

    def features(self, arcs: WordArcs, path: WordArcs) -> NDArray[np.float32]:
        """Return a row for each word of a path, whose last arc has none."""
        lattice, words = (pointer(array, "WordArc") for array in (arcs, path))
        return self._features(lattice, len(arcs), words, len(path) - 1)

    def first_features(self, lattice: Any) -> NDArray[np.float32]:
        """Do the same for the search's own path through a `WordLattice`."""
        path = _uncleared("WordArc[]", lattice.n_arcs)
        return self._features(
            lattice.arcs, lattice.n_arcs, path, lib.first_path(lattice.arcs, lattice.n_arcs, path) - 1
        )

    def confidences(self, features: NDArray[np.float32]) -> list[float]:
        """None is above its word's posterior, however well the word fits: its rivals may fit as well."""
        odds = np.minimum(features.dot(_WEIGHTS[self.kind]), features[:, _ODDS])
        return (0.5 + 0.5 * np.tanh(odds / 2)).round(4).tolist()

    def _features(self, arcs: Any, n_arcs: int, path: Any, n_words: int) -> NDArray[np.float32]:
        features = np.empty((n_words, len(FEATURES)), np.float32)
        if not lib.confidence_features(
            arcs, n_arcs, path, n_words, self.temperature, ffi.from_buffer("ConfidenceFeatures[]", features)
        ):
            raise MemoryError
        return features


_uncleared = ffi.new_allocator(should_clear_after_alloc=False)
_WEIGHTS = {kind: np.array(weights) for kind, weights in WEIGHTS.items()}
