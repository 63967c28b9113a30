import dataclasses
import math

import numpy as np
import pytest
from scipy.stats import norm

from decopt import FiniteClass, InputError, LinearClass, information_ratio
from decopt.online import UCB, InformationDirectedSampling, LinUCB, ThompsonSampling, simulate

MEANS = np.random.default_rng(0).random((6, 3))
MODELS = FiniteClass.bernoulli(MEANS)


def tell(agent, decision, outcome, *context):
    agent.update(dataclasses.replace(agent.act(*context), decision=decision), outcome)


def test_ucb_plays_its_index():
    agent, rng = UCB(MODELS, rng=0), np.random.default_rng(0)
    history = [[], [], []]
    for t in range(1, 60):
        choice = agent.act()
        index = [
            np.mean(seen) + math.sqrt(math.log(t) / (2 * len(seen))) if seen else math.inf
            for seen in history
        ]
        assert index[choice.decision] == pytest.approx(max(index))
        history[choice.decision].append(MODELS.sample(0, choice.decision, rng=rng))
        agent.update(choice, history[choice.decision][-1])


def test_ucb_averages_rewards_and_not_outcome_indices():
    models = FiniteClass.categorical([[[1, 0], [0, 1]]], [1.0, 0.0])
    assert simulate(models, {"UCB": UCB}, 100, 1, rng=0).regret[0, -1] < 10


def test_linucb_plays_its_index():
    agent, rng = LinUCB(4, alpha=2.0, ridge=3.0), np.random.default_rng(0)
    gram, moment = np.diag([3, 3, 1e-9]), np.zeros(3)  # The level has no penalty.
    for table in rng.normal(size=(30, 4, 2)):
        rows, inverse = np.column_stack([table, np.ones(4)]), np.linalg.inv(gram[:2, :2])
        index = rows @ np.linalg.solve(gram, moment) + 2 * np.sqrt(
            np.diag(table @ inverse @ table.T)
        )
        choice = agent.act(table)
        assert choice.decision == index.argmax()
        row, reward = rows[choice.decision], rng.normal()
        agent.update(choice, reward)
        gram, moment = gram + np.outer(row, row), moment + reward * row


def test_thompson_sampling_matches_the_chance_of_being_best():
    agent = ThompsonSampling(MODELS)
    tell(agent, 1, 1)
    posterior = MEANS[:, 1] / MEANS[:, 1].sum()
    expected = [posterior[MEANS.argmax(axis=1) == decision].sum() for decision in range(3)]
    assert agent.act().p == pytest.approx(expected)


@pytest.mark.parametrize("arms", [2, 6, 30])
def test_gaussian_thompson_sampling_matches_draws_from_its_posterior(arms):
    rng, agent = np.random.default_rng(0), ThompsonSampling(arms, rng=0)
    decisions = rng.choice(arms, 300, p=rng.dirichlet(np.ones(arms)))
    agent.fit(decisions, rng.normal(decisions / arms / 2))
    means, deviations = agent.estimator.posterior()
    draws = rng.normal(means, agent.estimator.sigma * deviations, (100_000, arms))
    shares = np.bincount(draws.argmax(axis=1), minlength=arms) / len(draws)
    p = np.mean([agent.act().p for _ in range(1 if arms < 30 else 200)], axis=0)
    assert p == pytest.approx(shares, abs=0.006 if arms < 30 else 0.02)


@pytest.mark.parametrize("models", [2, LinearClass([[1, 0.1], [0.1, 1]])])
def test_thompson_sampling_logs_the_chance_that_it_used(models):
    agent = ThompsonSampling(models, sigma=1.0, rng=0)
    agent.fit([0, 1] * 50, [0.5, 0.0] * 50)
    posterior = agent.estimator.posterior()
    chance = norm.cdf(np.diff(posterior.means)[0] / posterior.deviations(0)[1])
    logged = np.array([agent.act().p[1] for _ in range(1000)])
    assert logged.min() > 0  # So the mean of decision / probability is 1.
    assert logged.mean() == pytest.approx(chance, rel=0.01 if models == 2 else 0.15)
    with pytest.raises(InputError, match="prior"):
        ThompsonSampling(2, prior=[0.5, 0.5])


@pytest.mark.parametrize("kind", [ThompsonSampling, InformationDirectedSampling])
def test_unavailable_decisions_are_as_if_the_class_had_none(kind):
    smaller = kind(FiniteClass.bernoulli(MEANS[:, 1:])).act().p
    assert kind(MODELS).act(available=["1", "2"]).p == pytest.approx([0, *smaller])


@pytest.mark.parametrize("gain", ["variance", "mutual"])
def test_information_directed_sampling_attains_the_least_ratio(gain):
    agent = InformationDirectedSampling(MODELS, gain=gain)
    tell(agent, 2, 0)
    best = information_ratio(MODELS, (1 - MEANS[:, 2]) / (1 - MEANS[:, 2]).sum(), gain=gain)
    p = agent.act().p
    assert (p @ best.regrets) ** 2 / (p @ best.gains) == pytest.approx(best.value)


def test_information_directed_sampling_survives_a_certain_posterior():
    models = FiniteClass.bernoulli([[0.999, 0.001], [0.001, 0.999]])
    assert simulate(models, {"IDS": InformationDirectedSampling}, 200, 2, rng=0).regret.max() < 3
