"""Gives words and their phones their times."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.transcriber import Transcriber
from wfst_asr.decoder.views import Later
from wfst_asr.graph.cells import GAP
from wfst_asr.result import Phone, Seconds, Word, times_of
from wfst_asr.search.path import Records, Span, units_of


def frame_shift_of(transcriber: Transcriber) -> Seconds | None:
    """An imported graph does not tell where its words begin and end, so they get no times."""
    return transcriber.frame_shift if transcriber.graph.sounds else None


class Timer:
    """Times one path, which begins at `first_frame` of its stream."""

    def __init__(self, transcriber: Transcriber, path: Records, first_frame: int) -> None:
        self._graph, self._shift = transcriber.graph, frame_shift_of(transcriber)
        self._path, self._first_frame = path, first_frame

    def words(self, heard: list[Heard], confidences: Sequence[float] | None, n_stable: int) -> tuple[Word, ...]:
        """An entry of several words is split if it is said in as many parts. Each mark of a word has a confidence."""
        words: list[Word] = []
        sureness: Iterator[float | None] = repeat(None) if confidences is None else iter(confidences)
        for item in heard:
            spans, n_stable = item.spans, n_stable - len(item.spans)
            if len(spans) == 1:
                parts = [(item.text, spans[0], spans[0], next(sureness))]
            else:
                texts, each = item.text.split(" "), _by_span(spans, sureness)
                whole = [(item.text, spans[0], spans[-1], each[-1])]
                parts = list(zip(texts, spans, spans, each, strict=True)) if len(texts) == len(spans) else whole
            for text, first, last, confidence in parts:
                if text:
                    times = times_of(self._first_frame + first.start, self._first_frame + last.end, self._shift)
                    phones = Later(self._phones, first.first, last.last, last.end)
                    words.append(Word(text, *times, confidence, item.unknown, item.slot, n_stable >= 0, phones))
        return tuple(words)

    def _phones(self, first: int, last: int, end: int) -> tuple[Phone, ...]:
        if not self._graph.sounds:
            return ()
        names, is_silence, offset = self._graph.sounds.unit_names(), self._graph.topology.is_silence, self._first_frame
        units = units_of(self._path, first, last)
        ends = [frame for _, frame in units[1:]] + [end]
        return tuple(
            Phone(names[unit], *times_of(offset + start, offset + end, self._shift))
            for (unit, start), end in zip(units, ends, strict=False)
            if not is_silence[unit]
        )


def _by_span(spans: list[Span], confidences: Iterator[float | None]) -> list[float | None]:
    """The parts of a phrase share the confidence of its last."""
    each: list[float | None] = []
    for count, span in enumerate(spans, 1):
        if span.word != GAP:
            each += [next(confidences)] * (count - len(each))
    return each
