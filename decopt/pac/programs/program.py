"""The two design programs, ``min_p max_j score(V_j(p), gap_j)``, and their brackets."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from decopt.core.arrays import EPS, Floats
from decopt.core.errors import InputError
from decopt.core.program import Solution
from decopt.pac.programs.contrasts import Contrasts

#: Below this, a squared gap's reciprocal could overflow.
MIN_SCALE = 1e-100
_MOST_LEVELS = 40


class RivalSet(NamedTuple):
    """What must be told from the baseline: the contrasts, their gaps and the gaps' rounding."""

    contrasts: Contrasts
    gaps: Floats
    errors: Floats


class RivalScore(Protocol):
    """A score that rises with the variance, falls with the gap, and is quasi-concave in the two."""

    def scores(self, variances: Any, gaps: Any) -> Any:
        """Score each (variance, gap)."""

    def peak(self, intercept: float, slope: float) -> float:
        """Find the gap that scores most on the line ``variance = intercept + slope * gap``."""


class Objective(RivalScore, Protocol):
    """A score whose largest value a design can be chosen to minimise."""

    def width(self, value: float, gap: float, accuracy: float) -> float:
        """Turn a relative accuracy into a width. ``gap`` is the least of the rivals'."""

    def solve(self, rivals: RivalSet, accuracy: float) -> Solution:
        """Return the best bracket found, closed or not. Its prior is over the rivals."""

    def to_cvxpy(self, rivals: RivalSet) -> Any:
        """State the program as a ``cvxpy.Problem`` with a variable named ``p``."""


@dataclass(frozen=True)
class SampleRatio:
    """``variance / max(gap + shift, floor)^2``, whose minimax value is a number of samples."""

    floor: float = 0.0
    shift: float = 0.0

    def scores(self, variances: Any, gaps: Any) -> Any:
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            return np.where(variances > 0, variances / self._scales(gaps) ** 2, 0.0)

    def peak(self, intercept: float, slope: float) -> float:
        return max(self.floor, 2 * (self.shift - intercept / slope)) - self.shift

    def width(self, value: float, gap: float, accuracy: float) -> float:
        return accuracy * value

    def solve(self, rivals: RivalSet, accuracy: float) -> Solution:
        scales = self._scales(rivals.gaps)
        if scales.min() < MIN_SCALE:
            raise InputError(
                f"A gap is {scales.min():.3g}, below {MIN_SCALE:g}, so the samples needed would "
                "overflow. Rescale the rewards, or give a larger epsilon."
            )
        p, prior = _propose(rivals.contrasts, scales, accuracy / 2)
        upper = worst_score(self, rivals, p)
        widest = self._scales(rivals.gaps + rivals.errors)
        unit = float(widest.min())

        def bound(weights: Floats) -> float:
            total = rivals.contrasts.least_total(weights * (unit / widest) ** 2, p)
            return total / unit**2 * (1 - EPS * (len(weights) + 8))

        # Solvers leave a trace on every rival. It goes if the bracket can spare it.
        for trace in (1e-5, 1e-7):
            sparse = np.where(prior > trace * prior.max(), prior, 0.0)
            sparse /= sparse.sum()
            if upper - (lower := bound(sparse)) <= accuracy * lower:
                return Solution(lower, upper, p, sparse, accuracy * lower)
        lower = bound(prior)
        return Solution(lower, upper, p, prior, accuracy * lower)

    def to_cvxpy(self, rivals: RivalSet) -> Any:
        import cvxpy as cp

        p = cp.Variable(rivals.contrasts.shape, nonneg=True, name="p")
        variances, constraints = rivals.contrasts.in_cvxpy(p)
        # General solvers have absolute tolerances, so the constraints are kept near 1.
        weights = self._scales(rivals.gaps) ** -2.0
        value = cp.Variable(name="scaled value")
        bounds = cp.multiply(weights / weights.max(), variances) <= value
        constraints = [bounds, cp.sum(p, axis=1) == 1, *constraints]
        return cp.Problem(cp.Minimize(weights.max() * value), constraints)

    def _scales(self, gaps: Any) -> Any:
        return np.maximum(gaps + self.shift, self.floor)


