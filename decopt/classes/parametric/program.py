"""The offset DEC of a function on a box.

The game on a working set of members gives the lower end and ``p``. A local search adds the members
that hurt ``p``. Once it finds none, branch and bound proves the upper end, or finds one more.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.parametric.climb import (
    Enclosure,
    Landscape,
    Rows,
    box_bounds,
    climb,
    trust_steps,
)
from decopt.classes.parametric.link_tree import LinkTree
from decopt.classes.parametric.result import ParametricResult
from decopt.core.arrays import EPS, Floats, Mask
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.inputs import as_weights
from decopt.core.names import as_names
from decopt.core.program import Adjustable, Rules, Solution
from decopt.numerics.games.program import GameProgram
from decopt.numerics.intervals import affine
from decopt.numerics.intervals.affine import Affine
from decopt.numerics.inverse_gap import inverse_gap_weighting
from decopt.numerics.jit import ready

#: The numbers in one array of a batch of boxes, which then stays near the cache.
_BATCH_CELLS = 60_000
#: The most numbers that describe open boxes: about 300 MB, while they are sorted.
MAX_OPEN_CELLS = 2 * 10**7
#: A side is not split below this share of its ends' size.
_NARROWEST = 16 * EPS
#: How many of a batch's most promising points are evaluated.
_TRIALS = 8
#: The default tolerance is this share of the value or, if the value is 0, the next of the gaps.
VALUE_SHARE, _ZERO_SHARE = 1e-3, 1e-7
#: What rounding may hide, as a share of the rewards' size.
_ROUNDING_SHARE = 1e-12
#: Shares of the tolerance: what a safer ``p`` may cost, and where the two searches stop.
_SAFETY, _FOUND, _PROVED = 0.4, 0.55, 0.98
_MAX_ROUNDS = 400
#: The most comparators that one local search follows.
_MOST_STARTS = 24
#: A tree that has found a better member goes on for this many batches, and half as many as it
#: took, to find the best.
_FURTHER_BATCHES = 8
_UNCOMPILED_BATCH = 8
#: Up to this many parameters, splitting them is quicker than splitting predictors.
_FEW_PARAMETERS = 5


class _Boxes(NamedTuple):
    lows: Floats
    highs: Floats
    bounds: Floats
    #: (boxes, decisions), the comparators that are not yet struck off.
    alive: Mask

    def take(self, places: Any) -> "_Boxes":
        return _Boxes(*(part[places] for part in self))


class Tree:
    """The boxes in which some member may still earn more than a threshold.

    At any moment, no member earns more than ``upper``. ``found`` holds the members that were
    tried on the way, and ``best`` is the most that one of them earns.
    """

    def __init__(self, landscape: Landscape, p: Floats, gamma: float, comparators: Mask) -> None:
        self._landscape, self._p, self._gamma = landscape, p, gamma
        self._comparators, self._played = comparators, np.flatnonzero(p)
        low, high = landscape.low[None], landscape.high[None]
        self._open = _Boxes(low, high, np.full(1, math.inf), comparators[None])
        self._due = self._open.take(slice(0))
        self._halves: list[_Boxes] = []
        self._closed = -math.inf
        self._batch = max(16, _BATCH_CELLS // (len(p) * low.size))
        self.found: list[Rows] = []
        self.best, self.boxes = -math.inf, 0

    @property
    def upper(self) -> float:
        return max(self._closed, *(part.bounds.max(initial=-math.inf) for part in self._parts))

    @property
    def finished(self) -> bool:
        """Whether no box is left, or there is no room for more."""
        count = sum(len(part.bounds) for part in self._parts)
        return (
            not 0 < count * (2 * len(self._landscape.low) + 2 + len(self._p) / 8) < MAX_OPEN_CELLS
        )

    @property
    def _parts(self) -> list[_Boxes]:
        return [self._open, self._due, *self._halves]

    def grow(self, threshold: float) -> None:
        """Bound a batch of the highest boxes, and halve those that stay above the threshold."""
        if not len(self._due.bounds):
            boxes = _Boxes(*map(np.concatenate, zip(*self._parts, strict=True)))
            # A share of the queue is taken at once, so that sorting it costs no more than bounding.
            count = min(len(boxes.bounds), max(self._batch, len(boxes.bounds) // 8))
            order = np.argpartition(-boxes.bounds, count - 1)
            self._due, self._open = boxes.take(order[:count]), boxes.take(order[count:])
            self._halves = []
        batch = self._batch if ready(box_bounds) else _UNCOMPILED_BATCH
        boxes, self._due = self._due.take(slice(batch)), self._due.take(slice(batch, None))
        self.boxes += len(boxes.bounds)
        with np.errstate(all="ignore"):
            enclosure = self._landscape.enclose(boxes.lows, boxes.highs, self._played)
            bounds, values, points, blames = self._bound(enclosure, boxes, threshold)
            if len(left := np.flatnonzero(boxes.alive.any(axis=1))):
                boxes = boxes._replace(bounds=bounds).take(left)
                self._try(boxes, values[left], points[left])
                self._halve(boxes, blames[left], threshold)

    def _bound(
        self, enclosure: Enclosure, boxes: _Boxes, threshold: float
    ) -> tuple[Floats, Floats, Floats, Floats]:
        rewards, offsets, weights, roots = enclosure
        p, played = self._p, self._played
        # Rounded down, which also covers p's sum being off 1.
        prices = self._gamma * p[played] * (1 - (len(p) + 8) * EPS)
        charge = (
            affine.combine(prices[None], offsets) if self._gamma else affine.constant([0], roots)
        )
        weights = (prices[:, None] * weights).repeat(roots.shape[1], axis=0)
        roots = roots.take(np.arange(len(weights)))

        nearest = np.maximum(np.maximum(roots.low, -roots.high), 0.0)
        least = (weights * nearest * nearest).sum(axis=0)
        others = np.where(np.arange(len(p))[:, None] == played, 0.0, p[played])
        rounding = (len(p) + len(weights) + 8) * EPS
        highs = (rewards.high + rounding * np.abs(rewards.high)) * others.sum(axis=1)[:, None]
        lows = others @ (rewards.low - rounding * np.abs(rewards.low))[played]
        least = least * (1 - rounding) + (charge.low - rounding * np.abs(charge.low))
        rough = np.fmin((highs - lows - least).T, boxes.bounds[:, None])

        rough = np.ascontiguousarray(rough)
        rewards, charge, roots = map(_packed, (rewards, charge, roots))
        bounds, values, points, blames, struck = box_bounds(
            rewards, charge, roots, weights, p, played, threshold, boxes.alive, rough
        )
        self._closed = max(self._closed, struck)
        return bounds, values, points, blames

    def _try(self, boxes: _Boxes, values: Floats, points: Floats) -> None:
        """Evaluate the models' maximisers: the surest, and those of the highest boxes."""
        scores = [np.nan_to_num(2 * values - boxes.bounds, nan=-math.inf), boxes.bounds]
        chosen = np.union1d(*(np.argsort(-score)[: _TRIALS // 2] for score in scores))
        lows, highs = boxes.lows[chosen], boxes.highs[chosen]
        shares = np.nan_to_num(points[chosen] + 1) / 2
        rows = self._landscape.rows(np.clip(lows + shares * (highs - lows), lows, highs))
        payoff = float(rows.payoffs(self._p, self._gamma)[:, self._comparators].max())
        if payoff > self.best:
            self.best = payoff
            self.found.append(rows)

    def _halve(self, boxes: _Boxes, blames: Floats, threshold: float) -> None:
        """Split the side that is most to blame or, if none explains the bound, the widest."""
        lows, highs, bounds, alive = boxes
        wide = highs - lows > _NARROWEST * np.maximum(np.abs(lows), np.abs(highs)) + 1e-300
        blames = np.where(wide, blames, 0.0)
        totals = blames.sum(axis=1)
        explained = np.isfinite(totals) & (totals > 0.05 * (bounds - threshold))
        widths = np.where(wide, (highs - lows) / (self._landscape.high - self._landscape.low), 0.0)
        sides = np.where(explained[:, None], blames, widths).argmax(axis=1)
        splits = wide.any(axis=1)
        self._closed = max(self._closed, bounds[~splits].max(initial=-math.inf))
        cut, middles = np.arange(lows.shape[1]) == sides[:, None], lows / 2 + highs / 2
        self._halves += [
            _Boxes(lows, np.where(cut, middles, highs), bounds, alive).take(splits),
            _Boxes(np.where(cut, middles, lows), highs, bounds, alive).take(splits),
        ]


def _packed(form: Affine) -> Affine:
    """Give each field the one layout that the kernel is compiled for."""
    return Affine(*(np.require(part, requirements=("C", "W")) for part in form))


def _of_arms(rewards: Floats, gamma: float) -> tuple[float, Floats]:
    """Bound ``max_b r(b) - p.r + (1 / p_b - 1) / (4 gamma)`` at inverse gap weighting's p."""
    if not gamma:
        return math.inf, rewards
    gaps, rounding = rewards.max() - rewards, (len(rewards) + 8) * EPS
    p = inverse_gap_weighting(rewards, gamma)
    scores = (p @ gaps + 1 / (4 * gamma * p)) * (1 + 4 * rounding) - (gaps + 1 / (4 * gamma))
    return float(scores.max()), p


class _Plan(NamedTuple):
    """The working set's answer."""

    lower: float
    p: Floats
    prior: Floats
    tolerance: float


class ParametricProgram(Adjustable):
    """``min_p max_theta max_b  r(b) - p.r - gamma p.D``, for theta in a box.

    A solution's ``warm`` is the (members, parameters) points of its witness. If the landscape has a
    fault, the upper end rests on the range of the rewards alone. ``arms`` gives the reference's
    rewards, and a gamma at which unrelated arms under squared error are at least as hard.
    """

    def __init__(
        self,
        landscape: Landscape,
        gamma: float,
        rules: Rules | None = None,
        arms: Callable[[], tuple[Floats, float]] | None = None,
    ) -> None:
        self._arms = arms
        self.landscape, self.gamma, self._rules = landscape, gamma, rules or Rules()
        self._proves = landscape.fault is None
        self._sample = landscape.sample
        rewards, available = self._sample.rewards, self._rules.available
        self._comparators: Mask = (
            np.ones(rewards.shape[1], bool) if available is None else available
        )
        self._rounding = _ROUNDING_SHARE * float(np.abs(rewards).max())
        self._largest_gap = float(np.ptp(rewards, axis=1).max())
        self._witness: Floats | None = None

    def under(self, rules: Rules) -> "ParametricProgram":
        return ParametricProgram(self.landscape, self.gamma, rules)

    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Solve the program. A named solver gets the game of the witness, for the lower end."""
        rows = self._sample if warm is None else self._sample.joined(self.landscape.rows(warm))
        found = self._search(rows, None, tolerance)
        game = self.landscape.game(found.warm, self.gamma).under(self._rules).solve(solver=solver)
        self._witness = found.warm
        return self._with_lower(found.but(prior=game.prior), game.lower)

    def estimate(self, share: float, warm: Floats | None, deadline: Deadline) -> Solution:
        """Search locally, to a share of the value. The lower end is not padded."""
        rows = self._sample if warm is None else self._sample.joined(self.landscape.rows(warm))
        rows, plan, found = self._cut(rows, None, None, deadline, share)
        return self._solution(rows, plan, math.inf, plan.p, found)

    def worst_case(self, p: Floats) -> Solution:
        """Bracket the adversary's best payoff against ``p``."""
        found = self._search(self._sample, p, None)
        lower = self.landscape.game(found.warm, self.gamma).worst_case(p).lower
        return self._with_lower(found, lower)

    def bracket(self, p: ArrayLike, prior: ArrayLike) -> tuple[float, float]:
        """Bracket the DEC by ``p``, and by a prior on the witness of the last solve."""
        if self._witness is None:
            raise InputError(
                "prior weighs the witness of a solve, and there was none. Solve first."
            )
        p = as_weights(p, "p", "decision", as_names(None, len(self._comparators), "decisions"))
        lower = self.landscape.game(self._witness, self.gamma).bracket(p, prior)[0]
        return lower, self.worst_case(p).upper

    def to_cvxpy(self) -> Any:
        """Refuse: the adversary's problem is not convex."""
        raise InputError(
            "A ParametricClass has no convex program to state. The finite class result.members "
            "has one, whose value is the lower end."
        )

    def _with_lower(self, found: Solution, lower: float) -> Solution:
        """Put in the padded lower end. Only a crossing by rounding is mended."""
        upper = max(found.upper, min(lower, found.upper + self._rounding))
        estimate = min(max(found.details["estimate"], lower), upper)
        return found.but(lower=lower, upper=upper, estimate=estimate)

    def _search(self, rows: Rows, held: Floats | None, tolerance: float | None) -> Solution:
        """Alternate the local search and the proof, with ``p`` held if one is given."""
        deadline = Deadline(self.landscape.time_limit)
        upper, p = math.inf, held
        while True:
            rows, plan, found = self._cut(rows, held, tolerance, deadline.share(0.5))
            if not self._proves:
                note = f"The search is not proved to have found the worst: {self.landscape.fault}."
                return self._solution(rows, plan, self._crude(plan.p), plan.p, found, note)
            tree = self._prove(plan, found, deadline)
            if p is None or tree.upper <= upper:
                upper, p = tree.upper, plan.p
            for more in tree.found:
                rows = rows.joined(more)
            hurt = max(tree.best, found) > plan.lower + _FOUND * plan.tolerance
            if upper - plan.lower <= plan.tolerance or deadline.passed or not hurt:
                break
        found = float(rows.payoffs(p, self.gamma)[:, self._comparators].max())
        notes = ["The proof is unfinished."] if upper - plan.lower > plan.tolerance else []
        if notes and held is None and self._arms and (other := _of_arms(*self._arms()))[0] < upper:
            upper, p = other
            notes.append("So p and the upper end are those of inverse gap weighting.")
        return self._solution(rows, plan, upper, p, found, *notes).but(cold=deadline.cold)

    def _crude(self, p: Floats) -> float:
        """Bound the payoff with no enclosure: ``p`` may lose the widest gap, and learn nothing."""
        if math.isinf(gap := self.landscape.widest_gap):
            return gap
        return gap * (1 - float(p[self._comparators].min()) + (len(p) + 8) * EPS)

    def _solution(
        self, rows: Rows, plan: _Plan, upper: float, p: Floats, found: float, *notes: str
    ) -> Solution:
        used = np.flatnonzero(plan.prior)
        points, rewards, _ = rows.take(used)
        ends = plan.lower, float(upper), p, plan.prior[used], plan.tolerance
        return Solution(
            *ends,
            points,
            rewards,
            searched=True,
            notes=notes,
            certificate={"parameters": points},
            estimate=found,
            proved=self._proves,
            kind=ParametricResult,
        )

    def _cut(
        self,
        rows: Rows,
        held: Floats | None,
        tolerance: float | None,
        deadline: Deadline,
        share: float = VALUE_SHARE,
    ) -> tuple[Rows, _Plan, float]:
        """Add members until none found hurts ``p``. Return the most that one earns, too."""
        thorough = False
        for _ in range(_MAX_ROUNDS):
            plan = self._plan(rows, held, tolerance, share)
            # A few steps from the best rows do for most rounds. The last one looks harder.
            starts, steps = (2, 3) if not thorough else (3, 12) if self._proves else (12, 30)
            if len(self.landscape.low) > 2 and not ready(trust_steps, within=deadline.left):
                starts, steps = 2, 1
            new = self._climb(rows, plan.p, starts, steps, plan.tolerance / 50)
            found = float(new.payoffs(plan.p, self.gamma)[:, self._comparators].max())
            settled = found <= plan.lower + _FOUND * plan.tolerance
            rows = rows.joined(new)
            if (settled and (thorough or share > VALUE_SHARE)) or deadline.passed:
                break
            thorough = settled
        return rows, plan, found

    def _plan(
        self, rows: Rows, held: Floats | None, tolerance: float | None, share: float
    ) -> _Plan:
        if held is not None:
            payoffs = rows.payoffs(held, self.gamma).max(axis=1)
            lower, prior = float(payoffs.max()), np.eye(1, len(payoffs), int(payoffs.argmax()))[0]
            return _Plan(lower, held, prior, tolerance or self._tolerance(lower, share))
        gaps = rows.rewards.max(axis=1, keepdims=True) - rows.rewards
        divergences = rows.divergences

        def solve(gamma: float) -> Solution:
            return GameProgram.from_tables(gaps, divergences, gamma).under(self._rules).solve()

        exact = solve(self.gamma)
        tolerance = tolerance or self._tolerance(exact.lower, share)
        # The p of a slightly smaller gamma explores more. That costs a share of the value, and
        # buys a margin against each far model of that share of its gap, which is far larger.
        allowed = _SAFETY * tolerance
        discount = allowed / max(abs(exact.lower), 100 * allowed, 1e-300)
        for _ in range(3):
            safer = solve(self.gamma * (1 - discount))
            if (cost := safer.upper - exact.lower) <= 1.1 * allowed:
                return _Plan(exact.lower, safer.p, exact.prior, tolerance)
            discount *= 0.9 * allowed / cost
        return _Plan(exact.lower, exact.p, exact.prior, tolerance)

    def _tolerance(self, value: float, share: float) -> float:
        if abs(value) <= self._rounding:
            return _ZERO_SHARE * self._largest_gap + self._rounding + 1e-100
        return share * abs(value) + self._rounding

    def _climb(self, rows: Rows, p: Floats, starts: int, steps: int, accuracy: float) -> Rows:
        """Climb from the best row for each comparator, and from the best few of the sample."""
        payoffs = rows.payoffs(p, self.gamma)
        # The sample is ranked without the heaviest decision's penalty, which one step undoes.
        light = self._sample._replace(roots=self._sample.roots * (p < p.max())[:, None])
        spread = np.argsort(-light.payoffs(p, self.gamma), axis=0)[: starts - 2]
        best = np.flatnonzero(self._comparators)
        best = best[np.argsort(-payoffs.max(axis=0)[best])[: _MOST_STARTS * max(starts - 1, 1)]]
        places = np.vstack([payoffs.argmax(axis=0), spread])[:, best]
        return climb(
            self.landscape,
            rows.take(places.ravel()),
            np.tile(best, len(places)),
            p,
            self.gamma,
            steps=steps,
            accuracy=accuracy,
        )

    def _prove(self, plan: _Plan, found: float, deadline: Deadline) -> Tree | LinkTree:
        """Grow a tree until it is done, or has found a member that calls for another ``p``."""
        landscape, given = self.landscape, (plan.p, self.gamma, self._comparators)
        linear = landscape.predictors if len(landscape.low) > _FEW_PARAMETERS else None
        tree = Tree(landscape, *given) if linear is None else LinkTree(landscape, linear, *given)
        target, further = plan.lower + _PROVED * plan.tolerance, float(_FURTHER_BATCHES)
        # Past this moment, a new tree would have no time to get as far as this one.
        restart_by = deadline.share(0.5)
        while further > 0 and not tree.finished:
            best = max(tree.best, found)
            hurt = best > plan.lower + (_FOUND + _PROVED) / 2 * plan.tolerance
            tree.grow(best + (best - plan.lower) / 4 if hurt else target)
            further += -1 if hurt and not restart_by.passed else 0.5
            if deadline.passed:
                break
        return tree
