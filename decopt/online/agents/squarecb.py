"""Inverse gap weighting around a regression: SquareCB, and AdaCB, which also eliminates."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.adapter import Decisions, decision_set, finite_table
from decopt.classes.finite.distributions import unseen_rewards
from decopt.core.arrays import EPS, Floats, Mask, Seed, frozen, packed
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_allowed
from decopt.core.inputs import as_choice, as_number, as_vector
from decopt.core.names import Names
from decopt.core.references import Weighted, is_member
from decopt.numerics.inverse_gap import RULES, inverse_gap_weighting
from decopt.numerics.jit import BOOL, FLOAT, kernel, reads
from decopt.online.agents.bandit import BanditAgent
from decopt.online.agents.base import Gamma
from decopt.online.agents.estimating import EstimatingAgent, estimator_for
from decopt.online.choice import Choice
from decopt.online.estimators.base import Estimator
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.pipelines import Regressor, is_bare_regressor
from decopt.online.estimators.regression import Regression, storable
from decopt.online.estimators.regressors import SklearnRegressor
from decopt.online.setting import action_names_of, as_floor, means_at
from decopt.online.state import State, stored_as
from decopt.online.values import copied_context

#: The fewest standard errors that the default adds to a prediction of least squares.
_OPTIMISM = 1.25


class Weighing(NamedTuple):
    """A round's distribution, before a decision is drawn from it."""

    names: Names
    means: Floats
    p: Floats
    gamma: float
    dec: float
    #: How many actions were left to weigh.
    candidates: int
    kept: Mask | None = None


