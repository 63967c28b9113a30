"""The time and the width of audits: exact on a table and on a box, and simulated."""

import time
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks import measure
from benchmarks.bench_e2d import tables
from decopt import FiniteClass, ParametricClass, audit, no_skipping, online
from decopt.online import designs

TARGET, PATIENTS = 0.25, 30
CURVE = np.array([0.01, 0.03, 0.06, 0.12, 0.25, 0.40, 0.52, 0.62, 0.70])
SCENARIOS = np.array([CURVE[4 - best : 9 - best] for best in range(5)])
DESIGNS = {
    "3+3": designs.three_plus_three(5),
    "BOIN": designs.boin(5, TARGET),
    "CRM": designs.crm(5, TARGET),
}
COLUMNS = "Design", "Class", "Lower", "Upper", "Ratio", "States or runs", "Time"


def toxicity(theta: Any) -> Any:
    """Return a logistic curve at five doses."""
    return expit(theta["slope"] * (np.arange(1, 6) - theta["middle"]))


def row(names: tuple[str, str], *given: Any, **options: Any) -> None:
    """Time one audit."""
    start = time.perf_counter()
    found = audit(*given, rng=0, **options)
    taken = measure.duration(time.perf_counter() - start)
    ends = found.lower, found.upper, found.upper / found.lower if found.lower else np.inf
    measure.row(*names, *(f"{end:.4g}" for end in ends), f"{found.states or found.runs:,}", taken)


def exact() -> None:
    """Audit the dose-finding designs on five scenarios, and on a box of two parameters."""
    table = FiniteClass(SCENARIOS, noise="bernoulli", rewards=-abs(SCENARIOS - TARGET))
    box = ParametricClass(
        toxicity,
        {"middle": (2, 7), "slope": (0.4, 1.5)},
        noise="bernoulli",
        rewards=lambda theta: -abs(toxicity(theta) - TARGET),
    )
    audit(DESIGNS["BOIN"], table, 3)
    measure.table(f"Exact audits of {PATIENTS} patients in cohorts of 3", *COLUMNS)
    for label, models, loss in ("Five scenarios", table, "error"), ("A box", box, "simple"):
        for name, agent in DESIGNS.items():
            row((name, label), agent, models, PATIENTS, loss=loss, allowed=no_skipping, ratio=1.03)


def simulated() -> None:
    """Audit built-in agents until the ends are within 1.1, or for 10 seconds."""
    measure.table("Simulated audits of the regret, T = 1,000, delta = 0.01", *COLUMNS)
    for label, means, _ in tables():
        for kind in (online.ThompsonSampling, online.UCB, online.E2D) if len(means) < 50 else ():
            row((kind.__name__, label), kind, FiniteClass.bernoulli(means), 1000, ratio=1.1)


def main() -> None:
    """Print the tables."""
    exact()
    simulated()


if __name__ == "__main__":
    main()
