"""Claimed rates beside fitted ones."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.display import Rows, at_least
from decopt.core.results import Record

DEC, HALVING, REGRET = "DEC", "halving gamma", "regret"

_HALVING_NOTE = "at the halving gamma, the DEC is half of what it is at gamma 0"
_REGRET_NOTES = (
    "in each case computed, every algorithm has at least the proved regret on some model; for "
    "MDPs, every one that picks a Markov policy for each episode",
    "at these sizes a constant is still rising to its limit, which lifts the fitted exponents",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rate(Record):
    """One setting's claimed rate and its computed one, as the exponent of each factor.

    Attributes
    ----------
    setting, note
        The row's name, and what else a reader should know of it.
    quantity
        "DEC"; "regret", a verified lower bound on it; or "halving gamma", at which the DEC is half
        of what it is at 0. That is the order of the regret where the DEC is flat and then falls.
    claimed, computed
        The exponent of each factor. The computed ones are a least-squares fit to the logarithms.
    points, values
        The factors of each case that was solved, and its quantity.
    constant
        The least of ``values`` over the claimed product of powers.

    Examples
    --------
    >>> from decopt.families import reproduce
    >>> round(reproduce(["linear"]).rates[0].constant, 4)
    0.25
    """

    setting: str
    quantity: str
    claimed: dict[str, float]
    computed: dict[str, float]
    points: Floats
    values: Floats
    note: str
    constant: float = 0.0

    def _title(self) -> str:
        return f"{self.setting}: {self.quantity}"

    def _rows(self) -> Rows:
        return [("claimed", _claim(self.claimed)), ("computed", _fit(self.computed))]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateTable(Record):
    """Several settings' rates.

    Attributes
    ----------
    rates
        One :class:`Rate` for each setting.
    """

    rates: tuple[Rate, ...]

    def _title(self) -> str:
        source = "verified lower bounds on regret" if self._has(REGRET) else "certified DECs"
        return f"Claimed rates, and exponents fitted to {source}"

    def _rows(self) -> Rows:
        lines = [("setting", "quantity", "claimed", "computed")]
        lines += [(r.setting, r.quantity, _claim(r.claimed), _fit(r.computed)) for r in self.rates]
        notes = [_HALVING_NOTE] * self._has(HALVING)
        if self._has(REGRET):
            lines, notes = [("setting", "claimed", "proved", "computed")], [*_REGRET_NOTES]
            for rate in self.rates:
                claim, constant = _exact(rate.claimed), at_least(rate.constant, 2)
                lines.append((rate.setting, claim, f"{constant} x claimed", _fit(rate.computed)))
        first, second = (max(len(line[at]) for line in lines) for at in (1, 2))
        rows = [(name, f"{a:<{first}}  {b:<{second}}  {c}") for name, a, b, c in lines]
        notes += [f"{rate.setting}: {rate.note}" for rate in self.rates if rate.note]
        return rows + [("note", note) for note in notes]

    def _has(self, quantity: str) -> bool:
        return any(rate.quantity == quantity for rate in self.rates)


def fitted(
    setting: str,
    quantity: str,
    claimed: dict[str, float],
    points: Floats,
    values: Floats,
    note: str,
) -> Rate:
    """Fit a product of powers to the values at some (cases, factors) points."""
    design = np.column_stack([np.log(points), np.ones(len(points))])
    exponents = np.linalg.lstsq(design, np.log(values))[0][:-1].tolist()
    return Rate(
        setting=setting,
        quantity=quantity,
        claimed=claimed,
        computed=dict(zip(claimed, exponents, strict=True)),
        points=points,
        values=values,
        note=note,
        constant=float((values / np.prod(points ** [*claimed.values()], axis=1)).min()),
    )


def _claim(exponents: dict[str, float]) -> str:
    return " ".join(
        factor if exponent == 1 else f"{factor}^{exponent:.2g}"
        for factor, exponent in exponents.items()
        if exponent
    )


def _exact(exponents: dict[str, float]) -> str:
    """Write powers as fractions, so that a constant times them is true as printed."""
    powers = {factor: Fraction(power).limit_denominator(100) for factor, power in exponents.items()}
    return " ".join(name if power == 1 else f"{name}^({power})" for name, power in powers.items())


def _fit(exponents: dict[str, float]) -> str:
    return " ".join(f"{factor}^{round(power, 2) + 0.0:.2f}" for factor, power in exponents.items())
