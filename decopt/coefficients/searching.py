"""The search among a parametric class's members that the variants of the DEC share."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.box import Box
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.references import Point, ReferenceLike

#: From a table whose first member is the reference, gives each member a cost and then some
#: margins, none of which may be negative.
Terms = Callable[[FiniteClass], Floats]

#: The most rounds of solving a table and adding members, and the share of gain that ends them.
ROUNDS, GAIN = 40, 1e-4
_SAMPLE, _STEP = 256, 1e-7


class MemberSearch:
    """Members of a box, as tables whose first member is the reference."""

    def __init__(self, models: ParametricClass, reference: ReferenceLike, purpose: str) -> None:
        if not isinstance(reference, Point):
            raise InputError(
                f"reference is {reference!r:.40}, and {purpose} on a ParametricClass is about one "
                "member. Give models.at(theta)."
            )
        self._models, self._box = models, Box(models.bounds)
        self.center, self.deadline = models.at(reference.theta).theta, Deadline(models.time_limit)
        #: The reference, and then points that are spread over the box.
        self.points = np.vstack([self.center, self._box.sample(_SAMPLE)])
        self.sample = models.members(self.points)
        self.scale = self.sample.max_gap or 1.0

    def table(self, points: Floats) -> FiniteClass:
        """List the reference, and then some points."""
        return self._models.members([self.center, *points])

    def extended(self, points: Floats, new: Iterable[Floats], first: int = 0) -> Floats:
        """Add the new points, but for any that all but repeats one from ``first`` on."""
        near = 1e-6 * (self._box.high - self._box.low)
        for point in new:
            if (np.abs(points[first:] - point) > near).any(1).all():
                points = np.vstack([points, point])
        return points

    def descend(self, terms: Terms, start: Floats) -> Floats:
        """Seek a point of low cost that keeps the margins. The caller checks that it does."""
        from scipy.optimize import minimize

        box, size = self._box, len(start)
        widths = np.where(box.high > box.low, box.high - box.low, 1.0)

        @cache
        def local(*shares: float) -> tuple[Floats, Floats]:
            steps = np.where(np.array(shares) < 0.5, _STEP, -_STEP)
            found = terms(self.table(box.at(shares + np.vstack([np.zeros(size), np.diag(steps)]))))
            found = np.minimum(found[1:], 1e6)  # KL may be infinite.
            return found[0], np.ascontiguousarray((found[1:] - found[0]).T / steps)

        margins = {"fun": lambda x: local(*x)[0][1:], "jac": lambda x: local(*x)[1][1:]}
        shares = minimize(
            lambda x: local(*x)[0][0],
            (start - box.low) / widths,
            jac=lambda x: local(*x)[1][0].copy(),
            method="SLSQP",
            bounds=[(0, 1)] * size,
            constraints={"type": "ineq", **margins},
            options={"maxiter": 30, "ftol": 1e-10},
        ).x
        point = box.at(shares) if np.isfinite(shares).all() else start
        # A parameter that must stay as it is then stays exactly so.
        return np.where(np.abs(point - self.center) < 1e-8 * widths, self.center, point)
