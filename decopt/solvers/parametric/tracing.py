"""Runs a plain numpy function on forms, through numpy's own dispatch.

A function with no rule here gets an object array of single forms. It can then only compute with
the operations below, or fail: comparing a form, or turning it into a number, is refused.
"""

import math
from collections.abc import Callable, Iterator
from functools import partialmethod, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from decopt.arrays import Floats, Mask
from decopt.names import Names
from decopt.solvers.parametric import forms, functions
from decopt.solvers.parametric.forms import Form

#: A range that passes the end of a domain by less than this share of its size only touches it.
_TOUCH = 1e-12


class UntraceableError(TypeError):
    """An operation has no rule on forms. The message names it."""


class Traced(NDArrayOperatorsMixin):
    """An array that depends on the parameters, over many boxes at once.

    All arrays of one run share ``doubts``, which marks the boxes in which some argument may have
    left its function's domain. Forms hold wherever none has.
    """

    def __init__(self, form: Form, doubts: Mask, names: Names = ()) -> None:
        self.form, self.doubts, self._names = form, doubts, names
        self.shape, self.ndim, self.size = form.shape, len(form.shape), math.prod(form.shape)

    @classmethod
    def of_boxes(cls, lows: Floats, highs: Floats, names: Names = ()) -> "Traced":
        """Stand for theta, given the (boxes, parameters) corners."""
        return cls(forms.of_boxes(lows, highs), np.zeros(len(lows), dtype=bool), names)

    def like(self, form: Form) -> "Traced":
        """Wrap another form of the same run."""
        return Traced(form, self.doubts)

    def lift(self, value: Any) -> Form:
        """Enclose anything that a function may hold: forms, numbers, or a nest of both."""
        if isinstance(value, Traced):
            return value.form
        array = np.asarray(value)
        if array.dtype != object:
            return forms.constant(array, self.form)
        parts = [
            self.lift(each if isinstance(each, Traced) else float(each)) for each in array.flat
        ]
        return forms.stack(parts).take(np.arange(array.size).reshape(array.shape))

    def inside(self, least: float, most: float = math.inf) -> Form:
        """Return the form as it is where it lies in a domain, and mark where it may not."""
        low, high = self.form.low, self.form.high
        touch = _TOUCH * np.minimum(np.maximum(high, -low), 1e300) + 1e-100
        outside = (low < least - touch) | (high > most + touch)
        self.doubts |= outside.reshape(self.size, -1).any(axis=0)
        return forms.within(self.form, least, most)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        # After `x += y`, Python binds x to whatever is returned.
        if options.pop("out", inputs)[0] is not inputs[0] or options or method != "__call__":
            raise UntraceableError(f"{name}.{method}" if method != "__call__" else f"{name}(out=)")
        if name in functions.UNARY:
            least = functions.DOMAINS.get(name)
            return self.like(
                functions.UNARY[name](self.form if least is None else self.inside(least))
            )
        if name not in (*functions.BINARY, "power", "float_power", "matmul"):
            raise UntraceableError(name)
        x, y = map(self._operand, inputs)
        if name == "matmul":
            return self._product(x, y)
        if name.endswith("power"):
            return self._power(x, y)
        if name == "multiply" and not isinstance(x, Traced):
            x, y = y, x
        if name in ("multiply", "divide") and not isinstance(y, Traced):
            return self.like(forms.scale(x.form, (y if name == "multiply" else 1 / y)[..., None]))
        return self.like(functions.BINARY[name](self.lift(x), self.lift(y)))

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function.__name__ in ("sum", "mean", "max", "min", "amax", "amin", "clip"):
            method: Callable[..., Any] = vars(Traced)[function.__name__.removeprefix("a")]
            return method(self.like(self.lift(given[0])), *given[1:], **options)
        if function is np.dot and all(0 < np.ndim(each) < 3 for each in given):
            return self._product(*map(self._operand, given))
        if function.__name__ in ("ndim", "shape", "size"):
            return function(self._places(), *given[1:], **options)
        try:
            found = function(*_objects(given), **{key: _objects(options[key]) for key in options})
        except UntraceableError:
            raise
        except Exception as error:
            raise UntraceableError(function.__name__) from error
        # One made from scratch, as by zeros_like, stays an array so that it can be filled in.
        filled = type(found) is np.ndarray and any(isinstance(each, Traced) for each in found.flat)
        return self.like(self.lift(found)) if filled else found

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if dtype is not None and np.dtype(dtype) != object:
            float(self)
        entries = np.empty(self.size, dtype=object)
        for at in range(self.size):
            entries[at] = self.like(self.form.take(at))
        return entries.reshape(self.shape)

    def __getitem__(self, key: Any) -> "Traced":
        place = self._names.index(key) if isinstance(key, str) else self._places()[key]
        return self.like(self.form.take(place))

    def __len__(self) -> int:
        return len(self._places())

    def __iter__(self) -> Iterator["Traced"]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise UntraceableError("a branch on a parameter")

    def __float__(self) -> NoReturn:
        raise UntraceableError("conversion to float")

    @property
    def T(self) -> "Traced":
        """The transpose."""
        return self.like(self.form.take(self._places().T))

    def reshape(self, *shape: Any) -> "Traced":
        return self.like(self.form.take(self._places().reshape(*shape)))

    def ravel(self) -> "Traced":
        return self.reshape(-1)

    def copy(self) -> "Traced":
        return self

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> "Traced":
        terms = self._terms(axis, keepdims)
        return self.like(forms.combine(np.ones(len(terms)), self.form.take(terms)))

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self.sum(axis, keepdims=keepdims) / len(self._terms(axis, keepdims))

    def max(self, axis: Any = None, *, keepdims: bool = False) -> "Traced":
        return self.like(reduce(forms.maximum, map(self.form.take, self._terms(axis, keepdims))))

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return -(-self).max(axis, keepdims=keepdims)

    def _apply(self, name: str) -> Any:
        return vars(np)[name](self)

    def _places(self) -> Any:
        return np.arange(self.size).reshape(self.shape)

    def _terms(self, axis: Any, keepdims: bool) -> Any:
        """Lay out the positions so that a reduction runs over the first axis."""
        places = self._places()
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        shape = np.shape(places.sum(axes, keepdims=keepdims))
        return np.moveaxis(places, axes, range(len(axes))).reshape(-1, *shape)

    def _operand(self, value: Any) -> Any:
        """Return a form if a parameter moves the value, and otherwise an array of floats."""
        if isinstance(value, Traced):
            return value
        array = np.asarray(value)
        return self.like(self.lift(array)) if array.dtype == object else array.astype(float)

    def _product(self, x: Any, y: Any) -> Any:
        if not (0 < x.ndim < 3 and 0 < y.ndim < 3):
            raise UntraceableError("matmul of stacked matrices")
        if not isinstance(x, Traced):
            return self.like(forms.combine(x, y.form))
        if not isinstance(y, Traced):
            return self._product(y.T, x.T).T
        return (x * y).sum(-1) if y.ndim == 1 else (x[..., None] * y).sum(-2)

    def _power(self, base: Any, exponent: Any) -> Any:
        if isinstance(exponent, Traced):
            return np.exp(exponent * np.log(base))
        if exponent.ndim:
            return self.like(self.lift(np.power(np.asarray(base), exponent.astype(object))))
        exponent = float(exponent)
        form = base.form if exponent.is_integer() else base.inside(0.0)
        return self.like(functions.power(form, exponent))


# On an object array, numpy calls a method of the ufunc's name on each entry.
for _name in functions.UNARY.keys() & vars(np).keys():
    setattr(Traced, _name, partialmethod(Traced._apply, _name))


def _objects(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_objects, value))
    return np.asarray(value) if isinstance(value, Traced) else value
