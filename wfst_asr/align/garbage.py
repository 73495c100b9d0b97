"""The garbage model, or filler, which fits any speech a little worse than its right words and far better than others.

It is one more label of the topology, and reads one more column of the scores.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from wfst_asr.backtrace.best_path import BestPath, WordSegment
from wfst_asr.graph.packed import ArcList, make_arcs
from wfst_asr.graph.topology import HMM_MOVE, HMM_STATE, Ctc, Hmm, Topology, Transducer

TOKEN_COST = 3.0  # of a frame, above its best score
_HMM_SHARE = 0.17  # that cost, as a share of the distance from a frame's best score to its median
_SAMPLED_FRAMES, _SAMPLED_COLUMNS = 12, 200
_LIKELY_TOKENS = 48  # in a frame

T = TypeVar("T", bound=Topology)


def garbage_model(topology: Topology) -> "GarbageModel[Any]":
    kinds: dict[type, type[GarbageModel[Any]]] = {Ctc: _CtcGarbage, Transducer: _TransducerGarbage, Hmm: _HmmGarbage}
    return kinds[type(topology)](topology)


class GarbageModel(ABC, Generic[T]):
    misfit: float  # a stretch does not fit if it costs this many frames of filler more than filler would

    def __init__(self, plain: T) -> None:
        self.plain = plain
        # Any column may follow the filler's, and it any.
        self._changes: dict[str, Any] = {"successors": None, "successor_offsets": None}
        self._changes |= {"n_labels": plain.n_labels + 1, "n_columns": plain.n_columns + 1}

    @property
    @abstractmethod
    def topology(self) -> T:
        """That in which the label `plain.n_labels` is the filler."""

    @abstractmethod
    def frame_cost(self, scores: NDArray[Any]) -> float:
        """Return what a frame of filler costs among these."""

    @abstractmethod
    def frames_for(self, path: BestPath, word: WordSegment) -> int:
        """Return how many frames of filler would stand in for a word."""

    def with_loops(self, graph: ArcList) -> ArcList:
        """Return an L∘G in which the filler may go on for as long as it is needed."""
        return graph

    def with_column(self, scores: NDArray[Any], cost: float, narrow: bool) -> NDArray[Any]:
        """Return scores with the filler's. If `narrow`, drop those that slow the search and that filler can do for."""
        return np.column_stack([scores, scores.max(axis=1) - np.float32(cost)])


class _CtcGarbage(GarbageModel[Any]):
    misfit = 20

    @cached_property
    def topology(self) -> Ctc:
        plain = self.plain
        label, column, offsets, flags = plain.n_labels, plain.n_columns, plain.letter_offsets, plain.letter_flags
        letters = [plain.separator, label] if plain.silence == plain.separator >= 0 else [label]
        return replace(  # the column of the last separator stays last
            plain,
            **self._changes,
            is_silence=np.insert(plain.is_silence, column, 0),
            letters=np.insert(plain.letters, offsets[column], letters),
            letter_flags=flags if flags is None else np.insert(flags, offsets[column], [0] * len(letters)),
            letter_offsets=np.r_[offsets[: column + 1], offsets[column:] + len(letters)],
        )

    def frame_cost(self, scores: NDArray[Any]) -> float:
        return TOKEN_COST

    def frames_for(self, path: BestPath, word: WordSegment) -> int:
        return len(path.units(word.first, word.last))

    def with_loops(self, graph: ArcList) -> ArcList:
        filler = self.plain.n_labels
        states = graph.arcs["target"][graph.arcs["label"] == filler]
        for label in {filler, self.plain.separator} - {-1}:
            graph = graph.plus(states, make_arcs(len(states), label, 0, states))
        return graph

    def with_column(self, scores: NDArray[Any], cost: float, narrow: bool) -> NDArray[Any]:
        scores = super().with_column(scores, cost, narrow)
        if narrow and scores.shape[1] > _LIKELY_TOKENS:  # CTC tries each token on every hypothesis
            unlikely = scores < np.partition(scores, -_LIKELY_TOKENS)[:, -_LIKELY_TOKENS, None]
            unlikely[:, [self.plain.blank, -1]] = False
            scores[unlikely] = -np.inf
        return scores


class _TransducerGarbage(_CtcGarbage):
    misfit = 8  # once it has gone astray, its blanks cost less than CTC's do

    def with_column(self, scores: NDArray[Any], cost: float, narrow: bool) -> NDArray[Any]:
        return scores  # they are the encoder's frames, and the search adds the column to the joiner's rows


class _HmmGarbage(GarbageModel[Hmm]):
    misfit = 40

    @cached_property
    def topology(self) -> Hmm:
        plain = self.plain
        label, state, move = plain.n_labels, np.zeros(1, HMM_STATE), np.zeros(1, HMM_MOVE)
        state["unit"], state["phone"], state["first_move"], state["n_moves"] = -1, label, len(plain.moves), 1
        state["column"] = state["loop_column"] = plain.n_columns
        move["target"] = -1
        # To its neighbours, it is as the edge of the utterance: phone 0, and context 0.
        entries, contexts = np.c_[plain.entries, plain.entries[:, 0]], np.pad(plain.contexts, [(0, 0), (0, 1)])
        if plain.delay:  # a phone starts once the next is known, so it waits in a context of its own
            contexts[:, label] = len(contexts)
            entries, contexts = np.r_[entries, entries[:1]], np.r_[contexts, contexts[:1]]
        entries[np.s_[-1, :] if plain.delay else np.s_[:, label]] = len(plain.states)
        return replace(
            plain,
            **self._changes,
            is_silence=np.pad(plain.is_silence, (0, 1)),
            states=np.r_[plain.states, state],
            moves=np.r_[plain.moves, move],
            entries=np.ascontiguousarray(entries),
            contexts=np.ascontiguousarray(contexts),
        )

    def frame_cost(self, scores: NDArray[Any]) -> float:
        """It depends on how far apart the model's scores lie."""
        sample = scores[:: math.ceil(len(scores) / _SAMPLED_FRAMES)].astype(np.float32)
        ranked = np.sort(sample[:, :: math.ceil(sample.shape[1] / _SAMPLED_COLUMNS)])
        return _HMM_SHARE * float(np.minimum(sample.max(axis=1) - ranked[:, ranked.shape[1] // 2], 1e3).mean())

    def frames_for(self, path: BestPath, word: WordSegment) -> int:
        return word.frames
