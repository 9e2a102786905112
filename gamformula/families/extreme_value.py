"""The generalised extreme value distribution, for maxima."""

from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from gamformula.families.base import Response
from gamformula.families.jet import value_of
from gamformula.families.links import LINKS, Link
from gamformula.families.several import FAINT, RUNNING, LocationScale, composed, inverse_link
from gamformula.linalg import Array

_LOWEST, _HIGHEST = -1.0, 0.5  # between these shapes the estimates are consistent and the variance finite
_SERIES_WITHIN = 0.05
_LOG_RATIO = (-1.0) ** np.arange(16) / np.arange(1, 17)  # the series of log(1 + u) / u
_LOG_GAMMA = np.append(np.euler_gamma, special.zeta(np.arange(2, 18)) / np.arange(2, 18))  # log Γ(1 − x) / x


class ShapeLink(Link):
    """A logit, stretched so that the shape lies between −1 and 0.5."""

    name = "logit"

    def link(self, mean: Array) -> Array:
        return special.logit((mean - _LOWEST) / (_HIGHEST - _LOWEST))

    def mean(self, eta: Array) -> Array:
        return _LOWEST + (_HIGHEST - _LOWEST) * special.expit(eta)

    def slope(self, eta: Array) -> Array:
        return (_HIGHEST - _LOWEST) * LINKS["logit"].slope(eta)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return LINKS["logit"].bend(eta)


_SHAPE = ShapeLink()


class ExtremeValue(LocationScale):
    """Maxima, with predictors for the location, the log of the scale, and the shape.

    The shape is ``1.5 * expit(eta) - 1``. It is positive for a heavy tail and negative for a bounded one.

    Parameters
    ----------
    link : {"identity", "log"}, optional
        The link of the location.
    """

    name, predictors = "gevlss", 3
    links, later_links = ("identity", "log"), ("log", "logit")

    @property
    def outputs(self) -> dict[str, Link]:
        return {"location": self.link, "scale": LINKS["log"], "shape": _SHAPE}

    @property
    def predictor_names(self) -> list[str]:
        return ["location" if self.link.name == "identity" else "log_location", "log_scale", "logit_shape"]

    def flat_start(self, mean: float) -> Array:
        return np.append(super().flat_start(mean)[:2], _SHAPE.link(np.float64(0)))  # its support is unbounded

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        shape = inverse_link(_SHAPE, eta[2])
        gumbel, inside = _to_gumbel((response.y - inverse_link(self.link, eta[0])) * np.exp(-eta[1]), shape)
        return np.where(inside, 0, -np.inf) - eta[1] - (1 + shape) * gumbel - np.exp(-gumbel)

    def restraint(self, *eta: Any) -> Any:
        # At a shape of −1 the optimum has rows on the very end of the support, where there are no
        # derivatives. The barrier stops near −0.93, and is under FAINT for shapes above −0.4.
        barrier = np.exp(-6 * (eta[2] + 4))
        return super().restraint(*eta) - FAINT * eta[2] ** 2 - barrier

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        return super().runaways(eta, moves) | {
            "the shape runs to its upper limit of 0.5": (eta[:, 2] > 8) & (moves[:, 2] > RUNNING),
            "the shape runs to its lower limit of -1": eta[:, 2] < -2.7,
        }

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        power = 1 + _SHAPE.mean(eta[:, 2])
        return special.xlogy(power, power) - power - eta[:, 1]

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return np.zeros(len(eta))  # there is none: a constant location may leave rows outside the support

    def expected_information(self, response: Response, eta: Array) -> Array:
        # It is infinite from a shape of −0.5 down, and the formulas cancel near 0. A nearby shape serves.
        shape = np.maximum(_SHAPE.mean(eta[:, 2]), -0.45)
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
            [self.link.slope(eta[:, 0]) * np.exp(-eta[:, 1]), np.ones(len(eta)), _SHAPE.slope(eta[:, 2])]
        )
        information = standard * slopes * slopes[:, None]
        information[2, 2] += 2 * FAINT  # the restraint's, which is all there is once the shape is at a limit
        return information.T

    def mean(self, eta: Array) -> Array:
        location, scale, shape = self.responses(eta).T
        ratio = _log_gamma_ratio(shape)
        return location + scale * ratio * special.exprel(shape * ratio)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        _, scale, shape = self.responses(eta).T
        near = np.abs(shape) < _SERIES_WITHIN
        far, series = np.where(near, 0.25, shape), _LOG_GAMMA[1:] * (2.0 ** np.arange(2, 18) - 2)
        excess = (special.gammaln(1 - 2 * far) - 2 * special.gammaln(1 - far)) / far**2
        excess = np.where(near, polynomial.polyval(shape, series), excess)
        return (scale * special.gamma(1 - shape)) ** 2 * excess * special.exprel(excess * shape**2)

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
