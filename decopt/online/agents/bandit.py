"""What the agents share that pick among actions: a round's own rows, bulk learning and a floor."""

from copy import deepcopy
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions
from decopt.classes.base import DecisionSet
from decopt.core.arrays import Floats, Mask, Seed
from decopt.core.names import Names
from decopt.online.agents.base import Agent
from decopt.online.choice import Choice
from decopt.online.estimators.regression import Regression, storable
from decopt.online.setting import as_floor
from decopt.online.values import Code, Row

_FLAT = {float, int, bool, str, Code}

_RETRY_SHARE = 1 / 5


class BanditAgent(Agent):
    """An agent whose estimator, if it has one, learns from a decision, an outcome and a context."""

    def _names_at(self, context: Any) -> Names:
        if context is None or not isinstance(self.estimator, Regression):
            return self.decision_names
        names = self.estimator.feedback.names_at(context)
        return self.decision_names if names is self.estimator.decision_names else names

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self.estimator.update(decision, outcome, context)

    def _fit(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> None:
        if isinstance(self.estimator, Regression):
            feedback = self.estimator.feedback
            if log := feedback.plain_log(decisions, outcomes, contexts, self.decision_names):
                self.estimator.update_many(*log)
                return
        super()._fit(decisions, outcomes, contexts)


class Baseline(BanditAgent):
    """An agent that finds its ``p`` without a DEC, and mixes the floor in afterwards."""

    def __init__(
        self,
        models: Decisions,
        known: DecisionSet,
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
        if self.floor:
            marks = np.ones(len(p)) if available is None else available
            count = np.count_nonzero(marks)
            p = (1 - count * as_floor(self.floor, int(count))) * p + self.floor * marks
        if context is None:
            return self._choose(p)
        return self._choose(p, self._names_at(context), context=snapshot(context))


def retrying(p: Floats, undertried: Mask | None, available: Mask | None) -> Floats:
    """Give a share of ``p`` to the available decisions that are due more trials."""
    if undertried is None:
        return p
    due = undertried if available is None else undertried & available
    count = np.count_nonzero(due)
    return (1 - _RETRY_SHARE) * p + _RETRY_SHARE / count * due if count else p


def snapshot(context: Any) -> Any:
    """Copy a context, as the caller may reuse it before the outcome comes."""
    is_numeric = type(context) is np.ndarray and context.dtype.char == "d"
    if type(context) in (dict, Row) and {*map(type, context.values())} <= _FLAT:
        return type(context)(context)
    return context.copy() if is_numeric else deepcopy(context)
