"""Linear transforms of the features that maximise their likelihood: fMLLR, and the row update that MLLT shares."""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.sparse_scorer import Frames, Posteriors, SparseScorer
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.probabilities import finite

VAGUE = 200.0  # the precision of each element before any speaker has been seen, in frames' worth

# A few seconds of guessed speech are best trusted less than the training speakers' spread would allow.
_DIRECTION_SHARE = 0.5
_NOISE_SHARE = 0.1
_MOST_DIRECTIONS = 64
# Of `Prior.of_warps`, chosen by the WER of held-out speakers.
_NEIGHBOURS = 2  # on each side
_WARP = 0.1  # the standard deviation of a neighbour's share
_FRAME_CORRELATION = 0.8
_SCALING_FRAMES, _MIXING_FRAMES = 800.0, 3200.0  # the precision of a feature's own scale and shift, and of the rest
_BLOCK = 512
_SWEEPS = 10


class Objective(NamedTuple):
    """Of a transform with rows w[i]: frames * log|det| + the sum of w[i] . linear[i] - w[i] . quadratic[i] . w[i] / 2.

    Each field may have a leading axis of speakers.
    """

    frames: Floats
    linear: Floats
    quadratic: Floats


def identity(dim: int) -> Floats:
    return np.eye(dim, dim + 1)


def transformed(frames: Frames, transform: Floats) -> Frames:
    matrix = transform.astype(np.float32)
    return frames @ matrix[:, :-1].T + matrix[:, -1]


def frame_terms(scorer: SparseScorer, adapted: Frames, posteriors: Posteriors) -> Frames:
    """Return for each frame its weight, and its Gaussians' weighted mean / variance and -0.5 / variance."""
    terms = np.zeros((len(adapted), 1 + 2 * scorer.dim), np.float32)
    scorer.accumulate(adapted, posteriors, by_frame=terms)
    terms[:, 0] = np.bincount(posteriors["frame"], posteriors["weight"], len(adapted))
    return terms


def objective(frames: Frames, terms: Frames) -> Objective:
    """Return the objective of an affine transform of `frames`."""
    dim = frames.shape[1]
    rows, columns = np.triu_indices(dim + 1)
    linear, triangle = np.zeros((dim, dim + 1)), np.zeros((dim, len(rows)))
    used = np.flatnonzero(terms[:, 0] > 0.01)
    for block in np.split(used, range(_BLOCK, len(used), _BLOCK)):
        x, own = np.ones((dim + 1, len(block)), np.float32), terms[block]
        x[:dim] = frames[block].T
        products, first = np.empty((len(rows), len(block)), np.float32), 0
        for row in range(dim + 1):
            np.multiply(x[row], x[row:], out=products[first : (first := first + dim + 1 - row)])
        linear += (x @ own[:, 1 : 1 + dim]).T
        triangle += (products @ own[:, 1 + dim :]).T
    quadratic = np.empty((dim, dim + 1, dim + 1))
    quadratic[:, rows, columns] = quadratic[:, columns, rows] = -2 * triangle
    return Objective(terms[used, 0].sum(dtype=np.float64), linear, quadratic)


