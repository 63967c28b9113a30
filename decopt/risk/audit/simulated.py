"""The audit by simulation: a race among the members, whose runs go to those that may be worst."""

import math
from functools import partial
from typing import Any

import numpy as np

from decopt.classes.base import Sampled, WithContexts
from decopt.classes.finite.table import OneModel
from decopt.classes.mdp.tabular import Episodes
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline, now
from decopt.core.errors import InputError
from decopt.core.names import Position
from decopt.online.simulation.compiled import SKIPPED_RISK, compiled_policy
from decopt.online.simulation.play import sees_context
from decopt.online.simulation.runs import is_agent, simulate
from decopt.risk.audit.findings import Findings, ceiling, grid, truth_of
from decopt.risk.method import Question
from decopt.risk.simulation.measuring import Means
from decopt.risk.subfamily import Subfamily, subfamily

MAX_ROUNDS, _MOST_RUNS = 10**7, 10**6
#: The hard members of an infinite class that are raced, and about the further points of a box.
_HARD_MEMBERS, _POINTS = 12, 27
#: A lower bound is taken on the loss cut off at each of these shares of its range, as a lower
#: cut needs fewer runs.
_CUTS = np.array([1.0, 0.25, 0.06, 0.015])


class _Runs:
    """Plays an agent against the members."""

    def __init__(self, player: Any, agent: Any, question: Question, members: Subfamily) -> None:
        self.player, self.agent, self.question = player, agent, question
        models, terms, count = question.models, question.terms, len(members.table.model_names)
        self.truths = [
            Position(at) if models.is_finite else truth_of(models, members, at)
            for at in range(count)
        ]
        self.sigma = question.sigma or 1.0
        self.worlds = [models.environment(it, self.sigma, question.rng) for it in self.truths]
        # Another factory might build a different agent for each run.
        is_one = is_agent(player) or isinstance(getattr(player, "func", player), type)
        is_plain = is_one and models.is_finite and not (terms.has_rules or terms.loss.choices)
        world, self.compiled = self.worlds[0], None
        if is_plain and isinstance(world, OneModel):
            self.compiled = compiled_policy(agent, world.models, question.rounds)

    def span(self, at: int) -> tuple[float, float]:
        """Return the least and the largest loss of a run."""
        world, loss, rounds = self.worlds[at], self.question.terms.loss, self.question.rounds
        if isinstance(world, Episodes) and not loss.is_final:
            least = float(world.mdp.rewards.min(axis=(1, 2)).sum())
            return rounds * (world.best - world.mdp.optimal_value), rounds * (world.best - least)
        if isinstance(world, WithContexts) and sees_context(self.agent) and not loss.is_final:
            return rounds * world.gap_range[0], rounds * world.gap_range[1]
        if loss.table is not None:
            return 0.0, float(loss.table[at].max())
        if not isinstance(world, Sampled):
            raise InputError("A final choice among MDPs' policies cannot be simulated.")
        return 0.0, float(loss.of(np.array(world.gaps)).max()) * (1 if loss.is_final else rounds)

    def play(self, at: int, runs: int) -> tuple[Floats, Floats]:
        """Return some runs' losses, and the sums of their pulls and then of their choices."""
        question, terms, world = self.question, self.question.terms, self.worlds[at]
        if self.compiled is None or not isinstance(world, OneModel):
            return self._simulated(at, runs)
        (loop, policy), weights, rng = self.compiled, self.agent.estimator, question.rng
        size, losses = len(world.gaps), np.zeros(runs)
        sums, costs = np.zeros(2 * size + 1), terms.loss.of(np.array(world.gaps))
        play = partial(loop.run, policy, weights.prior, weights.rate, world.model, question.rounds)
        for each in range(runs):
            if (run := play(rng, rng)) is None:
                losses[each : each + 1], own = self._simulated(at, 1)
                sums += own
                continue
            choice = loop.recommendation(run, weights.prior)
            sums[:size] += np.bincount(run.regrets[2].astype(np.int64), minlength=size)
            sums[-1 if choice is None else size + choice] += 1
            final = costs.max() if choice is None else costs[choice]
            # The summed gaps of each round's distribution have the regret's mean and less variance.
            losses[each] = final if terms.loss.is_final else run.regrets[1].sum()
        return losses, sums

    def _simulated(self, at: int, runs: int) -> tuple[Floats, Floats]:
        question, terms = self.question, self.question.terms
        found = simulate(
            question.models,
            {"agent": self.player},
            question.rounds,
            runs,
            truth=self.truths[at],
            sigma=self.sigma,
            cohort=terms.cohort,
            allowed=terms.allowed,
            loss=terms.loss,
            n_jobs=1,
            progress=False,
            rng=question.rng,
        )
        return found.losses[0], runs * np.append(found.pulls[0], found.choices[0])


