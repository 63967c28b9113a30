"""A finite class of tabular MDPs, whose decisions are policies."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import Environment, Extent, ModelClass
from decopt.classes.mdp.inputs import as_policies, as_policy, is_truncated
from decopt.classes.mdp.planning import joined
from decopt.classes.mdp.policy_table import (
    Branching,
    PolicyTable,
    Trajectories,
    behaviours,
    branching_of,
    followed,
    no_mixture,
    total_reward,
)
from decopt.classes.mdp.program import PolicyPayoff, PolicySearch, PolicyTableProgram
from decopt.classes.mdp.tabular import Episode, Episodes, TabularMDP, check_mdp, size_of
from decopt.classes.mdp.trajectories import Laws
from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen, sum_error
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_number, check_size
from decopt.core.names import Labels, Names, as_names, listing, position
from decopt.core.program import Program
from decopt.core.references import Mixture, Reference, ReferenceLike, Weighted, is_member

#: Policies are enumerated while they, the table of models by them, and their actions all fit.
MAX_POLICIES = 2**22
MAX_TABLE_CELLS = 2**25
MAX_POLICY_CELLS = 2**29


class _Adversary(NamedTuple):
    """A class's members, those that the adversary may use, and the actions that they tell apart."""

    model_names: Names
    best_means: Floats
    kept: Mask
    choices: Mask


class Center(NamedTuple):
    """A reference as weights on some of the laws, which it mixes or else draws from."""

    sources: Ints
    weights: Floats
    is_mixture: bool


def policy_payoff(
    laws: Laws, among: _Adversary, center: Center, gamma: float, divergence: str
) -> PolicyPayoff:
    """Lay out the chains whose sums along a policy give its payoff against each member."""
    (model_names, best_means, kept, choices), (sources, weights, is_mixture) = among, center
    members = np.flatnonzero(kept)
    mixed = is_mixture and len(sources) > 1
    if mixed and divergence != "squared":
        raise no_mixture()
    averaging, centers = sum_error(len(kept)), None
    mean_error = laws.mean_error + averaging * laws.reward_scale
    if divergence == "squared":
        order = np.append(members, np.setdiff1d(sources, members))
        chains, drift = laws.values.take(order), 2 * mean_error
        centers = (order[:, None] == sources).astype(float)
        if mixed:
            centers, weights = centers @ weights[:, None], np.ones(1)
    else:
        if not gamma:  # The divergence does not count, and may be infinite.
            sources, weights = sources[:0], weights[:0]
        pairs = members.repeat(len(sources)), np.tile(sources, len(members))
        distances = [laws.distances(*pairs, divergence).where_reached()] if gamma else []
        chains = joined([laws.values.take(members), *distances])
        drift = 4 * laws.probability_error
    return PolicyPayoff(
        chains=chains,
        best=best_means[members],
        gamma=float(gamma),
        weights=weights,
        centers=centers,
        kept=frozen(kept.copy()),
        model_names=model_names,
        choices=choices,
        mean_error=mean_error,
        rounding=2 * laws.rounding + averaging,
        drift=drift,
    )


