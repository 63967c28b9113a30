"""A user's function from parameters to MDPs: its members, and their tables on boxes."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.mdp.policy_table import Branching, branching_from, branching_of
from decopt.classes.mdp.tabular import TRACING, TabularMDP, check_mdp
from decopt.classes.mdp.trajectories import Laws
from decopt.classes.parametric.box import Box
from decopt.classes.parametric.formula import describe_fault, disagreement
from decopt.core.arrays import Floats, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import SUM_TOLERANCE
from decopt.core.references import spelled
from decopt.numerics.intervals.calling import Rebinding, call, watched
from decopt.numerics.intervals.tracing import Traced

_SAMPLE = 64
#: What one cell of a table may hide, where it is taken for 0 or for another action's.
HIDDEN = 1e-11


class Tables(NamedTuple):
    """An MDP in numbers or in forms. An axis along which a table does not vary may be short."""

    #: (S,)
    initial: Any
    #: (H, S, A, S, atoms): the chance of each next state and payout.
    joint: Any
    #: (H, S, A, S, atoms): the chance of each payout, given the next state.
    chances: Any


def tables_of(mdp: TabularMDP) -> Tables:
    """Lay out an MDP's own numbers."""
    transitions = mdp.transitions if mdp.transitions.strides[0] else mdp.transitions[:1]
    return Tables(mdp.initial, transitions[..., None] * mdp.payouts.chances, mdp.payouts.chances)


