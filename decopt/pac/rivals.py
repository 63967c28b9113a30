"""From policies to the rivals of a baseline: their gaps and their contrasts."""

import numpy as np

from decopt.arrays import EPS, Floats, Ints
from decopt.pac.problem import ContextualBandit
from decopt.programs.designs.contrasts import CellContrasts, Contrasts, FeatureContrasts
from decopt.programs.designs.program import Rivals

#: The rounding of a pairwise sum of up to 2^30 rounded terms, as a share of their magnitudes.
_PAIRWISE = 24 * EPS
_BLOCK = 2**16


def cell_gaps(problem: ContextualBandit, baseline: Ints) -> Floats:
    """Return what playing each (context, action) adds to a policy's gap from the baseline."""
    kept = problem.rewards[np.arange(len(baseline)), baseline]
    return np.asarray(problem.context_probabilities[:, None] * (kept[:, None] - problem.rewards))


def totals(cells: Floats, policies: Ints) -> tuple[Floats, Floats]:
    """Sum a (contexts, actions) table along each policy, and bound the rounding.

    Summing differences from the baseline, and not subtracting two values, keeps a tiny gap exact.
    """
    sums, errors = np.empty((2, len(policies)))
    offsets, step = cells.shape[1] * np.arange(len(cells)), max(1, _BLOCK // len(cells))
    for start in range(0, len(policies), step):
        terms = cells.take(policies[start : start + step] + offsets)
        sums[start : start + step] = terms.sum(axis=1)
        errors[start : start + step] = _PAIRWISE * np.abs(terms).sum(axis=1)
    return sums, errors


def best_policy(problem: ContextualBandit) -> Ints:
    """Return the actions of a policy of the largest value."""
    # Regrets, so that a large reward common to a context's actions hides no small gap.
    return problem.argmax(-cell_gaps(problem, problem.rewards.argmax(axis=1)))


def feature_differences(problem: ContextualBandit, policies: Ints, baseline: Ints) -> Floats:
    """Return ``phi_policy - phi_baseline``, with what is only rounding set to zero."""
    assert problem.features is not None
    kept = problem.features[np.arange(len(baseline)), baseline]
    cells = problem.context_probabilities[:, None, None] * (problem.features - kept[:, None])
    columns = [totals(np.ascontiguousarray(cell), policies) for cell in cells.transpose(2, 0, 1)]
    sums, errors = np.array(columns).transpose(1, 2, 0)
    return np.where((np.abs(sums) > errors).any(axis=1, keepdims=True), sums, 0.0)


def rivals_of(
    problem: ContextualBandit, policies: Ints, baseline: Ints
) -> tuple[Ints, Rivals | None]:
    """Return the rows that differ from the baseline in a way that can be seen, as rivals."""
    probabilities = problem.context_probabilities
    if problem.features is None:
        rows = np.flatnonzero(((policies != baseline) & (probabilities > 0)).any(axis=1))
    else:
        differences = feature_differences(problem, policies, baseline)
        rows = np.flatnonzero(differences.any(axis=1))
    if not len(rows):
        return rows, None
    contrasts: Contrasts = (
        CellContrasts(probabilities, policies[rows], baseline, problem.shape[1])
        if problem.features is None
        else FeatureContrasts(probabilities, problem.features, differences[rows])
    )
    gaps, errors = totals(cell_gaps(problem, baseline), policies)
    return rows, Rivals(contrasts, gaps[rows], errors[rows])
