"""A user's function of the parameters: its values at points, and its enclosures on boxes."""

import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.classes.parametric.batch import Batch
from decopt.classes.parametric.box import Box
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, SUM_TOLERANCE
from decopt.core.names import Names, as_names
from decopt.core.references import spelled
from decopt.numerics.intervals.affine import Affine, within
from decopt.numerics.intervals.calling import Rebinding, call, watched
from decopt.numerics.intervals.link import Link
from decopt.numerics.intervals.tracing import Traced, UntraceableError, is_users

#: How far past its range a value may be rounded, as a share of the range's end or of 1.
_STRAY = 1e-14
#: The search for invalid values follows this many boxes, and halves each side this often.
_BEAM, _DEPTH = 64, 48
#: By this share of the largest value, two runs of a function on numbers may differ.
_SLACK = 1e-12


class Formula:
    """A function that gives each decision a number in ``limits``, or the chances of outcomes."""

    _rebinds = Rebinding.NOTHING

    def __init__(
        self,
        function: Callable[..., Any],
        argument: str,
        box: Box,
        limits: tuple[float, float] = (-math.inf, math.inf),
        remedy: str = "",
        context: Any = None,
        batched: bool = False,
    ) -> None:
        """A ``context`` is the second argument. ``batched`` is quicker, and not for proofs."""
        if not callable(function):
            raise InputError(
                f"{argument} is a {type(function).__name__}; give a function of theta. A table of "
                "models is a FiniteClass."
            )
        self.function, self._argument, self._box = function, argument, box
        self._limits, self._remedy, self._batched = limits, remedy, batched
        self._rest = () if context is None else (context,)
        #: What it returned at the center, whose labels may name the decisions.
        self.first = self._call((center := box.at(np.full(len(box.names), 0.5))).copy())
        self.shape = self._numbers(self.first, center).shape
        self.names: Names = as_names(None, self.shape[0] if self.shape else 0, "decisions")

    def _together(self, points: Floats) -> Floats | None:
        """Evaluate in one call, if the function allows it and two points agree."""
        try:
            with np.errstate(all="ignore"):
                found = self.function(Batch(points.T.copy(), self._box.names), *self._rest)
            values = np.moveaxis(found.values, -1, 0).astype(float)
        except Exception:
            return None
        ends = self._one_by_one(points[[0, -1]])
        same = values.shape == (len(points), *self.shape)
        return values if same and (abs(values[[0, -1]] - ends) <= 1e-9 * abs(ends)).all() else None

    def _one_by_one(self, points: Floats) -> Floats:
        values = np.empty((len(points), *self.shape))
        with np.errstate(all="ignore"):
            for at, point in enumerate(points.copy()):
                found = self._numbers(self._call(point), points[at])
                if found.shape != self.shape:
                    raise InputError(
                        f"{self._at(points[at])} has shape {found.shape}, but {self.shape} at the "
                        "center of the box. Return the same decisions at every theta."
                    )
                values[at] = found
        return values

    def values(self, points: Floats) -> Floats:
        """Evaluate at each point, and refuse any value that no model could have."""
        values = self._together(points) if self._batched and len(points) > 2 else None
        values = self._one_by_one(points) if values is None else values
        least, most = max(self._limits[0], -MAX_MAGNITUDE), min(self._limits[1], MAX_MAGNITUDE)
        if not least <= values.min() <= values.max() <= most:
            stray = _STRAY * (most if most < 1e15 else least == 0)
            if (bad := ~((values >= least - stray) & (values <= most + stray))).any():
                row, decision = np.argwhere(bad)[0][:2]
                value = values[bad][0]
                finite = "Narrow the bounds to where it is finite, or mend the formula."
                raise InputError(
                    f'{self._at(points[row])} gives decision "{self.names[decision]}" the value '
                    f"{value:.15g}. {self._remedy if abs(value) <= MAX_MAGNITUDE else finite}"
                )
            values = np.clip(values, least, most)
        if values.ndim == 3 and (off := np.abs(values.sum(axis=2) - 1) > SUM_TOLERANCE).any():
            row, decision = np.argwhere(off)[0]
            raise InputError(
                f'{self._at(points[row])} gives decision "{self.names[decision]}" chances that sum '
                f"to {values[row, decision].sum():.9g}. Divide them by their sum."
            )
        return values

    def enclose(self, theta: Traced) -> Traced:
        """Run on boxes. The enclosures hold at every theta at which the function is valid."""
        found = call(self.function, theta, *self._rest, rebinds=self._rebinds)
        return found.like(found.inside(*self._limits))

    def link(self, slopes: Floats | None = None) -> Link | None:
        """Write the function, which has no fault, as curves of linear forms, if it is such."""
        theta = Traced.of_boxes(self._box.low[None], self._box.high[None], self._box.names)
        theta.run.steps = []
        with np.errstate(all="ignore"):
            found = call(self.function, theta, *self._rest, rebinds=self._rebinds)
            return Link.of(found.form, theta.run.steps, slopes)

    def fault(self, points: Floats, values: Floats) -> str | None:
        """Say why the function, which gave these values, cannot be run on boxes, if it cannot."""
        # The points are taken backwards, which also shows up a function that remembers the last.
        again = self.values(points[::-1])[::-1]
        if (changed := np.abs(again - values) > _SLACK * np.abs(values).max()).any():
            raise InputError(
                f"{self._at(points[np.argwhere(changed)[0, 0]])} gave {values[changed][0]:.15g} "
                f"and then {again[changed][0]:.15g}. It must depend on theta alone: draw any "
                "random numbers outside it, and copy an outside array before changing it."
            )
        faults = {}
        for self._rebinds in Rebinding:
            try:
                with np.errstate(all="ignore"), watched(self._rebinds):
                    form = self.enclose(Traced.of_boxes(points, points, self._box.names)).form
            except Exception as error:
                faults[self._rebinds] = describe_fault(error, self._argument)
            else:
                return disagreement(form, values, self._argument) or self._search_for_invalid()
        return faults[Rebinding.FUNCTIONS]

    def _search_for_invalid(self) -> str | None:
        """Follow the boxes whose enclosures allow a NaN, a pole or a value out of range.

        Refuse any such value. If the function hides one, its enclosures fail: return that fault.
        """
        box = self._box
        lows, highs = box.low[None], box.high[None]
        sides = np.flatnonzero(box.high > box.low).tolist()
        for side in sides * _DEPTH:
            with np.errstate(all="ignore"):
                theta = Traced.of_boxes(lows, highs, box.names)
                form = call(self.function, theta, *self._rest, rebinds=self._rebinds).form
                low, high = (part.reshape(-1, len(lows)) for part in (form.low, form.high))
                excess = np.fmax(self._limits[0] - low, high - self._limits[1]).max(axis=0)
                unbounded = ~np.isfinite((high - low).max(axis=0))
                theta.like(form).inside(*self._limits)
            if not len(suspects := np.flatnonzero(theta.run.doubts | unbounded)):
                return None
            middles = (lows / 2 + highs / 2)[suspects]
            values = self.values(middles)
            doubted = Affine(*(part[..., suspects] for part in within(form, *self._limits)))
            if fault := disagreement(doubted, values, self._argument):
                return fault
            sizes = np.abs(values).reshape(len(middles), -1).max(axis=1)
            # Unbounded boxes go first, and among them those where the function is largest.
            keys = np.where(unbounded[suspects], sizes, np.nan_to_num(excess[suspects]))
            order = np.lexsort((-keys, ~unbounded[suspects]))[:_BEAM]
            lows, highs, cut = lows[suspects[order]], highs[suspects[order]], middles[order, side]
            worst, count = middles[order[0]], len(lows)
            lows, highs = np.tile(lows, (2, 1)), np.tile(highs, (2, 1))
            highs[:count, side] = lows[count:, side] = cut
        if sides and unbounded.any():
            raise InputError(
                f"{self._argument} has a pole, or divides 0 by 0, near "
                f"{spelled(box.names, worst)}. Narrow the bounds, or mend the formula."
            )
        return None

    def _call(self, point: Floats) -> Any:
        try:
            return self.function(self._box.argument(point), *self._rest)
        except Exception as error:
            named = "" if self._box.is_named else f", an array of {len(point)},"
            rest = "and then the context" if self._rest else "as its one argument"
            raise InputError(
                f"{self._at(point)} raised {error!r}. It takes theta{named} {rest}, "
                "and must work on the whole box."
            ) from error

    def _numbers(self, found: Any, point: Floats) -> Floats:
        try:
            array = np.asarray(found)
            if array.dtype.kind in "fiubO":
                return array.astype(float, copy=False)
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"{self._at(point)} returned {found!r:.60}; return one real number for each decision."
        )

    def _at(self, point: Floats) -> str:
        context = "".join(f" and the context {it!r:.80}" for it in self._rest)
        return f"{self._argument} at {spelled(self._box.names, point)}{context}"


def disagreement(form: Affine, values: Floats, subject: str) -> str | None:
    """Name the fault if enclosures miss the values that numbers give, one row for each box."""
    values, slack = np.moveaxis(values, 0, -1), _SLACK * max(np.abs(values).max(), 1.0)
    if (
        form.low.shape != values.shape
        or ((values < form.low - slack) | (values > form.high + slack)).any()
    ):
        return f"{subject} gives other values on intervals than on numbers"
    return None


def describe_fault(error: BaseException, subject: str) -> str:
    """Name the operation that failed on intervals, and the user's line that asked for it."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users(frame.f_globals)
    ]
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, UntraceableError):
        cause = cause.__cause__ or cause.__context__
    operation = f"{error!r:.120}" if cause is None else str(cause)
    place = f", in line {frames[-1][1]}" if frames else ""
    return f"{subject} cannot be run on intervals ({operation}{place})"
