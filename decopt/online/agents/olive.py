"""OLIVE: optimism over a list of Q-functions, which average Bellman errors eliminate."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Mask, Seed
from decopt.core.display import Rows
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_floats, as_number, as_range
from decopt.core.names import as_names
from decopt.online.agents.base import Choice
from decopt.online.agents.tabular import OnPolicies
from decopt.online.estimators.counts import checked_episode
from decopt.online.state import State, stored_as

#: The shares of its wealth that a test stakes on an error of the largest size, for either sign.
_STAKES = np.outer([0.95, 0.5, 0.2, 0.05], [1, -1]).ravel()
_ARRAYS = ("surviving", "starts", "wealth")


@stored_as("OLIVE")
class OLIVE(OnPolicies):
    """Plays the surviving Q-function that claims the most, until its Bellman error shows.

    Any Q-function is dropped once its average error at some step, under the leader's play, is
    shown not to be 0. The test bets on the errors, so it needs no sample size. Episodes are as in
    :class:`TabularE2D`.

    Parameters
    ----------
    q_functions : (N, H, S, A)
        The candidates, which should hold the optimal Q-function. If all are dropped, they come
        back, and ``tolerance``, the average error that is forgiven, grows from 0.
    kind
        With ``"q"``, errors are those of the leader's actions. With ``"v"``, a leader that fails
        at a step then takes random actions there, to test each candidate's own. With exact
        averages, at most H times the Bellman rank of that kind leaders fail.
    delta
        The chance that the optimal Q-function is ever dropped.
    reward_range, rounds, rng
        As in :class:`PosteriorSampling`.

    Attributes
    ----------
    surviving, leader
        One boolean for each candidate, and the position of the one that is played.

    Examples
    --------
    >>> agent = OLIVE([[[[1.0, 0.5]]], [[[0.0, 0.5]]]])
    >>> agent.fit([None] * 20, [([0], [0], [0.0])] * 20)
    >>> agent.surviving.tolist(), agent.act().policy.tolist()
    ([False, True], [[1]])
    """

    def __init__(
        self,
        q_functions: ArrayLike,
        *,
        kind: str = "q",
        delta: float = 0.05,
        reward_range: tuple[float, float] = (0.0, 1.0),
        rounds: int | None = None,
        rng: Seed = None,
    ) -> None:
        super().__init__((), rounds, rng)
        layout = ("functions", "steps", "states", "actions")
        self.q_functions = q = as_floats(q_functions, "q_functions", layout)
        count, horizon, states, actions = q.shape
        self.shape, self.kind = (horizon, states, actions), as_choice(kind, "kind", ("v", "q"))
        self.delta = as_number(delta, "delta", strict=True, high=1.0)
        self.reward_range = low, high = as_range(reward_range, "reward_range")
        self._greedy = q.argmax(axis=-1)
        # After the last step, and in one more state that stands for an ending, the value is 0.
        self._values = np.pad(q.max(axis=-1), [(0, 0), (0, 1), (0, 1)])
        ahead = self._values[:, 1:]
        #: The (N, H) largest size of an error.
        self._sizes = np.maximum(
            q.max(axis=(2, 3)) - low - ahead.min(-1), high + ahead.max(-1) - q.min(axis=(2, 3))
        )
        self.surviving, self.tolerance = np.ones(count, dtype=bool), 0.0
        self._starts, self._wealth = np.zeros(states), np.zeros((count, horizon, len(_STAKES)))
        #: How many tests have begun, and the step that takes random actions, or H for none.
        self._tests, self._probed = 1, horizon
        self.leader = self._most_hopeful()

    def options(self) -> dict[str, Any]:
        test = {"kind": self.kind, "delta": self.delta, "reward_range": self.reward_range}
        return super().options() | {"q_functions": self.q_functions} | test

    def state(self) -> dict[str, Any]:
        arrays = dict(zip(_ARRAYS, (self.surviving, self._starts, self._wealth), strict=True))
        test = {"leader": self.leader, "tests": self._tests, "probed": self._probed}
        return super().state() | arrays | test | {"tolerance": self.tolerance}

    def restore(self, state: State) -> None:
        arrays = [state.array(name, like=self.state()[name]) for name in _ARRAYS]
        leader = state.count("leader", high=len(self.surviving) - 1)
        test = state.count("tests", low=1), state.count("probed", high=self.shape[0])
        if not (tolerance := state.number("tolerance", infinite=False)) >= 0:
            raise InputError("The state's tolerance is negative.")
        super().restore(state)
        self.surviving, self._starts, self._wealth = arrays
        self.leader, (self._tests, self._probed), self.tolerance = leader, test, tolerance

    def _act(self, context: Any, available: Mask | None) -> Choice:
        policies = self._greedy[self.leader][None]
        if self._probed < self.shape[0]:
            policies = policies.repeat(self.shape[2], axis=0)
            policies[:, self._probed] = np.arange(len(policies))[:, None]
        count = len(policies)
        return self._choose(np.full(count, 1 / count), as_names(None, count, "policies"), policies)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        """Bet on each error. The optimal Q-function's has mean 0 whatever was played."""
        episode = checked_episode(decision, outcome, self.shape, self.reward_range)
        states, actions, rewards, last, truncated = episode
        steps = np.arange(len(states))
        following = np.array([*states[1:], last if truncated else -1])
        errors = self.q_functions[:, steps, states, actions] - rewards
        errors -= self._values[:, steps + 1, following]
        gains = errors[..., None] * _STAKES - self.tolerance * np.abs(_STAKES)
        gains /= self._sizes[:, steps, None] + self.tolerance
        if self._probed < len(steps):
            own = self._greedy[:, self._probed, states[self._probed]] == actions[self._probed]
            gains[~own, self._probed] = 0.0
        self._wealth[:, steps] += np.log1p(gains)
        self._starts[states[0]] += 1
        # Ville's inequality, with a share of delta for each stake, step and test.
        shares = self._wealth[0].size * self._tests * (self._tests + 1)
        self._eliminate(self._wealth.max(axis=-1) > math.log(shares / self.delta))

    def _eliminate(self, failed: Mask) -> None:
        """Act on the (N, H) marks of the errors that are shown not to be 0."""
        horizon, leader, seen = self.shape[0], self.leader, int(self._starts.sum())
        self.surviving = self.surviving & ~failed.any(axis=1)
        if not self.surviving.any():
            self.surviving = ~self.surviving
            self.tolerance = 2 * self.tolerance or float(self._sizes.min()) / 100
            self._begin(self._most_hopeful(), horizon)
        elif self._probed < horizon:
            # The probe ends once it is sharp enough to show the leader's own error again.
            if failed[leader, self._probed]:
                self._begin(self._most_hopeful(), horizon)
        elif failed[leader].any() and self.kind == "v":
            self._begin(leader, int(failed[leader].argmax()))
        elif failed[leader].any() or (seen.bit_count() == 1 and self._most_hopeful() != leader):
            # The claims rest on the first states, so they are compared again as those double.
            self._begin(self._most_hopeful(), horizon)

    def _begin(self, leader: int, probed: int) -> None:
        self.leader, self._probed, self._tests = leader, probed, self._tests + 1
        self._wealth[:] = 0.0

    def _most_hopeful(self) -> int:
        claims = self._values[:, 0, :-1] @ (self._starts + (not self._starts.any()))
        return int(np.where(self.surviving, claims, -np.inf).argmax())

    def _rows(self) -> Rows:
        left = f"{self.surviving.sum():,} of {len(self.surviving):,}, led by number {self.leader}"
        misfit = f"all were dropped, so errors up to {self.tolerance:.3g} are now forgiven"
        return [*super()._rows(), ("surviving", left), *[("misfit", misfit)] * (self.tolerance > 0)]
