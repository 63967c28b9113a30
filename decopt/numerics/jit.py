"""The one way to write a kernel: plain loops, which Python runs until they are compiled.

Importing numba takes longer than a small solve, and compiling takes seconds. So once uncompiled
calls have added up, the kernel is loaded or compiled beside the caller, who goes on in Python.
Only a call that would take longer than that waits, and a search with a time limit avoids such a
call by asking :func:`ready` first, or by running under :func:`limited`.

``DECOPT_COMPILE=always`` compiles at the first call, with the clock of time limits stopped, for
tests and benchmarks.

Without ``fastmath`` or ``@``, the two ways give the same bits. With them, they agree to rounding.
A kernel takes its arguments by position, and calls another by its bare name.
"""

import math
import os
import pkgutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, update_wrapper
from importlib import import_module
from inspect import unwrap
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np

from decopt.core.deadline import Deadline, paused, uncompiled
from decopt.numerics import background

if TYPE_CHECKING:
    from decopt.numerics.compiler import Entry

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Up to this size, kernels keep to arithmetic that gives the same bits both ways.
SMALL = 4096
#: Seconds of uncompiled work that pay for loading numba, and of one call that pay for waiting.
_REQUEST_AFTER, _WAIT_FROM = 0.5, 2.0
#: Calls that pay for a :func:`same_as` kernel once numba is loaded, and that pay for loading it.
_CALLS_BESIDE_NUMBA, _CALLS_ALONE = 256, 2**14
#: The deadline of :func:`limited`, and the seconds by which that may be missed.
_LIMIT, _GRACE = ContextVar("limit", default=Deadline()), 0.25  # noqa: B039
#: About the seconds that an uncompiled call takes for each unit of its size, and numpy's gain.
_SECONDS_PER_ENTRY, _NUMPY_GAIN = 2e-4, 1e4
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


def never_small(*arguments: Any) -> int:
    """Size a kernel whose ``meanwhile`` may take every call."""
    return SMALL + 1 + largest_array(*arguments)


