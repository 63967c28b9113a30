"""The general solvers that a user would otherwise reach for, on ``min_p max(payoff @ p)``."""

import cvxpy as cp
import highspy
import numpy as np

from decopt.core.arrays import Floats


def squared_payoff(means: Floats, reference: Floats, gamma: float) -> Floats:
    """Build the squared-error game, which a peer needs and is not charged for."""
    return means.max(axis=1, keepdims=True) - means - gamma * (means - reference) ** 2


def clarabel(payoff: Floats) -> float:
    """State the game in cvxpy, solve it with Clarabel, and return what its ``p`` scores."""
    p, value = cp.Variable(payoff.shape[1], nonneg=True), cp.Variable()
    cp.Problem(cp.Minimize(value), [payoff @ p <= value, cp.sum(p) == 1]).solve(solver="CLARABEL")
    return float((payoff @ p.value).max())


class WarmHighs:
    """highspy with presolve off, restarted from its last basis.

    ``dual`` states the adversary's program, which has the other shape, and ``strategy`` is
    HiGHS's ``simplex_strategy``: 1 for the dual simplex and 4 for the primal.
    """

    def __init__(self, dual: bool = False, strategy: int = 1) -> None:
        self.dual = dual
        self.highs = highspy.Highs()
        options = {"output_flag": False, "presolve": "off", "threads": 1, "solver": "simplex"}
        for name, value in {**options, "simplex_strategy": strategy}.items():
            self.highs.setOptionValue(name, value)
        self.basis = None
        self._shape: tuple[int, ...] = ()

    def solve(self, payoff: Floats) -> float:
        """Solve the game, and return HiGHS's value."""
        game = -payoff.T if self.dual else payoff
        if game.shape != self._shape:
            self._lay_out(*game.shape)
        self._matrix[:-1, :-1] = game.T
        self.highs.passModel(*self._model)
        if self.basis is not None:
            self.highs.setBasis(self.basis)
        self.highs.run()
        self.basis = self.highs.getBasis()
        return self.highs.getObjectiveValue() * (-1 if self.dual else 1)

    def _lay_out(self, rows: int, columns: int) -> None:
        """Prepare the arrays of ``min v: game @ p - v <= 0, sum(p) = 1``, by columns."""
        self._shape, self.basis = (rows, columns), None
        self._matrix = np.ones((columns + 1, rows + 1))
        self._matrix[-1] = np.append(-np.ones(rows), 0.0)
        self._model = (
            *(columns + 1, rows + 1, self._matrix.size, 1, 1, 0.0),
            np.append(np.zeros(columns), 1.0),
            np.append(np.zeros(columns), -np.inf),
            np.full(columns + 1, np.inf),
            np.append(np.full(rows, -np.inf), 1.0),
            np.append(np.zeros(rows), 1.0),
            np.arange(columns + 1, dtype=np.int32) * (rows + 1),
            np.tile(np.arange(rows + 1, dtype=np.int32), columns + 1),
            self._matrix.ravel(),
            np.zeros(columns + 1, dtype=np.int32),
        )


def highs_interior(payoff: Floats) -> float:
    """Solve the game by HiGHS's interior-point method, which is its best on a square table."""
    peer = WarmHighs()
    peer.highs.setOptionValue("solver", "ipm")
    peer.highs.setOptionValue("run_crossover", "off")
    return peer.solve(payoff)


#: Both statements, each with both simplex methods. A benchmark reports the fastest.
HIGHS_SETTINGS = [(dual, strategy) for dual in (False, True) for strategy in (1, 4)]
