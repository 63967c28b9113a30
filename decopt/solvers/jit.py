"""The one way that a kernel is compiled. Importing this module loads numba."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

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
            return cast(_Function, numba.njit(signature, cache=True, **options)(function))
        except RuntimeError:  # There is nowhere to write the cache.
            return cast(_Function, numba.njit(signature, **options)(function))

    return compiled


def inner(function: _Function) -> _Function:
    """Compile a function that only kernels call and that allocates nothing.

    Such a function needs no wrapper for Python, no cache and no counting of references, each of
    which would cost time to compile or to run.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(error_model="numpy", **options)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Logs once that kernels are being compiled. Loading from the cache raises no event."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("decopt."):
            self.announced = True
            logging.getLogger("decopt").info("Compiling the solver; later runs skip this step.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
