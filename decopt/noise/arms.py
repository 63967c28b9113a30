"""The distributions of a class under any noise, from that noise's own formulas."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, sum_error
from decopt.core.errors import InputError
from decopt.core.inputs import as_distributions, check_size
from decopt.core.names import Names
from decopt.noise.base import Noise
from decopt.noise.distributions import Distributions, Model, Tabulating, given_means
from decopt.noise.divergences import summed_terms

#: How far a formula that cancels may stray past the range of its divergence.
_CANCELLATION = 1e-12
#: What marks the ``parameters`` of a model that is given by its means.
_BY_MEANS = "means"


def tabulate(noise: Noise, means: Floats) -> Distributions:
    """Lay out checked means under a noise. Axes past the first become the columns."""
    if isinstance(noise, Tabulating):
        return noise.tabulate(means)
    return Arms(noise, means if means.ndim == 2 else means.reshape(len(means), -1))


class Arms(Distributions):
    """Each decision shows, and pays, one outcome of ``noise``.

    A mixture is seldom of the noise's own family. Its ``parameters`` are its outcomes'
    probabilities where the noise gives those, and otherwise ``None``.
    """

    noise: Noise

    def __init__(self, noise: Noise, means: Floats) -> None:
        super().__init__(means)
        self.noise, self.kind = noise, noise.kind
        given = {"squared": True, "hellinger": noise.hellinger, "kl": noise.kl}
        self.divergence_names = tuple(name for name in given if given[name])
        self.has_likelihood = noise.log_likelihood is not None
        self.mixes = noise.probabilities is not None
        self.rounding = noise.rounding
        if noise.probabilities is not None:
            self._outcomes = np.shape(noise.probabilities(self.means[:1, :1]))[-1]
            self.probability_error = noise.rounding + sum_error(self._outcomes + 12)
            self.rounding += 4 * sum_error(self._outcomes)

    @cached_property
    def hellinger_constant(self) -> float | None:
        constants = [float(self._outcomes - 1) ** 2] if self.mixes else []
        if self.noise.variance is not None:
            # Cauchy-Schwarz, with the outcome measured from the middle of the means.
            variance = float(np.max(self.noise.variance(self.means)))
            constants.append((4 * variance + self.largest_squared_error) * (1 + 16 * EPS))
        return min(constants, default=None)

    @cached_property
    def scale(self) -> float | None:
        if self.noise.scale is not None:
            return float(self.noise.scale(self.means))
        return (self._outcomes - 1) / 2 if self.mixes else None

    def take(self, rows: Ints) -> Self:
        return type(self)(self.noise, self.means[rows])

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), _BY_MEANS)

    def outside(self, reference: Any, decision_names: Names) -> Model:
        return Model(given_means(self.noise, reference, decision_names), _BY_MEANS)

    def mix(self, weights: Floats) -> Model:
        model = self.averaged_means(weights)
        if self._probabilities is None:
            return model
        return model._replace(
            parameters=np.tensordot(weights, self._probabilities, 1),
            probability_error=self.probability_error + sum_error(len(weights)),
        )

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        formula = self.noise.hellinger if divergence == "hellinger" else self.noise.kl
        if formula is None:
            raise self.noise.refusal(divergence)
        if not isinstance(model.parameters, str):
            return summed_terms(divergence, self._probabilities, self._mixed(model), reverse)
        first, second = (model.means, self.means) if reverse else (self.means, model.means)
        with np.errstate(all="ignore"):
            table = self._shaped(formula(first, second), divergence, self.means.shape)
        most = 2.0 if divergence == "hellinger" else np.inf
        if (bad := ~((table >= -_CANCELLATION) & (table <= most + _CANCELLATION))).any():
            pair = [side[bad][0] for side in np.broadcast_arrays(first, second)]
            raise InputError(
                f"{self.noise!r}.{divergence}({pair[0]:g}, {pair[1]:g}) is {table[bad][0]:g}; "
                f"that divergence lies in [0, {most:g}]. Mend the formula, or set mean_range."
            )
        return np.clip(table, 0.0, most)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        if self.noise.log_likelihood is None:
            raise self.noise.refusal("log_likelihood")
        with np.errstate(all="ignore"):
            logs = self.noise.log_likelihood(self.means[:, decision], self.reward(0, outcome))
        return self._shaped(logs, "log_likelihood", self.means.shape[:1])

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Any:
        if self.noise.sample is None:
            raise self.noise.refusal("sample")
        if isinstance(model.parameters, str):
            return self.noise.sample(model.means[decision], rng)
        chances = self._mixed(model)[decision]
        return int(rng.choice(len(chances), p=chances))

    def outcome_probabilities(self) -> Floats | None:
        table: Floats | None = self._probabilities
        return table

    def chances_below(self, edges: Floats) -> Floats | None:
        return None if self.noise.cdf is None else self.noise.cdf(self.means[..., None], edges)

    def probabilities_of(self, model: Model) -> Floats | None:
        if self.noise.probabilities is None or not isinstance(model.parameters, str):
            mixed: Floats | None = model.parameters if self.mixes else None
            return mixed
        return np.asarray(self.noise.probabilities(model.means), dtype=float)

    def geometric_mean(self, weights: Floats) -> Floats | None:
        if self.noise.geometric_mean is None:
            return None
        used = np.flatnonzero(weights)
        with np.errstate(all="ignore"):
            means = self.noise.geometric_mean(self.means[used], weights[used] / weights.sum())
        # Where no outcome is possible under them all, some must drop out; the heaviest stays.
        means = np.where(np.isnan(means), self.means[weights.argmax()], means)
        return np.asarray(np.clip(means, *self.noise.mean_range))

    def saved(self) -> dict[str, Any] | None:
        return None if self.noise.saved is None else {**self.noise.saved(), "means": self.means}

    @cached_property
    def _probabilities(self) -> Any:
        if self.noise.probabilities is None:
            return None
        shape = (*self.means.shape, self._outcomes)
        check_size(shape, "The table of outcomes")
        table = self._shaped(self.noise.probabilities(self.means), "probabilities", shape)
        layout = ("models", "decisions", "outcomes")
        return as_distributions(table, f"{self.noise!r}.probabilities(means)", layout)

    def _mixed(self, model: Model) -> Floats:
        if model.parameters is None:
            raise InputError(
                f"A Mixture under {self.noise!r} is not of that family, and the noise gives no "
                'probabilities() to mix. Use Randomized(weights), or divergence="squared".'
            )
        return np.asarray(model.parameters)

    def _shaped(self, values: Any, member: str, shape: tuple[int, ...]) -> Floats:
        if np.shape(values) != shape:
            raise InputError(
                f"{self.noise!r}.{member} returned shape {np.shape(values)} where {shape} was "
                "due. Write it to work on arrays of means, entry by entry."
            )
        return np.asarray(values, dtype=float)
