"""How a finite class and a reference compile to a matrix game."""

import math

import numpy as np

from decopt.arrays import EPS, Floats, Ints, Mask, sum_error
from decopt.errors import InputError
from decopt.names import Names
from decopt.noise.distributions import Distributions, Model
from decopt.programs.finite.game import GameProgram, check_scale
from decopt.solvers.finite.payoff import ALL_ACTIVE, NO_TABLE, NO_VECTOR, Payoff

_BLOCK_CELLS = 2**14


def compile_game(
    members: Distributions,
    names: tuple[Names, Names],
    gamma: float,
    reference: Model | Floats,
    divergence: str,
    active: Mask | None,
) -> GameProgram:
    """Build the game at one model, or at a member drawn by the given weights.

    Squared error of means needs no table: the engine computes it as it scans.
    """
    center, spread, table, rounding = NO_VECTOR, NO_VECTOR, NO_TABLE, members.rounding
    by_means = divergence == "squared" and members.compares_means
    if isinstance(reference, Model):
        model, sides = reference, 1
        if by_means:
            members.with_rewards(model)
        else:
            table = members.divergences(model, divergence)
    else:
        rounding, sides = rounding + sum_error(len(reference)), 2
        if by_means:
            model = members.averaged_means(reference)
            spread = reference.dot(members.squared_errors(model))
        else:  # Any member stands for all in the rounding.
            model = members.member(0)
            table = members.averaged_divergences(reference, divergence, False)
    if by_means:
        center = model.means
        reach = members.largest_mean + math.hypot(*center.tolist())
        check_scale(gamma, reach * reach)
    else:
        table = _finite(names, np.ascontiguousarray(table.T), gamma, divergence, active)
    return GameProgram(
        Payoff(
            members.means.T,
            members.best_means,
            center,
            spread,
            table,
            ALL_ACTIVE if active is None else active.view(),
            float(gamma),
            members.max_gap,
            rounding,
            2 * members.mean_error,
            sides * members.drift(model, divergence),
        )
    )


def greedy_bounds(members: Distributions, gamma: float) -> tuple[Ints, Floats]:
    """Return each member's best decision, and its worst case with that member as the reference."""
    greedy, bounds = members.means.argmax(axis=1), np.empty(len(members.means))
    step = max(1, _BLOCK_CELLS // len(bounds))
    for decision in np.unique(greedy):
        means, rows = members.means[:, decision], np.flatnonzero(greedy == decision)
        gaps = (members.best_means - means) * (1 + 4 * EPS)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            scores = means - means[some, None]
            scores *= scores * (-gamma * (1 - 8 * EPS))
            scores += gaps
            bounds[some] = scores.max(axis=1)
    return greedy, bounds


def _finite(
    names: tuple[Names, Names], table: Floats, gamma: float, divergence: str, active: Mask | None
) -> Floats:
    """Refuse a (decisions, models) table with an infinite divergence that would count."""
    largest = 2.0 if divergence == "hellinger" else float(table.max())
    if largest == np.inf:
        counts = gamma > 0 if active is None else active & (gamma > 0)
        table = np.where(counts, table, 0.0)
        decision, model = map(int, np.unravel_index(table.argmax(), table.shape))
        if (largest := float(table[decision, model])) == np.inf:
            raise InputError(
                f'KL is infinite for model "{names[0][model]}" at decision '
                f'"{names[1][decision]}": it has an outcome that the reference rules '
                'out, so no p attains the DEC. Use divergence="hellinger", or a reference that '
                "gives every outcome some chance."
            )
    check_scale(gamma, largest)
    return table
