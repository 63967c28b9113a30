"""The offset DEC over every deterministic policy, by generating the few that matter."""

import math
from typing import Any, NoReturn

import numpy as np

from decopt.arrays import Floats, Ints, frozen
from decopt.deadline import Deadline
from decopt.display import counted
from decopt.errors import InputError
from decopt.names import as_names
from decopt.programs.mdp.policy_payoff import PolicyPayoff
from decopt.programs.protocol import Solution
from decopt.solvers.mdp import beam, planning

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
                weights = game.prior[payoff.active]
                problem, scores = payoff.reply_to(weights)
                floor = float(scores(pool).max())
                # Even a search that finds nothing leaves the padding between the two ends.
                padding = max(game.lower - payoff.lower_end(weights, floor), 0.0)
                allowed = tolerance or 2 * (game.tolerance + padding)
                floor += allowed / 4
                starts = played[np.argsort(-game.p)[:_STARTS]]
            if game.upper - lower <= allowed or game.upper <= cutoff:
                break
            found = beam.search(problem, floor, width, starts[0], deadline)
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
        support, full_prior = np.flatnonzero(game.p), np.zeros(len(payoff.active))
        full_prior[payoff.active] = prior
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


def _climb(problem: beam.Problem, policies: list[Ints], deadline: Deadline) -> Ints:
    """Take each policy to a local maximum, which a narrow beam often misses."""
    for at in range(len(policies)):
        for _ in range(_MAX_CLIMB):
            before, policies[at] = policies[at], beam.ascend(problem, policies[at])
            if (policies[at] == before).all() or deadline.passed:
                break
    return np.array(policies)


def _widest(problem: beam.Problem) -> int:
    horizon, states, actions, sides, chains = problem.losses.shape
    squares = chains if sides == 2 else 1
    node = max(states * chains, actions * sides * chains * squares, horizon * states // 8)
    return max(_FIRST_WIDTH, _BEAM_CELLS // node)


def _refuse() -> NoReturn:
    raise InputError(
        "This class has too many policies to list, so a bare p names none of them. Give score a "
        "result, a cover or policies=; or build the class with policies=."
    )
