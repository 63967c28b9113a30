"""The exact audit: one forward pass over the states that a design reaches serves every model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.mdp.policy_table import PolicyTable
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.deadline import Deadline, now
from decopt.core.experiment import permitted
from decopt.numerics.jit import ready
from decopt.online.agents.tally import FromCurrent, TallyAgent, barred_error
from decopt.risk.audit.findings import Findings, ceiling, grid
from decopt.risk.covering import Covering
from decopt.risk.method import Question
from decopt.risk.setting import finite_outcomes, rounded_losses
from decopt.risk.subfamily import Subfamily
from decopt.risk.tally import kernels
from decopt.risk.tally.counts import Counts, Endings
from decopt.risk.tally.design import TabledDesign

#: The most states at which a design's functions are called, and the most counts in one layer.
MAX_STATES, _MAX_COUNTS = 10**6, 6 * 10**7
#: The most counts in the table that is kept for ``verify``, and in a product that numpy takes.
_MOST_KEPT, _NUMPY_SIZE = 3 * 10**7, 10**6
#: About the points of a box that are evaluated first, and how many of those are climbed from.
_POINTS, _CLIMBERS = 1100, 16
#: Covers the flows that underflow.
_TINY = 1e-200


class NotExact(Exception):
    """Says why a design must be simulated."""


class _Layer(NamedTuple):
    """Some states' (decisions, outcomes) counts, current decisions, and flows as in ``Endings``."""

    counts: Ints
    current: Ints
    flows: Floats


