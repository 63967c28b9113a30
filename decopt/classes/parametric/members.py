"""The members of a parametric class: as tables of a few, and as the landscape of them all."""

import math
from collections.abc import Callable
from functools import cached_property, partial, singledispatch
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.box import Box, spread
from decopt.classes.parametric.climb import Enclosure, Predictors, Rows
from decopt.classes.parametric.formula import Formula, describe_fault, disagreement
from decopt.core.arrays import Floats, Ints, frozen
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.inputs import check_size
from decopt.core.names import Labels, Names, as_names, labels
from decopt.noise import Bernoulli, Binomial, Categorical, Exponential, Gaussian, Noise, Poisson
from decopt.noise.base import MeansAlone
from decopt.noise.divergences import TERMS, kl_terms
from decopt.numerics.games.program import GameProgram
from decopt.numerics.intervals import affine
from decopt.numerics.intervals.affine import ROUNDING, Affine
from decopt.numerics.intervals.calling import call, watched
from decopt.numerics.intervals.link import Link
from decopt.numerics.intervals.tracing import Traced

#: The most decisions, counting each outcome of a categorical noise.
MAX_CELLS = 2_000
_SAMPLE = 256


class Squares(NamedTuple):
    """The divergence ``outer(sum of roots^2)``, where ``outer`` is concave and rising."""

    roots: list[Any]
    outer: Callable[[Floats], Floats] | None = None

    def lower_bound(self) -> tuple[Affine, Floats, Affine]:
        """Return an offset, a weight and the (decisions, parts) roots, by a chord of outer."""
        roots = affine.stack([root.form for root in self.roots])
        roots = roots.take(np.arange(math.prod(roots.shape)).reshape(roots.shape).T)
        nothing = affine.constant(np.zeros(roots.shape[0]), roots)
        if self.outer is None:
            return nothing, np.ones(nothing.center.shape), roots
        nearest = np.maximum(np.maximum(roots.low, -roots.high), 0.0)
        least = np.square(nearest).sum(axis=1) * (1 - ROUNDING)
        most = np.square(np.maximum(roots.high, -roots.low)).sum(axis=1) * (1 + ROUNDING)
        first, last = self.outer(least) * (1 - ROUNDING), self.outer(most) * (1 - ROUNDING)
        # Any slope will do: the offset is what keeps the line under both ends.
        weights = np.nan_to_num(np.maximum((last - first) / (most - least), 0.0), posinf=0.0)
        rises = (np.nan_to_num(weights * end) * (1 + ROUNDING) for end in (least, most))
        offsets = np.minimum(first - next(rises), last - next(rises))
        lost = np.nan_to_num(1 - (first + last) / 2 / self.outer(least / 2 + most / 2))
        blame = roots.blame + np.abs(roots.slopes) * np.maximum(lost, 0.0)[:, None, None]
        known = nothing._replace(center=offsets, low=offsets, high=offsets)
        return known, weights, roots._replace(blame=blame)


@singledispatch
def as_squares(
    noise: Noise, divergence: str, means: Any, reference: Floats, played: Ints
) -> Squares:
    """Write a built-in noise's Hellinger or KL at the played decisions as squares."""
    raise NotImplementedError(type(noise))


