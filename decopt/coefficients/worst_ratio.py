"""The worst information ratio against a reference, which bounds the DEC.

Both kinds are solved by matrix games. Divergences come as a lower and an upper table: ``p`` is
scored on the first, and a prior on the second.
"""

import math
from bisect import insort
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decopt.classes.adapter import divergence_of, finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.information import RATIO_TOLERANCE, best_pair, least_ratio
from decopt.coefficients.offset import dec_program
from decopt.coefficients.tables import divergence_bounds
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.display import Rows, at_most, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, PRIOR, Tabular
from decopt.core.inputs import as_choice, as_number
from decopt.core.names import Names
from decopt.core.program import Bracket, End
from decopt.core.references import ReferenceLike, snapshot
from decopt.core.results import Result, report_open, setting
from decopt.numerics.games.program import GameProgram

#: The most models x decisions, and the most models.
MAX_CELLS, MAX_MODELS = 2_000_000, 100_000
_MOST_GAMES = 1000
_MOST_CUTTING_ROUNDS = 300


class RatioTables(NamedTuple):
    """(models, decisions) gaps, and bounds on the divergences."""

    gaps: Floats
    low: Floats
    high: Floats

    @property
    def pad(self) -> float:
        """Bound the relative error of an average over decisions, and of a few steps after it."""
        return 2 * (int(self.gaps.shape[1]) + 8) * EPS


class _RatioGame(NamedTuple):
    """The game at one gamma: its ``4 gamma dec``, and each model's averages under its ``p``."""

    gamma: float
    height: float
    regrets: Floats
    gains: Floats


def _ratio(
    lower: float, upper: float, p: Floats, prior: Floats, at: float | None = None
) -> Bracket:
    """For the Bayesian ratio, ``at`` is a gamma at which ``4 gamma dec`` is at least ``lower``."""
    return Bracket(End(lower, (prior, at)), End(upper, p), RATIO_TOLERANCE * lower)


def bayesian(tables: RatioTables) -> Bracket:
    """Bracket ``max_prior min_p (prior' gaps p)^2 / (prior' divergences p) = sup 4 gamma dec``.

    Each game's prior bounds the supremum from below. From above, the games' distributions are
    joined, linearly in ``1 / gamma``, into one for every gamma. Along each stretch a model's
    ``4 gamma payoff`` is a parabola, and a stretch whose peak is too high gets another game.
    """
    gaps, low, high = tables
    free = gaps.max(axis=0) == 0
    if free.any():
        return _ratio(0.0, 0.0, _uniform(free), _uniform(np.ones(len(gaps), dtype=bool)), 0.0)
    nearest = gaps[high.max(axis=1).argmin()]
    limits = [_averages(tables, _uniform(among)) for among in (nearest == 0, ~free)]
    nodes: list[_RatioGame] = []
    lower, witness, upper, warm = -1.0, (np.empty(0), 0.0), math.inf, None
    wanted = [float(gaps.max()) / (float(high.max()) or 1.0)]
    while wanted and len(nodes) < _MOST_GAMES:
        for gamma in wanted:
            # Exploring a little too much allows for rounding where large terms cancel.
            payoff = gaps - gamma * (1 - RATIO_TOLERANCE / 8) * low
            solution = GameProgram.from_payoff(payoff).solve(warm=warm)
            prior, warm = solution.prior, solution.warm
            pad = 2 * (int(np.count_nonzero(prior)) + 4) * EPS
            bound, peak = least_ratio(prior @ gaps * (1 - pad), prior @ high * (1 + pad))
            if bound > lower:
                lower, witness = bound, (prior, peak)
            regrets, gains = _averages(tables, solution.p)
            height = 4 * gamma * float((regrets - gamma * gains).max())
            insort(nodes, _RatioGame(gamma, height, regrets, gains), key=lambda node: node.gamma)
        if lower == math.inf:
            break
        target = lower * (1 + RATIO_TOLERANCE)
        peaks = _peaks(nodes, limits, target, tables.pad)
        upper = min(upper, max(peaks))
        gammas = [node.gamma for node in nodes]
        between = [math.sqrt(first) * math.sqrt(second) for first, second in pairwise(gammas)]
        splits = [gammas[0] / 8, *between, gammas[-1] * 8]
        wanted = [
            gamma
            for gamma, peak in zip(splits, peaks, strict=True)
            if peak > target
            and gamma not in gammas
            and gamma * float(high.max()) < 1e100 * gaps.max()
        ]
    prior, peak = witness
    return _ratio(lower, upper, best_pair(prior @ gaps, prior @ low), prior, peak)


def _peaks(
    nodes: list[_RatioGame], limits: list[tuple[Floats, Floats]], target: float, pad: float
) -> list[float]:
    """Bound ``4 gamma dec`` before the first node, between each two, and after the last."""
    # A node below the target serves a somewhat larger gamma than its own. There it explores more
    # than it must, which allows for the straight line to the next node.
    moved = [
        node._replace(gamma=node.gamma * math.sqrt(max(target / max(node.height, target / 4), 1)))
        if target > 0
        else node
        for node in nodes
    ]
    stretches = pairwise([moved[0]._replace(gamma=0.0), *moved])
    tail = min(_tail(moved[-1], *limit) for limit in limits)
    return [peak * (1 + pad) for peak in (*(_stretch(*ends) for ends in stretches), tail)]


