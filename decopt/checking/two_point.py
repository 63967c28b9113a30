"""Le Cam's bound from two members, over the decisions that the claim's class has."""

import numpy as np

from decopt.checking.change_of_measure import positions, searched_table
from decopt.checking.classes import losses_of, terms_of
from decopt.checking.proving import FLOATS, Claim, require, weights


def check(claim: Claim) -> str:
    """Check that no decision suits both members, and that none tells them apart fast enough."""
    table, loss, rounds = searched_table(claim), terms_of(claim).loss, claim["rounds"]
    if claim["lower"] <= 0:
        return "No risk is below 0, so the claim needs no certificate."
    require(claim["certificate"] is not None, "The claim has no certificate.")
    pair = positions(claim["certificate"]["members"], "members", table.models)
    require(pair.shape == (2,) and pair[0] != pair[1], "members is not a pair.")
    weight = FLOATS(weights(claim["prior"], "prior", table.models)).normalised()[pair].min()
    conflict = losses_of(FLOATS, loss, table, pair).sum(0).min()
    one, other = (table.members(FLOATS, member) for member in pair)
    distance = table.divergence("hellinger", one, other, np.arange(table.decisions)).high.max()
    overlap = FLOATS(float(not loss.is_final))
    if distance < 2:
        ends = np.unique(np.geomspace(1, rounds, 512).round())
        seen, counts = ([rounds], [1]) if loss.is_final else (ends - 1, np.diff(ends, prepend=0))
        logs = (FLOATS(distance) / -2).log1p() * FLOATS(seen) * 2
        overlap = (logs.exp() / (1 + (-logs.expm1()).clip(0.0, 1.0).sqrt()) * FLOATS(counts)).sum()
    require(claim["lower"] <= (weight * conflict * overlap).low, "The pair falls short of lower.")
    return "Every decision is poor for one of two members, which are hard to tell apart."
