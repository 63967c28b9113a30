"""The best way to reach each (step, state), by Dinkelbach's method on all of them at once.

A route to ``(h, s)`` has a reach ``d``, its chance of being there, and a cost ``G``, the gaps that
it expects to pay before step h. The best route maximises ``d / (1 + price * G)``. One backward
pass maximises ``d - ratio * price * G``; its route beats ``ratio`` unless none does.
"""

from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import AccuracyError
from decopt.solvers.mdp.planning import action_type

#: No route beats the one returned by more than this share of its ratio.
_SLACK = 1e-11
#: Each pass at least quarters a product of two floats, so this many cannot be reached.
_MAX_PASSES = 2_200
#: A block of targets keeps one step's tables in the cache, and its routes small.
_BLOCK_CELLS, _BLOCK_ACTIONS = 2**17, 2**22
_SPARSE_STATES, _SPARSE_SHARE = 48, 0.08


class Routes(NamedTuple):
    """For each target: the (H, S) actions of its route, its reach and its cost."""

    policies: Ints
    reach: Floats
    cost: Floats


class _Tables(NamedTuple):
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
    tables = _Tables(initial, moves, np.ascontiguousarray(ranked))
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


def _improve(tables: _Tables, targets: Ints, price: float, reach: Floats, cost: Floats) -> Ints:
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
    raise AccuracyError('The policy cover did not settle. Use a smaller gamma, or solver="lp".')


def _backward(tables: _Tables, targets: Ints, prices: Floats) -> tuple[Ints, Floats]:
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


def _forget_unvisited(tables: _Tables, ranks: Ints) -> None:
    """Give rank 0, in place, to each step and state that its route never visits."""
    every_rank = np.arange(tables.gaps.shape[1], dtype=ranks.dtype)[:, None, None]
    visited = tables.initial[:, None] > 0
    for step in range(int(np.flatnonzero(ranks.any(axis=(1, 2))).max(initial=-1)) + 1):
        ranks[step] *= visited
        played = ((ranks[step] == every_rank) & visited).reshape(-1, ranks.shape[-1])
        visited = tables.moves[step].T @ played.astype(float) > 0
