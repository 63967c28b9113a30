import numpy as np
import pytest
from scipy.stats import norm

from decopt import (
    FiniteClass,
    InputError,
    LinearClass,
    ParametricClass,
    PolytopeClass,
    families,
    regret_lower_bound,
    verify,
)
from decopt.core.experiment import Loss
from decopt.risk.subfamily import subfamily

FEATURES = np.array([[1.0, 0], [0, 1], [-1, -1]])
TILT = ParametricClass(lambda theta: 0.5 + theta * [1, -1], [(-0.3, 0.4)], noise="bernoulli")


def test_the_members_belong_to_their_classes():
    ball = subfamily(LinearClass(FEATURES, radius=0.05), 100, None).table.means
    assert np.linalg.norm(ball[:, :2], axis=1).max() <= 0.05
    assert ball.sum(axis=1) == pytest.approx(0, abs=1e-15)
    box = subfamily(PolytopeClass.box(0, [0.1, 0.1, 0.05]), 100, 2.0).table
    assert (box.means >= 0).all()
    assert (box.means <= [0.1, 0.1, 0.05]).all()
    assert box.noise.sigma == 2
    hull = subfamily(FiniteClass.bernoulli([[0.2, 0.6], [0.6, 0.2]]).convex_hull(), 100, None).table
    assert hull.means.sum(axis=1) == pytest.approx(0.8)
    assert hull.distributions.outcome_probabilities()[..., 1] == pytest.approx(hull.means)


@pytest.mark.parametrize(
    ("models", "rate"),
    [
        (TILT, 1 / 2),
        (LinearClass(FEATURES), 1 / 2),
        (families.label_efficient(), 2 / 3),
        (families.blind_pennies(), 1),
    ],
)
def test_the_bound_has_the_rate_of_the_class(models, rate):
    short, long = (
        regret_lower_bound(models, rounds, method="staged") for rounds in (1000, 100_000)
    )
    assert np.log(long.value / short.value) / np.log(100) == pytest.approx(rate, abs=0.03)
    assert "holds for the whole class" in long.notes[-1]
    assert verify(long)


def test_two_opposite_coins_stay_below_their_minimax_regret():
    # Each round shows one toss of the same coin, so following the leader is optimal. It loses
    # 2 tilt Phi(-2 tilt sqrt(t)) in round t, which adds up to less than 0.27 sqrt(T) at any tilt.
    bound = regret_lower_bound(TILT, 400)
    assert 0.15 * 20 < bound.value < 0.27 * 20 < bound.upper


def test_the_hardest_pair_of_two_arms_is_at_the_known_gap():
    # The worst simple regret of two arms is 0.170 * 2 sigma / sqrt(T), at a gap of 1.5 / sqrt(T).
    arms = ParametricClass(lambda theta: theta, [(0, 1), (0, 1)], noise="gaussian")
    table, _, _, points, _ = subfamily(arms, 10**6, None, Loss("simple"))
    assert (table.means == points).all()
    apart = np.abs(points[:, None] - points).max(axis=2)
    sums = (table.gaps[:, None] + table.gaps).min(axis=2)
    assert 0.33 < (sums * norm.sf(1000 * apart / 2) / 2).max() * 1000 * 2 < 0.3401


def test_a_graph_is_bounded_from_one_reference():
    every, own = (LinearClass.from_graph(graph) for graph in (np.ones((4, 4)), np.eye(4)))
    bounds = [regret_lower_bound(models, 400, sigma=2) for models in (every, own)]
    assert 0 < bounds[0].value < bounds[1].value
    bandit = regret_lower_bound(LinearClass.bandit(4), 400, method="change-of-measure", sigma=2)
    assert bounds[1].value == pytest.approx(bandit.value, rel=0.02)
    assert all(map(verify, bounds))
    with pytest.raises(InputError, match="change-of-measure"):
        regret_lower_bound(own, 400, method="staged")


def test_options_that_do_not_apply_are_refused():
    with pytest.raises(InputError, match="sigma is for"):
        regret_lower_bound(TILT, 10, sigma=1)
    with pytest.raises(InputError, match="chooses its reference"):
        regret_lower_bound(TILT, 10, reference=TILT.at(0))
