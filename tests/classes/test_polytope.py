import pickle

import numpy as np
import pandas as pd
import pytest

from decopt import (
    InputError,
    Mixture,
    PolytopeClass,
    StepSolver,
    dec,
    dec_curve,
    dec_program,
    score,
)
from decopt.classes.convex import saddle
from tests.campaigns.polytope import (
    assert_bracket,
    check_ordered_means,
    check_polytope,
    check_warm_polytope,
)
from tests.campaigns.regressions import each_saved, solve_again

GRID = np.linspace(0, 1, 6)
WAVE = 0.5 + 0.1 * np.sin(6 * GRID)
SIMPLEX = PolytopeClass(np.vstack([-np.eye(3), [1, 1, 1], [-1, -1, -1]]), [0, 0, 0, 1, -1])
EVERYTHING = PolytopeClass.box(-np.inf, [np.inf] * 3)


def holds(result, value):
    return result.lower - 1e-15 <= value <= result.upper + 1e-15


@each_saved("polytope")
def test_diverging_paths_repeated_points_equations_and_lone_decisions(path):
    assert_bracket(solve_again(path))


@pytest.mark.parametrize("seed", range(42))
def test_hard_polytopes(seed):
    check_polytope(seed)


@pytest.mark.parametrize("gamma", [1e-2, 1.0, 1e3, 1e6])
def test_all_vectors_have_the_bandit_value_and_inverse_gap_weights(gamma):
    reference = np.array([0.9, 0.5, 0.2])
    result = dec(EVERYTHING, gamma, reference=reference)
    assert holds(result, 2 / (4 * gamma))
    levels = 1 / result.p - 4 * gamma * (0.9 - reference)
    assert result.p == pytest.approx(1 / (levels[0] + 4 * gamma * (0.9 - reference)), rel=1e-4)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 1e6])
def test_a_box_at_its_lowest_corner_has_the_value_of_the_best_needles(gamma):
    height = min(1.0, 3 / (2 * gamma)) if gamma else 1.0
    result = dec(PolytopeClass.box(0, [1] * 4), gamma, reference=[0] * 4)
    assert holds(result, 0.75 * height - gamma * height**2 / 4)


def test_a_single_point_scores_its_best_payoff():
    result = dec(PolytopeClass.box([0.2, 0.7], [0.2, 0.7]), 10.0, reference=[0.8, 0.6])
    assert holds(result, 0.5 - 10 * 0.36)
    assert result.witness.tolist() == [[0.2, 0.7]] * 2


def test_an_equation_is_kept():
    # With f = (x, 1 - x) and uniform play, the payoff is u - gamma u^2 for u = |x - 1/2|.
    line = PolytopeClass([[1, 1], [-3, -3]], [1, -3])
    assert holds(dec(line, 5.0, reference=[0.5, 0.5]), 1 / 20)


def test_a_thin_slab_is_not_taken_for_an_equation():
    slab = PolytopeClass([[1, -1], [-1, 1]], [1e-9, 1e-9])
    result = dec(slab, 1.0, reference=[1.0, 1.0])
    assert result.lower == pytest.approx(5e-10, rel=1e-2)


def test_lipschitz_equals_the_statement_with_every_pair():
    points = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.5, 1)])
    first, second = np.nonzero(~np.eye(9, dtype=bool))
    matrix = np.vstack([np.eye(9)[first] - np.eye(9)[second], np.eye(9), -np.eye(9)])
    distances = np.linalg.norm(points[first] - points[second], axis=1)
    full = PolytopeClass(matrix, np.concatenate([0.4 * distances, np.ones(9), np.zeros(9)]))
    pruned = PolytopeClass.lipschitz(points, 0.4)
    assert len(pruned.bound) == len(full.bound) - 16
    values = [dec(each, 20.0, reference=0.3 * points[:, 0]).value for each in (full, pruned)]
    assert values[0] == pytest.approx(values[1], rel=2e-6)


def test_lipschitz_functions_on_a_line_fall_as_the_root_of_gamma():
    models = PolytopeClass.lipschitz(np.linspace(0, 1, 48))
    curve = dec_curve(models, [30, 100, 300], reference=np.full(48, 0.5))
    assert curve.rate == pytest.approx(-0.5, abs=0.05)


@pytest.mark.parametrize("solver", ["clarabel", "scs", "ecos"])
@pytest.mark.parametrize(
    ("models", "gamma", "reference"),
    [
        (PolytopeClass.lipschitz(GRID), 30.0, WAVE),
        (PolytopeClass.lipschitz(GRID), 0.0, WAVE),
        (PolytopeClass.box(0, [1, 1, 1]), 4.0, [1.5, 0.5, -0.1]),
        (SIMPLEX, 3.0, [0.5, 0.3, 0.2]),
        (EVERYTHING, 100.0, [0.9, 0.5, 0.2]),
    ],
)
def test_named_solvers_agree(models, gamma, reference, solver):
    ours = dec(models, gamma, reference=reference)
    theirs = dec(models, gamma, reference=reference, solver=solver)
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper)
    problem = dec_program(models, gamma, reference=reference).to_cvxpy()
    assert problem.solve(solver=solver.upper()) == pytest.approx(ours.value, abs=1e-3)


def test_bracket_reproduces_an_answer_and_exposes_a_spoiled_one():
    models = PolytopeClass.lipschitz(GRID)
    result, program = dec(models, 30.0, reference=WAVE), dec_program(models, 30.0, reference=WAVE)
    assert program.bracket(result.p, result.prior) == pytest.approx([result.value] * 2, rel=1e-5)
    lower, upper = program.bracket(np.eye(6)[4], np.eye(6)[1])
    assert lower < 0.5 * result.value < 2 * result.value < upper


