"""Sufficient statistics of the outcomes, and the evidence that they give against a model.

A cell is whatever has one distribution: a decision, a context and an action, or a step of an MDP.
The evidence against a model is ``terms(means).sum() - cost``: the log of the outcomes' likelihood
under a mixture that treats the cells as unrelated, over that under the model. At the truth that
ratio is a supermartingale, so it ever passes ``1 / alpha`` with a chance of at most alpha.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.noise import Exponential, Poisson
from decopt.online.state import State

#: The exponents, over ``2 sigma^2``, at which the squared errors are tested.
_TILTS = np.append(0.5 ** np.arange(1, 12), 0.9)


class Tally:
    """Each cell's count, average and summed squares around it, or its count of each symbol.

    A key is ``cell * symbols + symbol``, with one symbol where the outcomes are numbers.
    """

    def __init__(self, symbols: int = 1) -> None:
        self.symbols = symbols
        self.sums: dict[int, list[float]] = {}
        self.low, self.high = math.inf, -math.inf

    def add(self, key: int, value: float = 1.0) -> None:
        """Count one outcome."""
        if (sums := self.sums.get(key)) is None:
            sums = self.sums[int(key)] = [0.0, value, 0.0]
        sums[0] += 1
        error = value - sums[1]
        sums[1] += error / sums[0]
        sums[2] += error * (value - sums[1])
        if not self.low <= value <= self.high:
            self.low, self.high = min(self.low, value), max(self.high, value)

    def table(self) -> tuple[Ints, Floats]:
        """Return the cells that were seen, and their (3, cells, symbols) sums."""
        cells = sorted({key // self.symbols for key in self.sums})
        rows = {cell: row for row, cell in enumerate(cells)}
        table = np.zeros((3, len(cells), self.symbols))
        for key, sums in self.sums.items():
            table[:, rows[key // self.symbols], key % self.symbols] = sums
        return np.array(cells, dtype=np.int64), table

    def state(self) -> dict[str, Any]:
        """Return the sums, as ``Stateful.state`` does."""
        keys, sums = np.array([*self.sums], dtype=np.int64), np.ravel([*self.sums.values()])
        return {"keys": keys, "sums": sums, "low": self.low, "high": self.high}

    def restore(self, state: State, cells: int) -> None:
        """Take back what :meth:`state` returned."""
        keys = state.array("keys", like=np.zeros(len(state.value("keys", np.ndarray)), np.int64))
        sums = state.array("sums", like=np.zeros(3 * len(keys))).reshape(-1, 3)
        if not ((keys >= 0) & (keys < cells * self.symbols) & (sums[:, 0] >= 1)).all():
            raise InputError("The state counts outcomes that the class does not have.")
        self.sums = dict(zip(keys.tolist(), sums.tolist(), strict=True))
        self.low, self.high = state.number("low"), state.number("high")


class Evidence(ABC):
    """What some (cells, columns) ``averages`` of (cells, 1) ``counts`` outcomes say of a model."""

    counts: Floats
    averages: Floats
    #: What the mixture's log-likelihood falls short of that of the averages themselves.
    cost: float

    @abstractmethod
    def terms(self, means: Floats) -> Floats:
        """Return what each mean adds, which grows as it leaves its average in either direction."""

    def columns(self, means: Floats) -> Floats:
        """Lay out a class's (..., cells, readings) means as ``averages`` is."""
        return means

    def total(self, means: Floats) -> Floats:
        """Return the evidence against each model of a (..., cells, columns) array."""
        return np.asarray(self.terms(means).sum(axis=(-2, -1)) - self.cost)


class Frequencies(Evidence):
    """Counts of K symbols, against a Dirichlet(1 / K) mixture. With ``trials``, K is 2."""

    def __init__(self, hits: Floats, trials: int = 0) -> None:
        self.hits, self.trials, self.counts = hits, trials, hits.sum(axis=1, keepdims=True)
        self.averages, prior, seen = hits / self.counts, 1 / hits.shape[1], hits > 0
        self._logs = np.log(self.averages + ~seen)
        mixture = _log_gammas(hits + prior) - hits.size * math.lgamma(prior)
        self.cost = float(np.vdot(hits, self._logs)) - mixture + _log_gammas(self.counts + 1)

    def terms(self, means: Floats) -> Floats:
        logs = np.log(np.maximum(means, 0.0) + (self.hits == 0))
        return np.asarray(self.hits * (self._logs - logs - 1) + self.counts * means)

    def columns(self, means: Floats) -> Floats:
        if not self.trials:
            return means
        return np.concatenate([self.trials - means, means], axis=-1) / self.trials


class Rates(Evidence):
    """Poisson or exponential outcomes, against a gamma mixture around some ``usual`` means."""

    def __init__(
        self, noise: Poisson | Exponential, counts: Floats, averages: Floats, usual: Floats
    ) -> None:
        self._noise, self.counts = noise, counts
        self.averages = averages = np.maximum(averages, 1e-150)
        sums, usual = counts * averages, np.maximum(usual, 1e-150)
        events, time, prior = counts, sums, usual
        if isinstance(noise, Poisson):
            events, time, prior = sums, counts, 1 / usual
        mixture = np.log(prior) - (events + 1) * np.log(time + prior)
        self.cost = float((events * (np.log(events / time) - 1) - mixture).sum())
        self.cost -= _log_gammas(events + 1)

    def terms(self, means: Floats) -> Floats:
        return self.counts * self._noise.kl(*np.broadcast_arrays(self.averages, means))


class Errors(Evidence):
    """Sub-Gaussian outcomes, against a Gaussian mixture of their own scale around the model."""

    def __init__(self, counts: Floats, averages: Floats, sigma: Any) -> None:
        self.counts, self.averages = counts, averages
        #: What an error is multiplied by, before it is squared.
        self.roots: Floats = counts / np.sqrt(2 * (counts + 1)) / sigma
        self.cost = float(np.log1p(counts).sum() / 2)

    def terms(self, means: Floats) -> Floats:
        return np.square(self.roots * (means - self.averages))


def _log_gammas(values: Floats) -> float:
    return sum(map(math.lgamma, values.ravel().tolist()))


def excess_scatter(squares: float, count: float) -> float:
    """Return the evidence that ``count`` errors with these summed squares have a scale above 1.

    Under scale 1, ``exp(t e^2 / 2)`` has a mean of at most ``(1 - t)^(-1/2)``.
    """
    logs = (_TILTS * squares + count * np.log1p(-_TILTS)) / 2
    return float(np.logaddexp.reduce(logs)) - math.log(len(_TILTS))
