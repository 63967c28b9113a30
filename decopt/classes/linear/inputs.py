"""What a user gives for a linear class, checked: features, observations, kernels and graphs."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from decopt.classes.linear.whitening import Readings
from decopt.core.arrays import EPS, Floats, frozen
from decopt.core.display import counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_shaped, cell, is_sparse, refuse_where
from decopt.core.names import Labels, Names, as_names, is_labelled, labels, listing

MAX_DECISIONS = 10_000
MAX_FEATURES = 1_000
MAX_NODES = 1_000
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
_GRAPH_LAYOUT = ("decisions played", "decisions revealed")


def read_features(features: Any, decision_names: Labels) -> tuple[Floats, Names]:
    """Check the features, and settle the names."""
    layout = ("decisions", "features")
    size, width = as_shaped(features, "features", layout).shape
    widest = MAX_FEATURES if size <= _MOST_DENSE_DECISIONS else _MOST_SPARSE_FEATURES
    if size > MAX_DECISIONS or width > widest:
        raise InputError(
            f"features has shape ({size:,}, {width:,}); the limits are {MAX_DECISIONS:,} "
            f"decisions with {_MOST_SPARSE_FEATURES} features, or {_MOST_DENSE_DECISIONS:,} with "
            f"{MAX_FEATURES:,}. Use a smaller problem."
        )
    names = as_names(labels(features, "index", decision_names), size, "decision_names")
    return as_floats(features, "features", layout, [("decision", names)]), names


def own_rewards(features: Floats) -> Readings:
    """Have each decision observe its own features."""
    each = np.arange(len(features))
    return Readings(features, each, each, np.ones(len(features)))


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


def shared_rows(matrices: tuple[Floats, ...]) -> Readings:
    """List each distinct row once: under full information every decision has the same ones."""
    decisions = np.repeat(np.arange(len(matrices)), [len(matrix) for matrix in matrices])
    probes, rows = np.unique(np.concatenate(matrices), axis=0, return_inverse=True)
    if len(probes) > MAX_OBSERVED_ROWS:
        raise InputError(
            f"observations has {len(probes):,} distinct rows; the limit is {MAX_OBSERVED_ROWS:,}. "
            "Use a smaller problem."
        )
    return Readings(probes, decisions, rows.ravel(), np.ones(len(decisions)))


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


def read_graph(
    graph: Any, weight: str | None, self_loops: bool, decision_names: Iterable[Any] | None
) -> tuple[Floats, Names]:
    """Return the chance that each decision reveals each, and the decisions' names."""
    remedy = "the chance that one decision reveals another lies in [0, 1]."
    nodes: Iterable[Any] | None
    if hasattr(graph, "nodes"):
        _check_nodes(len(graph))
        nodes, table = list(graph), _adjacency(graph, weight)
        remedy += " Give weight=None if the edges' weights are not chances."
    elif is_sparse(graph):
        _check_nodes(max(graph.shape))
        nodes, table = None, graph.toarray()
    else:
        nodes, table = labels(graph, "index"), _aligned(graph)
    shape = as_shaped(table, "graph", _GRAPH_LAYOUT).shape
    if shape[0] != shape[1]:
        raise InputError(f"graph has shape {shape}; give one row and one column for each decision.")
    _check_nodes(shape[0])
    names = as_names(
        nodes if decision_names is None else decision_names, shape[0], "decision_names"
    )
    if nodes is not None and decision_names is not None:
        table = _under(names, nodes, table)
    axes = [("playing", names), ("revealing", names)]
    chances = np.array(as_floats(table, "graph", _GRAPH_LAYOUT, axes))
    if weight is None:
        chances = 1.0 * (chances != 0)
    refuse_where((chances < 0) | (chances > 1), chances, "graph", remedy, axes)
    if self_loops:
        np.fill_diagonal(chances, 1.0)
    return frozen(chances), names


