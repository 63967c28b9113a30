"""Designs: ``min_p max_j score(V_j(p), gap_j)``. p proves the upper end, and weights the lower."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.rounding import UP
from decopt.checking.tables import support
from decopt.checking.variances import Information
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.display import exactly, interval

_PROVED = "The weights prove the lower end, and p the upper."
_SHORT = "The weights fall short of lower."
#: Policies whose values differ by this share of the largest reward may count as tied for the best.
_TIE = 1e-12


class _Variances(ABC):
    """Some contrasts, under a design p that has one distribution for each context."""

    assumptions: tuple[str, ...] = ()

    def __init__(self, contexts: Floats, playable: Mask, p: Floats) -> None:
        self.contexts, self.playable, self.p = contexts, playable, p

    def check(self) -> None:
        """Check what ``variances`` takes for granted."""
        return

    @abstractmethod
    def variances(self, iv: Arithmetic, rows: Ints) -> Interval:
        """Bound some contrasts' variances from above."""

    @abstractmethod
    def least_total(self, rows: Ints, mass: Interval) -> Interval:
        """Bound ``min_q sum_j mass_j V_j(q)`` from below, over some contrasts."""

    def played(self, iv: Arithmetic, p: Floats) -> Interval:
        """Return a design's chances. An action that is not playable measures nothing."""
        return iv.where(self.playable, iv(p).normalised(), 0.0)


class _CellVariances(_Variances):
    """``V_j(p) = E_c sum_a t_j(c, a) / p(c, a)``: t marks what just one of two policies plays."""

    def __init__(
        self, contexts: Floats, playable: Mask, p: Floats, policies: Ints, baseline: Ints
    ) -> None:
        super().__init__(contexts, playable, p)
        self.policies, self.baseline = policies, baseline

    def variances(self, iv: Arithmetic, rows: Ints) -> Interval:
        costs = iv(self.contexts).normalised()[:, None] / self.played(iv, self.p)
        at, own = np.arange(len(self.contexts)), self.policies[rows]
        return iv.where(own != self.baseline, costs[at, own] + costs[at, self.baseline], 0.0).sum()

    def least_total(self, rows: Ints, mass: Interval) -> Interval:
        """By Cauchy-Schwarz, it is ``E_c (sum_a sqrt(sum_j mass_j t_j(c, a)))^2``."""
        iv, own, actions = mass.iv, self.policies[rows], range(self.p.shape[1])
        roots = [(mass @ ((own == a) != (self.baseline == a))).sqrt() for a in actions]
        return (iv.stack(roots, -1).sum().square() * iv(self.contexts).normalised()).sum()


class _FeatureVariances(_Variances):
    """``V_j(p) = z_j' A(p)^-1 z_j``, with ``A(p) = E_c sum_a p(c, a) x(c, a) x(c, a)'``.

    ``targets(iv, rows)`` gives the z. ``guess`` is any design near the best, to aim the bound.
    """

    def __init__(
        self,
        contexts: Floats,
        playable: Mask,
        p: Floats,
        features: Floats,
        targets: Callable[[Arithmetic, Ints], Interval],
        count: int,
        sizes: Floats,
        guess: Floats,
    ) -> None:
        super().__init__(contexts, playable, p)
        self.rows, self.targets, self.count = features.reshape(p.size, -1), targets, count
        self.sizes, self.guess, self.information = sizes, guess, self._information(p)
        self.assumptions = self.information.assumptions

    def check(self) -> None:
        self.information.check(self.targets, self.count, self.sizes)

    def variances(self, iv: Arithmetic, rows: Ints) -> Interval:
        return self.information.variances(self.targets(iv, rows))

    def least_total(self, rows: Ints, mass: Interval) -> Interval:
        """For any u, ``z' A^-1 z >= 2 t u.z - t^2 u' A u``. Sum these, and take the best t."""
        iv, aim = mass.iv, self._information(self.guess)
        targets, cells = self.targets(iv, rows) @ aim.basis, iv(self.rows) @ aim.basis
        u = aim.guess(targets)
        seen = ((cells @ ((mass * u.T) @ u)) * cells).sum()
        by_context = iv.where(
            self.playable, seen.rearranged(lambda end: end.reshape(self.p.shape)), 0.0
        )
        most = (by_context.max() * iv(self.contexts).normalised()).sum()
        return (mass * (targets * u).sum()).sum().square() / most

    def _information(self, p: Floats) -> Information:
        @cache
        def rates(iv: Arithmetic) -> Interval:
            return (iv(self.contexts).normalised()[:, None] * self.played(iv, p)).rearranged(
                np.ravel
            )

        return Information(self.rows, rates)


