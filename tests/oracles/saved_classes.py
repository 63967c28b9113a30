"""One small class for each saved form, each noise and each kind of reward."""

import numpy as np

from decopt import FiniteClass, LinearClass, MDPClass, PartialMonitoring, PolytopeClass, TabularMDP
from decopt.noise import Binomial, Noise


class Laplace(Noise):
    def hellinger(self, first, second):
        half = np.abs(first - second) / 2
        return 2 * (-np.expm1(-half) - half * np.exp(-half))

    def kl(self, first, second):
        return np.abs(first - second) + np.expm1(-np.abs(first - second))


class Coin(Noise):
    mean_range, rounding = (0.0, 1.0), 1e-12

    def probabilities(self, means):
        return np.stack([1 - means, means], axis=-1)

    def hellinger(self, first, second):
        return np.square(self.probabilities(first) ** 0.5 - self.probabilities(second) ** 0.5).sum(
            -1
        )


def random_mdp(rng, noise="bernoulli", shape=(2, 2, 2)):
    horizon, states, actions = shape
    steps = () if rng.random() < 0.3 else (horizon,)
    weights = rng.random((*steps, states, actions, states))
    weights *= (rng.random(weights.shape) < 0.8) | (weights == weights.max(-1, keepdims=True))
    paid = weights.shape[: -1 if rng.random() < 0.7 else None]
    rewards = rng.random(paid) if noise == "bernoulli" else rng.integers(2, size=paid)
    return TabularMDP(
        weights / weights.sum(-1, keepdims=True),
        rewards / horizon,
        rng.dirichlet(np.ones(states)) if rng.random() < 0.5 else np.eye(states)[0],
        horizon=horizon,
        noise=noise,
    )


def saved_classes(rng):
    means, paid = rng.uniform(0.2, 0.8, (2, 3, 3))
    chances, cells = rng.dirichlet(np.ones(3), (3, 2)), rng.uniform(0.2, 0.8, (3, 2, 2))
    mdps = [random_mdp(rng) for _ in range(3)]
    listed = MDPClass(mdps, policies=rng.integers(2, size=(4, 2, 2)))
    features = rng.normal(size=(4, 2))
    return {
        "means": FiniteClass(means),
        "gaussian": FiniteClass.gaussian(means, 1 + paid),
        "poisson": FiniteClass(means, noise="poisson"),
        "exponential": FiniteClass(means, noise="exponential"),
        "binomial": FiniteClass(means, noise=Binomial(3)),
        "categorical": FiniteClass.categorical(chances, [0, 0.3, 1]),
        "rewards": FiniteClass(means, noise="bernoulli", rewards=paid),
        "symbols": FiniteClass(chances, noise="categorical", rewards=paid[:, :2]),
        "contextual": FiniteClass.contextual(cells, [0.3, 0.7], [[0, 0], [1, 1]], noise="poisson"),
        "own": FiniteClass(means, noise=Laplace()),
        "own-coin": FiniteClass(means, noise=Coin()),
        "mdp": MDPClass(mdps),
        "mdp-fixed": MDPClass([random_mdp(rng, "fixed") for _ in range(2)]),
        "mdp-listed": listed,
        "mdp-table": listed.finite(),
        "hull": FiniteClass.bernoulli(means).convex_hull(),
        "game": PartialMonitoring([[1, 0], [0, 1]], [[None, None], ["bad", 1]]),
        "linear": LinearClass(features),
        "observations": LinearClass(features, observations=[np.eye(2), None, [1, 2], None]),
        "graph": LinearClass.from_graph(means),
        "polytope": PolytopeClass.lipschitz([0, 0.3, 1]),
    }
