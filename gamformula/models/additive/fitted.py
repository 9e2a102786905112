"""The attributes and covariances of a fitted gam, lm or glm."""

from functools import cached_property

import numpy as np
import pandas as pd

from gamformula.errors import warn
from gamformula.families import Family
from gamformula.linalg import Array
from gamformula.matrix import Bordered
from gamformula.memory import check_memory
from gamformula.models.additive.derived import Derived, likelihood_hessian
from gamformula.models.additive.model import Model, Resumable, Training
from gamformula.models.base import Result
from gamformula.threads import numerics


class Fitted(Result[Model, Training]):
    """The core of `Fit`, which documents it."""

    _derived: Derived
    _resumable: Resumable | None
    formula: str
    family: Family
    nobs: int
    edf: float
    scale: float
    loglik: float

    @property
    def coef(self) -> pd.Series:
        """The coefficients, under R's names. One that could not be estimated is NaN."""
        design = self._model.design
        values = (design.to_public @ self._model.posterior.coefficients)[design.shown]
        return pd.Series(np.where(design.aliased, np.nan, values), design.names, name="coef")

    @property
    @numerics()
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The predictions on the response scale for the rows used, on their index."""
        values, index = self.family.responses(self._training.eta), self._training.index
        if values.shape[1] > 1:
            return pd.DataFrame(values, index, list(self.family.outputs))
        return pd.Series(values[:, 0], index, name="fitted")

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters, estimated or given, on mgcv's scale."""
        sp = pd.Series(self._model.design.sp, dtype=float, name="sp")
        sp[sp.isna().to_numpy()] = np.exp(self._model.posterior.log_sp) * self._model.design.sp_unit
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
        free_scale = not (self._model.statistics.scale_known or self.family.dispersion)
        return self._corrected_edf + len(self.family.parameters) + free_scale

    @cached_property
    def _corrected_edf(self) -> float:
        posterior = self._model.posterior
        if self._derived.corrected_covariance is None or not self.scale > 0:
            return self.edf
        corrected = (
            posterior.information.product_diagonal(self._derived.corrected_covariance).sum() / posterior.scale
        )
        return float(min(corrected, posterior.reference_df.sum()))

    @property
    def _hessian(self) -> Array | None:
        return self._resumable and likelihood_hessian(self._model, self._resumable)

    def _covariance(self, unconditional: bool) -> Bordered:
        posterior = self._model.posterior
        if unconditional and self._derived.corrected_covariance is None and len(posterior.log_sp):
            warn('unconditional=True needs a converged fit by method="REML" or "ML". No correction was made.')
        return (unconditional and self._derived.corrected_covariance) or posterior.covariance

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
