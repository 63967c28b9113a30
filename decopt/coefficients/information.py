"""The information ratio of one prior, and the distribution of information-directed sampling."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.box import Box, spread
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.arrays import EPS, Floats, Mask, Seed, sum_error
from decopt.core.display import Rows, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, PRIOR, Tabular
from decopt.core.inputs import as_choice, as_number, as_prior, as_rng
from decopt.core.names import Names
from decopt.core.results import Result, report_open
from decopt.noise.divergences import kl_terms
from decopt.numerics import pairs

#: The share of its value to which an information ratio is closed.
RATIO_TOLERANCE = 1e-6
#: How many members stand for a prior on a box.
_DRAWS = 4096
GAINS = ("variance", "mutual")
#: A smaller weight times a gap could underflow.
_LEAST_WEIGHT = 1e-250
_GAIN_NAMES = {
    "variance": "variance of the mean reward, given the best decision",
    "mutual": "mutual information of the outcome and the best decision, in nats",
}


def best_pair(regrets: Floats, gains: Floats) -> Floats:
    """Minimise ``(p.regrets)^2 / (p.gains)``, on two decisions. No entry is negative; 0/0 is 0."""
    p = np.empty(len(regrets))
    pairs.best_pair(np.ascontiguousarray(regrets), gains / _unit(gains), p)
    return p


def ratio_at(p: Floats, regrets: Floats, gains: Floats) -> float:
    """Return ``(p.regrets)^2 / (p.gains)``."""
    unit = _unit(gains)
    return _ratio(float(p @ regrets), float(p @ (gains / unit))) / unit


def least_ratio(regrets: Floats, gains: Floats) -> tuple[float, float]:
    """Return a certified lower bound on the minimum, and the gamma that shows it.

    If ``regrets - gamma * gains >= v`` at every decision, then every ``p`` has
    ``p.regrets >= v + gamma p.gains``, and so a ratio of at least ``4 gamma v``.
    """
    p, unit = best_pair(regrets, gains), _unit(gains)
    regret, gain = float(p @ regrets), float(p @ (gains / unit))
    if regret == 0 or not gains.any():
        return _ratio(regret, 0.0), math.inf
    # Just short of the best gamma, the differences that cancel can absorb their rounding.
    gamma = min((1 - 1e-11) * regret / (2 * max(gain, math.ulp(0.0))) / unit, 1e300 / max(unit, 1))
    return max(4 * (gamma * least_payoff(regrets, gains, gamma)) * (1 - 2 * EPS), 0.0), gamma


def least_payoff(regrets: Floats, gains: Floats, gamma: float) -> float:
    """Return ``min(regrets - gamma * gains)``, padded downward for rounding."""
    with np.errstate(over="ignore"):
        return float((regrets * (1 - 2 * EPS) - gamma * gains * (1 + 2 * EPS)).min())


def _ratio(regret: float, gain: float) -> float:
    if regret == 0:
        return 0.0
    return regret / gain * regret if gain > 0 else math.inf


def _unit(gains: Floats) -> float:
    """Return a power of 2 near the largest gain, lest a tiny share of a tiny gain underflow."""
    return math.ldexp(1.0, math.frexp(gains.max())[1] - 1)


class Gains(NamedTuple):
    """Each decision's gain, and what rounding leaves certain of it."""

    values: Floats
    low: Floats
    high: Floats


