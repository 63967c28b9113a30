"""``simulate`` through its compiled loops, beside the same agents played in Python."""

from functools import partial

import numpy as np

from benchmarks import measure
from decopt import FiniteClass
from decopt.online import E2D, InformationDirectedSampling, ThompsonSampling, simulate

ROUNDS, RUNS = 1000, 10


def main() -> None:
    """Print the time of a round, with the building of agents included."""
    title = f"A round of `simulate`, Bernoulli, in runs of {ROUNDS:,}"
    measure.table(title, "Class", "Agent", "Compiled", "In Python", "Ratio")
    for shape in ((30, 5), (1000, 20)):
        models = FiniteClass.bernoulli(np.random.default_rng(1).uniform(0.4, 0.6, shape))
        for agent in (ThompsonSampling, InformationDirectedSampling, E2D):
            # A subclass may play otherwise, so it is never given the compiled loop.
            fast, slow = (
                measure.seconds(partial(simulate, models, {"": each}, ROUNDS, RUNS, rng=0))
                for each in (agent, type("Subclass", (agent,), {}))
            )
            times = (measure.duration(each / ROUNDS / RUNS) for each in (fast, slow))
            size = f"{shape[0]:,} x {shape[1]}"
            measure.row(size, agent.__name__, *times, f"{slow / fast:.0f}x")
