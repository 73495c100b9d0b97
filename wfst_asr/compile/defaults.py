"""The options that each kind of n-gram graph starts with, chosen on tuning sets as docs/benchmarks.md describes."""

from wfst_asr.graph import Options

NGRAM_DEFAULTS = {
    "characters": Options(beam=8, lm_weight=0.5, unknown_cost=5),
    "pieces": Options(beam=8, lm_weight=0.15, unknown_cost=5),
    "gmm": Options(
        beam=170, max_active=2500, word_share=0.6, look_ahead=4, lm_weight=14, word_bonus=-6, lattice_beam=112
    ),
    "hybrid": Options(beam=15, max_active=7000),
}
# Speaker-adapted GMMs give sharper scores.
ADAPTED = Options(beam=185, look_ahead=4, lm_weight=16, word_bonus=-4, lattice_beam=128, max_active=7000)

FEW_WORDS = 1000  # an HMM graph with no more can afford twice the beam, and has fewer ways to recover without it


def default_options(
    kind: str, few_words: bool = False, open_vocabulary: bool = False, adapted: bool = False
) -> Options:
    options = ADAPTED if adapted else NGRAM_DEFAULTS[kind]
    if kind in ("gmm", "hybrid"):
        return options.but(beam=2 * options.beam) if few_words else options
    return options if open_vocabulary else options.for_closed_vocabulary()
