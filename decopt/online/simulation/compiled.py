"""Runs of an agent on a finite class, without a Python call in each round."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.bounds.estimation import DROPPED_SHARE, SETTLING_RISK
from decopt.models.finite.table import MemberTable
from decopt.noise.distributions import Model
from decopt.online.simulation.outcomes import Outcomes
from decopt.references import Mixture, Randomized
from decopt.solvers.finite import runs
from decopt.solvers.finite.e2d import e2d

#: Plays a run, and returns how many rounds it completed.
Policy: TypeAlias = Callable[[runs.Run], int]
_Generator: TypeAlias = "np.random.Generator"
#: The most numbers in the tables of distances between all pairs of members.
_MAX_PAIR_CELLS = 2**20


class Loop:
    """Simulates agents on one class, whose noise is built in or has finitely many outcomes.

    With the same generators, a Bernoulli, Gaussian or exponential run makes the agent's own
    decisions, unless E2D has several minimisers to choose from. Other outcomes are drawn in another
    way, from the same distribution.

    >>> from decopt import FiniteClass
    >>> loop = Loop.of(FiniteClass.bernoulli([[1, 0], [0, 1]]))
    >>> loop.regrets("thompson", np.array([0.75, 0.25]), [0, 1], 9, np.random.default_rng(0))
    array([0.25, 0.75])
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self.models, self._outcomes = (models := outcomes.models), outcomes
        # Members with the same best decision lie together, so that sums over them are vector loops.
        best = models.means.argmax(axis=1)
        self._order = best.argsort(kind="stable")
        self._starts = np.searchsorted(best[self._order], np.arange(models.means.shape[1] + 1))
        self._evidence = self._laid_out(outcomes.evidence)
        listed = outcomes.kind == runs.LISTED
        self._factors = np.exp(self._evidence) if listed else np.empty((0, 0, 0))

    @classmethod
    def of(cls, models: MemberTable) -> "Loop | None":
        """Return a class's loop, or ``None`` if its outcomes are of another kind."""
        outcomes = Outcomes.of(models)
        return None if outcomes is None else cls(outcomes)

    def regrets(
        self,
        policy: Literal["thompson", "directed"],
        prior: Floats,
        members: Ints,
        rounds: int,
        rng: _Generator,
    ) -> Floats:
        """Play one run against each listed member, and return each run's ``sum_t p_t.gaps``.

        That has the mean of the regret, and less variance. ``prior`` is positive and sums to 1.
        """
        play, totals = self.thompson if policy == "thompson" else self.directed, []
        for truth in map(self.models.distributions.member, members):
            regrets = self.run(play, prior, 1.0, truth, rounds, rng, rng)
            assert regrets is not None, "no outcome rules out the member that gave it"
            totals.append(regrets[1].sum())
        return np.array(totals)

    def run(
        self,
        policy: Policy,
        prior: Floats,
        rate: float,
        truth: Model,
        rounds: int,
        agent_rng: _Generator,
        noise_rng: _Generator,
    ) -> Floats | None:
        """Return each round's gap and its expectation under ``p``, as a (2, rounds) array.

        ``None`` leaves the run to the agent: the truth has no distribution, an outcome ruled out
        every member, or a game needs more than the simplex.
        """
        if (outcomes := self._outcomes.under(truth)) is None:
            return None
        gaps, draws = truth.means.max() - truth.means, agent_rng.random(rounds)
        noise = self._outcomes.draw(rounds, noise_rng)
        run = runs.Run(
            self._evidence, self._factors if rate == 1 else self._factors**rate, outcomes,
            self._outcomes.kind, rate, gaps, draws, noise, self._starts, np.empty(len(gaps)),
            np.empty(len(prior)), np.empty(2), np.log(prior[self._order]),
            np.zeros(self._evidence.shape[:2]), np.empty((2, rounds)),
        )  # fmt: skip
        return run.regrets if policy(run) == rounds else None

    def thompson(self, run: runs.Run) -> int:
        """Play as ``ThompsonSampling`` does."""
        return runs.thompson(run)

    def directed(self, run: runs.Run) -> int:
        """Play as ``InformationDirectedSampling`` does, with the variance gain."""
        return runs.directed(run, *self._gaps_and_means)

    def e2d(self, output: str, prior: Floats, schedule: Floats) -> Policy | None:
        """Return E2D under Hellinger with each round's gamma and tau, where there is such a loop.

        ``output`` is that of its exponential weights.
        """
        members, count = self.models.distributions, len(prior)
        if mixes := output == "mixture" and members.is_binary:
            distances, negligible = np.sqrt(self._factors), SETTLING_RISK * prior[self._order]
            distances = np.ascontiguousarray(distances.transpose(1, 0, 2))
        elif output == "randomized" and count * members.means.size <= _MAX_PAIR_CELLS:
            tables = [self.models.divergences(at, "hellinger") for at in self._order.tolist()]
            distances = np.array([self._laid_out(table) for table in tables])
            negligible = np.full(count, DROPPED_SHARE / count)
        else:
            return None
        reference = (Mixture if mixes else Randomized)(prior)
        game = self.models.program(0.0, reference, "hellinger").payoff.take(self._order).locked()
        return lambda run: e2d(run, game, distances, mixes, negligible, schedule)

    @cached_property
    def _gaps_and_means(self) -> tuple[Floats, Floats]:
        shown = self.models.distributions.observed_means()
        return self._laid_out(self.models.gaps), self._laid_out(shown)

    def _laid_out(self, table: Floats) -> Floats:
        """Sort a table's members, and move them to the last axis."""
        return np.array(table[self._order].transpose(*range(1, table.ndim), 0), order="C")
