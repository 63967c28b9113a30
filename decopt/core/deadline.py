"""The clock of every search that has a time limit."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Pauses(threading.local):
    seconds = 0.0


_PAUSES = _Pauses()


def now() -> float:
    """Read a clock that stands still while this thread compiles, so a first call is as good."""
    return time.monotonic() - _PAUSES.seconds


@contextmanager
def paused() -> Iterator[None]:
    """Stop this thread's clock."""
    start = now()
    try:
        yield
    finally:
        _PAUSES.seconds += now() - start


class Deadline:
    """The moment ``seconds`` from now. With none given, it never comes.

    >>> Deadline().passed, Deadline(0.0).passed
    (False, True)
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self._end = now() + seconds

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
