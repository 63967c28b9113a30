"""The offset DEC of MDPs on a box, over a list of policies or over all of them."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.parametric.program import ParametricProgram
from decopt.classes.parametric_mdp.landscape import PolicyLandscape
from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.names import as_names
from decopt.core.program import Rules, Solution

_MAX_TURNS = 12
#: The share of the value to which the box is searched.
_SHARE = 3e-3


class ListedProgram(ParametricProgram):
    """A program whose solutions say which policies ``p`` weighs."""

    landscape: PolicyLandscape

    def under(self, rules: Rules) -> "ListedProgram":
        return ListedProgram(self.landscape, self.gamma, rules)

    def solve(self, **options: Any) -> Solution:
        """Solve the program over the listed policies."""
        return super().solve(**options).but(policies=self.landscape.policies)

    def _crude(self, p: Floats) -> float:
        """Allow for a best policy that the list lacks, as it may be read from a sample."""
        return self.landscape.widest_gap * (1 + (len(p) + 8) * EPS)


class ScoringProgram(ListedProgram):
    """Scores a ``p`` on the first few of the policies. The rest only serve to measure gaps."""

    def worst_case(self, p: Floats) -> Solution:
        policies, names = self.landscape.policies, as_names(None, len(p), "policies")
        found = super().worst_case(np.pad(p, (0, len(policies) - len(p))))
        witness = found.details["witness"][:, : len(p)]
        return found.but(p=p, policies=policies[: len(p)], decisions=names, witness=witness)


class GrowingProgram(ParametricProgram):
    """Where policies are too many to list, the two players take turns to add to their lists.

    A search of the box finds the members that hurt some policies. The DEC of those members over
    all policies is the lower end, and its solution adds policies.
    """

    landscape: PolicyLandscape

    def __init__(
        self,
        over: Callable[[Ints], PolicyLandscape],
        members: Callable[[Floats], MDPClass],
        policies: Ints,
        gamma: float,
    ) -> None:
        super().__init__(over(policies), gamma)
        self._over, self._members = over, members

    def under(self, rules: Rules) -> NoReturn:
        raise InputError(f"A floor or available needs listed policies, and {self.landscape.fault}.")

    def solve(self, *, solver: str = "auto", tolerance: float | None = None, **_: Any) -> Solution:
        """Take turns until the search finds no member that earns more than the lower end."""
        landscape, deadline = self.landscape, Deadline(self.landscape.time_limit)
        found, policies = self._estimate(landscape, None, deadline.share(0.5)), landscape.policies
        # A reference that is a member holds the lower end up to 0.
        points, lower = landscape.sample.points[-1:], -math.inf
        for _turn in range(_MAX_TURNS):
            points = np.unique(np.vstack([points, found.warm]), axis=0)
            members = self._members(points)
            members.time_limit = max(deadline.left / 8, landscape.time_limit / 50)
            program = members.program(self.gamma, landscape.reference, landscape.divergence)
            low = program.solve(solver=solver, tolerance=found.tolerance / 4)
            if low.lower > lower:
                lower, prior, hard = low.lower, low.prior[low.prior > 0], points[low.prior > 0]
            best = np.array([mdp.optimal_policy for mdp in members.mdps], policies.dtype)
            wider = np.unique(np.concatenate([policies, low.details["policies"], best]), axis=0)
            settled = abs(found.details["estimate"] - lower) <= 2 * found.tolerance
            if settled or len(wider) == len(policies):
                break
            further = self._estimate(self._over(wider), points, deadline)
            if deadline.passed:  # That search was cut short.
                break
            found, policies = further, wider
        support, upper = np.flatnonzero(found.p), landscape.widest_gap * (1 + 4 * EPS)
        values = [[*map(mdp.value, policies[support])] for mdp in self._members(hard).mdps]
        return found.but(
            lower=lower,
            upper=upper,
            p=found.p[support],
            prior=prior,
            tolerance=tolerance or found.tolerance,
            warm=None,
            witness=np.array(values),
            certificate={"parameters": hard},
            estimate=min(max(found.details["estimate"], lower), upper),
            policies=policies[support],
            decisions=as_names(None, len(support), "policies"),
            notes=(f"The search is not proved to have found the worst: {landscape.fault}.",),
        )

    def _estimate(self, landscape: PolicyLandscape, warm: Any, deadline: Deadline) -> Solution:
        return ParametricProgram(landscape, self.gamma).estimate(_SHARE, warm, deadline)
