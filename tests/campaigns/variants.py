"""Seeded checks of the localized and constrained DEC and the information ratios."""

import math
from fractions import Fraction
from itertools import product

import mpmath
import numpy as np

from decopt import (
    FiniteClass,
    Mixture,
    constrained_dec,
    dec,
    information_ratio,
    localized_dec,
    worst_information_ratio,
)
from decopt.coefficients.tables import divergence_bounds
from tests.oracles.constrained import (
    constrained_value,
    exact_gaps,
    fractions,
    inverse_of_largest_sum,
)


def hard_means(rng, most_models=6, most_decisions=4):
    """Draw means in [0, 1], with ties, duplicates, needles or tiny gaps."""
    shape = rng.integers(2, most_models + 1), rng.integers(2, most_decisions + 1)
    style = rng.integers(6)
    means = rng.integers(1, 8, shape) / 8 if style < 2 else rng.uniform(0.05, 0.95, shape)
    if style in (1, 3, 4):  # Most cells agree with the first model.
        means = np.where(rng.random(shape) < 0.6, means[0], means)
    if style == 4:
        means = means[0] + (means - means[0]) * 10.0 ** rng.uniform(-5, 0, shape)
    if style == 5:
        means = 0.5 + (means - 0.5) * 10.0 ** rng.uniform(-7, 0)
    if rng.random() < 0.2:
        means[-1] = means[rng.integers(len(means))]
    return means


def scaled_means(rng, **sizes):
    scale = 2.0 ** rng.choice([0, 0, -40, 40])
    return hard_means(rng, **sizes) * scale, scale


def with_reference(rng, means):
    """Pick the first member or an outside reference, and return it with its means."""
    if rng.random() < 0.6:
        return 0, means[0]
    center = means[rng.integers(len(means), size=means.shape[1]), np.arange(means.shape[1])]
    return center, center


def squared_errors(means, center):
    (exact,) = fractions([center])
    return [[(f - r) ** 2 for f, r in zip(row, exact, strict=True)] for row in fractions(means)]


def average(weights, values):
    weights = [Fraction(weight) for weight in weights]
    return sum(w * value for w, value in zip(weights, values, strict=True)) / sum(weights)


def check_localized(seed):
    rng = np.random.default_rng(seed)
    means, scale = scaled_means(rng)
    kind, radius = rng.choice(["value", "gap"]).item(), scale * rng.integers(9) / 8
    gamma = 10.0 ** rng.uniform(-1, 9) / scale
    gaps, best = exact_gaps(means), [max(row) for row in fractions(means)]

    def exact(member):
        rows = []
        for gap, top, errors in zip(gaps, best, squared_errors(means, means[member]), strict=True):
            apart = max(abs(mine - other) for mine, other in zip(gap, gaps[member], strict=True))
            if (top - best[member] if kind == "value" else apart) <= radius:
                rows.append([g - Fraction(gamma) * e for g, e in zip(gap, errors, strict=True)])
        shift = 1 - min(map(min, rows))
        shifted = [[entry + shift for entry in row] for row in rows]
        return inverse_of_largest_sum(shifted, [1] * len(rows)) - shift

    reference = None if seed % 2 else 0
    result = localized_dec(FiniteClass(means), gamma, radius, reference=reference, kind=kind)
    value = max(map(exact, range(len(means) if reference is None else 1)))
    assert result.lower <= value <= result.upper
    assert not result.prior[~result.kept].any()


def check_constrained(seed):
    rng = np.random.default_rng(seed)
    means, scale = scaled_means(rng)
    reference, center = with_reference(rng, means)
    kind = rng.choice(["regret", "regret", "pac"]).item()
    spread = np.abs(means - center).max() or scale
    # On a grid of eighths, a radius in sixteenths is often exactly where the value jumps.
    radius = [
        scale * rng.integers(1, 9) / 16,
        spread * rng.uniform(0.1, 1),
        spread * 10.0 ** rng.uniform(-5, -1),
    ][rng.integers(3)]
    joined = np.vstack([means, center]) if kind == "regret" and np.ndim(reference) else means
    gaps, errors = exact_gaps(joined), squared_errors(joined, center)

    result = constrained_dec(FiniteClass(means), radius, reference=reference, kind=kind)
    assert result.lower <= constrained_value(gaps, errors, radius, kind) <= result.upper
    for gap, error in zip(gaps, errors, strict=True):
        if average(result.q, error) <= Fraction(radius) ** 2:
            assert average(result.p, gap) <= result.upper


