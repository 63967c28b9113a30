"""The one way that a kernel is compiled. Importing this module loads numba."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast, get_args

import numba
import numpy as np
from numba.core import event

from decopt.arrays import Floats

_Function = TypeVar("_Function", bound=Callable[..., Any])


def reads(dimensions: int, dtype: str = "float64") -> Any:
    """Type a C-ordered array that a kernel only reads. Writable arrays pass too."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "C", readonly=True)


def writes(dimensions: int, dtype: str = "float64") -> Any:
    """Type a C-ordered array that a kernel fills."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "C")


def record(named_tuple: type, *fields: Any) -> Any:
    """Type a NamedTuple by its fields."""
    return numba.types.NamedTuple(fields, named_tuple)


#: A kernel that is passed a literal number is compiled once more, for that number alone.
not_literal = cast(Callable[[int], int], np.int64)

FLOAT, INT, BOOL = numba.float64, numba.int64, numba.boolean


def kernel(*arguments: Any, **options: Any) -> Callable[[_Function], _Function]:
    """Compile a function, cached on disk and free of the GIL.

    A kernel that Python calls lists its argument types, so that it is compiled once and not
    again for each memory order or read-only flag. numba's cache misses edits to a callee in
    another file, so kernels that call each other share a file, or keep a digest as
    ``simplex.CALLEES`` does.
    """
    signature = [arguments] if arguments else None
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def compiled(function: _Function) -> _Function:
        try:
            dispatcher = numba.njit(signature, cache=True, **options)(function)
        except RuntimeError:
            _say_once("decopt cannot cache its kernels. Set NUMBA_CACHE_DIR to a writable folder.")
            dispatcher = numba.njit(signature, **options)(function)
        returned = function.__annotations__["return"]
        boxes_arrays = getattr(returned, "__origin__", None) is tuple and Floats in get_args(
            returned
        )
        return cast(_Function, _passing_interrupts(dispatcher) if boxes_arrays else dispatcher)

    return compiled


def _passing_interrupts(dispatcher: Any) -> Callable[..., Any]:
    """Restore Ctrl-C, which numba reports as a SystemError when it returns a tuple of arrays."""

    def call(*arguments: Any) -> Any:
        try:
            return dispatcher(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise

    return call


def inner(function: _Function) -> _Function:
    """Compile a function that only kernels call and that allocates nothing.

    Such a function needs no wrapper for Python, no cache and no counting of references, each of
    which would cost time to compile or to run.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(error_model="numpy", **options)(function))


@cache
def _say_once(message: str) -> None:
    logging.getLogger("decopt").warning(message)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait while kernels compile. Loading from the cache raises no event."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].__module__.startswith("decopt."):
            _say_once("Compiling decopt's kernels, which are then cached for later runs.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
