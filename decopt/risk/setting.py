"""The checks, the rounded tables and the words that the regret bounds share."""

from typing import Any

import numpy as np

from decopt.checking.classes import Wording
from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.mdp.policy_table import PolicyTable
from decopt.core.arrays import EPS, Floats
from decopt.core.errors import InputError
from decopt.core.experiment import Loss
from decopt.core.inputs import as_count, as_number, check_size

MAX_ROUNDS = 10**12
#: The most models x decisions. A bound holds a dozen tables of this size.
MAX_CELLS = 10**7


def checked(
    models: ModelClass, rounds: Any, purpose: str, divergence: str
) -> tuple[FiniteClass, int]:
    """Return the class's table and the rounds. Means alone say nothing of what a round reveals."""
    count = as_count(rounds, "rounds", high=MAX_ROUNDS)
    table = finite_table(models, purpose)
    check_size(table.means.shape, f"The table of {purpose}", MAX_CELLS)
    table.distributions.require(divergence)
    return table, count


def with_noise(models: ModelClass, sigma: float | None) -> tuple[ModelClass, float | None]:
    """Give a table of means alone Gaussian noise. An infinite class keeps ``sigma`` for later."""
    if sigma is None:
        return models, None
    sigma = as_number(sigma, "sigma", low=1e-100, high=1e100)
    table = models.finite() if models.is_finite else models.extent().table
    if table is not None and "hellinger" in table.distributions.divergence_names:
        raise InputError("sigma is for a class that has no noise. Leave it out.")
    if not models.is_finite or table is None or table.contexts or not table.sees_rewards:
        return models, sigma
    names = {"model_names": table.model_names, "decision_names": table.decision_names}
    return FiniteClass.gaussian(table.means, sigma, **names), None


def sample_of(models: ModelClass) -> FiniteClass:
    """Return a class's members or, of a box or a hull, some that show its noise."""
    table: FiniteClass | None = models.finite() if models.is_finite else models.extent().table
    if table is None:
        raise InputError(f"This needs a list of some members, and a {models.label} gives none.")
    return table


def least_gaps(table: FiniteClass) -> Floats:
    """Return the gaps, rounded down."""
    return np.maximum(table.gaps * (1 - 2 * EPS) - 2 * table.distributions.mean_error, 0.0)


def largest_gaps(table: FiniteClass) -> Floats:
    """Return the gaps, rounded up."""
    return (table.gaps + 2 * table.distributions.mean_error) * (1 + 2 * EPS)


def rounded_losses(table: FiniteClass, loss: Loss) -> tuple[Floats, Floats]:
    """Return the (models, choices) losses, rounded down and rounded up."""
    least, most = least_gaps(table), largest_gaps(table)
    if loss.kind != "error":
        return loss.of(least), loss.of(most)
    low, high = (loss.threshold(gaps.max(axis=1, keepdims=True)) for gaps in (least, most))
    return 1.0 * (least > high * (1 + 4 * EPS)), 1.0 * (most > low * (1 - 4 * EPS))


def finite_outcomes(table: FiniteClass) -> Floats | None:
    """Return the (models, decisions, outcomes) chances, if they are listed and fit in memory."""
    try:
        return table.distributions.outcome_probabilities()
    except InputError:
        return None


def regret_wording(models: ModelClass) -> Wording:
    """Gather what the words of a bound on regret depend on, as ``verify`` does from a file."""
    table = finite_table(models, "A bound on regret")
    episodic = isinstance(table, PolicyTable)
    listed = (
        table.distributions.branching is None
        if isinstance(table, PolicyTable)
        else table.contexts is not None
    )
    return Wording(len(table.decision_names) if listed else None, episodic, table.sees_rewards)
