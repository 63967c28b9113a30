"""Inverse gap weighting: the DEC's minimiser for bandits, in closed form."""

import math
from inspect import unwrap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_choice, as_floats, as_number
from decopt.numerics.jit import BOOL, FLOAT, reads, same_as, writes

RULES = ("exact", "tutorial", "squarecb")

#: Up to this many decisions, Python's floats are quicker than numpy's calls.
_SHORT = 48
_MAX_STEPS = 100
#: Newton's method squares the error, so the step taken from this excess is the last.
_LAST_EXCESS = 1e-9


def inverse_gap_weighting(
    means: ArrayLike, gamma: float, *, rule: str = "exact", floor: float = 0.0
) -> Floats:
    """Turn predicted rewards into a distribution that plays each decision inversely to its gap.

    Parameters
    ----------
    means : (decisions,) or (batch, decisions)
        Predicted rewards, of any sign. Larger is better. The result has the same shape.
    gamma
        The price of information. Zero gives the uniform distribution.
    rule
        ``"exact"`` is ``1 / (lambda + 4 gamma gap)``, with lambda making the sum 1. It minimises
        the squared-error DEC of the class of all mean vectors. ``"tutorial"`` leaves out the 4.
        ``"squarecb"`` is Vowpal Wabbit's ``1 / (A + gamma gap)``, where the first best decision
        takes the rest.
    floor
        The least probability of any decision, at most ``1 / A``. Each weight above is raised to
        the floor before lambda, or the rest, is settled, so ``"exact"`` gives the minimiser
        among the distributions that respect the floor.

    Examples
    --------
    >>> inverse_gap_weighting([0.5, 0.4, 0.1], 10.0).round(3).tolist()
    [0.755, 0.188, 0.058]
    >>> inverse_gap_weighting([0.5, 0.4, 0.1], 10.0, floor=0.1).round(3).tolist()
    [0.715, 0.185, 0.1]
    """
    gamma = as_number(gamma, "gamma", high=MAX_MAGNITUDE)
    rule = as_choice(rule, "rule", RULES)
    floor = as_number(floor, "floor")
    table = _as_means(means)
    size = table.shape[-1]
    if floor > 1 / size:
        raise InputError(f"floor is {floor:g}; with {size} decisions give at most 1/{size}.")
    scale = 4 * gamma if rule == "exact" else gamma
    if table.ndim == 1 and size <= _SHORT:
        weights = np.empty(size)
        _weigh_short(np.ascontiguousarray(table), scale, rule == "squarecb", floor, weights)
        return weights
    scaled_gaps = scale * (table.max(axis=-1, keepdims=True) - table)
    if rule != "squarecb":
        return weigh_gaps(scaled_gaps, floor)
    p: Floats = np.maximum(1 / (size + scaled_gaps), floor)
    rest = 1 - p.sum(axis=-1, keepdims=True)
    p += np.maximum(rest, 0.0) * (np.arange(size) == table.argmax(axis=-1, keepdims=True))
    return p


def weigh_gaps(scaled_gaps: Floats, floor: float = 0.0) -> Floats:
    """Return ``max(floor, 1 / (lambda + scaled_gaps))``, summing to 1 along the last axis.

    Nothing is checked: the gaps are finite, and ``floor`` is at most one over their number. The
    least gap need not be 0. The reciprocal of the sum is concave in lambda, so Newton's method
    on it rises to the root from lambda = 1 and never overshoots.

    >>> weigh_gaps(np.array([0.0, 1.5])).round(6).tolist()
    [0.666667, 0.333333]
    """
    denominators = 1 + (scaled_gaps - scaled_gaps.min(axis=-1, keepdims=True))
    for _ in range(_MAX_STEPS):
        free = 1 / denominators
        mass = np.ones(1)
        if floor:
            # The best decisions stay free, so that a floor of 1 / A leaves something to move.
            floored = (free < floor) & (free < free.max(axis=-1, keepdims=True))
            free[floored] = 0.0
            mass = 1 - floor * floored.sum(axis=-1, keepdims=True)
        total = free.sum(axis=-1, keepdims=True)
        excess = total / mass - 1
        denominators += excess * total / np.vecdot(free, free)[..., None]
        if excess.max() <= _LAST_EXCESS:
            break
    p: Floats = 1 / denominators
    if floor:
        return np.maximum(p, floor)
    normalised: Floats = p / p.sum(axis=-1, keepdims=True)
    return normalised


def _weigh_list(means: Floats, *rest: Any) -> None:
    unwrap(_weigh_short)(means.tolist(), *rest)


@same_as(_weigh_list, reads(1), FLOAT, BOOL, FLOAT, writes(1))
def _weigh_short(means: Floats, scale: float, squarecb: bool, floor: float, p: Floats) -> None:
    """Do the same for one short vector, which an agent brings every round."""
    leader = 0
    for at in range(len(means)):
        leader = at if means[at] > means[leader] else leader
    offset = float(len(means)) if squarecb else 1.0
    for _ in range(0 if squarecb else _MAX_STEPS):
        total, squares, mass = 0.0, 0.0, 1.0
        for mean in means:
            gap = scale * (means[leader] - mean)
            weight = 1 / (offset + gap)
            if weight < floor and gap:
                mass -= floor
            else:
                total += weight
                squares += weight * weight
        excess = total / mass - 1
        offset += excess * total / squares
        if excess <= _LAST_EXCESS:
            break
    total = 0.0
    for at in range(len(means)):
        p[at] = max(1 / (offset + scale * (means[leader] - means[at])), floor)
        total += p[at]
    if squarecb:
        p[leader] += max(1 - total, 0.0)


def _as_means(means: Any) -> Floats:
    is_vector = type(means) is np.ndarray and means.ndim == 1 and means.dtype == np.float64
    if is_vector and 0 < len(means) <= _SHORT and math.hypot(*means.tolist()) <= MAX_MAGNITUDE:
        return np.asarray(means)
    is_batch = (
        means if isinstance(means, np.ndarray) else np.asarray(means, dtype=object)
    ).ndim > 1
    return as_floats(means, "means", ("batch", "decisions") if is_batch else ("decisions",))
