"""Classical optimal designs for linear regression, and their rounding to whole counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, Ints
from decopt.display import Rows, heaviest
from decopt.errors import InputError
from decopt.inputs import as_count, as_floats, as_number, as_shaped, as_vector, refuse_where
from decopt.names import Names, as_names, labels
from decopt.pac.labelled import by_label, is_vector, own_labels
from decopt.programs.designs.contrasts import FeatureContrasts, Span
from decopt.programs.designs.program import (
    MIN_SCALE,
    Design,
    Ratio,
    Rivals,
    uniform_design,
    worst_score,
)
from decopt.results import Result, report_open

_ACCURACY = 1e-6
#: Products of a count and a share must be exact enough to round.
_MOST_SAMPLES = 10**12
_VARIANCE = Ratio(floor=1.0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OptimalDesign(Result):
    """The least worst-case variance of the targets, for one sample with unit noise.

    Attributes
    ----------
    p
        The share of samples for each of ``decisions``. It achieves ``upper``.
    weights
        The dual distribution over ``target_names``.
    kind
        ``"G-optimal"``, ``"c-optimal"`` or ``"transductive"``.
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

    def variance(self, counts: ArrayLike) -> float:
        """Return the targets' largest variance after so many samples of each decision.

        It is infinite if some target cannot be estimated. Shares give the variance of one sample.
        """
        amounts = as_vector(counts, "counts", "decision", self.decisions)
        refuse_where(amounts < 0, amounts, "counts", "a count is at least 0.")
        if not amounts.any():
            return math.inf
        rivals, total = _rivals(self.features, self.targets), float(amounts.sum())
        return worst_score(_VARIANCE, rivals, amounts[None] / total) / total

    def allocate(self, n: int) -> Ints:
        """Round the design to whole counts that sum to ``n``, keeping every target estimable.

        With k decisions in the design and n > k, ``variance(counts) <= upper / (n - k)``.
        """
        n = as_count(n, "n", high=_MOST_SAMPLES)
        support = np.flatnonzero(self.p)
        counts = np.zeros(len(self.p), dtype=np.int64)
        if n >= len(support):
            counts[support] = _apportion(self.p[support], n)
        else:
            counts[support] = _spread_thin(self.features[support], self.p[support], self.targets, n)
        return counts

    def _title(self) -> str:
        return f"{self.kind} design, with variance {self.value:.6g} / samples"

    def _details(self) -> Rows:
        rows = [("sample", heaviest(self.decisions, self.p))]
        hard = ("hard targets", heaviest(self.target_names, self.weights))
        return rows + [hard] * (self.kind == "transductive")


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
    count = len(as_shaped(features, "features", layout))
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

    rivals = _rivals(vectors, wanted)
    accuracy = _ACCURACY
    if tolerance is not None:
        tolerance = as_number(tolerance, "tolerance", strict=True)
        rough = worst_score(_VARIANCE, rivals, uniform_design((1, count)))
        accuracy = min(accuracy, tolerance / rough)
    # Beyond what is promised, to leave room for dropping the decisions that are not needed.
    design = _VARIANCE.solve(rivals, accuracy / 100)
    tolerance = accuracy * design.lower if tolerance is None else tolerance
    interior, design = (
        design.p[0],
        _pruned(design, rivals, min(tolerance, _ACCURACY * design.lower)),
    )
    result = OptimalDesign(
        value=design.upper,
        lower=design.lower,
        upper=design.upper,
        converged=design.upper - design.lower <= tolerance,
        p=design.p[0],
        weights=design.prior,
        decisions=decisions,
        target_names=target_names,
        kind=kind,
        features=vectors,
        targets=wanted,
        interior=interior,
    )
    if not result.converged:
        report_open(
            result, tolerance, "Give a wider tolerance, or features further from collinear."
        )
    return result


def _as_targets(targets: Any, features: Floats, columns: list[Any] | None) -> tuple[Floats, Names]:
    """Check that each target is a combination of the features."""
    single = is_vector(targets)
    if columns is not None:
        axis = "index" if single else "columns"
        targets = by_label(targets, "targets", axis, "feature", tuple(map(str, columns)))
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


def _rivals(features: Floats, targets: Floats) -> Rivals:
    no_gaps = np.zeros(len(targets))
    return Rivals(FeatureContrasts(np.ones(1), features[None], targets), no_gaps, no_gaps)


def _pruned(design: Design, rivals: Rivals, tolerance: float) -> Design:
    """Drop the trace that an interior point leaves on every decision, if the bracket allows."""
    for trace in (1e-4, 1e-6, 1e-8):
        p = np.where(design.p > trace * design.p.max(), design.p, 0.0)
        upper = worst_score(_VARIANCE, rivals, p / p.sum())
        if design.lower <= upper <= design.lower + tolerance:
            return design._replace(upper=upper, p=p / p.sum())
    return design


def _apportion(shares: Floats, n: int) -> Ints:
    """Efficient apportionment, which maximises the least ``count / share``."""
    counts = np.maximum(np.ceil((n - len(shares)) * shares), 1).astype(np.int64)
    for _ in range(n - int(counts.sum())):
        counts[(counts / shares).argmin()] += 1
    return counts


def _spread_thin(features: Floats, shares: Floats, targets: Floats, n: int) -> Ints:
    """With fewer samples than decisions: span first, then measure what is known least."""
    from scipy.linalg import qr

    vectors = Span.of(features * np.sqrt(shares)[:, None]).coordinates(features)
    rank = vectors.shape[1]
    spanning = qr((vectors * np.sqrt(shares)[:, None]).T, mode="r", pivoting=True)[1][
        : min(rank, n)
    ]
    if n < rank and Span.of(features[spanning]).misses(targets).any():
        raise InputError(
            f"n is {n}, too few for this design to estimate every target; give at least {rank}."
        )
    counts = np.zeros(len(shares), dtype=np.int64)
    counts[spanning] = 1
    for _ in range(n - rank):
        inverse = np.linalg.inv((vectors.T * counts) @ vectors)
        counts[((vectors @ inverse) * vectors).sum(axis=1).argmax()] += 1
    return counts
