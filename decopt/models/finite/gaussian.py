"""Gaussian rewards."""

import math
from typing import Any, Self

import numpy as np

from decopt.arrays import EPS, Floats, Ints
from decopt.errors import InputError
from decopt.inputs import as_floats, refuse_where
from decopt.models.finite.members import Model, Noise
from decopt.names import Names
from decopt.noise.divergences import gaussian_hellinger, gaussian_kl


class Gaussian(Noise):
    """Gaussian rewards. ``sigma`` has one row that all members share, or one row each.

    A model's ``parameters`` are its sigmas or, where it has none, the reason as text.
    """

    kind = "gaussian"
    divergence_names = ("squared", "hellinger", "kl")
    rounding = 8 * EPS

    def __init__(self, means: Floats, sigma: Floats) -> None:
        super().__init__(means)
        self.sigma = sigma[:1].copy() if (sigma == sigma[0]).all() else sigma

    @property
    def hellinger_constant(self) -> float:
        low, high = self.mean_range
        return 4 * float(self.sigma.max()) ** 2 + 2 * (high - low) ** 2

    def take(self, rows: Ints) -> Self:
        return type(self)(self.means[rows], self.sigma[rows % len(self.sigma)])

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), self.sigma[index % len(self.sigma)])

    def outside(self, reference: Any, decision_names: Names) -> Model:
        sigma = self.sigma[0] if len(self.sigma) == 1 else _NO_SHARED_SIGMA
        return super().outside(reference, decision_names)._replace(parameters=sigma)

    def mix(self, weights: Floats) -> Model:
        means, _, error, _ = super().mix(weights)
        return Model(means, _NO_CLOSED_FORM, error)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        sigma = self.sigma[:, decision]
        with np.errstate(over="ignore"):
            squares = np.square((self.reward(decision, outcome) - self.means[:, decision]) / sigma)
        logs: Floats = -squares / 2 - np.log(sigma * math.sqrt(2 * math.pi))
        return logs

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> float:
        return float(model.means[decision] + _sigma_of(model)[decision] * rng.standard_normal())

    def _distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        sigmas = (_sigma_of(model), self.sigma) if reverse else (self.sigma, _sigma_of(model))
        formula = gaussian_hellinger if divergence == "hellinger" else gaussian_kl
        return formula(self.means - model.means, *sigmas)


_NO_CLOSED_FORM = (
    "A Mixture of Gaussians is not a Gaussian, and has no closed-form Hellinger or KL. "
    'Use Randomized(weights), or divergence="squared".'
)
_NO_SHARED_SIGMA = (
    "reference gives means alone, but sigma differs between the models, so its distribution is "
    'not settled. Use a member as the reference, or divergence="squared".'
)


def as_sigma(sigma: Any, shape: tuple[int, ...]) -> Floats:
    """Check standard deviations, and broadcast them to the shape of the means."""
    given = sigma if np.iterable(sigma) and not isinstance(sigma, str) else [sigma]
    layout = ["a size that broadcasts"] * np.asarray(given, dtype=object).ndim
    values = as_floats(given, "sigma", layout)
    refuse_where(values < 1e-150, values, "sigma", "a standard deviation is above 0.")
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise InputError(
            f"sigma has shape {values.shape}, which does not broadcast to the means' {shape}. "
            "Give one number, one for each decision, or a full table."
        ) from None


def _sigma_of(model: Model) -> Floats:
    if isinstance(model.parameters, str):
        raise InputError(model.parameters)
    return np.asarray(model.parameters)
