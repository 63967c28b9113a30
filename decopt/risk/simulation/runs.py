"""The upper bound by simulation: tune a batched agent, then measure its risk on fresh runs.

On a finite class the truth is drawn at random, and each run is weighed by its likelihood under
every member. So one run serves them all, and mistakes that are rare under a member are seen as
often as the rivals that cause them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints
from decopt.core.deadline import Deadline, now
from decopt.core.experiment import permitted
from decopt.core.program import End
from decopt.risk.design import rule_options, unknown_rule
from decopt.risk.method import Guarantee, Question
from decopt.risk.simulation.batched import STYLES, BatchedPosterior, Planner
from decopt.risk.simulation.measuring import Means
from decopt.risk.simulation.statistics import Statistics, features

#: Covers the rounding of weights and sums in single precision.
SINGLE = 1 + 1e-3
#: The numbers in the arrays of one batch of runs.
_BATCH = 2**17
#: The most runs for each member: in a trial of one style, in a step of tuning, and in all.
_MOST_TRIAL_RUNS, _MOST_STEP_RUNS, _MOST_RUNS = 200, 300, 200_000
_TUNING_STEPS = 16
#: No member's prior falls below this share of a uniform one.
_LEAST_PRIOR = 0.02


class RunTotals(NamedTuple):
    """Some runs' (decisions, runs) pulls, final choices and weights, and weighted regrets."""

    pulls: Ints
    choices: Ints
    weights: Floats
    spent: Floats


class Late(Exception):
    """Time ran out in the middle of a run."""