def _targets(claim: Claim) -> _Variances:
    features = claim["features"]
    targets = features if claim["targets"] is None else claim["targets"]
    p, guess = (weights(claim[name], name, len(features))[None] for name in ("p", "interior"))
    return _FeatureVariances(
        np.ones(1),
        np.ones(p.shape, bool),
        p,
        features,
        lambda iv, rows: iv(targets[rows]),
        len(targets),
        np.abs(targets).max(axis=0),
        guess,
    )


def state_optimal(claim: Claim) -> Statement:
    """Word the claim of an optimal design."""
    words = (
        "The least that the targets' largest variance can be, for one sample with unit noise, "
        f"lies in {interval(claim['lower'], claim['upper'])}, and p attains the upper end."
    )
    return Statement(words, _targets(claim).assumptions)


def check_optimal(claim: Claim) -> str:
    """Check it."""
    (lower, upper), contrasts = bracket(claim, "upper"), _targets(claim)
    names = claim["target_names"]
    dual = weights(claim["weights"], "weights", len(names))
    contrasts.check()
    prove(
        lambda iv, rows: (contrasts.variances(iv, rows), upper),
        len(names),
        lambda row: f'Under p, the variance of target "{names[row]}" is above upper.',
        cost=claim["features"].shape[1],
    )
    prove(lambda iv, _: (lower, contrasts.least_total(*support(iv, dual))), 1, _SHORT)
    return _PROVED


class _Rivals:
    """The policies of a problem that can be told from the baseline."""

    def __init__(self, claim: Claim) -> None:
        problem = claim["problem"]
        self.rewards, self.contexts = problem["rewards"], problem["context_probabilities"]
        self.policies, self.names = problem["policies"], problem["policy_names"]
        self.at, features = np.arange(len(self.contexts)), problem.get("features")
        baseline = numbers(claim["baseline"], "baseline", len(self.at), signed=False)
        self.baseline, p = baseline.astype(int), weights(claim["p"], "p", *self.rewards.shape)
        setting = self.contexts, problem["playable"] > 0, p
        self.contrasts: _Variances = _CellVariances(*setting, self.policies, self.baseline)
        self.cost = len(self.at)
        if features is not None:
            self.cost *= features.shape[2]
            self.contrasts = _FeatureVariances(
                *setting,
                features,
                lambda iv, rows: self._excess(iv, features, rows),
                len(self.names),
                np.abs(features).max(axis=(0, 1)),
                p,
            )
        self.assumptions = (
            *["the rewards are linear in the features"] * (features is not None),
            *self.contrasts.assumptions,
        )

    def gaps(self, iv: Arithmetic, rows: Ints) -> Interval:
        return -self._excess(iv, self.rewards[..., None], rows)[:, 0]

    def above_upper(self, row: int) -> str:
        return f'Under p, policy "{self.names[row]}" scores above upper.'

    def _excess(self, iv: Arithmetic, table: np.ndarray, rows: Ints) -> Interval:
        """Average over contexts what some policies play, less what the baseline plays."""
        apart = iv(table[self.at, self.policies[rows]]) - iv(table[self.at, self.baseline])
        return (apart * iv(self.contexts)[:, None]).sum(1) / iv(self.contexts).sum()


