"""The constrained DEC, for regret, for PAC and on average."""

from dataclasses import dataclass, field

import numpy as np

from decopt.classes.adapter import declared, divergence_of, finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.result import estimated
from decopt.coefficients import constrained_search
from decopt.coefficients.average import AverageSearch
from decopt.coefficients.constrained_search import MOST_INFORMATION, DivergenceBall
from decopt.coefficients.offset import StepSolver
from decopt.coefficients.tables import divergence_table, radius_range
from decopt.core.arrays import Floats, Mask
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, counted, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, Tabular
from decopt.core.inputs import MAX_MAGNITUDE, as_choice, as_number, as_tolerance
from decopt.core.names import Names, Position
from decopt.core.program import Bracket, End, is_closed
from decopt.core.references import Randomized, ReferenceLike, is_member, snapshot
from decopt.core.results import Result, report_open, setting

#: The most models x decisions, and the most decisions.
MAX_CELLS, MAX_DECISIONS = 200_000, 1_000
_NO_MIXTURE = "Under p, no mixture of models with any regret is within the radius of the reference."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedResult(Result, Tabular):
    """The constrained DEC at one radius.

    Attributes
    ----------
    p, q
        The distributions over ``decisions`` that achieve ``upper``. Gaps are taken under ``p``
        and divergences under ``q``. For regret they are the same.
    inside
        For each member, whether ``q`` leaves it in the ball. ``None`` for ``"average"``.
    gamma
        For ``"average"``, the gamma at which ``dec + gamma radius^2`` achieves ``upper``.
    estimate
        For a parametric class with no proof, what the search found. It is no bound.
    decisions
        The names of the entries of ``p``.
    models, radius, kind, divergence, reference
        What was solved. When the worst member was asked for, ``reference`` is its name.
    """

    p: Floats
    q: Floats
    inside: Mask | None
    decisions: Names
    radius: float
    kind: str
    divergence: str
    reference: ReferenceLike
    models: ModelClass = field(metadata={"json": False})
    gamma: float | None = None
    estimate: float | None = field(default=None, metadata={"json": False})

    _tables = (PLAY._replace(columns=("p", "q")),)

    def _title(self) -> str:
        value = f"{self.value:.6g}" if self.estimate is None else estimated(self.estimate)
        return f"Constrained DEC ({self.kind}) at radius {exactly(self.radius)}: {value}"

    def _details(self) -> Rows:
        rows = setting(declared(self.models).member_names, self.reference, self.divergence)
        rows.append(("play", heaviest(self.decisions, self.p)))
        if self.kind == "pac":
            rows.append(("explore", heaviest(self.decisions, self.q)))
        if self.inside is None:
            return [*rows, ("best gamma", f"{self.gamma:.4g}")]
        inside = f"{self.inside.sum():,} of {counted(len(self.inside), 'model')}"
        return [*rows, ("in the ball", inside)]


def constrained_dec(
    models: ModelClass,
    radius: float,
    *,
    reference: ReferenceLike = None,
    divergence: str | None = None,
    kind: str = "regret",
    time_limit: float = 10.0,
    tolerance: float | None = None,
) -> ConstrainedResult:
    """Compute ``inf_{p, q} max { E_p gap_M : E_q D(M, reference) <= radius^2 }``.

    This is not convex. A mixed-integer search chooses the models to push out of the ball, so the
    lower end may rest on that search; ``p`` and ``q`` always achieve the upper end. The value
    jumps with the radius. A model on the boundary, to within rounding, is inside. Gaps are those
    of the class's table of means as stored.

    The average kind lets the adversary mix models, and bounds only the mixture's mean divergence.
    It equals ``min_gamma dec_gamma + gamma radius^2``, and is 0 if some ``p`` leaves no mixture.

    Parameters
    ----------
    models
        A class with finitely many members or, for ``"average"``, any that :func:`dec` takes.
    radius
        The ball's radius. Its square bounds the divergence.
    reference, divergence
        As in :func:`dec`, but ``None`` needs finitely many members. An infinite KL is allowed,
        except for ``"average"``.
    kind
        For ``"regret"``, ``q`` is ``p``, and an outside reference joins the class. For ``"pac"``,
        ``q`` is free, the reference does not join, and an empty ball gives 0. For ``"average"``,
        ``q`` is ``p`` and the reference does not join.
    time_limit
        Seconds, for all members together when ``reference`` is ``None``. At the limit the result
        has an open bracket, and a ``DecoptWarning`` is raised.
    tolerance
        The widest bracket to accept. ``None`` is 1e-6 of the value, plus rounding.

    Examples
    --------
    >>> models = FiniteClass([[0.5, 0.4], [0.5, 0.6]])
    >>> result = constrained_dec(models, 0.02, reference=0)
    >>> round(result.value, 9), result.p.round(6).tolist()
    (0.001, [0.99, 0.01])
    >>> round(constrained_dec(models, 0.02, reference=0, kind="average").value, 4)
    0.018
    """
    reference = reference_of(models, reference)
    kind = as_choice(kind, "kind", ("regret", "pac", "average"))
    time_limit = as_number(time_limit, "time_limit", strict=True)
    if kind == "average":
        return _average(models, radius, reference, divergence, time_limit, as_tolerance(tolerance))
    table = finite_table(models, "constrained_dec")
    problem = _Problem(
        table,
        as_number(radius, "radius", high=MAX_MAGNITUDE),
        divergence_of(table, divergence),
        kind == "pac",
        as_tolerance(tolerance),
    )
    count, decisions = table.means.shape
    if count * decisions > MAX_CELLS or decisions > MAX_DECISIONS:
        raise InputError(
            f"The class has {count:,} models x {decisions:,} decisions; the constrained DEC takes "
            f"at most {MAX_CELLS:,} cells and {MAX_DECISIONS:,} decisions. Use a smaller class, "
            "or bound it by dec(models, gamma) + gamma * radius^2."
        )
    clock = Deadline()
    if reference is None:
        reference, found = problem.worst_member(time_limit)
    else:
        found = constrained_search.solve(problem.ball(reference), problem.tolerance, time_limit)
    upper, (p, q), _ = found.high
    result = ConstrainedResult(
        value=upper,
        lower=found.lower,
        upper=upper,
        converged=found.closed,
        searched=found.searched,
        cold=clock.cold,
        notes=found.notes,
        p=p,
        q=q,
        inside=~problem.ball(reference).outside(q)[:count],
        decisions=table.decision_names,
        radius=problem.radius,
        kind=kind,
        divergence=problem.divergence,
        reference=snapshot(reference),
        models=table,
    )
    if not result.converged:
        report_open(result, found.tolerance, "Give a longer time_limit, or a wider tolerance.")
    return result


