"""The kind of a game, against its definition worked out on the vertices of the cells."""

from itertools import combinations

import numpy as np

from decopt import PartialMonitoring

rank = np.linalg.matrix_rank


def kind_by_vertices(losses, feedback):
    """Small whole losses keep every vertex and every rank far from rounding."""
    size, count = losses.shape
    planes = [*np.eye(count), *(a - b for a, b in combinations(losses, 2))]
    vertices = []
    for chosen in combinations(planes, count - 1):
        system = np.array([*chosen, np.ones(count)])
        if rank(system) == count:
            vertex = np.linalg.solve(system, np.eye(count)[-1])
            vertices += [vertex] * bool(vertex.min() > -1e-9)
    vertices = np.array(vertices)
    costs = losses @ vertices.T
    optimal = costs < costs.min(axis=0) + 1e-9
    if optimal.all(axis=1).any():
        return "trivial", set()

    def dimension(marks):
        return rank(vertices[marks], 1e-9) if marks.any() else 0

    def reveals(decisions, difference):
        rows = [1.0 * (feedback[a] == symbol) for a in decisions for symbol in feedback[a]]
        return rank([*rows, difference]) == rank(rows)

    found = {"hopeless": set(), "hard": set(), "easy": set()}
    for a, b in combinations([a for a in range(size) if dimension(optimal[a]) == count], 2):
        if dimension(face := optimal[a] & optimal[b]) == count - 1:
            local, difference = np.flatnonzero(optimal[:, face].all(axis=1)), losses[a] - losses[b]
            seen = "hard" if reveals(range(size), difference) else "hopeless"
            found["easy" if reveals(local, difference) else seen].add((str(a), str(b)))
    return next((kind, pairs) for kind, pairs in found.items() if pairs)


def check_kind(seed):
    rng = np.random.default_rng(seed)
    size, count = rng.integers(2, 4), rng.integers(2, 5)
    losses = 2.0 * rng.integers(0, 4, (size, count))
    # A duplicate or a degenerate decision, and one that may be dominated.
    extra = [losses[rng.integers(size, size=2)].mean(axis=0), losses[0] + rng.integers(0, 2, count)]
    losses = rng.permutation([*losses, *extra])
    feedback = rng.integers(0, 3, losses.shape) * (rng.random((len(losses), 1)) < 0.6)
    kind, pairs = kind_by_vertices(losses, feedback)
    game = PartialMonitoring(losses * 10 ** rng.uniform(-3, 3) / 3, feedback)
    assert game.kind == kind
    assert game.pair in (pairs or {None})
    return kind
