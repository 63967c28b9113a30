"""Runs of an agent on a finite class, without a Python call in each round."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from decopt.classes.base import Environment
from decopt.classes.finite.distributions import SeparateRewards
from decopt.classes.finite.table import MemberTable, OneModel
from decopt.core.arrays import Floats, Ints
from decopt.core.references import Mixture, Randomized
from decopt.noise import Exponential, Poisson
from decopt.noise.distributions import Distributions, Model
from decopt.noise.gaussian import Gaussians
from decopt.online.agents.e2d import E2D
from decopt.online.agents.posterior import InformationDirectedSampling, ThompsonSampling
from decopt.online.estimators.summary import MeanRewards
from decopt.online.estimators.weights import DROPPED_SHARE, SETTLING_RISK, ExponentialWeights
from decopt.online.fit.extents import misfit_of
from decopt.online.simulation import kernels
from decopt.online.simulation.kernels import EXPONENTIAL, GAUSSIAN, LISTED, e2d

#: The most models x decisions x counts that are listed for Poisson noise.
_MAX_COUNT_CELLS = 2**22
#: Shorter runs are left to the agent, which is ready without compiling.
_LEAST_ROUNDS = 200
_AGENTS = (E2D, InformationDirectedSampling, ThompsonSampling)
#: Plays a run, and returns how many rounds it completed.
Policy: TypeAlias = Callable[[kernels.Run], int]
_Generator: TypeAlias = "np.random.Generator"
#: The most numbers in the tables of distances between all pairs of members.
_MAX_PAIR_CELLS = 2**20
#: E2D plays by itself where a gap is above the first, and this many times another.
_LARGE_GAP, _GAP_RATIO = 1e4, 1e9


class OutcomeTables(NamedTuple):
    """The ``kind`` and the ``evidence`` of a run, the second with members along its first axis."""

    models: MemberTable
    kind: int
    evidence: Floats

    @classmethod
    def of(cls, models: MemberTable) -> "OutcomeTables | None":
        """Tabulate a class, unless its noise is of no kind that a run knows."""
        shown = _shown(models)
        if models.contexts is not None or not shown.has_likelihood:
            return None
        with np.errstate(divide="ignore"):
            if isinstance(shown, Gaussians):
                return cls(models, GAUSSIAN, _columns(shown.means, shown.sigma))
            if isinstance(shown.noise, Exponential):
                return cls(models, EXPONENTIAL, _columns(shown.means, shown.means))
            if (chances := shown.outcome_probabilities()) is not None:
                return cls(models, LISTED, np.log(chances))
        counts = _counts_to_list(shown.means)
        if isinstance(shown.noise, Poisson) and counts * shown.means.size <= _MAX_COUNT_CELLS:
            return cls(models, LISTED, _poisson_logs(shown.means, counts))
        return None

    def under(self, truth: Model) -> Floats | None:
        """Return a run's ``truth``, or ``None`` if these tables cannot describe that model."""
        shown = _shown(self.models)
        model = truth if shown is self.models.distributions else truth.parameters
        if self.kind == GAUSSIAN:
            has_sigma = isinstance(model.parameters, np.ndarray)
            return _columns(model.means, model.parameters) if has_sigma else None
        if (chances := shown.probabilities_of(model)) is not None:
            return np.array(chances, order="C")
        if model.parameters is None:  # A mixture, which is not of the noise's family.
            return None
        if self.kind == EXPONENTIAL:
            return _columns(model.means, model.means)
        counts = self.evidence.shape[2]
        fits = _counts_to_list(model.means) <= counts
        return np.exp(_poisson_logs(model.means, counts)) if fits else None

    def draw(self, rounds: int, rng: "np.random.Generator") -> Floats:
        """Draw a run's ``noise``."""
        if self.kind == LISTED:
            return rng.random(rounds)
        return (rng.standard_normal if self.kind == GAUSSIAN else rng.standard_exponential)(rounds)


def _shown(models: MemberTable) -> Distributions:
    members = models.distributions
    return members.shown if isinstance(members, SeparateRewards) else members


def _columns(means: Floats, scales: Floats) -> Floats:
    columns = np.empty((*means.shape, 3))
    columns[..., 0], columns[..., 1], columns[..., 2] = means, scales, np.log(scales)
    return columns