def least_ratio(regrets, gains):
    """Try each pair of decisions at its ends and at its stationary point."""
    ratios = []
    for (regret, gain), (other, other_gain) in product(zip(regrets, gains, strict=True), repeat=2):
        share = 0
        if regret != other and gain != other_gain:
            share = min(max(regret / (other - regret) - 2 * gain / (other_gain - gain), 0), 1)
        top, bottom = regret + share * (other - regret), gain + share * (other_gain - gain)
        ratios.append(0 if top == 0 else top * top / bottom if bottom > 0 else math.inf)
    return min(ratios)


def exact_gain(means, prior, gain):
    """Return one decision's gain, from each member's (mean, best decision)."""
    overall, total = average(prior, [mean for mean, _ in means]), 0
    for best in {best for (_, best), weight in zip(means, prior, strict=True) if weight}:
        weights = [weight * (mine == best) for (_, mine), weight in zip(means, prior, strict=True)]
        chance = average(prior, [mine == best for _, mine in means])
        given = average(weights, [mean for mean, _ in means])
        if gain == "variance":
            total += chance * (given - overall) ** 2
            continue
        with mpmath.workdps(150):
            for first, second in ((given, overall), (1 - given, 1 - overall)):
                log = mpmath.log(mpmath.mpmathify(first / second))
                total += chance * first * Fraction(mpmath.nstr(log, 140))
    return total


def check_information_ratio(seed):
    rng = np.random.default_rng(seed)
    gain = ("variance", "mutual")[seed % 2]
    means = hard_means(rng) if gain == "mutual" else scaled_means(rng)[0]
    prior = 10.0 ** (rng.uniform(-1, 0, len(means)) * rng.choice([0, 2, 30]))
    prior[1:] *= rng.random(len(means) - 1) < 0.8
    models = FiniteClass.bernoulli(means) if gain == "mutual" else FiniteClass(means)
    assert_information_ratio(models, prior / prior.sum())


def assert_information_ratio(models, prior):
    means, gain = models.means, "variance" if models.noise is None else "mutual"
    result = information_ratio(models, prior, gain=gain)

    best = means.argmax(axis=1).tolist()
    regrets = [average(result.prior, column) for column in zip(*exact_gaps(means), strict=True)]
    gains = [
        exact_gain(list(zip(column, best, strict=True)), result.prior.tolist(), gain)
        for column in fractions(means.T)
    ]
    assert result.lower <= least_ratio(regrets, gains) <= result.upper
    assert average(result.p, regrets) ** 2 <= Fraction(result.upper) * average(result.p, gains)
    assert np.count_nonzero(result.p) <= 2
    assert result.lower <= result.thompson_ratio * (1 + 1e-6) <= means.shape[1] * (1 + 2e-6)


def coin_divergence(first, second, name):
    """Return the divergence between two coins with rational means, to 100 digits."""
    with mpmath.workdps(150):
        pairs = [[*map(mpmath.mpmathify, x)] for x in ((first, second), (1 - first, 1 - second))]
        if name == "hellinger":
            total = sum((mpmath.sqrt(p) - mpmath.sqrt(q)) ** 2 for p, q in pairs)
        else:
            total = sum(p * mpmath.log(p / q) for p, q in pairs)
        return Fraction(mpmath.nstr(total, 100))


