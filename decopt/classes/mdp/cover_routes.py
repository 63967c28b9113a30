"""The ways to find a cover's policies: by Dinkelbach's method, or by linear programs.

A policy's gap is its expected sum of ``V* - Q*``. So the best policy for ``(h, s, a)`` is optimal
after step h, and reaches ``(h, s)`` in the same way for every a. The search stops when no policy is
better by one part in 1e11, and a pass takes ``H^2 S^3 A`` operations.

Dinkelbach's method treats every (step, state) at once. A route to ``(h, s)`` has a reach ``d``, its
chance of being there, and a cost ``G``, the gaps that it expects to pay before step h. The best
route maximises ``d / (1 + price * G)``. One backward pass maximises ``d - ratio * price * G``; its
route beats ``ratio`` unless none does.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.mdp import planning
from decopt.classes.mdp.planning import action_type
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.arrays import Floats, Ints
from decopt.core.errors import AccuracyError, InputError
from decopt.core.inputs import check_size
from decopt.numerics.backends import interruptibly

MAX_COEFFICIENTS = 2**27
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "presolve": False,
    "time_limit": 60.0,
}
#: No route beats the one returned by more than this share of its ratio.
_SLACK = 1e-11
#: Each pass at least quarters a product of two floats, so this many cannot be reached.
_MAX_PASSES = 2_200
_UNSETTLED = 'The policy cover did not settle. Use a smaller gamma, or solver="lp".'
#: A block of targets keeps one step's tables in the cache, and its routes small.
_BLOCK_CELLS, _BLOCK_ACTIONS = 2**17, 2**22
_SPARSE_STATES, _SPARSE_SHARE = 48, 0.08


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


class Routes(NamedTuple):
    """For each target: the (H, S) actions of its route, its reach and its cost."""

    policies: Ints
    reach: Floats
    cost: Floats


class _RouteTables(NamedTuple):
    """An MDP whose actions are ranked by gap, so that rank 0 is optimal and wins every tie."""

    initial: Floats
    #: For each step, a dense or sparse (rank * state, next state) matrix.
    moves: list[Any]
    #: (step, rank, state, 1).
    gaps: Floats


def best_routes(
    initial: Floats, transitions: Floats, gaps: Floats, targets: Ints, price: float
) -> Routes:
    """Find the best route to each row (step, state) of ``targets``, which is sorted by step.

    A route plays optimally from its target's step on, and wherever it never comes. So two routes
    that behave alike are equal arrays.
    """
    horizon, states, actions = gaps.shape
    order = gaps.argsort(axis=-1, kind="stable")
    ranked = np.take_along_axis(gaps, order, -1).transpose(0, 2, 1)[..., None]
    moves = [_moves(*step) for step in zip(transitions[:-1], order, strict=False)]
    tables = _RouteTables(initial, moves, np.ascontiguousarray(ranked))
    on_path = [initial]
    for matrix in moves:
        on_path.append(on_path[-1] @ matrix[:states])
    reach, cost = np.array(on_path)[tuple(targets.T)], np.zeros(len(targets))
    policies = np.empty((len(targets), horizon, states), dtype=action_type(actions))
    size = max(16, min(_BLOCK_CELLS // (2 * actions), _BLOCK_ACTIONS // horizon) // states)
    for start in range(0, len(targets), size):
        block = slice(start, start + size)
        ranks = _improve(tables, targets[block], price, reach[block], cost[block])
        _forget_unvisited(tables, ranks)
        cells = actions * np.arange(horizon * states).reshape(horizon, states, 1)
        policies[block] = order.astype(policies.dtype).take(cells + ranks).transpose(2, 0, 1)
    return Routes(policies, reach, cost)


def _moves(transitions: Floats, order: Ints) -> Any:
    states = len(order)
    matrix = transitions[np.arange(states), order.T].reshape(-1, states)
    if states < _SPARSE_STATES or np.count_nonzero(matrix) > _SPARSE_SHARE * matrix.size:
        return matrix
    from scipy.sparse import csr_array

    return csr_array(matrix)


def _improve(
    tables: _RouteTables, targets: Ints, price: float, reach: Floats, cost: Floats
) -> Ints:
    """Raise ``reach`` and ``cost`` in place from optimal play's; return (H, S, targets) ranks."""
    horizon, actions, states, _ = tables.gaps.shape
    ranks = np.zeros((horizon, states, len(targets)), dtype=action_type(actions))
    rising = np.flatnonzero(targets[:, 0])
    for _ in range(_MAX_PASSES):
        if not len(rising):
            return ranks
        to_beat = (1 + _SLACK) * reach[rising] / (1 + price * cost[rising])
        found, (new_reach, new_cost) = _backward(tables, targets[rising], price * to_beat)
        better = new_reach / (1 + price * new_cost) > to_beat
        rising = rising[better]
        ranks[: len(found), :, rising] = found[:, :, better]
        reach[rising], cost[rising] = new_reach[better], new_cost[better]
    raise AccuracyError(_UNSETTLED)


