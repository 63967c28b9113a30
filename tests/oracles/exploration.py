"""One step of exploration by optimisation, written as it is defined."""

import cvxpy as cp
import numpy as np


def worst_payoff(means, chances, eta, weights, p, estimates):
    """Return the primal objective at ``p`` and (a, o, c) estimates."""
    exponents = estimates / p[:, None, None]
    terms = np.einsum(
        "c,aocb->aob", weights, np.expm1(exponents[..., None] - exponents[:, :, None])
    )
    prices = np.einsum("a,mao,aob->mb", p, chances, terms)
    return (means - (means @ p)[:, None] + prices / eta).max()


def least_payoff(means, chances, eta, weights, prior):
    """Return the dual objective at a (models, decisions) prior."""
    roots = np.sqrt(np.einsum("c,mc,mao->aoc", weights, prior, chances)).sum(axis=-1)
    regrets = (prior * means).sum() - prior.sum(axis=1) @ means
    return (regrets + (np.square(roots).sum(axis=-1) - 1) / eta).min()


def exponential_problem(means, chances, eta, weights):
    """State the primal with one exponential cone for each (a, o, c, b). ``weights`` may vary."""
    models, size, outcomes = chances.shape
    a, o, b, c = np.indices((size, outcomes, size, size)).reshape(4, -1)
    p, value = cp.Variable(size, nonneg=True), cp.Variable()
    estimates, cones = cp.Variable((size * outcomes, size)), cp.Variable(len(a))
    shown = a * outcomes + o
    averaged = cp.reshape(cones, (-1, size), order="C") @ weights
    prices = chances.reshape(models, -1) @ cp.reshape(averaged, (-1, size), order="C")
    constraints = [
        cp.sum(p) == 1,
        estimates[:, 0] == 0,
        cp.ExpCone(estimates[shown, c] - estimates[shown, b], p[a], cones),
        means - cp.outer(means @ p, np.ones(size)) + (prices - 1) / eta <= value,
    ]
    return cp.Problem(cp.Minimize(value), constraints)
