"""The regret bounds against exact arithmetic, brute force and the true minimax regret."""

import math
from dataclasses import replace

import numpy as np

from decopt import (
    FiniteClass,
    Mixture,
    Randomized,
    dec,
    regret_lower_bound,
    regret_upper_bound,
    verify,
)
from tests.oracles.hard_classes import WITH_DISTRIBUTIONS, hard_class, hard_reference
from tests.oracles.minimax_regret import minimax_regret


def check_change_of_measure(seed: int) -> None:
    """The bracket closes, and interval arithmetic proves both of its ends."""
    rng = np.random.default_rng(seed)
    noise = WITH_DISTRIBUTIONS[seed % 6]
    models, outside = hard_class(rng, noise, most=8)
    kinds = ["member", "member", "worst"]
    kinds += [] if noise == "gaussian-sigmas" else ["outside"] * 2
    kinds += [] if "gaussian" in noise else ["mixture"] * 2
    reference = hard_reference(rng, rng.choice(kinds), models, outside)
    rounds = int(10 ** rng.uniform(0, rng.choice([2, 5, 12])))
    result = regret_lower_bound(models, rounds, reference=reference, method="change-of-measure")
    assert result.converged
    assert 0 <= result.value == result.lower <= result.ceiling
    assert verify(result), verify(result)
    beyond = result.ceiling * (1 + 1e-9) + 1e-300
    assert not verify(replace(result, value=beyond, lower=beyond, ceiling=beyond))
    if result.lower > 0:
        assert not verify(replace(result, ceiling=result.lower * (1 - 1e-9)))


def check_minimax_regret(seed: int) -> None:
    """The exact minimax regret lies between the bounds."""
    rng = np.random.default_rng(seed)
    noise = ("bernoulli", "categorical", "contextual-bernoulli")[seed % 3]
    models, _ = hard_class(rng, noise, most=4)
    rounds = int(rng.integers(1, 7 if noise == "bernoulli" else 4))
    # The program's tolerances are absolute, so its gaps are brought to 1.
    unit = models.max_gap or 1.0
    exact = (
        minimax_regret(models.distributions.outcome_probabilities(), models.gaps / unit, rounds)
        * unit
    )
    slack = 1e-6 * unit + 1e-14
    assert regret_lower_bound(models, rounds, method="change-of-measure").value <= exact + slack
    assert regret_lower_bound(models, rounds, method="localized").value <= exact + slack
    assert exact - slack <= regret_upper_bound(models, rounds, time_limit=0.01).value


def check_upper_bound(seed: int) -> None:
    """No reference that the estimator could output has a Hellinger DEC above the one used."""
    rng = np.random.default_rng(seed)
    noise = WITH_DISTRIBUTIONS[seed % 6]
    models, _ = hard_class(rng, noise)
    rounds = int(10 ** rng.uniform(0, 12))
    result = regret_upper_bound(models, rounds, time_limit=0.02)
    count = len(models.model_names)
    kind, error = (Randomized, 2) if "gaussian" in noise else (Mixture, 1)
    assert result.estimation_error >= error * math.log(count)
    assert result.value >= rounds * result.dec + result.gamma * result.estimation_error
    assert 0 <= result.floor <= result.upper
    for weights in rng.dirichlet(np.full(count, 0.5), 3):
        for _ in range(4):
            step = dec(models, result.gamma, reference=kind(weights))
            assert step.lower <= result.dec
            weights = (weights + step.prior) / 2


def check_localized(seed: int) -> None:
    """The search finds what trying every member and every radius finds, and it verifies."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 6), rng.integers(2, 4)
    means = 0.5 + 10 ** rng.uniform(-7, -1) * rng.uniform(-1, 1, shape)
    # Arms that reveal nothing keep the DEC above 0 at large gamma.
    means[:, 0] = 0.5
    rounds = int(10 ** rng.uniform(0, 5))
    gaussian = seed % 2
    models = FiniteClass.gaussian(means) if gaussian else FiniteClass.bernoulli(means)
    unit = 2**11 * rounds * math.log(2 * rounds if gaussian else min(2 * rounds, math.e))
    best = 0.0
    for member, own in enumerate(models.gaps):
        distances = np.abs(models.gaps - own).max(axis=1)
        for radius in distances:
            kept = np.flatnonzero(distances <= radius)
            value = dec(models.take(kept), radius * unit, reference=str(member)).value
            best = max(best, value * rounds / 6)
    result = regret_lower_bound(models, rounds, method="localized")
    slack = 1e-13 * rounds * models.max_gap
    assert best * 0.998 - slack <= result.value <= best + slack
    assert verify(result), verify(result)
