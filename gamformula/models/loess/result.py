"""The result of loess and lowess."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import choose
from gamformula.formula.curves import warn_if_outside
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NewRows, Rows
from gamformula.linalg import Array
from gamformula.models.loess.model import LoessModel
from gamformula.models.loess.numerics.regression import interval_df
from gamformula.models.loess.record import SCHEMA
from gamformula.models.output import as_pandas, critical_value, with_errors
from gamformula.models.smoother import Smoother
from gamformula.report.document import Block, Paragraph, Report, footnotes
from gamformula.report.numbers import significant
from gamformula.threads import numerics


@dataclass(frozen=True)
class LoessTraining:
    """The rows of the fit."""

    index: pd.Index
    response: Array
    fitted: Array


@dataclass(frozen=True, repr=False, eq=False)
class LoessSummary(Report):
    """The summary of a local regression.

    Attributes
    ----------
    nobs, edf, scale, gcv, warnings
        As on the fit.
    residual_df : float
        What the residual sum of squares is divided by to give `scale`.
    interpolation_error : float or None
        The largest departure from the exact surface seen in checks, in standard errors. None if it is exact.
    """

    call: str
    nobs: int
    edf: float
    scale: float
    residual_df: float
    gcv: float
    interpolation_error: float | None
    settings: dict[str, str]
    missing: int
    warnings: tuple[str, ...]

    def blocks(self) -> list[Block]:
        figures = [
            f"Number of observations: {self.nobs}",
            f"Effective degrees of freedom (trace of the smoother matrix): {self.edf:.2f}",
            f"Residual standard error: {significant(np.sqrt(self.scale))} on {self.residual_df:.1f} degrees of freedom",
            f"GCV: {significant(self.gcv, 5)}",
        ]
        settings = ["LoessControl:", *(f"  {name + ':':<11}{value}" for name, value in self.settings.items())]
        return [
            *map(Paragraph, (["Call:", self.call], figures, settings)),
            *footnotes(self.missing, (), self.warnings),
        ]


class LoessFit(Smoother[LoessModel, LoessTraining]):
    """A local regression fitted by `loess` or `lowess`.

    Attributes
    ----------
    formula : str
    nobs : int
        The number of rows used.
    span : float
        As given, or as chosen by GCV.
    edf : float
        The effective degrees of freedom: the trace of the smoother matrix, before any robust iteration.
    scale : float
        The residual variance of a row of weight 1.
    gcv : float
        The generalized cross-validation score.
    warnings : tuple of str
        The warnings that the fit gave.
    """

    _schema = SCHEMA

    def __init__(self, model: LoessModel, training: LoessTraining | None) -> None:
        super().__init__(model, training)
        smooth = model.smooth
        self.formula: str = model.formula
        self.nobs: int = len(model.weights)
        self.span: float = model.settings.span
        self.edf: float = smooth.edf
        self.scale: float = np.nan if smooth.saturated else model.weight_unit * smooth.squares / smooth.delta
        self.gcv: float = model.weight_unit * smooth.gcv
        self.warnings: tuple[str, ...] = model.warnings

    def __repr__(self) -> str:
        return (
            f"<gamformula.{self._model.kind} {self.formula} | span = {self.span:.3g}, "
            f"degree = {self._model.settings.degree}, n = {self.nobs}, edf = {self.edf:.2f}>"
        )

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, on the index of the rows used."""
        return pd.Series(self._training.fitted, self._training.index, name="fitted", copy=True)

    def residuals(self) -> pd.Series:
        """Return the response less the fitted values, on the index of the rows used."""
        return pd.Series(
            self._training.response - self._training.fitted, self._training.index, name="residual"
        )

    def summary(self) -> LoessSummary:
        """Summarise the fit.

        Returns
        -------
        LoessSummary
            Prints the fit's size, residual error and settings, and holds them as attributes.
        """
        model, smooth, given = self._model, self._model.smooth, self._model.settings
        error = None if smooth.exact else smooth.surface.error
        settings = {
            "span": f"{self.span:.4g} ({smooth.surface.window.rank:,} rows{', chosen by GCV' * model.span_chosen})",
            "degree": str(given.degree),
            "kernel": given.kernel,
            "fitting": f"robust (iterations: {given.iterations})" if given.iterations else "least squares",
            "surface": "exact"
            if error is None
            else f"interpolated (largest error found: {error:.2f} standard errors)",
        }
        if len(model.centre) > 1:
            settings["normalize"] = str(model.normalize)
        figures = (self.nobs, self.edf, self.scale, max(smooth.delta, 0.0), self.gcv, error)
        return LoessSummary(
            f"{model.kind}(formula = {self.formula})", *figures, settings, model.missing, self.warnings
        )

    @numerics()
    def predict(
        self,
        new: Any = None,
        se: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
    ) -> Any:
        """Predict for new data, or for the rows of the fit.

        Parameters
        ----------
        new : table, optional
            A row with a missing value gets NaN.
        se : bool, default False
            Add standard errors.
        interval : {None, "confidence", "prediction"}
            Add a t interval for the mean, or for a new response. Neither allows for smoothing bias.
        level : float, default 0.95
        weights : str, number or array, optional
            The new rows' prior weights, for a prediction interval. By default, as in the fit.

        Returns
        -------
        Series or DataFrame
            On the index of `new`. With `se` or `interval`, the columns are `fit`, `se` and, for an
            interval, `lower` and `upper`.
        """
        interval = None if interval is None else choose("interval", interval, ("confidence", "prediction"))
        multiple = critical_value(level, self._interval_df if interval else np.inf)
        model, (data, points) = self._model, self._new_rows(new)
        value, spread = self._at(points)
        columns = {"fit": value, "se": spread} if se or interval else {"fit": value}
        if interval == "prediction":
            prior = model.weights
            if new is not None or weights is not None:
                prior = model.recipe.new_weights(data.index if new is None else new, weights)[data.complete]
            spread = np.sqrt(spread**2 + self.scale / prior)
        if interval:
            columns |= {
                "lower": columns["fit"] - multiple * spread,
                "upper": columns["fit"] + multiple * spread,
            }
        return as_pandas(data, columns)

    def _predictors(self) -> tuple[Recipe, Array]:
        model = self._model
        return model.recipe, model.sites.points[model.sites.of_row] * model.divisors + model.centre

    def _interval_at(self, x: Array, level: float) -> dict[str, Array]:
        value, errors = self._at((x - self._model.centre) / self._model.divisors)
        return with_errors(value, errors, critical_value(level, self._interval_df))

    def _at(self, points: Array) -> tuple[Array, Array]:
        """Return the fit and its standard error at standardised predictors."""
        model = self._model
        value, variance, _ = model.smooth.surface.at(points)
        return value + model.level, np.sqrt(self.scale * variance / model.weight_unit)

    @cached_property
    def _interval_df(self) -> float:
        model = self._model
        if model.smooth.saturated:
            return np.nan
        return interval_df(model.sites, model.weights / model.weight_unit, model.smooth)

    def _new_rows(self, new: Any) -> tuple[NewRows, Array]:
        """Return the rows to predict for, and their standardised predictors."""
        model = self._model
        if new is None:
            rows = NewRows(
                Rows({}, np.zeros(self.nobs)), self._training.index, np.ones(self.nobs, dtype=bool)
            )
            return rows, model.sites.points[model.sites.of_row]
        data = model.recipe.apply(new)
        x = np.column_stack([data.rows.numbers(key) for key in model.recipe.uses])
        for use, values, limits in zip(model.recipe.uses.values(), x.T, model.ranges.T, strict=True):
            warn_if_outside(values, limits, use.node.label, "local polynomial")
        return data, (x - model.centre) / model.divisors
