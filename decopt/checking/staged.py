"""The lower bound on regret by a change of measure in each stage of the run."""

from typing import Any

import numpy as np

from decopt.checking.change_of_measure import positions, searched_table
from decopt.checking.classes import losses_of, terms_of
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import FLOATS, Claim, numbers, prove, require, weights
from decopt.checking.tables import FiniteTable, Table
from decopt.core.arrays import Floats, Ints


def check(claim: Claim) -> str:
    """Check the certificate at ``lower``, and that playing ``p`` throughout achieves ``upper``."""
    table = searched_table(claim)
    if claim["lower"] <= 0:
        return "No regret is below 0, so the claim needs no certificate."
    require(claim["certificate"] is not None, "The claim has no certificate.")
    certificate = _Certificate(claim, table)
    reason = "The certificate falls short of lower."
    cost = certificate.tests.size + certificate.rows.size * table.width
    prove(lambda iv, _: (claim["lower"], certificate.value(iv)), 1, reason, cost=cost)
    return "The prior, the multipliers and the tests meet the staged inequality."


class _Certificate:
    """``rows[Z, a]`` is the member that the node Z follows at the decision a."""

    def __init__(self, claim: Claim, table: Table) -> None:
        given, self.table = claim["certificate"], table
        members = positions(given["members"], "members", table.models)
        require(len({*members.tolist()}) == len(members), "A member is listed twice.")
        self.prior = weights(claim["prior"], "prior", table.models)
        require(self.prior[members].any(), "prior weighs none of the members.")
        self.members, self.blend = members, given["blend"]
        own = np.broadcast_to(members[:, None], (len(members), table.listed))
        patchworks = members[positions(given["patchworks"], "patchworks", len(members))]
        blended = own[: int(self.blend is not None)]  # A row that is never read.
        rows = np.vstack([own, blended, patchworks.reshape(-1, table.listed)])

        self.lengths = positions(given["lengths"], "lengths", claim["rounds"] + 1)
        fits = self.lengths.min() >= 1 and sum(self.lengths.tolist()) <= claim["rounds"]
        require(fits, "The stages do not fit in the rounds.")
        self.terms = terms_of(claim)
        loss, cohort = self.terms.loss, self.terms.cohort
        whole = not loss.is_final or sum(self.lengths.tolist()) == claim["rounds"]
        require(whole, "A final choice is informed by all the rounds, and the stages have fewer.")
        require(not (self.lengths[:-1] % cohort).any(), "A stage ends inside a cohort.")
        self.sources, self.targets = positions(given["pairs"], "pairs", len(rows)).T
        pairs, stages = len(self.sources), len(self.lengths) + loss.is_final
        self.coupled = numbers(given["coupled"], "coupled", pairs) != 0
        self.multipliers = numbers(given["multipliers"], "multipliers", pairs, stages, signed=False)
        choices = 0 if loss.table is None else loss.table.shape[1]
        tests = numbers(given["tests"], "tests", pairs, max(table.listed, choices), stages)
        bounded = tests[self.coupled]
        require(((bounded >= 0) & (bounded <= 1)).all(), "A coupled pair's test leaves [0, 1].")
        at_blend = np.array([self.sources, self.targets]) == len(members)
        self.from_blend, to_blend = at_blend & (self.blend is not None)
        misused = to_blend | (self.from_blend & self.coupled)
        require(not misused.any(), "The blend may only be the source of a pair under KL.")
        twins = self._twins()
        self.rows, self.tests = rows[:, twins], tests[:, twins, : len(self.lengths)]
        #: The tests of the final choice, as one stage or none.
        self.last = tests[:, np.arange(choices) if choices else twins, len(self.lengths) :]

    def value(self, iv: Arithmetic) -> Interval:
        """Sum, over nodes and stages, the least over decisions."""
        lengths, stages, final = self.lengths.astype(float), len(self.lengths), self.last.size > 0
        losses = losses_of(iv, self.terms.loss, self.table, self.members)
        risks = iv(self.prior).normalised()[self.members][:, None] * losses
        # A round informs every later stage, and the rest of its own but for its cohort.
        informs = np.tril(np.tile(lengths, (stages + final, 1)))
        informs[:stages] -= np.diag(np.minimum(lengths, self.terms.cohort))
        worth, costs, total = iv(self.multipliers) @ informs, self._costs(iv), iv(0.0)
        for node in range(len(self.rows)):
            risk = risks[node][:, None] if node < len(self.members) else iv(0.0)
            out = np.flatnonzero(self.sources == node)
            terms = self._tested(iv, node, self.tests, self.multipliers[:, :stages])
            terms -= (costs[out][:, :, None] * worth[out][:, None]).sum(0)
            total += (terms if final else terms + risk * lengths).min(0).sum()
            if final:
                terms = self._tested(iv, node, self.last, self.multipliers[:, stages:])
                total += (terms + risk).min(0).sum()
        return total

    def _tested(self, iv: Arithmetic, node: int, tests: Floats, multipliers: Floats) -> Interval:
        """Return what a node's pairs add to its (decisions, stages) terms through their tests."""
        out, into = (np.flatnonzero(ends == node) for ends in (self.sources, self.targets))
        falls = iv.where(self.coupled[into, None, None], iv(tests[into]), iv(tests[into]).expm1())
        rises = (iv(tests[out]) * multipliers[out, None]).sum(0)
        return rises - (falls * multipliers[into, None]).sum(0)

    def _costs(self, iv: Arithmetic) -> Interval:
        """Bound from above the (pairs, decisions) divergences between outcomes."""
        table, decisions = self.table, np.arange(self.table.decisions)
        first, second = self.rows[self.sources], self.rows[self.targets]
        lows, highs = np.empty((2, *first.shape), iv.rounding.dtype)
        if (by_kl := ~self.coupled & ~self.from_blend).any():
            ends = table.members(iv, first[by_kl]), table.members(iv, second[by_kl])
            found = table.divergence("kl", *ends, decisions)
            lows[by_kl], highs[by_kl] = found.low, found.high
        if self.coupled.any():
            ends = table.members(iv, first[self.coupled]), table.members(iv, second[self.coupled])
            found = _total_variation(table, *ends)
            lows[self.coupled], highs[self.coupled] = found.low, found.high
        costs = iv.where(first == second, 0.0, Interval(iv, lows, highs))
        if self.from_blend.any():
            ends = table.outside(iv, self.blend), table.members(iv, second)
            costs = iv.where(
                self.from_blend[:, None], table.divergence("kl", *ends, decisions), costs
            )
        return costs

    def _twins(self) -> Ints:
        """Give each policy that an MDP's claim leaves out the tests of the one most like it."""
        table, twins = self.table, np.arange(self.table.decisions)
        if table.decisions > table.listed:
            iv, column = FLOATS, self.members[:, None]
            ends = table.members(iv, column), table.members(iv, np.roll(column, 1))
            with np.errstate(all="ignore"):
                parts = table.means(iv, column, twins), table.divergence("hellinger", *ends, twins)
            marks = np.vstack([part.low for part in parts])
            for extra in range(table.listed, table.decisions):
                twins[extra] = np.abs(marks[:, : table.listed].T - marks[:, extra]).sum(1).argmin()
        return twins


def _total_variation(table: Table, first: Any, second: Any) -> Interval:
    """Sum it where the outcomes are listed, and otherwise bound it by Hellinger."""
    decisions = np.arange(table.decisions)
    if isinstance(table, FiniteTable):
        p, q = (table.chances(model(table.plays)) for model in (first, second))
        if p is not None and q is not None:
            return table.over_contexts(abs(p - q).sum() / 2).clip(0.0, 1.0)
    hellinger = table.divergence("hellinger", first, second, decisions).clip(0.0, 2.0)
    return (hellinger * (1 - hellinger / 4)).sqrt().clip(0.0, 1.0)