def kernel(
    *types: Any,
    size: Callable[..., float] = largest_array,
    meanwhile: Callable[..., Any] | None = None,
    **options: Any,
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
    meanwhile
        Does the same with numpy. It takes the calls above ``SMALL`` until the kernel is ready.
    **options
        For ``numba.njit``.
    """

    def wrap(function: _Function) -> _Function:
        return cast(_Function, Kernel(function, types, size, meanwhile, _OPTIONS | options))

    return wrap


def same_as(plain: Callable[..., Any], *types: Any) -> Callable[[_Function], _Function]:
    """Make a kernel that only spares the overhead of ``plain``, which gives the same bits.

    No call waits for it, and it is requested only once there have been many.
    """

    def wrap(function: _Function) -> _Function:
        made = Kernel(function, types, largest_array, plain, _OPTIONS)
        made._run = made._count
        return cast(_Function, made)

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


def ready(*kernels: Any, within: float = 0.0) -> bool:
    """Request kernels, wait up to ``within`` seconds, and tell whether all of them are compiled.

    Call it as a search starts, so that the work begins, and again before a large call. Loading
    from the cache takes about half a second. Time spent waiting counts towards ``Deadline.cold``.
    """
    for each in kernels:
        if not each.is_compiled:
            break
    else:
        return True
    deadline = _LIMIT.get().within(within)
    with uncompiled():
        for arrival in [each.request() for each in kernels if not each.is_compiled]:
            while not (arrival.done() or deadline.passed):
                wait([arrival], min(deadline.left, 0.25))  # Windows hears no Ctrl-C in one wait.
    return all(each.is_compiled for each in kernels)


class NotReady(Exception):
    """Under :func:`limited`, a call could be neither run in Python nor compiled in time."""


@contextmanager
def limited(deadline: Deadline) -> Iterator[None]:
    """Make this thread's uncompiled calls keep to a deadline, or raise :class:`NotReady`."""
    token = _LIMIT.set(Deadline(deadline.left + _GRACE))
    try:
        yield
    finally:
        _LIMIT.reset(token)


def compile() -> None:
    """Compile every kernel now, or load it from the cache, so that no later call runs slowly.

    Call it when building an image, to fill the cache, or as a server starts. From an empty cache
    it takes a minute or two. The cache is in ``NUMBA_CACHE_DIR`` if that is set.
    """
    for each in every_kernel():
        each.compile()


def every_kernel() -> list["Kernel"]:
    """List the package's kernels that Python calls."""
    for module in pkgutil.walk_packages(import_module("decopt").__path__, "decopt."):
        if not module.name.startswith(("decopt.__main__", "decopt.io.", "decopt.plots.")):
            import_module(module.name)
    return [each for each in Kernel.typed if each.__module__.startswith("decopt.")]


class Kernel:
    """A function with two ways to run, and the choice between them."""

    #: The kernels that give their types.
    typed: ClassVar[list["Kernel"]] = []
    #: The seconds that all kernels have run uncompiled.
    _total = 0.0
    #: The uncompiled calls of a kernel that :func:`same_as` made.
    _calls = 0

    def __init__(
        self,
        function: Any,
        types: tuple[Any, ...],
        size: Callable[..., float],
        meanwhile: Callable[..., Any] | None,
        options: Any,
    ) -> None:
        update_wrapper(self, function)
        self._function, self._types, self._size, self._options = function, types, size, options
        self._run: Callable[..., Any] = self._choose
        self._meanwhile, self._spent, self.is_compiled = meanwhile, 0.0, False
        #: What another process needs to find it.
        self.name = f"{function.__module__}:{function.__qualname__}"
        if types:
            self.typed.append(self)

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

    def request(self) -> Future[None]:
        """Start loading or compiling beside the caller. Return what tells when that has ended."""
        if os.environ.get("DECOPT_COMPILE") != "always":
            return background.request(self)
        with paused():
            self.compile()
        return background.ARRIVED

    def compile(self) -> None:
        """Load or compile in this thread."""
        if not self.is_compiled:
            self.adopt(self.entry.load() or self.entry.compile())

    def adopt(self, compiled: Callable[..., Any]) -> None:
        """Run this form from now on."""
        self._run, self.is_compiled = compiled, True

    @cached_property
    def entry(self) -> "Entry":
        """Its place in the cache. This loads numba."""
        from decopt.numerics.compiler import Entry

        function = self._calling(lambda callee: callee._in_numba)
        # numba names its cache by the function, and would miss an edit to a callee in another file.
        function.__qualname__ += f"_{self.checksum:08x}"
        return Entry(function, self._types, self._options)

    def _choose(self, *arguments: Any) -> Any:
        seconds, run = self._size(*arguments) * _SECONDS_PER_ENTRY, self.uncompiled
        if self._meanwhile and seconds > SMALL * _SECONDS_PER_ENTRY:
            run, seconds = self._meanwhile, seconds / _NUMPY_GAIN
        # Kernels work together, so one that takes a fair share of their time is worth having.
        pays = Kernel._total + seconds > _REQUEST_AFTER or "numba" in sys.modules
        is_due = pays and self._spent + seconds > _REQUEST_AFTER / 10
        left = _LIMIT.get().left
        waits = seconds >= min(left, _WAIT_FROM) or os.environ.get("DECOPT_COMPILE") == "always"
        if (is_due or waits) and ready(self, within=math.inf if waits else 0.0):
            return self._run(*arguments)
        if waits and left < math.inf:
            raise NotReady
        start = time.thread_time()
        with uncompiled():
            returned = run(*arguments)
        seconds = time.thread_time() - start
        self._spent += seconds
        Kernel._total += seconds
        return returned

    def _count(self, *arguments: Any) -> Any:
        calls, self._calls = self._calls, self._calls + 1
        if not calls % _CALLS_BESIDE_NUMBA:
            is_due = calls >= (_CALLS_BESIDE_NUMBA if "numba" in sys.modules else _CALLS_ALONE)
            if is_due or os.environ.get("DECOPT_COMPILE") == "always":
                self.request()
        return self._meanwhile(*arguments)  # type: ignore[misc]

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
    def checksum(self) -> int:
        """Cover the code as it was imported, with its callees and the constants that they use."""
        parts: list[Any] = [self._function.__defaults__]
        parts += [sorted(each) if type(each) is set else each for each in self._options.values()]
        for code in _nested(self._function.__code__):
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            parts += [code.co_code, code.co_names, constants]
        for value in self._globals.values():
            if isinstance(value, Kernel):
                parts.append(value.checksum)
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
