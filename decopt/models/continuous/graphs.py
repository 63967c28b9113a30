"""Feedback graphs: reading one, and how observable it is."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from decopt.arrays import Floats, frozen
from decopt.errors import InputError
from decopt.inputs import as_floats, as_shaped, is_sparse, refuse_where
from decopt.names import Names, as_names, is_labelled, labels, listing

MAX_NODES = 1_000

_LAYOUT = ("decisions played", "decisions revealed")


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
    shape = as_shaped(table, "graph", _LAYOUT).shape
    if shape[0] != shape[1]:
        raise InputError(f"graph has shape {shape}; give one row and one column for each decision.")
    _check_nodes(shape[0])
    names = as_names(
        nodes if decision_names is None else decision_names, shape[0], "decision_names"
    )
    if nodes is not None and decision_names is not None:
        table = _under(names, nodes, table)
    axes = [("playing", names), ("revealing", names)]
    chances = np.array(as_floats(table, "graph", _LAYOUT, axes))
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
