"""Play that ignores the outcomes, which is best where they tell too little."""

from typing import Any

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Mask, Seed
from decopt.core.inputs import as_weights
from decopt.core.program import End
from decopt.online.agents.base import Agent, Choice
from decopt.online.state import stored_as
from decopt.risk.method import Guarantee, Question


@stored_as("FixedPlay")
class FixedPlay(Agent):
    """Draws every round's decision from ``p``."""

    def __init__(
        self, models: ModelClass, *, p: Any, rounds: int | None = None, rng: Seed = None
    ) -> None:
        self.models, self._table = models, finite_table(models, "FixedPlay")
        super().__init__(self._table.decision_names, rounds, rng)
        self.p = as_weights(p, "p", "decision", self.decision_names)

    def options(self) -> dict[str, Any]:
        return super().options() | {"models": self.models, "p": self.p}

    def _act(self, context: Any, available: Mask | None) -> Choice:
        if available is None:
            return self._choose(self.p)
        weights = self.p * available if self.p[available].any() else available.astype(float)
        return self._choose(weights / weights.sum())

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        if self._table.has_likelihood:
            self._table.log_likelihood(decision, outcome)  # This refuses an invalid outcome.


def blind_end(question: Question) -> End:
    """Return an upper end that takes no search, from which every bracket starts."""
    terms, size = question.terms, len(question.models.decision_names)
    if question.models.is_finite and not (terms.loss.is_final or terms.has_rules):
        return blind_guarantee(question.rivals.blind_regret(), question.rivals.blind.p).end
    return blind_guarantee(np.inf, np.full(size, 1 / size)).end


def blind_guarantee(upper: float, p: Floats) -> Guarantee:
    """State the bound of playing ``p`` in every round."""
    words = "a fixed distribution of decisions"
    return Guarantee(upper=upper, method="blind", words=words, kind=FixedPlay, options={"p": p})


def surely(decision: int, gaps: Floats, weights: Floats, available: Mask | None) -> Floats:
    """Put all of ``p`` on a decision or, if that is unavailable, on the best for the weights."""
    if available is not None and not available[decision]:
        decision = int(np.where(available, weights @ gaps, np.inf).argmin())
    return np.eye(1, gaps.shape[1], decision).ravel()
