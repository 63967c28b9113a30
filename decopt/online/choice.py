"""One round's decision, and its form as a JSON record."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.display import Rows, at_most, heaviest, interval
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, Tabular
from decopt.core.inputs import as_count, as_floats, as_indices, as_number, is_sparse
from decopt.core.names import Names, Position, as_names, is_labelled
from decopt.core.results import Record
from decopt.online.values import as_json, label_as_json, labelled_rows
from decopt.store.form import Form, Format

_NUMBERS = ("gamma", "dec", "dec_lower")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Choice(Record, Tabular):
    """One round's decision, with all that ``update`` needs, however late it is called.

    Attributes
    ----------
    decision
        The position in ``decisions`` of what to play. ``name`` is its name.
    probability, p
        The propensity ``p[decision]``, and the whole distribution that was drawn from.
    round
        The round, counted from 1.
    id
        A string by which ``update`` knows a choice that comes back twice. A record holds it as
        ``choice_id``.
    context
        What ``act`` was given.
    gamma, reference, kept, penalties
        The step that was solved, where the agent solves one. ``kept`` is ``None`` when every
        model took part, and ``penalties`` when the adversary paid for none.
    dec, dec_lower
        That step's certified DEC, which ``p`` achieves, and the lower end of its bracket.
    policy
        For MDPs, the (H, S) actions to follow.
    memo
        Any other numbers that the agent's ``update`` needs.
    decisions
        The names of the decisions that were on offer.

    Examples
    --------
    >>> from decopt.online import UCB
    >>> choice = UCB(["left", "right"], rng=0).act()
    >>> choice.name, choice.probability
    ('right', 0.5)
    """

    decision: int
    probability: float
    p: Floats
    decisions: Names
    round: int
    id: str | None = None
    context: Any = None
    gamma: float | None = None
    reference: Any = None
    kept: Any = None
    penalties: Floats | None = None
    dec: float | None = None
    dec_lower: float | None = None
    policy: Ints | None = None
    memo: Floats | None = None

    _tables = (PLAY,)

    @property
    def name(self) -> str:
        """The name of the decision."""
        return self.decisions[self.decision]

    def to_dict(self) -> dict[str, Any]:
        """State the choice in JSON's types, to log it or to send it to another process.

        It holds every attribute that is not ``None``, except ``reference``, ``kept`` and
        ``penalties``, which grow with the class and which ``update`` does not need.
        """
        record = {
            "version": CHOICES.version,
            "round": self.round,
            "decision": int(self.decision),
            "name": self.name,
            "probability": self.probability,
            "decisions": list(self.decisions),
            "p": self.p.tolist(),
        }
        if self.id is not None:
            record["choice_id"] = self.id
        for name in (*_NUMBERS, "policy", "memo"):
            if (value := self.__dict__.get(name)) is not None and np.isfinite(value).all():
                record[name] = as_json(value)
        return record if self.context is None else record | _context_fields(self.context)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Rebuild a choice for ``update`` from :meth:`to_dict`'s record, ignoring other keys."""
        if not isinstance(record, Mapping) or record.get("version") not in range(
            1, CHOICES.version + 1
        ):
            raise InputError(
                f"record is {record!r:.60}; give a dict of version {CHOICES.version}, as "
                "Choice.to_dict() returns it."
            )
        p = as_floats(record.get("p"), "record['p']", ("decisions",))
        names = as_names(record.get("decisions", ()), len(p), "record['decisions']")
        decision = as_count(record.get("decision"), "record['decision']", low=0, high=len(p) - 1)
        chance = as_number(record.get("probability"), "record['probability']", high=1 + 1e-9)
        if record.get("name") != names[decision] or not 0 < chance == p[decision]:
            raise InputError(
                f"record's name and probability are not those of its decision {decision}. Give the "
                "record as Choice.to_dict() returned it."
            )
        fields: dict[str, Any] = {
            name: as_number(record[name], f"record[{name!r}]", low=-np.inf)
            for name in _NUMBERS
            if name in record
        }
        if (given := record.get("choice_id")) is not None:
            if not (isinstance(given, str) and re.fullmatch("[0-9a-f]{17}", given)):
                raise InputError(
                    f"record['choice_id'] is {given!r:.40}; give the string that Choice.to_dict() "
                    "wrote."
                )
            fields["id"] = given
        if "policy" in record:
            layout = ("steps", "states")
            fields["policy"] = as_indices(record["policy"], "policy", layout, 2**62, "action")
        if "memo" in record:
            axes = ("numbers",) * np.asarray(record["memo"], dtype=object).ndim
            fields["memo"] = as_floats(record["memo"], "record['memo']", axes)
        return cls(
            decision=Position(decision),
            probability=chance,
            p=p,
            decisions=names,
            round=as_count(record.get("round"), "record['round']"),
            context=_context_of(record),
            **fields,
        )

    def _title(self) -> str:
        return f"Round {self.round:,}: play {self.name}"

    def _rows(self) -> Rows:
        rows = [("probability", f"{self.probability:.3g}"), ("p", heaviest(self.decisions, self.p))]
        if self.gamma is not None:
            rows.append(("gamma", f"{self.gamma:.6g}"))
        if self.dec is not None and self.dec_lower is not None:
            rows.append(("DEC", interval(self.dec_lower, self.dec, 6)))
        elif self.dec is not None:
            rows.append(("DEC", f"at most {at_most(self.dec)}"))
        return rows


