"""The saved form of MDPs on a box. No file can hold the function, so it is given again."""

import numpy as np

from decopt.classes.forms import CLASSES
from decopt.classes.parametric_mdp.members import tables_of
from decopt.classes.parametric_mdp.model_class import ParametricMDPClass
from decopt.core.errors import InputError
from decopt.store.fields import Fields, Withheld
from decopt.store.form import Form, Saved


def _witness(models: ParametricMDPClass) -> Saved:
    """Return the tables at one point, by which a wrong function is noticed."""
    shares = np.linspace(0.3, 0.6, models.coordinates)
    return tables_of(models.table_at(shares[None]).distributions.laws.mdps[0])._asdict()


def _write(models: ParametricMDPClass) -> Saved:
    return {
        "bounds": models.bounds,
        "parameter_names": list(models.parameter_names) if models.takes_names else None,
        "policies": models.policies if models.lists_policies else None,
        "time_limit": models.time_limit,
        **_witness(models),
    }


def _read(fields: Fields) -> ParametricMDPClass:
    if (function := fields.given.take("function")) is None:
        raise Withheld("function", "function").refusal()
    bounds = fields.numbers("bounds", None, 2)
    names = fields.list_of("parameter_names", str) if fields.has("parameter_names") else None
    models = ParametricMDPClass(
        function,
        bounds if names is None else dict(zip(names, bounds, strict=True)),
        policies=fields.numbers("policies", None, None, None) if fields.has("policies") else None,
        time_limit=fields.number("time_limit"),
    )
    for name, table in _witness(models).items():
        if not np.allclose(table, fields.numbers(name, *table.shape), rtol=1e-9, atol=1e-12):
            raise InputError("it gives other MDPs than the one that the class was saved with.")
    return models


Form(CLASSES, "parametric-mdp", ParametricMDPClass, _write, _read, whole=lambda _: False, asks=True)
