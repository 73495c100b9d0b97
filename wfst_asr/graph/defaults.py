"""The default weights and beams of each kind of model, chosen on tuning sets as docs/benchmarks.md describes."""

from collections.abc import Sequence
from typing import NamedTuple

from wfst_asr.graph.language import RejectionThresholds
from wfst_asr.graph.options import Options
from wfst_asr.writing import has_unspaced

UNSPACED_WIDENING = 5
FEW_WORDS = 1000  # an HMM graph with no more can afford a wider beam, and has fewer ways to recover without it


class GrammarDefaults(NamedTuple):
    """`scripts/benchmark commands PART --tune` chose these."""

    options: Options  # the beams are wide: a grammar has no other way to go on once its right path is pruned
    spotting_beam: float  # narrower, since the filler always goes on
    thresholds: RejectionThresholds
    free_word: float  # the graph's cost of each word of a wildcard
    free_letter: float = 0.0  # and of each letter, if it is spelled out

    @property
    def spotting_options(self) -> Options:
        return self.options.replace(beam=self.spotting_beam, label_share=1, lattice_beam=self.spotting_beam / 2)


class ModelDefaults(NamedTuple):
    ngram: Options
    grammar: GrammarDefaults
    confidence: str  # its rows of lattice/calibration.py
    bias_per_unit: float  # a bias word's bonus, in the graph's units, is this for each letter or phone,
    bias_ceiling: float  # plus its n-gram cost above this
    rescoring_weight: float  # of a neural language model
    free: Options | None = None  # with no language model
    free_bias_per_unit: float = 0.0
    first_promise: float | None = None  # the most of a bonus that is promised at once, if not all of it,
    promise_per_unit: float = 0.0  # and then for each letter
    static: Options | None = None  # in place of `ngram`, where all of that is composed
    few_words_widening: float = 1.0
    self_loop_scale: float = 1.0  # Kaldi's: it weighs staying in an HMM state against leaving


_CHARACTERS = ModelDefaults(
    Options(beam=8, lm_weight=0.5, unknown_cost=5),
    GrammarDefaults(
        # The bonus makes up for the blanks that win over spoken words in noise.
        Options(beam=26, label_share=0.6, lattice_beam=16, lm_weight=0.5, word_bonus=4),
        spotting_beam=14,
        thresholds=RejectionThresholds(local=3.5, slack=6, overall=2.4, spotted=1.2),
        free_word=9,
        free_letter=1.4,
    ),
    confidence="characters",
    bias_per_unit=2.2,
    bias_ceiling=6.0,
    rescoring_weight=1.0,
    free=Options(beam=10, lm_weight=0.5),
    free_bias_per_unit=2.2,
)
_PIECES = _CHARACTERS._replace(
    ngram=Options(beam=8, lm_weight=0.15, unknown_cost=5),
    grammar=GrammarDefaults(
        Options(beam=18, label_share=0.72, lattice_beam=16, lm_weight=0.3),
        spotting_beam=11,
        thresholds=RejectionThresholds(local=3.0, slack=6, overall=1.2, spotted=0.5),
        free_word=6,
        free_letter=1.4,
    ),
    confidence="pieces",
)
_TRANSDUCER = _PIECES._replace(
    ngram=Options(
        beam=14, context_share=0.4, max_active=6, lm_weight=0.3, ilm_weight=0.1, word_bonus=0.5, unknown_cost=5
    ),
    grammar=_PIECES.grammar._replace(options=Options(beam=18, max_active=12, lattice_beam=16, lm_weight=0.3)),
    confidence="transducer",
    bias_per_unit=1.3,
    free=Options(beam=14, context_share=0.3, max_active=6, lm_weight=0.5),
    first_promise=4,
    promise_per_unit=3,
)
_HYBRID = ModelDefaults(
    Options(beam=15, max_active=7000),
    GrammarDefaults(
        Options(beam=30, lattice_beam=16, max_active=3000),
        spotting_beam=15,
        thresholds=RejectionThresholds(local=3.0, slack=20, overall=3.0, spotted=2.0),
        free_word=2,
    ),
    confidence="hmm",
    bias_per_unit=0.5,
    bias_ceiling=7.0,
    rescoring_weight=0.3,
    few_words_widening=2,
)
_CHAIN = _HYBRID._replace(
    ngram=Options(beam=12.5, look_ahead=4, narrowing=0.12, word_share=0.7, lattice_beam=6),
    grammar=GrammarDefaults(
        Options(beam=24, lattice_beam=16, max_active=3000),
        spotting_beam=10,
        thresholds=RejectionThresholds(local=1.55, slack=5, overall=1.6, spotted=0.9),
        free_word=2,
    ),
    confidence="chain",
    bias_per_unit=0.75,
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
    grammar=GrammarDefaults(
        Options(beam=300, look_ahead=8, narrowing=0.12, lm_weight=15, lattice_beam=160, max_active=3000),
        spotting_beam=130,
        thresholds=RejectionThresholds(local=6.4, slack=30, overall=8.0, spotted=6.0),
        free_word=2,
    ),
    # With the whole n-gram as look-ahead, fewer tokens make as few search errors.
    static=_GMM_NGRAM.replace(beam=200, word_share=0.8),
    few_words_widening=1.25,
    self_loop_scale=0.1,
)

DEFAULTS = {
    "characters": _CHARACTERS,
    "pieces": _PIECES,
    "transducer": _TRANSDUCER,
    "gmm": _GMM,
    # Its scores are sharper.
    "adapted gmm": _GMM._replace(
        ngram=_GMM_NGRAM.replace(beam=260, lm_weight=16, word_bonus=-4, lattice_beam=128), static=None
    ),
    # A network trained with cross-entropy: the weight, beams and scale of Kaldi's nnet3 recipes.
    "cross-entropy": _GMM._replace(
        ngram=Options(beam=150, max_active=7000, lm_weight=10, lattice_beam=80),
        grammar=_GMM.grammar._replace(options=_GMM.grammar.options.replace(lm_weight=10)),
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


def for_script(options: Options, words: Sequence[str]) -> Options:
    """Widen an n-gram's beam for words of an unspaced script, but try no more tokens, contexts or alternatives.

    Each character that is spelled out there pays as a word does, and so falls far behind a long word that begins alike.
    """
    if not has_unspaced("".join(words)):
        return options
    return options.replace(
        beam=UNSPACED_WIDENING * options.beam,
        label_share=options.label_share / UNSPACED_WIDENING,
        context_share=options.context_share / UNSPACED_WIDENING,
        max_active=min(options.max_active, 500),
    )
