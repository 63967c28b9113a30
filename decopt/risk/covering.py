"""A class with listed outcomes as a box of cells, on each of which its corners bound the risk.

On a cell write a point as ``sum_v w_v v`` over the corners. Each chance lies below an affine
function, and its log below a tangent, so ``log P <= sum_v w_v log Q_v`` for slightly inflated
chances ``Q_v``. By Jensen's inequality the likelihood of any run is at most ``sum_v w_v`` times its
likelihood under ``Q_v``. The losses lie below convex functions, so with ``N_v`` a design's expected
pulls or choices under ``Q_v``::

    risk <= max over corners v, u of (l_v . N_u + l_u . N_v) / 2

The excess is of second order in the cell's width, and chances of 0 need no special case.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.deadline import Deadline, now
from decopt.core.experiment import Loss
from decopt.numerics.intervals.affine import Affine
from decopt.risk.setting import finite_outcomes
from decopt.risk.subfamily import Subfamily

#: A cell has two to this power corners.
MAX_PARAMETERS = 6
#: The most cells in a cover, and about how many corners are evaluated at once.
MAX_CELLS, _BATCH = 10**6, 2048


class Corners(NamedTuple):
    """Some cells' (cells, corners, decisions, outcomes) chances and (..., choices) losses."""

    chances: Floats
    losses: Floats
    #: The parameter along which each cell is best split.
    axes: Ints


class Cover(NamedTuple):
    """A bound on the whole box, and the cells that prove it.

    Cell 0 is the box. Split ``i`` halves the cell ``parents[i]`` along ``axes[i]``, into the cells
    ``2 i + 1`` and ``2 i + 2``. ``worst`` holds the middles of the cells with the largest bounds.
    """

    upper: float
    parents: Ints
    axes: Ints
    worst: Floats


