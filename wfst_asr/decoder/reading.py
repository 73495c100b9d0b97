"""Makes a `Result` of what the search found."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from wfst_asr.decoder.alternatives import Alternatives, Trace
from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.meaning import grammar_fields, slot_fields
from wfst_asr.decoder.mismatch import match_confidence
from wfst_asr.decoder.timing import Timer
from wfst_asr.decoder.transcriber import Names, Transcriber
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.lattice import Lattice
from wfst_asr.lattice.arcs import Arcs, join_words
from wfst_asr.lattice.confidence import Calibration
from wfst_asr.result import Result, Word
from wfst_asr.search.path import RECORD, Records, copy_calls, copy_records, words_of

RIVALS = 6  # ways into a node are enough to tell that a word is doubtful
PATHS_PER_SENTENCE = 20  # that are tried, since a grammar may refuse a path or write it like another
PICKLED_SENTENCES = 20  # of a grammar, which a pickled result can no longer interpret


class Reading:
    """The search's best path and its trace. It holds neither the scores nor the request's trees."""

    mismatch: float | None = None

    def __init__(self, transcriber: Transcriber, names: Names, outcome: Any, first_frame: int) -> None:
        self.transcriber, self.names, self.first_frame = transcriber, names, first_frame
        self.cost, self.frames, self.complete = outcome.cost, outcome.frames, outcome.complete
        self._path = copy_records(outcome.path, outcome.n_path)
        self._records, self._calls = copy_records(outcome.lattice, outcome.n_lattice), copy_calls(outcome)

    @cached_property
    def path(self) -> Records:
        return np.frombuffer(self._path, RECORD)

    @property
    def heard(self) -> list[Heard]:
        return self.transcriber.hear(self.path, self.names)

    @cached_property
    def alternatives(self) -> Alternatives:
        records = self._records or _chained(self.path)
        trace, floor = Trace(records, self._calls, self._calibration), self.cost - float(self.path["cost"][-1])
        return Alternatives.of(self.transcriber, self.names, trace, floor, self.frames, self.first_frame)

    @cached_property
    def confidences(self) -> list[float] | None:
        """One for each mark of a word."""
        return self._calibration and self._calibration.confidences(self.clues())

    def clues(self) -> NDArray[np.float32]:
        """These need neither the words' texts nor the far rivals, and so not the whole lattice."""
        assert self._calibration
        network, reach = self.transcriber.network, self._calibration.reach
        return self._calibration.first_clues(join_words(network, self._records, self._calls, reach, RIVALS))

    def result(self) -> Result:
        heard = self.heard
        fields: dict[str, Any] = {
            "text": " ".join([item.text for item in heard if item.text]),
            "slots": slot_fields(heard),
        }
        if self.transcriber.interpreter:
            fields = grammar_fields(self.transcriber, self.path, heard, fields["text"], self.complete, self.first_frame)
            self.mismatch = fields["mismatch"]
        return Result(fields.pop("text"), self.cost, self.frames, self.complete, self, **fields)

    def words(self) -> tuple[Word, ...]:
        return Timer(self.transcriber, self.path, self.first_frame).words(self.heard, self.confidences, len(self.path))

    def confidence(self, result: Result | None = None) -> float | None:
        """A command is as sure as its weakest word. Other speech has the share of its words that should be right."""
        confidences = self.confidences
        if self.mismatch is not None:
            return round(match_confidence(self.mismatch) * min(confidences or [1]), 4)
        return None if confidences is None else _mean(confidences)

    def nbest(self, count: int) -> list[Result]:
        results, paths = [self.result()], self.alternatives.lattice.paths()
        seen = {results[0].nearest}
        for path in islice(paths, min(count, 1 << 40) * PATHS_PER_SENTENCE):
            result = Alternative(self, self.alternatives, path).result()
            if result.nearest not in seen and (result.matched or not results[0].matched):
                results.append(result)
                seen.add(result.nearest)
                if len(results) == count:
                    break
        return results

    def lattice(self) -> Lattice:
        return self.alternatives.lattice

    def __reduce__(self) -> tuple[Any, ...]:
        sentences = None
        if self.transcriber.interpreter:
            sentences = self.nbest(PICKLED_SENTENCES)
            for result in sentences:
                result.details = Kept(result.words, result.confidence, self.lattice(), [])
        return Kept, (self.words(), self.confidence(), self.lattice(), sentences, self.complete)

    @cached_property
    def _calibration(self) -> Calibration | None:
        return Calibration.of(self.transcriber.graph, self.transcriber.network.options) if self._records else None


class Alternative(Reading):
    """Any path through a reading's lattice, which may have been rescored."""

    def __init__(self, reading: Reading, alternatives: Alternatives, arcs: Arcs) -> None:
        self.transcriber, self.names, self.first_frame = reading.transcriber, reading.names, reading.first_frame
        self.cost, self.frames, self.complete = alternatives.lattice.cost(arcs), reading.frames, reading.complete
        self.alternatives, self.path, self._arcs = alternatives, alternatives.records(arcs), arcs

    @cached_property
    def confidences(self) -> list[float] | None:
        return self.alternatives.judge.confidences(self._arcs)


class Kept(NamedTuple):
    """What is left of a reading once it has been pickled, without its graph."""

    kept_words: Sequence[Word]
    kept_confidence: float | None
    kept_lattice: Lattice
    sentences: list[Result] | None = None  # None if the lattice tells all that there is to know of them
    complete: bool = True

    def words(self) -> Sequence[Word]:
        return self.kept_words

    def confidence(self, result: Result) -> float | None:
        return self.kept_confidence

    def nbest(self, count: int) -> list[Result]:
        if self.sentences is not None:
            return self.sentences[:count]
        lattice, own = self.kept_lattice, " ".join(word.text for word in self.kept_words)
        results = [Result(own, 0.0, lattice.frames, self.complete, self)]
        for text, cost, words in lattice.nbest(count):
            confidence = lattice.calibration and _mean([word.confidence or 0.0 for word in words])
            kept = self._replace(kept_words=words, kept_confidence=confidence)
            if text != own:
                results.append(
                    Result(text, cost, lattice.frames, self.complete, kept, slots=slot_fields(cast(Any, words)))
                )
        return results[:count]

    def lattice(self) -> Lattice:
        return self.kept_lattice


def read(transcriber: Transcriber, names: Names, outcome: Any, first_frame: int = 0) -> Result:
    reading = Reading(transcriber, names, outcome, first_frame)
    if outcome.highest_word >= MAX_WORDS or transcriber.interpreter:
        return reading.result()
    # Most sentences have only the graph's own words, and so need no look at the path.
    text = " ".join(filter(None, map(transcriber.printed.__getitem__, words_of(outcome))))
    return Result(text, reading.cost, reading.frames, reading.complete, reading)


def _mean(confidences: list[float]) -> float:
    """With no words, nothing has been recognised."""
    return round(sum(confidences) / max(1, len(confidences)), 4)


def _chained(path: Records) -> bytes:
    """Return a path as a trace with no alternatives."""
    records = path.copy()
    records["previous"][1:] = np.arange(len(path) - 1)
    return records.tobytes()
