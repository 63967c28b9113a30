"""The search for a Bayes bound: a few hard members, on ever finer lattices."""

import math
from collections.abc import Iterator

import numpy as np

from decopt.classes.base import Chart
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.program import End
from decopt.risk.bounds import BayesCertificate, Proof
from decopt.risk.finer import ABSOLUTE_ERROR, RELATIVE_ERROR, finer, has_finer
from decopt.risk.lattice import MAX_ENTRIES, Moves, finest, lattice_risk
from decopt.risk.method import Method, Question
from decopt.risk.rivals import Rivals
from decopt.risk.setting import finite_outcomes
from decopt.risk.subfamily import climbed

MAX_MEMBERS = 4
#: The most decisions x outcomes.
MAX_COLUMNS = 2000
MAX_FINAL_ROUNDS = 100_000
#: The entries of the lattices on which families are compared, and then of the finer ones.
_TRIAL_ENTRIES = {2: 12_000, 3: 30_000, 4: 150_000}
_FINER_ENTRIES = (100_000, 500_000, 2_500_000, MAX_ENTRIES)
#: The entries x rounds of all the recursions of a search with no clock: about a second.
DEFAULT_WORK = 1e9
#: The bins of a continuous outcome.
_FEWEST_BINS, _MOST_BINS = 6, 48
#: What a round costs besides its entries, and the fewest rounds that a lattice is built for.
_OVERHEAD, _FEWEST_ROUNDS = 10_000, 1000
#: Building a lattice costs as much as this many rounds on it.
_BUILDING = 100
#: The work of listing a few members of an infinite class, and of setting up one outcome's moves.
_TABULATING, _COLUMN = 3e6, 1e5
#: With no clock, an infinite class's members are moved only if they prove this share of the best.
_WITHIN_REACH = 0.7
_CANDIDATES = 8
#: Families are compared while one takes at most this share of the work that is left.
_TRIAL_SHARE = 0.04
#: A family is refined until a finer lattice adds less than this share.
_CLOSE_ENOUGH = 1e-3


def _refined(search: "_Search", to_beat: float) -> Iterator[Proof]:
    """Yield bounds with their certificates, which mostly rise, until the time or the ideas end."""
    leaders = []
    for leader in search.families():
        # A finer lattice adds little to a pair, and seldom doubles a bound on more.
        is_pair = len(leader.certificate.members) == 2 and search.rivals.rounds <= _FEWEST_ROUNDS
        leaders.append((leader, leader.lower * (0.25 if is_pair else 1.5) or math.inf))
        yield leader
    for entries in _FINER_ENTRIES:
        # The smaller families go first. They are nearer to their limits, and so rule out more.
        for at, (last, gain) in enumerate(leaders):
            best = max(to_beat, *(found.lower for found, _ in leaders))
            members = last.certificate.members.tolist()
            hopeful = last.lower + gain > best and gain > _CLOSE_ENOUGH * best
            if hopeful and entries > search.trial(members) and search.affords(entries):
                found = search.solve(members, entries)
                leaders[at] = found, 1.5 * (found.lower - last.lower) if found.lower else math.inf
                yield found


