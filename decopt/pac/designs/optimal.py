"""Classical optimal designs for linear regression."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.display import Rows, assumes, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, FrameLayout, Tabular
from decopt.core.inputs import (
    as_count,
    as_floats,
    as_shaped,
    as_tolerance,
    as_vector,
    check_size,
    refuse_where,
)
from decopt.core.names import Names, along, as_names, labels
from decopt.core.program import Solution
from decopt.core.results import Result, report_open
from decopt.pac.designs import allocation
from decopt.pac.inputs import is_vector, own_labels
from decopt.pac.programs.contrasts import FeatureContrasts, Span
from decopt.pac.programs.feature_design import solve_g_optimal
from decopt.pac.programs.program import (
    MIN_SCALE,
    RivalSet,
    SampleRatio,
    uniform_design,
    worst_score,
)

_ACCURACY = 1e-6
#: A solve holds about 80 bytes for each entry of the features.
MAX_ENTRIES, MAX_RANK = 5 * 10**7, 1_000
#: Products of a count and a share must be exact enough to round.
_MOST_SAMPLES = 10**12
#: Whole runs within this share of the bound are not improved.
_CLOSE_ENOUGH = 1e-4
_VARIANCE = SampleRatio(floor=1.0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OptimalDesign(Result, Tabular):
    """The least worst-case variance of the targets, for one sample with unit noise.

    Attributes
    ----------
    p
        The share of samples for each of ``decisions``. It achieves ``upper``.
    weights
        The dual distribution over ``target_names``.
    kind
        ``"G-optimal"``, ``"c-optimal"`` or ``"transductive"``.
    decisions, target_names, features, targets
        What was solved.
    """

    p: Floats
    weights: Floats
    decisions: Names
    target_names: Names
    kind: str
    features: Floats = field(metadata={"json": False})
    targets: Floats = field(metadata={"json": False})
    #: The design before its traces were dropped, at which ``weights`` prove ``lower``.
    interior: Floats | None = field(default=None, metadata={"json": False})

    _tables = (PLAY, FrameLayout("target", "target_names", ("weights",)))

    def variance(self, counts: ArrayLike) -> float:
        """Return the targets' largest variance after so many samples of each decision.

        ``counts`` is a list, or a dict by name. Shares give the variance of one sample. It is
        infinite if some target cannot be estimated.

        Examples
        --------
        >>> round(optimal_design([[1, -1], [1, 1]]).variance([2, 4]), 9)
        0.5
        """
        amounts = as_vector(counts, "counts", "decision", self.decisions)
        refuse_where(amounts < 0, amounts, "counts", "a count is at least 0.")
        if not amounts.any():
            return math.inf
        rivals, total = _rivals(self.features, self.targets), float(amounts.sum())
        return worst_score(_VARIANCE, rivals, amounts[None] / total) / total

    def efficiency(self, counts: ArrayLike) -> float:
        """Return the least variance that as many runs could have, over the variance of these.

        ``counts`` includes any earlier runs. The result, from 0 to 1, is a lower bound, as whole
        runs may be unable to reach ``lower``.

        Examples
        --------
        >>> round(optimal_design([[1, -1], [1, 1]]).efficiency([2, 4]), 4)
        0.6667
        """
        total = float(as_vector(counts, "counts", "decision", self.decisions).sum())
        return self.lower / self.variance(counts) / (total or 1.0)

    def allocate(self, n: int, *, repeats: bool = True, earlier: ArrayLike | None = None) -> Ints:
        """Choose ``n`` whole runs, keeping every target estimable, and count them by decision.

        The design is rounded, and then runs are exchanged while that lowers the variance. With
        k decisions in the design, n > k and no options, ``variance(counts) <= upper / (n - k)``.

        Parameters
        ----------
        n
            The number of new runs.
        repeats
            Whether a decision may be run more than once, its earlier runs included.
        earlier
            How often each decision has been run already, as a list or a dict by name.

        Examples
        --------
        >>> optimal_design([[1, -1], [1, 0], [1, 1]]).allocate(6, earlier=[4, 0, 0])
        array([1, 0, 5])
        """
        n, done = as_count(n, "n", high=_MOST_SAMPLES), self._earlier(earlier)
        most = np.full(len(done), n) if repeats else (done == 0).astype(np.int64)
        if not repeats and n > most.sum():
            raise InputError(
                f"n is {n:,}, but only {most.sum():,} decisions have not been run. Allow repeats."
            )
        floor = self.lower / (n + int(done.sum())) * (1 + _CLOSE_ENOUGH)
        start = allocation.rounded(self.p, n, done) if repeats else None
        reached = math.inf if start is None else self.variance(start + done)
        if start is not None and reached <= floor:
            return start
        problem = (self.features, self.targets, self.p)
        counts = allocation.exchanged(*problem, n, done, most, start, floor)
        if self.variance(counts + done) < reached * (1 - 1e-9):
            return counts
        if start is None or reached == math.inf:
            rank = len(Span.of(self.features[self.p > 0]).lengths)
            raise InputError(
                f"n is {n}, too few for this design to estimate every target; give at least {rank}."
            )
        return start

    def _earlier(self, earlier: Any) -> Ints:
        if earlier is None:
            return np.zeros(len(self.p), dtype=np.int64)
        if isinstance(earlier, Mapping):  # Those that were never run need not be listed.
            earlier = dict.fromkeys(self.decisions, 0) | {str(k): v for k, v in earlier.items()}
        counts = as_vector(earlier, "earlier", "decision", self.decisions)
        bad = (counts < 0) | (counts % 1 > 0) | (counts > _MOST_SAMPLES)
        refuse_where(bad, counts, "earlier", "give a whole number of runs.")
        return counts.astype(np.int64)

    def _title(self) -> str:
        return f"{self.kind} design, with variance {self.value:.6g} / samples"

    def _details(self) -> Rows:
        rows = [("sample", heaviest(self.decisions, self.p))]
        hard = ("hard targets", heaviest(self.target_names, self.weights))
        rows += [hard] * (self.kind == "transductive")
        return rows + assumes(["means linear in the features", "independent noise of variance 1"])


def optimal_design(
    features: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    decision_names: Iterable[Any] | None = None,
    tolerance: float | None = None,
) -> OptimalDesign:
    """Compute ``min_p max_z z' A(p)^-1 z``, where ``A(p) = sum_a p[a] x_a x_a'``.

    Parameters
    ----------
    features
        (decisions, d): the vectors that can be measured. They need not have full rank.
    targets
        What is to be estimated: ``None`` for the features themselves (G-optimal), one vector
        (c-optimal), or (targets, d) (transductive). Each must lie in the features' span.
    decision_names
        By default a frame's index, or else positions.
    tolerance
        The widest bracket to accept. ``None`` is 1e-6 of the value.

    Examples
    --------
    >>> line = [[1, -1], [1, 0], [1, 1]]
    >>> round(optimal_design(line).value, 5)
    2.0
    >>> optimal_design(line, [1, 2]).allocate(100)
    array([25,  0, 75])
    """
    layout = ("decisions", "d")
    count, _ = shape = as_shaped(features, "features", layout).shape
    check_size(shape, "features", MAX_ENTRIES)
    decisions = as_names(labels(features, "index", decision_names), count, "decision_names")
    vectors = as_floats(features, "features", layout, [("decision", decisions)])
    if targets is None:
        wanted, target_names, kind = vectors, decisions, "G-optimal"
    else:
        wanted, target_names = _as_targets(targets, vectors, own_labels(features, "columns"))
        kind = "c-optimal" if len(wanted) == 1 else "transductive"
    if not wanted.any():
        name = "features" if targets is None else "targets"
        raise InputError(f"{name} is all zeros, so there is nothing to estimate. Give a vector.")

    rivals, tolerance = _rivals(vectors, wanted), as_tolerance(tolerance)
    interior = (_g_optimal if targets is None else _transductive)(rivals, tolerance)
    design = _pruned(interior.but(tolerance=tolerance or _ACCURACY * interior.lower), rivals)
    result = OptimalDesign(
        value=design.upper,
        lower=design.lower,
        upper=design.upper,
        converged=design.closed,
        p=design.p[0],
        weights=design.prior,
        decisions=decisions,
        target_names=target_names,
        kind=kind,
        features=vectors,
        targets=wanted,
        interior=interior.p[0],
    )
    if not result.converged:
        remedy = "Give a wider tolerance, or features further from collinear."
        report_open(result, design.tolerance, remedy)
    return result


def _g_optimal(rivals: RivalSet, tolerance: float | None) -> Solution:
    contrasts = rivals.contrasts
    assert isinstance(contrasts, FeatureContrasts)
    vectors = contrasts.cells[0]
    if (rank := vectors.shape[1]) > MAX_RANK:
        raise InputError(f"The features have rank {rank:,}, and the limit is {MAX_RANK:,}.")
    accuracy = _ACCURACY / 10 if tolerance is None else tolerance / rank / 2.5
    # The design is its own prior, which gives the rank squared over its largest variance.
    p = solve_g_optimal(vectors, min(max(accuracy, 1e-13), 0.1))
    lower = contrasts.least_total(p, p[None]) * (1 - EPS * (len(p) + 8))
    return Solution(lower, worst_score(_VARIANCE, rivals, p[None]), p[None], p, accuracy * lower)


def _transductive(rivals: RivalSet, tolerance: float | None) -> Solution:
    rough = worst_score(_VARIANCE, rivals, uniform_design(rivals.contrasts.shape))
    # Beyond what is promised, to leave room for dropping the decisions that are not needed.
    return _VARIANCE.solve(rivals, min(_ACCURACY, (tolerance or math.inf) / rough) / 100)


def _as_targets(targets: Any, features: Floats, columns: list[Any] | None) -> tuple[Floats, Names]:
    """Check that each target is a combination of the features."""
    single = is_vector(targets)
    if columns is not None:
        axis = "index" if single else "columns"
        targets = along(targets, axis, tuple(map(str, columns)), "targets", "feature")
    wanted = as_floats([targets] if single else targets, "targets", ("targets", "d"))
    names = as_names(None if single else labels(targets, "index"), len(wanted), "targets' index")
    if wanted.shape[1] != features.shape[1]:
        raise InputError(
            f"Each target has {wanted.shape[1]} entries, and each feature vector "
            f"{features.shape[1]}. Give them the same length."
        )
    units = np.abs(features).max(axis=0)
    reach = np.abs(wanted).max(axis=0)[units > 0] / units[units > 0].clip(MIN_SCALE)
    if reach.any() and not 1e-60 < reach.max() < 1e60:
        raise InputError(
            f"The targets are {reach.max():.3g} times the size of the features, so variances "
            "would leave the range of floats. Rescale the targets."
        )
    if (outside := Span.of(features).misses(wanted)).any():
        raise InputError(
            f'The target "{names[int(outside.argmax())]}" is not estimable: it lies outside the '
            "span of the features, so its variance is infinite under every design. Add a decision "
            "that measures it, or drop it."
        )
    return wanted, names


def _rivals(features: Floats, targets: Floats) -> RivalSet:
    no_gaps = np.zeros(len(targets))
    return RivalSet(FeatureContrasts(np.ones(1), features[None], targets), no_gaps, no_gaps)


def _pruned(design: Solution, rivals: RivalSet) -> Solution:
    """Drop the trace that an interior point leaves on every decision, if the bracket allows."""
    spare = min(design.tolerance, 2 * (design.upper - design.lower) + _ACCURACY * design.lower)
    for trace in (1e-4, 1e-6, 1e-8):
        p = np.where(design.p > trace * design.p.max(), design.p, 0.0)
        if np.array_equal(p, design.p):
            break
        upper = worst_score(_VARIANCE, rivals, p / p.sum())
        if design.lower <= upper <= design.lower + spare:
            return design.but(upper=upper, p=p / p.sum())
    return design
