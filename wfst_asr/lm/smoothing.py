"""The smoothing methods: how much of a history's probability its seen words keep, and how the rest is shared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lm.arrays import Ids, Reals

TALLIES = 8  # counts of counts are kept for 0 to 6, and then for all that are higher
_KATZ_LIMIT = 5  # higher counts are taken at face value


def tally(counts: Reals) -> Reals:
    """Return how many n-grams have each count."""
    return np.bincount(np.minimum(counts, TALLIES - 1).astype(np.intp), minlength=TALLIES).astype(float)


class Smoothing:
    """Maximum likelihood, which the other methods adjust."""

    by_contexts = False  # whether lower orders count the different words before an n-gram
    interpolates = False  # whether seen words too get a part of what the lower order is given

    def split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        """Return what each n-gram keeps of its count, and for each history what that is out of."""
        return counts, totals


class _FromBigrams(Smoothing):
    """Leaves unigrams at their frequencies, but for one count that keeps unseen words possible."""

    def split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        return (counts, totals + 1) if order == 1 else self._split(order, counts, history, totals, tallies)

    def _split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        raise NotImplementedError


class Katz(_FromBigrams):
    """Good-Turing discounts, with back-off."""

    def _split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        low, ratios = np.arange(1, _KATZ_LIMIT + 1), np.ones(TALLIES)
        with np.errstate(divide="ignore", invalid="ignore"):
            high = (_KATZ_LIMIT + 1) * tallies[_KATZ_LIMIT + 1] / tallies[1]
            ratio = ((low + 1) * tallies[low + 1] / (low * tallies[low]) - high) / (1 - high)
        ratios[low] = np.where((ratio > 0) & (ratio < 1), ratio, 1)
        kept = counts * ratios[np.minimum(counts, TALLIES - 1).astype(np.intp)]
        return kept, totals + (
            np.bincount(history, kept) == totals
        )  # with no discount, one count stands for the unseen


class WittenBell(_FromBigrams):
    interpolates = True

    def _split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        return counts, totals + np.bincount(history)


@dataclass(frozen=True)
class Linear(_FromBigrams):
    """Interpolates each order's frequencies with the order below."""

    weights: Sequence[float] = (0.7, 0.3)  # of the frequencies, from bigrams up; the last serves all higher orders
    interpolates = True

    def __post_init__(self) -> None:
        if not self.weights or not all(0 < weight < 1 for weight in self.weights):
            raise FormatError(f"the weights of the orders are {list(self.weights)}; give each between 0 and 1")

    def _split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        return counts, totals / self.weights[min(order - 2, len(self.weights) - 1)]


class KneserNey(Smoothing):
    """Chen and Goodman's modified form: one discount for a count of 1, one for 2, and one for 3 or more."""

    by_contexts = interpolates = True

    def split(self, order: int, counts: Reals, history: Ids, totals: Reals, tallies: Reals) -> tuple[Reals, Reals]:
        low = np.arange(1, 4)
        with np.errstate(divide="ignore", invalid="ignore"):
            discounts = low - (low + 1) * tallies[1] / (tallies[1] + 2 * tallies[2]) * tallies[low + 1] / tallies[low]
        if not ((discounts > 0) & (discounts <= low)).all():  # too little text, or too regular
            discounts = low / 2
        return counts - np.array([0, *discounts])[np.minimum(counts, 3).astype(np.intp)], totals


METHODS: dict[str, Smoothing] = {
    "kneser-ney": KneserNey(),
    "katz": Katz(),
    "witten-bell": WittenBell(),
    "linear": Linear(),
    "maximum-likelihood": Smoothing(),
}
