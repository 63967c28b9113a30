"""A primal-dual interior-point method for one step of exploration by optimisation.

A cell is an outcome of a decision. ``chances`` is (models, cells), and ``shown`` counts how often
each decision has each cell. Everything is multiplied by eta, so ``gaps`` is eta times the gaps.
For a (decisions, models) prior, the best estimator is known, and leaves a saddle problem::

    masses = prior @ chances            roots = sum_b sqrt(q_b masses_b)
    ratios_b = roots sqrt(q_b / masses_b)
    payoff[b, M] = gaps[M].p - gaps[M, b] + ((p @ shown) ratios_b).chances[M] - 1

The prior and ``p`` are held in one vector, ``point``, beside their ``slacks``.

The Newton system has the shape of an arrow. Each best decision b has a block of its own. Its
unknowns are the changes in what each cell costs that b. The blocks share a relative change for each
cell, the step in ``p``, the change in the value and the multiplier of ``sum(p) = 1``, in that
order. The system is symmetric. The blocks are definite, so they need no pivoting, and only their
upper triangles are used.
"""

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.jit import FLOAT, inner, kernel, reads
from decopt.numerics.linear_algebra import decompose, solve_one, subtract


@kernel()
def factor(
    rows: Floats, shown: Floats, p: Floats, p_stiffness: Floats, stiffness: Floats,
    masses: Floats, roots: Floats, ratios: Floats,
) -> tuple[Floats, Floats, Ints]:  # fmt: skip
    """Return each block's eliminated rows, and the shared system's factors and pivots.

    ``rows`` is each model's derivative in a block's unknowns, in ``p`` and in the value, and
    the stiffnesses are ``p`` and the (decisions, models) prior over their slacks.
    """
    decisions, cells = shown.shape
    width = rows.shape[1]
    blocks = np.zeros((decisions, cells, cells + width))
    shared, played = np.zeros((width + 1, width + 1)), p @ shown
    scaled = np.empty_like(rows)
    border, divided = np.empty((cells, width)), np.empty((cells, width))
    for b in range(decisions):
        for model in range(len(rows)):
            for at in range(width):
                scaled[model, at] = stiffness[b, model] * rows[model, at]
        gram, block = scaled.T @ rows, blocks[b]
        for cell in range(cells):
            for at in range(width):
                block[cell, at + cells * (at >= cells)] = gram[cell, at]
        for cell in range(cells):
            block[cell, cell] += 2 * masses[b, cell] / (played[cell] * ratios[b, cell])
            block[cell, cells + cell] = -2 * masses[b, cell]
        _eliminate(block)
        for cell in range(cells):
            for at in range(width):
                border[cell, at] = block[cell, cells + at]
                divided[cell, at] = border[cell, at] / block[cell, cell]
        removed = divided.T @ border
        for row in range(width):
            for column in range(row, width):
                kept = gram[row, column] if row >= cells else 0.0
                shared[row, column] += kept - removed[row, column]
    for a in range(decisions):
        for cell in range(cells):
            if shown[a, cell]:
                coupling = 2 * roots[cell] ** 2 * shown[a, cell]
                shared[cell, cells + a] += coupling
                for other in range(a, decisions):
                    shared[cells + a, cells + other] -= coupling * shown[other, cell] / played[cell]
        shared[cells + a, cells + a] += 1 / p_stiffness[a]
        shared[cells + a, width] = 1.0
    for row in range(width + 1):
        for column in range(row):
            shared[row, column] = shared[column, row]
    pivots = np.empty(width + 1, dtype=np.int64)
    decompose(shared, len(shared), pivots)
    return blocks, shared, pivots


@kernel()
def substitute(blocks: Floats, shared: Floats, pivots: Ints, own: Floats, common: Floats) -> None:
    """Turn the right sides of the blocks, and of the shared system, into the solution."""
    decisions, cells, size = blocks.shape
    sides = np.zeros((decisions, size))
    for b in range(decisions):
        for cell in range(cells):
            sides[b, cell] = own[b, cell]
        _forward(blocks[b], sides[b])
        subtract(common[:-1], -1.0, sides[b, cells:])
    solve_one(shared, len(shared), pivots, common)
    for b in range(decisions):
        for at in range(cells, size):
            sides[b, at] = common[at - cells]
        _backward(blocks[b], sides[b])
        for cell in range(cells):
            own[b, cell] = sides[b, cell]


