"""Agents for a tabular MDP with no list of models, which learn from counts."""

import math
from typing import Any

import numpy as np

from decopt.classes.mdp.cover import RULES, constants, gamma_at, guarantee, policy_cover
from decopt.classes.mdp.cover_routes import by_drawing
from decopt.classes.mdp.tabular import TabularMDP, check_mdp
from decopt.core.arrays import Mask, Seed
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice
from decopt.core.names import as_names
from decopt.online.agents.base import Agent, Choice, Gamma
from decopt.online.agents.estimating import EstimatingAgent
from decopt.online.estimators.base import Estimator
from decopt.online.estimators.counts import EpisodeCounts, Sizes, range_of, shape_of
from decopt.online.state import stored_as

#: The default ``eta / offset`` of the paper's rule, over ``sqrt(t)``, for rewards in [0, 1].
_PRICE = 2.0
#: The default ``eta`` of the tutorial's rule, over ``sqrt(H S A T) / span``.
_TUTORIAL_ETA = 50.0


class OnPolicies(Agent):
    """An agent whose decisions are all the policies of some sizes."""

    def add_decisions(self, new: Any) -> None:
        raise InputError(
            f"{type(self).__name__} already plays every policy. For more states or actions, give "
            "the logged episodes to a larger agent's fit()."
        )


@stored_as("TabularE2D")
class TabularE2D(OnPolicies, EstimatingAgent):
    """Each episode, plays the policy cover (PC-IGW) of an optimistic estimate of the MDP.

    Optimism does most of the exploring, and the cover goes on trying what an unlucky start made
    look bad. A choice's ``policy`` is the (H, S) actions to follow, and its outcome is the episode
    ``(states, actions, rewards, terminated, truncated)``, with Gymnasium's two flags. Without them,
    an episode of fewer than H steps has terminated. A truncated one ends with the state after its
    last action.

    Parameters
    ----------
    models
        The sizes ``(H, S, A)``, or a ``TabularMDP`` or ``MDPClass``, of which only the sizes and
        the range of the rewards are read.
    rounds
        The number of episodes, which only the tutorial's rule tunes for.
    gamma
        As in :class:`E2D`. The whole cover is then computed each episode. By default the paper's
        rule draws one triple and finds only its policy, which has the same bound. A choice's ``p``
        is then the distribution given that triple.
    reward_range
        The least and the largest reward of one step. The default is (0, 1), unless the given MDP
        pays outside that.
    stationary
        Whether all steps share their transitions and rewards, and so their counts. Say so where it
        is true, as in Gymnasium: learning is several times quicker.
    rule
        As in ``policy_cover``. A choice's ``dec`` is the cover's bound, which ``"tutorial"`` lacks.
    estimator
        An :class:`Estimator` that predicts a ``TabularMDP``, in place of :class:`EpisodeCounts`.
    rng
        A seed or a generator.

    Examples
    --------
    >>> mdp = TabularMDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 0], [1, 0]], [1, 0], horizon=3)
    >>> agent = TabularE2D(mdp.shape, stationary=True, rng=0)
    >>> choice = agent.act()
    >>> agent.update(choice, mdp.sample(choice.policy, rng=0))
    >>> choice.policy.shape
    (3, 2)
    """

    def __init__(
        self,
        models: Sizes,
        *,
        rounds: int | None = None,
        gamma: Gamma = None,
        reward_range: tuple[float, float] | None = None,
        stationary: bool = False,
        rule: str = "paper",
        estimator: Estimator | None = None,
        rng: Seed = None,
    ) -> None:
        self.shape, self.reward_range = shape_of(models), range_of(models, reward_range)
        self.rule = as_choice(rule, "rule", RULES)
        if estimator is None:
            estimator = EpisodeCounts(
                self.shape, reward_range=self.reward_range, stationary=stationary, optimistic=True
            )
        super().__init__((), estimator, "hellinger", rounds=rounds, gamma=gamma, rng=rng)

    def options(self) -> dict[str, Any]:
        options = {"models": self.shape, "reward_range": self.reward_range, "rule": self.rule}
        return super().options() | options

    def _act(self, context: Any, available: Mask | None) -> Choice:
        estimate = check_mdp(self.estimator.predict(None), "The estimator's prediction")
        (horizon, states, _), (low, high) = self.shape, self.reward_range
        if estimate.shape[1] > states:  # An episode that has ended pays 0.
            low, high = min(low, 0.0), max(high, 0.0)
        span = horizon * (high - low)
        gamma = self._own_gamma(estimate, span) if self.gamma is None else self._next_gamma()
        if self.gamma is None and self.rule == "paper":
            policies, p = by_drawing(estimate, *constants(estimate, gamma, "paper", span), self.rng)
            bound = guarantee(estimate, gamma, "paper", span)[0]
        else:
            cover = policy_cover(estimate, gamma, rule=self.rule, span=span)
            policies, p, bound = cover.policies, cover.p, cover.bound
        self._ledger.add(bound or math.inf, gamma, self.updates == self.played)
        names = as_names(None, len(p), "policies")
        return self._choose(
            p, names, policies[..., :states], gamma=gamma, reference=estimate, dec=bound
        )

    def _own_gamma(self, estimate: TabularMDP, span: float) -> float:
        """Set the cover's ``eta`` directly: the gamma that is best for its bound never exploits."""
        if self.rule == "tutorial":
            return _TUTORIAL_ETA * math.sqrt(math.prod(self.shape) * self._planned()) / span
        price = _PRICE * math.sqrt(self.played + 1) * self.shape[0] / span
        return gamma_at(estimate.shape, price, span)


@stored_as("PosteriorSampling")
class PosteriorSampling(OnPolicies):
    """Each episode, draws a tabular MDP from the posterior and plays its optimal policy.

    The prior on each next state is Dirichlet with one visit in all. On each mean reward it is
    Beta(1/2, 1/2), stretched over ``reward_range``. A choice's ``probability`` is 1, being given
    the draw. Episodes are as in :class:`TabularE2D`.

    Parameters
    ----------
    models, reward_range, stationary
        As in :class:`TabularE2D`.
    rounds
        Taken, as by every agent, but not needed.
    rng
        A seed or a generator.

    Examples
    --------
    >>> agent = PosteriorSampling((1, 1, 2), rng=0)
    >>> agent.fit([None] * 20, [([0], [0], [0.0]), ([0], [1], [1.0])] * 10)
    >>> agent.act().policy.tolist()
    [[1]]
    """

    estimator: EpisodeCounts

    def __init__(
        self,
        models: Sizes,
        *,
        rounds: int | None = None,
        reward_range: tuple[float, float] | None = None,
        stationary: bool = False,
        rng: Seed = None,
    ) -> None:
        super().__init__((), rounds, rng)
        self.estimator = EpisodeCounts(models, reward_range=reward_range, stationary=stationary)
        self.shape = self.estimator.shape

    def options(self) -> dict[str, Any]:
        options = self.estimator.options()
        del options["optimistic"]
        return super().options() | options

    def _act(self, context: Any, available: Mask | None) -> Choice:
        policy = self.estimator.draw_values(self.rng).argmax(axis=-1)
        return self._choose(np.ones(1), as_names(None, 1, "policies"), policy[None])
