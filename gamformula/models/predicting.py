"""`predict` for gam, lm and glm."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.design.boundary import inside_only
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Gaussian
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.frame import NewRows
from gamformula.inference.predict import (
    centred_terms,
    linear_predictors,
    prediction_matrix,
    prediction_notes,
    standard_errors,
)
from gamformula.linalg import Array, numerics
from gamformula.matrix import Bordered
from gamformula.models import prediction
from gamformula.models.distributed import is_distributed
from gamformula.models.fitted import Fitted


class Predicting(Fitted):
    """The part of `Fit` that predicts."""

    @numerics()
    def predict(
        self,
        new: Any = None,
        type: str = "response",
        se: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        exclude: str | Iterable[str] | None = None,
        unconditional: bool = False,
        *,
        offset: Any = None,
        weights: Any = None,
    ) -> Any:
        """Predict for new data, or for the rows of the fit.

        Parameters
        ----------
        new : table, optional
            A row with a missing value, or outside a soap film's boundary, gets NaN. A Dask DataFrame
            gives a lazy result.
        type : {"response", "link", "terms", "lpmatrix"}
            The mean, the linear predictor, each term's contribution to that, or the matrix that
            turns `coef` into it. The first two include every offset; the last two include none.
            As in R, the terms of `lm` and `glm` are centred.
        se : bool, default False
            Add standard errors.
        interval : {None, "confidence", "prediction"}
            Add an interval for the mean, or for a new response (Gaussian models).
        level : float, default 0.95
        exclude : str or list of str, optional
            Terms to set to zero, such as a random effect. Their columns need not be in `new`.
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.
        offset : str, number or array, optional
            The new rows' counterpart of the fit's `offset` argument. Needed if that was an array.
        weights : str, number or array, optional
            The new rows' prior weights, for a prediction interval. By default, as in the fit.

        Returns
        -------
        Series or DataFrame
            On the index of `new`. With `se` or `interval`, the columns are `fit`, `se` and, for an
            interval, `lower` and `upper`. For ``type="terms"`` each of those holds a column per term,
            and for a family with several predictors or outputs, a column for each of them.
        """
        kind = choose("prediction type", type, ("response", "link", "terms", "lpmatrix"))
        interval = None if interval is None else choose("interval", interval, ("confidence", "prediction"))
        if interval == "prediction" and not (kind == "response" or (kind == "link" and self.family.linear)):
            raise FormulaError('a prediction interval is for a new response, so it needs type="response"')
        if kind == "lpmatrix" and (se or interval):
            raise FormulaError('type="lpmatrix" has no standard errors or intervals')
        if is_distributed(new):
            arguments = (kind, se, interval, level, exclude, unconditional)
            return self._predict_lazily(new, unconditional, arguments, {"offset": offset, "weights": weights})
        model, design = self._model, self._model.design
        multiple = prediction.critical_value(level, model.statistics.test_df)
        excluded = prediction.find_terms(design, () if exclude is None else exclude, "exclude")
        wanted = [label for label in prediction.term_labels(design) if label not in excluded]
        data = self._new_rows(new, wanted, offset, kind in ("response", "link"))
        if kind == "lpmatrix":
            return prediction.as_pandas(
                data, {"fit": prediction_matrix(design, data.rows, set(wanted))}, design.names
            )
        covariance = design.to_columns.congruent(self._covariance(unconditional)) if se or interval else None
        if kind == "terms":
            return self._predict_terms(data, wanted, covariance, multiple if interval else None)

        coefficients = design.to_columns @ model.posterior.coefficients
        eta, spreads = linear_predictors(design.layout, data.rows, coefficients, covariance, set(wanted))
        eta += design.layout.offset(data.rows)
        if kind == "link":
            labels = self.family.predictor_names
            quantities = prediction.with_errors(
                eta, standard_errors(spreads) if covariance else None, multiple if interval else None
            )
        else:
            labels = list(self.family.outputs)
            quantities = prediction.on_response_scale(
                self.family, eta, spreads if covariance else None, multiple if interval else None
            )
        if interval == "prediction":
            variance = quantities["se"] ** 2 + self.scale / self._new_weights(new, data, weights)[:, None]
            quantities |= {
                name: quantities["fit"] + sign * multiple * np.sqrt(variance)
                for name, sign in (("lower", -1), ("upper", 1))
            }
        if len(labels) > 1:
            return prediction.as_pandas(data, quantities, labels)
        return prediction.as_pandas(data, {name: values[:, 0] for name, values in quantities.items()})

    def _predict_terms(
        self, data: NewRows, wanted: list[str], covariance: Bordered | None, multiple: float | None
    ) -> pd.DataFrame:
        model, design = self._model, self._model.design
        labels = [label for label in wanted if not label.startswith(INTERCEPT)]
        if model.kind != "gam" and INTERCEPT in design.layout.labels:
            results = centred_terms(design, model.posterior, self._gram, data.rows, labels)
        else:
            coefficients = design.to_columns @ model.posterior.coefficients
            results = [
                linear_predictors(design.layout, data.rows, coefficients, covariance, {label})
                for label in labels
            ]
        values, errors = np.zeros((2, len(data.rows), len(labels)))
        for at, (eta, spreads) in enumerate(results):  # a term is zero in all predictors but its own
            values[:, at], errors[:, at] = (
                eta.sum(axis=1),
                standard_errors(spreads).sum(axis=1) if covariance else 0,
            )
        return prediction.as_pandas(
            data, prediction.with_errors(values, errors if covariance else None, multiple), labels
        )

    def _predict_lazily(self, new: Any, corrected: bool, arguments: tuple, named: dict[str, Any]) -> Any:
        """Map `predict` over the partitions of a Dask DataFrame. The workers get the model without its data."""
        if not all(value is None or np.isscalar(value) for value in named.values()):
            raise DataError("with a Dask DataFrame, `offset` and `weights` must be column names or numbers")
        bare = type(self)(self._model, None)
        needed = ["_corrected"] * corrected + ["_gram"] * (
            arguments[0] == "terms" and self._model.kind != "gam"
        )
        vars(bare).update({name: getattr(self, name) for name in needed})
        work = partial(_predict_partition, bare, arguments, named)
        return new.map_partitions(work, meta=work(new._meta))

    def _new_rows(self, new: Any, wanted: list[str], offset: Any, offsets: bool) -> NewRows:
        if new is None:
            if offset is not None:
                raise FormulaError("`offset` goes with new data. Pass the rows as `new` too.")
            return NewRows(self._training.rows, self._training.index, np.ones(self.nobs, dtype=bool))
        design = self._model.design
        keys = design.layout.needs(set(wanted)) + [key for _, key in design.layout.offsets if offsets]
        data = self._model.recipe.apply(new, keys, offset, offsets)
        data = inside_only(data, design.layout.sources, set(wanted))
        for note in data.notes + prediction_notes(design, data.rows, set(wanted)):
            warn(note)
        return data

    def _new_weights(self, new: Any, data: NewRows, weights: Any) -> Array:
        if not isinstance(self.family, Gaussian):
            raise DataError(
                'prediction intervals are for Gaussian models. For the mean, use interval="confidence".'
            )
        if new is None and weights is None:
            return self._training.response.weights
        return self._model.recipe.new_weights(data.index if new is None else new, weights)[data.complete]


def _predict_partition(fit: Predicting, arguments: tuple, named: dict[str, Any], part: pd.DataFrame) -> Any:
    return fit.predict(part, *arguments, **named)
