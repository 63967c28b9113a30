"""The simulated upper end on a whole box, hull or ball: the corners of cells that cover it.

``covering.py`` bounds the risk on a cell by runs under its corners, whose chances sum to a little
over 1. A run is drawn from the normalised chances, and weighed by the product of those sums. For
Gaussian noise the tangent of the log-likelihood at the cell's center gives the same: a corner whose
mean is ``s`` deviations away weighs ``exp(s^2 / 2)`` a round.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.parametric.box import spread
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.arrays import Floats, Ints
from decopt.core.deadline import Deadline
from decopt.core.program import End
from decopt.noise import Gaussian
from decopt.risk.covering import Covering, halved
from decopt.risk.method import Question
from decopt.risk.setting import finite_outcomes
from decopt.risk.simulation.batched import Planner, support
from decopt.risk.simulation.measuring import Means
from decopt.risk.simulation.runs import SINGLE, Simulator
from decopt.risk.simulation.statistics import Statistics

MAX_PARAMETERS = 3
#: The members that the agent weighs for each parameter, and the points that they are picked from.
_MEMBERS, _CANDIDATES = 64, 4096
#: The runs of each corner that guide the splits, the fewest that measure it, and the most in all.
_PILOT_RUNS, _FEWEST_RUNS, _MOST_RUNS = 12, 32, 2 * 10**7


class MeshCells(NamedTuple):
    """Some cells, with their corners' (cells, corners, ...) truths, log weights and losses."""

    lows: Floats
    highs: Floats
    truths: Floats
    inflations: Floats
    losses: Floats
    axes: Ints
    #: The KL of a whole run from a member to the nearest model that the corners span.
    strays: Floats

    def take(self, rows: Any) -> "MeshCells":
        return MeshCells(*(field[rows] for field in self))


class Domain(NamedTuple):
    """A class as a box: its ends, its members at some points, and the cells with given ends."""

    low: Floats
    high: Floats
    members: Callable[[Floats], dict[str, Any]]
    cells: Callable[[Floats, Floats], MeshCells]


def cells_of(question: Question) -> Domain | None:
    """Describe a class of few parameters whose outcomes are listed, or one Gaussian number."""
    models, sigma = question.models, question.sigma or 1.0
    (features, graph, observations), extent = models.feedback, models.extent()
    space, box, radius = None, extent.box, extent.radius or np.inf
    if (covering := Covering.of(models)) is not None:
        is_counted = Statistics(covering.box.members([covering.low])).kind == "listed"
        space = _listed(question, covering) if covering.can_prove and is_counted else None
    elif isinstance(box, ParametricClass) and box.fault is None:
        if box.noise is None or type(box.noise) is Gaussian:
            own = sigma if box.noise is None else box.noise.sigma
            space = _gaussian(
                question, box.bounds[:, 0], box.bounds[:, 1], _enclosure(box), own, np.inf
            )
    elif features is not None and graph is None and observations is None and radius < np.inf:

        def linear(lows: Floats, highs: Floats) -> list[Any]:
            center = (lows + highs) / 2 @ features.T
            return [(center, (highs - lows)[:, None] / 2 * features, 0 * center)] * 2

        high = np.full(features.shape[1], radius)
        space = _gaussian(question, -high, high, linear, sigma, radius)
    return space if space is not None and len(space.low) <= MAX_PARAMETERS else None


def _enclosure(box: ParametricClass) -> Callable[[Floats, Floats], list[Any]]:
    def enclose(lows: Floats, highs: Floats) -> list[Any]:
        forms = box.enclose_means(lows, highs)
        return [[np.moveaxis(it, -1, 0) for it in (f.center, f.slopes, f.error)] for f in forms]

    return enclose


def _listed(question: Question, covering: Covering) -> Domain:
    def members(points: Floats) -> dict[str, Any]:
        table = covering.box.members(points)
        chances: Any = finite_outcomes(table)
        # Every outcome must be possible under some member.
        chances = (chances + 1e-9) / (chances + 1e-9).sum(axis=2, keepdims=True)
        return {"shown": chances, "rewards": np.array(table.means), "sigma": None}

    def cells(lows: Floats, highs: Floats) -> MeshCells:
        chances, losses, axes = covering.corners(lows, highs, question.terms.loss, question.rounds)
        sums = chances.sum(axis=3, keepdims=True)
        return MeshCells(
            lows, highs, chances / sums, np.log(sums[..., 0]), losses, axes, 0 * lows[:, 0]
        )

    return Domain(covering.low, covering.high, members, cells)


