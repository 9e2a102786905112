"""The single numbers that describe a fit, and residuals."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from gamformula.families import Family, Response
from gamformula.fit.problem import Problem
from gamformula.fit.shards import Predicted
from gamformula.inference.chi_squares import EmpiricalDf, Test, chi_squared_test, hotelling
from gamformula.inference.robust.estimator import has_design_effect
from gamformula.linalg import EPSILON, Array
from gamformula.parallel import split_rows

RESIDUAL_TYPES = ("deviance", "pearson", "scaled.pearson", "working", "response")
EXACT_FIT = "The residuals are only rounding error, so the tests mean nothing."
_ROUNDING = 1e-13  # of the variance
_NEARLY_PERFECT = 1e-4  # a row's scaled deviance, per unit of weight; the cauchit link stops at 3e-5


@dataclass(frozen=True)
class Statistics:
    """Numbers that a summary shows and that need the rows to compute.

    Attributes
    ----------
    missing : int
        Rows dropped for missing values.
    method, score : str, float
        The criterion that chose the smoothing parameters, and its minimum.
    response_digest : tuple of float
        Moments that tell whether two models were fitted to the same response.
    residual_quantiles : tuple of float
        The five-number summary that `lm` prints; empty for other models.
    vcov : str
        The robust covariance: "HC0" to "HC3", "HAC", or clusters as "~id". Empty for the model's own.
    sampling_weights, sampling_column : bool, str
        Whether the rows had sampling weights, and the name of their column if they were one.
    clusters : int
        How many clusters there are, of the factor that has fewest; or what NCV's neighbourhoods are worth; or 0.
    design_df : float
        What a design effect adds to the degrees of freedom that AIC charges (Lumley and Scott 2015).
    overall_wald : float
        For `lm` with a robust covariance, the Wald statistic of all the terms, on the χ² scale.
    """

    nobs: int
    missing: int
    edf: float
    scale: float
    scale_known: bool
    deviance: float
    null_deviance: float
    null_df: int
    loglik: float
    r_squared_adj: float
    method: str
    score: float
    converged: bool
    iterations: int
    response_digest: tuple[float, ...]
    residual_quantiles: tuple[float, ...]
    vcov: str = ""
    sampling_weights: bool = False
    sampling_column: str = ""
    clusters: int = 0
    design_df: float = 0.0
    overall_wald: float = np.nan

    @property
    def residual_df(self) -> float:
        return self.nobs - self.edf

    @property
    def test_df(self) -> float:
        """The degrees of freedom behind the standard errors: those of any clusters, or else of the scale."""
        if self.clusters:
            # Without `vcov` they are the neighbourhoods of NCV, which leave the covariance's shape to the model.
            return EmpiricalDf(self.clusters - 1) if self.vcov else self.clusters - 1
        return np.inf if self.scale_known else self.residual_df

    @property
    def unexplained(self) -> float:
        """The share of the response's variance that is left, or one if the family says how much noise there is."""
        return 1.0 if self.scale_known else 1 - self.r_squared_adj

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return self.unexplained < _ROUNDING

    @property
    def has_design_effect(self) -> bool:
        """Whether smoothness and AIC allow for clusters, serial correlation or sampling weights."""
        return has_design_effect(self.vcov, self.sampling_weights)

    @property
    def overall_test(self) -> tuple[Test, float]:
        """A linear model's test of all its terms, and the degrees of freedom of its denominator."""
        df = round(self.null_df - self.residual_df)
        if self.vcov:
            return chi_squared_test(self.overall_wald, df, self.test_df), hotelling(df, self.test_df)[1]
        explained = (self.null_deviance - self.deviance) / self.scale
        return chi_squared_test(explained, df, self.residual_df), self.residual_df

    @property
    def deviance_explained(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan


@dataclass(frozen=True)
class RowSums:
    """Sums over the rows at the fitted coefficients.

    Attributes
    ----------
    loss, deviance, null_deviance : float
        The last is NaN if it takes a fit of its own.
    pearson : float
        The sum of squared Pearson residuals.
    skew : float
        The sum that Fletcher's estimate of the scale needs.
    unexplained, total : float
        The centred sums of squares of the weighted residuals, from the fit and from the mean.
    perfect : int
        Rows at the edge of the response's range that are fitted almost exactly.
    abandoned, abandoned_residual : int, float
        How many rows the family marks as that, and the sum of their weighted residuals.
    eta : ndarray or None
        The linear predictors, if they were kept.
    log_determinant : float
        log|C|, if the errors have a correlation matrix C.
    """

    loss: float
    deviance: float
    null_deviance: float
    pearson: float
    skew: float
    unexplained: float
    total: float
    perfect: int
    abandoned: int
    abandoned_residual: float
    eta: Array | None
    log_determinant: float = 0.0

    @classmethod
    def of(cls, problem: Problem, coefficients: Array, keep: bool) -> "RowSums":
        rows = problem.totals.rows
        columns = problem.to_columns @ coefficients
        sums, eta = problem.shards.sum_predicted(
            columns, partial(_row_sums, problem.family, problem.totals.mean, keep)
        )
        loss, deviance, null, pearson, skew, perfect, abandoned, abandoned_residual = sums[:8].tolist()
        moments = sums[8:]
        unexplained, total = (float(moments[at + 1] - moments[at] ** 2 / rows) for at in (0, 2))
        return cls(
            loss,
            deviance,
            null,
            pearson,
            skew,
            unexplained,
            total,
            int(perfect),
            int(abandoned),
            abandoned_residual,
            np.vstack(eta) if keep else None,
        )

    def scale(self, rows: int, edf: float, fletcher: bool) -> float:
        """Return the Pearson estimate of the scale, with Fletcher's (2012) correction if asked."""
        if rows - edf < 1e-8:
            return np.nan
        return self.pearson / (rows - edf) / (1 + fletcher * max(self.skew / rows, -0.9))


def _row_sums(family: Family, mean: float, keep: bool, rows: Predicted) -> tuple[Array, list[Array]]:
    response, eta, offset = rows
    deviance = family.deviance(response, eta)
    fitted, variance = family.moments(response, eta)
    raw = response.y - fitted
    roots = np.sqrt(response.weights)
    sides = family.boundary(response)
    pearson = np.where(raw == 0, 0, raw * raw / variance)
    null = family.null_deviance(response, eta, offset, mean)
    nearly_perfect = _NEARLY_PERFECT * (family.dispersion or 1) * response.weights
    loss = family.loss(response, eta) if family.signed else deviance
    perfect = 0 if sides is None else np.count_nonzero((deviance < nearly_perfect) & (sides != 0))
    from_fit = roots * raw
    from_mean = roots * (response.y - mean)
    of_abandoned = from_fit[family.abandoned(response, eta, mean)]
    sums = [
        loss.sum(),
        deviance.sum(),
        np.nan if null is None else null.sum(),
        pearson.sum(),
        family.skewness_sum(fitted, raw),
        perfect,
        len(of_abandoned),
        of_abandoned.sum(),
        *(from_fit.sum(), from_fit @ from_fit, from_mean.sum(), from_mean @ from_mean),
    ]
    return np.array(sums), [eta] if keep else []


def residuals(family: Family, response: Response, eta: Array, kind: str, scale: float = 1.0) -> Array:
    """Return residuals of one of the `RESIDUAL_TYPES`."""
    if kind == "working":
        _, score, information = family.derivatives(response, eta, expected=True)
        return score[:, 0] / information[:, 0, 0]
    raw = family.response_residuals(response, eta)
    if kind == "deviance":
        return np.sign(raw) * np.sqrt(np.maximum(family.deviance(response, eta), 0))
    if kind == "response":
        return raw
    variance = family.moments(response, eta)[1] * (scale if kind == "scaled.pearson" else 1)
    return np.where(raw == 0, 0, raw / np.sqrt(variance))


def quantile_residuals(
    family: Family, response: Response, eta: Array, scale: float, uniforms: Array
) -> Array:
    """Return each response's normal score, placed within any jump of the distribution by `uniforms`.

    A probability near one has no more digits than these, so the scores stop at about ±8.1.
    """
    scores = np.empty(len(eta))
    for run in split_rows(len(eta)):
        lower, upper = family.probability_bounds(response.take(run), eta[run], scale)
        scores[run] = special.ndtri(np.clip(lower + uniforms[run] * (upper - lower), EPSILON, 1 - EPSILON))
    return scores
