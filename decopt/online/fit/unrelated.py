"""What the rewards alone say of decisions that are taken to be unrelated, and which is best."""

import numpy as np

from decopt.core.arrays import Floats, Mask
from decopt.online.estimators.least_squares import Posterior
from decopt.online.estimators.noise import estimated_noise

#: The most independent means whose chances are integrated, and each one's points, in deviations.
_MOST_INTEGRATED = 16
_POINTS = np.array([-6, -4.5, *np.linspace(-3.2, 3.2, 19), 4.5, 6])
#: Otherwise, the draws from the posterior, and the share of ``p`` that keeps it above 0.
_DRAWS = 64
_SMOOTH_SHARE = 1 / 16


def unrelated_means(sums: Floats, span: float) -> tuple[Floats, Floats]:
    """Return the centre and the deviation of a Gaussian posterior for each cell's mean.

    ``sums`` has each cell's count, average and summed squares, and ``span`` is the rewards' range.
    A cell is taken to be no less noisy than the cells together, so a poor start does not starve it.
    """
    counts, averages, squares = sums
    degrees = np.maximum(counts - 1, 0)
    sigma = estimated_noise(squares.sum(), degrees.sum(), span, degrees[squares == 0].sum())
    noises = np.maximum(np.sqrt(squares / np.maximum(counts, 1)), sigma)
    made_up = (noises / max(span / 2, sigma)) ** 2  # The prior's weight, in outcomes.
    level = averages[counts > 0].mean()
    weights = np.maximum(counts + made_up, 1e-300)
    return level + counts / weights * (averages - level), noises / np.sqrt(weights)


def chances_of_best(
    posterior: Posterior, available: Mask | None, rng: "np.random.Generator"
) -> Floats:
    """Return each decision's chance of having the greatest mean among those available."""
    means, root = posterior
    if available is not None:
        p = np.zeros(len(means))
        p[available] = chances_of_best(Posterior(means[available], root[available]), None, rng)
        return p
    posterior = Posterior(means - means.item(means.argmax()), root)
    integrated = root.ndim == 1 and len(means) <= _MOST_INTEGRATED
    return _integrated(*posterior) if integrated else _sampled(posterior, rng)


def _integrated(means: Floats, deviations: Floats) -> Floats:
    """Return the chance that each of some independent Gaussians is the greatest.

    The greatest falls between two points with a known chance. That is shared out by how much
    each one's log distribution function rises there, which is exact as the points come closer.
    """
    from scipy.special import log_ndtr

    deviations = np.maximum(deviations, 1e-100)
    points = np.sort((means[:, None] + deviations[:, None] * _POINTS).ravel())
    points = points[points >= np.max(means + deviations * _POINTS[0])]
    logs = log_ndtr((np.append(points, np.inf)[:, None] - means) / deviations)
    rises, totals = logs[1:] - logs[:-1], logs.sum(axis=1)
    chances = np.exp(totals[1:]) - np.exp(totals[:-1])
    p = np.maximum(chances / np.maximum(rises.sum(axis=1), 1e-300) @ rises, 0.0)
    return np.asarray(p / p.sum())


def _sampled(posterior: Posterior, rng: "np.random.Generator") -> Floats:
    """Mix each mean's share of wins in some draws with its chance of beating the leader.

    Without the second, a decision that could be played would often have a logged chance of 0,
    and importance weighting would be biased.
    """
    import scipy.special

    means, root = posterior
    noise = rng.standard_normal((_DRAWS, root.shape[-1]))
    draws = means + (noise * root if root.ndim == 1 else noise @ root.T)
    wins = np.bincount(draws.argmax(axis=1), minlength=len(means))
    leader = int(means.argmax())
    smooth = scipy.special.ndtr(means / np.maximum(posterior.deviations(leader), 1e-100))
    smooth[leader] = 0.0
    smooth[leader] = 1 - smooth.item(smooth.argmax())
    share = _SMOOTH_SHARE / np.add.reduce(smooth)
    return np.asarray((1 - _SMOOTH_SHARE) / _DRAWS * wins + share * smooth)
