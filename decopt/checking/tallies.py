"""The recursion over tallies: a prior's Bayes risk, and a tabled design's risk on every model.

A block holds the states with the same pulls, as an array with one axis for each decision's tallies.
Both passes are run again here, in floats. No term is negative, so rounding is a relative error,
which is taken off at the end.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from decopt.checking.change_of_measure import check_blind_play, positions, regret_table
from decopt.checking.classes import losses_of, terms_of
from decopt.checking.proving import FLOATS, Claim, numbers, require, weights
from decopt.checking.tables import FiniteTable, Table
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.errors import InputError
from decopt.core.experiment import Terms, permitted

#: The most states, and the most tallies of one decision in a block.
MAX_STATES, _MAX_TALLIES = 5 * 10**8, 4 * 10**6
_UNDERFLOW = 1e-250

Pulls = tuple[int, ...]


class _Blocks:
    """The states of an experiment whose decisions show the ``possible`` outcomes."""

    def __init__(self, possible: Mask, rounds: int, terms: Terms) -> None:
        require(possible.any(axis=1).all(), "A decision has no outcome.")
        self.possible, self.rounds, self.terms, self._states = possible, rounds, terms, 0
        self.kinds: list[int] = possible.sum(axis=1).tolist()
        self.tallies, self.moves = cache(self._tallies), cache(self._moves)
        self._log_ways = cache(self._logs)
        # A tally's chance has a log of this size at most, and each cohort adds a sum.
        logs = (rounds * math.log(max(self.kinds) + 1) + 750) * (len(possible) + 2)
        widest = math.comb(min(terms.cohort, rounds) + max(self.kinds) - 1, max(self.kinds) - 1)
        self.lost = (8 * logs + (rounds // terms.cohort + 2) * (widest + 300)) * EPS

    def shape(self, pulls: Pulls) -> tuple[int, ...]:
        """Return the number of tallies of each decision."""
        return tuple(math.comb(n + k - 1, n) for n, k in zip(pulls, self.kinds, strict=True))

    def step(self, pulls: Pulls) -> int:
        """Return the size of the cohort that follows."""
        return min(self.terms.cohort, self.rounds - sum(pulls))

    def after(self, pulls: Pulls, decision: int) -> Pulls:
        """Return the pulls after a cohort."""
        return (*pulls[:decision], pulls[decision] + self.step(pulls), *pulls[decision + 1 :])

    def open(self, pulls: Pulls) -> Mask:
        """Mark the (..., decisions) that may be played in each state of a block."""
        shape, allowed = (*self.shape(pulls), len(pulls)), self.terms.allowed
        self._states += math.prod(shape[:-1])
        if self._states > 2 * MAX_STATES or len(pulls) > 30:
            raise InputError(f"result has over {MAX_STATES:,} states or 30 decisions to verify.")
        if allowed is None or not self.step(pulls):
            return np.broadcast_to(self.step(pulls) > 0, shape)
        own = zip(self.kinds, pulls, self.possible, strict=True)
        sums = [self.tallies(kinds, n) @ np.flatnonzero(marks) for kinds, n, marks in own]
        totals = np.stack(np.meshgrid(*sums, indexing="ij"), axis=-1).reshape(-1, len(pulls))
        return permitted(allowed, np.broadcast_to(pulls, totals.shape), totals).reshape(shape)

    def chances(self, chances: Floats, pulls: Pulls) -> Iterator[Floats]:
        """Yield each decision's (tallies, models) chances."""
        for decision, (kinds, n) in enumerate(zip(self.kinds, pulls, strict=True)):
            own = chances[:, decision, self.possible[decision]]
            logs = np.log(own, out=np.full(own.shape, -1e9), where=own > 0)
            yield np.exp(self._log_ways(kinds, n)[:, None] + self.tallies(kinds, n) @ logs.T)

    def _tallies(self, kinds: int, pulls: int) -> Ints:
        """List the counts of each kind, sorted by those of all but the first, all but two, ..."""
        if math.comb(pulls + kinds - 1, pulls) > _MAX_TALLIES:
            raise InputError(f"result has over {_MAX_TALLIES:,} tallies of a decision to verify.")
        falling = [*combinations_with_replacement(range(pulls, -1, -1), kinds - 1)][::-1]
        tails = np.array(falling, dtype=np.int64).reshape(len(falling), kinds - 1)
        return np.asarray(-np.diff(tails, prepend=pulls, append=0))

    def _logs(self, kinds: int, pulls: int) -> Floats:
        return np.array([math.log(_ways(tally)) for tally in self.tallies(kinds, pulls).tolist()])

    def _moves(self, kinds: int, pulls: int, step: int) -> list[tuple[Ints, Floats]]:
        """For each tally of a cohort: where each tally goes, and its share of the paths there."""
        later = self.tallies(kinds, pulls + step).tolist()
        places, earlier = {tuple(it): at for at, it in enumerate(later)}, self.tallies(kinds, pulls)
        moves, orders = [], math.comb(pulls + step, step)
        for shown in self.tallies(kinds, step).tolist():
            after = (earlier + shown).tolist()
            shares = [math.prod(map(math.comb, tally, shown)) / orders for tally in after]
            moves.append((np.array([places[tuple(tally)] for tally in after]), np.array(shares)))
        return moves


