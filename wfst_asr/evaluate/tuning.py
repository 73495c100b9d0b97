"""Finds the weights that make the fewest errors on a development set, and then the narrowest beam that adds none.

No change is kept that makes the decoder surer of its wrong words.
"""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from wfst_asr.acoustic.base import AcousticModel, Input
from wfst_asr.acoustic.model import ModelLike
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.acoustic.transducer import TransducerModel
from wfst_asr.context.context import BiasArgument, Context, SlotsArgument, WordsArgument
from wfst_asr.cores import usable_cores
from wfst_asr.decoder import Decoder
from wfst_asr.decoder.graph_search import GraphSearch, score_blocks
from wfst_asr.errors import FormatError, warn
from wfst_asr.evaluate.wer import Transcripts, score, scored_units
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.options import OptionChanges
from wfst_asr.io.files import StrPath
from wfst_asr.io.utterance import Utterance
from wfst_asr.lattice.confidence import Calibration
from wfst_asr.result import Result

_WIDENING, _NARROWING = 1.25, 0.9
_MOST_WIDENINGS, _MOST_NARROWINGS, _MOST_MOVES = 6, 30, 12
_ENOUGH_WORDS = 500  # fewer may hold no hard spot, and then any beam looks wide enough
_TOPOLOGY_STEPS = {"blank_penalty": 1.0, "ilm_weight": 0.1}
_STEP_SIZES = (1, 0.5, 0.25)
_SURE, _SUREST = 0.9, 0.9999  # confidences: one that users trust, and the highest that is printed short of 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    graph: Graph  # with the new defaults
    changes: dict[str, tuple[float, float]]  # by option: its old and its new default
    wer_before: float  # in percent, on the development set
    wer_after: float
    words: int  # of the references


def tune(
    graph: Graph | StrPath | None,
    utterances: Iterable[Utterance] | Mapping[str, Input],
    references: Transcripts,
    *,
    model: ModelLike | None = None,
    bias: BiasArgument = None,
    words: WordsArgument = None,
    slots: SlotsArgument = None,
    jobs: int | None = None,
    **fixed: Unpack[OptionChanges],
) -> Tuning:
    """Tune on `read_inputs(...)`, or on a mapping from id to what `Decoder.decode` takes.

    The `fixed` options are taken as they are given. References are compared without case and punctuation.
    """
    decoder = Decoder(graph, model=model, bias=bias, words=words, slots=slots, **fixed)
    graph, held = decoder.graph, {name for name, value in fixed.items() if value is not None}
    if isinstance(utterances, Mapping):
        load: Callable[[str], Any] = utterances.__getitem__
        utterances = [Utterance(key, key, partial(load, key)) for key in utterances]
    with _scored(decoder, utterances, references) as scores, ThreadPoolExecutor(jobs or usable_cores()) as threads:
        trials = _Trials(graph, decoder.model, scores, references, threads, decoder.options)
        options = decoder.options
        if "beam" not in held:
            options = _wide_enough(trials, options, held)
        options = _best_weights(trials, options, held)
        if "beam" not in held:
            options = _narrowest(trials, options)
        if trials.errors(decoder.options).sum() < trials.errors(options).sum() or not trials.is_honest(options):
            options = decoder.options
        rates = trials.rate(graph.defaults), trials.rate(options)
    old, new = asdict(graph.defaults), asdict(options)
    changes = {name: (old[name], new[name]) for name in old if old[name] != new[name]}
    return Tuning(graph.with_defaults(**new), changes, *rates, trials.n_words)


class _Scored(NamedTuple):
    scores: NDArray[Any]
    context: Context


