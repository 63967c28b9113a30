"""Steps of exponential weights, compiled because numpy's calls cost more than their work."""

import math

import numpy as np

from decopt.core.arrays import LEAST_LOG_WEIGHT, Floats
from decopt.core.inputs import MAX_MAGNITUDE
from decopt.numerics.jit import FLOAT, SMALL, reads, same_as, writes

_LEAST_WEIGHT = math.exp(LEAST_LOG_WEIGHT)


def reweigh_by_numpy(
    before: Floats, scores: Floats, rate: float, logs: Floats, weights: Floats
) -> float:
    """Do as :func:`reweigh` does. Above ``SMALL`` this is as quick, and its sum is more exact."""
    np.add(before, scores if rate == 1 else rate * scores, out=logs)
    if not math.isfinite(top := logs.item(logs.argmax())):
        return math.inf if top < 0 else math.nan
    logs -= top
    np.maximum(logs, LEAST_LOG_WEIGHT, out=weights)
    if len(logs) > SMALL:
        weights /= np.exp(weights, out=weights).sum()
    else:  # On some processors, numpy's exp has other last bits than the kernel's.
        exps = np.fromiter(map(math.exp, weights.tolist()), float, len(logs))
        np.divide(exps, np.add.accumulate(exps).item(-1), weights)
    return logs.item(logs.argmin())


@same_as(reweigh_by_numpy, reads(1), reads(1), FLOAT, writes(1), writes(1))
def reweigh(before: Floats, scores: Floats, rate: float, logs: Floats, weights: Floats) -> float:
    """Fill in ``before + rate * scores`` less its largest entry, and the weights with those logs.

    Return the least log, or infinity if all are ``-inf``, or NaN if one is NaN or ``inf``.
    """
    top, least, total, is_valid = -math.inf, math.inf, 0.0, True
    for at in range(len(logs)):
        logs[at] = log = before[at] + rate * scores[at]
        top, least = log if log > top else top, log if log < least else least
        is_valid &= log < math.inf
    if not is_valid or top == -math.inf:
        return math.inf if is_valid else math.nan
    for at in range(len(logs)):
        logs[at] -= top
        weights[at] = math.exp(logs[at]) if logs[at] > LEAST_LOG_WEIGHT else _LEAST_WEIGHT
        total += weights[at]
    for at in range(len(logs)):
        weights[at] /= total
    return least - top


def _price_by_numpy(log_weights: Floats, tau: float, out: Floats) -> None:
    np.multiply(log_weights, -tau, out=out)
    if out.item(out.argmax()) > MAX_MAGNITUDE:
        out[:] = np.where(out < math.inf, out, 0).clip(max=MAX_MAGNITUDE)


@same_as(_price_by_numpy, reads(1), FLOAT, writes(1))
def price(log_weights: Floats, tau: float, out: Floats) -> None:
    """Fill in the penalties ``-tau * log_weights``. A member with an infinite one is not kept."""
    for at in range(len(out)):
        penalty = log_weights[at] * -tau
        out[at] = min(penalty, MAX_MAGNITUDE) if penalty < math.inf else 0.0
