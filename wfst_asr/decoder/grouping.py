"""Groups a path's words as the grammar does: those of one wildcard, and those of one spotted phrase."""

from collections.abc import Iterator

from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.sentences import Sentences
from wfst_asr.symbols import WILDCARD


def sentences_among(sentences: Sentences, heard: list[Heard]) -> Iterator[tuple[list[Heard], bool]]:
    """Split a spotting graph's words where they pass its start, and tell which parts are filler."""
    parse = sentences.parse([item.symbol for item in heard])
    if parse is None or not heard:
        yield heard, True
        return
    starts = [i for i, (source, _) in enumerate(parse.arcs) if source == sentences.start]
    for first, last in zip(starts, [*starts[1:], len(heard)], strict=True):
        yield _joined(heard[first:last], parse.arcs[first:last]), parse.arcs[first][1] == sentences.start


def with_wildcards_joined(sentences: Sentences, heard: list[Heard]) -> list[Heard]:
    parse = sentences.parse([item.symbol for item in heard])
    return _joined(heard, parse.arcs) if parse else heard


def _joined(heard: list[Heard], arcs: list[tuple[int, int]]) -> list[Heard]:
    """A wildcard's words after its first are those that take a self-loop."""
    groups: list[list[Heard]] = []
    for item, (source, target) in zip(heard, arcs, strict=True):
        if groups and item.symbol == WILDCARD and source == target:
            groups[-1].append(item)
        else:
            groups.append([item])
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups]


def _as_one(group: list[Heard]) -> Heard:
    text = " ".join(item.text for item in group if item.text)
    return group[0]._replace(text=text, spans=[span for item in group for span in item.spans])
