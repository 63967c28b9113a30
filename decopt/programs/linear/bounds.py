"""Both ends of a linear class's bracket, padded for rounding, in units of ``1 / (4 gamma)``."""

import math

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.solvers.linear.whitening import Feedback, Frame, divide_by_root, lengths, squares


class Bounds:
    """A linear class in coordinates where ``V(p)`` is nearly I and ``X'p`` is nearly 0.

    The bounds hold for any change of basis, so the one computed need not be accurate: only the
    rounding in applying it counts. A *shift* is ``2 gamma (theta - theta_R)`` in these
    coordinates, and row b of ``features`` is the shift that hurts ``p`` most if b is the best.
    """

    def __init__(self, frame: Frame, feedback: Feedback, gaps: Floats, p: Floats) -> None:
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