@contextmanager
def _scored(decoder: Decoder, utterances: Iterable[Utterance], references: Transcripts) -> Iterator[dict[str, _Scored]]:
    """Score each utterance that has a reference, once, into a mapped file: an HMM's scores can outgrow the memory."""
    places: dict[str, tuple[int, int, np.dtype[Any], Context]] = {}
    others = []
    with tempfile.TemporaryFile() as file:
        for utterance, speaker in with_speakers(decoder.model, utterances):
            if utterance.id not in references:
                others.append(utterance.id)
                continue
            first, dtype = file.seek(-file.tell() % 4, os.SEEK_CUR), np.dtype(np.float32)
            try:
                for block in score_blocks(decoder.graph, decoder.model, utterance.load(), speaker):
                    if len(block):
                        dtype, width = block.dtype, block.shape[1]
                        file.write(block.data)
            except FormatError as error:
                raise FormatError(utterance.explain(error)) from None
            places[utterance.id] = first, file.tell(), dtype, decoder.request(utterance)
        if not file.tell():
            example = f", such as {others[0]!r}," if others else ""
            raise FormatError(
                f"no utterance{example} has both frames and a reference; give `ID WORD WORD` lines for them"
            )
        if others:
            warn(f"{len(others):,} utterances, such as {others[0]!r}, have no reference and are left out")
        file.flush()
        content = np.asarray(np.memmap(file, mode="r"))
        yield {
            key: _Scored(content[first:end].view(dtype).reshape(-1, width), context)
            for key, (first, end, dtype, context) in places.items()
        }


class _Trials:
    """Decodes the set with any options, and remembers the errors in each utterance."""

    def __init__(
        self,
        graph: Graph,
        model: AcousticModel | None,
        scores: dict[str, _Scored],
        references: Transcripts,
        threads: ThreadPoolExecutor,
        first: Options,
    ) -> None:
        self.graph, self._scores, self._references = graph, scores, references
        self._threads, self.first = threads, first
        # Its encoder has been run, but a transducer's other networks are part of the search.
        self._model = (
            TransducerModel(model.transducer, graph.require_lexicon("transducers").unit_names())
            if model and model.transducer
            else None
        )
        self._overconfidence: dict[Options, NDArray[Any]] = {}
        self._known: dict[Options, NDArray[Any]] = {}
        self.n_words = score({key: references[key] for key in scores}, {}, ignore_punctuation=True).total.length

    def errors(self, options: Options) -> NDArray[Any]:
        if options not in self._known:
            searcher = GraphSearch(replace(self.graph, defaults=options.replace(lattice_beam=0)), self._model, None, {})
            counts = self._threads.map(partial(self._count, searcher), self._scores)
            self._known[options] = np.array(list(counts))
            shown = " ".join(f"{name}={getattr(options, name):g}" for name in ("beam", *_steps(self.graph, options)))
            log.info("WER %.2f with %s", self.rate(options), shown)
        return self._known[options]

    def rate(self, options: Options) -> float:
        return 100 * int(self.errors(options).sum()) / max(self.n_words, 1)

    def is_better(self, options: Options, than: Options) -> bool:
        """Ask for a gain of over one standard error, lest the weights follow the luck of a small set."""
        gains = self.errors(than) - self.errors(options)
        return bool(gains.sum() > np.sqrt((gains**2).sum()))

    def is_honest(self, options: Options, like: Options | None = None) -> bool:
        """Tell whether wrong words are no surer than with other options: by default, those that tuning began with."""
        return bool((self.overconfidence(options) <= self.overconfidence(like or self.first) + 1e-6).all())

    def overconfidence(self, options: Options) -> NDArray[Any]:
        """Return the log loss of the wrong words' confidences, and how many of those words look sure."""
        if options not in self._overconfidence:
            searcher = GraphSearch(replace(self.graph, defaults=options), self._model, None, {})
            wrong = np.concatenate(list(self._threads.map(partial(self._wrong_confidences, searcher), self._scores)))
            loss = -np.log1p(-wrong.clip(max=_SUREST)).sum()
            self._overconfidence[options] = np.array([loss, np.count_nonzero(wrong > _SURE)])
        return self._overconfidence[options]

    def _wrong_confidences(self, searcher: GraphSearch, key: str) -> list[float]:
        result = self._decode(searcher, key)
        if not self._errors_in(result, key):
            return []
        words = [(part, word.confidence or 0.0) for word in result.words for part in _plain_words(word.text)]
        edits = Levenshtein.editops(_plain_words(self._references[key]), [part for part, _ in words])
        return [words[edit.dest_pos][1] for edit in edits if edit.tag != "delete"]

    def _count(self, searcher: GraphSearch, key: str) -> int:
        return self._errors_in(self._decode(searcher, key), key)

    def _decode(self, searcher: GraphSearch, key: str) -> Result:
        try:
            scores, context = self._scores[key]
            return searcher.decode(scores, context.with_options(searcher.context.options), None)
        except FormatError as error:
            raise FormatError(f"{key}: {error}") from None

    def _errors_in(self, result: Result, key: str) -> int:
        texts = {result.text, result.spoken if result.matched else ""}  # a grammar's reference may be in either form
        return min(score({key: self._references[key]}, {key: t}, ignore_punctuation=True).total.errors for t in texts)


