"""The options that each kind of n-gram graph starts with, chosen on tuning sets as docs/benchmarks.md describes."""

from wfst_asr.graph import Options

_HMM_PRUNING = Options(look_ahead=16, narrowing=0.12, word_share=0.85, max_active=20_000)
_GMM = _HMM_PRUNING.but(beam=220, lm_weight=14, word_bonus=-6, lattice_beam=112)
NGRAM_DEFAULTS = {
    "characters": Options(beam=8, lm_weight=0.5, unknown_cost=5),
    "pieces": Options(beam=8, lm_weight=0.15, unknown_cost=5),
    "gmm": _GMM,
    "hybrid": Options(beam=15, max_active=7000),
}
# With the whole n-gram as look-ahead, fewer tokens make as few search errors.
STATIC_GMM = _GMM.but(beam=200, word_share=0.8)
# Speaker-adapted GMMs give sharper scores.
ADAPTED_GMM = _HMM_PRUNING.but(beam=260, lm_weight=16, word_bonus=-4, lattice_beam=128)

FEW_WORDS = 1000  # an HMM graph with no more can afford a wider beam, and has fewer ways to recover without it
_FEW_WORDS_WIDENING = {"gmm": 1.25, "hybrid": 2}


def default_options(
    kind: str, few_words: bool = False, open_vocabulary: bool = False, adapted: bool = False, static: bool = False
) -> Options:
    options = ADAPTED_GMM if adapted else STATIC_GMM if static and kind == "gmm" else NGRAM_DEFAULTS[kind]
    if kind in _FEW_WORDS_WIDENING:
        return options.but(beam=_FEW_WORDS_WIDENING[kind] * options.beam) if few_words else options
    return options if open_vocabulary else options.for_closed_vocabulary()