@stored_as("SquareCB")
class SquareCB(BanditAgent, EstimatingAgent):
    """A contextual bandit agent that plays each action inversely to its predicted gap.

    A choice's ``dec`` is the worst case of its ``p`` over all mean vectors.

    Parameters
    ----------
    models
        The number of actions, their names, or a class. For ``FiniteClass.contextual`` a context
        is its position, and the agent picks actions, whatever the class's policies.
    rounds, allowed, rng
        As in :class:`E2D`.
    gamma
        A number, or a function of the round, counted from 1. The default is a multiple of
        ``sqrt(actions T / Est)``, where T is the round for a regression, and otherwise ``rounds``.
        With least squares the default also raises each prediction by ``sqrt(log(T)) / 2``
        standard errors, and at least 1.25, so that an action is tried where little is known of it.
    estimator
        An :class:`Estimator` of the actions' mean rewards, or a scikit-learn regressor. The
        default is exponential weights for a finite class, and least squares otherwise.
    rule
        As in ``inverse_gap_weighting``.
    delta
        For a finite class, a chance such as 0.05. An action is eliminated at a context when no
        member of the confidence set, which is as in :class:`E2D`, has it as its best.
    floor
        The least probability of each available action.
    discount, sigma
        For the default estimator, as in :class:`LeastSquares`.

    Examples
    --------
    >>> agent = SquareCB(["email", "call"], gamma=10.0, rng=0)
    >>> agent.fit(["email", "call"], [0, 1], [{"age": 30}, {"age": 30}])
    >>> agent.act({"age": 35}).p.round(2)
    array([0.05, 0.95])
    """

    contextual = True
    #: The default gamma's multiple, with plain predictions and with raised ones.
    _gamma_factors = 8.0, 24.0

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        gamma: Gamma = None,
        estimator: Estimator | Regressor | None = None,
        rule: str = "exact",
        delta: float | None = None,
        floor: float = 0.0,
        discount: float = 1.0,
        sigma: float | None = None,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        self._declared = decision_set(models)
        if not self._declared.sees_rewards:
            raise unseen_rewards()
        given: Any = estimator
        if is_bare_regressor(given):
            given, sigma = SklearnRegressor(self._declared, given, sigma=sigma), None
        super().__init__(
            action_names_of(self._declared),
            estimator_for(self._declared, given, "squared", sigma, discount),
            "squared",
            models=self._declared,
            rounds=rounds,
            gamma=gamma,
            delta=delta,
            rng=rng,
        )
        self.models = storable(models, self._declared)
        self._watch(self._declared)
        if not self._declared.has_models and self._learner.weighed is not None:
            self._declared = self._learner.weighed
        self._raises = gamma is None and isinstance(self.estimator, LeastSquares)
        self._gamma_factor = self._gamma_factors[self._raises]
        self.rule = as_choice(rule, "rule", RULES)
        self.floor = as_floor(floor, len(self.decision_names))
        # The other rules leave out the exact one's factor of 4, so their gamma makes it up.
        self._rate = len(self.decision_names) / 4 * (1 if rule == "exact" else 16)

    def _act_many(self, contexts: list[Any], available: Any) -> list[Choice]:
        free = available is None and self.allowed is None
        if not (steps := self._steps_at_once(contexts) if free else []):
            if isinstance(self.estimator, Regression):
                self.estimator.check(contexts)
            steps = [self._step(each, self._playable(each, available)) for each in contexts]
        if self.handed_over:  # The steps have checked the contexts.
            return super()._act_many(contexts, available)
        return list(map(self._take, steps, contexts))

    def options(self) -> dict[str, Any]:
        given = {"rule": self.rule, "delta": self.delta, "floor": self.floor}
        return super().options() | {"models": self.models, **given}

    def _act(self, context: Any, available: Mask | None) -> Choice:
        stated = context is not None or self._declared.contexts is None
        if stated and (p := self._model_free(context, available)) is not None:
            return self._choose(p, context=copied_context(context), gamma=0.0, dec=math.inf)
        return self._take(self._step(context, available), context)

    def _take(self, step: Weighing, context: Any) -> Choice:
        self._ledger.add(step.dec, step.gamma, self.updates == self.played)
        return self._choose(
            step.p,
            step.names,
            context=copied_context(context),
            gamma=step.gamma,
            reference=step.means,
            kept=step.kept,
            dec=step.dec,
        )

    def _step(self, context: Any, available: Mask | None) -> Weighing:
        if context is None and self._declared.contexts is not None:
            raise InputError("context is None; give the position of one of the class's contexts.")
        means, playable, kept = self._candidates(context, available)
        gamma = self._next_gamma()
        if playable is None:
            p = inverse_gap_weighting(means, gamma, rule=self.rule, floor=self.floor)
            count, playable = len(p), _every(len(p))
        else:
            p = np.full(len(means), self.floor)
            p *= True if available is None else available
            as_floor(self.floor, int(np.count_nonzero(p)))
            count, rest = int(np.count_nonzero(playable)), 1 - p[~playable].sum()
            floor = min(self.floor / rest, 1 / count)
            p[playable] = rest * inverse_gap_weighting(
                means[playable], rest * gamma, rule=self.rule, floor=floor
            )
        dec = _worst_case(means, p, gamma, playable)
        return packed(Weighing, (self._names_at(context), means, p, gamma, dec, count, kept))

    def _steps_at_once(self, contexts: list[Any]) -> list[Weighing]:
        """Weigh plain vectors in one pass. For other contexts, return nothing."""
        if not isinstance(self.estimator, LeastSquares) or self.delta is not None:
            return []
        if (rows := self.estimator.feedback.vectors(contexts)) is None:
            return []
        means, errors = self.estimator.posteriors(rows)
        means, gamma = self._reference(means, errors), self._next_gamma()
        p = frozen(inverse_gap_weighting(means, gamma, rule=self.rule, floor=self.floor))
        names, pairs = self.decision_names, zip(means, p, strict=True)
        kept = _every(len(names))
        return [
            Weighing(names, *it, gamma, _worst_case(*it, gamma, kept), len(names)) for it in pairs
        ]

    def _candidates(
        self, context: Any, available: Mask | None
    ) -> tuple[Floats, Mask | None, Mask | None]:
        """Return the predicted means, the actions that may be best, and the confidence set."""
        means = self._means(context)
        kept = None if self.delta is None else self._learner.active(self.delta)
        if kept is None:
            return means, available, None
        members = self._members(context)[kept]
        if available is not None:
            members = np.where(available, members, -np.inf)
        return means, (members == members.max(axis=1, keepdims=True)).any(axis=0), kept

    def _reference(self, means: Floats, deviations: Floats) -> Floats:
        errors = self._raises * max(_OPTIMISM, math.sqrt(self._log_outcomes() / 4))
        raised: Floats = means + errors * self.estimator.sigma * deviations
        if (due := self._undertried()) is not None:
            raised = np.where(due, raised.max(axis=-1, keepdims=True), raised)
        return frozen(raised)

    def _undertried(self) -> Mask | None:
        """Mark the actions that count as level with the best, as they may hide a rare reward."""
        due: Mask | None = self.estimator.undertried(self.updates) if self._raises else None
        return due

    def _log_outcomes(self) -> float:
        return math.log(min(self.updates, self.estimator.memory) + 3)

    def _planned(self, round: int | None = None) -> int:
        if not isinstance(self.estimator, Regression):
            return super()._planned(round)
        return min(self.played + 1, self.estimator.memory)

    def _means(self, context: Any) -> Floats:
        if self._raises:
            posterior = self.estimator.posterior(context)
            return self._reference(posterior.means, posterior.deviations())
        if isinstance(self.estimator, Regression):
            return frozen(self.estimator.predict(context))
        estimate = self.estimator.predict(context)
        if isinstance(estimate, Weighted):
            return frozen(estimate.weights @ self._members(context))
        if is_member(estimate):
            return frozen(np.array(self._members(context)[estimate]))
        return as_vector(estimate, "The prediction", "action", self.decision_names)

    def _members(self, context: Any) -> Floats:
        if not self._declared.has_models:
            raise InputError(
                "The estimator speaks of a class's members, and the agent was given decisions "
                "alone. Build the agent on that class."
            )
        if self._declared.contexts is None:
            return finite_table(self._declared, "Elimination").means
        return means_at(self._declared, context)


