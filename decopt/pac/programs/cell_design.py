"""Designs without features: ``min_p max_j weights[j] V_j(p)``, solved through the dual.

A cell is a (context, action). For a prior ``lambda`` over the rivals, let ``m`` be the mass of
``lambda * weights`` that needs each cell. The best ``p`` is proportional to ``sqrt(m)`` in each
context, and the dual is ``D(lambda) = E_c (sum_a sqrt(m[c, a]))^2``. Its gradient is the rivals'
scores under that ``p``, so every prior brings a bracket.
"""

import math
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.barrier import MOST_NEWTON_STEPS, SHRINK, descend, follow, ridge
from decopt.numerics.jit import FLOAT, INT, kernel, reads, writes

#: The most numbers in the dense factor of a Newton step.
_MOST_DENSE = 10**7
_FIRST_STEPS, _MOST_STEPS = 30, 10_000
#: With no more rivals than this, a smaller working set saves nothing.
_FEW = 60
_ENTRIES_PER_CALL = 10**8


@kernel()
def _lift(prior: Floats, floor: float) -> None:
    """Normalise a prior, and keep a little mass on every rival."""
    for least in (floor, 0.0):
        total = 0.0
        for rival in range(len(prior)):
            total += prior[rival]
        for rival in range(len(prior)):
            prior[rival] = max(prior[rival] / total, least)


