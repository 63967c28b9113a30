"""The lower bound by the localized DEC (Foster, Kakade, Qian and Rakhlin, Theorem 3.2)."""

import heapq
import math

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.localized import LocalizedResult, localized_dec
from decopt.core.arrays import EPS, Floats
from decopt.core.errors import InputError
from decopt.core.inputs import refuse_where
from decopt.core.names import position
from decopt.core.references import ReferenceLike, is_member
from decopt.risk.bounds import RegretLowerBound

#: With no reference, each member is compared with every other.
MAX_SEARCHED_MEMBERS = 2000
#: The search over gamma and members stops within this share of the best.
_CLOSE_ENOUGH = 1e-3


def localized_bound(
    models: ModelClass, table: FiniteClass, rounds: int, reference: ReferenceLike
) -> RegretLowerBound:
    """Maximise ``(T / 6) dec_gamma`` of the models within ``gamma / (2^11 T log min(2T, V))``."""
    _check_means(table)
    unit = 2**11 * rounds * math.log(min(2 * rounds, _likelihood_ratio(table))) * (1 + 1e-12)
    best = None
    for member in _members(table, reference):
        best = _best_gamma(table, member, unit, best)
    assert best is not None
    lower = max(best.lower * rounds / 6 * (1 - 4 * EPS), 0.0)
    return RegretLowerBound(
        value=lower,
        lower=lower,
        upper=math.inf,
        ceiling=max(best.upper * rounds / 6 * (1 + 4 * EPS), 0.0),
        converged=best.converged,
        notes=("The reference is the best member.",) if reference is None else (),
        rounds=rounds,
        method="localized",
        reference=best.reference,
        p=best.p,
        prior=best.prior,
        gamma=best.gamma,
        kept=best.kept,
        decisions=table.decision_names,
        models=models,
    )


def _check_means(table: FiniteClass) -> None:
    if not table.sees_rewards:
        raise InputError(
            "The localized theorem is for rewards that are seen, and this class's are separate. "
            'Use method="change-of-measure".'
        )
    axes = [("model", table.model_names), ("decision", table.decision_names)]
    error = table.distributions.mean_error
    outside = (table.means < -error) | (table.means > 1 + error)
    remedy = (
        'the localized bound needs means in [0, 1]. Rescale, or use method="change-of-measure".'
    )
    refuse_where(outside, table.means, "means", remedy, axes)


def _members(table: FiniteClass, reference: ReferenceLike) -> list[int]:
    if is_member(reference):
        return [position(reference, table.model_names, "reference")]
    if reference is not None:
        raise InputError(
            "reference is not a member, and the localized bound needs one. Give a member's name "
            'or position, or use method="change-of-measure".'
        )
    if len(table.means) > MAX_SEARCHED_MEMBERS:
        raise InputError(
            f"reference is None, which tries each of the {len(table.means):,} members; the limit "
            f"is {MAX_SEARCHED_MEMBERS:,}. Give a member."
        )
    return list(range(len(table.means)))


def _likelihood_ratio(table: FiniteClass) -> float:
    """Return V, at least e. Infinity is always safe, as it only shrinks the radius."""
    cells = table.distributions.cells("hellinger")
    if (chances := cells.distributions.outcome_probabilities()) is None:
        return math.inf
    most, least = chances.max(axis=0), chances.min(axis=0)
    played = cells.by_cell(np.ones(len(table.decision_names))) > 0
    with np.errstate(all="ignore"):
        ratios = np.where(most > 0, most / least, 1.0)[played]
    return max(float(ratios.max()) * (1 + 4 * cells.distributions.probability_error), math.e)


def _best_gamma(
    table: FiniteClass, member: int, unit: float, best: LocalizedResult | None
) -> LocalizedResult:
    """Improve on ``best`` at one member.

    The DEC falls with gamma until a new model comes within the radius, so only those gammas
    count. A run of them is bounded by the least gamma with the most models, and halved.
    """
    radii: Floats = np.unique(np.abs(table.gaps - table.gaps[member]).max(axis=1))
    # Gamma's own radius covers every model that localize keeps, rounding and all.
    rounding = (
        16 * np.spacing(table.distributions.largest_mean) + 4 * table.distributions.mean_error
    )

    def solve(first: int, last: int) -> LocalizedResult:
        gamma, name = float(radii[first] + rounding) * unit, table.model_names[member]
        return localized_dec(
            table, gamma, float(radii[last]), reference=name, divergence="hellinger", kind="gap"
        )

    best = best or solve(0, 0)
    runs = [(-math.inf, 0, 0), (-math.inf, 1, len(radii) - 1)][: len(radii)]
    while runs:
        ceiling, first, last = heapq.heappop(runs)
        enough = max(best.upper * (1 + _CLOSE_ENOUGH), 0.0)
        if -ceiling <= enough:
            break
        found = solve(first, last)
        if first == last:
            best = found if found.lower > best.lower else best
        elif found.lower > enough:
            middle = (first + last) // 2
            heapq.heappush(runs, (-found.upper, first, middle))
            heapq.heappush(runs, (-found.upper, middle + 1, last))
    return best
