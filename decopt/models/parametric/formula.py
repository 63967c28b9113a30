"""A user's function of the parameters: its values at points, and its enclosures on boxes."""

import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, SUM_TOLERANCE
from decopt.models.parametric.box import Box
from decopt.names import Names, as_names
from decopt.references import spelled
from decopt.solvers.parametric.tracing import Traced, UntraceableError

#: How far past its range a value may be rounded, as a share of the range's end or of 1.
_STRAY = 1e-14
#: The search for invalid values follows this many boxes, and halves each side this often.
_BEAM, _DEPTH = 64, 48


class Formula:
    """A function that gives each decision a number in ``limits``, or the chances of outcomes."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        argument: str,
        box: Box,
        limits: tuple[float, float] = (-math.inf, math.inf),
        remedy: str = "",
    ) -> None:
        if not callable(function):
            raise InputError(
                f"{argument} is a {type(function).__name__}; give a function of theta. A table of "
                "models is a FiniteClass."
            )
        self.function, self._argument, self._box = function, argument, box
        self._limits, self._remedy = limits, remedy
        #: What it returned at the center, whose labels may name the decisions.
        self.first = self._call(center := box.at(np.full(len(box.names), 0.5)))
        self.shape = self._numbers(self.first, center).shape
        self.names: Names = as_names(None, self.shape[0] if self.shape else 0, "decisions")

    def values(self, points: Floats) -> Floats:
        """Evaluate at each point, and refuse any value that no model could have."""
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
        found = theta.like(theta.lift(self.function(theta)))
        return found.like(found.inside(*self._limits))

    def fault(self, points: Floats) -> str | None:
        """Say why the function cannot be run on boxes, if it cannot."""
        try:
            with np.errstate(all="ignore"):
                form = self.enclose(Traced.of_boxes(points, points, self._box.names)).form
        except Exception as error:
            return describe_fault(error, self._argument)
        values = np.moveaxis(self.values(points), 0, -1)
        slack = 1e-6 * np.abs(values).max()
        if (
            form.shape != self.shape
            or ((values < form.low - slack) | (values > form.high + slack)).any()
        ):
            return f"{self._argument} gives other values on intervals than on numbers"
        return None

    def search_for_invalid(self) -> None:
        """Follow the boxes whose enclosures allow a NaN, a pole or a value out of range."""
        box = self._box
        lows, highs = box.low[None], box.high[None]
        sides = np.flatnonzero(box.high > box.low).tolist()
        for side in sides * _DEPTH:
            with np.errstate(all="ignore"):
                theta = Traced.of_boxes(lows, highs, box.names)
                form = theta.lift(self.function(theta))
                low, high = (part.reshape(-1, len(lows)) for part in (form.low, form.high))
                excess = np.fmax(self._limits[0] - low, high - self._limits[1]).max(axis=0)
                unbounded = ~np.isfinite((high - low).max(axis=0))
                theta.like(form).inside(*self._limits)
            if not len(suspects := np.flatnonzero(theta.doubts | unbounded)):
                return
            middles = (lows / 2 + highs / 2)[suspects]
            sizes = np.abs(self.values(middles)).reshape(len(middles), -1).max(axis=1)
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

    def _call(self, point: Floats) -> Any:
        try:
            return self.function(self._box.argument(point))
        except Exception as error:
            named = "" if self._box.is_named else f", an array of {len(point)},"
            raise InputError(
                f"{self._at(point)} raised {error!r}. It takes theta{named} as its one argument, "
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
        return f"{self._argument} at {spelled(self._box.names, point)}"


def describe_fault(error: BaseException, subject: str) -> str:
    """Name the operation that failed on intervals, and the user's line that asked for it."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0]
        not in ("decopt", "numpy", "scipy", "pandas")
    ]
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, UntraceableError):
        cause = cause.__cause__ or cause.__context__
    operation = f"{error!r:.120}" if cause is None else str(cause)
    place = f", in line {frames[-1][1]}" if frames else ""
    return f"{subject} cannot be run on intervals ({operation}{place})"
