"""The ways to find the triples' policies, and the merging of what they find."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError
from decopt.models.mdp.tabular import TabularMDP
from decopt.programs.mdp.occupancy import OccupancyProgram
from decopt.solvers.mdp import planning
from decopt.solvers.mdp.reach import best_routes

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
    tables, price = (mdp.transitions[: step + 1], mdp.gaps[: step + 1]), eta / offset
    routes = best_routes(mdp.initial, *tables, np.array([[step, state]]), price)
    policy = optimal.copy()
    policy[:step], policy[step, state] = routes.policies[0, :step], action
    if not routes.reach[0] or (policy == optimal).all():
        return optimal[None], np.ones(1)
    chance = 1 / (1 + price * (routes.cost[0] + routes.reach[0] * mdp.gaps[step, state, action]))
    return np.stack([optimal, policy]), np.array([1 - chance, chance])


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
