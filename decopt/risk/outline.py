"""What a formula needs to know of a class of any kind: its gaps, its noise, and what it shows."""

from contextlib import suppress
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.arrays import EPS, Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_floats, as_number
from decopt.noise import Bernoulli
from decopt.noise.gaussian import Gaussians
from decopt.risk.setting import finite_outcomes, largest_gaps

#: The most cells that a box is cut into, and the most numbers in a table made here.
_MOST_CELLS, MOST_NUMBERS = 2048, 2 * 10**7
#: Covers the rounding of a formula, and leaves room for ``verify``.
MARGIN = 1 + 1e-8


class Measurements(NamedTuple):
    """What the decisions show, as vectors: a symbol is a unit vector, and a number is itself.

    For ``"ball"`` and ``"simplex"`` the mean readings and the rewards are linear in a point of
    that set, by the (decisions, readings, d) ``shown`` and the (decisions, d) ``paid``. For
    ``"cells"`` each model lies in a cell: ``shown`` is (cells, decisions, readings) centers, which
    are within ``radius`` of its own, and ``paid`` bounds its (cells, decisions) gaps.
    """

    kind: Literal["ball", "simplex", "cells"]
    shown: Floats
    paid: Floats
    radius: Any
    #: The sub-Gaussian scale of each number. It is ``None`` for symbols.
    sigma: float | None


class Outline(NamedTuple):
    """Every model's gaps lie below some row of ``gaps``.

    Where rewards are seen, their lower tails are sub-Gaussian of ``scale``. If ``is_light``, so
    are their upper tails.
    """

    gaps: Floats
    scale: float | None = None
    is_light: bool = True
    readings: Measurements | None = None
    assumptions: tuple[str, ...] = ()
    #: For a hull, its members' gaps. A gap is convex, so any mixture of gaps is largest at one.
    corners: Floats | None = None
    #: The length of an interval that holds every reward.
    span: float = np.inf
    #: Whether the noise is Gaussian, and the same under every model.
    is_normal: bool = False


def outline(models: ModelClass, sigma: float | None) -> Outline:
    """Describe a class. One with no noise of its own has Gaussian noise of ``sigma``, or of 1."""
    sigma, size = sigma or 1.0, len(models.decision_names)
    if models.is_finite:
        table = models.finite()
        found = Outline(largest_gaps(table), *_noise(table, table.means, None))
        return found._replace(span=_span(table), is_normal=_is_normal(table))
    if (bounds := models.episode_bounds()) is not None:
        return Outline(bounds[0] * MARGIN, bounds[1] / 2 * MARGIN)  # By Hoeffding's lemma.
    extent, (features, graph, observations) = models.extent(), models.feedback
    assumed = (f"the noise is Gaussian of standard deviation {sigma:g}",)
    if extent.table is not None and "hellinger" in extent.table.distributions.divergence_names:
        assumed = ()  # type: ignore[assignment]
    with np.errstate(all="ignore"):
        if isinstance(extent.box, ParametricClass) and extent.table is not None:
            found = _of_box(extent.box, extent.table, sigma)
            is_normal = bool(assumed) or _is_normal(extent.table)
            return found._replace(
                assumptions=assumed, span=_span(extent.table), is_normal=is_normal
            )
        if extent.mixes and extent.table is not None:
            found = _of_hull(extent.table, sigma)
            return found._replace(assumptions=assumed, span=_span(extent.table))
    if extent.inequalities is not None:
        gaps = _of_polytope(models, *extent.inequalities)
        return Outline(gaps, sigma, assumptions=assumed, is_normal=True)
    if not models.is_linear or features is None:
        return Outline(np.full((1, size), np.inf if size > 1 else 0.0))
    from scipy.spatial.distance import cdist

    radius = extent.radius or np.inf
    if size * size <= MOST_NUMBERS:
        apart = cdist(features, features)
    else:  # One row then stands for all, by way of the features' mean.
        apart = cdist(features.mean(axis=0, keepdims=True), features)
        apart += apart.max()
    gaps = np.multiply(apart, radius * MARGIN, out=np.zeros_like(apart), where=apart > 0)
    rows = features[:, None] if observations is None else observations
    if graph is not None:  # An edge that may fail gives no bound on an unbounded class.
        rows = [features[chances == 1] for chances in graph]
    width, readings = max(max(map(len, rows)), 1), None
    if size * width * features.shape[1] <= MOST_NUMBERS:
        shown = np.array([np.pad(own, ((0, width - len(own)), (0, 0))) for own in rows])
        readings = Measurements("ball", shown, features, radius, sigma)
    is_bandit = graph is None and observations is None
    return Outline(gaps, sigma if is_bandit else None, True, readings, assumed, is_normal=True)


def reading(models: ModelClass, decision: int, outcome: Any, size: int, symbol: bool) -> Floats:
    """Turn an outcome into its vector, or refuse it."""
    _, graph, observations = models.feedback
    if symbol:
        table, outcome = models.extent().table, models.signal(decision, outcome)
        assert table is not None
        table.log_likelihood(decision, outcome)  # This refuses an invalid outcome.
        return np.eye(1, size, int(outcome)).ravel()
    if graph is None and observations is None:
        return np.array([as_number(outcome, "outcome", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)])
    if graph is not None and np.shape(outcome) == graph[decision].shape:
        outcome = np.asarray(outcome)[graph[decision] == 1]
    count = len(observations[decision]) if observations else int((graph[decision] == 1).sum())  # type: ignore[index]
    numbers = as_floats(np.atleast_1d(outcome), "outcome", ["readings"]) if count else np.zeros(0)
    if len(numbers) != count:
        raise InputError(f"outcome has {len(numbers)} readings; this decision shows {count}.")
    return np.pad(numbers, (0, size - count))


