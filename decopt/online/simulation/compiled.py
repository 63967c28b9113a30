"""Runs of the posterior agents on a finite class, without a Python call in each round."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError
from decopt.models.finite.rewards import SeparateRewards
from decopt.models.finite.table import MemberTable
from decopt.noise.distributions import Distributions, Model
from decopt.noise.gaussian import Gaussians
from decopt.solvers.finite import runs

#: Plays a run, and returns how many rounds it completed.
Policy: TypeAlias = Callable[[runs.Run], int]
_Generator: TypeAlias = "np.random.Generator"


class Loop:
    """Simulates agents on one class, whose outcomes are Gaussian or finitely many.

    With the same generators, a Bernoulli or Gaussian run makes the agent's own decisions. Other
    outcomes are drawn in another way, from the same distribution.

    >>> from decopt import FiniteClass
    >>> loop = Loop.of(FiniteClass.bernoulli([[1, 0], [0, 1]]))
    >>> loop.regrets("thompson", np.array([0.75, 0.25]), [0, 1], 9, np.random.default_rng(0))
    array([0.25, 0.75])
    """

    def __init__(self, models: MemberTable, evidence: Floats, gaussian: bool) -> None:
        self.models, self._gaussian = models, gaussian
        # Members with the same best decision lie together, so that sums over them are vector loops.
        best = models.means.argmax(axis=1)
        self._order = best.argsort(kind="stable")
        self._starts = np.searchsorted(best[self._order], np.arange(models.means.shape[1] + 1))
        self._evidence = self._laid_out(evidence)

    @classmethod
    def of(cls, models: MemberTable) -> "Loop | None":
        """Return a class's loop, or ``None`` if its outcomes are of another kind."""
        shown = _shown(models)
        if isinstance(shown, Gaussians):
            columns = np.broadcast_arrays(shown.means, shown.sigma, np.log(shown.sigma))
            return cls(models, np.stack(columns, axis=-1), True)
        if not shown.has_likelihood or (chances := shown.outcome_probabilities()) is None:
            return None
        return cls(models, chances, False)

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
        play = self.thompson if policy == "thompson" else self.directed
        truths = map(self.models.distributions.member, members)
        return np.array(
            [self.run(play, prior, 1.0, truth, rounds, rng, rng)[1].sum() for truth in truths]
        )

    def run(
        self,
        policy: Policy,
        prior: Floats,
        rate: float,
        truth: Model,
        rounds: int,
        agent_rng: _Generator,
        noise_rng: _Generator,
    ) -> Floats:
        """Return each round's gap and its expectation under ``p``, as a (2, rounds) array."""
        gaps, draws = truth.means.max() - truth.means, agent_rng.random(rounds)
        noise = noise_rng.standard_normal(rounds) if self._gaussian else noise_rng.random(rounds)
        evidence = self._evidence if self._gaussian or rate == 1 else self._evidence**rate
        run = runs.Run(
            evidence, self._outcomes(truth), self._gaussian, rate, gaps, draws, noise, self._starts,
            np.empty(len(gaps)), np.empty(len(prior)), np.empty(2), np.log(prior[self._order]),
            np.zeros(evidence.shape[:2]), np.empty((2, rounds)),
        )  # fmt: skip
        if (completed := policy(run)) < rounds:
            raise InputError(
                f"In round {completed + 1:,} the truth gave an outcome that every model rules out, "
                "given the outcomes so far. Use a class that gives every outcome some chance."
            )
        return run.regrets

    def thompson(self, run: runs.Run) -> int:
        """Play as ``ThompsonSampling`` does."""
        return runs.thompson(run)

    def directed(self, run: runs.Run) -> int:
        """Play as ``InformationDirectedSampling`` does, with the variance gain."""
        return runs.directed(run, *self._gaps_and_means)

    @cached_property
    def _gaps_and_means(self) -> tuple[Floats, Floats]:
        shown = self.models.distributions.observed_means()
        return self._laid_out(self.models.gaps), self._laid_out(shown)

    def _laid_out(self, table: Floats) -> Floats:
        """Sort a table's members, and move them to the last axis."""
        return np.array(np.moveaxis(table[self._order], 0, -1), order="C")

    def _outcomes(self, truth: Model) -> Floats:
        shown = _shown(self.models)
        model = truth if shown is self.models.distributions else truth.parameters
        if isinstance(shown, Gaussians):
            return np.stack([model.means, model.parameters], axis=-1)
        return np.array(shown.probabilities_of(model), order="C")


def _shown(models: MemberTable) -> Distributions:
    members = models.distributions
    return members.shown if isinstance(members, SeparateRewards) else members
