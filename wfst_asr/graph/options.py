"""The weights and limits of a search. A graph carries its own as defaults."""

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, TypedDict, Unpack

from wfst_asr._native import lib
from wfst_asr.errors import FormatError

_CLOSED_WIDENING = 1.5


def _option(default: Any, meaning: str, least: float = -1e6, most: float = 1e6) -> Any:
    return field(default=default, metadata={"help": meaning, "range": (least, most)})


@dataclass(frozen=True)
class Options:
    """A path costs, in nats: acoustic + `lm_weight` × graph − `word_bonus` for each word."""

    beam: float = _option(16.0, "Prune hypotheses that cost this much more than the best.", 1e-3, math.inf)
    max_active: int = _option(5000, "Keep about this many hypotheses at most.", 1, math.inf)
    narrowing: float = _option(
        0.0, "Adaptive beam: with N > 500 hypotheses, multiply the beam by 500 / N to this power.", 0, 0.25
    )
    label_share: float = _option(1.0, "Token beam, as a share of the beam: try the tokens within it.", 0.01, 1)
    word_share: float = _option(1.0, "Word-end beam of an HMM search, as a share of the beam.", 0.01, 1)
    context_share: float = _option(1.0, "Beam of a transducer's predictor contexts, as a share of the beam.", 0.01, 1)
    look_ahead: int = _option(0, "Frames of acoustic look-ahead in an HMM search.", 0, lib.MAX_LOOK_AHEAD)
    lm_weight: float = _option(1.0, "Multiplies the graph's costs.", 1e-6)
    ilm_weight: float = _option(0.0, "How much of a transducer's internal LM to subtract.", 0)
    word_bonus: float = _option(0.0, "Taken off the cost for each word.")
    blank_penalty: float = _option(0.0, "Added to the cost of each blank.")
    lattice_beam: float = _option(8.0, "Keep alternatives within this of the best; 0 keeps none.", 0, math.inf)
    closed_vocabulary: bool = _option(False, "Never spell out a word that the graph lacks.", 0)
    unknown_cost: float = _option(0.0, "The language model's cost of a spelled-out word, besides its letters.")
    letter_bonus: float = _option(0.0, "Taken off an n-gram's cost for each letter, if words may be spelled out.")
    token_bonus: float = _option(0.0, "As `letter_bonus`, for each token of a transducer.")
    unigram_discount: float = _option(0.0, "Move each word's unigram cost this share of the way to the mean.", 0, 1)
    escape_cost: float = _option(0.0, "The cost of leaving an n-gram for the model's own words; 0 forbids it.", 0)
    bias_weight: float = _option(1.0, "Multiplies every bias phrase's bonus.", 0)
    reject_threshold: float = _option(1.0, "Refuse a grammar's sentence whose mismatch is above this.", 0, math.inf)
    fallback: bool = _option(False, "If nothing in a grammar matches, give the free transcript, marked as such.", 0)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, (least, most) = getattr(self, option.name), option.metadata["range"]
            if not (isinstance(value, Real) and least <= value <= most):
                raise FormatError(f"{option.name} cannot be {value!r}; give a number from {least:g} to {most:g}")

    def for_closed_vocabulary(self) -> "Options":
        """With no spelling to fall back on, a CTC search needs a wider beam to get past a word that it lacks."""
        return self.replace(beam=_CLOSED_WIDENING * self.beam)

    def replace(self, **changes: "Unpack[OptionChanges]") -> "Options":
        """Return these options with the changes that are not None."""
        for name in changes.keys() - vars(self).keys():
            raise TypeError(f"the search has no option {name!r}; it has {', '.join(vars(self))}")
        given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
        return Options(**vars(self) | given)


class OptionChanges(TypedDict, total=False):
    """The fields of `Options` as keywords, so that a type checker knows them."""

    beam: float | None
    max_active: int | None
    narrowing: float | None
    label_share: float | None
    word_share: float | None
    context_share: float | None
    look_ahead: int | None
    lm_weight: float | None
    ilm_weight: float | None
    word_bonus: float | None
    blank_penalty: float | None
    lattice_beam: float | None
    closed_vocabulary: bool | None
    unknown_cost: float | None
    letter_bonus: float | None
    token_bonus: float | None
    unigram_discount: float | None
    escape_cost: float | None
    bias_weight: float | None
    reject_threshold: float | None
    fallback: bool | None