def coin_table(means, weights, name, reverse=False):
    """Return each coin's divergence from the mixture of its column."""
    rows = fractions(means)
    mixed = [average(weights, column) for column in zip(*rows, strict=True)]
    if name == "squared":
        return [[(f - r) ** 2 for f, r in zip(row, mixed, strict=True)] for row in rows]
    pairs = [zip(*((mixed, row) if reverse else (row, mixed)), strict=True) for row in rows]
    return [[coin_divergence(*pair, name) for pair in row] for row in pairs]


def check_mixture_divergences(seed):
    rng = np.random.default_rng(seed)
    means = hard_means(rng)
    means = [means, means ** rng.uniform(1, 30), 1 - means ** rng.uniform(1, 10)][rng.integers(3)]
    weights = 10.0 ** (rng.uniform(-1, 0, len(means)) * rng.choice([0, 2, 14]))
    mixture, reverse = Mixture(weights / weights.sum()), bool(rng.integers(2))
    name = ("squared", "hellinger", "kl")[seed % 3]
    low, high = divergence_bounds(FiniteClass.bernoulli(means), mixture, name, reverse=reverse)
    exact = np.array(coin_table(means, mixture.weights, name, reverse))
    assert (low <= exact).all()
    assert (exact <= np.where(high > 0, high, 1e-27)).all()


def ratio_problem(rng):
    """Draw a class and a reference."""
    if rng.random() < 0.7:
        means, _ = scaled_means(rng)
        return FiniteClass(means), with_reference(rng, means)[0]
    models = FiniteClass.bernoulli(hard_means(rng))
    weights = rng.dirichlet(np.ones(len(models.means)))
    weights[0] += rng.choice([0, 1e3, 1e6])
    return models, Mixture(weights / weights.sum()) if rng.random() < 0.7 else 0


def ratio_tables(models, reference):
    """Return the exact gaps and divergences, with 0 for what rounding cannot see."""
    if models.noise is None:
        return exact_gaps(models.means), squared_errors(models.means, models.model(reference).means)
    shares = reference.weights if isinstance(reference, Mixture) else np.eye(len(models.means))[0]
    seen = divergence_bounds(models, reference, "hellinger")[1] > 0
    table = np.where(seen, coin_table(models.means, shares, "hellinger"), 0).tolist()
    return exact_gaps(models.means), table


def check_bayesian_ratio(seed):
    rng = np.random.default_rng(seed)
    assert_bayesian_ratio(*ratio_problem(rng), rng)


def assert_bayesian_ratio(models, reference, rng):
    gaps, errors = ratio_tables(models, reference)
    result = worst_information_ratio(models, reference=reference)

    regrets, gains = (
        [average(result.prior, column) for column in zip(*table, strict=True)]
        for table in (gaps, errors)
    )
    assert result.lower <= least_ratio(regrets, gains) <= result.upper
    for prior in rng.dirichlet(np.full(len(gaps), 0.3), size=3):
        regrets, gains = (prior @ np.array(table, dtype=float) for table in (gaps, errors))
        assert least_ratio(regrets, gains) <= result.upper * (1 + 1e-9)
    if result.upper > 0:
        for gamma in result.gamma * np.array([1, *10.0 ** rng.uniform(-3, 3, 20), 0.99, 1.01]):
            assert dec(models, gamma, reference=reference).lower <= result.dec_upper_bound(gamma)


def check_frequentist_ratio(seed):
    rng = np.random.default_rng(seed)
    assert_frequentist_ratio(*ratio_problem(rng), rng)


def assert_frequentist_ratio(models, reference, rng):
    gaps, errors = ratio_tables(models, reference)
    result = worst_information_ratio(models, reference=reference, kind="frequentist")

    def worst(p):
        pairs = [(average(p, g), average(p, e)) for g, e in zip(gaps, errors, strict=True)]
        return max(least_ratio([regret], [gain]) for regret, gain in pairs)

    assert worst(result.p) <= result.upper
    size = len(result.p)
    for support in product([0, 1], repeat=size):
        if any(support):
            share = 10.0 ** rng.uniform(-5, 0)
            other = rng.dirichlet(np.ones(size)) * support
            assert result.lower <= worst(other)
            assert result.lower <= worst((1 - share) * result.p + share * other)
