"""E2D for a tabular MDP with no list of models: counts, then a policy cover."""

import math
from typing import Any, TypeAlias

import numpy as np

from decopt.arrays import Seed
from decopt.errors import InputError
from decopt.inputs import as_choice, as_count, as_floats, check_size, refuse_where
from decopt.models.mdp.inputs import as_episode, as_policy
from decopt.models.mdp.model_class import MDPClass
from decopt.models.mdp.tabular import TabularMDP
from decopt.names import as_names
from decopt.online.agents.base import Choice, Gamma
from decopt.online.estimators.base import EstimatingAgent, Estimator, checked_estimator
from decopt.strategies.cover import RULES, policy_cover

#: The most transition counts, H S A S.
MAX_COUNTS = 10**8

#: The sizes (H, S, A), or what has them.
Sizes: TypeAlias = TabularMDP | MDPClass | tuple[int, int, int]


class EpisodeCounts:
    """Estimates a tabular MDP by counting what episodes show.

    Each state and action starts with one made-up visit, which is spread evenly over the next
    states and pays the top of ``reward_range``. The arguments are as in :class:`TabularE2D`.

    >>> estimator = EpisodeCounts((1, 1, 2))
    >>> estimator.update([[0]], ([0], [0], [0.0]))
    >>> estimator.predict().rewards.tolist()
    [[[0.5, 1.0]]]
    """

    divergence = "hellinger"

    def __init__(
        self,
        models: Sizes,
        *,
        reward_range: tuple[float, float] | None = None,
        stationary: bool = False,
    ) -> None:
        self.shape = horizon, states, actions = _shape_of(models)
        self.reward_range = _range_of(models, reward_range)
        self._steps = np.zeros(horizon, dtype=np.int64) if stationary else np.arange(horizon)
        triples = (1 if stationary else horizon, states, actions)
        self._starts = np.full(states, 1 / states)
        self._moves = np.full((*triples, states), 1 / states)
        self._visits = np.ones(triples)
        self._totals = np.full(triples, self.reward_range[1])

    def predict(self, context: Any = None) -> TabularMDP:
        """Return the MDP of the frequencies so far."""
        low, high = self.reward_range
        moves = self._moves / self._moves.sum(axis=-1, keepdims=True)
        rewards = np.clip(self._totals / self._visits, low, high)
        return TabularMDP(
            moves[self._steps],
            rewards[self._steps],
            self._starts / self._starts.sum(),
            noise="bernoulli" if (low, high) == (0, 1) else "fixed",
        )

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Count one episode, ``(states, actions, rewards)``, of the policy ``decision``."""
        states, actions, rewards = as_episode(outcome, self.shape)
        planned = as_policy(decision, self.shape)[np.arange(len(states)), states]
        remedy = "the policy takes another there. Give the episode that this choice played."
        refuse_where(actions != planned, actions, "actions", remedy)
        low, high = self.reward_range
        remedy = f"rewards lie in [{low:g}, {high:g}]. Give the agent a wider reward_range."
        refuse_where((rewards < low) | (rewards > high), rewards, "rewards", remedy)
        self._starts[states[0]] += 1
        np.add.at(self._moves, (self._steps[:-1], states[:-1], actions[:-1], states[1:]), 1)
        np.add.at(self._visits, (self._steps, states, actions), 1)
        np.add.at(self._totals, (self._steps, states, actions), rewards)


class TabularE2D(EstimatingAgent):
    """Each episode, plays the policy cover (PC-IGW) of an estimated MDP.

    Parameters
    ----------
    models
        The sizes ``(H, S, A)``, or a ``TabularMDP`` or ``MDPClass``, of which only the sizes and
        the range of the rewards are read.
    rounds, gamma, rng
        As in :class:`E2D`. A round is an episode.
    reward_range
        The least and the largest reward of one step. The default is (0, 1), unless the given MDP
        pays outside that.
    stationary
        Whether all steps share their transitions and rewards, and so their counts.
    rule
        As in ``policy_cover``. A choice's ``dec`` is the cover's bound, which ``"tutorial"`` lacks.
    estimator
        An :class:`Estimator` that predicts a ``TabularMDP``, in place of :class:`EpisodeCounts`.

    Examples
    --------
    >>> mdp = TabularMDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 0], [1, 0]], [1, 0], horizon=3)
    >>> agent = TabularE2D(mdp.shape, rounds=100, rng=0)
    >>> choice = agent.act()
    >>> agent.update(choice, mdp.sample(choice.policy, rng=0))
    >>> choice.policy.shape
    (3, 2)
    """

    _gamma_factor = 50.0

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
        if estimator is None:
            estimator = EpisodeCounts(models, reward_range=reward_range, stationary=stationary)
        super().__init__(
            (),
            checked_estimator(estimator),
            "hellinger",
            rounds=rounds,
            gamma=gamma,
            confidence=None,
            rng=rng,
        )
        self.shape = _shape_of(models)
        self.rule = as_choice(rule, "rule", RULES)
        low, high = _range_of(models, reward_range)
        self._span = self.shape[0] * (high - low)

    def act(self) -> Choice:  # type: ignore[override]
        """Cover the estimate, and draw a policy."""
        estimate, gamma = self.estimator.predict(None), self._next_gamma()
        cover = policy_cover(estimate, gamma, rule=self.rule, span=self._span)
        self._enter(cover.bound or math.inf, gamma)
        names = as_names(None, len(cover.p), "policies")
        return self._choose(
            cover.p, names, cover.policies, gamma=gamma, reference=estimate, dec=cover.bound
        )

    def _default_gamma(self) -> float:
        """Set the cover's ``eta`` directly: the gamma that is best for its bound never exploits."""
        horizon = self.shape[0]
        eta = self._gamma_factor * math.sqrt(math.prod(self.shape) * self._planned()) / self._span
        return eta * 21 * (horizon * self._span) ** 2 if self.rule == "paper" else eta


def _shape_of(models: Sizes) -> tuple[int, int, int]:
    sizes = models.shape if isinstance(models, (TabularMDP, MDPClass)) else models
    if not isinstance(sizes, (tuple, list)) or len(sizes) != 3:
        raise InputError(
            f"models is a {type(models).__name__}; give the sizes (horizon, states, actions), a "
            "TabularMDP or an MDPClass."
        )
    horizon, states, actions = map(as_count, sizes, ("horizon", "states", "actions"))
    check_size((horizon, states, actions, states), "The table of counts", MAX_COUNTS)
    return horizon, states, actions


def _range_of(models: Sizes, given: Any) -> tuple[float, float]:
    if given is None:
        given_mdps = models.mdps if isinstance(models, MDPClass) else [models]
        mdps = [mdp for mdp in given_mdps if isinstance(mdp, TabularMDP)]
        amounts = [mdp.payouts.amounts for mdp in mdps]
        ends = [0.0, 1.0, *map(np.min, amounts), *map(np.max, amounts)]
        return float(min(ends)), float(max(ends))
    pair = as_floats(given, "reward_range", ("low and high",)).tolist()
    if len(pair) != 2 or pair[0] >= pair[1]:
        raise InputError(f"reward_range is {given!r}; give (low, high), with low below high.")
    return pair[0], pair[1]
