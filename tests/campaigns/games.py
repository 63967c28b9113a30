"""Hard finite games, judged in exact arithmetic."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

import decopt
from tests.oracles import games as exact

EPS = 2.0**-52
KINDS = ("plain", "needles", "tiny gaps", "ties", "zero-one", "duplicates", "near", "spread")


def hard_means(rng, models, decisions):
    """A table in [0, 1], of a kind on which general solvers go wrong."""
    kind = rng.choice(KINDS)
    means = rng.random((models, decisions))
    if kind == "needles":
        base = rng.choice([np.full(decisions, 0.5), 0.5 * means[0]])
        means = np.tile(base, (models, 1))
        lifts = base.max() + 0.4 * 10.0 ** -rng.uniform(0, rng.choice([0, 3, 10]), models)
        means[np.arange(1, models), rng.integers(decisions, size=models - 1)] = lifts[1:]
    elif kind == "tiny gaps":
        means = 0.5 + 10.0 ** -rng.uniform(5, 13) * means
    elif kind == "ties":
        means = np.round(4 * means) / 4
    elif kind == "zero-one":
        means = np.round(means)
    elif kind in ("duplicates", "near"):
        means = means[rng.integers(models // 2 + 1, size=models) % models]
        means = means[:, rng.integers(decisions // 2 + 1, size=decisions) % decisions]
        if kind == "near":
            means = means * (1 - 10.0 ** -rng.uniform(6, 16) * rng.random(means.shape))
    elif kind == "spread":
        means = 0.5 + (means - 0.5) * 10.0 ** -rng.uniform(0, 10, (models, 1))
    return means


def hard_game(seed, most=(13, 9)):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, most)
    means = hard_means(rng, *(shape if rng.random() < 0.8 else (shape[1] // 2 + 1, shape[0])))
    noise = rng.choice(["means", "means", "bernoulli", "gaussian"])
    divergence = "squared" if noise == "means" else str(rng.choice(["hellinger", "kl"]))
    weights = rng.dirichlet(np.full(len(means), rng.choice([0.02, 1.0])))
    references = [means[0], np.clip(weights @ means, 0, 1), rng.random(means.shape[1])]
    reference = references[rng.choice(3, p=[0.45, 0.4, 0.15])]
    if (noise, divergence) == ("bernoulli", "kl"):
        reference = np.clip(reference, 1e-12, 1 - 1e-12)
    gamma = 10.0 ** rng.uniform(-2, 13) * (rng.random() > 0.03)
    if noise == "means" and rng.random() < 0.3:
        scale = 10.0 ** rng.uniform(-12, 12)
        means, reference = means * scale, reference * scale
        gamma /= rng.choice([1.0, scale])
    return means, reference, gamma, noise, divergence


def build(means, noise):
    return (
        decopt.FiniteClass(means) if noise == "means" else getattr(decopt.FiniteClass, noise)(means)
    )


def assert_promise(result, means, reference, noise):
    """The witnesses really score within the bracket, so it holds the value; and it is narrow."""
    game = exact.payoff(means.tolist(), reference, result.gamma, noise, result.divergence)
    lower, upper = exact.scores(game, result.p, result.prior)
    assert Fraction(result.lower) <= lower <= upper <= Fraction(result.upper)
    size = float(max(lower, -upper, 0))
    allowed = 1e-9 * size + 16 * (means.shape[1] + 4) * EPS * np.ptp(means, axis=1).max()
    assert result.upper - result.lower <= allowed


def check_game(seed):
    means, reference, gamma, noise, divergence = hard_game(seed)
    result = decopt.dec(build(means, noise), gamma, reference=reference, divergence=divergence)
    assert_promise(result, means, reference.tolist(), noise)


def check_dense_game(seed, most=(260, 200)):
    """A game large enough to be started from a first-order guess, against its own table."""
    means, reference, gamma, noise, divergence = hard_game(seed, most)
    models = build(means, noise)
    result = decopt.dec(models, gamma, reference=reference, divergence=divergence)
    payoff = models.gaps - gamma * models.divergences(reference, divergence)
    rounding = 1e-12 * (models.max_gap + abs(result.value))
    assert (payoff @ result.p).max() <= result.upper + rounding
    assert (result.prior @ payoff).min() >= result.lower - rounding


def check_rules(seed):
    """Warm steps with penalties, unavailable decisions and floors, each scored exactly."""
    means, reference, gamma, noise, divergence = hard_game(seed, (12, 7))
    rng, (count, decisions) = np.random.default_rng([seed, 2]), means.shape
    step_solver, scale = (
        decopt.StepSolver(build(means, noise), divergence=divergence),
        np.ptp(means),
    )
    for _ in range(3):
        available = rng.random(decisions) < rng.choice([0.6, 1.0])
        available[rng.integers(decisions)] = True
        floor = rng.choice([0, 1e-9, rng.random(), 1]) / available.sum()
        penalties = scale * rng.choice([0, 1e-6, 1, 1e6]) * rng.exponential(size=count)
        penalties[rng.random(count) < 0.1] = np.inf
        penalties[rng.integers(count)] = 0
        result = step_solver.solve(
            gamma, reference=reference, penalties=penalties, available=available, floor=floor
        )
        kept, p = penalties < np.inf, result.p[available]
        assert p.min() >= floor
        assert not result.p[~available].any()
        assert not result.prior[~kept].any()
        table = means[kept][:, available].tolist()
        game = exact.payoff(table, reference[available].tolist(), gamma, noise, divergence)
        costs = map(Fraction, penalties[kept].tolist())
        game = [[entry - cost for entry in row] for row, cost in zip(game, costs, strict=True)]
        share = min(Fraction(floor), Fraction(1, len(p)))
        corners = [[(1 - len(p) * share) * x + share * sum(row) for x in row] for row in game]
        assert Fraction(result.lower) <= exact.scores(corners, p, result.prior[kept])[0]
        assert exact.scores(game, p, result.prior[kept])[1] <= Fraction(result.upper)
        assert result.upper - result.lower <= 2e-9 * abs(result.value) + 1e-13 * scale


def check_warm_steps(seed):
    """One solver through jumps of gamma, reference and mask."""
    means, reference, gamma, noise, divergence = hard_game(seed, (25, 9))
    rng = np.random.default_rng([seed, 1])
    step_solver = decopt.StepSolver(build(means, noise), divergence=divergence)
    for _ in range(4):
        kept = rng.random(len(means)) < rng.choice([0.5, 1.0])
        kept[rng.integers(len(means))] = True
        mask = None if kept.all() else kept
        result = step_solver.solve(gamma, reference=reference, kept=mask)
        assert not result.prior[~kept].any()
        among = replace(result, prior=result.prior[kept])
        assert_promise(among, means[kept], reference.tolist(), noise)
        share = rng.choice([1e-9, 0.01, 0.9])
        reference = reference + share * (means[rng.integers(len(means))] - reference)
        gamma *= 10.0 ** rng.uniform(-1, 1)
