"""The default bonuses of bias phrases, for each kind of model. They were chosen on tuning sets."""

import math
from typing import NamedTuple


class BiasDefaults(NamedTuple):
    """Bonuses are in nats; an HMM's are multiplied by the default `lm_weight` of its kind."""

    per_unit: float  # for each letter or phone
    free_per_unit: float = 0.0  # with no language model
    slack: float = 0.0  # so many of those earn nothing, but never over three quarters
    half: float = math.inf  # at this length, each earns half of that
    rare_cost: float | None = None  # a word whose unigram cost is lower earns less; None if the model knows no words
    grammar_share: float = 1.0  # a grammar's word keeps this share of its bonus
    per_cost: float = 0.0  # a word also earns this for each nat of its unigram cost
    ceiling: float = 0.0  # above this
    crowding: float = 0.07  # the bonuses of N > 100 entries are divided by 1 + this × ln(N / 100)
    first_promise: float | None = None  # the most of a bonus that is promised at once, if not all of it,
    promise_per_unit: float = 0.0  # and then for each letter


CHARACTERS = BiasDefaults(per_unit=5.9, free_per_unit=4.1, slack=1.8, half=12, rare_cost=11.5, grammar_share=0.45)
PIECES = CHARACTERS._replace(per_unit=4.4, free_per_unit=3.6, slack=1.6, rare_cost=14)
# A predictor will make up any word for about 15 nats, so its bonuses level off below that.
TRANSDUCER = BiasDefaults(
    per_unit=4,
    free_per_unit=4.7,
    half=4,
    rare_cost=14,
    grammar_share=0.45,
    crowding=0.15,
    first_promise=3,
    promise_per_unit=2,
)
HYBRID = BiasDefaults(per_unit=0.5, per_cost=1, ceiling=7)
CHAIN = HYBRID._replace(per_unit=0.75)
