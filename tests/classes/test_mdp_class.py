import pickle
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest

import decopt
from decopt import (
    DecoptWarning,
    InputError,
    Mixture,
    Randomized,
    StepSolver,
    constrained_dec,
    dec,
    localized_dec,
    score,
)
from decopt.classes.mdp import program
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP
from decopt.noise import distributions
from decopt.structure import graves_lai, modulus_of_continuity
from tests.campaigns.mdp import blend, check_dec, check_generated_dec
from tests.oracles.mdp import distance, every_policy, random_mdp, random_tables, trajectories


def neighbours(count, shape, share=0.5):
    rng = np.random.default_rng(0)
    base = random_tables(rng, *shape)
    return [TabularMDP(*blend(base, random_tables(rng, *shape), share)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("check", [check_dec, check_generated_dec])
def test_bracket_holds_in_high_precision(check, seed):
    check(seed)


@pytest.mark.parametrize("divergence", ["hellinger", "kl", "squared"])
@pytest.mark.parametrize("kind", ["dense", "sparse", "close", "by transition", "fixed"])
def test_divergences_and_likelihoods_match_a_sum_over_trajectories(kind, divergence):
    rng, noise = np.random.default_rng(3), "fixed" if kind == "fixed" else "bernoulli"
    one, other = (list(random_tables(rng, 3, 2, 2, kind == "sparse")) for _ in range(2))
    if kind == "close":
        other = blend(one, other, 1e-7)
    if kind in ("by transition", "fixed"):
        one[1], other[1] = rng.choice([0.25, 0.5], (2, 3, 2, 2, 2))
    first, second = TabularMDP(*one, noise=noise), TabularMDP(*other, noise=noise)
    models = MDPClass([first], policies=every_policy(3, 2, 2)[::-7])
    with mpmath.workdps(40):
        laws = [
            [trajectories(t, policy, noise) for t in (one, other)] for policy in models.policies
        ]
        for reverse in (False, True):
            slow = [float(distance(*pair[:: -1 if reverse else 1], divergence)) for pair in laws]
            fast = models.divergences(second, divergence, reverse=reverse)[0]
            np.testing.assert_allclose(fast, slow, rtol=1e-6 if kind == "close" else 1e-11)
    for path in laws[2][0].keys() | laws[2][1].keys():
        likelihood = np.exp(models.log_likelihood(2, tuple(zip(*path, strict=True))))
        assert likelihood == pytest.approx([float(laws[2][0].get(path, 0))])


@pytest.mark.parametrize("seed", range(6))
def test_one_policy_of_each_kind_gives_the_dec_of_them_all(seed):
    mdps = [random_mdp(10 * seed + at, 3, 3, 2, sparse=True) for at in range(3)]
    distinct, every = MDPClass(mdps[:2]), MDPClass(mdps[:2], policies=every_policy(3, 3, 2))
    assert len(distinct.policies) < len(every.policies)
    for divergence in ("hellinger", "squared"):
        for reference in (None, mdps[2]):
            options = {"reference": reference, "divergence": divergence}
            result = dec(distinct, 0.7, **options)
            assert result.value == pytest.approx(dec(every, 0.7, **options).value, abs=1e-9)
            assert len(result.policies) == len(result.p) == len(result.decisions)


@pytest.mark.parametrize(
    "measure",
    [
        lambda models, reference: localized_dec(models, 0.1, 0.0, reference=reference),
        lambda models, reference: constrained_dec(models, 0.9, reference=reference),
        lambda models, reference: modulus_of_continuity(models, 1.0, reference=reference),
        lambda models, reference: graves_lai(models, reference=reference),
    ],
)
def test_a_reference_s_own_value_is_not_taken_from_too_few_policies(measure):
    """The reference alone reaches state 1, where only an unlisted policy collects its reward."""

    def mdp(leak, first, hidden):
        transitions, rewards = np.zeros((2, 2, 2, 2)), np.zeros((2, 2, 2))
        transitions[..., 0], transitions[0, 0] = 1.0, (1 - leak, leak)
        rewards[0, 0], rewards[1, 1, 1] = first, hidden
        return TabularMDP(transitions, rewards, [1, 0])

    mdps, reference = [mdp(0, [0.5, 0.4], 0), mdp(0, [0.5, 0.7], 0)], mdp(0.3, [0.5, 0.4], 1)
    assert measure(MDPClass(mdps, policies=every_policy(2, 2, 2)), reference).converged
    with pytest.raises(InputError, match="tells apart"):
        measure(MDPClass(mdps), reference)


def test_a_reference_that_tells_equal_actions_apart_gets_them_both():
    def bandit(*means):
        return TabularMDP([[[1], [1]]], [means], [1], horizon=1)

    models, reference = MDPClass([bandit(0.5, 0.5)]), bandit(0.5, 0.9)
    assert len(models.policies) == 1
    result = dec(models, 1.0, reference=reference, divergence="squared")
    assert result.value == pytest.approx(-0.16)
    assert result.policies[result.p.argmax()].tolist() == [[1]]
    for divergence in ("squared", "kl"):
        with pytest.raises(InputError, match="tells apart"):
            dec(models.finite(), 1.0, reference=reference, divergence=divergence)


def test_one_step_of_one_state_is_a_bernoulli_bandit():
    means = np.random.default_rng(0).uniform(0.2, 0.8, (4, 3))
    models = MDPClass(TabularMDP(np.ones((1, 3, 1)), [row], [1], horizon=1) for row in means)
    bandits = decopt.FiniteClass.bernoulli(means)
    for compute in (
        lambda given: dec(given, 2.0).value,
        lambda given: dec(given, 2.0, reference=Randomized([0.1, 0.2, 0.3, 0.4])).value,
        lambda given: decopt.dec_curve(given, [1, 5], reference=1, divergence="kl").value,
        lambda given: decopt.localized_dec(given, 2.0, 0.1, reference=0).value,
        lambda given: decopt.regret_lower_bound(given, 100, reference=0).value,
    ):
        assert compute(models) == pytest.approx(compute(bandits), rel=1e-5)


def test_the_regret_bounds_are_in_order():
    models = MDPClass(neighbours(3, (2, 2, 2)))
    lower, upper = (
        decopt.regret_lower_bound(models, 100, method="change-of-measure"),
        decopt.regret_upper_bound(models, 100),
    )
    assert 0 < lower.value < upper.value


def test_gaps_are_taken_within_a_given_list():
    mdps = neighbours(2, (2, 2, 2))
    models = MDPClass(mdps, policies=1 - mdps[0].optimal_policy[None], decision_names=["bad"])
    assert dec(models, 0.0, reference=0).value == pytest.approx(0, abs=1e-12)
    assert models.best_means == pytest.approx([mdp.value(models.policies[0]) for mdp in mdps])


def test_a_million_policies_are_listed_and_generation_agrees():
    *mdps, reference = neighbours(11, (4, 5, 2))
    listed = dec(MDPClass(mdps), 0.3, reference=reference)
    generated = dec(MDPClass(mdps, max_policies=0), 0.3, reference=reference)
    assert (len(listed.p), listed.searched) == (2**20, False)
    assert (generated.converged, generated.searched) == (True, True)
    assert generated.lower <= listed.upper
    assert listed.lower <= generated.upper


@pytest.mark.parametrize("divergence", ["hellinger", "squared"])
@pytest.mark.parametrize("limit", ["time", "width"])
def test_a_search_that_is_cut_short_still_brackets_the_value(limit, divergence, monkeypatch):
    *mdps, reference = neighbours(7, (4, 3, 2))
    options = {"reference": reference, "divergence": divergence}
    exact = dec(MDPClass(mdps), 2.0, **options)
    monkeypatch.setattr(program, "_FIRST_WIDTH", 2)
    monkeypatch.setattr(program, "_BEAM_CELLS", 1)
    models = MDPClass(mdps, max_policies=0, time_limit=1e-9 if limit == "time" else 60)
    with pytest.warns(DecoptWarning, match="did not close"):
        result = dec(models, 2.0, **options)
    assert not result.converged
    assert result.lower <= exact.lower <= exact.upper <= result.upper + 1e-12
    assert score(models, 2.0, result, **options).value == pytest.approx(result.upper)


def test_a_class_that_generates_says_what_it_cannot_do():
    models = MDPClass(neighbours(2, (8, 8, 3)))
    assert (models.policies, models.decision_names) == (None, ())
    assert "generated" in repr(models)
    episode = models.sample(0, np.zeros(8, int), rng=0)
    assert np.isfinite(models.log_likelihood(np.zeros(8, int), episode)).all()
    for call in (
        models.finite,
        decopt.dec_program(models, 1.0, reference=0).to_cvxpy,
        lambda: score(models, 1.0, [1.0], reference=0),
    ):
        with pytest.raises(InputError, match="policies="):
            call()


@pytest.mark.parametrize("max_policies", [0, 100])
def test_a_saved_step_solver_goes_on_as_before(max_policies):
    models = MDPClass(neighbours(3, (3, 2, 2)), max_policies=max_policies)
    solver = StepSolver(models)
    solver.solve(1.0, reference=Randomized([0.2, 0.3, 0.5]))
    reference = Randomized([0.5, 0.5, 0])
    again = pickle.loads(pickle.dumps(solver)).solve(1.0, reference=reference)
    assert pickle.loads(pickle.dumps(again)).value == pytest.approx(
        dec(models, 1.0, reference=reference).value
    )


@pytest.mark.parametrize("reverse", [False, True])
def test_kept_pairs_equal_a_fresh_average(reverse, monkeypatch):
    mdps = [*neighbours(2, (2, 2, 2)), random_mdp(0, 2, 2, 2, sparse=True)]
    reference = Randomized([0.25, 0.75, 0])
    kept = MDPClass(mdps).divergences(reference, "kl", reverse=reverse)
    monkeypatch.setattr(distributions, "_MAX_PAIR_CELLS", 0)
    assert kept == pytest.approx(MDPClass(mdps).divergences(reference, "kl", reverse=reverse))


def test_the_table_keeps_its_policies_and_its_likelihoods():
    models = MDPClass(dict(zip("abc", neighbours(3, (3, 2, 2)), strict=True)))
    table = models.finite().take(np.array([2, 0]))
    assert (dec(table, 1.0, reference="a").policies == models.policies).all()
    assert table.divergences("a") == pytest.approx(models.divergences("a")[[2, 0]])
    assert table.distributions.hellinger_constant == pytest.approx(9)
    episode = table.sample("c", 5, rng=0)
    assert table.reward(5, episode) == models.reward("5", episode) == episode.rewards.sum()
    assert table.log_likelihood(5, episode) == pytest.approx(
        models.log_likelihood(5, episode)[[2, 0]]
    )


def test_rewards_in_other_units_need_their_noise_stated():
    def arms(means, **options):
        return TabularMDP([[[1], [1]]], [means], [1], horizon=1, **options)

    with pytest.raises(InputError, match="noise is not stated"):
        MDPClass([arms([6, 5]), arms([5, 6])])
    with pytest.raises(InputError, match="noise is not stated"):
        dec(MDPClass([arms([0.6, 0.5]), arms([0.5, 0.6])]), 1, reference=arms([5, 5]))
    stated = MDPClass([arms([6, 5], noise="fixed"), arms([5, 6], noise="fixed")])
    assert stated.divergences(arms([5, 5])).tolist() == [[2, 0], [0, 2]]
    # Where only the transitions differ, the rewards' noise changes no distance.
    moves, rewards = [mdp.transitions for mdp in SMALL], SMALL[0].rewards
    small, large = (MDPClass(TabularMDP(t, k * rewards, [1, 0]) for t in moves) for k in (1, 50))
    assert large.divergences(0) == pytest.approx(small.divergences(0))


def test_a_truncated_episode_has_the_chance_of_all_its_continuations():
    models, policy = MDPClass(neighbours(3, (2, 2, 2))), np.array([[0, 1], [1, 0]])
    whole = [np.exp(models.log_likelihood(policy, ([0, 1], [0, 0], [1, r]))) for r in (0, 1)]
    cut = models.log_likelihood(policy, ([0, 1], [0], [1], False, True))
    assert np.exp(cut) == pytest.approx(sum(whole))


@pytest.mark.parametrize("end", [0, 1])
def test_a_terminated_episode_rests_where_the_table_puts_it(end):
    def quitting(chance):
        table = [[[(chance, end, 1, True), (1 - chance, 0, 0, False)]], [[(1, 1, 0, True)]]]
        return TabularMDP.from_gymnasium(SimpleNamespace(P=table), 4, initial=[1, 0])

    models, episode = MDPClass(map(quitting, (0.5, 0.1))), ([0, 0, end], [0, 0], [0, 1])
    for outcome in (episode, (*episode, True, False), (*episode, True, True)):
        assert np.exp(models.log_likelihood(0, outcome)) == pytest.approx([0.25, 0.09])


def test_names_are_matched_and_not_their_order():
    def arms(means, names):
        return TabularMDP([[[1], [1]]], [means], [1], horizon=1, action_names=names)

    with pytest.raises(InputError, match="same order"):
        MDPClass([arms([0.1, 0.2], ["a", "b"]), arms([0.2, 0.1], ["b", "a"])])
    named = {"low": arms([0.1, 0.2], ["a", "b"]), "high": arms([0.9, 0.2], ["a", "b"])}
    models = MDPClass(named, model_names=["high", "low"], policies=[[["a"]]])
    assert models.best_means.tolist() == [0.9, 0.1]
    assert np.exp(models.log_likelihood(0, ([0], ["a"], [1]))) == pytest.approx([0.9, 0.1])


SMALL = neighbours(2, (2, 2, 2))
MODELS, STAY = MDPClass(SMALL), np.zeros((2, 2), int)
GENERATED = MDPClass(SMALL, max_policies=0)
FIXED = TabularMDP(SMALL[0].transitions, SMALL[0].rewards + 1, SMALL[0].initial, noise="fixed")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MDPClass([]), "mdps is empty"),
        (lambda: MDPClass(SMALL[0]), "give a list"),
        (lambda: MDPClass([SMALL[0], "lake"]), r"mdps\[1\] is a str"),
        (lambda: MDPClass([SMALL[0], random_mdp(0, 3, 2, 2)]), r"mdps\[1\] has 3 steps"),
        (lambda: MDPClass([SMALL[0], FIXED]), "same noise"),
        (lambda: MDPClass(SMALL, policies=STAY), "policies has shape"),
        (lambda: MDPClass(SMALL, policies=[[[0, 0]]]), r"\(N, 2, 2\)"),
        (lambda: MDPClass(SMALL, policies=[STAY + 2]), r"policies\[0, 0, 0\] is 2"),
        (lambda: MDPClass(SMALL, decision_names=["a"]), "give policies="),
        (lambda: MDPClass(SMALL, time_limit=0), "time_limit"),
        (lambda: dec(MODELS, 1, reference=Mixture([0.5, 0.5])), "Randomized"),
        (lambda: dec(GENERATED, 1, reference=Mixture([0.5, 0.5])), "Randomized"),
        (lambda: dec(MODELS, 1, reference=[0.5] * 16), "give a TabularMDP"),
        (lambda: dec(MODELS, 1, reference=random_mdp(0, 2, 3, 2)), "3 states"),
        (lambda: dec(MODELS, 1, reference=FIXED, divergence="kl"), "KL is infinite"),
        (lambda: dec(GENERATED, 1, reference=FIXED, divergence="kl"), "KL is infinite"),
        (lambda: dec(GENERATED, 1e305, reference=0), "smaller gamma"),
        (lambda: MODELS.log_likelihood(STAY, 1.0), "give an episode"),
        (lambda: MODELS.log_likelihood(STAY, ([0, 0, 0, 0], [0, 0], [0, 0])), "4 states"),
        (lambda: MODELS.log_likelihood(STAY, ([0, 0], [0], [0])), "says truncated"),
        (lambda: MODELS.log_likelihood(STAY, ([0], [0], [0])), "Give 2 states"),
        (lambda: MODELS.reward(STAY, ([0, 0], [0], [0], False, True)), "total reward is unknown"),
        (lambda: MODELS.log_likelihood(STAY, ([0, 2], [0, 0], [0, 0])), r"states\[1\] is 2"),
        (lambda: MODELS.log_likelihood(STAY, ([0, 0], [0, 1], [0, 0])), "takes another"),
        (lambda: MODELS.log_likelihood(STAY, ([0, 0], [0, 0], [0, 0.5])), "0 or 1"),
        (lambda: MODELS.sample("c", STAY), 'model is "c"'),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
