"""A local regression as plain data."""

from dataclasses import dataclass

import numpy as np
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

    @property
    def scale(self) -> float:
        """The residual variance of a row of weight one."""
        return np.nan if self.smooth.saturated else self.weight_unit * self.smooth.squares / self.smooth.delta

    def standardised(self, x: Array) -> Array:
        """Turn the predictors' values into the points on which `smooth` was fitted."""
        return (x - self.centre) / self.divisors

    def at(self, points: Array) -> tuple[Array, Array]:
        """Return the fit and its standard error at `standardised` predictors."""
        value, variance, _ = self.smooth.surface.at(points)
        return value + self.level, np.sqrt(self.scale * variance / self.weight_unit)


@dataclass(frozen=True)
class LoessTraining:
    """The rows of the fit."""

    index: pd.Index
    response: Array
    fitted: Array
