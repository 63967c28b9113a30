"""The agents behind the upper ends have the regret that is claimed for them."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from decopt import FiniteClass, InputError, minimax_regret, online, verify
from decopt.core.deadline import Deadline
from decopt.risk.controller import controller_bounds
from decopt.risk.elimination import Elimination, elimination_bound
from decopt.risk.rivals import Divergences

MEANS = np.array([[0.8, 0.3], [0.4, 0.7]])
COINS = FiniteClass.bernoulli(MEANS)
#: The second model is better, but the first one's best decision cannot show it.
HIDDEN = FiniteClass([[0.5, 0.02], [0.5, 0.98]], noise="bernoulli", rewards=[[1, 0], [0.5, 0.9]])


def regret_of_a_run(agent, models, truth, rounds, rng):
    total = 0.0
    for _ in range(rounds):
        choice = agent.act()
        agent.update(choice, models.sample(truth, choice.decision, rng=rng))
        total += models.gaps[truth, choice.decision]
    return total


def exact_regrets(agent, rounds):
    """Sum over every history of an agent on COINS whose updates are not random."""
    regrets = np.zeros(2)
    for decision, chance in enumerate(deepcopy(agent).act().p if rounds else ()):
        for outcome in (0, 1) if chance else ():
            later = deepcopy(agent)
            later.update(replace(later.act(), decision=decision), outcome)
            following = COINS.gaps[:, decision] + exact_regrets(later, rounds - 1)
            regrets += chance * np.abs(1 - outcome - MEANS[:, decision]) * following
    return regrets


@pytest.mark.parametrize("models", [COINS, FiniteClass.gaussian(MEANS, 0.4)], ids=["coins", "bins"])
def test_a_controllers_worst_regret_is_its_bound(models):
    rng, guarantee = np.random.default_rng(0), next(controller_bounds(models, 5, Deadline()))
    runs = [
        regret_of_a_run(guarantee.kind(models, rng=rng, **guarantee.options), models, truth, 5, rng)
        for truth in (0, 1)
        for _ in range(250)
    ]
    # Its start evens out the two models' regrets.
    assert np.mean(runs) == pytest.approx(guarantee.upper, abs=3 * np.std(runs) / 500**0.5)


def test_a_controller_that_plays_in_batches_has_its_bound_too(monkeypatch):
    monkeypatch.setattr("decopt.risk.controller._batch", lambda chances, rounds: 3)
    result = minimax_regret(COINS, 9, method=["bayes", "controller"], ratio=1.8, time_limit=1e4)
    assert result.guarantee.options["batch"] == 3
    assert verify(result)
    assert not verify(replace(result, upper=0.999 * result.upper, value=0.999 * result.upper))
    rng, guarantee = np.random.default_rng(0), next(controller_bounds(COINS, 9, Deadline()))
    runs = [
        regret_of_a_run(guarantee.kind(COINS, rng=rng, **guarantee.options), COINS, truth, 9, rng)
        for truth in (0, 1)
        for _ in range(200)
    ]
    assert guarantee.upper > 1.1 * result.lower
    assert np.mean(runs) == pytest.approx(guarantee.upper, abs=3 * np.std(runs) / 400**0.5)


def test_following_the_likeliest_model_stays_within_its_bound():
    guarantee = elimination_bound(COINS, Divergences(COINS), 10**6, Deadline())
    assert guarantee.options["threshold"] == 0
    affinity = (0.8 * 0.4) ** 0.5 + (0.2 * 0.6) ** 0.5, 2 * (0.3 * 0.7) ** 0.5
    assert guarantee.upper == pytest.approx(max(0.3 / (1 - affinity[0]), 0.5 / (1 - affinity[1])))
    assert 0 < exact_regrets(Elimination(COINS, **guarantee.options), 6).max() < guarantee.upper


def test_elimination_tests_a_rival_that_its_leader_would_hide():
    guarantee = elimination_bound(HIDDEN, Divergences(HIDDEN), 400, Deadline())
    rng = np.random.default_rng(0)
    for truth in (0, 1):
        agent = Elimination(HIDDEN, **guarantee.options)
        assert regret_of_a_run(agent, HIDDEN, truth, 400, rng) <= guarantee.upper < 0.2 * 400
    careless = Elimination(HIDDEN, threshold=guarantee.options["threshold"])
    assert regret_of_a_run(careless, HIDDEN, 1, 400, rng) == pytest.approx(0.4 * 400)


@pytest.mark.parametrize("method", ["controller", "elimination", "E2D", "index", "split", "staged"])
def test_each_agent_saves_and_resumes(method, tmp_path):
    result = minimax_regret(COINS, 300, method=["bayes", method], ratio=1.1, time_limit=1e4)
    assert result.upper_method == method.replace("staged", "blind")
    agent = result.agent(rng=0)
    regret_of_a_run(agent, COINS, 0, 2, np.random.default_rng(0))
    agent.save(tmp_path / "agent.json")
    twins = agent, online.load(tmp_path / "agent.json", models=COINS)
    runs = [regret_of_a_run(each, COINS, 1, 40, np.random.default_rng(1)) for each in twins]
    assert runs[0] == runs[1]
    assert {agent.act(available=[not on, on]).decision for on in (True, False)} == {0, 1}
    with pytest.raises(InputError, match="0 or 1"):
        agent.update(agent.act(), 0.5)
