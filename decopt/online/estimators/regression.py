"""The bases of the regression estimators, and the simplest of them: online gradient descent."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions, decision_set
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number, check_size
from decopt.online.contexts import Features
from decopt.online.estimators.base import EstimatorBase
from decopt.online.estimators.feedback import Examples, Feedback
from decopt.online.estimators.noise import Repeats, estimated_noise, known_noise
from decopt.online.estimators.summary import MeanRewards
from decopt.online.setting import as_discount
from decopt.online.state import State, Stateful, stored_as

#: Twice the log-likelihood ratio that it takes to give a level to a class that has none.
LEVEL_EVIDENCE = 12.0


def storable(models: Decisions, known: ModelClass) -> Decisions:
    """Return a class or a count as it is, and names as a list, however they were given."""
    return models if known.has_models or type(models) is int else [*known.decision_names]


class Regression(EstimatorBase, Stateful):
    """The base of the regression estimators. :class:`LeastSquares` says what they regress on."""

    divergence = "squared"
    #: About how many outcomes count at once.
    memory = 2**62
    #: The most coefficients of one regression that its error grows with.
    _most_coefficients: float = math.inf

    def __init__(self, models: Decisions, sigma: float | None) -> None:
        known = decision_set(models)
        self.models = storable(models, known)
        self.feedback = Feedback(known)
        self.decision_names = self.feedback.names
        self._known_sigma = self.stated_sigma = known_noise(known, sigma)
        #: The noise's scale, as given or as estimated so far.
        self.sigma = self._known_sigma or 1.0
        self._repeats = Repeats(len(self.decision_names))

    def predict(self, context: Any = None) -> Floats:
        """Estimate the mean reward of each of the round's decisions."""
        return self._predict(self._adopted(self.feedback.features(context)))

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Learn from what a decision, given by name or position, showed in a context."""
        features = self.feedback.features(context)
        examples = self.feedback.examples(decision, outcome, context, features)
        self._adopted(features)
        if len(examples.targets):
            self._learn(examples, features)

    def mean_rewards(self, context: Any, blind: bool) -> MeanRewards | None:
        return None if context is None else MeanRewards(self.predict(context))

    def typical_error(self, rounds: int) -> float:
        """Return the summed squared error to tune gamma for: a logarithm for each coefficient."""
        reader = self.feedback.reader
        blocks, size = self._layout(reader.tables, reader.width)
        count = min(blocks * max(size, 1), self._most_coefficients * max(self._shape()[0], 1))
        return self.sigma**2 * count * math.log1p(rounds / count)

    def update_many(self, decisions: Ints, rewards: Floats, contexts: Floats) -> None:
        """Learn from checked positions and rewards, at an array with a vector for each.

        :meta private:
        """
        features = self._adopted(Features(contexts[0], contexts.shape[1]))
        for at, block in enumerate(decisions.tolist()):
            self._learn(Examples(block, contexts[at : at + 1], rewards[at : at + 1]), features)

    def undertried(self, outcomes: int) -> Mask | None:
        """Mark the decisions that may hide a rare large reward, where the noise is estimated.

        :meta private:
        """
        if self._known_sigma is not None or self.feedback.reader.tables:
            return None
        return self._repeats.undertried(min(outcomes, self.memory))

    def check(self, contexts: list[Any]) -> None:
        """Refuse contexts that cannot be read one after another, and adopt none of them.

        :meta private:
        """
        with self.feedback.reader.tentative(keep=False):
            for context in contexts:
                self.feedback.reader.adopt(self._features(context))

    def options(self) -> dict[str, Any]:
        return {"models": self.models, "sigma": self._known_sigma}

    def state(self) -> dict[str, Any]:
        return {"contexts": self.feedback.reader.state(), "repeats": self._repeats.state()}

    def restore(self, state: State) -> None:
        self.feedback.reader.restore(state.part("contexts"))
        self._repeats.restore(state.part("repeats"))

    def _features(self, context: Any) -> Features:
        return self.feedback.features(context)

    def _layout(self, tables: bool | None, width: int) -> tuple[int, int]:
        """Count the regressions, and the coefficients of each, with a vector's constant."""
        return (1, width) if tables else (len(self.decision_names), width + 1)

    def _shape(self, features: Features | None = None) -> tuple[int, int]:
        """Return that layout for some features, or for those so far. Before any, it is empty."""
        if features is not None:
            return self._layout(features.values.ndim > 1, features.width)
        reader = self.feedback.reader
        return (0, 0) if reader.tables is None else self._layout(reader.tables, reader.width)

    def _adopted(self, features: Features) -> Features:
        """Make room for the first context, or for one with new labels."""
        reader = self.feedback.reader
        if reader.tables is None or features.new != ((), ()):
            self._make_room(features)
            reader.adopt(features)
        return features

    @abstractmethod
    def _make_room(self, features: Features) -> None:
        """Allocate for these features, or refuse them before anything changes."""

    @abstractmethod
    def _predict(self, features: Features) -> Floats: ...

    @abstractmethod
    def _learn(self, examples: Examples, features: Features) -> None: ...


