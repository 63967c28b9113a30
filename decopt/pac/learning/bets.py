"""Lower bounds on gaps that hold at all times, by betting. The manual has the proof.

A sample gives each pair an unbiased estimate ``Y`` of its gap, with ``Y >= -R``. For any bet
``b < 1 / R`` fixed before the sample, ``exp(b (Y - gap) - curvature(b R) b^2 Y^2)`` has mean at
most 1. With ``sigma``, ``R`` is 0 and the noise's part of ``Y^2`` is replaced by its bound.

Unbounded rewards. With ``sigma`` the model m is 0, and for the weight w and the noise e the factor
is ``exp(b w e - b^2 w^2 sigma^2 / 2)``. That bounds a weighted sum of the means that were sampled.
Its difference from the gap is a known linear function of the means. Least squares bounds this, by
the ellipsoid of Abbasi-Yadkori, Pal and Szepesvari, or cell by cell, at a cost of ``delta / 10``.

Contexts. With bounded rewards and no features, the mean of Y is the gap under the contexts' true
distribution, so the stated probabilities only guide the choice of leader and design. With ``sigma``
or features, they define the gap. Counts that refute them, at a level of 1e-9, are refused. Short of
that, a new bound is held back while the counts significantly favour a rival which, at twice the
observed drift, would beat the leader by more than the bound.

Logs. Let p be each action's least propensity, and scale w by p over the sample's own. The mean is
still the gap. This treats those least values as floors that the logger fixed in advance. The model
is fitted with the same weights, so the logger may have acted on things that the contexts leave out.
With ``sigma``, the noise must be sub-Gaussian about the cell's mean at each propensity.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac.learning.tally import SampleTally, Stage
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import Span, feature_differences

#: The margins bet on, as shares of one sample's standard deviation, and the prior over them.
LADDER = 0.5 / 1.6 ** np.arange(30.0)
_PRIOR = 1 / (1 + (np.arange(30.0) / 12) ** 2)
#: With ``sigma``, the share of delta that goes to bounding the error of least squares.
_SIDE_SHARE = 0.1


class Pairs(Protocol):
    """The leader beside each rival, and the weights with which samples estimate their gap.

    A cell is a (context, action). Each pair has a row of slots, one for each cell that it may
    weigh. Under the weights ``w`` for a design, ``E[w reward]`` is the leader's value less the
    rival's.
    """

    def at(self, table: Floats) -> Floats:
        """Give each slot its cell's entry in a (contexts, actions) table."""

    def weights(self, p: Floats) -> tuple[Floats, Mask]:
        """Return each slot's weight, and which pairs the design measures. The rest weigh 0."""

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        """Split the gap that ``means`` predict: a part for each slot's context, and a constant."""


