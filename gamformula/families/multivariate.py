"""Several normal responses with correlated errors."""

from copy import copy
from functools import cache
from typing import ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError, UnsuitableData
from gamformula.families.base import Derivatives, Family, InParameter, Margin, Response, require
from gamformula.families.exponential import Gaussian
from gamformula.families.extended import read_count
from gamformula.families.links import Link
from gamformula.families.stirling import LOG_TWO_PI
from gamformula.linalg import Array

_LEAST_SPREAD = 1e-7  # of an error given the earlier ones, as a share of its response's
_REACH = 20.0  # of the parameters
_COLLINEAR = 1e-10


class MultivariateNormal(Family):
    """Normal responses with a linear predictor each, and the covariance ``covariance / weight``: mgcv's `mvn`.

    The errors e are whitened as D⁻¹TB⁻¹e. The `base` B is a fixed lower triangular matrix, D is diagonal, and T is
    lower triangular with ones on its diagonal. The `parameters` are the logs of D, and then the rest of T. If B is
    nearly a root of the covariance they are all near zero and independent, however correlated the responses are.

    Parameters
    ----------
    d : int, optional
        The number of responses. By default, as many as the formulas have.

    Attributes
    ----------
    response_names : tuple of str
    centres, spreads : ndarray
        The rough mean and standard deviation of each response.
    base : ndarray
    """

    name, predictors = "mvn", 2
    signed, canonical, has_mean, parameters_in_edf = True, True, False, True
    unimodal_links = ("identity",)
    response_names: tuple[str, ...] = ("y1", "y2")
    centres, spreads, base = np.zeros(2), np.ones(2), np.eye(2)
    record_entries: ClassVar = {
        "given_count": "count",
        "predictors": "predictors",
        "labels": "response_names",
        "centres": "centres",
        "spreads": "spreads",
        "base": "base",
    }

    def __init__(self, d: int | None = None) -> None:
        self.count = None if d is None else read_count(d, "mvn d", 2)
        self.parameters = np.zeros(3)

    def __repr__(self) -> str:
        return f"MultivariateNormal(d={self.count or self.predictors})"

    @property
    def title(self) -> str:
        return "Multivariate normal"

    @property
    def outputs(self) -> dict[str, Link]:
        return dict.fromkeys(self.response_names, self.link)

    @property
    def _inverse_base(self) -> Array:
        return np.linalg.inv(self.base / self.spreads[:, None]) / self.spreads

    @property
    def _whitener(self) -> Array:
        """D⁻¹TB⁻¹. Without `parameters`, the base is the root of the covariance."""
        count, of_base = self.predictors, self._inverse_base
        if not len(self.parameters):
            return of_base
        triangle = np.eye(count)
        triangle[_below_diagonal(count)] = self.parameters[count:]
        return np.exp(-self.parameters[:count, None]) * triangle @ of_base

    @property
    def _root(self) -> Array:
        """The Cholesky factor of the covariance."""
        return self.spreads[:, None] * np.tril(np.linalg.inv(self._whitener * self.spreads))

    @property
    def covariance(self) -> Array:
        """The covariance matrix of the errors in a row of weight one."""
        return self._root @ self._root.T

    @property
    def correlation(self) -> Array:
        """The correlation matrix of the errors."""
        deviations = np.sqrt(self.covariance.diagonal())
        return self.covariance / np.outer(deviations, deviations)

    def margins(self, scale: float) -> list[Margin]:
        return [Margin(Gaussian(), slice(k, k + 1), own) for k, own in enumerate(self.covariance.diagonal())]

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        count = 1 if y.ndim == 1 else y.shape[1]
        if count < 2 or self.count not in (None, count):
            raise FormulaError(
                f"the mvn family needs {self.count or 'two or more'} responses, not {count}. Give each a formula, "
                "as in ['a ~ s(x)', 'b ~ s(z)']."
            )
        require(np.isfinite(y), y, "the mvn family needs finite values")
        return Response(y[:, 0], weights, extra=y)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        y, family = response.columns, copy(self)
        if (constant := np.ptp(y, axis=0) == 0).any():
            raise UnsuitableData(f"response {constant.argmax() + 1} is constant")
        if np.linalg.eigvalsh(np.corrcoef(y.T))[0] < _COLLINEAR:
            raise UnsuitableData("one of the responses is a linear function of the others. Leave it out.")
        count = family.predictors = y.shape[1]
        family.response_names = tuple(f"y{k + 1}" for k in range(count))
        family.centres = y.mean(axis=0)
        family.spreads = y.std(axis=0) * np.sqrt(response.weights.mean())
        family.base = np.diag(family.spreads)
        return family.estimating(True)

    def estimating(self, is_free: bool) -> Self:
        """Return a copy at the `base`, with or without `parameters` by which to leave it."""
        return self.with_parameters(np.zeros(is_free * self.predictors * (self.predictors + 1) // 2))

    def rebased(self, whitened_covariance: Array) -> Self:
        """Return a copy whose `base` suits residuals that have this covariance after whitening by the present one."""
        family = copy(self)
        base = self.base @ np.linalg.cholesky(whitened_covariance + _COLLINEAR * np.eye(self.predictors))
        np.fill_diagonal(base, np.maximum(base.diagonal(), _LEAST_SPREAD * self.spreads))
        family.base = base
        return family

    def named(self, names: tuple[str, ...]) -> Self:
        """Return a copy that calls its responses by these names."""
        family = copy(self)
        family.response_names = names
        return family

    def parameter_bounds(self) -> tuple[Array, Array]:
        count, widest = self.predictors, np.full(len(self.parameters), _REACH)
        least = np.log(_LEAST_SPREAD * self.spreads / self.base.diagonal())
        return np.append(least, -widest[count:])[: len(widest)], widest

    def notes(self) -> list[str]:
        if (self._root.diagonal() > 2 * _LEAST_SPREAD * self.spreads).all():
            return []
        return [
            "the errors' covariance is singular: some response is fitted exactly, given the terms and the other "
            "responses. The standard errors mean nothing. Leave that response out."
        ]

    def start(self, response: Response, mean: float) -> Array:
        return response.columns

    def flat_start(self, mean: float) -> Array:
        return self.centres

    def whitened_residuals(self, response: Response, eta: Array) -> Array:
        """Return residuals that are independent and standard normal if the model is right, shape (n, K)."""
        return np.sqrt(response.weights)[:, None] * (response.columns - eta) @ self._whitener.T

    def deviance(self, response: Response, eta: Array) -> Array:
        whitened = self.whitened_residuals(response, eta)
        return np.einsum("nk,nk->n", whitened, whitened)

    def loss(self, response: Response, eta: Array) -> Array:
        log_determinant = 2 * (np.log(self.base.diagonal()).sum() + self.parameters[: self.predictors].sum())
        constant = self.predictors * (LOG_TWO_PI - np.log(response.weights))
        return self.deviance(response, eta) + log_determinant + constant

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        whitener, weights = self._whitener, response.weights
        precision = whitener.T @ whitener
        score = weights[:, None] * (response.columns - eta) @ precision
        return Derivatives(self.loss(response, eta), score, weights[:, None, None] * precision)

    def in_parameters(self, response: Response, eta: Array) -> list[InParameter]:
        """Differentiate the precision P = AᵀA, for the whitener A. Each parameter changes one row of A."""
        count, whitener, weights = self.predictors, self._whitener, response.weights[:, None, None]
        errors = response.columns - eta
        weighted = weights[:, 0] * errors
        products = errors.T @ weighted
        below, columns = _below_diagonal(count)
        rows = np.append(np.arange(count), below)
        of_triangle = np.exp(-self.parameters[below, None]) * self._inverse_base[columns]
        changes = np.vstack([-whitener, of_triangle])  # of that row, with each parameter

        found = []
        for a, (row, change) in enumerate(zip(rows, changes, strict=True)):
            is_spread = a < count
            half = np.outer(change, whitener[row])
            slope, bend = half + half.T, 2 * (1 + is_spread) * np.outer(change, change)
            score = weighted @ slope
            loss = np.einsum("nk,nk->n", score, errors) + 2 * is_spread
            # A log spread scales its row, which doubles the second derivatives that involve it.
            factors = (rows[: a + 1] == row) * np.where(np.arange(a + 1) < count, 4, 2)
            hessian = factors * (changes[: a + 1] @ products @ change)
            found.append(InParameter(Derivatives(loss, score, weights * slope), hessian, weights * bend))
        return found

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        return np.broadcast_to(0.0, (len(eta), *[self.predictors] * 3))

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return -loss / 2

    def response_variance(self, eta: Array, weights: Array) -> Array:
        """Return that of the first response, which is also the one that `mean` and `cdf` describe."""
        return self.covariance[0, 0] / weights

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.ndtr((y - eta[:, 0]) / np.sqrt(self.response_variance(eta, weights)))

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        """Return the probability of each row's Mahalanobis distance, so that one residual judges every response."""
        probability = special.chdtr(self.predictors, self.deviance(response, eta))
        return probability, probability

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate all the responses, shape (n, K)."""
        return eta + rng.standard_normal(eta.shape) @ self._root.T / np.sqrt(weights)[:, None]


@cache
def _below_diagonal(count: int) -> tuple[Array, ...]:
    return np.tril_indices(count, -1)
