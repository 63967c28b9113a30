import itertools
import pickle

import gymnasium
import numpy as np
import pytest

from decopt import InputError, MDPClass, Randomized, TabularMDP, families, policy_cover, score
from decopt.classes.mdp.cover_routes import by_drawing
from decopt.online import (
    E2D,
    UCB,
    EpisodeCounts,
    ExponentialWeights,
    PosteriorSampling,
    TabularE2D,
    ThompsonSampling,
    load,
    simulate,
)

POLICIES = np.reshape(list(itertools.product(range(2), repeat=4)), (16, 2, 2))


def random_mdp(seed, **options):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet([0.5, 0.5], (2, 2))
    return TabularMDP(transitions, rng.random((2, 2)), [0.5, 0.5], horizon=2, **options)


def run(agent, mdp, episodes, seed=0):
    rng, choices = np.random.default_rng(seed), []
    for _ in range(episodes):
        choices.append(agent.act())
        agent.update(choices[-1], mdp.sample(choices[-1].policy, rng=rng))
    return choices


def uniform_regret(mdp):
    return mdp.optimal_value - np.mean([mdp.value(policy) for policy in POLICIES])


@pytest.mark.parametrize("stationary", [False, True])
def test_counts_converge(stationary):
    mdp, rng = random_mdp(0), np.random.default_rng(0)
    estimator = EpisodeCounts(mdp, stationary=stationary)
    for policy in POLICIES[rng.integers(16, size=800)]:
        estimator.update(policy, mdp.sample(policy, rng=rng))
    estimate = estimator.predict()
    assert estimate.rewards == pytest.approx(mdp.rewards, abs=0.13)
    assert estimate.transitions[0] == pytest.approx(mdp.transitions[0], abs=0.1)
    assert np.array_equal(*estimate.rewards) == stationary


@pytest.mark.parametrize("rule", ["paper", "tutorial"])
def test_it_learns_an_mdp(rule):
    mdp = random_mdp(1)
    agents = [TabularE2D(mdp.shape, rounds=200, rule=rule, rng=seed) for seed in range(6)]
    late = [c for seed, agent in enumerate(agents) for c in run(agent, mdp, 200, seed)[100:]]
    assert (
        mdp.optimal_value - np.mean([mdp.value(c.policy) for c in late]) < uniform_regret(mdp) / 3
    )
    assert (late[-1].dec is None) == (rule == "tutorial")


def test_the_certified_step_bounds_what_its_policies_score():
    mdp = random_mdp(2)
    choice = run(TabularE2D(mdp, gamma=1e6, rng=0), mdp, 5)[-1]
    rivals = MDPClass([choice.reference, *map(random_mdp, range(4))])
    cover = policy_cover(choice.reference, choice.gamma, span=2)
    assert cover.p.tolist() == choice.p.tolist()
    assert score(rivals, choice.gamma, cover, reference=0).upper <= choice.dec < 1


class Draw:
    def __init__(self, number):
        self.random = lambda: number


@pytest.mark.parametrize("seed", range(4))
def test_drawing_one_triple_covers_as_the_proof_needs(seed):
    mdp = families.random_low_rank(3, 3, 2, rank=3, rng=seed)
    mdp = families.river_swim(3, 4) if seed == 0 else mdp
    cover = policy_cover(mdp, 10.0 ** (4 + seed))
    count = int(cover.offset)
    occupancy, regret = np.zeros(mdp.shape), 0.0
    for index in range(count):
        policies, p = by_drawing(mdp, cover.offset, cover.eta, Draw((index + 0.5) / count))
        for policy, chance in zip(policies, p / count, strict=True):
            occupancy += chance * mdp.occupancy(policy)
            regret += chance * (mdp.optimal_value - mdp.value(policy))
    assert (occupancy >= cover.ratios * (1 - 1e-9)).all()
    assert 0 < regret <= mdp.gaps.size / cover.eta


def test_the_default_beats_posterior_sampling_on_a_river():
    mdp = families.river_swim()
    agents = {kind.__name__: kind(mdp, stationary=True) for kind in (TabularE2D, PosteriorSampling)}
    ours, theirs = simulate(mdp, agents, 150, 2, rng=0).regret[:, -1]
    assert ours < theirs < 150 * mdp.optimal_value / 5


def test_posterior_sampling_plays_an_arm_with_its_chance_of_being_best():
    from scipy import integrate, stats

    agent = PosteriorSampling((1, 1, 2), reward_range=(-1, 3), rng=0)
    agent.fit([None] * 3, [([0], [0], [3.0]), ([0], [0], [-1.0]), ([0], [1], [2.0])])
    first, second = stats.beta(1.5, 1.5), stats.beta(1.25, 0.75)
    chance = integrate.quad(lambda x: first.pdf(x) * second.sf(x), 0, 1)[0]
    played = np.mean([agent.act().policy[0, 0] for _ in range(2000)])
    assert played == pytest.approx(chance, abs=0.035)


