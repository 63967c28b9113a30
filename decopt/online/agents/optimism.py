"""Baselines that play the decision with the highest upper confidence bound."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from decopt.arrays import Floats, Mask, Seed
from decopt.inputs import MAX_MAGNITUDE, as_number
from decopt.models.adapter import Decisions, decision_set
from decopt.models.finite.rewards import unseen_rewards
from decopt.online.agents.base import Agent, Choice
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.setting import (
    action_names_of,
    decision_names_of,
    noise_scale,
)
from decopt.online.state import State


class UCB(Agent):
    """Plays the highest ``mean + sigma sqrt(2 log(t) / n)``, where n counts a decision's outcomes.

    It tries each decision once, breaks ties at random, and uses nothing of a class but its rewards.

    Parameters
    ----------
    models
        A class, the number of decisions, or their names.
    rounds
        Taken, as by every agent, but not needed.
    sigma
        The rewards' sub-Gaussian scale: 1/2 for rewards in [0, 1]. By default it is the class's,
        or else 1.

    Examples
    --------
    >>> agent = UCB(["left", "right"], rng=0)
    >>> agent.update(agent.act(), 1.0)
    >>> agent.act().name
    'left'
    """

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        sigma: float | None = None,
        rng: Seed = None,
    ) -> None:
        self.models, self._declared = models, decision_set(models)
        if not self._declared.sees_rewards:
            raise unseen_rewards()
        super().__init__(decision_names_of(self._declared), rounds, rng)
        self.sigma = noise_scale(self._declared, sigma)
        self._counts = np.zeros(len(self.decision_names))
        self._totals = np.zeros(len(self.decision_names))

    def options(self) -> dict[str, Any]:
        return super().options() | {"models": self.models, "sigma": self.sigma}

    def state(self) -> dict[str, Any]:
        return super().state() | {"counts": self._counts, "totals": self._totals}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._counts = state.array("counts", like=np.zeros_like(self._counts))
        self._totals = state.array("totals", like=np.zeros_like(self._totals))

    def _act(self, context: Any, available: Mask | None) -> Choice:
        counts = np.maximum(self._counts, 1)
        width = self.sigma * math.sqrt(2 * math.log(self.played + 1))
        bounds = self._totals / counts + width / np.sqrt(counts)
        bounds[self._counts == 0] = np.inf
        return self._choose(_evenly_on_best(bounds, available))

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self._totals[decision] += self._declared.reward(decision, outcome)
        self._counts[decision] += 1


class LinUCB(Agent):
    """Plays the highest ``x.theta + alpha |x|``, in the inverse of the regularised Gram matrix.

    Parameters
    ----------
    models, ridge, sigma
        As in :class:`LeastSquares`, which also says what a context may be.
    rounds
        Taken, as by every agent, but not needed.
    alpha
        The width of the bound. The default is ``sigma sqrt(2 log(t + 1))``, as narrow as
        :class:`UCB`'s, and narrower than the width that the proofs use.

    Examples
    --------
    >>> agent = LinUCB(2)
    >>> agent.act([[1.0, 0.0], [0.0, 2.0]]).decision
    1
    """

    contextual = True

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        alpha: float | None = None,
        ridge: float = 1.0,
        sigma: float | None = None,
        rng: Seed = None,
    ) -> None:
        known = decision_set(models)
        super().__init__(action_names_of(known), rounds, rng)
        self.estimator = LeastSquares(known, ridge=ridge, sigma=sigma)
        self.alpha = None if alpha is None else as_number(alpha, "alpha", high=MAX_MAGNITUDE)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        means, root = self.estimator.posterior(context)
        widths = root if root.ndim == 1 else np.linalg.norm(root, axis=1)
        alpha = self.alpha
        if alpha is None:
            alpha = self.estimator.sigma * math.sqrt(2 * math.log(self.played + 2))
        return self._choose(
            _evenly_on_best(means + alpha * widths, available), context=deepcopy(context)
        )

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self.estimator.update(decision, outcome, context)


def _evenly_on_best(scores: Floats, available: Mask | None) -> Floats:
    if available is not None:
        scores = np.where(available, scores, -np.inf)
    best = scores == scores[scores.argmax()]
    p: Floats = best / np.count_nonzero(best)
    return p
