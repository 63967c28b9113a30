"""The manual's table of calls by classes is true: a marked call answers, and another is refused."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

import decopt
from decopt import InputError, families, online, structure

MEANS = [[0.6, 0.4], [0.4, 0.6]]


def classes():
    """Give each column's class, with a model to use as the reference or the truth."""
    table = decopt.FiniteClass.bernoulli(MEANS)
    mdps = [decopt.TabularMDP([[[1], [1]]], [row], [1], horizon=1) for row in MEANS]
    formula = decopt.ParametricClass(
        lambda theta: 0.5 + theta[0] * np.array([1, -1]), [(-0.2, 0.2)], noise="bernoulli"
    )
    worlds = decopt.ParametricMDPClass(
        lambda theta: decopt.TabularMDP([[[1], [1]]], [[theta[0], 0.5]], [1], horizon=1),
        [(0.3, 0.7)],
    )
    game = families.apple_tasting()
    return {
        "Finite": (table, 0),
        "MDP": (decopt.MDPClass(mdps), 0),
        "Parametric": (formula, formula.at([0.1])),
        "Linear": (decopt.LinearClass.bandit(2), MEANS[0]),
        "Polytope": (decopt.PolytopeClass.box([0, 0], [1, 1]), MEANS[0]),
        "Hull": (table.convex_hull(), MEANS[0]),
        "Game": (game, game.at([0.7, 0.3])),
        "MDP box": (worlds, worlds.at(0.6)),
        "LQR": (decopt.LQRClass([(0.3, 1), (0.9, 1)], [-0.1, -0.35], 3), 0),
    }


def simulated(agent):
    return lambda c, r: online.simulate(c, {"it": agent}, 3, truth=r, runs=1, rng=0, progress=False)


CALLS = {
    "dec": lambda c, r: decopt.dec(c, 2, reference=r),
    "dec_curve": lambda c, r: decopt.dec_curve(c, [1, 2], reference=r),
    "score": lambda c, r: decopt.score(c, 2, [0.5, 0.5], reference=r),
    "StepSolver": lambda c, r: decopt.StepSolver(c).solve(2, reference=r),
    "verify": lambda c, r: bool(decopt.verify(decopt.dec(c, 2, reference=r))),
    "E2D": simulated(online.E2D),
    "reference=None": lambda c, r: decopt.dec(c, 2),
    "regret_lower_bound": lambda c, r: decopt.regret_lower_bound(c, 5),
    "minimax_risk": lambda c, r: decopt.minimax_risk(c, 3, ratio=2, time_limit=0.1),
    "regret_upper_bound": lambda c, r: decopt.regret_upper_bound(c, 5),
    "audit": lambda c, r: decopt.audit(online.designs.equal_split, c, 2, time_limit=0.05),
    "mixture_dec": lambda c, r: decopt.mixture_dec(c, 2, divergence="squared"),
    "localized_dec": lambda c, r: decopt.localized_dec(c, 2, 0.1, reference=r),
    "constrained_dec": lambda c, r: decopt.constrained_dec(c, 0.1, reference=r),
    "information_ratio": lambda c, r: decopt.information_ratio(
        c, [0.5, 0.5] if c.is_finite else "uniform"
    ),
    'kind="pac"': lambda c, r: decopt.dec(c, 2, reference=r, kind="pac"),
    "fractional_covering": lambda c, r: structure.fractional_covering(c, 0.1),
    "eluder_dimension": lambda c, r: structure.eluder_dimension(c, 0.1),
    "graves_lai": lambda c, r: structure.graves_lai(c, reference=r),
    "ExO": simulated(online.ExO),
    "ThompsonSampling": simulated(online.ThompsonSampling),
    "SquareCB": simulated(online.SquareCB),
    "UCB": simulated(online.UCB),
    "fit_totals": lambda c, r: online.E2D(c).fit_totals([2, 2], [1, 1]),
    "merge": lambda c, r: online.E2D(c).merge(online.E2D(c)),
}

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "calls.md"
LINES = [line for line in PAGE.read_text(encoding="utf-8").splitlines() if line.startswith("| ")]
HEADER, *ROWS = ([cell.strip() for cell in line.split("|")[1:-1]] for line in LINES)
MARKS = {name: row[1:] for row in ROWS for name in row[0].split("`")[1::2]}


def test_the_table_has_every_call_and_class():
    assert (MARKS.keys(), HEADER[1:]) == (CALLS.keys(), list(classes()))


@pytest.mark.parametrize("name", CALLS)
def test_a_row_is_true(name):
    for mark, (models, reference) in zip(MARKS[name], classes().values(), strict=True):
        if mark:
            assert CALLS[name](models, reference) is not False
        else:
            with pytest.raises(InputError):
                CALLS[name](models, reference)


@pytest.mark.parametrize("kind", classes())
@pytest.mark.parametrize("name", ["dec", "StepSolver", "E2D"])
def test_a_class_that_is_dropped_is_freed_at_once(name, kind):
    CALLS[name](*classes()[kind])  # Compiling may keep the frames of its first call.
    models, reference = classes()[kind]
    gc.disable()
    try:
        CALLS[name](models, reference)
        alive = weakref.ref(models)
        del models, reference
        assert alive() is None
    finally:
        gc.enable()