def _backward(tables: _RouteTables, targets: Ints, prices: Floats) -> tuple[Ints, Floats]:
    """Maximise ``d - price * G`` for each target. Return the ranks, and the rows d and G."""
    _, actions, states, _ = tables.gaps.shape
    steps, count = targets[:, 0], len(targets)
    ranks = np.zeros((steps[-1], states, count), dtype=action_type(actions))
    # d and G go side by side: recovering G from the objective would cancel.
    ahead = np.zeros((2, states, count))
    ahead[0, targets[:, 1], np.arange(count)] = 1.0
    for step in reversed(range(steps[-1])):
        later = slice(int(steps.searchsorted(step, side="right")), None)
        matrix = tables.moves[step]
        reach, cost = ((matrix @ part[:, later]).reshape(actions, states, -1) for part in ahead)
        cost += tables.gaps[step]
        objective = reach - prices[later] * cost
        best, rank = objective[0], ranks[step, :, later]
        for action in range(1, actions):
            np.maximum(rank, (objective[action] > best) * rank.dtype.type(action), out=rank)
            np.maximum(best, objective[action], out=best)
        chosen = rank * np.intp(rank.size) + np.arange(rank.size).reshape(rank.shape)
        ahead[0, :, later], ahead[1, :, later] = reach.take(chosen), cost.take(chosen)
    return ranks, tables.initial @ ahead


def _forget_unvisited(tables: _RouteTables, ranks: Ints) -> None:
    """Give rank 0, in place, to each step and state that its route never visits."""
    every_rank = np.arange(tables.gaps.shape[1], dtype=ranks.dtype)[:, None, None]
    visited = tables.initial[:, None] > 0
    for step in range(int(np.flatnonzero(ranks.any(axis=(1, 2))).max(initial=-1)) + 1):
        ranks[step] *= visited
        played = ((ranks[step] == every_rank) & visited).reshape(-1, ranks.shape[-1])
        visited = tables.moves[step].T @ played.astype(float) > 0


#: The most triples, each with its own program, for ``solver="lp"``.
MAX_PROGRAMS = 5_000


class Candidates(NamedTuple):
    """For each reachable triple, in order: its policy as bytes, its chance and its gap."""

    policies: list[bytes]
    reach: Floats
    gaps: Floats


def by_planning(mdp: TabularMDP, price: float) -> Candidates:
    """The best route to a step and state is the same for every action taken there."""
    targets, actions = np.argwhere(mdp.reachable), mdp.shape[2]
    routes = best_routes(mdp.initial, mdp.transitions, mdp.gaps, targets, price)
    policies = []
    for route, (step, state) in zip(routes.policies, targets.tolist(), strict=True):
        for action in range(actions):
            route[step, state] = action
            policies.append(route.tobytes())
    gaps = routes.cost[:, None] + routes.reach[:, None] * mdp.gaps[mdp.reachable]
    return Candidates(policies, routes.reach.repeat(actions), gaps.ravel())


