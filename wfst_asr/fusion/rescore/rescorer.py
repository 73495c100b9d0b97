"""Moves the costs in a result's lattice towards those of another language model."""

import math
import os
from dataclasses import replace
from functools import cache
from itertools import islice
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr.acoustic.hub import is_hub_model
from wfst_asr.backtrace.details import PathDetails
from wfst_asr.backtrace.itn import WrittenDetails
from wfst_asr.backtrace.words import WordHypothesis
from wfst_asr.context.lists import BIAS
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.graph import Graph
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import NGramLanguage
from wfst_asr.io.files import StrPath
from wfst_asr.lattice.arcs import WordArcs, expand
from wfst_asr.lexicon import WordTable
from wfst_asr.lexicon.words import fold
from wfst_asr.lm.automaton import Automaton
from wfst_asr.result import Result
from wfst_asr.symbols import UNKNOWN

if TYPE_CHECKING:
    from wfst_asr.fusion.rescore.causal import CausalModel
    from wfst_asr.lm.ngram import NGram

SENTENCES = 20  # that a neural model judges

Costs = NDArray[np.float64]


class Rescorer:
    """Each word's language model cost moves by `weight` of the way from the first pass's to `lm`'s.

    `lm` is an n-gram (an ARPA or text file, an `NGram`, or a graph that has one), which rescores whole lattices, or a
    Hugging Face causal model, which rescores the `nbest` best sentences. Threads may share a rescorer.
    """

    def __init__(
        self,
        lm: "StrPath | NGram | Graph | CausalModel",
        weight: float | None = None,
        nbest: int | None = None,
        word_bonus: float = 0.0,
        encoding: str = "utf-8",
    ) -> None:
        if not (weight is None or (isinstance(weight, Real) and 0 <= weight <= 100)):
            raise FormatError(f"the rescoring weight cannot be {weight!r}; give a number from 0 to about 1")
        if not (nbest is None or (isinstance(nbest, Integral) and nbest > 0)):
            raise FormatError(f"{nbest!r} sentences cannot be rescored; give 1 or more")
        if not math.isfinite(word_bonus):
            raise FormatError(f"the word bonus cannot be {word_bonus}; give a finite number")
        self.lm = _load(lm, encoding)
        self.nbest = nbest or (None if isinstance(self.lm, _NGramModel) else SENTENCES)
        self.weight, self.word_bonus = weight, word_bonus

    def rescore(self, result: Result) -> Result:
        """Return the new best sentence, whose alternatives and lattice have the new costs too."""
        details = result.details
        if isinstance(details, WrittenDetails):
            return details.inverse(self.rescore(details.spoken))
        if not isinstance(details, PathDetails):
            raise UnsupportedError("only a graph's finished result can be rescored, and only before it is pickled")
        first = details.alternatives
        arcs, old = _first_costs(details)
        if self.nbest:
            paths = list(islice(replace(first.lattice, arcs=arcs).indices(), self.nbest))
            if len(paths) == 1 and not isinstance(self.lm, _NGramModel):
                return result
            arcs, copied = _side_by_side(arcs, paths)
            old = old[copied]
        if isinstance(self.lm, _NGramModel):
            arcs, copied, new = self.lm.costs(arcs, first.entries)
            old, usual = old[copied], 1.0
        else:
            new = _sentence_costs(self.lm, arcs, first.lattice.words)
            usual = details.backtracer.graph.model_defaults.rescoring_weight
        # A request's own entries keep the costs that it gave them, and so do words that the model lacks.
        keeps = np.array([*map(_is_listed, first.entries), False])[arcs["word"]] | np.isnan(new)
        change = np.where(keeps, 0, (usual if self.weight is None else self.weight) * (new - old))
        arcs["graph"] += first.lattice.lm_weight * change - self.word_bonus * (arcs["word"] >= 0)
        lattice = replace(first.lattice, arcs=arcs)
        second = first._replace(lattice=lattice, judge=first.judge if self.nbest else lattice, lm_costs=old + change)
        # A sentence that a grammar accepts must not be traded for one that it refuses.
        best = next((each for each in details.results(second) if each.matched or not result.matched), result)
        return best.in_place_of(result) if result.fallback else best


class _NGramModel:
    def __init__(self, automaton: Automaton, words: WordTable) -> None:
        self._automaton, self._words, self._unknown = automaton, words, words.find(UNKNOWN)

    def costs(self, arcs: WordArcs, entries: list[WordHypothesis]) -> tuple[WordArcs, NDArray[Any], NDArray[Any]]:
        rows = [self._numbers(entry) for entry in entries]
        return expand(arcs, self._automaton, *ragged.flatten(rows), self._unknown)

    def _numbers(self, entry: WordHypothesis) -> list[int]:
        """A slot is one word to a model that has it as a class."""
        word = self._words.find(entry.text if entry.unknown else entry.symbol)
        return [word] if word >= 0 else [self._words.find(part) for part in entry.text.split()]


