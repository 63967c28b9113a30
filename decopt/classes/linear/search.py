"""The fast route for a linear class, on a growing set of decisions, and its bracket's two ends."""

import math

import numpy as np

from decopt.classes.linear.newton import NewtonPoint, Target, first_guess, minimise
from decopt.classes.linear.whitening import Frame, Readings, divide_by_root, lengths, squares
from decopt.core.arrays import EPS, Floats, Ints, Mask


class Bounds:
    """A linear class in coordinates where ``V(p)`` is nearly I and ``X'p`` is nearly 0.

    The bounds hold for any change of basis, so the one computed need not be accurate: only the
    rounding in applying it counts. A *shift* is ``2 gamma (theta - theta_R)`` in these
    coordinates, and row b of ``features`` is the shift that hurts ``p`` most if b is the best.
    """

    def __init__(self, frame: Frame, feedback: Readings, gaps: Floats, p: Floats) -> None:
        self.frame, self.feedback, self.gaps, self.p = frame, feedback, gaps, p
        self.weights = feedback.weights(p)
        rank = frame.probes.shape[1]
        self.transform = divide_by_root(np.eye(rank), frame.probes, self.weights)
        sizes, rounding = np.abs(self.transform), _rounding(rank)

        self.probes = frame.probes @ self.transform
        self.probe_error = lengths((frame.probe_error + rounding * np.abs(frame.probes)) @ sizes)

        pivot = p.argmax()
        offsets = frame.features - frame.features[pivot]
        errors = frame.feature_error + frame.feature_error[pivot] + rounding * np.abs(offsets)
        errors[pivot] = 0.0
        offsets = offsets @ self.transform
        error = lengths(errors @ sizes) + _rounding(np.count_nonzero(p)) * lengths(offsets)
        self.features = offsets - p @ offsets
        self.feature_error = error + p @ error

    def worst_cases(self) -> Floats:
        """Bound from above, for each decision, the payoff of ``p``'s worst model with it best."""
        rank, rounding = len(self.transform), _rounding(np.count_nonzero(self.p))
        gram = (self.weights * self.probes.T) @ self.probes
        terms = np.count_nonzero(self.weights) + len(self.p)
        defect = np.linalg.norm(gram - np.eye(rank)) + _rounding(terms) * gram.trace()
        # The least singular value of the root of V(p), which would be 1 but for rounding.
        least = np.sqrt(1 - defect) - np.sqrt(self.weights @ np.square(self.probe_error))
        if not least > 0:
            return np.full(len(self.p), math.inf)
        variances = np.square((lengths(self.features) + self.feature_error) / least)
        gains = (self.p @ self.gaps + variances) * (1 + rounding + _rounding(rank))
        bounds: Floats = gains - self.gaps * (1 - _rounding(0))
        return bounds

    def costs(self, prior: Floats, shifts: Floats) -> Floats:
        """Bound from below each decision's payoff under a prior on the shifted models."""
        rounding = _rounding(np.count_nonzero(prior) + 2 * len(self.transform))
        spans = lengths(shifts)
        moments = (prior * shifts.T) @ shifts
        spread = moments.trace()
        seen = np.vecdot(self.probes @ moments, self.probes)
        seen += rounding * spread * squares(self.probes)
        seen = np.square(np.sqrt(seen) + self.probe_error * np.sqrt(spread))
        information = self.feedback.totals(seen, len(prior)) * (1 + _rounding(len(seen)))

        error = self.feature_error + rounding * lengths(self.features)
        regret = prior @ np.vecdot(self.features, shifts) - self.features @ (prior @ shifts)
        regret -= (prior * spans) @ error + error * (prior @ spans)
        gaps = self.gaps * (1 - _rounding(0)) - prior @ self.gaps * (1 + rounding)
        costs: Floats = gaps + 2 * regret - information * (1 + rounding)
        return costs

    def means(self, shifts: Floats) -> Floats:
        """Return ``2 gamma`` times how far each shift moves each decision's mean."""
        return shifts @ (self.frame.features @ self.transform).T


def _rounding(terms: int | np.integer) -> float:
    """Bound the relative error of a sum of products, and of the few operations around it."""
    return (int(terms) + 8) * EPS / 2


Proposal = tuple[Floats, Floats]

#: Up to this many decisions, one solve on them all is quicker than several on a few.
_FEW_DECISIONS = 120
#: Under a floor every decision matters. Past this many, the floor is only mixed into the answer.
_MOST_FLOORED = 1_000
_MAX_ROUNDS = 200
#: While decisions are still joining, a solve need only reach this share of the value.
_ROUGH = 1e-3


def guess_among(
    frame: Frame, feedback: Readings, gaps: Floats, chosen: Ints, floor: float = 0.0
) -> NewtonPoint:
    """Restrict the problem to some decisions, and make a first guess at it."""
    rows, chances = feedback.among(chosen)
    return first_guess(frame.features[chosen], frame.probes[rows], chances, gaps[chosen], floor)


def search(
    frame: Frame,
    feedback: Readings,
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
    feedback: Readings,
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


def _spanning_decisions(frame: Frame, feedback: Readings, size: int) -> Mask:
    """Mark decisions that together observe every direction, so that V(p) is invertible."""
    marks = np.zeros(size, dtype=bool)
    for row in frame.spanning:
        marks[feedback.decisions[np.argmax(feedback.chances * (feedback.rows == row))]] = True
    return marks


def _beyond(scores: Floats, working: Mask, most: int) -> Ints:
    """Return the highest few decisions that score above the whole working set."""
    above = np.flatnonzero(scores > scores[working].max())
    return above[np.argsort(-scores[above])[:most]]
