"""Play that ignores the outcomes, which is best where they tell too little."""

from typing import Any

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Mask
from decopt.core.experiment import no_skipping
from decopt.core.inputs import as_weights
from decopt.core.program import End
from decopt.numerics.games.program import GameProgram
from decopt.online.state import State, stored_as
from decopt.risk.design import Design, detours, rule_options, unknown_rule
from decopt.risk.method import Guarantee, Question
from decopt.risk.outline import MARGIN


@stored_as("FixedPlay")
class FixedPlay(Design):
    """Draws every cohort's decision from ``p``, and its final choice from ``final``, if given."""

    def __init__(self, models: ModelClass, *, p: Any, final: Any = None, **terms: Any) -> None:
        super().__init__(models, **terms)
        self.p = as_weights(p, "p", "decision", self.decision_names)
        self._own, self._choice = {"p": self.p}, 0
        if final is not None:
            final = as_weights(final, "final", "choice", self.choices or self.decision_names)
            self._own["final"], self._choice = final, int(self.rng.choice(len(final), p=final))

    def state(self) -> dict[str, Any]:
        return super().state() | {"choice": self._choice}

    def restore(self, state: State) -> None:
        super().restore(state)
        if "final" in self._own:
            self._choice = state.count("choice", high=len(self._own["final"]) - 1)

    def _decide(self, available: Mask | None) -> Floats:
        if available is None:
            return self.p
        closed = np.flatnonzero(~available).tolist()
        moved = sum(self.p[at] * self._only(at, available) for at in closed)
        return np.asarray(self.p * available + moved)

    def _expected_losses(self) -> Floats | None:
        final = self._own.get("final")
        return None if final is None else -final - (np.arange(len(final)) == self._choice)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        if self._class.has_likelihood:
            self._class.log_likelihood(decision, outcome)  # This refuses an invalid outcome.


def blind_end(question: Question) -> End:
    """Return an upper end that takes no search, from which every bracket starts."""
    terms, models, prior = question.terms, question.models, question.prior
    size, loss = len(models.decision_names), terms.loss
    if models.is_finite and not (loss.is_final or terms.allowed or prior is not None):
        regret, p = question.rivals.blind_regret(), question.rivals.blind.p
        return blind_guarantee(regret, {"p": p, **rule_options(terms)}).end
    losses = question.losses[1] if models.is_finite else question.outline.gaps
    if not models.is_finite and loss.kind == "error":
        losses = (losses > loss.epsilon).astype(float)
    elif not models.is_finite and question.outline.corners is not None:
        losses = question.outline.corners
    p = _best_mixture(losses, prior)
    risks, options = losses[:, p > 0] @ p[p > 0], {"p": np.full(size, 1 / size), "final": p}
    if not loss.is_final:
        risks = question.rounds * risks + detours(terms, losses)
        if unknown_rule(terms):
            risks = question.rounds * losses.max(axis=1)
        elif terms.allowed is no_skipping:
            staying = question.rounds * losses[:, 0]
            if question.overall(staying) <= question.overall(risks):
                risks, p = staying, np.eye(1, size).ravel()
        options = {"p": p}
    return blind_guarantee(question.overall(risks) * MARGIN, options | rule_options(terms)).end


def blind_guarantee(upper: float, options: dict[str, Any]) -> Guarantee:
    """State the bound of a :class:`FixedPlay` with these options."""
    words = "a blind choice" if "final" in options else "a fixed distribution of decisions"
    return Guarantee(upper=upper, method="blind", words=words, kind=FixedPlay, options=options)


def _best_mixture(losses: Floats, prior: Floats | None) -> Floats:
    """Mix the columns that are finite, against the worst row or a prior."""
    p, finite = np.zeros(losses.shape[1]), np.isfinite(losses).all(axis=0)
    if prior is not None:
        p[(prior @ losses).argmin()] = 1.0
    elif finite.any():
        p[finite] = GameProgram.from_payoff(losses[:, finite]).solve().p
    else:
        p += 1 / len(p)
    return p