def _gaussian(
    question: Question, low: Floats, high: Floats, enclose: Any, sigma: Any, radius: float
) -> Domain:
    loss, size = question.terms.loss, len(question.models.decision_names)
    sigma = np.broadcast_to(np.ravel(sigma), size)

    def members(points: Floats) -> dict[str, Any]:
        points = points[np.linalg.norm(points, axis=1) <= radius]
        shown, paid = enclose(points, points)
        return {"shown": shown[0], "rewards": paid[0], "sigma": np.array(sigma)}

    def cells(lows: Floats, highs: Floats) -> MeshCells:
        is_inside = np.linalg.norm(np.clip(0.0, lows, highs), axis=1) <= radius * SINGLE
        lows, highs = lows[is_inside], highs[is_inside]
        signs = np.array([*product((-1.0, 1.0), repeat=len(low))])
        (center, slopes, error), (reward, tilt, doubt) = enclose(lows, highs)
        shifts, rewards = (np.einsum("cap,vp->cva", it, signs) for it in (slopes, tilt))
        rewards += reward[:, None]
        gaps = (rewards + doubt[:, None]).max(axis=2, keepdims=True) - rewards + doubt[:, None]
        if loss.kind == "error":
            gaps = np.broadcast_to(
                1.0 * ~(gaps.max(axis=1, keepdims=True) <= loss.epsilon), gaps.shape
            )
        truths = np.stack(np.broadcast_arrays(center[:, None] + shifts, sigma), axis=-1)
        reach = np.abs(slopes / sigma[:, None]).max(axis=1) + np.abs(tilt).max(axis=1) / sigma.max()
        widths = (highs - lows) / (high - low + 1e-300)
        axes = np.nan_to_num(reach + widths * (error / sigma).max(axis=1)[:, None]).argmax(axis=1)
        axes = np.where(np.isfinite(error).all(axis=1), axes, widths.argmax(axis=1))
        strays = question.rounds * np.square(error / sigma).max(axis=1) / 2
        return MeshCells(lows, highs, truths, np.square(shifts / sigma) / 2, gaps, axes, strays)

    return Domain(low, high, members, cells)


