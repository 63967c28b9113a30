"""Certified, fast computation of the Decision-Estimation Coefficient."""

from decopt import families, noise, online, pac, plots, structure
from decopt.checking.proving import Verification
from decopt.classes.base import ModelClass
from decopt.classes.convex.partial_monitoring import PartialMonitoring
from decopt.classes.convex.polytope import PolytopeClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.linear.model_class import LinearClass
from decopt.classes.lqr.model_class import LQRClass
from decopt.classes.mdp.cover import PolicyCover, occupancy_program, policy_cover
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP
from decopt.classes.parametric.model_class import ParametricClass
from decopt.classes.parametric.result import ParametricResult
from decopt.classes.parametric_mdp.model_class import ParametricMDPClass
from decopt.coefficients.constrained import ConstrainedResult, constrained_dec
from decopt.coefficients.curve import DecCurve, dec_curve
from decopt.coefficients.exploration import (
    ExplorationStep,
    exploration_by_optimization,
)
from decopt.coefficients.final_choice import PacDecResult
from decopt.coefficients.information import InformationRatio, information_ratio
from decopt.coefficients.localized import LocalizedResult, localized_dec
from decopt.coefficients.mixture import MixtureDecResult, mixture_dec
from decopt.coefficients.offset import StepSolver, dec, dec_program
from decopt.coefficients.optimism import OptimisticBound, optimistic_bound
from decopt.coefficients.scoring import Score, score
from decopt.coefficients.worst_ratio import WorstRatio, worst_information_ratio
from decopt.core.errors import AccuracyError, DecoptError, DecoptWarning, InputError
from decopt.core.experiment import no_skipping
from decopt.core.names import Position
from decopt.core.references import Mixture, Point, Randomized
from decopt.core.results import DecResult, Result
from decopt.io.tables.classes import read_class
from decopt.io.tables.designs import read_log
from decopt.numerics.inverse_gap import inverse_gap_weighting
from decopt.numerics.jit import compile
from decopt.risk.audit.call import audit
from decopt.risk.audit.results import Audit
from decopt.risk.bounds import RegretLowerBound, RegretUpperBound, RiskLowerBound
from decopt.risk.curve import RiskCurve, risk_curve
from decopt.risk.e2d import regret_upper_bound
from decopt.risk.lower import lower_bound_program, regret_lower_bound
from decopt.risk.minimax import minimax_regret, minimax_risk
from decopt.risk.priors import bayes_risk
from decopt.risk.results import BayesRisk, MinimaxRegret, MinimaxRisk, RiskBracket
from decopt.risk.sample_size import SampleSize, sample_size
from decopt.store.claims import verify
from decopt.store.form import load, save
from decopt.structure.allocation import GravesLai
from decopt.structure.bellman import BellmanEluderDimension, BellmanRank
from decopt.structure.covering import FractionalCovering
from decopt.structure.eluder import EluderDimension
from decopt.structure.modulus import Modulus

__version__ = "0.2.0"

__all__ = [
    "AccuracyError",
    "Audit",
    "BayesRisk",
    "BellmanEluderDimension",
    "BellmanRank",
    "ConstrainedResult",
    "DecCurve",
    "DecResult",
    "DecoptError",
    "DecoptWarning",
    "EluderDimension",
    "ExplorationStep",
    "FiniteClass",
    "FractionalCovering",
    "GravesLai",
    "InformationRatio",
    "InputError",
    "LQRClass",
    "LinearClass",
    "LocalizedResult",
    "MDPClass",
    "MinimaxRegret",
    "MinimaxRisk",
    "Mixture",
    "MixtureDecResult",
    "ModelClass",
    "Modulus",
    "OptimisticBound",
    "PacDecResult",
    "ParametricClass",
    "ParametricMDPClass",
    "ParametricResult",
    "PartialMonitoring",
    "Point",
    "PolicyCover",
    "PolytopeClass",
    "Position",
    "Randomized",
    "RegretLowerBound",
    "RegretUpperBound",
    "Result",
    "RiskBracket",
    "RiskCurve",
    "RiskLowerBound",
    "SampleSize",
    "Score",
    "StepSolver",
    "TabularMDP",
    "Verification",
    "WorstRatio",
    "audit",
    "bayes_risk",
    "compile",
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
    "lower_bound_program",
    "minimax_regret",
    "minimax_risk",
    "mixture_dec",
    "no_skipping",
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
    "risk_curve",
    "sample_size",
    "save",
    "score",
    "structure",
    "verify",
    "worst_information_ratio",
]
