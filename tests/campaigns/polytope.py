"""Polytope classes, against exact arithmetic on the witness and best responses by SLSQP."""

from fractions import Fraction

import numpy as np
from scipy.optimize import minimize

from decopt import PolytopeClass, StepSolver, dec
from tests.oracles.rationals import exact, exact_distribution


def hard_polytope(seed):
    """Return a class, a gamma and a reference."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 9))
    kind = seed % 7
    inside = rng.random(size)
    if rng.random() < 0.3:
        inside = np.round(inside * 2) / 2
    if kind == 0:
        widths = rng.random((2, size)) * 10.0 ** rng.choice([0, 0, -1, -6], (2, size))
        widths *= rng.random((2, size)) < 0.8
        models = PolytopeClass.box(inside - widths[0], inside + widths[1])
    elif kind in (1, 2):
        points = rng.random((size, kind))
        if rng.random() < 0.3:
            points = np.round(points * 3) / 3
        constant = 10 ** rng.uniform(-2, 1)
        bounds = (0, 1) if rng.random() < 0.7 else None
        models = PolytopeClass.lipschitz(points, constant, bounds=bounds)
        inside = np.maximum(inside[0] - constant * np.linalg.norm(points - points[0], axis=1), 0)
    else:
        matrix = rng.standard_normal((int(rng.integers(1, 4 * size + 1)), size))
        if kind == 4:
            matrix = np.round(matrix)
        right_side = rng.random(len(matrix)) * 10 ** rng.uniform(-3, 0.5)
        if kind == 5:  # Equations.
            pairs = int(rng.integers(1, size + 1))
            right_side[:pairs] = 0
            matrix, right_side = (
                np.vstack([matrix, -matrix[:pairs]]),
                np.append(right_side, right_side[:pairs]),
            )
        if kind == 6:  # A corner at the inside point, and a repeated row.
            right_side *= rng.random(len(right_side)) < 0.5
            matrix *= np.where(matrix.sum(axis=1) > 0, -1, 1)[:, None]
            matrix, right_side = (
                np.vstack([matrix, matrix[:1]]),
                np.append(right_side, right_side[0]),
            )
        scales = 10.0 ** rng.integers(-6, 7, len(matrix))
        models = PolytopeClass(matrix * scales[:, None], (matrix @ inside + right_side) * scales)
    reference = inside
    if rng.random() < 0.35:
        reference = inside + rng.standard_normal(size) * 10 ** rng.uniform(-6, 0)
    gamma, unit = 10 ** rng.uniform(-2, 6), 10.0 ** rng.choice([0, 0, 0, -10, 10])
    return PolytopeClass(models.matrix, models.bound * unit), gamma / unit, reference * unit


def check_polytope(seed: int) -> None:
    models, gamma, reference = hard_polytope(seed)
    assert_bracket(dec(models, gamma, reference=reference))


def check_warm_polytope(seed: int) -> None:
    models, gamma, reference = hard_polytope(seed)
    step_solver, rng = StepSolver(models), np.random.default_rng([seed, 1])
    for _ in range(3):
        result = step_solver.solve(gamma, reference=reference)
        size = min(np.abs(reference).max(), 1 / gamma) * 10 ** rng.uniform(-4, 0)
        gamma, reference = gamma * 1.05, reference + size * rng.standard_normal(len(reference))
    assert_bracket(result)


def check_ordered_means(seed: int) -> None:
    """Where the last decision is always best the DEC is 0, and whole faces of models tie."""
    rng = np.random.default_rng(seed)
    size, top = int(rng.integers(2, 40)), 10 ** rng.uniform(-4, 2)
    axes = np.eye(size)
    matrix = np.vstack([axes[:-1] - axes[1:], axes, -axes])
    models = PolytopeClass(matrix, np.repeat([0, top, 0], [size - 1, size, size]))
    shape = [np.linspace(0, 0.8, size), np.sort(rng.random(size)), np.full(size, 0.5)][seed % 3]
    result = dec(models, 10 ** rng.uniform(-3, 3) / top, reference=top * shape)
    assert result.lower <= 0 <= result.upper <= 1e-10 * top


def assert_bracket(result):
    models, gamma, reference = result.models, result.gamma, result.reference
    witness, p = result.witness, result.p
    scale = max(np.abs(reference).max(), (result.prior @ np.abs(witness)).max(), 1 / gamma)
    assert 0 <= result.upper - result.lower <= 1e-6 * abs(result.value) + 1e-11 * scale

    # The witness lies in the class: exactly, unless an equation leaves floats no choice.
    misses = exact(witness) @ exact(models.matrix).T - exact(models.bound)
    rounding = 1e-13 * np.abs(models.matrix).sum(axis=1) * np.abs(witness).max(initial=scale)
    assert (misses <= rounding * models._shape.is_equality.any()).all()
    assert (
        exact_distribution(result.prior) @ payoff(witness, reference, gamma)
    ).min() >= result.lower

    # No model that another solver finds does better against p.
    rivals = best_responses(models, p, reference, gamma, witness)
    worst = (payoff(rivals, reference, gamma) @ exact_distribution(p)).max()
    assert (
        worst <= result.upper + 1e-9 * (abs(result.value) + scale) * models._shape.is_equality.any()
    )


def payoff(means, reference, gamma):
    means, errors = exact(means), exact(means) - exact(reference)
    return means.max(axis=1, keepdims=True) - means - Fraction(gamma) * errors * errors


def best_responses(models, p, reference, gamma, starts):
    """Improve each start by SLSQP, and pull what it finds back into the class."""
    unit = max(np.abs(starts - reference).max(), 1e-9 / gamma)
    sizes = np.abs(models.matrix).max(axis=1) + ~models.matrix.any(axis=1)
    inequalities = models.matrix / sizes[:, None]
    right_side = (models.bound - models.matrix @ reference) / sizes / unit
    limits = {
        "type": "ineq",
        "fun": lambda x: right_side - inequalities @ x,
        "jac": lambda x: -inequalities,
    }
    found = []
    for gain, start in zip(np.eye(len(p)) - p, starts, strict=True):
        answer = minimize(
            lambda x, gain=gain: (
                gamma * unit * p @ x**2 - gain @ x,
                2 * gamma * unit * p * x - gain,
            ),
            (start - reference) / unit,
            jac=True,
            method="SLSQP",
            constraints=limits,
            options={"ftol": 1e-15, "maxiter": 50},
        )
        found.append(reference + unit * np.nan_to_num(answer.x))
    return models._shape.pull_inside(np.array(found))[0]
