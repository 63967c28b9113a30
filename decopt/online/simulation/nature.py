"""The true model of each round of a simulated run."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from numbers import Number
from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.models.adapter import declared
from decopt.models.environments import Environment, Sampled
from decopt.models.mdp.environment import Episodes
from decopt.models.mdp.tabular import TabularMDP, check_mdp
from decopt.models.protocol import ModelClass
from decopt.names import Names, is_labelled, position, positions
from decopt.references import is_member


@dataclass(frozen=True)
class Nature:
    """The arguments of ``simulate`` that say what the agents play against."""

    models: ModelClass | TabularMDP
    truth: Any
    truths: Any
    against: str
    sigma: float

    def worlds(self, rounds: int, rng: "np.random.Generator") -> list[Environment]:
        """Set up each round of one run."""
        if self.truths is None:
            return [
                self._world(self.truth(rng) if callable(self.truth) else self.truth, rng)
            ] * rounds
        truths: Any = self.truths(rng) if callable(self.truths) else self.truths
        if isinstance(truths, (str, Mapping)) or not bool(np.iterable(truths)):
            raise InputError(f"truths is {truths!r:.60}; give a list with one truth a round.")
        is_frame = is_labelled(truths) and truths.ndim == 2
        truths = truths.to_dict("records") if is_frame else list(truths)
        if len(truths) != rounds:
            raise InputError(
                f"truths has {len(truths):,} entries; give one for each of {rounds:,} rounds."
            )
        if (names := self._members()) and all(map(_is_label, truths)):
            truths = positions(truths, names, "truths").tolist()
        built: dict[Any, Environment] = {}
        keys = [(type(truth), truth) if is_member(truth) else id(truth) for truth in truths]
        for key, truth in zip(keys, truths, strict=True):
            if key not in built:
                built[key] = self._world(truth, rng)
        return [built[key] for key in keys]

    def comparator_regret(self, worlds: list[Environment]) -> Floats | float:
        """Return the summed gaps, after each round, of what the agents are measured against."""
        if self.truths is None or self.against == "each":
            return 0.0
        least, totals = np.empty(len(worlds)), np.zeros(1)
        for at, world in enumerate(worlds):
            if not isinstance(world, Sampled):
                raise InputError('The best fixed policy is not known here. Give against="each".')
            totals = totals + world.gaps
            least[at] = totals.min()
        return least

    def _world(self, truth: Any, rng: "np.random.Generator") -> Environment:
        if isinstance(models := self.models, TabularMDP):
            return Episodes(check_mdp(models if truth is None else truth, "truth", models))
        if _is_label(truth) and (names := self._members()):
            truth = position(truth, names, "truth")
        return declared(models).environment(truth, self.sigma, rng)

    def _members(self) -> Names | None:
        return None if isinstance(self.models, TabularMDP) else declared(self.models).member_names


def _is_label(truth: Any) -> bool:
    """Tell a member's name or position from a model that is spelled out."""
    return isinstance(truth, (str, Number, date, np.datetime64))
