"""A finite class's outcomes, as the tables that a compiled run reads."""

import math
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats
from decopt.models.finite.rewards import SeparateRewards
from decopt.models.finite.table import MemberTable
from decopt.noise import Exponential, Poisson
from decopt.noise.distributions import Distributions, Model
from decopt.noise.gaussian import Gaussians
from decopt.solvers.finite.runs import EXPONENTIAL, GAUSSIAN, LISTED

#: The most models x decisions x counts that are listed for Poisson noise.
_MAX_COUNT_CELLS = 2**22


class Outcomes(NamedTuple):
    """The ``kind`` and the ``evidence`` of a run, the second with members along its first axis."""

    models: MemberTable
    kind: int
    evidence: Floats

    @classmethod
    def of(cls, models: MemberTable) -> "Outcomes | None":
        """Tabulate a class, unless its noise is of no kind that a run knows."""
        shown = _shown(models)
        if models.contexts is not None or not shown.has_likelihood:
            return None
        with np.errstate(divide="ignore"):
            if isinstance(shown, Gaussians):
                return cls(models, GAUSSIAN, _columns(shown.means, shown.sigma))
            if isinstance(shown.noise, Exponential):
                return cls(models, EXPONENTIAL, _columns(shown.means, shown.means))
            if (chances := shown.outcome_probabilities()) is not None:
                return cls(models, LISTED, np.log(chances))
        counts = _counts_to_list(shown.means)
        if isinstance(shown.noise, Poisson) and counts * shown.means.size <= _MAX_COUNT_CELLS:
            return cls(models, LISTED, _poisson_logs(shown.means, counts))
        return None

    def under(self, truth: Model) -> Floats | None:
        """Return a run's ``truth``, or ``None`` if these tables cannot describe that model."""
        shown = _shown(self.models)
        model = truth if shown is self.models.distributions else truth.parameters
        if self.kind == GAUSSIAN:
            has_sigma = isinstance(model.parameters, np.ndarray)
            return _columns(model.means, model.parameters) if has_sigma else None
        if (chances := shown.probabilities_of(model)) is not None:
            return np.array(chances, order="C")
        if model.parameters is None:  # A mixture, which is not of the noise's family.
            return None
        if self.kind == EXPONENTIAL:
            return _columns(model.means, model.means)
        counts = self.evidence.shape[2]
        fits = _counts_to_list(model.means) <= counts
        return np.exp(_poisson_logs(model.means, counts)) if fits else None

    def draw(self, rounds: int, rng: "np.random.Generator") -> Floats:
        """Draw a run's ``noise``."""
        if self.kind == LISTED:
            return rng.random(rounds)
        return (rng.standard_normal if self.kind == GAUSSIAN else rng.standard_exponential)(rounds)


def _shown(models: MemberTable) -> Distributions:
    members = models.distributions
    return members.shown if isinstance(members, SeparateRewards) else members


def _columns(means: Floats, scales: Floats) -> Floats:
    columns = np.empty((*means.shape, 3))
    columns[..., 0], columns[..., 1], columns[..., 2] = means, scales, np.log(scales)
    return columns


def _counts_to_list(means: Floats) -> int:
    """Return a count that has a chance below 1e-17 of being reached, by Bernstein's inequality."""
    largest = max(float(means.max()), 0.0)
    return math.ceil(largest + 9 * math.sqrt(largest) + 27)


def _poisson_logs(means: Floats, counts: int) -> Floats:
    return np.stack([Poisson().log_likelihood(means, count) for count in range(counts)], axis=-1)
