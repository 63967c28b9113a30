"""Branch and bound on the adversary's payoff against one ``p``, over the whole box."""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.parametric import climb
from decopt.classes.parametric.climb import Enclosure, Landscape, Rows
from decopt.core.arrays import EPS, Floats, Mask
from decopt.numerics.intervals import forms
from decopt.numerics.intervals.forms import Form

#: The numbers in one array of a batch of boxes, which then stays near the cache.
_BATCH_CELLS = 60_000
#: The most numbers that describe open boxes: about 300 MB, while they are sorted.
MAX_OPEN_CELLS = 2 * 10**7
#: A side is not split below this share of its ends' size.
_NARROWEST = 16 * EPS
#: How many of a batch's most promising points are evaluated.
_TRIALS = 8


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
        boxes = self._due.take(slice(self._batch))
        self._due = self._due.take(slice(self._batch, None))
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
        charge = forms.combine(prices[None], offsets) if self._gamma else forms.constant([0], roots)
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
        bounds, values, points, blames, struck = climb.bound_boxes(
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


def _packed(form: Form) -> Form:
    """Give each field the one layout that the kernel is compiled for."""
    return Form(*(np.require(part, requirements=("C", "W")) for part in form))
