"""Seeded checks of linear classes on hard inputs, against 100-digit arithmetic."""

import numpy as np

from decopt import AccuracyError, LinearClass, StepSolver, dec, score
from tests.oracles.linear import precise_bracket


def _features(rng, size, rank):
    """Draw features of full rank, with ties, duplicates, near-parallel columns or wild rows."""
    features = rng.normal(size=(size, rank))
    if rng.random() < 0.3:
        features = features.round()
    features[:rank] += 4 * np.eye(rank)
    if rng.random() < 0.3:
        features[rank:] = features[rng.integers(size, size=size - rank)]
    kind = rng.integers(5)
    if kind == 0:
        features *= 10 ** rng.uniform(-4, 4, (size, 1))
    elif kind == 1:
        features[:, 1:] = features[:, :1] + 10 ** rng.uniform(-9, -2) * features[:, 1:]
    return features


def _setting(rng, means):
    """Scale the reference, and draw gamma."""
    scale = rng.choice([0, 1e-7, 1e-2, 1, 1, 1, 100]) / (np.abs(means).max() or 1)
    return scale * means, rng.choice([1e-2, 1e6, *10 ** rng.uniform(-2, 6, 4)])


def _disguised(rng, rank):
    """Return a map that repeats, zeroes and rescales columns without any rounding."""
    columns = rng.permutation(np.r_[:rank, rng.integers(rank, size=rng.integers(3))])
    mixing = np.eye(rank)[:, columns] * 2.0 ** (
        rng.integers(-40, 40, len(columns)) * rng.integers(2)
    )
    return np.hstack([mixing, np.zeros((rank, rng.integers(2)))])


def _closer(result):
    tolerance = (result.upper - result.lower) / 1000
    try:
        closer = dec(result.models, result.gamma, reference=result.reference, tolerance=tolerance)
    except AccuracyError as error:  # Only its strategies are used.
        closer = error.result
    return closer.p, closer.prior


def _assert_certified(result, features, observations, reference):
    if (features == features[0]).all():
        assert result.lower == result.upper == 0
        return
    lower, upper = precise_bracket(
        features, observations, reference, result.gamma, result.p, result.prior
    )
    assert result.lower <= upper <= result.upper
    if result.lower > lower:
        # The result's witnesses are the worst models as rounded, which may score a trifle more
        # than the oracle's. A closer p and prior then prove its lower end.
        p, prior = _closer(result)
        lower, _ = precise_bracket(features, observations, reference, result.gamma, p, prior)
    assert result.lower <= lower
    assert result.upper - result.lower <= 1e-6 * result.value + 1e-12 * np.ptp(reference)
    scored = score(result.models, result.gamma, result.p, reference=reference)
    assert scored.lower <= upper <= scored.upper


def bandit_case(seed, most=14):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, most)
    features = _features(rng, size, rng.integers(1, min(size, 6) + 1))
    reference, gamma = _setting(rng, features @ rng.normal(size=features.shape[1]))
    models = LinearClass(features @ _disguised(rng, features.shape[1]))
    return models, gamma, reference, features, features[:, None, :]


def monitoring_case(seed, most=10):
    rng = np.random.default_rng(seed)
    size, rank = rng.integers(2, most), rng.integers(1, 6)
    features = rng.normal(size=(size, rank)).round(rng.choice([0, 9]))
    features[:, rng.integers(1, 2 * rank + 1) :] = 0  # Parameters that only blur what is seen.
    rows = _features(rng, rank + rng.integers(2 * size), rank)
    owners = rng.integers(rng.integers(1, size + 1), size=len(rows))
    observations = [rows[owners == at] for at in range(size)]
    reference, gamma = _setting(rng, features @ rng.normal(size=rank))
    mixing = _disguised(rng, rank)
    models = LinearClass(features @ mixing, observations=[rows @ mixing for rows in observations])
    return models, gamma, reference, features, observations


def graph_case(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 10)
    graph = 1.0 * (rng.random((size, size)) < rng.random() ** 2)
    graph[np.arange(size) if seed % 2 else rng.integers(size, size=size), np.arange(size)] = 1
    # Chances are even powers of two, so that their roots are exact.
    graph *= 4.0 ** -rng.integers(rng.choice([1, 1, 3, 12]), size=(size, size))
    reference, gamma = _setting(rng, rng.normal(size=size).round(rng.choice([0, 9])))
    observations = [np.diag(np.sqrt(row))[row > 0] for row in graph]
    return LinearClass.from_graph(graph), gamma, reference, np.eye(size), observations


def certify(models, gamma, reference, features, observations):
    _assert_certified(dec(models, gamma, reference=reference), features, observations, reference)


def check_linear_bandit(seed: int) -> None:
    certify(*bandit_case(seed))


def check_partial_monitoring(seed: int) -> None:
    certify(*monitoring_case(seed))


def check_graph(seed: int) -> None:
    certify(*graph_case(seed))


def check_warm_start(seed: int) -> None:
    """After an unrelated solve and a near one, on classes large enough for a working set too."""
    make = (bandit_case, monitoring_case)[seed % 2]
    certify_warm(*make(seed, 200 if seed % 5 == 0 else 14))


def certify_warm(models, gamma, reference, features, observations):
    step_solver = StepSolver(models)
    step_solver.solve(10.0, reference=-reference)
    step_solver.solve(gamma, reference=reference)
    result = step_solver.solve(1.01 * gamma, reference=reference)
    _assert_certified(result, features, observations, reference)


def check_named_solver(seed: int, solver: str = "clarabel") -> bool:
    """The cone program's bracket holds Newton's value, closed or not. Returns whether it closed.

    A general solver may fail on a hard class, and must then say so.
    """
    models, gamma, reference, _, _ = (bandit_case, monitoring_case, graph_case)[seed % 3](seed)
    ours = dec(models, gamma, reference=reference)
    try:
        theirs = dec(models, gamma, reference=reference, solver=solver)
    except AccuracyError as error:
        theirs = error.result
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper)
    return theirs.converged


def check_observability(seed: int) -> None:
    """A dense change of basis blurs every zero by rounding, and must not change the verdict."""
    rng = np.random.default_rng(seed)
    size, rank = rng.integers(2, 9), rng.integers(1, 5)
    width = rank + rng.integers(1, 4)
    features, rows = np.zeros((size, width)), np.zeros((size, rank, width))
    features[:, :rank], rows[..., :rank] = rng.normal(size=(size, rank)), rng.normal(size=rank)
    rows[0, :, :rank] = rng.normal(size=(rank, rank))
    features[:, rank:] = rng.normal(size=width - rank)  # Unseen, but the same for every decision.
    features[rng.integers(size), -1] += seed % 2 * 10 ** rng.uniform(-5, 0)
    mixing = rng.normal(size=(width, width)) * 10 ** rng.uniform(-6, 6, width)
    plain, mixed = (
        dec(LinearClass(features @ basis, observations=rows @ basis), 1.0, reference=np.zeros(size))
        for basis in (np.eye(width), mixing)
    )
    assert (plain.value == np.inf) == bool(seed % 2)
    np.testing.assert_allclose(mixed.value, plain.value, rtol=2e-6)
