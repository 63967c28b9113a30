"""Certified, fast computation of the Decision-Estimation Coefficient."""

from decopt.coefficients.curve import dec_curve
from decopt.coefficients.offset import StepSolver, dec, dec_program
from decopt.coefficients.scoring import score
from decopt.errors import AccuracyError, DecoptError, DecoptWarning, InputError
from decopt.models.finite import FiniteClass
from decopt.references import Mixture, Randomized

__all__ = [
    "AccuracyError",
    "DecoptError",
    "DecoptWarning",
    "FiniteClass",
    "InputError",
    "Mixture",
    "Randomized",
    "StepSolver",
    "dec",
    "dec_curve",
    "dec_program",
    "score",
]
