"""Least-squares value iteration with a bonus, for MDPs that are linear in known features."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.tabular import MAX_HORIZON
from decopt.core.arrays import Floats, Mask, Seed
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_floats, as_number, as_range, check_size
from decopt.core.names import as_names
from decopt.online.agents.base import Choice
from decopt.online.agents.tabular import OnPolicies
from decopt.online.estimators.counts import MAX_COUNTS, checked_episode
from decopt.online.state import State, stored_as


@stored_as("LSVIUCB")
class LSVIUCB(OnPolicies):
    """Each episode, plays greedily for an optimistic ridge regression of each step's Q-function.

    From the last step back, it regresses ``r + V_{h+1}(s')`` on the features, and adds
    ``beta |phi|`` in the norm of the inverse Gram matrix. The ridge is so small that what was never
    tried looks as good as anything can be. Episodes are as in :class:`TabularE2D`.

    Parameters
    ----------
    features : (S, A, d) or (H, S, A, d)
        The features of each state and action. Their overall scale does not matter.
    horizon
        H, the number of steps.
    bonus
        In episode t, ``beta`` is this times ``sqrt(log(1 + t))`` times the width of
        ``reward_range``. The default is tuned, and far below what the regret bound needs.
    reward_range, stationary, rounds, rng
        As in :class:`PosteriorSampling`.

    Examples
    --------
    >>> agent = LSVIUCB([[[1, 0], [0, 1]]], horizon=1)
    >>> agent.fit([None] * 20, [([0], [0], [0.0]), ([0], [1], [1.0])] * 10)
    >>> agent.act().policy.tolist()
    [[1]]
    """

    def __init__(
        self,
        features: ArrayLike,
        horizon: int,
        *,
        bonus: float = 0.25,
        reward_range: tuple[float, float] = (0.0, 1.0),
        stationary: bool = False,
        rounds: int | None = None,
        rng: Seed = None,
    ) -> None:
        super().__init__((), rounds, rng)
        horizon = as_count(horizon, "horizon", high=MAX_HORIZON)
        by_step = np.asarray(features, dtype=object).ndim == 4
        layout = ("steps", "states", "actions", "features")[not by_step :]
        self.features = as_floats(features, "features", layout)
        if by_step and len(self.features) != horizon:
            raise InputError(
                f"features has {len(self.features)} steps, and horizon is {horizon}. Give features "
                "for each step, or one (states, actions, features) array for all."
            )
        if not self.features.any():
            raise InputError("features is 0 everywhere, so nothing can be learned. Give others.")
        states, actions, size = self.features.shape[-3:]
        self.shape, self.stationary = (horizon, states, actions), bool(stationary)
        self.bonus = as_number(bonus, "bonus", low=1e-3, high=1e6)
        self.reward_range = as_range(reward_range, "reward_range")
        self._steps = np.arange(horizon) * (not stationary)
        tables = 1 if stationary else horizon
        check_size((tables, size, size + states), "The table of sums of features", MAX_COUNTS)
        scaled = self.features / np.abs(self.features).max()
        scaled /= np.linalg.norm(scaled, axis=-1).max()
        self._phi = np.broadcast_to(scaled, (*self.shape, size))
        # The sums of phi times the reward, of phi by the next state, and of phi phi' for each.
        # Those two differ where steps share their sums, as the last next state is unseen.
        self._paid, self._moves = np.zeros((tables, size)), np.zeros((tables, states, size))
        self._grams = np.zeros((tables, 2, size, size))

    def options(self) -> dict[str, Any]:
        sizes = {"features": self.features, "horizon": self.shape[0], "stationary": self.stationary}
        return super().options() | sizes | {"bonus": self.bonus, "reward_range": self.reward_range}

    def state(self) -> dict[str, Any]:
        return super().state() | {"grams": self._grams, "paid": self._paid, "moves": self._moves}

    def restore(self, state: State) -> None:
        sums = [state.array(name, like=self.state()[name]) for name in ("grams", "paid", "moves")]
        super().restore(state)
        self._grams, self._paid, self._moves = sums

    def _act(self, context: Any, available: Mask | None) -> Choice:
        policy = self._values(self.bonus * math.sqrt(math.log(2 + self.played))).argmax(axis=-1)
        return self._choose(np.ones(1), as_names(None, 1, "policies"), policy[None])

    def _values(self, bonus: float) -> Floats:
        """Return the (H, S, A) fitted action values, with a bonus."""
        (horizon, states, _), (low, high) = self.shape, self.reward_range
        size = self._paid.shape[1]
        ridge = (self.bonus * (high - low) / (horizon * max(high, -low))) ** 2 / size
        inverses = np.linalg.inv(self._grams + max(ridge, 1e-9) * np.eye(size))
        values, ahead = np.empty(self.shape), np.zeros(states)
        for step, table in reversed(list(enumerate(self._steps))):
            solved = self._phi[step] @ inverses[table, :, None]
            widths = np.sqrt(np.abs((solved[int(step < horizon - 1)] * self._phi[step]).sum(-1)))
            fitted = solved[0] @ self._paid[table] + solved[1] @ (ahead @ self._moves[table])
            values[step], left = fitted + bonus * (high - low) * widths, horizon - step
            # An episode may end after any step.
            ahead = values[step].max(axis=-1).clip(min(low, left * low), max(high, left * high))
        return values

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        episode = checked_episode(decision, outcome, self.shape, self.reward_range)
        states, actions, rewards, last, truncated = episode
        phi, tables = self._phi[np.arange(len(states)), states, actions], self._steps[: len(states)]
        following = np.array([*states[1:], *[last] * truncated], dtype=np.int64)
        for part, squares in enumerate([phi, phi[: self.shape[0] - 1]]):
            outer = squares[:, :, None] * squares[:, None]
            np.add.at(self._grams[:, part], tables[: len(outer)], outer)
        np.add.at(self._paid, tables, phi * rewards[:, None])
        np.add.at(self._moves, (tables[: len(following)], following), phi[: len(following)])
