"""The linear DEC's two ends in 100-digit arithmetic, and its plain statement in cvxpy."""

from decimal import Decimal, localcontext

import cvxpy as cp
import numpy as np

_decimals = np.frompyfunc(Decimal, 1, 1)


def _solve(matrix, right):
    """Gauss-Jordan elimination on a positive definite matrix."""
    table = np.hstack([matrix, right])
    for at in range(len(matrix)):
        row = table[at] / table[at, at]
        table -= np.outer(table[:, at], row)
        table[at] = row
    return table[:, len(matrix) :]


def precise_bracket(features, observations, reference, gamma, p, prior):
    """Play p and the prior against p's worst models, by the definition. V(p) is invertible."""
    with localcontext(prec=100):
        features, reference, p, prior = (
            _decimals(np.asarray(array, dtype=float)) for array in (features, reference, p, prior)
        )
        observations = [_decimals(matrix) for matrix in observations]
        gamma, p, prior = Decimal(float(gamma)), p / p.sum(), prior / prior.sum()
        design = sum(
            chance * matrix.T @ matrix
            for chance, matrix in zip(p, observations, strict=True)
            if len(matrix)
        )
        shifts = _solve(design, (features - p @ features).T) / (2 * gamma)
        means = reference + (features @ shifts).T
        seen = np.array([((matrix @ shifts) ** 2).sum(axis=0) for matrix in observations]).T
        payoff = means.max(axis=1)[:, None] - means - gamma * seen
        return (prior @ payoff).min(), (payoff @ p).max()


def plain_problem(features, observations, reference, gamma):
    """State the program with matrix_frac, as it is written on paper."""
    p = cp.Variable(len(features), nonneg=True)
    design = sum(p[at] * (matrix.T @ matrix) for at, matrix in enumerate(observations))
    worst = [
        mean - reference @ p + cp.matrix_frac(row - p @ features, design) / (4 * gamma)
        for mean, row in zip(reference, features, strict=True)
    ]
    return cp.Problem(cp.Minimize(cp.maximum(*worst)), [cp.sum(p) == 1])
