"""The single numbers that describe a fit, and residuals."""

from dataclasses import dataclass

import numpy as np

from gamformula.families import ExponentialFamily, Family, Response
from gamformula.fit import pirls
from gamformula.fit.penalty import Penalty
from gamformula.fit.problem import Problem, Totals
from gamformula.fit.shards import LocalShards, Shard
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Dense, Transform

RESIDUAL_TYPES = ("deviance", "pearson", "scaled.pearson", "working", "response")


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

    @property
    def residual_df(self) -> float:
        return self.nobs - self.edf

    @property
    def test_df(self) -> float:
        """The degrees of freedom behind the scale: infinite if it is known."""
        return np.inf if self.scale_known else self.residual_df

    @property
    def deviance_explained(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan


def residuals(family: Family, response: Response, eta: Array, kind: str, scale: float = 1.0) -> Array:
    """Return residuals of one of the `RESIDUAL_TYPES`."""
    assert isinstance(family, ExponentialFamily)
    mean = family.mean(eta)
    raw = response.y - mean
    if kind == "deviance":
        return np.sign(raw) * np.sqrt(np.maximum(family.deviance(response, eta), 0))
    if kind == "working":
        return raw / family.link.slope(eta[:, 0])
    if kind == "response":
        return raw
    variance = family.variance(mean) / response.weights * (scale if kind == "scaled.pearson" else 1)
    return np.where(raw == 0, 0, raw / np.sqrt(variance))


def estimate_scale(
    family: Family, response: Response, eta: Array, residual_df: float, fletcher: bool
) -> float:
    """Return the Pearson estimate of the scale, with Fletcher's (2012) correction for sparse data if asked."""
    assert isinstance(family, ExponentialFamily)
    if residual_df < 1e-8:
        return np.nan
    pearson = residuals(family, response, eta, "pearson")
    scale = float(pearson @ pearson) / residual_df
    if not fletcher or family.linear:
        return scale
    mean = family.mean(eta)
    skew = np.where(response.y == mean, 0, family.log_variance_slope(mean) * (response.y - mean)).mean()
    return scale / (1 + max(skew, -0.9))


def adjusted_r_squared(response: Response, fitted: Array, totals: Totals, residual_df: float) -> float:
    """Return mgcv's adjusted R², which compares the variances of the weighted residuals."""
    roots = np.sqrt(response.weights)
    unexplained = np.var(roots * (response.y - fitted)) / np.var(roots * (response.y - totals.mean))
    return float(1 - unexplained * (totals.rows - 1) / np.float64(residual_df))


def null_deviance(
    family: Family, response: Response, offset: Array, totals: Totals, intercept: bool
) -> float:
    """Return the deviance of the model that keeps only the offset and any intercept."""
    if not intercept:
        return float(family.deviance(response, offset).sum())
    if not offset.any():
        return float(family.deviance(response, offset + family.link.link(np.float64(totals.mean))).sum())
    rows = len(offset)
    shard = Shard((Blocks.of(rows, [(np.arange(1), Dense(np.ones((rows, 1))))], 1),), response, offset)
    problem = Problem(LocalShards([shard]), family, Transform(()), totals)
    return float(family.deviance(response, shard.predictors(unpenalised_fit(problem, 1))).sum())


def unpenalised_fit(problem: Problem, size: int) -> Array:
    """Return the maximum likelihood coefficients."""
    nothing = Penalty(np.zeros((0, size)), np.zeros(size), np.zeros((0, size))).at(np.zeros(0))
    return pirls.settle(problem, pirls.first_model(problem, problem.start(size), nothing), nothing, 1e-10)[
        0
    ].coefficients