def _noise(table: FiniteClass, highest: Floats, sigma: float | None) -> tuple[float | None, bool]:
    """Return the scale of the rewards' lower tails, and whether the upper tails have it too."""
    noise = table.distributions.noise
    if not table.sees_rewards or table.contexts or noise is None or noise.saved is None:
        return None, True
    if not table.has_likelihood:
        return sigma, True
    if table.scale is not None or noise.variance is None:
        return table.scale, True
    # Poisson and exponential outcomes have light lower tails, and a variance that never falls.
    return float(np.sqrt(np.max(noise.variance(highest)))) * MARGIN, False


def _span(table: FiniteClass) -> float:
    return 1.0 if type(table.distributions.noise) is Bernoulli else np.inf


def _is_normal(table: FiniteClass) -> bool:
    own = table.distributions
    return isinstance(own, Gaussians) and len(own.sigma) == 1 and not table.contexts


def _of_hull(table: FiniteClass, sigma: float) -> Outline:
    """Bound a hull. Row b holds the gaps of the models whose best decision is b."""
    means, chances = table.means, None if table.contexts else finite_outcomes(table)
    slack = 2 * table.distributions.mean_error
    gaps = np.array([(own[:, None] - means).max(axis=0) + slack for own in means.T]).clip(0.0)
    np.fill_diagonal(gaps, 0.0)
    scale, is_light = _noise(table, means, sigma)
    if scale is not None and table.has_likelihood and not table.distributions.is_binary:
        scale = float(np.hypot(scale, np.ptp(means, axis=0).max() / 2))  # The member is random too.
    readings = None
    if chances is not None and table.distributions.noise is not None:
        readings = Measurements("simplex", chances.transpose(1, 2, 0), means.T, 1.0, None)
    return Outline(gaps * MARGIN, scale, is_light, readings, corners=largest_gaps(table))


def _of_polytope(models: ModelClass, matrix: Floats, bound: Floats) -> Floats:
    """Bound each difference of means by a chain of rows, or else by the class's own program."""
    size = matrix.shape[1]
    gaps = np.where(np.eye(size + 1), 0.0, np.inf)  # The last node stands for the number 0.
    for row, limit in zip(matrix, bound, strict=True):
        row = np.append(row, -row.sum())
        if np.count_nonzero(row) == 2:
            at, step = (row.argmax(), row.argmin()), limit / row.max()
            gaps[at] = min(gaps[at], step + 4 * size * EPS * abs(step))
    for via in range(size + 1):
        gaps = np.minimum(gaps, gaps[:, via, None] + gaps[via])
    gaps = gaps[:size, :size].clip(0.0) * MARGIN
    if np.isinf(gaps).any():
        chart: Any = models.chart(1.0)
        with suppress(InputError):  # An unbounded polytope has no such program.
            program = models.program(0.0, chart.starts[0], "squared")
            gaps = np.minimum(gaps, [max(program.worst_case(p).upper, 0.0) for p in np.eye(size)])
    return np.asarray(gaps)


def _of_box(box: ParametricClass, table: FiniteClass, sigma: float) -> Outline:
    """Enclose a function on a grid of cells."""
    size, count, noise = len(box.decision_names), len(box.bounds), box.noise
    if box.fault is not None:
        span = np.ptp(noise.mean_range) if noise is not None and box.sees_rewards else np.inf
        scale, is_light = _noise(table, table.means, sigma)
        return Outline(np.where(np.eye(size), 0.0, span), scale if is_light else None)
    most = min(_MOST_CELLS, MOST_NUMBERS / (size * size * count))
    steps = max(int(most ** (1 / count)), 1)
    edges = np.linspace(box.bounds[:, 0], box.bounds[:, 1], steps + 1)
    places = np.array([*product(range(steps), repeat=count)]), np.arange(count)
    shown, paid = box.enclose_means(edges[places], edges[places[0] + 1, places[1]])
    center, slopes, error = paid.center, paid.slopes, paid.error
    rounding = 64 * EPS * (np.abs(center) + np.abs(slopes).sum(axis=1))
    ahead = center[:, None] - center + np.abs(slopes[:, None] - slopes).sum(axis=2)
    ahead += (error + rounding)[:, None] + (error + rounding)
    ahead = np.fmin(ahead, paid.high[:, None] - paid.low)
    ahead = np.nan_to_num(ahead, nan=np.inf, posinf=np.inf).clip(0.0) * MARGIN
    ahead[np.arange(size), np.arange(size)] = 0.0
    low, high = (np.atleast_3d(np.moveaxis(end, -1, 0)) for end in (shown.low, shown.high))
    readings, spread = None, sigma if noise is None else table.scale
    if np.isfinite(high - low).all() and not box.sees_rewards:
        if box.encloses_chances and low.shape[2] > 1:
            form = box.enclose_chances(edges[places], edges[places[0] + 1, places[1]])[0]
            low, high, spread = np.moveaxis(form.low, -1, 0), np.moveaxis(form.high, -1, 0), None
        if low.shape[2] > 1 or spread is not None:
            radius = np.linalg.norm(high - low, axis=(1, 2)) / 2 * MARGIN
            readings = Measurements(
                "cells", low / 2 + high / 2, ahead.max(axis=0).T, radius, spread
            )
    return Outline(ahead.max(axis=2), *_noise(table, high, sigma), readings)
