"""Extended Baum-Welch: moves emissions towards what the right model saw and away from what its rivals saw.

`caution` is Povey's E: the old parameters count as that many times the rivals' frames, so more gives a shorter step.
`inertia` is a number of frames that they count as besides, which steadies the parameters that were seldom seen.
"""

from typing import TypeVar

import numpy as np

from wfst_asr.hmm.discrete import Discrete
from wfst_asr.hmm.gaussians import Gaussians
from wfst_asr.hmm.mixtures import Mixtures
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.probabilities import normalised

M = TypeVar("M", bound=Mixtures)


def extended_discrete(old: Discrete, right: Floats, rival: Floats, caution: float, inertia: float) -> Discrete:
    held = caution * rival.sum(1, keepdims=True) * old.probabilities + inertia
    shares = _extended_shares(old.probabilities, right, rival, held)
    return Discrete(normalised(shares, old.probabilities), old.smoothing)


def extended_mixtures(
    old: M, right: Floats, rival: Floats, caution: float, inertia: float, centre: Floats | float
) -> M:
    """The statistics are rows of [count, sums, sums of squares] about `centre`, for diagonal Gaussians."""
    means, variances = old.gaussians.means - centre, old.gaussians.variances
    count, sums, squares = np.hsplit(right - rival, [1, 1 + old.gaussians.dim])
    squares = squares - 2 * means * sums + count * means**2  # now about each Gaussian's own mean
    sums = sums - count * means

    # Below the larger root of this quadratic in the old parameters' weight, a variance would not be positive.
    b, c = squares + count * variances, squares * count - sums**2
    least = ((np.sqrt(np.maximum(b * b - 4 * variances * c, 0)) - b) / (2 * variances)).max(1, keepdims=True)
    weight = np.maximum(caution * rival[:, :1], 2 * least) + inertia
    shift = sums / (count + weight)
    variances = np.maximum((squares + weight * variances) / (count + weight) - shift**2, old.gaussians.floor)

    held = caution * old.by_state(rival[:, 0])[old.state] * old.weights + inertia
    weights = _extended_shares(old.weights, right[:, 0], rival[:, 0], held)
    return old.replaced(weights, Gaussians(old.gaussians.means + shift, variances, old.gaussians.floor))


def _extended_shares(old: Floats, right: Floats, rival: Floats, held: Floats) -> Floats:
    """Scale each probability by a ratio of counts, which unlike their difference can never make it negative."""
    return old * (right + held) / (rival + held)
