"""The result of loess and lowess."""

from functools import cached_property
from typing import Any

import numpy as np

from gamformula.formula.curves import warn_if_outside
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NewRows
from gamformula.linalg import Array
from gamformula.models.loess.model import LoessModel, LoessTraining
from gamformula.models.loess.numerics.regression import interval_df
from gamformula.models.loess.record import SCHEMA
from gamformula.models.loess.summary import LoessSummary, describe_settings
from gamformula.models.output import as_pandas, choose_interval, critical_value, with_errors
from gamformula.models.smoother import Smoother, training_rows
from gamformula.threads import numerics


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
        self.scale: float = model.scale
        self.gcv: float = model.weight_unit * smooth.gcv
        self.warnings: tuple[str, ...] = model.warnings

    def __repr__(self) -> str:
        return (
            f"<gamformula.{self._model.kind} {self.formula} | span = {self.span:.3g}, "
            f"degree = {self._model.settings.degree}, n = {self.nobs}, edf = {self.edf:.2f}>"
        )

    def summary(self) -> LoessSummary:
        """Summarise the fit.

        Returns
        -------
        LoessSummary
            Prints the fit's size, residual error and settings, and holds them as attributes.
        """
        model, smooth = self._model, self._model.smooth
        return LoessSummary(
            call=f"{model.kind}(formula = {self.formula})",
            nobs=self.nobs,
            edf=self.edf,
            scale=self.scale,
            residual_df=max(smooth.delta, 0.0),
            gcv=self.gcv,
            interpolation_error=None if smooth.exact else smooth.surface.error,
            settings=describe_settings(model),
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
        interval = choose_interval(interval)
        multiple = critical_value(level, self._interval_df if interval else np.inf)
        data, points = self._new_rows(new)
        value, errors = self._model.at(points)
        columns = {"fit": value, "se": errors} if se or interval else {"fit": value}
        if interval == "prediction":
            errors = np.sqrt(errors**2 + self.scale / self._new_weights(new, data, weights))
        if interval:
            columns |= {"lower": value - multiple * errors, "upper": value + multiple * errors}
        return as_pandas(data, columns)

    def _predictors(self) -> tuple[Recipe, Array]:
        model = self._model
        return model.recipe, model.sites.points[model.sites.of_row] * model.divisors + model.centre

    def _interval_at(self, x: Array, level: float) -> dict[str, Array]:
        value, errors = self._model.at(self._model.standardised(x))
        return with_errors(value, errors, critical_value(level, self._interval_df))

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
            return training_rows(self._training.index), model.sites.points[model.sites.of_row]
        data = model.recipe.apply(new)
        x = np.column_stack([data.rows.numbers(key) for key in model.recipe.uses])
        for use, values, limits in zip(model.recipe.uses.values(), x.T, model.ranges.T, strict=True):
            warn_if_outside(values, limits, use.node.label, "local polynomial")
        return data, model.standardised(x)

    def _new_weights(self, new: Any, data: NewRows, weights: Any) -> Array:
        if new is None and weights is None:
            return self._model.weights
        return self._model.recipe.new_weights(data.index if new is None else new, weights)[data.complete]
