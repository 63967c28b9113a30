"""A finite experiment that tells at least as much as a Gaussian, Poisson or exponential outcome.

Within a bin, the likelihood ratios to the model of least mean stay in one simplex, whose corners
take each ratio from one end of the bin or the other. An outcome of the finer experiment is a
corner. The two tails reveal the model.

Proof. Order the members at a decision by their means, and let ``L_i(x)`` be the likelihood ratio of
the i-th to the first. It is a constant times ``exp(d_i x)``, with ``d_i`` rising in i. In a bin
from x0 to x1, write ``L_i(x) = L_i(x0) + u_i(x) (L_i(x1) - L_i(x0))``, with ``u_1 = 1`` and
``u_{N+1} = 0``. A larger ``d_i`` makes ``u_i`` more convex between the same ends, so
``u_i >= u_{i+1}``. Hence ``L(x)`` is the average, with weights ``u_k - u_{k+1}``, of the corners
that take the first k ratios from x1 and the rest from x0. As the Bayes risk is concave in the
weights, putting the corners in place of the outcome can only lower it, and so can letting the tails
reveal the model. The mean of ``u_i`` in the bin follows from the members' chances of that bin.
"""

from typing import Any

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats

#: What a round's chances may be off by, as a share of each and in all.
RELATIVE_ERROR, ABSOLUTE_ERROR = 1e-11, 1e-13
#: The largest Poisson mean, whose chances ``verify`` can still sum.
_MOST_COUNTS = 10**4
#: Beyond this many deviations, an outcome reveals the model.
_REACH = 6.0


def has_finer(table: FiniteClass) -> bool:
    """Tell whether the members' outcomes at each decision lie in one of the three families."""
    saved = table.distributions.saved() or {}
    if saved.get("noise") not in ("gaussian", "poisson", "exponential") or "policies" in saved:
        return False
    if saved["noise"] == "gaussian":
        return bool((saved["sigma"] == saved["sigma"][0]).all())
    return saved["noise"] != "poisson" or bool(saved["means"].max() <= _MOST_COUNTS)


def finer(table: FiniteClass, members: list[int], bins: int) -> tuple[Floats, Floats]:
    """Return the (members, decisions, outcomes) chances, and the (decisions, bins + 1) edges."""
    from scipy.special import ndtri

    saved: Any = table.distributions.saved()
    means, count = saved["means"][members], len(members)
    order = np.argsort(means, axis=0, kind="stable")
    rising = np.take_along_axis(means, order, axis=0)[..., None]
    # Bins lose least when their widths go as the density to the power -1/3.
    levels = np.linspace(0, 1, bins + 1)
    scores = np.clip(np.sqrt(3) * ndtri(levels), -_REACH, _REACH)
    edges, below, above, first, last = _family(saved, rising, levels, scores)

    masses = np.where(below[..., 1:] < 0.5, np.diff(below), -np.diff(above)).clip(0.0)
    with np.errstate(all="ignore"):
        ends = np.exp(first), np.exp(last)
        heights = (masses / masses[0] - ends[0]) / (ends[1] - ends[0])
        heights = np.where(last > first, heights, 0.0).clip(0.0, 1.0)
        heights[0] = 1.0
        heights = np.maximum.accumulate(heights[::-1])[::-1]
        # The corner k takes the ratios of the first k models from the bin's upper end.
        is_raised = np.tri(count, dtype=bool)[..., None, None]
        shares = -np.diff(heights, axis=0, append=0.0) * masses[0]
        corners = shares[:, None] * np.where(is_raised, ends[1], ends[0])
        is_sound = (masses[0] > 1e-25) & (last - first < 20).all(0) & (first < 50).all(0)
    corners = np.where(is_sound, corners, 0.0)
    if saved["noise"] != "poisson":  # Then a bin's last corner is the next one's first.
        corners[0, :, :, 1:] += corners[-1, :, :, :-1]
        corners[-1, :, :, :-1] = 0.0
    revealed = below[..., 0] + above[..., -1] + (masses * ~is_sound).sum(axis=2)
    chances = corners.transpose(1, 2, 0, 3).reshape(*means.shape, -1)
    chances = np.dstack([chances, revealed[..., None] * np.eye(count)[:, None]])
    chances = np.take_along_axis(chances, np.argsort(order, axis=0)[..., None], axis=0)
    return chances[..., chances.any(axis=(0, 1))], edges


def _family(saved: Any, means: Floats, levels: Floats, scores: Floats) -> tuple[Floats, ...]:
    """Return edges, the chances below and above them, and the log ratios at the bins' two ends."""
    from scipy.special import gammainc, gammaincc, log_ndtr, ndtr

    base, centers = means[0], means[0] + (means[-1] - means[0]) * levels
    with np.errstate(all="ignore"):
        if saved["noise"] == "gaussian":
            sigma = saved["sigma"][0][:, None]
            edges, shifts = (
                np.maximum.accumulate(centers + sigma * scores, 1),
                (means - base) / sigma,
            )
            logs = shifts * ((edges - base) / sigma - shifts / 2)
            below, above = ndtr((edges - means) / sigma), ndtr((means - edges) / sigma)
        elif saved["noise"] == "exponential":
            edges = np.maximum.accumulate(-centers * log_ndtr(-scores), 1)
            logs = edges / base * ((means - base) / means) - np.log(means / base)
            below, above = -np.expm1(-edges / means), np.exp(-edges / means)
        else:
            edges = np.floor(centers + np.sqrt(centers) * scores + scores * abs(scores) / 6)
            edges = np.maximum.accumulate(np.maximum(edges, -1.0), 1)
            slopes = np.log1p((means - base) / base)
            logs = edges * slopes - (means - base)
            below = np.where(edges < 0, 0.0, gammaincc(edges + 1, means))
            above = np.where(edges < 0, 1.0, gammainc(edges + 1, means))
            return edges, below, above, (edges + 1)[:, :-1] * slopes - (means - base), logs[..., 1:]
    return edges, below, above, logs[..., :-1], logs[..., 1:]