def by_drawing(
    mdp: TabularMDP, offset: float, eta: float, rng: "np.random.Generator"
) -> tuple[Ints, Floats]:
    """Draw a triple; return the optimal policy and that triple's, with their chances.

    Over the draw, each triple's policy has the chance ``1 / (offset + eta * gap)``, and the optimal
    one the rest. That is all that the cover's bound needs, and it takes one route in place of H S.
    """
    optimal, index = mdp.optimal_policy, int(rng.random() * offset)
    if index >= mdp.gaps.size:
        return optimal[None], np.ones(1)
    step, state, action = map(int, np.unravel_index(index, mdp.shape))
    route, reach, cost = _best_route(mdp, step, state, price := eta / offset)
    policies = np.array([optimal, optimal])
    policies[1, :step], policies[1, step, state] = route, action
    if not reach or policies[1].tobytes() == optimal.tobytes():
        return optimal[None], np.ones(1)
    chance = 1 / (1 + price * (cost + reach * mdp.gaps[step, state, action]))
    return policies, np.array([1 - chance, chance])


def _best_route(mdp: TabularMDP, step: int, state: int, price: float) -> tuple[Ints, float, float]:
    """Do as :func:`best_routes` does for one target, where a backward pass is plain planning."""
    transitions, gaps, optimal = mdp.transitions, mdp.gaps[: step + 1], mdp.optimal_policy[:step]
    cells = np.arange(step)[:, None], np.arange(mdp.shape[1])
    route, to_beat, best = optimal, -1.0, (optimal, 0.0, 0.0)
    for _ in range(_MAX_PASSES):
        chances = planning.state_chances(mdp.initial, transitions[(*cells, route)])
        reach, cost = chances.item(step, state), float(np.vdot(chances[:-1], gaps[(*cells, route)]))
        if (ratio := reach / (1 + price * cost)) <= to_beat:
            return best
        best = np.where(chances[:-1] > 0, route, optimal), reach, cost
        to_beat = (1 + _SLACK) * ratio
        rewards = gaps * (-price * to_beat)
        rewards[step], rewards[step, state] = 0.0, 1.0
        route = planning.action_values(transitions[: step + 1], rewards)[:step].argmax(axis=-1)
    raise AccuracyError(_UNSETTLED)


def by_programs(mdp: TabularMDP, offset: float, eta: float) -> Candidates:
    """Give HiGHS one program for each triple, and evaluate the policies that it finds."""
    actions = mdp.shape[2]
    if (count := int(mdp.reachable.sum()) * actions) > MAX_PROGRAMS:
        raise InputError(
            f'solver is "lp", which would solve {count:,} linear programs; the limit is '
            f'{MAX_PROGRAMS:,}. Use solver="auto".'
        )
    first = OccupancyProgram(mdp.initial, mdp.transitions, mdp.gaps, offset, eta, (0, 0, 0))
    constraints, policies, scores = first.constraints(), [], []
    for step, state in np.argwhere(mdp.reachable).tolist():
        for action in range(actions):
            program = replace(first, triple=(step, state, action))
            policy = program.propose(constraints)
            policies.append(policy.astype(planning.action_type(actions)).tobytes())
            scores.append(program.evaluate(policy))
    return Candidates(policies, *np.array(scores).T)


def merge(mdp: TabularMDP, candidates: Candidates) -> tuple[Ints, Floats, Ints]:
    """Return the distinct policies, their gaps, and each candidate's position among them."""
    dtype = planning.action_type(mdp.shape[2])
    positions = {mdp.optimal_policy.astype(dtype).tobytes(): 0}
    chosen = np.array([positions.setdefault(key, len(positions)) for key in candidates.policies])
    gaps = np.zeros(len(positions))
    gaps[chosen] = candidates.gaps
    policies = np.frombuffer(b"".join(positions), dtype).reshape(-1, *mdp.shape[:2])
    return policies, gaps, chosen
