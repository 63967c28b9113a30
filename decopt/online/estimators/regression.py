"""Estimators of mean rewards by online regression."""

import copy
import math
from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_number, check_size
from decopt.models.adapter import Decisions, decision_set
from decopt.online.estimators.feedback import Examples, Feedback
from decopt.online.setting import (
    noise_scale,
)

#: The most numbers that least squares keeps: regressions x features x features.
MAX_STATE = 10**8


class Regression:
    """The base of the regression estimators.

    ``models`` is a class, a number of decisions or their names. What is regressed on depends on
    the context:

    - with none, on the class's ``features``, or else on a constant for each decision;
    - with a vector, on it and a constant, separately for each decision;
    - with a (decisions, features) table, on the decision's row, in one shared regression.
    """

    divergence = "squared"
    _intercept = True

    def __init__(self, models: Decisions, sigma: float | None) -> None:
        models = decision_set(models)
        self.feedback = Feedback(models, self._intercept)
        self.sigma = noise_scale(models, sigma)
        self._shape: tuple[int, ...] | None = None
        self._size = len(self.feedback.names)

    def predict(self, context: Any = None) -> Floats:
        """Return the estimated mean reward of each decision."""
        return self._predict(self._prepare(self.feedback.features(context)))

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Fit one more outcome."""
        features = self.feedback.features(context)
        examples = self.feedback.examples(decision, outcome, features)
        self._prepare(features)
        if len(examples.targets):
            self._fit(examples)

    def typical_error(self, rounds: int) -> float:
        """Return the summed squared error to tune gamma for: a logarithm for each coefficient."""
        return self.sigma**2 * self._size * math.log1p(rounds / self._size)

    def _prepare(self, features: Floats) -> Floats:
        """Allocate at the first context, and hold later ones to its shape."""
        if self._shape is None:
            blocks = len(self.feedback.names) if features.ndim == 1 else 1
            self._start(blocks, features.shape[-1])
            self._shape, self._size = features.shape, blocks * features.shape[-1]
        elif features.shape != self._shape:
            raise InputError(
                f"context has {self._described(features.shape)}, but the first had "
                f"{self._described(self._shape)}. Give every context the same shape."
            )
        return features

    def _described(self, shape: tuple[int, ...]) -> str:
        return f"shape {shape if len(shape) > 1 else (shape[0] - self._intercept,)}"

    def _start(self, blocks: int, dimension: int) -> None:
        raise NotImplementedError

    def _predict(self, features: Floats) -> Floats:
        raise NotImplementedError

    def _fit(self, examples: Examples) -> None:
        raise NotImplementedError


class _Linear(Regression):
    """A regression whose state includes (regressions, features) ``coefficients``."""

    coefficients: Floats

    def _start(self, blocks: int, dimension: int) -> None:
        self.coefficients = np.zeros((blocks, dimension))

    def _predict(self, features: Floats) -> Floats:
        return (self.coefficients @ features.T).ravel()


class LeastSquares(_Linear):
    """Online ridge regression: minimises ``sum (x.theta - y)^2 + ridge |theta|^2`` exactly.

    Parameters
    ----------
    models
        A class, a number of decisions or their names. :class:`Regression` gives the features.
    ridge
        The noise's variance over the variance expected of a coefficient.
    sigma
        The noise's scale, from which gamma is chosen. By default it is the class's, or else 1.

    Examples
    --------
    >>> estimator = LeastSquares(["left", "right"])
    >>> estimator.update("left", 3.0)
    >>> estimator.predict().round(9)
    array([1.5, 0. ])
    """

    def __init__(
        self, models: Decisions, *, ridge: float = 1.0, sigma: float | None = None
    ) -> None:
        super().__init__(models, sigma)
        self.ridge = as_number(ridge, "ridge", low=1e-12, high=MAX_MAGNITUDE)

    def spread(self, context: Any = None) -> tuple[Floats, Floats]:
        """Return the predicted means, and a root of their covariance under unit noise.

        The root is (decisions, features), or a (decisions,) diagonal where decisions share nothing.

        :meta private:
        """
        features = self._prepare(self.feedback.features(context))
        root = features @ self._roots
        root = root[0] if features.ndim == 2 else np.linalg.norm(root, axis=1)
        return self._predict(features), root

    def _start(self, blocks: int, dimension: int) -> None:
        check_size((blocks, dimension, dimension), "The state of least squares", MAX_STATE)
        super()._start(blocks, dimension)
        self._roots = np.tile(np.eye(dimension) / math.sqrt(self.ridge), (blocks, 1, 1))

    def _fit(self, examples: Examples) -> None:
        # Potter's update of a root of the inverse. Rounding can make the inverse itself indefinite.
        root, coefficients = self._roots[examples.block], self.coefficients[examples.block]
        for row, target in zip(examples.rows, examples.targets, strict=True):
            whitened = row @ root
            share = 1 / (1 + whitened @ whitened)
            gain = root @ (share * whitened)
            coefficients += gain * (target - row @ coefficients)
            root -= np.outer(gain / (1 + math.sqrt(share)), whitened)


class GradientDescent(_Linear):
    """Online gradient descent on square loss, in time and memory linear in the features.

    A regression's n-th step has size ``step / sqrt(n)``. The gradient is taken at the step's end,
    so no step overshoots its target, whatever the features' scale. ``models`` and ``sigma`` are
    as in :class:`LeastSquares`.

    >>> estimator = GradientDescent(2, step=3.0)
    >>> estimator.update(1, 2.0)
    >>> estimator.predict()
    array([0. , 1.5])
    """

    def __init__(self, models: Decisions, *, step: float = 1.0, sigma: float | None = None) -> None:
        super().__init__(models, sigma)
        self.step = as_number(step, "step", high=MAX_MAGNITUDE, strict=True)

    def _start(self, blocks: int, dimension: int) -> None:
        check_size((blocks, dimension), "The coefficients")
        super()._start(blocks, dimension)
        self._steps = np.zeros(blocks)

    def _fit(self, examples: Examples) -> None:
        self._steps[examples.block] += 1
        damping = math.sqrt(self._steps[examples.block]) / self.step
        coefficients = self.coefficients[examples.block]
        for row, target in zip(examples.rows, examples.targets, strict=True):
            coefficients += row / (damping + row @ row) * (target - row @ coefficients)


class SklearnRegressor(Regression):
    """Adapts any regressor with scikit-learn's ``partial_fit`` and ``predict``.

    The regressor is copied, once for each regression, into ``regressors``. One that has seen
    nothing predicts 0. No constant is added to a context. ``models`` and ``sigma`` are as in
    :class:`LeastSquares`.

    >>> from sklearn.linear_model import SGDRegressor
    >>> estimator = SklearnRegressor(2, SGDRegressor(eta0=0.1))
    >>> estimator.update(0, 1.0, context=[1.0, 0.0])
    >>> estimator.predict([1.0, 0.0]).round(3)
    array([0.2, 0. ])
    """

    _intercept = False

    def __init__(self, models: Decisions, regressor: Any, *, sigma: float | None = None) -> None:
        super().__init__(models, sigma)
        if isinstance(regressor, type) or not hasattr(regressor, "partial_fit"):
            raise InputError(
                f"regressor is {regressor!r}; give an instance with partial_fit, such as "
                "SGDRegressor() or MLPRegressor()."
            )
        self.regressors = [copy.deepcopy(regressor)]

    def _start(self, blocks: int, dimension: int) -> None:
        first = self.regressors[0]
        self.regressors = [copy.deepcopy(first) for _ in range(blocks)]
        self._fitted = [hasattr(first, "n_features_in_")] * blocks

    def _predict(self, features: Floats) -> Floats:
        rows = np.atleast_2d(features)
        parts = [
            np.ravel(regressor.predict(rows)) if fitted else np.zeros(len(rows))
            for regressor, fitted in zip(self.regressors, self._fitted, strict=True)
        ]
        return np.concatenate(parts, dtype=float)

    def _fit(self, examples: Examples) -> None:
        self.regressors[examples.block].partial_fit(examples.rows, examples.targets)
        self._fitted[examples.block] = True