@pytest.mark.parametrize("kind", [TabularE2D, PosteriorSampling])
def test_a_plain_gymnasium_loop_learns(kind):
    env = gymnasium.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], is_slippery=False)
    agent, totals = kind((6, 9, env.action_space.n), stationary=True, rng=0), []
    for episode in range(120):
        choice, states, actions, rewards = agent.act(), [env.reset(seed=episode)[0]], [], []
        for plan in choice.policy:
            actions.append(plan[states[-1]])
            state, reward, ended, _, _ = env.step(actions[-1])
            states.append(state)
            rewards.append(reward)
            if ended:
                break
        agent.update(choice, (states, actions, rewards))
        totals.append(sum(rewards))
    assert np.mean(totals[-30:]) > 0.7


@pytest.mark.parametrize("kind", [TabularE2D, PosteriorSampling])
def test_where_every_step_costs_the_ending_is_sought(kind):
    # Action 1 walks a corridor of four cells to its exit, and action 0 goes back to the start.
    agent, lengths = kind((9, 5, 2), reward_range=(-2, -1), stationary=True, rng=0), []
    for _ in range(60):
        choice, states, actions = agent.act(), [0], []
        while len(actions) < 9 and states[-1] < 4:
            actions.append(choice.policy[len(actions), states[-1]])
            states.append(actions[-1] * (states[-1] + 1))
        agent.update(choice, (states, actions, [-1] * len(actions)))
        lengths.append(len(actions))
    assert np.median(lengths[-15:]) == 4


@pytest.mark.parametrize("kind", [TabularE2D, PosteriorSampling])
def test_a_truncated_episode_is_no_ending(kind):
    cut, ended = (kind((3, 2, 1), stationary=True) for _ in range(2))
    cut.fit([None] * 99, [([0, 1], [0], [1], False, True)] * 99)
    ended.fit([None] * 99, [([0, 1], [0], [1], True, True)] * 99)
    assert cut.estimator.predict().transitions[0, 0, 0] == pytest.approx([0, 1], abs=0.011)
    assert ended.estimator.predict().transitions[0, 0, 0] == pytest.approx([0, 0, 1], abs=0.011)


def test_an_episode_that_ends_early_goes_to_a_state_that_pays_nothing():
    estimator = EpisodeCounts((3, 1, 2), reward_range=(-2, -1), stationary=True)
    for _ in range(99):
        estimator.update(None, ([0], [1], [-2.0]))
    estimate = estimator.predict()
    assert estimate.transitions[0, :, 1].tolist() == [[0.01, 0.99], [0, 1]]
    assert estimate.value([1, 1]) == pytest.approx(-1.99 * 1.0101)
    assert estimate.optimal_policy[0, 0] == 1
    choice = TabularE2D((3, 1, 2), reward_range=(-2, -1), estimator=estimator, rng=0).act()
    assert choice.policy.shape == (3, 1)
    assert choice.dec == pytest.approx(95 * 3**3 * 2 * 2 * 6**2 / choice.gamma)


@pytest.mark.parametrize("kind", [TabularE2D, PosteriorSampling])
def test_a_file_or_a_log_gives_the_same_agent(kind, tmp_path):
    mdp = random_mdp(4)
    agent, logged = kind(mdp, stationary=True, rng=0), kind(mdp, stationary=True)
    policies = POLICIES[:8]
    episodes = [mdp.sample(policy, rng=seed) for seed, policy in enumerate(policies)]
    agent.fit(policies, episodes)
    logged.fit([None] * 8, episodes)
    assert np.array_equal(*(each.estimator.predict().q_values for each in (agent, logged)))
    with pytest.raises(InputError, match="every policy"):
        agent.add_decisions(["more"])
    agent.save(tmp_path / "agent.json")
    ours, theirs = (run(each, mdp, 20) for each in (agent, load(tmp_path / "agent.json")))
    assert [choice.to_dict() for choice in ours] == [choice.to_dict() for choice in theirs]


def test_it_resumes_exactly_and_a_bad_episode_changes_nothing():
    mdp, agent = random_mdp(3), TabularE2D((2, 2, 2), rng=0)
    run(agent, mdp, 5)
    choice = agent.act()
    states, actions, rewards = mdp.sample(choice.policy, rng=0)
    saved = pickle.dumps(agent)
    for outcome, message in [
        ((states, 1 - actions, rewards), "takes another"),
        ((states, actions, rewards + 2), "wider reward_range"),
        ((states + 2, actions, rewards), "each state"),
        (1.0, "give an episode"),
        ((states, actions, rewards, True), "terminated, truncated"),
        ((states, actions, rewards, [False, True], False), "True or False"),
        ((states, actions[:1], rewards[:1], False, False), "neither terminated nor"),
        ((states[:1], actions[:1], rewards[:1], False, True), "Give 2 states"),
        (([], [], []), "states"),
        (([0, 0, 0], [0, 0, 0], [0, 0, 0]), "3 states"),
        ((states[:1], actions[:1], rewards), "2 rewards"),
    ]:
        with pytest.raises(InputError, match=message):
            agent.update(choice, outcome)
    for ours, theirs in zip(run(agent, mdp, 5), run(pickle.loads(saved), mdp, 5), strict=True):
        assert (ours.p.tolist(), ours.decision) == (theirs.p.tolist(), theirs.decision)


