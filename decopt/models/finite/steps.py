"""The short way through one step of an agent's loop on a finite class.

On a small table, compiling a program and passing it down the layers takes twice as long as solving
it. From one step to the next only gamma and the reference change, so all else is bound once.
"""

import math
from typing import Any

import numpy as np

from decopt.arrays import frozen
from decopt.models.finite.table import MemberTable
from decopt.programs import Solution
from decopt.references import Mixture, Reference
from decopt.solvers.finite.payoff import NO_TABLE, NO_VECTOR

#: The noises and divergences that have a short way.
COVERED = {
    ("means", "squared"),
    ("gaussian", "squared"),
    ("bernoulli", "squared"),
    ("bernoulli", "hellinger"),
}


class WarmSteps:
    """Solves the common step: at a mixture or, in squared error, at means in the class's range."""

    def __init__(self, models: MemberTable, divergence: str) -> None:
        from decopt.solvers.finite import engine as games

        self._models, self._divergence, self._restart = models, divergence, games.restart
        self._low, self._high = models.distributions.mean_range
        self._most_gamma = 1e100 / max(self._high - self._low, 1.0) ** 2
        self._vector = models.means.shape[1:] if divergence == "squared" else None
        # The general route works out the rounding of each kind of reference, once.
        everyone = Mixture(np.full(len(models.means), 1 / len(models.means)))
        self._mixed = models.program(0.0, everyone, divergence).payoff._replace(table=NO_TABLE)
        self._given = models.program(0.0, 0, "squared").payoff

    def __reduce__(self) -> tuple[type, tuple[MemberTable, str]]:
        return type(self), (self._models, self._divergence)

    def solve(
        self, gamma: float, reference: Reference, warm: Any
    ) -> tuple[Reference, Solution] | None:
        """Return the reference to keep and a closed solution, or ``None`` to leave the step."""
        center, table = NO_VECTOR, NO_TABLE
        if type(reference) is Mixture:
            game, weights = self._mixed, reference.over(self._models.model_names)
            if weights.item(0) in (0.0, 1.0):  # It may be one member, which has no rounding.
                return None
            if self._vector:
                center = weights.dot(self._models.means)
            else:
                table = self._models.distributions.hellinger_from_mixture(weights)  # type: ignore[attr-defined]
        elif type(reference) is np.ndarray and reference.shape == self._vector:
            means = reference.tolist() if reference.dtype.char == "d" else [math.nan]
            if math.isnan(sum(means)) or min(means) < self._low or max(means) > self._high:
                return None
            game, center = self._given, frozen(reference.copy())
            reference = center
        else:
            return None
        if gamma > self._most_gamma:
            return None
        answer = self._restart(game, center, table, gamma, warm)
        return answer and (reference, Solution(*answer))
