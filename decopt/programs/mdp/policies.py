"""The offset DEC over policies that are listed: a matrix game whose answers name them."""

from typing import Any

from decopt.arrays import Floats, Ints
from decopt.names import Names
from decopt.programs.finite.game import GameProgram
from decopt.programs.protocol import Solution
from decopt.solvers.finite.payoff import Payoff


class PolicyTableProgram(GameProgram):
    """A game with one column for each of (N, H, S) ``policies``.

    ``names`` is given where these are not the class's own decisions.
    """

    def __init__(self, payoff: Payoff, policies: Ints, names: Names | None = None) -> None:
        super().__init__(payoff)
        self.policies, self.names = policies, names

    def __reduce__(self) -> Any:
        return type(self), (self.payoff, self.policies, self.names)

    def of(self, payoff: Payoff) -> GameProgram:
        return type(self)(payoff, self.policies, self.names)

    def solve(self, **options: Any) -> Solution:
        return super().solve(**options)._replace(policies=self.policies, decisions=self.names)

    def worst_case(self, p: Floats) -> Solution:
        return super().worst_case(p)._replace(policies=self.policies, decisions=self.names)