def _stretch(start: _RatioGame, end: _RatioGame) -> float:
    """Maximise ``first (1 - t) + last t + bulge t (1 - t)`` over models and t in [0, 1]."""
    first, last = (4 * n.gamma * (n.regrets - n.gamma * n.gains) for n in (start, end))
    bulge = 4 * (end.gamma - start.gamma) * (end.gamma * end.gains - start.gamma * start.gains)
    excess = np.maximum(bulge - np.abs(last - first), 0.0)
    rise = excess * (excess / np.where(excess > 0, 4 * bulge, 1.0))
    return float((np.maximum(first, last) + rise).max())


def _tail(last: _RatioGame, regrets: Floats, gains: Floats) -> float:
    """Bound the stretch to infinite gamma, along which ``p`` tends to one with these averages."""
    slope = np.maximum(regrets - last.gamma * (last.gains + gains), 0.0)
    with np.errstate(divide="ignore", over="ignore"):
        rise = slope / np.where(slope > 0, gains, 1.0) * slope
    return float((4 * last.gamma * (last.regrets - last.gamma * last.gains) + rise).max())


def frequentist(tables: RatioTables) -> Bracket:
    """Bracket ``min_p max_M (p.gaps_M)^2 / (p.divergences_M)`` by cutting planes.

    A model's ratio is ``max_w 2 w regret - w^2 gain``, so each pair of a model and a ``w`` is one
    row of a matrix game whose value is a lower bound. Rows are added at the game's own ``p``.
    """
    allowed, forcing = _playable(tables)
    if not allowed.any():
        return _ratio(math.inf, math.inf, _uniform(~allowed), _uniform(forcing))
    tables = RatioTables(*(table[:, allowed] for table in tables))
    best = trial = _uniform(allowed)[allowed]
    lower, upper, prior = 0.0, math.inf, _uniform(np.ones(len(forcing), dtype=bool))
    rows, owners = np.empty((0, len(best))), np.empty(0, dtype=np.int64)
    for _ in range(_MOST_CUTTING_ROUNDS):
        # The game's p may give some model no information at all, which a mixture cannot.
        for share in (1.0, 1 - 1e-9, 0.9, 0.5):
            mixed = share * trial + (1 - share) * best
            if (worst := float(_ratios(tables, mixed).max())) < upper:
                upper, better = worst, mixed
        if upper == math.inf:
            break
        best = better
        if upper <= lower * (1 + RATIO_TOLERANCE):
            break
        for p in (trial, best):
            owned, new = _planes(tables, p, lower, upper)
            rows, owners = np.vstack([rows, new]), np.append(owners, owned)
        # A game's default tolerance grows with its largest entry, which an early row can make huge.
        solution = GameProgram.from_payoff(rows).solve(tolerance=RATIO_TOLERANCE / 100 * upper)
        trial = solution.p
        if solution.lower > lower:
            lower, prior = (
                solution.lower,
                np.bincount(owners, solution.prior, len(prior)).astype(float),
            )
    p = np.zeros(len(allowed))
    p[allowed] = best
    return _ratio(lower, upper, p, prior)


def _planes(tables: RatioTables, p: Floats, lower: float, upper: float) -> tuple[Ints, Floats]:
    """Return the models whose ratios at ``p`` are highest, and a row that supports each."""
    ratios = _ratios(tables, p)
    worst = np.argsort(-ratios)[: 2 * len(p) + 8]
    worst = worst[ratios[worst] > lower]
    gaps, high = tables.gaps[worst], tables.high[worst]
    slopes = (np.minimum(ratios[worst], 2 * upper) / (gaps @ p))[:, None]
    return worst, 2 * slopes * gaps * (1 - 4 * EPS) - slopes * (slopes * high) * (1 + 4 * EPS)


def _playable(tables: RatioTables) -> tuple[Mask, Mask]:
    """Mark the decisions that a ``p`` of finite ratio may play, and the models that forbid others.

    A model that no playable decision reveals must lose nothing at any of them.
    """
    allowed = np.ones(tables.gaps.shape[1], dtype=bool)
    hidden = np.zeros(len(tables.gaps), dtype=bool)
    while allowed.any():
        hidden = tables.high[:, allowed].max(axis=1) == 0
        costly = tables.gaps[hidden].any(axis=0)
        if not (allowed & costly).any():
            break
        allowed &= ~costly
    return allowed, hidden


def _ratios(tables: RatioTables, p: Floats) -> Floats:
    regrets, gains = _averages(tables, p)
    with np.errstate(divide="ignore", over="ignore"):
        return regrets / np.where(regrets > 0, gains, 1.0) * regrets


