"""The offset DEC: once, or round after round."""

import math
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.adapter import declared, divergence_of, finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.coefficients.final_choice import FinalChoice, PacDecResult
from decopt.core.arrays import EPS, Floats, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import (
    MAX_MAGNITUDE,
    as_choice,
    as_number,
    as_shaped,
    as_tolerance,
    refuse_where,
)
from decopt.core.names import Names, Position
from decopt.core.program import Adjustable, Program, Rules, Solution, Solvable, is_closed
from decopt.core.references import ReferenceLike, snapshot
from decopt.core.results import DecResult, report_open
from decopt.numerics.backends import SOLVERS

#: The most members of which the worst is sought. The work grows as members^2 x decisions.
MAX_MEMBERS = 50_000
_MORE_TIME = "Give the class a longer time_limit, or make it smaller."
_USE_AUTO = ', or use solver="auto".'


def _members(models: ModelClass, argument: str) -> Names:
    """Return the members' names, for an argument that has one entry for each."""
    if not (models.is_finite and (models.can_mask or argument == "penalties")):
        verb = "prices" if argument == "penalties" else "masks"
        raise InputError(f"{argument} {verb} members, and a {models.label} cannot. Leave it out.")
    return models.model_names


def as_mask(values: Any, argument: str, what: str, count: int) -> Mask:
    """Copy one boolean for each of ``count`` items, of which one at least is true."""
    mask = as_shaped(values, argument, (f"{what}s",))
    if mask.dtype != bool or len(mask) != count:
        raise InputError(
            f"{argument} has {len(mask)} entries of type {mask.dtype}; give True or False for "
            f"each of the {count} {what}s."
        )
    if not mask.any():
        raise InputError(f"{argument} is False for every {what}; keep at least one.")
    return frozen(np.array(mask))


def as_rules(
    models: ModelClass, kept: Mask | None, penalties: Any, available: Any, floor: Any
) -> tuple[Rules | None, Mask | None]:
    """Return the rules, unless they change nothing, and the members that may still be used."""
    count = len(models.decision_names)
    if penalties is not None:
        penalties, kept = _penalties(models, penalties, kept)
    if available is not None:
        available = as_mask(available, "available", "decision", total := count)
        if (count := int(np.count_nonzero(available))) == total:
            available = None
    if (floor := as_number(floor, "floor")) * count > 1 + EPS:
        raise InputError(
            f"floor is {floor:g}, which adds up to more than 1 over {count:,} decisions. Give at "
            f"most 1/{count}."
        )
    changes = penalties is not None or available is not None or floor
    return Rules(penalties, available, floor) if changes else None, kept


def under(rules: Rules, program: Solvable, models: ModelClass) -> Solvable:
    """Put a class's program under the rules, or say that it takes none."""
    if isinstance(program, Adjustable):
        return program.under(rules)
    given = "penalties" if rules.penalties is not None else "floor" if rules.floor else "available"
    raise InputError(
        f"{given} was given, but the program of this {models.label} cannot take it. Leave it out, "
        "or list the models and the decisions in a finite class."
    )


def _penalties(models: ModelClass, given: Any, kept: Mask | None) -> tuple[Floats, Mask | None]:
    """Check the penalties, and turn the infinite ones into a mask."""
    names = _members(models, "penalties")
    array = given if type(given) is np.ndarray else as_shaped(given, "penalties", ("models",))
    if array.shape != (len(names),) or array.dtype.kind not in "fiu":
        raise InputError(
            f"penalties has shape {array.shape} and type {array.dtype}; give a number for each of "
            f"the {len(names)} models."
        )
    penalties = array.astype(float)
    least, most = penalties.item(penalties.argmin()), penalties.item(penalties.argmax())
    if not 0 <= least <= most <= MAX_MAGNITUDE:
        finite = penalties < math.inf
        valid = (penalties >= 0) & ((penalties <= MAX_MAGNITUDE) | ~finite)
        remedy = f"a penalty is from 0 to {MAX_MAGNITUDE:g}, or infinite."
        refuse_where(~valid, penalties, "penalties", remedy, [("model", names)])
        if not finite.all():
            _members(models, "kept")
            kept = frozen(finite if kept is None else finite & kept)
            if not kept.any():
                raise InputError("penalties leaves no model; make one at least finite.")
            penalties[~finite] = 0.0
    return frozen(penalties), kept


