"""The offset DEC over policies: those that are listed, or every deterministic one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from decopt.classes.mdp import planning
from decopt.classes.mdp.planning import Chains, PolicyProblem
from decopt.core.arrays import EPS, Floats, Ints, Mask, frozen
from decopt.core.deadline import Deadline
from decopt.core.display import counted
from decopt.core.errors import InputError
from decopt.core.inputs import check_size
from decopt.core.names import Names, as_names
from decopt.core.program import Solution
from decopt.numerics.games.payoff import NO_VECTOR, Payoff
from decopt.numerics.games.program import GameProgram, check_scale


class PolicyTableProgram(GameProgram):
    """A game with one column for each of (N, H, S) ``policies``.

    ``names`` is given where these are not the class's own decisions.
    """

    def __init__(self, payoff: Payoff, policies: Ints, names: Names | None = None) -> None:
        super().__init__(payoff)
        self.policies, self.names = policies, names

    def __reduce__(self) -> Any:
        return type(self), (self.payoff, self.policies, self.names)

    def of(self, payoff: Payoff) -> GameProgram:
        return type(self)(payoff, self.policies, self.names)

    def solve(self, **options: Any) -> Solution:
        return super().solve(**options).but(policies=self.policies, decisions=self.names)

    def worst_case(self, p: Floats) -> Solution:
        return super().worst_case(p).but(policies=self.policies, decisions=self.names)


_BLOCK_CELLS = 2**21


@dataclass(frozen=True, kw_only=True, eq=False)
class PolicyPayoff:
    """``G[M, policy] = best[M] - value_M(policy) - gamma * D_M(policy)`` for the kept members.

    The first chains are values, the kept members' first. ``D`` averages over J references by
    ``weights``. For squared error, column j of ``centers`` blends the values into reference j's.
    Otherwise ``centers`` is ``None``, and the values are followed by J distances for each member.
    """

    chains: Chains
    best: Floats
    gamma: float
    weights: Floats
    centers: Floats | None
    #: For the whole class.
    kept: Mask
    model_names: Names
    #: (H, S, A): the actions worth telling apart.
    choices: Mask
    #: Absolute error of a value, relative error of ``D``, and absolute error of its root.
    mean_error: float
    rounding: float
    drift: float

    def over(self, policies: Ints) -> PolicyTableProgram:
        """Make the game of some (N, H, S) policies. Gaps are still taken from ``best``."""
        check_size((len(self.kept), len(policies)), "The table of models by policies")
        means, table = np.zeros((2, len(policies), len(self.kept)))
        size = max(1, _BLOCK_CELLS // (len(self.best) * (len(self.weights) + 1)))
        for start in range(0, len(policies), size):
            block = slice(start, start + size)
            means[block, self.kept], table[block, self.kept] = self._columns(policies[block])
        self._check(table.max(axis=0)[self.kept])
        best = means.max(axis=0)
        best[self.kept] = np.maximum(best[self.kept], self.best)
        errors = self.rounding, 2 * self.mean_error, self.drift
        largest = float((best - means).max())
        payoff = Payoff(
            means, best, NO_VECTOR, NO_VECTOR, table, self.kept, self.gamma, largest, *errors
        )
        return PolicyTableProgram(payoff, policies, as_names(None, len(policies), "policies"))

    def greedy_policies(self) -> Ints:
        """Return, for each chain, a policy that makes it largest."""
        policies: Ints = self._extremes[0].argmax(axis=2).transpose(2, 0, 1)
        return policies

    def reply_to(self, prior: Floats) -> tuple[PolicyProblem, Callable[[Ints], Floats]]:
        """State the best reply to a prior on the kept members: maximise ``value + gamma D``.

        The second result scores given policies as the search would.
        """
        members = np.flatnonzero(prior)
        if self.centers is None:
            slopes = np.append(prior, self.gamma * np.outer(prior, self.weights))
            used = np.flatnonzero(slopes)

            def ceiling(ends: Floats) -> Floats:
                return ends[:, 0] @ slopes[used]
        else:
            used = np.union1d(members, np.flatnonzero(self.centers.any(axis=1)))
            own, centers = np.searchsorted(used, members), self.centers[used]

            def ceiling(ends: Floats) -> Floats:
                most, least = ends[:, 0], ends[:, 1]
                squares = self._squares(
                    most[:, own], least[:, own], most @ centers, least @ centers
                )
                return (most[:, own] + self.gamma * squares) @ prior[members]

        ends, losses, padding = (part.take(used, axis=-1) for part in self._root)
        chains = self.chains.take(used)
        problem = PolicyProblem(chains, ends + padding, losses, ceiling, self.choices)
        return problem, lambda policies: ceiling(chains.totals(policies)[:, None] + padding)

    def lower_end(self, prior: Floats, cap: float) -> float:
        """Turn a cap on the reply to a prior into a lower bound on the DEC."""
        expected = float(prior @ self.best)
        size = float(prior @ np.abs(self.best)) + abs(cap)
        return expected - cap - self.mean_error - (len(self.chains.constants) + 8) * EPS * size

    @cached_property
    def _extremes(self) -> list[Floats]:
        """The most that each chain has still to come and, for squared error, the least."""
        finite = np.isfinite(self.chains.costs).all(axis=(0, 1, 2)) & (
            self.chains.constants < np.inf
        )
        if self.centers is None:
            by_member = (
                finite[len(self.best) :].reshape(len(self.best), len(self.weights)).all(axis=1)
            )
            self._check(np.where(by_member, 0.0, np.inf))
        return [
            self.chains.extremes(sign) for sign in (1.0, -1.0)[: 1 + (self.centers is not None)]
        ]

    @cached_property
    def _root(self) -> tuple[Floats, Floats, Floats]:
        """The ends before any action is fixed, each action's losses, and the ends' padding."""
        ahead = np.stack(self._extremes, axis=-2)
        signs = np.array([[1.0], [-1.0]])[: ahead.shape[-2]]
        tops = signs * (signs * ahead).max(axis=2, keepdims=True)
        ends = self.chains.constants + (self.chains.initial[:, None] * tops[0, :, 0]).sum(axis=0)
        # Twice the error of a total: once for the bound, and once for the losses taken from it.
        padding = np.full(ends.shape[1], 2 * self.mean_error)
        if self.centers is None:
            most = ends[0, len(self.best) :]
            check_scale(self.gamma, float(most.max(initial=0.0)))
            drift = self.drift * (2 * np.sqrt(most) + self.drift)
            padding[len(self.best) :] = 2 * self.rounding * most + drift
        else:
            check_scale(self.gamma, float(np.ptp(ends)) ** 2)
        return ends, tops - ahead, signs * padding

    def _columns(self, policies: Ints) -> tuple[Floats, Floats]:
        """Return the (policies, kept members) values and divergences."""
        totals = self.chains.totals(policies)
        values, distances = np.hsplit(totals, [len(self.best)])
        if self.centers is None:
            return values, distances.reshape(*values.shape, len(self.weights)) @ self.weights
        centers = totals @ self.centers
        return values, self._squares(values, values, centers, centers)

    def _squares(self, most: Floats, least: Floats, high: Floats, low: Floats) -> Floats:
        """Bound each member's squared error, given the ends of its value and of the centers."""
        apart = np.maximum(most[:, :, None] - low[:, None], high[:, None] - least[:, :, None])
        squares: Floats = np.square(apart) @ self.weights
        return squares

    def _check(self, largest: Floats) -> None:
        """Refuse divergences, the largest of each kept member, that the game cannot hold."""
        if largest.max() == np.inf:
            name = self.model_names[int(np.flatnonzero(self.kept)[largest.argmax()])]
            raise InputError(
                f'KL is infinite for model "{name}": some policy gives it an episode that the '
                'reference rules out. Use divergence="hellinger", or a reference that gives every '
                "outcome some chance."
            )
        check_scale(self.gamma, float(largest.max()))


