"""Which runs of ``simulate`` a compiled loop can play in the agent's place."""

from typing import Any

import numpy as np

from decopt.classes.base import Environment
from decopt.classes.finite.table import OneModel
from decopt.core.arrays import Floats
from decopt.online.agents.e2d import E2D
from decopt.online.agents.posterior import InformationDirectedSampling, ThompsonSampling
from decopt.online.estimators.weights import ExponentialWeights
from decopt.online.simulation.compiled import Loop, Policy

#: Shorter runs are left to the agent, which is ready without compiling.
_LEAST_ROUNDS = 200
_AGENTS = (E2D, InformationDirectedSampling, ThompsonSampling)


def compiled_gaps(
    agent: Any, world: Environment, rounds: int, rng: "np.random.Generator"
) -> Floats | None:
    """Return the gap of each round, or ``None`` with the agent and ``rng`` as they were."""
    if not (rounds >= _LEAST_ROUNDS and type(agent) in _AGENTS and isinstance(world, OneModel)):
        return None
    weights = agent.estimator
    if not (type(weights) is ExponentialWeights and weights.models is world.models):
        return None
    fresh = not agent.played and np.array_equal(weights.weights, weights.prior)
    if not fresh or agent.options().get("floor") or weights.discount != 1 or weights.loss != "log":
        return None
    loop = Loop.of(world.models)
    if loop is None or (policy := _policy(agent, loop, rounds)) is None:
        return None
    states = agent.rng.bit_generator.state, rng.bit_generator.state
    regrets = loop.run(policy, weights.prior, weights.rate, world.model, rounds, agent.rng, rng)
    if regrets is None:
        agent.rng.bit_generator.state, rng.bit_generator.state = states
    return None if regrets is None else regrets[0]


def _policy(agent: Any, loop: Loop, rounds: int) -> Policy | None:
    if isinstance(agent, ThompsonSampling):
        return loop.thompson
    if isinstance(agent, InformationDirectedSampling):
        return loop.directed if agent.gain == "variance" else None
    usual = {"divergence": "hellinger", "solver": "auto", "tolerance": None, "confidence": None}
    options = agent.options()
    if any(options[name] != value for name, value in usual.items()):
        return None
    if isinstance(agent.gamma, float):
        steps = [(agent.gamma, 0.0)]
    elif options["gamma"] is None:
        is_planned = agent.rounds is not None and agent.rounds >= rounds
        steps = [agent.schedule(at + 1) for at in range(1 if is_planned else rounds)]
    else:
        return None
    schedule = np.array(np.broadcast_to(steps, (rounds, 2)), order="C")
    return loop.e2d(agent.estimator.output, agent.estimator.prior, schedule)
