"""Certified, fast computation of the Decision-Estimation Coefficient."""

from decopt import families, noise, online, pac, plots, structure
from decopt.bounds.lower import regret_lower_bound
from decopt.bounds.results import RegretLowerBound, RegretUpperBound
from decopt.bounds.upper import regret_upper_bound
from decopt.checking.verification import Verification
from decopt.claims.kinds import verify
from decopt.coefficients.constrained import ConstrainedResult, constrained_dec
from decopt.coefficients.curve import DecCurve, dec_curve
from decopt.coefficients.exploration import (
    ExplorationStep,
    exploration_by_optimization,
)
from decopt.coefficients.information import InformationRatio, information_ratio
from decopt.coefficients.localized import LocalizedResult, localized_dec
from decopt.coefficients.mixture import MixtureDecResult, mixture_dec
from decopt.coefficients.offset import StepSolver, dec, dec_program
from decopt.coefficients.optimism import OptimisticBound, optimistic_bound
from decopt.coefficients.parametric import ParametricResult
from decopt.coefficients.scoring import Score, score
from decopt.coefficients.worst_ratio import WorstRatio, worst_information_ratio
from decopt.errors import AccuracyError, DecoptError, DecoptWarning, InputError
from decopt.files.designs import read_log
from decopt.files.saved import load, save
from decopt.files.tables import read_class
from decopt.minimax.results import MinimaxRegret
from decopt.minimax.search import minimax_regret
from decopt.models.continuous.linear import LinearClass
from decopt.models.continuous.polytope import PolytopeClass
from decopt.models.finite.model_class import FiniteClass
from decopt.models.finite.partial_monitoring import PartialMonitoring
from decopt.models.mdp.model_class import MDPClass
from decopt.models.mdp.tabular import TabularMDP
from decopt.models.parametric.model_class import ParametricClass
from decopt.names import Position
from decopt.references import Mixture, Randomized
from decopt.results import DecResult, Result
from decopt.strategies.cover import PolicyCover, occupancy_program, policy_cover
from decopt.strategies.inverse_gap import inverse_gap_weighting
from decopt.structure.allocation import GravesLai
from decopt.structure.bellman import BellmanRank
from decopt.structure.eluder import EluderDimension
from decopt.structure.modulus import Modulus

__version__ = "0.2.0"

__all__ = [
    "AccuracyError",
    "BellmanRank",
    "ConstrainedResult",
    "DecCurve",
    "DecResult",
    "DecoptError",
    "DecoptWarning",
    "EluderDimension",
    "ExplorationStep",
    "FiniteClass",
    "GravesLai",
    "InformationRatio",
    "InputError",
    "LinearClass",
    "LocalizedResult",
    "MDPClass",
    "MinimaxRegret",
    "Mixture",
    "MixtureDecResult",
    "Modulus",
    "OptimisticBound",
    "ParametricClass",
    "ParametricResult",
    "PartialMonitoring",
    "PolicyCover",
    "PolytopeClass",
    "Position",
    "Randomized",
    "RegretLowerBound",
    "RegretUpperBound",
    "Result",
    "Score",
    "StepSolver",
    "TabularMDP",
    "Verification",
    "WorstRatio",
    "constrained_dec",
    "dec",
    "dec_curve",
    "dec_program",
    "exploration_by_optimization",
    "families",
    "information_ratio",
    "inverse_gap_weighting",
    "load",
    "localized_dec",
    "minimax_regret",
    "mixture_dec",
    "noise",
    "occupancy_program",
    "online",
    "optimistic_bound",
    "pac",
    "plots",
    "policy_cover",
    "read_class",
    "read_log",
    "regret_lower_bound",
    "regret_upper_bound",
    "save",
    "score",
    "structure",
    "verify",
    "worst_information_ratio",
]
