"""Online gradient descent, for many or sparse features."""

import math
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions
from decopt.core.arrays import Floats
from decopt.core.inputs import MAX_MAGNITUDE, as_number, check_size
from decopt.online.contexts import Features
from decopt.online.estimators.feedback import Examples
from decopt.online.estimators.regression import LinearRegression
from decopt.online.state import State, stored_as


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
        blocks, size = self._layout(features.values.ndim > 1, features.width)
        if self.feedback.reader.tables is None:
            self._allocate(blocks, size)
        elif size > (room := self._fits.shape[2]):
            check_size((blocks, 2, size + room), "The coefficients")
            self._fits = np.pad(self._fits, ((0, 0), (0, 0), (0, size)))

    def _size(self) -> float:
        # Its error does not grow with the features that a context leaves out.
        return min(super()._size(), 64 * max(len(self._fits), 1))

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
