"""Planning in MDPs: passes over the steps for one policy or many, and a search for the best.

The best policy for several models at once is NP-hard to find, and is sought by branch and bound
within a beam. Actions are fixed one (step, state) at a time, in order of time. A node's bound lets
each quantity choose the remaining actions for itself, and is exact once all are fixed. When the
beam overflows, the best bound that it drops still caps what was missed.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.numerics.jit import SMALL, kernel, reads, same_as, writes

_BLOCK_CELLS = 2**18


def action_type(actions: int) -> Any:
    """Return a small integer type for actions: a list of policies is the largest array here."""
    return np.int8 if actions <= 127 else np.int32


def action_values(transitions: Floats, rewards: Floats) -> Floats:
    """Return the (H, S, A) optimal action values. Rows of ``transitions`` may sum below 1.

    One step's transitions may stand for all.
    """
    values = np.array(rewards, order="C")
    steps = transitions if transitions.strides[0] else transitions[:1]
    if math.prod(steps.shape[1:]) > SMALL:
        _back_up_by_numpy(steps, values, np.matmul)
    else:
        _back_up(np.ascontiguousarray(steps), values)
    return values


def _in_order(table: Floats, ahead: Floats) -> Floats:
    """Multiply, and add as a plain loop does, so that ties fall the same way in both."""
    return np.add.accumulate(table * ahead, axis=-1)[..., -1]


def _back_up_by_numpy(transitions: Floats, values: Floats, product: Any = _in_order) -> None:
    for step in reversed(range(len(values) - 1)):
        values[step] += product(transitions[step % len(transitions)], values[step + 1].max(axis=-1))


@same_as(_back_up_by_numpy, reads(4), writes(3))
def _back_up(transitions: Floats, values: Floats) -> None:
    horizon, states, actions = values.shape
    ahead = np.empty(states)
    for step in range(horizon - 2, -1, -1):
        table = transitions[step % len(transitions)]
        for state in range(states):
            ahead[state] = values[step + 1, state, 0]
            for action in range(1, actions):
                ahead[state] = max(ahead[state], values[step + 1, state, action])
        for state in range(states):
            for action in range(actions):
                total = 0.0
                for following in range(states):
                    total += table[state, action, following] * ahead[following]
                values[step, state, action] += total


def state_chances(initial: Floats, moves: Floats) -> Floats:
    """Return a chain's chance of each state at each step, from its (steps, S, S) ``moves``."""
    chances = np.zeros((len(moves) + 1, len(initial), 1))
    chances[-1, :, 0] = initial
    # With time reversed and one action, planning adds up what flows into each state.
    return action_values(moves[::-1].transpose(0, 2, 1)[:, :, None], chances)[::-1, :, 0]


def reachable(first: Mask, transitions: Floats | Mask) -> Mask:
    """Mark the (H, S) states that some policy can be in, given those it can start in."""
    marks = np.empty(transitions.shape[:2], dtype=bool)
    marks[0] = first
    for step in range(len(marks) - 1):
        marks[step + 1] = transitions[step][marks[step]].any(axis=(0, 1))
    return marks


def longest_path(initial: Floats, transitions: Floats, rewards: Floats) -> float:
    """Return the largest total of (H, S, A, S) rewards along a path of positive chance."""
    ahead = np.zeros(len(initial))
    for step in reversed(range(len(rewards))):
        ahead = np.where(transitions[step] > 0, rewards[step] + ahead, -np.inf).max(axis=(1, 2))
    return float(ahead[initial > 0].max())


