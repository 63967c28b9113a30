"""The upper ends that are formulas: blind play, elimination, an index, and a fixed split.

Losses and distances are enclosed in intervals. The formulas only add and multiply their ends, so
``_ROUNDING`` covers the rest. ``claim["outline"]`` describes an infinite class, and any noise.
"""

import math
from collections.abc import Callable
from functools import wraps
from itertools import islice, pairwise
from typing import Any

import numpy as np

from decopt.checking.classes import losses_of, terms_of
from decopt.checking.proving import FLOATS, Claim, Rejection, numbers, precisions, require, weights
from decopt.checking.tables import Table
from decopt.core.arrays import Floats, Ints
from decopt.core.experiment import no_skipping

_ROUNDING = 1 + 1e-10
_Check = Callable[[Claim, Table, Claim], None]


def _retried(check: _Check) -> _Check:
    """Try again in finer arithmetic, as the rounding of computed means can exceed a tiny risk."""

    @wraps(check)
    def retried(claim: Claim, table: Table, agent: Claim) -> None:
        try:
            check(claim, table, agent)
        except Rejection:
            check(claim | {"arithmetic": [*islice(precisions(), 2)][1]}, table, agent)

    return retried


@_retried
def check_blind(claim: Claim, table: Table, agent: Claim) -> None:
    """Check a fixed distribution of decisions, or of final choices."""
    terms, losses = terms_of(claim), _losses(claim, table, agent)
    if "region" in claim and claim["outline"].corners is not None and terms.loss.kind != "error":
        losses = claim["outline"].corners
    p = weights(agent["final" if terms.loss.is_final else "p"], "p", losses.shape[1])
    risks = losses[:, p > 0] @ p[p > 0] / p.sum()
    if terms.loss.is_final:
        return _conclude(claim, risks)
    if terms.allowed not in (None, no_skipping):
        risks = losses.max(axis=1)
    return _conclude(
        claim, claim["rounds"] * risks + (_detours(claim, losses) if p[1:].any() else 0)
    )


@_retried
def check_index(claim: Claim, table: Table, agent: Claim) -> None:
    """Check ``T sigma^2 / (2 bonus)``, and for each other arm the bonus and its overshoot."""
    gaps, scale, rounds = (
        _gaps_under_known_rules(claim, table, agent),
        _scale(claim),
        claim["rounds"],
    )
    arms, cohort = _places(agent["arms"], "arms", gaps.shape[1]), terms_of(claim).cohort
    bonus, others = float(numbers(agent["bonus"], "bonus", signed=False)), len(arms) - 1
    regret, dip = rounds * _miss(gaps, arms), scale**2 / (2 * bonus + 1e-300)
    overshoot = scale * math.sqrt(2 * cohort * math.log(rounds / cohort + 2))
    bonus += min(overshoot, cohort * claim["outline"].span)
    if others:
        regret += others * (bonus + cohort * gaps[:, arms].max()) + rounds * dip
    detours = _detours(claim, gaps).max()
    if (regret + detours) * _ROUNDING > claim["upper"] and len({*arms}) == gaps.shape[1]:
        regret = min(regret, _by_dips(claim, table, gaps, bonus, dip))
    _conclude(claim, np.full(len(gaps), regret + detours))


def _by_dips(claim: Claim, table: Table, most: Floats, bonus: float, dip: float) -> float:
    """Bound the index's regret for each range of gaps, and each fall of the best one's index."""
    terms, levels = terms_of(claim), [*np.square(np.arange(128) / 20), math.inf]
    if "region" not in claim:
        iv = claim.get("arithmetic", FLOATS)
        least = np.asarray(losses_of(iv, terms.loss, table, np.arange(table.models)).low, float)
    elif most.shape[1] == 2 and most.max() < math.inf:
        most = most.max() * 1.01 ** -np.arange(1601.0)[:, None]
        least = np.vstack([most[1:], [0.0]])
    else:
        return math.inf
    risks = np.zeros(len(most))
    for low, high in pairwise(levels):
        margins = least - dip * high
        plays = np.divide(bonus, margins, out=np.full(most.shape, np.inf), where=margins > 1e-200)
        risks += (math.exp(-low) - math.exp(-high)) * _filled(
            most, plays + terms.cohort, claim["rounds"]
        )
    return float(risks.max())


