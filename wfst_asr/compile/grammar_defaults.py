"""What a grammar's graph starts with, by kind of model. `scripts/benchmark commands PART --tune` chose them."""

from typing import NamedTuple

from wfst_asr.graph import Options
from wfst_asr.graph.tolerance import Tolerance


class GrammarDefaults(NamedTuple):
    options: Options  # the beams are wide: a grammar has no other way to go on once its right path is pruned
    spotting_beam: float  # narrower, since the filler always goes on
    tolerance: Tolerance
    free_word: float  # the graph's cost of each word of free speech
    free_letter: float = 0.0  # and of each letter, if it is spelled out

    @property
    def spotting_options(self) -> Options:
        return self.options.but(beam=self.spotting_beam, label_share=1, lattice_beam=self.spotting_beam / 2)


GRAMMAR_DEFAULTS = {
    "characters": GrammarDefaults(
        # The bonus makes up for the blanks that win over spoken words in noise.
        Options(beam=26, label_share=0.6, lattice_beam=16, lm_weight=0.5, word_bonus=4),
        spotting_beam=14,
        tolerance=Tolerance(local=3.5, slack=6, overall=2.4, spotted=1.2),
        free_word=9,
        free_letter=1.4,
    ),
    "pieces": GrammarDefaults(
        Options(beam=18, label_share=0.72, lattice_beam=16, lm_weight=0.3),
        spotting_beam=11,
        tolerance=Tolerance(local=3.0, slack=6, overall=1.2, spotted=0.5),
        free_word=6,
        free_letter=1.4,
    ),
    "gmm": GrammarDefaults(
        Options(beam=300, look_ahead=8, narrowing=0.12, lm_weight=15, lattice_beam=160, max_active=3000),
        spotting_beam=130,
        tolerance=Tolerance(local=6.4, slack=30, overall=8.0, spotted=6.0),
        free_word=2,
    ),
    "hybrid": GrammarDefaults(
        Options(beam=30, lattice_beam=16, max_active=3000),
        spotting_beam=15,
        tolerance=Tolerance(local=3.0, slack=20, overall=3.0, spotted=2.0),
        free_word=2,
    ),
}
