"""Timing, memory and the lines that every benchmark prints."""

import os
import statistics
import time
import tracemalloc
from collections.abc import Callable

# A benchmark times the steady state, not the first calls that run uncompiled.
os.environ.setdefault("DECOPT_COMPILE", "always")


def seconds(work: Callable[[], object], *, budget: float = 1.0, warm_up: bool = True) -> float:
    """Return the median time of ``work``, repeated for about ``budget`` seconds."""
    if warm_up:
        work()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes(work: Callable[[], object]) -> int:
    """Return the most memory that ``work`` holds at once, numpy's and numba's arrays included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(time_taken: float) -> str:
    """Write a time in a unit that suits it."""
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if time_taken >= size:
            return f"{time_taken / size:.3g} {unit}"
    return f"{time_taken * 1e6:.3g} us"


def table(title: str, *columns: str) -> None:
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: object) -> None:
    """Print one line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def speed_table(title: str) -> None:
    """Start a table of :func:`speed_row` lines."""
    table(title, "Work", "decopt", "Peer", "Peer's time", "Ratio")


def speed_row(work: str, ours: float, peer: str, theirs: float) -> None:
    """Print how many times faster decopt was than a peer."""
    ratio = theirs / ours
    row(work, duration(ours), peer, duration(theirs), f"{ratio:,.{int(ratio < 20)}f}x")
