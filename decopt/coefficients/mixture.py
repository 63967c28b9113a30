"""The DEC at the worst mixture of members."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decopt.classes.adapter import divergence_of, finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.mixture_search import MixtureSearch
from decopt.core.arrays import EPS, Floats
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.inputs import as_number, as_tolerance
from decopt.core.names import Names
from decopt.core.program import Solution
from decopt.core.references import Mixture, Randomized
from decopt.core.results import Result, report_open, setting
from decopt.numerics.games.program import check_scale

#: The most models x decisions. Each step of the search builds a few tables of this size.
MAX_CELLS = 10**7
_ASCENT_STEPS = 20
_CELLS_PER_SECOND = 1e7
#: Keeps KL finite: the reference gives every member this much weight in all.
_KL_FLOOR = 1e-12
_OTHER_DEFAULT = (
    "This is in squared error, while dec uses Hellinger on this class by default. Give both the "
    "same divergence to compare them."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixtureDecResult(Result):
    """The largest DEC over mixtures as the reference. ``value`` is ``lower``, which one achieves.

    Attributes
    ----------
    reference, weights
        The worst mixture found, and its weight on each member.
    p, prior
        The play and the adversary's prior at that reference. The prior achieves ``lower``.
    models, decisions, gamma, divergence
        What was solved.
    boxes
        How many boxes the search for ``upper`` bounded.

    Examples
    --------
    >>> mixture_dec(FiniteClass(0.5 + 0.1 * np.eye(2)), 10.0).weights.round(3)
    array([0.5, 0.5])
    """

    reference: Mixture
    weights: Floats
    p: Floats
    prior: Floats
    decisions: Names
    gamma: float
    divergence: str
    boxes: int
    models: Any = field(metadata={"json": False})

    def _title(self) -> str:
        return f"DEC at the worst mixture, gamma {exactly(self.gamma)}: {self.value:.6g}"

    def _details(self) -> Rows:
        rows = setting(self.models.model_names, self.reference, self.divergence)
        return [*rows, ("play", heaviest(self.decisions, self.p))]


def mixture_dec(
    models: ModelClass,
    gamma: float,
    *,
    divergence: str | None = "squared",
    time_limit: float = 10.0,
    tolerance: float | None = None,
) -> MixtureDecResult:
    """Bracket the largest DEC over references that are mixtures of members.

    Exponential weights outputs such references, and the worst can be far worse than any member.
    For squared error the value is ``max_mu min_a [mu.gap(a) - gamma Var_mu f(a)]``. That is not
    concave, so the upper end comes from branch and bound, whose work can grow exponentially with
    the decisions. However short the time, it is at most the largest gap, and ``d / (4 gamma)`` to
    rounding. Here ``d + 1`` is the number of members, of decisions or, in a contextual class, of
    actions used in an average context; given time, ``d`` is also the dimension of the means' span.

    Parameters
    ----------
    models
        A class with finitely many members.
    gamma
        The price of information.
    divergence
        Unlike in :func:`dec`, the default is squared error on every class. For ``"hellinger"`` and
        ``"kl"`` the upper end is that of squared error at ``gamma / c``, where
        ``(f - r)^2 <= c H2``, so the bracket seldom closes. That ``c`` is 1 for Bernoulli noise,
        the squared range of the rewards for categorical noise, and ``4 sigma^2 + 2 w^2`` for
        Gaussians whose means span ``w``.
    time_limit
        Seconds, after which the bracket is returned as it stands.
    tolerance
        The widest bracket to accept. ``None`` is 1e-4 of the value plus 1e-9 of the largest gap.

    Warns
    -----
    DecoptWarning
        If the bracket is open. It still holds the value.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass(0.5 + 0.1 * np.eye(3))
    >>> round(mixture_dec(needles, 10.0).value, 5)
    0.04444
    """
    result, width = search_mixtures(models, gamma, divergence, time_limit, tolerance)
    if not result.converged:
        remedy = "Give a longer time_limit or a wider tolerance."
        if result.divergence != "squared":
            remedy = 'Only divergence="squared" is sure to close, given time.'
        report_open(result, width, remedy)
    return result


def search_mixtures(
    models: ModelClass,
    gamma: float,
    divergence: str | None,
    time_limit: float,
    tolerance: float | None = None,
) -> tuple[MixtureDecResult, float]:
    """Do the work of :func:`mixture_dec` without a warning, and return the width aimed for too."""
    gamma = as_number(gamma, "gamma")
    time_limit = as_number(time_limit, "time_limit", strict=True)
    tolerance = as_tolerance(tolerance)
    table = finite_table(models, "mixture_dec")
    divergence = divergence_of(table, divergence)
    if table.means.size > MAX_CELLS:
        raise InputError(
            f"The class has {len(table.means):,} models x {table.means.shape[1]:,} decisions, and "
            f"mixture_dec's limit is {MAX_CELLS:,} cells. Use a smaller class."
        )
    price, notes = gamma, []
    if divergence != "squared":
        table.distributions.require(divergence)
        if (constant := table.hellinger_constant) is None:
            raise no_constant(table)
        # A constant of 0 means that all members have the same means.
        price = gamma / constant * (1 - 8 * EPS) if constant else 0.0
        notes.append(f"The upper end is that of squared error at gamma {price:.6g}.")
    elif table.default_divergence != "squared":
        notes.append(_OTHER_DEFAULT)
    check_scale(price, table.distributions.largest_squared_error)

    deadline = Deadline(time_limit)
    search = MixtureSearch(table, price, tolerance, time_limit)
    if divergence == "squared":
        search.run(deadline.share(9 / 10))
        reference = Mixture(search.weights)
        solution = table.program(gamma, reference, divergence).solve_by(deadline)
        if (floor := search.floor()) > solution.lower:
            solution = solution.but(lower=floor, prior=reference.weights)
    else:
        search.run(deadline.share(3 / 4))
        reference, solution = _ascend(table, gamma, divergence, search.weights, deadline)
        notes += solution.notes
    # No DEC at a member is below 0, and members are mixtures.
    lower = max(solution.lower, 0.0)
    width = search.width(lower)
    result = MixtureDecResult(
        value=lower,
        lower=lower,
        upper=search.upper,
        converged=search.upper - lower <= width,
        searched=True,
        notes=tuple(notes),
        reference=reference,
        weights=reference.weights,
        p=solution.p,
        prior=solution.prior,
        decisions=table.decision_names,
        gamma=gamma,
        divergence=divergence,
        boxes=search.boxes,
        models=models,
    )
    return result, width


def no_constant(table: FiniteClass) -> InputError:
    """Name the member that would bound squared error by Hellinger at mixtures."""
    if table.noise is not None:
        return table.noise.refusal("variance")
    return InputError(
        f"This needs the class's hellinger_constant, and a {table.distributions.kind} has none. "
        "Add a number c with (f - r)^2 <= c H2 for its members and their mixtures."
    )


def _ascend(
    table: FiniteClass, gamma: float, divergence: str, start: Floats, deadline: Deadline
) -> tuple[Mixture, Solution]:
    """Take each prior as the next reference, from a few starts, and keep the worst reference."""
    uniform = np.full(len(start), 1 / len(start))
    best = _solve_at(table, gamma, divergence, start, deadline)
    for weights in (best[1].prior, uniform, np.eye(1, len(start), int(start.argmax()))[0]):
        last = -np.inf
        for _ in range(_ASCENT_STEPS):
            if deadline.passed:
                return best
            reference, solution = _solve_at(table, gamma, divergence, weights, deadline)
            if solution.lower > best[1].lower:
                best = reference, solution
            if solution.lower <= last + 1e-6 * abs(solution.lower):
                break
            weights, last = solution.prior, solution.lower
    return best


def _solve_at(
    table: FiniteClass, gamma: float, divergence: str, weights: Floats, deadline: Deadline
) -> tuple[Mixture, Solution]:
    """Bound the DEC at one mixture from below."""
    reference = Mixture(weights + (_KL_FLOOR / len(weights) if divergence == "kl" else 0.0))
    if table.distributions.mixes:
        return reference, table.program(gamma, reference, divergence).solve_by(deadline)
    # Where a mixture has no closed form, convexity puts its divergence below the average. That
    # takes a table for each member, so only the heaviest that there is time for are kept.
    most = 1 + int(min(deadline.left * _CELLS_PER_SECOND / table.means.size, len(weights)))
    if most < np.count_nonzero(weights):
        weights = weights.copy()
        weights[np.argsort(-weights)[most:]] = 0.0
        weights /= weights.sum()
    solution = table.program(gamma, Randomized(weights), divergence).solve_by(deadline)
    note = "The lower end, p and the prior are those of Randomized(weights), which is no harder."
    return Mixture(weights), solution.but(notes=(note,))