class Prior(NamedTuple):
    """Transforms lie about `mean`: a mix of `directions`, by weights of unit variance, plus noise in each element."""

    mean: Floats
    directions: Floats
    precisions: Floats

    @classmethod
    def vague(cls, dim: int) -> "Prior":
        return cls(identity(dim), np.zeros((0, dim, dim + 1)), np.full((dim, dim + 1), VAGUE))

    @classmethod
    def of_warps(cls, projection: Floats, raw_dim: int, variances: Floats) -> "Prior":
        """Guess a prior from the `projection` of a window of raw frames, and the usual variance of each result.

        Vocal tracts and channels mostly mix each raw feature with its neighbours. Such mixes, seen through the
        projection, are the directions.
        """
        dim, times = len(projection), np.arange(projection.shape[1] // raw_dim)
        spread = np.kron(_FRAME_CORRELATION ** abs(times[:, None] - times), np.eye(raw_dim)) @ projection.T
        back = (spread @ np.linalg.pinv(projection @ spread)).reshape(len(times), raw_dim, dim)  # the likeliest window
        forth = projection.reshape(dim, len(times), raw_dim)
        pairs = np.argwhere(abs(np.arange(raw_dim)[:, None] - np.arange(raw_dim)) <= _NEIGHBOURS)
        directions = _WARP * np.array([forth[:, :, to] @ back[:, source] for to, source in pairs])
        frames = np.where(identity(dim) > 0, _SCALING_FRAMES, _MIXING_FRAMES)
        frames[:, -1] = _SCALING_FRAMES
        precisions = frames * np.append(variances, 1) / variances[:, None]
        return cls(identity(dim), np.pad(directions, ((0, 0), (0, 0), (0, 1))), precisions)

    @classmethod
    def fit(cls, transforms: Floats) -> "Prior":
        """Few examples leave the prior near the vague one."""
        n, mean = len(transforms), transforms.mean(0)
        changes = (transforms - mean).reshape(n, -1)
        variances = ((changes**2).sum(0) + 2 / VAGUE) / (n + 1)
        _, lengths, axes = np.linalg.svd(changes * np.sqrt(_DIRECTION_SHARE / n), full_matrices=False)
        directions = (lengths[:, None] * axes)[:_MOST_DIRECTIONS].reshape(-1, *mean.shape)
        return cls(mean, directions, 1 / (_NOISE_SHARE * variances).reshape(mean.shape))

    def checked(self, dim: int) -> "Prior":
        shape = dim, dim + 1
        prior = Prior(*map(finite, self._fields, self, (shape, (None, *shape), shape)))
        if prior.precisions.min() <= 0 or abs(np.linalg.det(prior.mean[:, :dim])) < 1e-100:
            raise ValueError("the prior is impossible")
        return prior

    def likeliest(self, goal: Objective) -> Floats:
        """Return the transform that maximises the objective and the prior together."""
        dim, count = len(self.mean), np.asarray(goal.frames)[..., None, None]
        noise = self.precisions[:, :, None] * np.eye(dim + 1)
        covariances = np.linalg.inv(goal.quadratic + noise)
        transform = centre = np.broadcast_to(self.mean, goal.linear.shape)
        flat = self.directions.reshape(len(self.directions), self.mean.size)
        bent = (goal.quadratic @ self.directions.transpose(1, 2, 0)).reshape(*goal.linear.shape[:-2], *flat.T.shape)
        curvature = flat @ bent + count * (flat @ flat.T) + np.eye(len(flat))  # at least the true one
        weights = np.zeros(curvature.shape[:-1])
        for _ in range(_SWEEPS):
            slope = goal.linear - _times(goal.quadratic, transform)
            slope[..., :dim] += count * np.linalg.inv(transform[..., :dim]).mT
            slope = slope.reshape(*slope.shape[:-2], -1) @ flat.T - weights
            step = np.linalg.solve(curvature, slope[..., None])[..., 0]
            move = np.tensordot(step, self.directions, 1)
            weights, centre = weights + step, centre + move
            own = goal._replace(linear=goal.linear + self.precisions * centre)
            transform = _sweep(own, covariances, transform + move)
        return transform


def maximised(goal: Objective, transform: Floats) -> Floats:
    covariances = np.linalg.inv(goal.quadratic)
    for _ in range(_SWEEPS):
        transform = _sweep(goal, covariances, transform)
    return transform


def _sweep(goal: Objective, covariances: Floats, start: Floats) -> Floats:
    """Set each row of an affine or square transform to its best, given the others and the quadratics' inverses."""
    transform, dim = np.array(start), start.shape[-2]
    optima = _times(covariances, goal.linear)  # of each row, but for the determinant
    count, inverse = np.asarray(goal.frames)[..., None], np.linalg.inv(transform[..., :dim])
    for row in range(dim):
        cofactors = inverse[..., row].copy()
        direction = _times(covariances[..., row, :, :dim], cofactors)
        a = np.vecdot(cofactors, direction[..., :dim])[..., None]
        b = np.vecdot(cofactors, optima[..., row, :dim])[..., None]
        step = (np.sqrt(b * b + 4 * a * count) - b) / (2 * a)  # the root that keeps the determinant's sign
        new = optima[..., row, :] + step * direction
        change = (new - transform[..., row, :])[..., None, :dim] @ inverse
        inverse -= cofactors[..., None] * change / (1 + change[..., row, None])
        transform[..., row, :] = new
    return transform


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
