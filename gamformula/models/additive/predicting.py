"""`predict` for gam, lm and glm."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.design.boundary import inside_only
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Binomial
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.rows import NewRows
from gamformula.inference.new_groups import new_group_covariance, slope_keys
from gamformula.inference.predict import (
    centred_terms,
    linear_predictors,
    prediction_matrix,
    prediction_notes,
    standard_errors,
)
from gamformula.inference.predictive import response_quantile
from gamformula.linalg import Array
from gamformula.matrix import Bordered
from gamformula.models.additive import prediction
from gamformula.models.additive.derived import Stored
from gamformula.models.additive.fitted import Fitted
from gamformula.models.output import as_pandas, critical_value, with_errors
from gamformula.threads import numerics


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
        probs: Any = None,
    ) -> Any:
        """Predict for new data, or for the rows of the fit.

        Parameters
        ----------
        new : table, optional
            A row with a missing value, or outside a soap film's boundary, gets NaN. A Dask DataFrame
            gives a lazy result.
        type : {"response", "link", "terms", "lpmatrix", "quantile"}
            The mean, the linear predictor, each term's contribution to that, or the matrix that
            turns `coef` into it. The first two include every offset; the next two include none.
            As in R, the terms of `lm` and `glm` are centred. "quantile" gives the quantiles `probs` of
            the response's distribution at the fitted predictors.
        se : bool, default False
            Add standard errors.
        interval : {None, "confidence", "prediction"}
            Add an interval for the mean, or for a new response. That one includes the variance of any
            random effect that is excluded or whose level is unseen.
        level : float, default 0.95
        exclude : str or list of str, optional
            Terms to set to zero, such as a random effect. Their columns need not be in `new`.
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.
        offset : str, number or array, optional
            The new rows' counterpart of the fit's `offset` argument. Needed if that was an array.
        weights : str, number or array, optional
            The new rows' prior weights, for a prediction interval or a quantile. By default, as in the fit.
            After a ``cbind(successes, failures)`` response, these are the numbers of trials.
        probs : float or list of float, optional
            The probabilities for ``type="quantile"``. A list gives a column for each.

        Returns
        -------
        Series or DataFrame
            On the index of `new`. With `se` or `interval`, the columns are `fit`, `se` and, for an
            interval, `lower` and `upper`. For ``type="terms"`` each of those holds a column per term,
            and for a family with several predictors or outputs, a column for each of them. A prediction
            interval always has just the four columns.
        """
        kind = choose("prediction type", type, ("response", "link", "terms", "lpmatrix", "quantile"))
        interval = None if interval is None else choose("interval", interval, ("confidence", "prediction"))
        if interval == "prediction" and not (kind == "response" or (kind == "link" and self.family.linear)):
            raise FormulaError('a prediction interval is for a new response, so it needs type="response"')
        if kind in ("lpmatrix", "quantile") and (se or interval):
            raise FormulaError(f'type="{kind}" has no standard errors or intervals')
        if (kind == "quantile") != (probs is not None):
            raise FormulaError(
                'type="quantile" and `probs` go together, as in type="quantile", probs=[0.1, 0.9]'
            )
        if self.family.categorical and (kind == "quantile" or interval == "prediction"):
            raise FormulaError(
                f"the {self.family.name} family's response is a class label, which has no quantiles or "
                "prediction interval. predict() gives each class's probability."
            )
        if is_distributed(new):
            arguments = (kind, se, interval, level, exclude, unconditional)
            return self._predict_lazily(
                new, unconditional, arguments, {"offset": offset, "weights": weights}, probs
            )
        model, design = self._model, self._model.design
        multiple = critical_value(level, model.statistics.test_df)
        wanted = self._wanted(exclude)
        data = self._new_rows(
            new, wanted, offset, kind not in ("terms", "lpmatrix"), interval == "prediction"
        )
        if kind == "lpmatrix":
            return as_pandas(data, {"fit": prediction_matrix(design, data.rows, set(wanted))}, design.names)
        covariance = design.to_columns.congruent(self._covariance(unconditional)) if se or interval else None
        if kind == "terms":
            return self._predict_terms(data, wanted, covariance, multiple if interval else None)

        coefficients = design.to_columns @ model.posterior.coefficients
        eta, eta_covariance = linear_predictors(
            design.layout, data.rows, coefficients, covariance, set(wanted)
        )
        eta += design.layout.offset(data.rows)
        if kind == "quantile":
            return self._predict_quantiles(data, eta, self._new_weights(new, data, weights), probs)
        if interval == "prediction":
            total, prior = (
                eta_covariance + self._new_group_covariance(data, wanted),
                self._new_weights(new, data, weights),
            )
            ends = prediction.for_new_response(self.family, eta, total, prior, self.scale, multiple)
            return as_pandas(data, prediction.fitted_values(self.family, eta, eta_covariance) | ends)
        if kind == "link":
            labels = self.family.predictor_names
            quantities = with_errors(
                eta, standard_errors(eta_covariance) if covariance else None, multiple if interval else None
            )
        else:
            labels = list(self.family.outputs)
            quantities = prediction.on_response_scale(
                self.family, eta, eta_covariance if covariance else None, multiple if interval else None
            )
        if len(labels) > 1:
            return as_pandas(data, quantities, labels)
        return as_pandas(data, {name: values[:, 0] for name, values in quantities.items()})

    def _wanted(self, exclude: str | Iterable[str] | None) -> list[str]:
        excluded = prediction.find_terms(self._model.design, () if exclude is None else exclude, "exclude")
        return [label for label in prediction.term_labels(self._model.design) if label not in excluded]

    def _predict_quantiles(self, data: NewRows, eta: Array, weights: Array, probs: Any) -> Any:
        levels = prediction.probabilities(probs)
        prediction.warn_of_impossible_means(self.family, self.family.responses(eta))
        values = np.column_stack(
            [response_quantile(self.family, eta, None, weights, self.scale, p) for p in levels]
        )
        if np.ndim(probs):
            return pd.DataFrame(data.spread(values), data.index, levels)
        return as_pandas(data, {"fit": values[:, 0]})

    def _predict_terms(
        self, data: NewRows, wanted: list[str], covariance: Bordered | None, multiple: float | None
    ) -> pd.DataFrame:
        model, design = self._model, self._model.design
        labels = [label for label in wanted if not label.startswith(INTERCEPT)]
        if model.kind != "gam" and INTERCEPT in design.layout.labels:
            results = centred_terms(design, model.posterior, self._derived.gram, data.rows, labels)
        else:
            coefficients = design.to_columns @ model.posterior.coefficients
            results = [
                linear_predictors(design.layout, data.rows, coefficients, covariance, {label})
                for label in labels
            ]
        values, errors = np.zeros((2, len(data.rows), len(labels)))
        for at, (eta, eta_covariance) in enumerate(results):  # a term is zero in all predictors but its own
            values[:, at], errors[:, at] = (
                eta.sum(axis=1),
                standard_errors(eta_covariance).sum(axis=1) if covariance else 0,
            )
        return as_pandas(data, with_errors(values, errors if covariance else None, multiple), labels)

    def _predict_lazily(
        self, new: Any, corrected: bool, arguments: tuple, named: dict[str, Any], probs: Any
    ) -> Any:
        """Map `predict` over the partitions of a Dask DataFrame. The workers get the model without its data."""
        if not all(value is None or np.isscalar(value) for value in named.values()):
            raise DataError("with a Dask DataFrame, `offset` and `weights` must be column names or numbers")
        derived = self._derived
        centred = arguments[0] == "terms" and self._model.kind != "gam"
        gram: Any = derived.gram if centred else None
        needed = Stored(derived.corrected_covariance if corrected else None, None, gram, {}, {})
        result: Any = type(self)
        bare = result(self._model, needed)
        work = partial(_predict_partition, bare, arguments, named | {"probs": probs})
        recipe = self._model.recipe
        used = {*recipe.units, recipe.offset_argument, recipe.weights_argument, *named.values()}
        new = new[[name for name in new.columns if str(name) in used]]
        return new.map_partitions(work, meta=work(new._meta))

    def _new_rows(
        self, new: Any, wanted: list[str], offset: Any, offsets: bool, slopes: bool = False
    ) -> NewRows:
        """Evaluate what the wanted terms need, and with `slopes` what the variance of random effects needs."""
        if new is None:
            if offset is not None:
                raise FormulaError("`offset` goes with new data. Pass the rows as `new` too.")
            return NewRows(self._training.rows, self._training.index, np.ones(self.nobs, dtype=bool))
        design = self._model.design
        keys = design.layout.needs(set(wanted)) + [key for _, key in design.layout.offsets if offsets]
        keys += slope_keys(design, self._model.recipe) if slopes else []
        data = self._model.recipe.apply(new, keys, offset, offsets)
        data = inside_only(data, design.layout.sources, set(wanted))
        for note in data.notes + prediction_notes(design, data.rows, set(wanted)):
            warn(note)
        return data

    def _new_group_covariance(self, data: NewRows, wanted: list[str]) -> Array:
        model = self._model
        return new_group_covariance(model.design, model.recipe, model.posterior, data.rows, wanted)

    def _new_weights(self, new: Any, data: NewRows, weights: Any) -> Array:
        if new is None and weights is None:
            return self._training.response.weights
        if weights is None and self._response_gave_trials():
            warn(
                "the fit took its numbers of trials from the response, so those of the new rows are unknown "
                "and each counts as one trial. Pass the numbers of trials as weights=."
            )
            weights = 1.0
        return self._model.recipe.new_weights(data.index if new is None else new, weights)[data.complete]

    def _response_gave_trials(self) -> bool:
        """Tell whether the response was successes and failures, other than of one trial in every row."""
        model = self._model
        if not isinstance(self.family, Binomial):
            return False
        if model.recipe.weights_argument:
            return self.formula.lstrip().startswith("cbind")
        return model.statistics.response_digest[-1] != self.nobs  # the total weight


def _predict_partition(fit: Predicting, arguments: tuple, named: dict[str, Any], part: pd.DataFrame) -> Any:
    return fit.predict(part, *arguments, **named)
