"""What a simulated agent plays against: one true model, its outcomes and its regret."""

from typing import Any, Protocol

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.inputs import as_vector
from decopt.models.protocol import check_class
from decopt.names import position
from decopt.online.agent import contextual_noise, member_means
from decopt.online.feedback import Feedback
from decopt.references import Reference, is_member


class Environment(Protocol):
    """One true model."""

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        """Run one round, and return the gap of what was played."""


def environment(models: Any, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
    """Draw a run's true model, unless it is fixed, and set it up by what the class offers."""
    check_class(models)
    if callable(truth):
        truth = truth(rng)
    if not hasattr(models, "model_names"):
        return _Regression(models, truth, sigma)
    if truth is None:
        truth = int(rng.integers(len(models.model_names)))
    if is_member(truth):
        truth = position(truth, models.model_names, "truth")
    return (_Contexts if contextual_noise(models) else _Members)(models, truth)


class _Members:
    """A class that samples its own outcomes."""

    def __init__(self, models: Any, truth: Reference) -> None:
        self.models, self.truth = models, truth
        means = member_means(models, "simulate")[truth] if is_member(truth) else self._outside()
        self.best = float(means.max())
        self.gaps: Floats = self.best - means

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        choice = agent.act()
        agent.update(choice, self.models.sample(self.truth, choice.decision, rng=rng))
        return float(self.gaps[choice.decision])

    def _outside(self) -> Floats:
        if not hasattr(self.models, "model"):
            raise InputError("truth is not a member; give this class a member's position or name.")
        means: Floats = self.models.model(self.truth).means
        return means


class _Contexts(_Members):
    """A contextual class. An agent that sees the context is measured against the best policy."""

    def __init__(self, models: Any, truth: Reference) -> None:
        super().__init__(models, truth)
        self.cells = models.model(truth).parameters
        self.best_actions = models.noise.policies[self.gaps.argmin()]

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        if not getattr(agent, "contextual", False):
            return super().play(agent, rng)
        noise = self.models.noise
        context = int(rng.choice(len(self.best_actions), p=noise.context_probabilities))
        choice = agent.act(context)
        first = context * noise.actions
        agent.update(choice, noise.cells.sample(self.cells, first + choice.decision, rng))
        means = self.cells.means[first:]
        return float(means[self.best_actions[context]] - means[choice.decision])


class _Regression:
    """A continuous class, which has means alone, under Gaussian noise."""

    def __init__(self, models: Any, truth: Any, sigma: float) -> None:
        if truth is None:
            raise InputError(
                f"truth is None, but a {type(models).__name__} has no members to draw from. Give "
                "the mean of each decision, or a function that draws them from a generator."
            )
        self.means = as_vector(truth, "truth", "decision", models.decision_names)
        self.gaps = self.means.max() - self.means
        self.feedback, self.sigma = Feedback(models), sigma

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        choice = agent.act()
        agent.update(choice, self.feedback.sample(self.means, choice.decision, self.sigma, rng))
        return float(self.gaps[choice.decision])
