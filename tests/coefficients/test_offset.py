import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy
import numpy as np
import pandas as pd
import pytest

import decopt
from decopt import FiniteClass, InputError, Mixture, Randomized, StepSolver, dec, score
from decopt.core.program import End, Solution

MEANS = np.random.default_rng(0).uniform(0.1, 0.9, (30, 5))
NAMED = pd.DataFrame([[0.6, 0.5], [0.5, 0.6]], index=["west", "east"], columns=["left", "right"])


@pytest.mark.parametrize("arms", [2, 5, 40])
@pytest.mark.parametrize("gamma", [0, 3, 1e3, 1e9])
def test_needles_match_their_closed_form(arms, gamma):
    models = FiniteClass.bernoulli(0.5 + 0.125 * np.eye(arms))
    raised = {
        "squared": 0.125**2,
        "hellinger": 2 - 2 * (np.sqrt(0.5 * 0.625) + np.sqrt(0.5 * 0.375)),
        "kl": 0.625 * np.log(1.25) + 0.375 * np.log(0.75),
    }
    for divergence, size in raised.items():
        result = dec(models, gamma, reference=[0.5] * arms, divergence=divergence)
        assert result.value == pytest.approx(0.125 * (1 - 1 / arms) - gamma * size / arms, rel=1e-9)
        assert result.p == pytest.approx(1 / arms)


@pytest.mark.parametrize("solver", ["highs", "clarabel", "scs", "ecos"])
@pytest.mark.slow
def test_named_solvers_agree_with_the_engine(solver):
    models = FiniteClass.bernoulli(MEANS)
    for reference in (3, Mixture(np.full(30, 1 / 30)), None):
        expected = dec(models, 8, reference=reference).value
        result = dec(models, 8, reference=reference, solver=solver)
        assert result.lower - 1e-12 <= expected <= result.upper + 1e-12 <= expected + 1e-6


def test_the_cvxpy_statement_has_the_same_value():
    program = decopt.dec_program(FiniteClass(MEANS), 8, reference=2)
    problem = program.to_cvxpy()
    expected = dec(FiniteClass(MEANS), 8, reference=2).value
    assert problem.solve(solver="CLARABEL") == pytest.approx(expected, abs=1e-7)
    lower, upper = program.bracket(np.full(5, 0.2), np.full(30, 1 / 30))
    assert lower < expected < upper


def test_a_failing_solver_raises_with_a_true_bracket(monkeypatch):
    def fail(*_, **__):
        raise cvxpy.SolverError

    monkeypatch.setattr(cvxpy.Problem, "get_problem_data", fail)
    with pytest.raises(decopt.AccuracyError, match='solver="auto"') as caught:
        dec(FiniteClass(MEANS), 8, reference=2, solver="clarabel")
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert result.lower < dec(FiniteClass(MEANS), 8, reference=2).value < result.upper


def test_a_missing_solver_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(cvxpy, "installed_solvers", lambda: ["CLARABEL", "SCS"])
    with pytest.raises(InputError, match=r"pip install ecos.*auto, highs, clarabel, scs"):
        dec(FiniteClass(MEANS), 1, reference=0, solver="ecos")


@pytest.mark.parametrize("scale", [1e-100, 1e-10, 1e10, 1e100])
def test_scaling_the_table_scales_the_value(scale):
    plain = dec(FiniteClass(MEANS), 8, reference=2)
    scaled = dec(FiniteClass(MEANS * scale), 8 / scale, reference=2)
    assert scaled.value / scale == pytest.approx(plain.value, rel=1e-9)
    assert scaled.p == pytest.approx(plain.p, abs=1e-9)


def test_permuting_duplicating_and_shifting_change_nothing():
    expected = dec(FiniteClass(MEANS), 8, reference=MEANS[2]).value
    rows, columns = np.r_[29:-1:-1, 0:9], [4, 0, 0, 3, 2, 1, 2]
    changed = FiniteClass(MEANS[np.ix_(rows, columns)] + 7)
    assert dec(changed, 8, reference=MEANS[2, columns] + 7).value == pytest.approx(expected)


def test_one_model_as_its_own_reference_is_exactly_zero():
    result = dec(FiniteClass.bernoulli([[0.2, 0.7, 0.4]]), 5)
    assert (result.lower, result.upper, result.p.tolist()) == (0, 0, [0, 1, 0])