def _average(
    models: ModelClass,
    radius: float,
    reference: ReferenceLike,
    divergence: str | None,
    time_limit: float,
    tolerance: float | None,
) -> ConstrainedResult:
    radius, gaps = as_number(radius, "radius", low=1e-50, high=1e50), None
    references = [reference]
    if declared(models).is_finite:
        models = table = finite_table(models, "constrained_dec")
        gaps, references = table.gaps, [*table.model_names] if reference is None else references
    elif reference is None:
        raise InputError(
            "reference is None, but the search over gamma holds one reference fixed, and this "
            "class has no list of members to try. Give one."
        )
    search = AverageSearch(StepSolver(models, divergence=divergence), gaps, radius, tolerance)
    deadline = Deadline(time_limit)
    worst = search.run(references[0], deadline)
    lower = worst.lower
    for member in references[1:]:
        found = search.run(member, deadline, lower)
        lower, worst = max(lower, found.lower), found if found.upper > worst.upper else worst
    step = worst.high.witness
    result = ConstrainedResult(
        value=worst.upper,
        lower=lower,
        upper=worst.upper,
        converged=is_closed(lower, worst.upper, worst.tolerance),
        searched=True,
        cold=deadline.cold,
        notes=step.notes if worst.upper else (*step.notes, _NO_MIXTURE),
        p=step.p,
        q=step.p,
        inside=None,
        gamma=step.gamma,
        estimate=worst.details.get("estimate"),
        decisions=step.decisions,
        radius=radius,
        kind="average",
        divergence=step.divergence,
        reference=step.reference,
        models=models,
    )
    if not result.converged and result.estimate is None:
        report_open(result, worst.tolerance, "Give a longer time_limit, or a wider tolerance.")
    return result


@dataclass(frozen=True)
class _Problem:
    """Everything but the reference."""

    table: FiniteClass
    radius: float
    divergence: str
    pac: bool
    tolerance: float | None

    def ball(self, reference: ReferenceLike) -> DivergenceBall:
        """Compile the ball around a reference. If that joins the class, it is the last row."""
        if isinstance(reference, Randomized) and not self.pac:
            raise InputError(
                'reference is Randomized, but kind="regret" adds the reference to the class, so '
                'it must be one model. Use Mixture(weights), or kind="pac".'
            )
        divergences = divergence_table(self.table, reference, self.divergence)
        inner, outer = radius_range(self.table, divergences, self.radius)
        with np.errstate(over="ignore"):
            information = divergences.values / max(outer * outer, np.finfo(float).tiny)
        gaps, information = self.table.gaps, np.minimum(information, MOST_INFORMATION)
        if not self.pac and not is_member(reference):
            means = self.table.rewarded_model(reference).means
            gaps = np.vstack([gaps, means.max() - means])
            information = np.vstack([information, np.zeros(len(means))])
        return DivergenceBall(
            gaps, information, 1 - (inner / outer) ** 2 if outer else 0.0, self.pac
        )

    def worst_member(self, time_limit: float) -> tuple[str, Bracket]:
        """Return the worst member's name and play, with a bracket on the largest value.

        A quick pass gives each member a play. Then the member whose play scores highest is
        searched, for as long as that score is above the highest lower end.
        """
        deadline, names = Deadline(time_limit), self.table.model_names
        found: list[Bracket] = []
        lower = 0.0

        def solve(member: int, seconds: float, branch: bool) -> Bracket:
            return constrained_search.solve(
                self.ball(Position(member)), self.tolerance, seconds, cutoff=lower, branch=branch
            )

        while len(found) < len(names) and (not found or not deadline.passed):
            share = deadline.left / (2 * (len(names) - len(found)))
            found.append(solve(len(found), share, False))
            lower = max(lower, found[-1].lower)
        done: set[int] = set()
        while True:
            worst = int(np.argmax([each.upper for each in found]))
            closed = found[worst].upper - lower <= found[worst].tolerance
            if closed or worst in done or deadline.passed:
                break
            again = solve(worst, deadline.left, True)
            lower = max(lower, again.lower)
            found[worst] = min(again, found[worst], key=lambda each: each.upper)
            done.add(worst)
        bracket = found[worst]._replace(low=End(lower), searched=bool(done) or not closed)
        if len(found) < len(names):
            # The game over the whole class bounds the members that there was no time for.
            ball = self.ball(Position(worst))
            p = ball.game(np.ones_like(ball.stuck))[0]
            play = ball.score(p, p, everywhere=True)
            note = f"Time ran out after {len(found):,} of the {len(names):,} members."
            bracket = bracket._replace(high=play, searched=True, notes=(note,))
        return names[worst], bracket