@dataclass(frozen=True)
class Optimism:
    """``-gap + sqrt(rate * variance)``: by how much a rival could still seem to beat the baseline.

    ``rate`` is ``log(1 / delta) / samples``.
    """

    rate: float

    def scores(self, variances: Any, gaps: Any) -> Any:
        return np.sqrt(self.rate * np.maximum(variances, 0.0)) - gaps

    def peak(self, intercept: float, slope: float) -> float:
        return self.rate * slope / 4 - intercept / slope

    def width(self, value: float, gap: float, accuracy: float) -> float:
        # The value is a difference, and passes through zero.
        return accuracy * max(abs(value), 0.01 * abs(gap))

    def solve(self, rivals: RivalSet, accuracy: float) -> Solution:
        """Find the level ``u`` at which ``min_p max_j rate V_j / (gap_j + u)^2`` is 1.

        Each level's prior certifies a lower bound that is Newton's step for that equation.
        """
        contrasts, least = rivals.contrasts, float(rivals.gaps.min())
        p = uniform_design(contrasts.shape)
        prior = np.eye(1, len(rivals.gaps), int(rivals.gaps.argmin()))[0]
        lower, prior = self._certify(rivals, prior, p)
        best = Solution(lower, worst_score(self, rivals, p), p, prior, 0.0)
        level, last_share = best.upper, math.inf
        for _ in range(_MOST_LEVELS):
            wanted = self.width(min(best.lower, best.upper, key=abs), least, accuracy)
            if best.upper - best.lower <= wanted:
                break
            scales = rivals.gaps - least + max(level + least, EPS * abs(least), MIN_SCALE)
            # An error in the ratio moves a score by that share of its scale, which may be large.
            share = min(wanted / float(scales.min()), accuracy, last_share / 1.5)
            p, weights = _propose(contrasts, scales, share / 2)
            lower, prior = self._certify(rivals, weights * (scales.min() / scales) ** 2, p)
            upper = worst_score(self, rivals, p)
            if upper < best.upper:
                best = best.but(upper=upper, p=p)
            if lower > best.lower:
                best = best.but(lower=lower, prior=prior)
            level, last_share = best.lower + wanted / 2, share
        return best.but(tolerance=self.width(best.lower, least, accuracy))

    def to_cvxpy(self, rivals: RivalSet) -> Any:
        import cvxpy as cp

        p = cp.Variable(rivals.contrasts.shape, nonneg=True, name="p")
        deviations, constraints = rivals.contrasts.in_cvxpy(p, root=True)
        value = cp.Variable(name="value")
        bounds = math.sqrt(self.rate) * deviations - rivals.gaps <= value
        return cp.Problem(cp.Minimize(value), [bounds, cp.sum(p, axis=1) == 1, *constraints])

    def _certify(self, rivals: RivalSet, mass: Floats, p: Floats) -> tuple[float, Floats]:
        """Return the lower bound that ``mass = lambda * gamma`` proves, and its ``lambda``.

        A design of value ``u`` has ``rate V_j <= (gap_j + u)^2`` for all j. Average that by
        ``mass``, put the least that any design gives on the left, and solve for ``u``.
        """
        mass, gaps = mass / mass.sum(), rivals.gaps + rivals.errors
        rounding = EPS * (len(mass) + 8)
        least, above = float(gaps.min()), gaps - gaps.min()
        mean = float(mass @ above) * (1 + rounding)
        square = float(mass @ above**2) * (1 + rounding)
        spare = max(self.rate * rivals.contrasts.least_total(mass, p) * (1 - rounding) - square, 0)
        height = spare / (mean + math.sqrt(mean**2 + spare)) * (1 - rounding) if spare else 0.0
        prior = mass * (above + max(height, MIN_SCALE))
        return height - least - 2 * EPS * (height + abs(least)), prior / prior.sum()


def uniform_design(shape: tuple[int, int]) -> Floats:
    """Give each action the same chance in every context."""
    return np.full(shape, 1 / shape[1])


def worst_score(objective: Objective, rivals: RivalSet, p: Floats) -> float:
    """Return the largest score under a design, rounded up."""
    variances = rivals.contrasts.variances(p) * (1 + 16 * EPS)
    return float(objective.scores(variances, rivals.gaps - rivals.errors).max())


def _propose(contrasts: Contrasts, scales: Floats, accuracy: float) -> tuple[Floats, Floats]:
    """Solve with weights ``1 / scales^2``, brought to where the hardest rival scores 1."""
    variances = contrasts.variances(uniform_design(contrasts.shape))
    weights = (scales.min() / scales) ** 2
    if (hardest := float((weights * variances).max())) < MIN_SCALE**2:
        raise InputError(
            f"The policies differ too rarely to compute with: a variance is {hardest:.3g}. Set "
            "the tiniest context probabilities to 0."
        )
    return contrasts.propose(np.maximum(weights / hardest, MIN_SCALE), accuracy)
