"""Partial results, which take no longer as an utterance goes on: words that have settled are read only once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.meaning import grammar_fields, slot_fields
from wfst_asr.decoder.timing import Timer
from wfst_asr.decoder.transcriber import Names, Transcriber
from wfst_asr.decoder.views import Chain
from wfst_asr.result import Result, Word
from wfst_asr.search.path import RECORD, Records, copy_records, settle
from wfst_asr.search.search import Search

PIECE = 16  # words are settled this many at a time


class Progress:
    """The settled beginning of one utterance, in pieces. Its lists only grow."""

    def __init__(self, transcriber: Transcriber, names: Names, first_frame: int) -> None:
        self._transcriber, self._names, self._first_frame = transcriber, names, first_frame
        self.texts: list[str] = []
        self.fillings: list[Heard] = []
        self.matches: list[Any] = []
        self._paths: list[bytes] = []  # of the pieces whose words nobody has asked for yet
        self._words: list[Word] = []
        self._counts = [0]  # of words, before each piece

    def partial(self, search: Search) -> Result:
        outcome, spotting = search.partial(), self._transcriber.graph.spotting
        path, n_stable = np.frombuffer(copy_records(outcome.path, outcome.n_path), RECORD), outcome.n_stable
        if spotting:  # a phrase is reported only once it is certain
            path = path[: outcome.spans[n_stable - 1].last + 1] if n_stable else path[:1]
        heard = self._hear(path)
        result = Partial(self, outcome, path, heard, self._spot(path, heard) if spotting else ())
        if n_stable >= PIECE:
            self._settle(search, path, heard, n_stable)
        return result

    def words(self, n_pieces: int, path: Records, heard: list[Heard], n_stable: int) -> Sequence[Word]:
        """Return the words of the first pieces, and then those of `path`."""
        for piece in (np.frombuffer(piece, RECORD) for piece in self._paths):
            self._words += self._time(piece, self._hear(piece), len(piece))
            self._counts.append(len(self._words))
        self._paths.clear()
        tail = self._time(path, heard, n_stable)
        return Chain(self._words, self._counts[n_pieces], tail) if n_pieces else tail

    def _settle(self, search: Search, path: Records, heard: list[Heard], most: int) -> None:
        """Take the longest beginning that has at most so many spans, and that cuts no phrase in two."""
        spotting, n_spans = self._transcriber.graph.spotting, sum(len(item.spans) for item in heard)
        parse = self._transcriber.sentences.parse([item.symbol for item in heard]) if spotting else None
        for count in range(len(heard), 0, -1):
            item = heard[count - 1]
            is_end = not parse or parse.arcs[count - 1][1] == self._transcriber.sentences.start
            if n_spans <= most and is_end and settle(search, n_spans):
                path, heard = path[: item.spans[-1].last + 1], heard[:count]
                self._paths.append(path.tobytes())
                self.texts.append(_spoken(heard))
                self.fillings += [item for item in heard if item.slot]
                self.matches += self._spot(path, heard) if spotting else ()
                return
            n_spans -= len(item.spans)

    def _hear(self, path: Records) -> list[Heard]:
        transcriber = self._transcriber
        return (transcriber.hear if transcriber.graph.spotting else transcriber.entries)(path, self._names)

    def _spot(self, path: Records, heard: list[Heard]) -> Sequence[Any]:
        return grammar_fields(self._transcriber, path, heard, "", False, self._first_frame).get("matches", ())

    def _time(self, path: Records, heard: list[Heard], n_stable: int) -> tuple[Word, ...]:
        return Timer(self._transcriber, path, self._first_frame).words(heard, None, n_stable)


class Partial(Result):
    """The best words so far. What grows with the utterance is put together only if it is read."""

    def __init__(self, progress: Progress, outcome: Any, path: Records, heard: list[Heard], matches: Any) -> None:
        self.cost, self.frames, self.complete, self.tags = outcome.cost, outcome.frames, False, {}
        self.details = _Unjudged()
        self._progress, self._tail = progress, (path, heard, outcome.n_stable)
        self._n_pieces, self._n_fillings = len(progress.texts), len(progress.fillings)
        if matches or progress.matches:
            self.matches = Chain(progress.matches, len(progress.matches), matches)

    @cached_property
    def spoken(self) -> str:  # type: ignore[override]
        return " ".join(filter(None, [*self._progress.texts[: self._n_pieces], _spoken(self._tail[1])]))

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return " ".join(match.text for match in self.matches) or self.spoken

    @property
    def nearest(self) -> str:  # type: ignore[override]
        return self.text

    @cached_property
    def slots(self) -> dict[str, Any]:  # type: ignore[override]
        return slot_fields(self._progress.fillings[: self._n_fillings] + self._tail[1])

    @cached_property
    def words(self) -> Sequence[Word]:
        return self._progress.words(self._n_pieces, *self._tail)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: getattr(self, name) for name in ("spoken", "slots", "words", "matches")}
        return Result, (self.text, self.cost, self.frames, False, self.details), fields


class _Unjudged:
    """Nothing is known of the alternatives until the utterance ends."""

    def words(self) -> Sequence[Word]:
        return ()

    def confidence(self, result: Result) -> None:
        return None

    def nbest(self, count: int) -> list[Result]:
        return []

    def lattice(self) -> None:
        return None


def _spoken(heard: list[Heard]) -> str:
    return " ".join([item.text for item in heard if item.text])
