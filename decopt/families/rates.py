"""The tutorial's rates, beside exponents fitted to DECs and bounds that are solved on the spot."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.coefficients.offset import dec
from decopt.core.arrays import Floats
from decopt.core.display import Rows, at_least
from decopt.core.errors import AccuracyError
from decopt.core.frames import FrameLayout, Tabular, coordinates
from decopt.core.inputs import as_choice
from decopt.core.results import Record
from decopt.families import bandits, linear_bandits, mdps
from decopt.families.family import Family
from decopt.risk.lower import regret_lower_bound
from decopt.store.claims import verify

DEC, HALVING, REGRET = "DEC", "halving gamma", "regret"

_HALVING_NOTE = "at the halving gamma, the DEC is half of what it is at gamma 0"
_REGRET_NOTES = (
    "in each case computed, every algorithm has at least the proved regret on some model; for "
    "MDPs, every one that picks a Markov policy for each episode",
    "at these sizes a constant is still rising to its limit, which lifts the fitted exponents",
)
#: A class, and the rounds to bound its regret in.
_Problem = tuple[ModelClass, int]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rate(Record, Tabular):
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

    _tables = (
        FrameLayout(
            "case",
            None,
            lambda rate: coordinates(rate.points, [*rate.claimed]) | {rate.quantity: rate.values},
        ),
    )

    def _title(self) -> str:
        return f"{self.setting}: {self.quantity}"

    def _rows(self) -> Rows:
        return [("claimed", _claim(self.claimed)), ("computed", _fit(self.computed))]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RateTable(Record, Tabular):
    """Several settings' rates.

    Attributes
    ----------
    rates
        One :class:`Rate` for each setting.
    """

    rates: tuple[Rate, ...]

    _tables = (FrameLayout("setting", None, lambda table: table._exponents()),)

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

    def _exponents(self) -> dict[str, Any]:
        """List a row for each factor of each setting."""
        rows = [
            (rate.setting, rate.quantity, factor, claimed, rate.computed[factor])
            for rate in self.rates
            for factor, claimed in rate.claimed.items()
        ]
        keys = "setting", "quantity", "factor", "claimed", "computed"
        return dict(zip(keys, zip(*rows, strict=True), strict=True))

    def _has(self, quantity: str) -> bool:
        return any(rate.quantity == quantity for rate in self.rates)


def _fitted(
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


class _RegretRow(NamedTuple):
    """One row of the table."""

    #: Takes the factors' values, in their order.
    problem: Callable[..., _Problem]
    #: The claimed exponent of each factor, and the factors' values in each case.
    claimed: dict[str, float]
    cases: list[tuple[float, ...]]
    note: str = ""


def _lift(needles: int, rounds: int) -> float:
    """Return about the hardest lift of one fair coin among many."""
    return 0.5 * math.sqrt(needles / rounds)


def _gamma(needles: int, rounds: int) -> float:
    """Return the gamma at which a family of MDPs has that lift."""
    return (needles - 1) / (2 * _lift(needles, rounds))


def _bandit(arms: int, rounds: int) -> _Problem:
    return bandits.needles(arms, _lift(arms, rounds), 0).models, rounds


def _gap(arms: int, gap: float) -> _Problem:
    return bandits.gap_bandits(arms, gap, 0, noise="bernoulli").models, round(arms / gap**2)


def _linear(dimension: int, rounds: int) -> _Problem:
    return linear_bandits.hypercube(dimension, 0.7 * dimension / math.sqrt(rounds)), rounds


def _lipschitz(dimension: int, rounds: int) -> _Problem:
    cells = round((rounds / 4) ** (1 / (dimension + 2)))
    return bandits.lipschitz(dimension, 0, cells=cells, noise="gaussian").models, rounds


def _relu(corners: int) -> _Problem:
    dimension = corners.bit_length() - 1
    return bandits.relu(dimension, 0, noise="gaussian").models, corners * dimension**2


def _tabular(steps: int, leaves: int, arms: int, rounds: int) -> _Problem:
    gamma = _gamma(steps * leaves * arms, rounds)
    return mdps.tree(leaves.bit_length() - 1, arms, steps, gamma).models, rounds


def _linear_mdp(rank: int, rounds: int) -> _Problem:
    return mdps.low_rank(rank, 2, rank + 4, _gamma(rank, rounds)).models, rounds


def _linear_q(count: int) -> _Problem:
    return mdps.linear_q(np.eye(count + 1), 2).models, 2 * count


def _deterministic(leaves: int) -> _Problem:
    return mdps.deterministic_linear_q(leaves.bit_length() - 1).models, leaves


_FEW, _MANY = 10**4, 10**6
ROWS = {
    "bandit": _RegretRow(_bandit, {"A": 0.5, "T": 0.5}, [(16, _FEW), (32, _FEW), (16, _MANY)]),
    "gap": _RegretRow(_gap, {"A": 1, "gap": -1}, [(16, 0.04), (32, 0.04), (16, 0.01)]),
    "linear": _RegretRow(
        _linear,
        {"d": 1, "T": 0.5},
        [(2, _FEW), (3, _FEW), (4, _FEW), (2, _MANY)],
        "the tutorial's DEC gives d^0.5, which it marks as not tight; this is the tight rate",
    ),
    "Lipschitz, d = 1": _RegretRow(
        lambda rounds: _lipschitz(1, rounds), {"T": 2 / 3}, [(4 * 16**3,), (4 * 32**3,)]
    ),
    "Lipschitz, d = 2": _RegretRow(
        lambda rounds: _lipschitz(2, rounds), {"T": 3 / 4}, [(4 * 4**4,), (4 * 6**4,)]
    ),
    "ReLU": _RegretRow(
        _relu, {"(2^d)": 1}, [(8,), (16,), (32,)], "the claim leaves out a factor of d"
    ),
    "tabular": _RegretRow(
        _tabular,
        {"H": 0.5, "S": 0.5, "A": 0.5, "T": 0.5},
        [(2, 4, 2, _FEW), (4, 4, 2, _FEW), (2, 8, 2, _FEW), (2, 4, 4, _FEW), (2, 4, 2, _MANY)],
        "H counts the steps at a leaf, S the leaves and A their arms",
    ),
    "linear MDP": _RegretRow(
        _linear_mdp,
        {"d": 0.5, "T": 0.5},
        [(16, _FEW), (32, _FEW), (16, _MANY)],
        "the tutorial marks this as not tight, and this family is no harder",
    ),
    "linear Q*": _RegretRow(
        _linear_q,
        {"m": 1},
        [(4,), (6,), (9,)],
        "the claim is 2^d. This shows growth with the number m of nearly orthogonal features, "
        "which can be exponential in d, but not at sizes that can be computed: here d = m + 1",
    ),
    "deterministic linear Q*": _RegretRow(_deterministic, {"d": 1}, [(8,), (16,), (32,)]),
}


def verified_bound(models: ModelClass, rounds: int) -> float:
    """Return the staged lower bound, once ``verify`` has checked its certificate."""
    bound = regret_lower_bound(models, rounds, method="staged")
    if not (verdict := verify(bound)):
        raise AccuracyError(f"A bound did not pass its check. {verdict.reason}", bound)
    return bound.value


class _Setting(NamedTuple):
    #: Makes the family from the factors' values, in their order.
    family: Callable[..., Family]
    #: For each factor, its claimed exponent and the values tried.
    factors: dict[str, tuple[float, Sequence[float]]]
    quantity: str = DEC
    note: str = ""


_GAMMA = {"gamma": (-1, (1e3, 1e4, 1e5))}
_SETTINGS = {
    "bandit": _Setting(linear_bandits.all_bandits, {"A": (1, (32, 64, 128)), **_GAMMA}),
    "gap": _Setting(
        lambda arms, gap: bandits.gap_bandits(arms, gap, 0),
        {"A": (1, (64, 128, 256)), "gap": (-1, (0.05, 0.1, 0.2))},
        HALVING,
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
        HALVING,
        "the claim leaves out a factor of d",
    ),
    "structure in noise": _Setting(
        lambda arms, gap: bandits.structure_in_noise(arms, gap, 0),
        {"A": (1, (32, 64, 128)), "gap": (0, (0.05, 0.1, 0.2))},
        HALVING,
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


def reproduce(
    settings: Sequence[str] | None = None, *, regret: bool = False, progress: bool | None = None
) -> RateTable:
    """Solve each setting of Foster and Rakhlin's tutorial at several sizes, and fit its exponents.

    In the table of regret, a row's constant is the least ratio of a bound to its rate, and holds
    for those sizes. Constants are still rising there, which lifts the fitted exponents. The ReLU
    class hides ``2^d`` needles of height ``2 / d``, so its regret has a further factor of d. For
    linear Q*, a regret of ``2^d`` needs far too many policies to list, so that row shows growth
    in the number m of nearly orthogonal features alone, with ``d = m + 1``.

    Parameters
    ----------
    settings
        The names of some rows. By default, all.
    regret
        Whether to give the table of lower bounds on regret, in place of that of DECs. Each bound is
        staged, and is checked by ``verify``. All rows take about a minute.
    progress
        Whether to show a progress bar. By default it shows on a terminal.

    Examples
    --------
    >>> rate = reproduce(["linear"]).rates[0]
    >>> {factor: round(exponent, 3) + 0 for factor, exponent in rate.computed.items()}
    {'A': 0.0, 'd': 1.0, 'gamma': -1.0}
    """
    from tqdm.auto import tqdm

    known = [*(ROWS if regret else _SETTINGS)]
    given = [settings] if isinstance(settings, str) else settings or known
    names = dict.fromkeys(as_choice(name, "setting", known) for name in given)
    hidden = None if progress is None else not progress
    rate = _regret_rate if regret else _dec_rate
    return RateTable(rates=tuple(map(rate, tqdm(names, unit="row", disable=hidden, leave=False))))


def _regret_rate(name: str) -> Rate:
    row = ROWS[name]
    values = np.array([verified_bound(*row.problem(*case)) for case in row.cases])
    return _fitted(
        name, REGRET, {**row.claimed}, np.array(row.cases, dtype=float), values, row.note
    )


def _dec_rate(name: str) -> Rate:
    make, factors, quantity, note = _SETTINGS[name]
    grid = [*itertools.product(*(values for _, values in factors.values()))]
    families = itertools.starmap(make, grid)
    values = [each.solve().value if quantity == DEC else _halving_gamma(each) for each in families]
    claimed = {factor: exponent for factor, (exponent, _) in factors.items()}
    return _fitted(name, quantity, claimed, np.array(grid, dtype=float), np.array(values), note)


def _halving_gamma(family: Family) -> float:
    from scipy.optimize import brentq

    def value(gamma: float) -> float:
        options = {"reference": family.reference, "divergence": family.divergence}
        return float(dec(family.models, gamma, **options).value)

    half = value(0.0) / 2
    return float(brentq(lambda gamma: value(gamma) - half, 0, 1e5, rtol=1e-6))
