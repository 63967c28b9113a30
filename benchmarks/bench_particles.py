"""The regret of E2D's default on parametric classes and games, against Thompson sampling."""

from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks import measure
from decopt import ParametricClass, families
from decopt.online import E2D, ThompsonSampling, simulate

ROUNDS, RUNS = 2000, 30


def classes() -> dict[str, Any]:
    """Return classes on which the default was not tuned."""
    doses, prices = np.linspace(0, 1, 8), np.linspace(1, 5, 9)
    features = np.random.default_rng(5).normal(size=(15, 5)) / 5**0.5

    def benefit(theta: Any) -> Any:
        top, half, harm = theta
        return top * doses / (half + doses) * (1 - harm * doses**2)

    def sales(theta: Any) -> Any:
        return theta[0] * np.exp(-theta[1] * prices)

    return {
        "Emax, 3 parameters": ParametricClass(
            benefit, [(0.4, 0.9), (0.05, 0.8), (0.1, 0.9)], noise="bernoulli"
        ),
        "Poisson demand, 2": ParametricClass(
            sales, [(2, 8), (0.2, 1)], noise="poisson", rewards=lambda theta: prices * sales(theta)
        ),
        "Logistic, 5": ParametricClass(
            lambda theta: expit(features @ theta), [(-2, 2)] * 5, noise="bernoulli"
        ),
        "Apple tasting": families.apple_tasting(),
        "Label-efficient": families.label_efficient(),
        "Dynamic pricing": families.dynamic_pricing(4),
    }


def pricing_with_features() -> ParametricClass:
    """Return logistic demand whose level and slope depend on the customer."""
    prices = np.arange(1.0, 11)

    def demand(theta: Any, customer: Any) -> Any:
        return expit(
            theta[0] + theta[1:3] @ customer - (theta[3] + theta[4] * customer[0]) * prices
        )

    return ParametricClass(
        demand,
        [(1, 5), (-1.5, 1.5), (-1.5, 1.5), (0.4, 1.2), (-0.2, 0.2)],
        noise="bernoulli",
        rewards=lambda theta, customer: prices * demand(theta, customer),
        decision_names=prices,
        contextual=True,
    )


def main() -> None:
    """Print the table."""
    title = f"Regret in {ROUNDS:,} rounds, over {RUNS} uniform truths"
    measure.table(title, "Class", "E2D", "Thompson sampling")
    agents: dict[str, Any] = {"E2D": E2D, "TS": ThompsonSampling}
    for name, models in (classes() | {"Pricing with features, 5": pricing_with_features()}).items():
        customers = (lambda rng: rng.uniform(-1, 1, 2)) if models.needs_context else None
        found = simulate(models, agents, ROUNDS, runs=RUNS, contexts=customers, rng=1)
        pairs = zip(found.regret[:, -1], found.standard_error[:, -1], strict=True)
        measure.row(name, *(f"{mean:.1f} ± {error:.1f}" for mean, error in pairs))


if __name__ == "__main__":
    main()
