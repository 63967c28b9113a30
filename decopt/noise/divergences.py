"""Divergences between distributions, written so that near-equal arguments lose no digits.

Each function takes the difference of its two arguments separately, because the caller can often
form it exactly where the arguments themselves were rounded.
"""

import numpy as np

from decopt.core.arrays import Floats

# Within a ratio of 2, |v| <= 1/3 below, and 17 terms reach the last digit.
_SERIES = 1.0 / np.arange(35, 1, -2)


def hellinger_terms(first: Floats, second: Floats, difference: Floats) -> Floats:
    """Return ``(sqrt P - sqrt Q)^2``, as ``((P - Q) / (sqrt P + sqrt Q))^2``."""
    roots = np.sqrt(first) + np.sqrt(second)
    terms: Floats = np.square(difference / np.where(roots > 0, roots, 1.0))
    return terms


def kl_terms(first: Floats, second: Floats, difference: Floats) -> Floats:
    """Return ``P log(P / Q) - (P - Q)``. No term is negative, and their sum is ``KL(P || Q)``.

    With ``v = (P - Q) / (P + Q)``, a term is ``(P - Q) v + 2 P (v^3 / 3 + v^5 / 5 + ...)``.
    """
    with np.errstate(all="ignore"):
        v = difference / (first + second)
        near = difference * v + 2 * first * v * v * v * np.polyval(_SERIES, v * v)
        logs = np.log(first / second)
        logs = np.where(np.abs(logs) < 700, logs, np.log(first) - np.log(second))
        far = np.where(first > 0, first * logs, 0.0) - difference
    return np.where(np.abs(v) <= 1 / 3, near, far)


TERMS = {"hellinger": hellinger_terms, "kl": kl_terms}


def gaussian_hellinger(difference: Floats, first_sigma: Floats, second_sigma: Floats) -> Floats:
    """Return the squared Hellinger distance of Gaussians whose means differ by ``difference``."""
    with np.errstate(over="ignore"):
        apart = first_sigma - second_sigma
        widths = np.log1p(apart / first_sigma * (apart / second_sigma) / 2) / 2
        shift = np.square(difference / np.hypot(first_sigma, second_sigma)) / 4
    distance: Floats = -2 * np.expm1(-widths - shift)
    return distance


def gaussian_kl(difference: Floats, first_sigma: Floats, second_sigma: Floats) -> Floats:
    """Return ``KL(first || second)`` of Gaussians whose means differ by ``difference``."""
    variance = np.square(second_sigma)
    apart = (second_sigma - first_sigma) * (second_sigma + first_sigma)
    with np.errstate(over="ignore"):
        widths = kl_terms(variance, np.square(first_sigma), apart) / variance
        divergence: Floats = (widths + np.square(difference / second_sigma)) / 2
    return divergence


def summed_terms(divergence: str, first: Floats, second: Floats, reverse: bool = False) -> Floats:
    """Return Hellinger or KL between probabilities that lie along the last axis."""
    if reverse:
        first, second = second, first
    total: Floats = TERMS[divergence](first, second, first - second).sum(axis=-1)
    return total


def geometric_mean(probabilities: Floats, weights: Floats) -> Floats:
    """Return the normalised ``prod P^weight`` of a (models, decisions, outcomes) table."""
    with np.errstate(divide="ignore"):
        blend = np.exp(np.tensordot(weights, np.log(probabilities), 1))
    # Where no outcome is possible under them all, some must drop out; the heaviest stays.
    blend = np.where(blend.any(axis=-1, keepdims=True), blend, probabilities[weights.argmax()])
    normalised: Floats = blend / blend.sum(axis=-1, keepdims=True)
    return normalised


def times_log(factor: float, values: Floats) -> Floats:
    """Return ``factor * log(values)``, where ``0 log 0`` is 0."""
    with np.errstate(divide="ignore"):
        return factor * np.log(values) if factor else np.zeros(np.shape(values))
