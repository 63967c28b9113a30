"""E2D's default: how much information is worth, and what evidence costs.

With no planned length, the horizon T in round t is about ``4 t + 100``. Where the DEC falls more
slowly than ``1 / gamma``, gamma is raised.

On a linear class with noise sigma, as the best estimated mean's lead over the median grows from
0.25 sigma to 1.25 sigma, gamma is halved and tau doubled, so that the agent explores early and then
stops. A solved p is reused until t has grown by an eighth, and is scored at each new estimate.
"""

import math
from typing import Any

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.offset import dec
from decopt.core.arrays import Floats
from decopt.core.errors import AccuracyError
from decopt.core.program import Adjustable
from decopt.online.estimators.base import EstimatorBase
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.weights import ExponentialWeights

#: Gamma over ``sqrt(c T / Est)``, and tau over ``gamma / T``. The bound has its rate for any pair.
_GAMMA_FACTOR = 0.5
_TAU_FACTOR = 3.5
#: The same for a linear class, where gamma is over ``sqrt(T) / sigma``.
_LINEAR_GAMMA_FACTOR = 0.1
_LINEAR_TAU_FACTOR = 8.0
#: The most doublings of gamma that are tried.
_DOUBLINGS = 20


class Schedule:
    """Gives a horizon T its gamma, and the tau that the adversary pays for a unit of log-weight.

    With ``dec ~ c / gamma``, the gamma above minimises ``T dec + 4 gamma Est``. Where the DEC
    falls more slowly, as when only a costly decision tells the models apart, a larger power of 2
    is taken if it makes that sum smaller at the prior.
    """

    def __init__(
        self, models: ModelClass, estimator: ExponentialWeights | ParticleFilter, divergence: str
    ) -> None:
        self._prior, _, _, sample = type(estimator)(**estimator.options()).belief(None, None)
        self._models = models = models if sample is None else sample
        self._estimator, self._divergence = estimator, divergence
        self._decs: dict[int, float] = {}
        self._last = (0.0, 0.0, 0.0), (0.0, 0.0)
        #: The squared difference in reward that one unit of divergence goes with.
        self.unit = dec_unit(models, divergence)
        if models.decision_names and models.contexts is None:
            self.unit = self._measured_unit(finite_table(models, "E2D"), divergence) or self.unit

    def at(self, horizon: float, dimension: float, belief: Any = None) -> tuple[float, float]:
        """Return gamma and tau, where ``c`` is a quarter of ``dimension`` in that unit."""
        estimator = self._estimator
        if (key := (horizon, dimension, estimator.sigma)) != self._last[0]:
            error = estimator.typical_error(1)
            gamma = _GAMMA_FACTOR * math.sqrt(self.unit * dimension / 4 * horizon / error)
            gamma = self._raised(gamma, error / horizon / _GAMMA_FACTOR**2)
            # A tempered weight's log is a smaller unit, and has a larger Est.
            tau = _TAU_FACTOR * gamma / horizon / max(estimator.rate, 0.5) ** 1.5
            if self._divergence == "squared":
                tau *= 4 * estimator.sigma**2
            self._last = key, (gamma, tau)
        return self._last[1]

    def _raised(self, gamma: float, price: float) -> float:
        """Minimise ``dec + price * gamma`` over gamma itself and the powers of 2 above it."""
        power = math.frexp(gamma)[1]
        least = self._dec(power) + price * gamma
        for higher in range(power + 1, power + _DOUBLINGS):
            if (cost := price * 2.0**higher) >= least:
                break
            if (total := self._dec(higher) + cost) < least:
                gamma, least = 2.0**higher, total
        return gamma

    def _dec(self, power: int) -> float:
        if power not in self._decs:
            try:
                gamma, prior = 2.0**power, self._prior
                value = dec(self._models, gamma, reference=prior, divergence=self._divergence).upper
            except AccuracyError as error:
                value = error.result.upper
            self._decs[power] = max(value, 0.0)
        return self._decs[power]

    def _measured_unit(self, table: FiniteClass, divergence: str) -> float:
        """Divide the rewards' variance under the prior by the divergence from its estimate."""
        prior = self._estimator.prior
        variance = float(np.sum(prior @ (table.means - prior @ table.means) ** 2))
        information = float(np.sum(prior @ table.divergences(self._prior, divergence)))
        if self._estimator.output != "mixture":  # Two members lie twice as far apart.
            variance *= 2
        return variance / information if information > 0 else 0.0


class ContextualSchedule(Schedule):
    """With no context there is no DEC at the prior, so the unit is measured at each round's."""

    def __init__(self, models: ModelClass, estimator: ParticleFilter, divergence: str) -> None:
        self._estimator, self._divergence = estimator, divergence
        self._declared = dec_unit(models, divergence)

    def at(self, horizon: float, dimension: float, belief: Any = None) -> tuple[float, float]:
        table, self._last = belief.sample, ((0.0, 0.0, 0.0), (0.0, 0.0))
        variance = float(np.square(table.means - self._estimator.weights @ table.means).sum())
        information = float(table.divergences(belief.reference, self._divergence).sum())
        self.unit = (variance / information if information > 0 else 0.0) or self._declared
        return super().at(horizon, dimension)

    def _raised(self, gamma: float, price: float) -> float:
        return gamma


def schedule_of(models: ModelClass, estimator: EstimatorBase, divergence: str) -> Schedule | None:
    """Return a schedule, unless the estimator has no weights or the class cannot price them."""
    if not isinstance(estimator, (ExponentialWeights, ParticleFilter)):
        return None
    if models.needs_context and isinstance(estimator, ParticleFilter):
        return ContextualSchedule(models, estimator, divergence)
    belief = estimator.belief(None, None)
    priced = belief.sample is not None or (
        models.can_mask
        and models.takes_penalties
        and isinstance(models.program(0.0, belief.reference, divergence), Adjustable)
    )
    return Schedule(models, estimator, divergence) if priced else None


def linear_prices(horizon: float, sigma: float, means: Floats) -> tuple[float, float]:
    """Return gamma and tau for a linear class. Its dimension is in both ``c`` and ``Est``.

    Where the best of the ``means`` leads by more than the noise, few outcomes settle a doubt. So
    gamma is up to halved, which gets them early, and tau up to doubled, which then stops.
    """
    lead = float(means.max() - np.median(means)) / sigma
    clarity = 2 ** min(max(lead - 0.25, 0.0), 1.0)
    gamma = _LINEAR_GAMMA_FACTOR * math.sqrt(horizon) / sigma
    return gamma / clarity, clarity * _LINEAR_TAU_FACTOR * gamma / horizon


def dec_unit(models: ModelClass, divergence: str) -> float:
    """Return the squared error that a unit of divergence allows, as the class declares it."""
    return 1.0 if divergence == "squared" else models.hellinger_constant or 1.0
