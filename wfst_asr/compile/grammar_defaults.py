"""What a grammar's graph starts with, by kind of model. `scripts/benchmark commands tune` shows what they give."""

from typing import NamedTuple

from wfst_asr.graph import Options
from wfst_asr.graph.tolerance import Tolerance


class GrammarDefaults(NamedTuple):
    options: Options  # the beams are wide: a grammar has no other way to go on once its right path is pruned
    tolerance: Tolerance
    free_word: float  # the graph's cost of each word of free speech
    free_letter: float  # and of each letter, if it is spelled out


GRAMMAR_DEFAULTS = {
    "characters": GrammarDefaults(Options(beam=40), Tolerance(3.5, 6, 2.4, 1.0), 2.0, 1.0),
    "pieces": GrammarDefaults(Options(beam=30), Tolerance(3.0, 6, 1.2, 0.5), 2.0, 0.5),
    "gmm": GrammarDefaults(
        Options(beam=400, lm_weight=15, lattice_beam=80, max_active=7000), Tolerance(6.4, 30, 7.5, 6.0), 2.0, 0.0
    ),
    "hybrid": GrammarDefaults(Options(beam=40, max_active=7000), Tolerance(3.0, 20, 3.0, 2.0), 2.0, 0.0),
}
