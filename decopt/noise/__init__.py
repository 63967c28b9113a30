"""The distribution of what a decision shows: the built-in ones, and the base of your own."""

from typing import Any

from decopt.core.errors import InputError
from decopt.core.inputs import as_choice
from decopt.noise.base import MeansAlone, Noise
from decopt.noise.bernoulli import Bernoulli
from decopt.noise.categorical import Categorical
from decopt.noise.gaussian import Gaussian
from decopt.noise.one_parameter import Binomial, Exponential, Poisson

__all__ = ["Bernoulli", "Binomial", "Categorical", "Exponential", "Gaussian", "Noise", "Poisson"]

#: The built-in noises by name.
NAMED: dict[str, Any] = {
    noise.kind: noise
    for noise in (Bernoulli, Gaussian, Poisson, Exponential, Binomial, Categorical)
}


def as_noise(noise: Noise | str | None, **parameters: Any) -> Noise:
    """Check a noise, or build a named one from its parameters. ``None`` is means alone."""
    if noise is None or isinstance(noise, Noise):
        return MeansAlone() if noise is None else noise
    if not isinstance(noise, str):
        raise InputError(
            f'noise is {noise!r}; give a name such as "poisson", or an instance of a subclass of '
            "decopt.noise.Noise."
        )
    built: Noise = NAMED[as_choice(noise, "noise", tuple(NAMED))](**parameters)
    return built
