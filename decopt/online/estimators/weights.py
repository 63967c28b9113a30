"""Exponential weights over the members of a finite class."""

import math
from typing import Any

import numpy as np

from decopt.arrays import Floats, Mask, frozen
from decopt.bounds.estimation import DROPPED_SHARE, SETTLING_RISK
from decopt.errors import InputError
from decopt.inputs import as_choice, as_count, as_number, as_weights, refuse_where
from decopt.models.adapter import (
    divergence_of,
    tabulated,
)
from decopt.models.protocol import Learnable, ModelClass
from decopt.noise.distributions import Distributions
from decopt.online.setting import (
    contexts_of,
    means_at,
    noise_scale,
)
from decopt.online.state import State, Stateful
from decopt.references import Mixture, Randomized, Reference, Weighted

#: A weight that is not zero stays above e^this. Subnormal numbers would slow every product.
_LEAST_LOG_WEIGHT = -500.0


class ExponentialWeights(Stateful):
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
        it is the class's, or else 1.
    output
        What :meth:`predict` returns: a ``"mixture"``, a ``"randomized"`` member or the heaviest
        ``"member"``. By default it is the first of these that the class takes as a reference.
    divergence
        The divergence that the estimate will be used with, and that its error is measured in.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> estimator = ExponentialWeights(FiniteClass.bernoulli([[0.6, 0.5], [0.2, 0.5]]))
    >>> estimator.update(0, 1)
    >>> estimator.weights.round(6)
    array([0.75, 0.25])
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        loss: str | None = None,
        rate: float | None = None,
        prior: Any = None,
        sigma: float | None = None,
        output: str | None = None,
        divergence: str | None = None,
    ) -> None:
        self.models = models
        self._declared = known = tabulated(models, "ExponentialWeights")
        self.divergence = divergence_of(known, divergence)
        self.loss = _loss_of(known, loss)
        self.sigma = noise_scale(known, sigma)
        self.output = known.references(self.divergence)[0]
        if output is not None:
            self.output = as_choice(output, "output", ("mixture", "randomized", "member"))
        if rate is None:
            rate = 1.0 if (self.loss, self.output) == ("log", "mixture") else 0.5
        self.rate = as_number(rate, "rate", low=1e-12, high=1.0)
        names = known.model_names
        self.prior = frozen(np.full(len(names), 1 / len(names)))
        if prior is not None:
            self.prior = as_weights(prior, "prior", "model", names)
            remedy = "give each model some weight, or leave it out of the class."
            refuse_where(self.prior < 1e-150, self.prior, "prior", remedy, [("model", names)])
        #: The current distribution over members.
        self.weights: Floats = self.prior
        self._given = {"sigma": sigma, "prior": None if prior is None else self.prior}
        self._table = known.finite() if self.loss == "square" else None
        self._log_weights = np.log(self.prior)
        self._surprise = -float(self._log_weights.min())
        self._negligible = SETTLING_RISK * self.prior
        self._possible: Mask | None = None
        self._settled: Weighted | None = None

    def predict(self, context: Any = None) -> Reference:
        """Return the reference or, given a context, the mixture's mean reward for each action."""
        if context is not None:
            return self.weights @ means_at(self._declared, context)
        weights, leader = self.weights, int(self.weights.argmax())
        if self.output == "member":
            return leader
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

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Reweigh the members. With a context, ``decision`` is an action and not a policy."""
        scores = self._scores(decision, outcome, context)
        logs = self._log_weights + (scores if self.rate == 1 else self.rate * scores)
        top = logs.item(logs.argmax())  # Quicker than max(), and a NaN still shows.
        if not -math.inf < top < math.inf:
            raise InputError(
                f"outcome is {outcome!r}, which every model rules out, given the outcomes so far. "
                "It was not used. Check it, or use a class that gives every outcome some chance."
            )
        logs -= top
        if (least := logs.item(logs.argmin())) >= _LEAST_LOG_WEIGHT:
            weights = np.exp(logs)
        else:
            weights = np.exp(np.maximum(logs, _LEAST_LOG_WEIGHT))
            if least == -math.inf:
                self._possible = frozen(logs > -math.inf)
                weights *= self._possible
        weights /= np.add.reduce(weights)
        self._log_weights, self.weights = logs, frozen(weights)

    def active(self, delta: float | None = None) -> Mask | None:
        """Mark the members whose weight is at least ``delta`` times their prior.

        By Ville's inequality the truth is marked at all times with probability ``1 - delta``.
        With no ``delta``, mark those not ruled out. ``None`` stands for all.
        """
        return self._possible if delta is None else frozen(self.weights >= delta * self.prior)

    def error_bound(self, delta: float | None = None) -> float:
        """Bound ``sum_t p_t.D(truth, reference_t)`` over a run of any length.

        The bound holds with probability ``1 - delta``, or with no ``delta`` in expectation, apart
        from an event of probability 1e-12. It is infinite where these settings have none.
        """
        if delta is not None:
            delta = as_number(delta, "delta", high=1.0, strict=True)
        tail = 0.0 if delta is None else -math.log(delta)
        if self.output == "member":
            return math.inf
        if (self.loss, self.rate, self.output) == ("log", 1.0, "mixture"):
            if self.divergence == "kl":
                return self._surprise / (delta or 1.0)
            return self._unit() * (self._surprise + 2 * tail)
        if self.rate == 1 or self.divergence == "kl":
            return math.inf
        # The weights' normaliser is a supermartingale that shrinks with each round's error.
        total = (self._surprise + tail) / (1 - DROPPED_SHARE * (self.output == "randomized"))
        if self._table is None:
            return self._unit() * total / min(self.rate, 1 - self.rate)
        if self.divergence != "squared":
            return math.inf
        largest = self._table.distributions.largest_squared_error
        return float(2 * self.sigma**2 / (self.rate * (1 - self.rate)) + largest) * total

    def typical_error(self, rounds: int) -> float:
        """Return the size of that sum to tune gamma for."""
        unit = 4 * self.sigma**2 if self.divergence == "squared" else 1.0
        return unit * max(self._surprise, math.log(2)) / self.rate

    def options(self) -> dict[str, Any]:
        settled = {"loss": self.loss, "rate": self.rate, "output": self.output}
        return {"models": self.models, "divergence": self.divergence} | settled | self._given

    def state(self) -> dict[str, Any]:
        return {"log_weights": self._log_weights, "weights": self.weights}

    def restore(self, state: State) -> None:
        self._log_weights = logs = state.array("log_weights", like=self.prior)
        self.weights = frozen(state.array("weights", like=self.prior))
        if self.weights.min() < 0 or not abs(self.weights.sum() - 1) < 1e-9 or logs.max() > 0:
            raise InputError("The state's weights are no distribution.")
        self._possible = None if logs.min() > -math.inf else frozen(logs > -math.inf)
        self._settled = None

    def _scores(self, decision: Any, outcome: Any, context: Any) -> Floats:
        """Return each member's negative loss."""
        source: Learnable | Distributions = self._declared
        if context is not None:
            contexts = contexts_of(self._declared)
            first = contexts.columns_at(context).start
            action = as_count(decision, "decision", low=0, high=contexts.actions - 1)
            source, decision = contexts.by_cell, first + action
        if self._table is None:
            return source.log_likelihood(decision, outcome)
        with np.errstate(over="ignore"):
            return source.square_loss(decision, outcome) / self.sigma / (-2 * self.sigma)

    def _unit(self) -> float:
        """Return the most divergence that one unit of Hellinger allows."""
        if self.divergence == "hellinger":
            return 1.0
        return self._declared.hellinger_constant or math.inf


def _loss_of(models: Learnable, loss: str | None) -> str:
    if loss is None:
        return "log" if models.has_likelihood else "square"
    if as_choice(loss, "loss", ("log", "square")) == "log" and not models.has_likelihood:
        raise InputError(
            'loss is "log", but this class has no likelihood. Use loss="square", or give the '
            "class a noise that has log_likelihood()."
        )
    return loss
