"""Sums over contexts along each policy, with their rounding."""

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints

#: The rounding of a pairwise sum of up to 2^30 rounded terms, as a share of their magnitudes.
_PAIRWISE = 24 * EPS
_BLOCK = 2**16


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


def feature_differences(
    probabilities: Floats, features: Floats, policies: Ints, baseline: Ints
) -> Floats:
    """Return ``phi_policy - phi_baseline``, with what is only rounding set to zero."""
    kept = features[np.arange(len(baseline)), baseline]
    cells = probabilities[:, None, None] * (features - kept[:, None])
    columns = [totals(np.ascontiguousarray(cell), policies) for cell in cells.transpose(2, 0, 1)]
    sums, errors = np.array(columns).transpose(1, 2, 0)
    return np.where((np.abs(sums) > errors).any(axis=1, keepdims=True), sums, 0.0)
