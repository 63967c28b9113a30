"""``minimax_risk``: every method in turn, and the best end of each side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import ModelClass
from decopt.classes.mdp.model_class import MDPClass
from decopt.core.arrays import Seed
from decopt.core.deadline import Deadline
from decopt.core.display import at_least, at_most
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_terms
from decopt.core.inputs import as_choice, as_count, as_number, as_rng, as_tolerance
from decopt.numerics.jit import NotReady, limited
from decopt.risk.blind import blind_end
from decopt.risk.method import Method, Question
from decopt.risk.methods import METHODS
from decopt.risk.region import StatedRegion
from decopt.risk.results import RiskBracket, result_type
from decopt.risk.setting import MAX_ROUNDS, checked, with_noise

#: Above this ratio of its ends, a bracket says what might narrow it.
_WIDE = 1.25


def minimax_risk(
    models: ModelClass,
    rounds: int,
    *,
    loss: Any = "regret",
    cohort: int = 1,
    allowed: Allowed | None = None,
    delta: float | None = None,
    time_limit: float = 10.0,
    rng: Seed = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    tolerance: float | None = None,
    ratio: float = 1.01,
    method: str | Sequence[str] | None = None,
    progress: bool | None = None,
) -> RiskBracket:
    """Bracket ``min over designs, max over models`` of the expected loss of an experiment.

    The lower end is proved for every design. The upper end is that of one design, which
    ``result.agent()`` builds. Both hold whenever the search stops, so a faster machine may give a
    narrower bracket.

    Parameters
    ----------
    models, rounds
        A class of any kind, and the number of outcomes that are seen.
    loss, epsilon
        ``"regret"`` sums the gaps of all rounds. The others judge one final choice: ``"simple"`` is
        its gap, ``"error"`` is 1 if that gap exceeds ``epsilon`` (by default 0), and a
        (models, choices) table gives losses of your own. No choice costs the model's largest loss.
    cohort
        This many rounds in a row share one decision, and their outcomes are seen together.
    allowed
        ``allowed(pulls, totals)`` marks the decisions that the next cohort may get. It takes the
        rounds played and the outcomes summed, each of shape (..., decisions). If it allows none,
        the run stops, and later rounds cost nothing.
    delta, rng
        With a ``delta``, the upper end may rest on simulation, and then holds with probability
        ``1 - delta``.
    time_limit
        About how many seconds to spend.
    sigma
        For a class with no noise of its own, the standard deviation of Gaussian noise. For an
        infinite class it is 1 by default.
    tolerance, ratio
        Stop once ``upper - lower <= tolerance`` or, with no tolerance, ``upper <= ratio * lower``.
    method
        One or more of the methods to try, by default all. The manual lists them.
    progress
        Whether to show a progress bar. By default it shows in a terminal or a notebook.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass.bernoulli([[0.7, 0.5], [0.5, 0.7]])
    >>> result = minimax_risk(needles, 6, loss="error", cohort=2)
    >>> round(result.lower, 2), round(result.upper, 2)
    (0.3, 0.3)
    """
    return bracket(
        models,
        rounds,
        None,
        loss=loss,
        cohort=cohort,
        allowed=allowed,
        delta=delta,
        time_limit=time_limit,
        rng=rng,
        epsilon=epsilon,
        sigma=sigma,
        tolerance=tolerance,
        ratio=ratio,
        method=method,
        progress=progress,
    )


def minimax_regret(models: ModelClass, rounds: int, **options: Any) -> RiskBracket:
    """Bracket the least expected regret that a design can promise on every model of a class.

    This is :func:`minimax_risk` with ``loss="regret"``, and takes its other options.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> result = minimax_regret(FiniteClass.bernoulli([[0.7, 0.5], [0.5, 0.7]]), 20)
    >>> round(result.lower, 1), round(result.upper, 1)
    (1.1, 1.1)
    """
    if "loss" in options:
        raise InputError("minimax_regret takes no loss. Call minimax_risk.")
    return minimax_risk(models, rounds, **options)


def ask(
    models: ModelClass,
    rounds: int,
    prior: Any = None,
    *,
    loss: Any = "regret",
    cohort: int = 1,
    allowed: Allowed | None = None,
    delta: float | None = None,
    time_limit: float = 10.0,
    rng: Seed = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    tolerance: float | None = None,
    ratio: float = 1.01,
) -> Question:
    """Check the options that every call on an experiment takes, and start its clock."""
    deadline = Deadline(as_number(time_limit, "time_limit", strict=True))
    if delta is not None:
        delta = as_number(delta, "delta", high=1.0, strict=True)
    width = as_tolerance(tolerance) or 0.0
    ratio = 1.0 if width else as_number(ratio, "ratio", low=1.0)
    if is_cut := isinstance(models, MDPClass) and models.policies is None:
        models = _own_policies(models, allowed)
    known, sigma = with_noise(declared(models), sigma)
    rounds = as_count(rounds, "rounds", high=MAX_ROUNDS)
    terms = as_terms(loss, epsilon, cohort, allowed, known.model_names, known.decision_names)
    return Question(
        known,
        rounds,
        terms,
        prior,
        sigma,
        deadline,
        ratio,
        width,
        delta,
        as_rng(rng),
        is_cut=is_cut,
    )


def bracket(
    models: ModelClass,
    rounds: int,
    prior: Any,
    *,
    method: str | Sequence[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> RiskBracket:
    """Answer a question as a user puts it."""
    question = ask(models, rounds, prior, **options)
    if question.models.is_finite:
        checked(question.models, rounds, "minimax_risk", "hellinger")
    return search(question, plan_of(method, question.delta), progress)


def plan_of(method: str | Sequence[str] | None, delta: float | None) -> list[Method]:
    """Check the option ``method``, and list those methods in their order."""
    given = [*METHODS] if method is None else [method] if isinstance(method, str) else method
    chosen = [as_choice(name, "method", [*METHODS]) for name in given]
    if method is not None and "simulation" in chosen and delta is None:
        raise InputError('method has "simulation", which needs delta. Give one, such as 0.01.')
    return [METHODS[name] for name in METHODS if name in chosen]


def _own_policies(models: Any, allowed: Any) -> MDPClass:
    """Keep each member's best policy, which leaves every gap as it is."""
    if allowed is not None:
        raise InputError("allowed needs a list of the decisions. Give MDPClass policies=.")
    policies = np.unique([mdp.optimal_policy for mdp in models.mdps], axis=0)
    return MDPClass(models.mdps, policies=policies, model_names=models.model_names)


