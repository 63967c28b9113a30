"""A real policy whose states are the points of a lattice, and its regret under every model.

After an outcome it moves to a corner of its posterior's simplex, drawn by the corner's share. Its
decision depends on the state and on the stage of the run.
"""

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.deadline import Deadline
from decopt.programs.finite.game import GameProgram
from decopt.programs.regret.lattice import Moves

#: A stage takes this share of the rounds that follow it.
_STAGE_SHARE = 0.15
_MOST_REPLIES = 40
#: Added to each gap, as a share of the largest. It keeps regrets clear of underflow.
_LEAST_GAP = 1e-100
#: Room for ``verify``, whose own shares differ in their last digits.
_MARGIN = 1e-7


class Policy(NamedTuple):
    """A controller, with ``upper`` above its regret under every model.

    It starts at one of ``starts``, drawn by ``weights``. ``decisions`` is (stages, points).
    """

    upper: float
    starts: Ints
    weights: Floats
    lengths: Ints
    decisions: Ints


def batched(chances: Floats, batch: int) -> Floats:
    """Return the chances of each tally of outcomes, when a decision is repeated ``batch`` times.

    >>> batched(np.array([[[0.5, 0.5]]]), 2).tolist()
    [[[0.25, 0.5, 0.25]]]
    """
    tallies = list(combinations_with_replacement(range(chances.shape[2]), batch))
    repeats = [math.prod(map(math.factorial, Counter(tally).values())) for tally in tallies]
    products: Floats = chances[:, :, np.array(tallies)].prod(axis=-1)
    ways: Floats = math.factorial(batch) / np.array(repeats)
    return products * ways


def control(
    moves: Moves, gaps: Floats, rounds: int, error: float, deadline: Deadline
) -> Policy | None:
    """Build a controller backward from the last round, unless the time runs out.

    ``gaps`` must be rounded up, and ``error`` is the relative error of the chances.
    """
    unit = float(gaps.max())
    gaps, states = gaps / unit + _LEAST_GAP, np.arange(len(moves.points))
    regrets, done = np.zeros((len(gaps), len(states))), 0
    lengths, tables = [], []
    while done < rounds:
        length = min(max(int(done * _STAGE_SHARE), 1), rounds - done)
        decisions = _best_decisions(moves, gaps, regrets)
        corners, shares = moves.corners[decisions, states], moves.shares[decisions, states]
        for model, chances in enumerate(moves.chances):
            matrix = moves.matrix(shares * chances[decisions, :, None], corners, shares[0].size)
            own, costs = regrets[model], gaps[model, decisions]
            for _ in range(length):
                own = matrix @ own
                own += costs
                if deadline.passed:
                    return None
            regrets[model] = own
        lengths.append(length)
        tables.append(decisions.astype(np.min_scalar_type(gaps.shape[1])))
        done += length
    worst, starts, weights = _best_start(regrets)
    upper = worst * (1 + moves.rounding(rounds, error) + _MARGIN) * unit
    return Policy(upper, starts, weights, np.array(lengths[::-1]), np.array(tables[::-1]))


def _best_start(regrets: Floats) -> tuple[float, Ints, Floats]:
    """Mix the points to start from. Small games, grown by best replies, need no compiling."""
    starts = np.array([regrets.max(axis=0).argmin()])
    for _ in range(_MOST_REPLIES):
        game = GameProgram.from_payoff(regrets[:, starts]).solve()
        found = game.upper, starts[game.p > 0], game.p[game.p > 0]
        replies = game.prior @ regrets
        if replies.min() >= game.upper * (1 - 1e-4):
            break
        starts = np.append(starts, replies.argmin())
    return found


def _best_decisions(moves: Moves, gaps: Floats, regrets: Floats) -> Ints:
    """Return each point's best decision for its own weights, given the later rounds' regrets."""
    totals, models = (moves.points @ gaps).T.copy(), len(gaps)
    later = np.ascontiguousarray(regrets.T)
    for decision, total in enumerate(totals):
        matrix = moves.matrix(moves.shares[decision], moves.corners[decision], models)
        following = (matrix @ later).reshape(len(total), -1, models)
        total += np.einsum("som,mo,sm->s", following, moves.chances[:, decision], moves.points)
    best: Ints = totals.argmin(axis=0)
    return best
