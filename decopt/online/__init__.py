"""Agents that learn round by round, their estimators, and simulation."""

from decopt.online import designs
from decopt.online.agents.adversarial import AdversarialCertificate, ExO, Exp3, Exp4
from decopt.online.agents.bandit import UCB, LinUCB
from decopt.online.agents.base import Agent
from decopt.online.agents.certificate import RegretCertificate
from decopt.online.agents.e2d import E2D
from decopt.online.agents.lsvi import LSVIUCB
from decopt.online.agents.olive import OLIVE
from decopt.online.agents.posterior import InformationDirectedSampling, ThompsonSampling
from decopt.online.agents.squarecb import AdaCB, SquareCB
from decopt.online.agents.tabular import PosteriorSampling, TabularE2D
from decopt.online.agents.tally import FromCurrent, TallyAgent
from decopt.online.choice import Choice
from decopt.online.estimators.base import Estimator
from decopt.online.estimators.counts import EpisodeCounts
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.regression import GradientDescent
from decopt.online.estimators.regressors import SklearnRegressor
from decopt.online.estimators.weights import ExponentialWeights
from decopt.online.simulation.runs import Simulation, simulate
from decopt.online.state import State, Stateful, load, stored_as
from decopt.online.upgrading import upgrade

__all__ = [
    "E2D",
    "LSVIUCB",
    "OLIVE",
    "UCB",
    "AdaCB",
    "AdversarialCertificate",
    "Agent",
    "Choice",
    "EpisodeCounts",
    "Estimator",
    "ExO",
    "Exp3",
    "Exp4",
    "ExponentialWeights",
    "FromCurrent",
    "GradientDescent",
    "InformationDirectedSampling",
    "LeastSquares",
    "LinUCB",
    "ParticleFilter",
    "PosteriorSampling",
    "RegretCertificate",
    "Simulation",
    "SklearnRegressor",
    "SquareCB",
    "State",
    "Stateful",
    "TabularE2D",
    "TallyAgent",
    "ThompsonSampling",
    "designs",
    "load",
    "simulate",
    "stored_as",
    "upgrade",
]
