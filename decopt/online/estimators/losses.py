"""What each member of a finite class loses on an outcome."""

import math
from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.inputs import as_choice, as_count
from decopt.models.finite.model_class import FiniteClass, Tabulated
from decopt.models.finite.rewards import SeparateRewards
from decopt.models.protocol import Learnable
from decopt.names import Position, position
from decopt.noise.distributions import Distributions
from decopt.online.estimators.misfit import Misfit
from decopt.online.setting import contexts_of, noise_scale
from decopt.online.state import State
from decopt.references import is_member


class Losses:
    """Scores the members by log or square loss, and watches the noise and the fit."""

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
        self._misfit = None
        if isinstance(models, FiniteClass) and discount == 1:
            self._cells = _cells_of(models)
            variance = (models.hellinger_constant or 0.0) / 4
            if given is not None and self.kind == "square":
                variance = self.sigma**2
            self._misfit = Misfit(_cell_names(models), variance or None)

    def check_fit(self, weights: Floats) -> None:
        """From time to time, warn if the outcomes so far fit no member."""
        if self._misfit is not None and self._misfit.is_due():
            self._misfit.check_members(self._cells.means, int(weights.argmax()))

    def scores(self, decision: Any, outcome: Any, context: Any) -> tuple[Any, Floats]:
        """Check a round. Return its decision's position, and each member's negative loss.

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
            return decision, source.log_likelihood(decision, outcome)
        with np.errstate(over="ignore"):
            squares = source.square_loss(decision, outcome)
            return decision, squares if self.estimates else squares / self.sigma / (-2 * self.sigma)

    def summed(self, squares: Floats) -> Floats:
        """Add squared errors, and return each member's negative loss so far at the new sigma."""
        self._squares = self._discount * self._squares + squares
        self._count = self._discount * self._count + 1
        self._estimate()
        return self._squares / self.sigma / (-2 * self.sigma)

    def count(self, decision: Any, outcome: Any, context: Any) -> None:
        """Enter a round that :meth:`scores` passed, with the position that it gave."""
        if self._misfit is not None:
            if context is None and (contexts := self._models.contexts) is not None:
                context, outcome = int(outcome[0]), outcome[1]
                decision = context * contexts.actions + contexts.policies[decision, context]
            self._misfit.add(decision, self._cells.reward(decision, outcome))

    def state(self) -> dict[str, Any]:
        """Return what has been summed, as ``Stateful.state`` does."""
        state = {"misfit": None if self._misfit is None else self._misfit.state()}
        return state | ({"squares": self._squares, "count": self._count} if self.estimates else {})

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        if self._misfit is not None and state.has("misfit"):
            self._misfit.restore(state.part("misfit"))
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


def _cells_of(models: FiniteClass) -> Distributions:
    """Return what is shown, with a column for each decision or for each context and action."""
    if models.contexts is not None:
        return models.contexts.by_cell
    members = models.distributions
    return members.shown if isinstance(members, SeparateRewards) else members


def _cell_names(models: FiniteClass) -> Any:
    if models.contexts is None:
        return models.decision_names
    shape = len(models.contexts.context_probabilities), models.contexts.actions
    return [f"action {action} at context {context}" for context, action in np.ndindex(shape)]
