"""Exponential families, described by how the variance depends on the mean."""

from abc import abstractmethod
from copy import copy
from typing import ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import UnsuitableData, listing
from gamformula.families.base import (
    Derivatives,
    Edge,
    Family,
    Response,
    location_limits,
    require,
    zero_limits,
)
from gamformula.families.links import Link, read_link
from gamformula.linalg import Array

_ALMOST_MINUS_ONE = -1 + 2**-53
_LARGEST_LOG_MEAN = 230.0  # the cube of a larger mean would overflow
_ABANDONED = 1e6  # a fitted mean so many times too large or too small
_BEYOND_NOISE = 4.0  # standard errors


class ExponentialFamily(Family):
    """A family with one linear predictor and variance ``scale * variance(mean) / weight``.

    Parameters
    ----------
    link : str or Link, optional
        R's name for the link, or a `power`. The default is the canonical one.
    """

    links: tuple[str, ...]  # the canonical link first
    power: float  # the variance function is mean ** power, unless overridden
    record_entries: ClassVar = {"canonical_link": "canonical"}

    def __init__(self, link: str | Link | None = None) -> None:
        self._set_link(read_link(link, self.name, self.links, powers=True))

    def _set_link(self, link: Link) -> None:
        self.link, self.canonical = link, link.name == self.links[0]

    def with_link(self, link: Link) -> Self:
        """Return a copy with any link, even one that the family does not offer."""
        family = copy(self)
        family._set_link(link)
        return family

    def variance(self, mean: Array) -> Array:
        """Return the variance function."""
        return mean**self.power

    def allows(self, mean: Array) -> Array:
        return (self.variance(mean) >= 0) & ((mean >= 0) | isinstance(self, Gaussian))

    def log_variance_slope(self, mean: Array) -> Array:
        """Return the derivative of the log of the variance function in the mean."""
        return self.power / mean if self.power else np.zeros_like(mean)

    def log_variance_bend(self, mean: Array) -> Array | float:
        """Return minus the derivative of `log_variance_slope`, over its square."""
        return 1 / self.power if self.power else 0.0

    def skewness_sum(self, mean: Array, residuals: Array) -> float:
        if self.linear:
            return 0.0
        return float(np.where(residuals == 0, 0, self.log_variance_slope(mean) * residuals).sum())

    @abstractmethod
    def unit_deviance(self, y: Array, mean: Array) -> Array:
        """Return the deviance of rows with weight one."""

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return self.variance(self.mean(eta)) / weights

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return constant - loss / 2

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array | None:
        return None if offset.any() else self.deviance(response, offset + self.flat_start(mean))

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if levels:
            advice = ' For two outcomes, use family="binomial".' if len(levels) == 2 else ""
            raise UnsuitableData(f"the {self.name} family needs numbers, not {listing(levels, 3)}.{advice}")
        if y.ndim > 1:
            raise UnsuitableData(f"the {self.name} family needs one response column, not {y.shape[1]}")
        return Response(y, weights)

    def start(self, response: Response, mean: float) -> Array:
        return self.link.link(response.y)[:, None]

    def deviance(self, response: Response, eta: Array) -> Array:
        return self._deviance(response, self.mean(eta))

    def _deviance(self, response: Response, mean: Array) -> Array:
        deviance = response.weights * self.unit_deviance(response.y, mean)
        return deviance if not self.power or mean.min(initial=1) > 0 else np.where(mean > 0, deviance, np.nan)

    # With a = (dμ/dη) / V the score is w (y - μ) a. Everything else follows from b = d log a / dη.

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        mean, slope = self.mean(eta), self.link.slope(eta[:, 0])
        gain = response.weights * slope / self.variance(mean)
        score, information = gain * (response.y - mean), gain * slope
        if not (expected or self.canonical):
            information = information - score * (
                self.link.bend(eta[:, 0])[0] - slope * self.log_variance_slope(mean)
            )
        return Derivatives(self._deviance(response, mean), score[:, None], information[:, None, None])

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        mean, slope, (bend, bend_slope) = (
            self.mean(eta),
            self.link.slope(eta[:, 0]),
            self.link.bend(eta[:, 0]),
        )
        gain = response.weights * slope / self.variance(mean)
        if self.canonical:
            return (gain * slope * bend)[:, None, None, None]
        spread = slope * self.log_variance_slope(mean)
        b = bend - spread
        gradient = gain * slope * (bend + b)
        if not expected:
            b_slope = bend_slope - spread * bend + spread**2 * self.log_variance_bend(mean)
            gradient += gain * (slope * b - (response.y - mean) * (b_slope + b**2))
        return gradient[:, None, None, None]


