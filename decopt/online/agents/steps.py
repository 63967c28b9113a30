"""The program that E2D solves in a round, given its context and its available decisions."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Mask, frozen
from decopt.coefficients.offset import StepSolver
from decopt.errors import AccuracyError, InputError
from decopt.models.adapter import declared
from decopt.models.continuous.graphs import read_graph
from decopt.models.continuous.linear import LinearClass
from decopt.models.finite.model_class import FiniteClass
from decopt.models.protocol import ModelClass
from decopt.names import Names, as_names, listing
from decopt.online.contexts import ContextReader, is_table, rows_of
from decopt.online.setting import action_names_of, contexts_of
from decopt.programs.bracket import is_closed
from decopt.programs.protocol import Adjustable
from decopt.references import Reference
from decopt.results import DecResult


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


class Steps:
    """Solves the steps of a class that has no contexts."""

    def __init__(self, models: ModelClass, floor: float, **options: Any) -> None:
        self.models, self.floor, self.options = declared(models), floor, options
        solver = StepSolver(models, **options)
        #: A round with no context.
        self.plain = Round(None, None, self.models.decision_names, self.models.dimension, solver)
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

    def taught(self, context: Any) -> Any:
        """Return the context that the estimator learns at."""
        return context

    def takes_rules(self, reference: Reference) -> bool:
        """Tell whether the class's program takes penalties, available decisions and a floor."""
        if self._adjustable is None:
            program = self.models.program(0.0, reference, self.plain.solver.divergence)
            self._adjustable = isinstance(program, Adjustable)
        return self._adjustable

    def solve(
        self,
        at: Round,
        gamma: float,
        reference: Reference,
        available: Mask | None,
        kept: Mask | None = None,
        penalties: Floats | None = None,
    ) -> DecResult:
        """Solve a step. A bracket that does not close still holds, so it is returned too."""
        inside = not self.floor or self.takes_rules(reference)
        try:
            step = at.solver.solve(
                gamma,
                reference=reference,
                kept=kept,
                penalties=penalties,
                available=available,
                floor=self.floor if inside else 0.0,
            )
        except AccuracyError as error:
            if not isinstance(error.result, DecResult):
                raise
            step = error.result
        return step if inside else _floored(step, self.floor)


class CellSteps(Steps):
    """At a context of a finite class, the available decisions are that context's actions."""

    def __init__(self, models: FiniteClass, floor: float, **options: Any) -> None:
        super().__init__(models, floor, **options)
        self._contexts, self._actions = contexts_of(models), action_names_of(models)
        cells = self._contexts.by_cell
        names = as_names(None, cells.means.shape[1], "cells")
        self._cells = FiniteClass.from_distributions(cells, models.model_names, names)
        self._solver = StepSolver(self._cells, **options)

    def read(self, context: Any) -> Round:
        columns = self._contexts.columns_at(context)
        dimension = min(len(self._actions), len(self._cells.model_names))
        return Round(int(context), None, self._actions, dimension, self._solver, columns)

    def solve(
        self,
        at: Round,
        gamma: float,
        reference: Reference,
        available: Mask | None,
        kept: Mask | None = None,
        penalties: Floats | None = None,
    ) -> DecResult:
        if at.columns is None:
            return super().solve(at, gamma, reference, available, kept, penalties)
        cells = np.zeros(len(self._cells.decision_names), dtype=bool)
        cells[at.columns] = True if available is None else available
        step = super().solve(at, gamma, reference, cells, kept, penalties)
        return changed(step, p=frozen(step.p[at.columns].copy()), decisions=at.names)


class LinearSteps(Steps):
    """A context gives a linear class the round's own features, or the round's own graph."""

    models: LinearClass

    def read(self, context: Any) -> Round:
        if self.models.graph is not None:
            chances = self._graph(context)
            models = LinearClass.from_graph(chances, decision_names=self.plain.names)
            return self._round(chances, None, models)
        names = self.names_at(context)
        table = np.atleast_2d(ContextReader().read(context, self.plain.names).dense())
        context = deepcopy(context)
        return self._round(context, context, LinearClass(table, decision_names=names))

    def names_at(self, context: Any) -> Names:
        if self.models.graph is not None:
            return self.plain.names
        if self.models.feedback.observations is not None:
            raise InputError("A context was given, but a class with observations takes none.")
        if not is_table(context):
            raise InputError(
                f"context is {context!r:.60}; give a table with a row of features for each of the "
                "round's decisions. For one vector of features, use SquareCB."
            )
        return rows_of(context, self.plain.names)[1]

    def taught(self, context: Any) -> Any:
        return context if self.models.graph is None else None

    def solve(
        self,
        at: Round,
        gamma: float,
        reference: Reference,
        available: Mask | None,
        kept: Mask | None = None,
        penalties: Floats | None = None,
    ) -> DecResult:
        if available is None or self.takes_rules(reference):
            return super().solve(at, gamma, reference, available, kept, penalties)
        whole: Any = at.solver.models
        means = whole.means_of(reference)
        part = self._round(None, None, _among(whole, available))
        step = super().solve(part, gamma, means[available], None, kept, penalties)
        p = np.zeros(len(available))
        p[available] = step.p
        return changed(step, p=frozen(p), decisions=at.names, reference=means)

    def takes_rules(self, reference: Reference) -> bool:
        return super().takes_rules(np.zeros(len(self.plain.names)))

    def _round(self, context: Any, shown: Any, models: LinearClass) -> Round:
        solver = StepSolver(models, **self.options)
        return Round(context, shown, models.decision_names, models.dimension, solver)

    def _graph(self, graph: Any) -> Floats:
        """Return a round's chances, with the nodes in the class's order."""
        chances, nodes = read_graph(graph, "weight", False, None)
        names = self.plain.names
        if len(nodes) == len(names) and isinstance(graph, (np.ndarray, list, tuple)):
            return chances
        if set(nodes) != set(names):
            raise InputError(
                f"context is a graph on {listing(nodes)}; give one on the class's decisions, "
                f"{listing(names)}."
            )
        order = [nodes.index(name) for name in names]
        return frozen(chances[np.ix_(order, order)])


def steps_for(models: ModelClass, floor: float, **options: Any) -> Steps:
    """Return what solves a class's steps. The options are those of ``StepSolver``."""
    if isinstance(models, FiniteClass) and models.contexts is not None:
        return CellSteps(models, floor, **options)
    return (LinearSteps if isinstance(models, LinearClass) else Steps)(models, floor, **options)


def changed(step: DecResult, **fields: Any) -> DecResult:
    """Copy a step with other values, of which the arrays are frozen already."""
    return DecResult.owning(vars(step) | fields)


def _floored(step: DecResult, floor: float) -> DecResult:
    """Mix the floor into ``p`` and score that. A floor only raises the DEC, so ``lower`` holds."""
    if not step.models.decision_names:
        raise InputError("floor was given, but this class's policies are too many to list.")
    p = frozen(floor + (1 - floor * len(step.p)) * step.p)
    upper = step.models.program(step.gamma, step.reference, step.divergence).worst_case(p).upper
    return changed(step, p=p, upper=upper, converged=is_closed(step.lower, upper, 1e-6 * upper))


def _among(models: LinearClass, available: Mask) -> LinearClass:
    """Keep some decisions of a linear class."""
    if models.graph is not None:
        return LinearClass.from_graph(models.graph[np.ix_(available, available)])
    read = models.feedback.observations
    observations = None if read is None else [read[at] for at in np.flatnonzero(available).tolist()]
    return LinearClass(models.features[available], observations=observations)
