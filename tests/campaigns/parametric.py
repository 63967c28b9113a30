"""Affine arithmetic against mpmath, and the parametric DEC's upper end against dense sampling."""

import warnings
from itertools import product

import mpmath
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtr

from decopt import DecoptWarning, FiniteClass, ParametricClass, dec, noise, verify
from decopt.numerics.intervals.calling import Rebinding, call
from decopt.numerics.intervals.tracing import Traced

#: Each operation in numpy and in mpmath, with an argument that is always in its domain.
UNARY = [
    (np.exp, mpmath.exp),
    (np.expm1, mpmath.expm1),
    (np.tanh, mpmath.tanh),
    (np.sinh, mpmath.sinh),
    (np.cosh, mpmath.cosh),
    (np.arctan, mpmath.atan),
    (np.sin, mpmath.sin),
    (np.cos, mpmath.cos),
    (ndtr, mpmath.ncdf),
    (expit, lambda x: 1 / (1 + mpmath.exp(-x))),
    (lambda x: np.log(abs(x) + 1e-9), lambda x: mpmath.log(abs(x) + 1e-9)),
    (lambda x: np.log10(x * x + 0.1), lambda x: mpmath.log10(x * x + 0.1)),
    (lambda x: np.log2(x**2 + 0.5), lambda x: mpmath.log(x**2 + 0.5, 2)),
    (lambda x: np.log1p(x**2), lambda x: mpmath.log1p(x**2)),
    (lambda x: np.sqrt(abs(x)), lambda x: mpmath.sqrt(abs(x))),
    *((f, f) for f in (abs, lambda x: x**3, lambda x: x**-2, lambda x: abs(x) ** 1.7)),
    *((f, f) for f in (lambda x: 0.3**x, lambda x: 1e6 - x, lambda x: x / 3)),
]
BINARY = [
    (np.maximum, max),
    (np.minimum, min),
    (lambda x, y: np.array([0.1, -3.0]) @ np.stack([x, y]), lambda x, y: 0.1 * x - 3 * y),
    *((f, f) for f in (lambda x, y: x + y, lambda x, y: x - y, lambda x, y: x * y)),
    *((f, f) for f in (lambda x, y: x / y, lambda x, y: (x * x + 0.5) ** y)),
]


def expression(rng, depth):
    """Return a random function of (theta, side), where side 0 is numpy and 1 is mpmath."""
    if not depth:
        at = rng.integers(2)
        return lambda theta, side: theta[at]
    rules = UNARY if rng.random() < 0.6 else BINARY
    rule = rules[rng.integers(len(rules))]
    parts = [expression(rng, rng.integers(depth)) for _ in range(1 if rules is UNARY else 2)]

    def function(theta, side):
        arguments = [part(theta, side) for part in parts]
        if side and max(map(abs, arguments)) > 1e8:
            raise OverflowError  # Its exponential's exponential would take mpmath minutes.
        return rule[side](*arguments)

    return function


def check_forms(seed):
    rng = np.random.default_rng(seed)
    function = expression(rng, 3)
    lows = rng.normal(size=(8, 2)) * 10 ** rng.uniform(-2, 0.3, (8, 1))
    highs = lows + 10 ** rng.uniform(-1, 0, (8, 2)) * np.logspace(-16, 0.5, 8)[:, None] ** 0.5
    highs[0] = lows[0]
    with np.errstate(all="ignore"):
        form = function(Traced.of_boxes(lows, highs), 0).form
    assert not np.isnan([form.center, form.error, form.low, form.high]).any()
    with mpmath.workdps(80):
        for box in range(8):
            for place in [*rng.choice([-1.0, 1.0], (2, 2)), *rng.uniform(-1, 1, (3, 2))]:
                place = [mpmath.mpf(t) for t in place]
                ends = zip(lows[box].tolist(), highs[box].tolist(), place, strict=True)
                point = [low * (1 - t) / 2 + high * (1 + t) / 2 for low, high, t in ends]
                try:
                    exact = function(point, 1)
                except ArithmeticError:
                    continue
                assert float(form.low[box]) <= exact <= float(form.high[box])
                linear = mpmath.fdot(form.slopes[:, box].tolist(), place) + float(form.center[box])
                assert abs(exact - linear) <= float(form.error[box])


