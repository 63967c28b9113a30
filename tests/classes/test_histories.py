from itertools import product

import numpy as np
import pytest

from decopt import InputError, MDPClass, TabularMDP, dec, families


def random_tables(seed):
    rng = np.random.default_rng(seed)
    return rng.dirichlet([1, 1], (2, 2)), rng.random((2, 2))


def test_a_policy_has_the_value_that_the_hidden_paths_give():
    (moves, rewards), shown, first = (
        random_tables(0),
        np.array([[0.8, 0.2], [0.3, 0.7]]),
        [0.4, 0.6],
    )
    mdp = TabularMDP.from_pomdp(moves, shown, rewards, first, 3)
    policy, total = np.random.default_rng(1).integers(2, size=mdp.shape[:2]), 0.0
    for states, seen in product(product(range(2), repeat=3), repeat=2):
        chance, paid, history = first[states[0]], 0.0, 0
        for step in range(3):
            history = 2 * history + seen[step]
            action = policy[step, history]
            chance *= shown[states[step], seen[step]]
            chance *= moves[states[step], action, states[step + 1]] if step < 2 else 1
            paid, history = paid + rewards[seen[step], action], 2 * history + action
        total += chance * paid
    assert mdp.value(policy) == pytest.approx(total)


def test_full_observation_gives_the_mdps_own_dec_until_memory_helps():
    def both(horizon):
        tables = [random_tables(seed) for seed in range(4)]
        plain = [TabularMDP(*each, [1, 0], horizon=horizon) for each in tables]
        seen = [TabularMDP.from_pomdp(p, np.eye(2), r, [1, 0], horizon) for p, r in tables]
        assert [it.optimal_value for it in seen] == pytest.approx(
            [it.optimal_value for it in plain]
        )
        return [dec(MDPClass(mdps), 0.3, reference=0).value for mdps in (plain, seen)]

    markov, remembering = both(2)
    assert remembering == pytest.approx(markov, abs=1e-10)
    # From three steps on a policy can remember, and so learn within the episode.
    markov, remembering = both(3)
    assert 0 < remembering < markov - 0.1


def test_a_lock_with_no_observations_is_a_needle_among_all_codes():
    def lock(code):
        # States 0 to 2 count the right digits, 3 is dead, and only the open lock, 2, shows.
        moves = np.zeros((4, 2, 4))
        moves[..., 3] = 1
        for state, digit in enumerate(code):
            moves[state, digit] = np.eye(4)[state + 1]
        shown = np.eye(2)[[0, 0, 1, 0]]
        return TabularMDP.from_pomdp(moves, shown, [[0, 0], [1, 1]], np.eye(4)[0], 3)

    locks = MDPClass([lock(code) for code in product(range(2), repeat=2)])
    never = TabularMDP.from_pomdp(np.ones((1, 2, 1)), [[1, 0]], [[0, 0], [1, 1]], [1], 3)
    assert dec(locks, 0.5, reference=never).value == pytest.approx(3 / 4 - 0.5 * 2 / 4)


@pytest.mark.parametrize("copies", [1, 2, 3])
def test_a_block_mdps_dec_does_not_grow_with_its_observations(copies):
    latent = [TabularMDP(*random_tables(seed), [0.5, 0.5], horizon=2) for seed in range(4)]
    shown = np.kron(np.eye(2), np.random.default_rng(0).dirichlet(np.ones(copies)))
    blocks = MDPClass([families.block_mdp(mdp, shown) for mdp in latent])
    expected = dec(MDPClass(latent), 0.5, reference=0).value
    assert dec(blocks, 0.5, reference=0).value == pytest.approx(expected, abs=1e-10)


def test_aggregated_states_share_their_action_values():
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.ones(4), (2, 3)), rng.random((2, 3))
    values = families.state_aggregation([0, 1, 1, 0], *tables, np.full(4, 0.25), 3).q_values
    assert (values[:, [0, 1]] == values[:, [3, 2]]).all()
    assert (values[:, 0] != values[:, 1]).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"horizon": 10**5}, "the limit is 1,024"),
        ({"emissions": np.eye(3)}, "3 rows"),
        ({"emissions": [[1, 1], [0, 1]]}, "sums to 2"),
        ({"rewards": [[0, 1]]}, r"give \(observations, actions\)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    moves, rewards = random_tables(0)
    given = {"emissions": np.eye(2), "rewards": rewards, "initial": [1, 0], "horizon": 2}
    with pytest.raises(InputError, match=cause):
        TabularMDP.from_pomdp(moves, **given | changes)
