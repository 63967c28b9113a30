"""A parametric class whose functions take a context."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import decopt
from decopt import InputError, ParametricClass, online
from decopt.classes.parametric.batch import Batch
from decopt.online import E2D, UCB, Choice, ParticleFilter, SquareCB, ThompsonSampling, simulate
from decopt.online.estimators.sketch import KEPT

PRICES = np.arange(1.0, 5)
BOX = {"level": (0, 3), "slope": (0.2, 1.5)}


def demand(theta, customer):
    return expit(theta["level"] * customer["income"] - theta["slope"] * PRICES)


def revenue(theta, customer):
    return PRICES * demand(theta, customer)


def shop(function=demand, **options):
    options = {"noise": "bernoulli", "rewards": revenue, "decision_names": PRICES} | options
    return ParametricClass(function, BOX, contextual=True, **options)


def sales(count, seed=0):
    rng = np.random.default_rng(seed)
    incomes, offered = rng.uniform(0, 2, count), rng.integers(4, size=count)
    sold = rng.binomial(1, expit(1.5 * incomes - 0.7 * PRICES[offered]))
    return PRICES[offered], sold, pd.DataFrame({"income": incomes})


def test_the_dec_at_a_context_is_proved_and_has_its_closed_form():
    def arms(theta, scale):
        means = np.zeros(2)
        means += scale * theta
        return means

    models = ParametricClass(arms, [(0, 1)] * 2, decision_names=range(2), contextual=True)
    result = decopt.dec(models, 10, reference=models.at([0.3, 0.25]), context=2)
    assert result.proved
    assert result.lower - 1e-12 <= 1 / 40 <= result.upper <= 1.002 / 40
    assert models.given(2).at([0.3, 0.25]).means.tolist() == [0.6, 0.5]


@pytest.mark.parametrize(
    "call",
    [
        lambda models: decopt.dec(models, 10),
        lambda models: decopt.dec(models, 10, reference=models.at([1, 1])),
        lambda models: decopt.regret_lower_bound(models, 100),
        lambda models: models.members([[1, 1]]),
        lambda models: E2D(models).act(),
        lambda models: ThompsonSampling(models).fit(["1.0"], [1]),
        lambda models: simulate(models, {"E2D": E2D}, 5, runs=1),
    ],
)
def test_a_call_without_a_context_says_so(call):
    with pytest.raises(InputError, match="no context was given"):
        call(shop())


def test_bad_input_names_its_cause_and_changes_nothing():
    with pytest.raises(InputError, match="decision_names is needed"):
        shop(decision_names=None)
    agent = E2D(shop(), rng=0)
    for context, cause in [({"age": 3}, "KeyError"), ({"income": math.nan}, "income")]:
        with pytest.raises(InputError, match=cause):
            agent.act(context)
        with pytest.raises(InputError, match="row 1"):
            agent.fit(["1.0", "2.0"], [1, 0], [{"income": 1}, context])
    assert np.array_equal(agent.act({"income": 1}).p, E2D(shop()).act({"income": 1}).p)


@pytest.mark.parametrize(
    "function",
    [
        lambda theta, x: np.clip(theta @ x, 0, 0.5),
        lambda theta, x: (x.T * theta).sum(axis=-1) / theta.sum(),
        lambda theta, x: np.where(np.dot(x.T, theta) > 1, theta[0], theta[1:][0]),
        lambda theta, x: np.stack([theta[0], 1.0, x[0, 0] ** theta[1]]),
    ],
)
def test_a_batch_gives_what_one_theta_at_a_time_does(function):
    points, x = np.random.default_rng(0).random((2, 2, 3))
    alone = [function(theta, x) for theta in points.T]
    assert pytest.approx(np.array(alone)) == function(Batch(points), x).values.T


def test_a_function_that_takes_no_batch_is_run_one_theta_at_a_time():
    def branching(theta, customer):
        return demand(theta, customer) if theta["level"] > 1 else np.full(4, 0.5)

    table = ParticleFilter(shop(branching), particles=40).table_at({"income": 1})
    assert 0 < (table.distributions.observed_means() == 0.5).mean() < 1


def test_the_posterior_matches_a_grid_after_most_rounds_are_dropped():
    offered, sold, customers = sales(700)
    agent = ThompsonSampling(shop())
    agent.fit(offered, sold, customers)
    level, slope = np.mgrid[0.8:2.2:50j, 0.4:1:50j].reshape(2, -1, 1)
    chances = expit(level * customers.income.to_numpy() - slope * offered)
    logs = np.log(np.where(sold, chances, 1 - chances)).sum(axis=1)
    weights, means = np.exp(logs - logs.max()), expit(2 * level - slope * PRICES)
    mean = np.average(means, 0, weights)
    deviation = np.average((means - mean) ** 2, 0, weights) ** 0.5
    assert (abs(agent.estimator.predict({"income": 2}) - mean) < 0.3 * deviation).all()
    ours = agent.estimator.table_at({"income": 2}).means
    spread = (agent.estimator.weights @ (ours / PRICES - mean) ** 2) ** 0.5
    assert spread == pytest.approx(deviation, rel=0.25)
    assert len(agent.estimator.state()["sketch"]["rounds"]) == KEPT


@pytest.mark.parametrize("kind", [E2D, ThompsonSampling])
def test_a_saved_agent_carries_on_alike(kind, tmp_path):
    agent = kind(models := shop(), rng=0)
    agent.fit(*sales(10))
    record = json.dumps(agent.act(pd.Series({"income": 1.0})).to_dict())
    agent.save(tmp_path / "agent.json")
    twin = online.load(tmp_path / "agent.json", models=models)
    for each in (agent, twin):
        each.update(Choice.from_dict(json.loads(record)), 1)
        each.fit(*sales(20, 1))
    assert np.array_equal(agent.act({"income": 2}).p, twin.act({"income": 2}).p)


def test_simulate_measures_regret_against_each_contexts_best():
    models = ParametricClass(
        lambda theta, side: 0.5 + theta * [side, -side],
        (-0.4, 0.4),
        noise="bernoulli",
        decision_names=["left", "right"],
        contextual=True,
    )
    agents = {"E2D": E2D, "TS": ThompsonSampling, "SquareCB": SquareCB, "blind": UCB}
    found = simulate(models, agents, 80, runs=1, truth=models.at(0.4), contexts=[-1, 1], rng=0)
    assert found.totals[:3].max() < 12 < 20 < found.totals[3, 0]