def test_score_of_a_p_that_skips_a_decision():
    options = {"gamma": 2.0, "p": [1, 0, 0], "reference": [0.5] * 3}
    assert holds(score(PolytopeClass.box(0, [1, 1, 1]), **options), 0.625)
    assert score(EVERYTHING, **options).value == np.inf
    sloped = score(PolytopeClass.lipschitz([0, 0.1, 0.3], bounds=None), **options)
    assert holds(sloped, 0.3)
    assert sloped.searched


@pytest.mark.parametrize("limit", [2, np.inf])
@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_side_with_other_labels_is_refused(kind, limit):
    with pytest.raises(InputError, match="upper is labelled"):
        PolytopeClass.box(pd.Series({"a": 0, "b": 0}), kind({"B": 1, "A": limit}))


def test_names_pickling_and_repeated_solves():
    models = PolytopeClass.box(pd.Series({"a": 0, "b": 0.2}), pd.Series({"b": 0.4, "a": 1}))
    assert models.bound.tolist() == [1, 0.4, 0, -0.2]
    assert "4 inequalities on 2 decisions" in repr(models)
    solver = StepSolver(models)
    first = solver.solve(5.0, reference={"b": 0.3, "a": 0.5})
    again = pickle.loads(pickle.dumps(solver)).solve(5.0, reference=[0.5, 0.3])
    assert again.value == pytest.approx(first.value, rel=2e-6)
    assert first.decisions == ("a", "b")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PolytopeClass([[1, 0], [0, 1], [-1, 0]], [0, 5, -1]), "empty.*rows 0, 2 of"),
        (lambda: PolytopeClass([[1, 1], [-1, -1]], [1, -1 - 1e-11]), "empty"),
        (lambda: PolytopeClass([[0, 0]], [-1]), "empty.*row 0"),
        (lambda: PolytopeClass([[1, 0]], [1, 2]), "bound has 2 entries"),
        (lambda: PolytopeClass([[1e-100, 0]], [1e100]), "Drop the row"),
        (lambda: PolytopeClass([[np.nan, 0]], [1]), r"matrix\[0, 0\]"),
        (lambda: PolytopeClass.box([0, 2], 1), r"lower\[1\].*empty"),
        (lambda: PolytopeClass.box([0, np.inf], 1), r"lower\[1\]"),
        (lambda: PolytopeClass.box([0, 0], [1, 1, 1]), "lower has 2 entries"),
        (lambda: PolytopeClass.box(0, 1), "cannot be counted"),
        (lambda: PolytopeClass.box(0, np.ones(10**6)), "takes 1 to"),
        (lambda: PolytopeClass.lipschitz(GRID, -1), "constant is -1"),
        (lambda: PolytopeClass.lipschitz(GRID, bounds=1), "bounds is 1"),
        (lambda: PolytopeClass.lipschitz([[0, 1], [2]]), r"points\[1\]"),
        (lambda: dec(EVERYTHING, 0, reference=[0, 0, 0]), "gamma is 0"),
        (lambda: dec(SIMPLEX, 1), "Give a reference"),
        (lambda: dec(SIMPLEX, 1, reference=0), "no list of members"),
        (lambda: dec(SIMPLEX, 1, reference=Mixture([1])), "no list of members"),
        (lambda: dec(SIMPLEX, 1, reference=[0, 1]), "has 2 entries"),
        (lambda: dec(SIMPLEX, 1, reference=[0, 0, 1], divergence="kl"), "means alone"),
        (lambda: dec(SIMPLEX, 1, reference=[0, 0, 1], solver="highs"), "cone program"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_ordered_means_have_no_dec():
    axes = np.eye(10)
    matrix = np.vstack([axes[:-1] - axes[1:], axes, -axes])
    ordered = PolytopeClass(matrix, np.repeat([0, 0.01, 0], [9, 10, 10]))
    assert dec(ordered, 1, reference=np.linspace(0, 0.008, 10)).value == pytest.approx(0, abs=1e-14)
    for seed in range(6):
        check_ordered_means(seed)


@pytest.mark.parametrize("gamma", [0.1, 10.0, 1e6])
@pytest.mark.parametrize("reference", [[0.9, 0.5, 0.0, 0.88], [1.2, 0.5, -0.3, 0.2]])
def test_a_box_needs_no_path_and_agrees_with_it(gamma, reference, monkeypatch):
    box = PolytopeClass.box([0, 0.1, -np.inf, 0], [1, 0.6, 1, np.inf])
    # A row that never binds hides that this is a box.
    hidden = PolytopeClass(np.vstack([box.matrix, [1, 1, 0, 0]]), np.append(box.bound, 5))
    other = dec(hidden, gamma, reference=reference)
    monkeypatch.delattr(saddle._Path, "advance")
    result = dec(box, gamma, reference=reference)
    assert max(result.lower, other.lower) <= min(result.upper, other.upper)
    assert_bracket(result)


def test_a_warm_step_takes_fewer_iterations_to_the_same_value(monkeypatch):
    points, steps, advance = np.linspace(0, 1, 24), [], saddle._Path.advance
    smooth, reference = PolytopeClass.lipschitz(points), 0.5 + 0.1 * np.sin(6 * points)
    step_solver = StepSolver(smooth)
    step_solver.solve(100, reference=reference + 0.002 * (points == 0))
    monkeypatch.setattr(saddle._Path, "advance", lambda *it: steps.append(1) or advance(*it))
    warm, count = step_solver.solve(101, reference=reference), len(steps)
    assert dec(smooth, 101, reference=reference).value == pytest.approx(warm.value, rel=2e-6)
    assert count < (len(steps) - count) / 2
    for seed in range(14):
        check_warm_polytope(seed)