def _owned(detail: Any) -> Any:
    """Copy and freeze the arrays of a program's detail, which the program may use again."""
    if isinstance(detail, dict):
        return {name: _owned(each) for name, each in detail.items()}
    return frozen(detail.copy()) if isinstance(detail, np.ndarray) else detail


@overload
def dec(
    models: ModelClass, gamma: float, *, reference: ReferenceLike = None,
    divergence: str | None = None, solver: str = "auto", tolerance: float | None = None,
    context: Any = None, kind: Literal["regret"] = "regret",
) -> DecResult: ...  # fmt: skip
@overload
def dec(
    models: ModelClass, gamma: float, *, reference: ReferenceLike = None,
    divergence: str | None = None, solver: str = "auto", tolerance: float | None = None,
    context: Any = None, kind: Literal["pac"], losses: Any = None, epsilon: float | None = None,
) -> PacDecResult: ...  # fmt: skip
def dec(
    models: ModelClass,
    gamma: float,
    *,
    reference: ReferenceLike = None,
    divergence: str | None = None,
    solver: str = "auto",
    tolerance: float | None = None,
    context: Any = None,
    kind: str = "regret",
    losses: Any = None,
    epsilon: float | None = None,
) -> DecResult | PacDecResult:
    """Compute the offset DEC, ``min_p max_M E_p[gap_M(a) - gamma D(M(a), reference(a))]``.

    Parameters
    ----------
    models
        The model class.
    gamma
        The price of information. Zero is valid for a finite class.
    reference
        A member's position or name, the mean of each decision, a ``Mixture`` or a
        ``Randomized``. ``None`` takes the worst member of a finite class, and searches for it in
        a parametric class or a partial-monitoring game, whose ``at`` gives a member. The bracket
        then holds the supremum over members, seldom closes, and ``value`` is its lower end.
    divergence
        ``"squared"``, ``"hellinger"`` (in [0, 2], with no half) or ``"kl"`` (of the model from
        the reference). ``None`` is Hellinger where the class has distributions.
    solver
        ``"auto"``, or ``"highs"``, ``"clarabel"``, ``"scs"`` or ``"ecos"`` for a second opinion.
    tolerance
        The widest bracket to accept. ``None`` is the solver's own promise.
    context
        For a class that takes one, the context at which to compute the DEC.
    kind
        ``"pac"`` gives the PAC DEC of a class with finitely many members,
        ``min_{p,q} max_M E_p[loss_M] - gamma E_q[D]``, as a :class:`PacDecResult`.
    losses, epsilon
        What its final choice costs: ``"simple"`` (the gap, and the default), ``"error"`` (1 if the
        gap is over ``epsilon``, by default 0), or a (models, choices) table.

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
    models = models if context is None else declared(models).given(context)
    step_solver = StepSolver(models, divergence=divergence, solver=solver, tolerance=tolerance)
    if as_choice(kind, "kind", ("regret", "pac")) == "pac":
        final = FinalChoice(finite_table(models, "The PAC DEC"), losses, epsilon)
        return _pac(final, as_number(gamma, "gamma"), reference_of(models, reference), step_solver)
    if losses is not None or epsilon is not None:
        raise InputError('losses and epsilon are for a final choice. Give kind="pac" too.')
    return step_solver.solve(gamma, reference=reference)


def _pac(
    final: FinalChoice, gamma: float, reference: ReferenceLike, options: "StepSolver"
) -> PacDecResult:
    divergence, solver, tolerance = options.divergence, options.solver, options.tolerance
    if reference is None:
        reference, found, rest = worst_member(final, gamma, divergence, None, solver, tolerance)
    else:
        program, rest = final.program(gamma, reference, divergence), None
        found, reference = program.solve(solver=solver, tolerance=tolerance), snapshot(reference)
    result = final.result(found, rest, gamma=gamma, reference=reference, divergence=divergence)
    if not result.converged:
        report_open(result, found.tolerance, "Give a wider tolerance.")
    return result


def dec_program(
    models: ModelClass, gamma: float, *, reference: ReferenceLike, divergence: str | None = None
) -> Program:
    """Compile the program that :func:`dec` solves, to inspect it or to state it in cvxpy.

    The arguments are those of :func:`dec`, but a reference is needed.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> problem = dec_program(needles, 4.0, reference=[0.5, 0.5]).to_cvxpy()
    >>> round(float(problem.solve(solver="CLARABEL")), 6)
    0.03
    """
    reference = reference_of(models, reference)
    divergence = divergence_of(models, divergence)
    if reference is None:
        raise InputError("reference is None, but a program is for one reference. Give one.")
    return models.program(as_number(gamma, "gamma"), reference, divergence)


class StepSolver:
    """Solves one class's DEC again and again, each time from the last answer.

    The arguments are those of :func:`dec`. A solver keeps state, so give each thread its own.

    Examples
    --------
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
        self,
        gamma: float,
        *,
        reference: ReferenceLike,
        kept: ArrayLike | None = None,
        penalties: ArrayLike | None = None,
        available: ArrayLike | None = None,
        floor: float = 0.0,
    ) -> DecResult:
        """Compute ``min_p max_M E_p[gap_M(a) - gamma D(M(a), reference(a))] - penalties[M]``.

        Parameters
        ----------
        gamma, reference
            As in :func:`dec`. The reference is given in terms of the whole class.
        kept : (models,)
            One boolean for each member. The adversary may use only those marked.
        penalties : (models,)
            What the adversary pays to use each member, at least 0. Infinity leaves a member out.
        available : (decisions,)
            One boolean for each decision. ``p`` weighs only those marked, and each model's gaps
            are taken from its best among them.
        floor
            The least chance of each available decision.
        """
        gamma, models = as_number(gamma, "gamma"), self._declared
        mask = (
            None if kept is None else as_mask(kept, "kept", "model", len(_members(models, "kept")))
        )
        rules = None
        if penalties is not None or available is not None or floor != 0:
            rules, mask = as_rules(models, mask, penalties, available, floor)
        if reference is None:
            if rules is not None:
                raise InputError(
                    "reference is None, but penalties, available and floor are for one reference. "
                    "Give one."
                )
            if mask is None and (hard := models.hard_reference(gamma, self.divergence)) is not None:
                return self._hardest(gamma, hard)
            member, solution, responses = worst_member(
                models, gamma, self.divergence, mask, self.solver, self.tolerance
            )
            return self._result(gamma, member, solution, {"kept": mask, "responses": responses})
        if type(reference) is not np.ndarray or models.joins_references:
            reference = reference_of(models, reference)
        extras: dict[str, Any] = {}
        program: Solvable
        if mask is not None:
            program = models.program(gamma, reference, self.divergence, kept=mask)
            extras["kept"] = mask
        else:
            program = models.program(gamma, reference, self.divergence)
        if rules is not None:
            program = under(rules, program, models)
            extras["penalties"], extras["available"], extras["floor"] = rules
        solution = program.solve(solver=self.solver, tolerance=self.tolerance, warm=self._warm)
        self._warm = solution.warm
        return self._result(gamma, snapshot(reference), solution, extras)

    def _hardest(self, gamma: float, reference: ReferenceLike) -> DecResult:
        """Bracket the supremum over members, given the hardest that a search found."""
        models, divergence = self._declared, self.divergence
        program = models.program(gamma, reference, divergence)
        found = program.solve(solver=self.solver, tolerance=self.tolerance)
        estimate = found.upper if found.closed else found.details.get("estimate", found.upper)
        supremum = found.but(upper=models.dec_ceiling(gamma, divergence), estimate=estimate)
        return self._result(gamma, reference, supremum, {"value": found.lower, "hardest": True})

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """What all results share."""
        return {
            "decisions": self.models.decision_names,
            "divergence": self.divergence,
            "models": self.models,
            "model_names": self._declared.member_names,
        }

    def _result(
        self, gamma: float, reference: ReferenceLike, solution: Solution, extras: dict[str, Any]
    ) -> DecResult:
        (lower, prior, _), (upper, p, _), width, searched, notes, _, details = solution
        fields = {**self._fields, "value": upper, "upper": upper, **extras}
        fields["lower"], fields["p"], fields["prior"] = lower, frozen(p), frozen(prior)
        fields["gamma"], fields["reference"] = gamma, reference
        fields["converged"] = closed = is_closed(lower, upper, width)
        if searched or notes:
            fields["searched"], fields["notes"] = searched, notes
        kind: type[DecResult] = DecResult
        if details:
            fields |= {name: _owned(it) for name, it in details.items() if it is not None}
            kind = fields.pop("kind", kind)
        result = kind.owning(fields)
        if not closed and not result.hardest and details.get("proved", True):
            remedy = "Give a wider tolerance" + ("." if self.solver == "auto" else _USE_AUTO)
            report_open(result, width, _MORE_TIME if searched else remedy)
        return result