#: Statements on the vectors ``a``, ``b`` and ``c``, of 4 entries, and the scalar ``s``.
STATEMENTS = """
{u} = {v}
{u} = {v}[::-1]
{u} = {v}[[1, 0, 3, 3]]
{u} = {v}.copy()
{u} = np.asarray({v})
{u} = np.array({v})
{u} = np.flip({v})
{u} = {v}.reshape(2, 2).T.ravel()
{u} = ({v}.reshape(2, 2).T + 1).reshape(4)
{u} = np.zeros(4)
{u} = np.full(4, s)
{u} = np.ones_like({v})
{u} = K * 2
{u} = np.array([s, {v}[{i}], 0.5, {w}[{j}]])
{u} = np.concatenate([{v}[2:], {w}[:2]])
{u} = np.where(MASK, {v}, {w})
{u} = np.cumsum({v})
{u} = np.{f}({v})
{u} = expit({v})
{u} = np.{g}({v}, {w})
{u} = np.clip({v}, a_min=-0.3, a_max=0.6)
{u} = np.outer({v}, {w}).mean(axis=1)
{u} {op}= {v}
{u} {op}= s
{u} {op}= K
{u}[1:] {op}= {v}[:-1]
{u}[[0, 0, 2]] {op}= {v}[:3]
{u}[MASK] {op}= s
{u}[{i}] {op}= {v}[{j}]
{u}[{i}] = s
{u}[::2] = {v}[:2]
{u}[1:] = {v}[:-1]
{u}[MASK] = {v}[1:3]
{u}[:] = {v}[::-1]
{u}.reshape(2, 2)[:, 1] = s
{u}.reshape(2, 2).T[0] {op}= {v}[:2]
{u}.fill(s)
{u}.clip(-0.5, 0.5, out={v})
np.{f}({v}, out={u})
np.subtract({v}, {w}, {u})
np.{g}({v}, K, out={u}, where=MASK)
np.copyto({u}, {v}, where=MASK)
s = {u}[{i}]
s = {u} @ {v}
s = {u}.max()
r = s; r += 1
r = np.array(s); q = r; q += 1; s = r[()]
""".strip().splitlines()
#: These must stop the proof, or else be right.
DOUBTFUL = """
{u}.sort()
np.put({u}, [0], s)
np.add.at({u}, [0, 0], 1)
np.cumsum({v}, 0, None, {u})
np.dot(np.eye(4)[::-1], {v}.copy(), out={u})
{u} = np.add({v}, 1, dtype=np.float32) + {w}
{u} = {v}.astype(int) + {w}
{u} = np.abs({v} + 1j)
s = np.sum({u}, where=MASK)
s = np.max({u}, initial=0.5)
""".strip().splitlines()


def check_program(seed):
    """Check a random function's enclosures at sampled points. Return whether it has any."""
    rng = np.random.default_rng(seed)
    choices = {
        **dict.fromkeys("uvw", ("a", "b", "c")),
        **dict.fromkeys("ij", range(4)),
        "op": ("+", "-", "*"),
        "f": ("sin", "tanh", "abs", "negative", "square"),
        "g": ("add", "subtract", "multiply", "maximum", "minimum"),
    }
    lines = ["def function(a):", "b, c, s = a * K, np.cos(a), a[0]"]
    for _ in range(rng.integers(2, 8)):
        statement = rng.choice(DOUBTFUL if rng.random() < 0.04 else STATEMENTS)
        lines.append(statement.format(**{key: rng.choice(of) for key, of in choices.items()}))
    source = "\n    ".join([*lines, "return np.concatenate([a, b, c, [s]])"])
    scope = {"np": np, "expit": expit, "K": rng.normal(size=4), "MASK": np.arange(4) % 3 == 0}
    exec(source, scope)
    lows = rng.normal(size=(3, 4))
    highs = lows + np.array([[0.0], [1e-3], [0.5]])
    for rebinds in Rebinding:
        try:
            with np.errstate(all="ignore"):
                form = call(scope["function"], Traced.of_boxes(lows, highs), rebinds=rebinds).form
        except (TypeError, ValueError, AttributeError):
            continue
        for box, place in product(range(3), rng.uniform(-1, 1, (4, 4))):
            exact = scope["function"](lows[box] + (highs - lows)[box] * (1 + place) / 2)
            linear = form.center[:, box] + form.slopes[..., box] @ place
            assert ((form.low[:, box] <= exact) & (exact <= form.high[:, box])).all(), source
            assert (abs(exact - linear) <= form.error[:, box]).all(), source
        assert (form.high - form.low)[:, 0].max() <= 1e-6 * (1 + abs(form.high[:, 0]).max()), source
        return True
    return False


NOISES = [
    (None, 1.0),
    (noise.Bernoulli(), 1.0),
    (noise.Gaussian(0.2), 1.0),
    (noise.Poisson(), 8.0),
    (noise.Exponential(), 3.0),
    (noise.Binomial(7), 7.0),
    (noise.Categorical(), 1.0),
]


