"""The recursion over tallies against a linear program over whole histories."""

from dataclasses import replace

import numpy as np

from decopt import FiniteClass, ParametricClass, bayes_risk, minimax_risk, no_skipping, verify
from tests.oracles.histories import least_risk


def stop_at_two(pulls, totals):
    """Close a decision once its outcomes add up to 2, which may close them all."""
    return (totals < 2) & no_skipping(pulls, totals)


def close_by_count(pulls, totals):
    """Allow a decision by the parity of what was seen, so that states of one block differ."""
    return (totals.sum(axis=-1, keepdims=True) + pulls + np.arange(pulls.shape[-1])) % 3 > 0


def check_exact_risk(seed: int) -> None:
    """Both ends hold the exact risk, meet, and are verified, and neither can be moved past it."""
    rng = np.random.default_rng(seed)
    count, decisions, outcomes = rng.integers(1, 5), rng.integers(1, 4), 2 + (seed % 5 == 0)
    chances = rng.dirichlet(np.ones(outcomes), (count, decisions))
    if seed % 7 == 0:
        chances[:, 0] = np.eye(outcomes)[-1]  # A decision that shows nothing.
    if rng.random() < 0.4:  # Outcomes that only some models can show.
        chances *= (rng.random(chances.shape) < 0.6) | (chances == chances.max(2, keepdims=True))
        chances /= chances.sum(axis=2, keepdims=True)
    rewards = rng.random((count, decisions)).round(1)
    models = FiniteClass(chances, noise="categorical", rewards=rewards)
    gaps, own = models.gaps, rng.random((count, 4))
    options, losses = [
        ({"loss": "regret"}, gaps),
        ({"loss": "simple"}, gaps),
        ({"loss": "error", "epsilon": 0.1}, 1.0 * (gaps.round(9) > 0.1)),
        ({"loss": own}, own),
    ][seed % 4]
    rules = {
        "cohort": int(rng.integers(1, 4)),
        "allowed": [None, no_skipping, stop_at_two, close_by_count][rng.integers(4)],
    }
    rounds = int(rng.integers(1, 7 - outcomes))
    prior = rng.dirichlet(np.ones(count)) if rng.random() < 0.3 else None
    if prior is not None and count > 2:
        prior = np.append(0.0, prior[1:] / prior[1:].sum())
    exact = least_risk(chances, losses, rounds, final=seed % 4 > 0, prior=prior, **rules)
    options |= {**rules, "method": "tally", "ratio": 1.001, "time_limit": 1e4}
    if prior is None:
        result = minimax_risk(models, rounds, **options)
    else:
        result = bayes_risk(models, rounds, prior, **options)
    assert result.lower - 1e-7 <= exact <= result.upper + 1e-7
    assert result.upper <= 1.001 * result.lower + 1e-12
    assert verify(result), verify(result)
    if exact > 1e-4:
        below, above = exact * 0.999, exact * 1.001
        assert not verify(replace(result, lower=0.0, upper=below, value=below))
        assert not verify(replace(result.lower_bound, lower=above, value=above))


def check_box(seed: int) -> None:
    """The upper end on a box is at least the exact risk of any few of its members."""
    rng = np.random.default_rng(seed)
    slopes, paid = rng.uniform(-0.5, 0.5, (2, 2)) / 2, rng.normal(size=(2, 2))
    models = ParametricClass(
        lambda theta: np.clip(0.5 + 2 * slopes @ theta, 0, 1),
        [(-1, 1), (-1, 1)],
        noise="bernoulli",
        rewards=lambda theta: -abs(paid @ theta - 0.2),
    )
    loss, rounds = ("regret", "simple")[seed % 2], int(rng.integers(1, 4))
    result = minimax_risk(models, rounds, loss=loss, method="tally", ratio=1.1, time_limit=1e4)
    some = models.members([*result.parameters, *rng.uniform(-1, 1, (20, 2))])
    chances = some.distributions.outcome_probabilities()
    exact = least_risk(chances, some.gaps, rounds, final=loss == "simple")
    assert result.lower - 1e-7 <= exact <= result.upper <= 1.1 * result.lower + 1e-9
    assert verify(result), verify(result)
    assert exact < 1e-6 or not verify(
        replace(result, lower=0.0, upper=0.999 * exact, value=0.999 * exact)
    )
