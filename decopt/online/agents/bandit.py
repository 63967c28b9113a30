"""The bases of the bandit agents, and those that play the highest upper confidence bound."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions, decision_set
from decopt.classes.base import ModelClass
from decopt.classes.finite.distributions import unseen_rewards
from decopt.core.arrays import Floats, Ints, Mask, Seed
from decopt.core.experiment import Allowed, as_allowed
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.core.names import Names, Position, position
from decopt.online.agents.base import Agent
from decopt.online.agents.estimating import Refutable
from decopt.online.choice import Choice
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.noise import Repeats, estimated_noise, known_noise
from decopt.online.estimators.regression import Regression, storable
from decopt.online.estimators.summary import MeanRewards
from decopt.online.setting import action_names_of, as_discount, as_floor, decision_names_of, floored
from decopt.online.state import State, stored_as
from decopt.online.totals import Repeated
from decopt.online.values import copied_context

_RETRY_SHARE = 1 / 5


class BanditAgent(Agent):
    """An agent whose estimator, if it has one, learns from a decision, an outcome and a context."""

    def _names_at(self, context: Any) -> Names:
        if context is None or not isinstance(self.estimator, Regression):
            return self.decision_names
        names = self.estimator.feedback.names_at(context)
        return self.decision_names if names is self.estimator.decision_names else names

    def _fit(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> None:
        if isinstance(self.estimator, Regression):
            feedback = self.estimator.feedback
            if log := feedback.plain_log(decisions, outcomes, contexts, self.decision_names):
                self.estimator.update_many(*log)
                return
        super()._fit(decisions, outcomes, contexts)

    def _learn_many(self, choices: list[Choice], outcomes: list[Any]) -> None:
        decisions = [Position(choice.decision) for choice in choices]
        self._fit(decisions, outcomes, [choice.context for choice in choices])


class Baseline(BanditAgent):
    """An agent that finds its ``p`` without a DEC, and mixes the floor in afterwards."""

    #: For MDPs, what the decisions stand for, if the estimator can learn from a policy.
    _policies: Ints | None = None

    def __init__(
        self,
        models: Decisions,
        known: ModelClass,
        names: Names,
        rounds: int | None,
        floor: float,
        rng: Seed,
    ) -> None:
        super().__init__(names, rounds, rng)
        self.models = storable(models, known)
        self.floor = as_floor(floor, len(names))

    def options(self) -> dict[str, Any]:
        return super().options() | {"models": self.models, "floor": self.floor}

    def _play(self, p: Floats, available: Mask | None, context: Any = None) -> Choice:
        p = floored(p, self.floor, available)
        if context is None:
            return self._choose(p, policies=self._policies)
        return self._choose(p, self._names_at(context), context=copied_context(context))


def retrying(p: Floats, undertried: Mask | None, available: Mask | None) -> Floats:
    """Give a share of ``p`` to the available decisions that are due more trials."""
    if undertried is None:
        return p
    due = undertried if available is None else undertried & available
    count = np.count_nonzero(due)
    return (1 - _RETRY_SHARE) * p + _RETRY_SHARE / count * due if count else p


@stored_as("UCB")
class UCB(Baseline):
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
        or else it is estimated. A decision that has always paid the same may then hide a rare large
        reward, so it is tried about ``3 sqrt(t / K)`` times in t rounds of K decisions.
    floor
        The least probability of each available decision. The uniform distribution is mixed in.
    discount
        Each outcome multiplies the weight of all earlier ones by this.
    allowed
        As in :class:`E2D`.
    rng
        A seed or a generator.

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
        floor: float = 0.0,
        discount: float = 1.0,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        self._declared = decision_set(models)
        if not self._declared.sees_rewards:
            raise unseen_rewards()
        super().__init__(
            models, self._declared, decision_names_of(self._declared), rounds, floor, rng
        )
        self._known_sigma = known_noise(self._declared, sigma)
        self.discount = as_discount(discount)
        self._counts = np.zeros(len(self.decision_names))
        self._totals = np.zeros(len(self.decision_names))
        #: The summed squared residuals, their degrees of freedom, the least and greatest reward.
        self._spread = np.array([0, 0, np.inf, -np.inf])
        self._repeats = Repeats(len(self.decision_names))

    @property
    def sigma(self) -> float:
        """The noise's scale, as given or as estimated so far."""
        squares, degrees, least, greatest = self._spread.tolist()
        span = max(greatest - least, 0.0)
        return self._known_sigma or estimated_noise(squares, degrees, span, self._repeats.total)

    def options(self) -> dict[str, Any]:
        return super().options() | {"sigma": self._known_sigma, "discount": self.discount}

    def state(self) -> dict[str, Any]:
        learned = {"counts": self._counts, "totals": self._totals, "spread": self._spread}
        return super().state() | learned | {"repeats": self._repeats.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._counts = state.array("counts", like=np.zeros_like(self._counts))
        self._totals = state.array("totals", like=np.zeros_like(self._totals))
        self._spread = state.array("spread", like=self._spread)
        self._repeats.restore(state.part("repeats"))

    @property
    def is_plain(self) -> bool:
        """Whether :meth:`side_by_side` plays as this agent would.

        :meta private:
        """
        has_options = self.floor or self.discount < 1 or self.allowed is not None
        return type(self) is UCB and bool(self._known_sigma) and not (has_options or self.played)

    def side_by_side(
        self, draw: Callable[[Ints], Floats], runs: int, rounds: int, rng: "np.random.Generator"
    ) -> tuple[Floats, Iterator[str | None]]:
        """Play many runs at once, given a way to draw rewards. Return their pulls and choices.

        :meta private:
        """
        counts, totals = np.zeros((2, len(self.decision_names), runs))
        means, roots, each = np.full(counts.shape, np.inf), np.ones(counts.shape), np.arange(runs)
        for played in range(rounds):
            bounds = means + self.sigma * _deviations(played + 1, 1.0) / roots
            best = (bounds == bounds.max(axis=0)) * (1 + rng.random(bounds.shape))
            at = best.argmax(axis=0), each
            counts[at] = count = counts[at] + 1
            totals[at] = total = totals[at] + draw(at[0])
            means[at], roots[at] = total / count, np.sqrt(count)

        def choice(pulls: Floats, sums: Floats) -> str | None:
            agent = copy.deepcopy(self, {id(it): it for it in (self.models, self._declared)})
            agent.fit_totals(pulls, sums)
            return agent.recommend()

        return counts.T, map(choice, counts.T, totals.T)

    def _mean_rewards(self, context: Any) -> MeanRewards:
        if self.discount == 1 and self._tallies()[0].sum() == self.updates:
            return self._unrelated(context)
        counts = np.where(self._counts > 1e-9, self._counts, np.nan)
        root = self.sigma / np.sqrt(np.nan_to_num(counts, nan=1.0))
        return MeanRewards.gaussian(self._totals / counts, root)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        counts = np.maximum(self._counts, 1e-300)
        width = self.sigma * _deviations(self.played + 1, self.discount)
        bounds = self._totals / counts + width / np.sqrt(counts)
        bounds[self._counts == 0] = np.inf
        p = _evenly_on_best(bounds, available)
        if self._known_sigma is None:
            memory = math.inf if self.discount == 1 else 1 / (1 - self.discount)
            p = retrying(p, self._repeats.undertried(min(self.updates, memory)), available)
        return self._play(p, available)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        decision = position(decision, self.decision_names, "decision")
        reward = self._declared.reward(decision, outcome)
        for sums in (self._counts, self._totals, self._spread[:2]) if self.discount < 1 else ():
            sums *= self.discount
        self._add(decision, reward, 1)
        self._repeats.add(decision, reward, self.discount)

    def _learns_from_sums(self) -> bool:
        return self.discount == 1

    def _observe_again(self, rows: list[Repeated]) -> None:
        for decision, outcome, count in rows:
            self._add(decision, reward := self._declared.reward(decision, outcome), count)
            self._repeats.add_again(decision, reward, count)

    def _add(self, decision: int, reward: float, times: int) -> None:
        squares, degrees, least, greatest = self._spread.tolist()
        if count := self._counts.item(decision):
            error = reward - self._totals.item(decision) / count
            squares, degrees = (
                squares + error**2 * (count * times / (count + times)),
                degrees + times,
            )
        self._spread[:] = squares, degrees, min(least, reward), max(greatest, reward)
        self._totals[decision] += times * reward
        self._counts[decision] += times


@stored_as("LinUCB")
class LinUCB(Baseline, Refutable):
    """Plays the highest ``level + x.theta + alpha |x|``, in the inverse of the Gram matrix.

    Parameters
    ----------
    models, ridge, sigma, level, discount
        As in :class:`LeastSquares`, which also says what a context may be.
    rounds, floor, allowed, rng
        As in :class:`UCB`.
    alpha
        The width of the bound. The default is ``sigma sqrt(2 log(t + 1))``, as narrow as
        :class:`UCB`'s, and narrower than the width that the proofs use. An estimated sigma is
        raised to cover the bias of a fixed ridge.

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
        ridge: float | None = None,
        sigma: float | None = None,
        level: float | None = None,
        floor: float = 0.0,
        discount: float = 1.0,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        known = decision_set(models)
        super().__init__(models, known, action_names_of(known), rounds, floor, rng)
        self.estimator = self._learner = LeastSquares(
            known, ridge=ridge, sigma=sigma, level=level, discount=discount
        )
        if known.is_linear:
            self._watch(known)
        self.alpha = None if alpha is None else as_number(alpha, "alpha", high=MAX_MAGNITUDE)
        self._estimates_noise = known_noise(known, sigma) is None

    def options(self) -> dict[str, Any]:
        return {**self.estimator.options(), **super().options(), "alpha": self.alpha}

    def _act(self, context: Any, available: Mask | None) -> Choice:
        if (p := self._model_free(context, available)) is not None:
            return self._choose(p)
        estimator, alpha = self.estimator, self.alpha
        posterior = estimator.posterior(context)
        if alpha is None:
            sigma = max(estimator.sigma, estimator.implied_noise() if self._estimates_noise else 0)
            alpha = sigma * _deviations(self.played + 2, estimator.discount)
        bounds = posterior.means + alpha * posterior.deviations()
        p = _evenly_on_best(bounds, available)
        if self.alpha is None:
            p = retrying(p, estimator.undertried(self.updates), available)
        return self._play(p, available, context)


def _deviations(rounds: int, discount: float) -> float:
    """Return how many deviations a bound is wide, for the rounds that are remembered."""
    return math.sqrt(2 * math.log(rounds if discount == 1 else min(rounds, 1 / (1 - discount))))


def _evenly_on_best(scores: Floats, available: Mask | None) -> Floats:
    if available is not None:
        scores = np.where(available, scores, -np.inf)
    best = scores == scores[scores.argmax()]
    p: Floats = best / np.count_nonzero(best)
    return p
