"""The program that E2D solves in a round: a class at its context, around a belief."""

import math
from copy import deepcopy
from typing import Any, NamedTuple, cast

import numpy as np

from decopt.classes.base import AtContext, ModelClass
from decopt.classes.linear.model_class import LinearClass
from decopt.coefficients.offset import under
from decopt.core.arrays import EPS, Floats, Ints, Mask, frozen, packed
from decopt.core.display import interval
from decopt.core.errors import InputError, warn
from decopt.core.inputs import as_choice, as_tolerance
from decopt.core.names import Names
from decopt.core.program import Adjustable, Rules, Solvable, is_closed
from decopt.core.references import Reference, snapshot
from decopt.numerics.backends import SOLVERS
from decopt.numerics.weighing import price
from decopt.online.contexts import ContextReader, is_table, rows_of
from decopt.online.estimators.base import Belief, EstimatorBase
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.state import State

#: An informed step is solved afresh once the rounds have grown by this factor.
_GROWTH = 1.125
#: Its bracket may be this wide, times ``1 / gamma``: a few percent of the DEC.
_WIDTH = 0.02


class SolvedStep(NamedTuple):
    """A round's ``p``, its bracket, and the program that these are for."""

    p: Floats
    lower: float
    upper: float
    closed: bool
    gamma: float
    #: What the adversary paid for a unit of evidence.
    tau: float
    reference: Reference
    kept: Mask | None = None
    penalties: Floats | None = None
    #: The decisions that ``p`` weighs, where the program generated them.
    decisions: Names | None = None
    policies: Ints | None = None


class Stepper:
    """Solves one step after another, each from the last answer. It trusts what it is given."""

    def __init__(self, divergence: str, solver: str, tolerance: float | None, floor: float) -> None:
        self.divergence, self.floor = divergence, floor
        self.solver, self.tolerance = as_choice(solver, "solver", SOLVERS), as_tolerance(tolerance)
        #: The class of the last step, and where its solver stopped.
        self.warm: tuple[ModelClass | None, Any] = None, None

    def solve(
        self, at: AtContext, belief: Belief, available: Mask | None, gamma: float, tau: float
    ) -> SolvedStep:
        """Solve a step. A bracket that does not close still holds, so it is returned too."""
        reference, kept, log_weights, sample = belief
        models, floor, penalties = at.models if sample is None else sample, self.floor, None
        if kept is not None and models.can_mask:
            program = models.program(gamma, reference, self.divergence, kept=kept)
        else:
            program, kept = models.program(gamma, reference, self.divergence), None
        if tau and log_weights is not None:
            price(log_weights, tau, penalties := np.empty(len(log_weights)))
            frozen(penalties)
        if at.columns is not None:
            cells = np.zeros(len(models.decision_names), dtype=bool)
            cells[at.columns] = True if available is None else available
            available = None if cells.all() else frozen(cells)
        # A program that takes no rules has the floor mixed in afterwards.
        mixed_in = floor and not isinstance(program, Adjustable)
        ruled: Solvable = program
        if penalties is not None or available is not None or (floor and not mixed_in):
            rules = packed(Rules, (penalties, available, 0.0 if mixed_in else floor))
            ruled = under(rules, program, models)
        found = ruled.solve(
            solver=self.solver,
            tolerance=self.tolerance,
            warm=self.warm[1] if self.warm[0] is models else None,
        )
        (lower, _, _), (upper, p, _), width, searched, _, warm, details = found
        self.warm, closed = (models, warm), is_closed(lower, upper, width)
        if searched and not closed and details.get("proved", True):
            warn(
                f"The bracket {interval(lower, upper)} holds the value, but did not close to "
                f"{width:.3g}. Give the class a longer time_limit, or make it smaller."
            )
        if mixed_in:  # A floor only raises the DEC, so the lower end holds.
            if not at.names:
                raise InputError("floor was given, but this class's policies are too many to list.")
            p = floor + (1 - floor * len(p)) * p
            least, upper = upper, program.worst_case(frozen(p)).upper
            closed = closed and upper <= least
        return packed(SolvedStep, (
            p if at.columns is None else p[at.columns].copy(),
            lower, upper, closed, gamma, tau, snapshot(reference), kept, penalties,
            details.get("decisions"), details.get("policies"),
        ))  # fmt: skip


