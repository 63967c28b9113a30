"""Steps of exploration by optimisation, against their two definitions."""

import numpy as np

from decopt import PartialMonitoring, exploration_by_optimization, verify
from tests.campaigns.hull import hard_class
from tests.oracles.exploration import least_payoff, worst_payoff


def hard_step(seed):
    """Return a finite class, an eta, and weights that may span many orders."""
    rng = np.random.default_rng(seed)
    if seed % 4:
        models = hard_class(rng, ("bernoulli", "categorical", "contextual")[seed % 4 - 1], 20, 6)
    else:
        shape = rng.integers(1, 6, size=2)
        losses = rng.random(shape) * 10.0 ** rng.integers(-3, 4)
        models = PartialMonitoring(losses, rng.integers(3, size=shape)).members
    weights = np.exp(rng.normal(size=len(models.decision_names)) * rng.choice([0, 1, 5, 20]))
    return models, 10 ** rng.uniform(-3, 1) / max(models.max_gap, 0.1), weights / weights.sum()


def check_step(seed: int) -> None:
    models, eta, weights = hard_step(seed)
    step = exploration_by_optimization(models, eta, weights=weights)
    setting = (models.means, models.distributions.outcome_probabilities(), eta, step.weights)
    assert step.lower <= least_payoff(*setting, step.prior)
    assert step.upper >= worst_payoff(*setting, step.p, step.estimates)
    allowed = 1e-6 * abs(step.value) + 1e-8 * models.max_gap + 1e-12 / eta
    assert step.upper - step.lower <= allowed
    assert verify(step)
