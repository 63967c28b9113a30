"""The scale of the rewards' noise: as given, as a class knows it, or as estimated."""

import math

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Mask
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.online.state import State


def noise_scale(models: ModelClass, sigma: float | None) -> float:
    """Check a scale of the outcomes to tune for. By default it is the class's, or else 1."""
    if sigma is not None:
        return as_number(sigma, "sigma", low=1e-150, high=MAX_MAGNITUDE)
    # Rewards in a range L have c = L^2 and scale L / 2; Gaussians have c >= 4 sigma^2.
    return float((models.hellinger_constant or 4.0) ** 0.5 / 2)


def known_noise(models: ModelClass, sigma: float | None) -> float | None:
    """Return the noise's scale if it is given or the class knows it."""
    if sigma is None and models.hellinger_constant is None:
        return None
    return noise_scale(models, sigma)


def estimated_noise(squares: float, degrees: float, span: float, repeats: float = 0.0) -> float:
    """Estimate the noise's scale from summed squared residuals and the range of the rewards.

    Half the range counts as one more residual, so that a few close rewards do not end
    exploration. :class:`Repeats` do not count, and raise that residual towards the whole range.
    While all rewards are equal, every scale leads to the same play.
    """
    share = min(repeats / max(degrees, 1.0), 1.0)
    doubt = span * span * (1 + 3 * share) / 4
    variance = (max(squares, 0.0) + doubt) / (max(degrees - repeats, 0.0) + 1)
    return max(math.sqrt(variance), 1e-150) if variance else 1.0


class Repeats:
    """Counts the repeated rewards of decisions that have always paid the same.

    These say nothing of the others' noise. If they counted, a safe decision would drive the
    estimate to 0, and a risky one that began badly would never be tried again. Nor do they
    show that the decision never pays more, so :meth:`undertried` asks for further trials.

    After t outcomes of K decisions, such a decision has had about ``3 sqrt(t / K)`` trials, in at
    most an eighth of the rounds. Clicks need none: if the rewards have only two values, and one
    decision has paid both, these are taken to be all that there are.
    """

    def __init__(self, decisions: int) -> None:
        #: Each decision's only reward (inf before it, -inf after another), and its repeats.
        self.table = np.tile([np.inf, 0.0], (decisions, 1))
        self.total = 0.0
        #: The first three distinct rewards.
        self._values: list[float] = []
        #: Whether no decision can be due a trial until the table or the values change.
        self._settled = False

    def add(self, decision: int, reward: float, discount: float) -> None:
        """Note one more reward."""
        if len(self._values) < 3 and reward not in self._values:
            self._values.append(float(reward))
            self._settled = False
        only = self.table.item(decision, 0)
        if only == -math.inf and (discount == 1 or not self.total):
            return
        self._settled &= only == reward or only == -math.inf
        if discount < 1:
            self.table[:, 1] *= discount
            self.total *= discount
        if only == reward:
            self.table[decision, 1] += 1
            self.total += 1
        else:
            self.total = max(self.total - self.table.item(decision, 1), 0.0)
            self.table[decision] = reward if only == math.inf else -math.inf, 0.0

    def add_again(self, decision: int, reward: float, count: int) -> None:
        """Note many more of a reward that the decision has paid."""
        if self.table.item(decision, 0) == reward:
            self.table[decision, 1] += count
            self.total += count

    def undertried(self, outcomes: float) -> Mask | None:
        """Mark the decisions that have always paid the same, and may yet hide a rare large reward.

        After t outcomes of K decisions, each is due ``min(t / 8K, 3 sqrt(t / K))`` trials. None is
        due for clicks: rewards of two values only, which some decision has both paid.
        """
        if self._settled or (share := outcomes / len(self.table)) <= 8:
            return None
        only, repeats = self.table.T
        clicks = len(self._values) == 2 and only.min() == -math.inf
        self._settled = bool(clicks or not (steady := np.isfinite(only)).any())
        if self._settled:
            return None
        # One reward alone suggests a fixed payment only if it is whole, as continuous noise is not.
        steady &= (repeats > 0) | (only == np.rint(only))
        return np.asarray(steady & (repeats + 1 < min(share / 8, 3 * math.sqrt(share))))

    def state(self) -> dict[str, object]:
        """Return the counts."""
        return {"table": self.table, "total": self.total, "values": self._values}

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        self.table = state.array("table", like=Repeats(len(self.table)).table)
        self.total = state.number("total")
        self._values, self._settled = [*map(float, state.value("values", list))], False
