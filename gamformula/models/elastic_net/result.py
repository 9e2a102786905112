"""The result of ridge, lasso and elastic_net."""

from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, choose
from gamformula.families import Family
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.rows import NewRows
from gamformula.linalg import Array
from gamformula.models.base import Result
from gamformula.models.elastic_net.model import NetModel, NetTraining
from gamformula.models.elastic_net.record import SCHEMA
from gamformula.models.elastic_net.summary import summarise
from gamformula.models.elastic_net.term_columns import sparse_term, term_columns
from gamformula.models.output import as_pandas
from gamformula.parallel import split_rows
from gamformula.report.net_summary import NetSummary
from gamformula.threads import numerics

_SAME_LAM = 1e-9  # relative; a value that was computed again still finds its step
_CHOICES = {"min": "lam_min", "1se": "lam_1se"}


class NetFit(Result[NetModel, NetTraining]):
    """A model fitted by `ridge`, `lasso` or `elastic_net`.

    Attributes
    ----------
    formula : str
    family : Family
    alpha : float
    lam : float
        The penalty behind `coef`, `fitted` and `predict`: the one given, or else `lam_min`.
    lam_min : float or None
        The penalty with the least cross-validated error. None if a single `lam` was given.
    lam_1se : float or None
        The largest penalty whose error is within one standard error of the least.
    nobs : int
        The number of rows used.
    converged : bool
        Whether every fit did, those of the folds included.
    warnings : tuple of str
        The warnings that the fit gave.
    """

    _schema = SCHEMA

    def __init__(self, model: NetModel, training: NetTraining | None) -> None:
        super().__init__(model, training)
        validation = model.validation
        self._step = validation.best if validation else 0
        self.formula: str = model.formula
        self.family: Family = model.family
        self.alpha: float = model.alpha
        self.lam: float = float(model.lams[self._step])
        self.lam_min: float | None = self.lam if validation else None
        self.lam_1se: float | None = float(model.lams[validation.simplest]) if validation else None
        self.nobs: int = model.nobs
        self.converged: bool = model.converged
        self.warnings: tuple[str, ...] = model.warnings

    def __repr__(self) -> str:
        model = self._model
        chosen = f" by {model.validation.folds}-fold cross-validation" if model.validation else ""
        return (
            f"<gamformula.{model.kind} {self.formula} | {self.family.name}, n = {self.nobs}, "
            f"lam = {self.lam:.4g}{chosen}, {model.nonzero[self._step]} nonzero>"
        )

    @property
    def coef(self) -> pd.Series:
        """The coefficients at `lam`, under R's names and in the columns' own units."""
        return self.coef_at(self.lam)

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at every penalty, a row for each from the largest down."""
        model = self._model
        return pd.DataFrame(model.coefficients, pd.Index(model.lams, name="lam"), model.names, copy=True)

    @property
    def cv(self) -> pd.DataFrame | None:
        """For each `lam`: the mean held-out deviance `error`, its `se`, and the count of `nonzero` slopes.

        None if a single `lam` was given.
        """
        model, validation = self._model, self._model.validation
        if validation is None:
            return None
        return pd.DataFrame(
            {"lam": model.lams, "error": validation.error, "se": validation.se, "nonzero": model.nonzero}
        )

    @property
    def fitted(self) -> pd.Series:
        """The fitted means at `lam`, on the index of the rows used."""
        return self.predict().rename("fitted")

    def plot(self, which: str | None = None, *, ax: Any = None) -> Any:
        """Draw the coefficient `path` and the cross-validation curve `cv` against the penalty.

        Parameters
        ----------
        which : {None, "path", "cv"}
            By default, both if there was cross-validation.
        ax : matplotlib Axes or a sequence of them, optional

        Returns
        -------
        matplotlib Figure
        """
        from gamformula.report.plots.paths import draw_net

        which = None if which is None else choose("plot", which, ("path", "cv"))
        if which == "cv" and self.cv is None:
            raise FormulaError("a fit at a single `lam` has no cross-validation curve")
        path = None if which == "cv" else self.path.drop(columns=INTERCEPT, errors="ignore")
        chosen = {"lam_min": self.lam_min, "lam_1se": self.lam_1se}
        marks = {name: lam for name, lam in chosen.items() if lam is not None}
        measure = "mean squared error" if self.family.linear else "deviance"
        return draw_net(path, None if which == "path" else self.cv, marks, measure, ax)

    def coef_at(self, lam: float | str) -> pd.Series:
        """Return the coefficients at another penalty.

        Parameters
        ----------
        lam : float or {"min", "1se"}
            Between two steps of the path, the coefficients are interpolated linearly.

        Returns
        -------
        Series
        """
        return pd.Series(self._coefficients(lam), self._model.names, name="coef", copy=True)

    @numerics()
    def predict(
        self, new: Any = None, type: str = "response", lam: float | str | None = None, *, offset: Any = None
    ) -> pd.Series:
        """Predict for new data, or for the rows of the fit.

        Parameters
        ----------
        new : table, optional
            A row with a missing value gets NaN.
        type : {"response", "link"}
            The mean or the linear predictor. Both include every offset.
        lam : float or {"min", "1se"}, optional
            As for `coef_at`. By default, the fit's `lam`.
        offset : str, number or array, optional
            The new rows' counterpart of the fit's `offset` argument. Needed if that was an array.

        Returns
        -------
        Series
            On the index of `new`.
        """
        kind = choose("prediction type", type, ("response", "link"))
        coefficients = np.nan_to_num(self._coefficients(self.lam if lam is None else lam))
        if new is not None:
            data = self._model.recipe.apply(new, offset=offset)
        elif offset is None:
            data = NewRows(self._training.rows, self._training.index, np.ones(self.nobs, dtype=bool))
        else:
            raise FormulaError("`offset` goes with new data. Pass the rows as `new` too.")
        eta = data.rows.offset.copy()
        terms = self._model.terms
        factor = sparse_term(terms, ~self._model.penalised)
        for run in split_rows(len(eta)) if len(eta) else ():
            eta[run] += term_columns(terms, data.rows.take(run), factor).combine(coefficients)
        return as_pandas(data, {"fit": eta if kind == "link" else self.family.mean(eta[:, None])})

    @numerics()
    def summary(self) -> NetSummary:
        """Summarise the fit. It has no p-values, and says why.

        Returns
        -------
        NetSummary
            Prints as text, and holds its tables as DataFrames.
        """
        return summarise(self._model)

    def _coefficients(self, lam: float | str) -> Array:
        model, value = self._model, self._resolve(lam)
        lams, path = model.lams, model.coefficients
        nearest = int(np.abs(lams - value).argmin())
        if abs(lams[nearest] - value) <= _SAME_LAM * value:
            return path[nearest]
        if value > lams[0] and not path[0, model.penalised].any():
            return path[0]
        if not lams[-1] < value < lams[0]:
            span = f"from {lams[-1]:.6g} to {lams[0]:.6g}" if len(lams) > 1 else f"at {lams[0]:.6g} only"
            raise FormulaError(
                f"the model was fitted with lam {span}. For lam={value:.6g}, fit it again with that."
            )
        below = int(np.searchsorted(-lams, -value))
        share = (value - lams[below]) / (lams[below - 1] - lams[below])
        return share * path[below - 1] + (1 - share) * path[below]

    def _resolve(self, lam: float | str) -> float:
        if isinstance(lam, str):
            name = _CHOICES[choose("lam", lam.removeprefix("lambda.").removeprefix("lam_"), _CHOICES)]
            value = getattr(self, name)
            if value is None:
                raise FormulaError(f"{name} comes from cross-validation. Fit with lam=None or a sequence.")
            return value
        if not isinstance(lam, int | float | np.number) or not 0 <= lam < np.inf:
            raise FormulaError(f'lam must be one number of zero or more, "min" or "1se", not {lam!r:.80}')
        return float(lam)
