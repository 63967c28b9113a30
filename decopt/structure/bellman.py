"""The Bellman rank of a set of Q-functions in an MDP."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.inputs import as_policies
from decopt.classes.mdp.tabular import TabularMDP, check_mdp
from decopt.core.arrays import Floats, Ints, sum_error
from decopt.core.display import Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_number, check_size
from decopt.core.results import Record

#: The most steps x policies x Q-functions.
MAX_CELLS = 2 * 10**7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BellmanRank(Record):
    """A numerical rank: singular values that rounding could explain are not counted.

    Attributes
    ----------
    value, ranks
        The largest rank, and the rank at each step.
    residuals
        The (H, policies, Q-functions) average Bellman residuals.
    singular_values, thresholds
        Each step's singular values, largest first, and the size that one must exceed to count.
    """

    value: int
    ranks: Ints
    residuals: Floats = field(metadata={"json": False})
    singular_values: Floats
    thresholds: Floats

    def _title(self) -> str:
        return f"Bellman rank: {self.value}"

    def _rows(self) -> Rows:
        _, policies, functions = self.residuals.shape
        ranks = ", ".join(map(str, self.ranks[:20])) + (", ..." if len(self.ranks) > 20 else "")
        size = f"{counted(policies, 'policy', 'policies')} x {counted(functions, 'Q-function')}"
        return [("by step", ranks), ("residuals", size)]


def bellman_rank(
    mdp: TabularMDP,
    q_functions: ArrayLike,
    *,
    policies: ArrayLike | None = None,
    tolerance: float | None = None,
) -> BellmanRank:
    """Compute ``max_h rank E_h``, where ``E_h[policy, Q]`` is an average Bellman residual.

    The residual is ``Q_h(s, a) - r_h - max Q_{h+1}(s', .)``, with ``s`` reached by the policy,
    ``a`` the first best action of ``Q`` there, and ``Q`` zero after the last step.

    Parameters
    ----------
    q_functions : (N, H, S, A)
        The candidate Q-functions.
    policies : (P, H, S), optional
        The actions of the policies that reach ``s``. By default, each Q-function's greedy policy.
    tolerance
        The largest singular value to ignore. ``None`` is a bound on what rounding can cause.

    Examples
    --------
    >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = TabularMDP(stay_or_move, [[0.1, 0], [0.5, 0]], [1, 0], horizon=3)
    >>> guesses = np.random.default_rng(0).random((20, 3, 2, 2))
    >>> bellman_rank(mdp, guesses).ranks.tolist(), bellman_rank(mdp, [mdp.q_values]).value
    ([1, 2, 2], 0)
    """
    horizon, states, _ = check_mdp(mdp, "mdp").shape
    q_values = as_floats(q_functions, "q_functions", ("functions", "steps", "states", "actions"))
    if q_values.shape[1:] != mdp.shape:
        raise InputError(
            f"q_functions has shape {q_values.shape}; give (functions, steps, states, actions), "
            f"here (N, {', '.join(map(str, mdp.shape))})."
        )
    if tolerance is not None:
        tolerance = as_number(tolerance, "tolerance")
    greedy = q_values.argmax(axis=-1)
    plans = greedy if policies is None else as_policies(policies, mdp.shape, mdp.naming)
    shape = horizon, len(plans), len(q_values)
    check_size(shape, "The table of steps by policies by Q-functions", MAX_CELLS)

    values = np.concatenate([q_values.max(axis=-1), np.zeros((len(q_values), 1, states))], axis=1)
    residuals, sizes = np.empty(shape), np.empty(horizon)
    mass = np.tile(mdp.initial, (len(plans), 1))
    for step, (transitions, rewards) in enumerate(zip(mdp.transitions, mdp.rewards, strict=True)):
        errors, terms = np.zeros((2, len(q_values), states))
        arriving = np.zeros_like(mass)
        now, following = values[:, step], values[:, step + 1]
        for action, moves in enumerate(transitions.swapaxes(0, 1)):
            chosen, reward = greedy[:, step] == action, rewards[:, action]
            errors += chosen * (now - reward - following @ moves.T)
            terms += chosen * (np.abs(now) + np.abs(reward) + np.abs(following) @ moves.T)
            arriving += (mass * (plans[:, step] == action)) @ moves
        residuals[step], sizes[step] = mass @ errors.T, (mass @ terms.T).max()
        mass = arriving

    singular_values = np.array([np.linalg.svd(matrix, compute_uv=False) for matrix in residuals])
    # No entry is off by more than this, and a matrix of such errors has a norm within its root.
    rounding = sizes * sum_error((horizon + 2) * (states + mdp.shape[2]) + max(shape[1:]))
    thresholds = rounding * math.sqrt(shape[1] * shape[2])
    if tolerance is not None:
        thresholds = np.full(horizon, tolerance)
    ranks = (singular_values > thresholds[:, None]).sum(axis=1)
    return BellmanRank(
        value=int(ranks.max()),
        ranks=ranks,
        residuals=residuals,
        singular_values=singular_values,
        thresholds=thresholds,
    )