def state_complexity(claim: Claim) -> Statement:
    """Word the claim about rho."""
    words = (
        f"The PAC complexity rho at epsilon {exactly(claim['epsilon'])} lies in "
        f"{interval(claim['lower'], claim['upper'])}, and p attains the upper end."
    )
    best = f"the baseline is the best policy, which is checked to {_TIE:g} of the largest reward"
    return Statement(words, (best, *_Rivals(claim).assumptions))


def check_complexity(claim: Claim) -> str:
    """Check ``rho = min_p max_j V_j(p) / max(gap_j, epsilon)^2``."""
    (lower, upper), rivals = bracket(claim, "upper"), _Rivals(claim)
    epsilon, count = numbers(claim["epsilon"], "epsilon", signed=False), len(rivals.names)
    dual, tie = weights(claim["weights"], "weights", count), _TIE * np.abs(rivals.rewards).max()
    require((rivals.policies == rivals.baseline).all(axis=1).any(), "The baseline is not a policy.")
    prove(
        lambda iv, rows: (-tie, rivals.gaps(iv, rows)),
        count,
        lambda row: f'Policy "{rivals.names[row]}" is better than the baseline.',
        cost=rivals.cost,
    )

    def squares(iv: Arithmetic, rows: Ints) -> Interval:
        return iv.maximum(rivals.gaps(iv, rows), epsilon).square()

    def least(iv: Arithmetic, _: Ints) -> tuple[float, Interval]:
        used, shares = support(iv, dual)
        return lower, rivals.contrasts.least_total(used, shares / squares(iv, used))

    def samples(iv: Arithmetic, _: Ints) -> tuple[float, Interval]:
        enough = lower * -(iv(claim["delta"]) * 12 / 5).log()
        return claim["samples"] * (1 - _TIE), enough.clip(0.0, UP)

    prove(samples, 1, "samples is above lower times log(1 / (2.4 delta)).")
    rivals.contrasts.check()
    prove(
        lambda iv, rows: (rivals.contrasts.variances(iv, rows) / squares(iv, rows), upper),
        count,
        rivals.above_upper,
        cost=rivals.cost,
    )
    prove(least, 1, _SHORT)
    return _PROVED


def state_round(claim: Claim) -> Statement:
    """Word the claim of one round's design."""
    words = (
        f"With {claim['samples']:,} samples at delta {exactly(claim['delta'])}, the least that the "
        f"best rival's optimistic lead can be lies in {interval(claim['lower'], claim['upper'])}, "
        "and p attains the upper end."
    )
    return Statement(words, _Rivals(claim).assumptions)


def check_round(claim: Claim) -> str:
    """Check ``min_p max_j sqrt(V_j(p) log(1 / delta) / samples) - gap_j``, over ``V_j > 0``."""
    (lower, upper), rivals = bracket(claim, "upper"), _Rivals(claim)
    count, (many, few) = len(rivals.names), divmod(claim["samples"], 2**32)
    dual, gammas = (weights(claim[name], name, count) for name in ("weights", "gammas"))
    require(0 < claim["delta"] < 1 <= claim["samples"], "delta or samples is out of range.")

    def rate(iv: Arithmetic) -> Interval:
        return -iv(claim["delta"]).log() / (iv(many) * 2.0**32 + iv(few))

    def leads(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        variances = rivals.contrasts.variances(iv, rows)
        lead = (rate(iv) * variances).sqrt() - rivals.gaps(iv, rows)
        return iv.where(variances.high == 0, upper, lead), upper

    def least(iv: Arithmetic, _: Ints) -> tuple[Interval, Interval]:
        """A design that scores below lower has ``rate V_j < (gap_j + lower)^2`` for each rival."""
        used = np.flatnonzero((dual > 0) & (gammas > 0))
        mass, heights = iv(dual[used]) * gammas[used], (rivals.gaps(iv, used) + lower).clip(0.0, UP)
        return (mass * heights.square()).sum(), rate(iv) * rivals.contrasts.least_total(used, mass)

    rivals.contrasts.check()
    prove(leads, count, rivals.above_upper, cost=rivals.cost)
    prove(least, 1, _SHORT, strict=True)
    return _PROVED
