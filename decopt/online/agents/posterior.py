"""Baselines that play by the Bayes posterior."""

from typing import Any

import numpy as np

from decopt.arrays import Floats, Seed
from decopt.coefficients.gains import GAINS
from decopt.coefficients.information import information_directed
from decopt.errors import InputError
from decopt.inputs import as_choice
from decopt.models.adapter import Decisions, decision_set, finite_table
from decopt.models.protocol import Learnable, ModelClass
from decopt.online.agents.base import Agent, Choice
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.weights import ExponentialWeights
from decopt.online.setting import (
    decision_names_of,
    noise_scale,
)

_DRAWS = 64


class ThompsonSampling(Agent):
    """Plays each decision with its posterior chance of being the best.

    For a finite class that chance is exact; a member with several best decisions counts as having
    the first. Otherwise the posterior is :class:`LeastSquares`'s, and ``p`` is the share of 64
    draws from it that each decision wins, which leaves the law of the decision unchanged.

    Parameters
    ----------
    models
        A class, the number of decisions, or their names.
    rounds
        Taken, as by every agent, but not needed.
    prior
        For a finite class, a positive weight for each member; uniform by default. Otherwise each
        coefficient's prior is standard normal.
    sigma
        The Gaussian noise to assume, where the class has no likelihood of its own.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> models = FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]])
    >>> ThompsonSampling(models, prior=[0.75, 0.25]).act().p
    array([0.75, 0.25])
    """

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        prior: Any = None,
        sigma: float | None = None,
        rng: Seed = None,
    ) -> None:
        known = decision_set(models)
        super().__init__(decision_names_of(known), rounds, rng)
        self.estimator: Any
        self._best = None
        if isinstance(known, Learnable):
            self.estimator = _posterior(known, prior, sigma)
            self._best = finite_table(known, "ThompsonSampling").means.argmax(axis=1)
        elif prior is None:
            sigma = noise_scale(known, sigma)
            self.estimator = LeastSquares(known, ridge=max(sigma**2, 1e-12), sigma=sigma)
        else:
            raise InputError("prior weighs the members of a finite class. Leave it out.")

    def act(self) -> Choice:  # type: ignore[override]
        """Draw a decision by its chance of being the best."""
        if self._best is None:
            best, weights = self._draws().argmax(axis=1), np.full(_DRAWS, 1 / _DRAWS)
        else:
            best, weights = self._best, self.estimator.weights
        return self._choose(np.asarray(np.bincount(best, weights, len(self.decision_names)), float))

    def _draws(self) -> Floats:
        means, root = self.estimator.posterior()
        noise = self.estimator.sigma * self.rng.standard_normal((_DRAWS, root.shape[-1]))
        draws: Floats = means + (noise * root if root.ndim == 1 else noise @ root.T)
        return draws

    def _learn(self, choice: Choice, outcome: Any) -> None:
        self.estimator.update(choice.decision, outcome)


class InformationDirectedSampling(Agent):
    """Plays the distribution, on two decisions at most, with the least information ratio.

    ``models`` is a class with finitely many members, and ``gain`` is as in ``information_ratio``.
    The rest is as in :class:`ThompsonSampling`.

    >>> from decopt import FiniteClass
    >>> models = FiniteClass.bernoulli([[0.5, 0.3], [0.5, 0.6]])
    >>> InformationDirectedSampling(models).act().p.round(9)
    array([0., 1.])
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        rounds: int | None = None,
        gain: str = "variance",
        prior: Any = None,
        sigma: float | None = None,
        rng: Seed = None,
    ) -> None:
        self._table = finite_table(models, "InformationDirectedSampling")
        super().__init__(self._table.decision_names, rounds, rng)
        self.gain = as_choice(gain, "gain", GAINS)
        self.estimator = _posterior(models, prior, sigma)

    def act(self) -> Choice:  # type: ignore[override]
        """Draw from the two-point distribution under the posterior."""
        return self._choose(information_directed(self._table, self.estimator.weights, self.gain))

    def _learn(self, choice: Choice, outcome: Any) -> None:
        self.estimator.update(choice.decision, outcome)


def _posterior(models: ModelClass, prior: Any, sigma: float | None) -> ExponentialWeights:
    return ExponentialWeights(models, rate=1.0, prior=prior, sigma=sigma, output="member")
