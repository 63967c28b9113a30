"""Each operation, in each precision, holds the value that exact or far finer arithmetic gives."""

import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Rejection, prove
from decopt.checking.rounding import FloatRounding, PreciseRounding

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[np.float64, np.longdouble, 160])
def iv(request):
    kind = request.param
    return Arithmetic(PreciseRounding(kind) if kind == 160 else FloatRounding(kind))


def exact(number):
    if abs(number) == math.inf:
        return float(number)
    if isinstance(number, (float, np.floating)):
        return Fraction(*number.as_integer_ratio())
    return int(mpmath.sign(number)) * Fraction(abs(number.man)) * Fraction(2) ** number.exp


def holds(found, values):
    ends = zip(found.low.ravel(), np.ravel(values), found.high.ravel(), strict=True)
    return all(exact(low) <= value <= exact(high) for low, value, high in ends)


def draw(iv, rng, shape, spread):
    """Return intervals, some of them points or zero, and an exact number in each."""
    points = rng.normal(size=shape) * 10.0 ** rng.integers(-spread, spread + 1, shape)
    points *= rng.random(shape) < 0.9
    below, above = (rng.choice([0, 0, 1e-9, 3], shape) * abs(points) for _ in range(2))
    return Interval(iv, points - below, points + above), np.frompyfunc(Fraction, 1, 1)(points)


@pytest.mark.parametrize("spread", [0, 300])
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_the_four_operations(iv, operation, spread):
    rng = np.random.default_rng(spread)
    (a, x), (b, y) = draw(iv, rng, 300, spread), draw(iv, rng, 300, spread)
    assert holds(operation(a, b)[y != 0], operation(x[y != 0], y[y != 0]))
    assert holds(operation(abs(a), abs(b))[y != 0], operation(abs(x[y != 0]), abs(y[y != 0])))


@pytest.mark.parametrize("spread", [0, 3, 170])
def test_sums_and_products(iv, spread):
    rng = np.random.default_rng(spread)
    (a, x), (b, y) = draw(iv, rng, (5, 13), spread), draw(iv, rng, (13, 4), spread)
    assert holds(a @ b, x @ y)
    assert holds(a[0] @ b, x[0] @ y)
    assert holds(a @ b[:, 0], x @ y[:, 0])
    assert holds(iv(x.astype(float)) @ y.astype(float), x @ y)
    assert holds(a.sum(), x.sum(1))
    assert holds(a.sum(0), x.sum(0))
    assert holds(a.max(), x.max(1))
    assert holds(a.square(), x * x)
    assert holds(abs(a).normalised(), abs(x) / abs(x).sum(1, keepdims=True))


@pytest.mark.parametrize("name", ["sqrt", "exp", "expm1", "log", "log1p"])
def test_functions(iv, name):
    rng = np.random.default_rng(0)
    points = np.array([*10.0 ** rng.uniform(-320, 0, 40), *rng.uniform(0, 800, 40), 1.0])
    points = np.append(points, -points) if "exp" in name else points
    with mpmath.workprec(2000):
        values = [exact(getattr(mpmath, name)(point)) for point in points.tolist()]
    found = getattr(iv(points), name)()
    assert holds(found, values)
    usual = (abs(points) > 1e-300) & (abs(points) < 700)
    assert (found.high - found.low <= 1e-14 * abs(found.high))[usual].all()


def test_zero_and_infinity(iv):
    for zero in (iv(0.1) - 0.1, iv(0.0) * math.inf, iv(0.0) / 0.0, iv(1.0).log()):
        assert zero.low == 0 == zero.high
    assert (iv(1.0) / -0.0).low > 1e300
    undefined = iv(math.inf) - math.inf
    assert undefined.low <= 0 <= undefined.high


def test_only_open_rows_get_more_precision():
    sizes, seen = np.array([1.0, 1e-300, -1e-300]), []

    def sides(iv, rows):
        seen.append(rows.tolist())
        return 1.0, iv(sizes[rows]) + 1.0

    prove(sides, 2, "false")
    assert seen[0] == [0, 1]
    assert all(rows == [1] for rows in seen[1:])
    with pytest.raises(Rejection, match="row 2"):
        prove(sides, 3, "row {}".format)
    with pytest.raises(Rejection):
        prove(lambda iv, rows: (iv(0.5) * 2, 1.0), 1, "equal", strict=True)
