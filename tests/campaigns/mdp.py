"""Seeded checks of policy covers and of the trajectory DEC, on hard MDPs."""

import mpmath
import numpy as np

from decopt import InputError, Mixture, Randomized, StepSolver, score
from decopt.classes.mdp.cover import policy_cover
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP
from tests.oracles.mdp import (
    distance,
    every_policy,
    mean_total,
    occupancies,
    random_tables,
    trajectories,
)


def hard_tables(rng, shape):
    """Dense or sparse, with rare moves, an action listed twice, or rewards at the end only."""
    transitions, rewards, initial = random_tables(rng, *shape, rng.random() < 0.5)
    if rng.random() < 0.3:
        transitions *= 10.0 ** -rng.choice([0, 0, 6, 13], transitions.shape)
        transitions /= transitions.sum(axis=-1, keepdims=True)
    if rng.random() < 0.3:
        transitions[:, 0, -1], rewards[:, 0, -1] = transitions[:, 0, 0], rewards[:, 0, 0]
    if rng.random() < 0.3:
        rewards[:-1] = 0
    return transitions, rewards, initial


def check_cover(seed: int) -> None:
    rng = np.random.default_rng(seed)
    shape = [(3, 3, 2), (3, 2, 3), (5, 2, 2), (2, 4, 2), (1, 2, 3)][seed % 5]
    transitions, rewards, initial = hard_tables(rng, shape)
    mdp = TabularMDP(transitions, rewards * rng.choice([1, 1, 1e-10, -1e10]), initial)
    gamma, rule = 10.0 ** rng.uniform(-2, 14), rng.choice(["paper", "tutorial"])
    assert_best_ratios(mdp, gamma, rule)


def assert_best_ratios(mdp, gamma, rule):
    """Each triple's ratio is the largest over a list of every policy, and its policy has it."""
    cover = policy_cover(mdp, gamma, rule=rule)

    def ratios(policies):
        visits = occupancies(mdp, policies)
        gaps = (visits * mdp.gaps).sum(axis=(1, 2, 3))
        shortfalls = mdp.optimal_value - (visits * mdp.rewards).sum(axis=(1, 2, 3))
        np.testing.assert_allclose(gaps, shortfalls, atol=1e-13 * np.abs(mdp.rewards).max())
        return visits, gaps, visits / (cover.offset + cover.eta * gaps)[:, None, None, None]

    best = ratios(every_policy(*mdp.shape))[2].max(axis=0)
    np.testing.assert_allclose(cover.ratios, best, rtol=1e-10)
    assert (cover.unreachable == (best == 0)).all()
    visits, gaps, own = ratios(cover.policies)
    np.testing.assert_allclose(np.take_along_axis(own, cover.index[None], 0)[0], best, rtol=1e-10)
    np.testing.assert_allclose(cover.gaps, gaps, rtol=1e-12)
    assert len(np.unique(visits > 0, axis=0)) == len(visits)
    np.testing.assert_allclose(cover.p, 1 / (1 / cover.p[0] + cover.eta * gaps), rtol=1e-9)
    assert abs(cover.p.sum() - 1) < 1e-12
    np.testing.assert_allclose(cover.occupancy, np.tensordot(cover.p, visits, 1), rtol=1e-12)
    # As gamma grows the coverage tends to 1, and rounding decides the side.
    assert rule == "tutorial" or cover.coverage >= 1 - 1e-12


def check_cover_routes(seed: int) -> None:
    rng = np.random.default_rng(seed)
    mdp = TabularMDP(*hard_tables(rng, (3, 2, 2)))
    gamma, rule = 10.0 ** rng.uniform(-2, 8), rng.choice(["paper", "tutorial"])
    assert_routes_agree(mdp, gamma, rule)


def assert_routes_agree(mdp, gamma, rule):
    """The linear programs and the dynamic program give the same ratios."""
    planned, solved = (policy_cover(mdp, gamma, rule=rule, solver=way) for way in ("auto", "lp"))
    assert np.abs(planned.ratios - solved.ratios).max() <= 1e-7


