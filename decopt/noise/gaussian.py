"""Gaussian rewards."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, refuse_where
from decopt.core.names import Names
from decopt.noise.distributions import Distributions, Model, Tabulating, given_means
from decopt.noise.divergences import gaussian_hellinger, gaussian_kl

_NO_CLOSED_FORM = (
    "A Mixture of Gaussians is not a Gaussian, and has no closed-form Hellinger or KL. "
    'Use Randomized(weights), or divergence="squared".'
)
_NO_SHARED_SIGMA = (
    "reference gives means alone, but sigma differs between the models, so its distribution is "
    'not settled. Use a member as the reference, or divergence="squared".'
)


class Gaussian(Tabulating):
    """Gaussian outcomes. ``sigma`` is one number, or an array that broadcasts against the means.

    Examples
    --------
    >>> round(float(Gaussian(0.5).kl(0.0, 1.0)), 6)
    2.0
    """

    kind = "gaussian"
    rounding = 8 * EPS

    def __init__(self, sigma: ArrayLike = 1.0) -> None:
        axes = np.asarray(sigma, dtype=object).ndim
        values = as_floats(sigma if axes else [sigma], "sigma", ["any size"] * max(axes, 1))
        refuse_where(values < 1e-150, values, "sigma", "a standard deviation is above 0.")
        self.sigma: Any = values if axes else values.item()

    def hellinger(self, first: Floats, second: Floats) -> Floats:
        return gaussian_hellinger(np.subtract(first, second), self.sigma, self.sigma)

    def kl(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(np.square(np.subtract(first, second) / self.sigma) / 2)

    def log_likelihood(self, means: Floats, outcome: float) -> Floats:
        return _log_density(outcome - means, self.sigma)

    def sample(self, mean: Any, rng: "np.random.Generator") -> Any:
        return rng.normal(mean, self.sigma)

    def cdf(self, means: Floats, outcome: Floats) -> Floats:
        return _below(outcome - means, self.sigma)

    def variance(self, means: Floats) -> Floats:
        return np.asarray(np.square(self.sigma) * np.ones_like(means))

    def scale(self, means: Floats) -> float:
        return float(np.max(self.sigma))

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        return weights @ means

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind, "sigma": self.sigma}

    def tabulate(self, means: Floats) -> "Gaussians":
        try:
            sigma = np.broadcast_to(self.sigma, means.shape)
        except ValueError:
            raise InputError(
                f"sigma has shape {np.shape(self.sigma)}, which does not broadcast to the means' "
                f"{means.shape}. Give one number, one for each decision, or a full table."
            ) from None
        if means.ndim > 2:
            means, sigma = means.reshape(len(means), -1), sigma.reshape(len(means), -1)
        return Gaussians(self, means, sigma)


class Gaussians(Distributions):
    """Gaussian rewards. ``sigma`` has one row that all members share, or one row each.

    A model's ``parameters`` are its sigmas or, where it has none, the reason as text.
    """

    noise: Gaussian
    kind, rounding = Gaussian.kind, Gaussian.rounding

    def __init__(self, noise: Gaussian, means: Floats, sigma: Floats) -> None:
        super().__init__(means)
        self.noise = noise
        self.sigma = sigma[:1].copy() if (sigma == sigma[0]).all() else sigma

    @property
    def hellinger_constant(self) -> float:
        return 4 * self.scale**2 + 2 * self.largest_squared_error

    @property
    def scale(self) -> float:
        return float(self.sigma.max())

    def take(self, rows: Ints) -> Self:
        sigma = self.sigma[rows % len(self.sigma)]
        noise = Gaussian(sigma) if np.ndim(self.noise.sigma) > 1 else self.noise
        return type(self)(noise, self.means[rows], sigma)

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), self.sigma[index % len(self.sigma)])

    def outside(self, reference: Any, decision_names: Names) -> Model:
        sigma = self.sigma[0] if len(self.sigma) == 1 else _NO_SHARED_SIGMA
        return Model(given_means(self.noise, reference, decision_names), sigma)

    def mix(self, weights: Floats) -> Model:
        return self.averaged_means(weights)._replace(parameters=_NO_CLOSED_FORM)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        errors = self.noise.check_outcome(outcome) - self.means[:, decision]
        return _log_density(errors, self.sigma[:, decision])

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> float:
        return float(model.means[decision] + _sigma_of(model)[decision] * rng.standard_normal())

    def chances_below(self, edges: Floats) -> Floats:
        return _below(edges - self.means[..., None], self.sigma[..., None])

    def geometric_mean(self, weights: Floats) -> Floats | None:
        return self.noise.geometric_mean(self.means, weights) if len(self.sigma) == 1 else None

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind, "means": self.means, "sigma": self.sigma}

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        sigmas = (_sigma_of(model), self.sigma) if reverse else (self.sigma, _sigma_of(model))
        formula = gaussian_hellinger if divergence == "hellinger" else gaussian_kl
        return formula(self.means - model.means, *sigmas)


def _log_density(errors: Floats, sigma: Floats) -> Floats:
    with np.errstate(over="ignore"):
        logs: Floats = -np.square(errors / sigma) / 2 - np.log(sigma * math.sqrt(2 * math.pi))
    return logs


def _below(errors: Floats, sigma: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(errors / sigma))


def _sigma_of(model: Model) -> Floats:
    if isinstance(model.parameters, str):
        raise InputError(model.parameters)
    return np.asarray(model.parameters)