def _ways(tally: list[int]) -> int:
    return math.prod(math.comb(sum(tally[: at + 1]), count) for at, count in enumerate(tally))


def check_bayes(claim: Claim) -> str:
    """Check that no design does better on average over the prior than ``lower``."""
    table, terms = regret_table(claim, [], final=True), terms_of(claim)
    if claim["upper"] < math.inf:
        require(not (terms.loss.is_final or terms.has_rules), "upper is finite, and is not proved.")
        check_blind_play(claim, table, claim["p"])
    if claim["lower"] <= 0:
        return "No risk is below 0, so the claim needs no certificate."
    require(claim["certificate"] is not None, "The claim has no certificate.")
    rounds, prior = claim["certificate"]["rounds"], weights(claim["prior"], "prior", table.models)
    is_shorter = rounds < claim["rounds"] and rounds % terms.cohort == 0 and not terms.loss.is_final
    require(rounds == claim["rounds"] or is_shorter, "The recursion is for other rounds.")
    members = np.flatnonzero(prior)
    chances = np.maximum(_chances(table, members).low, 0.0)
    losses = np.maximum(losses_of(FLOATS, terms.loss, table, members).low, 0.0)
    losses = losses * (prior[members] / prior.max())[:, None] / (prior / prior.max()).sum()
    blocks = _Blocks((chances > 0).any(axis=0), rounds, terms)
    layers: list[set[Pulls]] = [{(0,) * table.decisions}]
    while layers[-1]:
        marks = {pulls: _anywhere(blocks.open(pulls)) for pulls in layers[-1]}
        layers.append({blocks.after(pulls, int(at)) for pulls in marks for at in marks[pulls]})
    values: dict[Pulls, Floats] = {}
    for layer in reversed(layers):
        values = {pulls: _least(blocks, pulls, values, chances, losses) for pulls in layer}
    value = values[(0,) * table.decisions].item() * (1 - blocks.lost - 4 * len(members) * EPS)
    require(
        claim["lower"] <= value - _UNDERFLOW * losses.max(), "The recursion falls short of lower."
    )
    return "The recursion over the tallies gives the prior a Bayes risk of at least lower."


def _anywhere(marks: Mask) -> Ints:
    return np.flatnonzero(marks.any(axis=tuple(range(marks.ndim - 1))))


def _least(
    blocks: _Blocks, pulls: Pulls, later: dict[Pulls, Floats], chances: Floats, losses: Floats
) -> Floats:
    """Return the least weighted risk from each state of a block."""
    marks = blocks.open(pulls)
    values = np.full(marks.shape[:-1], math.inf)
    for decision in _anywhere(marks).tolist():
        child = np.moveaxis(later[blocks.after(pulls, decision)], decision, -1)
        moves = blocks.moves(blocks.kinds[decision], pulls[decision], blocks.step(pulls))
        mean = np.asarray(sum(child[..., to] * shares for to, shares in moves))
        offer = np.moveaxis(mean, -1, decision)
        np.minimum(values, offer, out=values, where=marks[..., decision])
    if (ended := ~marks.any(axis=-1)).any():
        costs = losses if blocks.terms.loss.is_final else (losses @ pulls)[:, None]
        *others, last = blocks.chances(chances, pulls)
        joint = np.ones((1, len(chances)))
        for table in others:
            joint = (joint[:, None] * table).reshape(-1, len(chances))
        risks = np.min([joint @ (last * cost).T for cost in costs.T], axis=0)
        values[ended] = risks.reshape(values.shape)[ended]
    return values


