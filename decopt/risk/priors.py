"""``bayes_risk``: under weights on a list of members, or under a prior that can be sampled."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline, now
from decopt.core.errors import InputError
from decopt.core.inputs import as_prior
from decopt.online.simulation.runs import simulate
from decopt.risk.method import Question
from decopt.risk.minimax import ask, bracket, plan_of, search
from decopt.risk.region import StatedRegion
from decopt.risk.results import RiskBracket
from decopt.risk.setting import finite_outcomes, sample_of, with_noise
from decopt.risk.simulation.measuring import Means

#: The fewest and the most members that are drawn, and about the seconds of one for each ending.
_FEWEST, _MOST, _SECONDS_AN_ENDING = 1000, 200_000, 6e-10


def bayes_risk(models: ModelClass, rounds: int, prior: Any, **options: Any) -> RiskBracket:
    """Bracket ``min over designs`` of the expected loss, on average over a prior.

    Parameters
    ----------
    models, rounds, **options
        As in :func:`minimax_risk`.
    prior
        For a finite class, a weight for each member, in any unit. For a ``ParametricClass``, a
        function that takes a generator and draws one theta. Both ends then rest on those draws, and
        hold together with probability ``1 - delta``, by default 0.99.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> coins = FiniteClass.bernoulli([[0.8, 0.2], [0.2, 0.8]])
    >>> round(bayes_risk(coins, 1, [1, 1], loss="error").value, 6)
    0.2
    """
    if (known := declared(models)).is_finite:
        if callable(prior):
            raise InputError(
                "prior is a function, but the class is finite. Give a weight a member."
            )
        return bracket(
            models, rounds, as_prior(prior, "prior", "model", known.model_names), **options
        )
    if not (isinstance(known, ParametricClass) and callable(prior)):
        raise InputError(
            f"prior is a {type(prior).__name__} on a {known.label}. Give weights on a finite "
            "class, or a ParametricClass with a function that draws theta from a generator."
        )
    method, progress = options.pop("method", None), options.pop("progress", None)
    if options.get("delta") is None:
        options["delta"] = 0.01
    return _sampled(ask(known, rounds, **options), known, prior, method, progress)


def _sampled(
    question: Question, box: ParametricClass, prior: Any, method: Any, progress: bool | None
) -> RiskBracket:
    """Solve for a sample of the prior, and allow for the sampling at each end.

    The best design for the prior does no better on the sample than the sample's own, and its risks
    on the draws are independent. So Hoeffding's inequality gives the lower end. The sample's design
    is then tried on fresh draws.
    """
    assert question.delta is not None
    delta, deadline, terms = question.delta / 2, question.deadline, question.terms
    largest = 1.0 if terms.loss.kind == "error" else box.largest_gap()
    largest *= 1 if terms.loss.is_final else question.rounds

    def draw(count: int, until: Deadline) -> FiniteClass:
        points = [box.point_of(prior(question.rng))]
        while len(points) < count and not (len(points) >= _FEWEST and until.passed):
            points.append(box.point_of(prior(question.rng)))
        return box.table_of(np.array(points))

    count = int(np.clip(deadline.left * 0.4 / _cost(question, box), _FEWEST, _MOST))
    table = draw(count, deadline.share(0.08))
    sample = with_noise(table, (question.sigma or 1.0) if box.noise is None else None)[0]
    count = len(sample.model_names)
    on_sample = replace(
        question, models=sample, prior=np.full(count, 1 / count), deadline=deadline.share(0.6)
    )
    found = search(on_sample, plan_of(method, delta), progress)
    draws = _fresh_risks(question, found, box, prior, draw)
    lower, upper = 0.0, largest
    if 0 < largest < math.inf:
        lower = largest * _least_mean(found.lower / largest, math.log(1 / delta) / count)
        means = Means(np.array([largest]), delta)
        means.add(np.minimum(draws, largest)[None])
        upper = means.upper().item()
    upper = max(upper, lower)
    return replace(
        found,
        value=upper,
        lower=lower,
        upper=upper,
        converged=upper <= question.ratio * lower + question.tolerance,
        searched=True,
        notes=(
            f"The design is the best for {count:,} draws, and was tried on {len(draws):,} more.",
        ),
        guarantee=replace(found.guarantee, upper=upper, delta=question.delta),
        draws=count,
        region=StatedRegion.of(box),
    )


def _cost(question: Question, box: ParametricClass) -> float:
    """Guess the seconds that one more member costs, from the tallies in which a run can end."""
    chances, cohort = finite_outcomes(sample_of(box)), question.terms.cohort
    if chances is None:
        return math.inf
    decisions, outcomes = chances.shape[1:]
    logs = math.lgamma(question.rounds + decisions * outcomes) - math.lgamma(question.rounds + 1)
    logs -= math.lgamma(decisions * outcomes) + (decisions - 1) * math.log(cohort)
    choices = decisions if question.terms.loss.is_final else 1
    return 1e-5 + _SECONDS_AN_ENDING * choices * math.exp(min(logs, 100))


def _fresh_risks(
    question: Question,
    found: RiskBracket,
    box: ParametricClass,
    prior: Any,
    draw: Callable[[int, Deadline], FiniteClass],
) -> Floats:
    """Return the design's risk on fresh draws where that can be computed, or else runs' losses."""
    deadline, terms, risks = question.deadline, question.terms, list[Floats]()
    size, seconds = 256 if found.guarantee.risks else 4, 0.0
    while not risks or (deadline.left > 2 * seconds and sum(map(len, risks)) < _MOST):
        start = now()
        if found.guarantee.risks is not None:
            risks.append(found.guarantee.risks(draw(size, deadline)))
        else:
            runs = simulate(
                box,
                {"design": lambda models, *, rng, **_: found.agent(rng=rng)},
                question.rounds,
                size,
                truth=lambda rng: box.at(prior(rng)),
                sigma=question.sigma or 1.0,
                cohort=terms.cohort,
                allowed=terms.allowed,
                loss=terms.loss,
                rng=question.rng,
                progress=False,
            )
            risks.append(runs.losses[0])
        size, seconds = min(2 * size, 2**14), now() - start
    return np.concatenate(risks)


def _least_mean(seen: float, allowance: float) -> float:
    """Return the least mean in [0, 1] whose KL from an average of ``seen`` is in the allowance."""
    from scipy.special import rel_entr

    low, high = 0.0, min(seen, 1.0)
    for _ in range(60):
        middle = (low + high) / 2
        is_far = rel_entr(seen, middle) + rel_entr(max(1 - seen, 0.0), 1 - middle) > allowance
        low, high = (middle, high) if is_far else (low, middle)
    return low
