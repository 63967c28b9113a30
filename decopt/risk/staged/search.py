"""The search for a staged bound: its members, its pairs and its references.

Every choice gives a valid bound, so the search cannot err. After each solve it keeps the members
and pairs that the certificate leans on, and adds those that the plays serve worst.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats, frozen
from decopt.core.deadline import Deadline
from decopt.core.experiment import Terms
from decopt.core.program import End
from decopt.risk.bounds import Proof, StagedCertificate
from decopt.risk.method import Method, Question
from decopt.risk.rivals import Rivals
from decopt.risk.staged import program
from decopt.risk.staged.nodes import Graph, Nodes, Pair

#: The most pairs x decisions x stages in one program, and so the most decisions.
MAX_CELLS = 3 * 10**6
MAX_DECISIONS = 20_000
#: The most members x members x decisions under a given prior.
_MOST_DIVERGENCES = 5 * 10**6
#: The cells x steps after which a search with no clock adds no more members: half a second.
DEFAULT_WORK = 10**8

#: The family's size in each solve. The search skips ahead when a solve gains too little.
_SIZES = (8, 8, 8, 20, 20, 20, 40, 40, 40, 40, 96, 96, 96, 256, 256)
_SMALL_GAIN = 1.004
_NEIGHBOURS = 5
#: The first stage holds about this much information.
_FIRST_INFORMATION = 0.01
#: A member or a pair with less than this share of the mean weight is dropped.
_IDLE, _SLIGHT = 0.02, 0.25


class _Effort(NamedTuple):
    """How fast the stages grow, and the most stages and steps."""

    growth: float
    stages: int
    steps: int


_COARSE, _LONG, _FINE = _Effort(1.25, 40, 500), _Effort(1.25, 120, 1500), _Effort(1.06, 240, 2400)


class _Solve(NamedTuple):
    family: Nodes
    graph: Graph
    problem: program.Problem
    solved: program.Solved


def staged_bound(rivals: Rivals, deadline: Deadline, work: float = DEFAULT_WORK) -> Proof:
    """Return the best bound found for a class whose members conflict."""
    search = _Growth(rivals)
    if rivals.prior is not None:
        return search.proof(search.weighted(rivals.prior, deadline, work))
    best = latest = search.first(2, deadline)
    growing, stalled, gained_at = deadline.share(0.75), 0, _SIZES[0]
    if len(best.family.members) < search.most_members and not growing.passed:
        latest = search.first(_SIZES[0], growing)
        best = max(best, latest, key=_value)
    for size in _SIZES[1:]:
        if growing.passed or search.work > work or size > 6 * gained_at:
            break
        if (size := min(size, search.most_members)) != stalled:
            latest = search.revised(latest, size, growing)
            if latest.solved.lower > best.solved.lower * _SMALL_GAIN:
                gained_at = size
            elif len(latest.family.members) == len(rivals.table.means) or size <= gained_at:
                stalled = size
            best = max(best, latest, key=_value)
    if not deadline.passed:
        best = search.lengthened(best, deadline.share(0.5))
        rounds = search.at_most(2 * min(_busy_rounds(best), best.problem.lengths.sum()))
        best = max(best, search.pruned(best, rounds, deadline, _FINE, 2 * work), key=_value)
    return search.proof(best)


def _value(trial: _Solve) -> float:
    return trial.solved.lower


class _Growth:
    def __init__(self, rivals: Rivals) -> None:
        self.rivals, self.table, self.work = rivals, rivals.table, 0
        count, decisions = rivals.widened(rivals.losses).shape
        self._tried = np.zeros(count, dtype=bool)
        #: A member takes one pair at least, and a pair that needs a bridge takes three.
        self._most_pairs = MAX_CELLS // (decisions * _COARSE.stages)
        self.most_members = max(min(count, self._most_pairs), 2)

    def first(self, size: int, deadline: Deadline) -> _Solve:
        """Solve on a family grown from the hardest pair."""
        pairs = self.rivals.pairs
        members = [*pairs[0]] if pairs else self.rivals.core[: self.most_members]
        while len(members) < min(size, self.most_members) and not deadline.passed:
            members.append(int(self.rivals.newcomers(members).argmax()))
        family = Nodes(self.rivals, members)
        pairs = _neighbours(family, range(len(members)))
        rounds = self.at_most(64 * self.rivals.patience())
        return self._solve(family, np.ones(len(members)), pairs, rounds, deadline)

    def weighted(self, prior: Floats, deadline: Deadline, work: float) -> _Solve:
        """Solve for a given prior, on as many of its heaviest members as fit."""
        fitting = math.isqrt(_MOST_DIVERGENCES // self.table.means.shape[1])
        size = min(np.count_nonzero(prior), self._most_pairs // 3, fitting)
        # Steps of the golden ratio spread the members of equal weight over the class.
        order = np.lexsort([np.arange(len(prior)) * 0.6180339887 % 1, -prior])
        family = Nodes(self.rivals, order[: max(size, 2)].tolist())
        weights, pairs = prior[family.members], _neighbours(family, range(len(family.members)))
        rounds = self.at_most(64 * self.rivals.patience())
        best = self._solve(family, weights, pairs, rounds, deadline.share(0.4))
        while not deadline.passed:
            rounds, last = self.at_most(16 * rounds), best
            again = self._solve(family, weights, pairs, rounds, deadline, _LONG, work)
            best = max(best, again, key=_value)
            if rounds == self.rivals.rounds or best is last:
                break
        return best

    def proof(self, trial: _Solve) -> Proof:
        """State a solve's certificate. Members outside its family count as having no risk."""
        graph, solved, members = trial.graph, trial.solved, trial.family.members
        prior, lengths = self.rivals.prior, trial.problem.lengths
        share = 1.0 if prior is None else float(prior[members].sum())
        certificate = StagedCertificate(
            members=np.array(members),
            blend=graph.blend,
            patchworks=graph.patchworks,
            lengths=lengths[: len(lengths) - self.rivals.terms.loss.is_final].astype(np.int64),
            pairs=graph.pairs,
            coupled=graph.coupled,
            multipliers=solved.multipliers * share,
            tests=frozen(solved.tests),
        )
        return Proof(solved.lower * share, solved.prior[: len(members)], certificate)

    def revised(self, last: _Solve, size: int, deadline: Deadline) -> _Solve:
        """Solve again on at most ``size`` members, with idle ones replaced."""
        members, weights, pairs = _busy(last)
        kept = len(members)
        if size == len(self.table.means):
            members += sorted({*range(size)} - {*members})
        elif kept < size:
            members += self._newcomers(last, members, size - kept)
        for member in members if self.rivals.divergences.are_kept else ():
            self.rivals.divergences.kl(member)  # For large MDPs this is the slow part.
            if deadline.passed:
                return last
        family = Nodes(self.rivals, members)
        at = {member: place for place, member in enumerate(members)}
        broken = [(at[s], at[t]) for s, t in _broken(last, self.rivals) if s in at and t in at]
        fresh = [place for member, place in at.items() if member not in last.family.members]
        pairs += broken[: 3 * len(members)] + _neighbours(family, fresh)
        weights = np.append(weights, np.full(len(members) - kept, weights.mean() / 2))
        return self._solve(family, weights, pairs, self.at_most(4 * _busy_rounds(last)), deadline)

    def lengthened(self, last: _Solve, deadline: Deadline) -> _Solve:
        """Solve for ever more rounds while that proves more, as a long run may converge badly."""
        while (rounds := self.at_most(16 * _busy_rounds(last))) > 2 * last.problem.lengths.sum():
            longer = self.pruned(last, rounds, deadline, _LONG, DEFAULT_WORK)
            if deadline.passed or _value(longer) <= _value(last):
                return max(last, longer, key=_value)
            last = longer
        return last

    def pruned(
        self, last: _Solve, rounds: int, deadline: Deadline, effort: _Effort, work: float
    ) -> _Solve:
        """Solve again with no idle member or pair. More count as idle if work is short."""
        is_large = last.problem.costs.size * 3 * len(last.problem.lengths) * effort.steps > work
        members, weights, pairs = _busy(last, _SLIGHT if is_large else _IDLE)
        family = Nodes(self.rivals, members)
        return self._solve(family, weights, pairs, rounds, deadline, effort, work)

    def at_most(self, rounds: float) -> int:
        """Shorten the run to about this. Fewer rounds bound the regret, but no final choice."""
        terms, whole = self.rivals.terms, self.rivals.rounds
        return whole if terms.loss.is_final else min(max(math.ceil(rounds), terms.cohort), whole)

    def _solve(
        self,
        family: Nodes,
        weights: Floats,
        pairs: list[Pair],
        rounds: int,
        deadline: Deadline,
        effort: _Effort = _COARSE,
        work: float = math.inf,
    ) -> _Solve:
        # Pairs are in order of promise, and a large family has room for fewer.
        room = max(
            min(self._most_pairs - len(weights), 12 * len(weights), 600 + 3 * len(weights)), 0
        )
        graph = family.graph(weights / weights.sum(), list(dict.fromkeys(pairs))[:room])
        rate = float(np.median(graph.costs.mean(axis=1)))
        first = int(np.clip(_FIRST_INFORMATION / (rate + 1e-300), 1, max(rounds // 8, 1)))
        stages = max(min(effort.stages, MAX_CELLS // graph.costs.size), 4)
        cohort, growth = self.rivals.terms.cohort, effort.growth
        growth **= 1 + 2 * self.rivals.terms.loss.is_final  # Its early stages matter little.
        cohorts = program.stage_lengths(-(-first // cohort), -(-rounds // cohort), growth, stages)
        lengths = np.diff(np.minimum(np.cumsum(cohorts) * cohort, rounds), prepend=0.0)
        problem = family.problem(graph, lengths)
        cells = problem.costs.size * len(lengths)
        steps = int(max(min(effort.steps, work / cells), _COARSE.steps))
        self.work += cells * steps
        return _Solve(family, graph, problem, program.solve(problem, steps, deadline))

    def _newcomers(self, last: _Solve, kept: list[int], count: int) -> list[int]:
        """Take by turns the members that the plays serve worst, and the family's hardest rivals."""
        scores = np.column_stack([self._neglect(last), self.rivals.newcomers(kept)])
        scores[self._tried] *= 0.9
        tops = np.argsort(-scores, axis=0, kind="stable")[: count + len(last.family.members)]
        fresh = [m for m in dict.fromkeys(tops.ravel().tolist()) if m not in last.family.members]
        self._tried[fresh[:count]] = True
        return fresh[:count]

    def _neglect(self, last: _Solve) -> Floats:
        """Estimate each member's regret, were it to play as near to the family as it must."""
        widened, lengths = self.rivals.widened, last.problem.lengths
        gaps = widened(self.rivals.losses)
        spans = gaps.max(axis=1, keepdims=True) + 1e-300
        weights = last.solved.prior[: len(last.family.members)]
        stages = np.flatnonzero(last.problem.stakes)[:: -(-len(gaps) * len(lengths) // MAX_CELLS)]
        regrets = np.zeros((len(gaps), len(stages)))
        for node in np.argsort(-weights)[:12].tolist():
            member, plays = last.family.members[node], last.solved.plays[node]
            spent = np.cumsum(plays * lengths, axis=1)[:, stages]
            information = 2 * widened(self.rivals.divergences.hellinger(member)) @ spent
            # Two coins that are this far apart have angles that differ by sqrt(information / 2).
            angles = np.arcsin(np.sqrt(np.minimum(gaps @ plays[:, stages] / spans, 1.0)))
            shares = np.square(np.sin(angles) * np.exp(-np.sqrt(information / 2)))
            np.maximum(regrets, shares * spans, out=regrets)
        return regrets @ last.problem.stakes[stages]


def _neighbours(family: Nodes, members: range | list[int]) -> list[Pair]:
    """Pair members with their nearest rivals, both ways, the nearest first."""
    nearest = {member: family.nearest(member, _NEIGHBOURS) for member in members}
    ranked = sorted((rank, m, rival) for m in nearest for rank, rival in enumerate(nearest[m]))
    return [pair for _, member, rival in ranked for pair in ((member, rival), (rival, member))]


def _busy(trial: _Solve, idle: float = _IDLE) -> tuple[list[int], Floats, list[Pair]]:
    """Return the members that a certificate leans on, weights for their centre, and its pairs."""
    count, origins = len(trial.family.members), trial.graph.origins
    prior, pull = trial.solved.prior[:count], trial.solved.multipliers.sum(axis=1)
    kept = np.flatnonzero(prior >= min(idle / count, np.sort(prior)[-2]))
    at = {int(old): new for new, old in enumerate(kept)}
    central = origins[:, 0] < 0
    weights = np.bincount(origins[central, 1], pull[central], count)[kept]
    order = np.argsort(-pull, kind="stable")
    pairs = origins[order[pull[order] >= idle * pull.mean()]].tolist()
    return (
        [trial.family.members[old] for old in at],
        weights / weights.sum() + prior[kept],
        [(at[source], at[target]) for source, target in pairs if source in at and target in at],
    )


def _busy_rounds(trial: _Solve) -> int:
    """Return the rounds in which the plays have nearly all their regret."""
    problem, plays, prior = trial.problem, trial.solved.plays, trial.solved.prior
    regret = np.cumsum(np.einsum("m,ma,mak->k", prior, problem.gaps, plays) * problem.stakes)
    return int(problem.lengths[: np.searchsorted(regret, 0.995 * regret[-1]) + 1].sum())


def _broken(trial: _Solve, rivals: Rivals) -> list[Pair]:
    """List the pairs of the class's members whose constraints the plays break, worst first."""
    family, lengths = trial.family, trial.problem.lengths
    count = len(family.members)
    plays, prior = trial.solved.plays[:count], trial.solved.prior[:count]
    logs, harm = np.log(plays), np.zeros((count, count))
    for source in range(count):
        apart = (plays[source] * logs[source]).sum(axis=0) - np.einsum(
            "ak,mak->mk", plays[source], logs
        )
        costs = np.minimum(rivals.widened(family.kl[source]), 4.0)
        allowed = costs @ np.cumsum(plays[source] * lengths, axis=1)
        shares = np.exp(-allowed) - np.exp(-np.maximum(apart, allowed))
        harm[source] = shares @ trial.problem.stakes * np.sqrt(prior * prior[source])
    order = np.argsort(-harm, axis=None, kind="stable")[: np.count_nonzero(harm > 1e-9)]
    return [(family.members[at // count], family.members[at % count]) for at in order.tolist()]


class Staged(Method):
    """A change of measure in each stage of the run, among many pairs of models."""

    name, side, words, share = "staged", "lower", "a staged change of measure", 4.0
    takes_final = takes_prior = True

    def refusal(self, question: Question) -> str | None:
        if question.members.reference is not None:
            return "needs the divergences between all pairs of members"
        if (decisions := question.rivals.widened(question.rivals.losses[:1]).size) > MAX_DECISIONS:
            return f"has a limit of {MAX_DECISIONS:,} decisions, not {decisions:,}"
        return None

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        if not question.rivals.conflict or len(question.table.means) < 2:
            return
        work = DEFAULT_WORK * (1 if deadline.left == math.inf else 200)
        proof = staged_bound(question.rivals, deadline, work)
        terms = Terms(question.terms.loss, question.terms.cohort)
        yield question.proved(self.name, proof, terms=terms)
