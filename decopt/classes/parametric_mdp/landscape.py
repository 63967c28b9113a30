"""The values and divergences of listed policies, as functions on the box.

A divergence is a sum of squares, one for each outcome of each (step, state, action). Each is
weighed by the policy's mass there, which for Hellinger moves by the kernel ``sqrt(P Q)``.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.mdp.policy_table import PolicyTable, Trajectories
from decopt.classes.mdp.tabular import TabularMDP
from decopt.classes.mdp.trajectories import Laws
from decopt.classes.parametric.climb import Enclosure, Rows
from decopt.classes.parametric.members import as_squares
from decopt.classes.parametric_mdp.members import HIDDEN, MDPMembers, Tables, tables_of
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.names import Names, as_names
from decopt.noise import Categorical
from decopt.numerics.games.program import GameProgram
from decopt.numerics.intervals import affine
from decopt.numerics.intervals.tracing import Traced

#: The most cells in a grid, and the most cells x policies.
_MOST_CELLS, _MOST_GAPS = 1024, 10**5


class _Continuations(NamedTuple):
    """The distinct ways to go on from a state at one step. Policies share most of them."""

    states: Ints
    actions: Ints
    #: (ways, width): the states that may follow, the way that is taken there, and which are real.
    following: Ints
    ways: Ints
    used: Mask


class PolicyLandscape:
    """The ``Landscape`` of some policies at a reference. A ``fault`` stops any proof."""

    predictors = None

    def __init__(
        self,
        members: MDPMembers,
        policies: Ints,
        moves: Mask,
        reference: TabularMDP,
        divergence: str,
        time_limit: float,
        fault: str | None,
    ) -> None:
        self._members, self.policies, self._moves = members, policies, moves
        self.reference, self.divergence, self.time_limit = reference, divergence, time_limit
        self.low, self.high, center = members.box.low, members.box.high, members.center
        self._amounts = np.broadcast_to(
            center.payouts.amounts, (*moves.shape, center.payouts.amounts.shape[-1])
        )
        self.widest_gap = float(np.ptp(self._amounts, axis=(1, 2, 3, 4)).sum())
        if not (divergence == "squared" or np.array_equal(reference.payouts[0], center.payouts[0])):
            fault = fault or "the reference pays other amounts than the members"
        self.fault = fault

    @cached_property
    def sample(self) -> Rows:
        rows, theta = self._rows(self._members.points, self._members.laws), self.reference.theta
        if theta is None or len(theta) != len(self.low):
            return rows
        return rows.joined(self.rows(np.clip(theta, self.low, self.high)[None]))

    def rows(self, points: Floats) -> Rows:
        distinct, places = np.unique(points, axis=0, return_inverse=True)
        laws = Laws([*map(self._members.at, distinct), self.reference])
        return self._rows(distinct, laws).take(places.ravel())

    def game(self, points: Floats, gamma: float) -> GameProgram:
        mdps = [*map(self._members.at, points)]
        names: Names = as_names(None, len(self.policies), "policies")
        episodes = Trajectories(Laws(mdps), self.policies, None)
        table = PolicyTable.from_distributions(episodes, self._members.box.spelled(points), names)
        return table.program(gamma, self.reference, self.divergence)

    def enclose(self, lows: Floats, highs: Floats, played: Ints) -> Enclosure:
        tables = self._members.enclose(lows, highs)
        values, (horizon, states) = self._values(tables), self._moves.shape[:2]
        hidden = HIDDEN * horizon * states * self.widest_gap
        if self.divergence == "squared":
            own = Laws([self.reference])
            centers = own.values.totals(self.policies[played])
            roots = _widened(values[played][:, None] - centers, own.mean_error + hidden)
        else:
            roots = self._roots(tables, self.policies[played])
        nothing = affine.constant(np.zeros(len(played)), roots)
        return Enclosure(_widened(values, hidden), nothing, np.ones(nothing.center.shape), roots)

    def gaps_by_cell(self) -> Floats:
        """Bound the policies' gaps on each cell of a grid or, if there is a fault, all at once."""
        count, size = len(self.policies), len(self.low)
        if self.fault is not None:
            return np.full((1, count), self.widest_gap)
        steps = int(min(_MOST_CELLS, _MOST_GAPS / count) ** (1 / size))
        edges = np.linspace(self.low, self.high, steps + 1)
        places, sides, rows = np.indices([steps] * size).reshape(size, -1).T, np.arange(size), []
        for some in np.array_split(places, math.ceil(len(places) / 64)):
            with np.errstate(all="ignore"):
                form = self.enclose(edges[some, sides], edges[some + 1, sides], some[0, :1] * 0)[0]
            for center, error, low, high, slopes, _ in zip(*(part.T for part in form), strict=True):
                best = np.flatnonzero(high >= low.max())
                leads = (center + error)[best, None] - (center - error)
                leads += np.abs(slopes[:, best, None] - slopes[:, None]).sum(axis=0)
                leads = np.fmin(leads, high[best, None] - low) + 64 * EPS * np.abs(high).max()
                rows.append(np.where(best[:, None] == np.arange(count), 0.0, leads).max(axis=0))
        return np.array(rows, float).clip(0.0, self.widest_gap)

    def _rows(self, points: Floats, laws: Laws) -> Rows:
        (laws, at), count = laws.including(self.reference), len(points)
        values = laws.values.totals(self.policies).T
        if self.divergence == "squared":
            return Rows(points, values[:count], (values[:count] - values[at])[..., None])
        chains = laws.distances(np.arange(count), np.full(count, at), self.divergence)
        if not np.isfinite(apart := chains.totals(self.policies).T).all():
            self.game(points[[np.argwhere(~np.isfinite(apart))[0, 0]]], 1.0)  # It names the member.
        return Rows(points, values[:count], np.sqrt(apart.clip(0.0))[..., None])

    @cached_property
    def _layers(self) -> tuple[list[_Continuations], Ints]:
        """Return the layers, last step first, and the (policies, S) ways from the first step."""
        count, horizon, states = self.policies.shape
        layers, ways = [], np.zeros((count, states), dtype=np.int64)
        every = np.broadcast_to(np.arange(states), ways.shape)
        for step in reversed(range(horizon)):
            actions, moves = self.policies[:, step], self._moves[step]
            order = np.argsort(~moves, axis=-1, kind="stable")[..., : moves.sum(-1).max()]
            following, used = order[every, actions], np.take_along_axis(moves, order, -1)
            ahead = ways[np.arange(count)[:, None, None], following] * used[every, actions]
            keys = np.dstack([every, actions, ahead]).reshape(ways.size, -1)
            keys, inverse = np.unique(keys, axis=0, return_inverse=True)
            ways, pair = inverse.reshape(ways.shape), (keys[:, 0], keys[:, 1])
            layers.append(_Continuations(*pair, order[pair], keys[:, 2:], used[pair]))
        return layers, ways

    def _values(self, tables: Tables) -> Any:
        """Enclose every policy's value, by one backward pass over the ways."""
        (layers, first), horizon = self._layers, len(self._moves)
        moves, ahead = tables.joint.sum(-1), None
        paid = tables.joint if self._members.pays_by_move else tables.chances
        paid = (paid * self._amounts[: len(moves), :, :, : paid.shape[3]]).sum((3, 4))
        starts = np.flatnonzero(tables.initial.form.high.max(axis=-1) > 1e-100)
        # Only the ways that an episode can take are enclosed.
        needed = [np.unique(first[:, starts])]
        for layer in layers[:0:-1]:
            needed.append(np.unique(layer.ways[needed[-1]]))
        for back, layer in enumerate(layers):
            step, kept = (horizon - 1 - back) % len(moves), needed[horizon - 1 - back]
            states, actions, following, ways, used = (part[kept] for part in layer)
            values = paid[step][states, actions]
            if ahead is not None:
                chances = moves[step][states[:, None], actions[:, None], following]
                later = ahead[np.searchsorted(needed[horizon - back], ways)]
                values = values + _expected(chances, later, used > 0)
            ahead = values
        assert ahead is not None
        later = ahead[np.searchsorted(needed[0], first[:, starts])]
        return _expected(tables.initial[starts], later, np.ones(later.shape, bool))

    def _roots(self, tables: Tables, policies: Ints) -> affine.Affine:
        """Enclose the (policies, parts) roots. Steps with the same tables share their parts."""
        theirs, (count, horizon, states) = tables_of(self.reference), policies.shape
        steps, every = max(len(tables.joint), len(theirs.joint)), np.arange(states)
        taken = policies[..., None] == np.arange(self._moves.shape[2])
        mass, kernels = tables.initial, tables.joint
        if self.divergence == "hellinger":
            mass = np.sqrt(mass) * np.sqrt(theirs.initial)
            kernels = np.sqrt(kernels) * np.sqrt(theirs.joint)
        kernels, masses = kernels.sum(-1), []
        for step in range(horizon):
            masses.append(mass[..., None] * taken[:, step])
            if step + 1 < horizon:
                mass = (
                    mass[..., None] * kernels[step % len(kernels)][every, policies[:, step]]
                ).sum(-2)

        if steps == 1 and horizon > 1:
            masses = [sum(masses[1:-1], masses[0]), masses[-1]]
        sides = tables, theirs
        laws = [
            [side.joint[at % len(side.joint)] for side in sides] for at in range(len(masses) - 1)
        ]
        parts = [self._root(tables.initial, theirs.initial)[1] * np.ones((count, 1))]
        for weights, (ours, other) in zip(masses, [*laws, map(self._last, sides)], strict=True):
            cells, roots = self._root(ours, other)
            parts.append(np.sqrt(weights).reshape(count, -1)[:, cells // other[0, 0].size] * roots)
        fields = zip(*(part.form for part in parts), strict=True)
        return affine.Affine(*(np.concatenate(each, axis=1) for each in fields))

    def _last(self, tables: Tables) -> Any:
        """Return what the last step shows. Its next state is unseen, so equal payouts are one."""
        amounts = self._amounts[-1]
        if not (self._members.pays_by_move or self.reference.payouts.chances.shape[3] > 1):
            return tables.chances[-1] * np.ones(amounts[:, :, :1].shape)
        firsts = (amounts[:, :, :, None] == amounts[:, :, None]).argmax(2)[:, :, None]
        merged = firsts == np.arange(len(amounts))[:, None, None]
        return (tables.joint[-1][:, :, None] * merged).sum(3)

    def _root(self, ours: Traced, theirs: Floats) -> tuple[Ints, Any]:
        """Return the cells in which two tables may differ, and the roots of their terms."""
        form, theirs = ours.form, theirs.ravel()
        apart = np.maximum(form.high.max(-1).ravel() - theirs, theirs - form.low.min(-1).ravel())
        cells = np.union1d(np.flatnonzero(apart > 1e-12), apart.argmax())
        chances = ours.flatten()[cells][:, None]
        squares = as_squares(Categorical(), self.divergence, chances, theirs[:, None], cells)
        return cells, squares.roots[0]


def _widened(values: Traced, error: float) -> affine.Affine:
    form = values.form
    return form._replace(error=form.error + error, low=form.low - error, high=form.high + error)


def _expected(chances: Any, values: Any, used: Mask) -> Any:
    """Average along the last axis. The chances sum to 1, so only the differences are multiplied."""
    if values.shape[-1] == 1:
        return values[..., 0]
    rises = (values[..., 1:] - values[..., :1]) * used[..., 1:]
    return values[..., 0] + (chances[..., 1:] * rises).sum(-1)
