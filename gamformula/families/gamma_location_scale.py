"""Gamma responses whose scale has a linear predictor of its own."""

from copy import copy
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.families.base import Family, Response, require
from gamformula.families.jet import value_of
from gamformula.families.links import Link
from gamformula.families.several import (
    SCALE_FLOOR,
    WithScale,
    composed,
    diagonal,
    scale_estimates,
)
from gamformula.families.stirling import hurwitz
from gamformula.linalg import Array

_STIRLING_FROM = 50.0  # the shape
_STIRLING = {1: -1 / 12, 3: 1 / 360, 5: -1 / 1260, 7: 1 / 1680}  # by power of the scale


class GammaLocationScale(WithScale):
    """Positive responses of variance ``scale * mean**2``, with predictors for the logs of mean and scale.

    Parameters
    ----------
    link : str or list of str, optional
        In R's list the first link is "identity", and the second "log" or, to ignore `b`, "identity".
    b : float, optional
        The least log scale: the scale is then ``exp(b) + exp(eta)``.
    """

    name, predictors = "gammals", 2
    unimodal_links = ("log",)
    links, later_links = ("log",), ("log",)
    listed_links, logs_are_implied = (("log", "identity"),), True
    log_scale_start = 0.0
    record_entries: ClassVar = {"start_log_dispersion": "log_scale_start"}

    def __init__(self, link: Any = None, b: float | None = None) -> None:
        super().__init__(link)
        self._set_log_floor(link, b)

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": self.link, "scale": self._scale_link}

    @property
    def predictor_names(self) -> list[str]:
        return ["log_mean", "log_scale"]

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y > 0, y, "the gammals family needs positive values")
        return response

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Family:
        family, spread = copy(self), scale_estimates(np.log(response.y))[0]
        family.log_scale_start = float(np.log(spread * min(spread, 1)))  # roughly inverts the trigamma
        return family

    def flat_start(self, mean: float) -> Array:
        return np.array([np.log(mean), self.log_scale_start])

    def start(self, response: Response, mean: float) -> Array:
        # With no residuals, the first step smooths the logs, and takes about one off the log scale.
        logs = np.log(np.maximum(response.y, 1e-3 * mean))
        return np.column_stack([logs, np.full(len(logs), self.log_scale_start + 1)])

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        logs, log_scale = np.log(response.y), self._log_scale(eta[1])
        normaliser = composed(log_scale, _normaliser(value_of(log_scale)))
        return normaliser - _divergence(logs - eta[0]) * np.exp(-log_scale) - logs

    def _shape(self, eta: Array) -> Array:
        return np.exp(-self._log_scale(eta[:, 1]))

    def restraint(self, *eta: Any) -> Any:
        return -0.5 * SCALE_FLOOR**2 * np.exp(-eta[1])

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        return self._vanishing(eta, moves, 2 * np.log(SCALE_FLOOR) + 10)

    def expected_information(self, response: Response, eta: Array) -> Array:
        _, first, second, _ = _normaliser(self._log_scale(eta[:, 1]))
        return diagonal(self._shape(eta), -(first + second) * self._log_scale_slope(eta[:, 1]) ** 2)

    def deviance(self, response: Response, eta: Array) -> Array:
        return 2 * response.weights * _divergence(np.log(response.y) - eta[:, 0]) * self._shape(eta)

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return self.deviance(response, np.column_stack([np.full(len(eta), np.log(mean)), eta[:, 1]]))

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return np.exp(2 * eta[:, 0]) / self._shape(eta)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.gammainc(self._shape(eta), np.maximum(y, 0) * self._shape(eta) * np.exp(-eta[:, 0]))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.gamma(self._shape(eta), np.exp(eta[:, 0]) / self._shape(eta))


def _divergence(log_ratio: Any) -> Any:
    """Return half the unit deviance, from the log of the response over its mean."""
    return np.expm1(log_ratio) - log_ratio


def _normaliser(log_scale: Array) -> list[Array]:
    """Return k log k − k − log Γ(k) for the shape k, and its first three derivatives in the log scale.

    For a large shape the terms cancel, so Stirling's series takes over.
    """
    k = np.exp(-log_scale)
    first = k * (special.digamma(k) + log_scale)
    second, third = k - k * k * hurwitz(2, k), k - 2 * k**3 * hurwitz(3, k)
    results = [
        -k * (log_scale + 1) - special.gammaln(k),
        first,
        second - first,
        first - 3 * second + third,
    ]
    large = k > _STIRLING_FROM
    leading = [-(log_scale[large] + np.log(2 * np.pi)) / 2, -0.5, 0.0, 0.0]
    terms = {power: factor / k[large] ** power for power, factor in _STIRLING.items()}
    for order, result in enumerate(results):
        result[large] = leading[order] + sum(power**order * term for power, term in terms.items())
    return results
