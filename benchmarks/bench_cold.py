"""What a new user meets: each case runs in a new process, with an empty cache of kernels."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import decopt
from benchmarks.measure import duration, row, table
from decopt.numerics.games import simplex

DOSES = [[0.48, 0.42, 0.33], [0.38, 0.52, 0.43], [0.33, 0.41, 0.54], [0.48, 0.52, 0.54]]


def coins(models: int, decisions: int) -> decopt.FiniteClass:
    """Return a random Bernoulli class."""
    means = np.random.default_rng(0).uniform(0.2, 0.8, (models, decisions))
    return decopt.FiniteClass.bernoulli(means)


def service(models: int, decisions: int) -> str:
    """Serve a round every 10 ms until the simplex has arrived."""
    agent, times = decopt.online.E2D(coins(models, decisions), rounds=10**5, rng=0), []
    began = time.perf_counter()
    while not simplex.solve.is_compiled or len(times) < 50:
        start = time.perf_counter()
        agent.update(agent.act(), len(times) % 2)
        times.append(time.perf_counter() - start)
        time.sleep(0.01)
    first, later, total = map(duration, (times[0], max(times[1:]), time.perf_counter() - began))
    return f"first round {first}, slowest later one {later}, in {total} of traffic"


def search(call: Callable[[], decopt.Result]) -> str:
    """Time a search that has a time limit."""
    start = time.perf_counter()
    found = call()
    taken = duration(time.perf_counter() - start)
    return f"{taken}, [{found.lower:.4g}, {found.upper:.4g}]{', cold' * found.cold}"


def compiling(work: Callable[[], None]) -> str:
    """Count the CPU time of compiling."""
    start = time.process_time()
    work()
    return f"{duration(time.process_time() - start)} of CPU"


def parametric() -> decopt.Result:
    """Solve a DEC with four parameters."""
    arms = decopt.ParametricClass(lambda at: at, [(0.2, 0.8)] * 4, noise="bernoulli", time_limit=3)
    return decopt.dec(arms, 30, reference=arms.at([0.5, 0.45, 0.4, 0.55]))


CASES: dict[str, Callable[[], str]] = {
    "E2D, 40 x 5": partial(service, 40, 5),
    "E2D, 1,000 x 20": partial(service, 1000, 20),
    "`minimax_regret`, limit 10 s": lambda: search(
        lambda: decopt.minimax_regret(decopt.FiniteClass.bernoulli(DOSES), 1000, progress=False)
    ),
    "`mixture_dec`, 300 x 40, limit 2 s": lambda: search(
        lambda: decopt.mixture_dec(coins(300, 40), 10, time_limit=2)
    ),
    "parametric `dec`, limit 3 s": lambda: search(parametric),
    "compiling the simplex": lambda: compiling(simplex.solve.compile),  # type: ignore[attr-defined]
}


def main() -> None:
    """Run each case twice on one cache."""
    table("Cold starts", "Work", "First run", "Second run")
    for name in CASES:
        with tempfile.TemporaryDirectory() as cache:
            settings = os.environ | {"NUMBA_CACHE_DIR": cache, "DECOPT_COMPILE": ""}
            line = [sys.executable, "-m", __spec__.name, name]
            runs = [subprocess.check_output(line, env=settings, text=True).strip() for _ in "12"]
        row(name, *runs)


if __name__ == "__main__":
    print(CASES[sys.argv[1]]())
