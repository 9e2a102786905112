"""Generalized additive models from mgcv formulas, with R's numbers and tables."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from gamformula import datasets, families
from gamformula.errors import DataError, FormulaError, ModelWarning
from gamformula.models.additive.anova import anova
from gamformula.models.additive.compare_models import compare_models
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.gam import gam, glm, lm
from gamformula.models.additive.many.fitting import gam_many
from gamformula.models.additive.many.result import ManyFits
from gamformula.models.additive.model_matrices import ModelMatrices, model_matrices
from gamformula.models.additive.model_table import model_table
from gamformula.models.additive.pool import pool
from gamformula.models.elastic_net.fitting import elastic_net, lasso, ridge
from gamformula.models.elastic_net.result import NetFit
from gamformula.models.loess.fitting import loess, lowess
from gamformula.models.loess.result import LoessFit
from gamformula.models.loess.summary import LoessSummary
from gamformula.models.r_calls.translating import refuse_function, translate_calls, translate_families
from gamformula.models.saving import load
from gamformula.models.smoothing_spline.fitting import smooth_spline
from gamformula.models.smoothing_spline.result import SplineFit
from gamformula.models.smoothing_spline.summary import SplineSummary
from gamformula.report.check import Check
from gamformula.report.model_table import ModelTable
from gamformula.report.net_summary import NetSummary
from gamformula.report.summary import Summary

__version__ = version("gamformula")
__all__ = [
    "Check",
    "DataError",
    "Fit",
    "FormulaError",
    "LoessFit",
    "LoessSummary",
    "ManyFits",
    "ModelMatrices",
    "ModelTable",
    "ModelWarning",
    "NetFit",
    "NetSummary",
    "SplineFit",
    "SplineSummary",
    "Summary",
    "anova",
    "compare_models",
    "datasets",
    "elastic_net",
    "families",
    "gam",
    "gam_many",
    "glm",
    "lasso",
    "lm",
    "load",
    "loess",
    "lowess",
    "model_matrices",
    "model_table",
    "pool",
    "ridge",
    "smooth_spline",
]

translate_calls(globals(), __all__)
translate_families(families.FAMILIES.values())

if not TYPE_CHECKING:  # a type checker would take any misspelt name to exist
    __getattr__ = refuse_function