class MDPClass(Printable, ModelClass):
    """Finitely many MDPs of one size. A decision is a policy, and its outcome a whole episode.

    A method takes a policy as its (H, S) actions, or its position or name in ``policies``, and an
    episode as ``(states, actions, rewards)``.

    Hellinger and KL are those of the trajectory ``(s_1, a_1, r_1, ..., s_H, a_H, r_H)``, computed
    exactly by a pass over the steps. Squared error compares the policies' values.

    Parameters
    ----------
    mdps
        A list of :class:`TabularMDP`, or a dict of them by name.
    policies : (N, H, S)
        The decisions, with gaps taken among them. ``None`` means every deterministic policy. One
        of each kind that the members can tell apart is then listed; if those are too many, each
        solve generates policies, and its bracket may stay open.
    model_names, decision_names
        Distinct names; by default the positions, as strings. The second needs ``policies``.
    max_policies
        Generate policies, and do not list them, above this many.
    time_limit
        Seconds for each solve that generates policies.

    Examples
    --------
    >>> from decopt import dec
    >>> def bandit(means):
    ...     return TabularMDP([[[1], [1]]], [means], [1], horizon=2)
    >>> models = MDPClass({"left": bandit([0.6, 0.5]), "right": bandit([0.5, 0.6])})
    >>> result = dec(models, 4.0, reference=bandit([0.5, 0.5]))
    >>> round(result.value, 6), result.policies.shape
    (0.059489, (4, 2, 1))
    """

    default_divergence = "hellinger"
    has_likelihood = can_mask = True

    def __init__(
        self,
        mdps: Iterable[TabularMDP] | Mapping[Any, TabularMDP],
        *,
        policies: ArrayLike | None = None,
        model_names: Labels = None,
        decision_names: Labels = None,
        max_policies: int = MAX_POLICIES,
        time_limit: float = 10.0,
    ) -> None:
        if isinstance(mdps, Mapping):
            keys = as_names(mdps, len(mdps), "mdps")
            model_names = as_names(
                keys if model_names is None else model_names, len(keys), "model_names"
            )
            # The keys in another order pick their own MDPs, and new names replace them.
            order = model_names if set(model_names) == set(keys) else keys
            mdps = map(dict(zip(keys, mdps.values(), strict=True)).__getitem__, order)
        self.mdps: tuple[TabularMDP, ...] = _members(mdps)
        self.model_names: Names = as_names(model_names, len(self.mdps), "model_names")
        #: (H, S, A).
        self.shape = horizon, states, _ = self.mdps[0].shape
        self.time_limit = as_number(time_limit, "time_limit", strict=True)
        self.max_policies = min(
            as_count(max_policies, "max_policies", low=0, high=MAX_POLICIES),
            MAX_TABLE_CELLS // len(self.mdps),
            MAX_POLICY_CELLS // (horizon * states),
        )
        self._listed: tuple[Ints, Names] | None = None
        #: Whether the decisions are the given ``policies``, and not every deterministic one.
        self.lists_policies = policies is not None
        if policies is not None:
            listed = as_policies(policies, self.shape, self.mdps[0].naming)
            check_size((len(self.mdps), len(listed)), "The table of models by policies")
            self._listed = listed, as_names(decision_names, len(listed), "decision_names")
        elif decision_names is not None:
            raise InputError("decision_names names the listed policies; give policies= too.")
        self._laws = Laws(self.mdps)

    @property
    def policies(self) -> Ints | None:
        """The (N, H, S) decisions, or ``None`` where they are too many to list."""
        return None if self._table is None else self._table.distributions.policies

    listed_policies = policies

    @property
    def decision_names(self) -> Names:  # type: ignore[override]
        """One name for each of ``policies``, and so none where those are generated."""
        return () if self._table is None else self._table.decision_names

    @cached_property
    def best_means(self) -> Floats:
        """Each member's value under its best decision."""
        if self._listed:
            return self.finite().best_means
        return frozen(np.array([mdp.optimal_value for mdp in self.mdps]))

    @property
    def hellinger_constant(self) -> float | None:
        return None if self._table is None else self._table.hellinger_constant

    @property
    def scale(self) -> float | None:
        return None if self._table is None else self._table.scale

    def references(self, divergence: str) -> tuple[str, ...]:
        return ("mixture", "randomized", "member")[divergence != "squared" :]

    def finite(self) -> PolicyTable:
        """Return the class as a :class:`FiniteClass` of members by ``policies``."""
        if self._table is None:
            raise InputError(
                "This needs a list of the policies, and the class has more than "
                f"{self.max_policies:,} distinct ones. Give MDPClass policies=, such as a cover's, "
                "or use smaller MDPs."
            )
        return self._table

    def divergences(
        self, reference: ReferenceLike, divergence: str | None = None, *, reverse: bool = False
    ) -> Floats:
        """Return the (models, policies) table ``D(model, reference)``, or else its reverse.

        Parameters
        ----------
        reference, divergence
            As in :func:`dec`.
        reverse
            Whether to give ``D(reference, model)``.
        """
        return self.finite().divergences(reference, divergence, reverse=reverse)

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> Program:
        table, policies, reference = self._table, None, self.resolve(reference)
        if table is not None:
            is_inside = not isinstance(reference, TabularMDP)
            if is_inside or table.distributions.serves(self.model(reference), divergence):
                return table.program(gamma, reference, divergence, kept=kept)
            policies = behaviours(
                branching_of(self._laws.including(self.model(reference))[0]), self.max_policies
            )
        payoff = self._payoff(gamma, reference, divergence, kept)
        return PolicySearch(payoff, self.time_limit) if policies is None else payoff.over(policies)

    def program_over(
        self, policies: ArrayLike | None, gamma: float, reference: ReferenceLike, divergence: str
    ) -> tuple[Program, Names]:
        """Compile the game of some policies, by default the class's own. Gaps stay as they are.

        :meta private:
        """
        played = (
            self.finite().distributions.policies
            if policies is None
            else as_policies(policies, self.shape, self.mdps[0].naming)
        )
        is_own = policies is None
        if self._listed and not (is_own := np.array_equal(played, self._listed[0])):
            allowed = {policy.tobytes() for policy in self._listed[0]}
            for at, policy in enumerate(played):
                if policy.tobytes() not in allowed:
                    raise InputError(
                        f"policies[{at}] is not among the class's listed policies. Score it on "
                        "MDPClass(models.mdps), which has every policy."
                    )
        game = self._payoff(gamma, self.resolve(reference), divergence, None).over(played)
        if is_own:
            return PolicyTableProgram(game.payoff, played), self.decision_names
        return game, game.names or ()

    def log_likelihood(self, policy: Any, outcome: Any) -> Floats:
        """Return each member's log-likelihood of an episode under a policy."""
        return self._laws.log_likelihood(followed(self._laws, self._policy(policy), outcome))

    def extent(self) -> Extent:
        return Extent(laws=self.laws)

    def is_truncated(self, outcome: Any) -> bool:
        return is_truncated(outcome, self.shape[0])

    def square_loss(self, policy: Any, outcome: Any) -> Floats:
        if is_member(policy):
            return self.finite().square_loss(policy, outcome)
        reward = self.reward(policy, outcome)
        return np.square([mdp.value(policy) - reward for mdp in self.mdps])

    def reward(self, policy: Any, outcome: Any) -> float:
        """Return the total reward of an episode."""
        return total_reward(followed(self._laws, self._policy(policy), outcome))

    def sample(self, model: Any, policy: Any, *, rng: Seed = None) -> Episode:
        """Run a policy for one episode.

        Parameters
        ----------
        model
            A member's position or name, or any MDP of the same size.
        """
        return self.model(model, "model").sample(self._policy(policy), rng=rng)

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        truth = self.true_member(truth, rng)
        best = float(self.best_means[truth]) if is_member(truth) else None
        return Episodes(self.model(truth, "truth"), best, self.policies)

    def outside(self, reference: ReferenceLike, argument: str) -> TabularMDP:
        return check_mdp(reference, argument, self.mdps[0])

    def model(self, reference: Any, argument: str = "reference") -> TabularMDP:
        """Resolve a member's position or name, or check an outside MDP.

        :meta private:
        """
        if is_member(reference):
            return self.mdps[position(reference, self.model_names, argument)]
        return self.outside(reference, argument)

    @property
    def laws(self) -> Laws:
        """The members' chances, laid over the same outcomes.

        :meta private:
        """
        return self._laws

    @cached_property
    def _branching(self) -> Branching:
        return branching_of(self._laws)

    @cached_property
    def _table(self) -> PolicyTable | None:
        if self._listed:
            (policies, names), branching = self._listed, None
        elif (found := behaviours(self._branching, self.max_policies)) is not None:
            policies, names, branching = found, as_names(None, len(found), ""), self._branching
        else:
            return None
        episodes = Trajectories(self._laws, policies, branching)
        return PolicyTable.from_distributions(episodes, self.model_names, names)

    def _policy(self, policy: Any) -> Ints:
        if not is_member(policy):
            return as_policy(policy, self.shape, self.mdps[0].naming)
        table = self.finite()
        actions: Ints = table.distributions.policies[
            position(policy, table.decision_names, "policy")
        ]
        return actions

    def _payoff(
        self, gamma: float, reference: Reference, divergence: str, kept: Mask | None
    ) -> PolicyPayoff:
        kept = np.ones(len(self.mdps), dtype=bool) if kept is None else kept
        laws = self._laws
        if isinstance(reference, Weighted):
            sources = np.flatnonzero(reference.weights)
            weights = reference.weights[sources]
        else:
            laws, at = laws.including(self.model(reference))
            sources, weights = np.array([at]), np.ones(1)
        choices = (self._branching if laws is self._laws else branching_of(laws)).choices
        members = _Adversary(self.model_names, self.best_means, kept, choices)
        center = Center(sources, weights, isinstance(reference, Mixture))
        return policy_payoff(laws, members, center, gamma, divergence)

    def _title(self) -> str:
        return f"MDPClass: {counted(len(self.mdps), 'model')} of {size_of(self.mdps[0])}"

    def _rows(self) -> Rows:
        count = len(self.decision_names)
        decisions = f"every deterministic policy: {count:,} distinct"
        if self._listed:
            decisions = f"the listed policies {listing(self.decision_names)}"
        elif not count:
            decisions = "every deterministic policy: too many to list, so they are generated"
        return [("models", listing(self.model_names)), ("decisions", decisions)]


def _members(mdps: Any) -> tuple[TabularMDP, ...]:
    if not isinstance(mdps, Iterable):
        raise InputError(f"mdps is a {type(mdps).__name__}; give a list of TabularMDP.")
    if not (members := tuple(mdps)):
        raise InputError("mdps is empty; give at least one TabularMDP.")
    for at, mdp in enumerate(members):
        if check_mdp(mdp, f"mdps[{at}]", members[0]).noise != members[0].noise:
            raise InputError(
                f"mdps[{at}] has {mdp.noise} rewards, but mdps[0] has {members[0].noise} ones. "
                "Build every member with the same noise=."
            )
    return members
