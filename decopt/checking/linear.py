"""The offset DEC of a linear class under squared error, with no radius and with one.

With none, the models are ``r + X shift`` for every shift in R^d.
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
from decopt.core.display import exactly


class _Probes:
    """A class's features, and the rows o of which a decision observes ``o.theta``."""

    def __init__(self, saved: Claim) -> None:
        self.features: Floats = (
            np.eye(len(saved["graph"])) if "graph" in saved else saved["features"]
        )
        #: The distinct rows, and how often each decision reads each. ``None`` is its own row.
        self.probes, self.reads = self.features, saved.get("graph")
        if "observations" in saved:
            observed, readers = _observed(saved)
            self.probes, rows = np.unique(observed, axis=0, return_inverse=True)
            self.reads = np.zeros((len(saved["observations"]), len(self.probes)))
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


def _information(claim: Claim, feedback: _Probes) -> Information:
    p = weights(claim["p"], "p", len(feedback.features))
    return Information(feedback.probes, lambda iv: feedback.rates(iv(p).normalised()))


def state(claim: Claim) -> Statement:
    """Word the claim."""
    of = " of the feedback graph" if "graph" in claim["class"] else " of the linear class"
    assumptions = _information(claim, _Probes(claim["class"])).assumptions
    if "graph" not in claim["class"]:
        assumptions += (
            "the reference is a member, so that the models are it plus features @ shift",
        )
    return Statement(dec_words(claim, of), assumptions)


def check(claim: Claim) -> str:
    """Check the claim."""
    feedback, names = _Probes(claim["class"]), claim["class"]["decision_names"]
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


def state_ball(claim: Claim) -> Statement:
    """Word the claim of a class with a radius."""
    of = f" of the linear class of radius {exactly(claim['class']['radius'])}"
    words = dec_words(claim, of)
    read = "observations" in claim["class"]
    return Statement(words, ("the reference shows the saved readings",) * read)


def check_ball(claim: Claim) -> str:
    """Check the DEC of the models ``X theta`` with ``|theta| <= radius``.

    Decision a reads ``o.theta`` for each of its rows o, where the reference shows c. As
    ``x^2 >= 2 e x - e^2`` for any residual e, a model in which b is best gets at most ``sum w e
    (e + 2 c) + radius |x_b - X'p - 2 sum w e o|``, where w is gamma times p at o's decision.
    """
    saved, names = claim["class"], claim["class"]["decision_names"]
    gamma, p, prior = setting(claim, names, "squared")
    features, radius = saved["features"], numbers(saved["radius"], "radius", signed=False)
    probes, readers, readings = _rows(claim)
    read = np.flatnonzero(p[readers])
    residuals = np.zeros(0)
    if gamma and len(read):
        residuals = numbers(claim.get("residuals", ()), "residuals", len(names), len(read))

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        played, shares = support(iv, p)
        leads, charges = iv(features[rows]) - shares @ iv(features[played]), iv(np.zeros(len(rows)))
        if residuals.size:
            prices = iv(residuals[rows]) * (iv(p).normalised()[readers[read]] * gamma)
            leads = leads - 2 * (prices @ iv(probes[read]))
            charges = (prices * (iv(residuals[rows]) + 2 * iv(readings[read]))).sum()
        return charges + leads.square().sum().sqrt() * radius, claim["upper"]

    prove(sides, len(names), above_upper(names), cost=(len(read) + 1) * features.shape[1])

    members = numbers(claim["members"], "members", len(prior), features.shape[1])
    prove(
        lambda iv, rows: (iv(members[rows]).square().sum(), iv(radius).square()),
        len(members),
        lambda row: f"Member {row} of the witness lies outside the ball.",
    )

    def means(iv: Arithmetic, used: Ints) -> Interval:
        return iv(members[used]) @ iv(features.T)

    def divergences(iv: Arithmetic, used: Ints, decisions: Ints) -> Interval:
        own = np.flatnonzero(np.isin(readers, decisions))
        if not len(own):
            return iv(np.zeros((len(used), len(decisions))))
        squares = (iv(members[used]) @ iv(probes[own].T) - iv(readings[own])).square()
        return squares @ iv(1.0 * (readers[own, None] == decisions))

    check_prior(claim, names, means, divergences)
    return "The prior on points of the ball proves the lower end, and p's residuals the upper."


def _rows(claim: Claim) -> tuple[Floats, Ints, Floats]:
    """Return every row that is read, its decision, and what the reference shows there."""
    saved, features = claim["class"], claim["class"]["features"]
    if "observations" not in saved:
        means = numbers(claim["reference"]["outside"], "reference", len(features))
        return features, np.arange(len(features)), means
    rows, readers = _observed(saved)
    return rows, readers, numbers(claim.get("readings", ()), "readings", len(readers))


def _observed(saved: Claim) -> tuple[Floats, Ints]:
    """Return the rows of all the observations, and the decision that reads each."""
    matrices = [matrix.get("rows", saved["features"][:0]) for matrix in saved["observations"]]
    return np.concatenate(matrices), np.repeat(np.arange(len(matrices)), [*map(len, matrices)])
