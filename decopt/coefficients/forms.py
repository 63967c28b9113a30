"""The saved form of the PAC DEC."""

from typing import Any

from decopt.checking import final_choice
from decopt.checking.proving import Claim
from decopt.classes import forms
from decopt.coefficients.final_choice import PacDecResult, tie_slack
from decopt.core.experiment import Loss
from decopt.core.results import DecResult
from decopt.store.claims import RESULTS, ClaimForm
from decopt.store.fields import Fields


def _write(result: PacDecResult) -> Claim:
    models, loss = result.models, result.loss
    shared = {name: it for name, it in vars(result).items() if name not in ("q", "choices", "loss")}
    setting = forms.write_setting(DecResult(**shared))
    references = [setting["reference"]]
    if result.responses is not None:
        references = [{"member": member} for member in range(len(models.model_names))]
    terms: dict[str, Claim] = {
        "error": {"epsilon": loss.epsilon, "slack": tie_slack(models)},
        "table": {"losses": loss.table, "choices": list(result.choices)},
    }
    return {
        "class": forms.write_table(models, result.divergence, references),
        **setting,
        "q": result.q,
        "responses": result.responses,
        "loss": loss.kind,
        **terms.get(loss.kind, {}),
    }


def _read(fields: Fields) -> PacDecResult:
    models = forms.read_table(fields).finite()
    count, decisions = len(models.model_names), models.decision_names
    loss, choices = Loss(fields.choice("loss", ("simple", "error", "table"))), decisions
    if loss.kind == "error":
        loss = Loss("error", fields.number("epsilon"))
        fields.number("slack")  # It follows from the class, and is there for other readers.
    elif loss.kind == "table":
        choices = tuple(fields.list_of("choices", str))
        table = fields.numbers("losses", count, len(choices))
        loss = Loss("table", 0.0, table, None if choices == tuple(decisions) else choices)
    own: dict[str, Any] = forms.read_setting(fields, len(choices), count)
    if fields.has("responses"):
        own["responses"] = fields.numbers("responses", count, len(choices) + len(decisions))
    return PacDecResult(
        **own,
        q=fields.numbers("q", len(decisions)),
        reference=forms.read_reference(fields.part("reference"), models),
        choices=choices,
        decisions=decisions,
        loss=loss,
        models=models,
    )


ClaimForm(RESULTS, "pac-dec", PacDecResult, _write, _read, final_choice.state, final_choice.check)