class _Mesh:
    """Cuts a class into cells by pilot runs, and then measures them on fresh ones."""

    def __init__(self, question: Question, space: Domain, deadline: Deadline) -> None:
        self.question, self.space, loss = question, space, question.terms.loss
        shares = spread(_CANDIDATES, len(space.low))
        members = space.members(space.low + shares * (space.high - space.low))
        # Members near a tie matter most.
        gaps = np.sort(members["rewards"].max(axis=1, keepdims=True) - members["rewards"], axis=1)
        worth = 1 / (gaps[:, :2].sum(axis=1) + gaps.max() / np.sqrt(question.rounds) + 1e-300)
        steps = np.cumsum(worth) / worth.sum() * _MEMBERS * len(space.low)
        kept = np.unique(steps.astype(int), return_index=True)[1]
        self.members = members | {key: members[key][kept] for key in ("shown", "rewards")}
        table = support(**self.members)
        self.simulator = Simulator(question, table, np.array(loss.of(table.gaps)), deadline)
        self.planner: Planner = self.simulator.tuned(deadline.share(0.1), 0.02 * deadline.left)[0]

    def trivial(self, cells: MeshCells) -> Floats:
        """Bound the loss of any run on each cell."""
        times = 1 if self.question.terms.loss.is_final else self.question.rounds
        return np.asarray(np.fmin(cells.losses.max(axis=(1, 2)) * times * SINGLE, np.inf))

    def excess(self, cells: MeshCells) -> Floats:
        """Return the log of the most that a run can weigh."""
        logs = self.question.rounds * cells.inflations.max(axis=(1, 2)).clip(0.0)
        return np.asarray(np.fmin(logs, np.inf))

    def draws(self, cells: MeshCells, runs: int) -> Floats:
        """Return (cells, pairs of corners, runs) draws, whose largest mean bounds a cell's risk."""
        count, corners = cells.losses.shape[:2]
        truths = cells.truths.reshape(-1, *cells.truths.shape[2:])
        rows, size = np.arange(len(truths)).repeat(runs), self.simulator.batch
        parts = np.array_split(rows, -(-len(rows) // size))
        played = [self.simulator.play(self.planner, truths[part])[:2] for part in parts]
        pulls: Any = np.hstack([it[0] for it in played]).T.reshape(count, corners, runs, -1)
        weights = np.exp(np.einsum("cura,cua->cur", pulls, cells.inflations))
        if self.question.terms.loss.is_final:
            pulls = np.eye(pulls.shape[3])[np.hstack([it[1] for it in played])].reshape(pulls.shape)
        pairs = np.einsum("cva,cura->cvur", cells.losses, pulls) * weights[:, None]
        first, second = np.triu_indices(corners)
        return np.asarray((pairs[:, first, second] + pairs[:, second, first]) / 2)

    def halves(self, cells: MeshCells) -> MeshCells:
        lows, highs = halved(cells.lows, cells.highs, cells.axes)
        with np.errstate(all="ignore"):
            return self.space.cells(lows, highs)

    def cut(self, deadline: Deadline, seconds: float) -> MeshCells | None:
        """Split each cell whose halves would take fewer runs to bring below the level in reach."""
        size, floor = len(self.space.low), self.question.low.value
        with np.errstate(all="ignore"):
            cells = self.space.cells(self.space.low[None], self.space.high[None])
        risks, depths = np.full(1, np.nan), np.arange(4 * size)[:, None]
        while not deadline.passed:
            afforded = min(seconds / self.simulator.seconds, _MOST_RUNS) / 2**size
            trivial, excess = self.trivial(cells), self.excess(cells)
            if (trivial > floor).sum() * _FEWEST_RUNS > afforded:
                return None
            chosen = (trivial > floor) & ~(excess + 4 * np.sqrt(cells.strays) <= 2.0)
            if not chosen.any():
                if (new := np.isnan(risks) & (trivial > floor)).any():
                    risks[new] = self.draws(cells.take(new), _PILOT_RUNS).mean(axis=2).max(axis=1)
                # A split halves the width along one axis, and the excess is of second order.
                shrunk = excess.clip(0, 2) * 4.0 ** (-depths / size)
                slack = np.minimum(excess + 4 * np.sqrt(cells.strays), 2.0)
                means = np.nan_to_num(risks) * np.exp(4 * np.sqrt(cells.strays).clip(0, 0.5))
                means = means * np.exp(slack * (4.0 ** (-depths / size) - 1))
                for level in np.geomspace(floor + 1e-3 * trivial.max(), trivial.max(), 150):
                    room = np.maximum(level - means, 1e-9 * level)
                    runs = 7 * trivial * np.exp(shrunk) / room + 12 * np.square(means / room)
                    costs = (runs + _FEWEST_RUNS) * 2.0**depths * (trivial > level)
                    if costs.min(axis=0).sum() <= afforded:
                        break
                if level > 2 * self.question.high.value:
                    return None
                if not (chosen := costs.min(axis=0) < 0.8 * costs[0]).any():
                    break
            halves = self.halves(cells.take(chosen))
            cells = MeshCells._make(
                map(np.concatenate, zip(cells.take(~chosen), halves, strict=True))
            )
            risks = np.append(risks[~chosen], np.full(len(halves.lows), np.nan))
            if not chosen.any() or not self.trivial(cells).max() > 0:
                break
        return cells


def mesh_ends(question: Question, deadline: Deadline) -> Iterator[End]:
    """Keep running the cells whose bounds are largest. The mesh is fixed before these runs."""
    if (space := cells_of(question)) is None or question.delta is None:
        return
    mesh = _Mesh(question, space, deadline)
    if (cells := mesh.cut(deadline.share(0.35), 0.7 * deadline.left)) is None:
        return
    trivial, excess, corners = mesh.trivial(cells), mesh.excess(cells), cells.losses.shape[1]
    is_open = (excess < 8) & (trivial < np.inf) & (trivial > 0) & (cells.strays < 8)
    if not is_open.any():
        return
    rest, cells, trivial = trivial[~is_open].max(initial=0.0), cells.take(is_open), trivial[is_open]
    ranges = np.outer(trivial * np.exp(excess[is_open]), np.ones(corners * (corners + 1) // 2))
    means, bounds, total = Means(ranges, question.delta), trivial, 0
    while total < _MOST_RUNS and bounds.max() > rest:
        rows = np.argsort(-bounds)[: max(len(bounds) // 16, 2)]
        runs = int(
            max(means.counts[rows].mean() / 6, 16, mesh.simulator.batch / corners / len(rows))
        )
        runs = int(min(runs, 0.7 * deadline.left / (mesh.simulator.seconds * corners * len(rows))))
        if runs < 1:
            return
        means.add(mesh.draws(cells.take(rows), runs), rows)
        total += runs * corners * len(rows)
        # Hölder's inequality carries a bound from the models that the corners span to the members.
        depth = np.sqrt(-np.log(np.minimum(means.upper().max(axis=1) / trivial, 1.0)))
        found = trivial * np.exp(-np.square(np.maximum(depth - np.sqrt(cells.strays), 0.0)))
        bounds = np.minimum(bounds, found)
        upper = float(max(bounds.max(), rest)) * SINGLE
        yield mesh.simulator.guarantee(mesh.planner, upper, total, members=mesh.members).end
        if means.upper().max() <= question.ratio * means.estimates.max():
            return
