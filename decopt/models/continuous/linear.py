"""Mean rewards that are linear in known features, under any linear feedback."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, frozen
from decopt.display import Printable, Rows, counted
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_count, as_floats, as_shaped, as_vector, cell, check_size
from decopt.models.continuous.graphs import observability, read_graph
from decopt.models.environments import LinearFeedback
from decopt.models.protocol import Declared
from decopt.names import Labels, Names, as_names, is_labelled, labels, listing
from decopt.programs.linear.program import LinearDecProgram, LinearStructure
from decopt.references import Reference, Weighted
from decopt.solvers.linear.whitening import Feedback, whiten

#: A result's witness is (decisions, decisions).
MAX_DECISIONS = 10_000
MAX_FEATURES = 1_000
#: Newton's system is dense in the decisions that matter, and d^2 / 2 of them may. So a class
#: stays within one of these two.
_MOST_DENSE_DECISIONS = 2_000
_MOST_SPARSE_FEATURES = 50
#: The most distinct rows in all the observation matrices.
MAX_OBSERVED_ROWS = 5_000
#: How far a reference may lie from a linear model, as a share of its largest mean. Means
#: rounded to float32 pass.
_REFERENCE_TOLERANCE = 1e-6

_OBSERVED = "The squared error is that of what a decision observes, not of its own reward."


class LinearClass(Printable, Declared):
    """Every model with mean rewards ``features @ theta``, for theta in all of R^d.

    Decision a observes ``O_a theta``, and its divergence is ``|O_a (theta - theta_R)|^2``. With
    ``V(p) = sum_a p_a O_a' O_a`` and the reference's means r, the DEC is::

        min_p max_b  r(b) - p.r + |x_b - X'p|^2 in V(p)^-1, over 4 gamma

    Parameters
    ----------
    features : (decisions, d)
        An array, nested lists or a pandas frame, whose index becomes the names. Any rank will do.
    observations
        One (k, d) matrix ``O_a`` for each decision, in order or in a dict by name. k may differ
        and may be 0, and one row may be given bare. ``None`` is bandit feedback, ``O_a = x_a'``.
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

    default_divergence = "squared"
    decision_names: Names = ()
    graph: Floats | None = None
    observability: str | None = None

    def __init__(
        self, features: ArrayLike, *, observations: Any = None, decision_names: Labels = None
    ) -> None:
        table, names = _features(features, "features", decision_names)
        if observations is None:
            self._adopt(table, names, _own_rewards(table), "bandit feedback", ())
            return
        self.observations = _matrices(observations, names, table.shape[1])
        self._adopt(
            table, names, _shared_rows(self.observations), "partial monitoring", (_OBSERVED,)
        )

    @classmethod
    def bandit(cls, arms: int | ArrayLike, *, decision_names: Labels = None) -> Self:
        """A bandit: each arm observes its own reward.

        ``arms`` is the (arms, d) features, or a count of unrelated arms, whose class is all of R^A.

        >>> from decopt import dec
        >>> round(dec(LinearClass.bandit(3), 10.0, reference=[0.5, 0.4, 0.1]).value, 6)
        0.05
        """
        if np.isscalar(arms):
            arms = np.eye(as_count(arms, "arms", high=MAX_FEATURES))
        table, names = _features(arms, "arms", decision_names)
        models = cls.__new__(cls)
        models._adopt(table, names, _own_rewards(table), "bandit feedback", ())
        return models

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
            The edge attribute that holds the chance, which is 1 where it is missing. ``None``
            gives every edge the chance 1.
        self_loops
            Whether every decision also reveals its own reward, whatever the graph says.

        Examples
        --------
        >>> import networkx
        >>> LinearClass.from_graph(networkx.star_graph(3)).observability
        'weak'
        """
        chances, names = read_graph(graph, weight, self_loops, decision_names)
        features, (played, revealed) = frozen(np.eye(len(names))), chances.nonzero()
        rows, columns = np.unique(revealed, return_inverse=True)
        feedback = Feedback(features[rows], played, columns, chances[played, revealed])
        models = cls.__new__(cls)
        models.graph = chances
        models.observability, verdict = observability(chances, names)
        models._adopt(features, names, feedback, "feedback graph", (_OBSERVED, verdict))
        return models

    def _adopt(
        self, features: Floats, names: Names, feedback: Feedback, kind: str, notes: tuple[str, ...]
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

    def program(self, gamma: float, reference: Reference, divergence: str) -> LinearDecProgram:
        """Compile the offset DEC. ``dec_program`` is the checked way in."""
        if divergence != "squared":
            raise InputError(
                f'divergence is "{divergence}", but a LinearClass has means alone. Use "squared"; '
                "under Gaussian noise, KL at gamma is squared error at gamma / (2 sigma^2)."
            )
        if gamma > MAX_MAGNITUDE:
            raise InputError(f"gamma is {gamma:g}; give at most {MAX_MAGNITUDE:g}.")
        return LinearDecProgram(self._structure, gamma, self.means_of(reference))

    def means_of(self, reference: Reference, argument: str = "reference") -> Floats:
        """Check that one mean for each decision is a model of the class.

        :meta private:
        """
        if np.isscalar(reference) or isinstance(reference, Weighted):
            raise InputError(
                f"{argument} picks among members, and a LinearClass has no list of them. Give the "
                "mean reward of each decision, features @ theta."
            )
        means = as_vector(reference, argument, "decision", self.decision_names)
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
        return rows if self.graph is None else [*rows, ("graph", self._notes[-1])]


def _check_shape(size: int, width: int, argument: str) -> None:
    """Refuse features with too many decisions or columns."""
    widest = MAX_FEATURES if size <= _MOST_DENSE_DECISIONS else _MOST_SPARSE_FEATURES
    if size > MAX_DECISIONS or width > widest:
        raise InputError(
            f"{argument} has shape ({size:,}, {width:,}); the limits are {MAX_DECISIONS:,} "
            f"decisions with {_MOST_SPARSE_FEATURES} features, or {_MOST_DENSE_DECISIONS:,} with "
            f"{MAX_FEATURES:,}. Use a smaller problem."
        )


def _features(features: Any, argument: str, decision_names: Labels) -> tuple[Floats, Names]:
    layout = ("decisions", "features")
    size, width = as_shaped(features, argument, layout).shape
    _check_shape(size, width, argument)
    names = as_names(labels(features, "index", decision_names), size, "decision_names")
    return as_floats(features, argument, layout, [("decision", names)]), names


def _own_rewards(features: Floats) -> Feedback:
    each = np.arange(len(features))
    return Feedback(features, each, each, np.ones(len(features)))


def _matrices(observations: Any, names: Names, width: int) -> tuple[Floats, ...]:
    """Check one (k, d) matrix for each decision."""
    wanted = f"give one (k, {width}) matrix for each of the {counted(len(names), 'decision')}"
    if is_labelled(observations) and observations.ndim == 2:
        observations = dict(observations.iterrows())
    if isinstance(observations, Mapping):
        by_name = {str(name): matrix for name, matrix in observations.items()}
        if by_name.keys() != set(names):
            raise InputError(
                f"observations is labelled {listing(list(by_name))}; {wanted}, {listing(names)}."
            )
        observations = [by_name[name] for name in names]
    given = list(observations) if np.iterable(observations) else []
    if len(given) != len(names):
        raise InputError(f"observations has {counted(len(given), 'matrix', 'matrices')}; {wanted}.")
    matrices = []
    for at, matrix in enumerate(given):
        argument = cell("observations", (at,), [("decision", names)])
        shape = (0,) if matrix is None else np.asarray(matrix, dtype=object).shape
        if shape[:1] == (0,):
            matrices.append(frozen(np.zeros((0, width))))
            continue
        layout = ("features",) if len(shape) == 1 else ("rows", "features")
        matrices.append(np.atleast_2d(as_floats(matrix, argument, layout)))
        if shape[-1] != width:
            raise InputError(f"{argument} has shape {shape}; {wanted}.")
    return tuple(matrices)


def _shared_rows(matrices: tuple[Floats, ...]) -> Feedback:
    """List each distinct row once: under full information every decision has the same ones."""
    decisions = np.repeat(np.arange(len(matrices)), [len(matrix) for matrix in matrices])
    probes, rows = np.unique(np.concatenate(matrices), axis=0, return_inverse=True)
    if len(probes) > MAX_OBSERVED_ROWS:
        raise InputError(
            f"observations has {len(probes):,} distinct rows; the limit is {MAX_OBSERVED_ROWS:,}. "
            "Use a smaller problem."
        )
    return Feedback(probes, decisions, rows.ravel(), np.ones(len(decisions)))
