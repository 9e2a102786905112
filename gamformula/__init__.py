"""Generalized additive models from mgcv formulas, with R's numbers and tables."""

from importlib.metadata import version

from gamformula import datasets, families
from gamformula.errors import DataError, FormulaError, ModelWarning
from gamformula.models.anova import anova
from gamformula.models.elastic_net import elastic_net, lasso, ridge
from gamformula.models.gam import gam, glm, lm
from gamformula.models.loess import LoessFit, loess, lowess
from gamformula.models.net_result import NetFit
from gamformula.models.result import Fit
from gamformula.models.saving import load
from gamformula.models.smoothing_spline import SplineFit, smooth_spline
from gamformula.report.summary import Summary

__version__ = version("gamformula")
__all__ = [
    "DataError",
    "Fit",
    "FormulaError",
    "LoessFit",
    "ModelWarning",
    "NetFit",
    "SplineFit",
    "Summary",
    "anova",
    "datasets",
    "elastic_net",
    "families",
    "gam",
    "glm",
    "lasso",
    "lm",
    "load",
    "loess",
    "lowess",
    "ridge",
    "smooth_spline",
]
