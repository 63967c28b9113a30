"""A whole run of E2D under the Hellinger distance, as one kernel around the game's simplex."""

import math

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.finite.engine import CANCELLATION, MAX_SHORT_SIDE, WIDE
from decopt.solvers.finite.hellinger import fill_from_mixture
from decopt.solvers.finite.payoff import Payoff
from decopt.solvers.finite.runs import RUN, TOTAL, Run, catch_up, heaviest, play, run_size, weigh
from decopt.solvers.finite.scans import PAYOFF
from decopt.solvers.finite.simplex import iterate, new_workspace
from decopt.solvers.jit import BOOL, inlined, inner, kernel, not_literal, reads


@kernel(RUN, PAYOFF, reads(3), BOOL, reads(1), reads(2), size=run_size)
def e2d(
    run: Run, first: Payoff, distances: Floats, mixes: bool, negligible: Floats, schedule: Floats
) -> int:
    """Play E2D, and return the rounds completed. It stops where a bracket stays open.

    ``first`` is any round's game. If the reference ``mixes`` the members, ``distances`` has their
    (2, decisions, models) roots; if it draws one, it has each one's table. Once a single member's
    weight is not ``negligible``, that is the reference. ``schedule`` has each gamma and tau.
    """
    decisions, models = first.means.shape
    wide = decisions > WIDE * models
    work = new_workspace(decisions, models, wide)
    table, penalties, blend = np.empty((decisions, models)), np.empty(models), np.empty(models)
    possible, p = np.empty(models, np.bool_), work.scores if wide else work.x
    length, settled_on, cutoff = not_literal(0), -1, -math.inf
    weigh(run)
    for at in range(len(run.draws)):
        gamma, tau = schedule[at, 0], schedule[at, 1]
        catch_up(run)
        total, leader = _blend(run, negligible, blend)
        # With the same reference and gamma, a step that plays one decision is kept.
        same = leader >= 0 and leader == settled_on and gamma == schedule[at - 1, 0]
        for model in range(models):
            kept = run.logs[model] > -math.inf
            same &= kept == possible[model]
            possible[model], penalties[model] = kept, -tau * run.logs[model] if kept else 0.0
        if not (same and (tau == 0 or p[heaviest(p)] == 1)):
            if mixes:
                fill_from_mixture(distances, run.weights if leader < 0 else blend, total, table)
            else:
                _average(distances, blend, total, table)
            game = Payoff(
                first.means, first.best, first.center, first.spread, table, possible, gamma,
                first.max_gap, first.rounding, first.gap_error, first.drift, penalties,
            )  # fmt: skip
            _, lower, upper, allowed, length = iterate(
                game, work, wide, length, -1.0, cutoff, CANCELLATION, not_literal(MAX_SHORT_SIDE)
            )
            if not upper - lower <= allowed:
                return at
        settled_on = leader
        if not play(run, at, p):
            return at
    return len(run.draws)


@inlined
def _blend(run: Run, negligible: Floats, blend: Floats) -> tuple[float, int]:
    """Keep the weights that count. Return their sum, and the member if it is the only one."""
    total, count, last = 0.0, 0, 0
    for model in range(len(blend)):
        counts = run.weights[model] >= negligible[model] * run.scales[TOTAL]
        blend[model] = run.weights[model] if counts else 0.0
        total, count, last = total + blend[model], count + counts, model if counts else last
    return total, last if count == 1 else -1


@inner
def _average(tables: Floats, weights: Floats, total: float, out: Floats) -> None:
    for a in range(out.shape[0]):
        for model in range(out.shape[1]):
            out[a, model] = 0.0
    for reference in range(len(weights)):
        share = weights[reference] / total
        for a in range(out.shape[0] if share else 0):
            for model in range(out.shape[1]):
                out[a, model] += share * tables[reference, a, model]