class Gaussian(ExponentialFamily):
    """Normal errors of constant variance. Links: identity, log, inverse, sqrt."""

    name, links, power, scale = "gaussian", ("identity", "log", "inverse", "sqrt"), 0, None
    unimodal_links = ("identity",)
    record_entries: ClassVar = {"least_squares": "linear"}

    def _set_link(self, link: Link) -> None:
        super()._set_link(link)
        self.linear = self.canonical

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        if self.link.name not in ("identity", "inverse") and (mean := np.average(y, weights=weights)) <= 0:
            raise UnsuitableData(f"the {self.link.name} link needs a positive mean response, not {mean:g}")
        return response

    def start(self, response: Response, mean: float) -> Array:
        # The response may stray to where the link has no value, though the mean may not.
        near = response.y if self.linear else np.where(response.y / mean > 0, response.y, mean / 10)
        return self.link.link(near)[:, None]

    def mean_limits(self) -> list[Edge]:
        return location_limits(self.link)

    def abandoned(self, response: Response, eta: Array, mean: float) -> Array:
        return (self.link.name == "log") & (_ABANDONED * self.mean(eta) < mean)

    def abandonment(self, excess: float) -> str | None:
        if not excess > _BEYOND_NOISE:  # the true mean may well have died away
            return None
        return (
            "are all but zero, and their responses are not. If a covariate has a long tail, take its logarithm. "
            "Or let the model bend more, or use the identity link"
        )

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def saturated_constant(self, response: Response) -> float:
        return float(np.log(response.weights / (2 * np.pi)).sum() / 2)

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return float(constant - rows * np.log(scale) / 2 - (loss / (2 * scale) if scale else 0))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.ndtr((y - self.mean(eta)) * np.sqrt(weights / scale))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.normal(self.mean(eta), np.sqrt(scale / weights))


class Poisson(ExponentialFamily):
    """Counts. Links: log, identity, sqrt.

    Attributes
    ----------
    rates : bool
        Whether each response is a count divided by its weight, an exposure. If not, weights repeat rows.
    """

    name, links, power = "poisson", ("log", "identity", "sqrt"), 1
    unimodal_links = links
    discrete, rates = True, False
    record_entries: ClassVar = {"rates": "rates"}

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y >= 0, y, f"the {self.name} family needs counts of zero or more")
        return response

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Family:
        y, weights, family = response.y, response.weights, copy(self)
        is_plain = response.counts is not None and not np.count_nonzero(weights != 1)
        family.rates = (
            not is_plain and _are_counts(y * weights) and not (_are_counts(y) and _are_counts(weights))
        )
        return family

    def doubt(self, response: Response) -> str | None:
        if self.scale is None or response.counts:
            return None
        y = response.y
        counts = is_integral(y) | is_integral(y * response.weights)  # a rate, weighted by its exposure
        if counts.all():
            return None
        return (
            f'has values that are not counts, such as {y[counts.argmin()]:g}. Consider family="quasipoisson".'
        )

    def start(self, response: Response, mean: float) -> Array:
        y, least = response.y, min(mean, 1.0) if self.scale else mean / 10
        return self.link.link((y + np.clip(y, least, mean)) / 2)[:, None]

    def mean_limits(self) -> list[Edge]:
        return zero_limits(self.link)

    def boundary(self, response: Response) -> Array | None:
        return -(response.y == 0).astype(np.int8) if self.link.name == "log" else None

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        excess = y - mean
        return 2 * (y * np.log1p(np.maximum(excess / mean, _ALMOST_MINUS_ONE)) - excess)

    def saturated_constant(self, response: Response) -> float:
        y, weights = response.y, response.weights
        if response.counts:  # each distinct count need be worked out only once
            weights = np.bincount(response.counts[0], weights)
            y = np.arange(float(len(weights)))
        elif not _are_counts(y) and _are_counts(y * weights):
            y, weights = y * weights, 1.0
        return float(np.sum(weights * (special.xlogy(y, y) - y - special.gammaln(y + 1))))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        exposure = weights if self.rates else 1.0
        count = np.floor(np.maximum(y, 0) * exposure + 1e-9)
        return np.where(y < 0, 0, special.pdtr(count, exposure * self.mean(eta)))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        exposure = weights if self.rates else 1.0
        return rng.poisson(exposure * self.mean(eta)) / exposure


class Quasi(ExponentialFamily):
    """Turns a family with a known scale into one that estimates it, and so has no likelihood."""

    scale = None

    def saturated_constant(self, response: Response) -> float:
        return float(np.log(response.weights).sum() / 2)

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return np.nan


