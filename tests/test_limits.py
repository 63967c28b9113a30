"""Calls past the limits in docs/reference/limits.md are refused before they allocate."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest

import decopt
from decopt import (
    FiniteClass,
    InputError,
    LinearClass,
    MDPClass,
    PolytopeClass,
    TabularMDP,
    families,
    online,
    pac,
    structure,
)

#: Far below the job that each case asks for, and above the names and indices of its input.
MOST_BYTES = 20 * 10**6


def constant(*shape, value=0.5):
    """Return an array of any size that takes no memory."""
    return np.broadcast_to(value, shape)


def coins(*shape):
    return FiniteClass.bernoulli(np.random.default_rng(0).random(shape))


def uniform_mdp(horizon, states, actions):
    moves = constant(states, actions, states, value=1 / states)
    return TabularMDP(moves, constant(states, actions), moves[0, 0], horizon=horizon)


def learner():
    problem = pac.ContextualBandit(None, [[0.2, 0.8]], [[0], [1]])
    return pac.PACLearner(problem, 0.1, 0.1), problem


# Each case builds its first argument, which is within the limits, and then makes the refused call.
CASES = {
    "any array": (lambda: constant(10**6, 1001), FiniteClass, "limit is 1,000,000,000 "),
    "magnitude": (lambda: [[0.0, 2e150]], FiniteClass, r"at most 1e\+150"),
    "payoff": (
        lambda: FiniteClass([[0, 1e150], [1e150, 0]]),
        lambda models: decopt.dec(models, 10, reference=0),
        r"below 1e\+300",
    ),
    "shorter side": (
        lambda: coins(4097, 4097),
        lambda models: decopt.dec(models, 1, reference=0, divergence="squared"),
        "at most 4,096",
    ),
    "worst member": (lambda: coins(50_001, 2), lambda models: decopt.dec(models, 1), "50,000"),
    "mixture": (
        lambda: coins(10_001, 1000),
        lambda models: decopt.mixture_dec(models, 1),
        "limit is 10,000,000 ",
    ),
    "constrained decisions": (
        lambda: coins(2, 1001),
        lambda models: decopt.constrained_dec(models, 0.1),
        "1,000 decisions",
    ),
    "ratio cells": (
        lambda: coins(2001, 1000),
        lambda models: decopt.worst_information_ratio(models, reference=0),
        "2,000,000 cells",
    ),
    "ratio models": (
        lambda: coins(100_001, 2),
        lambda models: decopt.worst_information_ratio(models, reference=0),
        "100,000 models",
    ),
    "lower bound": (
        lambda: coins(10_001, 1000),
        lambda models: decopt.regret_lower_bound(models, 10),
        "limit is 10,000,000 ",
    ),
    "upper bound": (
        lambda: coins(10_001, 1000),
        lambda models: decopt.regret_upper_bound(models, 10),
        "limit is 10,000,000 ",
    ),
    "localized bound": (
        lambda: coins(2001, 2),
        lambda models: decopt.regret_lower_bound(models, 10, method="localized"),
        "limit is 2,000",
    ),
    "hull decisions": (lambda: coins(2, 129), FiniteClass.convex_hull, "at most 128"),
    "hull members": (lambda: coins(100_001, 100), FiniteClass.convex_hull, "10,000,000 "),
    "polytope decisions": (
        lambda: constant(257),
        lambda upper: PolytopeClass.box(0, upper),
        "1 to 256",
    ),
    "polytope entries": (
        lambda: constant(10_001, 200),
        lambda matrix: PolytopeClass(matrix, matrix[:, 0]),
        "limit is 2,000,000",
    ),
    "features": (lambda: constant(2000, 1001), LinearClass, "2,000 with 1,000"),
    "features of many decisions": (lambda: constant(2001, 51), LinearClass, "with 50 features"),
    "observed rows": (
        lambda: [np.arange(1.0, 5002.0)[:, None]],
        lambda rows: LinearClass([[1.0]], observations=rows),
        "limit is 5,000",
    ),
    "graph": (lambda: nx.path_graph(1001), LinearClass.from_graph, "1 to 1,000"),
    "horizon": (lambda: 100_001, lambda horizon: uniform_mdp(horizon, 1, 1), "100,000"),
    "triples": (
        lambda: 100_000,
        lambda horizon: uniform_mdp(horizon, 11, 100),
        "limit is 100,000,000 ",
    ),
    "class of MDPs": (lambda: [uniform_mdp(1000, 200, 2)] * 2, MDPClass, "134,217,728"),
    "cover": (
        lambda: uniform_mdp(1000, 30, 2),
        lambda mdp: decopt.policy_cover(mdp, 1),
        "limit is 1,000,000,000",
    ),
    "cover by programs": (
        lambda: uniform_mdp(51, 10, 10),
        lambda mdp: decopt.policy_cover(mdp, 1, solver="lp"),
        "5,000",
    ),
    "Bellman rank": (
        lambda: np.zeros((4473, 1, 1, 1)),
        lambda functions: structure.bellman_rank(uniform_mdp(1, 1, 1), functions),
        "limit is 20,000,000 ",
    ),
    "counts": (lambda: uniform_mdp(1000, 224, 2), online.EpisodeCounts, "limit is 100,000,000 "),
    "agent": (lambda: 10**7 + 1, online.UCB, "10,000,000"),
    "simulated rounds": (
        lambda: coins(2, 2),
        lambda models: online.simulate(models, {"UCB": online.UCB}, 10**8 + 1),
        "limit is 100,000,000 ",
    ),
    "simulated runs": (
        lambda: coins(2, 2),
        lambda models: online.simulate(models, {"UCB": online.UCB}, 1, runs=10**8 + 1),
        "limit is 100,000,000 ",
    ),
    "table of policies": (
        lambda: constant(200_001, 1000, value=0),
        lambda policies: pac.ContextualBandit(None, constant(1000, 2), policies),
        "limit is 200,000,000 ",
    ),
    "samples": (
        learner,
        lambda pair: pac.run_learner(*pair, max_samples=2 * 10**8 + 1),
        "200,000,000",
    ),
    "family of bandits": (lambda: 1025, lambda arms: families.hard_bandits(arms, 1e6), "1,024"),
    "family of MDPs": (lambda: 20, lambda depth: families.tree(depth, 2, 2, 1e9), "134,217,728"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_call_past_a_limit_is_refused_before_it_allocates(case):
    build, call, message = CASES[case]
    argument = build()
    # The first call may import and compile, which is not the job's memory.
    with pytest.raises(InputError, match=message):
        call(argument)
    argument = build()
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            call(argument)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < MOST_BYTES
