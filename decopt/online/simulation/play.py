"""One run of one agent, under an experiment's cohorts, delays and rules."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import AtOneContext, Environment, ModelClass, WithContexts
from decopt.classes.mdp.tabular import Episodes
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, Loss, permitted
from decopt.core.names import listing, named
from decopt.online.agents.base import Agent, Stopped
from decopt.online.agents.tally import TallyAgent, barred_error
from decopt.online.seen import Seen
from decopt.online.simulation.compiled import compiled_run


class RunTerms(NamedTuple):
    """The checked arguments of ``simulate`` that say how a run goes. One MDP is no class."""

    models: ModelClass | None
    rounds: int
    cohort: int
    delay: int
    allowed: Allowed | None
    loss: Loss


class Played(NamedTuple):
    """The gap of each round until the run ended, each decision's rounds, and the choice marked."""

    gaps: Floats
    pulls: Floats
    choice: Floats


def sees_context(agent: Any) -> bool:
    """Tell whether an agent, which need inherit nothing, takes a context."""
    return bool(getattr(agent, "contextual", False))


def play(
    agent: Any, worlds: list[Environment], terms: RunTerms, fixed: bool, rng: "np.random.Generator"
) -> Played:
    """Play a run. Its truth is ``fixed`` if all the worlds are one."""
    names = terms.models.decision_names if terms.models else ()
    choices = terms.loss.choices or names
    ours = tuple(getattr(agent, "decision_names", names))
    listed = bool(ours) and not (sees_context(agent) and isinstance(worlds[0], WithContexts))
    if not (listed and names) and (terms.allowed is not None or terms.loss.is_final):
        raise InputError(
            f"A {type(agent).__name__} does not pick among the class's listed decisions, which "
            "allowed and a final loss are about. Leave those out."
        )
    plain = fixed and terms.cohort == 1 and not terms.delay and terms.allowed is None
    final: int | None
    if (
        plain
        and not terms.loss.choices
        and (run := compiled_run(agent, worlds[0], len(worlds), rng))
    ):
        gaps, decisions, final = run
    else:
        gaps, decisions = map(np.array, _rounds(agent, worlds, terms, rng))
        final = _final(agent, terms.loss, ours) if listed and names else None
    if not (listed and names):
        return Played(gaps, np.full(len(names), np.nan), np.full(len(choices) + 1, np.nan))
    pulls = np.bincount(decisions.astype(int), minlength=len(names)).astype(float)
    return Played(
        gaps, pulls, np.eye(1, len(choices) + 1, len(choices) if final is None else final)[0]
    )


def _final(agent: Any, loss: Loss, decisions: tuple[str, ...]) -> int | None:
    """Return the position of an agent's final choice."""
    if isinstance(agent, TallyAgent) and agent.has_choice_rule:
        return agent.choice(agent.pulls, agent.totals, loss.choices)
    if not hasattr(agent, "recommend"):
        if loss.is_final:
            raise InputError(f'A {type(agent).__name__} has no recommend(). Give loss="regret".')
        return None
    name, choices = agent.recommend(), loss.choices or decisions
    if name is not None and (at := named(name, choices)) is None:
        raise InputError(
            f"A {type(agent).__name__} recommends {name!r}, and the choices are "
            f"{listing(choices)}. Use a TallyAgent, whose recommend may name any of those."
        )
    return None if name is None else at


def _rounds(
    agent: Any, worlds: list[Environment], terms: RunTerms, rng: "np.random.Generator"
) -> tuple[list[float], list[int]]:
    """Return the gap and the decision of each round that was played."""
    models, _, cohort, delay, allowed, _ = terms
    if cohort == 1 and isinstance(agent, TallyAgent):
        cohort = agent.cohort
    is_ours, is_mdp = isinstance(agent, Agent), isinstance(worlds[0], Episodes)
    contextual = sees_context(agent) and isinstance(worlds[0], WithContexts)
    seen = agent.seen_so_far if is_ours else Seen()
    gaps: list[float] = []
    decisions: list[int] = []
    #: Each cohort that is out: the round at which it is due, and its choices and outcomes.
    out: deque[tuple[int, list[Any]]] = deque()

    def deliver() -> None:
        for choice, outcome in out.popleft()[1]:
            agent.update(choice, outcome)
            if allowed is not None and models is not None and not is_ours:
                seen.add(models, choice.decision, outcome)

    while (start := len(gaps)) < len(worlds):
        members: list[Any] = worlds[start : start + cohort]
        context = [members[0].contexts.draw_context(rng)] if contextual else []
        if isinstance(members[0], AtOneContext) and sees_context(agent):
            context, members = [members[0].context], members[:1] * len(members)
        try:
            if allowed is None or models is None:
                choice = agent.act(*context)
            elif (marks := permitted(allowed, *seen.counts(len(models.decision_names)))).any():
                choice = agent.act(*context, available=marks)
                if not marks[choice.decision]:
                    name = models.decision_names[choice.decision]
                    raise barred_error(name, *seen.counts(len(marks)))
            else:
                raise Stopped
        except Stopped:
            if not out:
                break
            deliver()
            continue
        rounds: list[Any] = []
        for world in members:
            if rounds and is_ours:
                choice = agent.repeat(choice)
            if contextual:
                outcome, gap = world.play_action(context[0], choice.decision, rng)
            else:
                outcome, gap = world.play(choice.decision, choice.policy if is_mdp else None, rng)
            rounds.append((choice, outcome))
            gaps.append(gap)
            decisions.append(choice.decision)
        out.append((len(gaps) + delay, rounds))
        while out and out[0][0] <= len(gaps):
            deliver()
    while out:
        deliver()
    return gaps, decisions