def _plain_words(text: str | Sequence[str]) -> list[str]:
    return scored_units(text, ignore_punctuation=True)


def _steps(graph: Graph, options: Options) -> dict[str, float]:
    """Return the weights that matter to this graph, each with its first step. That of `lm_weight` is a factor."""
    steps = {"lm_weight": 1.5, "word_bonus": max(1.0, options.lm_weight)}
    if not graph.language.has_vocabulary:
        return {"blank_penalty": 1.0}
    if graph.language.is_open(options):
        steps["unknown_cost"] = 4.0
    return steps | {name: _TOPOLOGY_STEPS[name] for name in graph.topology.weights}


def _rounded(value: float) -> Any:
    return float(f"{value:.3g}")


def _moved(graph: Graph, options: Options, name: str, size: float, held: set[str]) -> Options:
    step = _steps(graph, options)[name]
    if name != "lm_weight":
        return options.replace(
            **{name: _rounded(max(getattr(options, name) + size * step, 0 if name == "ilm_weight" else -np.inf))}
        )
    scaled = (
        {name} if graph.topology.is_peaky else {name, "beam", "lattice_beam"} - held
    )  # an HMM's costs grow with the weight
    return options.replace(**{each: _rounded(getattr(options, each) * step**size) for each in scaled})


def _wide_enough(trials: _Trials, options: Options, held: set[str]) -> Options:
    """Widen the beam once, so that it is fair to other weights, and then for as long as that helps."""
    options = options.replace(beam=_rounded(options.beam * _WIDENING))
    for _ in range(_MOST_WIDENINGS):
        room = None if "max_active" in held else round(min(options.max_active * _WIDENING, 1e9))
        if not trials.is_better(
            wider := options.replace(beam=_rounded(options.beam * _WIDENING), max_active=room), options
        ):
            break
        options = wider
    return options


def _best_weights(trials: _Trials, options: Options, held: set[str]) -> Options:
    """Move one weight at a time while that helps, in ever smaller steps."""
    names = [name for name in _steps(trials.graph, options) if name not in held]
    for size in _STEP_SIZES:
        for _ in range(_MOST_MOVES):
            before = options
            for name in names:
                moves = (_moved(trials.graph, options, name, signed, held) for signed in (size, -size))
                better = (move for move in moves if trials.is_better(move, options) and trials.is_honest(move))
                options = next(better, options)
            if options == before:
                break
    return options


def _narrowest(trials: _Trials, wide: Options) -> Options:
    """Narrow the beam until two in a row do worse than the wide one, or than the options that tuning began with.

    Confidence needs a word's rivals, which a narrow beam loses long before it loses the word.
    """
    usual = wide.replace(beam=_rounded(wide.beam / _WIDENING))
    most, options, tried, misses = trials.errors(trials.first).sum(), wide, usual, 0
    least = min(usual.beam, Calibration.of(trials.graph, wide).reach) if wide.lattice_beam else 1.0
    if trials.n_words < _ENOUGH_WORDS:
        warn(f"{trials.n_words} words are too few to narrow the beam safely; give {_ENOUGH_WORDS} or more for that")
        least = usual.beam
    for _ in range(_MOST_NARROWINGS):
        is_enough = not trials.is_better(wide, tried) and trials.errors(tried).sum() <= most
        is_enough = is_enough and trials.is_honest(tried) and trials.is_honest(tried, usual)
        options, misses = (tried, 0) if is_enough else (options, misses + 1)
        if misses == 2 or tried.beam <= least:
            break
        tried = tried.replace(beam=_rounded(max(tried.beam * _NARROWING, least)))
    return options
