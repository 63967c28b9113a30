"""SquareCB: regression, then inverse gap weighting."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats, Seed
from decopt.errors import InputError
from decopt.inputs import as_choice, as_vector
from decopt.models.adapter import Decisions, decision_set, finite_table
from decopt.models.finite.rewards import unseen_rewards
from decopt.online.agents.base import Choice, Gamma
from decopt.online.estimators.base import EstimatingAgent, Estimator, estimator_for
from decopt.online.setting import (
    action_names_of,
    means_at,
)
from decopt.references import Weighted, is_member
from decopt.strategies.inverse_gap import RULES, inverse_gap_weighting


class SquareCB(EstimatingAgent):
    """A contextual bandit agent that plays each action inversely to its predicted gap.

    Parameters
    ----------
    models
        The number of actions, their names, or a class. For ``FiniteClass.contextual`` a context
        is its position, and the agent picks actions, whatever the class's policies.
    rounds, gamma, rng
        As in :class:`E2D`.
    estimator
        An :class:`Estimator` of the actions' mean rewards. The default is exponential weights
        for a finite class, and least squares otherwise.
    rule
        As in ``inverse_gap_weighting``.
    confidence
        For a finite class, a level such as 0.95. An action is eliminated at a context when no
        member of the confidence set has it as its best.

    Examples
    --------
    >>> agent = SquareCB(["email", "call"], gamma=1.0, rng=0)
    >>> choice = agent.act([1.0, 1.0])
    >>> agent.update(choice, 1.0)
    >>> choice.name, agent.act([1.0, 1.0]).p.round(3)
    ('call', array([0.5, 0.5]))
    """

    contextual = True
    _gamma_factor = 8.0

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        gamma: Gamma = None,
        estimator: Estimator | None = None,
        rule: str = "exact",
        confidence: float | None = None,
        rng: Seed = None,
    ) -> None:
        self._declared = decision_set(models)
        if not self._declared.sees_rewards:
            raise unseen_rewards()
        super().__init__(
            action_names_of(self._declared),
            estimator_for(self._declared, estimator, "squared"),
            "squared",
            rounds=rounds,
            gamma=gamma,
            confidence=confidence,
            rng=rng,
        )
        self.models = models
        self.rule = as_choice(rule, "rule", RULES)
        # The other rules leave out the exact one's factor of 4, so their gamma makes it up.
        self._rate = len(self.decision_names) / 4 * (1 if rule == "exact" else 16)

    def act(self, context: Any = None) -> Choice:  # type: ignore[override]
        """Predict the rewards at a context, and draw an action.

        The choice's ``dec`` is the worst case of its ``p`` over all mean vectors.
        """
        if context is None and self._declared.contexts is not None:
            raise InputError("context is None; give the position of one of the class's contexts.")
        means = self._means(context)
        gamma = self._next_gamma()
        active = None if self._delta is None else self.estimator.active(self._delta)
        kept: Any = slice(None)
        if active is not None:
            members = self._members(context)[active]
            kept = (members == members.max(axis=1, keepdims=True)).any(axis=0)
        p = np.zeros(len(means))
        p[kept] = inverse_gap_weighting(means[kept], gamma, rule=self.rule)
        dec = _worst_case(means[kept], p[kept], gamma)
        self._enter(dec, gamma)
        return self._choose(
            p, context=deepcopy(context), gamma=gamma, reference=means, active=active, dec=dec
        )

    def _means(self, context: Any) -> Floats:
        estimate = self.estimator.predict(context)
        if isinstance(estimate, Weighted):
            return estimate.weights @ self._members(context)
        if is_member(estimate):
            return np.array(self._members(context)[estimate])
        return as_vector(estimate, "The prediction", "action", self.decision_names)

    def _members(self, context: Any) -> Floats:
        if self._declared.contexts is None:
            return finite_table(self._declared, "Elimination").means
        return means_at(self._declared, context)


def _worst_case(means: Floats, p: Floats, gamma: float) -> float:
    """Bound ``max_b r(b) - p.r + (1 / p(b) - 1) / (4 gamma)``, allowing for rounding."""
    if len(p) == 1:
        return 0.0
    if gamma < 1e-150:
        return math.inf
    gaps = means.max() - means
    pad = 4 * (len(p) + 4) * EPS
    with np.errstate(over="ignore"):
        exploring = ((1 + pad) / p - 1) / (4 * gamma) - gaps * (1 - pad)
    return float(p @ gaps * (1 + pad) + exploring.max())
