"""What a simulated agent plays against: one true model, its outcomes and its regret."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from decopt.errors import InputError
from decopt.inputs import as_vector
from decopt.models.mdp.tabular import TabularMDP, check_mdp
from decopt.models.protocol import check_class
from decopt.names import position
from decopt.online.agents.base import contextual_noise, member_means
from decopt.online.estimators.feedback import Feedback
from decopt.references import Reference, is_member


class Environment(Protocol):
    """One true model."""

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        """Run one round, and return the gap of what was played."""


def environment(models: Any, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
    """Draw a run's true model, unless it is fixed, and set it up by what the class offers."""
    if callable(truth):
        truth = truth(rng)
    if hasattr(models, "optimal_value"):
        return _Episodes(check_mdp(models if truth is None else truth, "truth", models))
    check_class(models)
    if not hasattr(models, "model_names"):
        return _Regression(models, truth, sigma)
    if truth is None:
        truth = int(rng.integers(len(models.model_names)))
    if is_member(truth):
        truth = position(truth, models.model_names, "truth")
    if hasattr(models, "mdps"):
        best = float(models.best_means[truth]) if is_member(truth) else None
        return _Episodes(models.model(truth, "truth"), best, models.policies)
    return (_Contexts if contextual_noise(models) else _Members)(models, truth)


class _Members:
    """A class that samples its own outcomes."""

    def __init__(self, models: Any, truth: Reference) -> None:
        self.sample: Callable[..., Any]
        if hasattr(models, "noise") and hasattr(models, "model"):
            # A FiniteClass would otherwise look its model up again in every round.
            self.model = models.model(truth)
            means, self.sample = self.model.means, partial(models.noise.sample, self.model)
        elif is_member(truth) and hasattr(models, "sample"):
            means = member_means(models, "simulate")[truth]
            self.sample = partial(models.sample, truth)
        else:
            raise InputError(
                f"simulate needs a {type(models).__name__} to have sample(), and a member's "
                "position or name as the truth."
            )
        self.gaps: list[float] = (means.max() - means).tolist()

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        choice = agent.act()
        decision: int = choice.decision
        agent.update(choice, self.sample(decision, rng=rng))
        return self.gaps[decision]


class _Contexts(_Members):
    """A contextual class. An agent that sees the context is measured against the best policy."""

    def __init__(self, models: Any, truth: Reference) -> None:
        super().__init__(models, truth)
        self.noise = models.noise
        self.best_actions = self.noise.policies[np.argmin(self.gaps)]

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        if not getattr(agent, "contextual", False):
            return super().play(agent, rng)
        noise, cells = self.noise, self.model.parameters
        context = int(rng.choice(len(self.best_actions), p=noise.context_probabilities))
        choice = agent.act(context)
        first = context * noise.actions
        agent.update(choice, noise.cells.sample(cells, first + choice.decision, rng))
        means = cells.means[first:]
        return float(means[self.best_actions[context]] - means[choice.decision])


class _Episodes:
    """An MDP. An agent names a policy by its actions, or by its position in ``policies``."""

    def __init__(self, mdp: TabularMDP, best: float | None = None, policies: Any = None) -> None:
        self.mdp, self.policies = mdp, policies
        self.best = mdp.optimal_value if best is None else best

    def play(self, agent: Any, rng: "np.random.Generator") -> float:
        choice = agent.act()
        policy = self.policies[choice.decision] if choice.policy is None else choice.policy
        agent.update(choice, self.mdp.sample(policy, rng=rng))
        return self.best - self.mdp.value(policy)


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
