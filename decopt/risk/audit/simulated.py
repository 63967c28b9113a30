"""The audit by simulation: a race among the members, whose runs go to those that may be worst."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from decopt.classes.base import Sampled, WithContexts
from decopt.classes.finite.table import OneModel
from decopt.classes.mdp.tabular import Episodes
from decopt.core.arrays import Floats, Ints
from decopt.core.deadline import Deadline, now
from decopt.core.errors import InputError
from decopt.core.inputs import as_count
from decopt.core.names import Position
from decopt.noise import Bernoulli, Gaussian
from decopt.numerics.jit import NotReady, limited
from decopt.online.agents.bandit import UCB
from decopt.online.fit.misfit import FALSE_ALARM
from decopt.online.simulation.compiled import compiled_policy
from decopt.online.simulation.play import sees_context
from decopt.online.simulation.runs import is_agent, simulate
from decopt.risk.audit.betting import bounds, histogram
from decopt.risk.audit.findings import Findings, box_of, ceiling, grid, truth_of
from decopt.risk.method import Question
from decopt.risk.subfamily import Subfamily, subfamily
from decopt.risk.tally.counts import in_threads, threads_for

MAX_ROUNDS, _MOST_RUNS = 10**7, 10**6
#: The members that are run in turn before the race, and the most of those that are spread evenly.
_FIRST_MEMBERS, _POINTS = 48, 27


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
        world, self.compiled, self.cold = self.worlds[0], None, False
        #: Gives a member's losses in some runs, and the sums of their pulls and of their choices.
        self.play: Callable[[int, int], tuple[Floats, Floats]] = self._simulated
        self.batch = 4
        if is_plain and isinstance(world, OneModel):
            self.compiled = compiled_policy(agent, world.models, question.rounds)
            is_simple = world.models.sees_rewards and type(world.models.noise) in (
                Bernoulli,
                Gaussian,
            )
            if is_simple and isinstance(agent, UCB) and agent.is_plain:
                self.play, self.batch = self._side_by_side, 400
            elif self.compiled is not None:
                self.play, self.batch = self._warming, 8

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

    def _side_by_side(self, at: int, runs: int) -> tuple[Floats, Floats]:
        table, loss, rng = self.question.table, self.question.terms.loss, self.question.rng
        means, names, noise = table.means[at], [*table.decision_names, None], table.noise
        sigma = np.broadcast_to(
            noise.sigma if isinstance(noise, Gaussian) else 0, table.means.shape
        )

        def draw(decisions: Ints) -> Any:
            if isinstance(noise, Gaussian):
                return rng.normal(means[decisions], sigma[at, decisions])
            return 1.0 * (rng.random(runs) < means[decisions])

        pulls, chosen = self.agent.side_by_side(draw, runs, self.question.rounds, rng)
        # A final choice takes longer than its run, so for the regret a sample of them is made.
        asked = runs if loss.is_final else runs // 16
        choices = np.array([*map(names.index, itertools.islice(chosen, asked))])
        costs, shares = loss.of(table.gaps)[at], np.bincount(choices, minlength=len(names)) / asked
        losses = np.append(costs, costs.max())[choices] if loss.is_final else pulls @ costs
        return losses, np.append(pulls.sum(axis=0), runs * shares)

    def _warming(self, at: int, runs: int) -> tuple[Floats, Floats]:
        """Let the agent itself play, until a trial run shows that the loop needs no wait."""
        try:
            with limited(Deadline(0.0)):
                self._part(at, 1, self.question.rng)
        except NotReady:  # Under a rule, even one that bars nothing, the loop is not used.
            self.cold = True
            return self._simulated(at, 1, lambda pulls, _: pulls >= 0)
        self.play, self.cold = self._compiled, False
        return self.play(at, runs)

    def _compiled(self, at: int, runs: int) -> tuple[Floats, Floats]:
        work = 30.0 * runs * self.question.rounds * self.question.table.means.size
        count = threads_for(work)
        parts = [*enumerate(self.question.rng.spawn(count))]
        found = in_threads(lambda it: self._part(at, (runs + it[0]) // count, it[1]), parts, work)
        losses, sums = np.concatenate([it[0] for it in found]), np.sum([it[1] for it in found], 0)
        if (left := np.isnan(losses)).any():  # The loop left these runs to the agent.
            losses[left], own = self._simulated(at, int(left.sum()))
            sums += own
        return losses, sums

    def _part(self, at: int, runs: int, rng: "np.random.Generator") -> tuple[Floats, Floats]:
        question, terms, world = self.question, self.question.terms, self.worlds[at]
        assert self.compiled is not None
        assert isinstance(world, OneModel)
        (loop, policy), weights = self.compiled, self.agent.estimator
        size, losses = len(world.gaps), np.full(runs, np.nan)
        sums, costs = np.zeros(2 * size + 1), terms.loss.of(question.table.gaps)[at]
        play = partial(loop.run, policy, weights.prior, weights.rate, world.model, question.rounds)
        for each in range(runs):
            if (run := play(rng, rng)) is None:
                continue
            choice = loop.recommendation(run, weights.prior)
            sums[:size] += np.bincount(run.regrets[2].astype(np.int64), minlength=size)
            sums[-1 if choice is None else size + choice] += 1
            final = costs.max() if choice is None else costs[choice]
            # The summed gaps of each round's distribution have the regret's mean and less variance.
            losses[each] = final if terms.loss.is_final else run.regrets[1].sum()
        return losses, sums

    def _simulated(self, at: int, runs: int, rule: Any = None) -> tuple[Floats, Floats]:
        question, terms = self.question, self.question.terms
        found = simulate(
            question.models,
            {"agent": self.player},
            question.rounds,
            runs,
            truth=self.truths[at],
            sigma=self.sigma,
            cohort=terms.cohort,
            allowed=rule or terms.allowed,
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
    chart, box, count = models.chart(scale), box_of(models), len(hard.parameters)
    others = chart.starts[:_POINTS] if box is None else grid(box[:, 0], box[:, 1], _POINTS)
    rows = np.linspace(0, count - 1, _FIRST_MEMBERS - len(others), dtype=int)
    points = np.vstack([hard.parameters[rows if box is None else rows[::2]], others])
    points = np.unique(points, axis=0)
    return Subfamily(chart.table(points), "", None, points)


def simulated_findings(player: Any, agent: Any, question: Question, deadline: Deadline) -> Findings:
    """Bound the worst risk from both sides, together with probability ``1 - delta``.

    The upper end fails only if the worst member's own bound does. The lower end fails if any
    member's does, so those share their half of ``delta``. All hold however the runs are dealt out.
    """
    as_count(question.rounds, "rounds, in a simulation,", high=MAX_ROUNDS)
    members = _members(question)
    runner, is_finite = _Runs(player, agent, question, members), question.models.is_finite
    count, half = len(runner.truths), (question.delta or 0.0) / 2
    floors, tops = np.array([runner.span(at) for at in range(count)]).T
    ranges = (tops - floors) * (1 + 1e-9)
    # A compiled run leaves out the agent's test of fit, which rarely changes what it plays.
    skipped = FALSE_ALARM * (runner.compiled is not None)
    lowers, uppers, done = floors.copy(), floors + ranges, np.zeros(count)
    risks, errors = np.full((2, count), np.nan)
    #: For each member that was run, the sums of: its losses, their squares, its pulls and choices.
    sums: dict[int, Floats] = {}
    counts: dict[int, Floats] = {}
    seconds, order = math.inf, np.argsort(-ranges, kind="stable")[:_FIRST_MEMBERS]
    for turn in itertools.count():
        is_closed = uppers.max() <= question.ratio * lowers.max() + question.tolerance
        if turn and (is_closed or deadline.passed or done.sum() >= _MOST_RUNS):
            break
        if turn < len(order):
            at = int(order[turn])
        elif done[np.nanargmax(risks)] < done.sum() / (6 if is_finite else 2):
            at = int(np.nanargmax(risks))
        else:
            # An infinite class's upper end does not rest on the runs, so rivals need no proof.
            hopes = np.fmin(uppers, risks + 3 * errors + np.nanmax(risks) / (done + 1))
            at = int((uppers if is_finite else hopes).argmax())
        runs = int(min(runner.batch + done[at] / 5, deadline.left / seconds / 8))
        start, runs = now(), max(runs, runner.batch // 4)
        try:
            with limited(deadline):
                losses, own = runner.play(at, runs)
        except NotReady:
            runner.cold = True
            break
        seconds, done[at] = (now() - start + 1e-6) / len(losses), done[at] + len(losses)
        sums[at] = sums.get(at, 0.0) + np.append([losses.sum(), losses @ losses], own)
        risks[at], square = sums[at][:2] / done[at]
        errors[at] = math.sqrt(max(square - risks[at] ** 2, 0.0) / (done[at] - 1 or math.nan))
        shares = ((losses - floors[at]) / (ranges[at] or 1.0)).clip(0.0, 1.0)
        counts[at] = counts.get(at, 0.0) + histogram(shares)
        ends = np.add(bounds(counts[at], half / count, half), [-skipped, skipped]).clip(0.0, 1.0)
        lowers[at], uppers[at] = floors[at] + ranges[at] * ends
    size, hardest = (
        len(question.models.decision_names),
        int(np.lexsort([np.nan_to_num(risks, nan=-np.inf), lowers])[-1]),
    )
    tables = np.full((count, size + len(question.terms.loss.choices or range(size)) + 1), np.nan)
    for at, own in sums.items():
        tables[at] = own[2:] / done[at]
    upper = float(uppers.max()) if is_finite else ceiling(question)
    found = members, hardest, risks, tables[:, :size], tables[:, size:], errors, question.rounds
    lower, cold = min(float(lowers.max()), upper), runner.cold or deadline.cold
    return Findings(lower, upper, is_finite, *found, {}, runs=int(done.sum()), cold=cold)
