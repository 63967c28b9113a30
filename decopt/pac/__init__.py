"""PAC experimental design for contextual bandits."""

from decopt.pac.hardness import ComplexityResult, complexity, complexity_program
from decopt.pac.learner import PACLearner
from decopt.pac.optimal import OptimalDesign, optimal_design
from decopt.pac.oracles import AllMapsOracle, Oracle, StumpOracle, TableOracle
from decopt.pac.plan import Plan
from decopt.pac.problem import ContextualBandit
from decopt.pac.rounds import RoundResult, round_design, round_program
from decopt.pac.simulation import run_learner

__all__ = [
    "AllMapsOracle",
    "ComplexityResult",
    "ContextualBandit",
    "OptimalDesign",
    "Oracle",
    "PACLearner",
    "Plan",
    "RoundResult",
    "StumpOracle",
    "TableOracle",
    "complexity",
    "complexity_program",
    "optimal_design",
    "round_design",
    "round_program",
    "run_learner",
]