@pytest.mark.parametrize("build", [FiniteClass, FiniteClass.bernoulli])
@pytest.mark.parametrize("gamma", [0, 0.05, 1, 30, 1e6])
@pytest.mark.slow
def test_the_worst_member_is_the_largest_over_members(build, gamma):
    models = build(MEANS)
    values = [dec(models, gamma, reference=member).value for member in range(30)]
    result = dec(models, gamma)
    assert result.value == pytest.approx(max(values), rel=2e-9, abs=1e-14)
    assert values[int(result.reference)] == pytest.approx(max(values), rel=2e-9, abs=1e-14)
    for member, p in enumerate(result.responses):
        assert score(models, gamma, p, reference=member).lower <= result.upper


def test_warm_steps_match_cold_solves_and_survive_pickling():
    rng, models = np.random.default_rng(1), FiniteClass.bernoulli(MEANS)
    step_solver = StepSolver(models)
    for _ in range(40):
        reference, gamma = Mixture(rng.dirichlet(np.full(30, 0.2))), 10 ** rng.uniform(0, 3)
        result = step_solver.solve(gamma, reference=reference)
        assert result.value == pytest.approx(dec(models, gamma, reference=reference).value)
        rng.choice(5, p=result.p)
        step_solver = pickle.loads(pickle.dumps(step_solver, protocol=4))


@pytest.mark.parametrize("build", [FiniteClass, FiniteClass.bernoulli])
@pytest.mark.parametrize("means", [MEANS, MEANS.T], ids=["tall", "wide"])
def test_warm_squared_steps_match_cold_ones_and_check_their_input(build, means):
    rng, models = np.random.default_rng(3), build(means)
    step_solver = StepSolver(models, divergence="squared")
    for step in range(30):
        weights, gamma = rng.dirichlet(np.full(len(means), 0.3)), 10 ** rng.uniform(0, 6)
        reference = [Mixture(weights), weights @ means, rng.random(means.shape[1])][step % 3]
        warm = step_solver.solve(gamma, reference=reference)
        cold = dec(models, gamma, reference=reference, divergence="squared")
        assert (warm.lower, warm.upper) == pytest.approx((cold.lower, cold.upper), rel=1e-9)
        assert warm.reference is not reference or step % 3 == 0
        step_solver = pickle.loads(pickle.dumps(step_solver))
    spoiled = np.where(np.arange(means.shape[1]) == 2, np.nan, 0.5)
    for gamma, reference in [(1, spoiled), (1, means[0, :3]), (1e305, means[0])]:
        with pytest.raises(InputError):
            step_solver.solve(gamma, reference=reference)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"floor": 0.21}, "at most 1/5"),
        ({"floor": -0.1}, "floor is -0.1"),
        ({"available": [False] * 5}, "keep at least one"),
        ({"available": [0, 1, 2, 3, 4]}, "True or False"),
        ({"penalties": [0.0] * 29}, "each of the 30 models"),
        ({"penalties": [np.nan] * 30}, r"penalties\[0\]"),
        ({"penalties": [-1] * 30}, "from 0 to"),
        ({"penalties": [np.inf] * 30}, "leaves no model"),
        ({"floor": 0.1, "reference": None}, "for one reference"),
    ],
)
def test_bad_rules_are_refused(rule, message):
    with pytest.raises(InputError, match=message):
        StepSolver(FiniteClass(MEANS)).solve(1, **{"reference": 0, **rule})


@pytest.mark.parametrize("gamma", [0.3, 7.0, 90.0])
def test_of_members_that_tie_the_first_is_the_worst(gamma):
    shifts = np.array([np.roll([0.7, 0.41, 0.53, 0.37, 0.29], at) for at in range(5)])
    for models in (FiniteClass(shifts), FiniteClass.bernoulli(shifts)):
        assert dec(models, gamma).reference == "0"


def test_a_mask_also_limits_the_worst_member():
    kept = np.arange(30) % 3 == 0
    result = StepSolver(FiniteClass(MEANS)).solve(4, reference=None, kept=kept)
    assert result.value == pytest.approx(dec(FiniteClass(MEANS[kept]), 4).value)


@pytest.mark.slow
def test_separate_solvers_run_in_threads():
    models = FiniteClass(np.random.default_rng(2).random((2000, 12)))

    def run(gamma):
        step_solver = StepSolver(models)
        return [step_solver.solve(gamma, reference=member).value for member in range(60)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1, 5))) == [run(gamma) for gamma in range(1, 5)]


