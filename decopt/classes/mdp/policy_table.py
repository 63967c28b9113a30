"""MDPs as a table of members by policies, in which an outcome is a whole episode."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from decopt.classes.base import Extent
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.mdp import planning
from decopt.classes.mdp.inputs import ENDED, EpisodeSteps, as_episode, is_truncated
from decopt.classes.mdp.program import PolicyTableProgram
from decopt.classes.mdp.tabular import Episode, TabularMDP, check_mdp
from decopt.classes.mdp.trajectories import Laws
from decopt.core.arrays import EPS, Floats, Ints, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import refuse_where
from decopt.core.names import Names
from decopt.core.program import Program
from decopt.core.references import ReferenceLike
from decopt.noise.distributions import Distributions, Model


class Branching(NamedTuple):
    """Where a policy's choices matter."""

    #: (S,) and (H, S, A, S): the first states and the moves that some MDP allows.
    first: Mask
    moves: Mask
    #: (H, S): the states that those lead to.
    reachable: Mask
    #: (H, S, A): for each action, the first one that is like it in every MDP.
    alike: Ints

    @property
    def choices(self) -> Mask:
        """The (H, S, A) actions that stand for their kind."""
        return np.asarray(self.alike == np.arange(self.alike.shape[-1]))

    def serves(self, reference: "Branching", divergence: str) -> bool:
        """Tell whether these MDPs' distinct policies are also all that a reference can tell apart.

        Hellinger and KL are settled once a trajectory is impossible for one side, so only squared
        error sees what a policy does where the reference alone can go.
        """
        split = np.take_along_axis(reference.alike, self.alike, -1) != reference.alike
        new_moves = (reference.moves & ~self.moves)[self.reachable & reference.reachable]
        wider = new_moves.any() or (reference.first & ~self.first).any()
        return not (split[self.reachable].any() or (wider and divergence == "squared"))


def branching_of(laws: Laws) -> Branching:
    """Find where the MDPs can go, and which of their actions differ."""
    return branching_from(laws.initial, laws.joint.reshape(*laws.joint.shape[:4], -1), laws.amounts)


def branching_from(initial: Floats, joint: Floats, amounts: Floats) -> Branching:
    """Do the same from (S, K) and (H, S, A, S, L) chances, and the amounts that are paid."""
    first, moves = np.asarray(initial.any(axis=-1)), np.asarray(joint.any(axis=-1))
    reachable = planning.reachable(first, moves)
    alike = np.zeros(moves.shape[:3], dtype=np.int64)
    for step, state in np.argwhere(reachable).tolist():
        firsts: dict[bytes, int] = {}
        for action, chances in enumerate(joint[step, state]):
            law = chances.tobytes() + amounts[step, state, action].tobytes()
            alike[step, state, action] = firsts.setdefault(law, action)
    return Branching(first, moves, reachable, alike)


def behaviours(branching: Branching, limit: int) -> Ints | None:
    """List the distinct policies in sorted order, or return ``None`` if they pass ``limit``.

    A policy plays action 0 wherever its earlier actions let no MDP come.
    """
    horizon, states, actions = branching.choices.shape
    dtype = planning.action_type(actions)
    options = np.argsort(~branching.choices, axis=-1, kind="stable").astype(dtype)
    counts = branching.choices.sum(axis=-1)
    moves = np.packbits(branching.moves, axis=-1)
    visited, layers = branching.first[None], []
    for step in range(horizon):
        live = np.flatnonzero(visited.any(axis=0)).tolist()
        children = np.ones(len(visited), dtype=np.int64)
        for state in live:
            children[visited[:, state]] *= counts[step, state]
            if children.sum() > limit:
                return None
        parent = np.arange(len(visited), dtype=np.int32).repeat(children)
        code = (np.arange(len(parent)) - (children.cumsum() - children)[parent]).astype(np.int32)
        taken = np.zeros((len(parent), states), dtype=dtype)
        ahead = np.zeros((len(parent), moves.shape[-1]), dtype=np.uint8)
        for state in reversed(live):
            here = visited[:, state][parent]
            code, digit = np.divmod(code, np.where(here, np.int32(counts[step, state]), 1))
            taken[:, state] = action = options[step, state].take(digit)
            if step + 1 < horizon:
                ahead |= moves[step, state].take(action, axis=0) * here[:, None]
        visited = np.unpackbits(ahead, axis=-1, count=states).view(bool)
        layers.append((parent, taken))
    policies = np.empty((len(visited), horizon, states), dtype=dtype)
    node = np.arange(len(visited), dtype=np.int32)
    for step in reversed(range(horizon)):
        parent, taken = layers.pop()
        policies[:, step], node = taken.take(node, axis=0), parent[node]
    return frozen(policies)


