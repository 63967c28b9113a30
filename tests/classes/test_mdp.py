import pickle
from collections import Counter
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from decopt import InputError
from decopt.classes.mdp.tabular import TabularMDP
from tests.oracles.mdp import every_policy, mean_total, occupancies, random_tables, trajectories


def tables(seed=0, shape=(3, 2, 2), sparse=False):
    return random_tables(np.random.default_rng(seed), *shape, sparse)


@pytest.mark.parametrize("seed", range(6))
def test_planning_and_evaluation_match_a_list_of_every_trajectory(seed):
    given = tables(seed, sparse=seed % 2)
    mdp, policies = TabularMDP(*given), every_policy(3, 2, 2)
    laws = [trajectories(given, policy) for policy in policies]
    values = [float(mean_total(law)) for law in laws]
    assert [mdp.value(policy) for policy in policies] == pytest.approx(values)
    assert mdp.optimal_value == pytest.approx(max(values))
    assert mdp.value(mdp.optimal_policy) == pytest.approx(max(values))
    totals = [sum(step[2] for step in path) for law in laws for path in law]
    assert mdp.total_range == (min(totals), max(totals))
    visits = occupancies(mdp, policies)
    assert mdp.occupancy(policies[37]) == pytest.approx(visits[37])
    assert (mdp.reachable == visits.any(axis=(0, 3))).all()


@pytest.mark.parametrize("noise", ["bernoulli", "fixed"])
def test_episodes_follow_the_law_when_rewards_depend_on_the_next_state(noise):
    transitions, _, initial = tables(1, (2, 2, 2))
    rng = np.random.default_rng(0)
    given, policy = (transitions, rng.random((2, 2, 2, 2)), initial), np.array([[0, 1], [1, 1]])
    mdp, law = TabularMDP(*given, noise=noise), trajectories(given, policy, noise)
    seen = Counter(tuple(zip(*mdp.sample(policy, rng=rng), strict=True)) for _ in range(4000))
    assert seen.keys() <= law.keys()
    assert max(abs(seen[path] / 4000 - chance) for path, chance in law.items()) < 0.03
    assert mdp.value(policy) == pytest.approx(float(mean_total(law)))


def test_a_stationary_mdp_equals_its_repeated_tables_and_pickles_one_step():
    transitions, rewards, initial = tables(shape=(1, 30, 3))
    once = TabularMDP(transitions[0], rewards[0], initial, horizon=200)
    repeated = TabularMDP(transitions.repeat(200, 0), rewards.repeat(200, 0), initial)
    saved = pickle.dumps(once)
    assert len(saved) < 2 * transitions.nbytes
    assert pickle.loads(saved).optimal_value == pytest.approx(repeated.optimal_value)
    assert not pickle.loads(saved).initial.flags.writeable
    assert not any(part.flags.writeable for part in pickle.loads(saved).payouts)
    assert once.value(np.ones(30, int)) == pytest.approx(repeated.value(np.ones((200, 30), int)))


def test_the_callers_arrays_are_neither_changed_nor_shared():
    given = tables()
    mdp, value = TabularMDP(*given), TabularMDP(*tables()).optimal_value
    for array, original in zip(given, tables(), strict=True):
        assert (array == original).all()
        array[...] = 0
    assert mdp.optimal_value == value


def test_rewards_outside_the_unit_interval_are_fixed():
    transitions, rewards, initial = tables()
    assert TabularMDP(transitions, rewards, initial).noise == "bernoulli"
    assert "fixed" in repr(TabularMDP(transitions, rewards - 1, initial))
    with pytest.raises(InputError, match=r"rewards\[0, 0, 0\].*noise=\"fixed\""):
        TabularMDP(transitions, rewards - 1, initial, noise="bernoulli")


UNIFORM, ZERO, START = np.full((3, 2, 3), 1 / 3, dtype=np.float32), np.zeros((3, 2)), [1, 0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"transitions": UNIFORM.transpose(1, 0, 2)},
            r"\(states, actions, next states\).*transpose\(1, 0, 2\)",
        ),
        ({"transitions": UNIFORM.transpose(0, 2, 1)}, r"transpose\(0, 2, 1\)"),
        ({"transitions": UNIFORM * 2}, r"transitions\[0, 0\] sums to 2"),
        ({"transitions": UNIFORM * [3.6, -0.6, 0]}, r"transitions\[0, 0, 1\] is -0.2"),
        ({"transitions": UNIFORM[None]}, "horizon is 4, but transitions has 1 steps"),
        ({"transitions": [[[1, 0], [1]]]}, r"transitions\[0\]\[1\] has shape"),
        ({"rewards": ZERO.T}, r"rewards has shape \(2, 3\).*\(3, 2\)"),
        ({"rewards": ZERO + np.nan}, r"rewards\[0, 0\] is nan"),
        ({"initial": [1, 0]}, "initial has 2 entries"),
        ({"initial": 0}, "initial is 0"),
        ({"horizon": None}, "Give horizon="),
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 10**9}, "horizon is 1000000000"),
        ({"noise": "gaussian"}, "noise is 'gaussian'"),
    ],
)
def test_bad_tables_are_named(change, message):
    good = {"transitions": UNIFORM, "rewards": ZERO, "initial": START, "horizon": 4}
    TabularMDP(**good)
    with pytest.raises(InputError, match=message):
        TabularMDP(**(good | change))


@pytest.mark.parametrize("policy", [[0, 0], [0, 0, 2], [0, 0.5, 0], np.zeros((3, 4)), None])
def test_bad_policies_are_refused(policy):
    with pytest.raises(InputError, match="policy"):
        TabularMDP(UNIFORM, ZERO, START, horizon=4).value(policy)


def test_a_terminal_state_absorbs():
    assert TabularMDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), 20).optimal_value == -13


def test_a_next_state_listed_twice_adds_up():
    mdp = TabularMDP.from_gymnasium("FrozenLake-v1", 100)
    assert mdp.optimal_value == pytest.approx(0.7441902878, abs=1e-10)
    assert mdp.shape == (100, 16, 4)
    assert mdp.total_range == (0, 1)


def test_one_transition_can_pay_two_rewards():
    mdp = TabularMDP.from_gymnasium(gymnasium.make("CliffWalking-v1", is_slippery=True), 1)
    right, rng = np.ones(48, int), np.random.default_rng(0)
    assert {mdp.sample(right, rng=rng).rewards[0] for _ in range(60)} == {-1, -100}
    assert mdp.value(right) == pytest.approx(-34)


def test_a_state_that_only_sometimes_ends_the_episode_does_not_absorb():
    env = SimpleNamespace(P={0: {0: [(0.5, 0, 1.0, False), (0.5, 0, 3.0, True)]}})
    mdp = TabularMDP.from_gymnasium(env, 3, initial=[1])
    assert mdp.state_names == ("0", "terminated")
    assert mdp.optimal_value == 2 + 1 + 0.5


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "no transition table"),
        ("NoSuchLake-v1", "cannot make"),
        ("json:Lake-v1", "registered name"),
        (SimpleNamespace(P={0: {0: [(1.0, 0, 0.0, False)]}}), "Give initial="),
        (SimpleNamespace(P={0: {0: [(1.0, 0)]}}), "cannot be read"),
        (SimpleNamespace(P=[[[(1.0, 4, 0, False)]]], initial_state_distrib=[1]), "next state"),
    ],
)
def test_environments_that_cannot_be_read(env, message):
    with pytest.raises(InputError, match=message):
        TabularMDP.from_gymnasium(env, 3)
