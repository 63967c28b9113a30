"""PAC experimental design for contextual bandits."""

from decopt.pac.hardness import ComplexityResult, complexity, complexity_program
from decopt.pac.learning.estimate import estimate_samples
from decopt.pac.learning.learner import PACLearner
from decopt.pac.learning.plan import Plan
from decopt.pac.learning.simulation import run_learner
from decopt.pac.optimal import OptimalDesign, optimal_design
from decopt.pac.oracles import AllMapsOracle, Oracle, TableOracle
from decopt.pac.problem import ContextualBandit
from decopt.pac.rounds import RoundResult, round_design, round_program
from decopt.pac.rules import Rule
from decopt.pac.trees import StumpOracle, TreeOracle

__all__ = [
    "AllMapsOracle",
    "ComplexityResult",
    "ContextualBandit",
    "OptimalDesign",
    "Oracle",
    "PACLearner",
    "Plan",
    "RoundResult",
    "Rule",
    "StumpOracle",
    "TableOracle",
    "TreeOracle",
    "complexity",
    "complexity_program",
    "estimate_samples",
    "optimal_design",
    "round_design",
    "round_program",
    "run_learner",
]
