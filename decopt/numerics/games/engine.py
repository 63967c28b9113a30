"""The game engine: the compiled simplex first, then slower routes until the bracket closes.

The simplex's last scan is the certificate. Each row is padded by its own rounding error, not by the
table's largest entry, which is why gamma does not enter the tolerance. ``p`` is never thresholded,
as optimal weights go down to 1e-23. If the bracket is open, the engine rebuilds the tableau, then
tries other thresholds for cancellation, and last solves the working set exactly in integers.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from decopt.core.arrays import Floats, Ints, frozen
from decopt.core.deadline import Deadline, uncompiled
from decopt.core.errors import InputError
from decopt.numerics.backends import solve_game, to_distribution
from decopt.numerics.games import first_order, payoff, simplex
from decopt.numerics.games.payoff import Payoff
from decopt.numerics.jit import SMALL, ready


class OutOfWork(Exception):
    """The allowance ran out."""


class ExactSimplex:
    """Solves games by fraction-free pivoting, within one allowance of work for all of them."""

    def __init__(self, allowance: float, deadline: Deadline | None = None) -> None:
        self.allowance, self._deadline = allowance, deadline or Deadline()

    def solve(self, payoff: Floats) -> tuple[Floats, Floats]:
        """Return the optimal ``p`` and prior of ``min_p max(payoff @ p)``, correctly rounded.

        With the payoff shifted to be positive, this is ``max sum(x)`` under ``payoff @ x <= 1``.
        """
        rows, columns = payoff.shape
        tableau = np.ones((rows + 1, columns + 1), dtype=object)
        tableau[:rows, :columns] = _positive_integers(payoff)
        tableau[rows] = [-1] * columns + [0]
        basic, nonbasic = list(range(columns, columns + rows)), list(range(columns))
        denominator, stalled = 1, False
        while improving := [c for c in range(columns) if tableau[rows, c] < 0]:
            # After a pivot that gained nothing, Bland's rule prevents a cycle.
            order = nonbasic if stalled else tableau[rows]
            column = min(improving, key=order.__getitem__)
            row = _leaving_row(tableau, column, basic)
            pivot, stalled = tableau[row, column], tableau[row, columns] == 0
            self.allowance -= tableau.size * (1 + pivot.bit_length() / 300) ** 2
            if self.allowance < 0 or self._deadline.passed:
                raise OutOfWork
            pivot_row, pivot_column = tableau[row].copy(), tableau[:, column].copy()
            tableau = (tableau * pivot - np.outer(pivot_column, pivot_row)) // denominator
            tableau[row], tableau[:, column] = pivot_row, -pivot_column
            tableau[row, column], denominator = denominator, pivot
            basic[row], nonbasic[column] = nonbasic[column], basic[row]

        primal, dual = np.zeros(columns + rows), np.zeros(columns + rows)
        primal[[v for v in basic if v < columns]] = [
            tableau[r, columns] / tableau[rows, columns] for r in range(rows) if basic[r] < columns
        ]
        dual[[v for v in nonbasic if v >= columns]] = [
            tableau[rows, c] / tableau[rows, columns]
            for c in range(columns)
            if nonbasic[c] >= columns
        ]
        return primal[:columns], dual[columns:]


def _positive_integers(payoff: Floats) -> list[list[int]]:
    """Scale and shift the payoff, which changes neither player's strategy."""
    ratios = [[entry.as_integer_ratio() for entry in row] for row in payoff.tolist()]
    scale = max(below for row in ratios for _, below in row)
    whole = [[above * (scale // below) for above, below in row] for row in ratios]
    shift = 1 - min(map(min, whole))
    return [[entry + shift for entry in row] for row in whole]


def _leaving_row(tableau: "np.typing.NDArray[np.object_]", column: int, basic: list[int]) -> int:
    """Return the row of least ratio, and of the lowest variable among ties."""
    rows = sorted((r for r in range(len(basic)) if tableau[r, column] > 0), key=basic.__getitem__)
    best = rows[0]
    for row in rows[1:]:
        if tableau[row, -1] * tableau[best, column] < tableau[best, -1] * tableau[row, column]:
            best = row
    return best


#: The tableau is dense in the table's shorter side.
MAX_SHORT_SIDE = 4096
#: From this many cells, a scan leaves the cache: it is shared among threads, and done rarely.
_LARGE = 2**21
_POOL = 4096
#: A table with this many decisions for each model is solved as its transpose.
WIDE = 2
#: The share of its size below which a cell counts as cancelled. No one share suits every game:
#: a large one merges near-ties, and a small one lets rounding pass for a pivot.
CANCELLATION = 1e-12
#: Further tries, as whether to drop the last basis, and that share.
_RETRIES = [(False, 1e-12), (False, 1e-15)] + [
    retry
    for cancellation in (1e-14, 1e-10, 1e-8, 1e-6)
    for retry in ((True, cancellation), (False, 1e-13))
]
_MOST_PAUSES = 1000
#: With this short side or more, a cold solve whose basis outgrows that size restarts from a guess.
_GUESS_FROM, _GUESS_AFTER = 96, 40
#: Where one side is this many times the other, passes over the table cost more than they save.
_GUESS_ASPECT = 12
#: In products of 300-bit integers: some tens of seconds.
_EXACT_ALLOWANCE = 5e7
_COLD: Ints = frozen(np.empty(0, dtype=np.int64))
#: About the seconds that a dense game takes for each unit of ``short side^2 x long side``.
_SECONDS_PER_UNIT = 2e-10
_NEVER = Deadline()
#: Seconds by which a deadline may be missed, for a much better answer.
_GRACE = 0.25
#: The most rows and columns of the first game that HiGHS is given.
_FIRST_REPLIES = 32

Warm: TypeAlias = tuple[tuple[int, ...], Ints]
#: A default tolerance below this is left as it is.
NARROW = 1e-9
#: The largest gap counts as at most this many times those that an answer meets.
_FELT, _MOST_NARROWINGS = 1e4, 4
#: No error of the inputs excuses a width above this share of what the safest decision may lose.
USELESS = 1e-3


class Answer(NamedTuple):
    """A bracket, its witnesses, the width that counts as closed, and a basis to restart from."""

    lower: float
    upper: float
    p: Floats
    prior: Floats
    tolerance: float
    warm: Warm


def solve(
    game: Payoff,
    tolerance: float | None,
    warm: Warm | None,
    cutoff: float,
    deadline: Deadline = _NEVER,
) -> tuple[float, float, Floats, Floats, float, Warm]:
    """Solve a game, or stop once its upper end is at most ``cutoff``. The bracket may be open.

    This gives the fields of an :class:`Answer`, which would add a twentieth to a small solve.
    """
    decisions, models = shape = game.means.shape
    # The kernel trusts a basis's indices, so one from a game of another shape is not used.
    start = warm[1] if warm is not None and warm[0] == shape else _COLD
    wide = decisions > WIDE * models
    if decisions > MAX_SHORT_SIDE and models > MAX_SHORT_SIDE:
        raise InputError(
            f"The class has {models:,} models and {decisions:,} decisions; one of the two must be "
            f'at most {MAX_SHORT_SIDE:,}. Use fewer, or try solver="highs".'
        )
    if decisions * models > SMALL and not ready(simplex.solve):
        with uncompiled():
            if found := _by_highs(game, tolerance, cutoff, deadline):
                return found
    large = models >= 8 * _POOL and decisions * models >= _LARGE and not wide
    if (wide or large) and game.kept.size:
        rows = game.kept_rows()
        # Positions shift with the mask, but any basis in range is a valid start.
        answer = Answer(*solve(game.take(rows), tolerance, warm, cutoff, deadline))
        return answer._replace(prior=_spread(answer.prior, rows, models))
    if large:
        return _by_pools(game, tolerance, start, cutoff, deadline)

    may_guess = start is _COLD and min(shape) >= max(_GUESS_FROM, max(shape) / _GUESS_ASPECT)
    largest = _GUESS_AFTER if may_guess else MAX_SHORT_SIDE
    paused, lower, upper, allowed, p, prior, start = simplex.solve(
        *game, wide, start, tolerance or -1.0, cutoff, CANCELLATION, largest
    )
    if upper - lower <= allowed or upper <= cutoff:
        return lower, upper, p, prior, allowed, (shape, start)
    answer = Answer(lower, upper, p, prior, allowed, (shape, start))
    if paused:
        start = _guess(game, wide, start, deadline) if may_guess else start
        answer = _simplex(game, wide, start, tolerance, cutoff, CANCELLATION, deadline)
    # Building the tableau afresh from the last basis clears the error that pivots gathered.
    for afresh, cancellation in _RETRIES:
        if _settled(answer, cutoff) or deadline.passed:
            return answer
        start = _COLD if afresh else answer.warm[1]
        again = _simplex(game, wide, start, tolerance, cutoff, cancellation, deadline)
        answer = _tighter(game, answer, again, tolerance)
    exact = ExactSimplex(_EXACT_ALLOWANCE, deadline)
    return _by_replies(game, answer, exact.solve, tolerance, cutoff)


def solve_by(game: Payoff, tolerance: float | None, cutoff: float, deadline: Deadline) -> Answer:
    """Solve a game by about a deadline. One too large for that gets a first-order bracket."""
    short, long = sorted(game.means.shape)
    if short < _GUESS_FROM:
        # A small game is finished even after the deadline, as the search may have no other answer.
        return Answer(*solve(game, tolerance, None, cutoff, Deadline(max(deadline.left, _GRACE))))
    if short * short * long * _SECONDS_PER_UNIT < deadline.left:
        return Answer(*solve(game, tolerance, None, cutoff, deadline))
    if not ready(first_order.approximate):
        return Answer(*solve(game, tolerance, None, cutoff, deadline))
    steps = min(2 + deadline.left / (short * long * _SECONDS_PER_UNIT), _steps(game))
    scores = first_order.approximate(game.locked(), int(steps))
    p, prior = (to_distribution(each, len(each)) for each in scores)
    lower, upper = bracket(game, p, prior)
    allowed = tolerance or default_tolerance(game, lower, upper)
    return Answer(lower, upper, p, prior, allowed, (game.means.shape, _COLD))


def narrowed(game: Payoff, answer: Answer, cutoff: float) -> Answer:
    """Hold an answer to the default tolerance of the gaps that its ends are sums of.

    The largest gap is no measure of the value where it is that of a ruinous decision that is never
    played. The bracket may come back open.
    """
    for _ in range(_MOST_NARROWINGS):
        rows = row_bounds(game, answer.p, 1.0) >= answer.lower
        columns = _column_bounds(game, answer.prior) <= answer.upper
        regrets = answer.p @ (game.best[rows] - game.means[:, rows])
        costs = (game.best - game.means[columns]) @ answer.prior
        felt = _FELT * float(max(regrets.max(initial=0.0), costs.max(initial=0.0)))
        wanted = default_tolerance(game._replace(max_gap=felt), answer.lower, answer.upper)
        wanted = min(max(wanted, NARROW), widest(game, answer.lower, answer.upper))
        if not wanted < answer.tolerance:
            break
        answer = answer._replace(tolerance=wanted)
        if _settled(answer, cutoff):
            break
        answer = _tighter(game, answer, Answer(*solve(game, wanted, None, cutoff)), wanted)
    return answer


def widest(game: Payoff, lower: float, upper: float) -> float:
    """Return the width above which a bracket says too little to be closed by default."""
    safest = float((game.best - game.means).max(axis=1).min()) or math.inf
    return max(USELESS * (safest + max(lower, -upper, 0.0)), NARROW)


def default_tolerance(game: Payoff, lower: float, upper: float) -> float:
    """Return the width within which a bracket counts as closed."""
    return payoff.default_tolerance(game.locked(), lower, upper)


def row_bounds(game: Payoff, p: Floats, side: float) -> Floats:
    """Bound each entry of ``G p`` from above (side 1) or below (side -1)."""
    bounds = np.empty(len(game.best))
    scan = partial(payoff.row_bounds, game.locked(), np.arange(len(p)), p, side, bounds)
    if game.means.size < _LARGE or not ready(payoff.row_bounds):
        scan(0, len(bounds))
        return bounds
    from concurrent.futures import ThreadPoolExecutor

    from numba import config

    threads = min(config.NUMBA_NUM_THREADS, 8)
    # Plain threads, since numba's own pool is not safe to enter from two threads at once.
    edges = [part * len(bounds) // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(scan, edges[:-1], edges[1:]))
    return bounds


def bracket(game: Payoff, p: Floats, prior: Floats) -> tuple[float, float]:
    """Return ``min(prior' G)`` and ``max(G p)``, padded outward."""
    return float(_column_bounds(game, prior).min()), float(row_bounds(game, p, 1.0).max())


def _column_bounds(game: Payoff, prior: Floats) -> Floats:
    support, bounds = np.flatnonzero(prior), np.empty(len(game.means))
    payoff.column_bounds(game.locked(), support, prior[support], bounds)
    return 0.0 - bounds


def _settled(answer: Answer, cutoff: float) -> bool:
    return answer.upper - answer.lower <= answer.tolerance or answer.upper <= cutoff


def _spread(weights: Floats, positions: Ints, size: int) -> Floats:
    full = np.zeros(size)
    full[positions] = weights
    return full


def _tighter(game: Payoff, old: Answer, new: Answer, tolerance: float | None) -> Answer:
    """Keep the better of each end: any ``p`` and any prior make a bracket."""
    low = new if new.lower > old.lower else old
    high = new if new.upper < old.upper else old
    allowed = tolerance or default_tolerance(game, low.lower, high.upper)
    return Answer(low.lower, high.upper, high.p, low.prior, allowed, new.warm)


def _simplex(
    game: Payoff,
    wide: bool,
    start: Ints,
    tolerance: float | None,
    cutoff: float,
    cancellation: float,
    deadline: Deadline,
) -> Answer:
    for _ in range(_MOST_PAUSES):
        paused, lower, upper, allowed, p, prior, start = simplex.solve(
            *game, wide, start, tolerance or -1.0, cutoff, cancellation, MAX_SHORT_SIDE
        )
        if not paused or deadline.passed:
            break
    return Answer(lower, upper, p, prior, allowed, (game.means.shape, start))


def _steps(game: Payoff) -> int:
    """Return how many first-order steps save about as much pivoting as they cost."""
    return int(4.5 * math.sqrt(min(game.means.shape)))


def _guess(game: Payoff, wide: bool, paused: Ints, deadline: Deadline) -> Ints:
    """Return the basis that a first-order method points to, or failing that the paused one."""
    # Pivoting on is quicker than waiting for the compiler, but not than loading from the cache.
    if not ready(first_order.approximate, within=min(deadline.left, _GRACE)):
        return paused
    scores = first_order.approximate(game.locked(), _steps(game))
    size, larger = sorted(np.count_nonzero(each > 0) for each in scores)
    # A vertex has supports of one size. Where these differ much, the method is far from it.
    if not size or larger > 1.25 * size + 8:
        return paused
    columns, rows = (np.argsort(-each)[:size] for each in scores[:: -1 if wide else 1])
    return np.concatenate([[size], columns, rows])


def _by_pools(
    game: Payoff, tolerance: float | None, start: Ints, cutoff: float, deadline: Deadline
) -> Answer:
    """Solve a very tall game on a pool of rows that fits the cache, refilled by each full scan."""
    decisions, models = game.means.shape
    pool = np.arange(0, models, models // _POOL)
    found = np.empty(_POOL, dtype=np.int64)
    for _ in range(100):
        first_row = start[0] + 1 if len(start) else 0
        pool = np.union1d(pool, start[first_row:])
        basis = np.append(start[:first_row], np.searchsorted(pool, start[first_row:]))
        small = Answer(
            *solve(game.take(pool), tolerance, ((decisions, len(pool)), basis), -math.inf, deadline)
        )
        start = small.warm[1].copy()
        start[start[0] + 1 :] = pool[start[start[0] + 1 :]]
        scores = row_bounds(game, small.p, 1.0)
        upper = float(scores[payoff.peaks(scores, found)])
        allowed = tolerance or default_tolerance(game, small.lower, upper)
        if upper - small.lower <= allowed or upper <= max(cutoff, small.upper) or deadline.passed:
            break
        pool = np.append(pool, found)
    prior = _spread(small.prior, pool[: len(small.prior)], models)
    return Answer(small.lower, upper, small.p, prior, allowed, (game.means.shape, start))


def _by_highs(
    game: Payoff, tolerance: float | None, cutoff: float, deadline: Deadline
) -> Answer | None:
    """Stand in for the simplex until it is compiled. ``None`` leaves the game to it after all."""

    def propose(entries: Floats) -> tuple[Floats, Floats]:
        # A proposal may take as long as all before it, so none starts in the second half.
        if entries.size > SMALL and (half.passed or ready(simplex.solve)):
            raise OutOfWork
        return solve_game(entries / (game.max_gap or 1.0))

    half, (decisions, models) = deadline.share(0.5), game.means.shape
    highs = row_bounds(game, np.full(decisions, 1 / decisions), 1.0)
    rows = np.argsort(-highs)[: min(2 * decisions, _FIRST_REPLIES, len(game.kept_rows()))]
    prior = _spread(np.full(len(rows), 1 / len(rows)), rows, models)
    columns = np.argsort(_column_bounds(game, prior))[:_FIRST_REPLIES]
    p = _spread(np.full(len(columns), 1 / len(columns)), columns, decisions)
    answer = Answer(-math.inf, math.inf, p, prior, 0.0, (game.means.shape, _COLD))
    answer = _by_replies(game, answer, propose, tolerance, cutoff)
    is_open = not _settled(answer, cutoff)
    return None if is_open and ready(simplex.solve, within=deadline.left) else answer


def _by_replies(
    game: Payoff,
    answer: Answer,
    propose: Callable[[Floats], tuple[Floats, Floats]],
    tolerance: float | None,
    cutoff: float,
) -> Answer:
    """Solve the game of the strategies' supports, and add each side's best replies."""
    decisions, models = game.means.shape
    rows, columns = np.flatnonzero(answer.prior), np.flatnonzero(answer.p)
    with suppress(OutOfWork):
        while not _settled(answer, cutoff):
            p, prior = propose(game.entries(rows, columns))
            p, prior = _spread(p, columns, decisions), _spread(prior, rows, models)
            highs, lows = row_bounds(game, p, 1.0), _column_bounds(game, prior)
            found = Answer(float(lows.min()), float(highs.max()), p, prior, 0.0, answer.warm)
            answer = _tighter(game, answer, found, tolerance)
            size = len(rows) + len(columns)
            rows, columns = _with_replies(rows, highs), _with_replies(columns, -lows)
            if len(rows) + len(columns) == size:
                break
    return answer


def _with_replies(chosen: Ints, scores: Floats) -> Ints:
    """Add the highest few of the scores that beat all those chosen."""
    better = np.flatnonzero(scores > scores[chosen].max())
    return np.union1d(chosen, better[np.argsort(-scores[better])[: 2 + len(chosen) // 2]])
