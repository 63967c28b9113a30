"""AdaCB: SquareCB among the actions that may still be best, with gamma set from the data."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions
from decopt.core.arrays import Floats, Mask, Seed
from decopt.core.errors import InputError
from decopt.core.inputs import as_number
from decopt.online.agents.base import Gamma
from decopt.online.agents.squarecb import SquareCB, Step
from decopt.online.choice import Choice
from decopt.online.estimators.base import Estimator, delta_of
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.state import State


class AdaCB(SquareCB):
    """Eliminates the actions that cannot be best, and weighs the rest by their inverse gaps.

    A round with k actions left has a DEC of ``(k - 1) / (4 gamma)``. So gamma follows the average
    k that was seen, where :class:`SquareCB`'s follows the number of actions. This is the
    algorithm of Foster, Rakhlin, Simchi-Levi and Xu (2021), with an online estimator.

    Parameters
    ----------
    models, rounds, gamma, rule, floor, discount, sigma, rng
        As in :class:`SquareCB`. An eliminated action is played with probability ``floor``.
    estimator
        :class:`LeastSquares`, or an estimator of a finite class that has ``active(delta)``.
    confidence
        For a finite class, the chance that the confidence set always holds the truth. For least
        squares, the level of the interval around each action's gap. That widens slowly with
        time, so that no action is lost for good, and carries no guarantee.

    Examples
    --------
    >>> agent = AdaCB(["email", "call", "wait"], rng=0)
    >>> agent.fit(["email", "call", "wait"] * 20, [1, 1, 0, 1, 0, 0, 0, 1, 0] * 6 + [1, 1, 0] * 2)
    >>> agent.act().p.round(2)
    array([0.5, 0.5, 0. ])
    """

    _gamma_factors = 8.0, 16.0

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        gamma: Gamma = None,
        estimator: Estimator | None = None,
        rule: str = "exact",
        confidence: float = 0.95,
        floor: float = 0.0,
        discount: float = 1.0,
        sigma: float | None = None,
        rng: Seed = None,
    ) -> None:
        super().__init__(
            models,
            rounds=rounds,
            gamma=gamma,
            estimator=estimator,
            rule=rule,
            floor=floor,
            discount=discount,
            sigma=sigma,
            rng=rng,
        )
        self.confidence = as_number(confidence, "confidence", high=1.0, strict=True)
        self._quantile = -NormalDist().inv_cdf((1 - self.confidence) / 2)
        if self._abilities.masks:
            self._delta = delta_of(self.confidence)
        elif not isinstance(self.estimator, LeastSquares):
            raise InputError(
                f"estimator is a {type(self.estimator).__name__}, which has no confidence set. "
                "Use LeastSquares, or give it to SquareCB."
            )
        self._rate_of_one = self._rate / len(self.decision_names)
        #: The rounds that the agent drew itself, and the sum of k - 1 over them.
        self._drawn = self._rivals = 0

    def state(self) -> dict[str, Any]:
        return super().state() | {"drawn": self._drawn, "rivals": self._rivals}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._drawn, self._rivals = state.count("drawn"), state.count("rivals")

    def _take(self, step: Step, context: Any) -> Choice:
        self._drawn += 1
        self._rivals += step.candidates - 1
        return super()._take(step, context)

    def _default_gamma(self) -> float:
        rivals = (self._rivals + len(self.decision_names)) / (self._drawn + 1)
        self._rate = self._rate_of_one * rivals
        return super()._default_gamma()

    def _candidates(
        self, context: Any, available: Mask | None
    ) -> tuple[Floats, Mask | None, Mask | None]:
        if self._abilities.masks:
            return super()._candidates(context, available)
        posterior = self.estimator.posterior(context)
        means = (
            posterior.means if available is None else np.where(available, posterior.means, -np.inf)
        )
        leader = int(means.argmax())
        width = self._quantile * self.estimator.sigma * math.sqrt(self._log_outcomes() / 5)
        kept = means[leader] - means <= width * posterior.deviations(leader)
        if (due := self._undertried()) is not None:
            kept |= due if available is None else due & available
        return self._reference(posterior.means, posterior.deviations()), kept, None
