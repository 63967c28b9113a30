"""Agents by runs, on paired seeds."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import AtOneContext, Environment, ModelClass, Sampled
from decopt.classes.mdp.tabular import Episodes, TabularMDP, check_mdp
from decopt.core.arrays import Floats, Seed
from decopt.core.display import Rows, counted
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_allowed, as_loss
from decopt.core.inputs import (
    MAX_MAGNITUDE,
    as_choice,
    as_count,
    as_jobs,
    as_number,
    as_rng,
    check_size,
)
from decopt.core.names import Names, as_names, is_labelled, listing, position, positions
from decopt.core.references import is_member
from decopt.core.results import Record
from decopt.online.agents.estimating import Refutable
from decopt.online.setting import action_names_of, as_rows, decision_names_of
from decopt.online.simulation.play import RunTerms, play, sees_context

#: The most points in the regret curves, agents x rounds, and in the totals, agents x runs.
MAX_POINTS = 10**8
_RUNS_A_WAVE = 16


@dataclass(frozen=True)
class Nature:
    """The arguments of ``simulate`` that say what the agents play against."""

    models: ModelClass | TabularMDP
    truth: Any
    truths: Any
    against: str
    sigma: float
    contexts: Any = None

    def _at_contexts(self, rounds: int, rng: "np.random.Generator") -> list[Environment]:
        if isinstance(self.models, TabularMDP) or not declared(self.models).needs_context:
            raise InputError("contexts is for a contextual ParametricClass. Leave it out.")
        if self.truths is not None:
            raise InputError("truths and contexts were both given. Give one truth.")
        models, draw = self.models, self.contexts
        truth = models.true_member(self.truth(rng) if callable(self.truth) else self.truth, rng)
        if not callable(draw):
            if not (rows := as_rows(draw, "contexts")):
                raise InputError("contexts is empty; give those to draw from, or a function.")
            draw = lambda rng: rows[rng.integers(len(rows))]  # noqa: E731
        places = [models.at_context(draw(rng)) for _ in range(rounds)]
        return [
            AtOneContext(at.context, at.models.environment(truth, self.sigma, rng)) for at in places
        ]

    def worlds(self, rounds: int, rng: "np.random.Generator") -> list[Environment]:
        """Set up each round of one run."""
        if self.contexts is not None:
            return self._at_contexts(rounds, rng)
        if self.truths is None:
            return [
                self._world(self.truth(rng) if callable(self.truth) else self.truth, rng)
            ] * rounds
        truths: Any = self.truths(rng) if callable(self.truths) else self.truths
        if isinstance(truths, (str, Mapping)) or not bool(np.iterable(truths)):
            raise InputError(f"truths is {truths!r:.60}; give a list with one truth a round.")
        is_frame = is_labelled(truths) and truths.ndim == 2
        truths = truths.to_dict("records") if is_frame else list(truths)
        if len(truths) != rounds:
            raise InputError(
                f"truths has {len(truths):,} entries; give one for each of {rounds:,} rounds."
            )
        if (names := self._members()) and all(map(_is_label, truths)):
            truths = positions(truths, names, "truths").tolist()
        built: dict[Any, Environment] = {}
        keys = [(type(truth), truth) if is_member(truth) else id(truth) for truth in truths]
        for key, truth in zip(keys, truths, strict=True):
            if key not in built:
                built[key] = self._world(truth, rng)
        return [built[key] for key in keys]

    def member(self, rng: "np.random.Generator") -> int:
        """Return the position of the truth that :meth:`worlds` draws from the same generator."""
        truth = self.truth(rng) if callable(self.truth) else self.truth
        if not (truth is None or _is_label(truth)):
            raise InputError("loss is a table with a row for each member; give a member as truth.")
        return int(declared(self.models).true_member(truth, rng))

    def comparator_regret(self, worlds: list[Environment]) -> Floats | float:
        """Return the summed gaps, after each round, of what the agents are measured against."""
        if self.truths is None or self.against == "each":
            return 0.0
        least, totals = np.empty(len(worlds)), np.zeros(1)
        for at, world in enumerate(worlds):
            if not isinstance(world, Sampled):
                raise InputError('The best fixed policy is not known here. Give against="each".')
            totals = totals + world.gaps
            least[at] = totals.min()
        return least

    def _world(self, truth: Any, rng: "np.random.Generator") -> Environment:
        if isinstance(models := self.models, TabularMDP):
            return Episodes(check_mdp(models if truth is None else truth, "truth", models))
        if _is_label(truth) and (names := self._members()):
            truth = position(truth, names, "truth")
        return declared(models).environment(truth, self.sigma, rng)

    def _members(self) -> Names | None:
        return None if isinstance(self.models, TabularMDP) else declared(self.models).member_names


class _Run(NamedTuple):
    """One run's figures, with a row for each agent."""

    regret: Floats
    losses: Floats
    pulls: Floats
    choices: Floats


