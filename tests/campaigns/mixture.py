"""The worst mixture, against exact arithmetic at its weights and a cloud of other mixtures."""

from fractions import Fraction

import numpy as np

from decopt import mixture_dec
from tests.campaigns.hull import hard_class
from tests.oracles.rationals import exact, exact_distribution


def values(finite, gamma, weights, convert=np.asarray):
    """Return ``min_a mu.gap(a) - gamma Var_mu f(a)`` for each row of weights."""
    noise = finite.distributions
    if noise.kind == "contextual":
        cells = convert(noise.by_cell.means)[:, noise.policies + 2 * np.arange(2)]
        chances = convert(noise.context_probabilities)
    else:
        cells, chances = convert(finite.means)[:, :, None], convert(np.ones(1))
    means, cells = cells @ chances, cells - cells[0]
    variances = np.tensordot(weights, cells * cells, 1) - np.tensordot(weights, cells, 1) ** 2
    gaps = means.max(axis=1, keepdims=True) - means
    return (weights @ gaps - gamma * (variances @ chances)).min(axis=1)


def check_mixture(seed: int) -> None:
    rng = np.random.default_rng(seed)
    finite = hard_class(rng, ("means", "bernoulli", "categorical", "contextual")[seed % 4], 20, 4)
    gamma = 10 ** rng.uniform(-2, 6 if seed % 3 == 0 else 2) / (finite.max_gap or 1.0)
    assert_bracket(finite, gamma, rng)


def assert_bracket(finite, gamma, rng):
    result = mixture_dec(finite, gamma, time_limit=60)
    rounding = 16 * finite.distributions.mean_error
    width = 1e-4 * result.value + 1e-9 * finite.max_gap
    assert 0 <= result.upper - result.lower <= width + rounding

    found = values(finite, Fraction(gamma), exact_distribution(result.prior)[None], exact)[0]
    assert result.lower - rounding <= max(found, 0) <= result.upper + rounding
    count = len(finite.means)
    shakes = 10 ** rng.uniform(-6, 0, (2000, 1))
    starts = np.vstack([np.eye(count), np.tile(result.weights, (count, 1))])
    cloud = starts[rng.integers(len(starts), size=2000)] * (1 - shakes)
    cloud += shakes * rng.dirichlet(np.full(count, 0.1), 2000)
    rival = exact_distribution(cloud[values(finite, gamma, cloud).argmax()])
    assert values(finite, Fraction(gamma), rival[None], exact)[0] <= result.upper + rounding
