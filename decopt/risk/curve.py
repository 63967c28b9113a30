"""``risk_curve``: the minimax risk at many horizons, and the exponent of its growth."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Seed
from decopt.core.display import Rows, confidence, counted, interval
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_jobs, as_number, as_rng
from decopt.core.results import Record
from decopt.risk.minimax import minimax_risk
from decopt.risk.results import RiskBracket
from decopt.risk.setting import MAX_ROUNDS

MAX_POINTS = 1000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RiskCurve(Record):
    """The minimax risk at each of several horizons or sizes.

    Attributes
    ----------
    rounds, lower, upper, results
        One entry for each point, in the order given. ``results`` holds the brackets.
    sizes
        What the risk is plotted against, if that is not ``rounds``.
    exponent
        The least-squares slope, on logarithmic axes, through the middles of the brackets. It is an
        estimate, and ``None`` unless two different points have positive, finite ends.
    exponent_range
        The least and the largest such slope through any values within the brackets.
    delta
        The chance that any simulated end is false, or ``None`` if all are proved.
    """

    rounds: Ints
    lower: Floats
    upper: Floats
    sizes: Floats | None
    exponent: float | None
    exponent_range: tuple[float, float] | None
    delta: float | None
    results: tuple[RiskBracket, ...] = field(metadata={"json": False})

    def to_frame(self) -> Any:
        """Return a frame with the columns rounds, lower and upper, and size if sizes were given."""
        import pandas as pd

        sizes = {} if self.sizes is None else {"size": self.sizes}
        return pd.DataFrame(
            {"rounds": self.rounds, "lower": self.lower, "upper": self.upper, **sizes}
        )

    def _title(self) -> str:
        terms = self.results[0].terms
        sure = f", with confidence {confidence(self.delta)}" if self.delta else ""
        against = "rounds" if self.sizes is None else "size"
        return f"Minimax {terms.loss.words} against the {against}{terms.rules}{sure}"

    def _rows(self) -> Rows:
        labels = [counted(rounds, "round") for rounds in self.rounds.tolist()]
        if self.sizes is not None:
            labels = [
                f"size {size:g}, {label}" for size, label in zip(self.sizes, labels, strict=True)
            ]
        rows = [
            (at, interval(it.lower, it.upper, 4))
            for at, it in zip(labels, self.results, strict=True)
        ]
        if self.exponent is None or self.exponent_range is None:
            return [*rows, ("exponent", "none: it takes two points with positive, finite ends")]
        allowed = interval(*self.exponent_range, 3)
        return [*rows, ("exponent", f"about {self.exponent:.3f}; the brackets allow {allowed}")]


def risk_curve(
    models: ModelClass | Callable[[Any], ModelClass],
    rounds: Iterable[int] | int,
    *,
    sizes: Iterable[float] | None = None,
    delta: float | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    **options: Any,
) -> RiskCurve:
    """Bracket the minimax risk at many horizons, and fit the exponent of its growth.

    Parameters
    ----------
    models
        A class, or a function that builds one from the rounds or, given ``sizes``, from a size.
    rounds
        The horizons. With ``sizes`` it may be one for all.
    sizes
        The values of any other parameter to follow the risk over, such as the number of arms.
    delta
        The chance that any simulated end is false. The points share it.
    n_jobs
        The number of joblib's workers, or -1 for every core.
    rng, **options
        As in :func:`minimax_risk`. ``time_limit`` is for each point.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> def needles(rounds):
    ...     return FiniteClass.bernoulli(0.5 + 0.4 / rounds**0.5 * np.eye(2))
    >>> round(risk_curve(needles, [4, 8]).exponent, 1)
    0.5
    """
    from joblib import Parallel, delayed

    given = None if sizes is None else list(sizes)
    if np.isscalar(rounds) and given is None:
        raise InputError(f"rounds is {rounds!r}; give a list of horizons.")
    listed: list[Any] = [rounds] * len(given or ()) if np.isscalar(rounds) else list(rounds)  # type: ignore[arg-type]
    horizons = [as_count(each, "An entry of rounds", high=MAX_ROUNDS) for each in listed]
    if not 0 < len(horizons) <= MAX_POINTS or (given is not None and len(given) != len(horizons)):
        raise InputError(f"Give 1 to {MAX_POINTS:,} rounds, and as many sizes if you give any.")
    axis = np.array(
        [as_number(each, "An entry of sizes", strict=True) for each in given or horizons]
    )
    is_family = callable(models) and not isinstance(models, ModelClass)
    if given is not None and not is_family:
        raise InputError("sizes is given, so models must be a function that takes a size.")
    classes = [models(each) if is_family else models for each in given or horizons]  # type: ignore[operator]
    share = None if delta is None else as_number(delta, "delta", high=1, strict=True) / len(axis)
    results = Parallel(as_jobs(n_jobs))(
        delayed(minimax_risk)(each, horizon, delta=share, rng=stream, **options)
        for each, horizon, stream in zip(
            classes, horizons, as_rng(rng).spawn(len(axis)), strict=True
        )
    )
    lower, upper = np.array([(result.lower, result.upper) for result in results]).T
    exponent, allowed = _fit(axis, lower, upper)
    return RiskCurve(
        rounds=np.array(horizons),
        lower=lower,
        upper=upper,
        sizes=None if given is None else axis,
        exponent=exponent,
        exponent_range=allowed,
        delta=delta if any(result.delta for result in results) else None,
        results=tuple(results),
    )


def _fit(
    axis: Floats, lower: Floats, upper: Floats
) -> tuple[float | None, tuple[float, float] | None]:
    """Fit the slope. It is linear in the logs, so each extreme takes one end of every bracket."""
    used = (lower > 0) & (upper < np.inf)
    if len({*axis[used].tolist()}) < 2:
        return None, None
    weights = np.log(axis[used]) - np.log(axis[used]).mean()
    terms = np.log([lower[used], upper[used]]) * weights / (weights @ weights)
    least, most = float(terms.min(axis=0).sum()), float(terms.max(axis=0).sum())
    return (least + most) / 2, (least, most)
