"""Values and lifts: their intervals cover the truth, and are narrow enough to use."""

import numpy as np
import pytest

from decopt import InputError
from decopt.pac import AllMapsOracle, ContextualBandit, PACLearner, run_learner

MEANS, CHANCES = np.array([[0.5, 0.7], [0.6, 0.5]]), [0.3, 0.7]
POLICIES = [[0, 0], [1, 1], [1, 0], [0, 1]]
VALUES = np.array([0.57, 0.56, 0.63, 0.5])


def covers(table, values):
    truths = {"value": values, "lift": values - values[0]}
    return all(
        ((table[f"{name}_lower"] <= it) & (it <= table[f"{name}_upper"])).all()
        for name, it in truths.items()
    )


@pytest.mark.parametrize("sigma", [None, 0.5])
@pytest.mark.parametrize("features", [None, np.eye(4).reshape(2, 2, 4)])
def test_intervals_cover_when_an_adaptive_run_stops(sigma, features):
    problem, covered = ContextualBandit(CHANCES, MEANS, POLICIES, features=features), 0
    for seed in range(4):
        learner = run_learner(PACLearner(problem, 0.03, 0.1, sigma=sigma), problem, rng=seed)
        covered += covers(table := learner.estimates(), VALUES)
        assert (table.value_upper - table.value_lower < 12 / learner.samples**0.5).all()
    assert covered == 4


def test_intervals_cover_on_a_confounded_log():
    problem, size = ContextualBandit(CHANCES, MEANS, POLICIES), 20_000
    for seed in range(8):
        rng = np.random.default_rng(seed)
        # The logger saw who was keen, which the contexts leave out, and mostly gave them action 1.
        contexts, keen = rng.choice(2, size, p=CHANCES), rng.choice([-1, 1], size)
        actions = rng.binomial(1, chance := 0.5 + 0.3 * keen)
        rewards = rng.binomial(1, MEANS[contexts, actions] + 0.25 * keen)
        learner = PACLearner(problem, 0.01, 0.01)
        learner.tell(None, contexts, actions, rewards, propensities=abs(1 - actions - chance))
        assert covers(table := learner.estimates(), VALUES)
        assert table.value_upper.iloc[1] < rewards[actions == 1].mean() - 0.05


def test_the_winner_among_all_maps_is_not_flattered():
    rng, size = np.random.default_rng(0), 4000
    learner = PACLearner(ContextualBandit(None, np.zeros((200, 2)), AllMapsOracle()), 0.01, 0.05)
    contexts, (actions, rewards) = rng.integers(200, size=size), rng.integers(2, size=(2, size))
    learner.tell(None, contexts, actions, rewards, propensities=0.5)
    table = learner.estimates()
    assert table.index.tolist() == ["always 0", "always 1", "by context"]
    assert table.value.iloc[2] > 0.57
    assert covers(table, np.full(3, 0.5))
    assert table.value_upper.iloc[0] - table.value_lower.iloc[0] < 0.15


def test_baselines_and_what_is_not_measured():
    problem = ContextualBandit(CHANCES, MEANS, POLICIES[:3], policy_names=[*"abc"])
    table = (learner := PACLearner(problem, 0.05, 0.05)).estimates()
    assert table.value.isna().all()
    assert table.loc["b"].dropna().tolist() == [0, 1, -1, 1]
    run_learner(learner, problem, rng=0)
    for baseline, name in [("c", "c"), ([1, 1], "b"), ([0, 1], "(baseline)")]:
        table = learner.estimates(baseline)
        assert table.attrs["baseline"] == name
        assert table.lift.tolist() == pytest.approx(table.value - table.value[name])
    with pytest.raises(InputError, match="baseline"):
        learner.estimates("d")
    lone = PACLearner(ContextualBandit(CHANCES, MEANS, POLICIES[:1]), 0.05, 0.05)
    assert lone.estimates().lift.tolist() == [0]
