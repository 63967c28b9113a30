"""``minimax_regret``: every method in turn, and the best end of each side."""

from collections.abc import Sequence
from typing import Any

from decopt.classes.base import ModelClass
from decopt.core.arrays import Seed
from decopt.core.deadline import Deadline
from decopt.core.display import at_least, at_most
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_number, as_rng, as_tolerance
from decopt.risk.blind import blind_guarantee
from decopt.risk.method import Method, Question
from decopt.risk.methods import METHODS
from decopt.risk.results import MinimaxRegret
from decopt.risk.setting import checked

#: Above this ratio of its ends, a bracket says what might narrow it.
_WIDE = 2.0


def minimax_regret(
    models: ModelClass,
    rounds: int,
    *,
    delta: float | None = None,
    time_limit: float = 10.0,
    rng: Seed = None,
    tolerance: float | None = None,
    ratio: float = 1.01,
    method: str | Sequence[str] | None = None,
    progress: bool | None = None,
) -> MinimaxRegret:
    """Bracket the least expected regret that an algorithm can promise on every model of a class.

    The lower end is proved for every algorithm, and the upper end is that of an agent, which the
    result builds. The bracket is valid whenever the search stops, so its ends may vary with the
    machine's speed.

    Parameters
    ----------
    models
        A class of finitely many members, with a noise.
    rounds
        T.
    delta
        If given, the upper end may rest on simulation, and then holds with probability
        ``1 - delta``. With more than four models that is usually much tighter.
    time_limit
        About how many seconds to spend. Compiling, on a machine's first call, is not counted.
    rng
        A seed or a generator for the simulation.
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
    >>> result = minimax_regret(needles, 20)
    >>> round(result.lower, 1), round(result.upper, 1)
    (1.1, 1.1)
    >>> result.agent(rng=0).act().round
    1
    """
    if delta is not None:
        delta = as_number(delta, "delta", high=1.0, strict=True)
    time_limit = as_number(time_limit, "time_limit", strict=True)
    width = as_tolerance(tolerance) or 0.0
    ratio = 1.0 if width else as_number(ratio, "ratio", low=1.0)
    chosen = _as_methods(method, delta)
    table, rounds = checked(models, rounds, "minimax_regret", "hellinger")
    question = Question(
        models, table, rounds, Deadline(time_limit), ratio, width, delta, as_rng(rng)
    )
    rivals = question.rivals
    question.offer(question.proved("staged", None))
    question.offer(blind_guarantee(rivals.blind_regret(), rivals.blind.p).end)
    plan = [METHODS[name] for name in METHODS if name in chosen]
    _search(question, [method for method in plan if not method.refusal(question)], progress)
    return _result(question)


def _search(question: Question, plan: list[Method], progress: bool | None) -> None:
    """Give each method its share of the time that is left, until the bracket closes."""
    from tqdm.auto import tqdm

    deadline, hidden = question.deadline, None if progress is None else not progress
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=deadline.left + 1e-9, disable=hidden, leave=False, bar_format=layout) as bar:
        for at, method in enumerate(plan):
            if question.closed or (deadline.passed and question.low.value > 0):
                return
            share = method.share / sum(later.share for later in plan[at:])
            ends = method.run(question, deadline.share(share))
            while not question.closed:
                bar.n = bar.total - deadline.left
                shown = f"{at_least(question.low.value, 3)} to {at_most(question.high.value, 3)}"
                bar.set_description_str(f"{shown}; trying {method.name}")
                if (end := next(ends, None)) is None:
                    break
                question.offer(end)


def _as_methods(methods: Any, delta: float | None) -> list[str]:
    if methods is None:
        return [*METHODS]
    given = methods if isinstance(methods, (list, tuple, set)) else [methods]
    chosen = [as_choice(method, "method", [*METHODS]) for method in given]
    if "simulation" in chosen and delta is None:
        raise InputError('method has "simulation", which needs delta. Give one, such as 0.01.')
    return chosen


def _result(question: Question) -> MinimaxRegret:
    low, high = question.low, question.high
    notes = [*low.witness.notes] * (not question.rivals.conflict)
    if high.value > _WIDE * low.value > 0 and question.delta is None:
        notes.append("With delta=0.01 the upper end may be simulated, which is often tighter.")
    elif high.value > _WIDE * low.value > 0 and high.delta is None:
        notes.append("Simulation gave no better upper end; a longer time_limit may.")
    return MinimaxRegret(
        value=high.value,
        lower=low.value,
        upper=high.value,
        converged=question.closed,
        searched=high.witness.method not in ("blind", "controller"),
        notes=tuple(notes),
        rounds=question.rounds,
        models=question.models,
        lower_bound=low.witness,
        guarantee=high.witness,
    )