def _is_label(truth: Any) -> bool:
    """Tell a member's name or position from a model that is spelled out."""
    return isinstance(truth, (str, Number, date, np.datetime64))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Record):
    """The regret of each agent: the summed gaps, under the truth, of the decisions it played.

    Attributes
    ----------
    agents
        The agents' names.
    regret, standard_error : (agents, rounds)
        The mean over runs of the regret after each round, and that mean's standard error, which
        is NaN for a single run.
    totals : (agents, runs)
        Each run's final regret. A column shares its truth and its seeds, so the differences of
        two rows are a paired comparison.
    risks, risk_errors : (agents,)
        The mean loss of a run, which ``loss`` names, and its standard error.
    losses : (agents, runs)
        Each run's loss.
    pulls : (agents, decisions)
        The mean number of rounds of each of ``decisions``.
    choices : (agents, choices + 1)
        The share of runs that ended with each of ``choice_names``, and last with no choice. Like
        ``pulls``, it is NaN for an agent that picks actions where the decisions are policies.
    rounds, runs
        The length of a run, and the number of them.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> from decopt.online import UCB
    >>> simulate(FiniteClass.bernoulli([[1, 0]]), {"UCB": UCB}, 2, runs=3).totals
    array([[1., 1., 1.]])
    """

    agents: Names
    rounds: int
    runs: int
    regret: Floats
    standard_error: Floats
    totals: Floats
    loss: str
    risks: Floats
    risk_errors: Floats
    losses: Floats
    decisions: Names
    pulls: Floats
    choice_names: Names
    choices: Floats

    def to_frame(self) -> Any:
        """List the curves as a frame, with the columns agent, round, regret and standard_error."""
        import pandas as pd

        return pd.DataFrame(
            {
                "agent": np.repeat(np.array(self.agents, dtype=object), self.rounds),
                "round": np.tile(np.arange(1, self.rounds + 1), len(self.agents)),
                "regret": self.regret.ravel(),
                "standard_error": self.standard_error.ravel(),
            }
        )

    def _title(self) -> str:
        length = f"{counted(self.rounds, 'round')}, over {counted(self.runs, 'run')}"
        return f"{self.loss.capitalize()} after {length}"

    def _rows(self) -> Rows:
        ends = zip(self.agents, self.risks, self.risk_errors, strict=True)
        return [
            (name, f"{mean:.4g}" + ("" if math.isnan(error) else f" (standard error {error:.2g})"))
            for name, mean, error in ends
        ]


