"""The options that each kind of n-gram graph starts with, chosen on tuning sets as docs/benchmarks.md describes."""

from wfst_asr.graph import Options

NGRAM_DEFAULTS = {
    "characters": Options(beam=8, lm_weight=0.5, unknown_cost=5),
    "pieces": Options(beam=8, lm_weight=0.15, unknown_cost=5),
    "gmm": Options(beam=156, look_ahead=4, lm_weight=14, word_bonus=-6, lattice_beam=112, max_active=4000),
    "hybrid": Options(beam=15, max_active=7000),
}


def default_options(kind: str, open_vocabulary: bool = False) -> Options:
    options = NGRAM_DEFAULTS[kind]
    return options if open_vocabulary or kind in ("gmm", "hybrid") else options.for_closed_vocabulary()