class InformedStepper:
    """On a linear class, the adversary pays ``tau |theta - estimate|^2`` in the data's norm.

    That is the DEC over all theta of a class in which every decision also observes the data again,
    with weight ``tau / gamma``. Its ``p`` is played for a while, and scored at each new estimate.
    """

    def __init__(self, stepper: Stepper, estimator: LeastSquares, decisions: int) -> None:
        self._stepper, self._estimator = stepper, estimator
        #: The step in use, what the adversary adds to each mean under it, and when it runs out.
        self._p, self._bonuses = np.zeros((2, decisions))
        self._gamma, self._tau, self.expiry = 0.0, 0.0, 0

    def solve(
        self,
        at: AtContext,
        means: Floats,
        available: Mask | None,
        gamma: float,
        tau: float,
        round: int,
    ) -> SolvedStep:
        """Solve a step, and keep it if the round is a usual one."""
        stepper, models = self._stepper, cast(LinearClass, at.models)
        usual = at.context is None and available is None
        if at.shown is not None:  # The evidence has the estimator's own columns.
            models = LinearClass(self._estimator.feedback.features(at.shown).dense())
        evidence = self._estimator.evidence() * math.sqrt(tau / gamma)
        program = models.informed_program(gamma, frozen(means), evidence)
        found = program.under(Rules(None, available, stepper.floor)).solve(
            solver=stepper.solver,
            tolerance=stepper.tolerance or _WIDTH / gamma,
            warm=stepper.warm[1] if usual else None,
        )
        self._tau, self.expiry = tau, math.ceil(round * _GROWTH) if usual else 0
        if usual:
            self._p, self._gamma, stepper.warm = frozen(found.p), gamma, (models, found.warm)
        if self.expiry > round + 1:
            self._bonuses = program.variances(found.p) / (4 * gamma)
        return SolvedStep(found.p, found.lower, found.upper, found.closed, gamma, tau, means)

    def scored(self, means: Floats) -> SolvedStep:
        """Bound the worst case of the ``p`` in use at new means. The DEC is at least 0."""
        gaps = means.item(means.argmax()) - means
        rounding = 2 * (len(gaps) + 4) * EPS
        gains = self._bonuses * (1 + rounding) - gaps * (1 - rounding)
        upper = float(self._p.dot(gaps)) * (1 + rounding) + gains.item(gains.argmax())
        return SolvedStep(self._p, 0.0, upper, True, self._gamma, self._tau, frozen(means))

    def state(self) -> dict[str, Any]:
        """Return the step in use, as ``Stateful.state`` does."""
        step = {"p": self._p, "bonuses": self._bonuses, "gamma": self._gamma, "tau": self._tau}
        return step | {"expiry": self.expiry}

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        self.expiry = state.count("expiry") if state.has("expiry") and not state.growing else 0
        if self.expiry:
            self._p = frozen(state.array("p", like=self._p))
            self._bonuses = state.array("bonuses", like=self._bonuses)
            self._gamma, self._tau = state.number("gamma"), state.number("tau")


def names_at(models: ModelClass, context: Any) -> Names:
    """Name the decisions at a context that is not ``None``."""
    if not models.is_linear:
        return models.at_context(context).names
    if models.feedback.graph is not None:
        return models.decision_names
    if models.feedback.observations is not None:
        raise InputError("A context was given, but a class with observations takes none.")
    if not is_table(context):
        raise InputError(
            f"context is {context!r:.60}; give a table with a row of features for each of the "
            "round's decisions. For one vector of features, use SquareCB."
        )
    return rows_of(context, models.decision_names)[1]


def class_at(models: ModelClass, context: Any, estimator: EstimatorBase) -> AtContext:
    """Give a class at a context. A table of features, in any form, is read into an array first."""
    features, graph, _ = models.feedback
    if not models.is_linear or features is None or graph is not None:
        return models.at_context(context)
    names, context = names_at(models, context), deepcopy(context)
    read = ContextReader().read(context, models.decision_names)
    if not read.new[0] and read.width != (width := features.shape[1]):
        raise InputError(f"context has {read.width} features; give the class's {width}.")
    at = models.at_context(np.atleast_2d(read.dense()))
    if len(names) == 1:  # The class's own table shows the estimator that this is no vector.
        estimator.predict(None)
    return at._replace(names=names, context=context, shown=context)