@_retried
def check_elimination(claim: Claim, table: Table, agent: Claim) -> None:
    """Check the plays that each decision can get, given what the agent does under each leader."""
    gaps, rounds = _gaps_under_known_rules(claim, table, agent), claim["rounds"]
    threshold = float(numbers(agent["threshold"], "threshold", signed=False))
    cohort, following = terms_of(claim).cohort, np.zeros(table.models)
    rates, testing = np.full(gaps.shape, np.inf), np.full(gaps.shape[1], np.inf)
    for leader, answer, plain, hidden, tests in claim["leaders"]():
        halves = _half_hellinger(table, leader)
        following += gaps[:, answer] * (1 / np.maximum(halves[:, answer], 1 / rounds) + cohort - 1)
        require(threshold or not len(hidden), "An agent that follows the likeliest makes no tests.")
        np.minimum.at(testing, tests, halves[hidden, tests] / 4)
        rates[plain, answer] = np.minimum(rates[plain, answer], -np.log1p(-halves[plain, answer]))
        rates[leader] = np.minimum(rates[leader], testing)
        rates[leader, answer] = 0.0
    if threshold:
        plays = np.floor(1.5 * threshold / np.maximum(rates, 1e-100)) + cohort
        following = _filled(gaps, np.where(rates < np.inf, plays, 0.0), rounds)
        following += 2 * (table.models - 1) * math.exp(-threshold) * rounds * gaps.max(axis=1)
    _conclude(claim, following + _detours(claim, gaps))


@_retried
def check_split(claim: Claim, table: Table, agent: Claim) -> None:
    """Check the loss of the choice after a fixed split, and for regret the cost of that split."""
    terms, losses = terms_of(claim), _losses(claim, table, agent)
    size = table.decisions if "region" not in claim else losses.shape[1]
    counts = numbers(agent["counts"], "counts", size, signed=False)
    require(0 < counts.sum() <= claim["rounds"], "counts do not fit in the rounds.")
    require(not (counts % terms.cohort).any(), "counts are not whole cohorts.")
    skips = terms.allowed is no_skipping and not counts[: np.count_nonzero(counts)].all()
    require(terms.allowed in (None, no_skipping) and not skips, "counts break the rules.")
    if agent.get("weights") is not None:
        risks = _by_weights(claim, agent, counts)
    elif agent.get("answers") is not None:
        require("region" not in claim, "Likelihoods cover only a finite class.")
        answers = _places(agent["answers"], "answers", losses.shape[1])
        exponents = [np.log1p(-_half_hellinger(table, at)) @ counts for at in range(table.models)]
        chances = np.exp(exponents)
        if claim["outline"].is_normal:  # Rounding may decide between likelihoods that nearly agree.
            tails = np.vectorize(math.erfc)(np.sqrt(np.negative(exponents))) / 2
            chances = np.where(np.less(exponents, -5e-7), tails, 1.0)
        risks = _filled(losses[:, answers], chances, 1.0)
    else:
        require(terms.loss.table is None, "Mean rewards say nothing of a table of losses.")
        arms, outline = np.flatnonzero(counts), claim["outline"]
        deviation = _scale(claim) * math.sqrt(2 / counts[arms].min())
        miss = _miss(outline.gaps, arms)
        risks = _best_estimate(claim, miss, deviation, len(arms) - 1, outline.is_light)
    if not terms.loss.is_final:
        risks = (
            losses[:, counts > 0] @ counts[counts > 0] + (claim["rounds"] - counts.sum()) * risks
        )
        risks += terms.cohort * losses[:, (counts == 0) & (terms.allowed is no_skipping)].sum(
            axis=1
        )
    _conclude(claim, np.broadcast_to(risks, len(losses)))


def _by_weights(claim: Claim, agent: Claim, counts: Floats) -> Any:
    """Bound the loss of the best linear score."""
    require("region" in claim and claim["outline"].readings, "The class shows no readings.")
    kind, shown, paid, radius, sigma = claim["outline"].readings
    require(bool(agent["symbols"]) == (sigma is None), "The agent misreads the outcomes.")
    answers = _places(agent["answers"], "answers", len(counts))
    shape = shown.shape if kind == "cells" else (len(counts), *shown.shape[:2])
    given = numbers(agent["weights"], "weights", *shape)
    offsets = numbers(agent["offsets"], "offsets", len(given))
    if kind == "cells":
        flat, loss = shown.reshape(len(shown), -1), terms_of(claim).loss
        is_nearest = np.allclose(given * counts[:, None], shown, rtol=1e-13, atol=0)
        is_nearest &= np.allclose(offsets, -np.square(flat).sum(axis=1) / 2, rtol=1e-13, atol=0)
        require(is_nearest and counts.all(), "The scores are not those of the nearest cell.")
        losses, risk = 1.0 * (paid > loss.epsilon) if loss.kind == "error" else paid, 0.0
        for center, own, reach in zip(flat, losses, radius, strict=True):
            needed = np.linalg.norm(flat - center, axis=1) / 2 - reach
            scores = needed * math.sqrt(counts.min()) / (sigma or 0.5**0.5) - flat.shape[1] ** 0.5
            order = np.argsort(-own[answers])
            chances = np.exp(-np.square(np.maximum.accumulate(-scores[order]).clip(-30, 0)) / 2)
            risk = max(risk, -chances @ np.diff(own[answers][order], append=0.0))
        return risk
    require(np.array_equal(answers, range(len(counts))), "The scores are not the decisions'.")
    require(not offsets.any(), "The scores have offsets.")
    errors = np.einsum("cak,a,akd->cd", given, counts, shown) - (paid - paid[0])
    bias = variance = 0.0
    for own, error in zip(given, errors, strict=True):
        off, apart = errors - error, given - own
        bias = max(bias, (np.linalg.norm(off, axis=1) if kind == "ball" else off).max())
        spans = (
            np.ptp(apart, axis=2) ** 2 / 4 if sigma is None else sigma**2 * (apart**2).sum(axis=2)
        )
        variance = max(variance, (spans @ counts).max())
    if radius == math.inf:  # The scores must be unbiased, to within rounding.
        require(bias <= 2e-9 * np.abs(paid - paid[0]).max(), "The scores are biased.")
    bias = 0.0 if radius == math.inf else bias * radius
    return _best_estimate(claim, bias, math.sqrt(variance), len(counts) - 1, True)