def simulate(
    models: ModelClass | TabularMDP,
    agents: Mapping[str, Any],
    rounds: int,
    runs: int = 100,
    *,
    truth: Any = None,
    truths: Any = None,
    against: str = "fixed",
    contexts: Any = None,
    sigma: float = 1.0,
    cohort: int = 1,
    delay: int = 0,
    allowed: Allowed | None = None,
    loss: Any = "regret",
    epsilon: float | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    rng: Seed = None,
) -> Simulation:
    """Play each agent for ``runs`` runs of ``rounds`` rounds, and measure its regret.

    Within a run, all agents meet the same truth and the same random numbers. An agent's figures
    depend on ``rng`` alone, not on ``n_jobs`` or on which other agents take part.

    Parameters
    ----------
    models
        The class that outcomes come from, or one ``TabularMDP``.
    agents
        By name, either an agent, which is copied and reseeded for each run, or a factory that is
        called as ``factory(models, rounds=rounds, rng=rng)``. Each agent class is such a factory.
    rounds, runs
        The length of a run, and how many are played.
    truth
        ``None`` draws a member uniformly for each run. A member's name or position, or a model
        spelled out as a reference is, fixes it. A function is called with each run's generator.
    truths
        In place of ``truth``, one truth for each round, or a function of each run's generator
        that returns them.
    against
        What regret is measured against under ``truths``: ``"fixed"``, the one decision that was
        best over the rounds so far, or ``"each"``, each round's own best.
    contexts
        For a contextual ``ParametricClass``, a function that draws one context from a generator,
        or a list or a frame whose rows are drawn uniformly. Regret is against each context's best.
    sigma
        The Gaussian noise on outcomes of a continuous class. A finite class has its own noise.
    cohort
        So many rounds in a row share one decision and context, and their outcomes come together. A
        ``TallyAgent`` keeps its own cohort unless this is given.
    delay
        Outcomes come after so many further rounds. An agent with nothing to play waits for them.
    allowed
        A rule as in :class:`E2D`, which every agent is held to through ``available``. A run ends
        when nothing is allowed or the agent stops, and later rounds cost nothing.
    loss, epsilon
        As in ``minimax_risk``. The final choice is the agent's ``recommend()`` once all outcomes
        have come, and making none costs the truth's largest loss.
    n_jobs
        joblib's count of workers. Under ``joblib.parallel_config(backend="dask")`` the runs go to
        the current Dask cluster.
    progress
        Whether to show a progress bar. By default it shows on a terminal.
    rng
        A seed or a generator.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> from decopt.online import E2D, UCB
    >>> models = FiniteClass.bernoulli([[0.9, 0.1], [0.1, 0.9]])
    >>> simulate(models, {"E2D": E2D, "UCB": UCB}, 50, runs=4, rng=0).regret.shape
    (2, 50)
    """
    from tqdm.auto import tqdm

    names = _names_of(agents)
    rounds, runs = as_count(rounds, "rounds"), as_count(runs, "runs")
    check_size((len(names), rounds), "The regret curves", MAX_POINTS)
    check_size((len(names), runs), "The table of totals", MAX_POINTS)
    sigma = as_number(sigma, "sigma", high=MAX_MAGNITUDE)
    if truth is not None and truths is not None:
        raise InputError("truth and truths were both given. Give one of them.")
    against = as_choice(against, "against", ("fixed", "each"))
    nature = Nature(models, truth, truths, against, sigma, contexts)
    entropy = as_rng(rng).integers(2**63, size=2).tolist()
    known = None if isinstance(models, TabularMDP) else declared(models)
    decisions, members = (known.decision_names, known.model_names) if known else ((), ())
    terms = RunTerms(
        known,
        rounds,
        as_count(cohort, "cohort"),
        as_count(delay, "delay", low=0),
        as_allowed(allowed),
        as_loss(loss, epsilon, members, decisions),
    )
    if terms.loss.is_final and truths is not None:
        raise InputError("A final choice is judged by one model. Give truth in place of truths.")
    curves = _in_parallel(
        partial(_run, nature, terms, list(agents.values()), entropy), runs, as_jobs(n_jobs)
    )
    hidden = None if progress is None else not progress
    mean, squares = np.zeros((2, len(names), rounds))
    totals, losses = np.empty((2, len(names), runs))
    pulls: Any = 0.0
    choices: Any = 0.0
    # Welford's sums, in the order of the runs, so that memory and rounding ignore the workers.
    for run, found in enumerate(tqdm(curves, total=runs, unit="run", disable=hidden, leave=False)):
        regret, pulls, choices = found.regret, pulls + found.pulls, choices + found.choices
        surprise = regret - mean
        mean += surprise / (run + 1)
        squares += surprise * (regret - mean)
        totals[:, run], losses[:, run] = regret[:, -1], found.losses
    error = np.sqrt(squares / (runs * (runs - 1) or math.nan))
    return Simulation(
        agents=names,
        rounds=rounds,
        runs=runs,
        regret=mean,
        standard_error=error,
        totals=totals,
        loss=terms.loss.words,
        risks=losses.mean(axis=1),
        risk_errors=losses.std(axis=1) / math.sqrt(runs - 1 or math.nan),
        losses=losses,
        decisions=decisions,
        pulls=pulls / runs,
        choice_names=terms.loss.choices or decisions,
        choices=choices / runs,
    )


