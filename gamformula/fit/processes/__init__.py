"""Correlated errors once they are fitted: free of the fit's rows, so that those of other rows can be forecast."""

from gamformula.fit.processes.base import Conditional, Places, Process
from gamformula.fit.processes.exchangeable import ExchangeableProcess
from gamformula.fit.processes.series import ArmaProcess, MarkovProcess
from gamformula.fit.processes.spatial import SpatialProcess

__all__ = [
    "ArmaProcess",
    "Conditional",
    "ExchangeableProcess",
    "MarkovProcess",
    "Places",
    "Process",
    "SpatialProcess",
]
