"""The Gaussian trajectories of linear systems under linear gains, in closed form.

An unstable loop amplifies rounding, and its cost dwarfs the others'. So the recursions run in
decimals, with more digits than the loops can amplify, and each number is rounded once at the end.
"""

import math
from contextlib import AbstractContextManager
from decimal import Context, Decimal, localcontext
from typing import Any, NamedTuple, Self

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats
from decopt.core.names import Names
from decopt.noise.distributions import Distributions, Model

#: The largest cost, and the most by which a second moment may pass the noise's.
MAX_COST = 1e60
_exact: Any = np.frompyfunc(Decimal, 1, 1)


class Task(NamedTuple):
    """All that the systems of a class share."""

    gains: Floats
    horizon: int
    state_cost: Floats
    action_cost: Floats
    sigma: float
    start: Floats

    def loops(self, systems: Any) -> Any:
        """Return ``A + B K`` for each ``[A B]`` and gain, in floats or in decimals."""
        size, gains = len(self.start), _exact(self.gains) if systems.dtype == object else self.gains
        return systems[:, None, :, :size] + systems[:, None, :, size:] @ gains

    def digits(self, systems: Floats) -> AbstractContextManager[Context]:
        """Keep 50 digits beyond what these systems' loops can amplify."""
        growth = max(float(np.linalg.norm(self.loops(systems), 2, axis=(2, 3)).max()), 1.0)
        return localcontext(Context(prec=50 + min(int(2 * self.horizon * math.log10(growth)), 300)))

    def moments(self, systems: Floats) -> tuple[Any, Floats]:
        """Return the sums of ``E[x x']`` over the steps, in decimals, and the mean rewards."""
        with self.digits(systems):
            loops, gains = self.loops(_exact(systems)), _exact(self.gains)
            noise = np.eye(len(self.start), dtype=object) * Decimal(self.sigma) ** 2
            total = moment = np.outer(_exact(self.start), _exact(self.start)) + 0 * loops
            for _ in range(self.horizon - 1):
                moment = loops @ moment @ loops.mT + noise
                total = total + moment
            costs = _exact(self.state_cost) + gains.mT @ _exact(self.action_cost) @ gains
            return total, -(costs * total).sum(axis=(2, 3)).astype(float)

    def hellinger(self, systems: Floats, other: Floats) -> Floats:
        """Return the squared Hellinger distances from one system.

        The affinity is the mean of ``exp(-sum |D x|^2 / (8 sigma^2))`` along the average of the two
        loops, where D is their difference. A Kalman filter takes it one row of D at a time.
        """
        with self.digits(np.concatenate([systems, other])):
            one, two = self.loops(_exact(systems)), self.loops(_exact(other))
            loops, rows = (one + two) / 2, np.moveaxis((one - two) / 2, 2, 0)[..., None, :]
            mean, spread = (_exact(self.start) / Decimal(self.sigma))[:, None], 0 * loops
            # The determinant less 1, and the exponent that the start adds.
            excess = exponent = 0 * loops[..., :1, :1]
            for _ in range(self.horizon):
                for row in rows:
                    along, miss = spread @ row.mT, row @ mean
                    variance = row @ along
                    gain = along / (1 + variance)
                    excess = excess + variance * (1 + excess)
                    exponent = exponent + miss * miss / (1 + variance)
                    mean, spread = mean - gain * miss, spread - gain * along.mT
                mean = loops @ mean
                spread = loops @ spread @ loops.mT + np.eye(len(self.start), dtype=object)
        logs = np.log1p(excess.astype(float)) + exponent.astype(float)
        return np.asarray(-2 * np.expm1(-logs[..., 0, 0] / 2))


def as_system(system: Any, argument: str, shape: tuple[int, ...] | None = None) -> Floats:
    """Join a pair ``(A, B)`` into ``[A B]``. A number is a 1 x 1 matrix, and a flat B a column."""
    if not (isinstance(system, np.ndarray) and system.shape == shape):
        if not isinstance(system, (tuple, list, np.ndarray)) or len(system) != 2:
            raise InputError(f"{argument} is {system!r:.40}; give a pair (A, B) of matrices.")
        a = as_matrix(system[0], f"A of {argument}")
        b = as_matrix(system[1], f"B of {argument}", column=True)
        if not len(a) == a.shape[1] == len(b):
            raise InputError(
                f"{argument} has A of shape {a.shape} and B of shape {b.shape}; give (states, "
                "states) and (states, inputs)."
            )
        system = np.hstack([a, b])
    if shape not in (None, system.shape):
        raise InputError(
            f"{argument} has [A B] of shape {system.shape}, but the class has {shape}. Give every "
            "system the same numbers of states and inputs."
        )
    return as_floats(system, argument, ("states", "states and inputs"))


