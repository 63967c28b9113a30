import pickle

import numpy as np
import pytest

from decopt import (
    FiniteClass,
    InputError,
    Mixture,
    PolytopeClass,
    Randomized,
    dec,
    dec_program,
    score,
)
from decopt.classes.convex.hull import ConvexHull
from tests.campaigns.hull import assert_bracket, check_hull
from tests.campaigns.regressions import each_saved, solve_again

MEANS = np.array([[0.9, 0.5, 0.1], [0.3, 0.8, 0.0], [0.2, 0.4, 1.0], [0.5, 0.5, 0.5]])
HULL = ConvexHull(FiniteClass.bernoulli(MEANS))


@each_saved("hull")
def test_a_huge_gamma_with_the_reference_inside_the_hull(path):
    assert_bracket(solve_again(path))


@pytest.mark.parametrize("seed", range(40))
def test_hard_hulls(seed):
    check_hull(seed)


@pytest.mark.parametrize("gamma", [0.0, 0.3, 100.0, 1e6])
def test_the_hull_of_a_cubes_corners_is_the_box(gamma):
    corners = np.array(list(np.ndindex((2,) * 6)))
    reference = np.linspace(0.2, 0.7, 6)
    hull = dec(ConvexHull(FiniteClass(corners)), gamma, reference=reference)
    box = dec(PolytopeClass.box(0, [1] * 6), gamma, reference=reference)
    assert max(hull.lower, box.lower) <= min(hull.upper, box.upper)


def test_means_that_are_all_zero():
    hull = ConvexHull(FiniteClass.bernoulli(np.zeros((2, 2))))
    assert dec(hull, 3.0, reference=Mixture([0.5, 0.5])).value == pytest.approx(0, abs=1e-12)


def test_hellinger_on_a_segment_matches_a_fine_grid():
    ends = np.array([[1.0, 0.2], [0.0, 0.7]])
    grid = np.linspace(*ends, 20_001)
    hull = dec(ConvexHull(FiniteClass.bernoulli(ends)), 8.0, reference=[0.5, 0.4])
    fine = dec(FiniteClass.bernoulli(grid), 8.0, reference=[0.5, 0.4])
    assert hull.divergence == "hellinger"
    assert hull.value == pytest.approx(fine.value, rel=2e-6)


@pytest.mark.parametrize("solver", ["clarabel", "scs", "ecos"])
@pytest.mark.parametrize(
    ("gamma", "reference", "divergence"),
    [
        (0.0, 0, "hellinger"),
        (10.0, Mixture([0.25] * 4), "hellinger"),
        (3.0, 1, "hellinger"),
        (1.0, Randomized([0.1, 0.2, 0.3, 0.4]), "hellinger"),
        (10.0, [0.4, 0.6, 0.4], "squared"),
    ],
)
def test_named_solvers_agree(gamma, reference, divergence, solver):
    options = {"reference": reference, "divergence": divergence}
    ours, theirs = dec(HULL, gamma, **options), dec(HULL, gamma, solver=solver, **options)
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper)
    problem = dec_program(HULL, gamma, **options).to_cvxpy()
    assert problem.solve(solver=solver.upper()) == pytest.approx(ours.value, abs=1e-3)


def test_score_and_bracket_reproduce_an_answer():
    result = pickle.loads(pickle.dumps(dec(HULL, 5.0, reference=3)))
    assert score(HULL, 5.0, result.p, reference=3).value == pytest.approx(result.value, rel=2e-6)
    bracket = dec_program(HULL, 5.0, reference=3).bracket(result.p, result.prior)
    assert bracket == pytest.approx([result.value] * 2, rel=1e-5)
    assert score(HULL, 5.0, [0, 0, 1], reference=3).lower > 2 * result.value
    assert "4 models x 3 decisions" in repr(HULL)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dec(HULL, 1, reference=0, divergence="kl"), 'Use "hellinger"'),
        (lambda: dec(HULL, 1), "Give a reference"),
        (lambda: dec(HULL, 1, reference=[0, 0, 2]), "Bernoulli means"),
        (
            lambda: dec(
                ConvexHull(FiniteClass.gaussian(MEANS)), 1, reference=0, divergence="hellinger"
            ),
            'Use "squared"',
        ),
        (lambda: ConvexHull(FiniteClass(np.eye(200))), "at most"),
        (lambda: ConvexHull(MEANS), "not a FiniteClass"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