@inner
def _eliminate(matrix: Floats) -> None:
    """Run Gaussian elimination on the first rows of a symmetric matrix."""
    for pivot in range(len(matrix)):
        for row in range(pivot + 1, len(matrix)):
            multiple = matrix[pivot, row] / matrix[pivot, pivot]
            subtract(matrix[row, row:], multiple, matrix[pivot, row:])


@inner
def _forward(matrix: Floats, side: Floats) -> None:
    for pivot in range(len(matrix)):
        multiple = side[pivot] / matrix[pivot, pivot]
        subtract(side[pivot + 1 :], multiple, matrix[pivot, pivot + 1 :])


@inner
def _backward(matrix: Floats, side: Floats) -> None:
    for pivot in range(len(matrix) - 1, -1, -1):
        rest = side[pivot]
        for at in range(pivot + 1, len(side)):
            rest -= matrix[pivot, at] * side[at]
        side[pivot] = rest / matrix[pivot, pivot]


_MAX_STEPS = 100
_TO_BOUNDARY = 0.99
#: The barrier stays above this share of the tolerance, and of the last step's nonlinear error.
_LAG = 0.1
#: Keeps the system regular where two decisions are alike.
_LEAST_CURVATURE = 1e-14


def _size(gaps: Floats, chances: Floats, *rest: object) -> float:
    return float(gaps.shape[1] * chances.shape[1] ** 2 * sum(chances.shape) / 4)


