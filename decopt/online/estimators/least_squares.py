"""Online ridge regression, whose prior and noise can come from the data."""

import math
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.adapter import Decisions
from decopt.core.arrays import Floats, Ints, packed
from decopt.core.errors import InputError, warn
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.online.contexts import Features
from decopt.online.estimators.feedback import Examples
from decopt.online.estimators.regression import LEVEL_EVIDENCE, LinearRegression
from decopt.online.estimators.ridge import (
    RIDGES,
    Spectrum,
    absorb,
    evaluate,
    likeliest_ridge,
    spectrum,
)
from decopt.online.estimators.summary import MeanRewards
from decopt.online.state import State, stored_as
from decopt.online.totals import Repeated

#: The most numbers in the regressions' covariances: regressions x features x features.
MAX_STATE = 10**8
#: Labels that grow past this are likely to be identifiers, which never stop coming.
_MANY_LABELS = 500
#: The variance that the prior gives to all features together, over that of the constant.
_SLOPES = 4.0


class Posterior(NamedTuple):
    """The Gaussian posterior of a round's mean rewards, given the level."""

    means: Floats
    #: A root of their covariance under unit noise: (decisions, features), or the (decisions,)
    #: deviations where each decision has a regression of its own.
    root: Floats

    def deviations(self, against: int | None = None) -> Floats:
        """Return the deviation of each mean, or of its difference from one, under unit noise."""
        if self.root.ndim == 1:
            return self.root if against is None else np.hypot(self.root, self.root[against])
        root = self.root if against is None else self.root - self.root[against]
        return np.asarray(np.sqrt(np.vecdot(root, root)))


