"""An upper bound on the minimax regret: an agent, and what it is sure to achieve."""

from dataclasses import dataclass, field
from typing import Any

from decopt.core.display import Rows, at_most
from decopt.core.results import Record
from decopt.online.agents.base import Agent


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Guarantee(Record):
    """``kind(models, rounds=rounds, **options)`` has at most ``upper`` regret on every member.

    ``method`` names the proof, and ``words`` describes the agent. ``delta`` is the chance
    that a simulated bound is false, and ``None`` for a proved one.
    """

    upper: float
    method: str
    words: str
    kind: type[Agent] = field(metadata={"json": False})
    options: dict[str, Any] = field(metadata={"json": False})
    delta: float | None = None
    assumptions: tuple[str, ...] = ()

    def _title(self) -> str:
        return f"At most {at_most(self.upper)}, for {self.words}"

    def _rows(self) -> Rows:
        return []
