"""How well a model's predictions fit responses that it may not have seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gamformula.families import Family, Response
from gamformula.fit.totals import Totals
from gamformula.linalg import Array


class Losses(NamedTuple):
    """Sums over some rows. The null deviance is NaN if it takes a fit of its own."""

    deviance: float
    null_deviance: float
    loglik: float

    @classmethod
    def of(cls, family: Family, response: Response, eta: Array, offset: Array, scale: float) -> "Losses":
        totals = Totals.of(family, response)
        null = family.null_deviance(response, eta, offset, totals.mean)
        deviance = family.deviance(response, eta).sum()
        loglik = log_density(family, response, eta, scale)
        return cls(float(deviance), np.nan if null is None else float(null.sum()), loglik)


def log_density(family: Family, response: Response, eta: Array, scale: float) -> float:
    """Return the log-likelihood at a given scale, of which nothing is estimated from these rows."""
    scale = family.scale or scale
    if np.isnan(family.log_likelihood(0.0, 0.0, scale, 1, 1.0)):
        return np.nan
    saturated = family.saturated(*family.saturation_terms(response), np.log(scale))[0]
    return float(
        saturated + family.saturated_constant(response) - family.loss(response, eta).sum() / (2 * scale)
    )


class Outcome(NamedTuple):
    """A number for each row, whose mean the model predicts.

    Attributes
    ----------
    name : str
    fitted : ndarray
        The predictions by which the rows are sorted into bins.
    expected, observed, weights : ndarray
    variances : ndarray
        Those of `observed` under the model; NaN if it does not say.
    limits : tuple of float
        The range of the mean.
    rows : ndarray or slice
        Which of all the rows have it.
    """

    name: str
    fitted: Array
    expected: Array
    observed: Array
    weights: Array
    variances: Array
    limits: tuple[float, float] = (-np.inf, np.inf)
    rows: Array | slice = slice(None)

    @classmethod
    def of_event(cls, name: str, fitted: Array, chances: Array, happened: Array, weights: Array) -> "Outcome":
        return cls(name, fitted, chances, happened, weights, chances * (1 - chances), (0, 1))

    @classmethod
    def of_mean(
        cls, name: str, family: Family, response: Response, eta: Array, scale: Array | float
    ) -> "Outcome":
        """Take the response itself. A censored one counts as its mean plus its response residual."""
        means, variances = family.mean(eta), scale * family.response_variance(eta, response.weights)
        observed = means + family.response_residuals(response, eta)
        return cls(name, means, means, observed, response.weights, variances, family.mean_range)


def calibration_table(outcome: Outcome, bins: int, level: float) -> pd.DataFrame:
    """Average an outcome within bins of its fitted values. The limits take the rows as independent."""
    edges = np.quantile(outcome.fitted, np.arange(1, bins) / bins, method="lower")
    _, codes, counts = np.unique(
        np.searchsorted(edges, outcome.fitted), return_inverse=True, return_counts=True
    )
    shares = outcome.weights / np.bincount(codes, outcome.weights)[codes]
    fitted, expected, observed = (
        np.bincount(codes, shares * values) for values in (outcome.fitted, outcome.expected, outcome.observed)
    )
    squares = (outcome.observed - outcome.expected - (observed - expected)[codes]) ** 2
    variances = np.where(np.isfinite(outcome.variances), outcome.variances, squares)
    margins = special.ndtri((1 + level) / 2) * np.sqrt(np.bincount(codes, shares**2 * variances))
    lower, upper = np.clip([expected - margins, expected + margins], *outcome.limits)
    columns = {"fitted": fitted, "expected": expected, "observed": observed, "lower": lower, "upper": upper}
    return pd.DataFrame({"nobs": counts, **columns})
