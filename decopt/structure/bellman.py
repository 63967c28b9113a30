"""Measures of average errors along policies: the Bellman rank, and its two variants."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.inputs import as_policies
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP, check_mdp
from decopt.core.arrays import EPS, Floats, Ints, sum_error
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, counted, exactly
from decopt.core.errors import InputError
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.inputs import as_choice, as_floats, as_number, check_size
from decopt.core.references import ReferenceLike
from decopt.core.results import Record, Result, report_open
from decopt.structure.eluder import longest_sequence

#: The most steps x policies x Q-functions.
MAX_CELLS = 2 * 10**7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BellmanRank(Record, Tabular):
    """A numerical rank: singular values that rounding could explain are not counted.

    Attributes
    ----------
    value, ranks
        The largest rank, and the rank at each step.
    residuals
        The (H, policies, Q-functions) average Bellman residuals or, for the witness rank, the
        (H, policies, models) average misfits.
    singular_values, thresholds
        Each step's singular values, largest first, and the size that one must exceed to count.
    measure, kind
        ``"Bellman"`` or ``"Witness"``, and ``"v"`` or ``"q"``.
    """

    value: int
    ranks: Ints
    residuals: Floats = field(metadata={"json": False})
    singular_values: Floats
    thresholds: Floats
    measure: str = "Bellman"
    kind: str = "v"

    _tables = (FrameLayout("step", None, ("ranks", "thresholds")),)

    def _title(self) -> str:
        return f"{self.measure} rank{' of Q-type' * (self.kind == 'q')}: {self.value}"

    def _rows(self) -> Rows:
        _, policies, functions = self.residuals.shape
        ranks = ", ".join(map(str, self.ranks[:20])) + (", ..." if len(self.ranks) > 20 else "")
        column = "Q-function" if self.measure == "Bellman" else "model"
        size = f"{counted(policies, 'policy', 'policies')} x {counted(functions, column)}"
        return [("by step", ranks), ("residuals", size)]


def bellman_rank(
    mdp: TabularMDP,
    q_functions: ArrayLike,
    *,
    policies: ArrayLike | None = None,
    tolerance: float | None = None,
    kind: str = "v",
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
    kind
        With ``"q"``, the policy chooses ``a`` too. That is the Q-type, or bilinear, rank.

    Examples
    --------
    >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = TabularMDP(stay_or_move, [[0.1, 0], [0.5, 0]], [1, 0], horizon=3)
    >>> guesses = np.random.default_rng(0).random((20, 3, 2, 2))
    >>> bellman_rank(mdp, guesses).ranks.tolist(), bellman_rank(mdp, [mdp.q_values]).value
    ([1, 2, 2], 0)
    """
    return _rank(*_residuals(mdp, q_functions, policies, kind), tolerance, "Bellman", kind)


def witness_rank(
    models: MDPClass, *, reference: ReferenceLike, tolerance: float | None = None, kind: str = "v"
) -> BellmanRank:
    """Compute ``max_h rank W_h``, where ``W_h[M, N]`` is member N's average misfit along M's play.

    The misfit at ``(s, a)`` is the total variation between what N and the reference give for the
    reward and the next state: the most that a test function in [0, 1] can witness. The optimal
    policy of M reaches ``s`` in the reference, and ``a`` is the optimal action of N.

    Parameters
    ----------
    models
        The class. Policies that it lists play no part.
    reference
        The true MDP: a member's position or name, or any MDP of the same size.
    tolerance, kind
        As in :func:`bellman_rank`.

    Examples
    --------
    >>> from decopt import families
    >>> family = families.low_rank(4, 20, 10, gamma=100.0)
    >>> witness_rank(family.models, reference=family.reference, kind="q").value
    4
    """
    if not isinstance(models, MDPClass):
        raise InputError(f"models is a {type(models).__name__}; give an MDPClass.")
    truth, count = models.model(reference), len(models.mdps)
    laws, at = models.laws.including(truth)
    distances = (np.abs(step[..., :count] - step[..., [at]]).sum((2, 3)) / 2 for step in laws.joint)
    # Equal chances have no error, and any other difference has that of chances near 1.
    misfits = ((each.transpose(2, 0, 1), 1.0 * (each.transpose(2, 0, 1) > 0)) for each in distances)
    greedy = np.array([mdp.optimal_policy for mdp in models.mdps])
    return _rank(*_averages(truth, misfits, greedy, greedy, kind), tolerance, "Witness", kind)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BellmanEluderDimension(Result, Tabular):
    """The Bellman-eluder dimension. ``value`` is ``lower``, the length of ``sequence``.

    Attributes
    ----------
    step, sequence
        The step with the longest sequence found, and the positions of its policies.
    functions
        For each of them, the position of a Q-function that it surprises.
    epsilon, kind
        What was asked for.
    """

    step: int
    sequence: tuple[int, ...]
    functions: tuple[int, ...]
    epsilon: float
    kind: str

    _tables = (FrameLayout("position", None, ("sequence", "functions")),)

    def _title(self) -> str:
        size = self.value if self.converged else f"at least {self.value}"
        return f"Bellman-eluder dimension at epsilon {exactly(self.epsilon)}: {size}"

    def _details(self) -> Rows:
        return [("longest at", f"step {self.step}, with residuals of {self.kind.upper()}-type")]