class LinearRegression(Regression):
    """A fit of ``level + x.theta`` in which ``theta`` is linear in the rewards.

    So two fits are kept, one to the rewards and one to the constant 1. The fit to the rewards
    less any level is their difference, and the best level follows from their residuals.
    """

    _fits: Floats
    _totals: Floats

    def __init__(
        self, models: Decisions, sigma: float | None, level: float | None, discount: float
    ) -> None:
        super().__init__(models, sigma)
        self.discount = as_discount(discount)
        if self.discount < 1:
            self.memory = round(1 / (1 - self.discount))
        if level is not None:
            level = as_number(level, "level", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        self._known_level = 0.0 if level is None and self.feedback.observations else level
        #: What the coefficients are shrunk towards.
        self.level = self._known_level or 0.0
        table = self.feedback.table
        #: Whether a constant is one of the class's models.
        self._holds_level = table is None or bool(
            np.allclose(table @ np.linalg.lstsq(table, np.ones(len(table)))[0], 1, 0, 1e-10)
        )
        self._allocate(0, 0)

    @property
    def coefficients(self) -> Floats:
        """The (regressions, features) coefficients. A vector's constant comes last."""
        coefficients: Floats = self._mix @ self._fits[..., : self._shape()[1]]
        if self.feedback.reader.tables:
            return coefficients
        coefficients[:, :1] += self.level
        return np.roll(coefficients, -1, axis=1)

    def accepts(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> bool:
        feedback = self.feedback
        # The room for new features may be refused, and a round's own graph is no context here.
        if feedback.reader.tables is None or decision_set(self.models).feedback.graph is not None:
            return False
        if feedback.plain_log(decisions, outcomes, contexts, self.decision_names):
            return True
        try:
            for row in zip(decisions, outcomes, contexts, strict=True):
                feedback.examples(*row, features := feedback.features(row[2]))
                if features.new != ((), ()):
                    return False
        except InputError:
            return False
        return True

    def options(self) -> dict[str, Any]:
        return super().options() | {"level": self._known_level, "discount": self.discount}

    def state(self) -> dict[str, Any]:
        fits = self._fits[..., : self._shape()[1]]
        return super().state() | {"fits": fits, "totals": self._totals, "origin": self._origin}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._allocate(*self._shape())
        self._fits = state.array("fits", like=self._fits)
        self._totals = state.array("totals", like=self._totals)
        self._origin = state.number("origin")
        self._settle()

    def _allocate(self, blocks: int, size: int) -> None:
        """Start afresh, with ``blocks`` regressions of ``size`` coefficients."""
        self._fits = np.zeros((blocks, 2, size))
        #: The residuals' weighted products (reward by reward, reward by 1, 1 by 1), their summed
        #: weight, the weight of the newest, and the least and greatest reward.
        self._totals = np.array([0, 0, 0, 0, 1, np.inf, -np.inf])
        #: Rewards are counted from the first, so that a large level costs no digits.
        self._origin = self._known_level or 0.0
        #: The weights of the two fits in the prediction.
        self._mix = np.array([1.0, 0.0])

    def _begin_at(self, rewards: Floats) -> None:
        if self._known_level is None and not self._totals.item(3):
            self._origin = rewards.item(0)

    def _doubts_level(self) -> bool:
        """Tell whether the class says that there is no level, which only strong evidence undoes."""
        return not self._holds_level and bool(self.feedback.reader.tables)

    def _settle(self) -> None:
        """Find the level and the noise from the totals."""
        squares, cross, ones, count, weight, least, greatest = self._totals.tolist()
        count /= weight
        offset = 0.0
        if self._known_level is None and ones:
            offset = cross / ones
            fitted = max(squares - offset * cross, 0.0)
            if self._doubts_level():
                plain = squares + self._origin * (2 * cross + self._origin * ones)
                if count < 3 or plain <= fitted * math.exp(LEVEL_EVIDENCE / (count - 2)):
                    offset, fitted, count = -self._origin, plain, count + 1
            squares, count = fitted, count - 1
        self.level = self._origin + offset
        self._mix[1] = -offset
        if self._known_sigma is None:
            span = max(greatest - least, 0.0)
            self.sigma = estimated_noise(squares / weight, count, span, self._repeats.total)

    def _shown_level(self, features: Features) -> float:
        """Return the level, or 0 where adding it would leave the class."""
        table = self.feedback.table
        if table is None or features.values.ndim == 1:
            return self.level
        return self.level if self._holds_level and features.values is table else 0.0


@stored_as("GradientDescent")
class GradientDescent(LinearRegression):
    """Online gradient descent on square loss, in time linear in the features that are given.

    The gradient is taken at the step's end, so no step overshoots its target.

    Parameters
    ----------
    models, sigma, level, discount
        As in :class:`LeastSquares`.
    step
        A regression's n-th step has size ``step / sqrt(n)``.

    Examples
    --------
    >>> estimator = GradientDescent(2, step=3.0, level=0.0)
    >>> estimator.update(1, 2.0)
    >>> estimator.predict()
    array([0. , 1.5])
    """

    # Its error does not grow with the features that a context leaves out.
    _most_coefficients = 64
    _steps: Floats

    def __init__(
        self,
        models: Decisions,
        *,
        step: float = 1.0,
        sigma: float | None = None,
        level: float | None = None,
        discount: float = 1.0,
    ) -> None:
        super().__init__(models, sigma, level, discount)
        self.step = as_number(step, "step", high=MAX_MAGNITUDE, strict=True)

    def options(self) -> dict[str, Any]:
        return super().options() | {"step": self.step}

    def state(self) -> dict[str, Any]:
        return super().state() | {"steps": self._steps}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._steps = state.array("steps", like=self._steps)

    def _allocate(self, blocks: int, size: int) -> None:
        check_size((blocks, 2, size), "The coefficients")
        super()._allocate(blocks, size)
        self._steps = np.zeros(blocks)

    def _make_room(self, features: Features) -> None:
        blocks, size = self._shape(features)
        if self.feedback.reader.tables is None:
            self._allocate(blocks, size)
        elif size > (room := self._fits.shape[2]):
            check_size((blocks, 2, size + room), "The coefficients")
            self._fits = np.pad(self._fits, ((0, 0), (0, 0), (0, size)))

    def _design(self, rows: Floats, features: Features) -> tuple[Any, Floats]:
        """Return the columns of the coefficients that some rows meet, and the rows."""
        columns = features.columns
        if features.values.ndim == 1:
            rows = np.concatenate([np.ones((len(rows), 1)), rows], axis=1)
            columns = None if columns is None else np.append(0, columns + 1)
        return slice(rows.shape[1]) if columns is None else columns, rows

    def _predict(self, features: Features) -> Floats:
        columns, rows = self._design(np.atleast_2d(features.values), features)
        means: Floats = (self._mix @ self._fits[..., columns] @ rows.T).ravel()
        return means + self._shown_level(features)

    def _learn(self, examples: Examples, features: Features) -> None:
        columns, rows = self._design(examples.rows, features)
        self._begin_at(examples.targets)
        targets, totals = examples.targets - self._origin, self._totals
        if self.discount < 1:
            self._steps *= self.discount
            totals[:4] *= self.discount
        self._steps[examples.block] += 1
        damping = math.sqrt(self._steps[examples.block]) / self.step
        fits = self._fits[examples.block]
        for row, target in zip(rows, targets.tolist(), strict=True):
            errors, length = (target, 1.0) - fits[:, columns] @ row, damping + row @ row
            fits[:, columns] += errors[:, None] * (row / length)
            (reward, one), share = errors.tolist(), damping / length
            totals[:4] += share * reward * reward, share * reward * one, share * one * one, 1
            totals[5:] = min(totals[5], target), max(totals[6], target)
            self._repeats.add(examples.block, target, self.discount)
        self._settle()