@kernel(
    *(reads(1, "uint32"), reads(1, "uint32"), reads(1), reads(1, "int64"), reads(1), FLOAT, INT),
    *(writes(1), writes(1), writes(1), writes(2), writes(1)),
    size=lambda starts, columns, chances, *rest: rest[3] * (len(columns) + 8 * len(chances)) / 200,
    fastmath={"reassoc"},
)
def multiply(
    starts: Ints,
    columns: Ints,
    probabilities: Floats,
    baseline: Ints,
    weights: Floats,
    accuracy: float,
    steps: int,
    prior: Floats,
    last: Floats,
    top_prior: Floats,
    top_design: Floats,
    state: Floats,
) -> None:
    """Multiply the prior by its squared gradient, which never lowers the dual, and add momentum.

    ``starts`` and ``columns`` list each rival's cells. ``state`` holds the best lower and upper
    ends, which ``top_prior`` and ``top_design`` achieve, and the steps since momentum was reset.
    """
    (contexts, actions), rivals = top_design.shape, len(prior)
    p, costs, scores = np.empty(contexts * actions), np.empty(contexts * actions), np.empty(rivals)
    stepped = np.empty(rivals)
    for _ in range(steps):
        for cell in range(len(p)):
            p[cell] = 0.0
        for rival in range(rivals):
            mass = prior[rival] * weights[rival]
            for cell in columns[starts[rival] : starts[rival + 1]]:
                p[cell] += mass
        for context in range(contexts):
            first, home = context * actions, context * actions + baseline[context]
            needed, total = 0.0, 0.0
            for cell in range(first, first + actions):
                needed += p[cell]
            p[home] = needed
            for cell in range(first, first + actions):
                p[cell] = math.sqrt(p[cell]) if needed > 0 else 1.0
                total += p[cell]
            for cell in range(first, first + actions):
                p[cell] /= total
            for cell in range(first, first + actions):
                costs[cell] = probabilities[context] * (1 / p[cell] + 1 / p[home])

        lower, upper = 0.0, 0.0
        for rival in range(rivals):
            variance = 0.0
            for cell in columns[starts[rival] : starts[rival + 1]]:
                variance += costs[cell]
            scores[rival] = weights[rival] * variance
            lower, upper = lower + prior[rival] * scores[rival], max(upper, scores[rival])
        if lower > state[0]:
            state[0] = lower
            for rival in range(rivals):
                top_prior[rival] = prior[rival]
        if upper < state[1]:
            state[1] = upper
            for cell in range(len(p)):
                top_design[cell // actions, cell % actions] = p[cell]
        width = 1 - state[0] / state[1]
        if width <= accuracy:
            return

        floor, progress = 1e-3 * max(width, 1e-13) / rivals, 0.0
        for rival in range(rivals):
            stepped[rival] = prior[rival] * (scores[rival] / lower) ** 2
        _lift(stepped, floor)
        for rival in range(rivals):
            progress += (scores[rival] - lower) * (stepped[rival] - last[rival])
        state[2] = state[2] + 1 if progress > 0 else 0.0
        momentum = state[2] / (state[2] + 3)
        for rival in range(rivals):
            prior[rival] = stepped[rival] * (stepped[rival] / last[rival]) ** momentum
            last[rival] = stepped[rival]
        _lift(prior, floor)


class Departures:
    """Where each rival leaves the baseline, as a sparse (rivals, cells) matrix of ones."""

    def __init__(self, departures: Any, probabilities: Floats, baseline: Ints) -> None:
        # The kernel reads these as 32 bits, and scipy is free to have widened them.
        departures.indices = departures.indices.astype(np.int32, copy=False)
        self.departures, self._arrivals = departures, departures.T
        self.probabilities, self.baseline = probabilities, np.ascontiguousarray(baseline)
        self.shape = (len(baseline), departures.shape[1] // len(baseline))
        self._home = (np.arange(len(baseline)), baseline)

    def take(self, rows: Ints) -> "Departures":
        """Keep some of the rivals."""
        return Departures(self.departures[rows], self.probabilities, self.baseline)

    def variances(self, p: Floats) -> Floats:
        """Return each rival's ``V(p)``."""
        costs = cell_costs(p, self.probabilities, self.baseline)
        return np.asarray(self.departures @ costs.ravel())

    def roots(self, mass: Floats) -> Floats:
        """Return ``sqrt(m)``. A rival that leaves the baseline needs the baseline's cell too."""
        needed = (self._arrivals @ mass).reshape(self.shape)
        needed[self._home] = needed.sum(axis=1)
        return np.asarray(np.sqrt(needed))

    def dual(self, roots: Floats) -> float:
        """Return ``D``, the least weighted sum of variances that any design gives."""
        return float(self.probabilities @ roots.sum(axis=1) ** 2)

    def needs(self) -> Floats:
        """Return the dense (rivals, contexts, actions) indicator ``t``."""
        needs = self.departures.toarray().reshape(-1, *self.shape)
        needs[:, *self._home] = needs.sum(axis=2)
        return np.asarray(needs)


def cell_costs(p: Floats, probabilities: Floats, baseline: Ints) -> Floats:
    """Return what playing each cell adds to a policy's variance against the baseline."""
    home = (np.arange(len(baseline)), baseline)
    with np.errstate(divide="ignore", over="ignore"):
        costs = probabilities[:, None] / np.where(probabilities[:, None] > 0, p, 1.0)
    costs += costs[home][:, None]
    costs[home] = 0.0
    return costs


def design_of(roots: Floats) -> Floats:
    """Normalise each context's row. One that no rival needs is uniform."""
    rows = np.where(roots.any(axis=1, keepdims=True), roots, 1.0)
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def solve(cells: Departures, weights: Floats, accuracy: float) -> tuple[Floats, Floats]:
    """Propose a design and a prior whose bracket has this relative width.

    Multiplicative steps cost two sparse products each, and close most problems. They crawl
    where rivals nearly tie, so the work moves to those that still matter, and Newton's method
    finishes.
    """
    best = _Best(cells, weights, accuracy, weights / weights.sum())
    _close(best)
    return best.p, best.prior


class _Best:
    """The best design and the best prior seen so far."""

    def __init__(self, cells: Departures, weights: Floats, accuracy: float, start: Floats) -> None:
        self.cells, self.weights, self.accuracy = cells, weights, accuracy
        self.lower, self.upper = 0.0, math.inf
        self.prior, self.p = start, design_of(np.ones(cells.shape))
        self.visit(self.prior)

    @property
    def width(self) -> float:
        return 1 - self.lower / self.upper

    @property
    def closed(self) -> bool:
        return self.width <= self.accuracy

    def visit(self, prior: Floats) -> Floats:
        """Score a positive prior. Return the gradient of ``log D``, at most 1 at the optimum."""
        scores = self.offer(design_of(self.cells.roots(prior * self.weights)))
        lower = float(prior @ scores)
        if lower > self.lower:
            self.lower, self.prior = lower, prior
        return scores / lower

    def offer(self, p: Floats) -> Floats:
        """Score a design."""
        scores = self.weights * self.cells.variances(p)
        if (upper := float(scores.max())) < self.upper:
            self.upper, self.p = upper, p
        return scores

    def floored(self, prior: Floats) -> Floats:
        """Keep a little mass on every rival, so that one that was dropped early can return."""
        lifted = np.maximum(prior / prior.sum(), 1e-3 * max(self.width, 1e-13) / len(prior))
        return np.asarray(lifted / lifted.sum())


def _multiply(best: _Best, steps: int) -> None:
    """Take multiplicative steps, a few at a time so that Ctrl-C is heard."""
    cells, departures = best.cells, best.cells.departures
    prior = best.floored(best.prior)
    last, top_prior, top_design = prior.copy(), best.prior.copy(), best.p.copy()
    state = np.array([best.lower, best.upper, 0.0])
    batch = 1 + _ENTRIES_PER_CALL // departures.nnz
    starts, columns = departures.indptr.astype(np.uint32), departures.indices.view(np.uint32)
    given = (starts, columns, cells.probabilities, cells.baseline, best.weights, best.accuracy)
    for done in range(0, steps, batch):
        multiply(*given, min(batch, steps - done), prior, last, top_prior, top_design, state)
        best.lower, best.upper = float(state[0]), float(state[1])
        best.prior, best.p = top_prior, top_design
        if best.closed:
            return


def _close(best: _Best) -> None:
    """Take cheap steps until fewer rivals will do, or until Newton's method costs no more."""
    size, cells = len(best.prior), math.prod(best.cells.shape)
    # Rough costs, in units of one entry of a sparse product.
    step_cost = 2_000 + best.cells.departures.nnz
    newton_cost = size * cells * (12 + min(size, cells) / 8) + 10**6
    steps = _FIRST_STEPS
    while not best.closed and steps <= _MOST_STEPS:
        _multiply(best, steps)
        if not best.closed and size > _FEW:
            _narrow(best)
        due = steps * step_cost >= newton_cost or 2 * steps > _MOST_STEPS
        if not best.closed and due and size * cells <= _MOST_DENSE:
            best.visit(_newton(best))
            return
        steps *= 2


def _narrow(best: _Best) -> None:
    """Solve over the rivals that still matter, and add any that the answer neglects."""
    start, size = best.floored(best.prior), len(best.prior)
    working = (best.visit(start) > 1 - best.width) | (start > 0.1 * best.width / size)
    while not best.closed and working.sum() <= 0.7 * size:
        rows = np.flatnonzero(working)
        share = start[rows] / start[rows].sum()
        part = _Best(best.cells.take(rows), best.weights[rows], best.accuracy / 2, share)
        _close(part)
        prior = np.full(size, 1e-6 * best.accuracy / size)
        prior[rows] = part.prior
        neglected = (best.visit(prior / prior.sum()) > 1) & ~working
        # The part's design may leave out cells that the other rivals need.
        best.offer(part.p + best.accuracy / 4 * (best.p - part.p))
        if not neglected.any():
            return
        start[rows] = (start[rows] + 9 * part.prior) / 10
        working |= neglected


def _newton(best: _Best) -> Floats:
    """Maximise ``log D - sum(prior)`` over positive priors; the maximiser sums to 1."""
    cells, weights = best.cells, best.weights
    size, needs = len(weights), cells.needs()
    barrier = max(best.width, best.accuracy) / size
    prior = best.prior + barrier
    slack = barrier / prior

    def merit(point: Floats) -> float:
        dual = cells.dual(cells.roots(point * weights)) / best.upper
        return float(point.sum() - math.log(dual) - barrier * np.log(point).sum())

    for _ in range(MOST_NEWTON_STEPS):
        roots = cells.roots(prior * weights)
        p, dual = design_of(roots), cells.dual(roots)
        gradient = weights * cells.variances(p) / dual
        if gradient.max() * prior.sum() <= 1 + best.accuracy / 2:
            break
        # The Hessian of -log D is factor @ factor.T, in units that make the barrier's the identity.
        unit = np.sqrt(prior / slack)
        curvature = np.sqrt(cells.probabilities * roots.sum(axis=1) / (2 * dual))
        spread = needs * (curvature[:, None] * np.where(roots > 0, roots, 1.0) ** -1.5)
        spread -= np.einsum("jca,ca->jc", spread, np.sqrt(p))[:, :, None] * np.sqrt(p)
        factor = np.column_stack([spread.reshape(size, -1) * weights[:, None], gradient])
        factor *= unit[:, None]
        pull = gradient - 1 + barrier / prior
        direction = unit * ridge(factor, unit * pull, np.zeros(factor.shape[1]))
        decrement = float(pull @ direction)
        change = barrier / prior - slack - slack / prior * direction
        prior = descend(merit, prior, direction, decrement)
        slack = follow(slack, change, barrier / prior)
        if decrement <= barrier * size / 2:
            barrier = max(SHRINK * barrier, 0.1 * best.accuracy / size)
    return np.asarray(prior / prior.sum())
