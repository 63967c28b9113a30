"""Seeded checks of the structural measures against exact arithmetic."""

from fractions import Fraction
from itertools import combinations

import numpy as np

from decopt import FiniteClass
from decopt.structure import eluder_dimension, graves_lai, modulus_of_continuity
from tests.campaigns.variants import hard_means, scaled_means, squared_errors, with_reference
from tests.oracles.constrained import exact_gaps, fractions, inverse_of_largest_sum


def check_eluder_dimension(seed):
    rng = np.random.default_rng(seed)
    means, scale = scaled_means(rng, most_models=6, most_decisions=6)
    spread = np.ptp(means, axis=0).max()
    epsilon = scale * rng.integers(6) / 8 if seed % 2 else spread * rng.uniform(0, 1)
    table, limit = fractions(means), Fraction(epsilon) ** 2

    def surprises(first, second, earlier, decision):
        squares = [(f - g) ** 2 for f, g in zip(table[first], table[second], strict=True)]
        return squares[decision] > limit >= sum(squares[at] for at in earlier)

    longest, level = -1, {frozenset()}
    while level:
        longest += 1
        level = {
            earlier | {decision}
            for earlier in level
            for decision in range(means.shape[1])
            if any(surprises(*two, earlier, decision) for two in combinations(range(len(means)), 2))
        }
    result = eluder_dimension(FiniteClass(means), epsilon)
    assert result.lower == len(result.sequence) == longest == result.upper
    sequence = [int(name) for name in result.sequence]
    for step, pair in enumerate(result.pairs):
        assert surprises(*map(int, pair), sequence[:step], sequence[step])


def check_modulus(seed):
    rng = np.random.default_rng(seed)
    means, scale = scaled_means(rng)
    reference, center = with_reference(rng, means)
    radius = scale * rng.integers(6) / 8 if seed % 2 else np.ptp(means) * rng.random()
    errors = [error for row in squared_errors(means, center) for error in row]
    exact = max((error for error in errors if error <= Fraction(radius) ** 2), default=0)
    result = modulus_of_continuity(FiniteClass(means), radius, reference=reference)
    assert Fraction(result.lower) ** 2 <= exact <= Fraction(result.upper) ** 2


def check_graves_lai(seed):
    rng = np.random.default_rng(seed)
    scale = 2.0 ** rng.choice([0, -40, 40])
    means, sigma = hard_means(rng, 9, 6) * scale, scale * 10.0 ** rng.uniform(-3, 3)
    shared = rng.random(len(means)) < 0.8
    means[:, means[0].argmax()] = np.where(shared, means[0].max(), means[:, means[0].argmax()])
    result = graves_lai(FiniteClass.gaussian(means, sigma), reference=0)

    gaps = exact_gaps(means)
    best = [at for at, gap in enumerate(gaps[0]) if gap == 0]
    rivals = [
        [error / (2 * Fraction(sigma) ** 2) for error in errors]
        for gap, errors in zip(gaps, squared_errors(means, means[0]), strict=True)
        if all(gap[at] for at in best)
    ]
    # The dual program: the most weight on rivals that no decision can pay for.
    prices = list(zip(*rivals, strict=True))
    exact = 0
    if rivals and any(not any(kl[at] for at in best) for kl in rivals):
        exact = 1 / inverse_of_largest_sum(prices, gaps[0])
    assert result.lower <= exact <= result.upper
    for kl in rivals:
        assert result.allocation @ np.array(kl, dtype=float) >= 1 - 1e-12
    assert result.allocation @ np.array(gaps[0], dtype=float) <= result.upper
