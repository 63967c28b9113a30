"""A bounded summary of rounds with contexts, on which new particles are scored."""

from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.online.state import State

#: The most rounds that are kept.
KEPT = 128


class Sketch:
    """Some rounds, with weights under which a sum over them is unbiased for the sum over all."""

    def __init__(self) -> None:
        #: Each one's decision, outcome and context.
        self.rounds: list[tuple[int, Any, Any]] = []
        self.weights: Floats = np.zeros(0)

    def add(self, round: tuple[int, Any, Any], discount: float, seed: int) -> None:
        """Keep a round. When full, one of the two lightest takes the weight of both."""
        self.rounds.append(round)
        self.weights = weights = np.append(np.maximum(discount * self.weights, 1e-300), 1.0)
        if len(weights) > KEPT:
            stays, goes = np.argsort(weights, kind="stable")[:2]
            both = weights[stays] + weights[goes]
            if np.random.default_rng(seed).random() * both > weights[stays]:
                stays, goes = goes, stays
            weights[stays] = both
            self.weights = np.delete(weights, goes)
            del self.rounds[goes]

    def state(self) -> dict[str, Any]:
        """Return the rounds and their weights, as ``Stateful.state`` does."""
        return {"rounds": list(self.rounds), "weights": self.weights}

    def restore(self, state: State, checked: Callable[[Any], Any]) -> None:
        """Take back what :meth:`state` returned, with each context as ``checked`` gives it."""
        rounds = state.value("rounds", list)
        weights = state.array("weights", like=np.zeros(len(rounds)))
        if not all(isinstance(it, (list, tuple)) and len(it) == 3 for it in rounds):
            raise InputError("The state's rounds are not each a decision, outcome and context.")
        self.rounds = [(at, outcome, checked(context)) for at, outcome, context in rounds]
        self.weights = weights


def quadratic_through(points: Floats, values: Floats) -> Callable[[Floats], Floats]:
    """Fit a quadratic to some values by least squares."""
    center, scale = points.mean(axis=0), points.std(axis=0) + 1e-12
    first, second = np.triu_indices(points.shape[1] + 1)

    def terms(at: Floats) -> Floats:
        linear = np.column_stack([np.ones(len(at)), (at - center) / scale])
        return np.asarray(linear[:, first] * linear[:, second])

    coefficients = np.linalg.lstsq(terms(points), values)[0]
    return lambda at: terms(at) @ coefficients
