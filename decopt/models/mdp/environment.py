"""An MDP as what a simulated agent plays against."""

from typing import Any

import numpy as np

from decopt.arrays import Ints
from decopt.models.mdp.tabular import Episode, TabularMDP


class Episodes:
    """One true MDP. An agent names a policy by its actions, or by its position in ``policies``."""

    def __init__(self, mdp: TabularMDP, best: float | None = None, policies: Any = None) -> None:
        self.mdp, self.policies = mdp, policies
        self.best = mdp.optimal_value if best is None else best

    def play(
        self, decision: int, policy: Ints | None, rng: "np.random.Generator"
    ) -> tuple[Episode, float]:
        actions = self.policies[decision] if policy is None else policy
        return self.mdp.sample(actions, rng=rng), self.best - self.mdp.value(actions)