def check_cover_bound(seed: int) -> None:
    """The cover scores no more than its bound, against models placed to hurt it."""
    rng = np.random.default_rng(seed)
    shape = [(1, 1, 2), (2, 2, 2), (3, 2, 2)][seed % 3]
    base, gamma, span = hard_tables(rng, shape), 10.0 ** rng.uniform(2, 9), shape[0]
    shares = np.minimum(10.0 ** rng.uniform(-1, 5, 12) / gamma, 1)
    models = MDPClass(TabularMDP(*blend(base, hard_tables(rng, shape), share)) for share in shares)
    reference = TabularMDP(*base)
    result = score(models, gamma, policy_cover(reference, gamma, span=span), reference=reference)
    assert result.upper <= result.bound


def blend(base, other, share):
    return [(1 - share) * one + share * two for one, two in zip(base, other, strict=True)]


def check_dec(seed: int, max_policies: int = 100) -> None:
    """Both witnesses hold up in 60 digits, over a list of every policy and every trajectory."""
    rng = np.random.default_rng(seed)
    shape = [(2, 2, 2), (2, 1, 3), (3, 1, 2), (1, 2, 3)][seed % 4]
    base, share = hard_tables(rng, shape), rng.choice([1, 1, 0.3, 1e-4, 1e-8])
    tables = [blend(base, hard_tables(rng, shape), share) for _ in range(rng.integers(1, 4))]
    tables += tables[: rng.integers(2)]
    noise, scale = ("fixed", rng.choice([1e-10, 1, -1e10])) if seed % 7 == 0 else ("bernoulli", 1)
    tables = [(moves, scale * rewards, start) for moves, rewards, start in [*tables, base]]
    *mdps, outside = (TabularMDP(*given, noise=noise) for given in tables)
    divergence = str(rng.choice(["hellinger", "kl", "squared"]))
    gamma = rng.choice([0, 0.3, 10, 1e4, 1e12, 1 / share]) / abs(scale)
    weights = rng.dirichlet(np.ones(len(mdps)))
    references = [0, outside, outside, Randomized(weights), Mixture(weights)]
    reference = references[rng.integers(4 + (divergence == "squared"))]
    kept = rng.random(len(mdps)) < 0.8
    kept[-1] = True

    with mpmath.workdps(60):
        policies = every_policy(*shape)
        laws = [[trajectories(given, policy, noise) for policy in policies] for given in tables]
        payoff = _payoff(laws, gamma, reference, divergence)[kept]
        solver = StepSolver(MDPClass(mdps, max_policies=max_policies), divergence=divergence)
        try:
            result = solver.solve(gamma, reference=reference, kept=kept)
        except InputError as error:
            refusal = str(error)
        else:
            refusal = ""
        assert ("KL is infinite" in refusal) == (payoff == -mpmath.inf).any(), refusal
        if refusal:
            assert "KL is infinite" in refusal
            return
        played = [(policies == policy).all(axis=(1, 2)).argmax() for policy in result.policies]
        assert result.converged
        assert not result.prior[~kept].any()
        assert (payoff[:, played] @ _exact(result.p)).max() <= result.upper
        assert (_exact(result.prior[kept]) @ payoff).min() >= result.lower


def check_generated_dec(seed: int) -> None:
    """The same, with the policies generated."""
    check_dec(seed, max_policies=0)


def _exact(weights):
    return np.array([mpmath.mpf(weight) for weight in weights]) / mpmath.fsum(weights)


def _payoff(laws, gamma, reference, divergence):
    """The last row of laws is the outside reference's."""
    values = np.array([[mean_total(law) for law in row] for row in laws[:-1]])
    gaps = values.max(axis=1, keepdims=True) - values

    def table(other):
        pairs = [zip(row, other, strict=True) for row in laws[:-1]]
        return np.array([[distance(*pair, divergence) for pair in row] for row in pairs])

    if not gamma:
        return gaps
    if isinstance(reference, Mixture):
        return gaps - gamma * (values - _exact(reference.weights) @ values) ** 2
    if isinstance(reference, Randomized):
        weights = _exact(reference.weights)
        return gaps - gamma * sum(table(laws[at]) * weight for at, weight in enumerate(weights))
    return gaps - gamma * table(laws[0 if reference == 0 else -1])
