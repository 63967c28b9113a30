"""A program whose ``p`` has a floor, or may weigh only some decisions."""

from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Mask
from decopt.programs.protocol import Solution, Step


class Restricted(NamedTuple):
    """Solves a program in ``x``, and plays ``floor + (1 - floor len(x)) x`` where it may."""

    program: Step
    available: Mask | None
    floor: float

    def solve(
        self, *, solver: str = "auto", tolerance: float | None = None, warm: Any = None
    ) -> Solution:
        """Return the program's solution, with ``p`` over all decisions."""
        solution = self.program.solve(solver=solver, tolerance=tolerance, warm=warm)
        p = chances = self.floor + max(1 - len(solution.p) * self.floor, 0.0) * solution.p
        if self.available is not None:
            p = np.zeros(len(self.available))
            p[self.available] = chances
        return solution._replace(p=p)