def search(question: Question, plan: list[Method], progress: bool | None = None) -> RiskBracket:
    """Give each method its share of the time that is left, until the bracket closes."""
    from tqdm.auto import tqdm

    question.offer(blind_end(question))
    deadline, hidden = question.deadline, None if progress is None else not progress
    layout, turns = "{desc} {percentage:3.0f}%|{bar}| {elapsed}", [*plan]
    with tqdm(total=deadline.left + 1e-9, disable=hidden, leave=False, bar_format=layout) as bar:
        for at, method in enumerate(turns):
            is_late = deadline.passed and (method.side != "lower" or question.low.value > 0)
            if question.closed or (is_late and not method.is_formula) or method.declines(question):
                continue
            share = deadline.share(method.time(question, turns[at + 1 :]))
            try:
                with limited(share):
                    ends = method.run(question, share)
                    while not question.closed:
                        bar.n, low, high = bar.total - deadline.left, question.low, question.high
                        shown = f"{at_least(low.value, 3)} to {at_most(high.value, 3)}"
                        bar.set_description_str(f"{shown}; trying {method.name}", refresh=False)
                        bar.update(0)
                        if (end := next(ends, None)) is None:
                            break
                        question.offer(end)
            except NotReady:  # Its kernels are still compiling, so it gets a second turn.
                turns += [method] * (at < len(plan))
    if question.low.witness is None:
        question.offer(question.proved("staged", None))
    low, high, cold = question.low, question.high, deadline.cold or len(turns) > len(plan)
    return result_type(question.terms, question.prior is not None)(
        value=high.value,
        lower=low.value,
        upper=high.value,
        converged=question.is_narrow,
        cold=cold,
        notes=() if cold or high.value <= _WIDE * low.value else _advice(question, plan),
        rounds=question.rounds,
        terms=question.terms,
        models=question.models,
        region=None if question.models.is_finite else StatedRegion.of(question.models),
        lower_bound=low.witness,
        guarantee=high.witness,
    )


def _advice(question: Question, plan: list[Method]) -> tuple[str, ...]:
    """Say what would narrow a wide bracket."""
    notes = [note for method in plan if (note := method.advice(question))]
    if question.delta is None:
        notes.append("With delta=0.01 the upper end may be simulated, which is often tighter.")
    elif question.deadline.left < 1:
        notes.append("A longer time_limit may narrow the bracket.")
    return tuple(notes)
