"""The saved form of one step of exploration by optimisation."""

from typing import Any

from decopt.checking import exploration
from decopt.checking.proving import Claim
from decopt.claims import kind
from decopt.coefficients.exploration import ExplorationStep
from decopt.errors import InputError
from decopt.fields import Fields
from decopt.models.finite.model_class import FiniteClass
from decopt.models.saved.own_noise import probability_rows


def _takes(result: Any) -> bool:
    return isinstance(result, ExplorationStep) and isinstance(result.models, FiniteClass)


def _write(result: ExplorationStep) -> Claim:
    saved = kind.write_table(result.models, "squared", [])
    if saved.get("noise") == "own" and not saved["tables"]:
        saved["tables"]["probabilities"] = probability_rows(result.models.noise, saved["means"])
    return {
        "class": saved,
        **kind.write_bracket(result),
        "eta": result.eta,
        "weights": result.weights,
        "p": result.p,
        "estimates": result.estimates,
        "prior": result.prior,
    }


def _read(fields: Fields) -> ExplorationStep:
    if not isinstance(models := kind.read_table(fields), FiniteClass):
        raise InputError("class is an MDPClass; this claim needs listed outcomes.")
    count, size = models.means.shape
    return ExplorationStep(
        **kind.read_bracket(fields),
        eta=fields.number("eta"),
        weights=fields.numbers("weights", size),
        p=fields.numbers("p", size),
        estimates=fields.numbers("estimates", size, None, size),
        prior=fields.numbers("prior", count, size),
        decisions=models.decision_names,
        model_names=models.model_names,
        models=models,
    )


STEP = kind.Kind("exploration-step", _takes, _write, _read, exploration.state, exploration.check)
