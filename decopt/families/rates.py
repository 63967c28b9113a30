"""The tutorial's rates, beside exponents fitted to DECs and bounds that are solved on the spot."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from decopt.coefficients.offset import dec
from decopt.core.inputs import as_choice
from decopt.families import bandits, linear_bandits, mdps, nonlinear_bandits
from decopt.families.family import Family
from decopt.families.rate_table import DEC, HALVING, REGRET, Rate, RateTable, fitted
from decopt.families.regret_rates import ROWS, verified_bound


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
        lambda gamma: nonlinear_bandits.lipschitz(1, gamma), {"gamma": (-1 / 2, (1e3, 1e4, 1e5))}
    ),
    "Lipschitz, d = 2": _Setting(
        lambda gamma: nonlinear_bandits.lipschitz(2, gamma), {"gamma": (-1 / 3, (1e2, 1e3, 1e4))}
    ),
    "ReLU": _Setting(
        lambda corners: nonlinear_bandits.relu(int(math.log2(corners)), 0),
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

    Parameters
    ----------
    settings
        The names of some rows. By default, all.
    regret
        Whether to give the table of lower bounds on regret, in place of that of DECs. Each bound is
        staged, and is checked by ``verify``. All rows take about a minute.
    progress
        Whether to show a progress bar. By default it shows on a terminal.

    Returns
    -------
    RateTable
        The claimed and the fitted exponents, with each case's value.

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
    return fitted(name, REGRET, {**row.claimed}, np.array(row.cases, dtype=float), values, row.note)


def _dec_rate(name: str) -> Rate:
    make, factors, quantity, note = _SETTINGS[name]
    grid = [*itertools.product(*(values for _, values in factors.values()))]
    families = itertools.starmap(make, grid)
    values = [each.solve().value if quantity == DEC else _halving_gamma(each) for each in families]
    claimed = {factor: exponent for factor, (exponent, _) in factors.items()}
    return fitted(name, quantity, claimed, np.array(grid, dtype=float), np.array(values), note)


def _halving_gamma(family: Family) -> float:
    from scipy.optimize import brentq

    def value(gamma: float) -> float:
        options = {"reference": family.reference, "divergence": family.divergence}
        return dec(family.models, gamma, **options).value

    half = value(0.0) / 2
    return float(brentq(lambda gamma: value(gamma) - half, 0, 1e5, rtol=1e-6))
