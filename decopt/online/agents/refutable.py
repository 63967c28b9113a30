"""The base of the agents that test their class against the outcomes."""

from collections.abc import Iterable
from typing import Any

from decopt.classes.adapter import decision_set
from decopt.core.display import Rows
from decopt.core.errors import warn
from decopt.online.agents.base import Agent
from decopt.online.estimators.misfit import Misfit
from decopt.online.estimators.misfit_kinds import misfit_of
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.regression import LinearRegression, Regression
from decopt.online.estimators.weights import ExponentialWeights
from decopt.online.state import State

#: The test is run each time that the outcomes have grown by this factor, and whenever it is asked.
_GROWTH = 1.5


class Refutable(Agent):
    """An agent that relies on a class, and so tests whether any of its models fits."""

    #: Whether a refutation is also told as a warning, once.
    warns = True
    _misfit: Misfit | None = None
    _told = False

    @property
    def refuted(self) -> bool:
        """Whether the outcomes so far fit no model of the class. No certificate then has a bound.

        Where the noise or its scale is known, a right class is ever refuted with a chance of at
        most 0.001.
        """
        return self._refutation() is not None

    def state(self) -> dict[str, Any]:
        return super().state() | {"fit": None if self._misfit is None else self._misfit.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        if self._misfit is None:
            return
        if state.has("fit"):
            self._misfit.restore(state.part("fit"))
        for part in filter(state.has, ("estimator", "steps")):
            if state.part(part).has("misfit") and not self._misfit.rounds:
                self._misfit.migrate(state.part(part).part("misfit"))
        self._told = self._misfit.reason is not None

    def _watch(self, models: Any, changing: bool = False) -> None:
        """Start to test a class, or with none the estimator's. Under a discount the truth moves."""
        known, estimator, sigma = decision_set(models), self.estimator, None
        forgetful = ExponentialWeights, ParticleFilter, LinearRegression
        if isinstance(estimator, forgetful) and estimator.discount < 1:
            return
        if isinstance(estimator, ExponentialWeights):
            known = known if known.has_models else decision_set(estimator.models)
            sigma = estimator.options()["sigma"] if estimator.loss == "square" else None
        elif isinstance(estimator, (ParticleFilter, Regression)):
            sigma = estimator.options()["sigma"]
        self._misfit = misfit_of(known, None if isinstance(sigma, str) else sigma, changing)

    def _learned(self, rounds: Iterable[tuple[Any, Any, Any]]) -> None:
        if (misfit := self._misfit) is None:
            return
        for decision, outcome, context in rounds:
            misfit.add(decision, outcome, context)
        if misfit.rounds >= misfit.due:
            misfit.due = int(_GROWTH * misfit.rounds)
            if (reason := self._refutation()) and self.warns and not self._told:
                self._told = True
                warn(
                    f"{reason} No certificate holds. Widen the class or, if the rewards drift, "
                    "give a discount."
                )

    def _refutation(self) -> str | None:
        """Say why the class is refuted, if it is."""
        reason = None if self._misfit is None else self._misfit.look()
        return reason and f"The outcomes fit no model of the class. {reason}"

    def _rows(self) -> Rows:
        reason = self._refutation()
        return [*super()._rows(), *([("refuted", reason)] if reason else [])]
