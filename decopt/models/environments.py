"""What a simulated agent plays against: one true model, its outcomes and its gaps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.models.finite.contextual import Contextual
from decopt.noise.distributions import Model

#: Draws the outcome of a decision.
Sampler: TypeAlias = Callable[[int, "np.random.Generator"], Any]


class LinearFeedback(NamedTuple):
    """What a regression may use. With none of these, each decision shows its own reward."""

    #: The (decisions, d) features that the mean rewards are linear in.
    features: Floats | None = None
    #: The chance that each decision reveals each one's reward.
    graph: Floats | None = None
    #: For each decision, the (k, d) rows that it reads.
    observations: Sequence[Floats] | None = None


class Environment(Protocol):
    """One true model."""

    def play(
        self, decision: int, policy: Ints | None, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        """Return the outcome of a decision, or in an MDP of any ``policy``, and its gap."""


class Sampled:
    """A model with one mean reward for each decision."""

    def __init__(self, means: Floats, sampler: Sampler) -> None:
        self.gaps: list[float] = (means.max() - means).tolist()
        self.sampler = sampler

    def play(
        self, decision: int, policy: Ints | None, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        return self.sampler(decision, rng), self.gaps[decision]


class WithContexts(Sampled):
    """A contextual model. An agent that sees the context is measured against the best policy."""

    def __init__(self, contexts: Contextual, model: Model) -> None:
        super().__init__(model.means, lambda policy, rng: contexts.sample(model, policy, rng))
        self.contexts, self._cells = contexts, model.parameters
        self._best_actions = contexts.policies[np.argmin(self.gaps)]

    def play_action(
        self, context: int, action: int, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        """Return the reward of an action at a context, and its gap."""
        first = context * self.contexts.actions
        means = self._cells.means[first:]
        gap = float(means[self._best_actions[context]] - means[action])
        return self.contexts.by_cell.sample(self._cells, first + action, rng), gap


def linear_readings(feedback: LinearFeedback, means: Floats, sigma: float) -> Sampler:
    """Return a sampler of what the least model with these means shows, under Gaussian noise."""
    features, graph, observations = feedback
    if features is None or (graph is None and observations is None):
        return lambda decision, rng: float(means[decision] + sigma * rng.standard_normal())
    theta = means if graph is not None else np.linalg.lstsq(features, means)[0]

    def sample(decision: int, rng: "np.random.Generator") -> Any:
        readings = theta if observations is None else observations[decision] @ theta
        readings = readings + sigma * rng.standard_normal(len(readings))
        if graph is None:
            return readings
        return np.where(rng.random(len(means)) < graph[decision], readings, np.nan)

    return sample
