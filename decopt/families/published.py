"""Published values of small experiments, beside brackets that are computed on the spot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.display import Rows, interval
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.inputs import as_choice
from decopt.core.names import Names
from decopt.core.results import Record, Result
from decopt.online.designs import three_plus_three
from decopt.risk.audit.call import audit
from decopt.risk.minimax import minimax_risk
from decopt.risk.priors import bayes_risk

#: Each search ends by itself long before this, so the table is the same on a slow machine.
_PATIENT: dict[str, Any] = {"time_limit": 600.0, "progress": False}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Catalogue(Record, Tabular):
    """Published values, each beside a proved bracket for one size of its problem.

    Attributes
    ----------
    entries, problems
        Each row's name, and what was computed.
    published, lower, upper
        The published value, and the ends of the bracket in the same unit.
    is_limit
        Whether that value is a limit as T grows, which a bracket at one T need not hold.
    """

    entries: Names
    problems: Names
    published: Floats
    lower: Floats
    upper: Floats
    is_limit: tuple[bool, ...]

    _tables = (
        FrameLayout("entry", "entries", ("published", "lower", "upper", "is_limit", "problems")),
    )

    def _title(self) -> str:
        return "Published values, and proved brackets"

    def _rows(self) -> Rows:
        rows = [("entry", f"{'published':<17}{'computed':<24}problem")]
        for at, name in enumerate(self.entries):
            known = f"{self.published[at]:.7g}" + " (limit)" * self.is_limit[at]
            ends = interval(self.lower[at], self.upper[at], 4 if self.is_limit[at] else 7)
            rows.append((name, f"{known:<17}{ends:<24}{self.problems[at]}"))
        note = "a limit is for T without bound, so the bracket at one T need not hold it"
        return rows + [("note", note)] * any(self.is_limit)


def _ends(result: Result, unit: float = 1.0, shift: float = 0.0) -> tuple[float, float]:
    return result.lower / unit + shift, result.upper / unit + shift


def _mirrored(gap: float, loss: str, unit: float) -> tuple[float, float]:
    """Solve two Bernoulli arms about 1/2, either way round, in 100 rounds."""
    models = FiniteClass.bernoulli(0.5 + gap * (np.eye(2) - 0.5))
    return _ends(minimax_risk(models, 100, loss=loss, method="tally", **_PATIENT), unit)


def _one_armed() -> tuple[float, float]:
    models = FiniteClass.gaussian([[0, 0.165], [0, -0.252]], 1.0)
    found = minimax_risk(models, 100, method=["bayes", "controller"], ratio=1.02, **_PATIENT)
    return _ends(found, 10.0)


def _two_armed() -> tuple[float, float]:
    models = FiniteClass.bernoulli([*product(np.linspace(0.2, 0.8, 25), repeat=2)])
    return _ends(minimax_risk(models, 60, method="tally", **_PATIENT), math.sqrt(60) / 2)


def _uniform_priors(rounds: int) -> tuple[float, float]:
    """Integrate by a rule that is exact for the expected reward, a polynomial of degree T.

    The best mean has a kink, so its average on the grid is replaced by the true one, 2/3.
    """
    nodes, weights = np.polynomial.legendre.leggauss(rounds // 2 + 1)
    means = np.array([*product((nodes + 1) / 2, repeat=2)])
    prior = np.outer(weights, weights).ravel() / 4
    models = FiniteClass.bernoulli(means)
    found = bayes_risk(models, rounds, prior, method="tally", tolerance=1e-6, **_PATIENT)
    return _ends(found, shift=rounds * (2 / 3 - prior @ means.max(axis=1)))


def _passing(toxicity: float) -> tuple[float, float]:
    """Audit a dose below one that never passes, under a loss of 1 unless the first is chosen."""
    models = FiniteClass.bernoulli([[toxicity, 1.0]])
    found = audit(three_plus_three, models, 12, loss=[[0.0, 1.0]], time_limit=600.0)
    return 1 - found.upper, 1 - found.lower


class _Entry(NamedTuple):
    published: float
    is_limit: bool
    problem: str
    solve: Callable[[], tuple[float, float]]


_ENTRIES = {
    "symmetric": _Entry(
        0.265,
        True,
        "regret / sqrt(T) of Bernoulli arms 1/2 +- e, T = 100",
        partial(_mirrored, 0.1247, "regret", 10.0),
    ),
    "one-armed": _Entry(
        0.373, True, "regret / (sigma sqrt(T)) of one unknown Gaussian arm, T = 100", _one_armed
    ),
    "two-armed": _Entry(
        0.637, True, "regret / (sigma sqrt(T)) of a grid of Bernoulli arms, T = 60", _two_armed
    ),
    "simple": _Entry(
        0.170,
        True,
        "simple regret / (2 sigma / sqrt(T)) of arms 1/2 +- e, T = 100",
        partial(_mirrored, 0.07518, "simple", 0.1),
    ),
    "bayes-60": _Entry(
        40 - 38.562343246635564,
        False,
        "Bayes regret of two arms with uniform priors, T = 60",
        partial(_uniform_priors, 60),
    ),
    "bayes-200": _Entry(
        2.23925,
        False,
        "Bayes regret of two arms with uniform priors, T = 200",
        partial(_uniform_priors, 200),
    ),
    "3+3": _Entry(
        0.7**3 + 3 * 0.3 * 0.7**5,
        False,
        "chance of passing a dose of toxicity 0.3",
        partial(_passing, 0.3),
    ),
}


def catalogue(entries: Sequence[str] | None = None, *, progress: bool | None = None) -> Catalogue:
    """Compute a bracket for each published value. All of them take about 15 seconds.

    Parameters
    ----------
    entries
        The names of some rows. By default, all.
    progress
        Whether to show a progress bar. By default it shows on a terminal.

    Examples
    --------
    >>> catalogue(["3+3"]).to_frame()[["published", "lower"]].round(6).values.tolist()
    [[0.494263, 0.494263]]
    """
    from tqdm.auto import tqdm

    given = [entries] if isinstance(entries, str) else entries or [*_ENTRIES]
    names = (*dict.fromkeys(as_choice(name, "entry", [*_ENTRIES]) for name in given),)
    chosen, hidden = [_ENTRIES[name] for name in names], None if progress is None else not progress
    ends = np.array([it.solve() for it in tqdm(chosen, unit="row", disable=hidden, leave=False)])
    return Catalogue(
        entries=names,
        problems=tuple(it.problem for it in chosen),
        published=np.array([it.published for it in chosen]),
        lower=ends[:, 0],
        upper=ends[:, 1],
        is_limit=tuple(it.is_limit for it in chosen),
    )
