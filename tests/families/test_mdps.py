import math

import numpy as np
import pytest

from decopt import InputError
from decopt.families.mdps import combination_lock, low_rank, random_low_rank, river_swim, tree
from tests.oracles.mdp import every_policy


@pytest.mark.parametrize("gamma", [1e3, 1e6])
@pytest.mark.parametrize("size", [(0, 2, 1), (1, 1, 3), (2, 2, 2), (3, 2, 3)])
def test_the_tree_is_a_class_of_needles(size, gamma):
    family, count = tree(*size, gamma), 2 ** size[0] * size[1] * size[2]
    lift = (count - 1) / (2 * gamma)
    distance = sum((math.sqrt(0.5 + way) - math.sqrt(0.5)) ** 2 for way in (lift, -lift))
    value = family.solve().value
    assert value == pytest.approx(lift * (1 - 1 / count) - gamma * distance / count, rel=1e-5)
    assert value == pytest.approx(family.value, rel=0.01)
    assert all(mdp.total_range == (0, 1) for mdp in family.models.mdps)


@pytest.mark.parametrize(
    ("larger", "factor"),
    [((3, 2, 3, 1e4), 2), ((2, 4, 3, 1e4), 2), ((2, 2, 6, 1e4), 2), ((2, 2, 3, 2e4), 0.5)],
)
def test_the_trees_dec_grows_as_steps_states_and_actions_over_gamma(larger, factor):
    growth = tree(*larger).solve().value / tree(2, 2, 3, 1e4).solve().value
    assert growth == pytest.approx(factor, rel=0.05)


@pytest.mark.parametrize("gamma", [4, 30, 1e5])
@pytest.mark.parametrize("size", [(2, 2, 2), (3, 7, 9), (5, 30, 20)])
def test_the_low_rank_dec_depends_on_the_rank_alone(size, gamma):
    family = low_rank(*size, gamma)
    result = family.solve()
    assert result.value == pytest.approx(family.value, rel=1e-6)
    # One set of features serves every member, so even side by side their tables have that rank.
    tables = [mdp.transitions[0].reshape(-1, size[1]) for mdp in family.models.mdps]
    assert np.linalg.matrix_rank(np.hstack(tables)) == size[0]


def test_a_random_low_rank_mdp_has_its_rank_with_the_rewards_included():
    mdp = random_low_rank(3, 8, 3, 3, rng=0)
    for moves, rewards in zip(mdp.transitions, mdp.rewards, strict=True):
        assert np.linalg.matrix_rank(np.dstack([moves, rewards]).reshape(24, 9)) == 3
    assert mdp.total_range == (0, 1)


def test_river_swim_pays_only_with_time_to_cross():
    assert river_swim(6, 5).optimal_value == pytest.approx(5 * 0.005)
    assert river_swim(6, 6).value(np.ones(6, int)) == pytest.approx(0.6 * 0.35**4)
    assert river_swim(2, 2).optimal_value == pytest.approx(0.6 + 0.4 * 0.005)


def test_only_the_code_opens_the_lock():
    lock = combination_lock(3, code=[1, 0, 1])
    for policy in every_policy(3, 2, 2):
        assert lock.value(policy) == (policy[:, 0].tolist() == [1, 0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tree(2, 2, 2, 10), "at least 15"),
        (lambda: tree(12, 2, 2, 1e9), "too large"),
        (lambda: low_rank(4, 10, 3, 100), "actions is 3"),
        (lambda: random_low_rank(2, 3, 2, 4), "rank is 4"),
        (lambda: river_swim(1), "states is 1"),
        (lambda: combination_lock(3, code=[0, 1]), "code has 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
