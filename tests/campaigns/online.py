"""E2D's regret inequality on every path, with weights and divergences worked out afresh."""

import numpy as np

from decopt import FiniteClass, LinearClass, dec
from decopt.online import E2D, LeastSquares
from decopt.online.agents.schedule import linear_prices
from tests.campaigns.games import hard_means

ROUNDS = 12


def divergences(chances, rewards, reference, divergence):
    """The (models, decisions) table, by the textbook formulas in extended precision."""
    if divergence == "squared":
        return ((chances - reference) @ rewards) ** 2
    if divergence == "hellinger":
        return ((np.sqrt(chances) - np.sqrt(reference)) ** 2).sum(axis=-1)
    with np.errstate(all="ignore"):
        return np.where(chances > 0, chances * np.log(chances / reference), 0).sum(axis=-1)


def check_pathwise(seed):
    rng = np.random.default_rng(seed)
    means = hard_means(rng, *rng.integers(1, [9, 6]))
    if rng.random() < 0.6:
        models, rewards = FiniteClass.bernoulli(means), np.array([0.0, 1.0])
        chances = np.stack([1 - means.astype(np.longdouble), means], axis=-1)
    else:
        rewards = rng.normal(size=3) * 10.0 ** rng.uniform(-3, 3)
        chances = np.stack([means / 2, means / 2, 1 - means], axis=-1)
        models, chances = FiniteClass.categorical(chances, rewards), chances.astype(np.longdouble)
    divergence = str(rng.choice(["hellinger", "squared", "kl"]))
    scale = 10.0 ** rng.uniform(-1, 6)
    gamma = [None, scale, lambda t: scale / t][rng.integers(3)]
    delta = [None, 0.5][rng.integers(2)]
    count, share = means.shape[1], rng.choice([0.6, 1.0])
    floor = rng.choice([0.0, rng.random() / count])
    options = {"divergence": divergence, "delta": delta, "floor": floor}
    agent = E2D(models, gamma=gamma, rng=seed, **options)

    values = chances @ rewards
    size = max(np.abs(rewards).max(), 1.0)
    truth = int(rng.integers(len(means)))
    posterior = np.ones(len(means), dtype=np.longdouble)
    regret, error, slack, stayed = 0.0, 0.0, 0.0, True
    for _ in range(ROUNDS):
        available = rng.random(count) < share
        available[rng.integers(count)] = True
        choice = agent.act(available=available)
        posterior /= posterior.sum()
        np.testing.assert_allclose(choice.reference.weights, posterior.astype(float), atol=1e-12)
        assert choice.probability == choice.p[choice.decision] > 0
        weights = choice.reference.weights.astype(np.longdouble)
        mixture = np.tensordot(weights / weights.sum(), chances, 1)
        kept = np.ones(len(means), dtype=bool) if choice.kept is None else choice.kept
        assert delta or (kept == (posterior > 0)).all()
        table = divergences(chances[kept], rewards, mixture, divergence)
        tau = 0.0 if gamma is not None else agent.schedule(choice.round)[1]
        paid = np.zeros(len(means)) if choice.penalties is None else choice.penalties
        if choice.p.max() < 1:  # A greedy step may be reused, with the penalties that it had.
            owed = tau * np.log(posterior.max() / posterior[kept]).astype(float)
            np.testing.assert_allclose(paid[kept], owed, rtol=1e-9, atol=1e-9 * tau)
        assert choice.p[available].min() >= floor
        assert not choice.p[~available].any()
        gaps = values[:, available].max(axis=1, keepdims=True) - values
        worst = ((gaps[kept] - choice.gamma * table) @ choice.p - paid[kept]).max()
        # The formulas above cancel, so they are the less exact side.
        rounding = 1e-15 * size * (1 + choice.gamma * size * (1 + table.max()))
        assert choice.dec_lower - rounding <= worst <= choice.dec + rounding
        if stayed := stayed and kept[truth]:
            regret += gaps[truth] @ choice.p - paid[truth]
            error += table[kept[:truth].sum()] @ choice.p
            slack += rounding
            certificate = agent.certificate()
            assert regret <= certificate.dec_sum + certificate.gamma * error + slack
        outcome = models.sample(truth, choice.decision, rng=rng)
        agent.update(choice, outcome)
        posterior *= chances[:, choice.decision, outcome]
    assert agent.certificate().misses == 0


def check_linear(seed):
    """The default's bracket on a linear class, reused steps too, against a plain inverse."""
    rng = np.random.default_rng(seed)
    count, width = rng.integers([4, 1], [12, 4])
    arms, unit = rng.normal(size=(count, width)), 10.0 ** rng.uniform(-3, 3)
    means, floor = arms @ rng.normal(size=width) * unit, rng.choice([0.0, 0.01])
    estimator = LeastSquares(LinearClass(arms), ridge=2.0, sigma=unit, level=0.0)
    agent = E2D(estimator.models, rounds=50, estimator=estimator, floor=floor, rng=seed + 1)
    gram, last = 2 * np.eye(width), None
    for round in range(50):
        available = np.ones(count, dtype=bool)
        available[rng.integers(count)] = round % 9 != 8
        choice = agent.act(available=available)
        if choice.p is not last:
            gamma, tau = linear_prices(50, unit, choice.reference)
            evidence, last = tau / gamma * gram, choice.p
        p, reference, offsets = choice.p, choice.reference, arms - choice.p @ arms
        spreads = np.vecdot(offsets @ np.linalg.inv((p * arms.T) @ arms + evidence), offsets)
        worst = (reference - p @ reference + spreads / (4 * choice.gamma))[available].max()
        assert p[available].min() >= floor
        assert not p[~available].any()
        assert worst <= choice.dec + 1e-12 * unit
        same = [np.vstack([arm, np.linalg.cholesky(evidence).T]) for arm in arms[available]]
        if choice.dec_lower == 0:
            assert choice.dec <= worst + 1e-9 * unit
        elif round % 4 == 0 and not floor:
            models = LinearClass(arms[available], observations=same)
            least = dec(models, choice.gamma, reference=reference[available])
            assert choice.dec_lower <= least.upper + 1e-12 * unit
        agent.update(choice, means[choice.decision] + unit * rng.normal())
        gram = gram + np.outer(arms[choice.decision], arms[choice.decision])
