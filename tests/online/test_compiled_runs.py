"""The compiled runs make the decisions that the agents make."""

import copy

import numpy as np
import pytest

from decopt import FiniteClass
from decopt.noise import Binomial, Poisson
from decopt.online import E2D, InformationDirectedSampling, ThompsonSampling, simulate
from decopt.online.simulation.compiled import Loop, compiled_run

RNG = np.random.default_rng(0)
MEANS, PRIOR = RNG.uniform(0.2, 0.8, (12, 4)), RNG.dirichlet(np.ones(12))
CLASSES = {
    "bernoulli": FiniteClass.bernoulli(MEANS),
    "certain outcomes": FiniteClass.bernoulli(np.where(MEANS > 0.6, 1.0, MEANS)),
    "gaussian": FiniteClass.gaussian(MEANS, sigma=RNG.uniform(0.3, 0.6, (12, 4))),
    "exponential": FiniteClass(MEANS, noise="exponential"),
    "nearly noiseless": FiniteClass.gaussian(MEANS, sigma=0.02),
    "separate rewards": FiniteClass(MEANS, noise="bernoulli", rewards=MEANS * [1, 2, 3, 4]),
}
AGENTS = {"thompson": ThompsonSampling, "directed": InformationDirectedSampling}


def noise():
    return np.random.default_rng(99)


def by_hand(agent, models, truth, rounds, rng):
    regrets = np.empty((2, rounds))
    for at in range(rounds):
        choice = agent.act()
        regrets[:, at] = models.gaps[truth, choice.decision], models.gaps[truth] @ choice.p
        agent.update(choice, models.sample(truth, choice.decision, rng=rng))
    return regrets


@pytest.mark.parametrize("policy", AGENTS)
@pytest.mark.parametrize("name", CLASSES)
def test_a_run_is_the_agents_own(name, policy):
    models, loop = CLASSES[name], Loop.of(CLASSES[name])
    for truth in range(0, 12, 3):
        agent = AGENTS[policy](models, prior=PRIOR, rng=np.random.default_rng(truth))
        expected = by_hand(agent, models, truth, 150, noise())
        generators = map(np.random.default_rng, (truth, 99))
        found = loop.run(getattr(loop, policy), PRIOR, 1.0, models.model(truth), 150, *generators)
        np.testing.assert_allclose(found.regrets[:2], expected, atol=1e-9)


@pytest.mark.parametrize("policy", AGENTS)
def test_a_member_comes_back_from_below_the_least_weight(policy):
    models = FiniteClass.bernoulli([[1e-90, 1e-91], [0.9, 1.0]])
    loop, prior = Loop.of(models), np.array([0.5, 0.5])
    rewards = [1, 1, 1, 0, 1, 1, 1, 0, 0, 0]
    agent, expected = AGENTS[policy](models, rng=0), []
    for reward in rewards:
        choice = agent.act()
        expected.append(choice.p[0])
        agent.estimator.update(choice.decision, reward)  # The agent would leave the class.

    class Scripted:
        def random(self, rounds):
            return 0.9 - 0.9 * np.array(rewards, float)

    truth, play = models.model([0.25, 0.75]), getattr(loop, policy)
    found = loop.run(play, prior, 1.0, truth, 10, np.random.default_rng(0), Scripted())
    assert expected[3] < 1e-100
    assert expected[-1] == 1
    np.testing.assert_allclose(2 * found.regrets[1], expected, atol=1e-12)


@pytest.mark.parametrize(
    "models",
    [
        FiniteClass(3 * MEANS, noise=Binomial(3)),
        FiniteClass(9 * MEANS, noise=Poisson()),
        FiniteClass(RNG.dirichlet([9, 9, 9], (12, 4)), noise="categorical", rewards=MEANS),
    ],
)
def test_many_outcomes_have_the_agents_mean_regret(models):
    totals = simulate(models, {"own": ThompsonSampling}, 15, runs=300, truth=5, rng=0).totals[0]
    loop, prior, truth = Loop.of(models), np.full(12, 1 / 12), models.distributions.member(5)
    runs = [loop.run(loop.thompson, prior, 1.0, truth, 15, RNG, RNG) for _ in range(1500)]
    found = np.array([run.regrets[1].sum() for run in runs])
    assert found.mean() == pytest.approx(totals.mean(), abs=4 * totals.std() / 300**0.5)


def test_other_outcomes_have_no_loop():
    assert Loop.of(FiniteClass(MEANS)) is None
    assert Loop.of(FiniteClass(1e9 * MEANS, noise=Poisson())) is None


def test_an_impossible_outcome_ends_the_run():
    models = FiniteClass.bernoulli([[0.0, 0.0], [0.0, 0.0]])
    loop, truth = Loop.of(models), models.model([1.0, 1.0])
    assert loop.run(loop.thompson, np.array([0.5, 0.5]), 1.0, truth, 5, RNG, RNG) is None
    agent, rng = ThompsonSampling(models, rng=0), np.random.default_rng(1)
    assert compiled_run(agent, models.environment([1.0, 1.0], 1.0, RNG), 200, rng) is None
    assert rng.random() == np.random.default_rng(1).random()
    assert agent.rng.random() == ThompsonSampling(2, rng=0).rng.random()


@pytest.mark.parametrize("options", [{"rounds": 300}, {}, {"gamma": 30.0}])
@pytest.mark.parametrize("name", CLASSES)
def test_a_run_of_e2d_is_the_agents_own(name, options):
    models = CLASSES[name]
    for truth in (2, 7):
        agent, world = E2D(models, rng=truth, **options), models.environment(truth, 1.0, RNG)
        found = compiled_run(copy.deepcopy(agent, {id(models): models}), world, 300, noise())[0]
        np.testing.assert_array_equal(found, by_hand(agent, models, truth, 300, noise())[0])


def test_an_agent_with_other_settings_plays_for_itself():
    models, taught = CLASSES["bernoulli"], ThompsonSampling(CLASSES["bernoulli"])
    taught.estimator.update(0, 1)
    settings = [{"floor": 0.01}, {"discount": 0.9}, {"delta": 0.1}, {"gamma": float}]
    settings += [{"divergence": "kl"}, {"solver": "highs"}]
    agents = [E2D(models, **options) for options in settings]
    agents += [taught, InformationDirectedSampling(models, gain="mutual")]
    agents.append(ThompsonSampling(CLASSES["certain outcomes"]))
    for agent in agents:
        assert compiled_run(agent, models.environment(0, 1.0, RNG), 200, RNG) is None


def test_a_ruinous_decision_does_not_change_a_simulated_regret():
    classes = [FiniteClass.gaussian([[0, -0.3, -big], [-0.3, 0, -big]]) for big in (50, 1e22)]
    mild, ruinous = (simulate(it, {"E2D": E2D}, rounds=200, runs=2, rng=0) for it in classes)
    np.testing.assert_allclose(ruinous.regret, mild.regret)