class _Pass:
    """Follows a design through every outcome that some member can show."""

    def __init__(
        self, agent: TallyAgent, question: Question, possible: Mask, deadline: Deadline
    ) -> None:
        self.agent, self.terms, self.possible = agent, question.terms, possible
        self.deadline, self.rounds, self.size = deadline, question.rounds, len(possible)
        self.options = len(self.terms.loss.choices or agent.decision_names)
        self.states = self.calls = self.cohorts = 0
        is_tabled = isinstance(agent, TabledDesign) and agent.is_final and self.terms.loss.is_final
        if isinstance(agent, TabledDesign) and is_tabled and agent.depth < (agent.rounds or 0):
            self.rounds = min(self.rounds, agent.depth)  # Later outcomes do not sway its choice.
        self.remembers = isinstance(agent.play, FromCurrent)
        self._entries: list[tuple[Ints, Ints, Ints, Floats]] = []
        self.endings = self._follow()

    def witness(self) -> dict[str, Any]:
        """Return the design as a table, with a row for each state and move, unless it is huge."""
        if self.states * self.possible.size > _MOST_KEPT:
            return {}
        counts, current, moves, chances = map(np.concatenate, zip(*self._entries, strict=True))
        table = {
            "counts": counts,
            "moves": moves,
            "chances": chances,
            "possible": self.possible * 1,
        }
        return {"design": table | {"current": current if self.remembers else None}}

    def expected(self, chances: Floats) -> tuple[Floats, Floats]:
        """Do as ``Endings.expected``, with numpy if the work is small or its kernels are cold."""
        counts, flows, picks = self._ends
        is_small = len(flows) * len(chances) < _NUMPY_SIZE // 10
        if not is_small and ready(kernels.fill_chances, kernels.add_endings):
            return self.endings.expected(chances)
        logs = np.log(chances, out=np.full(chances.shape, -1e9), where=chances > 0)
        sums = np.zeros((len(chances), self.size + self.options + 1))
        step = max(_NUMPY_SIZE // len(chances), 1)
        for part in (slice(at, at + step) for at in range(0, len(flows), step)):
            own = counts[part].astype(float)
            joint = np.exp(np.tensordot(logs, own, ((1, 2), (1, 2))) + _log_ways(own).sum(axis=1))
            marks = picks[part, None] == np.arange(self.options + 1)
            sums += joint @ (np.column_stack([own.sum(axis=2), marks]) * flows[part, None])
        return sums[:, : self.size], sums[:, self.size :]

    def _follow(self) -> Endings:
        """Return where the runs end."""
        start = np.zeros((1, *self.possible.shape), np.min_scalar_type(self.rounds))
        layer, played, ends = _Layer(start, np.zeros(1, np.int64), np.ones(1)), 0, []
        patience = self.deadline.share(0.25)
        while len(layer.flows):
            began, step = now(), min(self.terms.cohort, self.rounds - played)
            moves = self._moves(layer, step > 0)
            if self.states * self.possible.size <= _MOST_KEPT:
                rows, picks = np.nonzero(moves)
                entries = layer.counts[rows], layer.current[rows], picks, moves[rows, picks]
                self._entries.append(entries)
            rows, picks = np.nonzero(moves[:, self.size :])
            flows = layer.flows[rows] * moves[rows, self.size + picks]
            ends.append((layer.counts[rows], flows, picks))
            layer, played = self._following(layer, moves[:, : self.size], step), played + step
            self.states, self.cohorts = self.states + len(moves), self.cohorts + 1
            needed = (now() - began) * (self.rounds - played) / self.terms.cohort
            if len(layer.flows) >= len(moves) and patience.passed and needed > self.deadline.left:
                raise NotExact("its states are too many for time_limit")
        counts, flows, picks = map(np.concatenate, zip(*ends, strict=True))
        self._ends, pulls = (counts, flows, picks), counts.sum(axis=2, dtype=np.int64)
        order, table = np.lexsort(pulls.T), self._table(int(pulls.max()))
        ranks = table.ranks(counts[order].astype(np.int64))
        return Endings(table, pulls[order], ranks, flows[order], picks[order], self.options)

    def _table(self, pulls: int) -> Counts:
        if Counts.longest(self.possible, pulls, 1) < pulls:
            raise NotExact("one decision has too many tallies")
        return Counts(self.possible, max(pulls, 1))

    def _moves(self, layer: _Layer, goes_on: bool) -> Floats:
        """Return each state's chance of each decision, of each choice, and of ending with none."""
        agent, size, counts = self.agent, self.size, layer.counts.astype(np.int64)
        pulls, totals = counts.sum(axis=2), counts @ np.arange(counts.shape[2], dtype=float)
        marks = np.full(pulls.shape, goes_on)
        for rule in {self.terms.allowed, agent.allowed} if goes_on else ():
            marks &= True if rule is None else permitted(rule, pulls, totals)
        if isinstance(agent, TabledDesign):
            moves = agent.moves_under(counts, marks, self.terms.loss.choices)
        else:
            moves = self._asked(pulls, totals, layer.current, np.asarray(marks.any(axis=1)))
        if len(barred := np.argwhere((moves[:, :size] > 0) & ~marks)):
            row, decision = barred[0].tolist()
            raise barred_error(agent.decision_names[decision], pulls[row], totals[row])
        return moves

    def _asked(self, pulls: Ints, totals: Floats, current: Ints, is_open: Mask) -> Floats:
        # With over two outcomes, many tallies have the same totals.
        firsts, places = _distinct(np.column_stack([pulls, totals.astype(np.int64), current]))
        self.calls += len(firsts)
        if self.calls > MAX_STATES:
            raise NotExact(f"it reaches over {MAX_STATES:,} states")
        moves = np.zeros((len(firsts), self.size + self.options + 1))
        for at, row in enumerate(firsts.tolist()):
            if self.deadline.passed:
                raise NotExact("its states are too many for time_limit")
            state = pulls[row], totals[row]
            p = self.agent.distribution(*state, int(current[row])) if is_open[row] else None
            if p is not None:
                moves[at, : self.size] = p
            else:
                choice = self.agent.choice(*state, self.terms.loss.choices)
                moves[at, -1 if choice is None else self.size + choice] = 1.0
        return moves[places]

    def _following(self, layer: _Layer, plays: Floats, step: int) -> _Layer:
        """Play a cohort from each state, and merge the states that meet."""
        if not plays.any():
            return _Layer(layer.counts[:0], layer.current[:0], layer.flows[:0])
        cohorts, parts = self._table(step), []
        if (plays > 0).sum(axis=0) @ cohorts.sizes[:, step] * self.possible.size > _MAX_COUNTS:
            raise NotExact("its states are too many for memory")
        remembers = self.remembers
        for decision, chances in enumerate(plays.T):
            rows = np.flatnonzero(chances)
            shown = cohorts.tallies(decision, step, np.arange(cohorts.sizes[decision, step]))
            before = layer.counts[rows, decision, None].astype(np.int64)
            shares = np.exp(_log_ways(before) + _log_ways(shown) - _log_ways(before + shown))
            counts = layer.counts[rows].repeat(len(shown), axis=0)
            counts[:, decision] = (before + shown).reshape(-1, shown.shape[1])
            flows = (layer.flows[rows] * chances[rows])[:, None] * shares
            parts.append((counts, np.full(len(counts), decision * remembers), flows.ravel()))
        counts, current, flows = map(np.concatenate, zip(*parts, strict=True))
        keys = counts.reshape(len(counts), -1)
        firsts, places = _distinct(np.column_stack([keys, current]) if remembers else keys)
        return _Layer(counts[firsts], current[firsts], np.bincount(places, flows).astype(float))


def _log_ways(tallies: Any) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(tallies.sum(axis=-1) + 1) - gammaln(tallies + 1).sum(axis=-1))


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """Return one place of each distinct row, and which of those each row equals."""
    order = np.lexsort(rows.astype(np.min_scalar_type(rows.max())).T)
    is_new = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
    return order[is_new], places


