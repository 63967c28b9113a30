"""A user's function from parameters to MDPs: its members, and their tables on boxes."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.mdp.policy_table import Branching, branching_from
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
#: Ends of enclosures that agree to this many decimals are taken for the same.
_DECIMALS = 13
#: What that, in one cell of a table, may hide.
HIDDEN = 10.0**-_DECIMALS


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
        mdp.theta, mdp.words = frozen(point.copy()), spelled(self.box.names, point)
        return mdp

    def enclose(self, lows: Floats, highs: Floats) -> Tables:
        """Run on boxes. The forms hold at every theta at which the MDP is valid."""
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
            return Tables(_normalised(initial), moves, theta.holding(self.center.payouts.chances))
        wins = theta.like(rewards.inside(0.0, 1.0)).reshape(*self.center.payouts[1].shape[:4], 1)
        chances = theta.like((wins * np.array([-1, 1]) + np.array([1, 0])).inside(0.0, 1.0))
        return Tables(_normalised(initial), theta.like((moves * chances).inside(0.0, 1.0)), chances)

    def branching(self) -> Branching:
        """Find which choices matter in the sample or, by the enclosures, anywhere in the box."""
        laws = self.laws
        first, joint = laws.initial, laws.joint.reshape(*laws.joint.shape[:4], -1)
        if self.fault is None:
            with np.errstate(all="ignore"):
                initial, whole, chances = self.enclose(self.box.low[None], self.box.high[None])
            first = np.hstack([first, initial.form.high.round(_DECIMALS)])
            ends = np.concatenate([whole.form.low, whole.form.high], -1)
            ends = np.broadcast_to(ends, (len(joint), *ends.shape[1:])).copy()
            if not self.pays_by_move:  # The last next state is unseen, and tells nothing.
                ends[-1] = np.concatenate([chances.form.low, chances.form.high], -1)[-1]
            joint = np.concatenate([joint, ends.reshape(*joint.shape[:4], -1).round(_DECIMALS)], -1)
        return branching_from(first, joint + 0.0, laws.amounts)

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


def _normalised(chances: Traced) -> Traced:
    """Divide by the sums, as ``TabularMDP`` does. Valid ones are all but 1."""
    chances = chances.like(chances.inside(0.0, 1 + SUM_TOLERANCE))
    sums = chances.sum(-1, keepdims=True).inside(1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE)
    return chances.like((chances / chances.like(sums)).inside(0.0, 1.0))
