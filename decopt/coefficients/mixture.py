"""The DEC at the worst mixture of members.

Under squared error it is ``max_mu min_a [mu.gap(a) - gamma Var_mu f(a)]``, by branch and bound.
The variance is ``E f^2 - m^2`` for the mean ``m = mu.f``, and only ``m^2`` is on the wrong side of
concavity. On a box ``low <= m <= high`` its secant leaves ``Var >= E (f - low)(f - high)``, which
is linear in ``mu``. So each box is bounded by one matrix game.
"""

import heapq
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from decopt.classes.adapter import divergence_of, finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, PRIOR, Tabular
from decopt.core.inputs import as_number, as_tolerance
from decopt.core.names import Names
from decopt.core.program import Solution
from decopt.core.references import Mixture, Randomized
from decopt.core.results import Result, report_open, setting
from decopt.numerics.games.engine import NARROW, USELESS
from decopt.numerics.games.program import GameProgram, check_scale

#: The default width is this share of the value, plus ``GAP_SHARE`` of the largest gap.
VALUE_SHARE = 1e-4
GAP_SHARE = 1e-9
#: The share of gamma that is given up to cover rounding in the means.
_SLACK = 1e-10
#: How steeply a mean outside its box is charged. Any slope is sound.
_STEEPNESS = 1e3
_BOX_ASCENT_STEPS = 30
_BOXES_BETWEEN_ASCENTS = 200
_SVD_WORK_PER_SECOND = 10**8
#: The most numbers that the open boxes may hold.
_MAX_STORED = 5 * 10**7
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


class _OpenBox(NamedTuple):
    """An open box, ordered for a heap by its bound, with the cut that it is to get."""

    negated_bound: float
    serial: int
    low: Floats
    high: Floats
    cell: int
    cut: float