class MDPMembers:
    """The function with its box, checked on a sample of members."""

    _rebinds = Rebinding.NOTHING
    #: Where the choices that matter were read from the sample, those that members must keep to.
    sampled: Branching | None = None

    def __init__(self, function: Callable[[Any], TabularMDP], box: Box) -> None:
        if not callable(function):
            raise InputError(
                f"function is a {type(function).__name__}; give a function from theta to a "
                "TabularMDP. A list of MDPs is an MDPClass."
            )
        self.function, self.box, self.points = function, box, frozen(box.sample(_SAMPLE))
        self.center = self._call(self.points[0])
        #: Whether a reward depends on the next state.
        self.pays_by_move = max(part.shape[3] for part in self.center.payouts) > 1
        self.laws = Laws([self.at(point) for point in self.points])
        for point, mdp in list(zip(self.points, self.laws.mdps, strict=True))[8::-1]:
            if not all(map(np.allclose, tables_of(mdp), tables_of(self.at(point)))):
                raise InputError(
                    f"{self._at(point)} gave one MDP and then another. It must depend on theta "
                    "alone: draw any random numbers outside it."
                )
        #: Why it cannot be run on boxes, if it cannot.
        self.fault = self._fault()

    def at(self, point: Floats) -> TabularMDP:
        """Return one member, which knows its parameters."""
        mdp, center = copy(self._call(point)), self.center
        check_mdp(mdp, self._at(point), center)
        if mdp.noise != center.noise or not np.array_equal(mdp.payouts[0], center.payouts[0]):
            raise InputError(
                f"{self._at(point)} pays other amounts than at the center of the box, so one "
                "visit would reveal theta. Scale mean rewards that depend on theta into [0, 1], "
                "where they are Bernoulli, or let a fixed reward depend on the next state."
            )
        if self.sampled and not self.sampled.serves(branching_of(Laws([mdp])), "squared"):
            raise InputError(
                f"{self._at(point)} tells apart policies that are alike in all the members that "
                f"were sampled, and {self.fault}. Give the class policies=."
            )
        mdp.theta, mdp.words = frozen(point.copy()), spelled(self.box.names, point)
        return mdp

    def enclose(self, lows: Floats, highs: Floats) -> Tables:
        """Run on boxes. The forms hold at every theta at which the MDP is valid."""
        initial, moves, chances = self._factors(lows, highs)
        if self.center.noise == "fixed":
            return Tables(initial, moves, chances)
        return Tables(initial, moves.like((moves * chances).inside(0.0, 1.0)), chances)

    def _factors(self, lows: Floats, highs: Floats) -> tuple[Traced, Traced, Traced]:
        """Enclose the chances of the first state, of the next state, and of a payout given that."""
        theta, given = Traced.of_boxes(lows, highs, self.box.names), list[Traced]()
        _, states, actions = self.center.shape

        def read(mdp: TabularMDP) -> Traced:
            given.extend(map(theta.holding, mdp.traced))
            return theta

        token = TRACING.set(True)
        try:
            call(self.function, theta, rebinds=self._rebinds, then=read)
        finally:
            TRACING.reset(token)
        transitions, rewards, initial = given
        moves = _normalised(transitions).reshape(-1, states, actions, states, 1)
        if self.center.noise == "fixed":
            if not np.allclose(rewards.form.low, rewards.form.high, rtol=1e-13, atol=1e-100):
                theta.run.refuse("a fixed reward that may depend on theta")
            return _normalised(initial), moves, theta.holding(self.center.payouts.chances)
        wins = theta.like(rewards.inside(0.0, 1.0)).reshape(*self.center.payouts[1].shape[:4], 1)
        chances = theta.like((wins * np.array([-1, 1]) + np.array([1, 0])).inside(0.0, 1.0))
        return _normalised(initial), moves, chances

    def branching(self) -> Branching:
        """Find which choices matter anywhere in the box or, if there is a fault, in the sample."""
        laws = self.laws
        if self.fault is not None:
            return branching_of(laws)
        with np.errstate(all="ignore"):
            initial, moves, chances = self._factors(self.box.low[None], self.box.high[None])
        joint = laws.joint.reshape(*laws.joint.shape[:4], -1)
        may_move = np.broadcast_to(~(moves.form.high[..., 0] <= HIDDEN / 8), (*joint.shape[:4], 1))
        may_move, own = may_move.copy(), [_identity(it, joint.shape[:3]) for it in (moves, chances)]
        if not self.pays_by_move:  # The last next state is unseen, and tells nothing.
            may_move[-1], own[0][-1] = False, 0.0
        return branching_from(
            np.hstack([laws.initial, ~(initial.form.high <= HIDDEN / 8)]),
            np.concatenate([joint, may_move], -1),
            np.concatenate([laws.amounts, *own], -1),
        )

    def _fault(self) -> str | None:
        faults = {}
        for self._rebinds in Rebinding:
            try:
                with np.errstate(all="ignore"), watched(self._rebinds):
                    forms = self.enclose(self.points, self.points)
                    self.enclose(self.box.low[None], self.box.high[None])
            except Exception as error:
                faults[self._rebinds] = describe_fault(error, "function")
            else:
                numbers = zip(*map(tables_of, self.laws.mdps), strict=True)
                found = (
                    disagreement(form.form, np.array(np.broadcast_arrays(*values)), "function")
                    for form, values in zip(forms, numbers, strict=True)
                )
                return next(filter(None, found), None)
        return faults[Rebinding.FUNCTIONS]

    def _call(self, point: Floats) -> TabularMDP:
        try:
            found = self.function(self.box.argument(point.copy()))
        except Exception as error:
            cause = f"is no MDP: {error}" if isinstance(error, InputError) else f"raised {error!r}."
            raise InputError(
                f"{self._at(point)} {cause} It takes theta, and must work on the whole box."
            ) from error
        return check_mdp(found, f"The value of {self._at(point)}")

    def _at(self, point: Floats) -> str:
        return f"function at {spelled(self.box.names, point)}"


def _identity(table: Traced, shape: tuple[int, ...]) -> Floats:
    """Describe each (step, state, action), so that two are equal only if they are on the whole box.

    Equal enclosures prove that where a table is affine in theta. Any other gets a mark of its own.
    """
    form = table.form
    terms = np.concatenate([form.center[..., None, :], form.slopes], axis=-2)
    terms = (terms * (4 * terms.shape[-2] / HIDDEN)).round().reshape(*terms.shape[:3], -1)
    is_affine = (form.error <= HIDDEN / 8).all(axis=(3, 4, 5))
    marks = np.where(is_affine, 0.0, 1.0 + np.arange(shape[2]))
    parts = np.broadcast_to(terms, (*shape, terms.shape[-1])), np.broadcast_to(marks, shape)
    return np.concatenate([parts[0] + 0.0, parts[1][..., None]], axis=-1)


def _normalised(chances: Traced) -> Traced:
    """Divide by the sums, as ``TabularMDP`` does. Valid ones are all but 1."""
    chances = chances.like(chances.inside(0.0, 1 + SUM_TOLERANCE))
    sums = chances.sum(-1, keepdims=True).inside(1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE)
    return chances.like((chances / chances.like(sums)).inside(0.0, 1.0))
