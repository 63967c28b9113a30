"""Slow answers about MDPs, from lists of every policy and every trajectory."""

import itertools
from collections import defaultdict

import mpmath
import numpy as np

from decopt.classes.mdp.tabular import TabularMDP


def random_tables(rng, horizon, states, actions, sparse=False):
    transitions = rng.dirichlet(np.ones(states), (horizon, states, actions))
    rewards = rng.random((horizon, states, actions))
    initial = rng.dirichlet(np.ones(states))
    if sparse:
        transitions *= (rng.random(transitions.shape) < 0.4) | (
            transitions == transitions.max(axis=-1, keepdims=True)
        )
        transitions /= transitions.sum(axis=-1, keepdims=True)
        rewards, initial = np.round(2 * rewards) / 2, np.eye(states)[0]
    return transitions, rewards, initial


def random_mdp(rng, horizon, states, actions, sparse=False):
    return TabularMDP(*random_tables(np.random.default_rng(rng), horizon, states, actions, sparse))


def every_policy(horizon, states, actions):
    choices = itertools.product(range(actions), repeat=horizon * states)
    return np.array(list(choices)).reshape(-1, horizon, states)


def occupancies(mdp, policies):
    """The (N, H, S, A) occupancy of each policy."""
    mass, steps = np.tile(mdp.initial, (len(policies), 1)), []
    for step in range(mdp.horizon):
        steps.append(mass[:, :, None] * np.eye(mdp.shape[2])[policies[:, step]])
        mass = np.einsum("nsa,sat->nt", steps[-1], mdp.transitions[step])
    return np.stack(steps, axis=1)


def trajectories(tables, policy, noise="bernoulli"):
    """The chance of each ((state, action, reward), ...), in the working precision of mpmath."""
    transitions, rewards, initial = tables

    def normalised(chances):
        return [mpmath.mpf(chance) / mpmath.fsum(chances) for chance in chances]

    paths = {((), state): chance for state, chance in enumerate(normalised(initial)) if chance}
    for step, actions in enumerate(policy):
        longer = defaultdict(mpmath.mpf)
        for (path, state), chance in paths.items():
            triple = (step, state, int(actions[state]))
            for following, move in enumerate(normalised(transitions[triple])):
                mean = rewards[triple] if rewards.ndim == 3 else rewards[triple][following]
                pays = {0: 1 - mpmath.mpf(mean), 1: mean} if noise == "bernoulli" else {mean: 1}
                for paid, share in pays.items():
                    if move and share:
                        longer[(*path, (*triple[1:], paid)), following] += chance * move * share
        paths = longer
    seen = defaultdict(mpmath.mpf)
    for (path, _), chance in paths.items():
        seen[path] += chance
    return dict(seen)


def mean_total(law):
    return mpmath.fsum(
        chance * mpmath.fsum(step[2] for step in path) for path, chance in law.items()
    )


def distance(first, second, divergence):
    if divergence == "squared":
        return (mean_total(first) - mean_total(second)) ** 2
    if divergence == "hellinger":
        return mpmath.fsum(
            (mpmath.sqrt(first.get(path, 0)) - mpmath.sqrt(second.get(path, 0))) ** 2
            for path in first.keys() | second.keys()
        )
    if not first.keys() <= second.keys():
        return mpmath.inf
    return mpmath.fsum(chance * mpmath.log(chance / second[path]) for path, chance in first.items())
