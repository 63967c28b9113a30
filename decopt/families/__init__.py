"""Named classes with known values, and the table of rates that they reproduce."""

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
    linear,
    symmetric_linear,
)
from decopt.families.mdps import combination_lock, low_rank, random_low_rank, river_swim, tree
from decopt.families.rates import reproduce

__all__ = [
    "Family",
    "affine",
    "all_bandits",
    "apple_tasting",
    "bandit_game",
    "blind_pennies",
    "cheating_code",
    "combination_lock",
    "dynamic_pricing",
    "full_information",
    "gap_bandits",
    "hard_bandits",
    "hard_linear",
    "label_efficient",
    "linear",
    "lipschitz",
    "low_rank",
    "needles",
    "random_low_rank",
    "relu",
    "reproduce",
    "river_swim",
    "structure_in_noise",
    "symmetric_linear",
    "tree",
]