def _under(names: Names, nodes: Iterable[Any], table: Any) -> Any:
    """Put the nodes in the order of names that spell them. Other names replace them in order."""
    own, plain = tuple(map(str, nodes)), tuple(as_names(None, len(names), "nodes"))
    if set(own) == set(names):
        order = [own.index(name) for name in names]
        return np.asarray(table)[np.ix_(order, order)]
    if own != plain and (set(own) == set(plain) or any(map(set(names).__contains__, own))):
        raise InputError(
            f"graph has the nodes {listing(own)}, which cannot be matched with the decisions "
            f"{listing(names)}. Name the nodes as the decisions."
        )
    return table


def observability(chances: Floats, names: Names) -> tuple[str, str]:
    """Return "strong", "weak" or "none", and a sentence that names the decisions at fault.

    A decision is strongly observable if it reveals itself or if all the others reveal it, and
    observable if any does. Any positive chance counts.
    """
    edges = chances > 0
    viewers = edges.sum(axis=0)
    if not viewers.all():
        unseen = listing([names[at] for at in np.flatnonzero(viewers == 0).tolist()])
        return "none", (
            f"The graph is not observable: nothing reveals {unseen}. If playing a decision "
            "reveals its own reward, give self_loops=True."
        )
    weak = ~edges.diagonal() & (viewers < len(names) - 1)
    if weak.any():
        return "weak", (
            "The graph is weakly observable. Revealed neither by itself nor by all the others: "
            f"{listing([names[at] for at in np.flatnonzero(weak).tolist()])}."
        )
    return "strong", "The graph is strongly observable."


def _check_nodes(count: int) -> None:
    if not 0 < count <= MAX_NODES:
        raise InputError(f"graph has {count:,} nodes; give from 1 to {MAX_NODES:,}.")


def _adjacency(graph: Any, weight: str | None) -> Any:
    """Return a networkx graph's chances. Parallel edges reveal independently of each other."""
    import networkx

    edges = list(graph.edges(data=True))
    bare = sum(weight not in data for *_, data in edges)
    if 0 < bare < len(edges):
        one, other = next(edge[:2] for edge in edges if weight not in edge[-1])
        raise InputError(
            f'{bare:,} of graph\'s {len(edges):,} edges have no "{weight}", such as ({one!r}, '
            f"{other!r}). Give each its chance, 1 if it always reveals, or give weight=None."
        )
    entries = (entry for *_, data in edges for entry in data.values())
    has_chances = any(isinstance(entry, Real) and 0 < float(entry) < 1 for entry in entries)
    if bare and weight is not None and (weight != "weight" or has_chances):
        found = sorted({str(key) for *_, data in edges for key in data})
        raise InputError(
            f'weight is "{weight}", which no edge of graph has; they have '
            f"{listing(found) or 'no attributes'}. Name the one that holds the chances, or give "
            "weight=None."
        )
    try:
        return networkx.to_numpy_array(graph, weight=weight, multigraph_weight=_any_of)
    except (TypeError, ValueError) as error:
        raise InputError(
            f'An edge of graph has a "{weight}" that is not a number ({error}). Give each a chance '
            "in [0, 1], or give weight=None."
        ) from error


def _any_of(chances: list[float]) -> float:
    """Return the chance that some edge reveals, or else an entry that the caller will refuse."""
    total = 0.0
    for chance in map(float, chances):
        if not 0 <= chance <= 1:
            return chance
        total += chance * (1 - total)
    return total


def _aligned(table: Any) -> Any:
    """Put a frame's columns in the order of its rows."""
    if not is_labelled(table) or table.ndim != 2 or table.shape[0] != table.shape[1]:
        return table
    rows = as_names(table.index, len(table), "graph's index")
    columns = as_names(table.columns, len(table), "graph's columns")
    if set(rows) != set(columns):
        raise InputError(
            f"graph has rows {listing(rows)} but columns {listing(columns)}. Label both with the "
            "decisions, or give an array."
        )
    return table.iloc[:, [columns.index(name) for name in rows]]
