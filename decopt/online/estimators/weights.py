"""Exponential weights over the members of a finite class."""

import math
from typing import Any

import numpy as np

from decopt.classes.adapter import divergence_of, finite_table, tabulated
from decopt.classes.base import ModelClass
from decopt.core.arrays import LEAST_LOG_WEIGHT, Floats, Mask, frozen, packed
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_number, as_prior, refuse_where
from decopt.core.names import Position, position
from decopt.core.references import Mixture, Randomized, Reference, is_member
from decopt.noise.distributions import Distributions
from decopt.numerics.jit import SMALL
from decopt.numerics.weighing import reweigh, reweigh_by_numpy
from decopt.online.estimators.base import Belief, ErrorBound, EstimatorBase, RuledOut
from decopt.online.estimators.noise import noise_scale
from decopt.online.estimators.summary import MeanRewards
from decopt.online.setting import as_discount, contexts_of, means_at
from decopt.online.state import State, Stateful, stored_as
from decopt.online.totals import Repeated

#: A Randomized reference costs one table for each member in it, so this share is left out.
DROPPED_SHARE = 1e-3
#: A mixture settles on one member when the rest are below this share of their priors, which
#: befalls the truth with at most this probability.
SETTLING_RISK = 1e-12


@stored_as("ExponentialWeights")
class ExponentialWeights(EstimatorBase, Stateful):
    """Weighs each member by ``prior * exp(-rate * loss)``, with the loss summed over outcomes.

    Parameters
    ----------
    models
        A class with finitely many members.
    loss
        ``"log"`` is the negative log-likelihood. ``"square"`` is
        ``(mean - reward)^2 / (2 sigma^2)``, which needs means alone. By default it is
        ``"log"`` where the class has distributions.
    rate
        At most 1. With log loss, 1 gives the Bayes posterior and less a tempered one. The
        default is 1 for a Bayes mixture, and otherwise 1/2, which has the best guarantee.
    prior
        A positive weight for each member; uniform by default.
    sigma
        For square loss, the rewards' sub-Gaussian scale: 1/2 for rewards in [0, 1]. By default
        it is the class's, or else 1. ``"estimate"`` takes it from the best member's errors.
    output
        What :meth:`predict` returns: a ``"mixture"``, a ``"randomized"`` member or the heaviest
        ``"member"``. By default it is the first of these that the class takes as a reference.
    divergence
        The divergence that the estimate will be used with, and that its error is measured in.
    discount
        Each outcome multiplies the earlier losses by this, so that about ``1 / (1 - discount)``
        rounds are remembered.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> estimator = ExponentialWeights(FiniteClass.bernoulli([[0.6, 0.5], [0.2, 0.5]]))
    >>> estimator.update(0, 1)
    >>> estimator.weights.round(6)
    array([0.75, 0.25])
    """

    divergence: str
    has_confidence_set = takes_repeats = True
    #: Whether some outcome was only the start of an episode.
    _truncated = False

    def __init__(
        self,
        models: ModelClass,
        *,
        loss: str | None = None,
        rate: float | None = None,
        prior: Any = None,
        sigma: float | str | None = None,
        output: str | None = None,
        divergence: str | None = None,
        discount: float = 1.0,
    ) -> None:
        self.models = models
        self._declared = known = tabulated(models, "ExponentialWeights")
        self.decision_names = () if known.contexts else known.decision_names
        self.divergence = divergence_of(known, divergence)
        self.discount = as_discount(discount)
        self._losses = Losses(known, loss, sigma, self.discount)
        self.loss = self._losses.kind
        self.output = known.references(self.divergence)[0]
        if output is not None:
            self.output = as_choice(output, "output", ("mixture", "randomized", "member"))
        if rate is None:
            rate = 1.0 if (self.loss, self.output) == ("log", "mixture") else 0.5
        self.rate = as_number(rate, "rate", low=1e-12, high=1.0)
        names = known.model_names
        self.prior = frozen(np.full(len(names), 1 / len(names)))
        if prior is not None:
            self.prior = as_prior(prior, "prior", "model", names)
            remedy = "give each model some weight, or leave it out of the class."
            refuse_where(self.prior < 1e-150, self.prior, "prior", remedy, [("model", names)])
        self._given = {"sigma": sigma, "prior": None if prior is None else self.prior}
        self.weighed, self.member_count = known, len(names)
        if self.loss == "square" and not isinstance(sigma, str):
            self.stated_sigma = sigma
        self._log_prior = np.log(self.prior)
        #: ``log(1 / prior)`` of the least likely member: the log of the class's size by default.
        self.surprise = -float(self._log_prior.min())
        #: The current distribution over members, and the log of each weight over the largest.
        self.weights: Floats = self.prior
        self.log_weights: Floats = frozen(self._log_prior - self._log_prior.max())
        self._negligible = SETTLING_RISK * self.prior
        self._possible: Mask | None = None
        self._settled: Mixture | Randomized | None = None

    @property
    def sigma(self) -> float:
        """The scale in the square loss."""
        return self._losses.sigma

    @property
    def obstacle(self) -> str | None:
        """Why :meth:`error_bound` is infinite, where that is for the noise, drift or truncation."""
        if self.discount < 1:
            return "Under a discount the estimation error has no bound."
        if self._truncated:
            return "An episode was truncated, and the estimator's bound needs whole ones."
        if not self._losses.knows_noise:
            return "The noise's scale is unknown, so the error has no bound. Give sigma."
        return None

    def predict(self, context: Any = None) -> Reference:
        """Return what ``output`` names or, at a context's position, each action's mean reward."""
        if context is not None:
            return self.weights @ means_at(self._declared, context)
        weights, leader = self.weights, int(self.weights.argmax())
        if self.output == "member":
            return Position(leader)
        if self.output == "randomized":
            kept = weights >= DROPPED_SHARE / len(weights)
            if np.count_nonzero(kept) > 1:
                return Randomized(weights * kept / (weights @ kept))
        elif (
            weights.item(leader) < 1 - 1e-9
            or self.divergence == "kl"
            or np.count_nonzero(weights >= self._negligible) > 1
        ):
            return Mixture.owning(weights)
        # One member is left. While it leads, the same object tells an agent that nothing moved.
        if self._settled is None or not self._settled.weights[leader]:
            kind = Mixture if self.output == "mixture" else Randomized
            self._settled = kind(np.eye(1, len(weights), leader)[0])
        return self._settled

    def belief(self, context: Any, delta: float | None) -> Belief:
        kept = self._possible if delta is None else self.active(delta)
        return packed(Belief, (self.predict(context), kept, self.log_weights, None))

    def mean_rewards(self, context: Any, blind: bool) -> MeanRewards | None:
        if blind:
            return None
        known = self._declared
        means = finite_table(known, "This").means if context is None else means_at(known, context)
        # Whatever rate it plays by, Bayes' rule has 1.
        logs = self._log_prior + (self.log_weights - self._log_prior) / self.rate
        return MeanRewards.of_members(means, logs)

    def accepts(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> bool:
        try:
            logs = sum(map(self._losses.scores, decisions, outcomes, contexts), self.log_weights)
        except InputError:
            return False
        return bool(np.isfinite(logs).all() if self._losses.estimates else np.isfinite(logs.max()))

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Reweigh the members by one outcome. At a context, the decision is an action."""
        self._reweigh(self._losses.scores(decision, outcome, context), outcome, 1)

    def update_again(self, rows: list[Repeated]) -> None:
        for decision, outcome, count in rows:
            self._reweigh(count * self._losses.scores(decision, outcome, None), outcome, count)

    def _reweigh(self, scores: Floats, outcome: Any, count: int) -> None:
        losses, before = self._losses, self.log_weights
        if losses.estimates:
            before, scores = self._log_prior, losses.summed(scores, count)
        elif self.discount < 1:  # The discount moves them towards the prior's.
            before = self.discount * before + (1 - self.discount) * self._log_prior
        logs, weights = np.empty(size := self.member_count), np.empty(size)
        step = reweigh if size <= SMALL else reweigh_by_numpy
        # The kernel trusts its lengths, and a class of the user's may give any array.
        scores = np.ascontiguousarray(scores, float).reshape(size)
        least = step(before, scores, self.rate, logs, weights)
        if not least <= 0:
            raise (RuledOut if least > 0 and self.loss == "log" else InputError)(
                f"outcome is {outcome!r}, which every model rules out, given the outcomes so far. "
                "It was not used. Check it, or use a class that gives every outcome some chance."
            )
        if self.discount < 1:  # Under drift, no member is ruled out for good.
            np.maximum(logs, LEAST_LOG_WEIGHT, out=logs)
        elif least == -math.inf:  # Their weights were too small to show in the sum.
            self._possible = frozen(logs > -math.inf)
            weights *= self._possible
        self.log_weights, self.weights = frozen(logs), frozen(weights)
        self._truncated |= self._declared.is_truncated(outcome)

    def active(self, delta: float | None = None) -> Mask | None:
        """Mark the members whose weight is at least ``delta`` times their prior.

        By Ville's inequality these hold the truth at all times with probability ``1 - delta``. With
        no ``delta``, a member is kept unless an outcome has ruled it out. ``None`` stands for all.
        """
        return self._possible if delta is None else frozen(self.weights >= delta * self.prior)

    def error_bound(self, delta: float | None = None) -> float:
        """Bound ``sum_t p_t.D(truth, reference_t)`` over a run of any length.

        With L for ``surprise``, it is ``L + 2 log(1 / delta)`` for the Bayes mixture in Hellinger,
        about ``2 (L + log(1 / delta))`` at rate 1/2, and ``(8 sigma^2 + w^2)(L + log(1 / delta))``
        for square loss, where w is the range of the means.

        It is infinite where these settings have no bound, as under a discount or unknown noise.
        With no ``delta`` it holds in expectation. Then, or with one below 1e-6, add a chance of
        1e-12 that the estimate settles on a wrong member.

        Examples
        --------
        >>> from decopt import FiniteClass
        >>> round(ExponentialWeights(FiniteClass.bernoulli([[1, 0], [0, 1]])).error_bound(), 3)
        0.693
        """
        if delta is not None:
            delta = as_number(delta, "delta", high=1.0, strict=True)
        tail = 0.0 if delta is None else -math.log(delta)
        if self.output == "member" or self.obstacle:
            return math.inf
        if (self.loss, self.rate, self.output) == ("log", 1.0, "mixture"):
            if self.divergence == "kl":
                return self.surprise / (delta or 1.0)
            return self._unit() * (self.surprise + 2 * tail)
        if self.rate == 1 or self.divergence == "kl":
            return math.inf
        # The weights' normaliser is a supermartingale that shrinks with each round's error.
        total = (self.surprise + tail) / (1 - DROPPED_SHARE * (self.output == "randomized"))
        if self.loss == "log":
            return self._unit() * total / min(self.rate, 1 - self.rate)
        if self.divergence != "squared":
            return math.inf
        largest = self._declared.finite().distributions.largest_squared_error
        return float(2 * self.sigma**2 / (self.rate * (1 - self.rate)) + largest) * total

    def guarantee(self, delta: float) -> ErrorBound:
        noise = "the outcomes follow that model's distributions"
        if self.loss == "square":
            noise = f"the noise is sub-Gaussian, of scale at most {self.sigma!r}"
        found = super().guarantee(delta)
        return ErrorBound(
            found.error,
            self.obstacle or found.obstacle,
            self.surprise - math.log(delta),
            (noise,),
            SETTLING_RISK if delta**2 < SETTLING_RISK else 0.0,
        )

    def typical_error(self, rounds: int) -> float:
        """Return the size of that sum to tune gamma for, whatever the length of the run."""
        unit = 4 * self.sigma**2 if self.divergence == "squared" else 1.0
        return unit * max(self.surprise, math.log(2)) / self.rate

    def options(self) -> dict[str, Any]:
        settled = {"loss": self.loss, "rate": self.rate, "output": self.output}
        shared = {"models": self.models, "divergence": self.divergence, "discount": self.discount}
        return shared | settled | self._given

    def state(self) -> dict[str, Any]:
        weights = {"log_weights": self.log_weights, "weights": self.weights}
        return weights | self._losses.state() | ({"truncated": True} if self._truncated else {})

    def restore(self, state: State) -> None:
        self.log_weights = logs = frozen(state.array("log_weights", like=self.prior))
        self.weights = frozen(state.array("weights", like=self.prior))
        if self.weights.min() < 0 or not abs(self.weights.sum() - 1) < 1e-9 or logs.max() != 0:
            raise InputError("The state's weights are no distribution.")
        self._possible = None if logs.min() > -math.inf else frozen(logs > -math.inf)
        self._settled = None
        self._truncated = state.has("truncated") and state.flag("truncated")
        self._losses.restore(state)

    def _unit(self) -> float:
        """Return the most divergence that one unit of Hellinger allows."""
        if self.divergence == "hellinger":
            return 1.0
        return self._declared.hellinger_constant or math.inf


class Losses:
    """Scores the members by log or square loss, and watches the noise."""

    def __init__(
        self, models: ModelClass, loss: str | None, sigma: float | str | None, discount: float
    ) -> None:
        self._models, self._discount = models, discount
        self.kind = ("log" if models.has_likelihood else "square") if loss is None else loss
        if as_choice(self.kind, "loss", ("log", "square")) == "log" and not models.has_likelihood:
            raise InputError(
                'loss is "log", but this class has no likelihood. Use loss="square", or give the '
                "class a noise that has log_likelihood()."
            )
        given = None if isinstance(sigma, str) else sigma
        self.sigma = noise_scale(models, given)
        #: Whether ``sigma`` comes from the data.
        self.estimates = isinstance(sigma, str) and self.kind == "square"
        if isinstance(sigma, str):
            as_choice(sigma, "sigma", ("estimate",))
        #: Whether the truth's loss is known to be as small as the error bounds need.
        self.knows_noise = self.kind == "log" or not (
            self.estimates or (given is None and (models.scale or math.inf) > self.sigma)
        )
        if self.estimates:
            # The range of the means counts as one more error, in case the first few are small.
            self._guess = models.finite().distributions.largest_squared_error or 1.0
            self._squares, self._count = np.zeros(len(models.model_names)), 0.0
            self._estimate()

    def scores(self, decision: Any, outcome: Any, context: Any) -> Floats:
        """Check a round, and return each member's negative loss.

        Where ``sigma`` is estimated, it returns the squared errors, for :meth:`summed`.
        """
        source: ModelClass | Distributions = self._models
        if context is not None:
            contexts = contexts_of(self._models)
            if isinstance(decision, str) and decision.isdecimal():
                decision = int(decision)
            action = as_count(decision, "decision", low=0, high=contexts.actions - 1)
            source, decision = contexts.by_cell, contexts.columns_at(context).start + action
        elif type(decision) is not Position and is_member(decision):
            decision = position(decision, self._models.decision_names, "decision")
        if self.kind == "log":
            return source.log_likelihood(decision, outcome)
        with np.errstate(over="ignore"):
            squares = source.square_loss(decision, outcome)
            return squares if self.estimates else squares / self.sigma / (-2 * self.sigma)

    def summed(self, squares: Floats, count: int) -> Floats:
        """Add squared errors, and return each member's negative loss so far at the new sigma."""
        self._squares = self._discount * self._squares + squares
        self._count = self._discount * self._count + count
        self._estimate()
        return self._squares / self.sigma / (-2 * self.sigma)

    def state(self) -> dict[str, Any]:
        """Return what has been summed, as ``Stateful.state`` does."""
        return {"squares": self._squares, "count": self._count} if self.estimates else {}

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        if self.estimates:
            self._squares = state.array("squares", like=self._squares)
            self._count = state.number("count")
            self._estimate()

    def _estimate(self) -> None:
        self.sigma = math.sqrt((self._guess + self._squares.min()) / (1 + self._count))
