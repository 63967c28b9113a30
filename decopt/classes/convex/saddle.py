"""A primal-dual interior-point method for the DEC of a convex class.

For each decision ``b`` the adversary holds a point ``z_b`` of a region, and is paid as if ``b``
were best there::

    min_p max_b max_z  p.payoff_b(z)
    with inequalities @ z <= right_side and equalities @ z fixed

The payoff is concave in ``z``. Given ``p`` and the prior over ``b``, the points do not interact,
so a Newton step is one small solve for each ``b`` and one that joins them. The path followed is
the cone program's central path, without the variables that only serve to state the cones.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from decopt.classes.convex import saddle_steps as steps
from decopt.core.arrays import Floats, Ints

_MAX_STEPS = 200
#: A careful step keeps this share of the gap, and moves p and the prior by at most the other.
_CAREFUL_CENTERING = 0.3
_CAREFUL_CHANGE = 0.6
#: A path is resumed where its equations miss by at most this many times their slack.
_MOST_MISS = 50.0


class Region(NamedTuple):
    """The directions of a region's inequalities and of its equalities."""

    inequalities: Floats
    #: The row and the column of each of their nonzero ``entries``.
    rows: Ints
    columns: Ints
    entries: Floats
    equalities: Floats
    #: Where each row's entries start, and how far apart two columns of one row can lie.
    starts: Ints
    band: int

    @classmethod
    def of(cls, inequalities: Floats, equalities: Floats) -> "Region":
        """Index the inequalities' nonzero entries. The equalities must be independent."""
        rows, columns = np.nonzero(inequalities)
        starts = np.searchsorted(rows, np.arange(len(inequalities) + 1))
        size = inequalities.shape[1]
        band = int(np.max(columns - columns[starts[rows]], initial=0))
        if len(equalities) or 2 * band > size:
            band = size + len(equalities)
        parts: Any = inequalities, rows, columns, inequalities[rows, columns], equalities, starts
        matrix, rows, columns, entries, equalities, starts = map(np.ascontiguousarray, parts)
        return cls(matrix, rows, columns, entries, equalities, starts, band)


