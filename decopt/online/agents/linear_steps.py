"""E2D's steps on a linear class: a round's own features or graph, and the evidence so far."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from decopt.classes.linear.inputs import read_graph
from decopt.classes.linear.model_class import LinearClass
from decopt.coefficients.offset import StepSolver
from decopt.core.arrays import EPS, Floats, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import is_sparse
from decopt.core.names import Names, listing
from decopt.core.program import Rules
from decopt.core.results import DecResult
from decopt.online.agents.steps import Prices, Round, Steps
from decopt.online.contexts import ContextReader, is_table, rows_of
from decopt.online.state import State

#: The default solves a step afresh once the rounds have grown by this factor.
_GROWTH = 1.125
#: Its bracket may be this wide, times ``1 / gamma``: a few percent of the DEC.
_WIDTH = 0.02


class LinearSteps(Steps):
    """A context gives a linear class the round's own features, or the round's own graph."""

    models: LinearClass

    def read(self, context: Any) -> Round:
        if self.models.graph is not None:
            chances = self._graph(context)
            models = LinearClass.from_graph(chances, decision_names=self.plain.names)
            return self._round(chances, None, models)
        names, context = self.names_at(context), deepcopy(context)
        features = ContextReader().read(context, self.plain.names)
        if not features.new[0] and features.width != (width := self.models.features.shape[1]):
            raise InputError(f"context has {features.width} features; give the class's {width}.")
        table = np.atleast_2d(features.dense())
        models = LinearClass(table, radius=self.models.radius, decision_names=names)
        if len(table) == 1:  # The class's own table shows the estimator that this is no vector.
            self.estimator.predict(None)
        return self._round(context, context, models)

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

    def learn(self, decision: Any, outcome: Any, context: Any) -> None:
        self.estimator.update(decision, outcome, context if self.models.graph is None else None)

    def _round(self, context: Any, shown: Any, models: LinearClass) -> Round:
        solver = StepSolver(models, **self.options)
        return Round(context, shown, models.decision_names, models.dimension, solver)

    def _graph(self, graph: Any) -> Floats:
        """Return a round's chances, with the nodes in the class's order."""
        chances, nodes = read_graph(graph, "weight", False, None)
        names, is_matrix = self.plain.names, isinstance(graph, (np.ndarray, list, tuple))
        if len(nodes) == len(names) and (is_matrix or is_sparse(graph)):
            return chances
        if set(nodes) != set(names):
            raise InputError(
                f"context is a graph on {listing(nodes)}; give one on the class's decisions, "
                f"{listing(names)}."
            )
        order = [nodes.index(name) for name in names]
        return frozen(chances[np.ix_(order, order)])


class InformedSteps(LinearSteps):
    """The adversary may use any theta, and pays ``tau |theta - estimate|^2`` in the data's norm.

    That is the DEC of a class in which every decision also observes the data again, with weight
    ``tau / gamma``. Its ``p`` is played for a while, and scored at each new estimate.
    """

    def __init__(self, models: LinearClass, estimator: Any, floor: float, **options: Any) -> None:
        super().__init__(models, estimator, floor, **options)
        self._warm: Any = None
        #: The step in use, what the adversary adds to each mean under it, and its last round.
        self._p, self._bonuses = np.zeros((2, len(self.plain.names)))
        self._gamma, self._expiry = 0.0, 0

    def step(
        self, at: Round, available: Mask | None, kept: Mask | None, prices: Prices, round: int
    ) -> DecResult:
        means = frozen(self.estimator.predict(at.shown))
        usual = at is self.plain and available is None
        if usual and round < self._expiry:
            return self._scored(means)
        gamma, tau = prices(at)
        models: Any = at.solver.models
        if at.shown is not None:  # The evidence has the estimator's own columns.
            models = LinearClass(self.estimator.feedback.features(at.shown).dense())
        evidence = self.estimator.evidence() * math.sqrt(tau / gamma)
        program = models.informed_program(gamma, means, evidence)
        found = program.under(Rules(None, available, self.floor)).solve(
            solver=self.options["solver"],
            tolerance=self.options["tolerance"] or _WIDTH / gamma,
            warm=self._warm if usual else None,
        )
        self.tau, self._expiry = tau, math.ceil(round * _GROWTH) if usual else 0
        if usual:
            self._p, self._gamma, self._warm = frozen(found.p), gamma, found.warm
        if self._expiry > round + 1:
            self._bonuses = program.variances(found.p) / (4 * gamma)
        ends = {"lower": found.lower, "upper": found.upper, "converged": found.closed}
        fields = {"p": frozen(found.p), "reference": means, "gamma": gamma, "decisions": at.names}
        return DecResult.owning(fields | ends)

    def forget(self) -> None:
        self._warm = None

    def state(self) -> dict[str, Any]:
        step = {"p": self._p, "bonuses": self._bonuses, "gamma": self._gamma, "tau": self.tau}
        return step | {"expiry": self._expiry}

    def restore(self, state: State) -> None:
        self._expiry = state.count("expiry") if state.has("expiry") and not state.growing else 0
        if self._expiry:
            self._p = frozen(state.array("p", like=self._p))
            self._bonuses = state.array("bonuses", like=self._bonuses)
            self._gamma, self.tau = state.number("gamma"), state.number("tau")

    def _scored(self, means: Floats) -> DecResult:
        """Bound the worst case of the ``p`` in use at new means. The DEC is at least 0."""
        gaps = means.item(means.argmax()) - means
        rounding = 2 * (len(gaps) + 4) * EPS
        gains = self._bonuses * (1 + rounding) - gaps * (1 - rounding)
        upper = float(self._p.dot(gaps)) * (1 + rounding) + gains.item(gains.argmax())
        fields = {"p": self._p, "reference": means, "gamma": self._gamma, "upper": upper}
        return DecResult.owning(
            fields | {"lower": 0.0, "converged": True, "decisions": self.plain.names}
        )
