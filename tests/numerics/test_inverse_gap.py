import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from decopt import InputError
from decopt.numerics.inverse_gap import RULES, inverse_gap_weighting, weigh_gaps


def bisected(scaled_gaps, floor):
    def weights(offset):
        return np.maximum(1 / (offset + scaled_gaps), floor)

    high = len(scaled_gaps) + 1
    return weights(brentq(lambda offset: weights(offset).sum() - 1, 0.5, high, xtol=1e-15))


@pytest.mark.parametrize("size", [1, 2, 7, 48, 49, 3000])
@pytest.mark.parametrize("gamma", [0, 1e-3, 1, 1e3, 1e12, 1e150])
@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_matches_a_root_finder(size, gamma, share):
    means = np.random.default_rng(size).normal(size=size).round(1)
    gaps, floor = means.max() - means, share / size
    for rule, factor in (("exact", 4), ("tutorial", 1)):
        p = inverse_gap_weighting(means, gamma, rule=rule, floor=floor)
        np.testing.assert_allclose(p, bisected(factor * gamma * gaps, floor), rtol=1e-11)
        assert p.min() >= floor
        assert p.sum() == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize("floor", [0.0, 0.08])
def test_exact_rule_minimises_the_dec(floor):
    means, gamma = np.array([0.9, 0.85, 0.5, 0.1, -0.4]), 6.0
    p = cp.Variable(5)
    worst = cp.max(means - means @ p + (cp.inv_pos(p) - 1) / (4 * gamma))
    cp.Problem(cp.Minimize(worst), [cp.sum(p) == 1, p >= floor]).solve(solver="CLARABEL")
    np.testing.assert_allclose(inverse_gap_weighting(means, gamma, floor=floor), p.value, atol=1e-5)


def test_squarecb_matches_vowpal_wabbit():
    p = inverse_gap_weighting([-0.289983, -0.435238, -0.460615], 20, rule="squarecb")
    np.testing.assert_allclose(p, [0.674713, 0.169345, 0.155942], atol=1e-6)


def test_squarecb_gives_the_rest_to_the_first_best():
    p = inverse_gap_weighting([0.1, 0.5, 0.5], 5, rule="squarecb")
    np.testing.assert_allclose(p, [1 / 5, 7 / 15, 1 / 3])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("floor", [0, 0.05, 1 / 7])
def test_a_batch_equals_its_rows(rule, floor):
    means = np.random.default_rng(0).normal(size=(40, 7)).round(1) * np.logspace(-4, 4, 40)[:, None]
    rows = [inverse_gap_weighting(row, 3, rule=rule, floor=floor) for row in means]
    batch = inverse_gap_weighting(pd.DataFrame(means), 3, rule=rule, floor=floor)
    np.testing.assert_allclose(batch, rows, rtol=1e-12)
    np.testing.assert_allclose(batch.sum(axis=1), 1, rtol=1e-13)
    assert batch.min() >= floor


def test_gaps_may_all_be_positive():
    gaps = np.array([0.0, 1.0, 30.0])
    np.testing.assert_allclose(weigh_gaps(gaps + 100), bisected(gaps, 0))


@pytest.mark.parametrize(
    ("means", "options", "message"),
    [
        (np.array([0.1, np.nan]), {}, r"means\[1\] is nan"),
        (np.array([]), {}, "empty"),
        ([[0.1, 0.2], [0.1]], {}, r"means\[1\] has shape"),
        (0.3, {}, "means is 0.3"),
        ([0.1, 0.2], {"gamma": -30}, "gamma is -30"),
        ([0.1, 0.2], {"floor": 0.6}, "at most 1/2"),
        ([0.1, 0.2], {"rule": "igw"}, "choose from"),
    ],
)
def test_refuses_bad_input(means, options, message):
    with pytest.raises(InputError, match=message):
        inverse_gap_weighting(means, **{"gamma": 1.0, **options})
