"""The estimate of a tabular MDP from counts of what episodes show."""

from typing import Any, TypeAlias

import numpy as np

from decopt.classes.mdp.inputs import EpisodeSteps, as_episode, as_policy
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.planning import action_values
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.arrays import Floats, Mask
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_range, check_size, refuse_where
from decopt.online.estimators.base import EstimatorBase
from decopt.online.state import State, Stateful, stored_as

#: The most transition counts, H S A S.
MAX_COUNTS = 10**8

#: The sizes (H, S, A), or what has them.
Sizes: TypeAlias = TabularMDP | MDPClass | tuple[int, int, int]


@stored_as("EpisodeCounts")
class EpisodeCounts(EstimatorBase, Stateful):
    """Estimates a tabular MDP by counting what episodes show.

    Each state and action has one made-up visit, which pays the top of ``reward_range``. The last
    action of an episode that terminated before step H leads to the end, a state that absorbs and
    pays 0. An estimate has this state, after the others, once it can be reached.

    Parameters
    ----------
    models, reward_range, stationary
        As in :class:`TabularE2D`.
    optimistic
        Whether the made-up visit leads to the best state that was visited. If every step costs,
        an untried action's leads to the end. Without optimism it is spread evenly over the states.

    Examples
    --------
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
        optimistic: bool = False,
    ) -> None:
        self.shape = horizon, states, actions = shape_of(models)
        self.reward_range = range_of(models, reward_range)
        self.stationary, self.optimistic = bool(stationary), bool(optimistic)
        self._steps = np.zeros(horizon, dtype=np.int64) if stationary else np.arange(horizon)
        triples = (1 if stationary else horizon, states, actions)
        # The last of the next states is the end.
        self._starts, self._moves = np.zeros(states), np.zeros((*triples, states + 1))
        self._visits, self._totals = np.zeros(triples), np.zeros(triples)

    def predict(self, context: Any = None) -> TabularMDP:
        """Return the MDP of the frequencies so far, with the made-up visits."""
        (horizon, states, _), (low, high) = self.shape, self.reward_range
        rewards = np.maximum(np.minimum((self._totals + high) / (self._visits + 1), high), low)
        moves, starts = self._moves.copy(), self._starts + 1 / states
        if self.optimistic:
            for table, best in zip(moves, self._best_states(rewards), strict=True):
                table[..., best] += 1
            if high < 0:
                moves[self._may_end()] = np.arange(states + 1) == states
        else:
            moves[..., :-1] += 1 / states
        moves /= moves.sum(axis=-1, keepdims=True)
        if np.count_nonzero(moves[..., -1]):
            ended = np.zeros((len(moves), 1, *moves.shape[2:]))
            rewards = np.concatenate([rewards, ended[..., 0]], axis=1)
            ended[..., -1] = 1.0
            moves, starts = np.concatenate([moves, ended], axis=1), np.append(starts, 0.0)
        moves = np.ascontiguousarray(moves[..., : len(starts)])
        noise = "bernoulli" if (low, high) == (0, 1) else "fixed"
        return TabularMDP.owning(moves, rewards, starts / starts.sum(), horizon, noise)

    def draw_values(self, rng: "np.random.Generator") -> Floats:
        """Return the (H, S, A) optimal action values of an MDP drawn from the posterior.

        :meta private:
        """
        (low, high), prior = self.reward_range, np.full(self.shape[1] + 1, 1 / self.shape[1])
        prior[-1] *= self._moves[..., -1].any()
        counts = self._moves + prior
        counts[self._may_end(), -1] = 1.0
        moves = rng.standard_gamma(counts)
        wins = np.clip((self._totals - low * self._visits) / (high - low), 0, self._visits)
        rewards = low + (high - low) * rng.beta(wins + 0.5, self._visits - wins + 0.5)
        return self._values(moves, rewards)

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Count an episode of the policy ``decision``, or with ``None`` of any behaviour."""
        episode = checked_episode(decision, outcome, self.shape, self.reward_range)
        states, actions, rewards, last, truncated = episode
        triples = self._steps[: len(states)], states, actions
        end = last if truncated else self.shape[1]
        following = np.array([*states[1:], end])[: self.shape[0] - 1]
        self._starts[states[0]] += 1
        np.add.at(self._moves, (*(each[: len(following)] for each in triples), following), 1)
        np.add.at(self._visits, triples, 1)
        np.add.at(self._totals, triples, rewards)

    def accepts(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> bool:
        try:
            for decision, outcome in zip(decisions, outcomes, strict=True):
                checked_episode(decision, outcome, self.shape, self.reward_range)
        except InputError:
            return False
        return True

    def options(self) -> dict[str, Any]:
        options = {"stationary": self.stationary, "optimistic": self.optimistic}
        return {"models": self.shape, "reward_range": self.reward_range, **options}

    def state(self) -> dict[str, Any]:
        counts = {"starts": self._starts, "moves": self._moves, "visits": self._visits}
        return {**counts, "totals": self._totals}

    def restore(self, state: State) -> None:
        arrays = [state.array(name, like=array) for name, array in self.state().items()]
        if min(array.min() for array in arrays[:-1]) < 0:
            raise InputError("The state holds a negative count.")
        self._starts, self._moves, self._visits, self._totals = arrays

    def _may_end(self) -> Mask:
        """Mark the untried triples, if every step costs: the best that they can do is to end."""
        return np.asarray((self._visits == 0) & (self.reward_range[1] < 0))

    def _best_states(self, rewards: Floats) -> list[int]:
        """Find, for each table of counts, the next state of most value among those visited.

        A state that cannot be reached keeps the largest value for ever, and so is left out.
        """
        moves = self._moves.copy()
        moves[~moves.any(axis=-1), :-1] = 1.0
        values = self._values(moves, rewards)[: len(moves)].max(axis=-1)
        values[~self._visits.any(axis=-1)] = -np.inf
        end = 0.0 if np.count_nonzero(self._moves[..., -1]) else -np.inf
        best = [row.index(max(row)) for row in ([*row, end] for row in values.tolist())]
        return best[1:] + best[:1]

    def _values(self, moves: Floats, rewards: Floats) -> Floats:
        """Plan with unnormalised rows, whose last entry is the end."""
        chances = moves[..., :-1] / moves.sum(axis=-1, keepdims=True)
        return action_values(chances, rewards.take(self._steps, axis=0))


def checked_episode(
    policy: Any, outcome: Any, shape: tuple[int, int, int], reward_range: tuple[float, float]
) -> EpisodeSteps:
    """Check an episode against the range of rewards, and against its policy if it has one."""
    states, actions, rewards, _, _ = episode = as_episode(outcome, shape)
    if policy is not None:
        planned = as_policy(policy, shape)[np.arange(len(states)), states]
        remedy = "the policy takes another there. Give the episode that this choice played."
        refuse_where(actions != planned, actions, "actions", remedy)
    low, high = reward_range
    remedy = f"rewards lie in [{low:g}, {high:g}]. Give the agent a wider reward_range."
    refuse_where((rewards < low) | (rewards > high), rewards, "rewards", remedy)
    return episode


def shape_of(models: Sizes) -> tuple[int, int, int]:
    """Check the sizes (H, S, A), or read them."""
    sizes = models.shape if isinstance(models, (TabularMDP, MDPClass)) else models
    if not isinstance(sizes, (tuple, list)) or len(sizes) != 3:
        raise InputError(
            f"models is a {type(models).__name__}; give the sizes (horizon, states, actions), a "
            "TabularMDP or an MDPClass."
        )
    horizon, states, actions = map(as_count, sizes, ("horizon", "states", "actions"))
    check_size((horizon, states, actions, states), "The table of counts", MAX_COUNTS)
    return horizon, states, actions


def range_of(models: Sizes, given: Any) -> tuple[float, float]:
    """Check the range of one step's reward. By default it is [0, 1], widened to fit the MDPs."""
    if given is not None:
        return as_range(given, "reward_range")
    given_mdps = models.mdps if isinstance(models, MDPClass) else [models]
    amounts = [mdp.payouts.amounts for mdp in given_mdps if isinstance(mdp, TabularMDP)]
    ends = [0.0, 1.0, *map(np.min, amounts), *map(np.max, amounts)]
    return float(min(ends)), float(max(ends))
