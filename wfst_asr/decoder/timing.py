"""Gives words and their phones their times."""

from wfst_asr.decoder.transcriber import Heard, Transcriber
from wfst_asr.result import Phone, Seconds, Word
from wfst_asr.search.path import Records, Span, units_of


def timed_words(
    transcriber: Transcriber, path: Records, heard: list[Heard], first_frame: int, n_stable: int | None
) -> tuple[Word, ...]:
    """An entry of several words is split where it is said in as many parts as it is written."""
    graph, shift = transcriber.graph, transcriber.frame_shift
    names, is_pause = graph.sounds.unit_names() if graph.sounds else [], graph.topology.is_pause

    def times(start: int, end: int) -> tuple[Seconds | None, Seconds | None, int, int]:
        start, end = first_frame + start, first_frame + end
        return (round(start * shift, 6), round(end * shift, 6), start, end) if shift else (None, None, start, end)

    def phones(spans: list[Span]) -> tuple[Phone, ...]:
        units = units_of(path, spans[0].first, spans[-1].last)
        ends = [frame for _, frame in units[1:]] + [spans[-1].end]
        return tuple(
            Phone(names[u], *times(start, end)) for (u, start), end in zip(units, ends, strict=False) if not is_pause[u]
        )

    words, n_spans = [], 0
    for item in heard:
        n_spans += len(item.spans)
        final, texts = n_stable is None or n_spans <= n_stable, item.text.split(" ")
        parts = (
            zip(texts, ([span] for span in item.spans), strict=True)
            if len(texts) == len(item.spans)
            else [(item.text, item.spans)]
        )
        words += [
            Word(text, *times(spans[0].start, spans[-1].end), None, item.unknown, item.slot, final, phones(spans))
            for text, spans in parts
            if text
        ]
    return tuple(words)
