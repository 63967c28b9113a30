"""The DEC of a box of means, which comes down to a search for one number.

Each decision that is not best sits at its own worst mean, whatever ``p`` is. Raising the best one
from there by ``u`` costs ``p_b (s u + gamma u^2)``. So a cap on what any raised mean may earn sets
a least ``p_b`` for each ``b``, and the payoff is convex in the cap.
"""

import math

import numpy as np

from decopt.core.arrays import EPS, Floats

#: Each round narrows the range of the cap to one of these steps.
_STEPS, _ROUNDS = np.arange(1, 65)[:, None] / 64, 6


@np.errstate(all="ignore")
def box_saddle(reference: Floats, low: Floats, high: Floats, gamma: float) -> tuple[Floats, Floats]:
    """Propose ``p``, and each ``b``'s model. Models and limits are offsets from the reference."""
    count, worst = len(reference), np.clip(-0.5 / gamma, low, high)
    means = reference - reference.max() + worst
    earnings = means + gamma * worst * worst
    gaps, losses = means.max() - means, earnings.max() - earnings
    room, bend = high - worst, np.maximum(1 / gamma + 2 * worst, 0.0)
    start, width = 0.0, min(room.max(), count / gamma + math.sqrt(count * losses.max() / gamma))
    for _ in range(_ROUNDS):
        leads = gaps + (start + width * _STEPS)
        rises = np.minimum(leads + np.sqrt(leads * (leads + bend)), room)
        prices = np.where(rises > leads, 1 / (gamma * rises * (rises + bend)), 0.0)
        needs = (rises - leads) * prices
        # The best cap is the least that p can afford, and past which the payoff rises.
        at = np.count_nonzero(np.maximum(needs.sum(axis=1), prices @ losses)[:-1] > 1)
        width /= len(_STEPS)
        start += at * width
    # A trace of play is what limits a mean that has no bound of its own.
    p = np.abs(needs[at]) + EPS * np.isinf(high - low)
    p[losses.argmin()] += max(1 - p.sum(), 0.0)
    return p, worst + np.diag(rises[at])
