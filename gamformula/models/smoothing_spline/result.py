"""The result of smooth_spline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, choose
from gamformula.formula.curves import warn_if_outside
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NewRows, Rows
from gamformula.linalg import Array
from gamformula.models.output import as_pandas, critical_value, with_errors
from gamformula.models.smoother import Smoother
from gamformula.models.smoothing_spline.model import SplineModel
from gamformula.models.smoothing_spline.record import SCHEMA
from gamformula.report.document import Block, Paragraph, Report, footnotes
from gamformula.report.numbers import significant
from gamformula.threads import numerics


@dataclass(frozen=True)
class SplineTraining:
    """The rows of the fit."""

    index: pd.Index
    x: Array
    response: Array
    weights: Array
    fitted: Array


@dataclass(frozen=True, repr=False, eq=False)
class SplineSummary(Report):
    """The summary of a smoothing spline.

    Attributes
    ----------
    formula, method, nobs, edf, lam, scale, score, warnings
        As on the fit.
    knots : int
        The number of distinct values of the predictor.
    residual_df : float
    """

    formula: str
    method: str
    given: str | None
    nobs: int
    knots: int
    edf: float
    residual_df: float
    lam: float
    scale: float
    score: float
    missing: int
    warnings: tuple[str, ...]

    def blocks(self) -> list[Block]:
        source = {"lam": "given", "df": "from df", None: f"chosen by {self.method}"}[self.given]
        figures = [
            f"Smoothing parameter: lambda = {significant(self.lam)} ({source})",
            f"Equivalent degrees of freedom: {self.edf:.3f}",
            f"Residual standard error: {significant(np.sqrt(self.scale))} on {self.residual_df:.1f} degrees of freedom",
            f"{self.method} = {significant(self.score, 5)}  n = {self.nobs}  knots = {self.knots}",
        ]
        call = Paragraph(["Call:", f"smooth_spline(formula = {self.formula})"])
        return [call, Paragraph(figures), *footnotes(self.missing, (), self.warnings)]


class SplineFit(Smoother[SplineModel, SplineTraining]):
    """A smoothing spline fitted by `smooth_spline`.

    Attributes
    ----------
    formula : str
    method : {"GCV", "LOOCV"}
    nobs : int
        The number of rows used.
    edf : float
        The effective degrees of freedom: the trace of the smoother matrix.
    lam : float
        The smoothing parameter, on R's scale.
    score : float
        The criterion of `method` at `lam`, with the weights scaled to a mean of 1.
    scale : float
        The residual variance of a row of weight 1. NaN if the curve passes through every row.
    warnings : tuple of str
        The warnings that the fit gave.
    """

    _schema = SCHEMA

    def __init__(self, model: SplineModel, training: SplineTraining | None) -> None:
        super().__init__(model, training)
        self.formula: str = model.formula
        self.method: str = model.method
        self.nobs: int = model.nobs
        self.edf: float = model.edf
        self.lam: float = model.spline.lam
        self.score: float = model.score
        self.scale: float = model.scale
        self.warnings: tuple[str, ...] = model.warnings

    def __repr__(self) -> str:
        figures = f"lam = {self.lam:.3g}, n = {self.nobs}, edf = {self.edf:.2f}"
        return f"<gamformula.smooth_spline {self.formula} | {figures}>"

    @property
    def fitted(self) -> pd.Series:
        """The curve at each row used, on those rows' index."""
        return pd.Series(self._training.fitted, self._training.index, name="fitted", copy=True)

    def residuals(self) -> pd.Series:
        """Return what the curve leaves of the response, unweighted, on the index of the rows used."""
        return (self._training.response - self.fitted).rename("residual")

    def summary(self) -> SplineSummary:
        """Summarise the fit.

        Returns
        -------
        SplineSummary
            Prints the smoothness, the residual error and the score, and holds them as attributes.
        """
        model = self._model
        sizes = (self.nobs, len(model.spline.knots), self.edf, model.residual_df)
        figures = (self.lam, self.scale, self.score)
        return SplineSummary(
            self.formula, self.method, model.given, *sizes, *figures, model.missing, self.warnings
        )

    @numerics()
    def predict(
        self,
        new: Any = None,
        se: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        derivative: int = 0,
        weights: Any = None,
    ) -> Any:
        """Evaluate the curve at new data, or at the rows of the fit. It is straight beyond the data.

        Parameters
        ----------
        new : table, optional
            A row with a missing value gets NaN.
        se : bool, default False
            Add Bayesian standard errors, as `gam` gives.
        interval : {None, "confidence", "prediction"}
            Add an interval for the curve, or for a new response.
        level : float, default 0.95
        derivative : {0, 1, 2}
            Differentiate with respect to the predictor. The second derivative has no standard errors.
        weights : str, number or array, optional
            The prior weights of new responses, for a prediction interval. By default, as in the fit.

        Returns
        -------
        Series or DataFrame
            On the index of `new`: the curve alone, or `fit` and `se`, with `lower` and `upper` for an interval.
        """
        kind = None if interval is None else choose("interval", interval, ("confidence", "prediction"))
        order, model = _derivative_order(derivative, bool(se), kind), self._model
        multiple = critical_value(level, model.residual_df)
        data, x = self._new_rows(new)
        curve = model.spline.evaluate(x, order) + (0.0 if order else model.centre)
        if not (se or kind):
            return as_pandas(data, {"fit": curve})
        variance = self.scale / model.weight_unit * model.spline.variance(x, order)
        columns = {"fit": curve, "se": np.sqrt(variance)}
        if kind:
            noise = self.scale / self._new_weights(new, data, weights) if kind == "prediction" else 0.0
            reach = multiple * np.sqrt(variance + noise)
            columns |= {"lower": curve - reach, "upper": curve + reach}
        return as_pandas(data, columns)

    def _predictors(self) -> tuple[Recipe, Array]:
        return self._model.recipe, (self._rows.x if self._rows else self._model.spline.knots)[:, None]

    def _interval_at(self, x: Array, level: float) -> dict[str, Array]:
        model = self._model
        errors = np.sqrt(self.scale / model.weight_unit * model.spline.variance(x[:, 0], 0))
        return with_errors(
            model.spline.evaluate(x[:, 0]) + model.centre, errors, critical_value(level, model.residual_df)
        )

    def _new_rows(self, new: Any) -> tuple[NewRows, Array]:
        if new is None:
            everything = np.ones(self.nobs, dtype=bool)
            return NewRows(Rows({}, np.zeros(self.nobs)), self._training.index, everything), self._training.x
        (use,) = self._model.recipe.uses.values()
        data = self._model.recipe.apply(new)
        x = data.rows.numbers(use.key)
        warn_if_outside(x, self._model.spline.knots[[0, -1]], use.node.label, "spline")
        return data, x

    def _new_weights(self, new: Any, data: NewRows, weights: Any) -> Array:
        if new is None and weights is None:
            return self._training.weights
        return self._model.recipe.new_weights(data.index if new is None else new, weights)[data.complete]


def _derivative_order(derivative: Any, se: bool, interval: str | None) -> int:
    if not (isinstance(derivative, int | np.integer) and 0 <= derivative <= 2):
        raise FormulaError(f"derivative must be 0, 1 or 2, not {derivative!r}")
    if derivative and interval == "prediction":
        raise FormulaError('a derivative has no prediction interval. Use interval="confidence".')
    if derivative == 2 and (se or interval):
        raise FormulaError("the second derivative of a smoothing spline has no standard errors or intervals")
    return int(derivative)
