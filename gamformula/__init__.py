"""Generalized additive models from mgcv formulas, with R's numbers and tables."""

from importlib.metadata import version

from gamformula import datasets, families
from gamformula.errors import DataError, FormulaError, ModelWarning
from gamformula.models.anova import anova
from gamformula.models.gam import gam, glm, lm
from gamformula.models.result import Fit
from gamformula.report.summary import Summary

__version__ = version("gamformula")
__all__ = [
    "DataError",
    "Fit",
    "FormulaError",
    "ModelWarning",
    "Summary",
    "anova",
    "datasets",
    "families",
    "gam",
    "glm",
    "lm",
]