class Trajectories(Distributions):
    """Episodes of the members under ``policies``. A model's ``parameters`` are its TabularMDP.

    ``branching`` is given when the policies stand for every deterministic one.
    """

    kind = "mdp"

    def __init__(self, laws: Laws, policies: Ints, branching: Branching | None) -> None:
        super().__init__(laws.values.totals(policies).T)
        self.laws, self.policies, self.branching = laws, policies, branching
        self.mean_error, self.rounding = laws.mean_error, 2 * laws.rounding
        self.probability_error = laws.probability_error

    @cached_property
    def hellinger_constant(self) -> float:
        ends = [mdp.total_range for mdp in self.laws.mdps]
        return float(np.ptp(ends) + 2 * len(self.laws.joint) * EPS * np.abs(ends).max()) ** 2

    def take(self, rows: Ints) -> Self:
        laws = Laws([self.laws.mdps[row] for row in rows])
        return type(self)(laws, self.policies, self.branching)

    def member(self, index: int) -> Model:
        errors = self.mean_error, self.probability_error
        return Model(self.means[index].copy(), self.laws.mdps[index], *errors)

    def outside(self, reference: Any, decision_names: Names) -> Model:
        own = Laws([check_mdp(reference, "reference", self.laws.mdps[0])])
        means = own.values.totals(self.policies)[:, 0]
        return Model(means, reference, own.mean_error, own.probability_error)

    def mix(self, weights: Floats) -> Model:
        return self.averaged_means(weights)

    def divergences(self, model: Model, divergence: str, reverse: bool = False) -> Floats:
        self.check(model, divergence)
        return super().divergences(model, divergence, reverse)

    def with_rewards(self, model: Model) -> Model:
        self.check(model, "squared")  # Its own best policy must be listed.
        return model

    def serves(self, reference: TabularMDP, divergence: str) -> bool:
        """Tell whether the policies are still all that matter, once a reference is added."""
        if self.branching is None or reference in self.laws.mdps:
            return True
        return self.branching.serves(branching_of(Laws([reference])), divergence)

    def check(self, model: Model, divergence: str) -> None:
        """Refuse a reference for which other policies than these matter."""
        if model.parameters is not None and not self.serves(model.parameters, divergence):
            raise InputError(
                "reference tells apart policies that are alike in every member, and this table "
                "holds one of each kind. Make the reference a member, or give the class policies=."
            )

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        return self.laws.log_likelihood(followed(self.laws, self.policies[decision], outcome))

    def reward(self, decision: int, outcome: Any) -> float:
        return total_reward(followed(self.laws, self.policies[decision], outcome))

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Episode:
        return _mdp_of(model).sample(self.policies[decision], rng=rng)

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        laws, at = self.laws.including(_mdp_of(model))
        members = np.arange(len(self.means))
        pair = (members, np.full_like(members, at))
        chains = laws.distances(*(pair[::-1] if reverse else pair), divergence)
        return chains.totals(self.policies).T


class PolicyTable(FiniteClass):
    """A finite class whose decisions are policies, and whose results say which."""

    distributions: Trajectories

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> PolicyTableProgram:
        game = super().program(gamma, reference, divergence, kept=kept)
        return PolicyTableProgram(game.payoff, self.distributions.policies)

    def extent(self) -> Extent:
        return Extent(laws=self.distributions.laws)

    def is_truncated(self, outcome: Any) -> bool:
        return is_truncated(outcome, len(self.distributions.laws.joint))

    def program_over(
        self, policies: Any, gamma: float, reference: ReferenceLike, divergence: str
    ) -> tuple[Program, Names]:
        if policies is not None and not np.array_equal(policies, self.distributions.policies):
            raise InputError("p weighs other policies than this table's. Score it on the MDPClass.")
        return self.program(gamma, reference, divergence), self.decision_names


def followed(laws: Laws, policy: Ints, outcome: Any) -> EpisodeSteps:
    """Check an episode, and that the policy took its actions. One that ended is filled up."""
    episode = as_episode(outcome, laws.mdps[0].shape, laws.mdps[0].naming)
    states, actions, rewards, _, truncated = episode
    strayed = policy[np.arange(len(states)), states] != actions
    refuse_where(strayed, actions, "actions", "the policy takes another. Give the policy that ran.")
    if laws.mdps[0].noise == "bernoulli":
        remedy = "a Bernoulli reward is 0 or 1."
        refuse_where((rewards != 0) & (rewards != 1), rewards, "rewards", remedy)
    if truncated or len(states) == len(policy):
        return episode
    rest, end = np.arange(len(states), len(policy)), final_state(laws, episode)
    states = np.append(states, np.full(len(rest), end))
    actions = np.append(actions, policy[rest, end])
    return EpisodeSteps(states, actions, np.append(rewards, np.zeros(len(rest))), None, False)


def final_state(laws: Laws, episode: EpisodeSteps) -> int:
    """Find the state to which ``laws.joint`` has an episode's last action lead."""
    step, last, names = len(episode.states), episode.last, laws.mdps[0].state_names
    if step == len(laws.joint):
        return 0
    if last is None:
        raise InputError(
            f"outcome has {step} of {len(laws.joint)} steps. Give {step + 1} states, ending with "
            "the one in which it terminated."
        )
    if episode.truncated:
        return last
    absorbs = [
        (mdp.transitions[step, last, :, last] == 1).all() and not mdp.rewards[step, last].any()
        for mdp in laws.mdps
    ]
    if all(absorbs) or (any(absorbs) and ENDED not in names):
        return last
    if ENDED in names and not any(absorbs):
        return names.index(ENDED)
    raise InputError(
        f'outcome stops after {step} steps in state "{names[last]}", where the MDPs can go on. If '
        "it was cut off, give (states, actions, rewards, False, True), which says truncated. "
        "Otherwise give all its steps."
    )


def total_reward(episode: EpisodeSteps) -> float:
    """Add up the rewards of a whole episode."""
    if episode.truncated:
        raise InputError(
            "outcome is truncated, so its total reward is unknown. Use an agent that learns from "
            "the steps, such as E2D with its default estimator, or a horizon within the time limit."
        )
    return float(episode.rewards.sum())


def no_mixture() -> InputError:
    """Explain why a mixture of MDPs serves squared error alone."""
    return InputError(
        "A Mixture of MDPs is not an MDP, and has no closed-form Hellinger or KL. Use "
        'Randomized with the same weights, or divergence="squared".'
    )


def _mdp_of(model: Model) -> TabularMDP:
    if model.parameters is None:
        raise no_mixture()
    mdp: TabularMDP = model.parameters
    return mdp
