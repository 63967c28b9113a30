"""One step of exploration by optimisation: its tables, its bracket and its cvxpy statement."""

from typing import Any

import numpy as np

from decopt.coefficients import exploration_solver
from decopt.core.arrays import Floats, Ints, sum_error
from decopt.core.errors import InputError
from decopt.core.program import Bracket, End

#: The most operations in one of the solver's steps: A (A + K)^2 (M + K), for K distinct cells.
MAX_WORK = 10**10
#: The default tolerance: this share of the value, and this share of the largest gap.
RELATIVE, OF_GAP = 1e-6, 1e-8
#: The solver's ``shrink`` and ``damping``, in the order in which they are tried.
_SETTINGS = ((0.6, 1e-10), (0.4, 1e-9), (0.5, 1e-11), (0.25, 1e-8), (0.5, 1e-13), (0.15, 1e-12))


class ExplorationProgram:
    """The step's program for one class, at any eta and weights.

    Outcomes that every model gives the same chance, of one decision or of two, have the same best
    estimate. They are merged into one cell, so that policies cost little more than their actions.

    Parameters
    ----------
    means, probabilities
        The (models, decisions) mean rewards, and the (models, decisions, outcomes) chances.
    mean_error, probability_error
        The absolute error of the first, and the relative error of the second.
    """

    def __init__(
        self, means: Floats, probabilities: Floats, mean_error: float, probability_error: float
    ) -> None:
        models, decisions, outcomes = probabilities.shape
        columns = np.ascontiguousarray(probabilities.reshape(models, -1).T)
        found = {bytes(8 * models): -1}  # An outcome that cannot occur has no cell.
        cell_of = [found.setdefault(column.tobytes(), len(found) - 1) for column in columns]
        cells = len(found) - 1
        if decisions * (decisions + cells) ** 2 * (models + cells) > MAX_WORK:
            raise InputError(
                f"The class has M = {models:,} models, A = {decisions:,} decisions and K = "
                f"{cells:,} distinct outcomes of them; the limit on A (A + K)^2 (M + K) is "
                f"{MAX_WORK:,}. Use a smaller class."
            )
        self.cell_of: Ints = np.reshape(cell_of, (decisions, outcomes))
        self.chances = np.frombuffer(b"".join(found)).reshape(-1, models)[1:].T.copy()
        counts = np.zeros((decisions, cells + 1))
        np.add.at(counts, (np.arange(decisions)[:, None], self.cell_of), 1.0)
        self.shown = counts[:, :cells].copy()
        self.gaps = np.ascontiguousarray(means.max(axis=1, keepdims=True) - means)
        self.max_gap, self._mean_error = float(self.gaps.max()), mean_error
        terms = models + 2 * decisions + outcomes + cells + 16
        self._rounding = 2 * (sum_error(terms) + probability_error)

    def solve(
        self,
        eta: float,
        weights: Floats,
        relative: float = RELATIVE,
        tolerance: float | None = None,
    ) -> Bracket:
        """Return the best bracket found. ``tolerance``, if given, is an absolute width.

        The upper end's witness is ``p`` with the (decisions, outcomes, decisions) exponents
        ``e(c; a, o) / p(a)``. The lower end's is the (models, decisions) prior on pairs of a model
        and a decision to compete with.
        """
        absolute = OF_GAP * self.max_gap + 16 * self._rounding / eta + 8 * self._mean_error
        if tolerance is not None:
            relative, absolute = 0.0, tolerance
        tables, uppers, lowers = (eta * self.gaps, self.chances, self.shown, weights), [], []
        for settings in _SETTINGS:
            p, prior = exploration_solver.solve(
                *tables, relative / 2, eta * absolute / 2, *settings
            )
            roots = np.sqrt(weights)[:, None] * np.sqrt(prior @ self.chances)
            exponents = np.log(roots / roots.sum(axis=0)) - np.log(weights)[:, None]
            uppers.append((self._upper(eta, weights, p, exponents), p, exponents))
            lowers.append((self._lower(eta, prior, roots), prior))
            upper, p, exponents = min(uppers, key=lambda end: end[0])
            lower, prior = max(lowers, key=lambda end: end[0])
            if upper - lower <= (width := relative * abs(upper) + absolute):
                break
        by_outcome = np.vstack([exponents.T, np.zeros(len(p))])[self.cell_of]
        return Bracket(End(lower, prior.T), End(upper, (p, by_outcome)), width)

    def to_cvxpy(self, eta: float, weights: Floats) -> Any:
        """State the step as a cone program, with a variable named ``p``.

        Scale each estimate so that the new weights ``q'`` need no normalising. The exponential
        term is then ``q(b) / q'(b) - 1``, and ``updated`` is ``q'`` times its cell's weight.
        """
        import cvxpy as cp

        shape = self.shown.shape
        p, value = cp.Variable(shape[0], name="p", nonneg=True), cp.Variable(name="value")
        updated, prices = cp.Variable(shape, name="updated"), cp.Variable(shape, name="prices")
        played = p @ self.shown
        sides = [2 * cp.outer(np.sqrt(weights), played), prices - updated]
        cones = cp.vstack([cp.vec(side, order="C") for side in sides])
        regrets = cp.outer(self.gaps @ p, np.ones(shape[0])) - self.gaps
        constraints = [
            cp.sum(p) == 1,
            cp.sum(updated, axis=0) == played,
            cp.SOC(cp.vec(prices + updated, order="C"), cones),
            regrets + (self.chances @ prices.T - 1) / eta <= value,
        ]
        return cp.Problem(cp.Minimize(value), constraints)

    def _upper(self, eta: float, weights: Floats, p: Floats, exponents: Floats) -> float:
        """Return the worst pair's payoff against ``p`` and an estimator, by cell."""
        totals = (np.exp(exponents) * weights[:, None]).sum(axis=0)
        prices = self.chances @ (np.exp(-exponents) * (totals * (p @ self.shown))).T
        payoffs = (self.gaps @ p)[:, None] - self.gaps + (prices - 1) / eta
        # An exponent is rounded again when it is multiplied by p, and exp magnifies that.
        sizes = 1 + np.abs(exponents).max() / 16
        return float(payoffs.max()) + self._padding(eta, sizes * prices.max())

    def _lower(self, eta: float, prior: Floats, roots: Floats) -> float:
        """Return the least that a (decisions, models) prior earns."""
        regrets = prior.sum(axis=0) @ self.gaps - (prior * self.gaps.T).sum(axis=1).sum()
        learned = self.shown @ np.square(roots.sum(axis=0))
        total = prior.sum(axis=1).sum()
        return float((regrets + (learned - total) / eta).min() / total) - self._padding(eta, 1.0)

    def _padding(self, eta: float, price: float) -> float:
        rounded = self._rounding * (2 * self.max_gap + (1 + price) / eta)
        return float(rounded + 2 * self._mean_error)
