"""The generalised extreme value distribution, for maxima."""

from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from gamformula.families.base import Response
from gamformula.families.jet import value_of
from gamformula.families.links import LINKS, BoundedLogit, Link
from gamformula.families.several import FAINT, RUNNING, LocationScale, composed, inverse_link
from gamformula.linalg import Array

_NEAR_LOWEST = -0.9055
_SERIES_WITHIN = 0.05
_LOG_RATIO = (-1.0) ** np.arange(16) / np.arange(1, 17)  # the series of log(1 + u) / u
_LOG_GAMMA = np.append(np.euler_gamma, special.zeta(np.arange(2, 18)) / np.arange(2, 18))  # log Γ(1 − x) / x


_SHAPE = BoundedLogit(-1.0, 0.5)  # between these shapes the estimates are consistent and the variance finite


class ExtremeValue(LocationScale):
    """Maxima, with predictors for the location, the log of the scale, and the shape.

    The shape is ``1.5 * expit(eta) - 1``. It is positive for a heavy tail and negative for a bounded one.

    Parameters
    ----------
    link : {"identity", "log"} or list of str, optional
        The link of the location, or R's list of all three. If its last is "identity", the shape is `eta` itself.
    """

    name, predictors = "gevlss", 3
    links = ("identity", "log")
    listed_links = (("identity",), ("logit", "identity"))
    free_shape = False
    record_entries: ClassVar = {"free_shape": "free_shape"}

    def __init__(self, link: Any = None) -> None:
        super().__init__(link)
        if self._read_links(link)[2] == "identity":
            self.free_shape = True

    @property
    def _shape_link(self) -> Link:
        return LINKS["identity"] if self.free_shape else _SHAPE

    @property
    def link_names(self) -> str:
        return f"{self.link.name} log {self._shape_link.name}"

    @property
    def outputs(self) -> dict[str, Link]:
        return {"location": self.link, "scale": LINKS["log"], "shape": self._shape_link}

    @property
    def predictor_names(self) -> list[str]:
        location = "location" if self.link.name == "identity" else "log_location"
        return [location, "log_scale", "shape" if self.free_shape else "logit_shape"]

    def flat_start(self, mean: float) -> Array:
        return np.append(
            super().flat_start(mean)[:2], self._shape_link.link(np.float64(0))
        )  # its support is unbounded

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        shape = inverse_link(self._shape_link, eta[2])
        gumbel, inside = _to_gumbel((response.y - inverse_link(self.link, eta[0])) * np.exp(-eta[1]), shape)
        return np.where(inside, 0, -np.inf) - eta[1] - (1 + shape) * gumbel - np.exp(-gumbel)

    def restraint(self, *eta: Any) -> Any:
        # At a shape of −1 the optimum has rows on the very end of the support, where there are no
        # derivatives. The barrier stops near −0.93, and is under FAINT for shapes above −0.4.
        barrier = np.exp(-80 * (eta[2] + 1) if self.free_shape else -6 * (eta[2] + 4))
        return super().restraint(*eta) - FAINT * eta[2] ** 2 - barrier

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        return super().runaways(eta, moves) | {
            "the shape runs to its upper limit of 0.5": (eta[:, 2] > 8) & (moves[:, 2] > RUNNING),
            "the shape runs to its lower limit of -1": eta[:, 2] < self._shape_link.link(_NEAR_LOWEST),
        }

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        power = 1 + self._shape_link.mean(eta[:, 2])
        return special.xlogy(power, power) - power - eta[:, 1]

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return np.zeros(len(eta))  # there is none: a constant location may leave rows outside the support

    def expected_information(self, response: Response, eta: Array) -> Array:
        # It is infinite from a shape of −0.5 down, and the formulas cancel near 0. A nearby shape serves.
        shape = np.maximum(self._shape_link.mean(eta[:, 2]), -0.45)
        shape = np.copysign(np.maximum(np.abs(shape), 3e-3), shape)
        gamma, p = special.gamma(2 + shape), (1 + shape) ** 2 * special.gamma(1 + 2 * shape)
        q, c = gamma * (special.digamma(1 + shape) + 1 + 1 / shape), 1 - np.euler_gamma + 1 / shape
        location_scale, location_shape = (gamma - p) / shape, (p / shape - q) / shape
        scale_shape = (q - c + (gamma - p) / shape) / shape**2
        shape_shape = (np.pi**2 / 6 + c * c - 2 * q / shape + p / shape**2) / shape**2
        standard = np.array(
            [
                [p, location_scale, location_shape],
                [location_scale, (1 - 2 * gamma + p) / shape**2, scale_shape],
                [location_shape, scale_shape, shape_shape],
            ]
        )
        slopes = np.array(
            [
                self.link.slope(eta[:, 0]) * np.exp(-eta[:, 1]),
                np.ones(len(eta)),
                self._shape_link.slope(eta[:, 2]),
            ]
        )
        information = standard * slopes * slopes[:, None]
        information[2, 2] += 2 * FAINT  # the restraint's, which is all there is once the shape is at a limit
        return information.T

    def mean(self, eta: Array) -> Array:
        location, scale, shape = self.responses(eta).T
        ratio = _log_gamma_ratio(shape)
        return np.where(shape < 1, location + scale * ratio * special.exprel(shape * ratio), np.inf)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        _, scale, shape = self.responses(eta).T
        near = np.abs(shape) < _SERIES_WITHIN
        far, series = np.where(near, 0.25, shape), _LOG_GAMMA[1:] * (2.0 ** np.arange(2, 18) - 2)
        excess = (special.gammaln(1 - 2 * far) - 2 * special.gammaln(1 - far)) / far**2
        excess = np.where(near, polynomial.polyval(shape, series), excess)
        variance = (scale * special.gamma(1 - shape)) ** 2 * excess * special.exprel(excess * shape**2)
        return np.where(shape > 0.5, np.inf, variance)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        location, spread, shape = self.responses(eta).T
        z = np.clip((y - location) / spread, -1e100, 1e100)
        gumbel, inside = _to_gumbel(z, shape)
        return np.where(inside, np.exp(-np.exp(np.minimum(-gumbel, 700))), z > 0)

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        location, spread, shape = self.responses(eta).T
        gumbel = rng.gumbel(size=len(eta))
        return location + spread * gumbel * special.exprel(shape * gumbel)


def _to_gumbel(z: Any, shape: Any) -> tuple[Any, Array]:
    """Return log(1 + shape z) / shape, which is smooth through a shape of zero, and where it is defined."""
    product = shape * z
    inside = ~(value_of(product) <= -1)
    u = np.where(inside, value_of(product), 0)
    near = np.abs(u) < _SERIES_WITHIN
    far = np.where(near, 1, u)
    ratios, inverse = [np.log1p(far) / far], 1 / (1 + far)
    for order, log_derivative in enumerate((inverse, -inverse * inverse, 2 * inverse * inverse * inverse), 1):
        ratios.append((log_derivative - order * ratios[-1]) / far)
    for order, ratio in enumerate(ratios):
        ratio[near] = polynomial.polyval(u[near], polynomial.polyder(_LOG_RATIO, order))
    return z * inside * composed(product, ratios), inside


def _log_gamma_ratio(shape: Array) -> Array:
    """Return log Γ(1 − shape) / shape."""
    near = np.abs(shape) < _SERIES_WITHIN
    far = np.where(near, 0.25, shape)
    return np.where(near, polynomial.polyval(shape, _LOG_GAMMA), special.gammaln(1 - far) / far)
