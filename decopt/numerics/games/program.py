"""The offset DEC of a finite class: a matrix game."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Mask, packed
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_number, as_weights, refuse_where
from decopt.core.names import as_names
from decopt.core.program import Adjustable, End, Rules, Solution, Solvable
from decopt.numerics import backends
from decopt.numerics.games import engine
from decopt.numerics.games.payoff import ALL_KEPT, NO_VECTOR, Payoff


class Restricted(NamedTuple):
    """Solves a program in ``x``, and plays ``floor + (1 - floor len(x)) x`` where it may."""

    program: Solvable
    available: Mask | None
    floor: float

    def solve(
        self, *, solver: str = "auto", tolerance: float | None = None, warm: Any = None
    ) -> Solution:
        """Return the program's solution, with ``p`` over all decisions."""
        solution = self.program.solve(solver=solver, tolerance=tolerance, warm=warm)
        upper, shares, _ = solution.high
        p = chances = self.floor + max(1 - len(shares) * self.floor, 0.0) * shares
        if self.available is not None:
            p = np.zeros(len(self.available))
            p[self.available] = chances
        return packed(Solution, (solution.low, packed(End, (upper, p, None)), *solution[2:]))


#: A named solver must close the bracket to this share of the largest gap.
_NAMED_SOLVER_SHARE = 1e-6
_MAX_PAYOFF = 1e300


