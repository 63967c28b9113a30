"""How a user states MDPs as a function of a few parameters."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import Chart, Environment, ModelClass, heavy
from decopt.classes.mdp.inputs import EpisodeSteps, as_policies, as_policy, is_truncated
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.planning import action_type
from decopt.classes.mdp.policy_table import (
    PolicyTable,
    Trajectories,
    behaviours,
    followed,
    total_reward,
)
from decopt.classes.mdp.tabular import Episodes, TabularMDP, check_mdp, size_of
from decopt.classes.mdp.trajectories import Laws
from decopt.classes.parametric.box import Box
from decopt.classes.parametric.members import MAX_CELLS, highest
from decopt.classes.parametric_mdp.landscape import PolicyLandscape
from decopt.classes.parametric_mdp.members import MDPMembers
from decopt.classes.parametric_mdp.program import GrowingProgram, ListedProgram, ScoringProgram
from decopt.core.arrays import EPS, Floats, Ints, Mask, frozen
from decopt.core.deadline import Deadline
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_number, check_size
from decopt.core.names import Names, as_names, position
from decopt.core.program import Program, Solution
from decopt.core.references import ReferenceLike, is_member

#: The share of the value to which references are compared.
_ROUGH = 0.01


class ParametricMDPClass(Printable, ModelClass):
    """Every MDP ``function(theta)``, for theta in a box. A decision is a policy.

    The DEC's upper end is proved over the whole box if the function can be run on intervals, as
    for a :class:`ParametricClass`, and the distinct policies are at most 2,000. Otherwise it is
    crude, and a result's ``estimate`` is what a search found.

    Parameters
    ----------
    function
        Takes theta, and returns a :class:`TabularMDP`, always of one size. Rewards that depend on
        theta must be Bernoulli.
    bounds, time_limit
        As in :class:`ParametricClass`.
    policies : (N, H, S)
        The decisions, with gaps taken among them. ``None`` means every deterministic policy.

    Attributes
    ----------
    policies
        The (N, H, S) policies that ``decision_names`` names. Where the distinct ones are too many,
        these are the best policies of members spread over the box, and agents choose among them.
    fault
        Why upper ends cannot be proved, or ``None`` if they can.

    Examples
    --------
    >>> from decopt import dec
    >>> def coins(theta):
    ...     return TabularMDP([[[1], [1]]], [[theta[0], 0.5]], [1], horizon=2)
    >>> models = ParametricMDPClass(coins, [(0.1, 0.9)])
    >>> round(dec(models, 10.0, reference=models.at(0.4)).value, 2)
    0.04
    """

    default_divergence = "hellinger"

    def __init__(
        self,
        function: Callable[[Any], TabularMDP],
        bounds: Any,
        *,
        policies: ArrayLike | None = None,
        time_limit: float = 10.0,
    ) -> None:
        self.time_limit = as_number(time_limit, "time_limit", strict=True)
        self._box = box = Box(bounds)
        self._members = members = MDPMembers(function, box)
        self.function, self.fault, self.shape = function, members.fault, members.center.shape
        self.parameter_names, self.coordinates = box.names, len(box.names)
        self.bounds, self.takes_names = frozen(np.column_stack([box.low, box.high])), box.is_named
        self._branching, self.lists_policies = members.branching(), policies is not None
        if policies is None:
            listed = behaviours(self._branching, MAX_CELLS)
        else:
            listed = as_policies(policies, self.shape, members.center.naming)
            check_size(listed.shape[:1], "The list of policies", MAX_CELLS)
        self._is_whole = listed is not None
        #: Whether the list holds every decision, as is proved unless it rests on the sample.
        self._is_proved = self._is_whole and (self.lists_policies or self.fault is None)
        if self._is_whole and not self._is_proved:
            members.sampled = self._branching
        if listed is None:
            best = np.unique([mdp.optimal_policy for mdp in members.laws.mdps], axis=0)
            listed = frozen(best.astype(action_type(self.shape[2])))
            self.fault = f"the class has more than {MAX_CELLS:,} distinct policies"
        self.policies: Ints = listed
        self.decision_names = as_names(None, len(listed), "policies")

    @property
    def listed_policies(self) -> Ints:
        return self.policies

    def at(self, theta: Any) -> TabularMDP:
        """Pick one member, to use as a reference or a truth, as :meth:`ParametricClass.at` does."""
        return self._members.at(self._box.checked(theta))

    def members(self, thetas: Any) -> MDPClass:
        """List the members at some points as an ``MDPClass``, with the parameters as names."""
        points = self._box.checked_list(thetas)
        return MDPClass(
            map(self._members.at, points),
            policies=self.policies if self._is_whole else None,
            model_names=self._box.spelled(points),
            max_policies=0,
        )

    def table_at(self, shares: Floats) -> PolicyTable:
        return self._table(self._box.at(shares))

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> Program:
        mdp = self.outside(reference, "reference")
        if not self._is_whole:
            over = partial(self._landscape, mdp, divergence)
            return GrowingProgram(over, self.members, self.policies, gamma)
        self._sample.distributions.check(self._sample.model(mdp), divergence)
        return ListedProgram(self._landscape(mdp, divergence, self.policies), gamma)

    def program_over(
        self, policies: Any, gamma: float, reference: ReferenceLike, divergence: str
    ) -> tuple[Program, Names]:
        if policies is None or (self._is_whole and np.array_equal(policies, self.policies)):
            self._require_list()
            return self.program(gamma, reference, divergence), self.decision_names
        played = as_policies(policies, self.shape, self._members.center.naming)
        if self.lists_policies and {*map(bytes, played)} - {*map(bytes, self.policies)}:
            raise InputError("p weighs a policy that the class does not list. Give only its own.")
        every, mdp = np.concatenate([played, self.policies]), self.outside(reference, "reference")
        program = ScoringProgram(self._landscape(mdp, divergence, every), gamma)
        return program, as_names(None, len(played), "policies")

    def hard_reference(self, gamma: float, divergence: str) -> TabularMDP:
        deadline = Deadline(self.time_limit)

        def value(shares: Floats) -> float:
            mdp = self.at(self._box.at(shares))
            if divergence == "kl" and np.isinf(self._sample.divergences(mdp, "kl")).any():
                return -math.inf
            return self._estimate(mdp, gamma, divergence, deadline).lower

        return self.at(self._box.at(highest(value, self.coordinates, deadline)))

    def dec_ceiling(self, gamma: float, divergence: str) -> float:
        """Take the value of learning nothing or, if less, inverse gap weighting's over policies.

        :meta private:
        """
        program = self.program(0.0, self._members.center, "squared")
        blind = program.solve(tolerance=_ROUGH * self._sample.max_gap or None).upper
        span = self._landscape(self._members.center, "squared", self.policies).widest_gap
        weighted = (1.0 if divergence == "squared" else span**2) * (len(self.policies) - 1) / 4
        return min(blind, weighted / gamma * (1 + 32 * EPS)) if gamma and self._is_proved else blind

    def episode_bounds(self) -> tuple[Floats, float]:
        self._require_list()
        landscape = self._landscape(self._members.center, "squared", self.policies)
        return landscape.gaps_by_cell(), landscape.widest_gap

    def chart(self, sigma: float) -> Chart:
        self._require_list()

        def inside(points: Floats) -> Floats:
            return np.clip(points, self._box.low, self._box.high)

        def hard(point: Floats, gamma: float, deadline: Deadline) -> tuple[float, Floats]:
            found = self._estimate(self.at(inside(point)), gamma, "hellinger", deadline)
            return found.lower, heavy(found.warm, found.prior)

        return Chart(self._members.points, hard, self._table, inside=inside)

    def reward(self, decision: Any, outcome: Any) -> float:
        return total_reward(self._episode(decision, outcome))

    def visits(self, decision: Any, outcome: Any) -> list[tuple[int, float]]:
        return self._members.laws.visits(self._episode(decision, outcome))

    def is_truncated(self, outcome: Any) -> bool:
        return is_truncated(outcome, self.shape[0])

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        if truth is None:
            truth = self.at(self._box.at(rng.random(self.coordinates)))
        mdp = self.outside(truth, "truth")
        best = max(map(mdp.value, self.policies)) if self.lists_policies else None
        return Episodes(mdp, best, self.policies)

    def outside(self, reference: ReferenceLike, argument: str) -> TabularMDP:
        if not isinstance(reference, TabularMDP):
            raise InputError(
                f"{argument} is {reference!r:.40}; give models.at(theta), or any TabularMDP of the "
                "class's size."
            )
        return check_mdp(reference, argument, self._members.center)

    @cached_property
    def _sample(self) -> PolicyTable:
        return self._table(self._members.points)

    def _table(self, points: Floats) -> PolicyTable:
        is_every = self._is_whole and not self.lists_policies
        laws = Laws([*map(self._members.at, points)])
        episodes = Trajectories(laws, self.policies, self._branching if is_every else None)
        names = self._box.spelled(points)
        return PolicyTable.from_distributions(episodes, names, self.decision_names)

    def _landscape(self, reference: TabularMDP, divergence: str, policies: Ints) -> PolicyLandscape:
        moves, limit = self._branching.moves, self.time_limit
        return PolicyLandscape(
            self._members, policies, moves, reference, divergence, limit, self.fault
        )

    def _estimate(
        self, mdp: TabularMDP, gamma: float, divergence: str, deadline: Deadline
    ) -> Solution:
        program = ListedProgram(self._landscape(mdp, divergence, self.policies), gamma)
        return program.estimate(_ROUGH, None, deadline)

    def _episode(self, policy: Any, outcome: Any) -> EpisodeSteps:
        if is_member(policy):
            policy = self.policies[position(policy, self.decision_names, "policy")]
        actions = as_policy(policy, self.shape, self._members.center.naming)
        return followed(self._members.laws, actions, outcome)

    def _require_list(self) -> None:
        if not self._is_whole:
            raise InputError(
                f"This needs a list of the policies, and {self.fault}. Give the class policies=, "
                "such as models.policies, or use smaller MDPs."
            )

    def _title(self) -> str:
        size = size_of(self._members.center)
        return f"ParametricMDPClass: {counted(self.coordinates, 'parameter')}; {size}"

    def _rows(self) -> Rows:
        ends = zip(self.parameter_names, self.bounds, strict=True)
        rows = [(name, f"from {low:g} to {high:g}") for name, (low, high) in ends]
        count = f"{len(self.policies):,}" if self._is_whole else "too many to list"
        rows.append(("policies", f"{count}, as listed" if self.lists_policies else f"all: {count}"))
        return rows if self.fault is None else [*rows, ("not proved", self.fault)]
