"""All that a learner knows, which is what it saves."""

from array import array
from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError
from decopt.inputs import as_choice, as_floats, as_number, refuse_where
from decopt.pac.labelled import as_samples, listed
from decopt.pac.plan import Stage
from decopt.pac.problem import check_problem

_SAMPLES = ("samples",)


class State:
    """A learner's settings, its data and its conclusions. It starts with no round planned."""

    def __init__(
        self, problem: Any, epsilon: Any, delta: Any, reward_range: Any, sampling: Any
    ) -> None:
        self.problem = check_problem(problem).with_rewards(np.zeros(problem.shape))
        self.epsilon = as_number(epsilon, "epsilon")
        self.delta = as_number(delta, "delta", high=1, strict=True)
        self.reward_range = _as_range(reward_range)
        self.sampling = as_choice(sampling, "sampling", ("optimal", "uniform"))
        self.estimate = self.problem.rewards
        self.done, self.regret_bound = False, self.reward_range[1] - self.reward_range[0]
        self.policy: Ints = np.zeros(problem.shape[0], dtype=np.int64)
        self.stages: list[Stage] = []
        # Arrays that grow in place, so that telling one sample at a time stays cheap.
        self.cells, self.rewards = array("q"), array("d")

    def checked(self, contexts: Any, actions: Any, rewards: Any) -> tuple[Ints, Floats]:
        """Return each sample's cell, ``context * actions + action``, and its reward."""
        problem, (low, high) = self.problem, self.reward_range
        arrived = as_samples(contexts, "contexts", "context", problem.context_names)
        played = as_samples(actions, "actions", "action", problem.action_names)
        values = as_floats(listed(rewards), "rewards", _SAMPLES)
        if not len(arrived) == len(played) == len(values):
            raise InputError(
                f"contexts, actions and rewards have {len(arrived)}, {len(played)} and "
                f"{len(values)} entries; give one of each for every sample."
            )
        remedy = (
            f"reward_range is ({low:g}, {high:g}). Clip the rewards, or start with a wider one."
        )
        refuse_where((values < low) | (values > high), values, "rewards", remedy)
        remedy = "that context has probability 0. Leave it out, or start with other probabilities."
        refuse_where(problem.context_probabilities[arrived] == 0, arrived, "contexts", remedy)
        return arrived * problem.shape[1] + played, values

    def record(self, cells: Ints, values: Floats) -> None:
        """Add samples to the log."""
        self.cells.frombytes(cells.tobytes())
        self.rewards.frombytes(values.tobytes())


def _as_range(reward_range: Any) -> tuple[float, float]:
    ends = as_floats(reward_range, "reward_range", ("2",)).tolist()
    if len(ends) != 2 or not 1e-50 <= ends[1] - ends[0] <= 1e50:
        raise InputError(
            f"reward_range is {ends}; give the least and the most that a reward can be, in that "
            "order, from 1e-50 to 1e50 apart."
        )
    return ends[0], ends[1]
