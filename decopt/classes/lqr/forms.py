"""The saved form of a class of linear systems. Claims about it are those of any finite class."""

from decopt.classes.forms import CLASSES
from decopt.classes.lqr.model_class import LQRClass
from decopt.core.names import as_names
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved


def _write(models: LQRClass) -> Saved:
    names = {"model_names": list(models.model_names), "decision_names": list(models.decision_names)}
    return {"systems": models.distributions.systems, **models.distributions.task._asdict(), **names}


def _read(fields: Fields) -> LQRClass:
    systems = fields.numbers("systems", None, None, None)
    size = systems.shape[1]
    pairs = [(system[:, :size], system[:, size:]) for system in systems]
    gains = fields.numbers("gains", None, None, size)
    models = as_names(fields.list_of("model_names", str), len(pairs), "model_names")
    decisions = as_names(fields.list_of("decision_names", str), len(gains), "decision_names")
    return LQRClass(
        dict(zip(models, pairs, strict=True)),
        dict(zip(decisions, gains, strict=True)),
        fields.count("horizon"),
        state_cost=fields.numbers("state_cost", size, size),
        action_cost=fields.numbers("action_cost", None, None),
        sigma=fields.number("sigma"),
        start=fields.numbers("start", size),
    )


Form(CLASSES, "lqr", LQRClass, _write, _read)
