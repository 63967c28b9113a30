"""The upper bound for a few models: a finite-state controller, whose regret is computed."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.deadline import Deadline, now
from decopt.core.display import counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_distributions, as_indices
from decopt.core.program import End
from decopt.numerics.games.program import GameProgram
from decopt.online.state import State, stored_as
from decopt.risk.bayes import MAX_COLUMNS
from decopt.risk.design import Design
from decopt.risk.lattice import MAX_ENTRIES, MAX_STEPS, Lattice, Moves, finest
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.outcomes import Outcomes, outcomes_of
from decopt.risk.setting import largest_gaps

# A real policy whose states are the points of a lattice, and its regret under every model.
#
# After an outcome it moves to a corner of its posterior's simplex, drawn by the corner's share. Its
# decision depends on the state and on the stage of the run.

#: A stage takes this share of the rounds that follow it.
_STAGE_SHARE = 0.15
_MOST_REPLIES = 40
#: Added to each gap, as a share of the largest. It keeps regrets clear of underflow.
_LEAST_GAP = 1e-100
#: Room for ``verify``, whose own shares differ in their last digits.
_MARGIN = 1e-7


class Policy(NamedTuple):
    """A controller, with ``upper`` above its regret under every model.

    It starts at one of ``starts``, drawn by ``weights``. ``decisions`` is (stages, points).
    """

    upper: float
    starts: Ints
    weights: Floats
    lengths: Ints
    decisions: Ints


def batched(chances: Floats, batch: int) -> Floats:
    """Return the chances of each tally of outcomes, when a decision is repeated ``batch`` times.

    >>> batched(np.array([[[0.5, 0.5]]]), 2).tolist()
    [[[0.25, 0.5, 0.25]]]
    """
    tallies = list(combinations_with_replacement(range(chances.shape[2]), batch))
    repeats = [math.prod(map(math.factorial, Counter(tally).values())) for tally in tallies]
    products: Floats = chances[:, :, np.array(tallies)].prod(axis=-1)
    ways: Floats = math.factorial(batch) / np.array(repeats)
    return products * ways


def control(
    moves: Moves, gaps: Floats, rounds: int, error: float, deadline: Deadline
) -> Policy | None:
    """Build a controller backward from the last round, unless the time runs out.

    ``gaps`` must be rounded up, and ``error`` is the relative error of the chances.
    """
    unit = float(gaps.max())
    gaps, states = gaps / unit + _LEAST_GAP, np.arange(len(moves.points))
    regrets, done = np.zeros((len(gaps), len(states))), 0
    lengths, tables = [], []
    while done < rounds:
        length = min(max(int(done * _STAGE_SHARE), 1), rounds - done)
        decisions = _best_decisions(moves, gaps, regrets)
        corners, shares = moves.corners[decisions, states], moves.shares[decisions, states]
        for model, chances in enumerate(moves.chances):
            matrix = moves.matrix(shares * chances[decisions, :, None], corners, shares[0].size)
            own, costs = regrets[model], gaps[model, decisions]
            for _ in range(length):
                own = matrix @ own
                own += costs
                if deadline.passed:
                    return None
            regrets[model] = own
        lengths.append(length)
        tables.append(decisions.astype(np.min_scalar_type(gaps.shape[1])))
        done += length
    worst, starts, weights = _best_start(regrets)
    upper = worst * (1 + moves.rounding(rounds, error) + _MARGIN) * unit
    return Policy(upper, starts, weights, np.array(lengths[::-1]), np.array(tables[::-1]))


def _best_start(regrets: Floats) -> tuple[float, Ints, Floats]:
    """Mix the points to start from. Small games, grown by best replies, need no compiling."""
    starts = np.array([regrets.max(axis=0).argmin()])
    for _ in range(_MOST_REPLIES):
        game = GameProgram.from_payoff(regrets[:, starts]).solve()
        found = game.upper, starts[game.p > 0], game.p[game.p > 0]
        replies = game.prior @ regrets
        if replies.min() >= game.upper * (1 - 1e-4):
            break
        starts = np.append(starts, replies.argmin())
    return found


def _best_decisions(moves: Moves, gaps: Floats, regrets: Floats) -> Ints:
    """Return each point's best decision for its own weights, given the later rounds' regrets."""
    totals, models = (moves.points @ gaps).T.copy(), len(gaps)
    later = np.ascontiguousarray(regrets.T)
    for decision, total in enumerate(totals):
        matrix = moves.matrix(moves.shares[decision], moves.corners[decision], models)
        following = (matrix @ later).reshape(len(total), -1, models)
        total += np.einsum("som,mo,sm->s", following, moves.chances[:, decision], moves.points)
    best: Ints = totals.argmin(axis=0)
    return best


MAX_MODELS = 6
#: The entries of the first lattice, and the most by which the next one grows.
_FIRST_ENTRIES, _GROWTH = 4000, 6
#: About the least time of one model's round.
_SECONDS_A_ROUND = 4e-6

#: The most rounds in a batch, the most tallies of its outcomes, and the fewest batches in a run.
MAX_BATCH, _MOST_TALLIES, _FEWEST_BATCHES = 8, 10, 100
#: By the number of models, the squared Hellinger distance that a batch should hold. A longer batch
#: reacts later but rounds less often, which counts for more on the coarse lattices of more models.
_BATCH_INFORMATION = {2: 0.005, 3: 0.025, 4: 0.06, 5: 0.15, 6: 0.3}

_lattice = lru_cache(2)(Lattice)


@stored_as("Controller")
class Controller(Design):
    """Keeps the models' weights on a lattice, and looks each decision up in a table.

    ``minimax_regret`` builds it. After each batch of outcomes the weights are multiplied by the
    likelihoods, and rounded at random to the lattice.
    Past the last round it plays as in the first.

    Parameters
    ----------
    models
        A class of two to six members.
    steps
        The lattice's weights are ``(k / steps)^3``.
    starts, weights
        The points at which it may start, and the chance of each.
    lengths
        The batches in each stage.
    decisions, repeats
        The (points, stages) table of decisions, row after row, as runs of equal entries.
    batch
        The rounds for which each decision is repeated.
    edges
        For outcomes that are not listed, the (decisions, bins - 1) upper ends of their bins.
    **terms
        ``rounds`` and ``rng``.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        steps: int,
        starts: Any,
        weights: Any,
        lengths: Any,
        decisions: Any,
        repeats: Any,
        batch: int = 1,
        edges: Any = None,
        **terms: Any,
    ) -> None:
        self._table = finite_table(models, "Controller")
        super().__init__(models, **terms)
        count, steps = len(self._table.means), as_count(steps, "steps", high=MAX_STEPS)
        if not 2 <= count <= MAX_MODELS or steps > finest((count, 1, 1), MAX_ENTRIES):
            raise InputError(
                f"A lattice of {steps:,} steps does not fit {counted(count, 'model')}."
            )
        self._lattice, self._outcomes = _lattice(count, steps, True), Outcomes(self._table, edges)
        points = len(self._lattice.points)
        self._own = {
            "steps": steps,
            "starts": as_indices(starts, "starts", ["starts"], points, "point"),
            "weights": as_distributions(weights, "weights", ["starts"]),
            "lengths": as_indices(lengths, "lengths", ["stages"], 2**53, "length"),
            "decisions": as_indices(
                decisions, "decisions", ["runs"], len(self.decision_names), "decision"
            ),
            "repeats": as_indices(repeats, "repeats", ["runs"], 2**53, "length"),
            "batch": as_count(batch, "batch", high=MAX_BATCH),
            "edges": self._outcomes.edges,
        }
        self._stage_ends, self._run_ends = np.cumsum(lengths), np.cumsum(repeats)
        if self._run_ends[-1] != points * len(lengths) or len(decisions) != len(repeats):
            raise InputError("decisions and repeats do not fill the table of points by stages.")
        self._point = int(self.rng.choice(self._own["starts"], p=self._own["weights"]))
        #: The outcomes so far in this batch, and each member's likelihood of them.
        self._seen, self._likelihoods = 0, np.ones(count)

    def state(self) -> dict[str, Any]:
        own = {"point": self._point, "seen": self._seen, "likelihoods": self._likelihoods}
        return super().state() | own

    def restore(self, state: State) -> None:
        super().restore(state)
        last = len(self._lattice.points) - 1
        self._point = as_count(state.count("point"), "point", low=0, high=last)
        self._seen = state.count("seen")
        self._likelihoods = state.array("likelihoods", like=self._likelihoods)

    def _decide(self, available: Mask | None) -> Floats:
        stages = len(self._stage_ends)
        stage = self._stage_ends.searchsorted(self.played // self._own["batch"], "right") % stages
        run = self._run_ends.searchsorted(self._point * stages + stage, "right")
        return self._only(int(self._own["decisions"][run]), available)

    def _expected_losses(self) -> Floats:
        return np.asarray(self._lattice.points[self._point] * self._likelihoods @ self._table.gaps)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self._likelihoods = self._likelihoods * self._outcomes.likelihoods(decision, outcome)
        self._seen += 1
        if self._seen >= self._own["batch"]:
            weights = self._lattice.points[[self._point]]
            corners, shares, _ = self._lattice.after(weights, self._likelihoods)
            self._point = int(self.rng.choice(corners[0], p=shares[0]))
            self._seen, self._likelihoods = 0, np.ones_like(self._likelihoods)


def controller_bounds(table: FiniteClass, rounds: int, deadline: Deadline) -> Iterator[Guarantee]:
    """Yield the bounds of controllers on ever finer lattices, while another fits in the time."""
    count = len(table.means)
    if count > MAX_MODELS or (outcomes := outcomes_of(table)) is None:
        return
    batch = _batch(outcomes.chances, rounds)
    chances, batches = batched(outcomes.chances, batch), -(-rounds // batch)
    if chances[0].size > MAX_COLUMNS or batches * count * _SECONDS_A_ROUND > deadline.left:
        return
    gaps, error = largest_gaps(table) * batch, batch * (outcomes.error + EPS)
    entries, steps = float(_FIRST_ENTRIES), 0
    while entries <= MAX_ENTRIES:
        start, growth = now(), float(_GROWTH)
        if (finer := finest(chances.shape, entries)) > max(steps, 2):
            steps = finer
            policy = control(Moves(chances, steps, roots=True), gaps, batches, error, deadline)
            if policy is None:
                return
            options = {"steps": steps, **_rules(policy), "batch": batch, "edges": outcomes.edges}
            yield controller_guarantee(policy.upper, options)
            growth = min(0.7 * deadline.left / (now() - start + 1e-9), growth)
        if growth < 1.3 or entries == MAX_ENTRIES:
            return
        entries = min(entries * growth, MAX_ENTRIES)


def controller_guarantee(upper: float, options: dict[str, Any]) -> Guarantee:
    """State the bound of the controller with these options."""
    words = f"a controller on a lattice of {counted(options['steps'], 'step')}"
    return Guarantee(
        upper=upper, method="controller", words=words, kind=Controller, options=options
    )


def _batch(chances: Floats, rounds: int) -> int:
    """Choose for how many rounds to repeat each decision."""
    count, _, outcomes = chances.shape
    distance = 2 * np.sqrt(chances).var(axis=0, ddof=1).sum(axis=1).mean() + 1e-300
    most = min(MAX_BATCH, rounds / _FEWEST_BATCHES, _BATCH_INFORMATION[count] / distance)
    sizes = range(1, int(most) + 1)
    return max((n for n in sizes if math.comb(n + outcomes - 1, n) <= _MOST_TALLIES), default=1)


def _rules(policy: Policy) -> dict[str, Any]:
    entries = policy.decisions.T.ravel()
    firsts = np.append(0, np.flatnonzero(entries[1:] != entries[:-1]) + 1)
    return {
        "starts": policy.starts,
        "weights": policy.weights,
        "lengths": policy.lengths,
        "decisions": entries[firsts].astype(np.int64),
        "repeats": np.diff(firsts, append=len(entries)),
    }


class Control(Method):
    """A controller on a lattice of weights."""

    name, side, share = "controller", "upper", 6.0

    def refusal(self, question: Question) -> str | None:
        if (count := len(question.table.means)) > MAX_MODELS:
            return f"has a limit of {MAX_MODELS} models, not {count:,}"
        return None

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        for guarantee in controller_bounds(question.table, question.rounds, deadline):
            yield guarantee.end
