"""Agents that learn round by round, their estimators, and simulation."""

from decopt.online.agent import Choice
from decopt.online.certificate import RegretCertificate
from decopt.online.e2d import E2D
from decopt.online.estimator import Estimator
from decopt.online.weights import ExponentialWeights

__all__ = ["E2D", "Choice", "Estimator", "ExponentialWeights", "RegretCertificate"]
