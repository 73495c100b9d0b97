"""Partial results. Words that have settled are read only once, however long the utterance goes on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from wfst_asr.backtrace.best_path import BestPath
from wfst_asr.backtrace.words import Backtracer, WordHypothesis, filled_slots, spoken_text
from wfst_asr.context.lists import Names
from wfst_asr.errors import UnsupportedError
from wfst_asr.result import Match, Result, Word
from wfst_asr.search.search import Search

PIECE = 16  # words are settled this many at a time


class PartialBacktrace:
    """The settled beginning of one utterance, in pieces."""

    def __init__(self, backtracer: Backtracer, names: Names, first_frame: int) -> None:
        self._backtracer, self._names, self._first_frame = backtracer, names, first_frame
        self._spoken = self._spotted = ""
        self._fillings: list[WordHypothesis] = []
        self._matches: tuple[Match, ...] = ()
        self._untimed: list[BestPath] = []  # the pieces whose words nobody has asked for yet
        self._words: list[Word] = []
        self._counts = [0]  # of words, before each piece

    def result(self, search: Search) -> Result:
        """Return the best words so far, and settle those that can no longer change."""
        backtracer, outcome = self._backtracer, search.partial()
        path, n_stable = BestPath.of(backtracer.search_graph, outcome, self._first_frame), outcome.n_stable
        path, tail = backtracer.so_far(path, self._names, n_stable)
        matches, spoken = backtracer.matches(path, tail), _joined(self._spoken, spoken_text(tail))
        text = _joined(self._spotted, *(match.text for match in matches)) or spoken
        n_pieces = len(self._counts) - 1 + len(self._untimed)
        result = Result(
            text=text,
            spoken=spoken,
            nearest=text,
            slots=filled_slots(self._fillings + tail),
            matches=self._matches + matches,
            cost=path.cost,
            frames=path.frames,
            complete=False,
            details=_Unfinished(partial(self._timed, n_pieces, path, tail, n_stable)),
        )
        if n_stable >= PIECE:
            self._settle(search, path, tail, n_stable)
        return result

    def _timed(self, n_pieces: int, path: BestPath, tail: list[WordHypothesis], n_stable: int) -> tuple[Word, ...]:
        """Return the words of the first pieces, and then those of `path`."""
        backtracer = self._backtracer
        for piece in self._untimed:
            hypotheses = backtracer.so_far(piece, self._names, len(piece.spans()))[1]
            self._words += backtracer.timed(piece, hypotheses, None, len(piece))
            self._counts.append(len(self._words))
        self._untimed.clear()
        return (*self._words[: self._counts[n_pieces]], *backtracer.timed(path, tail, None, n_stable))

    def _settle(self, search: Search, path: BestPath, tail: list[WordHypothesis], most: int) -> None:
        """Take the longest beginning that has at most so many spans, and that cuts no phrase in two."""
        n_spans, may_cut = sum(len(each.spans) for each in tail), self._backtracer.may_cut_after(tail)
        for count in range(len(tail), 0, -1):
            if n_spans <= most and may_cut[count - 1] and search.settle(n_spans):
                path, settled = path.up_to(tail[count - 1].spans[-1].last), tail[:count]
                matches = self._backtracer.matches(path, settled)
                self._untimed.append(path)
                self._spoken = _joined(self._spoken, spoken_text(settled))
                self._spotted = _joined(self._spotted, *(match.text for match in matches))
                self._fillings += [each for each in settled if each.slot]
                self._matches += matches
                return
            n_spans -= len(tail[count - 1].spans)


class _Unfinished(NamedTuple):
    """The details of a partial result. Nothing is known of the alternatives until the utterance ends."""

    timed: Callable[[], Sequence[Word]]

    def words(self) -> Sequence[Word]:
        return self.timed()

    def confidence(self, result: Result) -> None:
        return None

    def nbest(self, count: int) -> list[Result]:
        return []

    def lattice(self) -> NoReturn:
        raise UnsupportedError("a partial result has no lattice; use the one that finish() returns")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unfinished, (partial(tuple, self.timed()),)


def _joined(*texts: str) -> str:
    return " ".join(filter(None, texts))
