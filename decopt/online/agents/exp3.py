"""The classical baselines against an adversary: exponential weights on weighted losses."""

import math
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions, decision_set
from decopt.classes.finite.rewards import unseen_rewards
from decopt.core.arrays import Floats, Mask, Seed
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number, as_range
from decopt.online.agents.base import Agent, Choice
from decopt.online.setting import decision_names_of
from decopt.online.state import State


class Exp3(Agent):
    """Plays ``p`` proportional to ``exp(-eta L)``, where L sums each ``loss / p`` that was seen.

    A loss is the reward's shortfall from the top of its range, scaled to [0, 1]. Given ``rounds``,
    expected regret to the best fixed decision is at most ``sqrt(2 A T log A)`` times that range.

    Parameters
    ----------
    models
        A class, the number of decisions, or their names.
    rounds
        The length of run to tune for. By default, each round is taken for the last.
    eta
        The learning rate. By default it is ``sqrt(2 log(A) / (A T))``.
    reward_range
        The least and the largest reward.
    rng
        A seed or a generator.

    Examples
    --------
    >>> agent = Exp3(["left", "right"], eta=0.5, rng=0)
    >>> agent.update(agent.act(), 0.0)
    >>> agent.act().p.round(3).tolist()
    [0.731, 0.269]
    """

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        eta: float | None = None,
        reward_range: tuple[float, float] = (0.0, 1.0),
        rng: Seed = None,
    ) -> None:
        self.models, self._declared = models, decision_set(models)
        if not self._declared.sees_rewards:
            raise unseen_rewards()
        super().__init__(decision_names_of(self._declared), rounds, rng)
        self.eta = None if eta is None else as_number(eta, "eta", high=MAX_MAGNITUDE)
        self.reward_range = as_range(reward_range, "reward_range")
        self._losses = np.zeros(len(self.decision_names))
        #: The number of arms that the variance of the estimates grows with.
        self._arms = len(self.decision_names)

    def options(self) -> dict[str, Any]:
        options = {"models": self.models, "eta": self.eta, "reward_range": self.reward_range}
        return super().options() | options

    def state(self) -> dict[str, Any]:
        return super().state() | {"losses": self._losses}

    def restore(self, state: State) -> None:
        super().restore(state)
        # An added decision starts level with the leader.
        least = state.value("losses", np.ndarray).min()
        self._losses = state.array("losses", like=np.full(len(self.decision_names), least))

    def _act(self, context: Any, available: Mask | None) -> Choice:
        eta, rounds = self.eta, max(self.rounds or 0, self.played + 1)
        if eta is None:
            eta = math.sqrt(2 * math.log(len(self._losses)) / (self._arms * rounds))
        kept = slice(None) if available is None else available
        p = np.zeros(len(self._losses))
        p[kept] = np.exp(eta * (self._losses[kept].min() - self._losses[kept]))
        return self._choose(p / p.sum())

    def _learn(self, choice: Choice, outcome: Any) -> None:
        (low, high), reward = self.reward_range, self._declared.reward(choice.decision, outcome)
        if not low <= reward <= high:
            raise InputError(
                f"The reward is {reward:g}, outside [{low:g}, {high:g}]. Give the agent a wider "
                "reward_range."
            )
        shares = self._shares(choice, outcome)
        self._losses += shares * ((high - reward) / (high - low))

    def _shares(self, choice: Choice, outcome: Any) -> Floats:
        """Return one over the chance of seeing this loss, for each decision that had it."""
        shares = np.zeros(len(self._losses))
        shares[choice.decision] = 1 / choice.probability
        return shares


class Exp4(Exp3):
    """Exp3 on policies, where all that take the same action at the round's context share its loss.

    With N policies and A actions, the bound is ``sqrt(2 A T log N)``.

    Parameters
    ----------
    models
        A ``FiniteClass.contextual``. An outcome is ``(context, reward)``.
    rounds, eta, reward_range, rng
        As in :class:`Exp3`, with ``log N`` in the default eta.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> policies = [[0, 0], [0, 1], [1, 1]]
    >>> models = FiniteClass.contextual(np.eye(2)[None], [0.5, 0.5], policies, noise="bernoulli")
    >>> agent = Exp4(models, eta=1.0, rng=0)
    >>> agent.update(agent.act(), (0, 0))
    >>> agent.act().p.round(2).tolist()
    [0.15, 0.15, 0.69]
    """

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        eta: float | None = None,
        reward_range: tuple[float, float] = (0.0, 1.0),
        rng: Seed = None,
    ) -> None:
        super().__init__(models, rounds=rounds, eta=eta, reward_range=reward_range, rng=rng)
        if (contexts := self._declared.contexts) is None:
            raise InputError("models has no policies. Give a FiniteClass.contextual, or use Exp3.")
        self._policies, self._arms = contexts.policies, min(contexts.actions, self._arms)

    def _shares(self, choice: Choice, outcome: Any) -> Floats:
        actions = self._policies[:, int(outcome[0])]
        agree = actions == actions[choice.decision]
        shares: Floats = agree / (choice.p @ agree[: len(choice.p)])
        return shares