def _best_estimate(claim: Claim, bias: float, deviation: float, rivals: int, light: bool) -> float:
    loss, is_normal = terms_of(claim).loss, claim["outline"].is_normal
    if loss.kind != "error":
        one_by_one = rivals * (0.1699713 if is_normal else math.exp(-0.5))
        together = math.sqrt(2 * math.log(1 + rivals))
        return bias + deviation * (min(one_by_one, together) if light else math.sqrt(rivals))
    if loss.epsilon <= bias:
        return 1.0
    square = min((loss.epsilon - bias) / (deviation + 1e-300), 1e100) ** 2
    if is_normal:
        return rivals * math.erfc(math.sqrt(square / 2)) / 2
    return rivals * math.exp(-square / 2) if light else rivals / (1 + square)


def _losses(claim: Claim, table: Table, agent: Claim) -> Floats:
    """Return rows of losses, of which one lies above each model's."""
    terms = terms_of(claim)
    require(agent.get("cohort", 1) == terms.cohort, "The agent has other cohorts.")
    if "region" not in claim:
        iv = claim.get("arithmetic", FLOATS)
        return np.asarray(losses_of(iv, terms.loss, table, np.arange(table.models)).high, float)
    gaps: Floats = claim["outline"].gaps
    return (gaps > terms.loss.epsilon).astype(float) if terms.loss.kind == "error" else gaps


def _gaps_under_known_rules(claim: Claim, table: Table, agent: Claim) -> Floats:
    terms = terms_of(claim)
    is_known = not terms.loss.is_final and terms.allowed in (None, no_skipping)
    require(is_known, "The agent is for other terms.")
    return _losses(claim, table, agent)


def _scale(claim: Claim) -> float:
    require(claim["outline"].scale is not None, "The rewards' tails are not known.")
    return float(claim["outline"].scale)


def _half_hellinger(table: Table, member: int) -> Floats:
    """Bound half of each member's squared distance from one, from below."""
    everyone = table.members(FLOATS, np.arange(table.models)[:, None])
    one, decisions = table.members(FLOATS, member), np.arange(table.decisions)
    distances = table.divergence("hellinger", everyone, one, decisions).low
    return np.asarray(np.clip(distances / 2, 0.0, 1 - 1e-12))


def _places(given: Any, name: str, size: int) -> Ints:
    places = np.asarray(given)
    is_valid = places.ndim == 1 and len(places) and np.isin(places, range(size)).all()
    require(is_valid, f"{name} is not a list of positions.")
    return places.astype(np.int64)


def _miss(gaps: Floats, arms: Ints) -> float:
    """Return the most that the best of some decisions can lose."""
    return 0.0 if len({*arms}) == gaps.shape[1] else float(gaps[:, arms].min(axis=1).max())


def _detours(claim: Claim, gaps: Floats) -> Floats:
    terms = terms_of(claim)
    opened = gaps.shape[1] - 1 if terms.allowed is no_skipping else 0
    return np.asarray(terms.cohort * gaps[:, :opened].sum(axis=1))


def _filled(losses: Floats, room: Floats, total: float) -> Floats:
    """Spend a total on each row's largest losses first, each up to its room."""
    order = np.argsort(-losses, axis=1)
    used = np.minimum(np.take_along_axis(room, order, axis=1).cumsum(axis=1), total)
    steps = -np.diff(np.take_along_axis(losses, order, axis=1), axis=1, append=0.0)
    return np.asarray((used * steps).sum(axis=1))


def _conclude(claim: Claim, risks: Floats) -> None:
    risk = risks.max()
    if claim.get("bayes"):
        prior = weights(claim["prior"], "prior", len(risks))
        risk = prior @ risks / prior.sum()
    require(risk * _ROUNDING <= claim["upper"] + 1e-300, "The agent's risk is above upper.")
