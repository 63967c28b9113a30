from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from decopt import FiniteClass, InputError, Mixture, Randomized, StepSolver, dec
from tests.campaigns.games import hard_means
from tests.oracles import games as exact

RNG = np.random.default_rng(0)
MEANS = RNG.uniform(0.05, 0.95, (6, 4))
WEIGHTS = RNG.dirichlet(np.ones(6))
DIVERGENCES = ["squared", "hellinger", "kl"]
CELLS, CHANCES = RNG.uniform(0.1, 0.9, (6, 3, 2)), np.array([0.2, 0.8, 0])
POLICIES = np.array([[0, 0, 0], [0, 1, 1], [1, 1, 0]])


@pytest.mark.parametrize("divergence", ["hellinger", "kl"])
@pytest.mark.parametrize("noise", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("center", [1e-30, 1e-9, 0.3, 0.5, 0.75, 1 - 1e-9])
def test_divergences_keep_their_digits(noise, divergence, center):
    steps = np.outer([-1, 1], [0, 1e-15, 1e-8, 1e-3, 0.4, 0.51, 0.99]).ravel()
    means = [*(center + min(center, 1 - center) * steps), 0.0, 1.0, 0.5]
    table = getattr(FiniteClass, noise)(np.c_[means]).divergences([center], divergence)
    expected = [float(exact.divergence(noise, divergence, mean, center)) for mean in means]
    assert table[:, 0] == pytest.approx(expected, rel=2e-15, abs=0)


def test_gaussians_of_different_widths_match_quadrature():
    models = FiniteClass.gaussian([[0.0], [0.7]], [[1.0], [1.8]])
    first, second = stats.norm(0.7, 1.8), stats.norm(0, 1)
    integrands = {
        ("hellinger", False): lambda x: (first.pdf(x) ** 0.5 - second.pdf(x) ** 0.5) ** 2,
        ("kl", False): lambda x: first.pdf(x) * (first.logpdf(x) - second.logpdf(x)),
        ("kl", True): lambda x: second.pdf(x) * (second.logpdf(x) - first.logpdf(x)),
    }
    for (divergence, reverse), integrand in integrands.items():
        expected = integrate.quad(integrand, -30, 30)[0]
        assert models.divergences(0, divergence, reverse=reverse)[1, 0] == pytest.approx(expected)
    with pytest.raises(InputError, match="sigma differs"):
        dec(models, 1, reference=[0.0])


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize("reference", [2, Mixture(WEIGHTS), Randomized(WEIGHTS), None])
def test_two_outcomes_are_bernoulli(divergence, reference):
    twin = FiniteClass.categorical(np.stack([1 - MEANS, MEANS], axis=-1), [0, 1])
    options = {"reference": reference, "divergence": divergence}
    expected = dec(FiniteClass.bernoulli(MEANS), 6, **options).value
    assert dec(twin, 6, **options).value == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize("kind", [Mixture, Randomized])
def test_weighted_references_hold_their_exact_value(divergence, kind):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        means = np.clip(hard_means(rng, 5, 3), 1e-14, 1 - 1e-14)
        reference, gamma = kind(rng.dirichlet(np.full(5, 0.3))), 10 ** rng.uniform(0, 12)
        weights, rows = exact.normalised(reference.weights), means.tolist()
        parts = [(weight, rows[member]) for member, weight in weights.items()]
        if kind is Mixture:
            parts = [(1, [sum(w * Fraction(row[a]) for w, row in parts) for a in range(3)])]
        game = sum(
            weight * np.array(exact.payoff(rows, center, gamma, "bernoulli", divergence))
            for weight, center in parts
        )
        step_solver = StepSolver(FiniteClass.bernoulli(means), divergence=divergence)
        for _ in ("cold", "warm"):
            result = step_solver.solve(gamma, reference=reference)
            lower, upper = exact.scores(game.tolist(), result.p, result.prior)
            assert Fraction(result.lower) <= lower <= upper <= Fraction(result.upper)


@pytest.mark.parametrize("divergence", ["hellinger", "kl"])
def test_a_contextual_class_is_categorical_on_context_and_reward(divergence):
    played = CELLS[:, np.arange(3), POLICIES]
    joint = np.concatenate([(1 - played) * CHANCES, played * CHANCES], axis=-1)
    twin = FiniteClass.categorical(joint, [0, 0, 0, 1, 1, 1])
    models = FiniteClass.contextual(CELLS, CHANCES, POLICIES, noise="bernoulli")
    assert models.means == pytest.approx(twin.means)
    for ours, theirs in [(1, 1), (CELLS[1], joint[1]), (Mixture(WEIGHTS), Mixture(WEIGHTS))]:
        expected = dec(twin, 9, reference=theirs, divergence=divergence).value
        assert dec(models, 9, reference=ours, divergence=divergence).value == pytest.approx(
            expected
        )


def test_contextual_squared_error_is_averaged_over_contexts():
    errors = ((CELLS - CELLS[1]) ** 2)[:, np.arange(3), POLICIES] @ CHANCES
    assert FiniteClass.contextual(CELLS, CHANCES, POLICIES).divergences(1) == pytest.approx(errors)


def test_a_mixture_of_gaussians_points_to_randomized():
    models = FiniteClass.gaussian(MEANS)
    with pytest.raises(InputError, match="Randomized"):
        dec(models, 1, reference=Mixture(WEIGHTS))
    squared = dec(models, 1, reference=Mixture(WEIGHTS), divergence="squared").value
    assert squared == pytest.approx(dec(FiniteClass(MEANS), 1, reference=WEIGHTS @ MEANS).value)


def test_infinite_kl_names_its_cell_unless_it_does_not_count():
    models = FiniteClass.bernoulli([[0.0, 0.5], [0.6, 0.5]], model_names=["never", "often"])
    with pytest.raises(InputError, match='model "often" at decision "0"'):
        dec(models, 1, reference="never", divergence="kl")
    assert dec(models, 0, reference="never", divergence="kl").value == pytest.approx(1 / 12)
    masked = StepSolver(models, divergence="kl").solve(1, reference=0, kept=[True, False])
    assert masked.value == 0


@pytest.mark.parametrize(
    "models",
    [
        FiniteClass.bernoulli(MEANS),
        FiniteClass.gaussian(MEANS, [0.2, 0.3, 0.4, 0.5]),
        FiniteClass.categorical(RNG.dirichlet(np.ones(3), (6, 4)), RNG.random((4, 3))),
        FiniteClass.contextual(CELLS, CHANCES, POLICIES, noise="gaussian", sigma=0.4),
    ],
    ids=lambda models: models.distributions.kind,
)
def test_samples_agree_with_the_means_and_the_likelihoods(models):
    rng = np.random.default_rng(1)
    outcomes = [models.sample(2, 1, rng=rng) for _ in range(3000)]
    assert np.mean([models.reward(1, o) for o in outcomes]) == pytest.approx(
        models.means[2, 1], abs=0.03
    )
    logs = np.mean([models.log_likelihood(1, outcome) for outcome in outcomes], axis=0)
    kl = models.divergences(2, "kl", reverse=True)[:, 1]
    assert logs[2] - logs == pytest.approx(kl, abs=0.03, rel=0.15)
    for outcome in ("heads", None, np.nan, (9, 0.5)):
        with pytest.raises(InputError, match="outcome"):
            models.log_likelihood(1, outcome)


def test_float32_thirds_are_accepted():
    thirds = np.full((1, 2, 3), 1 / 3, dtype=np.float32)
    assert FiniteClass.categorical(thirds, [0, 1, 2]).means == pytest.approx(1, abs=1e-15)


FRAME = pd.DataFrame([[0.5, 0.5], [1.3, 0.5]], index=["flat", "steep"], columns=["10 mg", "20 mg"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: FiniteClass.bernoulli(FRAME),
            r'\[1, 0\] \(model "steep", decision "10 mg"\) is 1.3',
        ),
        (lambda: FiniteClass([[0, 1], [2, np.nan]]), r"means\[1, 1\].* is nan"),
        (lambda: FiniteClass([[0, None]]), r"means\[0, 1\]"),
        (lambda: FiniteClass([[0, "high"]]), r"means\[0, 1\].*'high'"),
        (lambda: FiniteClass([[0, 1j]]), "real number"),
        (lambda: FiniteClass([[0, 1e200]]), "at most 1e"),
        (lambda: FiniteClass([[0, 1], [2]]), r"means\[1\] has shape \(1,\)"),
        (lambda: FiniteClass([]), "empty"),
        (lambda: FiniteClass([1, 2]), r"\(models, decisions\)"),
        (lambda: FiniteClass(np.ma.masked_equal([[0, 1]], 1)), "masked"),
        (lambda: FiniteClass(np.broadcast_to(0.5, (10**7, 10**6))), "too large: the limit"),
        (lambda: FiniteClass([[0, 1]], decision_names=["a", "a"]), '"a" 2 times'),
        (lambda: FiniteClass([[0, 1]], model_names=["a", "b"]), "2 names for 1"),
        (lambda: FiniteClass.gaussian(MEANS, 0), "above 0"),
        (lambda: FiniteClass.gaussian(MEANS, [1, 2]), "broadcast"),
        (lambda: FiniteClass.categorical([[[1.2, -0.2]]], [0, 1]), r"probabilities\[0, 0, 1\]"),
        (lambda: FiniteClass.categorical([[[0.7, 0.7]]], [0, 1]), r"\[0, 0\].* sums to 1.4"),
        (lambda: FiniteClass.categorical([[[0.5, 0.5]]], [0, 1, 2]), "payouts has shape"),
        (lambda: FiniteClass.contextual(CELLS, CHANCES, [[0, 2, 0]]), r"policies\[0, 1\] is 2"),
        (lambda: FiniteClass.contextual(CELLS, [0.5, 0.5], POLICIES), "same contexts"),
        (lambda: dec(FiniteClass.bernoulli([[0.5]]), 1, reference=[1.5]), r"reference\[0\]"),
        (lambda: Mixture(np.array([0.7, 0.7])), "sums to 1.4"),
        (lambda: Mixture(np.array([1.2, -0.2])), r"weights\[1\]"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_many_unnamed_models_are_named_by_position():
    models = FiniteClass(np.arange(40_000.0).reshape(-1, 2))
    assert dec(models, 1, reference="19999").value == dec(models, 1, reference=19999).value
    assert models.model_names[-2:] == ("19998", "19999")
