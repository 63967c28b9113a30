"""The adapter to numba, which importing this module loads. :mod:`decopt.numerics.jit` calls it."""

import logging
import pickle
from functools import cache
from typing import Any

import numba
from numba.core import event


def for_kernels(function: Any, options: dict[str, Any]) -> Any:
    """Return the form that is compiled into each caller, so needs no wrapper and no cache."""
    return numba.njit(no_cpython_wrapper=True, **options)(function)


def for_python(
    function: Any, types: tuple[Any, ...], options: dict[str, Any], only_if_cached: bool
) -> Any:
    """Load a function from the cache. Failing that, compile it or return ``None``."""
    signatures = [tuple(map(_numba_type, types))]
    try:
        with event.install_listener("numba:compile", _CacheMiss(function, only_if_cached)):
            try:
                return _cached(function, signatures, options)
            except (RuntimeError, OSError):
                uncached = numba.njit(signatures, **options)(function)
                _say_once(
                    "decopt cannot cache its kernels. Set NUMBA_CACHE_DIR to a writable folder."
                )
                return uncached
    except _NotCached:
        return None


def _cached(function: Any, signatures: list[Any], options: dict[str, Any]) -> Any:
    try:
        return numba.njit(signatures, cache=True, **options)(function)
    except (EOFError, pickle.UnpicklingError, ModuleNotFoundError, AttributeError):
        # A file of the cache was cut short, or names a callee or a type that is gone. With nothing
        # compiled, this only empties the index.
        numba.njit(cache=True, **options)(function).recompile()
        return numba.njit(signatures, cache=True, **options)(function)


def _numba_type(written: Any) -> Any:
    match written:
        case (dtype, dimensions, readonly):
            return numba.types.Array(_numba_type(dtype), dimensions, "C", readonly=readonly)
        case (named_tuple, fields):
            return numba.types.NamedTuple(tuple(map(_numba_type, fields)), named_tuple)
    return getattr(numba, written)


@cache
def _say_once(message: str) -> None:
    logging.getLogger("decopt").warning(message)


class _NotCached(Exception):
    """Stops numba before it compiles."""


class _CacheMiss(event.Listener):  # type: ignore[misc]
    """Explains the wait while a function compiles, or prevents it. Loading raises no event."""

    def __init__(self, function: Any, refuse: bool) -> None:
        self._function, self._refuse = function, refuse

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self._function:
            if self._refuse:
                raise _NotCached
            _say_once("Compiling decopt's kernels, which are then cached for later runs.")

    def on_end(self, ended: Any) -> None:
        pass
