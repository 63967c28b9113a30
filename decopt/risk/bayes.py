"""The search for a Bayes bound: a few hard members, on ever finer lattices."""

import math
from collections.abc import Iterator

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.program import End
from decopt.risk.bounds import BayesCertificate, Proof
from decopt.risk.lattice import MAX_ENTRIES, Moves, bayes_regret, finest
from decopt.risk.method import Method, Question
from decopt.risk.rivals import Rivals
from decopt.risk.setting import least_gaps

MAX_MEMBERS = 4
#: The most decisions x outcomes.
MAX_COLUMNS = 2000
#: The entries of the lattices on which families are compared, and then of the finer ones.
_TRIAL_ENTRIES = {2: 4000, 3: 30_000, 4: 150_000}
_FINER_ENTRIES = (100_000, 500_000, 2_500_000, MAX_ENTRIES)
#: The entries x rounds of one recursion with no clock: about two seconds.
DEFAULT_WORK = 2.5e9
#: What a round costs besides its entries, and the fewest rounds that a lattice is built for.
_OVERHEAD, _FEWEST_ROUNDS = 10_000, 1000
_CANDIDATES = 8
#: A family is refined until a finer lattice adds less than this share.
_CLOSE_ENOUGH = 1e-3


def bayes_bounds(
    rivals: Rivals,
    chances: Floats,
    deadline: Deadline,
    work: float = DEFAULT_WORK,
    to_beat: float = 0.0,
) -> Iterator[Proof]:
    """Yield bounds with their certificates, which mostly rise, until the time or the ideas end."""
    search = _Search(rivals, chances, deadline, work)
    leaders = []
    for leader in search.families():
        leaders.append((leader, math.inf))
        yield leader
    for entries in _FINER_ENTRIES:
        if entries * _FEWEST_ROUNDS > work:
            return
        # The smaller families go first. They are nearer to their limits, and so rule out more.
        for at, (last, gain) in enumerate(leaders):
            best = max(to_beat, *(found.lower for found, _ in leaders))
            members = last.certificate.members.tolist()
            hopeful = last.lower + gain > best and gain > _CLOSE_ENOUGH * best
            if hopeful and entries > _TRIAL_ENTRIES[len(members)] and not deadline.passed:
                found = search.solve(members, entries)
                leaders[at] = found, 1.5 * (found.lower - last.lower)
                yield found


class _Search:
    def __init__(self, rivals: Rivals, chances: Floats, deadline: Deadline, work: float) -> None:
        self.rivals, self.chances, self.deadline, self.work = rivals, chances, deadline, work
        self.gaps = least_gaps(rivals.table)

    def families(self) -> Iterator[Proof]:
        """Yield the best family found of each size. Each grows from the one before."""
        core = self.rivals.core
        best = self._best_of([list(pair) for pair in self.rivals.pairs[:_CANDIDATES]] or [core[:2]])
        yield best
        for size in range(3, min(len(self.gaps), MAX_MEMBERS) + 1):
            members = best.certificate.members.tolist()
            too_large = finest((size, *self.chances.shape[1:]), _FINER_ENTRIES[1]) < 4
            if too_large or self.deadline.passed:
                return
            families = self._enlarged(members, _CANDIDATES)
            best = self._best_of(families + [core[:size]] * (size <= len(core) < len(self.gaps)))
            if size < len(self.gaps):
                members = best.certificate.members.tolist()
                rests = [members[:at] + members[at + 1 :] for at in range(size - 1)]
                swaps = [family for rest in rests for family in self._enlarged(rest, 3)]
                best = self._best_of([s for s in swaps if {*s} != {*members}], best)
            yield best

    def solve(self, members: list[int], entries: int) -> Proof:
        """Bound the Bayes regret of a family, on the finest lattice of about this many entries."""
        chances, gaps = self.chances[members], self.gaps[members]
        columns = np.column_stack([gaps.T, chances.swapaxes(0, 1).reshape(gaps.shape[1], -1)])
        distinct = np.unique(columns, axis=0, return_index=True)[1]
        # The steps do not count on repeated decisions being dropped, as verify keeps them all.
        moves = Moves(chances[:, distinct], max(finest(chances.shape, entries), 2))
        # A coarse lattice gives the model away in the end, so more rounds would add nothing.
        most = int(min(256 * moves.steps, self.work / (entries + _OVERHEAD)))
        rounds = min(self.rivals.rounds, max(most, _FEWEST_ROUNDS))
        error = self.rivals.table.distributions.probability_error
        lower, weights, done = bayes_regret(moves, gaps[:, distinct], rounds, error, self.deadline)
        certificate = BayesCertificate(members=np.array(members), steps=moves.steps, rounds=done)
        return Proof(lower, weights, certificate)

    def _enlarged(self, members: list[int], count: int) -> list[list[int]]:
        scores = self.rivals.newcomers(members)
        order = np.argsort(-scores, kind="stable")[:count].tolist()
        return [[*members, new] for new in order if scores[new] >= 0]

    def _best_of(self, families: list[list[int]], *solved: Proof) -> Proof:
        found = [*solved]
        for members in families:
            if not (found and self.deadline.passed):
                found.append(self.solve(members, _TRIAL_ENTRIES[len(members)]))
        return max(found, key=lambda each: each.lower)


class Bayes(Method):
    """The Bayes regret of a few members."""

    name, side, words, share = "bayes", "lower", "the Bayes regret", 2.0

    def refusal(self, question: Question) -> str | None:
        if question.members.reference is not None:
            return "needs the divergences between all pairs of members"
        if (chances := question.chances) is None:
            return (
                "needs a list of the outcomes, as Bernoulli or categorical noise has, and this "
                f"class ({question.table.distributions.kind}) gives none"
            )
        if chances[0].size > MAX_COLUMNS:
            return f"has a limit of {MAX_COLUMNS:,} decisions x outcomes, not {chances[0].size:,}"
        return None

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        if not question.rivals.conflict:
            return
        assert question.chances is not None
        work = DEFAULT_WORK * (1 if deadline.left == math.inf else 8)
        rivals, to_beat = question.rivals, question.low.value
        for proof in bayes_bounds(rivals, question.chances, deadline, work, to_beat):
            yield question.proved(self.name, proof)
