"""The divergences between the outcomes of each noise, by the textbook's formulas."""

from typing import Any, NamedTuple

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim
from decopt.checking.rounding import UP


class Law(NamedTuple):
    """An array of distributions.

    ``given`` is their means as the file has them, and ``None`` for a mixture. ``chances`` has the
    outcomes along a further axis, where those are listed.
    """

    mean: Interval
    given: Any = None
    chances: Interval | None = None
    sigma: Any = None


def hellinger_terms(p: Interval, q: Interval) -> Interval:
    """Return ``(sqrt p - sqrt q)^2``, which is exactly 0 where p is q."""
    same = (p.low == q.high) & (p.high == q.low)
    return p.iv.where(same, 0.0, (p.sqrt() - q.sqrt()).square())


def kl_terms(p: Interval, q: Interval) -> Interval:
    """Return ``p log(p / q) - p + q``, which is never negative. These sum to KL."""
    return (p * (p / q).clip(0.0, UP).log() + (q - p)).clip(0.0, UP)


TERMS = {"hellinger": hellinger_terms, "kl": kl_terms}


def coin(chance: Interval) -> Interval:
    """Return the chances of 0 and of 1, along a new last axis."""
    return chance.iv.stack([1 - chance, chance], -1).clip(0.0, 1.0)


def listed_chances(iv: Arithmetic, noise: Claim, means: Any) -> Interval | None:
    """Return the chance of each outcome at the given means, if the noise has finitely many."""
    if noise["noise"] == "bernoulli":
        return coin(iv(means))
    if noise["noise"] == "own" and "probabilities" in noise["tables"]:
        rows = noise["tables"]["probabilities"]
        return iv(rows[_found(rows[:, 0], means), 1:]).normalised()
    if noise["noise"] == "binomial" and (trials := noise["trials"]) <= 256:
        success, failure = iv(means) / trials, (trials - iv(means)) / trials
        rising, falling = [iv(np.ones(np.shape(means)))], [iv(np.ones(np.shape(means)))]
        for count in range(trials):  # The first of these has the binomial coefficient.
            rising.append(rising[-1] * success * (trials - count) / (count + 1))
            falling.append(falling[-1] * failure)
        return (iv.stack(rising, -1) * iv.stack(falling[::-1], -1)).clip(0.0, 1.0)
    return None


def divergence(noise: Claim, name: str, first: Law, second: Law) -> Interval:
    """Return ``D(first, second)``, entry by entry."""
    iv, kind, a, b = first.mean.iv, noise["noise"], first.mean, second.mean
    if name == "squared":
        if first.chances is not None and kind == "categorical" and "mean_rewards" in noise:
            return (first.chances - second.chances).square().sum()
        return (a - b).square()
    terms = TERMS[name]
    if kind == "bernoulli" and first.given is not None and second.given is not None:
        return terms(a, b) + terms(1 - a, 1 - b)
    if kind in ("means", "categorical") or first.given is None or second.given is None:
        p, q = (x.chances or listed_chances(iv, noise, x.given) for x in (first, second))
        if p is None or q is None:
            raise ValueError(f"the class and the reference do not settle the divergence {name}")
        return terms(p, q).sum()
    if kind == "binomial":
        trials = iv(noise["trials"])
        one = (terms(a, b) + terms(*((trials - x).clip(0.0, UP) for x in (a, b)))) / trials
        return trials * one if name == "kl" else -2 * (trials * (-one / 2).log1p()).expm1()
    if kind == "poisson":
        return terms(a, b) if name == "kl" else -2 * (-terms(a, b) / 2).expm1()
    if kind == "exponential":
        return terms(b, a) / b if name == "kl" else 2 * terms(a, b) / (a + b)
    if kind == "gaussian":
        return _gaussian(name, (a - b).square(), iv(first.sigma), iv(second.sigma))
    rows = noise["tables"][name]
    return iv(rows[_found(rows[:, 0] + 1j * rows[:, 1], first.given + 1j * second.given), 2])


def _gaussian(name: str, shift: Interval, s: Interval, t: Interval) -> Interval:
    """Compare Gaussians of deviations s and t, whose means' squared distance is ``shift``."""
    if name == "kl":
        excess = ((s - t) * (s + t) / t.square()).clip(-1.0, UP)  # This is s^2 / t^2 - 1.
        return ((excess - excess.log1p() + shift / t.square()) / 2).clip(0.0, UP)
    spread = s.square() + t.square()
    log_affinity = (-(s - t).square() / spread).log1p() / 2 - shift / (4 * spread)
    return (-2 * log_affinity.expm1()).clip(0.0, 2.0)


def _found(keys: Any, wanted: Any) -> Any:
    """Return where each wanted key stands in a sorted table of a user's own noise."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    if (keys[places] != wanted).any():
        raise ValueError("the noise's tables lack an entry")
    return places
