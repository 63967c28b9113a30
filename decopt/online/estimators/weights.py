"""Exponential weights over the members of a finite class."""

import math
from typing import Any

import numpy as np

from decopt.arrays import Floats, Mask, frozen
from decopt.errors import InputError
from decopt.inputs import as_choice, as_count, as_number, as_weights, refuse_where
from decopt.models.protocol import check_class, divergence_of, finite_table
from decopt.names import position
from decopt.online.agents.base import contextual_noise, hellinger_constant, noise_scale, reward_of
from decopt.references import Mixture, Randomized, Reference, Weighted, is_member

#: A weight that is not zero stays above e^this. Subnormal numbers would slow every product.
_LEAST_LOG_WEIGHT = -500.0
#: A Randomized reference costs one table for each member in it, so this share is left out.
_DROPPED_SHARE = 1e-3
#: A mixture settles on one member when the rest are below this share of their priors, which
#: befalls the truth with at most this probability.
_NEGLIGIBLE = 1e-12


class ExponentialWeights:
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
        models: Any,
        *,
        loss: str | None = None,
        rate: float | None = None,
        prior: Any = None,
        sigma: float | None = None,
        output: str | None = None,
        divergence: str | None = None,
    ) -> None:
        check_class(models)
        if not hasattr(models, "model_names"):
            finite_table(models, "ExponentialWeights")
        self.models = models
        self.divergence = divergence_of(models, divergence)
        self.loss = _loss_of(models, loss)
        self.sigma = noise_scale(models, sigma)
        self.output = _output_of(models, output, self.divergence)
        if rate is None:
            rate = 1.0 if (self.loss, self.output) == ("log", "mixture") else 0.5
        self.rate = as_number(rate, "rate", low=1e-12, high=1.0)
        names = models.model_names
        self.prior = frozen(np.full(len(names), 1 / len(names)))
        if prior is not None:
            self.prior = as_weights(prior, "prior", "model", names)
            remedy = "give each model some weight, or leave it out of the class."
            refuse_where(self.prior < 1e-150, self.prior, "prior", remedy, [("model", names)])
        #: The current distribution over members.
        self.weights: Floats = self.prior
        self._table = finite_table(models, "Square loss") if self.loss == "square" else None
        self._log_weights = np.log(self.prior)
        self._surprise = -float(self._log_weights.min())
        self._negligible = _NEGLIGIBLE * self.prior
        self._possible: Mask | None = None
        self._settled: Weighted | None = None

    def predict(self, context: Any = None) -> Reference:
        """Return the reference or, given a context, the mixture's mean reward for each action."""
        if context is not None:
            return self.weights @ self.means_at(context)
        weights, leader = self.weights, int(self.weights.argmax())
        if self.output == "member":
            return leader
        if self.output == "randomized":
            kept = weights >= _DROPPED_SHARE / len(weights)
            if np.count_nonzero(kept) > 1:
                return Randomized(weights * kept / (weights @ kept))
        elif (
            weights.item(leader) < 1 - 1e-9
            or self.divergence == "kl"
            or np.count_nonzero(weights >= self._negligible) > 1
        ):
            return Mixture._owning(weights)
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
        total = (self._surprise + tail) / (1 - _DROPPED_SHARE * (self.output == "randomized"))
        if self._table is None:
            return self._unit() * total / min(self.rate, 1 - self.rate)
        if self.divergence != "squared":
            return math.inf
        noise = self._table.noise
        low, high = getattr(noise, "cells", noise).mean_range
        return float(2 * self.sigma**2 / (self.rate * (1 - self.rate)) + (high - low) ** 2) * total

    def typical_error(self, rounds: int) -> float:
        """Return the size of that sum to tune gamma for."""
        unit = 4 * self.sigma**2 if self.divergence == "squared" else 1.0
        return unit * max(self._surprise, math.log(2)) / self.rate

    def means_at(self, context: Any) -> Floats:
        """Return the (models, actions) mean rewards at one context of a contextual class.

        :meta private:
        """
        noise, first = self._locate(context)
        means: Floats = noise.cells.means[:, first : first + noise.actions]
        return means

    def _locate(self, context: Any) -> tuple[Any, int]:
        """Return a contextual class's noise, and the column at which a context's cells start."""
        if (noise := contextual_noise(self.models)) is None:
            raise InputError(
                "A context was given, but this class has none. Leave it out, or build the class "
                "with FiniteClass.contextual."
            )
        last = len(noise.context_probabilities) - 1
        return noise, noise.actions * as_count(context, "context", low=0, high=last)

    def _scores(self, decision: Any, outcome: Any, context: Any) -> Floats:
        """Return each member's negative loss."""
        source = self.models
        if context is not None:
            noise, first = self._locate(context)
            action = as_count(decision, "decision", low=0, high=noise.actions - 1)
            source, decision = noise.cells, first + action
        if self._table is None:
            scores: Floats = source.log_likelihood(decision, outcome)
            return scores
        reward = reward_of(source, decision, outcome)
        means = self._means(decision, outcome) if context is None else source.means[:, decision]
        with np.errstate(over="ignore"):
            return np.asarray(np.square((means - reward) / self.sigma) / -2)

    def _means(self, decision: Any, outcome: Any) -> Floats:
        """Return the reward that each member expected of a checked outcome."""
        if hasattr(self.models, "mdps") and not is_member(decision):
            return np.array([mdp.value(decision) for mdp in self.models.mdps])
        table = self.models.finite()
        column = position(decision, table.decision_names, "decision")
        if noise := contextual_noise(table):
            # The squared error of a contextual class compares cells, so the loss must too.
            context = int(outcome[0])
            return self.means_at(context)[:, noise.policies[column, context]]
        return np.asarray(table.means[:, column])

    def _unit(self) -> float:
        """Return the most divergence that one unit of Hellinger allows."""
        if self.divergence == "hellinger":
            return 1.0
        return hellinger_constant(self.models) or math.inf


def _loss_of(models: Any, loss: str | None) -> str:
    noise = getattr(models, "noise", None)
    has_likelihood = hasattr(models, "log_likelihood") and (
        "hellinger" in getattr(noise, "divergence_names", ("hellinger",))
    )
    if loss is None:
        return "log" if has_likelihood else "square"
    if as_choice(loss, "loss", ("log", "square")) == "log" and not has_likelihood:
        raise InputError(
            'loss is "log", but this class has no likelihood. Use loss="square", or build the '
            "class with FiniteClass.bernoulli or FiniteClass.gaussian."
        )
    return loss


def _output_of(models: Any, output: str | None, divergence: str) -> str:
    """Ask the class itself which references it takes."""
    if output is not None:
        return as_choice(output, "output", ("mixture", "randomized", "member"))
    weights = np.zeros(len(models.model_names))
    weights[:2] = 1 / len(weights[:2])
    for name, kind in (("mixture", Mixture), ("randomized", Randomized)):
        try:
            # Gamma is 0 so that an infinite KL is no reason to refuse.
            models.program(0.0, kind(weights), divergence)
        except (ValueError, TypeError, IndexError):
            continue
        return name
    return "member"
