"""Agents that learn round by round, their estimators, and simulation."""

from decopt.online.agent import Choice
from decopt.online.certificate import RegretCertificate
from decopt.online.e2d import E2D
from decopt.online.estimator import Estimator
from decopt.online.optimism import UCB, LinUCB
from decopt.online.posterior import InformationDirectedSampling, ThompsonSampling
from decopt.online.regression import GradientDescent, LeastSquares, SklearnRegressor
from decopt.online.simulation import Simulation, simulate
from decopt.online.squarecb import SquareCB
from decopt.online.tabular import EpisodeCounts, TabularE2D
from decopt.online.weights import ExponentialWeights

__all__ = [
    "E2D",
    "UCB",
    "Choice",
    "EpisodeCounts",
    "Estimator",
    "ExponentialWeights",
    "GradientDescent",
    "InformationDirectedSampling",
    "LeastSquares",
    "LinUCB",
    "RegretCertificate",
    "Simulation",
    "SklearnRegressor",
    "SquareCB",
    "TabularE2D",
    "ThompsonSampling",
    "simulate",
]