def bellman_eluder_dimension(
    mdp: TabularMDP,
    q_functions: ArrayLike,
    epsilon: float,
    *,
    policies: ArrayLike | None = None,
    kind: str = "v",
    time_limit: float = 10.0,
) -> BellmanEluderDimension:
    """Find the longest sequence of policies, at any one step, in which each one can surprise.

    A policy surprises if some Q-function has an average Bellman residual above ``epsilon`` in
    size under it, although its squared averages under the earlier ones sum to at most
    ``epsilon^2``.

    Parameters
    ----------
    mdp, q_functions, policies, kind
        As in :func:`bellman_rank`.
    epsilon, time_limit
        As in :func:`eluder_dimension`.

    Examples
    --------
    >>> arms = TabularMDP([[[1], [1], [1]]], [[0, 0, 0]], [1], horizon=1)
    >>> bellman_eluder_dimension(arms, np.eye(3).reshape(3, 1, 1, 3), 0.5, kind="q").value
    3
    """
    epsilon = as_number(epsilon, "epsilon")
    deadline = Deadline(as_number(time_limit, "time_limit", strict=True))
    residuals, errors = _residuals(mdp, q_functions, policies, kind)
    found = []
    for matrix, error in zip(np.abs(residuals), errors, strict=True):
        reach = max((epsilon + error) * (1 + 8 * EPS), np.finfo(float).tiny)
        costs = np.square(np.minimum(matrix * (matrix > error), 2 * reach) / reach)
        costs, places = np.unique(costs, axis=0, return_index=True)
        steps, most, searched = longest_sequence(np.ascontiguousarray(costs.T), deadline)
        found.append(([(int(places[policy]), q) for policy, q in steps], most, searched))
    step = max(range(len(found)), key=lambda at: len(found[at][0]))
    longest, upper = found[step][0], max(most for _, most, _ in found)
    result = BellmanEluderDimension(
        value=len(longest),
        lower=len(longest),
        upper=upper,
        converged=len(longest) == upper,
        searched=any(searched for *_, searched in found),
        step=step,
        sequence=tuple(policy for policy, _ in longest),
        functions=tuple(q for _, q in longest),
        epsilon=epsilon,
        kind=kind,
    )
    if not result.converged:
        report_open(result, 0, "Give a longer time_limit, or use fewer policies.")
    return result


def _residuals(
    mdp: TabularMDP, q_functions: ArrayLike, policies: ArrayLike | None, kind: str
) -> tuple[Floats, Floats]:
    """Check the arguments, and average the Bellman residuals."""
    horizon, states, _ = check_mdp(mdp, "mdp").shape
    q_values = as_floats(q_functions, "q_functions", ("functions", "steps", "states", "actions"))
    if q_values.shape[1:] != mdp.shape:
        raise InputError(
            f"q_functions has shape {q_values.shape}; give (functions, steps, states, actions), "
            f"here (N, {', '.join(map(str, mdp.shape))})."
        )
    greedy = q_values.argmax(axis=-1)
    plans = greedy if policies is None else as_policies(policies, mdp.shape, mdp.naming)
    values = np.concatenate([q_values.max(axis=-1), np.zeros((len(q_values), 1, states))], axis=1)

    def by_step() -> Iterator[tuple[Floats, Floats]]:
        for step in range(horizon):
            now, rewards, following = q_values[:, step], mdp.rewards[step], values[:, step + 1]
            ahead, size = np.inner([following, np.abs(following)], mdp.transitions[step])
            yield now - rewards - ahead, np.abs(now) + np.abs(rewards) + size

    return _averages(mdp, by_step(), plans, greedy, kind)


def _averages(
    mdp: TabularMDP, errors: Iterable[tuple[Floats, Floats]], plans: Ints, greedy: Ints, kind: str
) -> tuple[Floats, Floats]:
    """Return the (H, policies, N) average errors, and what rounding can do to one at each step.

    Each step brings its (N, S, A) errors, and the sizes of the terms that they were summed from.
    """
    (horizon, states, actions), kind = mdp.shape, as_choice(kind, "kind", ("v", "q"))
    shape = horizon, len(plans), len(greedy)
    check_size(shape, "The table of steps by policies by Q-functions or models", MAX_CELLS)
    averages, sizes = np.zeros((2, *shape[1:])), np.empty(horizon)
    residuals, mass = np.empty(shape), np.tile(mdp.initial, (len(plans), 1))
    for step, pair in enumerate(errors):
        arriving, averages[:] = np.zeros_like(mass), 0.0
        for action in range(actions):
            taking = mass * (plans[:, step] == action)
            terms = np.array([part[..., action].T for part in pair])
            if kind == "v":
                terms *= action == greedy[:, step].T
            averages += (mass if kind == "v" else taking) @ terms
            arriving += taking @ mdp.transitions[step, :, action]
        residuals[step], sizes[step], mass = averages[0], averages[1].max(), arriving
    return residuals, sizes * sum_error((horizon + 2) * (states + actions) + max(shape[1:]))


def _rank(
    residuals: Floats, errors: Floats, tolerance: float | None, measure: str, kind: str
) -> BellmanRank:
    # A matrix of such errors has a norm within the root of its size.
    thresholds = errors * math.sqrt(residuals[0].size)
    if tolerance is not None:
        thresholds = np.full(len(residuals), as_number(tolerance, "tolerance"))
    singular_values = np.array([np.linalg.svd(matrix, compute_uv=False) for matrix in residuals])
    ranks = (singular_values > thresholds[:, None]).sum(axis=1)
    return BellmanRank(
        value=int(ranks.max()),
        ranks=ranks,
        residuals=residuals,
        singular_values=singular_values,
        thresholds=thresholds,
        measure=measure,
        kind=kind,
    )