class Beliefs:
    """A prior, with the members grouped by their best decision. A tie goes to the first."""

    def __init__(
        self, models: FiniteClass, prior: Floats, gain: str, available: Mask | None = None
    ) -> None:
        support = np.flatnonzero(prior)
        means = models.means if available is None else np.where(available, models.means, -np.inf)
        best = means.argmax(axis=1)[support]
        order = best.argsort(kind="stable")
        best, members = best[order], support[order]
        self._starts = np.flatnonzero(np.concatenate([[True], best[1:] != best[:-1]]))
        weights = prior[members]
        #: The decisions that may be best, and the chance that each is.
        self.candidates = best[self._starts]
        self.chances = np.add.reduceat(weights, self._starts)
        self._shares = weights / self.chances[np.searchsorted(self.candidates, best)]
        self._mutual, seen = gain == "mutual", models.distributions
        self._table = (_outcomes(models) if self._mutual else seen.observed_means())[members]
        # Measured from the likeliest member, and later from the likeliest group, a nearly certain
        # prior loses no digits.
        self._offsets = self._table - self._table[weights.argmax()]
        if self._mutual and seen.is_binary:  # 1 - mean was rounded.
            self._offsets[..., 0] = -self._offsets[..., 1]

    def gains(self) -> Floats:
        """Return each decision's gain."""
        return self._total(self._terms(self._shifts()))

    def bracketed_gains(self) -> Gains:
        """Return each decision's gain, with bounds on it."""
        unit = 4 * sum_error(len(self._shares) + self._table.shape[2])
        sizes, likeliest = self._conditional(np.abs(self._offsets)), self.chances.argmax()
        sizes += sizes[likeliest]
        sizes[likeliest] = 0.0
        shifts, errors = self._shifts(), unit * (sizes + self._expected(sizes))
        ends = self._terms(shifts - errors), self._terms(shifts + errors)
        low = np.where(np.abs(shifts) <= errors, 0.0, np.minimum(*ends))
        pad = (16 if self._mutual else 1) * unit
        underflow = np.finfo(float).tiny * self._offsets.any(axis=(0, 2))
        return Gains(
            self._total(self._terms(shifts)),
            self._total(low) * (1 - pad),
            self._total(np.maximum(*ends)) * (1 + pad) + underflow,
        )

    def _shifts(self) -> Floats:
        """Return how far each mean, or outcome's chance, moves on learning the best decision."""
        conditional = self._conditional(self._offsets)
        conditional -= conditional[self.chances.argmax()]
        return conditional - self._expected(conditional)

    def _terms(self, shifts: Floats) -> Floats:
        if not self._mutual:
            return shifts * shifts
        conditional = self._conditional(self._table)
        # An outcome that only a nearly excluded member can emit may underflow in the mixture.
        mixed = np.maximum(self._expected(conditional), np.finfo(float).smallest_subnormal)
        return np.maximum(kl_terms(conditional, mixed, shifts), 0.0)

    def _conditional(self, table: Floats) -> Floats:
        return np.add.reduceat(self._shares[:, None, None] * table, self._starts)

    def _expected(self, by_candidate: Floats) -> Floats:
        mean: Floats = np.einsum("b,bak->ak", self.chances, by_candidate)
        return mean

    def _total(self, terms: Floats) -> Floats:
        total: Floats = np.einsum("b,bak->a", self.chances, terms)
        return total


def _outcomes(models: FiniteClass) -> Floats:
    if (table := models.distributions.outcome_probabilities()) is None:
        raise InputError(
            'gain is "mutual", which needs a table of outcomes, and this '
            f'{models.distributions.kind} class has none. Use gain="variance", or a noise that '
            "gives probabilities()."
        )
    return table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InformationRatio(Result, Tabular):
    """The least information ratio under one prior.

    Attributes
    ----------
    p
        The distribution of information-directed sampling, on two ``decisions`` at most.
    thompson_p, thompson_ratio
        The chance that each decision is best, and the ratio of playing by those chances.
    regrets, gains
        Each decision's expected gap, and its gain.
    prior, gain
        What was solved.
    decisions, models
        The names that ``p`` weighs, and the class.
    estimate
        For a parametric class, the ratio of a sample from the prior. ``models`` is then the sample,
        and the bracket is what holds for every prior.
    """

    p: Floats
    thompson_p: Floats
    thompson_ratio: float
    regrets: Floats
    gains: Floats
    prior: Floats
    gain: str
    decisions: Names
    models: FiniteClass = field(metadata={"json": False})
    estimate: float | None = None
    _least_regrets: Floats = field(metadata={"json": False})
    _most_gains: Floats = field(metadata={"json": False})

    _tables = (PLAY._replace(columns=("p", "thompson_p", "regrets", "gains")), PRIOR)

    def hull_dec_lower_bound(self, gamma: float) -> float:
        """Return ``min_a regrets[a] - gamma * gains[a]``.

        The DEC of the class's convex hull at ``Mixture(prior)`` is at least this: in squared
        error for the variance gain, and in KL for mutual information. One prior's ratio gives
        no upper bound on a DEC; ``worst_information_ratio`` does.
        """
        return least_payoff(self._least_regrets, self._most_gains, as_number(gamma, "gamma"))

    def _title(self) -> str:
        if self.estimate is not None:
            return f"Information ratio: about {self.estimate:.3g} by sampling, not proved"
        return f"Information ratio: {self.value:.6g}"

    def _details(self) -> Rows:
        return [
            ("gain", _GAIN_NAMES[self.gain]),
            ("prior", heaviest(self.models.model_names, self.prior)),
            ("play", heaviest(self.decisions, self.p)),
            ("Thompson sampling", f"ratio {self.thompson_ratio:.6g}"),
        ]