class CellPairs:
    """Without features: ``1 / p`` on the leader's cell and ``-1 / p`` on the rival's."""

    def __init__(self, problem: ContextualBandit, leading: Ints, trailing: Ints) -> None:
        """Take the two policies' cells, as ``context * actions + action``."""
        possible = problem.context_probabilities[trailing // problem.shape[1]] > 0
        differ = ((leading != trailing) & possible).astype(float)
        self._cells = np.hstack(np.broadcast_arrays(leading, trailing))
        self._signs = np.hstack([differ, -differ])

    def at(self, table: Floats) -> Floats:
        return table.take(self._cells)

    def weights(self, p: Floats) -> tuple[Floats, Mask]:
        weights = self._signs * self.at(1 / np.where(p > 0, p, np.inf))
        measured = np.asarray(((weights != 0) == (self._signs != 0)).all(axis=1))
        return weights * measured[:, None], measured

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        leading, trailing = np.hsplit(self._signs * self.at(means), 2)
        return np.tile(leading + trailing, 2), np.zeros(len(leading))


class FeaturePairs:
    """With features: ``z' A(p)^-1 x`` on a cell with features ``x``."""

    def __init__(self, problem: ContextualBandit, targets: Floats) -> None:
        """Take each pair's ``z``, the difference of the two policies' mean features."""
        assert problem.features is not None
        self._chances, self._targets = problem.context_probabilities[:, None], targets
        self._features = problem.features.reshape(-1, problem.features.shape[2])
        self._uniform = self.weights(problem.uniform)[0] * self.at(self._chances * problem.uniform)

    def at(self, table: Floats) -> Floats:
        return table.reshape(1, -1)

    def weights(self, p: Floats) -> tuple[Floats, Mask]:
        chances = (self._chances * p).reshape(-1, 1)
        span = Span.of(self._features * np.sqrt(chances))
        measured = ~span.misses(self._targets)
        targets = span.coordinates(self._targets) * measured[:, None]
        return targets @ span.coordinates(self._features * (chances > 0)).T, measured

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        return np.zeros((1, 1)), self._uniform @ means.ravel()


def pairs_of(problem: ContextualBandit, leader: Ints, rivals: Ints) -> Pairs:
    """Pair the leader with each row of a table of policies."""
    if problem.features is not None:
        apart = feature_differences(problem.context_probabilities, problem.features, rivals, leader)
        return FeaturePairs(problem, -apart)
    offsets = problem.shape[1] * np.arange(len(leader))
    return CellPairs(problem, offsets + leader, offsets + rivals)


def departures(problem: ContextualBandit, leader: Ints) -> Pairs:
    """Pair the leader with each change of one action. Sums along a policy give its own pair."""
    contexts, actions = problem.shape
    leading = np.repeat(actions * np.arange(contexts) + leader, actions)
    return CellPairs(problem, leading[:, None], np.arange(contexts * actions)[:, None])


def in_blocks(problem: ContextualBandit, rows: Ints) -> list[Ints]:
    """Split the rivals so that no table of their slots is large."""
    slots = problem.shape[0] * (2 if problem.features is None else problem.shape[1])
    step = max(1, 2**20 // (slots + 30))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


class Forecast(NamedTuple):
    """For each pair under a design: the weights, about ``E[Y^2]``, and ``R``."""

    weights: Floats
    measured: Mask
    #: What the model predicts of the gap, as :meth:`Pairs.predicted` splits it.
    local: Floats
    constant: Floats
    variance: Floats
    reach: Floats


class Sums(NamedTuple):
    """For each pair over a stage: the sums of ``Y`` and of ``Y^2``."""

    total: Floats
    squares: Floats
    #: With ``sigma``: each slot's expected sum of weights, less the sum that came.
    shortfall: Floats


def forecast(
    pairs: Pairs, tally: SampleTally, p: Floats, means: Floats, variances: Floats
) -> Forecast:
    """Work out what is known of ``Y`` before a sample is drawn by ``p``."""
    weights, measured = pairs.weights(p)
    chances = tally.problem.context_probabilities[:, None]
    variance = (weights**2 * pairs.at(chances * p * variances)).sum(axis=1)
    low, high, sigma = tally.scale
    if sigma:
        none = np.zeros(len(weights))
        return Forecast(weights, measured, np.zeros((1, 1)), none, variance, none)
    local, constant = pairs.predicted(means)
    variance += (local**2 * pairs.at(chances * np.ones(p.shape))).sum(axis=1) / 2
    least = np.minimum(weights * pairs.at(low - means), weights * pairs.at(high - means))
    reach = np.maximum(-local - np.minimum(least, 0.0), 0.0).max(axis=1)
    return Forecast(weights, measured, local, constant, variance, reach)


def sums(pairs: Pairs, tally: SampleTally, stage: Stage, ahead: Forecast) -> Sums:
    """Sum a stage. Two slots share each context, so each takes half of its predicted part."""
    counts, shares, errors, squares = stage.moments
    weights, local = ahead.weights, ahead.local
    arrivals = pairs.at(counts.sum(axis=1, keepdims=True) * np.ones(counts.shape)) / 2
    corrections = weights * pairs.at(errors)
    expected = stage.size * tally.problem.context_probabilities[:, None] * stage.p
    return Sums(
        stage.size * ahead.constant + (local * arrivals + corrections).sum(axis=1),
        (local * (local * arrivals + 2 * corrections) + weights**2 * pairs.at(squares)).sum(axis=1),
        weights * pairs.at(expected - shares) if tally.scale.sigma else np.zeros((1, 1)),
    )


def curvature(risk: Floats) -> Floats:
    """Return ``(-log(1 - x) - x) / x^2``, which rises from 1/2."""
    risk = np.maximum(risk, 1e-4)
    return np.asarray((-np.log1p(-risk) - risk) / risk**2)


def level(tally: SampleTally, delta: float) -> float:
    """Return the log of the wealth that is proof. Only pairs with the best policy can mislead."""
    policies = tally.problem.log_policies
    return float(proof(tally, policies + math.log(max(-math.expm1(-policies), 0.5)), delta))


def proof(tally: SampleTally, claims: Floats | float, delta: float) -> Floats:
    """Return the log of the wealth that proves one claim, given the log of how many are made."""
    side = math.log1p(-_SIDE_SHARE * bool(tally.scale.sigma))
    return np.asarray(claims - math.log(delta) - side)


def imbalance(pairs: Pairs, tally: SampleTally, shortfall: Floats, delta: float) -> Floats:
    """Bound from below what the weights that did not come would have added, by least squares."""
    if not tally.scale.sigma or not tally.stages:
        return np.zeros(1)
    if tally.problem.features is None:
        errors = np.where(shortfall != 0, pairs.at(tally.cell_errors(_SIDE_SHARE * delta)), 0.0)
        error = (np.abs(shortfall) * errors).sum(axis=1)
    else:
        error = tally.linear_errors(shortfall, _SIDE_SHARE * delta)
    return np.asarray((shortfall * pairs.at(tally.means)).sum(axis=1) - error)


def log_prior(rungs: Mask) -> Floats:
    """Spread the prior over the rungs of the ladder that are in use, along the last axis."""
    prior = _PRIOR * rungs
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(prior / prior.sum(axis=-1, keepdims=True)))


class Wealth(NamedTuple):
    """Each pair's bets so far. Against a gap ``g``, a rung's log wealth is ``gains - g stakes``."""

    margins: Floats
    gains: Floats
    stakes: Floats
    #: With ``sigma``: sums over stages, each weighed by its precision.
    shortfall: Floats
    information: Floats

    @classmethod
    def start(cls, pairs: Pairs, tally: SampleTally, epsilon: float) -> "Wealth":
        """Choose the margins, of which none need be below epsilon."""
        uniform, scale = tally.problem.uniform, tally.scale
        chances = pairs.at(tally.problem.context_probabilities[:, None] * uniform)
        deviations = scale.deviation * np.sqrt((pairs.weights(uniform)[0] ** 2 * chances).sum(1))
        margins = np.maximum(deviations[:, None] * LADDER, epsilon)
        gains = log_prior(np.diff(margins, axis=1, prepend=np.inf) < 0)
        used = np.isfinite(gains).any(axis=0)
        margins, gains = margins[:, used], gains[:, used]
        return cls(margins, gains, np.zeros(gains.shape), np.zeros((1, 1)), np.zeros(len(gains)))

    def after(self, pairs: Pairs, tally: SampleTally, stage: Stage) -> "Wealth":
        """Bet through a stage, as Kelly would if the gap were each margin."""
        ahead = forecast(pairs, tally, stage.p, stage.means, stage.variances)
        total, squares, shortfall = sums(pairs, tally, stage, ahead)
        variance, reach = np.where(ahead.measured, ahead.variance, np.inf), ahead.reach[:, None]
        bets = self.margins / (variance[:, None] + 1.1 * self.margins * reach)
        gains = bets * (total[:, None] - bets * curvature(bets * reach) * squares[:, None])
        return self._replace(
            gains=self.gains + gains,
            stakes=self.stakes + bets * stage.size,
            shortfall=self.shortfall + shortfall / variance[:, None],
            information=self.information + stage.size / variance,
        )

    def at(self, gaps: Floats) -> tuple[Floats, Floats]:
        """Return the log of the mixture's wealth against these gaps, and how fast it falls."""
        logs = self.gains - self.stakes * gaps[:, None]
        top = logs.max(axis=1)
        wealths = np.exp(logs - top[:, None])
        total = wealths.sum(axis=1)
        return top + np.log(total), (wealths * self.stakes).sum(axis=1) / total

    def verdict(
        self, pairs: Pairs, tally: SampleTally, epsilon: float, delta: float, proof: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return each gap's lower bound, and the log wealth still needed to reach ``-epsilon``."""
        bet = self.information > 0
        shift = imbalance(pairs, tally, self.shortfall, delta) / np.where(bet, self.information, 1)
        wealth = self._replace(stakes=np.where(bet[:, None], self.stakes, 1.0))
        lower = ((wealth.gains - np.reshape(proof, (-1, 1))) / wealth.stakes).max(axis=1)
        # The log wealth is convex, so Newton's steps never pass the root.
        for _ in range(2):
            logs, slopes = wealth.at(lower)
            lower += (logs - proof) / slopes
        known = bet & np.isfinite(shift)
        needs = proof - wealth.at(-epsilon - np.where(known, shift, 0.0))[0]
        return np.where(known, lower + shift, -np.inf), np.where(known, needs, proof)


def samples_needed(ahead: Forecast, margins: Floats, needs: Floats | float) -> float:
    """Forecast the samples in which every pair gains its need, if its gap beats a margin."""
    return float((needs * (2 * ahead.variance / margins + 1.5 * ahead.reach) / margins).max())
