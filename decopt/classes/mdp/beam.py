"""The best policy for several models at once, by branch and bound within a beam.

The problem is NP-hard. Actions are fixed one (step, state) at a time, in order of time. A node's
bound lets each quantity choose the remaining actions for itself, and is exact once all are fixed.
When the beam overflows, the best bound that it drops still caps what was missed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decopt.classes.mdp.planning import Chains
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline


class Problem(NamedTuple):
    """Maximise ``ceiling(ends)``, where a node's ``ends`` bracket each of K quantities."""

    chains: Chains
    #: (sides, K): the most that each quantity can be and, on a second side, the least.
    ends: Floats
    #: (H, S, A, sides, K): how far an action moves those, for each unit of mass.
    losses: Floats
    #: Bounds the objective on each of (nodes, sides, K) ends.
    ceiling: Callable[[Floats], Floats]
    #: (H, S, A): the actions worth telling apart.
    choices: Mask


class Found(NamedTuple):
    """Policies that beat the floor, best first, and a cap on the objective of every policy."""

    policies: Ints
    cap: float
    #: Whether the beam dropped nothing that could beat the floor.
    complete: bool


def search(problem: Problem, floor: float, width: int, default: Ints, deadline: Deadline) -> Found:
    """Look for policies above ``floor``. They follow ``default`` where no quantity has mass."""
    kernels = problem.chains.kernels
    horizon, states = default.shape
    policies, ends, mass = default[None], problem.ends[None], problem.chains.initial[None]
    bounds, dropped = problem.ceiling(ends), -np.inf
    for step in range(horizon):
        origin, taken = np.arange(len(ends)), policies[:, step]
        visited = np.asarray(mass.any(axis=-1))
        for state in np.flatnonzero(visited.any(axis=0)).tolist():
            if deadline.passed:
                return Found(policies[:0], max(floor, dropped, float(bounds.max())), False)
            actions = np.flatnonzero(problem.choices[step, state])
            losses = mass[origin, state][:, None, None] * problem.losses[step, state, actions]
            ends = (ends[:, None] - losses).reshape(-1, *ends.shape[1:])
            bounds = problem.ceiling(ends)
            bounds.reshape(len(origin), -1)[~visited[origin, state], 1:] = -np.inf
            kept = np.flatnonzero(bounds > floor)
            if len(kept) > width:
                ranked = kept[np.argpartition(-bounds[kept], width)]
                kept, dropped = ranked[:width], max(dropped, float(bounds[ranked[width]]))
            if not len(kept):
                return Found(policies[:0], max(floor, dropped), dropped == -np.inf)
            parent, branch = np.divmod(kept, len(actions))
            origin, taken, ends, bounds = origin[parent], taken[parent], ends[kept], bounds[kept]
            taken[:, state] = np.where(visited[origin, state], actions[branch], taken[:, state])
        policies = policies[origin]
        policies[:, step] = taken
        if step + 1 < horizon:
            before, mass = mass, np.zeros((len(origin), *mass.shape[1:]))
            for state in range(states):
                mass += before[origin, state][:, None] * kernels[step, state, taken[:, state]]
    cap = max(floor, dropped, float(bounds.max()))
    return Found(policies[np.argsort(-bounds)], cap, dropped == -np.inf)


def ascend(problem: Problem, policy: Ints) -> Ints:
    """Improve a policy one step at a time, last step first, with the other steps held fixed.

    The objective is convex in the quantities, so what raises its tangent raises it too.
    """
    constants, initial, kernels, costs = problem.chains
    horizon, states = policy.shape
    every, masses, totals = np.arange(states), [initial], constants
    for step in range(horizon):
        totals = totals + (masses[step] * costs[step, every, policy[step]]).sum(axis=0)
        masses.append(np.einsum("sk,stk->tk", masses[step], kernels[step, every, policy[step]]))
    # A central difference is exact for a quadratic, whatever the step.
    nudges = (np.abs(totals).max() or 1.0) * np.eye(len(totals))[:, None]
    around = np.broadcast_to(totals, problem.ends.shape)
    slopes = problem.ceiling(around + nudges) - problem.ceiling(around - nudges)
    better, ahead = policy.copy(), np.zeros(initial.shape)
    for step in reversed(range(horizon)):
        values = costs[step] + np.einsum("satk,tk->sak", kernels[step], ahead)
        scores = np.einsum("sak,sk->sa", values, masses[step] * slopes)
        gains = scores.max(axis=1) > scores[every, policy[step]]
        better[step, gains] = scores.argmax(axis=1)[gains]
        ahead = values[every, better[step]]
    return better
