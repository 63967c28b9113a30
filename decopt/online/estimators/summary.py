"""A posterior of the decisions' mean rewards, as draws, and its summary by decision."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.names import Names

#: The most draws from a continuous posterior, and about the most numbers in all of them.
_DRAWS, _MOST_NUMBERS = 8000, 4 * 10**6


class MeanRewards(NamedTuple):
    """What is believed of each decision's mean reward. NaN stands for nothing known."""

    means: Floats
    #: Gives (draws, decisions) from the posterior, if there is one. They weigh equally by default.
    draw: Callable[[], Floats] | None = None
    weights: Floats | None = None
    #: Whether the decisions met the same contexts, so that their means may be compared.
    comparable: bool = True

    @classmethod
    def of_members(cls, means: Floats, log_weights: Floats) -> "MeanRewards":
        """Weigh the rows of a (members, decisions) table."""
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        return cls(weights @ means, lambda: means, weights)

    @classmethod
    def gaussian(cls, means: Floats, root: Floats, degrees: float = np.inf) -> "MeanRewards":
        """Draw around the means, given their deviations or a root of their covariance.

        The draws are Student's where the scale was estimated with finitely many ``degrees``.
        """

        def draw() -> Floats:
            rng, count = _sampler(max(root.shape))
            noise = rng.standard_normal((count // 2, root.shape[-1]))
            if degrees < np.inf:
                noise /= np.sqrt(rng.chisquare(degrees, (len(noise), 1)) / degrees)
            errors = noise * root if root.ndim == 1 else noise @ root.T
            centres = np.where(np.isnan(means), np.nanmean(means), means)
            return np.asarray(centres + np.vstack([errors, -errors]))

        return cls(means, None if np.isnan(means).all() else draw)

    @classmethod
    def unrelated(cls, moments: Floats) -> "MeanRewards":
        """Judge each decision by its own count, average and summed squares around that.

        Rewards of 0 and 1 have Jeffreys' prior. Others have a flat one, and the variance of all
        decisions' rewards counts as one more residual, so that a few close rewards prove little.
        """
        counts, averages, squares = moments
        if not (played := counts > 0).any():
            return cls(np.full(len(counts), np.nan))
        wins, level = counts * averages, counts @ averages / counts.sum()
        clicks = np.allclose([squares, wins], [wins * (1 - averages), wins.round()], 1e-9, 1e-9)

        def draw() -> Floats:
            rng, count = _sampler(len(counts))
            shape, least = (count, len(counts)), np.maximum(counts, 1)
            if clicks:
                return rng.beta(wins + 0.5, counts - wins + 0.5, shape)
            doubt = (squares.sum() + counts @ (averages - level) ** 2) / max(counts.sum() - 1, 1)
            errors = np.sqrt(squares + (doubt or level**2)) / least * rng.standard_t(least, shape)
            return np.asarray(np.where(played, averages, level) + errors)

        means = (wins + 0.5) / (counts + 1) if clicks else averages
        return cls(np.where(played, means, np.nan), draw)

    def leader(self, available: Mask | None) -> int | None:
        """Return the decision of the highest mean, if any is known."""
        means = self.means if available is None else np.where(available, self.means, np.nan)
        return int(np.nanargmax(means)) if self.comparable and not np.isnan(means).all() else None

    def to_frame(self, names: Names, pulls: Ints, untested: Mask, delta: float) -> Any:
        """List each decision's mean, its central interval and its chance of being best."""
        import pandas as pd

        lower, upper, best = np.full((3, len(names)), np.nan)
        if self.draw is not None:
            draws = self.draw()
            weights = np.full(len(draws), 1 / len(draws)) if self.weights is None else self.weights
            order = draws.argsort(axis=0)
            below, columns = weights[order].cumsum(axis=0), np.arange(len(names))
            for end, share in ((lower, delta / 2), (upper, 1 - delta / 2)):
                rows = np.minimum((below < share).sum(axis=0), len(draws) - 1)
                end[:] = np.where(
                    np.isnan(self.means), np.nan, draws[order[rows, columns], columns]
                )
            if self.comparable:
                tops = draws == draws.max(axis=1, keepdims=True)
                best = weights / tops.sum(axis=1) @ tops
        table = {"pulls": pulls, "mean": self.means, "lower": lower, "upper": upper}
        table |= {"chance_best": best, "untested": untested}
        return pd.DataFrame(table, index=pd.Index(list(names), name="decision", dtype=object))


def _sampler(decisions: int) -> tuple["np.random.Generator", int]:
    """Return a generator that leaves the agent's own alone, and how many draws to make."""
    return np.random.default_rng(0), min(max(_MOST_NUMBERS // max(decisions, 1), 40), _DRAWS)
