"""Small finite classes of every noise, with ties, duplicates, zeros and extreme scales."""

import numpy as np

from decopt import FiniteClass, Mixture, Randomized

WITH_DISTRIBUTIONS = (
    "bernoulli",
    "gaussian",
    "gaussian-sigmas",
    "categorical",
    "contextual-bernoulli",
    "contextual-gaussian",
)
NOISES = ("means", "contextual", *WITH_DISTRIBUTIONS)
REFERENCES = ("member", "outside", "mixture", "randomized", "worst")


def hard_class(rng, noise, most=6):
    """Return a class, and a model of its own kind that is not a member."""
    count, decisions = rng.integers(1, most + 1), rng.integers(1, most)
    shape = (count + 1, 2, 2) if "contextual" in noise else (count + 1, decisions)
    if noise == "categorical":
        weights = unit_table(rng, (*shape, 3))
        weights[weights.sum(axis=-1) == 0] = 1.0
        chances = weights / weights.sum(axis=-1, keepdims=True)
        rewards = rng.choice([0.0, 0.5, 1.0, rng.random()], (decisions, 3))
        return FiniteClass.categorical(chances[1:], rewards), chances[0]
    means = unit_table(rng, shape)
    scale = 1.0 if "bernoulli" in noise else 10.0 ** rng.choice([0, 0, 0, -30, -8, 8, 30])
    means, sigma = means * scale, scale * 10.0 ** rng.uniform(-2, 1, shape[-1])
    if "contextual" in noise:
        first = rng.choice([0.0, 0.3, 1e-9])
        policies = rng.integers(2, size=(decisions, 2))
        cells = noise.partition("-")[2] or None
        models = FiniteClass.contextual(
            means[1:],
            [first, 1 - first],
            policies,
            noise=cells,
            sigma=sigma if cells == "gaussian" else None,
        )
    elif "gaussian" in noise:
        spread = 1 + 10.0 ** rng.uniform(-9, 0) * rng.random(means[1:].shape)
        models = FiniteClass.gaussian(means[1:], sigma * spread if "sigmas" in noise else sigma)
    else:
        models = (FiniteClass.bernoulli if noise == "bernoulli" else FiniteClass)(means[1:])
    return models, means[0]


def unit_table(rng, shape):
    table = rng.random(shape)
    style = rng.integers(7)
    if style == 0:
        table = np.round(table * 4) / 4
    elif style in (1, 2):
        table = 0.5 + (table - 0.5) * 10.0 ** rng.uniform(-10 if style == 1 else -2, 0)
    elif style == 3:
        table = 10.0 ** (-12 * table)
    elif style == 4:
        table = 1 - 10.0 ** (-12 * table)
    if rng.random() < 0.3:
        table[-1] = table[rng.integers(len(table))]
    return table


def hard_reference(rng, kind, models, outside):
    count = len(models.model_names)
    weights = rng.random(count) ** rng.choice([1, 30]) * (rng.random(count) < 0.8)
    weights[rng.integers(count)] += 0.1
    return {
        "member": int(rng.integers(count)),
        "outside": outside,
        "mixture": Mixture(weights / weights.sum()),
        "randomized": Randomized(weights / weights.sum()),
        "worst": None,
    }[kind]
