"""The offset DEC of the models ``r + X shift``, for every shift in R^d, under squared error.

With b best, the most that a model gets is ``r(b) - p.r + |x_b - X'p|^2 in V(p)^-1 / (4 gamma)``.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from decopt.checking.classes import dec_words
from decopt.checking.continuous import above_upper, check_prior, setting
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, numbers, prove, weights
from decopt.checking.tables import support
from decopt.checking.variances import Information
from decopt.core.arrays import Floats, Ints
from decopt.core.display import interval


class Feedback:
    """A class's features, and the rows o of which a decision observes ``o.theta``."""

    def __init__(self, saved: Claim) -> None:
        self.features: Floats = (
            np.eye(len(saved["graph"])) if "graph" in saved else saved["features"]
        )
        #: The distinct rows, and how often each decision reads each. ``None`` is its own row.
        self.probes, self.reads = self.features, saved.get("graph")
        if "observations" in saved:
            none = np.zeros((0, self.features.shape[1]))
            matrices = [matrix.get("rows", none) for matrix in saved["observations"]]
            self.probes, rows = np.unique(np.concatenate(matrices), axis=0, return_inverse=True)
            readers = np.repeat(np.arange(len(matrices)), [*map(len, matrices)])
            self.reads = np.zeros((len(matrices), len(self.probes)))
            np.add.at(self.reads, (readers, rows.ravel()), 1.0)

    def rates(self, p: Interval) -> Interval:
        """Return how often each probe is read under p."""
        return p if self.reads is None else p @ self.reads

    def squared_errors(self, errors: Callable[[Ints], Interval], decisions: Ints) -> Interval:
        """Sum over what each decision reads. ``errors(probes)`` is (models, those probes)."""
        if self.reads is None:
            return errors(decisions).square()
        read = np.flatnonzero(self.reads[decisions].any(axis=0))
        squares = errors(read).square()
        return squares @ squares.iv(self.reads[decisions][:, read].T)


def _information(claim: Claim, feedback: Feedback) -> Information:
    p = weights(claim["p"], "p", len(feedback.features))
    return Information(feedback.probes, lambda iv: feedback.rates(iv(p).normalised()))


def state(claim: Claim) -> Statement:
    """Word the claim."""
    of = " of the feedback graph" if "graph" in claim["class"] else " of the linear class"
    assumptions = _information(claim, Feedback(claim["class"])).assumptions
    if "graph" not in claim["class"]:
        assumptions += (
            "the reference is a member, so that the models are it plus features @ shift",
        )
    return Statement(dec_words(claim, of, interval(claim["lower"], claim["upper"])), assumptions)


def check(claim: Claim) -> str:
    """Check the claim."""
    feedback, names = Feedback(claim["class"]), claim["class"]["decision_names"]
    gamma, p, prior = setting(claim, names, "squared")
    features, information = feedback.features, _information(claim, feedback)
    center = numbers(claim["reference"]["outside"], "reference", len(names))
    size, top = features.shape[1], p.argmax()

    def offsets(iv: Arithmetic, rows: Ints) -> Interval:
        """Measure from the likeliest decision, which changes no gap and keeps the digits."""
        return iv(features[rows]) - iv(features[top])

    @cache
    def averages(iv: Arithmetic) -> tuple[Interval, Interval]:
        played, shares = support(iv, p)
        return shares @ offsets(iv, played), shares @ (iv(center[played]) - center[top])

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        variances = information.variances(offsets(iv, rows) - averages(iv)[0])
        gaps = iv(center[rows]) - center[top] - averages(iv)[1]
        return gaps + variances / 4 / gamma, claim["upper"]

    information.check(offsets, len(names), np.abs(features).max(axis=0))
    prove(sides, len(names), above_upper(names), cost=size)

    basis = numbers(claim["basis"], "basis", size, np.shape(claim["basis"])[1])
    shifts = numbers(claim["shifts"], "shifts", len(prior), basis.shape[1])

    def means(iv: Arithmetic, used: Ints) -> Interval:
        moves = iv(shifts[used]) @ (offsets(iv, np.arange(len(names))) @ iv(basis)).T
        return moves + (iv(center) - iv(center[top]))

    def divergences(iv: Arithmetic, used: Ints, decisions: Ints) -> Interval:
        return feedback.squared_errors(
            lambda read: iv(shifts[used]) @ (iv(feedback.probes[read]) @ basis).T, decisions
        )

    check_prior(claim, names, means, divergences)
    return "The prior on shifts of the reference proves the lower end, and p the upper."
