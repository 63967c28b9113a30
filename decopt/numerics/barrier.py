"""The pieces that the interior-point methods for designs share."""

from collections.abc import Callable

import numpy as np

from decopt.core.arrays import EPS, Floats

MOST_NEWTON_STEPS = 300
#: How much the barrier's weight falls once an iterate is near the central path.
SHRINK = 0.1


def ridge(factor: Floats, near: Floats, image: Floats) -> Floats:
    """Minimise ``|x - near|^2 + |factor' x - image|^2``, at the cost of the shorter side.

    QR, as the normal equations square a condition number that reaches 1e9.
    """
    from scipy.linalg import qr, solve_triangular

    rows, columns = factor.shape
    if rows > columns:
        basis, square = qr(factor, mode="economic", check_finite=False)
        inside = basis.T @ near
        outside = near - basis @ inside
        # Once more, as the factor would magnify what rounding left of the part inside.
        outside -= basis @ (basis.T @ outside)
        return np.asarray(outside + basis @ ridge(square, inside, image))
    stacked = np.zeros((columns + rows, rows + 1), order="F")
    stacked[:columns, :rows], stacked[:columns, rows] = factor.T, image
    np.fill_diagonal(stacked[columns:], 1.0)
    stacked[columns:, rows] = near
    triangle = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1][:rows]
    return np.asarray(solve_triangular(triangle[:, :rows], triangle[:, rows], check_finite=False))


def reach(point: Floats, direction: Floats) -> float:
    """Return the longest step, up to 1, that keeps every entry well above zero."""
    return 0.99 / max(0.99, float((-direction / point).max()))


def descend(
    merit: Callable[[Floats], float], point: Floats, direction: Floats, decrement: float
) -> Floats:
    """Backtrack along a Newton direction until a merit of about unit size has fallen."""
    start, step = merit(point), reach(point, direction)
    for _ in range(30):
        if merit(point + step * direction) <= start - 0.01 * step * decrement + 64 * EPS:
            break
        step /= 2
    return point + step * direction


def follow(dual: Floats, change: Floats, central: Floats) -> Floats:
    """Move multipliers by Newton's change, keeping them near their values on the central path."""
    return np.clip(dual + change, np.maximum(0.01 * dual, 1e-3 * central), 1e3 * central)
