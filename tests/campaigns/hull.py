"""Convex hulls, against a grid of mixtures and against the members alone."""

import numpy as np

from decopt import FiniteClass, Mixture, Randomized
from decopt.models.hull import ConvexHull


def hard_class(rng, kind, most_models, most_decisions):
    """Draw a finite class with ties, duplicates, tiny gaps or extreme chances."""
    count, size = int(rng.integers(1, most_models + 1)), int(rng.integers(1, most_decisions + 1))
    shape = (count, 2, 2) if kind == "contextual" else (count, size)
    means = rng.random(shape)
    style = rng.integers(5)
    if style == 0:
        means = np.round(means * 2) / 2
    elif style == 1:
        means = 0.5 + (means - 0.5) * 10 ** rng.uniform(-5, 0)
    elif style == 2:
        means = means[rng.integers(count, size=count)]
    if kind == "categorical":
        chances = rng.dirichlet(np.full(3, 0.5), shape) * (rng.random((*shape, 3)) < 0.8)
        chances[..., 0] += 1 - chances.sum(axis=-1)
        return FiniteClass.categorical(np.abs(chances), rng.random(3))
    if kind == "contextual":
        policies = rng.integers(2, size=(size, 2))
        return FiniteClass.contextual(means, rng.dirichlet([1, 1]), policies, noise="bernoulli")
    if kind == "bernoulli":
        return FiniteClass.bernoulli(means)
    return FiniteClass(means * 10.0 ** rng.choice([0, 0, -10, 10]))


def hard_hull(seed):
    """Return a hull, a gamma, a reference and a divergence."""
    rng = np.random.default_rng(seed)
    kind = ("means", "bernoulli", "categorical", "contextual")[seed % 4]
    finite = hard_class(rng, kind, 120 if rng.random() < 0.1 else 10, 5)
    count = len(finite.means)
    weights = rng.dirichlet(np.full(count, 0.5))
    reference = [0, Mixture(weights), Mixture(weights), Randomized(weights)][rng.integers(4)]
    unit = np.abs(finite.means).max() or 1.0 if kind == "means" else 1.0
    if kind in ("means", "bernoulli") and rng.random() < 0.3:
        reference = np.round(rng.random(finite.means.shape[1]), 1) * unit
    divergence = "squared" if kind == "means" or rng.random() < 0.3 else "hellinger"
    return ConvexHull(finite), 10 ** rng.uniform(-2, 6) / unit, reference, divergence
