"""How a result becomes a pandas frame: it declares its tables, and one method builds them."""

from collections.abc import Callable
from dataclasses import fields
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from decopt.core.inputs import as_choice


class FrameLayout(NamedTuple):
    """What the rows are, the attribute that names them, and those that are the columns.

    Rows with no names are numbered, and an attribute that is ``None`` gives no column. In place of
    attributes, ``columns`` may be a function of the result that returns them by name.
    """

    by: str
    names: str | None
    columns: tuple[str, ...] | Callable[[Any], dict[str, Any]]


PLAY = FrameLayout("decision", "decisions", ("p",))
PRIOR = FrameLayout("model", "models.model_names", ("prior",))


class Tabular:
    """A record that lists its ``_tables``, the main one first."""

    _tables: ClassVar[tuple[FrameLayout, ...]] = ()

    def to_frame(self, by: str | None = None) -> Any:
        """Return one of the result's tables as a pandas frame, by default its main one.

        ``by`` says what a row is, such as ``"decision"`` or ``"model"``. ``"summary"`` gives one
        row of the result's single numbers and words, to stack with those of other results.
        """
        import pandas as pd

        tables = {table.by: table for table in self._tables}
        known = [*tables, "summary"]
        if (by := known[0] if by is None else as_choice(by, "by", known)) == "summary":
            return pd.DataFrame([_summary(self)])
        _, names, given = tables[by]
        columns = given(self) if callable(given) else {key: getattr(self, key) for key in given}
        frame = pd.DataFrame({key: it for key, it in columns.items() if it is not None})
        if names is not None and (labels := attrgetter(names)(self)) is not None:
            frame = frame.set_axis(pd.Index(labels))
        return frame.set_index(by) if by in frame else frame.rename_axis(by)


def _summary(record: Any) -> dict[str, Any]:
    """Pick the single values among the fields that a record's JSON has."""
    shown = (it.name for it in fields(record) if it.metadata.get("json", True))
    return {key: it for key in shown if np.isscalar(it := getattr(record, key))}


def coordinates(points: Any, names: Any = ()) -> dict[str, Any]:
    """Make a column of each parameter of some (models, parameters) points, if there are any."""
    if points is None:
        return {}
    names = names or [f"theta[{at}]" for at in range(points.shape[1])]
    taken = ("model", "prior", "weight")
    keys = [f"theta[{name}]" if name in taken else name for name in names]
    return dict(zip(keys, points.T, strict=True))
