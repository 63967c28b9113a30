import math
import pickle

import numpy as np
import pytest
from scipy.special import expit

import decopt
from decopt import DecoptWarning, InputError, ParametricClass, StepSolver, dec, noise, score
from decopt.classes.parametric import program
from tests.campaigns.parametric import CURVES, check_dec, check_forms, check_linked, linked_class

X = np.linspace(0.0, 1.0, 5)
BOX = {"level": (-1, 1), "slope": (0.5, 3)}


def curve(theta):
    return expit(theta[0] + theta["slope"] * X)


def distance(theta):
    return -abs(curve(theta) - 0.6)


DOSES = ParametricClass(curve, BOX, noise="bernoulli", rewards=distance)


def test_forms_hold_the_exact_values():
    for seed in range(80):
        check_forms(seed)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 6, 7])
def test_no_sampled_model_beats_the_upper_end(seed):
    check_dec(seed)


@pytest.mark.parametrize("seed", [2, 3, 11])
def test_curves_of_linear_forms_are_proved_in_many_parameters(seed):
    check_linked(seed)


@pytest.mark.parametrize("kind", range(len(CURVES)))
def test_splitting_predictors_agrees_with_splitting_parameters(kind, monkeypatch):
    rng = np.random.default_rng(kind)
    models, p = linked_class(rng, 2, 4, CURVES[kind]), rng.dirichlet(np.ones(4))
    given = {"reference": models.at([0.3, -0.5])}
    worst = score(models, 20, p, **given)
    monkeypatch.setattr(program, "_FEW_PARAMETERS", 0)
    monkeypatch.delattr(program, "Tree")
    # With no local search, the tree alone must find the worst member.
    monkeypatch.setattr(program.ParametricProgram, "_climb", lambda _, rows, *__: rows.take([0]))
    again = score(models, 20, p, **given)
    assert again.converged
    assert max(worst.lower, again.lower) <= min(worst.upper, again.upper)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: expit(z) * expit(z[::-1]),
        lambda z: expit(z)[::-1],
        lambda z: np.exp(z) / np.exp(z).sum(),
        lambda z: expit(z) * expit(z[0]),
        lambda z: np.eye(3)[::-1] @ expit(z),
        lambda z: expit(z[:1]) * np.arange(3),
    ],
)
def test_decisions_that_share_predictors_are_not_bounded_apart(function):
    models = ParametricClass(function, [(-1, 1)] * 3)
    assert (
        decopt.dec_program(models, 1, reference=models.at([0, 0, 0])).landscape.predictors is None
    )


def test_an_unfinished_proof_falls_back_on_the_bound_of_unrelated_arms(monkeypatch):
    monkeypatch.setattr(program, "MAX_OPEN_CELLS", 1)
    models = ParametricClass(lambda theta: np.tanh(theta[:4] + theta[1:] ** 2), [(-1, 1)] * 5)
    reference = models.at([0.0, 0.0, 0.1, 0.2, 0.3])
    monkeypatch.setattr(program, "_MAX_ROUNDS", 1)
    monkeypatch.setattr(program, "_FOUND", math.inf)
    with pytest.warns(DecoptWarning, match="did not close"):
        result = dec(models, 50, reference=reference)
    assert result.upper == pytest.approx(3 / (4 * 50))
    arms = decopt.PolytopeClass.box(-1, [1] * 4)
    assert score(arms, 50, result.p, reference=reference.means).lower <= result.upper


@pytest.mark.parametrize("gamma", [30.0, 1e5])
def test_a_wide_box_of_arms_is_the_class_of_all_bandits(gamma):
    arms = ParametricClass(lambda theta: theta, [(-9, 9)] * 3)
    result = dec(arms, gamma, reference=[0.5, 0.4, 0.1])
    assert result.lower <= 2 / (4 * gamma) <= result.upper <= 1.001 * result.lower
    assert dec(result.members, gamma, reference=[0.5, 0.4, 0.1]).value == pytest.approx(
        result.lower
    )


def test_a_spike_that_no_sample_meets_is_found():
    def spiked(theta):
        bump = np.exp(-np.sum((theta - [0.31415, 0.27182]) ** 2) / 1e-12)
        return np.array([0.5, 0.1 * theta[0] + bump])

    models = ParametricClass(spiked, [(0, 1), (0, 1)])
    result = score(models, 1.0, [1, 0], reference=models.at([0, 0]))
    assert result.value == pytest.approx(0.531415, rel=1.1e-3)
    assert "theta[0]=0.31415" in repr(result)


def test_a_search_agrees_with_the_proof():
    hidden = ParametricClass(lambda t: expit(float(t[0]) + t[1] * X), BOX, noise="bernoulli")
    proved = ParametricClass(curve, BOX, noise="bernoulli")
    values = [dec(m, 3.0, reference=m.at([0.2, 1]).means[::-1]).lower for m in (hidden, proved)]
    assert values[0] == pytest.approx(values[1], rel=2e-3)