def _context_fields(context: Any) -> dict[str, Any]:
    """State a context, with its type where JSON's own would lose it."""
    if is_labelled(context):
        data = [list(row.values()) for row in labelled_rows(context)]
        kind, parts = "series", {"index": [*map(label_as_json, context.index)], "data": data[0]}
        if context.ndim > 1:
            kind, parts = "frame", parts | {"columns": [*map(label_as_json, context)], "data": data}
    elif is_sparse(context):
        from scipy import sparse

        entries = sparse.coo_array(context)
        kind, parts = "sparse", {"shape": entries.shape, "at": entries.coords, "data": entries.data}
    else:
        return {"context": as_json(context)}
    return {"context": as_json(parts), "context_type": kind}


def _was_in_order(frame: Any, decisions: list[str]) -> bool:
    """Tell whether version 1 took a frame's rows in their order, whatever its index."""
    own = [*map(str, frame["index"])]
    is_named = all(isinstance(label, str) for label in frame["index"])
    is_counted = decisions == [*map(str, range(len(own)))]
    return (is_counted and not is_named) or not set(own) <= set(decisions)


def _context_of(record: Mapping[str, Any]) -> Any:
    kind = record.get("context_type")
    parts: Any = record.get("context")
    if kind is None:
        return parts
    import pandas as pd
    from scipy import sparse

    try:
        if kind == "sparse":
            entries = (parts["data"], tuple(np.array(parts["at"], dtype=int)))
            return sparse.coo_array(entries, shape=tuple(parts["shape"])).tocsr()
        if kind == "frame" and record["version"] == 1 and _was_in_order(parts, record["decisions"]):
            parts = parts | {"index": None}
        elif all(isinstance(label, list) for label in parts["index"]):
            parts = parts | {"index": pd.Index([*map(tuple, parts["index"])])}
        return {"series": pd.Series, "frame": pd.DataFrame}[kind](**parts)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"record's context is no {kind!r:.20} ({error}). Give the record as Choice.to_dict() "
            "returned it."
        ) from error


#: Version 1 had no ``id``. ``from_dict`` reads both versions, as records also come from logs.
CHOICES = Format("decopt-choice", migrations=[dict])
Form(CHOICES, "", Choice, Choice.to_dict, lambda fields: Choice.from_dict(fields.stored))