class Adversary(Protocol):
    """The payoff on a region. A position has one row for each ``b``, in the adversary's form."""

    region: Region

    def shift(self, steps: Floats) -> Floats:
        """Turn steps of ``z`` into steps of the position."""

    def evaluate(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        """Return the (b, decisions) payoffs, and the (b, z) gradient of ``p.payoff``."""

    def derivatives(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        """Return the payoff's (b, z, decisions) slopes, and minus the Hessian of ``p.payoff``.

        There is one Hessian for each ``b``, or one for all, and it fits the region's band. Where
        the payoff at ``a`` is ``z[b]`` plus a function of ``z[a]``, each array may give just its
        diagonal, with a last axis of length 1.
        """


class Iterate(NamedTuple):
    """A point near the path. ``value`` and ``gap`` are the method's own, and prove nothing."""

    p: Floats
    position: Floats
    slacks: Floats
    multipliers: Floats
    equality_multipliers: Floats
    value: float
    gap: float
    #: All the unknowns but the position.
    state: Floats


def follow_path(
    adversary: Adversary,
    position: Floats,
    slacks: Floats,
    scale: float,
    *,
    p: Floats | None = None,
    prior: Floats | None = None,
    careful: bool = False,
) -> Iterator[Iterate]:
    """Yield iterates, from a start inside the region. The caller stops when it is content.

    ``scale`` is a generous guess at the payoffs that matter. A ``p`` or a positive ``prior`` that
    is given stays fixed. A ``careful`` run takes short steps that stay near the path.
    """
    state = _first_state(adversary, position, slacks, scale, prior)
    return _Path(adversary, state, position, slacks.shape[1], p, prior).follow(careful)


def resume_path(adversary: Adversary, near: Iterate) -> Iterator[Iterate] | None:
    """Do the same from an iterate of a similar program, unless that is too far from this path."""
    with np.errstate(all="ignore"):
        path = _Path(adversary, near.state, near.position, near.slacks.shape[1], None, None)
        misses = path.residuals[:, [steps.ROW, steps.COLUMN]]
        share = np.abs(misses / near.state[:, [steps.SHORTFALL, steps.EXCESS]]).max()
    return path.follow(False) if share <= _MOST_MISS else None


def _weight(faces: int) -> float:
    """The products of ``p`` and of the prior stand for many cones each, so they aim higher."""
    return max(1.0, faces / 2)


def _first_state(
    adversary: Adversary, position: Floats, slacks: Floats, scale: float, prior: Floats | None
) -> Floats:
    count, faces = slacks.shape
    uniform, weight = np.full(count, 1 / count), _weight(faces)
    prior = uniform if prior is None else prior
    payoff, _ = adversary.evaluate(position, uniform)
    level, middle = scale + float(np.abs(payoff).max()), float(payoff.mean())
    shortfall = level / (count * prior)
    head = np.empty((count, steps.SLACKS))
    head[:, steps.CEILING] = middle + level * (1 + faces / weight)
    head[:, steps.FLOOR], head[:, steps.EXCESS] = middle - level, level
    head[:, steps.P], head[:, steps.PRIOR], head[:, steps.SHORTFALL] = uniform, prior, shortfall
    equalities = np.zeros((count, len(adversary.region.equalities)))
    return np.hstack([head, slacks, shortfall[:, None] / weight / slacks, equalities])


class _Path:
    """The unknowns, laid out as :mod:`decopt.classes.convex.saddle_steps` says."""

    def __init__(
        self,
        adversary: Adversary,
        state: Floats,
        position: Floats,
        faces: int,
        p: Floats | None,
        prior: Floats | None,
    ) -> None:
        self.adversary, self.held_p = adversary, p
        self.holds = p is not None, prior is not None
        shares = np.append([_weight(faces)] * 2, np.ones(faces))
        self.faces, self.shares = faces, shares / (len(state) * shares.sum())
        self._settle(state, position)

    def follow(self, careful: bool) -> Iterator[Iterate]:
        """Yield iterates until rounding spoils them."""
        for _ in range(_MAX_STEPS):
            with np.errstate(all="ignore"):
                point = self.advance(careful)
            if not 0 < point.gap < np.inf:
                return
            yield point

    def advance(self, careful: bool) -> Iterate:
        """Take one predictor-corrector step."""
        adversary, state, now = self.adversary, self.state, self.residuals
        region = adversary.region
        slopes, curvature = adversary.derivatives(self.position, self.p)
        local = region.band, *steps.factor_points(*region, state, curvature)
        joint = steps.factor_joint(*local, state, self.p, self.payoff, slopes, now, *self.holds)
        system, change = (
            (*region[1:4], *local, *joint, state, self.p, slopes),
            np.empty_like(state),
        )
        if careful:
            aim, centering, ease = now, _CAREFUL_CENTERING, 0.0
        else:
            points, reach = steps.step(*system, now, change)
            ease = min(1.0, 0.99 * reach)
            change *= ease
            change += state
            _, _, aim, gap = self._measure(change, self.position + ease * adversary.shift(points))
            centering = min(1.0, abs(gap) / self.gap) ** 2
        steps.correct(aim, now, ease, centering * self.gap * self.shares)
        points, reach = steps.step(*system, aim, change)
        length = min(1.0, (0.9 + 0.099 * min(ease, reach) ** 4) * reach)
        if careful:
            both = slice(steps.P, steps.PRIOR + 1)
            length = min(length, _CAREFUL_CHANGE / np.abs(change[:, both] / state[:, both]).max())
        change *= length
        state = np.add(change, state, out=change)
        self._settle(state, self.position + length * adversary.shift(points))
        rest, faces = state[:, steps.SLACKS :], self.faces
        parts = rest[:, :faces], rest[:, faces : 2 * faces], rest[:, 2 * faces :]
        value = state[0, steps.FLOOR if self.holds[1] else steps.CEILING]
        return Iterate(self.p, self.position, *parts, float(value), self.gap, state)

    def _settle(self, state: Floats, position: Floats) -> None:
        self.state, self.position = state, position
        self.p, self.payoff, self.residuals, self.gap = self._measure(state, position)

    def _measure(self, state: Floats, position: Floats) -> tuple[Floats, Floats, Floats, float]:
        p = state[:, steps.P].copy() if self.held_p is None else self.held_p
        payoff, gradient = self.adversary.evaluate(position, p)
        return p, payoff, *steps.measure(*self.adversary.region[:5], state, p, payoff, gradient)
