"""The result of gam, lm and glm."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamformula.design.boundary import inside_only
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Family, Gaussian
from gamformula.fit.search import hessian_correction
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.frame import NewRows
from gamformula.inference import statistics, tables
from gamformula.inference.concurvity import Concurvity
from gamformula.inference.nonlinearity import nonlinearity_table
from gamformula.inference.posterior import corrected_covariance
from gamformula.inference.predict import centred_terms, linear_predictors, prediction_matrix, prediction_notes
from gamformula.linalg import Array, check_memory, numerics
from gamformula.matrix import Bordered
from gamformula.models import prediction
from gamformula.models.base import Result
from gamformula.models.engine import Model, Training
from gamformula.report.summary import Summary


class Fit(Result[Model, Training]):
    """A model fitted by `gam`, `lm` or `glm`.

    Attributes
    ----------
    formula : str
    family : Family
    nobs : int
        The number of rows used.
    edf : float
        The total effective degrees of freedom.
    scale : float
        The scale (dispersion) parameter: the residual variance of a Gaussian model.
    deviance : float
    loglik : float
        NaN for a quasi family.
    score : float
        The minimised criterion: minus the log marginal likelihood for REML and ML, or GCV or UBRE.
    converged : bool
    warnings : tuple of str
        The warnings that the fit gave.
    """

    _derived = ("_corrected", "_gram")

    def __init__(self, model: Model, training: Training | None) -> None:
        super().__init__(model, training)
        stats = model.statistics
        self.formula: str = model.formula
        self.family: Family = model.family
        self.nobs: int = stats.nobs
        self.edf: float = stats.edf
        self.scale: float = stats.scale
        self.deviance: float = stats.deviance
        self.loglik: float = stats.loglik
        self.score: float = stats.score
        self.converged: bool = stats.converged
        self.warnings: tuple[str, ...] = model.warnings

    def __repr__(self) -> str:
        return (
            f"<gamformula.{self._model.kind} {self.formula} | {self.family.name}({self.family.link.name}), "
            f"n = {self.nobs}, edf = {self.edf:.2f}>"
        )

    @property
    def coef(self) -> pd.Series:
        """The coefficients, under R's names. One that could not be estimated is NaN."""
        design = self._model.design
        values = (design.to_public @ self._model.posterior.coefficients)[design.shown]
        return pd.Series(np.where(design.aliased, np.nan, values), design.names, name="coef")

    @property
    def fitted(self) -> pd.Series:
        """The fitted means, on the index of the rows used."""
        return pd.Series(self.family.mean(self._training.eta), self._training.index, name="fitted")

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters, estimated or given, on mgcv's scale."""
        sp = pd.Series(self._model.design.sp, dtype=float, name="sp")
        sp[sp.isna().to_numpy()] = np.exp(self._model.posterior.log_sp)
        return sp

    @property
    def aic(self) -> float:
        """Akaike's criterion. Under REML and ML its degrees of freedom allow for choosing the smoothness."""
        return 2 * (self._likelihood_df - self.loglik)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the same degrees of freedom as `aic`."""
        return float(np.log(self.nobs)) * self._likelihood_df - 2 * self.loglik

    @property
    def _likelihood_df(self) -> float:
        return self._corrected_edf + (not self._model.statistics.scale_known)

    @cached_property
    def _corrected_edf(self) -> float:
        posterior = self._model.posterior
        if self._corrected is None or not self.scale > 0:
            return self.edf
        corrected = posterior.information.product_diagonal(self._corrected).sum() / self.scale
        return float(min(corrected, posterior.reference_df.sum()))

    @cached_property
    @numerics()
    def _corrected(self) -> Bordered | None:
        """The corrected covariance of the internal coefficients, if the method provides one."""
        model, best = self._model, self._training.iterate
        if (
            model.statistics.method not in ("REML", "ML")
            or not len(best.log_sp)
            or not np.isfinite(best.value)
        ):
            return None
        hessian = best.surrogate(best.log_sp).hessian
        if not self.family.linear:
            hessian = hessian + hessian_correction(self._training.problem(model), best.surrogate, best.log_sp)
        return corrected_covariance(
            model.posterior, model.design, best.surrogate.solve(best.log_sp).slopes, hessian
        )

    @cached_property
    @numerics()
    def _gram(self) -> Bordered:
        """XᵀX in the layout's columns."""
        return self._training.problem(self._model).unweighted_gram()

    def _covariance(self, unconditional: bool) -> Bordered:
        posterior = self._model.posterior
        if unconditional and self._corrected is None and len(posterior.log_sp):
            warn('unconditional=True needs a converged fit by method="REML" or "ML". No correction was made.')
        return (unconditional and self._corrected) or posterior.covariance

    @numerics()
    def cov(self, unconditional: bool = False) -> pd.DataFrame:
        """Return the Bayesian covariance matrix of the coefficients.

        Parameters
        ----------
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.

        Returns
        -------
        DataFrame
        """
        design = self._model.design
        check_memory(
            4.0 * len(design.names) ** 2, f"the covariance matrix of {len(design.names):,} coefficients"
        )
        values = design.to_public.congruent(self._covariance(unconditional)).toarray()[
            np.ix_(design.shown, design.shown)
        ]
        values = (values + values.T) / 2
        values[design.aliased] = values[:, design.aliased] = np.nan
        return pd.DataFrame(values, design.names, design.names)

    @numerics()
    def residuals(self, type: str = "deviance") -> pd.Series:
        """Return residuals, on the index of the rows used.

        Parameters
        ----------
        type : {"deviance", "pearson", "scaled.pearson", "working", "response"}

        Returns
        -------
        Series
        """
        kind, training = choose("residual type", type, statistics.RESIDUAL_TYPES), self._training
        values = statistics.residuals(self.family, training.response, training.eta, kind, self.scale)
        return pd.Series(values, training.index, name="residual")

    @numerics()
    def summary(self) -> Summary:
        """Summarise the fit as R does.

        Returns
        -------
        Summary
            Prints as R's summary, and holds its tables as DataFrames.
        """
        model = self._model
        inputs = (model.posterior, model.design, model.statistics.test_df)
        return Summary(
            model.kind,
            model.formula,
            self.family.name,
            self.family.link.name,
            tables.parametric_table(*inputs),
            tables.term_table(*inputs),
            tables.smooth_table(*inputs),
            model.statistics,
            model.remarks,
            model.warnings,
        )

    @numerics()
    def concurvity(self, full: bool = True) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """Measure, from 0 to 1, how far each term could be replaced by others.

        Parameters
        ----------
        full : bool, default True
            Compare each term with all others together, rather than with each in turn.

        Returns
        -------
        DataFrame or dict of DataFrame
            Rows ``para`` (the parametric terms) and each smooth; columns `worst`, `observed` and
            `estimate`. With ``full=False``, a square table for each of those three, in which a column's
            term is explained by a row's.
        """
        if not self._model.design.smooths:
            raise FormulaError("concurvity is measured between smooths, and this model has none")
        measures = Concurvity(self._model.design, self._gram, self._model.posterior.coefficients)
        return measures.full() if full else measures.pairwise()

    @numerics()
    def nonlinearity(self) -> pd.DataFrame:
        """Test whether each smooth is more than a straight line (or, of several covariates, a plane).

        Returns
        -------
        DataFrame
            A row per smooth, other than random effects: the `edf` beyond the line, the `statistic`
            (F or chi-squared, as in the summary) and its `p_value`.
        """
        model = self._model
        return nonlinearity_table(model.posterior, model.design, model.statistics.test_df)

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
            A row with a missing value, or outside a soap film's boundary, gets NaN.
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
            interval, `lower` and `upper`. For ``type="terms"`` each of those holds a column per term.
        """
        kind = choose("prediction type", type, ("response", "link", "terms", "lpmatrix"))
        interval = None if interval is None else choose("interval", interval, ("confidence", "prediction"))
        if interval == "prediction" and not (kind == "response" or (kind == "link" and self.family.linear)):
            raise FormulaError('a prediction interval is for a new response, so it needs type="response"')
        if kind == "lpmatrix" and (se or interval):
            raise FormulaError('type="lpmatrix" has no standard errors or intervals')
        model, design = self._model, self._model.design
        multiple = prediction.critical_value(level, model.statistics.test_df)
        excluded = prediction.find_terms(design, () if exclude is None else exclude, "exclude")
        wanted = [label for label in prediction.term_labels(design) if label not in excluded]
        data = self._new_rows(new, wanted, offset, kind in ("response", "link"))
        if kind == "lpmatrix":
            return prediction.as_pandas(
                data, {"fit": prediction_matrix(design, data.rows, set(wanted))}, design.names
            )

        coefficients = design.to_columns @ model.posterior.coefficients
        covariance = design.to_columns.congruent(self._covariance(unconditional)) if se or interval else None
        labels = [label for label in wanted if label != INTERCEPT] if kind == "terms" else None
        groups = [set(wanted)] if labels is None else [{label} for label in labels]
        results = [
            linear_predictors(design.layout, data.rows, coefficients, covariance, group) for group in groups
        ]
        if labels and model.kind != "gam" and INTERCEPT in design.layout.labels:
            results = centred_terms(design, model.posterior, self._gram, data.rows, labels)
        nothing = np.zeros((len(data.rows), 0))
        eta = np.hstack([nothing, *(values for values, _ in results)])
        if labels is None:
            eta += data.rows.offset[:, None]
        columns = {"fit": eta}
        if covariance:
            columns["se"] = errors = np.hstack([nothing, *(errors for _, errors in results)])
            if interval:
                columns |= {"lower": eta - multiple * errors, "upper": eta + multiple * errors}
        if labels is None:
            columns = {name: values[:, 0] for name, values in columns.items()}
        if kind == "response":
            columns = prediction.on_response_scale(self.family, eta, columns)
        if interval == "prediction":
            spread = multiple * np.sqrt(
                columns["se"] ** 2 + self.scale / self._new_weights(new, data, weights)
            )
            columns |= {"lower": columns["fit"] - spread, "upper": columns["fit"] + spread}
        return prediction.as_pandas(data, columns, labels)

    def _new_rows(self, new: Any, wanted: list[str], offset: Any, offsets: bool) -> NewRows:
        if new is None:
            if offset is not None:
                raise FormulaError("`offset` goes with new data. Pass the rows as `new` too.")
            return NewRows(self._training.rows, self._training.index, np.ones(self.nobs, dtype=bool))
        design = self._model.design
        data = self._model.recipe.apply(new, design.layout.needs(set(wanted)), offset, offsets)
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