def _in_parallel(run_of: Callable[[int], _Run], runs: int, n_jobs: int | None) -> Iterator[_Run]:
    """Yield the runs in order. They go out in waves, as not every back end can stream results."""
    from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects

    if (workers := effective_n_jobs(n_jobs)) == 1:
        yield from map(run_of, range(runs))
        return
    task, wave = delayed(wrap_non_picklable_objects(run_of)), _RUNS_A_WAVE * workers
    with Parallel(n_jobs=n_jobs) as parallel:
        for start in range(0, runs, wave):
            yield from parallel(task(run) for run in range(start, min(start + wave, runs)))


def _names_of(agents: Any) -> Names:
    if not isinstance(agents, Mapping) or not agents:
        found = "empty" if isinstance(agents, Mapping) else f"a {type(agents).__name__}"
        raise InputError(f'agents is {found}; give a dict by name, such as {{"E2D": E2D}}.')
    for name, agent in agents.items():
        check_player(agent, f"agents[{name!r}]")
    return as_names(agents, len(agents), "agents")


def check_player(player: Any, argument: str) -> None:
    """Refuse what is neither an agent nor a factory."""
    try:
        if not is_agent(player):
            inspect.signature(player).bind(None, rounds=1, rng=None)
    except (TypeError, ValueError):
        raise InputError(
            f"{argument} is {player!r:.80}; give an agent, or a factory such as E2D that can be "
            "called as factory(models, rounds=rounds, rng=rng)."
        ) from None


def is_agent(player: Any) -> bool:
    """Tell an agent from a factory."""
    return not isinstance(player, type) and hasattr(player, "act") and hasattr(player, "update")


def check_agent(agent: Any, models: ModelClass | TabularMDP) -> None:
    """Refuse an agent that was built for other decisions."""
    if not is_agent(agent):
        raise InputError(f"A factory returned {agent!r}; return an agent, with act and update.")
    if not (ours := getattr(agent, "decision_names", ())):
        return
    if isinstance(models, TabularMDP):
        raise InputError("models is one MDP; give agents that choose policies, such as TabularE2D.")
    theirs = (action_names_of if sees_context(agent) else decision_names_of)(declared(models))
    if len(ours) != len(theirs):
        raise InputError(
            f"A {type(agent).__name__} was built for {len(ours)} other decisions than the class's "
            f"{len(theirs)}. Build it on the same class."
        )
    if tuple(ours) != tuple(theirs) and set(ours) == set(theirs):
        raise InputError(
            f"A {type(agent).__name__} has the decisions {listing(ours)}, and the class has them "
            f"in the order {listing(theirs)}. Build it on the same class."
        )


def _run(nature: Nature, terms: RunTerms, players: list[Any], entropy: list[int], run: int) -> _Run:
    """Play one run of every agent."""
    truth_seed, noise_seed, agent_seed = np.random.SeedSequence([*entropy, run]).spawn(3)
    rounds, models, loss = terms.rounds, nature.models, terms.loss
    worlds, losses = nature.worlds(rounds, as_rng(truth_seed)), None
    if loss.table is not None:
        losses = loss.table[nature.member(as_rng(truth_seed))]
    elif loss.is_final:
        if not isinstance(worlds[0], Sampled):
            raise InputError('No listed decision is best in every round here. Give loss="regret".')
        losses = loss.of(np.array(worlds[0].gaps))
    comparator = np.broadcast_to(nature.comparator_regret(worlds), rounds)
    rows, fixed = [], nature.truths is None and nature.contexts is None
    for player in players:
        if is_agent(player):
            agent = copy.deepcopy(player, {id(models): models})
            agent.rng = as_rng(agent_seed)
        else:
            agent = player(models, rounds=rounds, rng=as_rng(agent_seed))
        check_agent(agent, models)
        if isinstance(agent, Refutable):
            agent.warns = False  # Whoever chose the truth knows whether it is in the class.
        played = play(agent, worlds, terms, fixed, as_rng(noise_seed))
        regret = np.append(0.0, played.gaps.cumsum() - comparator[: len(played.gaps)])
        regret = np.pad(regret, (0, rounds + 1 - len(regret)), "edge")[1:]
        risk = regret[-1] if losses is None else np.append(losses, losses.max()) @ played.choice
        rows.append((regret, risk, played.pulls, played.choice))
    return _Run(*map(np.array, zip(*rows, strict=True)))
