"""An infinite class as a bracket keeps it: its box and its functions, or else its saved form."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.forms import CLASSES
from decopt.classes.parametric.model_class import ParametricClass
from decopt.classes.parametric_mdp.model_class import ParametricMDPClass
from decopt.core.arrays import Floats
from decopt.core.display import counted, exactly
from decopt.core.names import Names
from decopt.noise import as_noise
from decopt.store.fields import Fields, Withheld
from decopt.store.form import Saved


@dataclass(frozen=True, eq=False)
class StatedRegion:
    """What a file says of the class from which the hard models were taken.

    ``models`` is ``None`` if no file can hold the class and its functions were not given again.
    """

    label: str
    models: ModelClass | None
    #: For a box: the parameters' names and ranges, and the rest of the class's arguments.
    parameter_names: Names = ()
    bounds: Floats | None = None
    arguments: Saved | None = None

    @classmethod
    def of(cls, models: ModelClass) -> "StatedRegion":
        """Describe a class."""
        if not isinstance(models, ParametricClass):
            return cls(models.label, models, models.parameter_names)
        noise = models.noise
        arguments = None
        saved = None if noise is None or noise.saved is None else noise.saved()
        if noise is None or saved is not None:
            arguments = {"function": models.function, "rewards": models.rewards, "noise": saved}
        return cls(models.label, models, models.parameter_names, models.bounds, arguments)

    @classmethod
    def bare(cls, models: ModelClass) -> "StatedRegion | None":
        """Describe an infinite class without its functions, which a lower bound does not need."""
        if models.is_finite:
            return None
        is_box = isinstance(models, (ParametricClass, ParametricMDPClass))
        bounds = cast(ParametricClass, models).bounds if is_box else None
        return cls(models.label, None, models.parameter_names, bounds)

    @property
    def record(self) -> Saved:
        """The saved form."""
        is_whole = self.bounds is None and CLASSES.holds_whole(self.models)
        return {
            "label": self.label,
            "class": CLASSES.record(self.models) if is_whole else None,
            "parameter_names": list(self.parameter_names),
            "bounds": self.bounds,
            "arguments": self.arguments,
        }


def read_region(fields: Fields) -> StatedRegion:
    """Read a region. Its class is rebuilt if the functions are there."""
    label, names = fields.value("label", str), tuple(fields.list_of("parameter_names", str))
    models = CLASSES.read(fields.part("class")) if fields.has("class") else None
    bounds = fields.numbers("bounds", len(names), 2) if fields.has("bounds") else None
    if not fields.has("arguments") or bounds is None:
        return StatedRegion(label, models, names, bounds)
    saved = fields.part("arguments")
    arguments: dict[str, Any] = {"noise": saved.value("noise", (dict, type(None)))}
    for key in ("function", "rewards"):
        is_live = not saved.has(key) or callable(saved.stored[key])
        arguments[key] = saved.value(key) if is_live else saved.function(key)
    if not any(isinstance(value, Withheld) for value in arguments.values()):
        noise = dict(arguments["noise"] or {"noise": None})
        built = as_noise(noise.pop("noise"), **noise)
        box = dict(zip(names, np.asarray(bounds).tolist(), strict=True))
        models = ParametricClass(
            arguments["function"], box, noise=built, rewards=arguments["rewards"]
        )
    return StatedRegion(label, models, names, bounds, arguments)


def class_words(members: ModelClass, region: StatedRegion | None) -> str:
    """Say in a sentence what a class is, given its members or else some hard ones."""
    table = finite_table(members, "A statement")
    decisions = counted(len(table.decision_names), "decision")
    shown = f"{decisions} (outcomes: {table.distributions.kind})"
    if region is None:
        return f"The class has {counted(len(table.model_names), 'model')} of {shown}."
    if region.bounds is None:
        return f"The class is a {region.label} of {shown}."
    sides = zip(region.parameter_names, region.bounds.tolist(), strict=True)
    box = ", ".join(f"{name} in [{exactly(low)}, {exactly(high)}]" for name, (low, high) in sides)
    return f"The class has a model of {shown} for each {box}."