def _load(lm: Any, encoding: str) -> Any:
    if isinstance(lm, str | os.PathLike):
        if is_hub_model(lm):
            from wfst_asr.fusion.rescore.causal import CausalModel

            return CausalModel(os.fspath(lm))
        if not os.path.exists(lm) or os.path.isdir(lm):
            cause = "this folder has no config.json" if os.path.isdir(lm) else "it does not exist"
            raise FormatError(f"{lm}: {cause}; give an n-gram's file, or a Hugging Face folder or OWNER/MODEL")
        from wfst_asr.lm.load import load

        lm = Graph.load(lm) if os.fspath(lm).endswith(".wfst") else load(lm, encoding)
    if isinstance(lm, Graph):
        if not lm.language.ngram:
            raise UnsupportedError(f"{lm.path}: this graph keeps no n-gram apart; rescore with the ARPA file")
        return _NGramModel(lm.language.ngram, lm.words)
    return lm if hasattr(lm, "word_costs") else _NGramModel(Automaton.from_ngram(lm), WordTable.of(lm.words))


def _is_listed(entry: WordHypothesis) -> bool:
    return entry.spans[-1].word >= MAX_WORDS


def _first_costs(details: PathDetails) -> tuple[WordArcs, Costs]:
    """Return the lattice's arcs, and the part of each one's graph cost that is the language model's, unweighted.

    Where the search had no n-gram beside the graph, or spelled a word out, all of it but the bonuses is taken to be.
    """
    alternatives, language = details.alternatives, details.backtracer.graph.language
    arcs, options = alternatives.lattice.arcs, details.backtracer.options
    if alternatives.lm_costs is not None:
        return arcs, alternatives.lm_costs
    bonuses = options.word_bonus * (arcs["word"] >= 0) + _bias_bonuses(details)
    whole = (arcs["graph"].astype(float) + bonuses) / options.lm_weight
    letters = np.array([*(len(entry.text.replace(" ", "")) for entry in alternatives.entries), 0])
    whole += language.letter_bonus(options) * letters[arcs["word"]]
    if isinstance(language, NGramLanguage):  # a word keeps its discount, and gains it if it was spelled out
        known = language.words.find_all([*(entry.text for entry in alternatives.entries), UNKNOWN])
        whole += language.word_discounts(known, options)[arcs["word"]]
    if not language.ngram:
        return arcs, whole
    rows = [[language.words.find(e.symbol) if _is_listed(e) else e.spans[-1].word] for e in alternatives.entries]
    arcs, copied, costs = expand(arcs, language.ngram, *ragged.flatten(rows), language.unknown_word)
    may_be_escaped = (arcs["spelled"] > 0) | ((arcs["word"] < 0) & language.is_open(options))
    return arcs, np.where(np.isnan(costs) | may_be_escaped, whole[copied], costs)


def _bias_bonuses(details: PathDetails) -> Costs:
    """Return what bias phrases paid on each arc, by going through the lattice as the search did."""
    names, language, arcs = details.names, details.backtracer.graph.language, details.alternatives.lattice.arcs
    if not (phrases := names.phrases):
        return np.zeros(len(arcs))
    listed = {fold(text): index for index, text in enumerate(names.texts[BIAS])} if names.spelled_phrases else {}

    @cache
    def advance(state: int, word: int) -> tuple[float, int]:
        if word < 0:
            return phrases.advance(state, -1)
        entry = details.alternatives.entries[word]
        if not (language.spelling and entry.spans[-1].word == language.unknown_word):
            return phrases.advance(state, entry.spans[-1].word)
        number = -1
        if (index := listed.get(fold(entry.text))) is not None:
            number = BIAS * MAX_WORDS + index if entry.unknown else language.words.find(entry.symbol)
        bonus, after = phrases.advance(0, number)
        return phrases.advance(state, -1)[0] + bonus, after  # a spelling ends any phrase before it

    states, bonuses = {0: 0}, []
    for source, target, word in arcs[["source", "target", "word"]].tolist():
        bonus, after = advance(states[source], word)
        states.setdefault(target, after)
        bonuses.append(bonus)
    return np.array(bonuses)


def _side_by_side(arcs: WordArcs, paths: list[list[int]]) -> tuple[WordArcs, NDArray[np.intp]]:
    """Return a lattice in which the paths share no arc, and the arc that each of its own is a copy of."""
    copied = np.array([arc for path in paths for arc in path[:-1]] + [path[-1] for path in paths])
    lengths = np.array([len(path) - 1 for path in paths])
    ends, n_words = np.cumsum(lengths), lengths.sum()
    copies = arcs.take(copied)
    copies["target"] = np.minimum(np.arange(len(copies)), n_words) + 1
    copies["source"] = np.r_[np.arange(n_words), np.where(lengths, ends, 0)]
    copies["source"][(ends - lengths)[lengths > 0]] = 0
    return copies, copied


def _sentence_costs(model: "CausalModel", arcs: WordArcs, words: list[str]) -> Costs:
    """Return the cost of each arc of paths that are side by side."""
    finals = np.flatnonzero(arcs["word"] < 0)
    ends, said = arcs["source"][finals].tolist(), [words[word] for word in arcs["word"].tolist()]
    starts = np.maximum.accumulate([0, *ends[:-1]]).tolist()
    costs = model.word_costs([said[start:end] for start, end in zip(starts, ends, strict=True)])
    return np.concatenate([*(row[:-1] for row in costs), [row[-1] for row in costs]])
