"""A posterior agent that plans a stage at a time, so that a run takes ``O(log T)`` steps."""

from typing import Any

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_floats, as_number, as_weights
from decopt.noise import Gaussian
from decopt.online.state import State, stored_as
from decopt.risk.design import Design
from decopt.risk.elimination import Elimination
from decopt.risk.index import IndexPolicy
from decopt.risk.simulation.statistics import NEVER, features

STYLES = {
    "directed": "information-directed sampling",
    "thompson": "Thompson sampling",
    "informative": "sampling by information",
}
#: Weights are kept above this power of e, so that single precision holds their products.
_LEAST_LOG = -40.0


class Planner:
    """Plans a stage for many runs at once. Each array's last axis is that of the runs.

    ``greed`` is how far the regret's power in the information ratio rises above 2 by the last
    round. For ``"informative"`` it is the power of the information that ``p`` is proportional to.
    A stage has ``growth`` times the cohorts so far, and at least ``first``.
    """

    def __init__(
        self,
        table: FiniteClass,
        losses: Any,
        prior: Any,
        *,
        style: str,
        greed: float,
        growth: float,
        first: int,
        pooled: bool,
    ) -> None:
        self.table, self.style = table, as_choice(style, "style", [*STYLES])
        self.greed, self.growth = as_number(greed, "greed"), as_number(growth, "growth")
        self.first, self.pooled = as_count(first, "first", high=10**12), bool(pooled)
        self.losses = as_floats(losses, "losses", ("models", "choices"))
        self.prior = as_weights(prior, "prior", "model", table.model_names)
        if len(self.losses) != len(self.prior):
            raise InputError(f"losses needs a row for each of {len(self.prior):,} models.")
        #: For a Bayes risk the prior is in the weights themselves, and else it is applied to them.
        self.start, factors = np.zeros(len(self.prior)), self.prior / self.prior.max()
        if pooled:
            np.log(self.prior, out=self.start, where=self.prior > 0)
            self.start[self.prior == 0], factors = NEVER, np.ones(len(factors))
        # A slight tilt settles ties, which rounding would settle differently for one run and many.
        self.unit = float(self.losses.max()) or 1.0
        tilt = np.linspace(1, 1.001, self.losses.shape[1])
        self._losses = ((self.losses / self.unit * tilt).T * factors).astype(np.float32)
        self.shares: Any = np.asarray(self.losses / self.unit, np.float32)
        answers, shown = self.losses.argmin(axis=1), features(table)
        rows = np.c_[np.ones(len(shown)), shown.reshape(len(shown), -1)] * factors[:, None]
        self._answers = np.unique(answers)
        self._groups = [
            (own := np.flatnonzero(answers == at), rows[own].T.astype(np.float32))
            for at in self._answers
        ]

    def options(self) -> dict[str, Any]:
        names = "losses", "prior", "style", "greed", "growth", "first", "pooled"
        return {name: getattr(self, name) for name in names}

    def stage(self, played: int, rounds: int, cohort: int) -> int:
        """Return the cohorts of the stage that begins now. A short last cohort stands alone."""
        size = max(self.first, int(played // cohort * self.growth))
        return size if played >= rounds else max(min(size, (rounds - played) // cohort), 1)

    def weights(self, logs: Floats) -> Floats:
        """Turn the members' log-likelihoods, with ``start`` added, into weights that sum to 1."""
        weights: Any = (logs - logs.max(axis=0)).astype(np.float32)
        np.exp(np.maximum(weights, _LEAST_LOG, out=weights), out=weights)
        weights *= 1 / weights.sum(axis=0)
        return np.asarray(weights)

    def expected(self, weights: Floats) -> Floats:
        """Return each choice's expected loss, up to a factor."""
        return np.asarray(self._losses @ weights, float)

    def counts(
        self, weights: Floats, size: int, share: float, marks: Mask | None, draws: Floats
    ) -> Ints:
        """Share out a stage's cohorts, when this share of the rounds is over.

        What a decision outside ``marks`` would get goes to the nearest one inside.
        """
        ends = np.cumsum(self._distribution(weights, share), axis=0)
        ends = np.minimum(ends / ends[-1] * size + draws, size).astype(np.int64)
        counts: Ints = np.diff(ends, axis=0, prepend=0)
        for at in () if marks is None else np.flatnonzero((counts * ~marks).any(axis=1)):
            assert marks is not None
            runs = np.flatnonzero(counts[at] * ~marks[at])
            far = np.where(marks[:, runs], np.abs(np.arange(len(marks)) - at)[:, None], len(marks))
            counts[far.argmin(axis=0), runs] += counts[at, runs]
            counts[at, runs] = 0
        return counts if marks is None else counts * marks

    def _distribution(self, weights: Floats, share: float) -> Floats:
        size, runs = len(self.table.decision_names), np.arange(weights.shape[1])
        sums: Any = np.array([rows @ weights[own] for own, rows in self._groups])
        masses, total, p = sums[:, :1], sums[:, 0].sum(axis=0), np.zeros((size, len(runs)))
        if self.style == "thompson":
            p[self._answers] = masses[:, 0]
            return p
        # The information is the variance, over the best answer, of what a decision shows.
        spread = np.square(sums[:, 1:] / masses - sums[:, 1:].sum(axis=0) / total) * masses
        gains = spread.sum(axis=0).reshape(size, -1, len(runs)).sum(axis=1) + np.float64(1e-60)
        if self.style == "informative":
            return np.asarray((gains / gains.max(axis=0)) ** self.greed)
        # Mix the decision of least regret with the one other that lowers the ratio most.
        regrets, power = self.expected(weights) + 1e-40, 2 + self.greed * min(share, 1.0)
        greedy = regrets.argmin(axis=0)
        costs, extra = regrets / regrets[greedy, runs] - 1 + 1e-9, gains / gains[greedy, runs] - 1
        extra = np.maximum(extra, 1e-9)
        chances = ((1 / costs - power / extra) / (power - 1)).clip(0.0, 1.0)
        other = (power * np.log1p(chances * costs) - np.log1p(chances * extra)).argmin(axis=0)
        p[other, runs] = chances[other, runs]
        p[greedy, runs] += 1 - chances[other, runs]
        return p

    def spent(self, weights: Floats, pulls: Ints) -> Floats:
        """Return each member's weight times its regret in ``unit``, summed if ``pooled``."""
        regrets: Floats = self.shares @ pulls.astype(np.float32)
        regrets *= weights
        return regrets.sum(axis=0, keepdims=True) if self.pooled else regrets


def support(shown: Any, rewards: Any, sigma: Any) -> FiniteClass:
    """List some members of an infinite class, by their chances or their Gaussian means."""
    noise = "categorical" if sigma is None else Gaussian(sigma)
    return FiniteClass(shown, noise=noise, rewards=rewards)


@stored_as("BatchedPosterior")
class BatchedPosterior(Design):
    """Shares out each stage's cohorts by the posterior at its start. ``minimax_risk`` builds it.

    ``plan`` holds the arguments of its ``Planner``. On an infinite class it weighs some
    ``members``. If a stage would take any member's weighted regret above ``cap``, it starts afresh
    as the agent with the options ``fallback``, whose regret is proved.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        plan: dict[str, Any],
        members: dict[str, Any] | None = None,
        cap: float | None = None,
        fallback: dict[str, Any] | None = None,
        **terms: Any,
    ) -> None:
        super().__init__(models, **terms)
        table = support(**members) if members else finite_table(models, "BatchedPosterior")
        self._planner, self._fallback = Planner(table, **plan), None
        if fallback is not None:
            kind = IndexPolicy if "bonus" in fallback else Elimination
            self._fallback, cap = kind(models, **fallback), as_number(cap, "cap")
        self._own = {"plan": plan, "members": members, "cap": cap, "fallback": fallback}
        self._logs, self._spent = self._planner.start.copy(), np.zeros(len(table.means))
        self._left, self._has_fallen = np.zeros(len(self.decision_names), np.int64), False

    def state(self) -> dict[str, Any]:
        inner = self._fallback.state() if self._fallback and self._has_fallen else None
        own = {"logs": self._logs, "spent": self._spent, "left": self._left, "fallback": inner}
        return super().state() | own

    def restore(self, state: State) -> None:
        super().restore(state)
        self._logs = state.array("logs", like=self._logs)
        self._spent = state.array("spent", like=self._spent)
        self._left = state.array("left", like=self._left)
        self._has_fallen = state.has("fallback")
        if self._fallback and self._has_fallen:
            self._fallback.restore(state.part("fallback"))

    def _decide(self, available: Mask | None) -> Floats:
        if available is not None:
            self._left = self._left * available
        if not (self._has_fallen or self._left.any()):
            self._plan(available)
        if self._fallback and self._has_fallen:
            return self._fallback._decide(available)
        return np.asarray(self._left / self._left.sum())

    def _begun(self, decision: int) -> None:
        self._left = np.maximum(self._left - (np.arange(len(self._left)) == decision), 0)

    def _plan(self, available: Mask | None) -> None:
        planner, rounds = self._planner, self.rounds or self._planned()
        weights = planner.weights(self._logs[:, None])
        size = planner.stage(self.played, rounds, self.cohort)
        marks = None if available is None else available[:, None]
        counts = planner.counts(weights, size, self.played / rounds, marks, self.rng.random(1))
        self._left = counts[:, 0]
        if self._fallback:
            pulls = counts * (min(self.cohort, max(rounds - self.played, 0)) or self.cohort)
            self._spent = self._spent + planner.spent(weights, pulls)[:, 0]
            self._has_fallen = bool(self._spent.max() * planner.unit > self._own["cap"])

    def _expected_losses(self) -> Floats:
        return self._planner.expected(self._planner.weights(self._logs[:, None]))[:, 0]

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        logs = self._planner.table.log_likelihood(decision, self._class.signal(decision, outcome))
        if self._fallback and self._has_fallen:
            self._fallback._observe(decision, outcome, context)
        self._logs = self._logs + np.maximum(logs, NEVER)
