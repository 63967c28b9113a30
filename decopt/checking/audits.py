"""An exact audit: a design, tabled over the states that it reaches, is followed again.

Unlike a minimax design it may stop at will, make no choice, and depend on its last decision.
"""

import math
from collections import defaultdict
from functools import cache
from itertools import accumulate, combinations_with_replacement
from operator import add
from typing import Any

import numpy as np

from decopt.checking.change_of_measure import positions, regret_table
from decopt.checking.classes import losses_of, regret_statement, terms_of
from decopt.checking.proving import FLOATS, MAX_TERMS, Claim, Statement, bracket, numbers, require
from decopt.checking.tables import FiniteTable
from decopt.core.arrays import EPS, Floats
from decopt.core.display import at_least, at_most
from decopt.core.errors import InputError
from decopt.core.experiment import Terms, permitted

#: Covers the chances that underflow.
_TINY = 1e-230


class _Protocol:
    """Where the runs end, each with the share of the orders of its outcomes that lead there."""

    def __init__(self, design: Claim, rounds: int, terms: Terms, options: int) -> None:
        self.possible = possible = positions(design["possible"], "possible", 2) > 0
        size, self.loss, self.rounds = len(possible), terms.loss, rounds
        moves = positions(design["moves"], "moves", size + options + 1)
        chances = numbers(design["chances"], "chances", len(moves), signed=False)
        counts = positions(np.ravel(design["counts"]), "counts", rounds + 1)
        counts, plays = counts.reshape(len(moves), *possible.shape), moves < size
        pulls, totals = counts[plays].sum(axis=2), counts[plays] @ np.arange(counts.shape[2])
        require((pulls.sum(axis=1) < rounds).all(), "The design plays too many rounds.")
        if terms.allowed is not None and len(pulls):
            marks = permitted(terms.allowed, pulls, 1.0 * totals)
            require(
                marks[np.arange(len(pulls)), moves[plays]].all(), "The design breaks the rules."
            )
        remembers, table = design["current"] is not None, defaultdict[Any, list[Any]](list)
        current = positions(design["current"], "current", size) if remembers else 0 * moves
        for tallies, last, *entry in zip(
            *(it.tolist() for it in (counts, current, moves, chances)), strict=True
        ):
            table[tuple(map(tuple, tallies)), last] += [entry] * (entry[1] > 0)
        layer: dict[Any, float] = {(((0,) * counts.shape[2],) * size, 0): 1.0}
        ends, following, self.depth = [], cache(self._following), 0
        while layer:
            later, step = defaultdict[Any, float](float), min(terms.cohort, rounds - self.depth)
            for (tallies, last), flow in layer.items():
                total = math.fsum(chance for _, chance in table[tallies, last])
                require(total > 0, "The design reaches a state that its table does not list.")
                for move, chance in table[tallies, last]:
                    if move >= size:
                        ends.append((tallies, move - size, flow * (chance / total)))
                    for after, share in following(move, tallies[move], step) if move < size else ():
                        child = (*tallies[:move], after, *tallies[move + 1 :])
                        later[child, move * remembers] += flow * (chance / total) * share
            layer, self.depth = later, self.depth + step * bool(later)
        log_ways = cache(lambda tally: math.log(_ways(tally)))
        self._logs = np.array([sum(map(log_ways, tallies)) for tallies, *_ in ends])
        self._counts, picks, flows = map(np.array, zip(*ends, strict=True))
        counted = np.eye(options + 1)[picks] if terms.loss.is_final else self._counts.sum(axis=2)
        self._weights = np.pad(counted, [(0, 0), (0, 1 - terms.loss.is_final)]) * flows[:, None]
        # No term is negative, so rounding is a relative error: of a log, and of the sums.
        logs = (possible.size + 4) * (4 * self._logs.max() + 2000)
        self.error = (logs + 3 * len(moves) + 8 * self.depth / terms.cohort) * EPS

    def _following(self, decision: int, tally: tuple[int, ...], step: int) -> list[Any]:
        """List the tallies after a cohort, each with the share of its orders that start so."""
        kinds = np.flatnonzero(self.possible[decision]).tolist()
        if not 0 < math.comb(step + len(kinds) - 1, step) * step <= MAX_TERMS:
            raise InputError("result has a cohort with no outcomes, or too many to verify.")
        cohorts = combinations_with_replacement(kinds, step)
        shown = [[cohort.count(kind) for kind in range(len(tally))] for cohort in cohorts]
        afters, orders = (
            [tuple(map(add, tally, it)) for it in shown],
            math.comb(sum(tally) + step, step),
        )
        return [(after, math.prod(map(math.comb, after, tally)) / orders) for after in afters]

    def counts(self, chances: Floats) -> Floats:
        """Return the (models, choices + 1) expected pulls or choices, and last that of none."""
        logs = np.log(chances, out=np.full(chances.shape, -1e9), where=chances > 0)
        parts = np.array_split(logs, min(len(logs), 1 + len(logs) * len(self._logs) // 10**6))
        joints = (np.tensordot(part, self._counts, ((1, 2), (1, 2))) for part in parts)
        return np.concatenate([np.exp(joint + self._logs) @ self._weights for joint in joints])

    def most(self, chances: Floats) -> Floats:
        """Bound those from above. A run with an outcome that is not listed gets the last column."""
        counts: Floats = self.counts(chances) * (1 + self.error)
        growth = np.maximum(chances.sum(axis=2).max(axis=1), 1.0) ** self.depth
        strays = self.depth * (chances * ~self.possible).sum(axis=2).max(axis=1)
        counts[:, -1] += 2 * growth * (strays + _TINY) * (1 if self.loss.is_final else self.rounds)
        return counts


def _ways(tally: tuple[int, ...]) -> int:
    return math.prod(map(math.comb, accumulate(tally), tally))


def _padded(losses: Floats) -> Floats:
    return np.concatenate([losses, losses.max(axis=-1, keepdims=True)], axis=-1)


def _over_box(design: _Protocol, box: Any, cover: Claim) -> float:
    """Halve the box as the cover says, and bound the risk on each cell by its corners."""
    (low, high, corners), worst = box, 0.0
    cells = {0: np.array([low, high])}
    for at, (parent, axis) in enumerate(zip(cover["parents"], cover["axes"], strict=True)):
        require(parent in cells and 0 <= axis < len(low), "A split is of no cell.")
        left, right = cells[2 * at + 1], cells[2 * at + 2] = cells[parent].copy(), cells.pop(parent)
        left[1, axis] = right[0, axis] = left[0, axis] / 2 + left[1, axis] / 2
    for part in np.array_split([*cells.values()], -(-len(cells) // 512)):
        chances, losses, _ = corners(part[:, 0], part[:, 1], design.loss, design.depth)
        losses = _padded(losses)
        counts = design.most(chances.reshape(-1, *chances.shape[2:])).reshape(losses.shape)
        pairs = np.einsum("cva,cua->cvu", losses, counts)
        crude = losses.max(axis=(1, 2)) * (1 if design.loss.is_final else design.rounds)
        bounds = np.fmin((pairs + pairs.swapaxes(1, 2)).max(axis=(1, 2)) / 2, crude)
        worst = max(worst, float(np.nan_to_num(bounds, nan=math.inf).max()) * (1 + 1e-12))
    return worst


def state(claim: Claim) -> Statement:
    """Word the claim. An upper end that has no check is left out."""
    terms, assumptions = terms_of(claim), regret_statement(claim, "")[1]
    words = (
        f"In {claim['rounds']:,} rounds{terms.rules}, the tabled design's largest expected "
        f"{terms.loss.words} is at least {at_least(claim['lower'], 10)}"
    ).replace("expected chance", "chance")
    words += f" and at most {at_most(claim['upper'], 10)}." if _has_upper(claim) else "."
    assumptions += ("the saved table is what the audited design does",)
    assumptions += ("a run that stops has no more regret",) * (not terms.loss.is_final)
    if (region := claim.get("region")) is not None and not _is_stated(region):
        assumptions += (f"the hard model is a member of the {region['label']}",)
    elif region is not None and _has_upper(claim):
        assumptions += ("decopt's enclosures of the class on cells are right",)
    return Statement(words, assumptions)


def check(claim: Claim) -> str:
    """Check the hard model's risk against ``lower``, and every model's against ``upper``."""
    if "design" not in claim:
        raise InputError(
            "result is an audit that was simulated, or had too many states to keep. Neither end "
            "has a witness, so it can be saved but not verified."
        )
    (lower, upper), terms = bracket(claim, "upper"), terms_of(claim)
    table = regret_table(claim | {"value": lower}, [], final=True)
    require(lower <= upper, "lower is above upper.")
    members, chances = np.arange(table.models), None
    if isinstance(table, FiniteTable) and "policies" not in table.saved:
        chances = table.chances(table.members(FLOATS, members[:, None])(table.plays))
    if chances is None:
        raise InputError("result is an audit whose outcomes are episodes, which has no checker.")
    chances = chances.rearranged(lambda end: end[:, :, 0])
    losses = losses_of(FLOATS, terms.loss, table, members)
    design = _Protocol(claim["design"], claim["rounds"], terms, losses.low.shape[1])
    possible, hard = design.possible, [claim["hardest"]]
    require(possible.shape == chances.low.shape[1:], "The design is for another class.")
    counts = design.counts(chances.low[hard]) * (1 - design.error)
    least = np.maximum(counts - _TINY, 0.0) * _padded(np.maximum(losses.low[hard], 0.0))
    require(lower <= least.sum(), "Under the hard model, the design falls short of lower.")
    reason = "The design's risk, computed again, is at least lower under the hard model"
    if not _has_upper(claim):
        return f"{reason}. The upper end has no witness, and is not checked."
    if "region" in claim:
        require(
            "box" in claim and terms.loss.table is None, "The class has no cells for this loss."
        )
        worst = _over_box(design, claim["box"], claim["cover"])
    else:
        worst = (design.most(chances.high) * _padded(losses.high)).sum(axis=1).max()
    require(worst <= upper, "Somewhere in the class, the design exceeds upper.")
    return f"{reason}, and nowhere above upper. The members' own figures are not checked."


def _is_stated(region: Claim) -> bool:
    return region["class"] is not None or region["arguments"] is not None


def _has_upper(claim: Claim) -> bool:
    return "region" not in claim or ("cover" in claim and _is_stated(claim["region"]))
