"""Variants of the DEC on a parametric class, against closed forms and grids."""

import math
from itertools import product

import numpy as np
import pytest

import decopt
from decopt import InputError, ParametricClass, structure
from decopt.noise import Gaussian

ARMS = ParametricClass(lambda theta: theta, [(0, 1)] * 2, noise="bernoulli")


def test_graves_lai_on_free_arms_is_lai_and_robbins():
    arms = ParametricClass(lambda theta: theta, [(0, 1)] * 3, noise="bernoulli")
    kl = [p * math.log(p / 0.7) + (1 - p) * math.log((1 - p) / 0.3) for p in (0.5, 0.2)]
    value = 0.2 / kl[0] + 0.5 / kl[1]
    result = structure.graves_lai(arms, reference=arms.at([0.7, 0.5, 0.2]))
    assert value * (1 - 1e-5) < result.lower <= value < result.upper
    assert result.estimate == pytest.approx(value, rel=1e-5)
    assert result.allocation == pytest.approx([0, 1 / kl[0], 1 / kl[1]], rel=1e-5)
    assert "not proved" in str(result)


@pytest.mark.parametrize("angle", [0.0, 0.7])
def test_graves_lai_on_a_linear_bandit_plays_the_informative_arm(angle):
    """Playing the second arm costs 8, where the nearly best third would cost 50."""
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    features = np.array([[1, 0], [0, 1], [0.99, 0.02]]) @ turn
    models = ParametricClass(lambda theta: features @ theta, [(-2, 2)] * 2, noise=Gaussian(1.0))
    result = structure.graves_lai(models, reference=models.at(turn[0]))
    assert result.lower <= 8
    assert result.estimate == pytest.approx(8, rel=1e-4)


def test_graves_lai_is_free_where_the_best_decision_reveals_the_model():
    models = ParametricClass(lambda t: t * [1, -1], [(-1, 1)], noise=Gaussian(1.0))
    assert structure.graves_lai(models, reference=models.at(0.5)).estimate == 0


@pytest.mark.parametrize("kind", ["value", "gap"])
def test_the_localized_dec_is_just_above_a_grid_s(kind):
    reference = ARMS.at([0.5, 0.45])
    result = decopt.localized_dec(ARMS, 2.0, 0.1, reference=reference, kind=kind)
    grid = ARMS.members(product(np.linspace(0.2, 0.7, 51), repeat=2))
    on_grid = decopt.localized_dec(grid, 2.0, 0.1, reference=reference.means, kind=kind).value
    assert on_grid * (1 - 1e-4) <= result.lower <= result.estimate <= on_grid * 1.01
    assert result.upper == pytest.approx(decopt.dec(ARMS, 2.0, reference=reference).upper, rel=1e-3)
    assert not result.converged


@pytest.mark.parametrize(("prior", "error"), [("uniform", 0.01), (lambda rng: rng.random(2), 0.1)])
def test_two_uniform_arms_have_the_information_ratio_one(prior, error):
    """Each arm's regret is 1/6, and its mean moves by 1/6 on learning which is best."""
    result = decopt.information_ratio(ARMS, prior, rng=0)
    assert result.estimate == pytest.approx(1, abs=error)
    assert (result.lower, result.upper) == (0, 2)


def test_what_a_box_cannot_take_is_refused():
    with pytest.raises(InputError, match=r"models\.at"):
        decopt.localized_dec(ARMS, 2.0, 0.1)
    with pytest.raises(InputError, match="uniform"):
        decopt.information_ratio(ARMS, [0.5, 0.5])