class MixtureSearch:
    """The search for the worst mixture under squared error.

    ``weights`` is the best mixture so far and ``best`` its value. ``upper`` always holds. The first
    upper end takes a small share of ``seconds``.
    """

    def __init__(
        self, table: FiniteClass, gamma: float, tolerance: float | None, seconds: float = 10.0
    ) -> None:
        self.table, self.gamma, self.tolerance = table, gamma, tolerance
        self.cells = table.distributions.cells("squared")
        self.means = self.cells.distributions.means
        self.low, self.high = self.means.min(axis=0), self.means.max(axis=0)
        self.pad = self._pad(table.distributions.mean_error, self.cells.distributions.mean_error)
        self._safest = float(table.gaps.max(axis=0).min()) or np.inf
        # A member as the reference scores 0 at its best decision.
        self.weights, self.best = np.eye(1, len(self.means))[0], 0.0
        self.upper = self._closed_form_bound(seconds)
        self.boxes = 0
        self._settled = 0.0
        self._open: list[_OpenBox] = []

    def width(self, value: float) -> float:
        """Return the widest bracket around ``value`` that counts as closed."""
        if self.tolerance is not None:
            return self.tolerance
        width = VALUE_SHARE * abs(value) + GAP_SHARE * self.table.max_gap + 4 * self.pad
        return min(width, max(USELESS * (self._safest + abs(value)), NARROW))

    def run(self, deadline: Deadline) -> None:
        """Split the worst box until the bracket closes or the deadline passes."""
        self._ascend(np.full(len(self.means), 1 / len(self.means)), deadline)
        if self.upper <= self._goal():
            return
        self._visit(self.low, self.high, self.upper, deadline)
        room = _MAX_STORED // (2 * len(self.low) + 50)
        while 0 < len(self._open) < room and not deadline.passed:
            if -self._open[0].negated_bound <= self._goal():
                break
            box = heapq.heappop(self._open)
            below, above = box.high.copy(), box.low.copy()
            below[box.cell] = above[box.cell] = box.cut
            self._visit(box.low, below, -box.negated_bound, deadline)
            self._visit(above, box.high, -box.negated_bound, deadline)
        self.upper = max(self._settled, -self._open[0].negated_bound if self._open else 0.0)

    def floor(self) -> float:
        """Bound the best mixture's value from below, with no allowance for rounding in its mean.

        The variance is at most the mean square about any center, the rounded mean included.
        """
        errors = self.cells.by_decision(np.square(self.means - self.weights @ self.means))
        regret = self.weights @ self.table.gaps
        information = self.gamma * (1 + 4 * _SLACK) * (self.weights @ errors)
        rounding = (len(self.means) + 8) * EPS * (regret + information)
        return float((regret - information - rounding).min()) - 2 * self.pad

    def _goal(self) -> float:
        # The margin is for the padding of the lower end, once it is certified.
        return self.best + 0.9 * self.width(self.best)

    def _payoff(self, center: Floats) -> Floats:
        errors = self.means - center
        payoff = self.cells.by_decision(np.square(errors, out=errors))
        payoff *= -self.gamma
        payoff += self.table.gaps
        return payoff

    def _offer(self, weights: Floats) -> Floats:
        """Keep a mixture if it is the best so far, and return its score at each decision."""
        scores = weights @ self._payoff(weights @ self.means)
        if scores.min() > self.best:
            self.weights, self.best = weights, float(scores.min())
        return scores

    def _ascend(self, weights: Floats, deadline: Deadline) -> None:
        """Take the adversary's prior as the next reference, which never lowers the value."""
        value = self._offer(weights).min()
        for _ in range(_BOX_ASCENT_STEPS):
            if deadline.passed:
                return
            game = GameProgram.from_payoff(self._payoff(weights @ self.means))
            weights = game.solve_by(deadline, self.width(self.best) / 20).prior
            last, value = value, self._offer(weights).min()
            if value - last <= self.width(value) / 20:
                return

    def _relaxation(self, low: Floats, high: Floats, bound: float) -> Floats:
        """Build a game in which each mixture of the box scores at least its own value.

        Its columns are the secants; the plain gaps, as a variance is at least 0; and the box's
        inner faces, which pay at least ``bound`` to a mixture on the right side of them.
        """
        above, below = self.means - low, high - self.means
        products = self.gamma * (1 - _SLACK) * above * below
        rounding = (len(low) + 8) * EPS
        gaps = self.table.gaps * (1 + rounding) + self.pad
        secants = gaps + self.cells.by_decision(products + rounding * np.abs(products))
        raised, lowered = low > self.low, high < self.high
        slopes = _STEEPNESS * self.gamma * (high - low)
        faces = np.hstack([(above * slopes)[:, raised], (below * slopes)[:, lowered]])
        return np.hstack([secants, gaps, bound + faces + rounding * (bound + np.abs(faces))])

    def _visit(self, low: Floats, high: Floats, bound: float, deadline: Deadline) -> None:
        """Bound a box, learn from its worst mixture, and keep it open if it might beat the best."""
        if deadline.passed:
            self._settled = max(self._settled, bound)
            return
        self.boxes += 1
        game = GameProgram.from_payoff(self._relaxation(low, high, bound))
        solution = game.solve_by(deadline, self.width(bound) / 20, self._goal())
        bound = min(bound, solution.upper)
        if bound > self._goal():
            before = self.best
            scores = self._offer(solution.prior)
            if self.best > before or self.boxes % _BOXES_BETWEEN_ASCENTS == 1:
                self._ascend(solution.prior, deadline)
            # Cut where the secant overstates most, among the decisions that set the bound.
            p = solution.p[: len(scores)].copy()
            p[scores.argmin()] += 0.1 * p.sum() + EPS
            center = (np.clip(solution.prior @ self.means, low, high) * 3 + (low + high) / 2) / 4
            cell = int(np.argmax(self.cells.by_cell(p) * (center - low) * (high - center)))
            if low[cell] < center[cell] < high[cell]:
                heapq.heappush(
                    self._open, _OpenBox(-bound, self.boxes, low, high, cell, center[cell])
                )
                return
        self._settled = max(self._settled, bound)

    def _pad(self, gap_error: float, cell_error: float) -> float:
        """Bound what errors in the means add, by ``(x - e)^2 >= (1 - t) x^2 - e^2 / t``."""
        return 2 * gap_error + self.gamma * cell_error**2 / _SLACK

    def _closed_form_bound(self, seconds: float) -> float:
        """Return the least of the largest gap, the bandit's DEC and the linear class's."""
        means = self.table.means
        bounds = [self.table.max_gap * (1 + 4 * EPS) + 2 * self.table.distributions.mean_error]
        if self.gamma > 0 and self.table.sees_rewards:
            price = (1 + 2 * _SLACK) / (4 * self.gamma)
            bounds.append(max(min(self.cells.choices, *means.shape) - 1, 0) * price)
            if means.size * min(means.shape) <= _SVD_WORK_PER_SECOND * (seconds + 0.01):
                rank, residual = _affine_rank(means)
                error = residual + self.table.distributions.mean_error
                bounds.append(rank * price + self._pad(error, error))
        return min(bounds)


def _affine_rank(means: Floats) -> tuple[int, float]:
    """Return the dimension of a flat near all rows, and how far an entry can lie off it."""
    offsets = means - means[0]
    _, sizes, directions = np.linalg.svd(offsets, full_matrices=False)
    basis = directions[sizes > max(means.shape) * EPS * np.abs(means).max() * 8]
    coordinates = offsets @ basis.T
    rounding = (len(basis) + 4) * EPS * (np.abs(coordinates) @ np.abs(basis) + np.abs(offsets))
    return len(basis), float((np.abs(offsets - coordinates @ basis) + rounding).max())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixtureDecResult(Result, Tabular):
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
    """

    reference: Mixture
    weights: Floats
    p: Floats
    prior: Floats
    decisions: Names
    gamma: float
    divergence: str
    boxes: int
    models: ModelClass = field(metadata={"json": False})

    _tables = (PLAY, PRIOR._replace(columns=("prior", "weights")))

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
        cold=deadline.cold,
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