def test_a_noise_of_ones_own_is_run_on_intervals():
    class Normal(noise.Noise):
        def hellinger(self, first, second):
            return -2 * np.expm1(-((first - second) ** 2) / 8)

    own, known = (
        dec(
            ParametricClass(curve, BOX, noise=kind, rewards=distance),
            50,
            reference=DOSES.at([0, 1]),
        )
        for kind in (Normal(), "gaussian")
    )
    assert own.proved
    assert max(own.lower, known.lower) <= min(own.upper, known.upper)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda t: np.sqrt(t), {}, r'level=-.*decision "0" the value nan'),
        (lambda t: X / (t[0] - 0.123456), {}, r"level=0.123456"),
        (lambda t: X / (t[0] + t[1] - 1.2345), {}, r"pole|value (inf|nan)"),
        (lambda t: X * np.sqrt(abs(t[0] - 0.3141) - 1e-6), {}, r"level=0.314.* nan"),
        (lambda t: X * t[1], {"noise": "bernoulli"}, r"slope=1.75.*lie in \[0, 1\]"),
        (lambda t: X / 2 + np.exp(-1e12 * (t[0] - 0.3141) ** 2), {"noise": "bernoulli"}, "=0.314"),
        (lambda t: t[0], {}, r"returns shape \(\)"),
        (lambda a, b: a, {}, "as its one argument"),
        (lambda t: t["slop"], {}, "is none of"),
        (lambda t: X, {"rewards": lambda t: t}, "each of the 5 decisions"),
        (lambda t: np.ones((2, 2)), {"noise": "categorical", "rewards": abs}, "sum to 2"),
        (X, {}, "give a function"),
    ],
)
def test_an_invalid_function_is_refused_with_its_theta(function, options, message):
    with pytest.raises(InputError, match=message):
        ParametricClass(function, BOX, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ParametricClass(curve, [(1, 0)]), "low end first"),
        (lambda: ParametricClass(curve, [(0, 1)] * 17), "at most 16"),
        (lambda: ParametricClass(curve, [(0, np.inf)]), "finite"),
        (lambda: DOSES.at({"level": 0, "slope": 4}), "slope is 4, outside"),
        (lambda: dec(DOSES, 1, reference=[0, 1]), r"models.at\(theta\)"),
        (lambda: dec(DOSES, 1, reference=0), r"models.at\(theta\)"),
        (lambda: dec(DOSES, 1, reference=np.zeros(5), divergence="kl"), "KL is infinite"),
    ],
)
def test_other_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_bracket_holds_when_time_runs_out():
    hurried = ParametricClass(curve, BOX, noise="bernoulli", rewards=distance, time_limit=1e-6)
    with pytest.warns(DecoptWarning, match="time_limit"):
        early = dec(hurried, 100, reference=DOSES.at([0, 1]))
    closed = dec(DOSES, 100, reference=DOSES.at([0, 1]))
    assert early.lower <= closed.upper
    assert closed.lower <= early.upper < math.inf


def test_with_no_reference_the_hardest_is_searched_for():
    found = dec(DOSES, 100)
    assert "hardest that a search found" in str(found)
    assert found.value == found.lower <= found.estimate < found.upper < math.inf
    assert not found.converged
    for theta in ([0, 1], [-0.5, 2], [0.3, 0.5]):
        assert dec(DOSES, 100, reference=DOSES.at(theta)).lower <= 1.02 * found.estimate


@pytest.mark.parametrize(
    ("noise", "constant"), [(None, 1), ("bernoulli", 1), ("poisson", 4 * 0.75 + 0.25)]
)
def test_with_no_reference_the_upper_end_is_that_of_inverse_gap_weighting(
    noise, constant, tmp_path
):
    arms = ParametricClass(lambda t: t, {"a": (0.25, 0.75), "b": (0.25, 0.75)}, noise=noise)
    found = dec(arms, 50)
    assert found.lower <= found.upper == pytest.approx(constant / 200)
    assert arms.dec_ceiling(0.1, found.divergence) == pytest.approx(0.25, rel=0.03)
    decopt.save(found, tmp_path / "dec.json")
    again = decopt.load(tmp_path / "dec.json")
    assert (again.hardest, again.value, again.upper) == (True, found.lower, found.upper)
    assert decopt.verify(again)


def test_steps_take_a_floor_and_available_decisions():
    solver, reference = StepSolver(DOSES), DOSES.at([0, 1])
    plain = solver.solve(100, reference=reference)
    floored = pickle.loads(pickle.dumps(solver)).solve(100, reference=reference, floor=0.05)
    assert floored.p.min() >= 0.05
    assert plain.upper < floored.lower <= score(DOSES, 100, floored, reference=reference).upper

    some = solver.solve(100, reference=reference, available=X > 0.3)
    fewer = ParametricClass(
        lambda t: curve(t)[2:], BOX, noise="bernoulli", rewards=lambda t: distance(t)[2:]
    )
    assert some.value == pytest.approx(dec(fewer, 100, reference=fewer.at([0, 1])).value, rel=1e-3)
    assert not some.p[:2].any()
