"""The DEC as gamma grows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.adapter import declared, divergence_of, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.parametric.result import estimated
from decopt.coefficients.offset import dec
from decopt.core.arrays import Floats, Ints
from decopt.core.display import Rows, exactly, interval
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.inputs import as_floats, as_jobs, refuse_where
from decopt.core.references import ReferenceLike
from decopt.core.results import DecResult, Record, setting


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DecCurve(Record, Tabular):
    """The DEC at several gammas.

    Attributes
    ----------
    gammas, value, lower, upper
        One entry for each gamma, in the order given.
    estimate
        ``value``, but what the search found where there was one and the bracket is open.
    converged
        Whether every bracket closed.
    divergence, reference
        What was solved. With no reference, each gamma has its own, in ``results``.
    signs
        1 where the bracket lies above 0, -1 where it lies below, and 0 where it holds 0.
    zero_from, negative_from
        The least of the gammas at which the DEC is no longer positive, and at which it is
        negative; ``None`` if there is none. The DEC never rises, so each holds from there on.
    rate
        The slope of log DEC against log gamma, fitted over the larger half of the gammas, so
        -1 for ``c / gamma``. It is ``None`` if the DEC turns zero or negative, or is infinite.
    results
        The full result at each gamma.
    """

    gammas: Floats
    value: Floats
    lower: Floats
    upper: Floats
    estimate: Floats = field(metadata={"json": False})
    converged: bool
    signs: Ints
    zero_from: float | None
    negative_from: float | None
    rate: float | None
    divergence: str
    reference: ReferenceLike
    results: tuple[DecResult, ...] = field(metadata={"json": False})

    _tables = (FrameLayout("gamma", "gammas", ("value", "lower", "upper", "estimate")),)

    def _title(self) -> str:
        return f"DEC for gamma from {self.gammas.min():g} to {self.gammas.max():g}"

    def _rows(self) -> Rows:
        first = self.results[0]
        rows = setting(first.model_names, first.reference, self.divergence)
        if self.reference is None:
            finite = declared(first.models).is_finite
            found = "worst member" if finite else "hardest member that a search found"
            rows[-1] = ("reference", f"the {found} at each gamma")
        for result, sign in zip(self.results, self.signs, strict=True):
            value = f"{result.value:.6g}" if sign or not result.converged else "0"
            if (estimate := _estimate(result)) != result.value:
                value = f"{estimated(estimate)},"
            bracket = interval(result.lower, result.upper, 8)
            rows.append((f"gamma {exactly(result.gamma)}", f"{value:<12} in {bracket}"))
        return [*rows, ("rate", self._verdict())]

    def _verdict(self) -> str:
        if self.zero_from is None:
            if self.rate is None:
                return "none: it takes a finite DEC at two positive gammas"
            finite = declared(self.results[0].models).is_finite
            caveat = ", for these models alone and not a class that they sample" if finite else ""
            if (self.estimate != self.value).any():
                caveat = ", from the estimates"
            return f"about gamma^{self.rate:.2f}{caveat}"
        turns = []
        if self.zero_from != self.negative_from:
            word = "zero" if self.converged else "not shown to be positive"
            turns.append(f"{word} from gamma {exactly(self.zero_from)}")
        if self.negative_from is not None:
            turns.append(f"negative from gamma {exactly(self.negative_from)}")
        return f"none: the DEC is {' and '.join(turns)}"


def dec_curve(
    models: ModelClass,
    gammas: ArrayLike,
    *,
    reference: ReferenceLike = None,
    divergence: str | None = None,
    solver: str = "auto",
    tolerance: float | None = None,
    n_jobs: int | None = None,
) -> DecCurve:
    """Compute :func:`dec` at each gamma, and say how it falls.

    Parameters
    ----------
    models, reference, divergence, solver, tolerance
        As in :func:`dec`.
    gammas
        The gammas, in any order.
    n_jobs
        joblib's count of workers, which does not change the numbers.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> curve = dec_curve(needles, [1, 4, 16, 64], reference=[0.5, 0.5])
    >>> curve.negative_from, curve.rate
    (16.0, None)
    """
    from joblib import Parallel, delayed

    reference = reference_of(models, reference)
    divergence = divergence_of(models, divergence)
    gammas = as_floats(gammas, "gammas", ("gammas",))
    refuse_where(gammas < 0, gammas, "gammas", "gamma is at least 0.")
    options = {"divergence": divergence, "solver": solver, "tolerance": tolerance}
    # The kernels release the GIL, and threads share the class where processes would copy it.
    results = Parallel(as_jobs(n_jobs), prefer="threads")(
        delayed(dec)(models, gamma, reference=reference, **options) for gamma in gammas.tolist()
    )
    lower = np.array([result.lower for result in results])
    upper = np.array([result.upper for result in results])
    estimate = np.array([_estimate(result) for result in results])
    signs = (lower > 0).astype(np.int64) - (upper < 0)
    return DecCurve(
        gammas=gammas,
        value=np.array([result.value for result in results]),
        lower=lower,
        upper=upper,
        estimate=estimate,
        converged=all(result.converged for result in results),
        signs=signs,
        zero_from=min(gammas[signs <= 0].tolist(), default=None),
        negative_from=min(gammas[signs < 0].tolist(), default=None),
        rate=_rate(gammas, estimate) if (signs > 0).all() else None,
        divergence=divergence,
        reference=None if reference is None else results[0].reference,
        results=tuple(results),
    )


def _estimate(result: DecResult) -> float:
    return result.value if result.converged or result.estimate is None else result.estimate


def _rate(gammas: Floats, values: Floats) -> float | None:
    distinct = np.unique(gammas[gammas > 0])
    if len(distinct) < 2 or not np.isfinite(values).all():
        return None
    tail = gammas >= distinct[(len(distinct) - 1) // 2]
    return float(np.polyfit(np.log(gammas[tail]), np.log(values[tail]), 1)[0])
