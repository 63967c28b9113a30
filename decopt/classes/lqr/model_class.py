"""How a user states a class of linear-quadratic regulators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import Extent
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.finite.table import MemberTable
from decopt.classes.lqr.rollouts import Rollouts, Task, as_matrix, as_system
from decopt.core.arrays import Floats, frozen
from decopt.core.display import counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_number, check_size
from decopt.core.names import Names, as_names
from decopt.core.references import ReferenceLike

MAX_HORIZON = 10_000
#: The most systems x gains x steps x states^3, which takes some seconds for each reference.
MAX_WORK = 2 * 10**7


class LQRClass(FiniteClass):
    """Finitely many systems ``x' = A x + B u + sigma w``, where a decision plays ``u = K x``.

    A round is a run of H steps. It pays minus the sum of ``x'Q x + u'R u`` over steps 0 to H - 1,
    and shows the (H + 1, states) array of its states. Hellinger and KL are those of whole runs, and
    squared error compares mean rewards. A reference or a truth may be any pair ``(A, B)``.

    Parameters
    ----------
    systems
        Pairs ``(A, B)`` of shapes (states, states) and (states, inputs), in a list or by name.
    gains
        The (inputs, states) matrices K, in a list or by name. Where a text has ``u = -K x``,
        negate its gain.
    horizon
        H.
    state_cost, action_cost
        Q and R, positive semidefinite. A number is that multiple of the identity, by default 1.
    sigma
        The standard deviation of the noise in each state.
    start
        The first state, by default 0.

    Examples
    --------
    >>> models = LQRClass([(0.9, 1.0), (0.5, 1.0)], [-0.9, -0.5], horizon=3)
    >>> models.means.round(2).tolist()
    [[-3.62, -2.7], [-3.91, -2.5]]
    """

    distributions: Rollouts
    joins_references = True

    def __init__(
        self,
        systems: Any,
        gains: Any,
        horizon: int,
        *,
        state_cost: ArrayLike | None = None,
        action_cost: ArrayLike | None = None,
        sigma: float = 1.0,
        start: ArrayLike | None = None,
    ) -> None:
        model_names, pairs = _listed(systems, "systems")
        decision_names, matrices = _listed(gains, "gains")
        states, width = shape = as_system(pairs[0], f"systems[{model_names[0]}]").shape
        inputs, horizon = width - states, as_count(horizon, "horizon", high=MAX_HORIZON)
        work = len(pairs), len(matrices), horizon, states**3
        check_size(work, "The table of systems by gains by steps by states cubed", MAX_WORK)
        systems = [
            as_system(pair, f"systems[{name}]", shape)
            for name, pair in zip(model_names, pairs, strict=True)
        ]
        gains = [
            _shaped(gain, f"gains[{name}]", inputs, states)
            for name, gain in zip(decision_names, matrices, strict=True)
        ]
        task = Task(
            frozen(np.array(gains)),
            horizon,
            _cost(state_cost, "state_cost", states),
            _cost(action_cost, "action_cost", inputs),
            as_number(sigma, "sigma", low=1e-30, high=1e30),
            _shaped(np.zeros(states) if start is None else start, "start", states, 1)[:, 0],
        )
        rollouts = Rollouts(frozen(np.array(systems)), task)
        MemberTable.__init__(self, rollouts, model_names, decision_names)

    def outside(self, reference: ReferenceLike, argument: str) -> Floats:
        return as_system(reference, argument, self.distributions.systems.shape[1:])

    def extent(self) -> Extent:
        return Extent()

    def _title(self) -> str:
        (systems, gains), task = self.means.shape, self.distributions.task
        run = f"{counted(len(task.start), 'state')}, {counted(task.horizon, 'step')}"
        return f"LQRClass: {counted(systems, 'system')} x {counted(gains, 'gain')}; {run}"


def _listed(given: Any, argument: str) -> tuple[Names, list[Any]]:
    is_named = isinstance(given, Mapping)
    if not (items := list(given.values() if is_named else given if np.iterable(given) else ())):
        raise InputError(f"{argument} is {given!r:.40}; give a list or a dict of at least one.")
    return as_names(given if is_named else None, len(items), argument), items


def _shaped(values: Any, argument: str, rows: int, columns: int) -> Floats:
    if (matrix := as_matrix(values, argument, column=columns == 1)).shape != (rows, columns):
        raise InputError(f"{argument} has shape {matrix.shape}; give {rows} x {columns} numbers.")
    return matrix


def _cost(values: Any, argument: str, size: int) -> Floats:
    if values is None or np.isscalar(values):
        values = np.eye(size) * (1.0 if values is None else as_number(values, argument))
    cost = _shaped(values, argument, size, size)
    if (least := np.linalg.eigvalsh(cost + cost.T)[0] / 2) < -1e-9 * np.abs(cost).max():
        raise InputError(
            f"{argument} has the eigenvalue {least:.3g}; give a positive semidefinite matrix. It "
            "is a cost, and the reward is its negative."
        )
    return cost
