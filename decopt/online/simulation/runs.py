"""Agents by runs, on paired seeds."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from numbers import Number
from typing import Any, cast

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import AtOneContext, Environment, ModelClass, Sampled, WithContexts
from decopt.classes.mdp.tabular import Episodes, TabularMDP, check_mdp
from decopt.core.arrays import Floats, Seed
from decopt.core.display import Rows, counted
from decopt.core.errors import InputError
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
from decopt.online.simulation.compiled import compiled_gaps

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
        return f"Regret after {counted(self.rounds, 'round')}, over {counted(self.runs, 'run')}"

    def _rows(self) -> Rows:
        ends = zip(self.agents, self.regret[:, -1], self.standard_error[:, -1], strict=True)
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
    curves = _in_parallel(
        partial(_run, nature, list(agents.values()), rounds, entropy), runs, as_jobs(n_jobs)
    )
    hidden = None if progress is None else not progress
    mean, squares = np.zeros((2, len(names), rounds))
    totals = np.empty((len(names), runs))
    # Welford's sums, in the order of the runs, so that memory and rounding ignore the workers.
    for run, regret in enumerate(tqdm(curves, total=runs, unit="run", disable=hidden, leave=False)):
        surprise = regret - mean
        mean += surprise / (run + 1)
        squares += surprise * (regret - mean)
        totals[:, run] = regret[:, -1]
    error = np.sqrt(squares / (runs * (runs - 1) or math.nan))
    return Simulation(
        agents=names, rounds=rounds, runs=runs, regret=mean, standard_error=error, totals=totals
    )


def _in_parallel(play: Callable[[int], Floats], runs: int, n_jobs: int | None) -> Iterator[Floats]:
    """Yield the runs in order. They go out in waves, as not every back end can stream results."""
    from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects

    if (workers := effective_n_jobs(n_jobs)) == 1:
        yield from map(play, range(runs))
        return
    task, wave = delayed(wrap_non_picklable_objects(play)), _RUNS_A_WAVE * workers
    with Parallel(n_jobs=n_jobs) as parallel:
        for start in range(0, runs, wave):
            yield from parallel(task(run) for run in range(start, min(start + wave, runs)))


def _names_of(agents: Any) -> Names:
    if not isinstance(agents, Mapping) or not agents:
        found = "empty" if isinstance(agents, Mapping) else f"a {type(agents).__name__}"
        raise InputError(f'agents is {found}; give a dict by name, such as {{"E2D": E2D}}.')
    for name, agent in agents.items():
        try:
            if not _is_agent(agent):
                inspect.signature(agent).bind(None, rounds=1, rng=None)
        except (TypeError, ValueError):
            raise InputError(
                f"agents[{name!r}] is {agent!r}; give an agent, or a factory such as E2D that can "
                "be called as factory(models, rounds=rounds, rng=rng)."
            ) from None
    return as_names(agents, len(agents), "agents")


def _is_agent(player: Any) -> bool:
    return not isinstance(player, type) and hasattr(player, "act") and hasattr(player, "update")


def _sees_context(agent: Any) -> bool:
    return bool(getattr(agent, "contextual", False))


def _check_agent(agent: Any, models: ModelClass | TabularMDP) -> None:
    if not _is_agent(agent):
        raise InputError(f"A factory returned {agent!r}; return an agent, with act and update.")
    if not (ours := getattr(agent, "decision_names", ())):
        return
    if isinstance(models, TabularMDP):
        raise InputError("models is one MDP; give agents that choose policies, such as TabularE2D.")
    theirs = (action_names_of if _sees_context(agent) else decision_names_of)(declared(models))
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


def _play(agent: Any, worlds: list[Environment], gaps: Floats, rng: "np.random.Generator") -> None:
    """Fill in the gap of each round."""
    sees_context, is_mdp = _sees_context(agent), isinstance(worlds[0], Episodes)
    for at, world in enumerate(worlds):
        if sees_context and isinstance(world, WithContexts):
            context = world.contexts.draw_context(rng)
            choice = agent.act(context)
            outcome, gaps[at] = world.play_action(context, choice.decision, rng)
        else:
            shown = sees_context and isinstance(world, AtOneContext)
            choice = agent.act(cast(AtOneContext, world).context) if shown else agent.act()
            outcome, gaps[at] = world.play(choice.decision, choice.policy if is_mdp else None, rng)
        agent.update(choice, outcome)


def _run(nature: Nature, players: list[Any], rounds: int, entropy: list[int], run: int) -> Floats:
    """Return one run's (agents, rounds) regret."""
    truth_seed, noise_seed, agent_seed = np.random.SeedSequence([*entropy, run]).spawn(3)
    worlds, models = nature.worlds(rounds, as_rng(truth_seed)), nature.models
    gaps = np.empty((len(players), rounds))
    for row, player in zip(gaps, players, strict=True):
        if _is_agent(player):
            agent = copy.deepcopy(player, {id(models): models})
            agent.rng = as_rng(agent_seed)
        else:
            agent = player(models, rounds=rounds, rng=as_rng(agent_seed))
        _check_agent(agent, models)
        rng, fixed = as_rng(noise_seed), nature.truths is None and nature.contexts is None
        if fixed and (played := compiled_gaps(agent, worlds[0], rounds, rng)) is not None:
            row[:] = played
            continue
        if isinstance(agent, Refutable):
            agent.warns = False  # Whoever chose the truth knows whether it is in the class.
        _play(agent, worlds, row, rng)
    regret: Floats = gaps.cumsum(axis=1) - nature.comparator_regret(worlds)
    return regret
