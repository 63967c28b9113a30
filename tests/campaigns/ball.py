"""The DEC of a ball, against the adversary's own cone program."""

import numpy as np

from decopt import LinearClass, StepSolver, verify


def adversarys_value(features, matrices, center, radius, gamma, floor):
    """Maximise over priors, with ``moves[b]`` standing for theta_b times its weight."""
    import cvxpy as cp

    size = len(features)
    prior, moves = cp.Variable((size, 1), nonneg=True), cp.Variable(features.shape)
    shifts, costs = moves - prior @ center[None], []
    for own, matrix in zip(features, matrices, strict=True):
        paid = sum(cp.quad_over_lin(matrix @ shifts[b], prior[b, 0]) for b in range(size))
        costs.append(cp.sum(cp.multiply(features - own, moves)) - gamma * paid)
    costs = cp.hstack(costs)
    value = floor * cp.sum(costs) + (1 - floor * size) * cp.min(costs)
    inside = [cp.sum(prior) == 1, cp.norm(moves, axis=1) <= radius * prior[:, 0]]
    problem = cp.Problem(cp.Maximize(value), inside)
    with np.errstate(all="ignore"):  # cvxpy divides by a weight of 0 to evaluate the objective.
        problem.solve("CLARABEL")
    return problem.solution.opt_val


def random_ball(rng, size, width):
    features = rng.normal(size=(size, width)) * 10 ** rng.uniform(-1.5, 0, width)
    features[-1] = features[0] if rng.random() < 0.2 else features[-1]
    matrices = features[:, None]
    if is_partial := rng.random() < 0.4:
        matrices = [
            rng.normal(size=(rng.integers(1, 3), width)) * rng.integers(2) for _ in features
        ]
    radius = 10 ** rng.uniform(-1, 1)
    center = np.linalg.pinv(features) @ features @ rng.normal(size=width)
    center *= radius * rng.choice([0, 0.5, 1, 1.3]) / np.linalg.norm(center)
    models = LinearClass(features, observations=matrices if is_partial else None, radius=radius)
    return models, matrices, center


def check_small(seed):
    rng = np.random.default_rng(seed)
    models, matrices, center = random_ball(rng, rng.integers(2, 6), rng.integers(1, 7))
    features, size = models.features, len(matrices)
    gamma, floor = rng.choice([0, 0.3, 10, 300]), rng.choice([0, 0, 0.4 / size])
    result = StepSolver(models).solve(gamma, reference=features @ center, floor=floor)
    value = adversarys_value(features, matrices, center, models.radius, gamma, floor)
    slack = 2e-5 * (models.radius + abs(value))
    assert result.lower - slack <= value <= result.upper + slack
    assert np.linalg.norm(result.certificate["members"], axis=1).max() <= models.radius
    assert result.p.min() >= floor
    assert floor or verify(result)


def check_closes(seed):
    rng = np.random.default_rng(seed)
    models, _, center = random_ball(rng, rng.choice([3, 12, 30, 150]), rng.integers(1, 10))
    solver, gamma = StepSolver(models), 10 ** rng.uniform(-2, 6)
    first = solver.solve(gamma, reference=models.features @ center)
    second = solver.solve(1.1 * gamma, reference=models.features @ center)
    assert second.lower <= first.upper
    assert verify(second)
