"""The arithmetic of ridge regression: one more row, and a fresh fit under the likeliest prior."""

import math
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.jit import FLOAT, INT, kernel, reads, writes

#: The ridges that the data chooses among, and the spread of their logarithm beforehand.
RIDGES: Floats = np.logspace(-8, 4, 37)
_DOUBT = 2.5


@kernel(
    reads(1, INT),
    reads(2),
    reads(1),
    FLOAT,
    FLOAT,
    writes(3),
    writes(3),
    writes(3),
    writes(2),
    writes(1),
    size=lambda blocks, rows, *_: rows.size * rows.shape[1] / 16,
    fastmath={"contract", "reassoc"},
)
def absorb(
    blocks: Ints,
    rows: Floats,
    rewards: Floats,
    origin: float,
    growth: float,
    fits: Floats,
    roots: Floats,
    factors: Floats,
    extremes: Floats,
    totals: Floats,
) -> None:
    """Add rows to their blocks, each with ``growth`` times the weight of the last.

    ``roots[b].T @ roots[b]`` is the inverse of a block's penalised Gram matrix. Potter's update
    keeps that root, since rounding can make the inverse itself indefinite. ``factors[b]`` is the
    triangular factor of its rows ``(x, reward, 1)``, from which it can be fitted afresh. Where
    the rows are narrower than the fits, a constant comes first.
    """
    size = fits.shape[2]
    constant = size - rows.shape[1]
    row, whitened, gain = np.empty(size + 2), np.empty(size), np.empty(size)
    for at in range(len(rewards)):
        fit, root, factor = fits[blocks[at]], roots[blocks[at]], factors[blocks[at]]
        totals[4] *= growth
        scale, target = math.sqrt(totals[4]), rewards[at] - origin
        row[0] = scale
        for j in range(rows.shape[1]):
            row[constant + j] = scale * rows[at, j]
            extremes[0, j] = min(extremes[0, j], rows[at, j])
            extremes[1, j] = max(extremes[1, j], rows[at, j])
        row[size], row[size + 1] = scale * target, scale
        reward, one, length = row[size], scale, 1.0
        for j in range(size):
            reward -= fit[0, j] * row[j]
            one -= fit[1, j] * row[j]
            gain[j] = 0.0
        for i in range(size):
            product = 0.0
            for j in range(size):
                product += root[i, j] * row[j]
            whitened[i] = product
            length += product * product
        for i in range(size):
            part = whitened[i] / length
            for j in range(size):
                gain[j] += part * root[i, j]
        for j in range(size):
            fit[0, j] += gain[j] * reward
            fit[1, j] += gain[j] * one
        damping = 1 / (1 + math.sqrt(1 / length))
        for i in range(size):
            part = whitened[i] * damping
            for j in range(size):
                root[i, j] -= part * gain[j]
        totals[0] += reward / length * reward
        totals[1] += reward / length * one
        totals[2] += one / length * one
        totals[3] += totals[4]
        totals[5], totals[6] = min(totals[5], target), max(totals[6], target)
        for i in range(size + 2):
            radius = math.sqrt(factor[i, i] * factor[i, i] + row[i] * row[i])
            if row[i] != 0 and radius != 0:
                cosine, sine = factor[i, i] / radius, row[i] / radius
                for j in range(i, size + 2):
                    upper, lower = factor[i, j], row[j]
                    factor[i, j] = cosine * upper + sine * lower
                    row[j] = cosine * lower - sine * upper


@kernel(
    reads(2),
    reads(3),
    reads(3),
    reads(1),
    FLOAT,
    FLOAT,
    writes(3),
    size=lambda rows, fits, roots, *_: len(rows) * roots.size / 16,
    fastmath={"contract", "reassoc"},
)
def evaluate(
    rows: Floats, fits: Floats, roots: Floats, mix: Floats, level: float, weight: float, out: Floats
) -> None:
    """Fill ``out[:, row, block]`` with a mean and its deviation, at a constant and then the row."""
    size = fits.shape[2]
    row = np.ones(size)
    for at in range(len(rows)):
        for j in range(size - 1):
            row[j + 1] = rows[at, j]
        for block in range(len(fits)):
            mean, variance = 0.0, 0.0
            for i in range(size):
                mean += (fits[block, 0, i] + mix[1] * fits[block, 1, i]) * row[i]
                product = 0.0
                for j in range(size):
                    product += roots[block, i, j] * row[j]
                variance += product * product
            out[0, at, block], out[1, at, block] = level + mean, math.sqrt(weight * variance)


class Spectrum(NamedTuple):
    """Some regressions, in the coordinates that make each one's Gram matrix diagonal."""

    #: (blocks, size): the singular values of the rows, in the prior's units.
    values: Floats
    #: (blocks, size, size): each direction, as coefficients.
    directions: Floats
    #: (blocks, 2, size): the rewards and the constant 1 along each.
    targets: Floats
    #: The three products of what no coefficient can fit.
    rest: Floats

    def products(self, ridges: Floats) -> Floats:
        """Return the (3, ridges) penalised products of the residuals."""
        left = ridges / (self.values.reshape(-1, 1) ** 2 + ridges)
        return _products(self.targets).reshape(3, -1) @ left + self.rest[:, None]

    def log_determinants(self, ridges: Floats) -> Floats:
        """Return what the marginal likelihood charges each ridge for its freedom."""
        return np.asarray(np.log1p(self.values.reshape(-1, 1) ** 2 / ridges).sum(axis=0))

    def solve(self, ridge: float) -> tuple[Floats, Floats]:
        """Return the fits and the roots that :func:`absorb` goes on from."""
        lengths = np.hypot(self.values, math.sqrt(ridge))
        roots = self.directions / lengths[..., None]
        return self.targets * (self.values / lengths)[:, None] @ roots, roots


def spectrum(factors: Floats, prior: Floats) -> Spectrum:
    """Decompose regressions whose coefficients are ``prior @ phi``, with ``phi`` penalised."""
    size = len(prior)
    left, values, right = np.linalg.svd(factors[:, :size, :size] @ prior)
    rest = _products(factors[:, size:, size:].mT).sum(axis=(1, 2))
    return Spectrum(values, right @ prior.T, factors[:, :size, size:].mT @ left, rest)


def likeliest_ridge(deviances: Floats) -> float:
    """Average the ridges' logarithms, given minus twice the log-likelihood of each."""
    logs = np.log(RIDGES)
    deviances = deviances + (logs / _DOUBT) ** 2
    weights = np.exp((deviances.min() - deviances) / 2)
    return math.exp(weights @ logs / weights.sum())


def _products(pairs: Floats) -> Floats:
    reward, one = pairs[:, 0], pairs[:, 1]
    return np.array([reward * reward, reward * one, one * one])