class QuasiPoisson(Quasi, Poisson):
    """Variance proportional to the mean. Links: log, identity, sqrt."""

    name = "quasipoisson"

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        mean, ratio = self.mean(eta), scale / weights
        excess, count = np.maximum(ratio - 1, 1e-9), np.floor(np.maximum(y, 0) / np.minimum(ratio, 1) + 1e-9)
        spread = special.betainc(mean / excess, count + 1, 1 / (1 + excess))
        return np.where(y < 0, 0, np.where(ratio > 1 + 1e-6, spread, special.pdtr(count, mean / ratio)))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Draw from the negative binomial, or a rescaled Poisson, with the right mean and variance."""
        mean, ratio = self.mean(eta), scale / weights
        excess = np.maximum(ratio - 1, 1e-9)
        return np.minimum(ratio, 1) * rng.poisson(rng.gamma(mean / excess, excess) / np.minimum(ratio, 1))


class _Positive(ExponentialFamily):
    scale = None

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y > 0, y, f"the {self.name} family needs positive values")
        return response

    def start(self, response: Response, mean: float) -> Array:
        # Links other than the log weight the smallest or largest responses enormously.
        return self.link.link(response.y if self.link.name == "log" else (response.y + mean) / 2)[:, None]


class Gamma(_Positive):
    """Positive values with a constant coefficient of variation. Links: inverse, log, identity, sqrt."""

    name, links, power = "Gamma", ("inverse", "log", "identity", "sqrt"), 2
    unimodal_links = ("inverse", "log")

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        excess = (y - mean) / mean
        return 2 * (excess - np.where(excess > -0.5, np.log1p(excess), np.log(y / mean)))

    def saturated(self, weights: Array, counts: Array, log_scale: float) -> tuple[float, float, float]:
        value, first, second = _gamma_peak(weights * np.exp(-log_scale))
        return float(counts @ value), float(-counts @ first), float(counts @ second)

    def saturated_constant(self, response: Response) -> float:
        return float(-np.log(response.y).sum())

    def likelihood_constant(self, response: Response) -> float:
        return float(-response.weights @ np.log(response.y))

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return float(constant + weight * _gamma_peak(np.array([1 / scale]))[0][0] - loss / (2 * scale))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.gammainc(weights / scale, np.maximum(y, 0) * weights / (scale * self.mean(eta)))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.gamma(weights / scale, self.mean(eta) * scale / weights)


def _gamma_peak(shape: Array) -> tuple[Array, Array, Array]:
    """Return a log a − a − log Γ(a) for each shape a, with two derivatives in log a."""
    log_shape = np.log(shape)
    first = shape * (log_shape - special.digamma(shape))
    exact = (
        shape * log_shape - shape - special.gammaln(shape),
        first,
        first + shape - shape**2 * special.zeta(2, shape),
    )
    # Those cancel for large shapes, where Stirling's series is exact to rounding.
    small = 1 / (12 * shape)
    series = ((log_shape - np.log(2 * np.pi)) / 2 - small, 0.5 + small, -small)
    value, first, second = (np.where(shape > 3000, b, a) for a, b in zip(exact, series, strict=True))
    return value, first, second


class InverseGaussian(_Positive):
    """Positive values whose variance grows as the cube of the mean. Links: 1/mu^2, inverse, identity, log."""

    name, links, power = "inverse.gaussian", ("1/mu^2", "inverse", "identity", "log"), 3
    unimodal_links = ("1/mu^2", "inverse")

    outputs_are_linked = True

    def _capped(self, eta: Array) -> Array:
        """Keep the mean finite. The deviance levels off at 1 / y, so a fit may well send a row further."""
        return np.minimum(eta, _LARGEST_LOG_MEAN) if self.link.name == "log" else eta

    def mean(self, eta: Array) -> Array:
        return super().mean(self._capped(eta))

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        return super().derivatives(response, self._capped(eta), expected)

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        return super().information_gradient(response, self._capped(eta), expected)

    def abandoned(self, response: Response, eta: Array, mean: float) -> Array:
        return self.mean(eta) > _ABANDONED * response.y

    def abandonment(self, excess: float) -> str | None:
        return (
            "are over a million times their responses. The usual cause is a covariate with a long tail. Take its "
            'logarithm, or use bs="cr" or family="Gamma"'
        )

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return ((y - mean) / mean) ** 2 / y

    def saturated_constant(self, response: Response) -> float:
        return float(np.sum(np.log(response.weights / (2 * np.pi)) - 3 * np.log(response.y)) / 2)

    def likelihood_constant(self, response: Response) -> float:
        return float(-1.5 * response.weights @ np.log(response.y))

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        # R takes the deviance to be what the scale leads it to expect.
        return float(constant - weight * (1 + np.log(2 * np.pi * scale)) / 2)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        mean, shape, y = self.mean(eta), weights / scale, np.maximum(y, 1e-300)
        root = np.sqrt(shape / y)
        return special.ndtr(root * (y / mean - 1)) + np.exp(
            2 * shape / mean + special.log_ndtr(-root * (y / mean + 1))
        )

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.wald(self.mean(eta), weights / scale)


def _are_counts(values: Array) -> bool:
    """Tell whether all are whole numbers. A tiny positive value does not pass for zero."""
    return bool((is_integral(values) & ((values == 0) | (values > 0.5))).all())


def is_integral(values: Array) -> Array:
    """Mark the values that are whole numbers, up to the rounding of a stored file."""
    return np.abs(values - np.round(values)) <= 1e-3
