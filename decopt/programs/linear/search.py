"""The fast route for a linear class: Newton's method on a growing set of decisions."""

import math

import numpy as np

from decopt.arrays import Floats, Ints, Mask
from decopt.programs.linear.bounds import Bounds
from decopt.solvers.linear.newton import Point, Target, first_guess, minimise
from decopt.solvers.linear.whitening import Feedback, Frame

Proposal = tuple[Floats, Floats]

#: Up to this many decisions, one solve on them all is quicker than several on a few.
_FEW_DECISIONS = 120
#: Under a floor every decision matters. Past this many, the floor is only mixed into the answer.
_MOST_FLOORED = 1_000
_MAX_ROUNDS = 200
#: While decisions are still joining, a solve need only reach this share of the value.
_ROUGH = 1e-3


def guess_among(
    frame: Frame, feedback: Feedback, gaps: Floats, chosen: Ints, floor: float = 0.0
) -> Point:
    """Restrict the problem to some decisions, and make a first guess at it."""
    rows, chances = feedback.among(chosen)
    return first_guess(frame.features[chosen], frame.probes[rows], chances, gaps[chosen], floor)


def search(
    frame: Frame,
    feedback: Feedback,
    gaps: Floats,
    target: Target,
    warm: Proposal | None,
    floor: float = 0.0,
) -> Proposal:
    """Propose ``p`` and a prior.

    Few decisions matter when the rank is low, so a large class is solved on a working set. A
    decision joins if it costs less than the set's, or if a model that favours it hurts more.
    """
    size, rank = frame.features.shape
    free = 1 - floor * size
    if floor and (size > _MOST_FLOORED or free < 1e-9):
        p, prior = search(frame, feedback, gaps, target, None)
        return floor + max(free, 0.0) * p, prior
    if floor or size <= max(_FEW_DECISIONS, 4 * rank):
        return _solve_among(frame, feedback, gaps, np.arange(size), target, warm, floor)
    batch = max(16, 2 * rank)
    working = _spanning_decisions(frame, feedback, size)
    working[gaps.argmin()] = True
    if warm is not None:
        working |= (warm[0] > 1e-6 * np.sort(warm[0])[-rank - 1]) | (warm[1] > 1e-6)
    rough = warm is None

    def rough_target(value: float) -> float:
        return max(target(value), _ROUGH * value)

    for _ in range(_MAX_ROUNDS):
        chosen = np.flatnonzero(working)
        p, prior = _solve_among(
            frame, feedback, gaps, chosen, rough_target if rough else target, warm
        )
        bounds = Bounds(frame, feedback, gaps, p)
        worst, costs = bounds.worst_cases(), bounds.costs(prior, bounds.features)
        if worst.max() - costs.min() <= target(worst.max()):
            break
        joining = np.concatenate([_beyond(worst, working, batch), _beyond(-costs, working, batch)])
        if not len(joining) and not rough:
            break
        working[joining] = True
        rough = rough and len(joining) > batch // 4
        warm = None if rough else (p, prior)
    return p, prior


def _solve_among(
    frame: Frame,
    feedback: Feedback,
    gaps: Floats,
    chosen: Ints,
    target: Target,
    warm: Proposal | None,
    floor: float = 0.0,
) -> Proposal:
    guess = guess_among(frame, feedback, gaps, chosen, floor)
    found = guess.p, guess.p, math.inf
    if warm is not None:
        found = minimise(guess, target, (warm[0][chosen], warm[1][chosen]))
    if found[2] > 1:
        found = min(minimise(guess, target), found, key=lambda attempt: attempt[2])
    p, prior = np.zeros((2, len(gaps)))
    p[chosen], prior[chosen] = found[:2]
    return p, prior


def _spanning_decisions(frame: Frame, feedback: Feedback, size: int) -> Mask:
    """Mark decisions that together observe every direction, so that V(p) is invertible."""
    marks = np.zeros(size, dtype=bool)
    for row in frame.spanning:
        marks[feedback.decisions[np.argmax(feedback.chances * (feedback.rows == row))]] = True
    return marks


def _beyond(scores: Floats, working: Mask, most: int) -> Ints:
    """Return the highest few decisions that score above the whole working set."""
    above = np.flatnonzero(scores > scores[working].max())
    return above[np.argsort(-scores[above])[:most]]
