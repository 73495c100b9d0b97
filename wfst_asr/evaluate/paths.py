"""The two paths that an explanation compares. The decoder's own search costs both, so that the costs are its own."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.context import Context
from wfst_asr.context.words import pronunciations
from wfst_asr.decoder import Decoder
from wfst_asr.decoder.transcriber import Transcriber
from wfst_asr.errors import FormatError
from wfst_asr.evaluate.passes import Passes, Setting
from wfst_asr.evaluate.tracing import Scores, Trace, trace
from wfst_asr.evaluate.written import Token, tokens_of
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.cells import FIRST_UNIT, WORD
from wfst_asr.graph.graph import OPEN
from wfst_asr.graph.topology import Ctc, Hmm
from wfst_asr.lexicon.words import fold
from wfst_asr.ragged import Ints
from wfst_asr.result import Result
from wfst_asr.search.search import Network, Search

VOCABULARY, LANGUAGE_MODEL, ACOUSTICS, BEAM = "vocabulary", "language model", "acoustics", "beam"

_FORCING_BEAM = 100  # times `lm_weight`, if that is above 1
_EXHAUSTIVE = {"beam": 1e5, "max_active": 100_000, "look_ahead": 0}


class CostedWord(NamedTuple):
    """Costs are in nats, and include the pause before the word."""

    text: str
    start_frame: int
    end_frame: int
    acoustic: float  # above each frame's best score
    graph: float | None  # weighted, with the bonuses; None if the graph has no such path
    unknown: bool = False  # the graph lacks it


class Path(NamedTuple):
    words: list[CostedWord]
    cost: float  # as in a `Result`; infinite if it is no whole path of the graph
    units: Ints  # by frame: the phone, or the CTC column
    refusal: tuple[str, str] | None = None  # the cause and the reason, if the graph cannot have the sentence


def columns_of_units(graph: Graph) -> NDArray[np.bool_]:
    """Tell, for each phone or CTC column, the score columns that it may read."""
    topology = graph.topology
    if not isinstance(topology, Hmm):
        return np.eye(topology.n_columns + 1, topology.n_columns, dtype=bool)
    reads, states = np.zeros((topology.n_labels, topology.n_columns), bool), topology.states
    reads[states["phone"], states["column"]] = reads[states["phone"], states["loop_column"]] = True
    return reads


class Paths:
    def __init__(self, graph: Graph, options: Options, custom: Context, scores: NDArray[np.float32]) -> None:
        self.graph, self.options = graph, options.but(lattice_beam=0)
        self._custom, self._scores = custom, scores
        self.spells = bool(graph.spelling) and OPEN in graph.calls and not options.closed_vocabulary

    def result(self) -> Result:
        custom = self._custom
        return Decoder(self.graph, **asdict(self.options)).decode(self._scores, bias=custom, words=custom, slots=custom)

    def heard(self, options: Options) -> Path:
        return self._search(self._custom.graph, self._custom, options, self._scores, [self._scores])

    def expected(self, sentence: str) -> Path:
        """Align the sentence by itself. Then search the graph with all other sounds and words ruled out."""
        graph, custom, options = self.graph, self._custom, self.options
        given = pronunciations(graph, custom.words)
        tokens = [token for token in tokens_of(sentence, graph, given) if token.said]
        setting = Setting(graph, given, _FORCING_BEAM * max(1, options.lm_weight))
        setting.options = setting.options.but(lm_weight=options.lm_weight, blank_penalty=options.blank_penalty)
        scores = Scores(Search(Network(graph, options)), self._scores, None, None)
        passes = Passes(setting, [token.said for token in tokens], scores)
        if silent := [token.text for token, is_filler in zip(tokens, passes.is_filler, strict=False) if is_filler]:
            raise FormatError(
                f"the graph has no way to say {silent[0]!r}; write it as it is said, or give it in --words"
            )
        forced = passes.strict()
        missing = self._missing(tokens)
        if not forced.complete:
            words = [CostedWord(token.text, 0, 0, 0, None, token.text in missing) for token in tokens]
            reason = f"it cannot be fitted to the {forced.frames:,} frames at all; check that it is what was said"
            return Path(words, math.inf, np.empty(0, np.int32), (ACOUSTICS, reason))

        units = self._units(forced)
        if missing and not self.spells and not graph.grammar:  # to tell what they would cost
            custom = custom.but(options, words=[*custom.words, *missing])
        allowed = np.where(columns_of_units(graph)[units], self._scores, -np.inf) if len(units) else self._scores
        gates = _Gates(custom.graph, tokens)
        blocks = gates.blocks(allowed, [step.start for step in forced.steps])
        found = self._search(gates.graph, custom, options.but(**_EXHAUSTIVE), allowed, blocks)
        spoken, texts = fold(" ".join(word.text for word in found.words)).split(), [fold(t.text) for t in tokens]
        if found.cost < math.inf and spoken in (texts, fold(" ".join(token.said for token in tokens)).split()):
            lacks = set() if graph.grammar else set(map(fold, missing))  # free speech has them
            return found._replace(words=[word._replace(unknown=fold(word.text) in lacks) for word in found.words])
        words = [
            CostedWord(token.text, step.start, step.end, step.acoustic, None, token.text in missing)
            for token, step in zip(tokens, forced.steps, strict=True)
        ]
        refusal = self._refusal([token.text for token in tokens], spoken, missing)
        if found.cost < math.inf and not (missing and graph.grammar):
            refusal = (
                LANGUAGE_MODEL,
                f"the graph takes the same sounds for {' '.join(spoken)!r}; favour yours with --bias",
            )
        return Path(words, math.inf, units, refusal)

    def _missing(self, tokens: Sequence[Token]) -> list[str]:
        listed = {word for texts in self._custom.names.values() for text in texts for word in fold(text).split()}
        return [*dict.fromkeys(t.text for t in tokens if t.text not in self.graph.words and fold(t.text) not in listed)]

    def _refusal(self, words: list[str], allowed: list[str], missing: list[str]) -> tuple[str, str]:
        source = "grammar" if self.graph.grammar else "n-gram"
        if missing and self.graph.grammar:
            return VOCABULARY, f"the grammar lacks {', '.join(missing)}; add it to a rule, or to a slot's list"
        n = next((i for i, word in enumerate(words) if allowed[i : i + 1] != [fold(word)]), len(words))
        what = f"have {words[n]!r}" if n < len(words) else "end"
        where = f"after {' '.join(words[:n])!r}" if n else "at its start"
        return LANGUAGE_MODEL, f"no sentence of the {source} can {what} {where}; add this one to it"

    def _search(
        self, graph: Graph, custom: Context, options: Options, scores: NDArray[Any], blocks: Iterable[NDArray[Any]]
    ) -> Path:
        network = Network(graph, options)
        found = trace(network, filter(len, blocks), custom.request)
        # The search measures from the best of the scores that it was given.
        lowered = np.r_[0, self._scores.max(axis=1, initial=-np.inf) - scores.max(axis=1, initial=-np.inf)].cumsum()
        ends = np.minimum(np.cumsum([step.frames for step in found.steps], dtype=int) + 1, len(scores))
        entries = Transcriber(network, None).entries(found.records, custom.names)
        words = [
            CostedWord(entry.text or entry.symbol, step.start, step.end, step.acoustic + more, step.graph)
            for entry, step, more in zip(entries, found.steps, np.diff(lowered[ends], prepend=0).tolist(), strict=True)
        ]
        return Path(words, found.cost if found.complete else math.inf, self._units(found))

    def _units(self, found: Trace) -> Ints:
        topology, records = self.graph.topology, found.records[found.records["olabel"] <= FIRST_UNIT]
        units = np.r_[topology.blank if isinstance(topology, Ctc) else 0, FIRST_UNIT - records["olabel"]]
        return units[records["frame"].searchsorted(np.arange(found.frames), "right")].astype(np.int32)


class _Gates:
    """A copy of a graph in which only the words that are due may end, since others may sound the same."""

    def __init__(self, graph: Graph, tokens: Sequence[Token]) -> None:
        self._cells = cells = graph.packed.cells.view(np.uint8).copy().view(graph.packed.cells.dtype)
        self.graph, self._costs = replace(graph, packed=graph.packed._replace(cells=cells)), graph.packed.cells["cost"]
        ends = np.flatnonzero(cells["label"] == WORD)
        cells["cost"][ends], marks = np.inf, cells["olabel"][ends]
        self._ends = [ends[np.isin(marks, graph.words.find_all([t.text, *t.said.split()]))] for t in tokens]
        self._open(0)

    def blocks(self, scores: NDArray[Any], starts: Sequence[int]) -> Iterator[NDArray[Any]]:
        """Yield the scores a word at a time."""
        for place, block in enumerate(np.split(scores, starts[1:])):
            self._open(place)
            yield block

    def _open(self, place: int) -> None:
        """A word's arc may come during the word before it, or the one after."""
        for ends in self._ends[: max(0, place - 1)][-1:]:
            self._cells["cost"][ends] = np.inf
        for ends in self._ends[max(0, place - 1) : place + 2]:
            self._cells["cost"][ends] = self._costs[ends]
