"""Kernels made ready beside their caller: a thread loads each, and a child process compiles it.

Compiling holds the GIL for long stretches, so it needs a process. A child ends with its kernel or
with its parent. Runs that are all shorter than a compilation would then never fill the cache, so
the third run that lacks the same kernel finishes it before exiting.
"""

import atexit
import gc
import logging
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

ARRIVED: Future[None] = Future()
ARRIVED.set_result(None)
_FINISH_FROM = 3
#: With one child, a long compilation would hold up the short ones.
_MOST_CHILDREN = 2
#: Unlike multiprocessing, this never imports the user's script.
_CHILD = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as it; it.serve()"
#: The exit codes after Ctrl-C, on POSIX and on Windows.
_INTERRUPTED = (-signal.SIGINT, 0xC000013A)
_LOG = logging.getLogger("decopt")


class _Workshop:
    """One process's requests, and its children."""

    def __init__(self) -> None:
        self.arrivals: dict[Any, Future[None]] = {}
        #: Each child, and whether it is to finish before this process exits.
        self.children: dict[Any, bool] = {}
        self.is_exiting = False
        #: Held wherever a fork would copy half-done work.
        self.busy = threading.RLock()
        self.room = threading.Semaphore(_MOST_CHILDREN)

    def fetch(self, kernel: Any, arrival: Future[None]) -> None:
        try:
            with self.busy, _yielding():
                if compiled := kernel.entry.load():
                    kernel.adopt(compiled)
                    return
                is_overdue = kernel.entry.count_try() >= _FINISH_FROM
            with self.room:
                code, printed = self._run_child(kernel, is_overdue)
            with self.busy, _yielding():
                if code == 0:
                    kernel.adopt(kernel.entry.unpack(bytes.fromhex(printed.split()[-1].decode())))
                elif code in _INTERRUPTED:  # The next call asks again.
                    del self.arrivals[kernel]
                elif not self.is_exiting:  # No child can do it, as in an embedded Python.
                    kernel.compile()
        except Exception:
            _LOG.exception("%s stays uncompiled.", kernel.name)
        finally:
            arrival.set_result(None)

    def _run_child(self, kernel: Any, is_overdue: bool) -> tuple[int, bytes]:
        """Return a child's exit code and output."""
        line = [sys.executable, "-c", _CHILD, kernel.name, kernel.checksum, *sys.path]
        with self.busy:
            if (self.is_exiting and not is_overdue) or getattr(sys, "frozen", False):
                return 1, b""
            try:
                # The pipes have no buffers, whose locks a fork would copy.
                child: Any = subprocess.Popen(
                    list(map(str, line)), bufsize=0,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                )  # fmt: skip
            except (OSError, RuntimeError):
                return 1, b""
            self.children[child] = is_overdue
        with child:
            printed = child.stdout.read()
            code = child.wait()
        with self.busy:
            del self.children[child]
        return code, printed

    def close(self) -> None:
        """At exit, stop each child whose kernel is not overdue, and let the threads end."""
        with suppress(KeyboardInterrupt):
            with self.busy:
                self.is_exiting = True
                for child, is_overdue in self.children.items():
                    if not is_overdue:
                        child.kill()
            arrivals = list(self.arrivals.values())
            if wait(arrivals, 2.0).not_done and any(self.children.copy().values()):
                _LOG.warning("decopt is finishing its kernels, once, so that later runs are fast.")
            wait(arrivals)


_workshop = _Workshop()


def request(kernel: Any) -> Future[None]:
    """Start fetching a kernel, unless that has begun. Return what tells when it has ended."""
    if known := _workshop.arrivals.get(kernel):
        return known
    # numba imports this, and two threads that import one package can deadlock.
    import scipy  # noqa: F401

    arrival: Future[None] = Future()
    try:
        if _workshop.arrivals.setdefault(kernel, arrival) is arrival:
            threading.Thread(target=_workshop.fetch, args=(kernel, arrival), daemon=True).start()
    except RuntimeError:  # No thread may start, as when Python is exiting.
        arrival.set_result(None)
    return _workshop.arrivals.get(kernel, arrival)


@contextmanager
def _yielding() -> Iterator[None]:
    """Hand the GIL back at once. The caller would wait 5 ms for it after each large numpy call."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 1e-4))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def serve() -> None:
    """As the child, compile the kernel that the arguments name, and print its machine code."""

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()
    kernel = pkgutil.resolve_name(sys.argv[1])
    if kernel.checksum != int(sys.argv[2]):
        sys.exit("The source has changed since the parent read it.")
    kernel.compile()
    print("\n" + kernel.entry.packed().hex(), flush=True)
    os._exit(0)


def _forget() -> None:
    """After a fork, leave the children to the parent, and start afresh."""
    global _workshop
    for child in _workshop.children:
        child.returncode = 0
        child.stdin.close()
        child.stdout.close()
    _workshop = _Workshop()


atexit.register(lambda: _workshop.close())
if os.name == "posix":
    os.register_at_fork(
        before=lambda: _workshop.busy.acquire(),
        after_in_parent=lambda: _workshop.busy.release(),
        after_in_child=_forget,
    )