def _counts_to_list(means: Floats) -> int:
    """Return a count that has a chance below 1e-17 of being reached, by Bernstein's inequality."""
    largest = max(float(means.max()), 0.0)
    return math.ceil(largest + 9 * math.sqrt(largest) + 27)


def _poisson_logs(means: Floats, counts: int) -> Floats:
    return np.stack([Poisson().log_likelihood(means, count) for count in range(counts)], axis=-1)


class Loop:
    """Simulates agents on one class, whose noise is built in or has finitely many outcomes.

    With the same generators, a Bernoulli, Gaussian or exponential run makes the agent's own
    decisions, unless E2D has several minimisers to choose from. Other outcomes are drawn in another
    way, from the same distribution.
    """

    def __init__(self, outcomes: OutcomeTables) -> None:
        self.models, self._outcomes = (models := outcomes.models), outcomes
        # Members with the same best decision lie together, so that sums over them are vector loops.
        best = models.means.argmax(axis=1)
        self._order = best.argsort(kind="stable")
        self._starts = np.searchsorted(best[self._order], np.arange(models.means.shape[1] + 1))
        self._evidence = self._laid_out(outcomes.evidence)
        listed = outcomes.kind == kernels.LISTED
        #: Whether the same generator gives a run the outcomes that the class would draw.
        self.draws_as_the_class = not listed or _shown(models).is_binary
        self._factors = np.exp(self._evidence) if listed else np.empty((0, 0, 0))

    @classmethod
    def of(cls, models: MemberTable) -> "Loop | None":
        """Return a class's loop, or ``None`` if its outcomes are of another kind."""
        outcomes = OutcomeTables.of(models)
        return None if outcomes is None else cls(outcomes)

    def run(
        self,
        policy: Policy,
        prior: Floats,
        rate: float,
        truth: Model,
        rounds: int,
        agent_rng: _Generator,
        noise_rng: _Generator,
    ) -> kernels.Run | None:
        """Play a run, and return its record.

        ``None`` leaves the run to the agent: the truth has no distribution, an outcome ruled out
        every member, or a game needs more than the simplex.
        """
        if (outcomes := self._outcomes.under(truth)) is None:
            return None
        gaps, draws = truth.means.max() - truth.means, agent_rng.random(rounds)
        noise = self._outcomes.draw(rounds, noise_rng)
        run = kernels.Run(
            self._evidence, self._factors if rate == 1 else self._factors**rate, outcomes,
            self._outcomes.kind, rate, gaps, draws, noise, self._starts, np.empty(len(gaps)),
            np.empty(len(prior)), np.empty(2), np.log(prior[self._order]),
            np.zeros(self._evidence.shape[:2]), np.empty((3, rounds)),
        )  # fmt: skip
        return run if policy(run) == rounds else None

    def recommendation(self, run: kernels.Run, prior: Floats) -> int | None:
        """Return the decision of the highest posterior mean, after a run."""
        seen, start = run.counts > 0, np.log(prior[self._order])
        logs = start + (run.logs - start) / run.rate + run.counts[seen] @ run.evidence[seen]
        return MeanRewards.of_members(self.models.means[self._order], logs).leader(None)

    def thompson(self, run: kernels.Run) -> int:
        """Play as ``ThompsonSampling`` does."""
        return kernels.thompson(run)

    def directed(self, run: kernels.Run) -> int:
        """Play as ``InformationDirectedSampling`` does, with the variance gain."""
        return kernels.directed(run, *self._gaps_and_means)

    def e2d(self, output: str, prior: Floats, schedule: Floats) -> Policy | None:
        """Return E2D under Hellinger with each round's gamma and tau, where there is such a loop.

        ``output`` is that of its exponential weights.
        """
        members, count = self.models.distributions, len(prior)
        if mixes := output == "mixture" and members.is_binary:
            distances, negligible = np.sqrt(self._factors), SETTLING_RISK * prior[self._order]
            distances = np.ascontiguousarray(distances.transpose(1, 0, 2))
        elif output == "randomized" and count * members.means.size <= _MAX_PAIR_CELLS:
            tables = [self.models.divergences(at, "hellinger") for at in self._order.tolist()]
            distances = np.array([self._laid_out(table) for table in tables])
            negligible = np.full(count, DROPPED_SHARE / count)
        else:
            return None
        reference = (Mixture if mixes else Randomized)(prior)
        game = self.models.program(0.0, reference, "hellinger").payoff.take(self._order).locked()
        return lambda run: e2d(run, game, distances, mixes, negligible, schedule)

    @cached_property
    def _gaps_and_means(self) -> tuple[Floats, Floats]:
        shown = self.models.distributions.observed_means()
        return self._laid_out(self.models.gaps), self._laid_out(shown)

    def _laid_out(self, table: Floats) -> Floats:
        """Sort a table's members, and move them to the last axis."""
        return np.array(table[self._order].transpose(*range(1, table.ndim), 0), order="C")


