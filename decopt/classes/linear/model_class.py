"""Mean rewards that are linear in known features, under any linear feedback."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import (
    AtContext,
    Chart,
    Environment,
    Extent,
    LinearFeedback,
    ModelClass,
    heavy,
)
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.linear.ball_program import BallProgram
from decopt.classes.linear.ball_solver import Ball
from decopt.classes.linear.inputs import (
    MAX_FEATURES,
    check_ball,
    kernel_features,
    observability,
    own_rewards,
    read_features,
    read_graph,
    read_matrices,
    shared_rows,
)
from decopt.classes.linear.program import LinearDecProgram, LinearStructure
from decopt.classes.linear.whitening import Readings, whiten
from decopt.core.arrays import Floats, Mask, frozen
from decopt.core.deadline import Deadline
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import (
    MAX_MAGNITUDE,
    as_count,
    as_number,
    as_vector,
    cell,
    check_size,
    is_sparse,
)
from decopt.core.names import Labels, Names, listing
from decopt.core.program import Program
from decopt.core.references import ReferenceLike, Weighted
from decopt.noise import Gaussian
from decopt.numerics.games.program import check_scale

_LEAST_RADIUS = 1e-50
#: How far a reference may lie from a linear model, as a share of its largest mean. Means
#: rounded to float32 pass.
_REFERENCE_TOLERANCE = 1e-6

_OBSERVED = "The squared error is that of what a decision observes, not of its own reward."


class LinearClass(Printable, ModelClass):
    """Every model with mean rewards ``features @ theta``, for theta in R^d or in a ball.

    Decision a observes ``O_a theta``, and its divergence is ``|O_a (theta - theta_R)|^2``. With
    ``V(p) = sum_a p_a O_a' O_a`` and the reference's means r, the DEC over R^d is::

        min_p max_b  r(b) - p.r + |x_b - X'p|^2 in V(p)^-1, over 4 gamma

    Parameters
    ----------
    features : (decisions, d)
        An array, nested lists or a pandas frame, whose index becomes the names. Any rank will do.
    observations
        One (k, d) matrix ``O_a`` for each decision, in order or in a dict by name. k may differ
        and may be 0, and one row may be given bare. ``None`` is bandit feedback, ``O_a = x_a'``.
    radius
        A bound on the length of theta. Under bandit feedback, any means may then be the reference.
        Under other feedback, a reference's means stand for the shortest theta that gives them.
    decision_names
        Distinct names; by default the positions, as strings.

    Attributes
    ----------
    graph
        For a class made by :meth:`from_graph`, the (decisions, decisions) chances; else ``None``.
    observability
        For such a class, ``"strong"``, ``"weak"`` or ``"none"``; else ``None``.

    Examples
    --------
    >>> from decopt import dec
    >>> arms = LinearClass([[1, 0], [-1, 0], [0, 1], [0, -1]])
    >>> round(dec(arms, 10.0, reference=[0, 0, 0, 0]).value, 6)
    0.05
    """

    graph: Floats | None = None
    observability: str | None = None
    radius: float | None = None

    is_linear = True

    def __init__(
        self,
        features: ArrayLike,
        *,
        observations: Any = None,
        radius: float | None = None,
        decision_names: Labels = None,
    ) -> None:
        table, names = read_features(features, decision_names)
        if radius is not None:
            self.radius = as_number(radius, "radius", low=_LEAST_RADIUS, high=1 / _LEAST_RADIUS)
            check_ball(*table.shape)
        if observations is None:
            self._adopt(table, names, own_rewards(table), "bandit feedback", ())
            return
        self.observations = read_matrices(observations, names, table.shape[1])
        self._adopt(
            table, names, shared_rows(self.observations), "partial monitoring", (_OBSERVED,)
        )

    @classmethod
    def bandit(cls, arms: int, *, decision_names: Labels = None) -> Self:
        """Unrelated arms, each of which observes its own reward. The class is all of R^arms.

        >>> from decopt import dec
        >>> round(dec(LinearClass.bandit(3), 10.0, reference=[0.5, 0.4, 0.1]).value, 6)
        0.05
        """
        if np.iterable(arms):
            raise InputError("arms is not a count. For features, use LinearClass(features).")
        return cls(np.eye(as_count(arms, "arms", high=MAX_FEATURES)), decision_names=decision_names)

    @classmethod
    def from_kernel(
        cls, gram: ArrayLike, radius: float = 1.0, *, decision_names: Labels = None
    ) -> Self:
        """The functions of norm at most ``radius`` in a kernel's space, under bandit feedback.

        Parameters
        ----------
        gram : (decisions, decisions)
            The kernel between each pair of decisions. Eigenvalues below rounding are dropped.
        decision_names
            Distinct names; by default a frame's index, or else the positions.

        Returns
        -------
        LinearClass
            A ball whose ``features`` are a root of ``gram``.

        Examples
        --------
        >>> from decopt import dec
        >>> round(dec(LinearClass.from_kernel(np.eye(2)), 0.0, reference=[0, 0]).value, 4)
        0.7071
        """
        features, names = kernel_features(gram, decision_names)
        radius = as_number(radius, "radius", strict=True)
        return cls(features, radius=radius, decision_names=names)

    @classmethod
    def from_graph(
        cls,
        graph: Any,
        *,
        weight: str | None = "weight",
        self_loops: bool = False,
        decision_names: Labels = None,
    ) -> Self:
        """Unrelated decisions, where playing a reveals the reward of j with chance ``W[a, j]``.

        Parameters
        ----------
        graph
            A networkx graph, directed or not, whose nodes are the decisions; or the matrix W.
        weight
            The edge attribute that holds the chance. ``None``, or a graph with no weights, gives
            every edge the chance 1.
        self_loops
            Whether every decision also reveals its own reward, whatever the graph says.
        decision_names
            Distinct names; by default the nodes.

        Examples
        --------
        >>> import networkx
        >>> LinearClass.from_graph(networkx.star_graph(3)).observability
        'weak'
        """
        chances, names = read_graph(graph, weight, self_loops, decision_names)
        features, (played, revealed) = frozen(np.eye(len(names))), chances.nonzero()
        rows, columns = np.unique(revealed, return_inverse=True)
        feedback = Readings(features[rows], played, columns, chances[played, revealed])
        models = cls.__new__(cls)
        models.graph = chances
        models.observability, verdict = observability(chances, names)
        models._adopt(features, names, feedback, "feedback graph", (_OBSERVED, verdict))
        return models

    def _adopt(
        self, features: Floats, names: Names, feedback: Readings, kind: str, notes: tuple[str, ...]
    ) -> None:
        #: The (decisions, d) features.
        self.features = features
        self.decision_names = names
        self._feedback, self._kind, self._notes = feedback, kind, notes

    @cached_property
    def observations(self) -> tuple[Floats, ...]:
        """One (k, d) matrix for each decision. For a graph, its rows are ``sqrt(W[a, j]) e_j``."""
        if self.graph is None:
            return tuple(self.features[:, None, :])
        check_size((len(self._feedback.rows), len(self.graph)), "The observation matrices")
        return tuple(frozen(np.diag(np.sqrt(row))[row > 0]) for row in self.graph)

    @property
    def rank(self) -> int:
        """The rank of the features, to within rounding."""
        return int(self._span.shape[1])

    @property
    def dimension(self) -> float:
        return min(len(self.decision_names), max(self.rank, 1))

    @cached_property
    def feedback(self) -> LinearFeedback:
        if self.graph is not None or self._feedback.probes is self.features:
            return LinearFeedback(self.features, self.graph)
        own = all(map(np.array_equal, self.observations, self.features[:, None]))
        return LinearFeedback(self.features, None, None if own else self.observations)

    def extent(self) -> Extent:
        if self.graph is not None:  # Its means are free, so any outcomes fit.
            return Extent()
        return Extent(radius=np.inf if self.radius is None else self.radius)

    def at_context(self, context: Any) -> AtContext:
        """At a round's own feedback graph, or at its own (decisions, d) array of features."""
        names = self.decision_names
        if self.graph is None:
            models = LinearClass(context, radius=self.radius)
            return AtContext(models, models.decision_names, models.dimension, context, context)
        chances, nodes = read_graph(context, "weight", False, None)
        is_matrix = isinstance(context, (np.ndarray, list, tuple)) or is_sparse(context)
        if not (is_matrix and len(nodes) == len(names)):
            if set(nodes) != set(names):
                raise InputError(
                    f"context is a graph on {listing(nodes)}; give one on the class's decisions, "
                    f"{listing(names)}."
                )
            order = [nodes.index(name) for name in names]
            chances = frozen(chances[np.ix_(order, order)])
        models = LinearClass.from_graph(chances, decision_names=names)
        return AtContext(models, names, models.dimension, chances)

    def informed_program(self, gamma: float, means: Floats, rows: Floats) -> LinearDecProgram:
        """Compile the DEC over R^d at checked means, where every decision also reads ``rows``.

        :meta private:
        """
        probes, decisions, read, chances = self._feedback
        everyone, added = np.indices((len(means), len(rows))).reshape(2, -1)
        feedback = Readings(
            np.concatenate([probes, rows]),
            np.concatenate([decisions, everyone]),
            np.concatenate([read, len(probes) + added]),
            np.concatenate([chances, np.ones(len(added))]),
        )
        with np.errstate(all="ignore"):
            frame = whiten(self.features, feedback.probes)
        structure = LinearStructure(self.features, feedback, frame, self.decision_names, ())
        return LinearDecProgram(structure, gamma, means)

    @cached_property
    def _structure(self) -> LinearStructure:
        with np.errstate(all="ignore"):
            frame = whiten(self.features, self._feedback.probes)
        names = self.decision_names
        return LinearStructure(self.features, self._feedback, frame, names, self._notes)

    @cached_property
    def _span(self) -> Floats:
        """Orthonormal columns that span the mean rewards of the class."""
        if self.graph is not None:
            return self.features
        is_bandit = self._feedback.probes is self.features
        frame = self._structure.frame if is_bandit else whiten(self.features, self.features)
        return np.asarray(np.linalg.qr(frame.features).Q)

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> Program:
        if divergence != "squared":
            raise InputError(
                f'divergence is "{divergence}", but a LinearClass has means alone. Use "squared"; '
                "under Gaussian noise, KL at gamma is squared error at gamma / (2 sigma^2)."
            )
        if gamma > MAX_MAGNITUDE:
            raise InputError(f"gamma is {gamma:g}; give at most {MAX_MAGNITUDE:g}.")
        means = self.outside(reference)
        if self.radius is None:
            return LinearDecProgram(self._structure, gamma, means)
        readings = self.readings_of(means)
        reach = self.radius * np.linalg.norm(self._feedback.probes) + np.linalg.norm(readings)
        check_scale(max(gamma, 1.0), min(float(reach), MAX_MAGNITUDE * 2) ** 2)
        ball = Ball(self.features, self._feedback, readings, gamma, self.radius)
        return BallProgram(ball, self._notes)

    def readings_of(self, means: Floats) -> Floats:
        """Return what the shortest theta with these means shows at each distinct row.

        :meta private:
        """
        probes = self._feedback.probes
        return (
            means if probes is self.features else probes @ np.linalg.lstsq(self.features, means)[0]
        )

    def chart(self, sigma: float) -> Chart:
        features, feedback = self.features, self._feedback
        is_bandit = feedback.probes is features

        def hard(theta: Floats, gamma: float, deadline: Deadline) -> tuple[float, Floats]:
            found = self.program(gamma / (4 * sigma**2), features @ theta, "squared").solve()
            if self.radius is not None:
                thetas = (found.certificate or {})["members"]
            elif found.certificate is not None:
                thetas = theta + found.certificate["shifts"] @ found.certificate["basis"].T
            else:
                thetas = np.linalg.lstsq(features, np.asarray(found.witness).T)[0].T
            return found.lower, heavy(thetas, found.prior)

        def table(thetas: Floats) -> FiniteClass:
            shown, rewards = thetas @ features.T, None
            if not is_bandit:
                squares = np.square(thetas @ feedback.probes.T)
                totals = [feedback.totals(row, len(features)) for row in squares]
                shown, rewards = np.sqrt(totals), shown
            names = self.decision_names
            return FiniteClass(shown, noise=Gaussian(sigma), rewards=rewards, decision_names=names)

        def inside(thetas: Floats) -> Floats:
            if self.radius is None:
                return thetas
            norms = np.linalg.norm(thetas, axis=1, keepdims=True) * (1 + 1e-12)
            return np.asarray(thetas * (self.radius / np.maximum(norms, self.radius)))

        start = np.zeros((1, features.shape[1]))  # Here all decisions tie.
        return Chart(start, hard, table, sigma, not is_bandit, inside if is_bandit else None)

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        if truth is None and self.radius is not None:
            # Dropping two coordinates of a point on a sphere leaves one uniform in the ball.
            point = rng.standard_normal(self.features.shape[1] + 2)
            truth = self.features @ point[2:] * (self.radius / np.linalg.norm(point))
        return super().environment(truth, sigma, rng)

    def outside(self, reference: ReferenceLike, argument: str = "reference") -> Floats:
        """Check that one mean for each decision is a model of the class."""
        if np.isscalar(reference) or isinstance(reference, Weighted):
            raise InputError(
                f"{argument} picks among members, and a LinearClass has no list of them. Give the "
                "mean reward of each decision, features @ theta."
            )
        means = as_vector(reference, argument, "decision", self.decision_names)
        if self.radius is not None and self._feedback.probes is self.features:
            return means
        nearest = self._span @ (means @ self._span)
        at = int(np.abs(means - nearest).argmax())
        if abs(means[at] - nearest[at]) > _REFERENCE_TOLERANCE * np.abs(means).max():
            place = cell(argument, (at,), [("decision", self.decision_names)])
            raise InputError(
                f"No linear model gives this {argument}: {place} is {means[at]:.9g}, and the "
                f"nearest model has {nearest[at]:.9g}. Give the mean of each decision as "
                "features @ theta, and not theta itself."
            )
        return means

    def _title(self) -> str:
        size, width = self.features.shape
        return (
            f"LinearClass ({self._kind}): {counted(size, 'decision')} x {counted(width, 'feature')}"
        )

    def _rows(self) -> Rows:
        rows = [("decisions", listing(self.decision_names)), ("rank", str(self.rank))]
        if self.radius is not None:
            rows.append(("radius", f"{self.radius:g}"))
        return rows if self.graph is None else [*rows, ("graph", self._notes[-1])]
