"""Simulation as a way to bound a risk."""

from collections.abc import Iterator

from decopt.core.arrays import EPS
from decopt.core.deadline import Deadline
from decopt.core.program import End
from decopt.risk.design import unknown_rule
from decopt.risk.method import Method, Question
from decopt.risk.simulation.mesh import cells_of, mesh_ends
from decopt.risk.simulation.runs import SINGLE, Late, finite_ends
from decopt.risk.simulation.statistics import Statistics

#: The most members x decisions.
MAX_CELLS = 10**6


class Simulate(Method):
    """The measured risk of a batched posterior agent whose prior is tuned."""

    name, side, share = "simulation", "upper", 9.0
    takes_final = obeys_rules = takes_infinite = True

    def refusal(self, question: Question) -> str | None:
        if question.delta is None:
            return "needs delta, such as 0.01"
        if not question.models.is_finite:
            return (
                None if cells_of(question) else "needs a few parameters, and a noise that it knows"
            )
        table, noise = question.table, question.table.distributions.noise
        if not table.has_likelihood or (noise is not None and noise.sample is None):
            return "needs a likelihood and a way to sample"
        if table.means.size > MAX_CELLS:
            return f"has a limit of {MAX_CELLS:,} models x decisions"
        if Statistics(table).magnitude * question.rounds * EPS > (SINGLE - 1) / 2:
            return "would lose the likelihoods to rounding in so many rounds"
        return None

    def advice(self, question: Question) -> str | None:
        if question.delta is None or not unknown_rule(question.terms):
            return None
        return "A rule of your own is asked at every cohort, so larger cohorts give more runs."

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        try:
            yield from (finite_ends if question.models.is_finite else mesh_ends)(question, deadline)
        except Late:
            return
