"""Runs a plain numpy function on forms, through numpy's own dispatch.

Only what is listed here is modelled, and anything else is refused: a function, a keyword, a type of
number, comparing a form, or turning it into a float. Views share their memory as numpy's do. Where
numpy may return either a view or a copy, writing to either array is refused.
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partialmethod, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from decopt.core.arrays import Floats, Mask
from decopt.core.names import Names
from decopt.numerics.intervals import affine
from decopt.numerics.intervals.affine import Affine

#: A range that passes the end of a domain by less than this share of its size only touches it.
_TOUCH = 1e-12
_LIBRARIES = ("decopt", "numpy", "scipy", "pandas")
#: The functions that a method of ``Traced`` stands for.
METHODS = {np.amax: "max", np.amin: "min"} | {
    vars(np)[name]: name for name in ("sum", "mean", "max", "min", "clip", "ravel", "reshape")
}
_LIKE = {np.zeros_like: (0.0,), np.ones_like: (1.0,), np.empty_like: (math.nan,), np.full_like: ()}
#: These only move, add and multiply entries, so numpy's own code runs on an array of single forms.
_ENTRYWISE = {np.linalg.norm} | {
    vars(np)[name]
    for name in """
        append array_split atleast_1d atleast_2d average block broadcast_arrays broadcast_to
        column_stack concatenate convolve cross cumprod cumsum delete diag diagonal diff dot dstack
        einsum expand_dims flip fliplr flipud hstack inner insert kron moveaxis outer polyval prod
        repeat roll split squeeze stack std swapaxes take tensordot tile trace transpose trapezoid
        tril triu var vdot vstack where
    """.split()  # noqa: SIM905
}


class UntraceableError(TypeError):
    """An operation has no rule on forms. The message names it."""


class Step(NamedTuple):
    """A ufunc that was applied to forms, and to arrays of floats."""

    result: Affine
    name: str
    operands: list[Any]


@dataclass
class TracedRun:
    """What all the arrays that come from one theta share."""

    #: The boxes in which some argument may have left its function's domain. Forms hold wherever
    #: none has.
    doubts: Mask
    #: It is kept, since the function may catch it and go on by a way that numbers do not take.
    refusal: UntraceableError | None = None
    #: If this is a list, the steps are recorded in it.
    steps: list[Step] | None = None

    def refuse(self, operation: str) -> NoReturn:
        """Stop the proof."""
        self.refusal = UntraceableError(operation)
        raise self.refusal


@dataclass
class _Memory:
    """The entries that an array shares with its views."""

    form: Affine
    #: Whether some array that is not known to share them may do so.
    locked: bool = False


class Traced(NDArrayOperatorsMixin):
    """An array of float64 that depends on the parameters, over many boxes at once.

    ``places`` are the flat positions of its entries in ``memory``. They are indexed as the array
    is, so numpy itself says what is a view, and what is a scalar, which cannot be changed.
    """

    def __init__(self, run: TracedRun, memory: _Memory, places: Any, names: Names = ()) -> None:
        self.run, self._memory, self._places, self._names = run, memory, places, names
        self.shape, self.ndim, self.size = places.shape, places.ndim, places.size

    @classmethod
    def of_boxes(cls, lows: Floats, highs: Floats, names: Names = ()) -> "Traced":
        """Stand for theta, given the (boxes, parameters) corners."""
        run, form = TracedRun(np.zeros(len(lows), dtype=bool)), affine.of_boxes(lows, highs)
        return cls(run, _Memory(form), _numbered(form.shape), names)

    @property
    def form(self) -> Affine:
        """The enclosures as they are now. Later writes leave them alone."""
        form, places = self._memory.form, self._places
        whole = form.shape == self.shape and places.flags.c_contiguous
        return form if whole else form.take(places)

    def like(self, form: Affine) -> "Traced":
        """Wrap another form of the same run."""
        return Traced(self.run, _Memory(form), _numbered(form.shape)[()])

    def holding(self, value: Any, *, locked: bool = False) -> "Traced":
        """Make a new array, never a scalar, of anything that ``lift`` takes."""
        form = self.lift(value)
        return Traced(self.run, _Memory(form, locked), _numbered(form.shape))

    def lift(self, value: Any) -> Affine:
        """Enclose anything that a function may hold: forms, numbers, or a nest of both."""
        if isinstance(value, Traced):
            if value.run is not self.run:
                self.run.refuse("a value kept from an earlier call")
            return value.form
        array = np.asanyarray(_scalars(value))
        if type(array) is not np.ndarray or array.dtype.kind not in "fiubO":
            self.run.refuse(f"{type(value).__name__} of {array.dtype}")
        if array.dtype != object:
            return affine.constant(array.astype(float), self._memory.form)
        parts = [
            self.lift(each if isinstance(each, Traced) else np.array(each + 0.0))
            for each in array.flat
        ]
        return affine.stack(parts).take(_numbered(array.shape))

    def entries(self) -> Any:
        """Copy into an object array of single forms."""
        form, entries = self.form, np.empty(self.size, dtype=object)
        for at in range(self.size):
            entries[at] = self.like(form.take(at))
        return entries.reshape(self.shape)

    def inside(self, least: float, most: float = math.inf) -> Affine:
        """Return the form as it is where it lies in a domain, and mark where it may not."""
        form = self.form
        touch = _TOUCH * np.minimum(np.maximum(form.high, -form.low), 1e300) + 1e-100
        outside = (form.low < least - touch) | (form.high > most + touch)
        self.run.doubts |= outside.reshape(self.size, -1).any(axis=0)
        return affine.within(form, least, most)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        (out,) = options.pop("out", [None])[:1]
        where = True if out is None else options.pop("where", True)
        if method != "__call__" or ufunc.nout != 1:
            self.run.refuse(f"{name}.{method}".removesuffix(".__call__"))
        self.only_floats(name, **options)
        if any(hasattr(each, "__pandas_priority__") for each in inputs) and out is None:
            return ufunc(*_entries(inputs))  # pandas pairs the entries, by their labels.
        operands = [self._operand(each) for each in inputs]
        if any(isinstance(each, Traced) for each in operands):
            found = self.compute(name, *operands)
            if self.run.steps is not None:
                forms = [each.form if isinstance(each, Traced) else each for each in operands]
                self.run.steps.append(Step(found.form, name, forms))
        else:
            pairs = zip(inputs, operands, strict=True)
            found = ufunc(*(new if isinstance(old, Traced) else old for old, new in pairs))
            found = self.like(self.lift(found)) if found.dtype == float else found
        # A scalar is only given as `out` by `x += y`, which binds x to what is returned.
        if out is None or (isinstance(out, Traced) and isinstance(out._places, np.integer)):
            return found
        self._copy_to(out, found, where=where)
        return out

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function in METHODS:
            first = given[0] if isinstance(given[0], Traced) else self.holding(given[0])
            named = {key.removeprefix("a_"): value for key, value in options.items()}
            method: Callable[..., Any] = vars(Traced)[METHODS[function]]
            return method(first, *given[1:], **named)
        if function in _LIKE:
            self.only_floats(function.__name__, **options)
            made = self.holding(np.zeros(self.shape))
            (made[...],) = _LIKE[function] + given[1:]
            return made
        if function is np.copy:
            return self.holding(self)
        if function is np.copyto:
            return self._copy_to(*given, **options)
        if function is np.dot and not options and all(0 < np.ndim(each) < 3 for each in given):
            return self._product(*map(self._operand, given))
        if function in (np.ndim, np.shape, np.size):
            return function(self._places, *given[1:], **options)
        if function not in _ENTRYWISE or "out" in options:
            self.run.refuse(function.__name__ + " with out=" * ("out" in options))
        sources: list[Traced] = []
        found = function(
            *_entries(given, sources), **{key: _entries(options[key], sources) for key in options}
        )
        return found if any(found is each for each in given) else self._adopt(found, sources)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """Apply the ufunc of this name to forms of this run, and to arrays of floats."""
        if dtype is not None and np.dtype(dtype) != object:
            float(self)
        if copy or isinstance(self._places, np.integer):
            return self.entries()
        self._memory.locked = True
        return _entries(self)

    def __getitem__(self, key: Any) -> "Traced":
        places = self._places[self._names.index(key) if isinstance(key, str) else key]
        if np.may_share_memory(places, self._places):
            return Traced(self.run, self._memory, places)
        picked = self.like(self._memory.form.take(places))
        return picked if isinstance(places, np.integer) else self.holding(picked)

    def __setitem__(self, key: Any, value: Any) -> None:
        memory, form, targets = self._memory, self.lift(value), self._places[key]
        if memory.locked:
            self.run.refuse("writing to an array that may be a view of another, or have one")
        if isinstance(value, Traced) and value._memory is memory:
            shifted = np.may_share_memory(targets, self._places)
            shifted = shifted and targets.strides == value._places.strides
            # numpy does not always copy a source that overlaps its target.
            if not shifted and np.isin(value._places, targets).any():
                self.run.refuse("copying an array onto itself")
        order = _numbered(memory.form.shape).ravel()
        sources = np.array(self._places)
        sources[key] = len(order) + _numbered(form.shape)
        order[self._places] = sources
        flat = (each.take(_numbered(each.shape).ravel()) for each in (memory.form, form))
        joined = Affine(*map(np.concatenate, zip(*flat, strict=True)))
        memory.form = joined.take(order.reshape(memory.form.shape))

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> NoReturn:
        self.run.refuse("a branch on a parameter")

    def __float__(self) -> NoReturn:
        self.run.refuse("conversion to float")

    def __repr__(self) -> str:
        self.run.refusal = UntraceableError("conversion to text")
        return f"<intervals of shape {self.shape}>"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """``isinstance`` reads this. numpy may ask, but the user's code must not."""
        frame: Any = sys._getframe(1)
        frame = frame.f_back if frame.f_code.co_name == "__instancecheck__" else frame
        if "isinstance" in frame.f_code.co_names and is_users(frame.f_globals):
            self.run.refusal = UntraceableError(f"isinstance, in line {frame.f_lineno}")
        return Traced

    @property
    def T(self) -> "Traced":
        """The transpose."""
        return Traced(self.run, self._memory, self._places.T)

    def reshape(self, *shape: Any) -> "Traced":
        if self.ndim == 1:
            return Traced(self.run, self._memory, self._places.reshape(*shape))
        return self._maybe_view(self._places.reshape(*shape))

    def ravel(self) -> "Traced":
        return self._maybe_view(self._places.ravel())

    def flatten(self) -> "Traced":
        return self.like(self._memory.form.take(self._places.ravel()))

    def copy(self) -> "Traced":
        places = _numbered(self.shape)[() if isinstance(self._places, np.integer) else ...]
        return Traced(self.run, _Memory(self.form), places, self._names)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "Traced":
        return self.copy()

    def astype(self, dtype: Any) -> "Traced":
        self.only_floats("astype", dtype)
        return self.copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return np.positive(raised, out=out) if max is None else np.minimum(raised, max, out=out)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> "Traced":
        terms = self._terms(axis, keepdims)
        return self.like(affine.combine(np.ones(len(terms)), self.form.take(terms)))

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self.sum(axis, keepdims=keepdims) / len(self._terms(axis, keepdims))

    def max(self, axis: Any = None, *, keepdims: bool = False) -> "Traced":
        return self.like(reduce(affine.maximum, map(self.form.take, self._terms(axis, keepdims))))

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return -(-self).max(axis, keepdims=keepdims)

    def only_floats(self, name: str, dtype: Any = None, **options: Any) -> None:
        """Refuse any keyword but a ``dtype`` that changes nothing."""
        if options or np.dtype(dtype) != float:
            self.run.refuse(f"{name} with {next(iter(options), 'dtype')}=")

    def _apply(self, name: str, *given: Any, **options: Any) -> Any:
        return vars(np)[name](self, *given, **options)

    def compute(self, name: str, x: Any, y: Any = None) -> Any:
        """Apply the ufunc of this name to forms of this run, and to arrays of floats."""
        if name in affine.UNARY:
            least = affine.DOMAINS.get(name)
            return self.like(affine.UNARY[name](x.form if least is None else x.inside(least)))
        if name == "matmul":
            return self._product(x, y)
        if name in ("power", "float_power"):
            return self._power(x, y)
        if name not in affine.BINARY:
            self.run.refuse(name)
        if name == "multiply" and not isinstance(x, Traced):
            x, y = y, x
        if name in ("multiply", "divide") and not isinstance(y, Traced):
            return self.like(affine.scale(x.form, (y if name == "multiply" else 1 / y)[..., None]))
        return self.like(affine.BINARY[name](self.lift(x), self.lift(y)))

    def _copy_to(self, target: Any, value: Any, *, where: Any = True) -> None:
        if not isinstance(target, Traced) and np.asarray(target).dtype != object:
            self.run.refuse("writing in place into an array of floats")
        value = self.holding(value)
        value = value if where is True else np.where(where, value, target)
        target[...] = value if isinstance(target, Traced) else value.entries()

    def _maybe_view(self, places: Any) -> "Traced":
        """Pick entries that numpy copies or not, as its own layout of the floats allows."""
        self._memory.locked = True
        return self.holding(self.like(self._memory.form.take(places)), locked=True)

    def _adopt(self, found: Any, sources: list["Traced"]) -> Any:
        """Wrap what numpy made of read-only entries. If it is read-only too, it is a view."""
        if isinstance(found, (list, tuple)):
            return type(found)(self._adopt(each, sources) for each in found)
        if not isinstance(found, np.ndarray) or found.dtype != object:
            return found
        made = self.holding(found)
        if not found.flags.writeable:
            for each in (made, *sources):
                each._memory.locked = True
        return made

    def _terms(self, axis: Any, keepdims: bool) -> Any:
        """Lay out the positions so that a reduction runs over the first axis."""
        places = _numbered(self.shape)
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        shape = np.shape(places.sum(axes, keepdims=keepdims))
        return np.moveaxis(places, axes, range(len(axes))).reshape(-1, *shape)

    def _operand(self, value: Any) -> Any:
        """Return an array of floats if no parameter moves the value, and otherwise a form."""
        form = self.lift(value)
        # Only a constant is known with no error.
        if form.error[..., 0].any():
            return value if isinstance(value, Traced) else self.like(form)
        return form.center[..., 0]

    def _product(self, x: Any, y: Any) -> Any:
        if not (0 < x.ndim < 3 and 0 < y.ndim < 3):
            self.run.refuse("matmul of stacked matrices")
        if not isinstance(x, Traced):
            return self.like(affine.combine(x, self.lift(y)))
        if not isinstance(y, Traced):
            return self._product(y.T, x.T).T
        return (x * y).sum(-1) if y.ndim == 1 else (x[..., None] * y).sum(-2)

    def _power(self, base: Any, exponent: Any) -> Any:
        if isinstance(exponent, Traced):
            return np.exp(exponent * np.log(base))
        if exponent.ndim:
            return self.holding(np.power(base.entries(), exponent.astype(object)))
        exponent = float(exponent)
        form = base.form if exponent.is_integer() else base.inside(0.0)
        return self.like(affine.power(form, exponent))


# On an object array, numpy calls a method of the ufunc's name on each entry.
for _name in affine.UNARY.keys() & vars(np).keys() | {
    "cumsum",
    "cumprod",
    "prod",
    "squeeze",
    "transpose",
}:
    setattr(Traced, _name, partialmethod(Traced._apply, _name))


def is_users(namespace: dict[str, Any]) -> bool:
    """Tell from its globals whether code is the user's own."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def _numbered(shape: tuple[int, ...]) -> Any:
    return np.arange(math.prod(shape)).reshape(shape)


def _entries(value: Any, sources: list[Traced] | None = None) -> Any:
    """Turn each form in a nest into a read-only object array, and list them in ``sources``."""
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(
            _entries(each, sources) for each in value
        )
    if not isinstance(value, Traced):
        return value
    if sources is not None:
        sources.append(value)
    entries = value.entries()
    entries.flags.writeable = False
    return entries


def _scalars(value: Any) -> Any:
    """Turn each form in a nest into a copy that numpy can put into an object array."""
    if isinstance(value, (list, tuple)):
        return [_scalars(each) for each in value]
    return value.entries()[()] if isinstance(value, Traced) and value.ndim else value
