"""Baselines that play the decision with the highest upper confidence bound."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from decopt.arrays import Floats, Seed
from decopt.inputs import MAX_MAGNITUDE, as_number
from decopt.models.adapter import Decisions, decision_set
from decopt.models.finite.rewards import unseen_rewards
from decopt.online.agents.base import Agent, Choice
from decopt.online.estimators.regression import LeastSquares
from decopt.online.setting import (
    action_names_of,
    decision_names_of,
    noise_scale,
)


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
        self._untried = len(self.decision_names)

    def act(self) -> Choice:
        """Draw one of the decisions whose bound is highest."""
        if self._untried:
            return self._choose(_evenly_on_best(-self._counts))
        width = self.sigma * math.sqrt(2 * math.log(self.played + 1))
        bounds = self._totals / self._counts + width / np.sqrt(self._counts)
        return self._choose(_evenly_on_best(bounds))

    def _learn(self, choice: Choice, outcome: Any) -> None:
        self._totals[choice.decision] += self._declared.reward(choice.decision, outcome)
        self._untried -= not self._counts[choice.decision]
        self._counts[choice.decision] += 1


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

    def act(self, context: Any = None) -> Choice:
        """Draw one of the decisions whose bound is highest at a context."""
        means, root = self.estimator.spread(context)
        widths = root if root.ndim == 1 else np.linalg.norm(root, axis=1)
        alpha = self.alpha
        if alpha is None:
            alpha = self.estimator.sigma * math.sqrt(2 * math.log(self.played + 2))
        return self._choose(_evenly_on_best(means + alpha * widths), context=deepcopy(context))

    def _learn(self, choice: Choice, outcome: Any) -> None:
        self.estimator.update(choice.decision, outcome, choice.context)


def _evenly_on_best(scores: Floats) -> Floats:
    best = scores == scores[scores.argmax()]
    p: Floats = best / np.count_nonzero(best)
    return p