class GameProgram(Adjustable):
    """``min_p max_M (G p)[M]``, where ``G = gaps - gamma * divergences``.

    :meth:`from_tables` and :meth:`from_payoff` build one. Its methods are those of a ``Program``.

    Examples
    --------
    >>> program = GameProgram.from_tables([[0, 1], [1, 0]], [[0, 0], [1, 1]], gamma=0.5)
    >>> round(program.solve().upper, 9)
    0.25
    """

    def __init__(self, payoff: Payoff) -> None:
        self.payoff = payoff

    @classmethod
    def from_tables(cls, gaps: ArrayLike, divergences: ArrayLike, gamma: float) -> "GameProgram":
        """Make the game of two (models, decisions) tables with no negative entry."""
        gamma = as_number(gamma, "gamma")
        layout = ("models", "decisions")
        gaps = as_floats(gaps, "gaps", layout, order="F")
        divergences = as_floats(divergences, "divergences", layout, order="F")
        if gaps.shape != divergences.shape:
            raise InputError(
                f"gaps has shape {gaps.shape} and divergences {divergences.shape}; "
                "give both one row a model and one column a decision."
            )
        refuse_where(gaps < 0, gaps, "gaps", "a gap is at least 0.")
        refuse_where(divergences < 0, divergences, "divergences", "a divergence is at least 0.")
        check_scale(gamma, float(divergences.max()))
        return cls._from_parts(gaps, divergences, gamma)

    @classmethod
    def from_payoff(cls, payoff: Floats) -> "GameProgram":
        """Make the game of a finite (models, decisions) matrix, in which the rows maximise."""
        return cls._from_parts(np.maximum(payoff, 0.0), np.maximum(-payoff, 0.0), 1.0)

    @classmethod
    def _from_parts(cls, gaps: Floats, divergences: Floats, gamma: float) -> "GameProgram":
        means, table = np.ascontiguousarray(-gaps.T), np.ascontiguousarray(divergences.T)
        best, max_gap = np.zeros(len(gaps)), float(gaps.max())
        return cls(Payoff(means, best, NO_VECTOR, NO_VECTOR, table, ALL_KEPT, gamma, max_gap))

    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Solve the game. Whoever proposes ``p`` and the prior, the bracket is recomputed."""
        if solver == "auto":
            lower, upper, p, prior, width, warm = engine.solve(self.payoff, tolerance, warm, cutoff)
            if tolerance is None and width > engine.NARROW + 1e-8 * abs(upper) and upper > cutoff:
                answer = engine.Answer(lower, upper, p, prior, width, warm)
                lower, upper, p, prior, width, warm = engine.narrowed(self.payoff, answer, cutoff)
            low, high = packed(End, (lower, prior, None)), packed(End, (upper, p, None))
            return packed(Solution, (low, high, width, False, (), warm, {}))
        p, prior = self._propose(solver)
        lower, upper = engine.bracket(self.payoff, p, prior)
        if tolerance is None:
            default_tolerance = engine.default_tolerance(self.payoff, lower, upper)
            tolerance = default_tolerance + _NAMED_SOLVER_SHARE * self.payoff.max_gap
            tolerance = min(tolerance, engine.widest(self.payoff, lower, upper))
        return Solution(lower, upper, p, prior, tolerance)

    def solve_by(
        self, deadline: Deadline, tolerance: float | None = None, cutoff: float = -math.inf
    ) -> Solution:
        """Solve a game with no mask, or leave its bracket open at about the deadline.

        :meta private:
        """
        return Solution(*engine.solve_by(self.payoff, tolerance, cutoff, deadline))

    def under(self, rules: Rules) -> Solvable:
        """Return the game with penalties on its rows, fewer columns, or a floor under ``p``.

        :meta private:
        """
        penalties, available, floor = rules
        payoff = self.payoff
        if penalties is not None:
            payoff = packed(Payoff, (*payoff[:-1], penalties))
        if available is None and not floor:
            return self.of(payoff)
        if available is not None:
            payoff = payoff.among(np.flatnonzero(available))
        return Restricted(self.of(payoff.floored(floor) if floor else payoff), available, floor)

    def of(self, payoff: Payoff) -> "GameProgram":
        """Make another game whose answers name their decisions as this one's do.

        :meta private:
        """
        return GameProgram(payoff)

    def bracket(self, p: ArrayLike, prior: ArrayLike) -> tuple[float, float]:
        """Return ``min(prior' G)`` and ``max(G p)``, each padded outward for rounding.

        Examples
        --------
        >>> np.round(GameProgram.from_payoff(np.eye(2)).bracket([0.25, 0.75], [0.5, 0.5]), 9)
        array([0.5 , 0.75])
        """
        decisions, models = self.payoff.means.shape
        p = as_weights(p, "p", "decision", as_names(None, decisions, "decisions"))
        prior = as_weights(prior, "prior", "model", as_names(None, models, "models"))
        if self.payoff.kept.size:
            refuse_where((prior > 0) & ~self.payoff.kept, prior, "prior", "it is not kept.")
        return engine.bracket(self.payoff, p, prior)

    def worst_case(self, p: Floats) -> Solution:
        """Bracket ``max(G p)``. The prior marks the worst model."""
        upper = engine.row_bounds(self.payoff, p, 1.0)
        lower = engine.row_bounds(self.payoff, p, -1.0)
        prior = np.zeros(len(lower))
        prior[lower.argmax()] = 1.0
        ends = float(lower.max()), float(upper.max())
        return Solution(*ends, p, prior, engine.default_tolerance(self.payoff, *ends))

    def to_cvxpy(self) -> Any:
        """State the game as a linear program, whose first constraint's dual is the prior."""
        return _statement(self._matrix())

    def _matrix(self) -> Floats:
        return self.payoff.entries(self.payoff.kept_rows(), np.arange(len(self.payoff.means)))

    def _propose(self, solver: str) -> tuple[Floats, Floats]:
        matrix = self._matrix()
        # General solvers have absolute tolerances, so the value is brought to about 1.
        matrix /= max(self.payoff.max_gap, -matrix.max(axis=0).min()) or 1.0
        if solver == "highs":
            p, weights = backends.solve_game(matrix)
        else:
            problem = _statement(matrix)
            backends.run(problem, solver)
            p = backends.to_distribution(problem.var_dict["p"].value, matrix.shape[1])
            weights = backends.to_distribution(problem.constraints[0].dual_value, len(matrix))
        prior = np.zeros(len(self.payoff.best))
        prior[self.payoff.kept_rows()] = weights
        return p, prior


def check_scale(gamma: float, largest_divergence: float) -> None:
    """Refuse a game whose entries would overflow."""
    if gamma * largest_divergence > _MAX_PAYOFF:
        raise InputError(
            f"gamma is {gamma:g} and divergences reach {largest_divergence:g}; their product "
            f"must stay below {_MAX_PAYOFF:g}. Use a smaller gamma, or rescale the rewards."
        )


def _statement(matrix: Floats) -> Any:
    import cvxpy as cp

    p = cp.Variable(matrix.shape[1], nonneg=True, name="p")
    value = cp.Variable(name="value")
    return cp.Problem(cp.Minimize(value), [matrix @ p <= value, cp.sum(p) == 1])
