"""Which functions of a parametric class are proved, and what is claimed of the others."""

import json
import math
from functools import partial
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, gamma, ndtr, softmax

import decopt
from decopt import InputError, ParametricClass, dec, online
from decopt.numerics.intervals import affine
from tests.campaigns.parametric import check_program

X = np.linspace(0.0, 1.0, 5)
BOX = {"level": (-1, 1), "slope": (0.5, 3)}
BASE, BUFFER = np.array([0.5, 0.4]), np.zeros(2)
PEAK = 0.6123


def bump(theta):
    """A rise of 1/2 that is too narrow for any sample to meet."""
    return np.exp(-(((theta[0] - PEAK) / 1e-5) ** 2)) / 2


def spiked(body):
    """Make a function of ``t`` that adds the bump to the second of the means ``m``."""
    scope, lines = dict(globals()), ["m, s = BASE + 0 * t[0], bump(t)", *body.split("; ")]
    exec("\n    ".join(["def function(t):", *lines, "return m"]), scope)
    return ParametricClass(scope["function"], [(0, 1)])


def test_random_programs_are_enclosed_or_refused():
    assert sum(map(check_program, range(150))) > 100


@pytest.mark.parametrize(
    "body",
    [
        "np.add(m, [0, s], out=m)",
        "np.add(m, s, out=m, where=[False, True])",
        "alias = m; alias += np.array([0, 1]) * s",
        "view = m[1:]; view += s",
        "kept = m.copy(); m += 1; m = kept + [0, s]",
        "np.copyto(m, [0.5, 0.4 + s])",
        "m = np.empty(2); m[0] = 0.5; m[1:].fill(0.4 + s)",
        "m = np.array([0.5, 0.4]); alias = m; alias[1] += s",
        "m = np.zeros(2); alias = m; alias += [0.5, 0.4 + s]",
        "m = BASE.copy(); alias = m; alias += np.array([0, 1]) * s",
        "m = 2 * BASE; m[1:] += 2 * s; m /= 2",
        "np.asarray(t)[0] = s; m[1] += t[0]",
    ],
)
def test_a_write_reaches_every_name_of_the_array(body):
    result = decopt.score(spiked(body), 1, [1, 0], reference=BASE)
    assert result.proved
    assert result.lower <= 0.4 <= result.upper < 0.401


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("m = BASE.copy(); alias = m; alias += BASE * s; BUFFER[0] = 0", "array of floats"),
        ("BUFFER[1] = s; m = m + BUFFER", "conversion to float"),
        ("m[1] += math.sin(s)", "conversion to float"),
        ("m[1] += s if s > 0.1 else 0", "greater, in line 3"),
        ("np.flip(m)[0] += s", "may be a view"),
        ("np.put(m, 1, 0.4 + s)", "put"),
        ("np.add.at(m, 1, s)", "add.at"),
        ("m[1] += np.sum(t * 0 + s, where=[True])", "where"),
        ("m[1] += np.add(s, 0, dtype=np.float32)", "dtype"),
        ("m[1] += abs(s * 1j)", "complex"),
        ("m[1] += s * isinstance(s, float)", "isinstance"),
        ("m[1] += s * (type(s) is np.float64)", "type"),
        ("try: m[1] += float(s); except TypeError: pass", "conversion to float"),
        ("try: m[1] += s.item(); except AttributeError: pass", "caught AttributeError"),
        ("m[1] += np.nan_to_num([0 * np.sqrt(0.4 - s)], nan=0.5)[0]", "nan_to_num"),
        ("m[1] += 0.5 - pd.Series([0.5 + 0 * np.sqrt(0.4 - s)]).sum()", "other values"),
    ],
)
def test_what_is_not_modelled_stops_the_proof(body, cause):
    models = spiked(body)
    result = dec(models, 1, reference=BASE)
    assert cause in models.fault
    assert (result.proved, result.converged, result.upper) == (False, False, math.inf)


def logits(theta, doses):
    values = np.zeros(len(doses))
    for at, dose in enumerate(doses):
        values[at] = theta["level"] + theta["slope"] * dose
    return values


class Curve:
    def __call__(self, theta):
        return expit(np.array([theta[0], -theta[1]], dtype=float))


@pytest.mark.parametrize(
    "function",
    [
        Curve(),
        partial(logits, doses=X),
        lambda t: ndtr(logits(t, X)) * np.floor(np.array([2.5])),
        lambda t: expit([t[0], 0.0]) + np.max([t[0], t[1]]),
        lambda t: np.clip(t, a_min=0.2, a_max=0.8) + t.clip(max=0.5),
        lambda t: np.polyval(t, X),
        lambda t: np.cumsum(t[1] * X) / np.prod(t + 2),
        lambda t: np.clip(np.outer(X, t).max(axis=1), 0.2, 0.9).T,
        lambda t: [np.linalg.norm(t), t @ t, np.dot(t, [1, 2]), t.mean()],
        lambda t: np.exp(np.array([t[0], 1.0 * t[1]])) * np.where([True, False], t[0], t[1]),
        lambda t: X ** t[1] / (X ** t[1] + 0.5 ** t[1]) + (X / t[1]) ** t[1],
        lambda t: np.concatenate([t ** np.arange(2), np.log1p(t[1:])]),
        lambda t: pd.Series(X, list("abcde")) * t[0] + t[1],
        lambda t: t[0] * pd.Series(X, list("abcde")) + t[1] * pd.Series(X, list("edcba")),
    ],
)
def test_ordinary_numpy_is_proved(function):
    assert ParametricClass(function, BOX).fault is None


