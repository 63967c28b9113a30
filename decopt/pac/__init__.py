"""PAC experimental design for contextual bandits."""

from decopt.pac.hardness import ComplexityResult, complexity, complexity_program
from decopt.pac.oracles import AllMapsOracle, Oracle, StumpOracle, TableOracle
from decopt.pac.problem import ContextualBandit
from decopt.pac.rounds import RoundResult, round_design, round_program

__all__ = [
    "AllMapsOracle",
    "ComplexityResult",
    "ContextualBandit",
    "Oracle",
    "RoundResult",
    "StumpOracle",
    "TableOracle",
    "complexity",
    "complexity_program",
    "round_design",
    "round_program",
]
