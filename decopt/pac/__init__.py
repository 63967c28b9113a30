"""PAC experimental design for contextual bandits.

``problem`` states a bandit, from arrays (``inputs``) or from a log (``logs``, ``columns``), with
policies that are listed or searched (``oracles``, ``rules``). ``programs`` holds the design
programs and their solvers, ``designs`` applies them to a problem, and ``learning`` runs the rounds.
"""

from decopt.pac.designs.hardness import ComplexityResult, complexity, complexity_program
from decopt.pac.designs.optimal import OptimalDesign, optimal_design
from decopt.pac.designs.rounds import RoundResult, round_design, round_program
from decopt.pac.learning.learner import PACLearner, Plan
from decopt.pac.learning.rehearsal import estimate_samples, run_learner
from decopt.pac.oracles import AllMapsOracle, Oracle, TableOracle
from decopt.pac.problem import ContextualBandit
from decopt.pac.rules import Rule, StumpOracle, TreeOracle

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
