"""The DEC of a linear class as a second-order cone program."""

from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.programs.linear.bounds import Bounds
from decopt.solvers.backends import conic
from decopt.solvers.linear.whitening import squares

#: The program has one cone for each decision and probe.
MAX_CONES = 250_000


class ConeStatement:
    """The program in units that a guess at ``p`` supplies, so that every variable is near 1.

    ``|y|^2 in V(p)^-1`` is the least ``sum_i w_i^2 / weight_i`` over the ways to write ``y`` as
    ``sum_i w_i probe_i``, and each term of that sum is a rotated cone. Stated without the units,
    the program defeats general solvers once gamma is large.
    """

    def __init__(self, guess: Bounds) -> None:
        import cvxpy as cp

        size, probes = len(guess.p), len(guess.probes)
        feedback, gaps = guess.feedback, guess.gaps
        self.guess = guess
        #: The value is ``unit * level``, and ``p`` is ``guess.p * shares``.
        self.unit = float(guess.worst_cases().max())
        if not 0 < self.unit < np.inf:
            raise InputError(
                "The cone program's coefficients are beyond floating point. Bring gamma, the "
                "features and the observations nearer to one scale."
            )
        self.level, self.shares = cp.Variable(name="level"), cp.Variable(size, nonneg=True)
        self._rows = np.sqrt(self.unit + np.maximum(gaps, squares(guess.features)))

        seen = np.zeros((probes, size))
        np.add.at(seen, (feedback.rows, feedback.decisions), feedback.chances)
        # These three have variables of their own, or each cone would repeat all of p.
        weights, centre, regret = (
            cp.Variable(probes),
            cp.Variable(len(guess.transform)),
            cp.Variable(),
        )
        parts, terms = cp.Variable((size, probes)), cp.Variable((size, probes))
        tiled = np.ones((size, 1)) @ weights[None, :]
        targets = guess.features / self._rows[:, None] - (1 / self._rows)[:, None] @ centre[None, :]
        right_side = gaps + self.unit * (self.level - regret)
        sides = [cp.vec(side, order="C") for side in (terms + tiled, 2 * parts, terms - tiled)]
        self.constraints = [
            cp.sum(terms, axis=1) <= cp.multiply(self._rows**-2, right_side),
            targets - parts @ (np.sqrt(guess.weights)[:, None] * guess.probes) == 0,
            cp.SOC(sides[0], cp.vstack(sides[1:])),
            weights == (seen * guess.p / guess.weights[:, None]) @ self.shares,
            centre == (guess.p * guess.features.T) @ self.shares,
            regret == (guess.p * gaps / self.unit) @ self.shares,
            guess.p @ self.shares == 1,
        ]

    def in_reward_units(self, gamma: float) -> Any:
        """Return the problem whose value is the DEC, with a variable named ``p``."""
        import cvxpy as cp

        p = cp.Variable(len(self.guess.p), name="p")
        link = p == cp.multiply(self.guess.p, self.shares)
        objective = cp.Minimize(self.unit / (4 * gamma) * self.level)
        return cp.Problem(objective, [*self.constraints, link])

    def propose(self, solver: str) -> tuple[Floats, Floats, Floats] | None:
        """Run a named solver. Return its ``p``, its prior, and the shifts that its duals give."""
        import cvxpy as cp

        if not conic.run(cp.Problem(cp.Minimize(self.level), self.constraints), solver):
            return None
        size = len(self.guess.p)
        # A solver's zero may be a decision that alone keeps V(p) invertible.
        p = conic.to_distribution(self.guess.p * np.maximum(self.shares.value, 1e-10), size)
        prices = np.maximum(self.constraints[0].dual_value, 0.0)
        scales = np.divide(self._rows, 2 * prices, out=np.zeros(size), where=prices > 0)
        shifts = scales[:, None] * self.constraints[1].dual_value
        return p, conic.to_distribution(prices / self._rows**2, size), shifts


def check_cones(decisions: int, probes: int) -> None:
    """Refuse a cone program that no general solver would finish."""
    if decisions * probes > MAX_CONES:
        raise InputError(
            f"The cone program would have {decisions:,} x {probes:,} cones, one for each decision "
            f'and observed row; the limit is {MAX_CONES:,}. Use solver="auto", which needs none.'
        )


def check_conic(solver: str) -> None:
    """Refuse the one named solver that takes no cones."""
    if solver == "highs":
        raise InputError(
            'solver is "highs", but a linear class gives a cone program and not an LP. '
            'Choose "auto", "clarabel", "scs" or "ecos".'
        )
