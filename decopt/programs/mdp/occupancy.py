"""One policy of the cover, as a linear program over occupancies."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import AccuracyError
from decopt.inputs import check_size
from decopt.solvers.backends.interrupts import interruptibly
from decopt.solvers.mdp import planning

MAX_COEFFICIENTS = 2**27
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "presolve": False,
    "time_limit": 60.0,
}


@dataclass(frozen=True, eq=False, repr=False)
class OccupancyProgram:
    """``max_d d[triple] / (offset + eta * gap(d))`` over the occupancies ``d`` of an MDP.

    With ``w = t d`` this is linear: maximise ``w[triple] / offset`` over ``w, t >= 0`` that meet
    the flow constraints with initial mass ``t``, and ``t + (eta / offset) <w, gaps> = 1``. As
    ``gaps`` is ``V* - Q*``, ``<d, gaps>`` is the policy's shortfall, with no cancellation.
    """

    initial: Floats
    transitions: Floats
    gaps: Floats
    offset: float
    eta: float
    triple: tuple[int, int, int]

    def constraints(self) -> tuple[Any, Floats]:
        """Return the sparse matrix and the right side of the equalities on ``(w.ravel(), t)``."""
        from scipy import sparse

        horizon, states, actions = self.gaps.shape
        check_size(self.transitions.shape, "The flow constraints", MAX_COEFFICIENTS)
        leaving = sparse.kron(sparse.eye_array(horizon * states), np.ones((1, actions)))
        blocks = [sparse.coo_array(step.reshape(-1, states).T) for step in self.transitions[:-1]]
        arriving = sparse.block_diag(
            [sparse.coo_array((states, 0)), *blocks, sparse.coo_array((0, states * actions))]
        )
        starting = np.append(self.initial, np.zeros((horizon - 1) * states))[:, None]
        prices = self.eta / self.offset * self.gaps.reshape(1, -1)
        rows = [[leaving - arriving, -starting], [prices, np.ones((1, 1))]]
        return sparse.block_array(rows, format="csc"), np.append(np.zeros(horizon * states), 1.0)

    def to_cvxpy(self) -> Any:
        """State the program. Its value is the ratio; its variables are ``w`` (flat) and ``t``."""
        import cvxpy as cp

        matrix, right = self.constraints()
        w = cp.Variable(self.gaps.size, nonneg=True, name="w")
        t = cp.Variable(1, nonneg=True, name="t")
        objective = cp.Maximize(w[self._position()] / self.offset)
        return cp.Problem(objective, [matrix @ cp.hstack([w, t]) == right])

    def propose(self, constraints: tuple[Any, Floats] | None = None) -> Ints:
        """Return the (H, S) policy that HiGHS finds. ``constraints`` serve every triple."""
        from scipy.optimize import linprog

        matrix, right = constraints or self.constraints()
        objective = np.zeros(matrix.shape[1])
        objective[self._position()] = -1.0
        solve = partial(linprog, objective, A_eq=matrix, b_eq=right, options=_OPTIONS)
        for method in ("highs-ds", "highs-ipm"):  # The simplex can stall on very rare moves.
            answer = interruptibly(partial(solve, method=method))
            if answer.x is not None:
                break
        else:
            raise AccuracyError(f'HiGHS gave no policy for {self.triple}. Use solver="auto".')
        step, state, action = self.triple
        flows, optimal = answer.x[:-1].reshape(self.gaps.shape), self.gaps.argmin(axis=-1)
        policy: Ints = np.where(flows.max(axis=-1) > 0, flows.argmax(axis=-1), optimal)
        policy[step:] = optimal[step:]
        policy[step, state] = action
        np.copyto(policy, optimal, where=~self._occupancy(policy).any(axis=-1))
        return policy

    def evaluate(self, policy: Ints) -> tuple[float, float]:
        """Return a policy's chance of the triple, and its gap."""
        occupancy = self._occupancy(policy)
        return float(occupancy[self.triple]), float(np.vdot(occupancy, self.gaps))

    def _occupancy(self, policy: Ints) -> Floats:
        return planning.occupancy(self.initial, self.transitions, policy[None], np.ones(1))

    def _position(self) -> int:
        return int(np.ravel_multi_index(self.triple, self.gaps.shape))