class _Search:
    """Lattices on some members of a table, and the ``work`` that is left for them."""

    def __init__(self, rivals: Rivals, deadline: Deadline, work: float) -> None:
        self.rivals, self.deadline, self.work = rivals, deadline, work
        #: With none, the outcomes are those of a finer experiment.
        self.chances = finite_outcomes(rivals.table)
        self.final = rivals.terms.loss.is_final

    def trial(self, members: list[int]) -> int:
        """Return the entries of the lattice on which a family is first tried."""
        return _TRIAL_ENTRIES[len(members)] * (1 if self.chances is not None else 3)

    def affords(self, entries: int, share: float = 1.0) -> bool:
        """Tell whether there is time for a lattice, within this share of the work that is left."""
        rounds = self.rivals.rounds if self.final else min(self.rivals.rounds, _FEWEST_ROUNDS)
        return not self.deadline.passed and _cost(entries, rounds) <= share * self.work

    def families(self) -> Iterator[Proof]:
        """Yield the best family found of each size. Each grows from the one before."""
        core, count, prior = self.rivals.core, len(self.rivals.losses), self.rivals.prior
        if prior is not None:
            size = min(max(np.count_nonzero(prior), 2), MAX_MEMBERS)
            yield self._best_of([np.argsort(-prior, kind="stable")[:size].tolist()])
            return
        best = self._best_of([list(pair) for pair in self.rivals.pairs[:_CANDIDATES]] or [core[:2]])
        yield best
        for size in range(3, min(count, MAX_MEMBERS) + 1):
            members = best.certificate.members.tolist()
            outcomes = size * _FEWEST_BINS if self.chances is None else self.chances.shape[2]
            shape = size, self.rivals.table.means.shape[1], outcomes
            if finest(shape, _FINER_ENTRIES[1]) < 4 or not self.affords(_TRIAL_ENTRIES[size], 0.25):
                return
            best = self._best_of(
                [core[:size]] * (size <= len(core) < count) + self._enlarged(members, _CANDIDATES)
            )
            if size < count:
                members = best.certificate.members.tolist()
                rests = [members[:at] + members[at + 1 :] for at in range(size - 1)]
                swaps = [family for rest in rests for family in self._enlarged(rest, 3)]
                best = self._best_of([s for s in swaps if {*s} != {*members}], best)
            yield best

    def solve(self, members: list[int], entries: int) -> Proof:
        """Bound the Bayes risk of a family, on the finest lattice of about this many entries."""
        table, losses, edges = self.rivals.table, self.rivals.losses[members], None
        if self.chances is None:
            room = (entries / table.means.shape[1]) ** (1 / len(members))
            bins = int(np.clip(room / 5, _FEWEST_BINS, _MOST_BINS))
            (chances, edges), error = finer(table, members, bins), RELATIVE_ERROR
        else:
            chances, error = self.chances[members], table.distributions.probability_error
        columns = chances.swapaxes(0, 1).reshape(chances.shape[1], -1)
        columns = columns if self.final else np.column_stack([losses.T, columns])
        distinct = np.unique(columns, axis=0, return_index=True)[1]
        # The steps do not count on repeated decisions being dropped, as verify keeps them all.
        moves = Moves(chances[:, distinct], max(finest(chances.shape, entries), 2))
        rounds, prior = self.rivals.rounds, self.rivals.prior
        if not self.final:
            # A coarse lattice gives the model away in the end, so more rounds would add nothing.
            most = int(min(256 * moves.steps, self.work / 4 / (entries + _OVERHEAD)))
            losses, rounds = losses[:, distinct], min(rounds, max(most, _FEWEST_ROUNDS))
        prior = None if prior is None else prior[members]
        lower, weights, done = lattice_risk(
            moves, losses, rounds, error, self.deadline, final=self.final, prior=prior
        )
        self.work -= _cost(moves.shares.size, done) + _COLUMN * moves.chances[0].size
        if edges is not None:
            lower = max(lower - ABSOLUTE_ERROR * done * float(losses.max()), 0.0)
        certificate = BayesCertificate(
            members=np.array(members), steps=moves.steps, rounds=done, edges=edges
        )
        return Proof(lower, weights, certificate)

    def on(self, table: FiniteClass, deadline: Deadline, work: float) -> "_Search":
        """Start a search on other members of the same class."""
        rivals = Rivals(table, self.rivals.rounds, deadline, self.rivals.terms)
        return _Search(rivals, deadline, work)

    def moved(self, chart: Chart, points: Floats, share: float) -> Floats:
        """Move a family to where it proves the most, with a share of what is left."""
        deadline, members = self.deadline.share(share), [*range(len(points))]
        floor = self.work * (1 - share) + _cost(self.trial(members), 0)

        def value(points: Floats) -> float:
            search = self.on(chart.table(points), self.deadline, self.work)
            if search.chances is None and not has_finer(search.rivals.table):
                return 0.0
            lower = search.solve(members, self.trial(members)).lower
            self.work = search.work - _TABULATING
            return lower

        return climbed(chart, points, value, lambda: self.work > floor and not deadline.passed)

    def _enlarged(self, members: list[int], count: int) -> list[list[int]]:
        scores = self.rivals.newcomers(members)
        order = np.argsort(-scores, kind="stable")[:count].tolist()
        return [[*members, new] for new in order if scores[new] >= 0]

    def _best_of(self, families: list[list[int]], *solved: Proof) -> Proof:
        found = [*solved]
        for members in families:
            if not found or self.affords(self.trial(members), _TRIAL_SHARE):
                found.append(self.solve(members, self.trial(members)))
        return max(found, key=lambda each: each.lower)


def _cost(entries: int, rounds: int) -> float:
    """Count the work of building a lattice, and of so many rounds on it."""
    return (entries + _OVERHEAD) * (rounds + _BUILDING)


class Bayes(Method):
    """The Bayes risk of a few members."""

    name, side, words, share = "bayes", "lower", "the Bayes risk of a few models", 2.0
    takes_final = takes_prior = True

    def refusal(self, question: Question) -> str | None:
        if question.members.reference is not None:
            return "needs the divergences between all pairs of members"
        if (chances := question.chances) is None and not has_finer(question.table):
            return (
                "needs a list of the outcomes, or else exponential ones, Poisson ones with means "
                "up to 10,000, or Gaussian ones whose sigma is the same under every model"
            )
        columns = question.table.means.shape[1] * 16 if chances is None else chances[0].size
        if columns > MAX_COLUMNS:
            return f"has a limit of {MAX_COLUMNS:,} decisions x outcomes, not {columns:,}"
        if question.terms.loss.is_final and question.rounds > MAX_FINAL_ROUNDS:
            return f"has a limit of {MAX_FINAL_ROUNDS:,} rounds before a final choice"
        return None

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        if not question.rivals.conflict or len(question.table.means) < 2:
            return
        work = DEFAULT_WORK * (1 if deadline.left == math.inf else 100)
        to_beat, is_short = question.low.value, deadline.left == math.inf
        if to_beat and question.rivals.patience() * _FINER_ENTRIES[0] > work:
            return  # No lattice that fits would follow the run for long enough.
        search, members = _Search(question.rivals, deadline, work), question.members
        if (chart := members.chart) is not None and members.parameters is not None:
            rough, parts = _Search(question.rivals, deadline.share(0.7), 0.7 * work), []
            for proof in rough.families():
                yield question.proved(self.name, proof)
                if is_short and proof.lower < _WITHIN_REACH * to_beat:
                    return
                parts.append(rough.moved(chart, members.parameters[proof.certificate.members], 0.4))
            if len(points := np.unique(np.vstack(parts), axis=0)) < 2:
                return
            members = members._replace(table=chart.table(points), parameters=points)
            search = search.on(members.table, deadline, 0.3 * work + rough.work)
            if search.chances is None and not has_finer(members.table):
                return
        for proof in _refined(search, question.low.value):
            yield question.proved(self.name, proof, members=members)
