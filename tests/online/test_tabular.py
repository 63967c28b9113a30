import itertools
import pickle

import numpy as np
import pytest

from decopt import InputError, MDPClass, Randomized, TabularMDP, policy_cover, score
from decopt.online import (
    E2D,
    UCB,
    EpisodeCounts,
    ExponentialWeights,
    TabularE2D,
    ThompsonSampling,
    simulate,
)

POLICIES = np.reshape(list(itertools.product(range(2), repeat=4)), (16, 2, 2))


def random_mdp(seed, **options):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet([0.5, 0.5], (2, 2))
    return TabularMDP(transitions, rng.random((2, 2)), [0.5, 0.5], horizon=2, **options)


def run(agent, mdp, episodes, seed=0):
    rng, choices = np.random.default_rng(seed), []
    for _ in range(episodes):
        choices.append(agent.act())
        agent.update(choices[-1], mdp.sample(choices[-1].policy, rng=rng))
    return choices


def uniform_regret(mdp):
    return mdp.optimal_value - np.mean([mdp.value(policy) for policy in POLICIES])


@pytest.mark.parametrize("stationary", [False, True])
def test_counts_converge(stationary):
    mdp, rng = random_mdp(0), np.random.default_rng(0)
    estimator = EpisodeCounts(mdp, stationary=stationary)
    for policy in POLICIES[rng.integers(16, size=800)]:
        estimator.update(policy, mdp.sample(policy, rng=rng))
    estimate = estimator.predict()
    assert estimate.rewards == pytest.approx(mdp.rewards, abs=0.13)
    assert estimate.transitions[0] == pytest.approx(mdp.transitions[0], abs=0.1)
    assert np.array_equal(*estimate.rewards) == stationary


@pytest.mark.parametrize("rule", ["paper", "tutorial"])
def test_it_learns_an_mdp(rule):
    mdp = random_mdp(1)
    late = run(TabularE2D(mdp.shape, rounds=200, rule=rule, rng=0), mdp, 200)[100:]
    assert (
        mdp.optimal_value - np.mean([mdp.value(c.policy) for c in late]) < uniform_regret(mdp) / 3
    )
    assert (late[-1].dec is None) == (rule == "tutorial")


def test_the_certified_step_bounds_what_its_policies_score():
    mdp = random_mdp(2)
    choice = run(TabularE2D(mdp, rounds=10**6, rng=0), mdp, 5)[-1]
    rivals = MDPClass([choice.reference, *map(random_mdp, range(4))])
    cover = policy_cover(choice.reference, choice.gamma, span=2)
    assert cover.p.tolist() == choice.p.tolist()
    assert score(rivals, choice.gamma, cover, reference=0).upper <= choice.dec < 1


def test_it_resumes_exactly_and_a_bad_episode_changes_nothing():
    mdp, agent = random_mdp(3), TabularE2D((2, 2, 2), rng=0)
    choice = run(agent, mdp, 5)[-1]
    states, actions, rewards = mdp.sample(choice.policy, rng=0)
    saved = pickle.dumps(agent)
    for outcome, message in [
        ((states, 1 - actions, rewards), "takes another"),
        ((states, actions, rewards + 2), "wider reward_range"),
        ((states + 2, actions, rewards), "each state"),
        (1.0, "give an episode"),
    ]:
        with pytest.raises(InputError, match=message):
            agent.update(choice, outcome)
    for ours, theirs in zip(run(agent, mdp, 5), run(pickle.loads(saved), mdp, 5), strict=True):
        assert (ours.p.tolist(), ours.decision) == (theirs.p.tolist(), theirs.decision)


def test_the_range_of_rewards_is_read_from_a_given_mdp():
    mdp = TabularMDP([[[1], [1]]], [[-5.0, -1.0]], [1], horizon=2)
    assert TabularE2D(mdp).estimator.reward_range == (-5, 1)
    assert simulate(mdp, {"E2D": TabularE2D}, 60, 1, rng=0).regret[0, -1] < 60 * 4 / 3


@pytest.mark.parametrize(
    ("models", "options"),
    [((2, 2), {}), ((2, 0, 2), {}), ((10, 10**6, 2), {}), ((2, 2, 2), {"reward_range": (1, 0)})],
)
def test_bad_sizes_are_refused(models, options):
    with pytest.raises(InputError):
        TabularE2D(models, **options)


@pytest.mark.parametrize("options", [{}, {"policies": POLICIES}, {"max_policies": 0}])
def test_e2d_learns_a_class_of_mdps(options):
    models = MDPClass(map(random_mdp, range(3)), **options)
    agent = E2D(models, rounds=200, rng=0)
    choices = run(agent, models.mdps[1], 40)
    assert isinstance(choices[0].reference, Randomized)
    assert models.mdps[1].value(choices[-1].policy) == pytest.approx(models.mdps[1].optimal_value)
    assert agent.estimator.weights.argmax() == 1


def test_each_step_on_a_class_of_mdps_holds_for_every_member():
    models = MDPClass(map(random_mdp, range(3)), policies=POLICIES)
    values = np.array([[mdp.value(policy) for policy in POLICIES] for mdp in models.mdps])
    estimator = ExponentialWeights(models, loss="square", divergence="squared")
    for choice in run(E2D(models, estimator=estimator, rng=0), models.mdps[0], 20):
        errors = (values - choice.reference.weights @ values) ** 2
        payoff = values.max(axis=1, keepdims=True) - values - choice.gamma * errors
        assert (payoff @ choice.p - choice.penalties).max() == pytest.approx(choice.dec, abs=1e-9)


def test_simulate_plays_every_kind_of_agent_on_a_class_of_mdps():
    models = MDPClass(map(random_mdp, range(3)))
    agents = {"E2D": E2D, "tabular": TabularE2D, "Thompson": ThompsonSampling, "UCB": UCB}
    regret = simulate(models, agents, 60, 1, truth=1, rng=0).regret[:, -1]
    assert (regret >= -1e-9).all()
    assert (regret < 60 * uniform_regret(models.mdps[1])).all()
