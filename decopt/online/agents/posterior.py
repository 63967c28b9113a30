"""Baselines that play by the Bayes posterior."""

from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions, decision_set, finite_table
from decopt.classes.base import ModelClass
from decopt.coefficients.information import GAINS, information_directed
from decopt.core.arrays import Mask, Seed
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_allowed
from decopt.core.inputs import as_choice
from decopt.online.agents.bandit import Baseline, retrying
from decopt.online.agents.estimating import Refutable
from decopt.online.choice import Choice
from decopt.online.estimators.least_squares import LeastSquares, Posterior
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.weights import ExponentialWeights
from decopt.online.fit.unrelated import chances_of_best
from decopt.online.setting import action_names_of
from decopt.online.state import stored_as


class _Bayesian(Baseline, Refutable):
    """A baseline whose estimator is a posterior."""

    def _weigh(self, models: ModelClass, prior: Any, sigma: float | None, discount: float) -> None:
        self.estimator = self._learner = ExponentialWeights(
            models, rate=1.0, prior=prior, sigma=sigma, discount=discount, output="member"
        )
        self._watch(models)

    def options(self) -> dict[str, Any]:
        given = self.estimator.options()
        return super().options() | {key: given.get(key) for key in ("prior", "sigma", "discount")}


@stored_as("ThompsonSampling")
class ThompsonSampling(_Bayesian):
    """Plays each decision with its posterior chance of being the best.

    For a finite class that chance is exact; a member with several best decisions counts as having
    the first. A parametric class or a game has a :class:`ParticleFilter` in place of its members.
    Otherwise the posterior is that of :class:`LeastSquares`, and the
    agent takes a context. The chances are then integrated, for up to 16 decisions that share no
    features, or else estimated from 64 draws and kept above 0. The decision is always drawn from
    the ``p`` that is reported.

    Parameters
    ----------
    models
        A class, the number of decisions, or their names.
    rounds, floor, discount, allowed, rng
        As in :class:`UCB`.
    prior
        For a finite class, a positive weight for each member; uniform by default.
    sigma
        The Gaussian noise to assume, where the class has no likelihood of its own. By default it
        is estimated, and decisions that have always paid the same are retried as in :class:`UCB`.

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
        floor: float = 0.0,
        discount: float = 1.0,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        known = decision_set(models)
        self._policies = known.listed_policies
        self.contextual = known.needs_context or not (known.is_finite or known.coordinates)
        if known.is_finite:
            table = finite_table(known, "ThompsonSampling")
            super().__init__(models, known, table.decision_names, rounds, floor, rng)
            self._weigh(known, prior, sigma, discount)
            self._means, self._best = table.means, table.means.argmax(axis=1)
        elif prior is None and known.coordinates:
            super().__init__(models, known, known.decision_names, rounds, floor, rng)
            self.estimator = self._learner = ParticleFilter(known, sigma=sigma, discount=discount)
            self._means = np.zeros(0)
            self._watch(known)
        elif prior is None:
            super().__init__(models, known, action_names_of(known), rounds, floor, rng)
            self.estimator = self._learner = LeastSquares(known, sigma=sigma, discount=discount)
            if known.is_linear:
                self._watch(known)
        else:
            raise InputError("prior weighs the members of a finite class. Leave it out.")

    def _act(self, context: Any, available: Mask | None) -> Choice:
        if (p := self._model_free(context, available)) is not None:
            return self._choose(p, policies=self._policies)
        moving = type(self.estimator) is ParticleFilter
        if moving or not self.contextual:
            if moving and self._means is not (means := self.estimator.table_at(context).means):
                self._means, self._best = means, means.argmax(axis=1)
            best = self._best
            if available is not None:
                best = np.where(available, self._means, -np.inf).argmax(axis=1)
            chances = np.bincount(best, self.estimator.weights, len(self.decision_names))
            return self._play(np.asarray(chances, float), available, context)
        means, root = self.estimator.posterior(context)
        posterior = Posterior((means - means.item(means.argmax())) / self.estimator.sigma, root)
        p = chances_of_best(posterior, available, self.rng)
        p = retrying(p, self.estimator.undertried(self.updates), available)
        return self._play(p, available, context)


@stored_as("InformationDirectedSampling")
class InformationDirectedSampling(_Bayesian):
    """Plays the distribution, on two decisions at most, with the least information ratio.

    Parameters
    ----------
    models
        A class with finitely many members.
    rounds, prior, sigma, floor, discount, allowed, rng
        As in :class:`ThompsonSampling`.
    gain
        As in ``information_ratio``.

    Examples
    --------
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
        floor: float = 0.0,
        discount: float = 1.0,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        self._table = finite_table(models, "InformationDirectedSampling")
        super().__init__(models, self._table, self._table.decision_names, rounds, floor, rng)
        self.gain = as_choice(gain, "gain", GAINS)
        self._policies = decision_set(models).listed_policies
        self._weigh(models, prior, sigma, discount)

    def options(self) -> dict[str, Any]:
        return super().options() | {"gain": self.gain}

    def _act(self, context: Any, available: Mask | None) -> Choice:
        if (p := self._model_free(context, available)) is not None:
            return self._choose(p, policies=self._policies)
        p = information_directed(self._table, self.estimator.weights, self.gain, available)
        return self._play(p, available)