@as_squares.register
def _(noise: Gaussian, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    sigma = np.broadcast_to(noise.sigma, reference.shape)[played]
    root = (means - reference[played]) / (sigma * math.sqrt(2))
    return Squares([root], None if divergence == "kl" else lambda kl: -2 * np.expm1(-kl / 4))


@as_squares.register
def _(noise: Bernoulli, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    return Squares(_both_sides(divergence, means, reference[played], 1.0))


@as_squares.register
def _(noise: Binomial, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    trials = noise.trials

    def outer(total: Floats) -> Floats:
        return np.asarray(-2 * np.expm1(trials * np.log1p(-np.minimum(total / trials / 2, 1.0))))

    roots = _both_sides(divergence, means, reference[played], trials)
    return Squares(roots, None if divergence == "kl" else outer)


@as_squares.register
def _(noise: Poisson, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    root = _root(divergence, means, reference[played])
    return Squares([root], None if divergence == "kl" else lambda total: -2 * np.expm1(-total / 2))


@as_squares.register
def _(noise: Exponential, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    ratios = means / reference[played]
    if divergence == "hellinger":
        # With s the square of this root, the affinity 2 sqrt(x) / (1 + x) is 2 / (2 + s).
        return Squares([ratios**0.25 - ratios**-0.25], lambda total: 2 / (1 + 2 / total))

    def root(x: Floats) -> Floats:
        return np.asarray(np.sign(x - 1) * np.sqrt(kl_terms(np.ones(1), x, 1 - x)))

    def slope(x: Floats) -> Floats:
        return np.where(x == 1, math.sqrt(0.5), (x - 1) / (2 * x * root(x)))

    return Squares([ratios.like(affine.along(ratios.inside(0.0), root, slope))])


@as_squares.register
def _(noise: Categorical, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    return Squares(list(_root(divergence, means, reference[played]).T))


def _both_sides(divergence: str, means: Any, reference: Floats, total: float) -> list[Any]:
    return [
        _root(divergence, means, reference),
        _root(divergence, total - means, total - reference),
    ]


def _root(divergence: str, mass: Traced, reference: Floats) -> Any:
    """Enclose the signed root of one outcome's term. It is concave and rising in the mass."""
    if divergence == "hellinger":
        return np.sqrt(mass) - np.sqrt(reference)
    center = reference[..., None]

    def root(x: Floats) -> Floats:
        roots = np.sign(x - center) * np.sqrt(kl_terms(x, center, x - center))
        return np.where(center > 0, roots, 0.0)

    def slope(x: Floats) -> Floats:
        logs = np.where(2 * x > center, np.log1p((x - center) / center), np.log(x / center))
        return np.where(x == center, np.sqrt(0.5 / center), logs / (2 * root(x)))

    return mass.like(affine.along(mass.inside(0.0), root, slope))


class Members:
    """The user's functions with their box and noise, all checked."""

    def __init__(
        self,
        function: Callable[..., Any],
        box: Box,
        noise: Noise,
        rewards: Callable[..., Any] | None,
        decision_names: Labels,
        context: Any = None,
        batched: bool = False,
    ) -> None:
        """If ``batched``, the box is not surveyed, and only ``values`` and ``tabulate`` work."""
        self.box, self.noise = box, noise
        limits = (0.0, 1.0) if noise.layout else noise.mean_range
        remedy = (
            f"{type(noise).__name__} means lie in [{limits[0]:g}, {limits[1]:g}]: narrow the "
            "bounds, or keep it in range with np.clip."
        )
        self.shown = shown = Formula(function, "function", box, limits, remedy, context, batched)
        layout = ("decisions", *noise.layout)
        if len(shown.shape) != len(layout) or not all(shown.shape):
            raise InputError(
                f"function returns shape {shown.shape}; return an array of shape "
                f"({', '.join(layout)})."
            )
        check_size(shown.shape, "What function returns", MAX_CELLS)
        if noise.layout and rewards is None:
            raise InputError("noise is categorical, whose outcomes pay nothing. Give rewards= too.")
        self.paid = shown
        if rewards is not None:
            self.paid = Formula(rewards, "rewards", box, context=context, batched=batched)
        if self.paid.shape != shown.shape[:1]:
            raise InputError(
                f"rewards returns shape {self.paid.shape}; return one number for each of the "
                f"{shown.shape[0]} decisions."
            )
        given = labels(shown.first, "index", decision_names)
        self.decision_names: Names = as_names(given, shown.shape[0], "decision_names")
        shown.names = self.paid.names = self.decision_names
        if batched:
            return
        #: Points spread over the box, and their means and rewards.
        self.points = frozen(box.sample(_SAMPLE))
        self.sampled = self.values(self.points)
        self.table = self.tabulate(*self.sampled)
        formulas = [shown] if rewards is None else [shown, self.paid]
        faults = [
            formula.fault(self.points, values)
            for formula, values in zip(formulas, self.sampled, strict=False)
        ]
        self.fault = next(filter(None, faults), None)

    def values(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the means and the rewards at some points."""
        means = self.shown.values(points)
        return means, means if self.paid is self.shown else self.paid.values(points)

    def tabulate(
        self, means: Floats, rewards: Floats, names: Labels = None, default: Noise | None = None
    ) -> FiniteClass:
        """Make a finite class of some members, with a default for a class that has no noise."""
        return FiniteClass(
            means,
            noise=default if isinstance(self.noise, MeansAlone) else self.noise,
            rewards=None if self.paid is self.shown else rewards,
            model_names=names,
            decision_names=self.decision_names,
        )

    def named(self, points: Floats, default: Noise | None = None) -> FiniteClass:
        """Make a finite class whose names are the parameters."""
        return self.tabulate(*self.values(points), self.box.spelled(points), default)


class AtReference:
    """The ``Landscape`` of a class, given a reference's checked means and any point that it has."""

    def __init__(
        self,
        members: Members,
        reference: Floats,
        point: Floats | None,
        divergence: str,
        time_limit: float,
    ) -> None:
        self._members, self._reference, self._point = members, reference, point
        self._divergence, self.time_limit = divergence, time_limit
        self.low, self.high = members.box.low, members.box.high
        noise = members.noise
        least, most = noise.mean_range if members.paid is members.shown else (-math.inf, math.inf)
        self.widest_gap = most - least
        self._formula: Any = {"hellinger": noise.hellinger, "kl": noise.kl}.get(divergence)

    @cached_property
    def fault(self) -> str | None:
        members = self._members
        if members.fault is not None or self._formula is None or members.noise.saved is not None:
            return members.fault
        points, subject = members.points, f"{members.noise!r}.{self._divergence}"
        try:
            with np.errstate(all="ignore"):
                means = members.shown.enclose(Traced.of_boxes(points, points, members.box.names))
                with watched():
                    form = call(self._formula, means, self._reference).form
        except Exception as error:
            return describe_fault(error, subject)
        return disagreement(form, self.sample.divergences[: len(points)], subject)

    @cached_property
    def sample(self) -> Rows:
        rows = self._rows(self._members.points, *self._members.sampled)
        return rows if self._point is None else rows.joined(self.rows(self._point[None]))

    def rows(self, points: Floats) -> Rows:
        return self._rows(points, *self._members.values(points))

    def game(self, points: Floats, gamma: float) -> GameProgram:
        return self._members.named(points).program(gamma, self._reference, self._divergence)

    def enclose(self, lows: Floats, highs: Floats, played: Ints) -> Enclosure:
        members = self._members
        theta = Traced.of_boxes(lows, highs, members.box.names)
        means = members.shown.enclose(theta)
        rewards = (means if members.paid is members.shown else members.paid.enclose(theta)).form
        return self._enclosure(means, rewards, played)

    @cached_property
    def predictors(self) -> Predictors | None:
        members = self._members
        # Nothing says that a user's own divergence treats each decision apart.
        is_built_in = self._formula is None or members.noise.saved is not None
        if not is_built_in or (shown := members.shown.link()) is None:
            return None
        paid = shown if members.paid is members.shown else members.paid.link(shown.slopes)
        if paid is None:
            return None
        return Predictors(shown.slopes, partial(self._on_cells, shown, paid))

    def _on_cells(self, shown: Link, paid: Link, edges: Floats, played: Ints) -> Enclosure:
        means = shown.enclose(edges)
        means = means.like(means.inside(*self._members.noise.mean_range))
        rewards = means if paid is shown else paid.enclose(edges)
        return self._enclosure(means, rewards.form, played)

    def _enclosure(self, means: Traced, rewards: Affine, played: Ints) -> Enclosure:
        members, reference = self._members, self._reference
        if self._formula is None:
            errors = (means[played] - reference[played]).reshape(len(played), -1)
            return Enclosure(rewards, *Squares(list(errors.T)).lower_bound())
        if members.noise.saved is not None:
            squares = as_squares(members.noise, self._divergence, means[played], reference, played)
            return Enclosure(rewards, *squares.lower_bound())
        # A user's own divergence is run on the forms as it stands.
        own = call(self._formula, means, reference)[played].inside(0.0)
        nothing = affine.constant(np.zeros((len(played), 1)), own)
        return Enclosure(rewards, own, np.zeros(own.center.shape), nothing)

    def _rows(self, points: Floats, means: Floats, rewards: Floats) -> Rows:
        roots = means - self._reference
        if self._formula is not None:
            with np.errstate(all="ignore"):
                if means.ndim == 3:
                    terms = TERMS[self._divergence](means, self._reference, roots)
                else:
                    terms = self._formula(means, self._reference)
            if not np.isfinite(terms).all():
                # The table names the member whose divergence is infinite, or is no number.
                self.game(points[[np.argwhere(~np.isfinite(terms))[0, 0]]], 1.0)
            roots = np.copysign(np.sqrt(np.maximum(terms, 0.0)), roots)
        return Rows(points, rewards, roots.reshape(*rewards.shape, -1))


#: For each parameter, the starts that are compared, and then the steps from the best.
_STARTS, _STEPS = 10, 25


def highest(value: Callable[[Floats], float], size: int, deadline: Deadline) -> Floats:
    """Search the unit cube for a high value, by a scan and then Nelder and Mead's method."""
    from scipy.optimize import minimize

    tried: list[tuple[float, Floats]] = []

    def loss(shares: Floats) -> float:
        if tried and deadline.passed:
            return math.inf
        tried.append((value(shares), shares.copy()))
        return -tried[-1][0]

    # The scan is stretched so that some of it lands on the faces, where the answer often is.
    for start in np.clip(1.3 * spread(_STARTS * size + 4, size) - 0.15, 0.0, 1.0):
        loss(start)
    top, start = max(tried, key=lambda each: each[0])
    if top > 0:
        simplex = start + np.vstack([np.zeros(size), np.diag(np.where(start < 0.5, 0.15, -0.15))])
        options = {"maxfev": _STEPS * size, "initial_simplex": simplex, "fatol": 1e-3 * top}
        with np.errstate(invalid="ignore"):
            minimize(loss, start, method="Nelder-Mead", bounds=[(0, 1)] * size, options=options)
    return max(tried, key=lambda each: each[0])[1]
