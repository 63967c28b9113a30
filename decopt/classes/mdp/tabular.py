"""One episodic MDP with finitely many states and actions."""

from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp import inputs as mdp_inputs
from decopt.classes.mdp import planning
from decopt.classes.mdp.histories import on_histories
from decopt.classes.mdp.inputs import read_environment
from decopt.core.arrays import Floats, Ints, Mask, Seed, StaysFrozen, frozen
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_rng, as_weights, check_size
from decopt.core.names import Labels, Names, along, as_names, labels, listing
from decopt.core.references import Foreign

MAX_HORIZON = 100_000
#: The most (step, state, action) triples.
MAX_TRIPLES = 10**8
#: While a function is run on intervals, an MDP only keeps what it was given, as ``traced``.
TRACING = ContextVar("tracing", default=False)


class Episode(NamedTuple):
    """What one run shows: H states, H actions and H rewards. The last next state is unseen."""

    states: Ints
    actions: Ints
    rewards: Floats


class TabularMDP(Printable, StaysFrozen, Foreign):
    """An MDP with H steps, S states and A actions. Larger total reward is better.

    A policy is an (H, S) array of actions, or (S,) if it is the same at every step. A list may
    name its actions, and a dict or a Series gives them by state.

    Parameters
    ----------
    transitions : (H, S, A, S)
        The chance of each next state.
    rewards : (H, S, A) or (H, S, A, S)
        The mean reward, which may depend on the next state.
    initial : (S,)
        The chance of each first state.
    horizon
        H, for a stationary MDP. The two tables then have no H axis.
    noise
        ``"bernoulli"`` pays 0 or 1, and ``"fixed"`` pays the number in ``rewards``. ``"auto"`` is
        Bernoulli if every mean lies in [0, 1]. Other rewards are paid as they stand, but a DEC
        between MDPs that differ in them needs ``"fixed"`` to be stated.
    state_names, action_names
        Distinct names; by default pandas labels, or else the positions, as strings.

    Examples
    --------
    >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = TabularMDP(stay_or_move, [[0.1, 0], [0.5, 0]], [1, 0], horizon=3)
    >>> mdp.optimal_value, mdp.optimal_policy[0].tolist()
    (1.0, [1, 0])
    """

    #: Whether rewards are fixed only because no noise was stated.
    noise_is_guessed = False
    #: For a member of a ``ParametricMDPClass``, its parameters.
    theta: Floats | None = None

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        initial: ArrayLike,
        *,
        horizon: int | None = None,
        noise: str = "auto",
        state_names: Labels = None,
        action_names: Labels = None,
    ) -> None:
        if TRACING.get():
            self.traced = transitions, rewards, initial
            return
        if horizon is not None:
            horizon = as_count(horizon, "horizon", high=MAX_HORIZON)
        table = mdp_inputs.as_transitions(transitions, horizon)
        states, actions = table.shape[-3:-1]
        self.horizon: int = as_count(horizon or len(table), "horizon", high=MAX_HORIZON)
        #: (H, S, A).
        self.shape: tuple[int, int, int] = (self.horizon, states, actions)
        check_size(self.shape, "The table of steps by states by actions", MAX_TRIPLES)
        found = labels(initial, "index", labels(rewards, "index"))
        self.state_names: Names = mdp_inputs.names_of(state_names, states, "state_names", found)
        self.action_names: Names = mdp_inputs.names_of(
            action_names, actions, "action_names", labels(rewards, "columns")
        )
        self.initial: Floats = as_weights(initial, "initial", "state", self.state_names)
        rewards = along(rewards, "index", self.state_names, "rewards", "state")
        rewards = along(rewards, "columns", self.action_names, "rewards", "action")
        # A stationary table keeps one step, and is broadcast on demand.
        self._transitions = table.reshape(-1, states, actions, states)
        self.noise, self.payouts = mdp_inputs.as_payouts(rewards, table.shape, noise)
        self.noise_is_guessed = noise == "auto" and self.noise == "fixed"

    @classmethod
    def owning(
        cls, transitions: Floats, rewards: Floats, initial: Floats, horizon: int, noise: str
    ) -> Self:
        """Wrap valid tables of H steps or one, as an estimator does every episode.

        :meta private:
        """
        mdp, (_, states, actions) = object.__new__(cls), rewards.shape
        mdp.horizon, mdp.shape, mdp.noise = horizon, (horizon, states, actions), noise
        mdp.state_names = as_names(None, states, "state_names")
        mdp.action_names = as_names(None, actions, "action_names")
        payouts = mdp_inputs.payouts_of(frozen(rewards)[..., None, None], noise)
        mdp.restore(frozen(transitions), frozen(initial), payouts)
        mdp.rewards = frozen(rewards.repeat(horizon // len(rewards), axis=0))
        return mdp

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.payouts = mdp_inputs.Payouts(*map(frozen, self.payouts))

    @classmethod
    def from_gymnasium(cls, env: Any, horizon: int, *, initial: ArrayLike | None = None) -> Self:
        """Read a Gymnasium environment, or its name, that has a transition table ``P``.

        Rewards are paid as the table lists them, and a terminal state absorbs and pays 0. If some
        state ends the episode only now and then, one more state, "terminated", takes those
        endings. ``TransformReward`` and ``ClipReward`` are applied. Any other wrapper that may
        change the MDP is refused, as is a time limit below ``horizon``.

        Parameters
        ----------
        initial
            The chance of each first state, in place of the environment's ``initial_state_distrib``.
        """
        horizon = as_count(horizon, "horizon")
        transitions, payouts, start, names = read_environment(env, horizon, initial)
        means = np.zeros(transitions.shape[:2])
        mdp = cls(transitions, means, start, horizon=horizon, noise="fixed", state_names=names)
        mdp.payouts = payouts
        return mdp

    @classmethod
    def from_pomdp(
        cls,
        transitions: ArrayLike,
        emissions: ArrayLike,
        rewards: ArrayLike,
        initial: ArrayLike,
        horizon: int,
    ) -> Self:
        """State a POMDP as the MDP on its histories, of which one step may have 1,024.

        At each step the hidden state shows an observation, and an action follows. The first state
        is the first observation, and state ``n``, action ``a`` and observation ``o`` lead to state
        ``(n * A + a) * O + o``. So the latest observation is ``n % O``.

        Parameters
        ----------
        transitions : (S, A, S)
            The chance of each next hidden state.
        emissions : (S, O)
            The chance of each observation in each hidden state.
        rewards : (O, A)
            The mean reward of an action after an observation, with ``noise="auto"``.
        initial : (S,)
            The chance of each first hidden state.

        Examples
        --------
        >>> stay, noisy = [[[1, 0], [1, 0]], [[0, 1], [0, 1]]], [[0.9, 0.1], [0.1, 0.9]]
        >>> TabularMDP.from_pomdp(stay, noisy, [[1, 0], [0, 1]], [0.5, 0.5], 2).shape
        (2, 8, 2)
        """
        horizon = as_count(horizon, "horizon", high=MAX_HORIZON)
        return cls(*on_histories(transitions, emissions, rewards, initial, horizon))

    def restore(self, transitions: Floats, initial: Floats, payouts: mdp_inputs.Payouts) -> None:
        """Give a new MDP a saved file's own digits, which normalising may have moved.

        :meta private:
        """
        self._transitions, self.initial, self.payouts = transitions, initial, payouts

    @property
    def naming(self) -> mdp_inputs.Naming:
        """The names that a policy or an episode may use.

        :meta private:
        """
        return mdp_inputs.Naming(self.state_names, self.action_names)

    @property
    def transitions(self) -> Floats:
        """The (H, S, A, S) chances of each next state."""
        return np.broadcast_to(self._transitions, (*self.shape, self.shape[1]))

    @cached_property
    def rewards(self) -> Floats:
        """The (H, S, A) mean rewards."""
        means = (self.payouts.amounts * self.payouts.chances).sum(axis=-1)
        if means.shape[-1] > 1:
            return np.broadcast_to((means * self._transitions).sum(axis=-1), self.shape)
        return np.broadcast_to(means[..., 0], self.shape)

    @cached_property
    def q_values(self) -> Floats:
        """The (H, S, A) reward still to come after an action, under optimal play from then on."""
        return frozen(planning.action_values(self._transitions, self.rewards))

    @cached_property
    def gaps(self) -> Floats:
        """The (H, S, A) shortfall of each action from the best one at its step and state."""
        values = self.q_values.reshape(-1, self.shape[2])
        # Quicker than max(), along so short an axis.
        best = values[np.arange(len(values)), self.optimal_policy.ravel()]
        return frozen((best[:, None] - values).reshape(self.shape))

    @cached_property
    def optimal_policy(self) -> Ints:
        """The (H, S) best actions; the first, where several tie."""
        actions: Ints = self.q_values.argmax(axis=-1)
        return frozen(actions)

    @property
    def optimal_value(self) -> float:
        """The largest expected total reward."""
        return float(self.initial @ self.q_values[0].max(axis=-1))

    @cached_property
    def reachable(self) -> Mask:
        """The (H, S) states that some policy can be in at each step."""
        return frozen(planning.reachable(self.initial > 0, self.transitions))

    @cached_property
    def total_range(self) -> tuple[float, float]:
        """The least and the largest total reward that one episode can pay."""
        amounts, chances = self.payouts
        ends = []
        for sign in (-1.0, 1.0):
            most = np.where(chances > 0, sign * amounts, -np.inf).max(axis=-1)
            most = np.broadcast_to(most, self.transitions.shape)
            ends.append(sign * planning.longest_path(self.initial, self.transitions, most) + 0.0)
        return ends[0], ends[1]

    def occupancy(self, policy: ArrayLike) -> Floats:
        """Return the (H, S, A) chance that a policy takes each action at each step and state."""
        actions = mdp_inputs.as_policy(policy, self.shape, self.naming)
        return planning.occupancy(self.initial, self.transitions, actions[None], np.ones(1))

    def value(self, policy: ArrayLike) -> float:
        """Return a policy's expected total reward."""
        return float((self.occupancy(policy) * self.rewards).sum())

    def sample(self, policy: ArrayLike, *, rng: Seed = None) -> Episode:
        """Run a policy for one episode, and return ``(states, actions, rewards)``."""
        plan = mdp_inputs.as_policy(policy, self.shape, self.naming)
        draws = iter(as_rng(rng).random(2 * self.horizon + 1).tolist())
        transitions = self.transitions
        shape = (*transitions.shape, self.payouts.chances.shape[-1])
        amounts, chances = (np.broadcast_to(part, shape) for part in self.payouts)
        states, rewards = np.empty(self.horizon, dtype=np.int64), np.empty(self.horizon)
        state = _pick(self.initial, next(draws))
        for step in range(self.horizon):
            states[step] = state
            triple = (step, state, plan[step, state])
            state = _pick(transitions[triple], next(draws))
            rewards[step] = amounts[triple][state, _pick(chances[triple][state], next(draws))]
        return Episode(states, plan[np.arange(self.horizon), states], rewards)

    def _title(self) -> str:
        return f"TabularMDP: {size_of(self)}"

    def _rows(self) -> Rows:
        low, high = self.total_range
        return [
            ("optimal value", f"{self.optimal_value:.6g}"),
            ("rewards", f"{self.noise}; an episode pays from {low:g} to {high:g}"),
        ]


def size_of(mdp: TabularMDP) -> str:
    """Write "3 steps, 2 states, 2 actions"."""
    return ", ".join(map(counted, mdp.shape, ("step", "state", "action")))


def check_mdp(mdp: Any, argument: str, like: TabularMDP | None = None) -> TabularMDP:
    """Refuse what is not a TabularMDP, or not one of the same size as ``like``."""
    if not isinstance(mdp, TabularMDP):
        raise InputError(
            f"{argument} is a {type(mdp).__name__}; give a TabularMDP(transitions, rewards, "
            "initial), or read an environment with TabularMDP.from_gymnasium."
        )
    if like is not None and mdp.shape != like.shape:
        raise InputError(
            f"{argument} has {size_of(mdp)}, but the class has {size_of(like)}. Give every MDP "
            "the same size."
        )
    for ours, theirs in () if like is None else zip(mdp.naming, like.naming, strict=True):
        shared = set(ours) & set(theirs)
        if any(one != two and shared & {one, two} for one, two in zip(ours, theirs, strict=True)):
            raise InputError(
                f"{argument} has the names {listing(ours)} where the class has {listing(theirs)}. "
                "Give every MDP its states and actions in the same order."
            )
    return mdp


def _pick(chances: Floats, draw: float) -> int:
    totals = chances.cumsum()
    return int(totals.searchsorted(draw * totals[-1], side="right"))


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
