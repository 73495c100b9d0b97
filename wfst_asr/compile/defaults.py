"""The options that each kind of graph starts with, chosen on tuning sets as docs/benchmarks.md describes."""

from wfst_asr.graph import Options

_BY_MODEL = {
    "characters": Options(beam=8, lm_weight=0.5, unknown_cost=5),
    "pieces": Options(beam=8, lm_weight=0.15, unknown_cost=5),
    "gmm": Options(beam=160, lm_weight=15, lattice_beam=80, max_active=7000),
    "hybrid": Options(beam=15, lm_weight=1, lattice_beam=8, max_active=7000),
}

# A grammar is small, and has no other way to go on once its right path is pruned.
_GRAMMAR_BEAMS = {"characters": 40, "pieces": 30, "gmm": 400, "hybrid": 40}


def default_options(kind: str, grammar: bool) -> Options:
    return _BY_MODEL[kind].but(beam=_GRAMMAR_BEAMS[kind] if grammar else None)