def occupancy(initial: Floats, transitions: Floats, policies: Ints, weights: Floats) -> Floats:
    """Return the (H, S, A) occupancy of a policy drawn from (N, H, S) ``policies``."""
    horizon, states, actions = transitions.shape[:3]
    total = np.zeros((horizon, states * actions))
    size = max(1, _BLOCK_CELLS // (states * actions))
    for start in range(0, len(policies), size):
        block = policies[start : start + size]
        mass = np.outer(weights[start : start + size], initial)
        rows = np.arange(len(block))[:, None]
        for step in range(horizon):
            played = np.zeros((len(block), states * actions))
            played[rows, block[:, step] + actions * np.arange(states)] = mass
            total[step] += played.sum(axis=0)
            mass = played @ transitions[step].reshape(-1, states)
    return total.reshape(horizon, states, actions)


def _size(constants: Floats, initial: Floats, kernels: Floats, *rest: Any) -> float:
    return len(rest[-1]) * kernels.size / int(kernels.shape[2]) / 64


def _walk_by_numpy(
    constants: Floats, initial: Floats, kernels: Floats, costs: Floats, _: Mask, policies: Ints,
    out: Floats,
) -> None:  # fmt: skip
    count, horizon, states = policies.shape
    out[:], mass = constants, np.broadcast_to(initial, (count, *initial.shape))
    for step in range(horizon):
        following = np.zeros(mass.shape)
        for state in range(states):
            here, actions = mass[:, state], policies[:, step, state]
            out += here * np.where(here > 0, costs[step, state, actions], 0.0)
            if step + 1 < horizon:
                following += here[:, None] * kernels[step, state, actions]
        mass = following


@kernel(
    *(reads(1), reads(2), reads(5), reads(4), reads(4, "boolean"), reads(3, "int32"), writes(2)),
    size=_size,
    meanwhile=_walk_by_numpy,
)
def walk(
    constants: Floats,
    initial: Floats,
    kernels: Floats,
    costs: Floats,
    possible: Mask,
    policies: Ints,
    out: Floats,
) -> None:
    """Fill ``out[policy, chain]``. Each policy resumes where it parts from the one before."""
    count, horizon, states = policies.shape
    chains = len(constants)
    mass, paid = np.empty((horizon, states, chains)), np.empty((horizon + 1, chains))
    for chain in range(chains):
        paid[0, chain] = constants[chain]
        for state in range(states):
            mass[0, state, chain] = initial[state, chain]
    for policy in range(count):
        shared = policy > 0
        for step in range(horizon):
            for state in range(states):
                shared = (
                    shared and policies[policy, step, state] == policies[policy - 1, step, state]
                )
            if shared:
                continue
            moves = states if step + 1 < horizon else 0
            for chain in range(chains):
                paid[step + 1, chain] = paid[step, chain]
            for following in range(moves):
                for chain in range(chains):
                    mass[step + 1, following, chain] = 0.0
            for state in range(states):
                action, visited = policies[policy, step, state], False
                for chain in range(chains):
                    if mass[step, state, chain] > 0:  # A cost may be infinite.
                        visited = True
                        paid[step + 1, chain] += (
                            mass[step, state, chain] * costs[step, state, action, chain]
                        )
                for following in range(moves if visited else 0):
                    if not possible[step, state, action, following]:
                        continue
                    for chain in range(chains):
                        mass[step + 1, following, chain] += (
                            mass[step, state, chain]
                            * kernels[step, state, action, following, chain]
                        )
        for chain in range(chains):
            out[policy, chain] = paid[horizon, chain]


_BLOCK_WORK = 2**26


class Chains(NamedTuple):
    """K quantities, each ``constant + sum_h <mass_h, cost_h>`` under a policy.

    The mass starts at ``initial`` and moves by ``kernels``, whose rows may sum below 1. A policy's
    value, its trajectory KL and its trajectory Hellinger distance all have this form. The
    quantities lie along the last axis, so that a pass over all of them is a vector loop.
    """

    constants: Floats  # (K,)
    initial: Floats  # (S, K)
    kernels: Floats  # (H, S, A, S, K)
    costs: Floats  # (H, S, A, K)

    def take(self, chosen: Ints) -> "Chains":
        """Keep some of the quantities."""
        return Chains(*(part.take(chosen, axis=-1) for part in self))

    def totals(self, policies: Ints) -> Floats:
        """Return the (N, K) totals of (N, H, S) policies. Sorted policies share their work."""
        totals = np.empty((len(policies), len(self.constants)))
        constants, initial, kernels, costs = map(np.ascontiguousarray, self)
        possible = np.ascontiguousarray(kernels.any(axis=-1))
        size = max(1, _BLOCK_WORK * self.costs.shape[2] // self.kernels.size // 8)
        for start in range(0, len(policies), size):
            block: Any = np.ascontiguousarray(policies[start : start + size], dtype=np.int32)
            walk(constants, initial, kernels, costs, possible, block, totals[start : start + size])
        return totals

    def extremes(self, sign: float) -> Floats:
        """Return the (H, S, A, K) totals still to come, at their most (1) or least (-1)."""
        values = [
            action_values(self.kernels[..., chain], sign * self.costs[..., chain])
            for chain in range(len(self.constants))
        ]
        return sign * np.stack(values, axis=-1)

    def where_reached(self) -> "Chains":
        """Drop the costs that no policy can meet, which may be infinite."""
        reached = [
            reachable(self.initial[:, chain] > 0, self.kernels[..., chain])
            for chain in range(len(self.constants))
        ]
        return self._replace(costs=np.where(np.stack(reached, -1)[:, :, None], self.costs, 0.0))


def joined(parts: list[Chains]) -> Chains:
    """Put several sets of quantities side by side."""
    return Chains(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))


class PolicyProblem(NamedTuple):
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


def beam_search(
    problem: PolicyProblem, floor: float, width: int, default: Ints, deadline: Deadline
) -> Found:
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


def ascend(problem: PolicyProblem, policy: Ints) -> Ints:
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
