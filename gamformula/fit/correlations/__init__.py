"""The structures of correlated errors (Pinheiro and Bates 2000, section 5.3). Each whitens rows in its own way."""

from gamformula.fit.correlations.arma import ARMA
from gamformula.fit.correlations.base import Correlation, Groups
from gamformula.fit.correlations.exchangeable import CompoundSymmetry
from gamformula.fit.correlations.markov import AR1, ContinuousAR1
from gamformula.fit.correlations.spatial import METRICS, Exponential, SquaredExponential

__all__ = [
    "AR1",
    "ARMA",
    "METRICS",
    "CompoundSymmetry",
    "ContinuousAR1",
    "Correlation",
    "Exponential",
    "Groups",
    "SquaredExponential",
]
