"""The default weights and beams of each kind of model, chosen on tuning sets as docs/benchmarks.md describes."""

from typing import NamedTuple

from wfst_asr.graph.defaults import bias, grammar
from wfst_asr.graph.defaults.bias import BiasDefaults
from wfst_asr.graph.defaults.grammar import GrammarDefaults
from wfst_asr.graph.options import Options

FEW_WORDS = 1000  # an HMM graph with no more can afford a wider beam, and has fewer ways to recover without it


class ModelDefaults(NamedTuple):
    ngram: Options
    grammar: GrammarDefaults
    bias: BiasDefaults
    confidence: str  # its rows of lattice/calibration.py
    rescoring_weight: float  # of a neural language model
    free: Options | None = None  # with no language model
    static: Options | None = None  # in place of `ngram`, where all of that is composed
    few_words_widening: float = 1.0
    least_trust: float = 0.45  # the share of its weights that an n-gram keeps, however many words it lacks
    self_loop_scale: float = 1.0  # Kaldi's: it weighs staying in an HMM state against leaving


_CHARACTERS = ModelDefaults(
    Options(beam=8, lm_weight=0.5, unigram_discount=0.2, letter_bonus=2.6, unknown_cost=4, escape_cost=8),
    grammar.CHARACTERS,
    bias.CHARACTERS,
    confidence="characters",
    rescoring_weight=1.0,
    free=Options(beam=10, lm_weight=0.5),
)
_PIECES = _CHARACTERS._replace(
    ngram=_CHARACTERS.ngram.replace(lm_weight=0.2, unigram_discount=0.4, letter_bonus=2.9, escape_cost=5),
    least_trust=1,
    grammar=grammar.PIECES,
    bias=bias.PIECES,
    confidence="pieces",
)
_TRANSDUCER = _PIECES._replace(
    # With a wider `context_share` or a higher bonus, Parakeet makes up fluent sentences in noise.
    ngram=_PIECES.ngram.replace(
        beam=14,
        context_share=0.3,
        max_active=6,
        lm_weight=0.22,
        unigram_discount=0.8,
        token_bonus=3.6,
        letter_bonus=0,
        unknown_cost=2,
        escape_cost=9,
    ),
    least_trust=0.5,
    grammar=grammar.TRANSDUCER,
    bias=bias.TRANSDUCER,
    confidence="transducer",
    free=Options(beam=14, context_share=0.3, max_active=6, lm_weight=0.5),
)
# A predictor that sees two tokens knows little of the language, and its contexts are cheap.
_STATELESS = _TRANSDUCER._replace(
    grammar=grammar.STATELESS,
    ngram=_TRANSDUCER.ngram.replace(
        context_share=0.4,
        max_active=12,
        lm_weight=0.32,
        ilm_weight=0.2,
        unigram_discount=0.45,
        token_bonus=2.8,
        letter_bonus=-0.7,
        unknown_cost=7,
        escape_cost=5,
    ),
    least_trust=0.8,
)
_HYBRID = ModelDefaults(
    Options(beam=15, max_active=7000),
    grammar.HYBRID,
    bias.HYBRID,
    confidence="hmm",
    rescoring_weight=0.3,
    few_words_widening=2,
)
_CHAIN = _HYBRID._replace(
    ngram=Options(beam=12.5, look_ahead=4, narrowing=0.12, word_share=0.7, lattice_beam=6),
    grammar=grammar.CHAIN,
    bias=bias.CHAIN,
    confidence="chain",
)
_GMM_NGRAM = Options(
    beam=220,
    look_ahead=16,
    narrowing=0.12,
    word_share=0.85,
    max_active=20_000,
    lm_weight=14,
    word_bonus=-6,
    lattice_beam=112,
)
_GMM = _HYBRID._replace(
    ngram=_GMM_NGRAM,
    grammar=grammar.GMM,
    # With the whole n-gram as look-ahead, fewer tokens make as few search errors.
    static=_GMM_NGRAM.replace(beam=200, word_share=0.8),
    few_words_widening=1.25,
    self_loop_scale=0.1,
)

DEFAULTS = {
    "characters": _CHARACTERS,
    "pieces": _PIECES,
    "transducer": _TRANSDUCER,
    "stateless transducer": _STATELESS,
    "attention": _PIECES,  # what `tune` saves for Whisper, whose search reads only the graph's own options
    "gmm": _GMM,
    # Its scores are sharper.
    "adapted gmm": _GMM._replace(
        ngram=_GMM_NGRAM.replace(beam=260, lm_weight=16, word_bonus=-4, lattice_beam=128), static=None
    ),
    # A network trained with cross-entropy: the weight, beams and scale of Kaldi's nnet3 recipes.
    "cross-entropy": _GMM._replace(
        ngram=Options(beam=150, max_active=7000, lm_weight=10, lattice_beam=80),
        grammar=grammar.CROSS_ENTROPY,
        static=None,
    ),
    "chain": _CHAIN,
    # Any other model whose scores need no scale.
    "hybrid": _HYBRID,
}


def ngram_options(kind: str, n_words: int, static: bool = False) -> Options:
    defaults = DEFAULTS[kind]
    options = (static and defaults.static) or defaults.ngram
    return options.replace(beam=defaults.few_words_widening * options.beam) if n_words <= FEW_WORDS else options
