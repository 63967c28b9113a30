"""Slow, plain answers to design problems, which share no code with decopt."""

from fractions import Fraction

import numpy as np
from mpmath import matrix, mp, mpf


def exact_gaps(problem, policies, baseline):
    """Each policy's shortfall from the baseline, in rational arithmetic."""
    table = [
        [Fraction(chance) * Fraction(reward) for reward in row]
        for chance, row in zip(problem.context_probabilities, problem.rewards, strict=True)
    ]
    totals = [
        sum(row[a] for row, a in zip(table, one, strict=True)) for one in [baseline, *policies]
    ]
    return np.array([float(totals[0] - total) for total in totals[1:]])


def needs(problem, policies, baseline):
    """The dense indicator t, zero in contexts that never arrive."""
    one_hot = np.eye(problem.shape[1])
    possible = problem.context_probabilities[:, None] > 0
    return np.abs(one_hot[policies] - one_hot[baseline]) * possible


def cell_variances(problem, policies, baseline, p):
    t = needs(problem, policies, baseline)
    terms = t * problem.context_probabilities[:, None] / np.where(t > 0, p, 1)
    return terms.sum(axis=(1, 2))


def cell_dual(problem, policies, baseline, mass):
    roots = np.sqrt(np.tensordot(mass, needs(problem, policies, baseline), 1))
    return problem.context_probabilities @ roots.sum(axis=1) ** 2


def linear_variances(vectors, shares, targets):
    """z' A^-1 z in 150 digits, with a ridge far too small to matter where z is estimable."""
    with mp.workdps(150):
        rows = matrix(vectors.tolist())
        gram = rows.T * mp.diag([mpf(float(share)) for share in shares]) * rows
        inverse = (
            gram + mp.diag([(gram[i, i] or 1) * mpf("1e-45") for i in range(gram.rows)])
        ) ** -1
        return np.array([float((z.T * inverse * z)[0]) for z in map(matrix, targets.tolist())])


def elfving(vectors, target):
    """The c-optimal value is the squared least l1 norm of a way to write the target."""
    from scipy.optimize import linprog

    both = np.vstack([vectors, -vectors]).T
    return linprog(np.ones(both.shape[1]), A_eq=both, b_eq=target).fun ** 2


def all_stumps(features, actions):
    return np.unique(
        [
            np.where(column <= threshold, low, high)
            for column in features.T
            for threshold in column
            for low in range(actions)
            for high in range(actions)
        ],
        axis=0,
    )
