"""What the programs of polytopes and hulls share: the way from iterates to a closed bracket."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.convex.saddle import Iterate
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_weights
from decopt.core.names import as_names
from decopt.core.program import Solution
from decopt.numerics import backends
from decopt.numerics.games.program import GameProgram

#: The default tolerance is this share of the value, plus a share of the rewards' scale.
_VALUE_SHARE = 1e-6
_SCALE_SHARE = 1e-12
_NAMED_SOLVER_SHARE = 1e-6
#: The path is left after this many late iterates, as rounding has taken over by then.
_PATIENCE = 7
#: What is added to a distribution whose entries must be positive.
_FLOOR = 1e-13
#: The parts of a certificate that prove the lower end.
_OF_LOWER_END = ("mixtures", "members")


class ConvexProgram(ABC):
    """``min_p max_b max_f p.(f(b) - f - gamma D(f, reference))`` over a convex class.

    The witness has one model for each decision ``b``, and a prior weighs those.
    """

    def __init__(self, decisions: int, gamma: float) -> None:
        self.decisions, self.gamma = decisions, gamma

    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Solve the program. Whoever proposes ``p`` and the models, the bracket is recomputed.

        ``cutoff`` changes nothing.
        """
        if solver == "highs":
            raise InputError(
                'solver is "highs", which solves linear programs, and this is a cone program. '
                'Choose from "auto", "clarabel", "scs" and "ecos".'
            )
        if solver == "auto":
            resumed = () if warm is None else self._resumed(warm, tolerance)
            return next((it for it in resumed if it.closed), None) or self._search(tolerance)
        import cvxpy as cp

        # General solvers have absolute tolerances, so they get the value in the statement's units.
        statement = self.to_cvxpy()
        problem = cp.Problem(cp.Minimize(statement.var_dict["value"]), statement.constraints)
        solved = backends.run(problem, solver)
        p = backends.to_distribution(
            problem.var_dict["p"].value if solved else None, self.decisions
        )
        # Against an entry of exactly 0, an unbounded class may be infinitely bad.
        worst = self.worst_case(backends.to_distribution(p + _FLOOR, self.decisions))
        if not solved:
            return worst.but(lower=-math.inf)
        if tolerance is None:
            tolerance = worst.tolerance + _NAMED_SOLVER_SHARE * self._gap_scale(worst.upper)
        return _joined(self._proposed_models(problem), worst).but(tolerance=tolerance)

    def bracket(self, p: ArrayLike, prior: ArrayLike) -> tuple[float, float]:
        """Bracket the DEC by the worst case of ``p``, and by the best models for a prior.

        ``prior[b]`` is the weight of a model in which decision ``b`` is best.
        """
        names = as_names(None, self.decisions, "decisions")
        p = as_weights(p, "p", "decision", names)
        prior = as_weights(prior, "prior", "decision", names)
        prior = backends.to_distribution(prior + _FLOOR, self.decisions)
        return self._search(None, prior=prior).lower, self.worst_case(p).upper

    def worst_case(self, p: Floats) -> Solution:
        """Bracket the adversary's best payoff against ``p``."""
        return self._search(None, p=p)

    @abstractmethod
    def to_cvxpy(self) -> Any:
        """State the program as a cone program that minimises a multiple of ``value``."""

    def _search(
        self, tolerance: float | None, p: Floats | None = None, prior: Floats | None = None
    ) -> Solution:
        """Solve by the interior-point method, with ``p`` or the prior held if it is given."""
        uniform = np.full(self.decisions, 1 / self.decisions)
        best = Solution(-math.inf, math.inf, uniform if p is None else p, uniform, 0.0)
        for careful in (False, True):
            late = []
            for solution in self._candidates(tolerance, p, prior, careful):
                best = tighter(best, solution)
                if best.closed:
                    return best
                late.append(solution.p)
            if p is None and late:
                # Multipliers lose their digits as entries of p vanish; with p held they do not.
                for share in (_FLOOR, 1e3 * _FLOOR):
                    worst = self.worst_case((1 - share) * late[-1] + share * uniform)
                    best = tighter(best, worst.but(lower=-math.inf))
                    if best.closed:
                        return best
        return best

    def _resumed(self, warm: Any, tolerance: float | None) -> Iterable[Solution]:
        """Certify the late iterates of a run from a similar program's, if this kind has such."""
        return ()

    @abstractmethod
    def _candidates(
        self, tolerance: float | None, p: Floats | None, prior: Floats | None, careful: bool
    ) -> Iterator[Solution]:
        """Run the interior-point method, and certify its late iterates."""

    @abstractmethod
    def _proposed_models(self, problem: Any) -> Solution:
        """Read models off a solved statement's duals, and return the lower end that they give."""

    @abstractmethod
    def _gap_scale(self, value: float) -> float:
        """Return the size of a gap, which sets a named solver's tolerance."""


def default_tolerance(value: float, scale: float) -> float:
    """Return the width that counts as closed, given the scale of the rewards."""
    return _VALUE_SHARE * abs(value) + _SCALE_SHARE * scale


def lower_bound(game: GameProgram, p: Floats | None, prior: Floats | None) -> tuple[float, Floats]:
    """Return the lower end that the game of a witness gives, with its prior."""
    if prior is not None:
        return game.bracket(prior, prior)[0], prior
    answer = game.solve() if p is None else game.worst_case(p)
    return answer.lower, answer.prior


def tighter(best: Solution, new: Solution) -> Solution:
    """Join the better upper end of two solutions to the better lower end."""
    return _joined(
        new if new.lower >= best.lower else best, new if new.upper <= best.upper else best
    )


def _joined(low: Solution, high: Solution) -> Solution:
    """Take the lower end from one solution and the upper from another, each with its witnesses."""
    certificate = {
        name: array
        for end, is_lower in ((low, True), (high, False))
        for name, array in (end.certificate or {}).items()
        if (name in _OF_LOWER_END) == is_lower
    }
    return high.but(
        lower=low.lower, prior=low.prior, witness=low.witness, certificate=certificate or None
    )


def checkpoints(
    path: Iterable[Iterate], tolerance: float | None, scale: float
) -> Iterable[Iterate]:
    """Yield the iterates that are worth certifying: the late ones, and at least the last."""
    point, checks = None, 0
    for point in path:
        if point.gap <= (tolerance or default_tolerance(point.value, scale)):
            yield point
            if (checks := checks + 1) > _PATIENCE:
                return
    if point is not None:
        yield point


def rotated_cones(root: Any, first: Any, second: Any) -> Any:
    """State ``root^2 <= first * second``, entry by entry, with neither factor negative."""
    import cvxpy as cp

    root, first, second = (cp.vec(part, order="C") for part in (root, first, second))
    return cp.SOC(first + second, cp.vstack([2 * root, first - second]), axis=0)
