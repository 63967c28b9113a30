"""Mean rewards cut out by linear inequalities, such as boxes and Lipschitz functions."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import Chart, Extent, ModelClass, heavy
from decopt.classes.convex.polytope_program import PolytopeProgram
from decopt.classes.convex.shape import Shape
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_number, as_shaped, as_vector, in_order, refuse_where
from decopt.core.names import Labels, Names, as_names, labels, listing
from decopt.core.references import ReferenceLike

#: A step of the solver takes about decisions^4 operations and decisions^3 numbers.
MAX_DECISIONS = 256
#: The most inequalities x decisions.
MAX_ENTRIES = 2 * 10**6


class PolytopeClass(Printable, ModelClass):
    """Every vector ``f`` of mean rewards with ``matrix @ f <= bound``, under squared error.

    An equation is a pair of opposite rows. A result's witness meets equations to rounding, for
    which the bracket is padded, and every other row exactly.

    The set may be unbounded, if gamma is positive. A ``p`` that skips a decision whose mean can
    rise without end has an infinite ``score``. If it skips any other unbounded mean, the upper end
    assumes that this stays within 100 times the reference's distance to the faces and to the other
    worst means, and ``searched`` is true.

    Parameters
    ----------
    matrix : (inequalities, decisions)
        The columns of a pandas frame become the names of the decisions.
    bound : (inequalities,)
        The right side of each row.

    Raises
    ------
    InputError
        If the set is empty. The message names the rows that conflict.

    Examples
    --------
    >>> from decopt import dec
    >>> ordered = PolytopeClass([[1, -1, 0], [0, 1, -1]], [0.1, 0.1])
    >>> round(dec(ordered, 100.0, reference=[0.5, 0.5, 0.5]).value, 6)
    0.005
    """

    def __init__(
        self, matrix: ArrayLike, bound: ArrayLike, *, decision_names: Labels = None
    ) -> None:
        layout = ("inequalities", "decisions")
        rows, decisions = as_shaped(matrix, "matrix", layout).shape
        _check_decisions(decisions)
        given = labels(matrix, "columns", decision_names)
        self.decision_names = as_names(given, decisions, "decision_names")
        _check_entries(rows * decisions, rows)
        self.matrix = as_floats(matrix, "matrix", layout)
        self.bound = as_floats(bound, "bound", layout[:1])
        if len(self.bound) != rows:
            raise InputError(
                f"bound has {len(self.bound)} entries; give one for each of matrix's {rows} rows."
            )
        self._shape = Shape(self.matrix, self.bound)

    @classmethod
    def box(cls, lower: ArrayLike, upper: ArrayLike, *, decision_names: Labels = None) -> Self:
        """Independent arms, each with its mean from ``lower`` to ``upper``.

        Parameters
        ----------
        lower, upper : (decisions,)
            One of the two may be a single number, and an infinite entry is no limit.

        Examples
        --------
        >>> PolytopeClass.box(0, [1, 1, 0.5]).bound.tolist()
        [1.0, 1.0, 0.5, 0.0, 0.0, 0.0]
        """
        given = labels(upper, "index", labels(lower, "index", decision_names))
        sized: list[Any] = [side for side in (upper, lower, given) if np.iterable(side)]
        if not sized:
            raise InputError(
                "lower and upper are both single numbers, so the decisions cannot be counted. "
                "Give one of them for each decision, or give decision_names."
            )
        _check_decisions(len(sized[0]))
        names = as_names(given, len(sized[0]), "decision_names")
        matrix, bound = _range_rows(lower, upper, names, ("lower", "upper"))
        return cls(*_padded(matrix, bound), decision_names=names)

    @classmethod
    def lipschitz(
        cls,
        points: ArrayLike,
        constant: float = 1.0,
        *,
        bounds: tuple[Any, Any] | None = (0, 1),
        decision_names: Labels = None,
    ) -> Self:
        """Means with ``|f(x) - f(y)| <= constant * |x - y|``, in Euclidean distance.

        Pairs that other rows imply are left out of ``matrix``. For another metric, give the class
        a row ``f[i] - f[j] <= distance[i, j]`` for each ordered pair.

        Parameters
        ----------
        points : (decisions,) or (decisions, dimensions)
            Where the decisions lie. Points on a line solve fastest in sorted order.
        constant
            The steepest slope.
        bounds
            The least and the largest mean, each as in :meth:`box`. ``None`` is no limit.

        Examples
        --------
        >>> PolytopeClass.lipschitz([0, 0.25, 1], bounds=None).bound.tolist()
        [0.25, 0.75, 0.25, 0.75]
        """
        layout = ("decisions", "dimensions")[: 1 + (np.asarray(points, dtype=object).ndim > 1)]
        places = as_floats(points, "points", layout)
        _check_decisions(len(places))
        names = as_names(labels(points, "index", decision_names), len(places), "decision_names")
        constant = as_number(constant, "constant", high=1e100)
        bounds = (-np.inf, np.inf) if bounds is None else bounds
        if not isinstance(bounds, (tuple, list, np.ndarray)) or len(bounds) != 2:
            raise InputError(f"bounds is {bounds!r}; give the pair (lower, upper), or None.")
        limits, levels = _range_rows(bounds[0], bounds[1], names, ("bounds[0]", "bounds[1]"))
        first, second, distances = _neighbours(places.reshape(len(places), -1))
        _check_entries(2 * len(first) * len(names), 2 * len(first))
        slopes = np.eye(len(names))[first] - np.eye(len(names))[second]
        matrix = np.vstack([slopes, -slopes, limits])
        bound = np.concatenate([constant * distances, constant * distances, levels])
        return cls(*_padded(matrix, bound), decision_names=names)

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> PolytopeProgram:
        """Compile the offset DEC. ``dec_program`` is the checked way in.

        :meta private:
        """
        if divergence != "squared":
            raise InputError(
                f'divergence is "{divergence}", but a PolytopeClass has means alone. Use "squared".'
            )
        return PolytopeProgram(self._shape, np.asarray(self.outside(reference, "reference")), gamma)

    def extent(self) -> Extent:
        return Extent(inequalities=(self.matrix, self.bound))

    def chart(self, sigma: float) -> Chart:
        def hard(means: Floats, gamma: float, deadline: Deadline) -> tuple[float, Floats]:
            found = PolytopeProgram(self._shape, means, gamma / (4 * sigma**2)).solve()
            points = means[None] if found.witness is None else heavy(found.witness, found.prior)
            return found.lower, points

        def inside(points: Floats) -> Floats:
            reach = ((points - center) @ self.matrix.T / room).max(axis=1, initial=0.0)
            return np.asarray(
                center + (points - center) / np.maximum(reach * (1 + 1e-6), 1)[:, None]
            )

        center = self._shape.center
        room = self.bound - self.matrix @ center
        is_solid = (room > 1e-6 * (np.abs(self.matrix) @ np.abs(center))).all()
        table = partial(FiniteClass.gaussian, sigma=sigma, decision_names=self.decision_names)
        return Chart(center[None], hard, table, sigma, inside=inside if is_solid else None)

    def _title(self) -> str:
        rows, decisions = self.matrix.shape
        size = counted(rows, "inequality", "inequalities")
        return f"PolytopeClass: {size} on {counted(decisions, 'decision')}"

    def _rows(self) -> Rows:
        return [("decisions", listing(self.decision_names))]


def _check_decisions(decisions: int) -> None:
    if not 0 < decisions <= MAX_DECISIONS:
        raise InputError(
            f"The class has {decisions:,} decisions; a PolytopeClass takes 1 to {MAX_DECISIONS}."
        )


def _check_entries(entries: int, rows: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(
            f"The {rows:,} inequalities would take {entries:,} numbers to solve with; the limit is "
            f"{MAX_ENTRIES:,}. Use fewer inequalities or fewer decisions."
        )


def _range_rows(
    lower: Any, upper: Any, names: Names, arguments: tuple[str, str]
) -> tuple[Floats, Floats]:
    """Return the rows that keep each mean within its finite limits."""
    low, high = (
        _side(lower, arguments[0], names, -np.inf),
        _side(upper, arguments[1], names, np.inf),
    )
    remedy = f"it is above {arguments[1]} there, which leaves the class empty."
    refuse_where(low > high, low, arguments[0], remedy, [("decision", names)])
    axes, levels = np.eye(len(names)), np.concatenate([high, 0.0 - low])
    return np.vstack([axes, 0.0 - axes])[levels < np.inf], levels[levels < np.inf]


def _side(values: Any, argument: str, names: Names, no_limit: float) -> Floats:
    """Check one limit for each decision, letting through the infinity that means no limit."""
    if not np.iterable(values):
        values = [values] * len(names)
    values = in_order(values, argument, "decision", names)
    absent = [entry is None or (np.isscalar(entry) and entry == no_limit) for entry in values]
    if any(absent):
        values = [0.0 if gone else entry for entry, gone in zip(values, absent, strict=True)]
    return np.where(absent, no_limit, as_vector(values, argument, "decision", names))


def _padded(matrix: Floats, bound: Floats) -> tuple[Floats, Floats]:
    """Stand in ``0 <= 0`` for no inequalities at all."""
    return (matrix, bound) if len(bound) else (np.zeros((1, matrix.shape[1])), np.zeros(1))


def _neighbours(places: Floats) -> tuple[Ints, Ints, Floats]:
    """List the pairs of points that have no third on the segment between them, with distances."""
    distances = np.array([np.hypot.reduce(np.abs(places - place), axis=1) for place in places])
    needed = np.triu(np.ones(distances.shape, dtype=bool), 1)
    for via in distances:
        detours = via[:, None] + via
        shorter = np.maximum(via[:, None], via) < distances
        needed &= ~(shorter & (detours <= distances * (1 + 4 * EPS)))
    first, second = np.nonzero(needed)
    return first, second, distances[first, second]
