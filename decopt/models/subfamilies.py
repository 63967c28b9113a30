"""What an infinite class declares, so that finitely many hard members can be picked from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats


class Chart(NamedTuple):
    """Coordinates for a class's members, in which an average of members is one too."""

    #: (starts, coordinates), the references to begin the search at, given a gamma.
    starts: Callable[[float], Floats]
    #: At a reference and a gamma, the DEC and the points of its hard models, heaviest first. Gamma
    #: prices Hellinger distance, or what approximates it for near models.
    hard: Callable[[Floats, float], tuple[float, Floats]]
    #: The ``FiniteClass`` of some points, with a noise.
    table: Callable[[Floats], Any]
    #: The scale of the Gaussian noise that stands in where the class has none.
    sigma: float | None = None
    #: Whether the table holds only the divergences from the first start, which it lists first.
    from_start_alone: bool = False


def heavy(points: Floats, prior: Floats) -> Floats:
    """Sort a witness by its prior, and drop the points that have next to no weight."""
    order = np.argsort(-prior, kind="stable")
    return np.asarray(points[order[prior[order] > 1e-5 * prior.max()]])
