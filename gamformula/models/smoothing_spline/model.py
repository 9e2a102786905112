"""A smoothing spline as plain data."""

from dataclasses import dataclass

import pandas as pd

from gamformula.formula.recipe import Recipe
from gamformula.linalg import Array
from gamformula.models.smoothing_spline.numerics.smoother import FittedSpline


@dataclass(frozen=True)
class SplineModel:
    """All that prediction and the summary need.

    `spline` is the fit of ``y - centre`` with weights ``weights / weight_unit``. `given` names the
    argument that fixed the smoothness, if one did.
    """

    formula: str
    recipe: Recipe
    spline: FittedSpline
    centre: float
    weight_unit: float
    method: str
    given: str | None
    nobs: int
    edf: float
    residual_df: float
    scale: float
    score: float
    missing: int
    warnings: tuple[str, ...]

    def curve(self, x: Array, derivative: int) -> Array:
        """Return the fit, or a derivative of it, in the data's units."""
        constant = 0.0 if derivative else self.centre
        return self.spline.evaluate(x, derivative) + constant

    @property
    def variance_unit(self) -> float:
        """What multiplies the `spline`'s own variance."""
        return self.scale / self.weight_unit


@dataclass(frozen=True)
class SplineTraining:
    """The rows of the fit."""

    index: pd.Index
    x: Array
    response: Array
    weights: Array
    fitted: Array
