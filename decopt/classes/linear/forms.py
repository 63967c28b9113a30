"""The saved forms of linear classes, feedback graphs and polytopes."""

from decopt.classes.convex.polytope import PolytopeClass
from decopt.classes.linear.model_class import LinearClass
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved


def _write_linear(models: LinearClass) -> Saved:
    saved: Saved = {"decision_names": list(models.decision_names)}
    if models.graph is not None:
        return {"graph": models.graph, **saved}
    if (matrices := models.feedback.observations) is not None:
        saved["observations"] = [{"rows": matrix} if len(matrix) else {} for matrix in matrices]
    if models.radius is not None:
        saved["radius"] = models.radius
    return {"features": models.features, **saved}


def _read_linear(fields: Fields) -> LinearClass:
    names = fields.list_of("decision_names", str)
    if fields.has("graph"):
        return LinearClass.from_graph(fields.numbers("graph", None, None), decision_names=names)
    features, matrices = fields.numbers("features", None, None), None
    if fields.has("observations"):
        parts = fields.parts("observations")
        matrices = [
            part.numbers("rows", None, None) if part.has("rows") else None for part in parts
        ]
    radius = fields.number("radius") if fields.has("radius") else None
    return LinearClass(features, observations=matrices, radius=radius, decision_names=names)


def _write_polytope(models: PolytopeClass) -> Saved:
    names = list(models.decision_names)
    return {"matrix": models.matrix, "bound": models.bound, "decision_names": names}


def _read_polytope(fields: Fields) -> PolytopeClass:
    matrix, bound = fields.numbers("matrix", None, None), fields.numbers("bound", None)
    return PolytopeClass(matrix, bound, decision_names=fields.list_of("decision_names", str))


LINEAR = Form("linear", LinearClass, _write_linear, _read_linear)
POLYTOPE = Form("polytope", PolytopeClass, _write_polytope, _read_polytope)
