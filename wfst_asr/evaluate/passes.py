"""The searches that align one utterance, each with a graph of its transcript's words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr.evaluate import word_graphs
from wfst_asr.evaluate.filler import filler_cost, with_filler_column, with_filler_label, with_filler_loops
from wfst_asr.evaluate.tracing import Scores, Step, Trace, trace
from wfst_asr.evaluate.written import pronounce
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.build import assemble, grow_words
from wfst_asr.graph.cells import ArcList
from wfst_asr.graph.sounds import Given, Variants
from wfst_asr.graph.topology import Ctc, Topology
from wfst_asr.lexicon.words import fold
from wfst_asr.search.search import Network

RETRY_FACTOR = 4

_BEAM, _LEAST_BEAM = 14.0, 24.0  # the first is multiplied by an HMM graph's `lm_weight`
_MAX_ACTIVE = 3000
_LIKELY_TOKENS = 48  # in a frame
_HMM_MISFIT, _CTC_MISFIT = 40, 20  # a stretch does not fit if it costs this many frames of filler more than filler
_SHORT = 200  # words; a longer transcript that goes astray is seldom saved by a wider beam, and slow to search with one
_FEW = 5  # so many words, with speech of their length in their place, were said in some way that the lexicon lacks


class Setting:
    """What all the alignments with one graph share."""

    def __init__(self, graph: Graph, given: Given, beam: float | None = None) -> None:
        self.graph, self.given, self.sounds = graph, given, graph.require_sounds("alignments")
        weight = 1 if graph.is_ctc else graph.defaults.lm_weight
        beam = max(_BEAM * weight, _LEAST_BEAM) if beam is None else beam
        self.options = Options(beam=beam, max_active=_MAX_ACTIVE, lm_weight=weight, lattice_beam=0)

    @cached_property
    def with_filler(self) -> Topology:
        return with_filler_label(self.graph.topology)


class Passes:
    """A step's word is its place among the `phrases`. The place after the last stands for filler."""

    def __init__(self, setting: Setting, phrases: Sequence[str], scores: Scores) -> None:
        self._setting, self._scores, self._n = setting, scores, len(phrases)
        firsts: dict[str, int] = {}
        self._kinds = np.array([firsts.setdefault(fold(phrase), i) for i, phrase in enumerate(phrases)], np.int32)
        ways = pronounce([*(phrases[i] for i in firsts.values()), ""], setting.graph, setting.given)
        owners = np.append(np.fromiter(firsts.values(), np.int32).searchsorted(self._kinds), len(firsts))
        rows, offsets = ragged.take(np.arange(len(ways.owners)), ragged.offsets_from(np.bincount(ways.owners)), owners)
        places = np.arange(self._n + 1, dtype=np.int32).repeat(np.diff(offsets))
        self._variants = Variants(places, *ragged.take(ways.labels, ways.offsets, rows), ways.costs[rows], {}, [])
        self.is_filler = [owner in ways.failures for owner in owners.tolist()]
        self._costs: list[float] = []  # of a frame of filler, by block

    def strict(self) -> Trace:
        """Place every word."""
        return self._follow(range(self._n))

    def lenient(self) -> Trace:
        """Place every word if all fit. Otherwise leave out those that were not said, and add filler where it is due."""
        found = self._follow(range(self._n), retry=self._n <= _SHORT)
        if self._fits(found) or not self._n:
            return found
        heard = self._search(self._graph(word_graphs.bigram(self._kinds)), narrow=True).steps
        anchors = word_graphs.anchored(self._kinds, [step.word for step in heard if step.word < self._n])
        loose = self._search(self._graph(word_graphs.lenient_chain(anchors, self.is_filler)), RETRY_FACTOR, narrow=True)
        loose = loose._replace(steps=_merged(self._trusted(loose.steps)))
        found = self._follow(list(self._amended(loose)))
        return found if found.complete else loose

    def misfits(self, steps: Sequence[Step]) -> Iterator[tuple[Step, Step]]:
        """Yield the first and last step of each stretch that filler would fit much better."""
        is_ctc = self._setting.graph.is_ctc
        cost, limit = max(sum(self._costs), 1e-3) / max(len(self._costs), 1), _CTC_MISFIT if is_ctc else _HMM_MISFIT
        excess = peak = 0.0
        for step in steps:
            if not excess:
                first = last = step
            own = 0 if self.is_filler[step.word] else step.acoustic / cost
            excess = max(0, excess + own - (len(step.units) if is_ctc else step.frames))
            if excess > peak:
                peak, last = excess, step
            if excess <= max(0, peak - limit) or step is steps[-1]:
                if peak > limit:
                    yield first, last
                excess = peak = 0.0

    def _fits(self, found: Trace) -> bool:
        """In a long transcript, a few words in a row that fit poorly are only names that the lexicon has wrong."""
        usual = found.frames / (self._n + 1)
        return found.complete and all(
            self._n > _SHORT and last.word - first.word < _FEW and max(first.frames, last.frames) < _FEW * usual
            for first, last in self.misfits(found.steps)
        )

    def _follow(self, places: Sequence[int], retry: bool = True) -> Trace:
        graph = self._graph(word_graphs.chain(places, self.is_filler))
        found = self._search(graph, 1 if self._n <= _SHORT else 2)  # the longer, the likelier a hard spot
        if retry and not self._fits(found):
            found = min(found, self._search(graph, RETRY_FACTOR), key=lambda each: (not each.complete, each.cost))
        return found._replace(steps=_merged(found.steps))

    def _trusted(self, steps: Sequence[Step]) -> Iterator[Step]:
        """Take for filler the words that a path went back to, and those that it picked here and there by chance."""
        places = np.array([-1, *(step.word for step in steps if step.word < self._n), self._n])
        runs = np.r_[0, ~np.isin(np.diff(places), (0, 1))].cumsum()
        is_sure = (np.bincount(runs)[runs] >= word_graphs.ANCHOR_WORDS) | (runs == 0) | (runs == runs[-1])
        sure, last = iter(is_sure[1:].tolist()), -1
        for step in steps:
            if step.word < self._n and next(sure) and step.word >= last + (not self.is_filler[step.word]):
                last = step.word
                yield step
            else:
                yield step._replace(word=self._n)

    def _amended(self, loose: Trace) -> Iterator[int]:
        """Yield the places to follow: those of a lenient path, without the detours that a mispronunciation explains."""
        lengths = [step.end - step.start for step in loose.steps if step.word < self._n]
        usual = max(1, np.mean(lengths) if lengths else loose.frames / self._n)
        expected = filled = 0
        for place, frames in [*((step.word, step.end - step.start) for step in loose.steps), (self._n, None)]:
            if place == self._n and frames is not None:
                filled = frames
                continue
            skipped = range(expected, place)
            if 0 < len(skipped) <= _FEW and len(skipped) / 4 <= filled / usual <= 2 + 2 * len(skipped):
                yield from skipped
            elif filled > usual * (0.5 if skipped else 1.5):
                yield self._n
            if place < self._n:
                yield place
            expected, filled = place + 1, 0

    def _graph(self, words: ArcList) -> Graph:
        setting, labels = self._setting, words.arcs["label"]
        has_filler = np.array(self.is_filler)[labels[labels >= 0]].any()
        topology = setting.with_filler if has_filler else setting.graph.topology
        grown = grow_words(words, self._variants, setting.sounds.gap, topology)
        if has_filler and isinstance(topology, Ctc):
            grown = with_filler_loops(grown, topology)
        return Graph(assemble(grown, topology), topology, setting.graph.words, setting.graph.defaults)

    def _search(self, graph: Graph, widening: float = 1, narrow: bool = False) -> Trace:
        options = self._setting.options
        return trace(Network(graph, replace(options, beam=widening * options.beam)), self._blocks(graph, narrow))

    def _blocks(self, graph: Graph, narrow: bool) -> Iterator[NDArray[Any]]:
        """If `narrow`, rule out the unlikely tokens: CTC tries each on every hypothesis, and filler can do for them."""
        has_filler = graph.topology is not self._setting.graph.topology
        for number, block in enumerate(block for block in self._scores if len(block)):
            if number == len(self._costs):
                self._costs.append(filler_cost(block, graph.is_ctc))
            if has_filler:
                block = with_filler_column(block, self._costs[number])
            if narrow and isinstance(graph.topology, Ctc) and block.shape[1] > _LIKELY_TOKENS:
                unlikely = block < np.partition(block, -_LIKELY_TOKENS)[:, -_LIKELY_TOKENS, None]
                unlikely[:, [graph.topology.blank, -1]] = False
                block[unlikely] = -np.inf
            yield block


def _merged(steps: Iterable[Step]) -> list[Step]:
    """Join the parts of a filler that paused and went on."""
    runs = (list(run) for _, run in groupby(steps, lambda step: step.word))
    return [run[0]._replace(end=run[-1].end) if run[1:] else run[0] for run in runs]
