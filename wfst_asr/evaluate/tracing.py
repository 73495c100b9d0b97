"""Runs the search for its best path alone, and tells what each word on it cost."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.errors import FormatError
from wfst_asr.graph.cells import GAP
from wfst_asr.io.audio import Audio
from wfst_asr.search.path import RECORD, Records, copy_records, split_words, units_of
from wfst_asr.search.request import Request
from wfst_asr.search.search import Network, Search

KEPT_BYTES = 256 << 20  # of an utterance's scores; a model scores a longer one again for each pass

_BLOCK_FRAMES = 1024


class Scores:
    """An utterance's checked scores, a block at a time, for as many passes as are needed."""

    def __init__(self, search: Search, source: Any, model: AcousticModel | None, speaker: Speaker | None) -> None:
        self._search, self._source, self._model, self._speaker = search, source, model, speaker
        self._kept: list[NDArray[Any]] | None = None
        if model is None:
            if isinstance(source, Audio):
                raise FormatError("this is audio, not scores; give the acoustic model with --model")
            whole = search.checked(source)
            self._kept = [whole[first : first + _BLOCK_FRAMES] for first in range(0, len(whole), _BLOCK_FRAMES)]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        if self._kept is not None:
            yield from self._kept
            return
        assert self._model
        kept, size = [], 0
        for block in map(self._search.checked, self._model.blocks(self._source, self._speaker)):
            size += block.nbytes
            kept.append(block)
            if size > KEPT_BYTES:
                kept.clear()
            yield block
        self._kept = kept if size <= KEPT_BYTES else None


class Step(NamedTuple):
    """A word of a path. Its costs and `frames` also cover the pause before it, so that steps add up to their path."""

    word: int
    start: int
    end: int
    acoustic: float  # above each frame's best score
    graph: float
    frames: int
    units: list[tuple[int, int, int]]  # its phones or tokens, each with its start and end


class Trace(NamedTuple):
    steps: list[Step]
    records: Records
    cost: float
    frames: int
    complete: bool


def trace(network: Network, blocks: Iterable[NDArray[Any]], request: Request | None = None) -> Trace:
    search = Search(network)
    search.begin(*([request.struct] if request else []))
    for block in blocks:
        search.advance(block)
    outcome = search.finish()
    records = np.frombuffer(copy_records(outcome.path, outcome.n_path), RECORD)
    return Trace(_steps(network, records), records, outcome.cost, outcome.frames, outcome.complete)


def _steps(network: Network, records: Records) -> list[Step]:
    spans, is_silence = split_words(network, records), network.graph.topology.is_silence.tolist()
    ends = [i + 1 for i, span in enumerate(spans) if span.word != GAP]
    if not ends:
        return []
    # A word's graph cost ends before the next unit's record. So does its sound, but that record holds a frame of the
    # next unit, which under CTC is nearly all that it costs.
    nexts, frames = np.array([spans[end - 1].last for end in ends[:-1]], int), records["frame"]
    sound_edges = frames.searchsorted(frames[nexts]).clip(1) - 1 if network.graph.is_ctc else nexts
    graph = records["graph"].cumsum(dtype=float)
    totals = (records["cost"] - graph, sound_edges), (graph, nexts - 1), (frames, sound_edges)
    costs = (np.diff(total[[0, *edges.tolist(), -1]]).tolist() for total, edges in totals)
    steps = []
    for first, end, acoustic, graph_cost, length in zip([0, *ends], ends, *costs, strict=False):
        head, tail = spans[first], spans[end - 1]
        units = units_of(records, head.first, tail.last)
        stops = [frame for _, frame in units[1:]] + [tail.end]
        timed = [(unit, start, stop) for (unit, start), stop in zip(units, stops, strict=False) if not is_silence[unit]]
        steps.append(Step(tail.word, head.start, tail.end, max(acoustic, 0), graph_cost, length, timed))
    return steps
