"""Convex hulls, against the finite class of the witness and of mixtures around it."""

import numpy as np

from decopt import FiniteClass, Mixture, Randomized, dec, score
from decopt.classes.convex.hull import ConvexHull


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


def mixed_class(finite, weights):
    """Return the finite class of some mixtures, built by the public constructors."""
    noise = finite.distributions
    if noise.kind == "categorical":
        return FiniteClass.categorical(np.tensordot(weights, noise.probabilities, 1), noise.rewards)
    if noise.kind == "contextual":
        means = mixed_chances(weights, noise.by_cell.means).reshape(-1, 2, 2)
        chances, policies = noise.context_probabilities, noise.policies
        return FiniteClass.contextual(means, chances, policies, noise="bernoulli")
    if noise.kind == "bernoulli":
        return FiniteClass.bernoulli(mixed_chances(weights, finite.means))
    return FiniteClass(weights @ finite.means)


def mixed_chances(weights, chances):
    """Keep a chance of 1 at exactly 1: Hellinger takes the root of the rounding."""
    return np.where(weights @ chances < 0.5, weights @ chances, 1 - weights @ (1 - chances))


def check_hull(seed: int) -> None:
    hull, gamma, reference, divergence = hard_hull(seed)
    assert_bracket(dec(hull, gamma, reference=reference, divergence=divergence), seed)


def assert_bracket(result, seed=0):
    gamma, reference, divergence = result.gamma, result.reference, result.divergence
    finite, rng = result.models.members, np.random.default_rng(seed)
    count, scale = len(finite.means), np.abs(finite.means).max() or 1.0
    assert 0 <= result.upper - result.lower <= 1e-6 * abs(result.value) + 2e-12 * scale

    # The witness is made of mixtures, and its own finite class proves the lower end.
    weights = result.certificate["mixtures"]
    assert (weights >= 0).all()
    assert np.allclose(weights @ finite.means, result.witness, rtol=0, atol=1e-13 * scale)
    shakes = 10 ** rng.uniform(-9, 0, (300, 1))
    near = weights[rng.integers(len(weights), size=300)] * (1 - shakes)
    near += shakes * rng.dirichlet(np.full(count, 0.2), 300)
    sample = mixed_class(finite, np.vstack([np.eye(count), weights, near]))
    if isinstance(reference, (Mixture, Randomized)):
        reference = type(reference)(np.append(reference.weights, np.zeros(len(weights) + 300)))
    rounding = 1e-12 * (scale + abs(result.value))
    setting = {"reference": reference, "divergence": divergence}
    assert dec(sample, gamma, **setting).upper >= result.lower - rounding
    assert score(sample, gamma, result.p, **setting).lower <= result.upper + rounding
