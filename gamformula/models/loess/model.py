"""A local regression as plain data."""

from dataclasses import dataclass

import pandas as pd

from gamformula.formula.recipe import Recipe
from gamformula.linalg import Array
from gamformula.models.loess.numerics.regression import LoessControl, Smooth
from gamformula.models.loess.numerics.sources import Sites


@dataclass(frozen=True)
class LoessModel:
    """All that prediction and the summary need. A local regression keeps its predictors and sums of its rows.

    `smooth` is a fit of ``y - level`` on ``(x - centre) / divisors``, with weights ``weights / weight_unit``.
    """

    kind: str
    formula: str
    recipe: Recipe
    settings: LoessControl
    span_chosen: bool
    normalize: bool
    centre: Array
    divisors: Array
    ranges: Array
    level: float
    weight_unit: float
    sites: Sites
    weights: Array
    smooth: Smooth
    missing: int
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class LoessTraining:
    """The rows of the fit."""

    index: pd.Index
    response: Array
    fitted: Array
