"""Time and memory at ten times the usual size, and the gain from a second core.

Each case runs in a new process, whose peak memory is reported. The kernels must be in the cache.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import decopt
from benchmarks import measure
from benchmarks.bench_cold import DOSES, coins
from benchmarks.bench_tallies import RULES, TRIAL
from decopt import audit, minimax_risk
from decopt.online import E2D, designs

FOUR = decopt.FiniteClass.bernoulli(DOSES)
CLOSE = decopt.FiniteClass.bernoulli(0.5 + 0.02 * np.eye(3))


def regulators() -> decopt.Result:
    """Solve the DEC at one of 200 scalar systems, under 20 gains."""
    systems = {str(a): (a, 1.0) for a in np.linspace(0.1, 0.9, 200)}
    models = decopt.LQRClass(systems, np.linspace(-0.8, -0.1, 20), horizon=50)
    return decopt.dec(models, 10, reference="0.1")


LARGE: dict[str, Callable[[], Any]] = {
    "`minimax_risk`, five doses, 300 patients": lambda: minimax_risk(
        TRIAL, 300, loss="error", delta=0.01, rng=0, **RULES
    ),
    "`bayes_risk`, 10,000 x 2, T = 100": lambda: decopt.bayes_risk(
        coins(10_000, 2), 100, np.ones(10_000)
    ),
    "`sample_size`, three coins 0.02 apart": lambda: decopt.sample_size(CLOSE, 0.1, time_limit=10),
    "`audit` of BOIN, 300 patients": lambda: audit(
        designs.boin(5, 0.25), TRIAL, 300, loss="error", rng=0
    ),
    "PAC DEC, 100,000 x 50": lambda: decopt.dec(coins(100_000, 50), 10, reference=0, kind="pac"),
    "`LQRClass`, 200 x 20": regulators,
}
THREADED: dict[str, Callable[[], Any]] = {
    "`minimax_risk`, five doses, 36 patients": lambda: minimax_risk(
        TRIAL, 36, loss="error", time_limit=60, **RULES
    ),
    "`audit` of E2D, T = 1,000, to 1.3": lambda: audit(
        E2D, FOUR, 1000, ratio=1.3, time_limit=60, rng=0
    ),
}


def run(name: str, cores: int = 2) -> tuple[float, float, str]:
    """Return a case's seconds, its megabytes and its bracket."""
    settings = os.environ | {"LOKY_MAX_CPU_COUNT": str(cores)}
    line = [sys.executable, "-m", __spec__.name, name]
    seconds, size, ends = subprocess.check_output(line, env=settings, text=True).split(maxsplit=2)
    return float(seconds), float(size), ends.strip()


def main() -> None:
    """Print the tables."""
    measure.table("Ten times the usual size", "Work", "Time", "Peak MB", "Bracket")
    for name in LARGE:
        seconds, size, ends = run(name)
        measure.row(name, measure.duration(seconds), f"{size:.0f}", ends)
    measure.table("A second core", "Work", "One core", "Two", "Ratio")
    for name in THREADED:
        one, two = (run(name, cores)[0] for cores in (1, 2))
        measure.row(name, measure.duration(one), measure.duration(two), f"{one / two:.2f}")


if __name__ == "__main__":
    decopt.compile()
    start = time.perf_counter()
    found = (LARGE | THREADED)[sys.argv[1]]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in kilobytes.
    print(time.perf_counter() - start, peak, f"{found.lower:.4g} to {found.upper:.4g}")
