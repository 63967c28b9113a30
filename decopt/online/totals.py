"""A few repeated outcomes that have a log's counts, totals and scatter, and so teach the same."""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.distributions import SeparateRewards
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_vector, refuse_where
from decopt.core.names import Names, Position
from decopt.noise import Binomial, Exponential, Poisson
from decopt.noise.base import MeansAlone
from decopt.noise.categorical import Lotteries
from decopt.noise.gaussian import Gaussians

#: The most pulls of one decision, below which counts are exact.
MAX_PULLS = 10**15
#: A decision, an outcome, and how many times it came.
Repeated = tuple[Position, float, int]


class Scale(NamedTuple):
    """What a class says of its outcomes, where their count, total and scatter tell all."""

    #: Whether they are whole numbers, or ``None`` if it does not say, and their range.
    whole: bool | None = None
    low: float = -math.inf
    high: float = math.inf
    #: The coefficients of 1, the mean and its square in their variance, if it is known.
    variance: tuple[Any, float, float] | None = None
    #: Whether an outcome is a symbol's position, which pays something else.
    symbols: bool = False


_CLICKS = Scale(True, 0, 1, (0, 1, -1))


def scale_of(models: ModelClass, sigma: float | None) -> Scale | None:
    """Describe a class's outcomes, unless their sums lose something. ``sigma`` is as stated."""
    _, graph, observations = models.feedback
    if models.contexts or models.needs_context or graph is not None or observations is not None:
        return None
    if type(models).signal is not ModelClass.signal:  # Its symbols have names.
        return None
    if not (models.is_finite or models.coordinates):
        shown = None
    elif models.extent().laws is not None:
        return None
    else:
        shown = (models.finite() if models.is_finite else models.blank_table()).distributions
        shown = shown.shown if isinstance(shown, SeparateRewards) else shown
    if shown is None or isinstance(noise := shown.noise, MeansAlone):
        return Scale(variance=None if sigma is None else (sigma**2, 0, 0))
    if isinstance(shown, Lotteries):
        return _CLICKS._replace(symbols=True) if shown.probabilities.shape[2] == 2 else None
    if shown.is_binary:
        return _CLICKS
    if isinstance(shown, Gaussians):  # Members of different noise are told apart by the squares.
        sigmas = np.broadcast_to(shown.sigma, shown.means.shape)
        return Scale(
            False, variance=(sigmas[0] ** 2, 0, 0) if (sigmas == sigmas[0]).all() else None
        )
    if isinstance(noise, Binomial):
        return Scale(True, 0, noise.trials, (0, 1, -1 / noise.trials))
    if isinstance(noise, Poisson):
        return Scale(True, 0, variance=(0, 1, 0))
    return Scale(False, 0, variance=(0, 0, 1)) if isinstance(noise, Exponential) else None


def as_sums(pulls: Any, totals: Any, squares: Any, names: Names, scale: Scale) -> Floats:
    """Check a user's sums, and return the (3, decisions) pulls, totals and scatter."""
    axes = [("decision", names)]
    pulls = as_vector(pulls, "pulls", "decision", names)
    totals = as_vector(totals, "totals", "decision", names)
    unfit = (pulls < 0) | (pulls > MAX_PULLS) | (pulls % 1 != 0)
    refuse_where(unfit, pulls, "pulls", f"give a whole number from 0 to {MAX_PULLS:.0e}.", axes)
    refuse_where((pulls == 0) & (totals != 0), totals, "totals", "it has no pulls.", axes)
    means = totals / np.maximum(pulls, 1)
    if scale.whole is None and squares is None and not _unfit(_CLICKS, totals, means).any():
        scale = _CLICKS
    kind = f"{'whole ' * bool(scale.whole)}numbers in [{scale.low:g}, {scale.high:g}]"
    remedy = f"no {kind}, one for each pull, add up to that."
    refuse_where(_unfit(scale, totals, means), totals, "totals", remedy, axes)
    if squares is not None:
        squares = as_vector(squares, "squares", "decision", names)
        scatter, slack = squares - totals * means, 1e-9 * np.abs(squares)
        unfit = (scatter < -slack) | ((pulls <= 1) & (scatter > slack))
        remedy = "no outcomes with these pulls and totals have that sum of squares."
        refuse_where(unfit, squares, "squares", remedy, axes)
    elif scale.variance is not None:
        constant, slope, curve = scale.variance
        # Clicks scatter exactly so. Other outcomes lose one degree of freedom to their average.
        degrees = pulls if scale.high == 1 else pulls - 1
        scatter = degrees * (constant + means * (slope + curve * means))
    elif pulls.max() > 1:
        raise InputError(
            "These totals are no counts of clicks, and the noise is not known. Give squares=, the "
            "sum of each decision's squared outcomes, or give the agent sigma."
        )
    else:
        scatter = np.zeros(len(names))
    return np.array([pulls, totals, np.maximum(scatter, 0.0) * (pulls > 1)])


def _unfit(scale: Scale, totals: Floats, means: Floats) -> Any:
    return (means < scale.low) | (means > scale.high) | (bool(scale.whole) & (totals % 1 != 0))


def repeated_outcomes(sums: Floats, scale: Scale) -> list[Repeated]:
    """Spell out such sums in three outcomes a decision at most. Whole ones round the scatter."""
    rows: list[Repeated] = []
    for decision in np.flatnonzero(sums[0]).tolist():
        pulls, total, scatter = sums[:, decision].tolist()
        count, mean, variance = int(pulls), total / pulls, scatter / pulls
        clicks = total % 1 == 0 and math.isclose(variance, mean * (1 - mean), abs_tol=1e-12)
        if scale.whole or (scale.whole is None and clicks and 0 <= mean <= 1):
            low = int(max(math.floor(mean - math.sqrt(variance)), scale.low, 0))
            reach = variance / (mean - low) if mean > low else 1.0
            high = int(min(max(round(mean + reach), math.floor(mean) + 1), scale.high))
            highs, rest = divmod(int(total) - count * low, max(high - low, 1))
            parts = [(low, count - highs - (rest > 0)), (high, highs), (low + rest, int(rest > 0))]
        elif count > 1 and variance:
            # Few are high where the low ones would otherwise leave the range.
            room = 1 / (1 + variance / (mean - scale.low) ** 2)
            highs = max(int(count * room / 2), 1)
            step = math.sqrt(variance * highs / (count - highs))
            parts = [(mean - step, count - highs), (mean + variance / step, highs)]
        else:
            parts = [(mean, count)]
        rows += [(Position(decision), outcome, times) for outcome, times in parts if times]
    return rows