class Covering:
    """A parametric class, or the mixtures of a few members stated as one."""

    def __init__(self, box: ParametricClass, label: str, is_mixture: bool) -> None:
        self.box, self._label, self._is_mixture = box, label, is_mixture
        self.low, self.high = box.bounds.T
        self._signs = np.array([*product((-1.0, 1.0), repeat=len(self.low))])

    @classmethod
    def of(cls, models: ModelClass) -> "Covering | None":
        """Return a class's covering, if its outcomes are listed and its parameters are few."""
        table, box, mixes = (extent := models.extent()).table, extent.box, extent.mixes
        chances = None if table is None or table.contexts else finite_outcomes(table)
        if table is None or chances is None:
            return None
        if isinstance(box, ParametricClass):
            return cls(box, models.label, False) if len(box.bounds) <= MAX_PARAMETERS else None
        if not mixes or not 1 < len(chances) <= MAX_PARAMETERS + 1 or chances[0].size > 2000:
            return None
        shown, paid = (partial(_mixed, np.array(vertices)) for vertices in (chances, table.means))
        mixtures = ParametricClass(
            shown,
            [(0.0, 1.0)] * (len(chances) - 1),
            noise="categorical",
            rewards=paid,
            decision_names=models.decision_names,
        )
        return cls(mixtures, models.label, True)

    @property
    def can_prove(self) -> bool:
        """Whether the chances can be enclosed on cells."""
        return self.box.encloses_chances

    def members(self, points: Floats) -> Subfamily:
        """List the members at some points."""
        note = f"The lower end is proved on some members, and so holds for the whole {self._label}."
        parameters = points
        if self._is_mixture:
            parameters = np.array([_mixed(np.eye(len(point) + 1), point) for point in points])
        return Subfamily(self.box.members(points), note, None, parameters)

    def enclose(self, lows: Floats, highs: Floats) -> list[tuple[Floats, Floats, Floats]]:
        """Return the centers, slopes and errors of the chances, and of the rewards, cells first."""
        with np.errstate(all="ignore"):
            return [_cells_first(form) for form in self.box.enclose_chances(lows, highs)]

    def corners(self, lows: Floats, highs: Floats, loss: Loss, rounds: int) -> Corners:
        """Bound the chances and the losses on (cells, parameters) cells."""
        (center, slopes, error), (reward, tilt, doubt) = self.enclose(lows, highs)
        with np.errstate(all="ignore"):
            top = np.maximum(center + error, np.abs(slopes).sum(axis=-1)) * (1 + 64 * EPS) + 1e-300
            shifts = np.einsum("cakp,vp->cvak", slopes, self._signs) / top[:, None]
            chances = top[:, None] * np.exp(shifts) * (1 + 64 * EPS)
            rewards = reward[:, None] + np.einsum("cap,vp->cva", tilt, self._signs)
            slack = (doubt + 64 * EPS * (np.abs(reward) + np.abs(tilt).sum(axis=-1)))[:, None]
            gaps = np.maximum(_best_other(rewards + slack) - (rewards - slack), 0.0)
            spread = np.sqrt(rounds * (slopes**2 / top[..., None]).sum(axis=2).mean(axis=1))
            spread += np.ptp(tilt, axis=1) / (gaps.max(axis=(1, 2))[:, None] + 1e-300)
        if loss.kind == "error":
            is_wrong = ~(gaps.max(axis=1, keepdims=True) <= loss.epsilon)
            gaps = np.broadcast_to(1.0 * is_wrong, gaps.shape)
        widths = (highs - lows) / (self.high - self.low + 1e-300)
        spread = np.nan_to_num(spread, posinf=0.0)
        # A parameter may have no slope in a cell, and still cause its error.
        shares = widths / (widths.max(axis=1, keepdims=True) + 1e-300)  # A cell may be one point.
        scores = spread + shares * spread.max(axis=1, keepdims=True)
        return Corners(chances, gaps, np.nan_to_num(scores + widths * 1e-9).argmax(axis=1))

    def cover(
        self,
        counts: Callable[[Floats], Floats],
        loss: Loss,
        rounds: int,
        target: float,
        deadline: Deadline,
    ) -> Cover:
        """Split the worst cells until the bound reaches a target, or the time runs out.

        ``counts`` takes (models, decisions, outcomes) chances, which may sum to over 1, and bounds
        a design's (models, choices) expected pulls or choices from above. For a final loss a last
        column holds the chance of no choice.
        """
        lows, highs, ids = self.low[None], self.high[None], np.zeros(1, np.int64)
        bounds, axes = self._bounds(lows, highs, counts, loss, rounds)
        parents, cuts, size = [ids[:0]], [ids[:0]], 1
        most, seconds = max(_BATCH // len(self._signs), 8), 0.0
        while bounds.max() > target and size < MAX_CELLS and deadline.left > seconds:
            worst = bounds.argmax()
            if (highs[worst] - lows[worst] <= 1e-13 * (self.high - self.low)).all():
                break  # No split can lower the bound of a point.
            start, count = now(), int(min((bounds > target).sum(), most))
            chosen = np.argpartition(-bounds, count - 1)[:count]
            low, high = halved(lows[chosen], highs[chosen], axes[chosen])
            parents.append(ids[chosen])
            cuts.append(axes[chosen])
            fresh = (
                low,
                high,
                size + np.arange(2 * count),
                *self._bounds(low, high, counts, loss, rounds),
            )
            joined: list[Any] = [
                np.concatenate([np.delete(old, chosen, axis=0), new])
                for old, new in zip((lows, highs, ids, bounds, axes), fresh, strict=True)
            ]
            lows, highs, ids, bounds, axes = joined
            size, seconds = size + 2 * count, now() - start
        hardest = np.argsort(-bounds)[:64]
        middles = lows[hardest] / 2 + highs[hardest] / 2
        return Cover(float(bounds.max()), np.concatenate(parents), np.concatenate(cuts), middles)

    def _bounds(
        self, lows: Floats, highs: Floats, counts: Any, loss: Loss, rounds: int
    ) -> tuple[Floats, Ints]:
        chances, losses, axes = self.corners(lows, highs, loss, rounds)
        largest = losses.max(axis=2, keepdims=True)
        if loss.is_final:
            losses = np.concatenate([losses, largest], axis=2)
        with np.errstate(all="ignore"):
            found = counts(chances.reshape(-1, *chances.shape[2:])).reshape(losses.shape)
            pairs = losses @ found.swapaxes(1, 2)
            bounds = (pairs + pairs.swapaxes(1, 2)).max(axis=(1, 2)) / 2
            bounds = np.fmin(bounds, largest.max(axis=(1, 2)) * (1 if loss.is_final else rounds))
        return np.where(np.isnan(bounds), math.inf, bounds) * (1 + 1e-9), axes


def halved(lows: Floats, highs: Floats, axes: Ints) -> tuple[Floats, Floats]:
    """Halve each cell along its axis. Cell ``i`` becomes the rows ``2 i`` and ``2 i + 1``."""
    lows, highs = lows.repeat(2, axis=0), highs.repeat(2, axis=0)
    at = np.arange(0, len(lows), 2), axes
    highs[at] = lows[at[0] + 1, at[1]] = lows[at] / 2 + highs[at] / 2
    return lows, highs


def _mixed(vertices: Floats, shares: Any) -> Any:
    """Mix some arrays. Each takes its share of what the earlier ones left."""
    total = vertices[-1]
    for at in reversed(range(len(vertices) - 1)):
        total = total + shares[at] * (vertices[at] - total)
    return total


def _cells_first(form: Affine) -> tuple[Floats, Floats, Floats]:
    return (
        np.moveaxis(form.center, -1, 0),
        np.moveaxis(form.slopes, -1, 0),
        np.moveaxis(form.error, -1, 0),
    )


def _best_other(rewards: Floats) -> Floats:
    """Return, for each decision, the largest reward of any other."""
    if rewards.shape[-1] == 1:
        return np.full(rewards.shape, -math.inf)
    second, first = np.moveaxis(np.sort(rewards, axis=-1)[..., -2:, None], -2, 0)
    return np.asarray(np.where(rewards == first, second, first))
