"""Elementary functions of forms. Each takes its argument to lie in its domain."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.parametric import forms
from decopt.solvers.parametric.forms import ROUNDING, Form, along

#: ``ndtr`` and the normal density lose up to about x^2 epsilons, as they round x^2 / 2 before its
#: exponential. That is 1,400 where they underflow, and this allows 4,096.
_NORMAL_ACCURACY = 128.0


def power(x: Form, exponent: float) -> Form:
    """Enclose ``x ** exponent``. Only a whole exponent takes a negative ``x``."""
    if exponent in (0, 1):
        return x if exponent else forms.constant(np.ones(x.shape), x)
    symmetry = ""
    if not exponent.is_integer():
        x = forms.within(x, 0.0, math.inf)
    elif exponent > 0:
        symmetry = "odd" if exponent % 2 else "even"
    else:
        pole = (x.low <= 0) & (x.high >= 0)
        x = x._replace(low=np.where(pole, np.nan, x.low))
    return along(x, lambda at: at**exponent, lambda at: exponent * at**exponent / at, symmetry)


def absolute(x: Form) -> Form:
    """Enclose ``|x|``."""
    return forms.within(forms.maximum(x, forms.negative(x)), 0.0, math.inf)


def minimum(x: Form, y: Form) -> Form:
    """Enclose ``min(x, y)``."""
    return forms.negative(forms.maximum(forms.negative(x), forms.negative(y)))


def _wave(x: Form, curve: Any, slope: Any) -> Form:
    """Enclose a sine or a cosine, whose second derivative is minus itself."""
    middle = x.low / 2 + x.high / 2
    radius = np.maximum(x.high - middle, middle - x.low)
    value, steepness = curve(middle), slope(middle)
    swing = np.abs(steepness) * radius + radius * radius / 2 + ROUNDING
    low, high = np.fmax(value - swing, -1.0), np.fmin(value + swing, 1.0)
    above, below = (np.maximum(side, 0.0) * radius * radius / 4 for side in (-low, high))
    bend = above + below + ROUNDING * (1 + radius)
    return forms.tangent(x, middle, value + above - below, steepness, bend, low, high)


def _special(name: str, at: Floats) -> Floats:
    from scipy import special

    return np.asarray(vars(special)[name](at))


_expit, _ndtr = partial(_special, "expit"), partial(_special, "ndtr")


def _normal_density(at: Floats) -> Floats:
    return np.asarray(np.exp(-at * at / 2) / math.sqrt(2 * math.pi))


#: By the name of the ufunc.
UNARY: dict[str, Callable[[Form], Form]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "negative": forms.negative,
    "absolute": absolute,
    "fabs": absolute,
    "square": lambda x: power(x, 2.0),
    "sqrt": lambda x: power(x, 0.5),
    "reciprocal": lambda x: power(x, -1.0),
    "exp": lambda x: along(x, np.exp, np.exp),
    "expm1": lambda x: along(x, np.expm1, np.exp),
    "log": lambda x: along(x, np.log, np.reciprocal),
    "log2": lambda x: along(x, np.log2, lambda at: 1 / math.log(2) / at),
    "log10": lambda x: along(x, np.log10, lambda at: 1 / math.log(10) / at),
    "log1p": lambda x: along(x, np.log1p, lambda at: 1 / (1 + at)),
    "tanh": lambda x: along(x, np.tanh, lambda at: np.cosh(at) ** -2, "odd"),
    "sinh": lambda x: along(x, np.sinh, np.cosh, "odd"),
    "cosh": lambda x: along(x, np.cosh, np.sinh, "even"),
    "arctan": lambda x: along(x, np.arctan, lambda at: 1 / (1 + at * at), "odd"),
    "sin": lambda x: _wave(x, np.sin, np.cos),
    "cos": lambda x: _wave(x, np.cos, lambda at: -np.sin(at)),
    "expit": lambda x: along(x, _expit, lambda at: np.cosh(at / 2) ** -2 / 4, "odd"),
    "ndtr": lambda x: along(x, _ndtr, _normal_density, "odd", _NORMAL_ACCURACY),
}
#: The least valid argument, where there is one.
DOMAINS = {"sqrt": 0.0, "log": 0.0, "log2": 0.0, "log10": 0.0, "log1p": -1.0}

BINARY: dict[str, Callable[[Form, Form], Form]] = {
    "add": forms.add,
    "subtract": lambda x, y: forms.add(x, forms.negative(y)),
    "multiply": forms.multiply,
    "divide": lambda x, y: forms.multiply(x, power(y, -1.0)),
    "maximum": forms.maximum,
    "minimum": minimum,
}
