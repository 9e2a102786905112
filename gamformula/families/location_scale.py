"""Normal errors whose spread has a linear predictor of its own."""

from typing import Any

import numpy as np
from scipy import special

from gamformula.families.base import Derivatives, Response
from gamformula.families.links import LINKS, Link
from gamformula.families.several import LocationScale, diagonal, inverse_link
from gamformula.linalg import Array

_LOG_TWO_PI = float(np.log(2 * np.pi))


class GaussianLocationScale(LocationScale):
    """Normal errors, with predictors for the mean and for the log of the standard deviation.

    Parameters
    ----------
    link : {"identity", "log", "inverse", "sqrt"}, optional
        The link of the mean.
    """

    name, predictors = "gaulss", 2
    unimodal_links = ("identity",)
    links, later_links = ("identity", "log", "inverse", "sqrt"), ("log",)

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": self.link, "sd": LINKS["log"]}

    @property
    def predictor_names(self) -> list[str]:
        return ["mean" if self.link.name == "identity" else f"{self.link.name}_mean", "log_sd"]

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        standardised = (response.y - inverse_link(self.link, eta[0])) * np.exp(-eta[1])
        return -0.5 * (standardised**2 + _LOG_TWO_PI) - eta[1]

    def expected_information(self, response: Response, eta: Array) -> Array:
        return diagonal((self.link.slope(eta[:, 0]) * np.exp(-eta[:, 1])) ** 2, np.full(len(eta), 2.0))

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        if expected or self.link.name != "identity":
            return super().derivatives(response, eta, expected)
        precision, by_mean, square = self._moments(response, eta)
        loss = square + response.weights * (2 * eta[:, 1] + _LOG_TWO_PI)
        information = np.array([[precision, 2 * by_mean], [2 * by_mean, 2 * square]])
        return Derivatives(loss, np.array([by_mean, square - response.weights]).T, information.T)

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        if self.link.name != "identity":
            return super().information_gradient(response, eta, expected)
        precision, by_mean, square = self._moments(response, eta)
        by_order = np.array([np.zeros(len(eta)), -2 * precision, -4 * by_mean, -4 * square])  # in the log sd
        return by_order[np.indices((2, 2, 2)).sum(axis=0)].T

    def _moments(self, response: Response, eta: Array) -> tuple[Array, Array, Array]:
        """Return the weighted precision times 1, the residual, and its square with the restraint."""
        precision, residual = response.weights * np.exp(-2 * eta[:, 1]), response.y - eta[:, 0]
        return precision, precision * residual, precision * (residual * residual + np.exp(2 * self.log_floor))

    def deviance(self, response: Response, eta: Array) -> Array:
        return response.weights * ((response.y - self.mean(eta)) * np.exp(-eta[:, 1])) ** 2

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return response.weights * ((response.y - mean) * np.exp(-eta[:, 1])) ** 2

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return np.exp(2 * eta[:, 1])

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.ndtr((y - self.mean(eta)) * np.exp(-eta[:, 1]))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.normal(self.mean(eta), np.exp(eta[:, 1]))