def _averages(tables: RatioTables, p: Floats) -> tuple[Floats, Floats]:
    """Return each model's regret under ``p``, rounded up, and its divergence, rounded down."""
    return tables.gaps @ p * (1 + tables.pad), tables.low @ p * (1 - tables.pad)


def _uniform(among: Mask) -> Floats:
    return among / np.count_nonzero(among)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WorstRatio(Result, Tabular):
    """The worst information ratio against a reference. It may be infinite.

    Attributes
    ----------
    p
        Frequentist: the distribution over ``decisions`` that achieves ``upper``. Bayesian: the
        best reply to ``prior``, on two decisions at most.
    prior
        Bayesian: the prior that achieves ``lower``. Frequentist: the weights of the hard models.
    gamma
        Bayesian: a gamma at which ``4 gamma dec`` is at least ``lower``. It is very large if
        the supremum is reached only in the limit.
    kind, divergence, reference
        What was solved.
    decisions, models
        The names that ``p`` weighs, and the class.
    """

    p: Floats
    prior: Floats
    gamma: float | None
    decisions: Names
    kind: str
    divergence: str
    reference: ReferenceLike
    models: FiniteClass = field(metadata={"json": False})

    _tables = (PLAY, PRIOR)

    def dec_upper_bound(self, gamma: float) -> float:
        """Return ``upper / (4 gamma)``, which the DEC at this reference never exceeds."""
        bound = self.upper / (4 * as_number(gamma, "gamma", strict=True))
        return float(bound * (1 + 2 * EPS) + 4 * self.models.distributions.mean_error)

    def _title(self) -> str:
        return f"Worst information ratio ({self.kind}): {self.value:.6g}"

    def _details(self) -> Rows:
        rows = setting(self.models.model_names, self.reference, self.divergence)
        hard = ("hard models", heaviest(self.models.model_names, self.prior))
        if self.lower == math.inf:
            return [*rows, hard, ("infinite", "Every p costs some model regret and hides it.")]
        bound = f"at most {at_most(self.upper / 4)} / gamma"
        return [*rows, ("play", heaviest(self.decisions, self.p)), hard, ("DEC", bound)]


def worst_information_ratio(
    models: ModelClass,
    *,
    reference: ReferenceLike,
    divergence: str | None = None,
    kind: str = "bayes",
) -> WorstRatio:
    """Compute the worst ``(E_p gap_M)^2 / E_p D(M, reference)``, where 0/0 is 0.

    Either kind gives ``dec <= ratio / (4 gamma)`` for every gamma. The bracket closes to 1e-6 of
    the value. A gap or a divergence that rounding cannot tell from 0 counts as 0. In a
    categorical, contextual or MDP class, a ``Mixture`` that all but equals a member can blur the
    divergences by more than that, which raises ``AccuracyError`` with the wider bracket.

    Parameters
    ----------
    models
        A class with finitely many members.
    reference, divergence
        As in :func:`dec`, for one reference.
    kind
        ``"bayes"`` is ``max_prior min_p``, with both expectations taken over the prior too. It
        equals ``sup_gamma 4 gamma dec``. ``"frequentist"`` is ``min_p max_M``, which is at least
        as large and may be infinite. The Bayesian upper end covers every gamma, not a grid.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> result = worst_information_ratio(needles, reference=[0.5, 0.5])
    >>> round(result.value, 5), round(result.dec_upper_bound(5.0), 5)
    (0.5, 0.025)
    """
    reference = reference_of(models, reference)
    table = finite_table(models, "worst_information_ratio")
    divergence = divergence_of(table, divergence)
    solve = (
        bayesian if as_choice(kind, "kind", ("bayes", "frequentist")) == "bayes" else frequentist
    )
    count, decisions = table.means.shape
    if count * decisions > MAX_CELLS or count > MAX_MODELS:
        raise InputError(
            f"The class has {count:,} models x {decisions:,} decisions; the worst information "
            f"ratio takes at most {MAX_CELLS:,} cells and {MAX_MODELS:,} models. Use a smaller "
            "class, or read 4 gamma dec off dec_curve."
        )
    dec_program(table, 1e-3, reference=reference, divergence=divergence)  # Refuses an infinite KL.
    # The frequentist ratio is infinite at the least hidden gap, so rounding must not make one.
    gaps = table.gaps * (table.gaps > 2 * table.distributions.mean_error)
    found = solve(RatioTables(gaps, *divergence_bounds(table, reference, divergence)))
    prior, gamma = found.low.witness
    result = WorstRatio(
        value=found.upper,
        lower=found.lower,
        upper=found.upper,
        converged=found.upper <= found.lower * (1 + RATIO_TOLERANCE),
        p=found.high.witness,
        prior=prior,
        gamma=gamma,
        decisions=table.decision_names,
        kind=kind,
        divergence=divergence,
        reference=snapshot(reference),
        models=table,
    )
    if not result.converged:
        remedy = "Some divergences may be lost in rounding; try a member as the reference."
        report_open(result, found.tolerance, remedy)
    return result
