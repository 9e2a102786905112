"""The result of smooth_spline."""

from typing import Any

import numpy as np

from gamformula.errors import FormulaError
from gamformula.formula.curves import warn_if_outside
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NewRows
from gamformula.linalg import Array
from gamformula.models.output import as_pandas, choose_interval, critical_value, with_errors
from gamformula.models.smoother import Smoother, training_rows
from gamformula.models.smoothing_spline.model import SplineModel, SplineTraining
from gamformula.models.smoothing_spline.record import SCHEMA
from gamformula.models.smoothing_spline.summary import SplineSummary
from gamformula.threads import numerics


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

    def summary(self) -> SplineSummary:
        """Summarise the fit.

        Returns
        -------
        SplineSummary
            Prints the smoothness, the residual error and the score, and holds them as attributes.
        """
        model = self._model
        return SplineSummary(
            formula=self.formula,
            method=self.method,
            given=model.given,
            nobs=self.nobs,
            knots=len(model.spline.knots),
            edf=self.edf,
            residual_df=model.residual_df,
            lam=self.lam,
            scale=self.scale,
            score=self.score,
            missing=model.missing,
            warnings=self.warnings,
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
        interval = choose_interval(interval)
        order = _derivative_order(derivative, bool(se), interval)
        multiple = critical_value(level, self._model.residual_df)
        data, x = self._new_rows(new)
        curve = self._model.curve(x, order)
        if not (se or interval):
            return as_pandas(data, {"fit": curve})
        variance = self._variance(x, order)
        columns = {"fit": curve, "se": np.sqrt(variance)}
        if interval == "prediction":
            variance = variance + self.scale / self._new_weights(new, data, weights)
        if interval:
            half_width = multiple * np.sqrt(variance)
            columns |= {"lower": curve - half_width, "upper": curve + half_width}
        return as_pandas(data, columns)

    def _variance(self, x: Array, derivative: int) -> Array:
        return self._model.variance_unit * self._model.spline.variance(x, derivative)

    def _predictors(self) -> tuple[Recipe, Array]:
        x = self._rows.x if self._rows else self._model.spline.knots
        return self._model.recipe, x[:, None]

    def _interval_at(self, x: Array, level: float) -> dict[str, Array]:
        errors = np.sqrt(self._variance(x[:, 0], 0))
        return with_errors(
            self._model.curve(x[:, 0], 0), errors, critical_value(level, self._model.residual_df)
        )

    def _new_rows(self, new: Any) -> tuple[NewRows, Array]:
        if new is None:
            return training_rows(self._training.index), self._training.x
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