def exact_findings(agent: TallyAgent, question: Question) -> Findings:
    """Audit a design, or raise ``NotExact``."""
    if agent.played:
        raise NotExact("it has played already")
    models, loss = question.models, question.terms.loss
    covering = None if models.is_finite else Covering.of(models)
    table = models.finite() if models.is_finite else covering and covering.box.extent().table
    if not table or table.contexts or (listed := finite_outcomes(table)) is None:
        raise NotExact("the class does not list its outcomes, or has too many parameters")
    if isinstance(table, PolicyTable) and not isinstance(agent, TabledDesign):
        raise NotExact("the outcomes are episodes")
    is_box = covering is not None and not models.extent().mixes
    possible = np.asarray((listed > 0).any(axis=0) | is_box)
    walk = _Pass(agent, question, possible, question.deadline.share(0.9))
    endings, final, witness = walk.endings, loss.is_final, walk.witness()
    # A share's logs are of the size of a decision's pulls, and the cohorts' errors add up.
    error = endings.counts.error(walk.cohorts) + 8 * walk.states * walk.options * EPS
    error += 20 * possible.size * (endings.counts.rounds * possible.size + 750) * EPS
    error += walk.rounds * (1e-13 if covering else 4 * table.distributions.probability_error)

    def figures(members: Subfamily) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the members' risks, from below and from above, their pulls and their choices."""
        chances = finite_outcomes(members.table)
        assert chances is not None
        pulls, choices = walk.expected(chances)
        least, most = (
            (np.c_[it, it.max(axis=1)] * choices if final else it * pulls).sum(axis=1)
            for it in rounded_losses(members.table, loss)
        )
        return least, most, pulls, choices

    members, deadline = Subfamily(table, "", None), question.deadline
    if covering is not None:

        def risks_at(points: Floats) -> Floats:
            return figures(Subfamily(covering.box.table_of(points), "", None))[0]

        points = _searched(risks_at, covering.low, covering.high, deadline.share(0.3))
        members = covering.members(points)
    least, most, pulls, choices = figures(members)
    lower, upper = float(least.max()) * (1 - error), float(most.max()) * (1 + error) + _TINY
    if covering is not None:
        upper = ceiling(question)
    if covering is not None and covering.can_prove:
        target = question.ratio * lower + question.tolerance + 2 * _TINY
        cover = covering.cover(
            lambda chances: walk.expected(chances)[final] * (1 + error) + _TINY,
            loss,
            walk.rounds,
            target,
            deadline,
        )
        if cover.upper <= upper:
            upper, cells = cover.upper, {"parents": cover.parents, "axes": cover.axes}
            witness["cover"] = {key: each.tolist() for key, each in cells.items()}
        if risks_at(cover.worst).max() > least.max():  # The cover found a peak that was missed.
            points = np.unique(np.vstack([points, cover.worst]), axis=0)
            members = covering.members(points)
            least, most, pulls, choices = figures(members)
            lower = float(least.max()) * (1 - error)
    covered, hardest = covering is None or covering.can_prove, int(least.argmax())
    tables = (least + most) / 2, pulls, choices, np.zeros(len(least)), walk.rounds, witness
    if covering is not None:
        witness["point"] = points[hardest]
    return Findings(lower, upper, covered, members, hardest, *tables, states=walk.states)


def _searched(
    risks_at: Callable[[Floats], Floats], low: Floats, high: Floats, deadline: Deadline
) -> Floats:
    """Return a grid of a box, and the worst point that climbing from its worst points finds."""
    points, rng = grid(low, high, _POINTS if len(low) > 1 else 201), np.random.default_rng(0)
    risks = risks_at(points)
    best = points[np.argsort(-risks)[:_CLIMBERS]]
    for step in np.geomspace(0.05, 1e-4, 12):
        if deadline.passed:
            break
        moves = step * rng.standard_normal((5, *best.shape)) * (np.arange(5) > 0)[:, None, None]
        tried = np.clip(best + moves * (high - low), low, high)
        found = risks_at(tried.reshape(-1, len(low))).reshape(5, -1)
        best = tried[found.argmax(axis=0), np.arange(len(best))]
    return np.unique(np.vstack([points, best[risks_at(best).argmax()]]), axis=0)
