"""The samples that count, summed by stage, and the model of the rewards that they give."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.pac.learning.samples import SampleBatch, drift
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import Span


class RewardScale(NamedTuple):
    """What is assumed of a reward: that it lies in a range or, given ``sigma``, is sub-Gaussian."""

    low: float
    high: float
    sigma: float | None

    @property
    def span(self) -> float:
        """The most that any policy's regret can be."""
        return math.inf if self.sigma else self.high - self.low

    @property
    def deviation(self) -> float:
        """The most that a reward's standard deviation can be."""
        return self.sigma or (self.high - self.low) / 2


class Stage(NamedTuple):
    """A run of samples under one design and one model, which were both fixed before it.

    ``moments`` holds four (contexts, actions) sums: of 1, ``q``, ``q e`` and ``(q e)^2``, where
    ``q`` is a sample's share and ``e`` its reward less ``means``. With ``sigma``, ``means`` is 0
    and the last sums ``(q sigma)^2``.
    """

    p: Floats
    means: Floats
    variances: Floats
    #: How many samples came before it, and how many it holds.
    start: int
    size: int
    moments: Floats


@dataclass(frozen=True)
class SampleTally:
    """Adding samples makes a new tally, so a step that fails leaves the old one whole."""

    problem: ContextualBandit
    scale: RewardScale
    #: Each cell's sums of ``q``, ``q r`` and ``q r^2``, where the share ``q`` undoes a logger's
    #: preferences. A bounded reward ``r`` is measured from its low end.
    totals: Floats
    stages: tuple[Stage, ...] = ()

    @classmethod
    def empty(cls, problem: ContextualBandit, scale: RewardScale) -> "SampleTally":
        """Start with no samples."""
        return cls(problem, scale, np.zeros((3, *problem.shape)))

    @property
    def size(self) -> int:
        return self.stages[-1].start + self.stages[-1].size if self.stages else 0

    def room(self, p: Floats) -> int:
        """Say how many samples drawn by ``p`` can join the last stage before its model is stale."""
        if not self.stages or not np.array_equal((last := self.stages[-1]).p, p):
            return 0
        return max(last.start, 20) - last.size

    def opened(self, p: Floats) -> "SampleTally":
        """Begin a stage."""
        means = self.means if self.scale.sigma is None else np.zeros(p.shape)
        stage = Stage(p, means, self.variances, self.size, 0, np.zeros((4, *p.shape)))
        return replace(self, stages=(*self.stages, stage))

    def added(self, batch: SampleBatch) -> "SampleTally":
        """Put samples in the last stage."""
        (cells, rewards, shares), last, sigma = batch, self.stages[-1], self.scale.sigma
        errors = shares * (rewards - last.means.take(cells))
        squares = errors**2 if sigma is None else (shares * sigma) ** 2
        moments = _summed(last.moments, cells, [1.0, shares, errors, squares])
        above = rewards - self._origin
        return replace(
            self,
            totals=_summed(self.totals, cells, [shares, shares * above, shares * above**2]),
            stages=(*self.stages[:-1], last._replace(size=last.size + len(cells), moments=moments)),
        )

    @cached_property
    def arrivals(self) -> Floats:
        """How many samples each context has."""
        return np.asarray(self._moment(0).sum(axis=1))

    @property
    def follows_arrivals(self) -> bool:
        """Whether the bets are about the contexts as they come, whatever their probabilities."""
        return not self.scale.sigma and self.problem.features is None

    @property
    def refutation(self) -> str | None:
        """Describe how the contexts contradict their probabilities, if the bets rest on those."""
        return None if self.follows_arrivals else drift(self.problem, self.arrivals)

    @cached_property
    def fitted(self) -> ContextualBandit:
        """The problem as the samples show it, for choosing a leader and a design."""
        problem = self.problem.with_rewards(self.estimate)
        if self.follows_arrivals and drift(problem, self.arrivals):
            smoothed = self.arrivals + problem.context_probabilities
            problem.context_probabilities = smoothed / smoothed.sum()
        return problem

    @cached_property
    def means(self) -> Floats:
        """Weighted least squares on all the samples. For bounded rewards it is shrunk a little."""
        counts, sums, _ = self.totals
        overall = (sums.sum() + self.scale.deviation * (not self.scale.sigma)) / (counts.sum() + 1)
        if self.problem.features is not None:
            white = self.coordinates
            added = self._uniform * white.shape[1] * (not self.scale.sigma)
            moment = (sums + added * (overall + self._origin) + counts * self._origin).ravel()
            gram = (white.T * (counts + added).ravel()) @ white
            return np.reshape(white @ np.linalg.lstsq(gram, moment @ white)[0], counts.shape)
        by_action = (sums.sum(axis=0) + 2 * overall) / (counts.sum(axis=0) + 2)
        added = 1.0 * (counts == 0) if self.scale.sigma else np.full(counts.shape, 2.0)
        return np.asarray(self._origin + (sums + added * by_action) / (counts + added))

    @cached_property
    def estimate(self) -> Floats:
        """The means without their shrinkage, which would hide what rare contexts show."""
        if self.problem.features is not None or self.scale.sigma:
            return self.means
        counts, sums, _ = self.totals
        expected = self.arrivals[:, None] * self.average
        errors = sums - counts * (self.means - self._origin)
        return np.asarray(self.means + errors / np.maximum((expected + counts) / 2, 1e-9))

    @cached_property
    def variances(self) -> Floats:
        """Forecast the mean squared error of ``means``. No proof rests on it."""
        counts, sums, squares = self.totals
        most = self.scale.deviation**2
        if self.scale.sigma:
            return np.full(counts.shape, most)
        means = self.means - self._origin
        errors = np.maximum(squares - 2 * means * sums + counts * means**2, 0.0)
        pooled = (errors.sum() + 4 * most) / (counts.sum() + 4)
        # Worth about two of the rarest outcome, so that a cell without one yet is not trusted.
        added = 8 * most / pooled
        return np.asarray((errors + added * pooled) / (counts + added))

    @cached_property
    def average(self) -> Floats:
        """The mean design so far."""
        total = self.problem.uniform + sum(stage.size * stage.p for stage in self.stages)
        return np.asarray(total / (self.size + 1))

    @cached_property
    def coordinates(self) -> Floats:
        """Each cell's features, in coordinates where uniform sampling has ``A(p) = I``."""
        assert self.problem.features is not None
        features = self.problem.features.reshape(self._uniform.size, -1)
        return Span.of(features * np.sqrt(self._uniform).reshape(-1, 1)).coordinates(features)

    def cell_errors(self, delta: float) -> Floats:
        """Bound the error of each cell's mean, at all times at once, given ``sigma``."""
        counts, tuning = self.totals[0], 4.0
        squares = self._moment(3) / self.scale.deviation**2
        level = 2 * math.log(counts.size / delta) + np.log1p(squares / tuning)
        with np.errstate(divide="ignore"):
            return np.asarray(self.scale.deviation * np.sqrt((squares + tuning) * level) / counts)

    def linear_errors(self, vectors: Floats, delta: float) -> Floats:
        """Bound the error of ``vectors @ means`` by the self-normalised ellipsoid, likewise."""
        white, counts = self.coordinates, self.totals[0].ravel()
        spectrum, axes = np.linalg.eigh((white.T * counts) @ white)
        tuning, seen = 30.0 * len(spectrum), spectrum > 1e-12 * spectrum[-1]
        level = 2 * math.log(1 / delta) + np.log1p(spectrum[seen] / tuning).sum()
        squares = (vectors @ white @ axes) ** 2
        norms = squares[:, seen] @ ((spectrum[seen] + tuning) / spectrum[seen] ** 2)
        unseen = squares[:, ~seen].sum(axis=1) > 1e-24 * squares.sum(axis=1)
        return np.where(unseen, np.inf, self.scale.deviation * np.sqrt(level * norms))

    def _moment(self, which: int) -> Floats:
        return sum((stage.moments[which] for stage in self.stages), np.zeros(self.problem.shape))

    @property
    def _origin(self) -> float:
        return 0.0 if self.scale.sigma else self.scale.low

    @property
    def _uniform(self) -> Floats:
        return self.problem.context_probabilities[:, None] * self.problem.uniform


def _summed(tables: Floats, cells: Ints, terms: list[Floats | float]) -> Floats:
    """Add in order, so that the sums do not depend on how the samples were batched."""
    tables = tables.copy()
    for table, term in zip(tables, terms, strict=True):
        np.add.at(table.reshape(-1), cells, term)
    return tables


def counted(
    tally: SampleTally, p: Floats, batch: SampleBatch, shuffled: bool
) -> tuple[SampleTally, Ints]:
    """Count a batch, with a new model whenever the data has doubled. Return each sample's stage.

    A batch from one design may come sorted, so it is dealt to the stages at random.
    """
    size = len(batch.cells)
    stages, order, start = np.zeros(size, dtype=np.int64), np.arange(size), 0
    if shuffled and tally.room(p) < size:
        order = np.random.default_rng(tally.size).permutation(size)
    while start < size:
        tally = tally if tally.room(p) > 0 else tally.opened(p)
        rows = np.sort(order[start : start + tally.room(p)])
        tally, start = tally.added(batch.take(rows)), start + len(rows)
        stages[rows] = len(tally.stages) - 1
    return tally, stages
