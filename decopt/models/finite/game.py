"""How a finite class and a reference compile to a matrix game."""

import math
from typing import TYPE_CHECKING

import numpy as np

from decopt.arrays import EPS, Floats, Ints, Mask
from decopt.errors import InputError
from decopt.models.finite.members import sum_error
from decopt.programs.finite.game import GameProgram, check_scale
from decopt.references import Randomized, Reference
from decopt.solvers.finite.payoff import ALL_ACTIVE, NO_TABLE, NO_VECTOR, Payoff

if TYPE_CHECKING:
    from decopt.models.finite.table import FiniteClass

_BLOCK_CELLS = 2**14


def compile_game(
    models: "FiniteClass", gamma: float, reference: Reference, divergence: str, active: Mask | None
) -> GameProgram:
    """Build the game. Squared error of means needs no table: the engine computes it as it scans."""
    noise = models.noise
    center, spread, table, rounding = NO_VECTOR, NO_VECTOR, NO_TABLE, noise.rounding
    averaged = isinstance(reference, Randomized)
    if averaged:
        weights = reference.over(models.model_names)
        rounding += sum_error(len(weights))
    if divergence == "squared" and noise.compares_means:
        model = noise.mix(weights) if averaged else models.model(reference)
        center = model.means
        if averaged:
            spread = weights.dot(np.square(models.means - center))
        reach = noise.largest_mean + math.hypot(*center.tolist())
        check_scale(gamma, reach * reach)
    else:
        if averaged:  # Any member stands for all in the rounding.
            model, table = noise.member(0), noise.averaged_divergences(weights, divergence, False)
        else:
            model = models.model(reference)
            table = noise.divergences(model, divergence)
        table = _finite(models, np.ascontiguousarray(table.T), gamma, divergence, active)
    return GameProgram(
        Payoff(
            models.means.T,
            models.best_means,
            center,
            spread,
            table,
            ALL_ACTIVE if active is None else active.view(),
            float(gamma),
            models.max_gap,
            rounding,
            2 * noise.mean_error,
            (2 if averaged else 1) * noise.drift(model, divergence),
        )
    )


def greedy_bounds(models: "FiniteClass", gamma: float) -> tuple[Ints, Floats]:
    """Return each member's best decision, and its worst case with that member as the reference."""
    greedy, bounds = models.means.argmax(axis=1), np.empty(len(models.means))
    step = max(1, _BLOCK_CELLS // len(bounds))
    for decision in np.unique(greedy):
        means, members = models.means[:, decision], np.flatnonzero(greedy == decision)
        gaps = (models.best_means - means) * (1 + 4 * EPS)
        for start in range(0, len(members), step):
            some = members[start : start + step]
            scores = means - means[some, None]
            scores *= scores * (-gamma * (1 - 8 * EPS))
            scores += gaps
            bounds[some] = scores.max(axis=1)
    return greedy, bounds


def _finite(
    models: "FiniteClass", table: Floats, gamma: float, divergence: str, active: Mask | None
) -> Floats:
    """Refuse a (decisions, models) table with an infinite divergence that would count."""
    largest = 2.0 if divergence == "hellinger" else float(table.max())
    if largest == np.inf:
        counts = gamma > 0 if active is None else active & (gamma > 0)
        table = np.where(counts, table, 0.0)
        decision, model = map(int, np.unravel_index(table.argmax(), table.shape))
        if (largest := float(table[decision, model])) == np.inf:
            raise InputError(
                f'KL is infinite for model "{models.model_names[model]}" at decision '
                f'"{models.decision_names[decision]}": it has an outcome that the reference rules '
                'out, so no p attains the DEC. Use divergence="hellinger", or a reference that '
                "gives every outcome some chance."
            )
    check_scale(gamma, largest)
    return table
