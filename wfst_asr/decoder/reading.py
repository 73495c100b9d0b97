"""Makes a `Result` of what the search found."""

from functools import cached_property
from typing import Any

import numpy as np

from wfst_asr.decoder.meaning import grammar_fields, slot_fields
from wfst_asr.decoder.timing import timed_words
from wfst_asr.decoder.transcriber import Heard, Names, Transcriber
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.result import Result, Word
from wfst_asr.search.path import RECORD, Records, copy_records, words_of


class Reading:
    """One path and its lattice, copied out of the search. It holds neither the scores nor the request's trees."""

    def __init__(
        self,
        transcriber: Transcriber,
        names: Names,
        path: bytes,
        lattice: bytes,
        first_frame: int,
        n_stable: int | None,
    ) -> None:
        self.transcriber, self.names, self.first_frame = transcriber, names, first_frame
        self._path, self._lattice, self._n_stable = path, lattice, n_stable

    @cached_property
    def path(self) -> Records:
        return np.frombuffer(self._path, RECORD)

    @cached_property
    def heard(self) -> list[Heard]:
        return self.transcriber.hear(self.path, self.names)

    def result(self, cost: float, frames: int, complete: bool) -> Result:
        spoken = " ".join([item.text for item in self.heard if item.text])
        if self.transcriber.interpreter and self._n_stable is None:
            fields = grammar_fields(self.transcriber, self.path, self.heard, spoken, complete)
            return Result(fields.pop("text"), cost, frames, complete, self, **fields)
        return Result(spoken, cost, frames, complete, self, slots=slot_fields(self.heard))

    def words(self) -> tuple[Word, ...]:
        return timed_words(self.transcriber, self.path, self.heard, self.first_frame, self._n_stable)

    def confidence(self, result: Result) -> float | None:
        return None

    def nbest(self, count: int) -> list[Result]:
        raise NotImplementedError

    def lattice(self) -> Any:
        raise NotImplementedError


def read(transcriber: Transcriber, names: Names, outcome: Any, first_frame: int = 0, partial: bool = False) -> Result:
    path, lattice = copy_records(outcome.path, outcome.n_path), copy_records(outcome.lattice, outcome.n_lattice)
    reading = Reading(transcriber, names, path, lattice, first_frame, outcome.n_stable if partial else None)
    if outcome.highest_word >= MAX_WORDS or transcriber.interpreter:
        return reading.result(outcome.cost, outcome.frames, outcome.complete)
    # Most sentences have only the graph's own words, and so need no look at the path.
    text = " ".join(filter(None, map(transcriber.printed.__getitem__, words_of(outcome))))
    return Result(text, outcome.cost, outcome.frames, outcome.complete, reading)
