"""The offset DEC of the models ``X theta`` with ``|theta| <= radius``, under squared error.

Decision a reads ``o.theta`` for each of its rows o, where the reference shows c. As
``x^2 >= 2 e x - e^2`` for any residual e, a model in which b is best gets at most
``sum w e (e + 2 c) + radius |x_b - X'p - 2 sum w e o|``, where w is gamma times p at o's decision.
"""

import numpy as np

from decopt.checking.classes import dec_words
from decopt.checking.continuous import above_upper, check_prior, setting
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, numbers, prove
from decopt.checking.tables import support
from decopt.core.arrays import Floats, Ints
from decopt.core.display import exactly, interval


def state(claim: Claim) -> Statement:
    """Word the claim."""
    of = f" of the linear class of radius {exactly(claim['class']['radius'])}"
    words = dec_words(claim, of, interval(claim["lower"], claim["upper"]))
    read = "observations" in claim["class"]
    return Statement(words, ("the reference shows the saved readings",) * read)


def check(claim: Claim) -> str:
    """Check the claim."""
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
    matrices = [matrix.get("rows", features[:0]) for matrix in saved["observations"]]
    readers = np.repeat(np.arange(len(matrices)), [*map(len, matrices)])
    return (
        np.concatenate(matrices),
        readers,
        numbers(claim.get("readings", ()), "readings", len(readers)),
    )