@lru_cache(maxsize=16)
def _every(count: int) -> Mask:
    return frozen(np.ones(count, dtype=bool))


@kernel(reads(1), reads(1), FLOAT, reads(1, BOOL))
def _worst_case(means: Floats, p: Floats, gamma: float, kept: Mask) -> float:
    """Bound the most of ``r(b) - p.r + (1 / p(b) - 1) / (4 gamma)`` over the kept b."""
    best, played = -math.inf, 0
    for b in range(len(p)):
        if kept[b] or p[b] > 0:
            best, played = max(best, means[b]), played + 1
    if played == 1 or gamma < 1e-150:
        return 0.0 if played == 1 else math.inf
    regret, most, pad = 0.0, -math.inf, 4 * (len(p) + 4) * EPS
    for b in range(len(p)):
        regret += p[b] * (best - means[b])
        if kept[b]:
            most = max(most, (1 + pad) / (4 * gamma) / p[b] - (best - means[b]) * (1 - pad))
    return regret * (1 + pad) + (most - 1 / (4 * gamma))


@stored_as("AdaCB")
class AdaCB(SquareCB):
    """Eliminates the actions that cannot be best, and weighs the rest by their inverse gaps.

    A round with k actions left has a DEC of ``(k - 1) / (4 gamma)``. So gamma follows the average
    k that was seen, where :class:`SquareCB`'s follows the number of actions. This is the
    algorithm of Foster, Rakhlin, Simchi-Levi and Xu (2021), with an online estimator.

    Parameters
    ----------
    models, rounds, gamma, rule, floor, discount, sigma, allowed, rng
        As in :class:`SquareCB`. An eliminated action is played with probability ``floor``.
    estimator
        :class:`LeastSquares`, or an estimator of a finite class that has ``active(delta)``.
    delta
        For a finite class, the chance that the confidence set ever loses the truth. For least
        squares, the interval around each action's gap has the level ``1 - delta``. That widens
        slowly with time, so that no action is lost for good, and carries no guarantee.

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
        delta: float = 0.05,
        floor: float = 0.0,
        discount: float = 1.0,
        sigma: float | None = None,
        allowed: Allowed | None = None,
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
            allowed=allowed,
            rng=rng,
        )
        self.delta = as_number(delta, "delta", high=1.0, strict=True)
        self._quantile = -NormalDist().inv_cdf(self.delta / 2)
        if not (self._learner.has_confidence_set or isinstance(self.estimator, LeastSquares)):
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

    def _take(self, step: Weighing, context: Any) -> Choice:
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
        if self._learner.has_confidence_set:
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