def check_design(claim: Claim, table: Table, agent: Claim) -> None:
    """Check that a tabled design obeys the rules, and has a risk of at most ``upper``."""
    terms = terms_of(claim)
    same = (agent["cohort"], agent["is_final"]) == (terms.cohort, terms.loss.is_final)
    require(same, "The design is for other terms.")
    members = np.arange(table.models)
    chances = _chances(table, members).high
    require(np.shape(agent["possible"]) == chances.shape[1:], "The design is for another class.")
    losses = losses_of(FLOATS, terms.loss, table, members).high
    design = _Design(agent, claim["rounds"], terms, losses.shape[1])
    if "region" in claim:
        require(terms.loss.table is None, "A table of losses is for a finite class.")
        require("box" in claim, "The class cannot be enclosed on cells.")
        worst = _over_box(design, claim["box"], claim["guarantee"]["proof"])
        require(worst <= claim["upper"], "On some cell of the box, the design exceeds upper.")
        return
    risks = (design.counts(chances) * design.padded(losses)).sum(axis=1)
    if claim.get("bayes"):
        prior = weights(claim["prior"], "prior", table.models)
        mean = risks @ (prior / prior.max()) / (prior / prior.max()).sum()
        require(mean * (1 + 2 * len(prior) * EPS) <= claim["upper"], "The design exceeds upper.")
    else:
        reason = f"Under {table.model_name(int(risks.argmax()))}, the design exceeds upper."
        require(risks.max() <= claim["upper"], reason)


