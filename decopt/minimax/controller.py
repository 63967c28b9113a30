"""The upper bound for a few models: a finite-state controller, whose regret is computed."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from decopt.arrays import Floats, Mask, Seed
from decopt.bounds.bayes import MAX_COLUMNS
from decopt.bounds.setting import largest_gaps
from decopt.deadline import Deadline, now
from decopt.display import counted
from decopt.errors import InputError
from decopt.inputs import as_count, as_distributions, as_indices
from decopt.minimax.blind import surely
from decopt.minimax.guarantee import Guarantee
from decopt.minimax.outcomes import Outcomes, outcomes_of
from decopt.models.adapter import finite_table
from decopt.models.finite.model_class import FiniteClass
from decopt.models.protocol import ModelClass
from decopt.online.agents.base import Agent, Choice
from decopt.online.state import State
from decopt.programs.regret.controller import Policy, control
from decopt.programs.regret.lattice import MAX_ENTRIES, MAX_STEPS, Lattice, Moves, finest

MAX_MODELS = 6
#: The entries of the first lattice, and the most by which the next one grows.
_FIRST_ENTRIES, _GROWTH = 4000, 6
#: About the least time of one model's round.
_SECONDS_A_ROUND = 4e-6

_lattice = lru_cache(2)(Lattice)


class Controller(Agent):
    """Keeps the models' weights on a lattice, and looks each decision up in a table.

    ``minimax_regret`` builds it. After an outcome the weights are multiplied by the likelihoods,
    and rounded at random to the lattice. Past the last round it plays as in the first.

    Parameters
    ----------
    models
        A class of two to six members.
    steps
        The lattice's weights are ``(k / steps)^3``.
    starts, weights
        The points at which it may start, and the chance of each.
    lengths
        The rounds in each stage.
    decisions, repeats
        The (points, stages) table of decisions, row after row, as runs of equal entries.
    edges
        For outcomes that are not listed, the (decisions, bins - 1) upper ends of their bins.
    rounds, rng
        As for every agent.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        steps: int,
        starts: Any,
        weights: Any,
        lengths: Any,
        decisions: Any,
        repeats: Any,
        edges: Any = None,
        rounds: int | None = None,
        rng: Seed = None,
    ) -> None:
        self.models, self._table = models, finite_table(models, "Controller")
        super().__init__(self._table.decision_names, rounds, rng)
        count, steps = len(self._table.means), as_count(steps, "steps", high=MAX_STEPS)
        if not 2 <= count <= MAX_MODELS or steps > finest((count, 1, 1), MAX_ENTRIES):
            raise InputError(
                f"A lattice of {steps:,} steps does not fit {counted(count, 'model')}."
            )
        self._lattice, self._outcomes = _lattice(count, steps, True), Outcomes(self._table, edges)
        points = len(self._lattice.points)
        self._rules: dict[str, Any] = {
            "steps": steps,
            "starts": as_indices(starts, "starts", ["starts"], points, "point"),
            "weights": as_distributions(weights, "weights", ["starts"]),
            "lengths": as_indices(lengths, "lengths", ["stages"], 2**53, "length"),
            "decisions": as_indices(
                decisions, "decisions", ["runs"], len(self.decision_names), "decision"
            ),
            "repeats": as_indices(repeats, "repeats", ["runs"], 2**53, "length"),
            "edges": self._outcomes.edges,
        }
        self._stage_ends, self._run_ends = np.cumsum(lengths), np.cumsum(repeats)
        if self._run_ends[-1] != points * len(lengths) or len(decisions) != len(repeats):
            raise InputError("decisions and repeats do not fill the table of points by stages.")
        self._point = int(self.rng.choice(self._rules["starts"], p=self._rules["weights"]))

    def options(self) -> dict[str, Any]:
        return super().options() | {"models": self.models, **self._rules}

    def state(self) -> dict[str, Any]:
        return super().state() | {"point": self._point}

    def restore(self, state: State) -> None:
        super().restore(state)
        last = len(self._lattice.points) - 1
        self._point = as_count(state.count("point"), "point", low=0, high=last)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        stages = len(self._stage_ends)
        stage = self._stage_ends.searchsorted(self.played, "right") % stages
        run = self._run_ends.searchsorted(self._point * stages + stage, "right")
        decision, weights = int(self._rules["decisions"][run]), self._lattice.points[self._point]
        return self._choose(surely(decision, self._table.gaps, weights, available))

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        likelihoods = self._outcomes.likelihoods(decision, outcome)
        corners, shares, _ = self._lattice.after(self._lattice.points[[self._point]], likelihoods)
        self._point = int(self.rng.choice(corners[0], p=shares[0]))


def controller_bounds(table: FiniteClass, rounds: int, deadline: Deadline) -> Iterator[Guarantee]:
    """Yield the bounds of controllers on ever finer lattices, while another fits in the time."""
    count = len(table.means)
    if count > MAX_MODELS or rounds * count * _SECONDS_A_ROUND > deadline.left:
        return
    if (outcomes := outcomes_of(table)) is None or outcomes.chances[0].size > MAX_COLUMNS:
        return
    chances, gaps = outcomes.chances, largest_gaps(table)
    entries, steps = float(_FIRST_ENTRIES), 0
    while entries <= MAX_ENTRIES:
        start, growth = now(), float(_GROWTH)
        if (finer := finest(chances.shape, entries)) > max(steps, 2):
            steps = finer
            policy = control(
                Moves(chances, steps, roots=True), gaps, rounds, outcomes.error, deadline
            )
            if policy is None:
                return
            yield controller_guarantee(policy.upper, _options(policy, steps, outcomes.edges))
            growth = min(0.7 * deadline.left / (now() - start + 1e-9), growth)
        if growth < 1.3 or entries == MAX_ENTRIES:
            return
        entries = min(entries * growth, MAX_ENTRIES)


def controller_guarantee(upper: float, options: dict[str, Any]) -> Guarantee:
    """State the bound of the controller with these options."""
    words = f"a controller on a lattice of {counted(options['steps'], 'step')}"
    return Guarantee(
        upper=upper, method="controller", words=words, kind=Controller, options=options
    )


def _options(policy: Policy, steps: int, edges: Floats | None) -> dict[str, Any]:
    entries = policy.decisions.T.ravel()
    firsts = np.append(0, np.flatnonzero(entries[1:] != entries[:-1]) + 1)
    return {
        "steps": steps,
        "starts": policy.starts,
        "weights": policy.weights,
        "lengths": policy.lengths,
        "decisions": entries[firsts].astype(np.int64),
        "repeats": np.diff(firsts, append=len(entries)),
        "edges": edges,
    }
