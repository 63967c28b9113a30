"""Kernels made ready beside their caller: a thread loads each, and a child process compiles.

Compiling holds the GIL for long stretches, so it needs a process. The child ends when nothing is
left to compile, and with its parent. Runs that are all shorter than a compilation would then never
fill the cache, so the third run that wants the same kernel finishes it before exiting.
"""

import atexit
import base64
import gc
import logging
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

ARRIVED: Future[None] = Future()
ARRIVED.set_result(None)
_FINISH_FROM = 3
_END = b" compiled."
#: Unlike multiprocessing, this never imports the user's script.
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as it; it.serve()"


class _Workshop:
    """One process's requests, and its child."""

    def __init__(self) -> None:
        self.arrivals: dict[Any, Future[None]] = {}
        #: The kernels that the cache lacks, and whether each is to be finished before exiting.
        self.missing: dict[Any, bool] = {}
        self.child: subprocess.Popen[bytes] | None = None
        self.current: Any = None
        self.is_exiting = False
        #: The first is held wherever a fork would copy half-done work, the second to use the child.
        self.busy, self.turn = threading.RLock(), threading.Lock()

    def fetch(self, kernel: Any, arrival: Future[None]) -> None:
        try:
            with self.busy:
                if compiled := kernel.entry.load():
                    kernel.adopt(compiled)
                    return
                self.missing[kernel] = kernel.entry.count_try() >= _FINISH_FROM
            with self.turn:
                self._compile(kernel)
        except Exception:
            logging.getLogger("decopt").exception("%s stays uncompiled.", kernel.name)
        finally:
            arrival.set_result(None)

    def _compile(self, kernel: Any) -> None:
        try:
            with self.busy:
                if self.is_exiting and not self.missing[kernel]:
                    return
                self.current, self.child = kernel, self.child or _start()
            packed = _ask(self.child, f"{kernel.name} {kernel.checksum}")
            with self.busy:
                kernel.adopt(kernel.entry.unpack(packed))
        except (OSError, EOFError, RuntimeError):
            if self._dismiss() < 0:  # A signal, such as Ctrl-C. The next call asks again.
                del self.arrivals[kernel]
            elif not self.is_exiting:  # There is no child to be had, as in an embedded Python.
                with self.busy:
                    kernel.compile()
        finally:
            with self.busy:
                del self.missing[kernel]
                if not self.missing:
                    self._dismiss()

    def _dismiss(self) -> int:
        """End the child by closing its pipes, and return its exit code."""
        with self.busy:
            child, self.child = self.child, None
            if child is None:
                return 0
            child.communicate()
            return child.returncode

    def close(self) -> None:
        """At exit, stop the child unless its kernel is overdue, and let the threads end."""
        with self.busy:
            self.is_exiting = True
            if self.child and not self.missing.get(self.current):
                self.child.kill()
        arrivals = list(self.arrivals.values())
        with suppress(KeyboardInterrupt):
            if wait(arrivals, 2.0).not_done:
                logging.getLogger("decopt").warning(
                    "decopt is finishing its kernels, once, so that later runs are faster."
                )
                wait(arrivals)


_workshop = _Workshop()


def request(kernel: Any) -> Future[None]:
    """Start fetching a kernel, unless that has begun. Return what tells when it has ended."""
    arrival: Future[None] = Future()
    if (known := _workshop.arrivals.setdefault(kernel, arrival)) is arrival:
        # numba imports this, and two threads that import one package can deadlock.
        import scipy  # noqa: F401

        threading.Thread(target=_workshop.fetch, args=(kernel, arrival), daemon=True).start()
    return known


def _start() -> "subprocess.Popen[bytes]":
    if getattr(sys, "frozen", False) or not sys.executable:
        raise OSError("There is no interpreter to start.")
    return subprocess.Popen(
        [sys.executable, "-c", _CHILD, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    )


def _ask(child: Any, question: str) -> bytes:
    """Send a line and read the answer. The pipes have no buffers, whose locks a fork would copy."""
    child.stdin.write(f"{question}\n".encode())
    answer = b""
    while not answer.endswith(_END):
        if not (part := child.stdout.read(2**16)):
            raise EOFError
        answer += part
    return base64.b64decode(answer.split()[-2])


def serve() -> None:
    """As the child, answer each kernel's name with its machine code."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    names: SimpleQueue[str] = SimpleQueue()
    answers, sys.stdout = sys.stdout.buffer, sys.stderr

    def listen() -> None:
        for line in sys.stdin:
            names.put(line)
        os._exit(0)  # The parent has finished, or is gone.

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            name, checksum = names.get().split()
            kernel = pkgutil.resolve_name(name)
            if kernel.checksum != int(checksum):  # The source has changed since the parent read it.
                break
            kernel.compile()
            answers.write(b"\n" + base64.b64encode(kernel.entry.packed()) + _END)
            answers.flush()
    finally:
        os._exit(1)


def _forget() -> None:
    """After a fork, leave the child to the parent, and start afresh."""
    global _workshop
    if child := _workshop.child:
        child.returncode = 0
        for pipe in filter(None, (child.stdin, child.stdout)):
            pipe.close()
    _workshop = _Workshop()


atexit.register(lambda: _workshop.close())
if os.name == "posix":
    os.register_at_fork(
        before=lambda: _workshop.busy.acquire(),
        after_in_parent=lambda: _workshop.busy.release(),
        after_in_child=_forget,
    )
