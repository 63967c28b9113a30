"""What each member of a finite class loses on an outcome."""

import math
from typing import Any

import numpy as np

from decopt.classes.base import Learnable
from decopt.classes.finite.model_class import Tabulated
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count
from decopt.core.names import Position, position
from decopt.core.references import is_member
from decopt.noise.distributions import Distributions
from decopt.online.setting import contexts_of, noise_scale
from decopt.online.state import State


class Losses:
    """Scores the members by log or square loss, and watches the noise."""

    def __init__(
        self, models: Tabulated, loss: str | None, sigma: float | str | None, discount: float
    ) -> None:
        self._models, self._discount = models, discount
        self.kind = _loss_of(models, loss)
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
        source: Learnable | Distributions = self._models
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

    def summed(self, squares: Floats) -> Floats:
        """Add squared errors, and return each member's negative loss so far at the new sigma."""
        self._squares = self._discount * self._squares + squares
        self._count = self._discount * self._count + 1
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


def _loss_of(models: Learnable, loss: str | None) -> str:
    if loss is None:
        return "log" if models.has_likelihood else "square"
    if as_choice(loss, "loss", ("log", "square")) == "log" and not models.has_likelihood:
        raise InputError(
            'loss is "log", but this class has no likelihood. Use loss="square", or give the '
            "class a noise that has log_likelihood()."
        )
    return loss
