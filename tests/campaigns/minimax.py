"""Each method of ``minimax_regret`` against the exact minimax regret, and through ``verify``."""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

from decopt import FiniteClass, MDPClass, TabularMDP, load, minimax_regret, save, verify
from decopt.noise import Bernoulli, Binomial, Noise
from tests.oracles import minimax_regret as oracle
from tests.oracles.hard_classes import WITH_DISTRIBUTIONS, hard_class

LOWER, UPPER = ("staged", "bayes"), ("elimination", "controller", "E2D")
NOISES = (
    *("bernoulli", "categorical", "contextual", "binomial", "rewards", "own", "hellinger alone"),
    *("gaussian", "sigmas", "poisson", "exponential", "mdp"),
)


class HellingerAlone(Noise):
    """A coin of a user's own, with no KL."""

    rounding = Bernoulli.rounding
    hellinger = Bernoulli().hellinger


class Coin(HellingerAlone):
    kl, probabilities = Bernoulli().kl, Bernoulli().probabilities
    log_likelihood, sample = Bernoulli().log_likelihood, Bernoulli().sample


def tiny_class(rng, noise):
    """Return a class, its (models, decisions, outcomes) chances, and rounds that the oracle takes.

    Outcomes that are not listed are put in narrow bins, which raises the regret a little.
    """
    shape = count, decisions = rng.integers(2, 5), 2
    means = rng.choice([0, 0.1, 0.5, 0.9, 1], shape) if rng.random() < 0.4 else rng.random(shape)
    means[0], means[1] = np.sort(means[0]), np.sort(means[1])[::-1]
    if noise == "mdp":
        return *_tiny_mdps(rng, count), 3
    if noise in ("gaussian", "sigmas", "poisson", "exponential"):
        sigma = 10 ** rng.uniform(-1.5, 0.3, shape if noise == "sigmas" else (1, 1))
        means = means * 3 + 0.05 * (noise == "exponential")
        law, edges = stats.norm(means[..., None], sigma[..., None]), np.linspace(-6, 9, 600)
        if noise == "poisson":
            law, edges = stats.poisson(means[..., None]), np.arange(25)
        elif noise == "exponential":
            law, edges = stats.expon(scale=means[..., None]), np.geomspace(1e-4, 50, 600)
        is_normal = noise in ("gaussian", "sigmas")
        models = (
            FiniteClass.gaussian(means, sigma) if is_normal else FiniteClass(means, noise=noise)
        )
        return models, np.diff(law.cdf(edges), prepend=0, append=1), 2
    if noise == "categorical":
        chances = rng.dirichlet([0.5] * 3, shape)
        return FiniteClass.categorical(chances, rng.random((decisions, 3))), chances, 4
    if noise == "contextual":
        cells = np.stack([means, rng.random(shape)], axis=1)
        models = FiniteClass.contextual(cells, [0.7, 0.3], [[0, 1], [1, 0]], noise="bernoulli")
        return models, models.distributions.outcome_probabilities(), 3
    if noise == "binomial":
        chances = stats.binom(2, means[..., None]).pmf([0, 1, 2])
        return FiniteClass(2 * means, noise=Binomial(2)), chances, 4
    own = {"own": Coin(), "hellinger alone": HellingerAlone()}.get(noise, "bernoulli")
    rewards = rng.random(shape) + np.eye(*shape) if noise == "rewards" else None
    models = FiniteClass(means, noise=own, rewards=rewards)
    return models, np.stack([1 - means, means], axis=-1), int(rng.integers(1, 9))


def _tiny_mdps(rng, count):
    """Two steps from one state, with Bernoulli rewards: an episode is (reward, state, reward)."""
    moves, pays = rng.dirichlet([0.3, 0.3], (count, 2, 2, 2)), rng.random((count, 2, 2, 2))
    mdps = [TabularMDP(*tables, [1, 0]) for tables in zip(moves, pays, strict=True)]
    policies = np.array([[[0, 0], [0, 1]], [[1, 0], [1, 1]], [[0, 0], [1, 0]]])
    chances = np.zeros((count, len(policies), 8))
    for (at, policy), (first, state, second) in product(enumerate(policies), np.ndindex(2, 2, 2)):
        paid = pays[:, 0, 0, policy[0, 0]], pays[:, 1, state, policy[1, state]]
        chance = moves[:, 0, 0, policy[0, 0], state] * np.abs(1 - first - paid[0])
        chances[:, at, 4 * first + 2 * state + second] = chance * np.abs(1 - second - paid[1])
    return MDPClass(mdps, policies=policies), chances


def assert_verified(result):
    """A result survives its file, and is verified, though not with its ends crossed."""
    with tempfile.TemporaryDirectory() as folder:
        save(result, Path(folder, "result.json"))
        loaded = load(Path(folder, "result.json"))
    assert repr(loaded) == repr(result)
    assert (report := verify(loaded)), report
    beyond = result.upper * (1 + 1e-6) + 1e-200
    value = beyond if result.value == result.lower else result.upper
    assert not verify(replace(loaded, lower=beyond, value=value))


def check_exact_regret(seed: int) -> None:
    """Each method's end lies on its side of the exact minimax regret."""
    rng = np.random.default_rng(seed)
    noise = NOISES[seed % len(NOISES)]
    models, chances, rounds = tiny_class(rng, noise)
    exact = oracle.minimax_regret(chances, models.finite().gaps, rounds)
    binning = 2e-3 * exact if chances.shape[2] > 100 else 0.0
    for method in (*LOWER, *UPPER):
        result = minimax_regret(models, rounds, method=[method], time_limit=0.1)
        assert result.lower <= exact + 1e-7, (method, result.lower, exact)
        assert exact - binning - 1e-7 <= result.upper, (method, result.upper, exact)
        if method in (*LOWER, "controller"):
            assert_verified(result)


def check_hard_classes(seed: int) -> None:
    """Ties, zeros, extreme scales and long runs give ordered ends and a verified lower bound."""
    rng = np.random.default_rng(seed)
    models, _ = hard_class(rng, WITH_DISTRIBUTIONS[seed % 6], most=7)
    rounds = int(10 ** rng.uniform(0, rng.choice([2, 5, 12])))
    for methods in (["staged", "elimination"], ["bayes", "controller"]):
        result = minimax_regret(models, rounds, method=methods, time_limit=0.2)
        assert 0 <= result.lower <= result.upper
        assert_verified(result.lower_bound if result.searched else result)
