"""Finds the weights that make the fewest errors on a development set, and then the narrowest beam that adds none.

No change is kept that makes the decoder surer of its wrong words.
"""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Unpack

from wfst_asr.acoustic.model import ModelLike
from wfst_asr.context.context import BiasArgument, SlotsArgument, WordsArgument
from wfst_asr.cores import usable_cores
from wfst_asr.decoder import Decoder
from wfst_asr.errors import warn
from wfst_asr.evaluate.references import Utterances
from wfst_asr.evaluate.trials import Trials, trials_on
from wfst_asr.evaluate.wer import Transcripts
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.graph import open_graph
from wfst_asr.graph.options import OptionChanges
from wfst_asr.io.files import StrPath
from wfst_asr.lattice.confidence import Calibration

_WIDENING, _NARROWING = 1.25, 0.9
_MOST_WIDENINGS, _MOST_NARROWINGS, _MOST_MOVES = 6, 30, 12
_ENOUGH_WORDS = 500  # fewer may hold no hard spot, and then any beam looks wide enough
_TOPOLOGY_STEPS = {"blank_penalty": 1.0, "ilm_weight": 0.1, "token_bonus": 1.0}
_OPEN_STEPS = {"letter_bonus": 0.5, "unigram_discount": 0.3}
_LIMITS = {option.name: option.metadata["range"] for option in fields(Options)}
_FACTORS = ("lm_weight", "bias_weight")  # their steps multiply
_STEP_SIZES = (1, 0.5, 0.25)
_ATTENTION = "attention"  # the kind of a graph that has the options of such a model


@dataclass(frozen=True)
class Tuning:
    graph: Graph  # with the new defaults
    changes: dict[str, tuple[float, float]]  # by option: its old and its new default
    wer_before: float  # in percent, on the development set
    wer_after: float
    words: int  # of the references


def tune(
    graph: Graph | StrPath | None,
    utterances: Utterances,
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
    graph = None if graph is None else open_graph(graph)
    decoder = Decoder(graph, model=model, bias=bias, words=words, slots=slots, **fixed)
    held = {name for name, value in fixed.items() if value is not None}
    graph = _for_attention(graph, decoder) if decoder.model and decoder.model.emits_tokens else decoder.graph
    with trials_on(decoder, utterances, references, jobs or usable_cores()) as trials:
        options = decoder.options
        if tunes_beam := "beam" not in held and graph.kind != _ATTENTION:  # there, `max_active` does the pruning
            options = _wide_enough(trials, options, held)
        options = _best_weights(trials, graph, options, held)
        if tunes_beam:
            options = _narrowest(trials, graph, options)
        if trials.errors(decoder.options).sum() < trials.errors(options).sum() or not trials.is_honest(options):
            options = decoder.options
        rates = trials.rate(graph.defaults), trials.rate(options)
    old, new = asdict(graph.defaults), asdict(options)
    changes = {name: (old[name], new[name]) for name in old if old[name] != new[name]}
    return Tuning(graph.with_defaults(**new), changes, *rates, trials.n_words)


def _for_attention(graph: Graph | None, decoder: Decoder) -> Graph:
    """Return a graph whose defaults an attention model takes. It ignores those that are meant for another model."""
    from wfst_asr.compile import compile_graph
    from wfst_asr.fusion.scorer import DEFAULTS

    graph = graph or compile_graph(model=decoder.model)
    return graph if graph.kind == _ATTENTION else replace(graph, kind=_ATTENTION, defaults=DEFAULTS)


def _steps(trials: Trials, graph: Graph, options: Options) -> dict[str, float]:
    """Return the weights that matter to this graph and these lists, each with its first step."""
    steps, own = {}, () if graph.kind == _ATTENTION else graph.topology.weights
    if graph.language.has_vocabulary:
        steps = {"lm_weight": 1.5, "word_bonus": max(1.0, options.lm_weight)}
        if graph.language.is_open(options):
            steps |= {"unknown_cost": 4.0} | ({} if graph.kind == _ATTENTION else _OPEN_STEPS)
        steps |= {name: _TOPOLOGY_STEPS[name] for name in own}
    elif own:
        steps = {"blank_penalty": _TOPOLOGY_STEPS["blank_penalty"]}
    return ({"bias_weight": 2.0} if trials.has_bias else {}) | steps


def _rounded(value: float) -> Any:
    return float(f"{value:.3g}")


def _moved(graph: Graph, options: Options, name: str, step: float, size: float, held: set[str]) -> Options:
    if name not in _FACTORS:
        value, (least, most) = getattr(options, name) + size * step, _LIMITS[name]
        return options.replace(**{name: _rounded(min(max(value, least), most))})
    scaled = {name}
    if name == "lm_weight" and not graph.topology.is_peaky:  # an HMM's costs grow with the weight
        scaled |= {"beam", "lattice_beam"} - held
    return options.replace(**{each: _rounded(getattr(options, each) * step**size) for each in scaled})


def _wide_enough(trials: Trials, options: Options, held: set[str]) -> Options:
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


def _best_weights(trials: Trials, graph: Graph, options: Options, held: set[str]) -> Options:
    """Move one weight at a time while that helps, in ever smaller steps."""
    names = [name for name in _steps(trials, graph, options) if name not in held]
    for size in _STEP_SIZES:
        for _ in range(_MOST_MOVES):
            before = options
            for name in names:
                step = _steps(trials, graph, options)[name]
                moves = (_moved(graph, options, name, step, signed, held) for signed in (size, -size))
                better = (move for move in moves if trials.is_better(move, options) and trials.is_honest(move))
                options = next(better, options)
            if options == before:
                break
    return options


def _narrowest(trials: Trials, graph: Graph, wide: Options) -> Options:
    """Narrow the beam until two in a row do worse than the wide one, or than the options that tuning began with.

    Confidence needs a word's rivals, which a narrow beam loses long before it loses the word.
    """
    usual = wide.replace(beam=_rounded(wide.beam / _WIDENING))
    most, options, tried, misses = trials.errors(trials.first).sum(), wide, usual, 0
    least = min(usual.beam, Calibration.of(graph, wide).reach) if wide.lattice_beam else 1.0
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
