"""Normal errors whose spread has a linear predictor of its own."""

from typing import Any

import numpy as np
from scipy import special

from gamformula.families.base import Derivatives, Response
from gamformula.families.links import Link
from gamformula.families.several import LocationScale, diagonal, inverse_link
from gamformula.linalg import Array

_LOG_TWO_PI = float(np.log(2 * np.pi))


class GaussianLocationScale(LocationScale):
    """Normal errors, with predictors for the mean and for the log of the standard deviation.

    Parameters
    ----------
    link : {"identity", "log", "inverse", "sqrt"} or list of str, optional
        The link of the mean, or R's list of both links.
    b : float, optional
        The least standard deviation, which is then ``b + exp(eta)``.
    """

    name, predictors = "gaulss", 2
    unimodal_links = ("identity",)
    links, later_links = ("identity", "log", "inverse", "sqrt"), ("log",)
    listed_links = (("logb",),)

    def __init__(self, link: Any = None, b: float | None = None) -> None:
        super().__init__(link)
        self._set_floor(b)

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": self.link, "sd": self._scale_link}

    @property
    def predictor_names(self) -> list[str]:
        return ["mean" if self.link.name == "identity" else f"{self.link.name}_mean", "log_sd"]

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        log_sd = self._log_scale(eta[1])
        standardised = (response.y - inverse_link(self.link, eta[0])) * np.exp(-log_sd)
        return -0.5 * (standardised**2 + _LOG_TWO_PI) - log_sd

    def _sd(self, eta: Array) -> Array:
        return self.floor + np.exp(eta[:, 1])

    def expected_information(self, response: Response, eta: Array) -> Array:
        return diagonal(
            (self.link.slope(eta[:, 0]) / self._sd(eta)) ** 2, 2 * self._log_scale_slope(eta[:, 1]) ** 2
        )

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        if expected or self.floor or self.link.name != "identity":
            return super().derivatives(response, eta, expected)
        precision, by_mean, square = self._moments(response, eta)
        loss = square + response.weights * (2 * eta[:, 1] + _LOG_TWO_PI)
        information = np.array([[precision, 2 * by_mean], [2 * by_mean, 2 * square]])
        return Derivatives(loss, np.array([by_mean, square - response.weights]).T, information.T)

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        if self.floor or self.link.name != "identity":
            return super().information_gradient(response, eta, expected)
        precision, by_mean, square = self._moments(response, eta)
        by_order = np.array([np.zeros(len(eta)), -2 * precision, -4 * by_mean, -4 * square])  # in the log sd
        return by_order[np.indices((2, 2, 2)).sum(axis=0)].T

    def _moments(self, response: Response, eta: Array) -> tuple[Array, Array, Array]:
        """Return the weighted precision times 1, the residual, and its square with the restraint."""
        precision, residual = response.weights * np.exp(-2 * eta[:, 1]), response.y - eta[:, 0]
        return precision, precision * residual, precision * (residual * residual + np.exp(2 * self.log_floor))

    def deviance(self, response: Response, eta: Array) -> Array:
        return response.weights * ((response.y - self.mean(eta)) / self._sd(eta)) ** 2

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return response.weights * ((response.y - mean) / self._sd(eta)) ** 2

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return self._sd(eta) ** 2

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.ndtr((y - self.mean(eta)) / self._sd(eta))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.normal(self.mean(eta), self._sd(eta))