def random_class(rng):
    """Return a class, its functions on many points at once, and the middle of any spike."""
    size, count = rng.integers(1, 4), rng.integers(2, 6)
    slopes, waves = rng.normal(size=(2, size, count))
    middle, width = rng.uniform(-1, 1, size), 10 ** rng.uniform(-5, -1)
    spike = rng.normal(size=count) * 3 * (rng.random() < 0.5)
    bend = [np.sin, np.tanh, np.abs, np.square][rng.integers(4)]
    kind, top = NOISES[rng.integers(len(NOISES))]
    prices, paid = rng.uniform(0.5, 1.5, count), rng.integers(3)

    def chances(theta):
        near = np.exp(-(((theta - middle) / width) ** 2).sum(axis=-1, keepdims=True))
        return expit(theta @ slopes + bend(theta @ waves) / 2 + near * spike)

    def shown(theta):
        x = chances(theta)
        if isinstance(kind, noise.Categorical):
            return np.stack([x * x, 2 * x * (1 - x), (1 - x) ** 2], axis=-1)
        return top * x

    def rewards(theta):
        return prices * chances(theta) if paid == 1 else -abs(chances(theta) - 0.4)

    rewards = rewards if paid or isinstance(kind, noise.Categorical) else None
    models = ParametricClass(shown, [(-1, 1)] * size, noise=kind, rewards=rewards, time_limit=20)
    return models, middle, width


#: Rising curves, then three that go flat or turn, where the adversary has many local maxima.
CURVES = [
    expit,
    ndtr,
    lambda z: np.exp(2 * z) / (1 + np.exp(2 * z)),
    lambda z: np.clip(0.5 + z / 4, 0.02, 0.98),
    lambda z: 0.05 + 0.9 * np.exp(-z * z),
    lambda z: expit(z + np.sin(3 * z)),
]


def linked_class(rng, size, count, curve):
    """Return a class whose decisions each depend on one linear form."""
    slopes, shifts = rng.normal(size=(size, count)) / np.sqrt(size), rng.normal(size=count)
    kind, top = NOISES[rng.integers(len(NOISES) - 1)]
    prices = rng.uniform(0.5, 1.5, count)

    def shown(theta):
        return top * curve(theta @ slopes + shifts)

    rewards = (lambda theta: prices * shown(theta)) if rng.random() < 0.4 else None
    return ParametricClass(shown, [(-1, 1)] * size, noise=kind, rewards=rewards, time_limit=20)


def check_linked(seed):
    rng = np.random.default_rng(seed)
    size, kind = rng.integers(6, 13), rng.integers(len(CURVES))
    models = linked_class(rng, size, rng.integers(2, 14 if kind < 3 else 5), CURVES[kind])
    assert_dec(rng, models, np.zeros(size), 1.0)


def check_dec(seed):
    rng = np.random.default_rng(seed)
    assert_dec(rng, *random_class(rng))


def assert_dec(rng, models, middle, width):
    size, gamma = len(middle), 10 ** rng.uniform(-0.5, 5)
    divergence = "squared" if models.noise is None else rng.choice(["squared", "hellinger", "kl"])
    reference = models.at(rng.uniform(-1, 1, size))
    if rng.random() < 0.2:
        reference = 0.9 * reference.means + 0.1 * models.at(middle).means
    with warnings.catch_warnings():
        warnings.simplefilter("error", DecoptWarning)
        result = dec(models, gamma, reference=reference, divergence=str(divergence))
    assert result.proved
    assert verify(result)

    def payoffs(points):
        points = np.clip(np.atleast_2d(points), -1, 1)
        rewards = models.rewards and models.rewards(points)
        table = FiniteClass(models.function(points), noise=models.noise, rewards=rewards)
        return table.gaps - gamma * table.divergences(np.asarray(reference), str(divergence))

    near = [
        rng.normal(at, spread, (300, size)) for at in result.parameters for spread in (1e-4, 1e-2)
    ]
    points = np.vstack(
        [rng.uniform(-1, 1, (5000, size)), rng.normal(middle, width, (1000, size)), *near]
    )
    earned = payoffs(points) @ result.p
    options = {"maxfev": 60, "xatol": 0, "fatol": 0}
    start = points[earned.argmax()]
    polished = minimize(
        lambda x: -(payoffs(x) @ result.p)[0], start, method="Nelder-Mead", options=options
    )
    assert max(earned.max(), -polished.fun) <= result.upper + 1e-14
    assert result.lower <= (result.prior @ payoffs(result.parameters)).min() + 1e-14
    assert result.upper - result.lower <= 1.001e-3 * abs(result.lower) + 1e-6
