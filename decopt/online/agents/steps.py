"""The program that E2D solves in a round, given its context and its available decisions."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.offset import StepSolver
from decopt.core.arrays import Mask, frozen
from decopt.core.errors import AccuracyError, InputError
from decopt.core.names import Names, as_names
from decopt.core.program import Adjustable, Program
from decopt.core.references import Reference, Weighted, is_member
from decopt.core.results import DecResult
from decopt.online.setting import action_names_of, contexts_of
from decopt.online.state import State


class Round(NamedTuple):
    """A checked context."""

    #: What the choice keeps, and what the estimator predicts at.
    context: Any
    shown: Any
    names: Names
    #: The ``d`` in ``dec ~ d / (4 gamma)``.
    dimension: float
    #: What solves the round's program, and which of its decisions are the round's.
    solver: StepSolver
    columns: slice | None = None


#: Gives a round its gamma and its tau.
Prices: TypeAlias = Callable[[Round], tuple[float, float]]


class Steps:
    """Solves the steps of a class that has no contexts. ``options`` are ``StepSolver``'s."""

    def __init__(self, models: ModelClass, estimator: Any, floor: float, **options: Any) -> None:
        self.models, self.estimator = declared(models), estimator
        self.floor, self.options = floor, options
        solver = StepSolver(models, **options)
        #: A round with no context.
        self.plain = Round(None, None, self.models.decision_names, self.models.dimension, solver)
        #: What the adversary paid for a unit of evidence in the last step.
        self.tau = 0.0
        self._last: DecResult | None = None
        self._adjustable: bool | None = None

    def read(self, context: Any) -> Round:
        """Check a context that is not ``None``."""
        raise InputError(
            f"A context was given, but this {self.models.label} has none. Leave it out, or use a "
            "LinearClass, FiniteClass.contextual or SquareCB."
        )

    def names_at(self, context: Any) -> Names:
        """Name the decisions at a context that is not ``None``."""
        return self.read(context).names

    def learn(self, decision: Any, outcome: Any, context: Any) -> None:
        """Give the estimator an outcome."""
        self.estimator.update(decision, outcome, context)

    def takes_rules(self, reference: Reference) -> bool:
        """Tell whether the class's program takes penalties, available decisions and a floor."""
        if self._adjustable is None:
            program = self.models.program(0.0, reference, self.plain.solver.divergence)
            self._adjustable = isinstance(program, Adjustable)
        return self._adjustable

    def step(
        self, at: Round, available: Mask | None, kept: Mask | None, prices: Prices, round: int
    ) -> DecResult:
        """Solve a round's step, unless it is the last one again, as once the estimate settles."""
        if (reference := self.estimator.predict(at.shown)) is None:
            raise InputError("The estimator's predict() returned None; return a reference.")
        gamma, tau = prices(at)
        last = self._last if at is self.plain and available is None else None
        if (
            last is not None
            and last.reference is reference
            and (last.gamma, self.tau) == (gamma, tau)
            and (isinstance(reference, Weighted) or is_member(reference))  # Others can change.
            and (last.kept is kept or np.array_equal(last.kept, kept))  # type: ignore[arg-type]
            # The certificate allows stale penalties, but they would keep it exploring.
            and (not tau or last.p.item(last.p.argmax()) == 1)
        ):
            return last
        self._last, self.tau = None, tau
        step = self._solve(at, gamma, reference, available, kept)
        if at is self.plain and available is None:
            self._last = step
        return step

    def forget(self) -> None:
        """Drop the warm start."""
        solver = StepSolver(self.plain.solver.models, **self.options)
        self.plain, self._last = self.plain._replace(solver=solver), None

    def state(self) -> dict[str, Any]:
        """Return what a file must hold, as ``Stateful.state`` does."""
        return {}

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""

    def _solve(
        self, at: Round, gamma: float, reference: Reference, available: Mask | None, kept: Any
    ) -> DecResult:
        """Solve a step. A bracket that does not close still holds, so it is returned too."""
        inside = not self.floor or self.takes_rules(reference)
        try:
            step = at.solver.solve(
                gamma,
                reference=reference,
                kept=kept,
                penalties=self.estimator.log_weights * -self.tau if self.tau else None,
                available=available,
                floor=self.floor if inside else 0.0,
            )
        except AccuracyError as error:
            if not isinstance(error.result, DecResult):
                raise
            step = error.result
        if inside:
            return step
        if not at.names:
            raise InputError("floor was given, but this class's policies are too many to list.")
        return _floored(step, step.models.program(gamma, reference, step.divergence), self.floor)


class CellSteps(Steps):
    """At a context of a finite class, the available decisions are that context's actions."""

    def __init__(self, models: FiniteClass, estimator: Any, floor: float, **options: Any) -> None:
        super().__init__(models, estimator, floor, **options)
        self._contexts, self._actions = contexts_of(models), action_names_of(models)
        cells = self._contexts.by_cell
        names = as_names(None, cells.means.shape[1], "cells")
        self._cells = FiniteClass.from_distributions(cells, models.model_names, names)
        self._solver = StepSolver(self._cells, **options)

    def read(self, context: Any) -> Round:
        columns = self._contexts.columns_at(context)
        dimension = min(len(self._actions), len(self._cells.model_names))
        return Round(int(context), None, self._actions, dimension, self._solver, columns)

    def forget(self) -> None:
        super().forget()
        self._solver = StepSolver(self._cells, **self.options)

    def _solve(
        self, at: Round, gamma: float, reference: Reference, available: Mask | None, kept: Any
    ) -> DecResult:
        if at.columns is None:
            return super()._solve(at, gamma, reference, available, kept)
        cells = np.zeros(len(self._cells.decision_names), dtype=bool)
        cells[at.columns] = True if available is None else available
        step = super()._solve(at, gamma, reference, cells, kept)
        return _changed(step, p=frozen(step.p[at.columns].copy()), decisions=at.names)


def _changed(step: DecResult, **fields: Any) -> DecResult:
    """Copy a step with other values, of which the arrays are frozen already."""
    return DecResult.owning(vars(step) | fields)


def _floored(step: DecResult, program: Program, floor: float) -> DecResult:
    """Mix a floor into ``p`` and score that. A floor only raises the DEC, so ``lower`` holds."""
    p = frozen(floor + (1 - floor * len(step.p)) * step.p)
    upper = program.worst_case(p).upper
    return _changed(step, p=p, upper=upper, converged=step.converged and upper <= step.upper)


class ParticleSteps(Steps):
    """The adversary picks among the particles, so a step's bracket is for them alone."""

    def takes_rules(self, reference: Reference) -> bool:
        return True

    def _solve(
        self, at: Round, gamma: float, reference: Reference, available: Mask | None, kept: Any
    ) -> DecResult:
        if self.plain.solver.models is not self.estimator.table:
            solver = StepSolver(self.estimator.table, **self.options)
            self.plain = self.plain._replace(solver=solver)
        return super()._solve(self.plain, gamma, reference, available, kept)
