"""The change-of-measure program: the least regret per round that one reference allows.

With ``x = p.gaps[M] / B[M]``, ``B[M]`` the largest gap of ``M``, and ``c = T p.KL(R || M)``::

    minimise r  subject to  kl(x, r / B[M]) <= c  for each M with x > r / B[M]

Each constraint is the envelope, over ``lambda >= 0``, of constraints that are linear in ``p``::

    lambda x - c <= log(1 + (r / B[M]) (exp(lambda) - 1))

So the fast route keeps a few pairs ``(M, lambda)`` as the rows of a matrix game. The game's
``p`` shows which pairs to add, and its prior is a certificate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.inputs import as_vector, as_weights
from decopt.core.names import as_names
from decopt.core.program import Bracket, End
from decopt.noise.divergences import kl_terms
from decopt.numerics.games.program import GameProgram

#: The default width of the bracket, as a share of its value.
RELATIVE_TOLERANCE = 1e-7

_MAX_STEPS = 200
#: With the rows that are kept, a game stays within the engine's size.
_MOST_NEW_ROWS = 800
_MAX_NEWTON_STEPS = 60
#: A member as the reference has the multiplier 0 in the limit, and these stand in for the limits.
_LEAST_MULTIPLIER, _MOST_MULTIPLIER = 1e-13, 300.0
#: Past this cost a model counts as infinitely far, and the play below is enough to rule it out.
_MOST_COST, _LEAST_PLAY = 1e60, 1e-50
#: Shares and spans below this are treated as 0, on the safe side, to stay clear of underflow.
_NEGLIGIBLE = 1e-100


class _Tables(NamedTuple):
    """The program's data, all rounded one way. ``shares`` are gaps over ``spans``."""

    shares: Floats
    costs: Floats
    spans: Floats

    def take(self, rows: Ints) -> "_Tables":
        return _Tables(self.shares[rows], self.costs[rows], self.spans[rows])