@kernel(reads(2), reads(2), reads(2), reads(1), FLOAT, FLOAT, FLOAT, FLOAT, size=_size)
def solve(
    gaps: Floats, chances: Floats, shown: Floats, weights: Floats,
    relative: float, absolute: float, shrink: float, damping: float,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Return the ``p`` and the prior whose bracket was narrowest.

    It stops at a width of ``relative`` times the value, plus ``absolute``. The ratios are far from
    linear in the masses, so one step removes at most the share ``shrink`` of any mass. ``damping``
    is a proximal term, which keeps the Newton system within float64's range of condition.
    """
    models, decisions = gaps.shape
    pairs = gaps.size
    # Joining arrays, or assigning one to a slice, would add seconds to compiling.
    cells = chances.shape[1]
    rows = np.full((models, cells + decisions + 1), -1.0)
    for model in range(models):
        for at in range(cells + decisions):
            rows[model, at] = chances[model, at] if at < cells else gaps[model, at - cells]
    point, slacks = np.full(pairs + decisions, 1 / decisions), np.empty(pairs + decisions)
    prior, p = point[:pairs].reshape(decisions, models), point[pairs:]
    for b in range(decisions):
        prior[b] = weights[b] + min(gaps.max(), 1.0) ** 2 / decisions + absolute
    best, narrowest, level = point.copy(), np.inf, np.zeros(2)
    for step in range(_MAX_STEPS):
        prior /= prior.sum()
        p /= p.sum()
        masses = prior @ chances
        roots, ratios = _best_estimator(weights, masses)
        payoffs = _payoffs(gaps, chances, shown, p, prior, roots, ratios)
        lower, upper = payoffs[pairs:].min(), payoffs[:pairs].max()
        width, tolerance = upper - lower, relative * abs(upper) + absolute
        if width < narrowest:
            best, narrowest = point.copy(), width
        if not width > tolerance:
            break
        if step == 0:
            level[0], level[1] = upper + width, lower - width
        # What the slacks would be, if the last step had been exactly linear.
        room, stiffness = np.empty(len(point)), np.empty(len(point))
        for at in range(len(point)):
            room[at] = level[0] - payoffs[at] if at < pairs else payoffs[at] - level[1]
            if step == 0:
                slacks[at] = room[at]
            ratio = point[at] / slacks[at]
            stiffness[at] = ratio / (1 + (damping if at < pairs else _LEAST_CURVATURE) * ratio)
        blocks, shared, pivots = factor(
            rows, shown, p, stiffness[pairs:], stiffness[:pairs].reshape(decisions, models),
            masses, roots, ratios,
        )  # fmt: skip
        barrier, target = point @ slacks, np.zeros(len(point))
        for is_predictor in (True, False):
            move, rise = _direction(rows, blocks, shared, pivots, stiffness, target / point - room)
            slack_move = (target - slacks * move) / point - slacks
            length = min(_reach(point, move), _reach(slacks, slack_move))
            if is_predictor:  # Mehrotra's choice of the next barrier, with his correction.
                length = min(length, 1.0)
                reached = (point + length * move) @ (slacks + length * slack_move)
                error = min(barrier, 2 * (slacks - room).max())
                aim = max(reached**2 / barrier, _LAG * error, _LAG * tolerance) / len(point)
                target = aim - length * move * slack_move
        mass_move = move[:pairs].reshape(decisions, models) @ chances
        length = min(1.0, _TO_BOUNDARY * length, shrink * _reach(masses.ravel(), mass_move.ravel()))
        point += length * move
        slacks += length * slack_move
        level += length * rise
    return best[pairs:], best[:pairs].reshape(decisions, models)


@kernel()
def _best_estimator(weights: Floats, masses: Floats) -> tuple[Floats, Floats]:
    decisions, cells = masses.shape
    roots, ratios = np.zeros(cells), np.empty_like(masses)
    for cell in range(cells):
        for b in range(decisions):
            ratios[b, cell] = np.sqrt(weights[b] / masses[b, cell])
            roots[cell] += ratios[b, cell] * masses[b, cell]
        for b in range(decisions):
            ratios[b, cell] *= roots[cell]
    return roots, ratios


@kernel()
def _payoffs(
    gaps: Floats, chances: Floats, shown: Floats, p: Floats, prior: Floats,
    roots: Floats, ratios: Floats,
) -> Floats:  # fmt: skip
    """Return each pair's payoff against ``p``, and then each decision's against the prior."""
    models, decisions = gaps.shape
    regrets, prices = gaps @ p, (ratios * (p @ shown)) @ chances.T
    payoffs, marginal, lead = np.empty(gaps.size + decisions), np.zeros(models), 0.0
    for b in range(decisions):
        for model in range(models):
            payoffs[b * models + model] = regrets[model] - gaps[model, b] + (prices[b, model] - 1)
            marginal[model] += prior[b, model]
            lead += prior[b, model] * gaps[model, b]
    costs, learned = marginal @ gaps, shown @ (roots * roots)
    for a in range(decisions):
        payoffs[gaps.size + a] = costs[a] - lead + (learned[a] - 1)
    return payoffs


@kernel()
def _direction(
    rows: Floats, blocks: Floats, shared: Floats, pivots: Ints, stiffness: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """Return Newton's step in the point, and in the levels that its two parts' slacks are from."""
    (models, width), (decisions, cells, _) = rows.shape, blocks.shape
    pairs = models * decisions
    own = -(stiffness * residuals)[:pairs].reshape(decisions, models) @ rows
    common = np.zeros(width + 1)
    for b in range(decisions):
        common[cells + b] += residuals[pairs + b]
        for at in range(cells, width):
            common[at] += own[b, at]
    substitute(blocks, shared, pivots, own, common)
    for b in range(decisions):
        for at in range(cells, width):
            own[b, at] = common[at]
    changes, move, rise = own @ rows.T, np.empty(len(residuals)), np.empty(2)
    rise[0], rise[1] = common[width - 1], -common[width]
    for b in range(decisions):
        move[pairs + b] = common[cells + b]
        for model in range(models):
            at = b * models + model
            move[at] = stiffness[at] * (changes[b, model] + residuals[at])
            rise[1] -= move[at] * rows[model, cells + b]
    return move, rise


@inner
def _reach(values: Floats, move: Floats) -> float:
    """Return the longest step that keeps the values positive."""
    fastest = 1e-300
    for at in range(len(values)):
        fastest = max(fastest, -move[at] / values[at])
    return 1 / fastest
