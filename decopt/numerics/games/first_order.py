"""A guess at a large game's supports, from which the simplex has few pivots left.

It is the primal-dual hybrid gradient method with reflection, Halpern's anchoring and restarts, in
single precision. Nothing rests on its accuracy but the simplex's time.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decopt.core.arrays import Floats
from decopt.numerics.games.payoff import PAYOFF, Payoff, cell_information
from decopt.numerics.jit import INT, inner, kernel

_Singles: TypeAlias = NDArray[np.float32]

_FAST = {"contract", "reassoc"}
_POWER_STEPS = 6
#: The power method finds a norm from below, and too long a step diverges.
_NORM_MARGIN = 1.12


@kernel(PAYOFF, INT)
def approximate(game: Payoff, steps: int) -> tuple[Floats, Floats]:
    """Score the decisions and the models. The positive parts are a ``p`` and a prior."""
    table, costs, gains = _centered(game)
    decisions, models = table.shape
    x, y = np.empty((4, decisions), np.float32), np.empty((4, models), np.float32)
    step = 1 / (_NORM_MARGIN * _norm(table, x[0], y[0]) + 1e-30)
    # For each player: the iterate, its anchor, the reflected step, and the step's scores.
    x[:2], y[:2] = 1 / decisions, 1 / models
    since = 0
    for done in range(steps):
        since += 1
        restart = since >= max(8, 0.36 * done)
        _by_decision(table, y[0], x[3])
        _advance(x, costs, -step, since, restart)
        _by_model(table, x[2], y[3])
        _advance(y, gains, step, since, restart)
        since = 0 if restart else since
    return x[3].astype(np.float64), y[3].astype(np.float64)


@kernel(fastmath=_FAST)
def _centered(game: Payoff) -> tuple[_Singles, Floats, Floats]:
    """Split the payoff into each decision's mean, each model's, and a table of the rest."""
    decisions, models = game.means.shape
    table = np.empty((decisions, models), np.float32)
    costs, gains, scale = np.zeros(decisions), np.zeros(models), 1 / max(game.max_gap, 1e-300)
    for a in range(decisions):
        for model in range(models):
            entry = game.best[model] - game.means[a, model] - cell_information(game, model, a)
            table[a, model] = entry * scale
            gains[model] += entry * (scale / decisions)
    for a in range(decisions):
        cost = 0.0
        for model in range(models):
            cost += table[a, model] - gains[model]
        costs[a] = cost = cost / models
        for model in range(models):
            table[a, model] -= gains[model] + cost
    for model in range(len(game.kept)):
        gains[model] = gains[model] if game.kept[model] else -1e30
    return table, costs, gains


@inner
def _by_decision(table: _Singles, weights: _Singles, out: _Singles) -> None:
    for a in range(len(out)):
        out[a] = _single_dot(table[a], weights)


@kernel(_nrt=False, fastmath=_FAST)
def _single_dot(first: _Singles, second: _Singles) -> Any:
    total = np.float32(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@inner
def _by_model(table: _Singles, weights: _Singles, out: _Singles) -> None:
    for model in range(len(out)):
        out[model] = 0
    for a in range(len(weights)):
        row, weight = table[a], weights[a]
        for model in range(len(out) if weight else 0):
            out[model] += weight * row[model]


@inner
def _norm(table: _Singles, x: _Singles, y: _Singles) -> float:
    """Estimate the table's largest singular value by the power method."""
    for a in range(len(x)):
        x[a] = math.sin(a * a)
    length = 1.0
    for _ in range(_POWER_STEPS):
        _by_model(table, x, y)
        _by_decision(table, y, x)
        length = math.sqrt(_single_dot(x, x))
        for a in range(len(x)):
            x[a] /= length
    return math.sqrt(length)


@kernel(_nrt=False, fastmath=_FAST)
def _advance(player: _Singles, offsets: Floats, step: float, since: int, restart: bool) -> None:
    """Step along the gradient in the last row, project onto the simplex, reflect and anchor."""
    point, anchor, reflected, scores = player[0], player[1], player[2], player[3]
    for at in range(len(point)):
        scores[at] = point[at] + step * (scores[at] + offsets[at])
    # Michelot's method: the level rises until just the scores above it sum to 1 more than it.
    level, above = np.float32(-1e20), np.float32(-1)
    for _ in range(len(point)):
        total, count = np.float32(0), np.float32(0)
        for at in range(len(point)):
            total += scores[at] if scores[at] > level else np.float32(0)
            count += np.float32(scores[at] > level)
        if count == above or count == 0:
            break
        level, above = np.float32((total - 1) / count), count
    pull = np.float32(1 / (since + 1))
    for at in range(len(point)):
        scores[at] -= level
        projected = max(scores[at], np.float32(0))
        reflected[at] = projected + projected - point[at]
        anchor[at] = projected if restart else anchor[at]
        point[at] = projected if restart else reflected[at] + pull * (anchor[at] - reflected[at])