class ChangeOfMeasure:
    """The program for (models, decisions) tables of gaps and of ``KL(reference || model)``.

    ``gap_error`` is the absolute error of a gap, ``rounding`` the relative error of a KL, and
    ``drift`` the absolute error of its root.
    """

    def __init__(
        self,
        gaps: Floats,
        divergences: Floats,
        rounds: int,
        *,
        gap_error: float = 0.0,
        rounding: float = 0.0,
        drift: float = 0.0,
    ) -> None:
        self.rounds = rounds
        # A power of two, so that dividing by it rounds nothing.
        self._unit = math.ldexp(1.0, math.frexp(max(float(gaps.max()), gap_error))[1])
        gaps, error = gaps / self._unit, gap_error / self._unit
        spans = gaps.max(axis=1)
        wide = np.where(spans + error > 0, np.maximum(spans + error, _NEGLIGIBLE), 0.0)
        narrow = np.maximum(spans - error, _NEGLIGIBLE**2)
        roots = np.sqrt(np.minimum(divergences, 2 * _MOST_COST))
        slack, rounding = 8 * EPS, rounding + 32 * EPS
        # The lower end is proved on tables that favour the learner, and the upper on the reverse.
        easy = _Tables(
            np.maximum(gaps - error, 0.0) * (1 - slack) / np.maximum(wide, _NEGLIGIBLE)[:, None],
            np.square(roots + drift) * (rounds * (1 + rounding)) + _NEGLIGIBLE**2,
            narrow * (1 - slack),
        )
        self._hard = _Tables(
            np.minimum((gaps + error) * (1 + slack) / narrow[:, None], 1.0),
            np.square(np.maximum(roots - drift, 0.0)) * (rounds * (1 - rounding)),
            wide * (1 + slack),
        )
        far = easy.costs > _MOST_COST
        self._revealing = far.any(axis=0)
        self.infinitely_far = int(far.any(axis=1).sum())
        #: The models that take part: those with a gap and a finite KL.
        self.kept: Ints = np.flatnonzero((narrow > _NEGLIGIBLE) & ~far.any(axis=1))
        self._easy = easy.take(self.kept)

    def solve(
        self,
        *,
        tolerance: float | None = None,
        relative: float = RELATIVE_TOLERANCE,
        start: Floats | None = None,
        cutoff: float = -math.inf,
    ) -> Bracket:
        """Return the best bracket found, closed or not; stop early once it is below ``cutoff``.

        The lower end's witness is the prior with the multipliers. The upper end is the ceiling on
        what this reference can prove, and its witness is a ``p`` with ``T r`` at most that.
        """
        models, decisions = self._hard.shares.shape
        scale, side = self.rounds * self._unit, min(models, decisions, _MOST_NEW_ROWS // 2)

        def allowed(rate: float) -> float:
            rounding = 64 * (side + 4) * EPS
            if tolerance is not None:
                return max(tolerance / scale, rounding)
            return relative * rate + 1e-9 / self.rounds + rounding

        best = p = np.full(decisions, 1 / decisions) if start is None else start
        lower, upper = 0.0, math.inf
        prior, multipliers = np.zeros(models), np.zeros(models)
        rows, slopes = np.empty(0, dtype=np.int64), np.empty(0)
        for _ in range(_MAX_STEPS):
            rates, tangents = _least_rates(self._easy, p)
            if (rate := float(rates.max(initial=0.0))) < upper:
                best, upper = p, rate
            if upper - lower <= allowed(lower) / 2 or upper * scale <= cutoff:
                break
            worst = np.argsort(-rates)[: 2 * side + 8]
            worst = worst[rates[worst] > lower]
            rows, slopes = np.append(rows, worst), np.append(slopes, tangents[worst])
            payoff, row_scales = _cuts(self._easy.take(rows), slopes, upper)
            game = GameProgram.from_payoff(payoff).solve(tolerance=(upper - lower) / 1024)
            p, weights = game.p, game.prior * row_scales
            # By Jensen's inequality, a model's rows do best as one, at their mean multiplier.
            total = np.bincount(self.kept[rows], weights, models)
            mean = np.bincount(self.kept[rows], weights * slopes, models) / (total + (total == 0))
            total = total / total.sum()
            if (rate := self._proved_rate(total, mean)) > lower:
                lower, prior, multipliers = rate, total, mean
            tightest = np.argsort(-(payoff @ p) - game.prior)[: 8 * side + 32]
            rows, slopes = rows[tightest], slopes[tightest]

        best = np.where(self._revealing, np.maximum(best, _LEAST_PLAY), best)
        lower_end, ceiling = self._scaled(lower, self._feasible_rate(best))
        # What rounding in the tables adds is no fault of the solve, and widens the default.
        width = allowed(lower) * scale + max(ceiling - upper * scale, 0.0) + 4 * math.ulp(0.0)
        return Bracket(End(lower_end, (prior, multipliers)), End(ceiling, best), tolerance or width)

    def bracket(self, p: Any, prior: Any, multipliers: Any) -> tuple[float, float]:
        """Recompute the bracket from a distribution ``p`` and a certificate, whoever found them.

        ``prior`` and ``multipliers`` have one entry for each model, and ``prior`` may have any sum.
        """
        models, decisions = (as_names(None, size, "names") for size in self._hard.shares.shape)
        p = as_weights(p, "p", "decision", decisions)
        prior = np.maximum(as_vector(prior, "prior", "model", models), 0.0)
        prior /= prior.max() or 1.0
        multipliers = as_vector(multipliers, "multipliers", "model", models)
        multipliers = np.clip(multipliers, _LEAST_MULTIPLIER, _MOST_MULTIPLIER)
        return self._scaled(self._proved_rate(prior, multipliers), self._feasible_rate(p))

    def to_cvxpy(self) -> Any:
        """State the program, whose value is ``T r``, with exponential cones.

        The first constraint's dual is the prior. The second's, over the prior, is the multiplier.
        Both are for the models in ``kept``.
        """
        import cvxpy as cp

        shares, costs, spans = self._easy
        p = cp.Variable(shares.shape[1], nonneg=True, name="p")
        rate = cp.Variable(nonneg=True, name="rate")
        seen, unseen = cp.Variable(len(spans)), cp.Variable(len(spans))
        kl = cp.rel_entr(seen, unseen) + cp.rel_entr(1 - seen, 1 - unseen)
        constraints = [
            kl <= costs @ p,
            shares @ p <= seen,
            cp.multiply(spans, unseen) <= rate,
            cp.sum(p) == 1,
        ]
        return cp.Problem(cp.Minimize(self.rounds * self._unit * rate), constraints)

    def _scaled(self, lower: float, upper: float) -> tuple[float, float]:
        lower, upper = lower * self.rounds * (1 - 2 * EPS), upper * self.rounds * (1 + 2 * EPS)
        above = math.nextafter(upper * self._unit, math.inf) if upper else 0.0
        return math.nextafter(lower * self._unit, 0.0), above

    def _proved_rate(self, prior: Floats, multipliers: Floats) -> float:
        """Return the largest ``r`` at which the certificate's inequality surely holds."""
        used = np.flatnonzero((prior[self.kept] > 0) & (multipliers[self.kept] > 0))
        shares, costs, spans = self._easy.take(used)
        weights, slopes = prior[self.kept[used]], multipliers[self.kept[used]]
        pad = (len(used) + 16) * EPS
        gains, losses = (weights * slopes) @ shares, weights @ costs
        room = float((gains * (1 - pad) - losses * (1 + pad)).min()) * (1 - pad)
        if not room > _NEGLIGIBLE**2:
            return 0.0
        growth = np.expm1(slopes) / spans
        with np.errstate(over="ignore"):
            rate = min(float((np.expm1(room / weights) / growth).min()), 1.0)
        # The right side is convex in log r, so Newton's method falls to the root from above.
        for _ in range(_MAX_NEWTON_STEPS):
            terms = rate * growth
            excess = float(weights @ np.log1p(terms)) * (1 + pad) - room
            if excess <= 0:
                return rate
            rate *= math.exp(-excess / float(weights @ (terms / (1 + terms))) - 4 * pad)
        return 0.0

    def _feasible_rate(self, p: Floats) -> float:
        """Return an ``r`` at which ``p`` surely meets every constraint."""
        pad = (len(p) + 16) * EPS
        shares, costs, spans = self._hard
        seen = np.minimum(shares @ p * (1 + 2 * pad) + _NEGLIGIBLE, 1.0)
        cost = costs @ p * (1 - 2 * pad) - _NEGLIGIBLE**2
        unseen = np.maximum(_invert_kl(seen, np.maximum(cost, 0.0))[0], _NEGLIGIBLE)
        margin = 1e-14
        while margin < 1:
            unseen = np.minimum(unseen * (1 + margin), seen)
            apart = seen - unseen
            kl = kl_terms(seen, unseen, apart) + kl_terms(1 - seen, 1 - unseen, -apart)
            fails = (apart > 0) & (kl * (1 + 32 * EPS) > cost)
            if (spans * seen)[fails].max(initial=0.0) <= (spans * unseen)[~fails].max(initial=0.0):
                break
            margin *= 8
        return float((spans * np.where(fails, seen, unseen)).max())


def _least_rates(tables: _Tables, p: Floats) -> tuple[Floats, Floats]:
    """Return the least ``r`` that each model allows at ``p``, and the multiplier that shows it."""
    unseen, multipliers = _invert_kl(tables.shares @ p, tables.costs @ p)
    return tables.spans * unseen, multipliers


def _invert_kl(seen: Floats, cost: Floats) -> tuple[Floats, Floats]:
    """Find the least ``y`` with ``kl(x, y) <= c``, and ``lambda = logit x - logit y``.

    In terms of lambda the divergence is ``lambda x + log(1 - x + x exp(-lambda))``, which is
    convex, so Newton's method converges from any start.
    """
    x = np.clip(seen, _NEGLIGIBLE, 1 - EPS)
    most = np.clip((cost - np.log1p(-x)) / x, _LEAST_MULTIPLIER, _MOST_MULTIPLIER)
    slopes = np.clip(np.sqrt(2 * cost / (x * (1 - x))), _LEAST_MULTIPLIER, most)
    for _ in range(_MAX_NEWTON_STEPS):
        fall, rest = -np.expm1(-slopes), 1 - x + x * np.exp(-slopes)
        # Two forms of one function: each cancels where the other does not.
        low = slopes * x + np.log1p(-x * fall)
        high = np.log1p((1 - x) * np.expm1(slopes)) - slopes * (1 - x)
        excess = np.where(x < 0.5, low, high) - cost
        moved = np.clip(slopes - excess * rest / (x * (1 - x) * fall), _LEAST_MULTIPLIER, most)
        step, slopes = np.abs(moved - slopes), moved
        if (step <= 1e-6 * np.minimum(slopes, 1.0) + 1e-14).all():
            break
    return np.maximum(np.expm1(slopes * seen - cost), 0.0) / np.expm1(slopes), slopes


def _cuts(tables: _Tables, slopes: Floats, rate: float) -> tuple[Floats, Floats]:
    """Return the rows of the game at ``rate``, and the scale that puts each in units of ``r``."""
    inverse = tables.spans / np.expm1(slopes)
    rows = slopes[:, None] * tables.shares - tables.costs - np.log1p(rate / inverse)[:, None]
    scales = inverse + rate
    return rows * scales[:, None], scales