def as_matrix(values: Any, argument: str, *, column: bool = False) -> Floats:
    """Copy a matrix. A number is 1 x 1, and a flat list is a row or else a column."""
    if (axes := np.asarray(values, dtype=object).ndim) > 1:
        return as_floats(values, argument, ("rows", "columns"))
    flat = as_floats(values if axes else [values], argument, ("entries",))
    return flat[:, None] if column else flat[None]


class Rollouts(Distributions):
    """Trajectories of the (models, states, states + inputs) systems ``[A B]``.

    A model's ``parameters`` are its system, and the sums of its second moments.
    """

    kind = "lqr"
    compares_means = False
    reference_layout = ("states", "states and inputs")
    probability_error = EPS

    def __init__(self, systems: Floats, task: Task) -> None:
        self.systems, self.task, self._loops = systems, task, task.loops(systems)
        self._moments, means = task.moments(systems)
        sizes = np.maximum(-means, self._moments.max(axis=(2, 3)).astype(float) / task.sigma**2)
        if sizes.max() > MAX_COST:
            system, gain = np.unravel_index(sizes.argmax(), sizes.shape)
            raise InputError(
                f"Under gains[{gain}], the cost or the variance of system {system} reaches "
                f"{sizes.max():.3g}; the limit is {MAX_COST:g}. Drop that gain, or shorten the "
                "horizon."
            )
        super().__init__(means)
        # The rest of a mean's rounding is a share of its gap, which every use of a gap pads for.
        self.mean_error = EPS * float(np.abs(self.best_means).max())
        self._known: dict[bytes, Floats] = {}

    @property
    def hellinger_constant(self) -> None:
        return None

    def take(self, rows: Ints) -> Self:
        return type(self)(self.systems[rows], self.task)

    def member(self, index: int) -> Model:
        parameters = self.systems[index], self._moments[index]
        return Model(self.means[index].copy(), parameters, self.mean_error)

    def outside(self, reference: Any, decision_names: Names) -> Model:
        system = as_system(reference, "reference", self.systems.shape[1:])
        return Rollouts(system[None], self.task).member(0)

    def mix(self, weights: Floats) -> Model:
        return self.averaged_means(weights)

    def drift(self, model: Model, divergence: str) -> float:
        unpadded = EPS * (self.largest_mean + float(np.abs(model.means).max()))
        return super().drift(model, divergence) + unpadded * (divergence == "squared")

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        (system, moments), task = _parameters(model), self.task
        if divergence == "kl":
            with task.digits(self.systems):
                apart = task.loops(_exact(self.systems) - _exact(system))
                sums = (apart @ (moments if reverse else self._moments) * apart).sum(axis=(2, 3))
                return np.asarray((sums / (2 * Decimal(task.sigma) ** 2)).astype(float))
        if (key := system.tobytes()) not in self._known:
            if len(self._known) > len(self.systems):
                self._known.clear()
            self._known[key] = task.hellinger(self.systems, system[None])
        return self._known[key].copy()

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        states, sigma = self._states(outcome), self.task.sigma
        misses = (states[1:] - states[:-1] @ self._loops[:, decision].mT) / sigma
        constant = misses[0].size * math.log(2 * math.pi * sigma**2)
        return np.asarray(-(np.square(misses).sum(axis=(1, 2)) + constant) / 2)

    def reward(self, decision: int, outcome: Any) -> float:
        task, states = self.task, self._states(outcome)[:-1]
        inputs = states @ task.gains[decision].T
        return -float(
            np.vdot(states @ task.state_cost, states) + np.vdot(inputs @ task.action_cost, inputs)
        )

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Floats:
        task = self.task
        loop = task.loops(_parameters(model)[0][None])[0, decision]
        states = np.vstack([task.start, rng.normal(0, task.sigma, (task.horizon, len(loop)))])
        for step in range(task.horizon):
            states[step + 1] += loop @ states[step]
        return states

    def _states(self, outcome: Any) -> Floats:
        """Check the H states that follow the start, with or without it, and put it first."""
        start, horizon = self.task.start, self.task.horizon
        states = as_matrix(outcome, "outcome", column=True)
        if states.shape == (horizon, len(start)):
            return np.vstack([start, states])
        if states.shape != (horizon + 1, len(start)):
            raise InputError(
                f"outcome has shape {states.shape}; give the start and the {horizon} states that "
                f"follow it, of shape {(horizon + 1, len(start))}."
            )
        if not np.allclose(states[0], start, atol=1e-6 * self.task.sigma):
            raise InputError(
                f"outcome begins at {states[0].tolist()}, but the class starts at "
                f"{start.tolist()}. Give a run from there, or build the class with that start=."
            )
        return states


def _parameters(model: Model) -> tuple[Floats, Any]:
    if model.parameters is None:
        raise InputError(
            "A Mixture of systems is not Gaussian, and has no closed-form Hellinger or KL. Use "
            'Randomized with the same weights, or divergence="squared".'
        )
    system, moments = model.parameters
    return system, moments
