"""Seeded checks of the design brackets on hard inputs."""

import itertools
import math

import numpy as np

from decopt import pac
from tests.oracles import designs as slow

SLACK = 1e-12


def hard_bandit(rng):
    """Tiny gaps, ties, repeated policies, rare and impossible contexts, and extreme scales."""
    contexts, actions, count = rng.integers(1, 7), rng.integers(2, 5), rng.choice([3, 12, 90])
    chances = rng.random(contexts) * 10.0 ** -rng.choice([0, 0, 0, 3, 9], contexts)
    chances[1:] *= rng.random(contexts - 1) > 0.2
    rewards = rng.random((contexts, actions))
    if rng.random() < 0.3:
        rewards = np.round(4 * rewards) / 4
    if rng.random() < 0.5:
        rewards[:, 0] = rewards.max(axis=1) + 10.0 ** -rng.integers(1, 7)
    scale = 10.0 ** rng.choice([0, 0, -10, 10])
    policies = rng.integers(actions, size=(count, contexts))
    policies[:2, 0] = 0, 1
    return pac.ContextualBandit(chances / chances.sum(), scale * rewards, policies), scale


def some_epsilon(problem, scale, rng):
    gaps = np.sort(
        slow.exact_gaps(problem, np.unique(problem.policies, axis=0), problem.policies[0])
    )
    unique = gaps[1] - gaps[0] > 1e-7 * scale
    return scale * rng.choice([1e-6, 1e-3, 0.1, 2.0, 0.0 if unique else 1e-6])


def assert_design(result):
    assert result.p.min() >= 0
    assert np.allclose(result.p.sum(axis=-1), 1, rtol=0, atol=1e-12)
    assert result.weights.min() >= 0
    assert abs(result.weights.sum() - 1) < 1e-12


def check_complexity(seed):
    rng = np.random.default_rng(seed)
    problem, scale = hard_bandit(rng)
    epsilon = some_epsilon(problem, scale, rng)
    result = pac.complexity(problem, epsilon)
    assert_design(result)
    setting = (problem, problem.policies, result.baseline)
    gaps, variances = slow.exact_gaps(*setting), slow.cell_variances(*setting, result.p)
    assert gaps.min() >= -1e-15 * scale
    squares = np.where(variances > 0, np.maximum(gaps, epsilon), 1) ** 2
    assert (variances / squares).max() <= result.upper
    assert slow.cell_dual(*setting, result.weights / squares) >= result.lower
    assert 0 <= result.upper - result.lower <= 1e-6 * result.lower


def check_linear_complexity(seed):
    """One-hot features, in disguise, must give the rho that the other solver finds without any."""
    rng = np.random.default_rng(seed)
    contexts, actions = rng.integers(1, 4), rng.integers(2, 4)
    policies = rng.integers(actions, size=(8, contexts))
    policies[:2, 0] = 0, 1
    rewards = rng.random((contexts, actions))
    rewards[:, 0] = rewards.max(axis=1) + 10.0 ** -rng.integers(1, 7)
    chances, cells = rng.dirichlet(np.ones(contexts)), contexts * actions
    disguise = np.linalg.qr(rng.normal(size=(cells + 2, cells)))[0].T
    features = (disguise * 10.0 ** rng.integers(-6, 7, cells + 2)).reshape(contexts, actions, -1)
    epsilon = rng.choice([1e-6, 1e-2, 1.0])
    plain = pac.ContextualBandit(chances, rewards, policies)
    linear = pac.ContextualBandit(chances, rewards, policies, features=features)
    assert_overlap(pac.complexity(plain, epsilon), pac.complexity(linear, epsilon))
    options = some_round(plain, 1.0, rng)
    assert_overlap(pac.round_design(plain, **options), pac.round_design(linear, **options))


def assert_overlap(first, second):
    assert max(first.lower, second.lower) <= min(first.upper, second.upper)


def some_round(problem, scale, rng):
    samples = min(max(1, round(10 ** rng.uniform(0, 9) / scale**2)), 10**18)
    baseline = rng.choice([np.argmax([problem.value(one) for one in problem.policies]), 0])
    return {"baseline": problem.policies[baseline], "samples": samples, "delta": 0.05}


