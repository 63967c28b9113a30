"""The offset DEC: once, or round after round."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, Mask, frozen
from decopt.coefficients.worst_member import worst_member
from decopt.errors import InputError
from decopt.inputs import as_choice, as_number, as_shaped, as_tolerance
from decopt.models.adapter import declared, divergence_of
from decopt.models.finite.model_class import FiniteClass
from decopt.models.finite.steps import COVERED, WarmSteps
from decopt.models.protocol import Finite, ModelClass
from decopt.programs import Program, Solution
from decopt.programs.protocol import SOLVERS
from decopt.references import Reference, snapshot
from decopt.results import DecResult, report_open

_MORE_TIME = "Give the class a longer time_limit, or list its policies."
_USE_AUTO = ', or use solver="auto".'


def dec(
    models: ModelClass,
    gamma: float,
    *,
    reference: Reference = None,
    divergence: str | None = None,
    solver: str = "auto",
    tolerance: float | None = None,
) -> DecResult:
    """Compute the offset DEC, ``min_p max_M E_p[gap_M(a) - gamma D(M(a), reference(a))]``.

    Parameters
    ----------
    models
        The model class.
    gamma
        The price of information. Zero is valid for a finite class.
    reference
        A member's position or name, the mean of each decision, a ``Mixture`` or a
        ``Randomized``. ``None`` takes the worst member of a finite class.
    divergence
        ``"squared"``, ``"hellinger"`` (in [0, 2], with no half) or ``"kl"`` (of the model from
        the reference). ``None`` is Hellinger where the class has distributions.
    solver
        ``"auto"``, or ``"highs"``, ``"clarabel"``, ``"scs"`` or ``"ecos"`` for a second opinion.
    tolerance
        The widest bracket to accept. ``None`` is the solver's own promise.

    Raises
    ------
    AccuracyError
        If the bracket does not close. It carries the best result.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> round(dec(needles, 4.0, reference=[0.5, 0.5]).value, 9)
    0.03
    """
    step_solver = StepSolver(models, divergence=divergence, solver=solver, tolerance=tolerance)
    return step_solver.solve(gamma, reference=reference)


def dec_program(
    models: ModelClass, gamma: float, *, reference: Reference, divergence: str | None = None
) -> Program:
    """Compile the program that :func:`dec` solves, to inspect it or to state it in cvxpy.

    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> problem = dec_program(needles, 4.0, reference=[0.5, 0.5]).to_cvxpy()
    >>> round(float(problem.solve(solver="CLARABEL")), 6)
    0.03
    """
    divergence = divergence_of(models, divergence)
    if reference is None:
        raise InputError("reference is None, but a program is for one reference. Give one.")
    return models.program(as_number(gamma, "gamma"), reference, divergence)


class StepSolver:
    """Solves one class's DEC again and again, each time from the last answer.

    The options are those of :func:`dec`. A solver keeps state, so give each thread its own.

    >>> from decopt import FiniteClass, Mixture
    >>> step_solver = StepSolver(FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]]))
    >>> step_solver.solve(10.0, reference=Mixture([0.5, 0.5])).p.round(6)
    array([0.5, 0.5])
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        divergence: str | None = None,
        solver: str = "auto",
        tolerance: float | None = None,
    ) -> None:
        self.models = models
        self._declared = declared(models)
        self.divergence = divergence_of(self._declared, divergence)
        self.solver = as_choice(solver, "solver", SOLVERS)
        self.tolerance = as_tolerance(tolerance)
        self._warm: Any = None

    def solve(
        self, gamma: float, *, reference: Reference, active: ArrayLike | None = None
    ) -> DecResult:
        """Compute the DEC, as :func:`dec` does.

        ``active`` has one boolean for each member, and the adversary may use only those marked.
        The reference is still given in terms of the whole class.
        """
        gamma = as_number(gamma, "gamma")
        steps = self._warm is not None and active is None and self._steps
        if steps and (step := steps.solve(gamma, reference, self._warm)):
            self._warm = step[1].warm
            return self._result(gamma, step[0], step[1], None, None)
        mask = None if active is None else self._mask(active)
        if reference is None:
            member, solution, responses = worst_member(
                self._declared, gamma, self.divergence, mask, self.solver, self.tolerance
            )
            return self._result(gamma, member, solution, mask, responses)
        if mask is not None and isinstance(self._declared, Finite):
            program = self._declared.program(gamma, reference, self.divergence, active=mask)
        else:
            program = self._declared.program(gamma, reference, self.divergence)
        solution = program.solve(solver=self.solver, tolerance=self.tolerance, warm=self._warm)
        self._warm = solution.warm
        return self._result(gamma, snapshot(reference), solution, mask, None)

    @cached_property
    def _steps(self) -> Any:
        """The class's own short way through a warm step, if it has one for these options."""
        models, usual = self._declared, self.solver == "auto" and self.tolerance is None
        if usual and isinstance(models, FiniteClass):
            covered = (models.distributions.kind, self.divergence) in COVERED
            return covered and WarmSteps(models, self.divergence)
        return None

    def _mask(self, active: ArrayLike) -> Mask:
        models = self._declared
        if not (isinstance(models, Finite) and models.can_mask):
            raise InputError(f"active masks members, and a {models.label} cannot. Leave it out.")
        members = len(models.model_names)
        mask = as_shaped(active, "active", ("models",))
        if mask.dtype != bool or len(mask) != members:
            raise InputError(
                f"active has {len(mask)} entries of type {mask.dtype}; give True or False for "
                f"each of the {members} models."
            )
        if not mask.any():
            raise InputError("active is False for every model; keep at least one.")
        return frozen(np.array(mask))

    def _result(
        self,
        gamma: float,
        reference: Reference,
        solution: Solution,
        active: Mask | None,
        responses: Floats | None,
    ) -> DecResult:
        lower, upper, p, prior, _, _, witness, decisions, policies, searched, notes = solution
        result = DecResult.owning(
            {
                "value": upper,
                "lower": lower,
                "upper": upper,
                "converged": solution.closed,
                "searched": searched,
                "notes": notes,
                "p": frozen(p),
                "prior": frozen(prior),
                "decisions": decisions or self.models.decision_names,
                "gamma": gamma,
                "divergence": self.divergence,
                "reference": reference,
                "models": self.models,
                "model_names": self._declared.member_names,
                "witness": None if witness is None else frozen(witness.copy()),
                "policies": None if policies is None else frozen(policies.view()),
            }
        )
        if active is not None or responses is not None:
            result = replace(result, active=active, responses=responses)
        if not result.converged:
            remedy = "Give a wider tolerance" + ("." if self.solver == "auto" else _USE_AUTO)
            report_open(result, solution.tolerance, _MORE_TIME if searched else remedy)
        return result
