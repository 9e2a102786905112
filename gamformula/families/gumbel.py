"""The Gumbel distribution, for maxima of light-tailed variables."""

from typing import Any

import numpy as np

from gamformula.families.base import Response
from gamformula.families.links import Link
from gamformula.families.several import LocationScale, inverse_link
from gamformula.linalg import Array

# The information of the standard distribution about its location and the log of its scale.
_CROSS = np.euler_gamma - 1
_INFORMATION = np.array([[1, _CROSS], [_CROSS, _CROSS**2 + np.pi**2 / 6]])


class Gumbel(LocationScale):
    """Maxima, with predictors for the location and the log of the scale: mgcv's `gumbls`.

    Parameters
    ----------
    link : {"identity", "log"} or list of str, optional
        The link of the location, or R's list of both links.
    b : float, optional
        The least log scale: the scale is then ``exp(b) + exp(eta)``.
    """

    name, predictors = "gumbls", 2
    unimodal_links = ("identity",)
    links, later_links = ("identity", "log"), ("log",)
    listed_links = (("log", "identity"),)

    def __init__(self, link: Any = None, b: float | None = None) -> None:
        super().__init__(link)
        self._set_log_floor(link, b)

    @property
    def outputs(self) -> dict[str, Link]:
        return {"location": self.link, "scale": self._scale_link}

    @property
    def predictor_names(self) -> list[str]:
        return ["location" if self.link.name == "identity" else "log_location", "log_scale"]

    def _standardised(self, y: Array, eta: Any) -> Any:
        return (y - inverse_link(self.link, eta[0])) * np.exp(-self._log_scale(eta[1]))

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        z = self._standardised(response.y, eta)
        return -self._log_scale(eta[1]) - z - np.exp(-z)

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        return -self._log_scale(eta[:, 1]) - 1

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return np.zeros(len(eta))  # there is none: rows far below a constant location would swamp it

    def expected_information(self, response: Response, eta: Array) -> Array:
        by_location = self.link.slope(eta[:, 0]) * np.exp(-self._log_scale(eta[:, 1]))
        slopes = np.column_stack([by_location, self._log_scale_slope(eta[:, 1])])
        return _INFORMATION * slopes[:, :, None] * slopes[:, None]

    def mean(self, eta: Array) -> Array:
        return self.responses(eta) @ [1, np.euler_gamma]

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return (np.pi * self.responses(eta)[:, 1]) ** 2 / 6

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return np.exp(-np.exp(np.minimum(-self._standardised(y, eta.T), 700)))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.gumbel(*self.responses(eta).T)