def compiled_policy(agent: Any, models: MemberTable, rounds: int) -> tuple[Loop, Policy] | None:
    """Return the loop that plays as an agent does until it refutes the class, if there is one."""
    if not (rounds >= _LEAST_ROUNDS and type(agent) in _AGENTS):
        return None
    weights = agent.estimator
    if not (type(weights) is ExponentialWeights and weights.models is models):
        return None
    fresh = not agent.played and np.array_equal(weights.weights, weights.prior)
    if agent.allowed is not None:
        return None
    if not fresh or agent.options().get("floor") or weights.discount != 1 or weights.loss != "log":
        return None
    loop = Loop.of(models)
    if loop is None or (policy := _policy(agent, loop, rounds)) is None:
        return None
    return loop, policy


def compiled_run(
    agent: Any, world: Environment, rounds: int, rng: "np.random.Generator"
) -> tuple[Floats, Floats, int | None] | None:
    """Return each round's gap and decision, and the final choice.

    ``None`` leaves the run to the agent, which like ``rng`` is as it was. So is a run that
    refutes the class. On a member, where that has a chance below 0.001, the test is skipped.
    """
    if not isinstance(world, OneModel) or not (
        found := compiled_policy(agent, world.models, rounds)
    ):
        return None
    (loop, policy), weights = found, agent.estimator
    truth = world.model
    tested = world.models.distributions.divergences(truth, "hellinger").max(axis=1).min() > 1e-12
    if tested and not loop.draws_as_the_class:
        return None
    states = agent.rng.bit_generator.state, rng.bit_generator.state
    run = loop.run(policy, weights.prior, weights.rate, truth, rounds, agent.rng, rng)
    if run is not None and tested:
        rng.bit_generator.state = states[1]
        run = None if _refutes(world, run.regrets[2].astype(np.int64), rng) else run
    if run is None:
        agent.rng.bit_generator.state, rng.bit_generator.state = states
        return None
    return run.regrets[0], run.regrets[2], loop.recommendation(run, weights.prior)


def _refutes(world: OneModel, decisions: Ints, rng: _Generator) -> bool:
    """Draw a run's outcomes again, and put them to the agent's test of fit."""
    misfit = misfit_of(world.models, None)
    seen = ((at, world.play(at, None, rng)[0], None) for at in decisions.tolist())
    while misfit and misfit.rounds < len(decisions):
        if misfit.take(islice(seen, misfit.due - misfit.rounds)):
            return True
    return False


def _policy(agent: Any, loop: Loop, rounds: int) -> Policy | None:
    if isinstance(agent, ThompsonSampling):
        return loop.thompson
    if isinstance(agent, InformationDirectedSampling):
        return loop.directed if agent.gain == "variance" else None
    usual = {"divergence": "hellinger", "solver": "auto", "tolerance": None, "delta": None}
    options = agent.options()
    if any(options[name] != value for name, value in usual.items()):
        return None
    gaps, largest = loop.models.gaps, loop.models.max_gap
    # The loop's tolerance grows with the largest gap, and only the agent's solver narrows it.
    if largest > _LARGE_GAP and largest > _GAP_RATIO * gaps[gaps > 0].min():
        return None
    if isinstance(agent.gamma, float):
        steps = [(agent.gamma, 0.0)]
    elif options["gamma"] is None:
        is_planned = agent.rounds is not None and agent.rounds >= rounds
        steps = [agent.schedule(at + 1) for at in range(1 if is_planned else rounds)]
    else:
        return None
    schedule = np.array(np.broadcast_to(steps, (rounds, 2)), order="C")
    return loop.e2d(agent.estimator.output, agent.estimator.prior, schedule)