def test_score_is_the_worst_row():
    p = np.array([0.1, 0.2, 0.3, 0.4, 0])
    rows = (MEANS.max(axis=1, keepdims=True) - MEANS - 3 * (MEANS - MEANS[1]) ** 2) @ p
    result = score(FiniteClass(MEANS), 3, p, reference=1)
    assert result.value == pytest.approx(rows.max(), abs=1e-14)
    assert result.prior.argmax() == rows.argmax()


def test_labelled_vectors_are_matched_by_name():
    models = FiniteClass(NAMED)
    expected = score(models, 4, [0.9, 0.1], reference=[0.6, 0.5]).value
    reference = pd.Series({"right": 0.5, "left": 0.6})
    assert score(models, 4, {"right": 0.1, "left": 0.9}, reference=reference).value == expected


def test_weights_may_carry_the_models_names():
    named = dec(FiniteClass(NAMED), 4, reference=Mixture({"west": 0.1, "east": 0.9}))
    assert named.value == dec(FiniteClass(NAMED), 4, reference=Mixture([0.1, 0.9])).value
    turned = dec(FiniteClass(NAMED), 4, reference=Mixture(pd.Series({"east": 0.9, "west": 0.1})))
    assert turned.p.tolist() == named.p.tolist()


def test_a_solution_is_a_bracket_that_pickles():
    solution = pickle.loads(pickle.dumps(Solution(1.0, 2.0, "p", "prior", 0.5, witness="means")))
    assert solution[:3] == (End(1.0, "prior"), End(2.0, "p"), 0.5)
    assert (solution.closed, solution.but(lower=1.5).closed) == (False, True)
    assert solution.but(upper=3.0).witness == "means"


def test_a_result_prints_by_name_and_explains_a_negative_value():
    text = str(dec(FiniteClass(NAMED), 100, reference=[0.5, 0.5]))
    for expected in ("-0.45", "left (0.5)", "east (0.5)", "squared error", "outside the class"):
        assert expected in text
    assert "outside the class" not in str(dec(FiniteClass(NAMED), 100))


def test_names_stay_text():
    models = FiniteClass([[1.0]], model_names=["\x1b[2J"], decision_names=["<script>"])
    result = dec(models, 1)
    assert "\x1b" not in str(result)
    assert "&lt;script&gt;" in result._repr_html_()


def test_a_result_is_frozen_and_owns_its_arrays():
    means, reference = MEANS.copy(), MEANS[0].copy()
    result = dec(FiniteClass(means), 1, reference=reference)
    means[:], reference[:] = 0, 0
    assert (result.reference == MEANS[0]).all()
    assert (result.models.means == MEANS).all()
    with pytest.raises(ValueError, match="read-only"):
        result.p[0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.value = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"gamma": bad}, "gamma is") for bad in (-30, np.nan, np.inf, "3", None, True)),
        ({"gamma": 1e305}, "smaller gamma"),
        ({"reference": "north"}, '"west", "east"'),
        ({"reference": 2}, "from 0 to 1"),
        ({"reference": -1}, "from 0 to 1"),
        ({"reference": 0.5}, "position or name"),
        ({"reference": True}, "reference is True"),
        ({"reference": [0.5]}, "each of the 2 decisions"),
        ({"reference": np.array([0.5, np.nan])}, r'reference\[1\] \(decision "right"\) is nan'),
        ({"reference": {"left": 1, "up": 2}}, "is labelled"),
        ({"reference": Mixture([1.0])}, "each of the 2 models"),
        ({"reference": Randomized([0.2, 0.3, 0.5])}, "each of the 2 models"),
        ({"divergence": "hellinger"}, "FiniteClass.bernoulli"),
        ({"divergence": "tv"}, "choose from"),
        ({"solver": "gurobi"}, "choose from"),
        ({"tolerance": 0}, "tolerance is 0"),
        ({"models": [[1, 2]]}, r"FiniteClass\(means\)"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        dec(**{"models": FiniteClass(NAMED), "gamma": 1, **options})


@pytest.mark.parametrize("kept", [[0, 1], [True], [False, False]])
def test_a_bad_mask_is_refused(kept):
    with pytest.raises(InputError, match="kept"):
        StepSolver(FiniteClass(NAMED)).solve(1, reference=0, kept=kept)


def test_too_many_members_for_the_worst_one_are_refused():
    with pytest.raises(InputError, match="Give a reference"):
        dec(FiniteClass(np.zeros((50_001, 2))), 1)
