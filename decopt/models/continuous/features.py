"""What a user gives for a linear class, checked: features, observations and kernels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats, frozen
from decopt.display import counted
from decopt.errors import InputError
from decopt.inputs import as_floats, as_shaped, cell
from decopt.names import Labels, Names, as_names, is_labelled, labels, listing
from decopt.solvers.linear.whitening import Feedback

MAX_DECISIONS = 10_000
MAX_FEATURES = 1_000
#: Newton's system is dense in the decisions that matter, and d^2 / 2 of them may. So a class
#: stays within one of these two.
_MOST_DENSE_DECISIONS = 2_000
_MOST_SPARSE_FEATURES = 50
#: The most distinct rows in all the observation matrices.
MAX_OBSERVED_ROWS = 5_000
#: For a ball, a step takes about decisions^3 x features operations.
_MOST_BALL_DECISIONS = 400
#: How far a Gram matrix may be from symmetric or semidefinite, as a share of its size. One that
#: was rounded to float32 passes.
_GRAM_TOLERANCE = 1e-6


def _check_shape(size: int, width: int, argument: str) -> None:
    """Refuse features with too many decisions or columns."""
    widest = MAX_FEATURES if size <= _MOST_DENSE_DECISIONS else _MOST_SPARSE_FEATURES
    if size > MAX_DECISIONS or width > widest:
        raise InputError(
            f"{argument} has shape ({size:,}, {width:,}); the limits are {MAX_DECISIONS:,} "
            f"decisions with {_MOST_SPARSE_FEATURES} features, or {_MOST_DENSE_DECISIONS:,} with "
            f"{MAX_FEATURES:,}. Use a smaller problem."
        )


def read_features(features: Any, argument: str, decision_names: Labels) -> tuple[Floats, Names]:
    """Check the features, and settle the names."""
    layout = ("decisions", "features")
    size, width = as_shaped(features, argument, layout).shape
    _check_shape(size, width, argument)
    names = as_names(labels(features, "index", decision_names), size, "decision_names")
    return as_floats(features, argument, layout, [("decision", names)]), names


def own_rewards(features: Floats) -> Feedback:
    """Have each decision observe its own features."""
    each = np.arange(len(features))
    return Feedback(features, each, each, np.ones(len(features)))


def read_matrices(observations: Any, names: Names, width: int) -> tuple[Floats, ...]:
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


def shared_rows(matrices: tuple[Floats, ...]) -> Feedback:
    """List each distinct row once: under full information every decision has the same ones."""
    decisions = np.repeat(np.arange(len(matrices)), [len(matrix) for matrix in matrices])
    probes, rows = np.unique(np.concatenate(matrices), axis=0, return_inverse=True)
    if len(probes) > MAX_OBSERVED_ROWS:
        raise InputError(
            f"observations has {len(probes):,} distinct rows; the limit is {MAX_OBSERVED_ROWS:,}. "
            "Use a smaller problem."
        )
    return Feedback(probes, decisions, rows.ravel(), np.ones(len(decisions)))


def check_ball(size: int, width: int) -> None:
    """Refuse a ball that is large in both ways."""
    if size > _MOST_BALL_DECISIONS and width > _MOST_SPARSE_FEATURES:
        raise InputError(
            f"The class has {size:,} decisions and {width:,} features, which for a kernel is its "
            f"rank. With a radius, the limit is {_MOST_BALL_DECISIONS} decisions or "
            f"{_MOST_SPARSE_FEATURES} features. Use a smaller problem."
        )


def kernel_features(gram: Any, decision_names: Labels) -> tuple[Floats, Names]:
    """Check a Gram matrix, and return a root of it with as few columns as rounding allows."""
    size, width = as_shaped(gram, "gram", ("decisions", "decisions")).shape
    if size != width or size > _MOST_DENSE_DECISIONS:
        raise InputError(
            f"gram has shape ({size:,}, {width:,}); give the kernel between each pair of at most "
            f"{_MOST_DENSE_DECISIONS:,} decisions."
        )
    names = as_names(labels(gram, "index", decision_names), size, "decision_names")
    axes = [("decision", names)] * 2
    matrix = as_floats(gram, "gram", ("decisions", "decisions"), axes)
    apart = np.abs(matrix - matrix.T)
    if apart.max() > _GRAM_TOLERANCE * np.abs(matrix).max():
        row, column = divmod(int(apart.argmax()), size)
        raise InputError(
            f"{cell('gram', (row, column), axes)} is {matrix[row, column]:g}, but its mirror image "
            f"is {matrix[column, row]:g}. A kernel is symmetric."
        )
    values, vectors = np.linalg.eigh(matrix / 2 + matrix.T / 2)
    if values[0] < -_GRAM_TOLERANCE * values[-1]:
        raise InputError(
            f"gram has the eigenvalue {values[0]:g}, and a kernel has none below 0. Give "
            "similarities, such as exp(-distance^2), and not distances."
        )
    rank = max(int(np.sum(values > max(size * EPS * values[-1], -2 * values[0]))), 1)
    return (vectors * np.sqrt(np.maximum(values, 0.0)))[:, : -rank - 1 : -1], names
