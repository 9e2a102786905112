"""What loess and the smoothing spline share: fitted values, residuals, a table of the curve, and its plot."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
import scipy

from gamformula.formula.parse import parse_formula
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NewRows, Rows
from gamformula.inference.covariates import Covariate
from gamformula.linalg import Array
from gamformula.models.base import ModelData, Result, TrainingData
from gamformula.threads import numerics

_CURVE_POINTS, _SURFACE_SIDE = 200, 40
_TOO_FAR = 0.1  # from any row, as a share of the ranges
_MOST_ROWS = 20_000  # enough to show where the data lies


class Smoother(Result[ModelData, TrainingData], ABC):
    """A fit of one response to a few numeric predictors."""

    formula: str

    @abstractmethod
    def _predictors(self) -> tuple[Recipe, Array]:
        """Return the recipe, and the predictors' values as columns: by row, or if loaded the distinct ones."""

    @abstractmethod
    def _interval_at(self, x: Array, level: float) -> dict[str, Array]:
        """Return `fit`, `se`, `lower` and `upper` at some predictors."""

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, on the index of the rows used."""
        training: Any = self._training
        return pd.Series(training.fitted, training.index, name="fitted", copy=True)

    def residuals(self) -> pd.Series:
        """Return the response less the fitted values, unweighted, on the index of the rows used."""
        training: Any = self._training
        return pd.Series(training.response - training.fitted, training.index, name="residual")

    def _covariates(self) -> list[Covariate]:
        recipe, x = self._predictors()
        return [
            Covariate.numeric(use.node, np.array([values.min(), values.max()]), recipe)
            for use, values in zip(recipe.uses.values(), x.T, strict=False)
        ]

    def _shown(self, x: Array) -> pd.DataFrame:
        """Name the predictors' columns, and turn days back into dates or durations."""
        pairs = zip(self._covariates(), x.T, strict=True)
        return pd.DataFrame({covariate.name: covariate.shown(values) for covariate, values in pairs})

    @numerics()
    def curve(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the fit on an even grid, as `plot` draws it.

        With several predictors the grid covers the first two, holds the others at their medians, and has
        NaN far from the data.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        DataFrame
            The predictors, then `fit`, `se`, `lower` and `upper`.
        """
        x = self._predictors()[1]
        grid = _grid(x)
        columns = self._interval_at(grid, level)
        if x.shape[1] > 1:
            far = _far_from(x[:, :2], grid[:, :2])
            columns = {name: np.where(far, np.nan, values) for name, values in columns.items()}
        return pd.concat([self._shown(grid), pd.DataFrame(columns)], axis=1)

    def plot(self, level: float = 0.95, *, points: bool = True, ax: Any = None) -> Any:
        """Draw the `curve` with its confidence band, or the contours of a surface.

        Parameters
        ----------
        level : float, default 0.95
        points : bool, default True
            Show the data, or 5,000 rows of it. A loaded model has none to show.
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Figure
        """
        from gamformula.report.plots.smoothers import draw_smoother

        rows: Any = self._rows
        observed = (self._shown(self._predictors()[1]), rows.response) if points and rows else None
        response: Any = parse_formula(self.formula)[0]
        return draw_smoother(self.curve(level), self._covariates(), response.label.strip("`"), observed, ax)


def training_rows(index: pd.Index) -> NewRows:
    """Stand the rows of a fit in for new data. They are all complete, and need no variable evaluated."""
    return NewRows(Rows({}, np.zeros(len(index))), index, np.ones(len(index), dtype=bool))


def _grid(x: Array) -> Array:
    """Span the first one or two predictors evenly, with any others at their medians."""
    spanned = x[:, :2]
    dimension = spanned.shape[1]
    side = _CURVE_POINTS if dimension == 1 else _SURFACE_SIDE
    axes = np.linspace(spanned.min(axis=0), spanned.max(axis=0), side).T
    grid = np.tile(np.median(x, axis=0), (side**dimension, 1))
    grid[:, :dimension] = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(len(grid), -1)
    return grid


def _far_from(x: Array, points: Array) -> Array:
    """Mark the points that have no row of `x` near them."""
    ranges = np.ptp(x, axis=0)
    some = x[:: len(x) // _MOST_ROWS + 1]
    distances, _ = scipy.spatial.KDTree(some / ranges).query(points / ranges)
    return distances > _TOO_FAR
