"""The tutorial's rates, beside exponents fitted to DECs that are solved on the spot."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats
from decopt.coefficients.offset import dec
from decopt.display import Rows
from decopt.families import bandits, linear_bandits, mdps
from decopt.families.family import Family
from decopt.inputs import as_choice
from decopt.results import Record

_DEC, _HALVING = "DEC", "halving gamma"


class _Setting(NamedTuple):
    #: Makes the family from the factors' values, in their order.
    family: Callable[..., Family]
    #: For each factor, its claimed exponent and the values tried.
    factors: dict[str, tuple[float, Sequence[float]]]
    quantity: str = _DEC
    note: str = ""


_GAMMA = {"gamma": (-1, (1e3, 1e4, 1e5))}
_SETTINGS = {
    "bandit": _Setting(linear_bandits.all_bandits, {"A": (1, (32, 64, 128)), **_GAMMA}),
    "gap": _Setting(
        lambda arms, gap: bandits.gap_bandits(arms, gap, 0),
        {"A": (1, (64, 128, 256)), "gap": (-1, (0.05, 0.1, 0.2))},
        _HALVING,
    ),
    "linear": _Setting(
        linear_bandits.symmetric_linear, {"A": (0, (30, 100)), "d": (1, (4, 8, 16)), **_GAMMA}
    ),
    "Lipschitz, d = 1": _Setting(
        lambda gamma: bandits.lipschitz(1, gamma), {"gamma": (-1 / 2, (1e3, 1e4, 1e5))}
    ),
    "Lipschitz, d = 2": _Setting(
        lambda gamma: bandits.lipschitz(2, gamma), {"gamma": (-1 / 3, (1e2, 1e3, 1e4))}
    ),
    "ReLU": _Setting(
        lambda corners: bandits.relu(int(math.log2(corners)), 0),
        {"(2^d)": (1, (64, 128, 256, 512))},
        _HALVING,
        "the claim leaves out a factor of d",
    ),
    "structure in noise": _Setting(
        lambda arms, gap: bandits.structure_in_noise(arms, gap, 0),
        {"A": (1, (32, 64, 128)), "gap": (0, (0.05, 0.1, 0.2))},
        _HALVING,
        "the DEC vanishes at gap (A - 1) / 2, not at the tutorial's A / 2",
    ),
    "cheating code": _Setting(
        lambda bits, gamma: bandits.cheating_code(2**bits, gamma),
        {"log(A)": (1, (3, 5, 8)), **_GAMMA},
    ),
    "tabular": _Setting(
        lambda steps, leaves, arms, gamma: mdps.tree(int(math.log2(leaves)), arms, steps, gamma),
        {"H": (1, (3, 6)), "S": (1, (4, 8)), "A": (1, (2, 4)), "gamma": (-1, (1e4, 1e5))},
        note="H counts the steps at a leaf, S the leaves and A their arms",
    ),
    "low-rank": _Setting(
        lambda rank, states, gamma: mdps.low_rank(rank, states, 64, gamma),
        {"d": (1, (32, 64)), "S": (0, (4, 8)), **_GAMMA},
    ),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rate(Record):
    """One setting's claimed rate and its computed one, as the exponent of each factor.

    Attributes
    ----------
    quantity
        "DEC", or "halving gamma": the gamma at which the DEC is half of what it is at 0. That is
        the order of the regret where the DEC is flat and then falls.
    points, values
        The factors of each case that was solved, and its quantity.
    """

    setting: str
    quantity: str
    claimed: dict[str, float]
    computed: dict[str, float]
    points: Floats
    values: Floats
    note: str

    def _title(self) -> str:
        return f"{self.setting}: {self.quantity}"

    def _rows(self) -> Rows:
        return [("claimed", _claim(self.claimed)), ("computed", _fit(self.computed))]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateTable(Record):
    """Several settings' rates, in ``rates``."""

    rates: tuple[Rate, ...]

    def _title(self) -> str:
        return "Claimed rates, and exponents fitted to certified DECs"

    def _rows(self) -> Rows:
        lines = [("setting", "quantity", "claimed", "computed")]
        lines += [(r.setting, r.quantity, _claim(r.claimed), _fit(r.computed)) for r in self.rates]
        first, second = (max(len(line[at]) for line in lines) for at in (1, 2))
        rows = [(name, f"{a:<{first}}  {b:<{second}}  {c}") for name, a, b, c in lines]
        notes = [f"{rate.setting}: {rate.note}" for rate in self.rates if rate.note]
        if any(rate.quantity == _HALVING for rate in self.rates):
            notes.insert(0, "at the halving gamma, the DEC is half of what it is at gamma 0")
        return rows + [("note", note) for note in notes]


def reproduce(settings: Sequence[str] | None = None, *, progress: bool | None = None) -> RateTable:
    """Solve each setting of Foster and Rakhlin's tutorial on a grid, and fit its exponents.

    ``settings`` names some rows; by default all. The progress bar shows on a terminal by default.

    >>> rate = reproduce(["linear"]).rates[0]
    >>> {factor: round(exponent, 3) + 0 for factor, exponent in rate.computed.items()}
    {'A': 0.0, 'd': 1.0, 'gamma': -1.0}
    """
    from tqdm.auto import tqdm

    names = [settings] if isinstance(settings, str) else settings or [*_SETTINGS]
    chosen = {name: _SETTINGS[as_choice(name, "setting", [*_SETTINGS])] for name in names}
    total = sum(len(_grid(setting)) for setting in chosen.values())
    rates = []
    with tqdm(total=total, disable=None if progress is None else not progress, leave=False) as bar:
        for name, setting in chosen.items():
            bar.set_description(name)
            rates.append(_rate(name, setting, bar.update))
    return RateTable(rates=tuple(rates))


def _grid(setting: _Setting) -> list[tuple[float, ...]]:
    return [*itertools.product(*(values for _, values in setting.factors.values()))]


def _rate(name: str, setting: _Setting, done: Callable[[], object]) -> Rate:
    values = []
    for point in _grid(setting):
        family = setting.family(*point)
        values.append(family.solve().value if setting.quantity == _DEC else _halving_gamma(family))
        done()
    points = np.array(_grid(setting), dtype=float)
    design = np.column_stack([np.log(points), np.ones(len(points))])
    exponents = np.linalg.lstsq(design, np.log(values))[0][:-1].tolist()
    return Rate(
        setting=name,
        quantity=setting.quantity,
        claimed={factor: exponent for factor, (exponent, _) in setting.factors.items()},
        computed=dict(zip(setting.factors, exponents, strict=True)),
        points=points,
        values=np.array(values),
        note=setting.note,
    )


def _halving_gamma(family: Family) -> float:
    from scipy.optimize import brentq

    def value(gamma: float) -> float:
        options = {"reference": family.reference, "divergence": family.divergence}
        return dec(family.models, gamma, **options).value

    half = value(0.0) / 2
    return float(brentq(lambda gamma: value(gamma) - half, 0, 1e5, rtol=1e-6))


def _claim(exponents: dict[str, float]) -> str:
    return " ".join(
        factor if exponent == 1 else f"{factor}^{exponent:.2g}"
        for factor, exponent in exponents.items()
        if exponent
    )


def _fit(exponents: dict[str, float]) -> str:
    return " ".join(f"{factor}^{round(power, 2) + 0.0:.2f}" for factor, power in exponents.items())