def worst_member(
    models: ModelClass,
    gamma: float,
    divergence: str,
    kept: Mask | None,
    solver: str,
    tolerance: float | None,
) -> tuple[str, Solution, Floats | None]:
    """Return the worst member's name, its solution, and a ``p`` for every member.

    The bracket also holds the largest DEC over members. Of members that tie within its tolerance,
    the first is named. A member is left as soon as some ``p`` shows that it cannot be that one.
    """
    if not models.is_finite:
        raise InputError(
            f"reference is None, which takes the worst member, but a {models.label} has "
            "infinitely many. Give a reference, such as the mean reward of each decision."
        )
    if len(names := models.model_names) > MAX_MEMBERS:
        raise InputError(
            f"reference is None, which compares every pair of the {len(names):,} members; the "
            f"limit is {MAX_MEMBERS:,} members. Give a reference."
        )
    members = np.arange(len(names)) if kept is None else np.flatnonzero(kept)
    # A bad setting is refused before any work.
    models.program(gamma, Position(members[0]), divergence, kept=kept)
    unknown = np.zeros(len(names), dtype=int), np.full(len(names), math.inf)
    decisions, bounds = models.member_bounds(gamma, divergence) or unknown

    solved: dict[int, Floats] = {}
    warm, last = None, np.empty(0)
    worst: tuple[int, Solution] | None = None
    floor, upper, searched, generated = -math.inf, -math.inf, False, False
    for member in members[np.argsort(-bounds[members], kind="stable")].tolist():
        cutoff = floor - worst[1].tolerance if worst and member < worst[0] else floor
        if bounds[member] <= cutoff:
            continue
        solution = models.program(gamma, Position(member), divergence, kept=kept).solve(
            solver=solver, tolerance=tolerance, warm=warm, cutoff=cutoff
        )
        # At small gamma the members' answers are alike, and each is a good start for the next.
        alike = len(last) == len(solution.p) and 2 * last.dot(solution.p) > last.dot(last) > 0
        warm = solution.warm if alike else None
        last = solved[member] = solution.p
        searched |= solution.searched
        generated |= "decisions" in solution.details
        floor, upper = max(floor, solution.lower), max(upper, solution.upper)
        worst = _worse(worst or (member, solution), (member, solution), upper)
    assert worst is not None
    member, solution = worst
    solution = solution.but(upper=upper, searched=searched)
    if generated or kept is not None:
        return names[member], solution, None
    responses = np.zeros((len(names), len(solution.p)))
    responses[members, decisions] = 1.0
    responses[list(solved)] = list(solved.values())
    return names[member], solution, frozen(responses)


def _worse(
    old: tuple[int, Solution], new: tuple[int, Solution], upper: float
) -> tuple[int, Solution]:
    """Take the first member whose bracket stays closed up to ``upper``, or else the higher."""
    tied = [each for each in (old, new) if is_closed(each[1].lower, upper, each[1].tolerance)]
    if tied:
        return min(tied, key=lambda each: each[0])
    return new if new[1].upper > old[1].upper else old
