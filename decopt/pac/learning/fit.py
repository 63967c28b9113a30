"""Whether samples could have been drawn as they are said to have been."""

import math

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac.problem import ContextualBandit

#: Honest data fails one test with a chance of about ``exp(-21)``, which is below 1e-9.
SURPRISE = 21.0
#: Contexts are refused once this share of them is shown to be out of place.
_MOST_DRIFT = 0.05
#: The rarest contexts may be absent unnoticed, up to this share of all arrivals.
_RARE = 0.01


def surprising(observed: Floats, trials: Floats | float, chances: Floats) -> Mask:
    """Mark the sums of terms in [0, 1] that Hoeffding's bound puts too far from their means."""
    divergence = np.zeros(observed.shape)
    for count, expected in (
        (observed, trials * chances),
        (trials - observed, trials * (1 - chances)),
    ):
        divergence += count * np.log(np.maximum(count, 1e-300) / np.maximum(expected, 1e-300))
    return divergence > SURPRISE + math.log(observed.size)


def misplaced(observed: Floats, arrivals: Floats, p: Floats) -> tuple[Floats, Floats]:
    """Test each cell, and each action over all contexts: 1 for too many, -1 for too few, or 0."""
    expected, size = arrivals[:, None] * p, max(float(arrivals.sum()), 1.0)
    cells = np.where(surprising(observed, arrivals[:, None], p), np.sign(observed - expected), 0.0)
    played, due = observed.sum(axis=0), expected.sum(axis=0)
    return cells, surprising(played, size, due / size) * np.sign(played - due)


def misfit(problem: ContextualBandit, counts: Floats, p: Floats) -> str | None:
    """Describe how (contexts, actions) counts contradict a design or the contexts' chances."""
    arrivals = counts.sum(axis=1)
    cells, actions = misplaced(counts, arrivals, p)
    if actions.any():
        action = int(actions.argmax() if actions.max() > 0 else actions.argmin())
        return (
            f'action "{problem.action_names[action]}" has {counts[:, action].sum():,.0f} of '
            f"{counts.sum():,.0f} samples, where about {arrivals @ p[:, action]:,.0f} were due"
        )
    if cells.any():
        context, action = np.argwhere(cells)[0].tolist()
        return (
            f'in context "{problem.context_names[context]}", action '
            f'"{problem.action_names[action]}" has {counts[context, action]:,.0f} of '
            f"{arrivals[context]:,.0f} samples, where its chance was {p[context, action]:.3g}"
        )
    return gross_drift(problem, arrivals)


def fewest_to_test(problem: ContextualBandit, p: Floats) -> float:
    """Return the number of samples in which these tests notice an absent action or context."""
    actions, contexts = problem.context_probabilities @ p, np.sort(problem.context_probabilities)
    least = min(actions[actions > 0].min(), contexts[contexts.cumsum() > _RARE][0])
    return float((SURPRISE + math.log(p.size)) / least)


def drift(problem: ContextualBandit, arrivals: Floats) -> str | None:
    """Describe a context that arrives at another rate than its probability."""
    wrong = surprising(arrivals, float(arrivals.sum()), problem.context_probabilities)
    return _rate(problem, arrivals, int(wrong.argmax())) if wrong.any() else None


def overturned(
    problem: ContextualBandit, arrivals: Floats, leader: Ints, bound: float, delta: float
) -> bool:
    """Tell whether the contexts that came put in doubt a bound that rests on their probabilities.

    They do if they favour some rival by more than chance would at the level ``delta``, and at
    twice their drift that rival would beat the leader by more than the bound.
    """
    chances, size = problem.context_probabilities, float(arrivals.sum())
    if len(chances) == 1 or not size:
        return False
    excess, contexts = arrivals / size - chances, np.arange(len(chances))
    doubled = (chances + 2 * excess).clip(0)
    rival = problem.argmax(doubled[:, None] * problem.rewards)
    gains = problem.rewards[contexts, rival] - problem.rewards[contexts, leader]
    variance = chances @ (gains - chances @ gains) ** 2
    return bool(
        doubled @ gains > bound
        and excess @ gains > math.sqrt(-2 * math.log(delta) * variance / size)
    )


def gross_drift(problem: ContextualBandit, arrivals: Floats) -> str | None:
    """Describe a drift that is large in total variation, by McDiarmid's bound."""
    chances, size = problem.context_probabilities, max(float(arrivals.sum()), 1.0)
    errors = np.abs(arrivals / size - chances)
    noise = (np.sqrt(chances * (1 - chances)).sum() / 2 + math.sqrt(SURPRISE / 2)) / size**0.5
    gross = errors.sum() / 2 > _MOST_DRIFT + noise
    return _rate(problem, arrivals, int(errors.argmax())) if gross else None


def _rate(problem: ContextualBandit, arrivals: Floats, context: int) -> str:
    return (
        f'context "{problem.context_names[context]}" has {arrivals[context]:,.0f} of '
        f"{arrivals.sum():,.0f} samples, where its probability is "
        f"{problem.context_probabilities[context]:.3g}"
    )
