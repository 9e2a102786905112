"""Families that are given by a log density, from which the derivatives follow automatically."""

from abc import abstractmethod
from typing import Any

import numpy as np

from gamformula.errors import FormulaError, UnsuitableData, listing
from gamformula.families.base import Derivatives, Family, Response
from gamformula.families.jet import Jet
from gamformula.linalg import Array


class LikelihoodFamily(Family):
    """The easy way to write a family: give it a `name` and a `log_density`.

    For several linear predictors, also set `predictors` and `outputs`. For parameters that are
    constant over the rows, set `parameters` and read it in `log_density`. Prior weights multiply the
    log density. `cdf`, `draw` and `response_variance` are needed only by the methods that use them.
    """

    signed = True
    fisher = False

    @abstractmethod
    def log_density(self, response: Response, *eta: Any) -> Any:
        """Return each row's log density, given each linear predictor.

        The predictors may be arrays or `Jet` objects, so use only the operations that those support.
        """

    def peak_log_density(self, response: Response, eta: Array) -> Array | float:
        """Return each row's log density at its best location. The deviance is measured from there."""
        return np.nan

    def expected_information(self, response: Response, eta: Array) -> Array | None:
        """Return the Fisher information of rows of weight one, shape (n, K, K), if it is known."""
        return None

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if levels and not self.categorical:
            raise UnsuitableData(f"the {self.name} family needs numbers, not {listing(levels, 3)}")
        if y.ndim > 1:
            raise UnsuitableData(f"the {self.name} family needs one response column, not {y.shape[1]}")
        return Response(y, weights)

    def start(self, response: Response, mean: float) -> Array:
        return np.tile(self.flat_start(mean), (len(response.y), 1))

    def loss(self, response: Response, eta: Array) -> Array:
        return -2 * response.weights * self.log_density(response, *eta.T)

    def deviance(self, response: Response, eta: Array) -> Array:
        return self.loss(response, eta) + 2 * response.weights * self.peak_log_density(response, eta)

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        density, weights = self.log_density(response, *Jet.variables(eta, 2)), response.weights
        information = self.expected_information(response, eta) if expected else None
        if information is None:
            information = -density.derivatives(2, self.predictors)
            information = _made_positive(information) if expected else information
        score = density.derivatives(1, self.predictors)
        return Derivatives(
            -2 * weights * density.value, weights[:, None] * score, weights[:, None, None] * information
        )

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        third = self.log_density(response, *Jet.variables(eta, 3)).derivatives(3, self.predictors)
        return -response.weights[:, None, None, None] * third

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return -loss / 2

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return np.full(len(eta), np.nan)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        raise FormulaError(f"this needs a distribution function, and the {self.name} family defines no cdf")

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        raise FormulaError(f"this needs simulated responses, and the {self.name} family defines no draw")


def _made_positive(information: Array) -> Array:
    """Reflect each row's negative curvature, so that a step taken with it goes downhill."""
    if information.shape[1] == 1:
        return np.abs(information)
    usable = np.isfinite(information).all(axis=(1, 2), keepdims=True)
    scales = np.sqrt(
        np.abs(np.where(usable, information, 1).diagonal(axis1=1, axis2=2)).mean(axis=0) + 1e-300
    )
    scales = np.outer(scales, scales)  # the predictors' units differ
    values, vectors = np.linalg.eigh(np.where(usable, information, 0) / scales)
    return (vectors * np.abs(values)[:, None]) @ vectors.transpose(0, 2, 1) * scales