def test_the_range_of_rewards_is_read_from_a_given_mdp():
    mdp = TabularMDP([[[1], [1]]], [[-5.0, -1.0]], [1], horizon=2)
    assert TabularE2D(mdp).estimator.reward_range == (-5, 1)
    assert simulate(mdp, {"E2D": TabularE2D}, 60, 1, rng=0).regret[0, -1] < 60 * 4 / 3


@pytest.mark.parametrize(
    ("models", "options"),
    [((2, 2), {}), ((2, 0, 2), {}), ((10, 10**6, 2), {}), ((2, 2, 2), {"reward_range": (1, 0)})],
)
def test_bad_sizes_are_refused(models, options):
    with pytest.raises(InputError):
        TabularE2D(models, **options)


@pytest.mark.parametrize("options", [{}, {"policies": POLICIES}, {"max_policies": 0}])
def test_e2d_learns_a_class_of_mdps(options):
    models = MDPClass(map(random_mdp, range(3)), **options)
    agent = E2D(models, rounds=200, rng=0)
    choices = run(agent, models.mdps[1], 40)
    assert isinstance(choices[0].reference, Randomized)
    assert models.mdps[1].value(choices[-1].policy) == pytest.approx(models.mdps[1].optimal_value)
    assert agent.estimator.weights.argmax() == 1


@pytest.mark.parametrize("kind", [E2D, ThompsonSampling])
def test_a_class_is_learned_from_truncated_episodes_which_bound_nothing(kind, tmp_path):
    models = MDPClass(map(random_mdp, range(3)))
    agent, rng = kind(models, rng=0), np.random.default_rng(0)
    for _ in range(80):
        choice = agent.act()
        states, actions, rewards = models.sample(1, choice.decision, rng=rng)
        agent.update(choice, (states, actions[:1], rewards[:1], False, True))
    agent.save(tmp_path / "agent.json")
    for each in (agent, load(tmp_path / "agent.json")):
        assert (each.estimator.weights.argmax(), each.refuted) == (1, False)
        assert each.estimator.error_bound() == np.inf
    assert kind is not E2D or "truncated" in agent.certificate().notes[0]


def test_e2d_learns_which_lake_gymnasium_plays():
    lakes = [
        gymnasium.make("FrozenLake-v1", desc=desc, is_slippery=False)
        for desc in (["SH", "FG"], ["SF", "HG"])
    ]
    agent = E2D(MDPClass(TabularMDP.from_gymnasium(lake, 3) for lake in lakes), rng=0)
    for episode in range(35):
        choice, states, actions, rewards = agent.act(), [lakes[1].reset(seed=episode)[0]], [], []
        for plan in choice.policy:
            actions.append(plan[states[-1]])
            state, reward, terminated, truncated, _ = lakes[1].step(actions[-1])
            states.append(state)
            rewards.append(reward)
            if terminated:
                break
        agent.update(choice, (states, actions, rewards, terminated, truncated))
    assert sum(rewards) == 1
    assert agent.certificate().bound < np.inf


def test_each_step_on_a_class_of_mdps_holds_for_every_member():
    models = MDPClass(map(random_mdp, range(3)), policies=POLICIES)
    values = np.array([[mdp.value(policy) for policy in POLICIES] for mdp in models.mdps])
    estimator = ExponentialWeights(models, loss="square", divergence="squared")
    for choice in run(E2D(models, estimator=estimator, rng=0), models.mdps[0], 20):
        errors = (values - choice.reference.weights @ values) ** 2
        payoff = values.max(axis=1, keepdims=True) - values - choice.gamma * errors
        assert (payoff @ choice.p - choice.penalties).max() == pytest.approx(choice.dec, abs=1e-9)


def test_simulate_plays_every_kind_of_agent_on_a_class_of_mdps():
    models = MDPClass(map(random_mdp, range(3)))
    agents = {"E2D": E2D, "tabular": TabularE2D, "Thompson": ThompsonSampling, "UCB": UCB}
    regret = simulate(models, agents, 60, 1, truth=1, rng=0).regret[:, -1]
    assert (regret >= -1e-9).all()
    assert (regret < 60 * uniform_regret(models.mdps[1])).all()
