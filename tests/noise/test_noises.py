"""Each noise against scipy's distributions, and a user's own noise in every call."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import decopt
from decopt import FiniteClass, InputError, Mixture, Randomized, online, structure
from decopt.noise import Bernoulli, Binomial, Categorical, Exponential, Gaussian, Noise, Poisson

COUNTS = np.arange(200)
#: A noise, two of its means, and scipy's distribution at a mean.
FAMILIES = {
    "bernoulli": (Bernoulli(), 0.2, 0.7, stats.bernoulli),
    "gaussian": (Gaussian(0.7), -0.3, 1.1, lambda mean: stats.norm(mean, 0.7)),
    "poisson": (Poisson(), 2.5, 6.0, stats.poisson),
    "exponential": (Exponential(), 0.5, 1.7, lambda mean: stats.expon(scale=mean)),
    "binomial": (Binomial(9), 2.0, 6.5, lambda mean: stats.binom(9, mean / 9)),
}
every_family = pytest.mark.parametrize("name", FAMILIES)


def total(name, term):
    """Sum or integrate ``term(log_density)`` over the outcomes."""
    law = FAMILIES[name][3]
    if name in ("gaussian", "exponential"):
        low = -12 if name == "gaussian" else 0
        return integrate.quad(lambda x: term(lambda mean: law(mean).logpdf(x)), low, 70)[0]
    outcomes = COUNTS[law(FAMILIES[name][1]).pmf(COUNTS) > 0]
    return term(lambda mean: law(mean).logpmf(outcomes)).sum()


@every_family
@pytest.mark.slow
def test_divergences_and_moments_are_those_of_the_distribution(name):
    noise, a, b, law = FAMILIES[name]
    first, second = np.array([a]), np.array([b])
    hellinger = total(name, lambda log: (np.exp(log(a) / 2) - np.exp(log(b) / 2)) ** 2)
    kl = total(name, lambda log: np.exp(log(a)) * (log(a) - log(b)))
    assert noise.hellinger(first, second) == pytest.approx(hellinger, rel=1e-7)
    assert noise.kl(first, second) == pytest.approx(kl, rel=1e-7)
    assert noise.variance(first) == pytest.approx(law(a).var())
    density = law(a).logpdf if name in ("gaussian", "exponential") else law(a).logpmf
    assert noise.log_likelihood(first, 1.0) == pytest.approx(density(1))
    rng = np.random.default_rng(0)
    draws = [noise.sample(a, rng) for _ in range(4000)]
    assert abs(np.mean(draws) - a) < 4 * law(a).std() / math.sqrt(4000)


@every_family
def test_the_geometric_mean_is_nearest_in_kl(name):
    noise, a, b, _ = FAMILIES[name]
    models, weights = FiniteClass([[a], [b]], noise=noise), np.array([0.3, 0.7])
    center = models.distributions.geometric_mean(weights)
    scores = [
        weights @ models.divergences(center + shift, "kl", reverse=True)[:, 0]
        for shift in (-1e-3, 0.0, 1e-3)
    ]
    assert np.argmin(scores) == 1


@pytest.mark.parametrize("apart", [1e-13, 1e-7, 0.1, 2.9])
def test_new_divergences_are_within_their_stated_rounding(apart):
    with mpmath.workdps(80):
        a, b, n = mpmath.mpf(3.0), mpmath.mpf(3.0 + apart), 7
        root, log = mpmath.sqrt, mpmath.log
        exact = [
            (Poisson(), mpmath.exp(-((root(a) - root(b)) ** 2) / 2), a * log(a / b) - a + b),
            (Exponential(), 2 * root(a * b) / (a + b), log(b / a) + a / b - 1),
            (
                Binomial(n),
                ((root(a * b) + root((n - a) * (n - b))) / n) ** n,
                a * log(a / b) + (n - a) * log((n - a) / (n - b)),
            ),
        ]
        for noise, affinity, kl in exact:
            for found, right in ((noise.hellinger, 2 - 2 * affinity), (noise.kl, kl)):
                assert abs(found(3.0, 3.0 + apart) / right - 1) < noise.rounding


def test_a_binomial_mixture_is_mixed_over_outcomes():
    means = np.array([[3.0, 2.0, 2.0], [3.0, 4.0, 2.0], [3.0, 2.0, 4.0]])
    listed = FiniteClass(stats.binom(6, means[..., None] / 6).pmf(range(7)), noise="categorical")
    models, mixed = FiniteClass(means, noise=Binomial(6)), Mixture([0.2, 0.5, 0.3])
    for divergence in ("hellinger", "kl"):
        ours, theirs = (
            decopt.dec(each, 2, reference=mixed, divergence=divergence) for each in (models, listed)
        )
        assert ours.value == pytest.approx(theirs.value, rel=1e-9)
    at_the_mean = decopt.dec(models, 2, reference=mixed.weights @ means, divergence="kl")
    assert abs(at_the_mean.value - ours.value) > 1e-3
    hulls = [decopt.dec(each.convex_hull(), 2, reference=mixed).value for each in (models, listed)]
    assert hulls[0] == pytest.approx(hulls[1], rel=1e-5)


@pytest.mark.parametrize("name", ["poisson", "exponential", "binomial"])
@pytest.mark.slow
def test_the_hellinger_constant_holds_at_mixtures(name):
    noise, a, b, _ = FAMILIES[name]
    constant = FiniteClass([[a], [b]], noise=noise).hellinger_constant
    for share in (0.01, 0.5, 1.0):

        def term(log, share=share):
            mixed = (1 - share) * np.exp(log(a)) + share * np.exp(log(b))
            return (np.exp(log(a) / 2) - np.sqrt(mixed)) ** 2

        assert (share * (b - a)) ** 2 <= constant * total(name, term)


class Counts(Noise):
    """Poisson, as a user might write it."""

    def hellinger(self, first, second):
        return -2 * np.expm1(-((np.sqrt(first) - np.sqrt(second)) ** 2) / 2)

    def kl(self, first, second):
        return first * np.log(first / second) - first + second

    def log_likelihood(self, means, outcome):
        return outcome * np.log(means) - means

    def sample(self, mean, rng):
        return rng.poisson(mean)


MEANS = [[3, 2, 2], [3, 4, 2], [3, 2, 4]]
CALLS = {
    "dec": lambda models: decopt.dec(models, 5),
    "kl": lambda models: decopt.dec(models, 5, reference=[3, 3, 3], divergence="kl"),
    "randomized": lambda models: decopt.dec(models, 5, reference=Randomized([0.5, 0.5, 0])),
    "score": lambda models: decopt.score(models, 5, [0.2, 0.4, 0.4], reference=0),
    "localized": lambda models: decopt.localized_dec(models, 5, 1.0),
    "constrained": lambda models: decopt.constrained_dec(models, 0.2, reference=0),
    "mixture": lambda models: decopt.mixture_dec(models, 0.5),
    "ratio": lambda models: decopt.information_ratio(models, [0.5, 0.25, 0.25]),
    "worst ratio": lambda models: decopt.worst_information_ratio(models, reference=0),
    "optimism": lambda models: decopt.optimistic_bound(models, 5),
    "lower": lambda models: decopt.regret_lower_bound(models, 20, reference=0),
    "graves-lai": lambda models: structure.graves_lai(models, reference=0),
    "modulus": lambda models: structure.modulus_of_continuity(models, 0.7, reference=0),
    "eluder": lambda models: structure.eluder_dimension(models, 0.5),
    "hull": lambda models: decopt.dec(models.convex_hull(), 5, reference=0),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_users_noise_gives_what_the_built_in_one_does(call):
    ours, theirs = (CALLS[call](FiniteClass(MEANS, noise=each)) for each in (Counts(), "poisson"))
    assert ours.value == pytest.approx(theirs.value, rel=1e-6)
    assert ours.value > 0
    assert repr(ours)


@pytest.mark.parametrize("noise", [Counts(), "poisson", "exponential", Binomial(6), Binomial(999)])
@pytest.mark.slow
def test_agents_learn_and_the_bounds_hold_them(noise):
    models = FiniteClass(MEANS, noise=noise)
    upper = decopt.regret_upper_bound(models, 150, time_limit=0.05)
    agents = {
        "bounded": online.E2D(models, gamma=upper.gamma),
        "E2D": online.E2D,
        "Thompson": online.ThompsonSampling,
        "IDS": online.InformationDirectedSampling,
    }
    regret = online.simulate(models, agents, 150, 4, rng=0).regret[:, -1]
    assert (
        0 < decopt.regret_lower_bound(models, 150, method="change-of-measure").value < upper.value
    )
    assert regret[0] < upper.value
    assert (regret[1:] < 50).all()  # Uniform play has 133.


def test_what_a_noise_does_not_give_is_refused_by_name():
    class Bare(Noise):
        hellinger = Counts.hellinger

    models = FiniteClass(MEANS, noise=Bare())
    for member, call in {
        "kl": lambda: decopt.regret_lower_bound(models, 10, method="change-of-measure"),
        "sample": lambda: models.sample(0, 0),
        "log_likelihood": lambda: models.log_likelihood(0, 1),
        "probabilities": lambda: decopt.dec(models, 5, reference=Mixture([0.5, 0.5, 0])),
        "variance": lambda: decopt.mixture_dec(models, 5, divergence="hellinger"),
    }.items():
        with pytest.raises(InputError, match=rf"{member}\(\)"):
            call()
    with pytest.raises(InputError, match="inherit Bernoulli's formulas"):
        type("Mine", (Bernoulli,), {})


@pytest.mark.parametrize(
    ("formula", "message"),
    [(lambda self, a, b: np.sqrt(a - b), r"hellinger\(2, 4\) is nan"), (lambda *_: 1.0, "shape")],
)
def test_a_wrong_formula_is_named(formula, message):
    models = FiniteClass(MEANS, noise=type("Wrong", (Noise,), {"hellinger": formula})())
    with pytest.raises(InputError, match=message):
        decopt.dec(models, 1, reference=1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FiniteClass([[1, -1]], noise="poisson"), r"means\[0, 1\].*Poisson means lie in"),
        (lambda: FiniteClass([[1, 0]], noise="exponential"), "Exponential means lie in"),
        (lambda: FiniteClass([[1, 5]], noise=Binomial(4)), r"lie in \[0, 4\]"),
        (lambda: FiniteClass([[1]], noise="binomial"), "number of trials"),
        (lambda: FiniteClass([[1]], noise=Poisson), "an instance"),
        (lambda: FiniteClass([[1]], noise=Categorical()), "models, decisions, outcomes"),
        (lambda: FiniteClass([[1]], noise="poisson").log_likelihood(0, 1.5), "whole number"),
        (lambda: FiniteClass([[1]], noise="exponential").log_likelihood(0, -1), "at least 0"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_contextual_class_takes_any_noise():
    means = np.random.default_rng(0).uniform(1, 4, (3, 2, 2))
    models = FiniteClass.contextual(means, [0.25, 0.75], [[0, 1], [1, 1]], noise="poisson")
    cells = Poisson().kl(means, means[0])
    assert models.divergences(0, "kl")[:, 0] == pytest.approx(
        cells[:, [0, 1], [0, 1]] @ [0.25, 0.75]
    )


@pytest.mark.parametrize("mean", [2e5, 1e9])
@pytest.mark.parametrize("deviations", [-4.6, 0.3, 4.6])
def test_the_poisson_cdf_is_accurate_at_large_means(mean, deviations):
    count = np.floor(mean + deviations * mean**0.5)
    with mpmath.workdps(30):
        scale = mpmath.loggamma(count + 1)
        ends = (mean + np.array([0, 3, 6, 10, 20]) * mean**0.5).tolist()
        exact = mpmath.quad(lambda t: mpmath.exp(int(count) * mpmath.log(t) - t - scale), ends)
    assert abs(Poisson().cdf(np.array(mean), count) - float(exact)) < 1e-14
