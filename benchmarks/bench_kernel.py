"""Kernel balls on 100 points against cvxpy, and the memory of a tall linear class."""

import time
from functools import partial

import numpy as np

from benchmarks import measure
from decopt import LinearClass, dec, dec_program
from decopt.core.arrays import Floats

GAMMA = 100.0
#: Each peer is asked for about the accuracy that decopt proves.
PEERS = {
    "CLARABEL": {"tol_gap_rel": 1e-6, "tol_feas": 1e-7, "time_limit": 25.0},
    "SCS": {"eps_abs": 1e-7, "eps_rel": 1e-6, "time_limit_secs": 10.0},
}


def from_gram(gram: Floats) -> float:
    """Build the class and solve it."""
    return dec(LinearClass.from_kernel(gram), GAMMA, reference=gram[30] / 2).value


def main() -> None:
    """Print the tables."""
    distances = np.abs(np.subtract.outer(*[np.linspace(0, 1, 100)] * 2)) / 0.1
    kernels = {
        "Gaussian": np.exp(-(distances**2) / 2),
        "Matern 3/2": (1 + 3**0.5 * distances) * np.exp(-(3**0.5) * distances),
    }
    columns = "Kernel", "Rank", "decopt", "Peer", "Peer's time", "Ratio", "Peer's error"
    measure.table(f"Kernel balls on 100 points, at gamma {GAMMA:g}", *columns)
    for name, gram in kernels.items():
        ours, value = measure.seconds(partial(from_gram, gram)), from_gram(gram)
        models = LinearClass.from_kernel(gram)
        for solver, settings in PEERS.items():
            start = time.perf_counter()
            problem = dec_program(models, GAMMA, reference=gram[30] / 2).to_cvxpy()
            error = abs(problem.solve(solver=solver, **settings) / value - 1)
            theirs = time.perf_counter() - start
            over = "over " * (problem.status != "optimal")
            cells = over + measure.duration(theirs), f"{over}{theirs / ours:.0f}x", f"{error:.0e}"
            measure.row(name, models.rank, measure.duration(ours), f"cvxpy + {solver}", *cells)

    measure.table("10,000 decisions x 50 features, with no radius", "Time", "MB")
    features = np.random.default_rng(0).normal(size=(10_000, 50)) / 50**0.5
    start, models = time.perf_counter(), LinearClass(features)
    peak = measure.peak_bytes(partial(dec, models, GAMMA, reference=features[:, 0] / 2))
    measure.row(measure.duration(time.perf_counter() - start), f"{peak / 1e6:.0f}")


if __name__ == "__main__":
    main()
