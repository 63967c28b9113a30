"""From policies to the rivals of a baseline: their gaps and their contrasts."""

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import CellContrasts, Contrasts, FeatureContrasts
from decopt.pac.programs.program import Rivals
from decopt.pac.sums import feature_differences, totals


def cell_gaps(problem: ContextualBandit, baseline: Ints) -> Floats:
    """Return what playing each (context, action) adds to a policy's gap from the baseline."""
    kept = problem.rewards[np.arange(len(baseline)), baseline]
    return np.asarray(problem.context_probabilities[:, None] * (kept[:, None] - problem.rewards))


def best_policy(problem: ContextualBandit) -> Ints:
    """Return the actions of a policy of the largest value."""
    # Regrets, so that a large reward common to a context's actions hides no small gap.
    return problem.argmax(-cell_gaps(problem, problem.rewards.argmax(axis=1)))


def differing(
    problem: ContextualBandit, policies: Ints, baseline: Ints
) -> tuple[Ints, Floats | None]:
    """Return the rows that can be told from the baseline, and any differences in features."""
    probabilities = problem.context_probabilities
    if problem.features is None:
        return np.flatnonzero(((policies != baseline) & (probabilities > 0)).any(axis=1)), None
    differences = feature_differences(probabilities, problem.features, policies, baseline)
    return np.flatnonzero(differences.any(axis=1)), differences


def rivals_of(
    problem: ContextualBandit, policies: Ints, baseline: Ints
) -> tuple[Ints, Rivals | None]:
    """Return the rows that differ from the baseline in a way that can be seen, as rivals."""
    probabilities = problem.context_probabilities
    rows, differences = differing(problem, policies, baseline)
    if not len(rows):
        return rows, None
    contrasts: Contrasts = (
        CellContrasts(probabilities, policies[rows], baseline, problem.shape[1])
        if problem.features is None or differences is None
        else FeatureContrasts(probabilities, problem.features, differences[rows], problem.playable)
    )
    gaps, errors = totals(cell_gaps(problem, baseline), policies)
    return rows, Rivals(contrasts, gaps[rows], errors[rows])