class _Design:
    """Where a table's runs end. Whatever it leaves open is charged the largest loss."""

    def __init__(self, agent: Claim, rounds: int, terms: Terms, options: int) -> None:
        possible, lengths = positions(agent["possible"], "possible", 2) > 0, agent["lengths"]
        size, self.is_final = len(possible), terms.loss.is_final
        self.blocks, self.options = _Blocks(possible, rounds, terms), options
        listed = positions(agent["blocks"], "blocks", rounds + 1).tolist()
        ends = positions(lengths, "lengths", MAX_STATES).cumsum().tolist()
        spans = dict(zip(map(tuple, listed), map(slice, [0, *ends], ends), strict=False))
        require(len(spans) == len(ends), "A block is listed twice.")
        # The agent makes its final choice where the table is deepest, unless the rules stop it.
        depth = max(map(sum, listed), default=0)
        self.endings: list[tuple[Pulls, Any, Ints, Floats]] = []
        #: Bounds the chance of the states that the table leaves out.
        self.left_out, layer = _UNDERFLOW, {(0,) * size: np.ones((1,) * size)}
        while layer:
            later: dict[Pulls, Floats] = {}
            for pulls, flows in layer.items():
                places, moves, shares = _entries(agent, spans.get(pulls, slice(0)), flows.size)
                require((moves < size + options).all(), "A move is no decision and no choice.")
                at = np.unravel_index(places, flows.shape, order="F")
                shares, marks = shares * flows[at], self.blocks.open(pulls)[at]
                flows[at] = 0.0
                self.left_out += float(flows.max())
                plays, is_live = moves < size, shares > 0
                may_end = self.is_final and sum(pulls) == depth
                obeys = np.where(plays, marks[np.arange(len(moves)), moves * plays], may_end)
                obeys |= ~plays & ~marks.any(axis=1)
                require(
                    obeys[is_live].all(), f"The design breaks the rules after the pulls {pulls}."
                )
                if (ended := ~plays & is_live).any():
                    ranks = [each[ended] for each in at]
                    self.endings.append((pulls, ranks, moves[ended] - size, shares[ended]))
                for decision in np.unique(moves[plays & is_live]).tolist():
                    own = (moves == decision) & is_live
                    self._pass(pulls, decision, [each[own] for each in at], shares[own], later)
            layer = later

    def _pass(self, pulls: Pulls, decision: int, at: Any, flows: Floats, later: Any) -> None:
        blocks, child = self.blocks, self.blocks.after(pulls, decision)
        if child not in later:
            later[child] = np.zeros(blocks.shape(child))
        ranks = at[decision]
        for to, shares in blocks.moves(blocks.kinds[decision], pulls[decision], blocks.step(pulls)):
            at[decision] = to[ranks]
            np.add.at(later[child], tuple(at), flows * shares[ranks])

    def padded(self, losses: Floats) -> Floats:
        """Add the largest loss as a last column."""
        return np.concatenate([losses, losses.max(axis=-1, keepdims=True)], axis=-1)

    def counts(self, chances: Floats) -> Floats:
        """Bound the (models, choices + 1) expected pulls or choices, and what is left open."""
        blocks, counts = self.blocks, np.zeros((len(chances), self.options + 1))
        for pulls, ranks, choices, flows in self.endings:
            weighed = np.eye(self.options)[choices] if self.is_final else np.ones((len(flows), 1))
            weighed, size = weighed * flows[:, None], max(10**5 // len(flows), 16)
            for group in (slice(at, at + size) for at in range(0, len(chances), size)):
                tables = zip(blocks.chances(chances[group], pulls), ranks, strict=True)
                joint = math.prod(table[rank] for table, rank in tables)
                sums = np.transpose(joint) @ weighed
                counts[group, :-1] += sums if self.is_final else sums * pulls
        # Inflated chances sum to over 1, and that grows whatever is left open too.
        growth = np.maximum(chances.sum(axis=2).max(axis=1), 1.0) ** blocks.rounds
        strays = blocks.rounds * (chances * ~blocks.possible).sum(axis=2).max(axis=1)
        counts[:, -1] = growth * (self.left_out + strays) * (1 if self.is_final else blocks.rounds)
        terms = sum(len(flows) for *_, flows in self.endings) + 300
        return counts * (1 + blocks.lost + terms * EPS)


def _entries(agent: Claim, span: slice, size: int) -> tuple[Ints, Ints, Floats]:
    """Return a block's places, moves, and chances scaled to sum to 1 at each place."""
    moves = positions(agent["moves"][span], "moves", 2**16)
    given = np.arange(len(moves)) if agent["states"] is None else agent["states"][span]
    places = positions(given, "states", size)
    chances = np.ones(len(moves)) if agent["chances"] is None else agent["chances"][span]
    chances = numbers(chances, "chances", len(places), signed=False)
    totals = np.bincount(places, chances)[places]
    require(
        (totals > 0).all() and (np.diff(places) >= 0).all(), "The table's states are not valid."
    )
    return places, moves, chances / totals


def _over_box(design: _Design, box: Any, proof: Claim) -> float:
    """Bound the risk on each cell by its corners, as the manual's theory derives."""
    (low, high, enclose), loss = box, design.blocks.terms.loss
    cells = {0: (low, high)}
    for at, (parent, axis) in enumerate(zip(proof["parents"], proof["axes"], strict=True)):
        require(parent in cells and 0 <= axis < len(low), "A split is of no cell.")
        (start, end), is_cut = cells.pop(parent), np.arange(len(low)) == axis
        cells[2 * at + 1] = start, np.where(is_cut, start / 2 + end / 2, end)
        cells[2 * at + 2] = np.where(is_cut, start / 2 + end / 2, start), end
    ends, worst = np.array([*cells.values()]), 0.0
    corners, pad = np.array([*product((-1.0, 1.0), repeat=len(low))]).T, 1 + 32 * EPS
    for part in np.array_split(ends, -(-len(ends) // 512)):
        (center, slopes, error), (reward, tilt, doubt) = enclose(part[:, 0], part[:, 1])
        touch = np.maximum(center + error, np.abs(slopes).sum(axis=-1))[..., None] * pad + 1e-300
        chances = np.moveaxis(touch * np.exp(slopes @ corners / touch) * pad, -1, 1)
        doubt = doubt + (pad - 1) * (np.abs(reward) + np.abs(tilt).sum(axis=-1))
        means = np.moveaxis(reward[..., None] + tilt @ corners, -1, 1)
        ahead = (means + doubt[:, None])[:, :, None] - (means - doubt[:, None])[..., None]
        gaps = np.where(np.eye(reward.shape[1], dtype=bool), 0.0, ahead).max(axis=-1)
        if loss.kind == "error":
            gaps = np.ones_like(gaps) * ~(gaps.max(axis=1, keepdims=True) <= loss.epsilon)
        losses = design.padded(gaps)
        counts = design.counts(chances.reshape(-1, *chances.shape[2:])).reshape(losses.shape)
        pairs = np.einsum("cva,cua->cvu", losses, counts)
        crude = losses.max(axis=(1, 2)) * (1 if loss.is_final else design.blocks.rounds)
        bounds = np.fmin((pairs + pairs.swapaxes(1, 2)).max(axis=(1, 2)) / 2, crude)
        worst = max(worst, float(np.nan_to_num(bounds, nan=math.inf).max()) * (1 + 1e-12))
    return worst


def _chances(table: Table, members: Ints) -> Any:
    """Enclose some members' (members, decisions, outcomes) chances."""
    require(
        isinstance(table, FiniteTable) and "policies" not in table.saved, "No outcomes are listed."
    )
    assert isinstance(table, FiniteTable)
    chances = table.chances(table.members(FLOATS, members[:, None])(table.plays))
    require(chances is not None, "The class has no list of outcomes.")
    assert chances is not None
    return chances.rearranged(lambda end: end[:, :, 0])
