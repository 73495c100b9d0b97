"""Fits a model's default weights to one n-gram whose words are spelled in its letters. It needs no transcripts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wfst_asr.graph.defaults import ModelDefaults
from wfst_asr.graph.options import Options
from wfst_asr.ragged import Ints
from wfst_asr.writing import has_unspaced

UNSPACED_WIDENING = 5

_UNSPACED_UNKNOWN_COST = 4  # with less, the n-gram's own words fall apart into characters that are spelled out
_ENGLISH_ENTROPY = 2.9  # nats a letter, in the vocabularies for which each model's `letter_bonus` was chosen
_CROWDED_VOCABULARY = 1000  # with so many words, half of those that it lacks sound like one that it has
_HARMLESS_RISK = 0.02  # above this, the weights fall in proportion


def fitted(defaults: ModelDefaults, words: Sequence[str], word_costs: NDArray[np.float32], letters: Ints) -> Options:
    """`word_costs` are the n-gram's out of context, and `letters` spell all of its words."""
    options = defaults.ngram
    trust = max(_HARMLESS_RISK / max(_risk(word_costs), _HARMLESS_RISK), defaults.least_trust)
    # A negative letter bonus only offsets the token bonus, whatever the script.
    scale = _entropy(letters) / _ENGLISH_ENTROPY if options.letter_bonus > 0 else 1
    options = options.replace(
        lm_weight=round(trust * options.lm_weight, 2),
        ilm_weight=round(trust * options.ilm_weight, 2),
        letter_bonus=round(options.letter_bonus * scale, 1),
    )
    return _widened(options) if has_unspaced("".join(words)) else options


def _risk(word_costs: NDArray[np.float32]) -> float:
    """Return the share of spoken words that an n-gram lacks but has a rival for, which is where it does harm.

    About half of a text's words are seen once, so by Good-Turing the rarer half is as likely as all that are unseen.
    """
    costs = np.sort(word_costs[word_costs < np.inf])
    unseen = float(np.exp(-costs[len(costs) // 2 :]).sum())
    return unseen * len(costs) / (len(costs) + _CROWDED_VOCABULARY)


def _entropy(letters: Ints) -> float:
    counts = np.unique(letters, return_counts=True)[1]
    shares = counts / counts.sum()
    return float(shares @ -np.log(shares))


def _widened(options: Options) -> Options:
    """Widen the beam for words of an unspaced script, but try no more tokens, contexts or alternatives.

    Each character that is spelled out there pays as a word does, and so falls far behind a long word that begins alike.
    """
    return options.replace(
        beam=UNSPACED_WIDENING * options.beam,
        label_share=options.label_share / UNSPACED_WIDENING,
        context_share=options.context_share / UNSPACED_WIDENING,
        max_active=min(options.max_active, 500),
        unknown_cost=max(options.unknown_cost, _UNSPACED_UNKNOWN_COST),
    )
