"""The adapter to numba, which importing this module loads. :mod:`decopt.numerics.jit` calls it."""

import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

#: A file of the cache was cut short, or names a callee or a type that is gone.
_DAMAGED = (EOFError, pickle.UnpicklingError, ModuleNotFoundError, AttributeError)
_NO_CACHE = "decopt cannot cache its kernels. Set NUMBA_CACHE_DIR to a writable folder."


def for_kernels(function: Any, options: dict[str, Any]) -> Any:
    """Return the form that is compiled into each caller, so needs no wrapper and no cache."""
    return numba.njit(no_cpython_wrapper=True, pipeline_class=_Callee, **options)(function)


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A callee's code. numba would optimise it and make machine code again at each level.

    Only one that calls no kernel is optimised here, as its loops may otherwise lose vector code.
    """

    def _optimize_final_module(self) -> None:
        if not any(isinstance(each, _Unfinished) for each in self._linking_libraries):
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Callee(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        context, self.state.flags.no_compile = self.state.targetctx, True
        self.state.library = _Unfinished(context.codegen(), function.__qualname__)
        # Callers look a callee up by its entry point. Any built-in method of its own will do.
        result = super().compile_extra(function)._replace(entry_point=self.state.library.__sizeof__)
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class Entry:
    """A kernel that Python calls, and its place in numba's cache."""

    def __init__(self, function: Any, types: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._signature = tuple(map(_numba_type, types))
        self._compiled = numba.njit(**options)(function)
        self._caches, self._tries = [], None
        with suppress(RuntimeError):  # No folder is writable.
            self._caches.append(caching.FunctionCache(function))
            self._tries = Path(self._caches[0].cache_path, f"{function.__qualname__}.tries")
        with suppress(RuntimeError):
            self._caches.append(_ReadOnlyCache(function))

    def load(self) -> Any:
        """Return the compiled function if the cache has it, and otherwise ``None``."""
        context = self._compiled.targetctx
        with global_compiler_lock:
            rtsys.initialize(context)
            for each in self._caches:
                # The public method first imports all that compiling needs, which doubles the time.
                with suppress(OSError, *_DAMAGED):
                    if found := each._load_overload(self._signature, context):
                        return self._holding(found)
        return None

    def compile(self) -> Any:
        """Compile the function and cache it, unless another process does so first."""
        with self._alone(), global_compiler_lock:
            if self._compiled.overloads or self.load():
                return self._compiled
            _say_once(
                "Compiling decopt's kernels, which are then cached for later runs."
                if self._tries
                else _NO_CACHE
            )
            self._compiled.compile(self._signature)
            self._compiled.disable_compile()
            with suppress(OSError):
                if self._tries:
                    self._caches[0].flush()
                    self._caches[0].save_overload(self._signature, self._result())
        return self._compiled

    def packed(self) -> bytes:
        """Return the machine code, for :meth:`unpack` in another process."""
        return bytes(serialize.dumps(self._result()._reduce()))

    def unpack(self, packed: bytes) -> Any:
        """Return the function that another process compiled."""
        with global_compiler_lock:
            parts = pickle.loads(packed)
            return self._holding(compiler.CompileResult._rebuild(self._compiled.targetctx, *parts))

    def count_try(self) -> int:
        """Record that a run wants the function compiled, and return how many have."""
        with suppress(OSError):
            if self._tries:
                with self._tries.open("ab") as file:
                    file.write(b".")
                    return file.tell()
        _say_once(_NO_CACHE)
        return 0

    def _result(self) -> Any:
        return self._compiled.overloads[self._signature]

    def _holding(self, result: Any) -> Any:
        if not self._compiled.overloads:
            self._compiled.add_overload(result)
            self._compiled.disable_compile()
        return self._compiled

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep other processes from compiling the same, where files can be locked."""
        with ExitStack() as stack:
            with suppress(OSError):
                if self._tries and os.name == "posix":
                    os.lockf(stack.enter_context(self._tries.open("ab")).fileno(), os.F_LOCK, 0)
            yield
            with suppress(OSError):
                if self._tries:
                    self._tries.unlink()


class _Unchecked:
    """numba passes over a folder that it cannot write, as an image's filled cache often is."""

    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyCache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = tuple(
            type(each.__name__, (_Unchecked, each), {})
            for each in caching.CompileResultCacheImpl._locator_classes[:2]
        )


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
