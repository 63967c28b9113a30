"""Certified, fast computation of the Decision-Estimation Coefficient."""

from decopt import families, online, pac, plots, structure
from decopt.bounds.lower import regret_lower_bound
from decopt.bounds.upper import regret_upper_bound
from decopt.checking.verification import verify
from decopt.coefficients.constrained import constrained_dec
from decopt.coefficients.curve import DecCurve, dec_curve
from decopt.coefficients.information import information_ratio
from decopt.coefficients.localized import localized_dec
from decopt.coefficients.mixture import mixture_dec
from decopt.coefficients.offset import StepSolver, dec, dec_program
from decopt.coefficients.optimism import optimistic_bound
from decopt.coefficients.scoring import score
from decopt.coefficients.worst_ratio import worst_information_ratio
from decopt.errors import AccuracyError, DecoptError, DecoptWarning, InputError
from decopt.files.saved import load, save
from decopt.files.tables import read_class
from decopt.models.continuous.linear import LinearClass
from decopt.models.continuous.polytope import PolytopeClass
from decopt.models.finite.table import FiniteClass
from decopt.models.mdp.model_class import MDPClass
from decopt.models.mdp.tabular import TabularMDP
from decopt.references import Mixture, Randomized
from decopt.results import DecResult, Result
from decopt.strategies.cover import occupancy_program, policy_cover
from decopt.strategies.inverse_gap import inverse_gap_weighting

__version__ = "0.1.0"

__all__ = [
    "AccuracyError",
    "DecCurve",
    "DecResult",
    "DecoptError",
    "DecoptWarning",
    "FiniteClass",
    "InputError",
    "LinearClass",
    "MDPClass",
    "Mixture",
    "PolytopeClass",
    "Randomized",
    "Result",
    "StepSolver",
    "TabularMDP",
    "constrained_dec",
    "dec",
    "dec_curve",
    "dec_program",
    "families",
    "information_ratio",
    "inverse_gap_weighting",
    "load",
    "localized_dec",
    "mixture_dec",
    "occupancy_program",
    "online",
    "optimistic_bound",
    "pac",
    "plots",
    "policy_cover",
    "read_class",
    "regret_lower_bound",
    "regret_upper_bound",
    "save",
    "score",
    "structure",
    "verify",
    "worst_information_ratio",
]
