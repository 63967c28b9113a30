"""Each policy's value and its lift over a baseline, with intervals from the learner's own bets.

The bets are made on each value and each lift, from both sides, and a delta of their own is shared
among those ends. With an oracle, half is shared among all policies, which covers whichever leads.
"""

import math
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.names import position
from decopt.pac.learning import bets
from decopt.pac.learning.tally import SampleTally
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import feature_differences


class _CellValues(bets.CellPairs):
    """Policies beside nothing, which estimates their values, or with a sign of -1 minus those."""

    def __init__(self, problem: ContextualBandit, cells: Ints, sign: float) -> None:
        self._chances, self._cells = problem.context_probabilities, np.tile(cells, 2)
        self._signs = np.hstack([np.full(cells.shape, sign) * (self._chances > 0), 0 * cells])

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        local = super().predicted(means)[0]
        constant = local[:, : len(self._chances)] @ self._chances
        return local - constant[:, None], constant


def estimates(tally: SampleTally, leader: Ints, baseline: Any, delta: float) -> Any:
    """Tabulate the listed policies or, for an oracle, the leader and each action for everyone."""
    import pandas as pd

    problem, (low, high, sigma) = tally.problem, tally.scale
    names, policies, first = _listed(problem, baseline)
    # Each row has four ends. A leader that an oracle found pays for the whole class instead.
    counts = np.full(len(names), math.log(4 * len(names)))
    if problem.policies is None:
        counts += math.log(2)
        if not (policies == leader).all(axis=1).any():
            name = problem.rule(leader).name
            names, policies = [*names, name], np.vstack([policies, leader])
            counts = np.append(counts, math.log(8) + problem.log_policies)
    base, proofs = policies[first], bets.proof(tally, counts, delta)
    ends = np.zeros((4, len(policies)))
    for rows in bets.in_blocks(problem, np.arange(len(policies))):
        for end, (other, sign) in zip(
            ends, [(None, 1), (None, -1), (base, 1), (base, -1)], strict=True
        ):
            pairs = _pairs(problem, policies[rows], other, sign)
            end[rows] = sign * _lower(pairs, tally, proofs[rows], delta)
    fitted = tally.fitted
    values = fitted.rewards[np.arange(len(base)), policies] @ fitted.context_probabilities
    low, high = (-math.inf, math.inf) if sigma else (low, high)
    values = values.clip(low, high)
    ends[2:, ((policies == base) | (problem.context_probabilities == 0)).all(axis=1)] = 0.0
    columns = {}
    for name, found, (lower, upper), limits in (
        ("value", values, ends[:2], (low, high)),
        ("lift", values - values[first], ends[2:], (low - high, high - low)),
    ):
        # What the samples do not measure has no estimate.
        columns[name] = found = np.where(np.isfinite(lower), found, np.nan)
        columns[f"{name}_lower"] = np.fmin(lower, found).clip(*limits)
        columns[f"{name}_upper"] = np.fmax(upper, found).clip(*limits)
    frame = pd.DataFrame(columns, index=pd.Index(names, name="policy"))
    frame.attrs["baseline"] = names[first]
    return frame


def _listed(problem: ContextualBandit, baseline: Any) -> tuple[list[str], Ints, int]:
    """Return the names and the actions of the fixed policies, and the baseline's row."""
    names, policies = list(problem.policy_names), problem.policies
    if policies is None:
        names = [f"always {action}" for action in problem.action_names]
        policies = np.indices(problem.shape)[1].T
    if baseline is None:
        return names, policies, 0
    if isinstance(baseline, (list, tuple)) or np.ndim(baseline):
        actions = problem.actions_of(baseline, "baseline")
        if (same := (policies == actions).all(axis=1)).any():
            return names, policies, int(same.argmax())
        return [*names, "(baseline)"], np.vstack([policies, actions]), len(names)
    if isinstance(baseline, str) and baseline in names:
        return names, policies, names.index(baseline)
    return (
        names,
        policies,
        position(baseline, problem.policy_names or problem.action_names, "baseline"),
    )


def _pairs(problem: ContextualBandit, policies: Ints, other: Ints | None, sign: int) -> bets.Pairs:
    """Pair policies with another or with none, so that a gap is the sign times the difference."""
    offsets, chances = problem.shape[1] * np.arange(problem.shape[0]), problem.context_probabilities
    if (features := problem.features) is not None:
        if other is None:
            targets = np.array([chances @ features[np.arange(len(it)), it] for it in policies])
        else:
            targets = feature_differences(chances, features, policies, other)
        return bets.FeaturePairs(problem, sign * targets)
    if other is None:
        return _CellValues(problem, offsets + policies, sign)
    return bets.CellPairs(problem, *(offsets + policies, offsets + other)[::sign])


def _lower(pairs: bets.Pairs, tally: SampleTally, proofs: Floats, delta: float) -> Floats:
    """Bound each gap from below. A pair that does not differ has no meaningful bound."""
    with np.errstate(all="ignore"):
        wealth = bets.Wealth.start(pairs, tally, 0.0)
        for stage in tally.stages:
            wealth = wealth.after(pairs, tally, stage)
        lower = wealth.verdict(pairs, tally, 0.0, delta, proofs)[0]
    return np.where(np.isnan(lower), -np.inf, lower)
