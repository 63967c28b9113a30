"""Structural measures of finite classes: the eluder dimension and its kin."""

from decopt.structure.allocation import graves_lai
from decopt.structure.bellman import bellman_eluder_dimension, bellman_rank, witness_rank
from decopt.structure.covering import fractional_covering
from decopt.structure.eluder import eluder_dimension
from decopt.structure.modulus import modulus_of_continuity

__all__ = [
    "bellman_eluder_dimension",
    "bellman_rank",
    "eluder_dimension",
    "fractional_covering",
    "graves_lai",
    "modulus_of_continuity",
    "witness_rank",
]
