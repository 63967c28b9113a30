"""Calls a user's function on forms, and checks that it took the way that it takes on numbers.

numpy tells a form nothing of ``np.zeros(3)`` or ``np.array([...])``, and an array of floats cannot
hold one. A function that needs them is run as a copy, whose names for numpy's functions are bound
to ones that make arrays of forms. Neither the function itself nor numpy is changed.
"""

import dis
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from decopt.numerics.intervals.tracing import METHODS, Traced, UntraceableError, is_users

#: These return a new array, or else their first argument.
_MAKERS = [
    vars(np)[name]
    for name in """
        array asarray asanyarray copy empty empty_like eye linspace ones ones_like zeros zeros_like
    """.split()  # noqa: SIM905
]
_UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
#: By these, a function could tell a form from a number with no form being asked.
_PROBES = {
    "type",
    "id",
    "hasattr",
    "getattr",
    "MATCH_CLASS",
    "MATCH_SEQUENCE",
    ".__class__",
    ".dtype",
}
_PROBES |= {"isscalar", ".isscalar", "nan_to_num", ".nan_to_num", ".fillna"}
_PREFIXES = {"LOAD_GLOBAL": "", "LOAD_ATTR": ".", "LOAD_METHOD": "."}


class Rebinding(IntEnum):
    """What is replaced in a copy of the function. The least that works is used."""

    NOTHING = 0
    #: numpy's functions, so that ``np.zeros(3)`` can be written to.
    FUNCTIONS = 1
    #: Also the arrays of floats that it names, so that ``2 * doses`` can be.
    ARRAYS = 2


def call(
    function: Callable[..., Any],
    first: Traced,
    *rest: Any,
    rebinds: Rebinding = Rebinding.NOTHING,
    then: Callable[[Any], Any] = lambda found: found,
) -> Traced:
    """Run a function on a copy of ``first``, and ``then`` on that. Raise if any was refused."""
    if rebinds:
        if isinstance(method := type(function).__call__, FunctionType):
            function = MethodType(method, function)
        function = _Rebinder(first, rebinds).rebound(function)
    found = first.holding(then(function(first.copy(), *rest)))
    if first.run.refusal is not None:
        raise first.run.refusal
    return found


@contextmanager
def watched(rebinds: Rebinding = Rebinding.NOTHING) -> Iterator[None]:
    """Refuse a run in which the user's code could ask for a type, or caught an error.

    A function cannot branch on a form, so one run shows the way that all take.
    """
    # A copy of a function has a copy of its globals.
    barred = _PROBES | {"STORE_GLOBAL"} if rebinds else _PROBES
    faults: list[str] = []
    seen: set[CodeType] = set()

    def watch(frame: FrameType, event: str, detail: Any) -> Any:
        if not is_users(frame.f_globals):
            return None
        if (code := frame.f_code) not in seen:
            seen.add(code)
            for step in dis.get_instructions(code):
                prefix = _PREFIXES.get(step.opname)
                if (word := step.opname if prefix is None else prefix + step.argval) in barred:
                    faults.append(f"{word}, in {code.co_name}")
        if event == "exception" and detail[0] not in (StopIteration, GeneratorExit):
            faults.append(f"a caught {detail[0].__name__}, in line {frame.f_lineno}")
        return watch

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(before)
    if faults:
        raise UntraceableError(faults[0])


class _Rebinder:
    """Copies a function, and the user's functions that it names, for one run."""

    def __init__(self, theta: Traced, rebinds: Rebinding) -> None:
        self._theta, self._rebinds = theta, rebinds
        self._copies, self._cells = dict[FunctionType, FunctionType](), dict[int, CellType]()

    def rebound(self, value: Any) -> Any:
        """Return what stands for a value in this run."""
        if isinstance(value, ModuleType):
            known = value.__name__ in ("numpy", "scipy", "scipy.special")
            return _Module(value, self.rebound) if known else value
        if self._is_replaced_array(value):
            return self._theta.holding(value, locked=True)
        if not callable(value):
            return value
        if any(value is maker for maker in _MAKERS):
            return partial(self._make, value)
        if value is np.full or value is np.full_like:
            return partial(self._fill, value)
        if isinstance(value, np.ufunc) or any(value is method for method in METHODS):
            applied = partial(self._apply, value)
            vars(applied).update({name: getattr(value, name, None) for name in _UFUNC_METHODS})
            return applied
        if type(value) is partial:
            return partial(self.rebound(value.func), *value.args, **value.keywords)
        if isinstance(value, MethodType):
            return MethodType(self.rebound(value.__func__), value.__self__)
        if isinstance(value, FunctionType) and is_users(value.__globals__):
            return self._copies.get(value) or self._copy(value)
        return value

    def _copy(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, dict(function.__globals__)
        cells = function.__closure__ or ()
        own = tuple(map(self._cell, cells))
        copy = FunctionType(code, namespace, None, function.__defaults__, own)
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
        self._copies[function] = copy
        for name in _names(code) & namespace.keys():
            namespace[name] = self.rebound(namespace[name])
        for cell, source in zip(own, cells, strict=True):
            if cell is not source:
                cell.cell_contents = self.rebound(source.cell_contents)
        return copy

    def _cell(self, cell: CellType) -> CellType:
        """Return an empty cell for what may be replaced. Any other stays shared."""
        value = cell.cell_contents
        if callable(value) or isinstance(value, ModuleType) or self._is_replaced_array(value):
            return self._cells.setdefault(id(cell), CellType())
        return cell

    def _is_replaced_array(self, value: Any) -> bool:
        is_floats = type(value) is np.ndarray and value.dtype == float
        return is_floats and self._rebinds is Rebinding.ARRAYS

    def _make(self, maker: Any, first: Any, *rest: Any, **options: Any) -> Any:
        if maker in (np.array, np.asarray, np.asanyarray) and _has_forms(first):
            self._theta.only_floats(maker.__name__, *rest, **options)
            if maker is np.array or isinstance(first, (list, tuple)):
                return self._theta.holding(first)
            return first[...] if isinstance(first, Traced) else first
        made = maker(first, *rest, **options)
        if type(made) is not np.ndarray or made.dtype != float:
            return made
        if isinstance(first, (list, tuple, int)) or not np.may_share_memory(made, first):
            unset = maker in (np.empty, np.empty_like)
            return self._theta.holding(np.full_like(made, math.nan) if unset else made)
        return made

    def _fill(self, maker: Any, first: Any, fill_value: Any, *rest: Any, **options: Any) -> Any:
        blank = 0.0 if _has_forms(fill_value) else fill_value
        made = self._make(maker, first, blank, *rest, **options)
        made[...] = fill_value
        return made

    def _apply(self, function: Any, *given: Any, **options: Any) -> Any:
        """Call with each input that is a list of forms as one array."""
        count = function.nin if isinstance(function, np.ufunc) else 1
        inputs = [
            self._theta.holding(each)
            if isinstance(each, (list, tuple)) and _has_forms(each)
            else each
            for each in given[:count]
        ]
        return function(*inputs, *given[count:], **options)


class _Module:
    def __init__(self, module: ModuleType, rebound: Callable[[Any], Any]) -> None:
        self._module, self._rebound = module, rebound

    def __getattr__(self, name: str) -> Any:
        return self._rebound(getattr(self._module, name))


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _has_forms(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_has_forms, value))
    return isinstance(value, Traced)