@pytest.mark.parametrize("function", [gamma, softmax, np.sort, lambda t: np.ma.log(t - 1).data])
def test_other_functions_are_named_as_the_fault(function):
    assert "cannot be run on intervals" in ParametricClass(function, [(1, 2)] * 2).fault


def test_a_change_to_theta_does_not_reach_the_rewards():
    def doubled(theta):
        theta *= 2
        return theta

    models = ParametricClass(doubled, [(0, 1)] * 2, rewards=lambda theta: theta)
    result = decopt.score(models, 0, [1, 0], reference=[0, 0])
    assert result.lower <= 1 <= result.upper < 1.002


def test_a_function_with_a_memory_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="theta alone"):
        ParametricClass(lambda t: t + 1e-6 * rng.random(2), BOX)


def hidden(theta):
    return [0.5, 0.4 + theta[0] / 20 + float(bump(theta))]


def test_with_no_proof_every_call_gives_a_true_bound_and_an_estimate(tmp_path):
    models = ParametricClass(hidden, [(0, 1)], noise="bernoulli")
    reference = models.at(0)
    least = dec(models.members([0, PEAK]), 1, reference=0).lower
    result = dec(models, 1, reference=reference)
    assert result.lower <= result.estimate < least <= result.upper <= 1 + 1e-12
    assert f"about {result.estimate:.6g} by search, not proved" in repr(result)

    scored = decopt.score(models, 1, [1, 0], reference=reference)
    assert scored.upper >= 0.43
    assert (scored.proved, scored.converged) == (False, False)

    decopt.save(result, tmp_path / "result.json")
    loaded = decopt.load(tmp_path / "result.json")
    assert decopt.verify(loaded)
    assert (loaded.upper, loaded.estimate, loaded.proved) == (result.upper, result.estimate, False)


def test_a_curve_with_no_proof_has_the_rate_of_its_estimates():
    arms = ParametricClass(lambda t: [float(t[0]), t[1]], [(-9, 9)] * 2)
    curve = decopt.dec_curve(arms, [10, 100], reference=[0, 0])
    assert np.isinf(curve.upper).all()
    assert curve.estimate == pytest.approx([1 / 40, 1 / 400], rel=2e-3)
    assert "gamma^-1.00, from the estimates" in repr(curve)

    average = decopt.constrained_dec(arms, 0.1, reference=[0, 0], kind="average", tolerance=1e-3)
    assert (average.estimate, average.upper) == (pytest.approx(0.1, abs=2e-3), math.inf)


def test_a_file_with_a_searched_upper_end_opens_with_it_as_the_estimate(tmp_path):
    saved = json.loads(
        (Path(__file__).parents[1] / "store/version2/parametric-dec.json").read_text()
    )
    (tmp_path / "old.json").write_text(json.dumps(saved | {"proved": False}))
    result = decopt.load(tmp_path / "old.json")
    assert (result.estimate, result.upper, result.converged) == (saved["upper"], math.inf, False)
    assert decopt.verify(result)


class Fixed:
    def predict(self, context=None):
        return BASE

    def update(self, decision, outcome, context=None):
        pass


@pytest.mark.parametrize("estimator", [None, Fixed()])
def test_e2d_plays_with_no_proof_and_certifies_nothing(estimator):
    models = ParametricClass(lambda t: [0.5, float(t[0])], [(0, 1)], noise="gaussian")
    agent = online.E2D(models, rounds=10, divergence="squared", estimator=estimator, rng=0)
    for _ in range(2):
        agent.update(choice := agent.act(), 0.5)
    assert choice.p.min() > 0
    assert agent.certificate().bound == math.inf


SIZES = np.concatenate([np.logspace(-300, 300, 41), np.random.default_rng(0).uniform(0, 40, 80)])
SIGNED = np.concatenate([SIZES, -SIZES])
MODERATE = np.concatenate([SIGNED[abs(SIGNED) < 700], [-700.1, -300.7, 300.7, 700.1]])


@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        *((name, getattr(mpmath, name), MODERATE) for name in ("exp", "expm1", "sinh", "cosh")),
        *((name, getattr(mpmath, name), SIZES) for name in ("sqrt", "log", "log10", "log1p")),
        *((name, getattr(mpmath, name), SIGNED) for name in ("sin", "cos")),
        ("log2", lambda x: mpmath.log(x, 2), SIZES),
        ("tanh", mpmath.tanh, MODERATE),
        ("arctan", mpmath.atan, SIGNED),
        ("expit", lambda x: 1 / (1 + mpmath.exp(-x)), MODERATE),
        ("ndtr", mpmath.ncdf, MODERATE),
    ],
)
def test_each_function_is_as_accurate_as_is_allowed_for(name, exact, points):
    with np.errstate(all="ignore"):
        like = affine.of_boxes(np.zeros((1, 1)), np.zeros((1, 1)))
        form = affine.UNARY[name](affine.constant(points, like))
    with mpmath.workdps(40):
        for point, center, error, low, high in zip(
            points, *(part[:, 0] for part in form[:4]), strict=True
        ):
            value = exact(mpmath.mpf(point))
            assert float(low) <= value <= float(high)
            assert abs(value - float(center)) <= float(error)
