"""The nodes and pairs of a staged bound on some members, and what each pair costs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.risk.rivals import Divergences, Rivals
from decopt.risk.setting import finite_outcomes
from decopt.risk.staged.program import Problem

#: A decision with a larger KL all but reveals the model, and total variation prices it better.
_REVEALING = 4.0
#: Past this, a KL counts as infinite.
_MOST_KL = 1e30

Pair = tuple[int, int]


class Graph(NamedTuple):
    """The nodes are the members, then the blend if there is one, then the patchworks.

    A patchwork is a model that follows, at each decision, the member node that its row names.
    ``pairs`` lists (source, target) nodes, and ``origins`` the pair of members that each serves,
    with -1 for a central reference. The coupled pairs come first.
    """

    blend: Floats | None
    patchworks: Ints
    pairs: Ints
    coupled: Mask
    costs: Floats
    origins: Ints


class Nodes:
    """Some members of a class, and the (source, target, decision) divergences among them."""

    def __init__(self, rivals: Rivals, members: list[int]) -> None:
        self.members, self.gaps = members, rivals.losses[members]
        self._rivals = rivals
        self.table, self._divergences, self._rows = rivals.table, rivals.divergences, members
        if not self._divergences.are_kept:
            self.table, self._rows = self.table.take(np.array(members)), [*range(len(members))]
            self._divergences = Divergences(self.table)
        rows = self._rows
        self.hellinger = np.stack([self._divergences.hellinger(row)[rows] for row in rows])
        self.kl = np.stack([self._divergences.kl(row)[rows] for row in rows])

    @cached_property
    def _chances(self) -> Floats | None:
        chances = finite_outcomes(self.table)
        return None if chances is None else chances[self._rows]

    def nearest(self, member: int, count: int) -> list[int]:
        """List the nearest members that share no best decision with one."""
        rivals = np.flatnonzero((self.gaps + self.gaps[member]).min(axis=1) > 0)
        rivals = rivals[rivals != member]
        order = np.argsort(self.hellinger[member, rivals].mean(axis=1), kind="stable")
        nearest: list[int] = rivals[order[:count]].tolist()
        return nearest

    def graph(self, weights: Floats, pairs: list[Pair]) -> Graph:
        """Join a centre of the weighted members to each of them, and join the given pairs."""
        count, _, decisions = self.kl.shape
        columns = np.arange(decisions)
        blend, from_blend = self._blend(weights)
        rows = [np.full(decisions, member) for member in range(count + (blend is not None))]
        first_patchwork = len(rows)
        links: list[tuple[bool, Pair, Floats, Pair]] = []

        def join(source: int, target: int, origin: Pair) -> None:
            kl = self.kl[rows[source], target, columns]
            if kl.max() < _MOST_KL:
                links.append((False, (source, target), kl, origin))
            if (revealing := kl > _REVEALING).any():
                # A bridge is coupled to the source where those differ much, and is near elsewhere.
                bridge, rest = target, np.where(revealing, 0.0, kl)
                if self.hellinger[rows[source], target, columns][~revealing].any():
                    bridge = len(rows)
                    rows.append(np.where(revealing, target, rows[source]))
                    links.append((False, (bridge, target), rest, origin))
                apart = self._total_variation(rows[source], rows[bridge])
                links.append((True, (source, bridge), apart, origin))

        if blend is None:
            rows.append(np.tensordot(weights, np.sqrt(self.hellinger), 1).argmin(axis=0))
        for member in range(count):
            if blend is None:
                join(count, member, (-1, member))
            else:
                links.append((False, (count, member), from_blend[member], (-1, member)))
        for source, target in pairs:
            join(source, target, (source, target))
        coupled, ends, costs, origins = zip(*sorted(links, key=lambda x: not x[0]), strict=True)
        patchworks = np.array(rows[first_patchwork:], dtype=np.int64).reshape(-1, decisions)
        return Graph(blend, patchworks, *map(np.array, (ends, coupled, costs, origins)))

    def problem(self, graph: Graph, lengths: Floats) -> Problem:
        """State the program of a graph on this family. A final choice adds its stage."""
        rivals, others = self._rivals, (graph.blend is not None) + len(graph.patchworks)
        gaps, stakes = np.pad(rivals.widened(self.gaps), [(0, others), (0, 0)]), lengths
        if rivals.terms.loss.is_final:
            lengths, stakes = np.append(lengths, 1.0), np.append(0 * lengths, 1.0)
        informed = np.maximum(lengths - rivals.terms.cohort, 0.0)
        given = np.empty(0) if rivals.prior is None else rivals.prior[self.members]
        given = np.pad(given, (0, others if len(given) else 0))
        (sources, targets), costs = graph.pairs.T, rivals.widened(graph.costs)
        return Problem(
            gaps, sources, targets, costs, graph.coupled, lengths, stakes, informed, given
        )

    def _blend(self, weights: Floats) -> tuple[Floats | None, Floats]:
        """Return the geometric mean and its KL to each member, unless one round may reveal that."""
        own = self.table.distributions
        weights = np.bincount(self._rows, weights, len(self.table.means)).astype(float)
        with np.errstate(all="ignore"):
            blend = own.geometric_mean(weights) if self.kl.max() <= 4 * _REVEALING else None
        if blend is None or not np.isfinite(blend).all():
            return None, np.empty(0)
        model = own.outside(blend, self.table.decision_names)
        return blend, self._divergences.kl_from(model)[self._rows]

    def _total_variation(self, first: Ints, second: Ints) -> Floats:
        """Bound it from above, between two rows of members."""
        own, columns = self.table.distributions, np.arange(len(first))
        error = 4 * own.probability_error + own.rounding + 64 * EPS
        if self._chances is not None:
            apart = np.abs(self._chances[first, columns] - self._chances[second, columns])
            bound = apart.sum(axis=1) / 2 * (1 + apart.shape[1] * EPS)
        else:
            hellinger = np.minimum(self.hellinger[first, second, columns], 2.0)
            bound = np.sqrt(hellinger * (1 - hellinger / 4))
        return np.where(first == second, 0.0, np.minimum(bound + error, 1.0))
