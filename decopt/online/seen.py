"""What every agent keeps of its outcomes: each decision's count, total and scatter."""

from contextlib import suppress
from math import isfinite
from typing import Any

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, frozen
from decopt.core.errors import InputError
from decopt.online.estimators.feedback import by_node
from decopt.online.fit.misfit import Tally
from decopt.online.state import State
from decopt.online.totals import scale_of

_NUMBERS, _PLAIN = (int, float, np.number), frozenset((int, float))


class Seen:
    """The outcomes so far, by decision. Only the decisions that were played take room."""

    def __init__(self) -> None:
        #: Each decision's pulls and its total, which is exact for whole outcomes.
        self.sums: dict[int, list[float]] = {}
        #: The rewards or, where a class hides those, the outcomes. A test of fit may read it too.
        self.tally = Tally()
        #: How many of the outcomes came with a context.
        self.with_context = 0
        #: Whether an outcome of the class is a number that needs no reading, once that is known.
        self._plain: bool | None = None

    def add(self, models: ModelClass, decision: int, outcome: Any, count: float = 1.0) -> None:
        """Count an outcome that an agent has taken, ``count`` times."""
        if self._plain is None:
            self._plain = (scale := scale_of(models, None)) is not None and not scale.symbols
        reward: float | None
        if self._plain and type(outcome) in _PLAIN and isfinite(outcome):
            shown = reward = float(outcome)
        else:
            shown, reward = _read(models, decision, outcome)
        if (sums := self.sums.get(decision)) is None:
            sums = self.sums[int(decision)] = [0.0, 0.0]
        sums[0] += count
        if reward is not None:
            sums[1] += count * shown
            self.tally.add(decision, reward, count)

    def counts(self, size: int) -> tuple[Ints, Floats]:
        """Return the pulls and the totals of all ``size`` decisions."""
        pulls, totals = np.zeros(size, dtype=np.int64), np.zeros(size)
        for decision, (count, total) in self.sums.items():
            pulls[decision], totals[decision] = count, total
        return frozen(pulls), frozen(totals)

    def moments(self, size: int) -> Floats:
        """Return the (3, size) count, average and summed squares around it, of the rewards."""
        table = np.zeros((3, size))
        for decision, sums in self.tally.sums.items():
            table[:, decision] = sums
        return table

    def state(self, shared: bool) -> dict[str, Any]:
        """Return the sums, as ``Stateful.state`` does. A ``shared`` tally is stored elsewhere."""
        sums = np.ravel([[decision, *sums] for decision, sums in self.sums.items()])
        tally = None if shared else self.tally.state()
        return {"sums": sums, "tally": tally, "with_context": self.with_context}

    def restore(self, state: State, size: int) -> None:
        """Take back what :meth:`state` returned."""
        like = np.zeros(len(state.value("sums", np.ndarray)) // 3 * 3)
        rows = state.array("sums", like=like).reshape(-1, 3)
        if not ((rows[:, 0] >= 0) & (rows[:, 0] < size) & (rows[:, 1] >= 1)).all():
            raise InputError("The state counts outcomes of decisions that the agent does not have.")
        self.sums = {int(decision): sums for decision, *sums in rows.tolist()}
        self.with_context = state.count("with_context")
        if state.has("tally"):
            self.tally.restore(state.part("tally"), size)

    def recover(self) -> None:
        """Read the pulls and the totals off the tally, as files before version 4 have only that."""
        self.sums = {}
        for decision, (count, average, _) in self.tally.sums.items():
            total = count * average
            is_whole = abs(total - round(total)) <= 1e-9 * abs(total)
            self.sums[decision] = [count, float(round(total)) if is_whole else total]


def _read(models: ModelClass, decision: int, outcome: Any) -> tuple[Any, float | None]:
    """Return what an outcome adds to the total, and its reward if it tells one."""
    shown, reward = outcome, None
    try:
        shown = models.signal(decision, outcome)
        reward = models.reward(decision, outcome) if models.sees_rewards else float(shown)
    except InputError:  # It is a list of readings, or only the estimator allows it.
        if isinstance(shown, _NUMBERS):
            reward = float(shown)
        elif models.feedback.graph is not None:
            with suppress(InputError):
                reward = by_node(outcome, models.decision_names).item(decision)
    if reward is None or not isfinite(reward):
        return None, None
    return float(shown) if isinstance(shown, _NUMBERS) else reward, reward
