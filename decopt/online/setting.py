"""What agents and estimators read off a class."""

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_number
from decopt.models.adapter import finite_table
from decopt.models.finite.contextual import Contextual
from decopt.models.protocol import DecisionSet
from decopt.names import Names, as_names


def decision_names_of(models: DecisionSet) -> Names:
    """Name the decisions, and refuse a class whose policies are too many to list."""
    return models.decision_names or finite_table(models, "This").decision_names


def action_names_of(models: DecisionSet) -> Names:
    """Name what an agent that sees the context picks from: actions, and not policies."""
    if models.contexts is None:
        return decision_names_of(models)
    return as_names(None, models.contexts.actions, "actions")


def contexts_of(models: DecisionSet) -> Contextual:
    """Return the contexts of a class for which one was given."""
    if models.contexts is None:
        raise InputError(
            "A context was given, but this class has none. Leave it out, or build the class "
            "with FiniteClass.contextual."
        )
    return models.contexts


def means_at(models: DecisionSet, context: object) -> Floats:
    """Return the (models, actions) mean rewards at one context of a contextual class."""
    contexts = contexts_of(models)
    return contexts.by_cell.means[:, contexts.columns_at(context)]


def noise_scale(models: DecisionSet, sigma: float | None) -> float:
    """Check a scale of the outcomes to tune for. By default it is the class's, or else 1."""
    if sigma is not None:
        return as_number(sigma, "sigma", low=1e-150, high=MAX_MAGNITUDE)
    # Rewards in a range L have c = L^2 and scale L / 2; Gaussians have c >= 4 sigma^2.
    return float((models.hellinger_constant or 4.0) ** 0.5 / 2)
