"""One bank of small problems reaches every kernel, and gives the same answers interpreted."""

import pkgutil
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from scipy.special import softmax

import decopt
from decopt import FiniteClass, LinearClass, Mixture, PolytopeClass, dec, online, pac
from decopt.classes.mdp import planning
from decopt.numerics import weighing
from decopt.numerics.games import engine
from decopt.numerics.jit import Kernel
from decopt.pac import rules
from tests.oracles.saved_classes import random_mdp

MEANS = np.array([[0.7, 0.4, 0.3], [0.45, 0.65, 0.35], [0.4, 0.5, 0.8]])
FEATURES, CENTER = [[1, 0], [0, 1], [0.6, 0.7]], [0.5, 0.2, 0.44]


def coins():
    return FiniteClass.bernoulli(MEANS)


def mdps():
    rng = np.random.default_rng(0)
    return decopt.MDPClass([random_mdp(rng) for _ in range(3)])


def tilt():
    return decopt.ParametricClass(lambda at: 0.5 + at * [1, -1], [(-0.3, 0.4)], noise="bernoulli")


def as_if_large(shape, **thresholds):
    """Send a small game down a route that only large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in thresholds.items():
            patch.setattr(engine, name, value)
        return dec(FiniteClass(np.random.default_rng(0).random(shape)), 0.01, reference=0)


def runs():
    agents = online.E2D, online.ThompsonSampling, online.InformationDirectedSampling
    agents = {agent.__name__: agent for agent in agents}
    return online.simulate(coins(), agents, 200, 1, rng=0).regret


def rounds_of(agent, contextual=True):
    for at in range(6):
        choice = agent.act(np.array([1.0, at % 3]) if contextual else None)
        agent.update(choice, at % 2)
    return choice.p


def policy_search():
    rewards = np.random.default_rng(0).random((3, 2))
    return pac.complexity(pac.ContextualBandit(None, rewards, list(np.ndindex(2, 2, 2))[1:]), 0.5)


BRACKETS = {
    "member": lambda: dec(coins(), 10),
    "mixture": lambda: dec(coins(), 10, reference=Mixture([0.2, 0.3, 0.5])),
    "score": lambda: decopt.score(coins(), 10, [0.2, 0.3, 0.5], reference=0),
    "first-order guess": lambda: as_if_large((12, 12), _GUESS_FROM=2, _GUESS_AFTER=2),
    "pools": lambda: as_if_large((80, 3), _POOL=8, _LARGE=1),
    "general solver": lambda: dec(coins(), 10, reference=0, solver="highs"),
    "linear": lambda: dec(LinearClass(FEATURES), 30, reference=CENTER),
    "polytope": lambda: dec(PolytopeClass.lipschitz([0, 0.4, 1]), 30, reference=CENTER),
    "hull": lambda: dec(FiniteClass(MEANS).convex_hull(), 30, reference=CENTER),
    "mdp": lambda: dec(mdps(), 3, reference=0),
    "parametric": lambda: dec(tilt(), 5, reference=tilt().at([0.1])),
    "exploration": lambda: decopt.exploration_by_optimization(coins(), 0.5),
    "information": lambda: decopt.information_ratio(coins(), [0.2, 0.3, 0.5]),
    "policy search": policy_search,
}
NUMBERS = {
    "runs": runs,
    "planning": lambda: random_mdp(np.random.default_rng(0)).q_values,
    "weights": lambda: rounds_of(online.E2D(coins(), rounds=6, rng=0), contextual=False),
    "ridge": lambda: rounds_of(online.SquareCB(3, rounds=6, rng=0)),
    "staged": lambda: (
        decopt.regret_lower_bound(FiniteClass.bernoulli(MEANS[:2, :2]), 4, method="staged").value
    ),
    "tallies": lambda: (
        decopt.minimax_risk(
            coins(), 4, loss="simple", cohort=2, method="tally", ratio=1.000001
        ).value
    ),
    "tree": lambda: pac.TreeOracle([[0, 0], [0, 1], [1, 0], [1, 1]])(np.eye(2)[[0, 1, 1, 0]]),
}


@cache
def interpreted(name):
    """Solve a problem with no compiled code. Return the answer, and the kernels that it called."""
    called = set()

    def call(kernel, *arguments):
        called.add(kernel)
        return kernel.uncompiled(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "__call__", call)
        return (BRACKETS | NUMBERS)[name](), called


@pytest.mark.parametrize("name", BRACKETS)
def test_brackets_close_on_one_value_both_ways(name):
    first, second = BRACKETS[name](), interpreted(name)[0]
    assert first.converged
    assert second.converged
    assert max(first.lower, second.lower) <= min(first.upper, second.upper)
    assert (type(first.lower), type(first.upper)) == (type(second.lower), type(second.upper))


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_agree_both_ways(name):
    np.testing.assert_allclose(interpreted(name)[0], NUMBERS[name](), rtol=1e-9)


def test_the_bank_reaches_every_kernel_that_python_calls():
    names = [each.name for each in pkgutil.walk_packages(decopt.__path__, "decopt.")]
    modules = [import_module(name) for name in names if name != "decopt.__main__"]
    kernels = {it for module in modules for it in vars(module).values() if isinstance(it, Kernel)}
    missed = kernels.difference(*(interpreted(name)[1] for name in BRACKETS | NUMBERS))
    missed = sorted(f"{it.__module__}.{it.__name__}" for it in missed if it._types)
    assert not missed, f"Add a problem that calls {', '.join(missed)}."


@pytest.mark.parametrize("steps", [1, 5])
def test_planning_gives_the_same_bits_before_it_is_compiled(steps):
    rng = np.random.default_rng(0)
    transitions, values = rng.dirichlet(np.ones(19), (steps, 19, 3)), rng.random((5, 19, 3))
    planning._back_up.compile()
    compiled = planning.action_values(transitions, values)
    planning._back_up_by_numpy(transitions, values)
    np.testing.assert_array_equal(compiled, values)


@pytest.mark.parametrize("spoiled", [-1.0, -900.0, -np.inf, np.inf, np.nan])
def test_weights_and_penalties_have_the_same_bits_before_they_are_compiled(spoiled):
    before, scores = -np.random.default_rng(0).exponential(30, (2, 200))
    scores[7] = spoiled
    compiled, plain = np.zeros((2, 3, 200))
    weighing.reweigh.compile()
    weighing.price.compile()
    least = weighing.reweigh(before, scores, 0.3, *compiled[:2])
    np.testing.assert_equal(weighing.reweigh_by_numpy(before, scores, 0.3, *plain[:2]), least)
    assert (least <= 0) == (spoiled < 0)
    if spoiled < 0:
        weighing.price(compiled[0], 2.0, compiled[2])
        weighing._price_by_numpy(plain[0], 2.0, plain[2])
        np.testing.assert_array_equal(compiled, plain)
        np.testing.assert_allclose(plain[1], softmax(before + 0.3 * scores), 1e-12, 1e-200)


@pytest.mark.parametrize("seed", range(5))
def test_numpy_finds_the_same_root_of_a_tree(seed):
    rng = np.random.default_rng(seed)
    oracle = pac.TreeOracle(rng.integers(1 + seed, size=(30, 3)))
    arguments = rng.integers(-9, 9, (30, 3)) * 1.0, oracle._bins, oracle._starts, oracle._order
    assert rules._root_by_numpy(*arguments) == rules.best_root.uncompiled(*arguments)
