"""Rewards that differ from outcomes, against games and regrets worked out apart."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import decopt
from decopt import FiniteClass, InputError, Mixture, Randomized, online
from tests.oracles.minimax_regret import minimax_regret

TOXICITY = np.array([[0.1, 0.2, 0.3], [0.15, 0.3, 0.5], [0.3, 0.5, 0.7]])
REWARDS = -np.abs(TOXICITY - 0.3)
COINS = np.stack([1 - TOXICITY, TOXICITY], axis=-1)
SYMBOLS = np.random.default_rng(0).dirichlet(np.ones(3), (3, 3))
CLASSES = {
    "coins": (FiniteClass(TOXICITY, noise="bernoulli", rewards=REWARDS), COINS, COINS[..., 1:]),
    "symbols": (FiniteClass(SYMBOLS, noise="categorical", rewards=REWARDS), SYMBOLS, SYMBOLS),
}
both = pytest.mark.parametrize("name", CLASSES)


def game_value(payoff):
    rows, columns = payoff.shape
    cost, bounds = [*[0] * columns, 1], [*[(0, 1)] * columns, (None, None)]
    constraints = np.c_[payoff, -np.ones(rows)], np.zeros(rows), [[*[1] * columns, 0]], [1]
    return linprog(cost, *constraints, bounds).fun


def payoff(name, mixtures, center, divergence, gamma):
    """The game whose rows are the given mixtures of members."""
    _, chances, seen = CLASSES[name]
    table = chances if divergence == "hellinger" else seen
    scale = np.sqrt if divergence == "hellinger" else np.asarray
    apart = scale(np.tensordot(mixtures, table, 1)) - scale(np.tensordot(center, table, 1))
    rewards = mixtures @ REWARDS
    return rewards.max(axis=1, keepdims=True) - rewards - gamma * (apart**2).sum(axis=-1)


@both
@pytest.mark.parametrize("divergence", ["squared", "hellinger"])
def test_gaps_come_from_rewards_and_divergences_from_outcomes(name, divergence):
    models, weights, members = CLASSES[name][0], np.array([0.2, 0.5, 0.3]), np.eye(3)
    games = [payoff(name, members, center, divergence, 2) for center in (weights, *members)]
    for reference, value in [
        (Mixture(weights), game_value(games[0])),
        (Randomized(weights), game_value(np.tensordot(weights, games[1:], 1))),
        (None, max(map(game_value, games[1:]))),
    ]:
        found = decopt.dec(models, 2, reference=reference, divergence=divergence)
        assert found.value == pytest.approx(value, abs=1e-9)


GRID = np.array([(a, b, 60 - a - b) for a in range(61) for b in range(61 - a)]) / 60


@both
@pytest.mark.parametrize("divergence", ["squared", "hellinger"])
def test_the_hull_is_just_above_a_grid_of_mixtures(name, divergence):
    weights = np.array([0.2, 0.5, 0.3])
    hull = CLASSES[name][0].convex_hull()
    found = decopt.dec(hull, 2, reference=Mixture(weights), divergence=divergence)
    assert -1e-9 <= found.upper - game_value(payoff(name, GRID, weights, divergence, 2)) < 2e-4


@both
def test_the_worst_mixture_is_just_above_a_grid(name):
    scores = [(each @ payoff(name, np.eye(3), each, "squared", 2)).min() for each in GRID]
    assert 0 <= decopt.mixture_dec(CLASSES[name][0], 2).upper - max(scores) < 2e-3


def test_outcomes_that_tell_nothing_leave_linear_regret():
    blind = FiniteClass([[0.5, 0.5]] * 2, noise="bernoulli", rewards=np.eye(2))
    assert decopt.mixture_dec(blind, 1e4).upper >= 0.5
    assert decopt.optimistic_bound(blind, 1e4, reference=0).value >= 1
    assert decopt.regret_upper_bound(blind, 1000, time_limit=0.1).value >= 500
    assert decopt.information_ratio(blind, [0.5, 0.5]).lower == np.inf


@both
def test_the_bounds_hold_the_minimax_regret(name):
    models, chances, _ = CLASSES[name]
    exact = minimax_regret(chances, models.gaps, 3)
    upper = decopt.regret_upper_bound(models, 3, time_limit=0.1)
    assert (
        0
        < decopt.regret_lower_bound(models, 3, method="change-of-measure").value
        <= exact
        <= upper.value
    )


def test_agents_find_the_target_dose_from_toxicity_alone():
    models = CLASSES["coins"][0]
    agents = (online.E2D, online.ThompsonSampling, online.InformationDirectedSampling)
    run = online.simulate(models, {agent.__name__: agent for agent in agents}, 300, 6, rng=0)
    assert (run.regret[:, -1] < 0.25 * 300 * models.gaps.mean()).all()
    for agent in (online.UCB, online.SquareCB, online.LinUCB):
        with pytest.raises(InputError, match="rewards="):
            agent(models)


def test_a_reference_of_outcomes_alone_has_no_rewards():
    models = CLASSES["coins"][0]
    assert decopt.dec(models, 2, reference=TOXICITY[1]).value == pytest.approx(
        decopt.dec(models, 2, reference=1).value
    )
    for call in (decopt.constrained_dec, decopt.structure.modulus_of_continuity):
        with pytest.raises(InputError, match="own mean rewards"):
            call(models, 0.1, reference=TOXICITY[1])


def test_labelled_rewards_are_matched_by_name(tmp_path):
    names = {"index": list("xyz"), "columns": list("abc")}
    means, rewards = pd.DataFrame(TOXICITY, **names), pd.DataFrame(REWARDS, **names)
    shuffled = rewards.iloc[[2, 0, 1], [1, 2, 0]]
    assert (FiniteClass(means, rewards=shuffled).means == REWARDS).all()
    means.to_csv(tmp_path / "means.csv", index_label="model")
    shuffled.to_csv(tmp_path / "rewards.csv", index_label="model")
    read = decopt.read_class(tmp_path / "means.csv", rewards=tmp_path / "rewards.csv")
    assert (read.means == REWARDS).all()
    with pytest.raises(InputError, match="Label both alike"):
        FiniteClass(means, rewards=rewards.rename(columns={"a": "d"}))
    with pytest.raises(InputError, match=r"here \(3, 3\)"):
        FiniteClass(means, rewards=REWARDS[:2])


def test_a_categorical_hull_is_simulated_by_its_members_outcomes():
    chances = [[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0, 1, 0]]]
    hull = FiniteClass.categorical(chances, payouts=[0, 1, 8]).convex_hull()
    rng = np.random.default_rng(0)
    world = hull.environment(Mixture([0.75, 0.25]), 1.0, rng)
    rewards = [hull.reward(0, world.play(0, None, rng)[0]) for _ in range(2000)]
    assert set(rewards) == {0, 8}
    assert np.mean(rewards) == pytest.approx(2, abs=0.3)
    with pytest.raises(InputError, match="Give truth as a Mixture"):
        hull.environment([2, 1], 1.0, rng)
