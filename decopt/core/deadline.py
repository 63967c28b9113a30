"""The clock of every search that has a time limit."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Seconds(threading.local):
    paused = 0.0
    uncompiled = 0.0


_SECONDS = _Seconds()


def now() -> float:
    """Read the wall clock, which only ``DECOPT_COMPILE=always`` pauses."""
    return time.monotonic() - _SECONDS.paused


@contextmanager
def uncompiled() -> Iterator[None]:
    """Count this time as lost for want of a compiled kernel."""
    start, before = now(), _SECONDS.uncompiled
    try:
        yield
    finally:
        _SECONDS.uncompiled = before + now() - start


@contextmanager
def paused() -> Iterator[None]:
    """Stop this thread's clock."""
    start = now()
    try:
        yield
    finally:
        _SECONDS.paused += now() - start


class Deadline:
    """The moment ``seconds`` from now. With none given, it never comes.

    >>> Deadline().passed, Deadline(0.0).passed
    (False, True)
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self._start, self._uncompiled = now(), _SECONDS.uncompiled
        self._end = self._start + seconds

    @property
    def cold(self) -> bool:
        """Whether a fifth of the time so far, and half a second, went for want of kernels."""
        return _SECONDS.uncompiled - self._uncompiled > max((now() - self._start) / 5, 0.5)

    @property
    def left(self) -> float:
        """The seconds that remain, which is 0 once it has passed."""
        return max(self._end - now(), 0.0)

    @property
    def passed(self) -> bool:
        """Whether time is up."""
        return now() >= self._end

    def share(self, fraction: float) -> "Deadline":
        """Return the deadline for a part of the work, which gets this share of what is left."""
        return Deadline(fraction * self.left)

    def within(self, seconds: float) -> "Deadline":
        """Return the earlier of this deadline and ``seconds`` from now."""
        return Deadline(min(seconds, self.left))
