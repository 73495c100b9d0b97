"""How training re-estimates and grows its mixtures."""

import numpy as np

from wfst_asr.acoustic.gmm import DiagGmms
from wfst_asr.hmm import Gaussians
from wfst_asr.hmm.network import Floats

VARIANCE_PRIOR = 20.0  # frames' worth of the pdf's mean variance that is added to each Gaussian's
LEAST_FRAMES = 3.0  # a Gaussian with fewer is dropped
FRAMES_TO_SPLIT = 20.0  # a mixture is not grown past one Gaussian for so many frames
SIZE_POWER = 0.25  # a mixture's size goes as its frames to this power

_FLOOR = 1e-3  # of the overall variance
_TINY = 1e-6


def moments(statistics: Floats) -> tuple[Floats, Floats]:
    """Return the means and variances of rows of [count, sums, sums of squares]."""
    means, squares = np.split(statistics[..., 1:] / np.maximum(statistics[..., :1], _TINY), 2, axis=-1)
    return means, np.maximum(squares - means**2, 0)


def variance_floor(statistics: Floats) -> Floats:
    return np.maximum(_FLOOR * moments(statistics.sum(0))[1], _TINY)


def single_gaussians(statistics: Floats) -> DiagGmms:
    """Return a Gaussian for each row. One frame of the overall distribution stands in where there are none."""
    overall = statistics.sum(0)
    means, variances = moments(statistics + overall / overall[0])
    return DiagGmms.single(Gaussians(means, np.maximum(variances, variance_floor(statistics))))


def reestimated(old: DiagGmms, statistics: Floats) -> DiagGmms:
    """Return the likeliest mixtures, but with variances drawn together and with no Gaussian that has starved."""
    counts = statistics[:, :1]
    totals = old.by_state(counts)[old.state]
    means, variances = moments(statistics)
    pooled = old.by_state(counts * variances)[old.state] / np.maximum(totals, _TINY)
    overall = (counts * variances).sum(0) / counts.sum()
    pooled = (totals * pooled + VARIANCE_PRIOR * overall) / (totals + VARIANCE_PRIOR)
    variances = (counts * variances + VARIANCE_PRIOR * pooled) / (counts + VARIANCE_PRIOR)
    variances = np.maximum(variances, variance_floor(statistics))

    fed = counts[:, 0] >= LEAST_FRAMES
    unseen = ~np.logical_or.reduceat(fed, old.offsets[:-1])[old.state]
    means[unseen], variances[unseen] = old.gaussians.means[unseen], old.gaussians.variances[unseen]
    weights, kept = np.where(unseen, old.weights, counts[:, 0] * fed), fed | unseen
    weights /= old.by_state(weights)[old.state]
    return DiagGmms(weights[kept], means[kept], variances[kept], sizes=old.by_state(kept.astype(np.int64)))


def grown(mixtures: DiagGmms, frames: Floats, total: float) -> DiagGmms:
    """Split towards `total` Gaussians, given each pdf's frames."""
    shares = frames**SIZE_POWER
    return mixtures.split(
        np.minimum(np.rint(total * shares / shares.sum()), frames // FRAMES_TO_SPLIT), len(mixtures.weights)
    )