def check_round_design(seed):
    rng = np.random.default_rng(seed)
    problem, scale = hard_bandit(rng)
    options = some_round(problem, scale, rng)
    result = pac.round_design(problem, **options)
    assert_design(result)
    setting = (problem, problem.policies, result.baseline)
    gaps, variances = slow.exact_gaps(*setting), slow.cell_variances(*setting, result.p)
    rate, rivals = math.log(20) / options["samples"], variances > 0
    assert (np.sqrt(rate * variances) - gaps)[rivals].max() <= result.upper
    # No design reaches a level u at which the weighted variances cannot fit under the squares.
    mass, heights = result.weights * result.gammas, gaps + result.lower
    fits = mass @ heights**2 <= rate * slow.cell_dual(*setting, mass) * (1 + SLACK)
    assert fits or heights[rivals].min() <= 0
    size = max(abs(result.value), 0.01 * abs(gaps[rivals].min()))
    assert 0 <= result.upper - result.lower <= 1.0001e-5 * size


def check_oracle_design(seed):
    """With an oracle alone, the brackets must hold the table's values."""
    rng = np.random.default_rng(seed)
    problem, scale = hard_bandit(rng)
    (contexts, actions), table = problem.shape, problem.policies
    oracle = pac.TableOracle(table)
    if seed % 3 == 1:
        features = rng.integers(4, size=(contexts, 2))
        oracle, table = pac.StumpOracle(features), slow.all_stumps(features, actions)
    elif seed % 3 == 2 and actions**contexts <= 300:
        oracle, table = pac.AllMapsOracle(), [*itertools.product(range(actions), repeat=contexts)]
    listed = pac.ContextualBandit(problem.context_probabilities, problem.rewards, table)
    searched = pac.ContextualBandit(problem.context_probabilities, problem.rewards, oracle)
    options = some_round(listed, scale, rng)
    assert_overlap(pac.round_design(listed, **options), pac.round_design(searched, **options))
    epsilon = some_epsilon(listed, scale, rng)
    found = pac.complexity(searched, epsilon)
    # Among tied optima, rho is measured from the first, so the oracle's choice goes first.
    same = pac.ContextualBandit(
        listed.context_probabilities, listed.rewards, [found.baseline, *table]
    )
    assert_overlap(pac.complexity(same, epsilon), found)


def check_optimal_design(seed):
    rng = np.random.default_rng(seed)
    count, dimension = rng.integers(2, 12), rng.integers(1, 5)
    # Small integers, so that ranks and spans are exact; powers of two then change the units.
    plain = rng.integers(-3, 4, (count, dimension)) @ rng.integers(
        -2, 3, (dimension, dimension + 1)
    )
    plain[0, 0], plain[-1] = plain[0, 0] or 1, plain[-2]
    plain = plain * 2.0 ** -rng.choice([0, 0, 0, 10], (count, 1))
    mixes = rng.integers(-2, 3, (rng.choice([1, 1, 4]), count)) * (rng.random(count) < 0.5) @ plain
    mixes = mixes if mixes.any() else plain[:1]
    units = 2.0 ** rng.choice([0, 0, -30, 30], dimension + 1)
    features, targets = plain * units, None if seed % 3 == 0 else mixes * units
    result = pac.optimal_design(features, targets)
    assert_design(result)
    assert 0 <= result.upper - result.lower <= 1e-6 * result.lower
    assert slow.linear_variances(features, result.p, result.targets).max() <= result.upper
    if targets is None:
        assert result.lower <= np.linalg.matrix_rank(plain) <= result.upper
    elif len(targets) == 1:
        value = slow.elfving(plain, mixes[0])
        assert result.lower * (1 - 1e-9) <= value <= result.upper * (1 + 1e-9)
    used = np.count_nonzero(result.p)
    counts = result.allocate(n := used + int(rng.integers(1, 50)))
    assert counts.sum() == n
    assert slow.linear_variances(features, counts, result.targets).max() <= result.upper / (
        n - used
    )


def check_many_candidates(seed):
    """Clouds, grids with repeated rows, and curves on which neighbours nearly tie."""
    rng = np.random.default_rng(seed)
    count, rank = rng.integers(200, 1500), rng.integers(2, 9)
    features = [
        rng.standard_t(3, (count, rank)),
        rng.integers(-1, 2, (count, rank)).astype(float),
        np.vander(np.linspace(-1, 1, count), rank),
        np.eye(rank)[np.r_[:rank, rng.integers(2, size=count)]],
    ][seed % 4]
    result = pac.optimal_design(features * 10.0 ** rng.integers(-5, 6, rank))
    assert result.lower <= rank <= result.upper <= (1 + 1e-6) * result.lower
    inverse = np.linalg.inv((features.T * result.p) @ features)
    assert ((features @ inverse) * features).sum(axis=1).max() <= result.upper * (1 + 1e-9)