def information_ratio(
    models: ModelClass, prior: Any, *, gain: str = "variance", rng: Seed = None
) -> InformationRatio:
    """Compute ``min_p (E_p regret(a))^2 / E_p gain(a)`` under a prior, where 0/0 is 0.

    The bracket is for the class's table of means as stored, and closes to 1e-6 of the value. A
    model with several best decisions counts as having the first.

    Parameters
    ----------
    models
        A class with finitely many members, or a parametric class, which is sampled.
    prior : (models,)
        One probability for each member, in order or by name. One below 1e-250 counts as 0.
        For a parametric class, ``"uniform"`` or a function that draws theta from a generator.
    gain
        ``"variance"`` is the variance, over the best decision, of the expected reward given it;
        where rewards are separate, of the expected outcome.
        ``"mutual"`` is the mutual information of the outcome and the best decision, and needs
        finitely many outcomes.
    rng
        A seed or a generator, for that function.

    Examples
    --------
    >>> result = information_ratio(FiniteClass([[0.5, 0.3], [0.5, 0.6]]), [0.5, 0.5])
    >>> round(result.value, 9), result.p.round(6).tolist(), round(result.thompson_ratio, 9)
    (0.444444444, [0.0, 1.0], 0.5)
    """
    if isinstance(models, ParametricClass):
        return _sampled(models, prior, gain, as_rng(rng))
    table = finite_table(models, "information_ratio")
    weights = as_prior(prior, "prior", "model", table.model_names)
    weights = weights * (weights >= _LEAST_WEIGHT)
    beliefs = Beliefs(table, weights, as_choice(gain, "gain", GAINS))
    regrets, gains = weights @ table.gaps, beliefs.bracketed_gains()
    pad = 2 * sum_error(len(weights) + 4)
    p = best_pair(regrets, gains.low)
    upper = ratio_at(p, regrets * (1 + pad), gains.low)
    lower, _ = least_ratio(regrets * (1 - pad), gains.high)
    thompson = np.zeros(len(p))
    thompson[beliefs.candidates] = beliefs.chances
    tolerance = RATIO_TOLERANCE * lower
    result = InformationRatio(
        value=upper,
        lower=lower,
        upper=upper,
        converged=upper <= lower + tolerance,
        p=p,
        thompson_p=thompson,
        thompson_ratio=ratio_at(thompson, regrets, gains.values),
        regrets=regrets,
        gains=gains.values,
        prior=weights,
        gain=gain,
        decisions=table.decision_names,
        models=table,
        _least_regrets=regrets * (1 - pad),
        _most_gains=gains.high,
    )
    if not result.converged:
        remedy = "The gains are lost in rounding: rescale the rewards, or drop tiny weights."
        report_open(result, tolerance, remedy)
    return result


def _sampled(
    models: ParametricClass, prior: Any, gain: str, rng: "np.random.Generator"
) -> InformationRatio:
    if callable(prior):
        points: Any = [prior(rng) for _ in range(_DRAWS)]
    elif isinstance(prior, str) and prior == "uniform":
        points = Box(models.bounds).at(spread(_DRAWS + 1, models.coordinates)[1:])
    else:
        raise InputError(
            f'prior is {prior!r:.40}; give "uniform", or a function that draws theta from a '
            "generator. To weigh a few members, give models.members(thetas) as the class."
        )
    found = information_ratio(models.members(points), np.full(_DRAWS, 1 / _DRAWS), gain=gain)
    # Where rewards are seen, Thompson sampling's ratio is at most A, by Cauchy-Schwarz. Pinsker's
    # inequality turns the variance into mutual information.
    upper = float(len(found.p)) if models.sees_rewards else math.inf
    if gain == "mutual":
        upper *= max(_outcomes(found.models).shape[-1] - 1, 1) ** 2 / 2
    return replace(
        found, value=upper, lower=0.0, upper=upper, converged=False, estimate=found.value
    )


def information_directed(
    models: FiniteClass, prior: Floats, gain: str = "variance", available: Mask | None = None
) -> Floats:
    """Return the ``p`` of :func:`information_ratio` quickly, with no check and no bracket."""
    gains = Beliefs(models, prior, gain, available).gains()
    if available is None:
        return best_pair(prior @ models.gaps, gains)
    means, p = models.means[:, available], np.zeros(len(available))
    p[available] = best_pair(prior @ (means.max(axis=1, keepdims=True) - means), gains[available])
    return p