def _members(question: Question) -> Subfamily:
    """List a finite class, or else members that are hard for every design and a grid of a box."""
    models: Any = question.models
    if models.is_finite:
        return question.members
    scale, limit = question.sigma or 1.0, question.deadline.share(0.15)
    hard = subfamily(models, question.rounds, question.sigma, question.terms.loss, limit)
    if hard is None or hard.parameters is None:
        raise InputError(f"A {models.label} does not say how to pick members. Give a finite class.")
    chart, count = models.chart(scale), len(hard.parameters)
    others = grid(*models.bounds.T, _POINTS) if models.coordinates else chart.starts[:_POINTS]
    rows = np.unique(
        np.linspace(0, count - 1, _HARD_MEMBERS if len(others) > 1 else _POINTS, dtype=int)
    )
    points = np.vstack([hard.parameters[rows], others])
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    return Subfamily(chart.table(points), "", None, points)


def simulated_findings(player: Any, agent: Any, question: Question, deadline: Deadline) -> Findings:
    """Bound the worst risk from both sides, together with probability ``1 - delta``.

    The upper end fails only if the worst member's own bound does. The lower end fails if any
    member's does, so those share their half of ``delta``. All hold however the runs are dealt out.
    """
    if question.rounds > MAX_ROUNDS:
        raise InputError(
            f"rounds is {question.rounds:,}; a simulation takes {MAX_ROUNDS:,} at most."
        )
    members = _members(question)
    runner, is_finite = _Runs(player, agent, question, members), question.models.is_finite
    count, delta = len(runner.truths), question.delta or 0.0
    floors, tops = np.array([runner.span(at) for at in range(count)]).T
    ranges = (tops - floors) * (1 + 1e-9)
    cuts, skipped = np.outer(ranges, _CUTS), SKIPPED_RISK * ranges * (runner.compiled is not None)
    above, below = Means(ranges, delta / 2), Means(cuts, delta / 2 / cuts.size)
    sums: dict[int, Floats] = {}
    seconds, turn = math.inf, 0
    while True:
        estimates, done = floors + above.estimates, above.counts
        uppers = floors + np.minimum(above.upper() + skipped, ranges)
        lowers = floors + np.maximum((cuts - below.upper()).max(axis=1) - skipped, 0.0)
        variances = np.maximum(above.errors**2 * done - above.estimates**2, 0.0)
        errors = np.sqrt(variances / np.where(done > 1, done - 1, np.nan))
        # An infinite class's upper end does not rest on the runs, so rivals need no proof there.
        hopes = (
            uppers if is_finite else estimates + np.fmin(3 * errors + ranges / (done + 1), ranges)
        )
        is_closed = uppers.max() <= question.ratio * lowers.max() + question.tolerance
        if turn and (is_closed or deadline.passed or done.sum() >= _MOST_RUNS):
            break
        at = int((hopes if turn % 3 < 2 else estimates).argmax())
        at = turn if turn < min(count, _POINTS + _HARD_MEMBERS) else at
        start, runs = now(), int(max(min(4 + done[at] / 8, deadline.left / seconds / 8), 1))
        losses, own = runner.play(at, runs)
        draws, row = (losses - floors[at]).clip(0.0, ranges[at]), np.array([at])
        above.add(draws[None], row)
        below.add(np.maximum(cuts[at, :, None] - draws, 0.0)[None], row)
        sums[at], seconds, turn = sums.get(at, 0.0) + own, (now() - start + 1e-6) / runs, turn + 1
    tables = np.full((count, len(sums[0])), np.nan)
    tables[[*sums]] = np.array([*sums.values()]) / done[[*sums], None]
    size, risks = len(question.models.decision_names), np.where(done > 0, estimates, np.nan)
    hardest = int(np.nanargmax(risks - 2 * np.fmin(errors, ranges)))
    upper = float(uppers.max()) if is_finite else ceiling(question)
    found = members, hardest, risks, tables[:, :size], tables[:, size:], errors
    return Findings(min(float(lowers.max()), upper), upper, is_finite, *found, runs=int(done.sum()))