@stored_as("LeastSquares")
class LeastSquares(LinearRegression):
    """Online ridge regression: minimises ``sum (level + x.theta - y)^2 + ridge |theta|^2``.

    The features x depend on the context. With none they are the class's ``features``, or else a
    constant for each decision. With a vector, each decision has its own regression on it and a
    constant. With a (decisions, features) table, all share one regression on their rows.

    Parameters
    ----------
    models
        A class, a number of decisions or their names.
    ridge
        The noise's variance over the variance expected of a coefficient. By default a context's
        features are standardised, and the ridge that best explains the data is taken each time
        that the data has grown by a quarter.
    sigma
        The noise's scale. By default it is the class's, or else it is estimated.
    level
        The reward that predictions shrink towards. By default it is fitted, so that adding a
        constant to the rewards changes nothing else. Where a class's ``features`` cannot make a
        constant, the level is 0 until the data refutes that, and is left out of predictions.
    discount
        Each outcome multiplies the weight of all earlier ones by this.

    Examples
    --------
    >>> estimator = LeastSquares(["left", "middle", "right"], ridge=1.0)
    >>> estimator.update("left", 24.0)
    >>> estimator.update("right", 20.0)
    >>> estimator.predict().round(9)
    array([23., 22., 21.])
    """

    takes_repeats = True
    _roots: Floats
    _factors: Floats
    _extremes: Floats

    def __init__(
        self,
        models: Decisions,
        *,
        ridge: float | None = None,
        sigma: float | None = None,
        level: float | None = None,
        discount: float = 1.0,
    ) -> None:
        if ridge is not None:
            ridge = as_number(ridge, "ridge", low=1e-12, high=MAX_MAGNITUDE)
        self.ridge = ridge
        super().__init__(models, sigma, level, discount)

    def posterior(self, context: Any = None) -> Posterior:
        """Return the predicted means and how uncertain they are.

        :meta private:
        """
        features = self._adopted(self.feedback.features(context))
        values = features.dense()
        if values.ndim > 1:
            return Posterior(self._predict(features), values @ self._roots[0].T * self._faded())
        out = self._separate(np.ascontiguousarray(values[None]))
        return packed(Posterior, (out[0, 0], out[1, 0]))

    def posteriors(self, contexts: Floats) -> Posterior:
        """Do the same for a checked array of vectors, with one row of the result for each.

        :meta private:
        """
        self._adopted(Features(contexts[0], contexts.shape[1]))
        return Posterior(*self._separate(contexts))

    def mean_rewards(self, context: Any, blind: bool) -> MeanRewards | None:
        feedback, count = self.feedback, self._totals[3] / self._totals[4]
        blind |= feedback.table is None and feedback.reader.width > 0
        if not count or (context is None and blind):
            return None
        grows = feedback.features(context).new != ((), ())
        means, root = (deepcopy(self) if grows else self).posterior(context)
        degrees = math.inf if self._known_sigma else max(count - self._fits[:, 0].size, 1.0)
        return MeanRewards.gaussian(means, self.sigma * root, degrees)

    def implied_noise(self) -> float:
        """Return the noise under which a fixed ridge would expect coefficients of their size.

        :meta private:
        """
        squares = np.mean((self._mix @ self._fits) ** 2, axis=1)
        return math.sqrt((self.ridge or 0.0) * squares.max())

    def update_many(self, decisions: Ints, rewards: Floats, contexts: Floats) -> None:
        self._adopted(Features(contexts[0], contexts.shape[1]))
        start = 0
        while start < len(rewards):
            part = slice(start, start + self._due)
            self._absorb(decisions[part], contexts[part], rewards[part], 1 / self.discount)
            start = part.stop

    def update_again(self, rows: list[Repeated]) -> None:
        features = self.feedback.features(None)
        arrays = self._fits, self._roots, self._factors, self._extremes, self._totals
        for decision, outcome, count in rows:
            block, values, rewards = self.feedback.examples(decision, outcome, None, features)
            absorb(
                np.array([block]), np.array(values), rewards, self._origin, float(count), *arrays
            )
            self._totals[4] = 1.0
            self._repeats.add_again(block, rewards.item(0), count)
        if rows:
            self._refit()
            self._settle()

    def evidence(self) -> Floats:
        """Return rows whose Gram matrix is that of the data and the ridge, in a shared regression.

        :meta private:
        """
        return np.asarray(np.linalg.inv(self._roots[0]).T / self._faded())

    def options(self) -> dict[str, Any]:
        return super().options() | {"ridge": self.ridge}

    def state(self) -> dict[str, Any]:
        arrays = {"roots": self._roots, "factors": self._factors, "extremes": self._extremes}
        return super().state() | arrays | {"due": self._due, "unit": self._unit}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._roots = state.array("roots", like=self._roots)
        self._factors = state.array("factors", like=self._factors)
        self._extremes = state.array("extremes", like=self._extremes)
        self._due, self._unit = max(state.count("due"), 1), state.number("unit")
        if state.growing and self.ridge is None and self._totals[3]:
            self._refit()
            self._settle()

    def _allocate(self, blocks: int, size: int) -> None:
        _check_room(blocks, size)
        super()._allocate(blocks, size)
        #: The prior's deviation for a feature of unit size, under unit noise.
        self._unit = 1 / math.sqrt(self.ridge or 1.0)
        self._roots = np.tile(self._unit * np.eye(size), (blocks, 1, 1))
        self._factors = np.zeros((blocks, size + 2, size + 2))
        #: The least and the greatest value of each feature.
        self._extremes = np.repeat([[np.inf], [-np.inf]], size, axis=1)
        #: The rows until the next fresh fit.
        self._due = 1

    def _make_room(self, features: Features) -> None:
        blocks, size = self._shape(features)
        if self.feedback.reader.tables is None:
            self._allocate(blocks, size)
            return
        _check_room(blocks, size)
        old = self._fits.shape[2]
        if old <= _MANY_LABELS < size:
            warn(
                f"The contexts have brought about {size:,} labels, the last being "
                f'"{features.new[0][-1]}", and least squares takes time and memory quadratic in '
                "them. Leave out identifiers, or use GradientDescent as the estimator."
            )
        added, places = (0, size - old), [old] * (size - old)
        self._fits = np.pad(self._fits, ((0, 0), (0, 0), added))
        self._roots = np.pad(self._roots, ((0, 0), added, added))
        self._factors = np.insert(np.insert(self._factors, places, 0, axis=1), places, 0, axis=2)
        self._extremes = np.insert(self._extremes, [self.feedback.reader.width] * added[1], 0, 1)
        sizes = np.abs(np.atleast_2d(features.dense())).max(axis=0)[features.width - added[1] :]
        scales = np.where(sizes > 1e-150, sizes, 1.0) if self.ridge is None else 1.0
        self._roots[:, range(old, size), range(old, size)] = self._unit / scales

    def _faded(self) -> float:
        """Return how far the discount has widened the posterior since the last fresh fit."""
        return math.sqrt(self._totals.item(4))

    def _separate(self, rows: Floats) -> Floats:
        """Return the (2, rows, regressions) means and deviations at some vectors."""
        out = np.empty((2, len(rows), len(self._fits)))
        evaluate(rows, self._fits, self._roots, self._mix, self.level, self._totals.item(4), out)
        return out

    def _predict(self, features: Features) -> Floats:
        values = features.dense()
        if values.ndim > 1:
            return np.asarray(values @ (self._mix @ self._fits[0]) + self._shown_level(features))
        coefficients = self._mix @ self._fits
        return np.asarray(coefficients[:, 1:] @ values + (coefficients[:, 0] + self.level))

    def _learn(self, examples: Examples, features: Features) -> None:
        block, rows, rewards = examples
        if features.columns is not None:
            rows = features._replace(values=rows).dense()
        if self.discount < 1:
            self._totals[4] /= self.discount
        self._absorb(np.array([block] * len(rows)), np.ascontiguousarray(rows), rewards, 1.0)

    def _absorb(self, blocks: Ints, rows: Floats, rewards: Floats, growth: float) -> None:
        self._begin_at(rewards)
        arrays = self._fits, self._roots, self._factors, self._extremes, self._totals
        absorb(blocks, rows, rewards, self._origin, growth, *arrays)
        for block, reward in zip(blocks.tolist(), rewards.tolist(), strict=True):
            self._repeats.add(block, reward, self.discount)
        self._due -= len(rewards)
        if self._due <= 0:
            self._refit()
        self._settle()

    def _refit(self) -> None:
        """Fit afresh, with the newest row's weight as the unit, and set the time of the next."""
        if self.ridge is not None and self.discount == 1:
            self._due = 2**40
            return
        totals, (blocks, _, size) = self._totals, self._fits.shape
        self._factors /= math.sqrt(totals[4])
        totals[3:5] /= totals[4]
        seen = self._factors.any(axis=(1, 2))
        prior, unit = (np.eye(size), 1.0) if self.ridge else self._standardised()
        decomposed = spectrum(self._factors[seen], prior)
        ridge = self.ridge or likeliest_ridge(self._deviances(decomposed))
        self._unit = unit / math.sqrt(ridge)
        # A decision with no outcome yet may be unlike the others, so it is given a wider prior.
        self._roots[~seen] = prior.T / math.sqrt(self.ridge or min(ridge, 1.0) / 9)
        self._fits[seen], self._roots[seen] = decomposed.solve(ridge)
        totals[:3] = decomposed.products(np.array([ridge]))[:, 0]
        wait = max(totals[3] / 4, min(totals[3], blocks * size / 16))
        self._due = min(math.ceil(wait), self.memory)

    def _standardised(self) -> tuple[Floats, float]:
        """Return the map from standard coefficients to actual ones, and its scale."""
        reader, table = self.feedback.reader, self.feedback.table
        if reader.tables and table is not None and table.shape[1] == reader.width:
            # A class's features have a geometry that the user chose, so only their size changes.
            unit = math.sqrt(len(table)) / (float(np.linalg.norm(table)) or 1.0)
            return unit * np.eye(reader.width), unit
        first, count = int(not reader.tables), self._totals[3]
        rows = self._factors.reshape(-1, self._factors.shape[2])
        columns, ones = rows[:, first:-2], rows[:, -1:]
        centres = (ones * columns).sum(axis=0) / count
        deviations = np.linalg.norm(columns - ones * centres, axis=0) / math.sqrt(count)
        least, greatest = self._extremes[:, : reader.width]
        # Between the deviation, which overrates a rare feature, and the range, which outliers set.
        scales = np.sqrt(deviations * (greatest - least) / 2)
        varies = scales > 1e-150
        scales = np.where(varies, scales, np.where(abs(greatest) > 1e-150, abs(greatest), 1.0))
        unit = math.sqrt(_SLOPES / max(np.sum((deviations / scales)[varies] ** 2), 1.0))
        prior = np.diag(np.append(np.ones(first), unit / scales))
        prior[:first, first:] = -centres * unit / scales
        return prior, unit

    def _deviances(self, decomposed: Spectrum) -> Floats:
        """Return minus twice the marginal log-likelihood of each ridge."""
        squares, cross, ones = decomposed.products(RIDGES)
        count, _, least, greatest = self._totals[3:]

        def misfit(squares: Floats, degrees: float) -> Any:
            if self._known_sigma is not None:
                return np.minimum(np.sqrt(abs(squares)) / self._known_sigma, 1e150) ** 2
            return degrees * np.log(np.maximum(squares, 1e-12 * (greatest - least) ** 2 + 1e-300))

        deviances = decomposed.log_determinants(RIDGES)
        if self._known_level is not None:
            deviances += misfit(squares, count)
        elif greatest == least:
            deviances[:] = 0
        elif self._doubts_level():
            plain = squares + self._origin * (2 * cross + self._origin * ones)
            leveled = misfit(squares - cross**2 / ones, count) + LEVEL_EVIDENCE
            deviances += np.minimum(misfit(plain, count), leveled)
        else:
            deviances += misfit(squares - cross**2 / ones, count - 1) + np.log(ones)
        return deviances


def _check_room(blocks: int, size: int) -> None:
    if blocks * size**2 > MAX_STATE:
        raise InputError(
            f"Least squares would hold {blocks:,} x {size:,} x {size:,} numbers, too large for the "
            f"limit of {MAX_STATE:,}. For so many features, use GradientDescent as the estimator."
        )
