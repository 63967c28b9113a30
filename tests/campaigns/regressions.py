"""Problems that once failed, kept as saved results so that no generator's change can lose them."""

from pathlib import Path

import pytest

import decopt

FOLDER = Path(__file__).parents[1] / "data" / "regressions"


def each_saved(kind):
    """Run a test on every saved result of a kind, whose class and settings it solves again."""
    paths = sorted(FOLDER.glob(f"{kind}-*.json"))
    assert paths, kind
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def solve_again(path):
    case = decopt.load(path)
    step_solver = decopt.StepSolver(case.models, divergence=case.divergence)
    return step_solver.solve(case.gamma, reference=case.reference, kept=case.kept)
