import itertools
import math

import numpy as np
import pytest

from decopt import (
    AccuracyError,
    FiniteClass,
    InputError,
    LinearClass,
    Mixture,
    dec,
    exploration_by_optimization,
    families,
)
from tests.campaigns.exploration import check_step
from tests.oracles.exploration import exponential_problem

COINS = FiniteClass.bernoulli(np.random.default_rng(0).random((6, 3)), decision_names=[*"abc"])


def all_rewards(arms):
    return FiniteClass.bernoulli(list(itertools.product((0, 1), repeat=arms)))


@pytest.mark.parametrize("seed", range(24))
def test_the_bracket_holds_by_the_definitions(seed):
    check_step(seed)


@pytest.mark.parametrize("models", [COINS, families.label_efficient()])
def test_both_cvxpy_statements_agree(models):
    step = exploration_by_optimization(models, 0.3, weights=[0.6, 0.3, 0.1])
    chances = step.models.distributions.outcome_probabilities()
    for problem in (
        step.to_cvxpy(),
        exponential_problem(step.models.means, chances, 0.3, step.weights),
    ):
        assert problem.solve(solver="CLARABEL") == pytest.approx(step.value, abs=2e-6)


@pytest.mark.parametrize("arms", [2, 3, 6])
def test_bandits_have_the_known_value(arms):
    value = exploration_by_optimization(all_rewards(arms), 1e-3).value
    assert value == pytest.approx((arms - 1) * 1e-3 / 4, rel=1e-4)


@pytest.mark.parametrize("contexts", [1, 3])
def test_policies_cost_what_their_actions_do(contexts):
    tables = np.reshape(all_rewards(2 * contexts).means, (-1, contexts, 2))
    chances, policies = np.full(contexts, 1 / contexts), all_rewards(contexts).means
    models = FiniteClass.contextual(tables, chances, policies, noise="bernoulli")
    assert exploration_by_optimization(models, 1e-3).value == pytest.approx(1e-3 / 4, rel=1e-3)


@pytest.mark.parametrize(("game", "power"), [("apple_tasting", 1), ("label_efficient", 0.5)])
def test_easy_and_hard_games_have_their_powers_of_eta(game, power):
    game = getattr(families, game)()
    weights = np.array([0.5, 0.5, 1e-30])[: len(game.decision_names)]
    small, large = (
        exploration_by_optimization(game, eta, weights=weights).value for eta in (1e-5, 1e-3)
    )
    assert math.log(large / small, 100) == pytest.approx(power, abs=0.02)


@pytest.mark.parametrize("models", [COINS, all_rewards(3), families.dynamic_pricing().members])
@pytest.mark.parametrize("eta", [0.03, 0.5])
def test_the_step_is_at_most_the_dec_of_the_hull(models, eta):
    """The step's price is at least a quarter of the Hellinger distance from the prior's mixture."""
    step = exploration_by_optimization(models, eta, weights=[0.5, 0.3, 0.2])
    mixture = Mixture(step.prior.sum(axis=1))
    assert step.lower <= dec(models.convex_hull(), 1 / (4 * eta), reference=mixture).upper


@pytest.mark.parametrize("eta", [0.03, 0.5])
def test_the_worst_step_is_at_least_the_dec_of_the_hull(eta):
    """The DEC's prior on pairs, with its own marginal as the weights, earns the step as much."""
    hull = COINS.convex_hull()
    result = dec(hull, 1 / eta, reference=Mixture(np.full(6, 1 / 6)))
    weights = np.bincount(result.witness.argmax(axis=1), result.prior, 3) + 1e-15
    assert exploration_by_optimization(hull, eta, weights=weights).upper >= result.lower > 0


def test_mixtures_duplicates_and_units_change_nothing():
    step = exploration_by_optimization(COINS, 0.2, weights={"c": 0.2, "a": 0.5, "b": 0.3})
    means = np.vstack([COINS.means, COINS.means[:2], COINS.means.mean(axis=0)])
    larger = FiniteClass(means, noise="bernoulli", rewards=100 * means - 7)
    other = exploration_by_optimization(larger, 0.002, weights=[0.5, 0.3, 0.2])
    assert other.value == pytest.approx(100 * step.value, rel=3e-6)
    assert (step.weights * np.exp(step.estimates[1] / step.p[1])).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (FiniteClass.gaussian([[0, 1]]), {}, "finitely many outcomes"),
        (LinearClass.bandit(2), {}, "Exploration by optimisation"),
        (COINS, {"eta": 0.0}, "eta is 0"),
        (COINS, {"weights": [1, 0, 0]}, 'decision "b"'),
        (FiniteClass.bernoulli(np.random.default_rng(0).random((2, 400))), {}, "the limit"),
    ],
)
def test_bad_input_is_refused(models, options, message):
    with pytest.raises(InputError, match=message):
        exploration_by_optimization(models, **{"eta": 0.1} | options)


def test_a_bracket_that_cannot_close_raises_and_still_holds():
    with pytest.raises(AccuracyError) as caught:
        exploration_by_optimization(COINS, 0.1, tolerance=1e-18)
    closed = exploration_by_optimization(COINS, 0.1)
    assert caught.value.result.lower <= closed.upper
    assert caught.value.result.upper >= closed.lower
