"""``audit``: exactly where that is possible, and else by simulation."""

from dataclasses import replace
from functools import partial
from typing import Any

from decopt.classes.base import ModelClass
from decopt.classes.forms import is_table
from decopt.core.arrays import Seed
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed
from decopt.core.inputs import as_number
from decopt.online.agents.tally import TallyAgent
from decopt.online.simulation.runs import check_agent, check_player, is_agent
from decopt.risk.audit.exact import NotExact, exact_findings
from decopt.risk.audit.findings import box_of, names_of, truth_of
from decopt.risk.audit.results import Audit
from decopt.risk.audit.simulated import simulated_findings
from decopt.risk.minimax import ask, minimax_risk
from decopt.risk.region import StatedRegion


def audit(
    agent: Any,
    models: ModelClass,
    rounds: int,
    *,
    loss: Any = "regret",
    cohort: int = 1,
    allowed: Allowed | None = None,
    delta: float | None = 0.01,
    time_limit: float = 10.0,
    rng: Seed = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    tolerance: float | None = None,
    ratio: float = 1.01,
) -> Audit:
    """Bracket ``max over models`` of one design's expected loss, and name the worst model.

    A ``TallyAgent`` is audited exactly if the outcomes are listed, and then over a whole box. Any
    other agent is simulated, as is one with over a million states or too many for the time.

    Parameters
    ----------
    agent
        An agent, which is left as it is, or a factory as in ``simulate``. An exact audit calls a
        factory once, so any randomness belongs in the probabilities that ``play`` returns.
    models, rounds, loss, allowed, epsilon, sigma, time_limit, tolerance, ratio
        As in :func:`minimax_risk`.
    cohort
        Likewise. A ``TallyAgent`` keeps its own unless a larger one is given.
    delta, rng
        Simulated ends hold together with probability ``1 - delta``. With ``None``, an audit that
        cannot be exact is refused.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> from decopt.online.designs import equal_split
    >>> models = FiniteClass.bernoulli([[0.7, 0.5], [0.4, 0.7]])
    >>> result = audit(equal_split, models, 10)
    >>> result.risks.round(6), result.hard_model
    (array([1. , 1.5]), '1')
    """
    given: dict[str, Any] = {"allowed": allowed, "sigma": sigma, "time_limit": time_limit}
    effort: dict[str, Any] = {"delta": delta, "rng": rng, "tolerance": tolerance, "ratio": ratio}
    check_player(agent, "agent")
    question = ask(models, rounds, loss=loss, epsilon=epsilon, cohort=cohort, **given, **effort)
    known, terms, notes = question.models, question.terms, []
    if known.needs_context:
        raise InputError("models is contextual. Give models.given(context), the class at one.")
    seed = int(question.rng.integers(2**63))
    built = agent if is_agent(agent) else agent(known, rounds=question.rounds, rng=seed)
    check_agent(built, known)
    if isinstance(built, TallyAgent) and terms.cohort < built.cohort:
        if terms.cohort > 1:
            raise InputError(f"cohort is {cohort}, below the design's {built.cohort}. Omit it.")
        question.terms = terms = replace(terms, cohort=built.cohort)
    found, reason = None, "it is no TallyAgent"
    if isinstance(built, TallyAgent):
        try:
            found = exact_findings(built, question)
        except NotExact as why:
            reason, notes = str(why), [f"The design was simulated, as {why}."]
    if found is None:
        if question.delta is None:
            raise InputError(f"The design must be simulated, as {reason}. Give delta.")
        least = as_number(time_limit, "time_limit") / 5
        deadline = Deadline(max(question.deadline.left, least))
        found = simulated_findings(agent, built, question, deadline)
    exact, members = found.states > 0, found.members
    given |= {"loss": terms.loss, "cohort": terms.cohort, "rng": seed}
    delta = None if exact else question.delta
    return Audit(
        value=found.upper,
        lower=found.lower,
        upper=found.upper,
        converged=found.upper <= question.ratio * found.lower + question.tolerance + 1e-180,
        notes=tuple(notes),
        rounds=question.rounds,
        models=known,
        terms=terms,
        sigma=question.sigma,
        members=known if is_table(known) else members.table,
        region=None if known.is_finite else replace(StatedRegion.of(known), bounds=box_of(known)),
        witness=found.witness,
        depth=found.depth,
        cold=found.cold,
        exact=exact,
        states=found.states,
        runs=found.runs,
        delta=delta,
        covered=found.covered,
        hard_model=truth_of(known, members, found.hardest),
        hardest=found.hardest,
        estimate=float(found.risks[found.hardest]),
        member_names=names_of(known, members),
        parameters=members.parameters,
        risks=found.risks,
        risk_errors=found.errors,
        decisions=known.decision_names,
        pulls=found.pulls,
        choice_names=terms.loss.choices or known.decision_names,
        choices=found.choices,
        best=partial(minimax_risk, models, rounds, delta=delta, **given),
    )
