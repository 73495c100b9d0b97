"""Finds the weights that make the fewest errors on a development set, and then the narrowest beam that adds none."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.base import AcousticModel, Input
from wfst_asr.acoustic.model import ModelLike
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.acoustic.transducer import TransducerModel
from wfst_asr.context.context import BiasArgument, Context, SlotsArgument, WordsArgument
from wfst_asr.cores import usable_cores
from wfst_asr.decoder import Decoder
from wfst_asr.decoder.graph_search import GraphSearch, score_blocks
from wfst_asr.errors import FormatError, warn
from wfst_asr.evaluate.wer import Transcripts, score
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.options import OptionChanges
from wfst_asr.io.files import StrPath
from wfst_asr.io.utterance import Utterance

_WIDENING, _NARROWING = 1.25, 0.9
_MOST_WIDENINGS, _MOST_NARROWINGS, _MOST_MOVES = 6, 30, 12
_ENOUGH_WORDS = 500  # fewer may hold no hard spot, and then any beam looks wide enough
_TOPOLOGY_STEPS = {"blank_penalty": 1.0, "ilm_weight": 0.1}
_STEP_SIZES = (1, 0.5, 0.25)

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
        trials = _Trials(graph, decoder.model, scores, references, threads)
        options = decoder.options
        if "beam" not in held:
            options = _wide_enough(trials, options, held)
        options = _best_weights(trials, options, held)
        if "beam" not in held:
            options = _narrowest(trials, options, decoder.options)
        if trials.errors(decoder.options).sum() < trials.errors(options).sum():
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
    ) -> None:
        self.graph, self._scores, self._references = graph, scores, references
        self._threads = threads
        # Its encoder has been run, but a transducer's other networks are part of the search.
        self._model = (
            TransducerModel(model.transducer, graph.require_lexicon("transducers").unit_names())
            if model and model.transducer
            else None
        )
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

    def _count(self, searcher: GraphSearch, key: str) -> int:
        try:
            scores, context = self._scores[key]
            result = searcher.decode(scores, context.with_options(searcher.context.options), None)
        except FormatError as error:
            raise FormatError(f"{key}: {error}") from None
        texts = {result.text, result.spoken if result.matched else ""}  # a grammar's reference may be in either form
        return min(score({key: self._references[key]}, {key: t}, ignore_punctuation=True).total.errors for t in texts)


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
                options = next((move for move in moves if trials.is_better(move, options)), options)
            if options == before:
                break
    return options


def _narrowest(trials: _Trials, wide: Options, first: Options) -> Options:
    """Narrow the beam until two in a row do worse than the wide one, or than the options that tuning began with."""
    most, options, tried, misses = trials.errors(first).sum(), wide, wide, 0
    least = 1.0
    if trials.n_words < _ENOUGH_WORDS:
        warn(f"{trials.n_words} words are too few to narrow the beam safely; give {_ENOUGH_WORDS} or more for that")
        least = wide.beam / _WIDENING
    for _ in range(_MOST_NARROWINGS):
        tried = tried.replace(beam=_rounded(max(tried.beam * _NARROWING, least)))
        is_enough = not trials.is_better(wide, tried) and trials.errors(tried).sum() <= most
        options, misses = (tried, 0) if is_enough else (options, misses + 1)
        if misses == 2:
            break
    return options
