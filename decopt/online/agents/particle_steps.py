"""E2D's steps on an infinite class, against the sample that its estimator keeps."""

from typing import Any

from decopt.arrays import Mask
from decopt.coefficients.offset import StepSolver
from decopt.online.agents.steps import Round, Steps
from decopt.references import Reference
from decopt.results import DecResult


class ParticleSteps(Steps):
    """The adversary picks among the particles, so a step's bracket is for them alone."""

    def takes_rules(self, reference: Reference) -> bool:
        return True

    def _solve(
        self, at: Round, gamma: float, reference: Reference, available: Mask | None, kept: Any
    ) -> DecResult:
        if self.plain.solver.models is not self.estimator.table:
            solver = StepSolver(self.estimator.table, **self.options)
            self.plain = self.plain._replace(solver=solver)
        return super()._solve(self.plain, gamma, reference, available, kept)
