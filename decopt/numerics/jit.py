"""The one way to write a kernel: plain loops, which Python runs until compiling them pays.

Importing numba takes longer than a small solve, and compiling takes seconds. So a kernel is
compiled at its first large call, or once small calls have added up, and is then cached on disk.
Set ``DECOPT_COMPILE=always`` to compile at the first call instead.

Without ``fastmath`` or ``@``, the two ways give the same bits. With them, they agree to rounding.
A kernel takes its arguments by position, and calls another by its bare name.
"""

import os
import sys
import time
import zlib
from collections.abc import Callable
from functools import cached_property, update_wrapper
from inspect import unwrap
from types import CodeType, FunctionType
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from decopt.core.deadline import paused

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: A call of a larger size is always compiled.
SMALL = 4096
#: Seconds of uncompiled work that pay for loading numba and its cache, and for compiling.
_LOAD_AFTER, _COMPILE_AFTER = 0.5, 3.0
#: About the seconds that an uncompiled call takes for each unit of its size.
_SECONDS_PER_ENTRY = 2e-4
#: ``fastmath`` is spelled out, as a callee would otherwise take its first caller's.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}

FLOAT, INT, BOOL = "float64", "int64", "boolean"
#: A kernel that is passed a literal number is compiled once more, for that number alone.
not_literal = cast(Callable[[int], int], np.int64)


def reads(dimensions: int, dtype: str = FLOAT) -> Any:
    """Type a C-ordered array that a kernel only reads. Writable arrays pass too."""
    return dtype, dimensions, True


def writes(dimensions: int, dtype: str = FLOAT) -> Any:
    """Type a C-ordered array that a kernel fills."""
    return dtype, dimensions, False


def record(named_tuple: type, *fields: Any) -> Any:
    """Type a NamedTuple by its fields."""
    return named_tuple, fields


def largest_array(*arguments: Any) -> int:
    """Return the most entries in any array among the arguments, or inside their tuples."""
    sizes = [each.size for each in arguments if isinstance(each, np.ndarray)]
    inside = [largest_array(*each) for each in arguments if isinstance(each, tuple)]
    return max(sizes + inside, default=0)


def kernel(
    *types: Any, size: Callable[..., float] = largest_array, **options: Any
) -> Callable[[_Function], _Function]:
    """Make a function a kernel, which holds no GIL once it is compiled.

    Parameters
    ----------
    *types
        The arguments' types, so that it is compiled once and not again for each memory order or
        read-only flag. A kernel that only other kernels call gives none.
    size
        Takes the kernel's arguments. A call of size ``SMALL`` should run uncompiled within about a
        second, so give this where the work is far more than a few passes over the largest array.
    **options
        For ``numba.njit``.
    """

    def wrap(function: _Function) -> _Function:
        return cast(_Function, Kernel(function, types, size, _OPTIONS | options))

    return wrap


def inner(function: _Function) -> _Function:
    """Make a kernel that only kernels call and that allocates nothing, so counts no references."""
    return kernel(_nrt=False)(function)


def inlined(function: _Function) -> _Function:
    """Make an :func:`inner` kernel that is copied into its callers, which slows compiling.

    A call copies each field of a record, and on a small problem that takes longer than the work.
    """
    return kernel(_nrt=False, forceinline=True)(function)


def fused(function: _Function, *, reorder: bool) -> _Function:
    """Make a twin of an :func:`inner` kernel that fuses products, and may reorder sums."""
    flags = {"contract", "reassoc"} if reorder else {"contract"}
    return cast(_Function, kernel(_nrt=False, fastmath=flags)(unwrap(function)))


class Kernel:
    """A function with two ways to run, and the choice between them."""

    #: The uncompiled seconds of each kernel. Kernels work together, so they are compiled together.
    _spent: ClassVar[dict["Kernel", float]] = {}

    def __init__(
        self, function: Any, types: tuple[Any, ...], size: Callable[..., float], options: Any
    ) -> None:
        update_wrapper(self, function)
        self._function, self._types, self._size, self._options = function, types, size, options
        self._run: Callable[..., Any] = self._choose
        self._due = self._searched_cache = False

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._run(*arguments)
        except SystemError as error:
            # This is how numba reports Ctrl-C when it returns a tuple of arrays.
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise

    def __reduce__(self) -> str:
        return str(self._function.__qualname__)

    def uncompiled(self, *arguments: Any) -> Any:
        """Run in Python, where numpy's scalars overflow and divide by zero as compiled ones do."""
        scalars = (np.float64(each) if type(each) is float else each for each in arguments)
        with np.errstate(all="ignore"):
            returned = self._in_python(*scalars)
        return tuple(map(_plain, returned)) if type(returned) is tuple else _plain(returned)

    def _choose(self, *arguments: Any) -> Any:
        size, spent = self._size(*arguments), sum(self._spent.copy().values())
        if spent > _COMPILE_AFTER:
            for each in self._spent.copy():
                each._due = True
            self._spent.clear()
        due = self._due or size > SMALL or os.environ.get("DECOPT_COMPILE") == "always"
        worth_loading = spent + size * _SECONDS_PER_ENTRY > _LOAD_AFTER or "numba" in sys.modules
        if due or (worth_loading and not self._searched_cache):
            self._searched_cache = True
            with paused():
                compiled = self._compiled(only_if_cached=not due)
            if compiled:
                self._run = compiled
                return compiled(*arguments)
        start = time.thread_time()
        returned = self.uncompiled(*arguments)
        self._spent[self] = self._spent.get(self, 0.0) + time.thread_time() - start
        return returned

    def _compiled(self, only_if_cached: bool) -> Any:
        from decopt.numerics import compiler

        function = self._calling(lambda callee: callee._in_numba)
        # numba names its cache by the function, and would miss an edit to a callee in another file.
        function.__qualname__ += f"_{self._checksum:08x}"
        return compiler.for_python(function, self._types, self._options, only_if_cached)

    @cached_property
    def _in_python(self) -> Any:
        return self._calling(lambda callee: callee._in_python)

    @cached_property
    def _in_numba(self) -> Any:
        from decopt.numerics import compiler

        return compiler.for_kernels(self._calling(lambda callee: callee._in_numba), self._options)

    @cached_property
    def _globals(self) -> dict[str, Any]:
        """The names of its module that the function uses."""
        module, codes = self._function.__globals__, _nested(self._function.__code__)
        return {name: module[name] for code in codes for name in code.co_names if name in module}

    @cached_property
    def _checksum(self) -> int:
        """Cover the code as it was imported, with its callees and the constants that they use."""
        parts: list[Any] = [self._function.__defaults__]
        parts += [sorted(each) if type(each) is set else each for each in self._options.values()]
        for code in _nested(self._function.__code__):
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            parts += [code.co_code, code.co_names, constants]
        for value in self._globals.values():
            if isinstance(value, Kernel):
                parts.append(value._checksum)
            elif isinstance(value, (int, float, tuple)):
                parts.append(value)
            elif isinstance(value, type) and issubclass(value, tuple):
                parts.append(vars(value)["_fields"])
        return zlib.crc32(repr(parts).encode())

    def _calling(self, form: Callable[["Kernel"], Any]) -> FunctionType:
        """Copy the function, with one form of each kernel that it calls."""
        callees = {name: form(it) for name, it in self._globals.items() if isinstance(it, Kernel)}
        function = self._function
        return FunctionType(
            function.__code__, function.__globals__ | callees, None, function.__defaults__
        )


def _nested(code: CodeType) -> list[CodeType]:
    """List a function's code and that of its comprehensions."""
    inside = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [code, *(deeper for each in inside for deeper in _nested(each))]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