class Simulator:
    """Runs batched agents that weigh the members of a table."""

    def __init__(
        self, question: Question, table: FiniteClass, losses: Floats, end: Deadline
    ) -> None:
        self.question, self.table, self.losses, self._end = question, table, losses, end
        self.statistics = Statistics(table, needs_totals=bool(unknown_rule(question.terms)))
        self.batch = max(
            _BATCH // (len(losses) + 6 * table.means.shape[1] + self.statistics.size), 16
        )
        if self.statistics.kind == "each":
            self.batch = max(2000 // question.rounds, 1)
        #: The weighted regret at which the agent turns to a fallback, and that one's proved bound.
        self.cap, self.proved = math.inf, math.inf
        self.seconds = math.inf

    def play(self, planner: Planner, truths: Any, *, weighs: bool = False) -> RunTotals:
        """Play one run against each truth, as ``BatchedPosterior`` would."""
        rounds, terms, rng = self.question.rounds, self.question.terms, self.question.rng
        runs, played, gaps = len(truths), 0, planner.shares
        cap, proved = self.cap / planner.unit, self.proved / planner.unit
        pulls = np.zeros((len(self.table.decision_names), runs), np.int64)
        sums, totals = self.statistics.draw(truths, pulls, rng)
        shape = 1 if planner.pooled or not weighs else len(gaps), runs
        # Stages that do not grow are too many to be summed in single precision.
        spent: Any = np.zeros(shape, np.float32 if planner.growth else float)
        going, start = np.ones(runs, dtype=bool), now()
        while True:
            logs = self.statistics.logs(sums)
            weights = planner.weights(logs + planner.start[:, None] if planner.pooled else logs)
            if played >= rounds or not going.any():
                self.seconds = (now() - start + 1e-6) / runs
                return RunTotals(pulls, planner.expected(weights).argmin(axis=0), weights, spent)
            if self._end.passed:
                raise Late
            marks = None if terms.allowed is None else permitted(terms.allowed, pulls.T, totals.T).T
            size, each = (
                planner.stage(played, rounds, terms.cohort),
                min(terms.cohort, rounds - played),
            )
            new = planner.counts(weights, size, played / rounds, marks, rng.random(runs)) * each
            new *= going
            if weighs:
                after = spent + planner.spent(weights, new)
                if cap < math.inf and (over := going & (after.max(axis=0) > cap)).any():
                    left = np.minimum(proved, (rounds - played) * gaps.max(axis=1, keepdims=True))
                    left = left * weights[:, over]
                    after[:, over] = spent[:, over] + (left.sum(axis=0) if planner.pooled else left)
                    new[:, over] = 0
                spent = after
            going &= new.any(axis=0)
            fresh = self.statistics.draw(truths, new, rng)
            sums, totals = sums + fresh[0], totals + fresh[1]
            pulls, played = pulls + new, played + size * each

    def means(self, planner: Planner) -> Means:
        """Start the sums of each member's risk, or for a prior of their average."""
        largest = self.losses.max(axis=1)
        if not self.question.terms.loss.is_final:
            largest = np.minimum(largest * self.question.rounds, self.cap + self.proved)
        ranges = largest.max(keepdims=True) if planner.pooled else largest * len(largest)
        return Means(ranges * SINGLE**2, self.question.delta or 0.5)

    def risks(self, planner: Planner, runs: int) -> Floats:
        """Return independent (members, runs) draws, whose means are the risks."""
        count, is_final = len(self.losses), self.question.terms.loss.is_final
        members = self.question.rng.choice(count, runs, p=planner.prior if planner.pooled else None)
        played = self.play(planner, self.statistics.truths[members], weighs=not is_final)
        risks = played.spent.astype(float) * planner.unit
        if is_final:
            risks = played.weights * self.losses[:, played.choices]
            risks = risks.sum(axis=0, keepdims=True) if planner.pooled else risks
        return np.asarray(risks * (SINGLE * len(risks)))

    def measured(self, planner: Planner, most: int, deadline: Deadline) -> tuple[Means, float]:
        """Run until the time or the runs are used up. Also return a high weighted regret."""
        means = self.means(planner)
        peaks: list[Floats] = []
        while not peaks or (means.counts[0] < most and not deadline.passed):
            runs = min(self.batch, most, max(deadline.left / self.seconds, self.batch / 8, 1))
            means.add(risks := self.risks(planner, int(runs)))
            peaks.append(risks.max(axis=0) / len(risks))
        return means, float(np.quantile(np.concatenate(peaks), 0.999))

    def tuned(self, deadline: Deadline, seconds: float) -> tuple[Planner, float]:
        """Choose the style and the prior, for a measurement of so many seconds."""
        question, count = self.question, len(self.losses)
        styles = [("directed", 0.0), ("directed", 3.0), ("directed", 10.0), ("thompson", 0.0)]
        if question.terms.loss.is_final:
            styles = [("informative", 1.0), ("informative", 6.0), ("informative", 0.0)]
            styles += [("thompson", 0.0)] * (question.terms.loss.choices is None)
        prior, pooled = np.full(count, 1 / count), question.prior is not None
        cohorts, shown = (
            question.rounds / question.terms.cohort,
            np.ptp(features(self.table), axis=0),
        )
        first = 0.1 / (np.square(shown).sum(axis=1).max() * question.terms.cohort + 1e-300)
        plan: dict[str, Any] = {"growth": 0.15, "first": int(max(min(first, cohorts / 100), 1))}
        plan |= {"pooled": pooled, "prior": question.prior if pooled else prior}
        if unknown_rule(question.terms):
            plan |= {"growth": 0.0, "first": 1}
        scores = []
        for at, (style, greed) in enumerate(styles):
            planner = Planner(self.table, self.losses, style=style, greed=greed, **plan)
            trial = deadline.share(0.1 + 0.012 * at)
            means, peak = self.measured(planner, _MOST_TRIAL_RUNS * count, trial)
            worst = np.sort(means.estimates)[-(count // 3 + 1) :].mean()
            scores.append((worst, peak, at, self.seconds))
            if deadline.passed:
                break
        _, peak, at, each = min(scores)
        plan |= dict(zip(("style", "greed"), styles[at], strict=True))
        # Longer stages cost a little risk, and buy more runs.
        afforded = seconds / (each * (1 if pooled else count))
        plan["growth"] = plan["growth"] and float(np.clip(4 / math.sqrt(afforded), 0.06, 0.4))
        for step in range(0 if pooled else _TUNING_STEPS):
            if deadline.passed:
                break
            part = deadline.share(1 / (_TUNING_STEPS - step))
            planner = Planner(self.table, self.losses, **plan)
            means, peak = self.measured(planner, _MOST_STEP_RUNS * count, part)
            level = prior @ means.estimates + 1e-300
            # A noisy excess earns a short step.
            rate = 1 / (1 + np.square(means.errors / level / 0.3).mean()) / math.sqrt(1 + step / 3)
            prior = prior * np.exp(rate * np.minimum(means.estimates / level - 1, 2.0))
            prior = np.maximum(prior / prior.sum(), _LEAST_PRIOR / count)
            plan["prior"] = prior = prior / prior.sum()
        return Planner(self.table, self.losses, **plan), peak

    def guarantee(self, planner: Planner, upper: float, runs: float, **options: Any) -> Guarantee:
        """State a measured bound."""
        return Guarantee(
            upper=upper,
            method="simulation",
            words=f"{STYLES[planner.style]} in batches, by {int(runs):,} runs",
            kind=BatchedPosterior,
            options={"plan": planner.options(), **options, **rule_options(self.question.terms)},
            delta=self.question.delta,
            assumptions=self.question.outline.assumptions,
        )


def finite_ends(question: Question, deadline: Deadline) -> Iterator[End]:
    """Yield ever better bounds on a finite class."""
    simulator = Simulator(question, question.table, question.losses[1], deadline)
    planner, peak = simulator.tuned(deadline.share(0.35), 0.65 * deadline.left)
    options: dict[str, Any] = {}
    if proved := min(question.proofs, key=lambda it: it.upper, default=None):
        cap = max(1.5 * peak, 0.3 * proved.upper)
        if cap + proved.upper < question.rounds * simulator.losses.max():
            simulator.cap, simulator.proved = cap, proved.upper
            options = {"cap": cap, "fallback": proved.options}
    # Nothing is tuned from here on, so the runs are independent and alike.
    means = simulator.means(planner)
    while (done := means.counts[0]) < _MOST_RUNS * len(planner.prior):
        if (runs := int(min(simulator.batch, 0.8 * deadline.left / simulator.seconds))) < 1:
            return
        means.add(simulator.risks(planner, runs))
        upper = float(means.upper().max())
        yield simulator.guarantee(planner, upper, done + runs, **options).end
        if upper <= question.ratio * means.estimates.max():
            return