_FIRST_WIDTH, _WIDENING = 16, 8
#: The most numbers in one of the beam's arrays: 128 MB.
_BEAM_CELLS = 2**24
_NEW_POLICIES, _STARTS, _MAX_CLIMB = 16, 6, 20
_MAX_ROUNDS = 10_000


class PolicySearch:
    """Column generation. The game on a pool of policies gives ``p`` and the upper end.

    A search for the best reply to that game's prior gives new policies, and its cap on all
    replies gives the lower end. The beam widens whenever it finds nothing new.
    """

    def __init__(self, payoff: PolicyPayoff, time_limit: float) -> None:
        self.payoff, self.time_limit = payoff, time_limit

    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Generate policies until the bracket closes, the beam is at its widest, or time is up."""
        payoff, deadline = self.payoff, Deadline(self.time_limit)
        seeds = payoff.greedy_policies().astype(planning.action_type(payoff.choices.shape[2]))
        pool = np.unique(seeds if warm is None else np.concatenate([seeds, warm]), axis=0)
        lower, prior = self._single_model_bound()
        width, played = _FIRST_WIDTH, pool[:0]
        for _ in range(_MAX_ROUNDS):
            if len(pool) > len(played):
                game, played = payoff.over(pool).solve(solver=solver), pool
                weights = game.prior[payoff.kept]
                problem, scores = payoff.reply_to(weights)
                floor = float(scores(pool).max())
                # Even a search that finds nothing leaves the padding between the two ends.
                padding = max(game.lower - payoff.lower_end(weights, floor), 0.0)
                allowed = tolerance or 2 * (game.tolerance + padding)
                floor += allowed / 4
                starts = played[np.argsort(-game.p)[:_STARTS]]
            if game.upper - lower <= allowed or game.upper <= cutoff:
                break
            found = planning.beam_search(problem, floor, width, starts[0], deadline)
            if (bound := payoff.lower_end(weights, found.cap)) > lower:
                lower, prior = bound, weights
            if deadline.passed:
                break
            replies = found.policies[:_NEW_POLICIES]
            if not found.complete:
                climbed = _climb(problem, [*replies[:1], *starts], deadline)
                replies = np.concatenate([replies, climbed[scores(climbed) > floor]])
            pool = np.unique(np.concatenate([pool, replies]), axis=0)
            if len(pool) == len(played):
                if found.complete or width >= _widest(problem):
                    break
                width = min(width * _WIDENING, _widest(problem))
        support, full_prior = np.flatnonzero(game.p), np.zeros(len(payoff.kept))
        full_prior[payoff.kept] = prior
        policies = frozen(played[support])
        note = f"Too many policies to list: {counted(len(played), 'was', 'were')} generated."
        return Solution(
            lower,
            game.upper,
            game.p[support],
            full_prior,
            allowed,
            warm=policies,
            decisions=as_names(None, len(support), "policies"),
            policies=policies,
            searched=True,
            notes=(note,),
            cold=deadline.cold,
        )

    def bracket(self, p: Floats, prior: Floats) -> tuple[float, float]:
        """Refuse: ``p`` means nothing until its policies are named."""
        _refuse()

    def worst_case(self, p: Floats) -> Solution:
        """Refuse, as :meth:`bracket` does."""
        _refuse()

    def to_cvxpy(self) -> Any:
        """Refuse: the program has a variable for each policy."""
        _refuse()

    def _single_model_bound(self) -> tuple[float, Floats]:
        """Bound the DEC by the best prior on one model. For a member reference this gives 0."""
        priors, bounds = np.eye(len(self.payoff.best)), []
        for prior in priors:
            problem, _ = self.payoff.reply_to(prior)
            bounds.append(
                self.payoff.lower_end(prior, float(problem.ceiling(problem.ends[None])[0]))
            )
        return max(bounds), priors[np.argmax(bounds)]


def _climb(problem: PolicyProblem, policies: list[Ints], deadline: Deadline) -> Ints:
    """Take each policy to a local maximum, which a narrow beam often misses."""
    for at in range(len(policies)):
        for _ in range(_MAX_CLIMB):
            before, policies[at] = policies[at], planning.ascend(problem, policies[at])
            if (policies[at] == before).all() or deadline.passed:
                break
    return np.array(policies)


def _widest(problem: PolicyProblem) -> int:
    horizon, states, actions, sides, chains = problem.losses.shape
    squares = chains if sides == 2 else 1
    node = max(states * chains, actions * sides * chains * squares, horizon * states // 8)
    return max(_FIRST_WIDTH, _BEAM_CELLS // node)


def _refuse() -> NoReturn:
    raise InputError(
        "This class has too many policies to list, so a bare p names none of them. Give score a "
        "result, a cover or policies=; or build the class with policies=."
    )
