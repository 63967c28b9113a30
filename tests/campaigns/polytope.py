"""Polytope classes, against exact arithmetic on the witness and a plain cvxpy statement."""

import numpy as np

from decopt.models.polytope import PolytopeClass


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
        room = rng.random(len(matrix)) * 10 ** rng.uniform(-3, 0.5)
        if kind == 5:  # Equations.
            pairs = int(rng.integers(1, size + 1))
            room[:pairs] = 0
            matrix, room = np.vstack([matrix, -matrix[:pairs]]), np.append(room, room[:pairs])
        if kind == 6:  # A corner at the inside point, and a repeated row.
            room *= rng.random(len(room)) < 0.5
            matrix *= np.where(matrix.sum(axis=1) > 0, -1, 1)[:, None]
            matrix, room = np.vstack([matrix, matrix[:1]]), np.append(room, room[0])
        scales = 10.0 ** rng.integers(-6, 7, len(matrix))
        models = PolytopeClass(matrix * scales[:, None], (matrix @ inside + room) * scales)
    reference = inside
    if rng.random() < 0.35:
        reference = inside + rng.standard_normal(size) * 10 ** rng.uniform(-6, 0)
    gamma, unit = 10 ** rng.uniform(-2, 6), 10.0 ** rng.choice([0, 0, 0, -10, 10])
    return PolytopeClass(models.matrix, models.bound * unit), gamma / unit, reference * unit
