"""Named classes with known values, and the table of rates that they reproduce.

In every family, ``arms`` is A, ``dimension`` is d, and ``gamma`` is the price of information at
which ``value`` is stated. ``noise`` is as in ``FiniteClass``: bounds on regret and agents need one,
and the known DEC does not. ``rng`` is a seed or a generator.
"""

from decopt.families.bandits import (
    cheating_code,
    gap_bandits,
    hard_bandits,
    lipschitz,
    needles,
    relu,
    structure_in_noise,
)
from decopt.families.family import Family
from decopt.families.games import (
    apple_tasting,
    bandit_game,
    blind_pennies,
    dynamic_pricing,
    label_efficient,
)
from decopt.families.linear_bandits import (
    affine,
    all_bandits,
    full_information,
    hard_linear,
    hypercube,
    linear,
    symmetric_linear,
)
from decopt.families.mdps import (
    LinearQFamily,
    combination_lock,
    deterministic_linear_q,
    linear_q,
    low_rank,
    random_low_rank,
    river_swim,
    tree,
)
from decopt.families.published import catalogue
from decopt.families.rates import reproduce
from decopt.families.structured_mdps import block_mdp, factored, linear_mixture, state_aggregation

__all__ = [
    "Family",
    "LinearQFamily",
    "affine",
    "all_bandits",
    "apple_tasting",
    "bandit_game",
    "blind_pennies",
    "block_mdp",
    "catalogue",
    "cheating_code",
    "combination_lock",
    "deterministic_linear_q",
    "dynamic_pricing",
    "factored",
    "full_information",
    "gap_bandits",
    "hard_bandits",
    "hard_linear",
    "hypercube",
    "label_efficient",
    "linear",
    "linear_mixture",
    "linear_q",
    "lipschitz",
    "low_rank",
    "needles",
    "random_low_rank",
    "relu",
    "reproduce",
    "river_swim",
    "state_aggregation",
    "structure_in_noise",
    "symmetric_linear",
    "tree",
]
