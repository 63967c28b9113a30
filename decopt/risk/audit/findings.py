"""What either way of auditing finds, and what both need to know of a class."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.parametric.box import spread
from decopt.classes.parametric.model_class import ParametricClass
from decopt.classes.parametric_mdp.model_class import ParametricMDPClass
from decopt.core.arrays import Floats
from decopt.core.display import heaviest
from decopt.core.names import Names
from decopt.core.references import Mixture
from decopt.risk.method import Question
from decopt.risk.subfamily import Subfamily


class Findings(NamedTuple):
    """The ends, and some members' figures. ``Audit`` says what each field means."""

    lower: float
    upper: float
    covered: bool
    members: Subfamily
    hardest: int
    risks: Floats
    pulls: Floats
    choices: Floats
    errors: Floats
    depth: int
    witness: dict[str, Any]
    states: int = 0
    runs: int = 0
    cold: bool = False


def box_of(models: ModelClass) -> Floats | None:
    """Return the (parameters, 2) ranges of a class that is stated on a box."""
    return models.bounds if isinstance(models, (ParametricClass, ParametricMDPClass)) else None


def names_of(models: ModelClass, members: Subfamily) -> Names:
    """Name the members: by their own names, their parameters, their weights or their means."""
    if members.parameters is None or box_of(models) is not None:
        return members.table.model_names
    if (names := models.member_names) and len(names) == members.parameters.shape[1]:
        return tuple(f"the mixture of {heaviest(names, weights)}" for weights in members.parameters)
    rows = (", ".join(f"{mean:.4g}" for mean in means[:8]) for means in members.table.means)
    return tuple(f"means {row}{', ...' * (len(models.decision_names) > 8)}" for row in rows)


def truth_of(models: ModelClass, members: Subfamily, at: int) -> Any:
    """Return one of the members as ``simulate`` takes a truth."""
    if members.parameters is None:
        return members.table.model_names[at]
    if box_of(models) is not None:
        box: Any = models
        return box.at(members.parameters[at])
    return members.table.means[at] if models.sees_rewards else Mixture(members.parameters[at])


def grid(low: Floats, high: Floats, count: int) -> Floats:
    """Return about so many points of a box: a grid with its faces, where that is fine enough."""
    if (side := int(count ** (1 / len(low)))) < 3:
        shares = np.clip(1.3 * spread(count, len(low)) - 0.15, 0.0, 1.0)
    else:
        shares = np.array([*product(np.linspace(0, 1, side), repeat=len(low))])
    return np.unique(np.clip(low + shares * (high - low), low, high), axis=0)


def ceiling(question: Question) -> float:
    """Bound the loss of any run on an infinite class, by its largest gap."""
    models, loss, gap = question.models, question.terms.loss, math.inf
    extent, features = models.extent(), models.feedback.features
    if loss.kind == "error":
        return 1.0
    if isinstance(models, ParametricClass) and models.fault is None:
        with np.errstate(all="ignore"):
            paid = models.enclose_means(*models.bounds.T[:, None])[1]
        gap = float(np.nan_to_num(paid.high.max() - paid.low.min(), nan=np.inf, posinf=np.inf))
    elif extent.mixes and extent.table is not None:
        gap = extent.table.max_gap
    elif features is not None and extent.radius is not None:
        gap = 2 * extent.radius * float(np.linalg.norm(features - features.mean(0), axis=1).max())
    return gap * (1 if loss.is_final else question.rounds) * (1 + 1e-9)
