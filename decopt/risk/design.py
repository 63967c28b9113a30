"""What the agents behind the upper ends share: cohorts, rules and a final choice."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Mask, Seed
from decopt.core.experiment import Allowed, Terms, as_allowed, no_skipping
from decopt.core.inputs import as_count
from decopt.online.agents.base import Agent, Choice
from decopt.online.state import State


class Design(Agent):
    """An agent that decides once a cohort. A subclass supplies ``_decide`` and ``_observe``.

    ``choices`` names the final choices, where those are not the decisions.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        cohort: int = 1,
        choices: Any = None,
        allowed: Allowed | None = None,
        rounds: int | None = None,
        rng: Seed = None,
    ) -> None:
        self.models, self._class = models, declared(models)
        super().__init__(self._class.decision_names, rounds, rng)
        self.cohort, self.allowed = as_count(cohort, "cohort", high=10**12), as_allowed(allowed)
        self.choices = None if choices is None else tuple(map(str, choices))
        #: The options of the subclass, and the decision of the present cohort.
        self._own: dict[str, Any] = {}
        self._held = 0

    def recommend(
        self, context: Any = None, *, available: Iterable[Any] | None = None
    ) -> str | None:
        """Name the final choice."""
        if (losses := self._expected_losses()) is None:
            return super().recommend(context, available=available)
        if self.choices is None and (marks := self._available(context, available)) is not None:
            losses = np.where(marks, losses, np.inf)
        return (self.choices or self.decision_names)[int(losses.argmin())]

    def options(self) -> dict[str, Any]:
        shared = {"models": self.models, "cohort": self.cohort, "choices": self.choices}
        return super().options() | shared | self._own

    def state(self) -> dict[str, Any]:
        return super().state() | {"held": self._held}

    def restore(self, state: State) -> None:
        super().restore(state)
        if state.has("held"):
            self._held = state.count("held", high=len(self.decision_names) - 1)

    def _decide(self, available: Mask | None) -> Floats:
        """Return the distribution of the next cohort's decision."""
        raise NotImplementedError

    def _begun(self, decision: int) -> None:
        """See the decision that a cohort drew."""

    def _expected_losses(self) -> Floats | None:
        """Score each final choice, of which the least is made, or leave that to the base."""
        return None

    def _has_stopped(self) -> bool:
        return not self.played % self.cohort and super()._has_stopped()

    def _playable(self, context: Any, available: Any) -> Mask | None:
        if self.played % self.cohort:  # The rules were asked when the cohort began.
            return self._available(context, available)
        return super()._playable(context, available)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        holds = self.played % self.cohort and (available is None or available[self._held])
        p = self._only(self._held) if holds else self._decide(available)
        choice = self._choose(p, policies=self._class.listed_policies)
        self._held = int(choice.decision)
        if not holds:
            self._begun(self._held)
        return choice

    def _learn(self, choice: Choice, outcome: Any) -> None:
        self._observe(choice.decision, outcome, choice.context)

    def _only(self, decision: int, available: Mask | None = None) -> Floats:
        """Put all of ``p`` on a decision or, if that is unavailable, on the nearest that is."""
        if available is not None and not available[decision]:
            places = np.flatnonzero(available)
            decision = int(places[np.abs(places - decision).argmin()])
        return np.eye(1, len(self.decision_names), decision).ravel()


def rule_options(terms: Terms) -> dict[str, Any]:
    """Return the options that tell a :class:`Design` its terms."""
    given = {"cohort": terms.cohort} if terms.cohort > 1 else {}
    return given | ({} if terms.loss.choices is None else {"choices": list(terms.loss.choices)})


def detours(terms: Terms, gaps: Floats) -> Floats:
    """Bound, for each row of gaps, the regret of opening decisions when none may be skipped.

    A design that wants a closed decision plays the last open one, which happens once for each.
    """
    cost: Floats = gaps[:, : -1 if terms.allowed is no_skipping else 0].sum(axis=1) * terms.cohort
    return cost


def unknown_rule(terms: Terms) -> str | None:
    """Decline a user's own rule, which may forbid whatever a formula counts on."""
    if terms.allowed in (None, no_skipping):
        return None
    return "has no formula for a rule of your own"
