"""The average-constrained DEC, against linear programs that state its definition."""

import numpy as np
from scipy.optimize import linprog

import decopt


def worst_average(gaps, divergences, p, radius):
    """Return the most regret of a prior within the radius on average, or 0 if there is none."""
    ones = np.ones((1, len(gaps)))
    answer = linprog(-gaps @ p, [divergences @ p / radius**2], [1], ones, [1])
    return -answer.fun if answer.status == 0 else 0.0


def check_average(seed):
    rng = np.random.default_rng(seed)
    means = rng.uniform(0.05, 0.95, rng.integers(1, (9, 5)))
    models = decopt.FiniteClass.bernoulli(np.round(means, 1) * 0.9 + 0.05 if seed % 3 else means)
    mixture = decopt.Mixture(rng.dirichlet(np.full(len(means), 0.3)))
    reference, radius = [0, mixture][seed % 2], 10 ** rng.uniform(-2.5, 0)
    options = {"reference": reference, "divergence": rng.choice(["squared", "hellinger", "kl"])}
    result = decopt.constrained_dec(models, radius, kind="average", **options)
    assert result.converged
    tables = models.gaps, models.divergences(**options)
    achieved = worst_average(*tables, result.p, radius)
    assert abs(achieved - result.value) <= 3e-6 * result.value + 1e-7
    for _ in range(8):
        share = 10 ** rng.uniform(-3, 0)
        p = (1 - share) * result.p + share * rng.dirichlet(np.full(len(result.p), 0.3))
        assert worst_average(*tables, p, radius) >= result.lower - 1e-7
    solver = decopt.StepSolver(models, divergence=options["divergence"])
    for gamma in np.append(np.geomspace(1e-2, 1e6, 40), result.gamma * rng.uniform(0.9, 1.1, 10)):
        total = solver.solve(gamma, reference=reference).upper + gamma * radius**2
        assert max(total, 0) >= result.lower
