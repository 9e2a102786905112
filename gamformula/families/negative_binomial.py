"""Overdispersed counts."""

from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.families.base import Derivatives, InParameter, Response, require
from gamformula.families.exponential import is_integral
from gamformula.families.extended import NonNegativeFamily, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.stirling import LOG_TWO_PI, log_ratio, stirling_derivatives, stirling_remainder
from gamformula.linalg import Array

_LEAST_EXCESS = 1e-4  # theta stops where even the largest count has only this share of extra variance
_SLIGHT_EXCESS = 0.1


class NegativeBinomial(NonNegativeFamily):
    """Counts with variance ``mean + mean**2 / theta``: mgcv's `nb`.

    Parameters
    ----------
    theta : float, optional
        Fixed if positive; if negative, its size is where the search starts. By default it is estimated.
    link : {"log", "identity", "sqrt"}
    """

    name, links, discrete = "nb", ("log", "identity", "sqrt"), True
    unimodal_links = ("log",)
    typical = 1.0  # the count in the row of an average event
    record_entries: ClassVar = {"typical_count": "typical"}

    @property
    def theta(self) -> float:
        return float(self.given[0] if self.fixed else np.exp(self.parameters[0]))

    @property
    def title(self) -> str:
        return f"Negative Binomial({rounded(self.theta)})"

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y >= 0, y, "the nb family needs counts of zero or more")
        return response

    def doubt(self, response: Response) -> str | None:
        if (counts := is_integral(response.y)).all():
            return None
        value = response.y[counts.argmin()]
        return f'has values that are not counts, such as {value:g}. Consider an offset, or family="tw".'

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        if self.fixed:
            return self
        y, start = response.y, 2.0 if self.given is None else self.given
        largest = max(y.max(), 1) / _LEAST_EXCESS
        return self._searching(np.log(start), -15, np.log(largest), typical=float(y @ y / y.sum()))

    def notes(self) -> list[str]:
        if self.fixed or self.typical / self.theta > _SLIGHT_EXCESS:
            return []
        return [
            f"the counts show little or no overdispersion: theta is {self.theta:.4g}, which makes the negative "
            'binomial almost a Poisson distribution. family="poisson" would do as well.'
        ]

    def log_density(self, response: Response, *eta: Any) -> Any:
        y, theta, log_mean = response.y, self.theta, self._log_mean_of(eta[0])
        mean = np.exp(value_of(log_mean)) + 1e-300
        value = _peak(response, theta) - half_deviance(y, mean, theta)
        if not isinstance(log_mean, Jet):
            return value
        share, rest = theta / (mean + theta), mean / (mean + theta)
        second = -(y + theta) * share * rest
        return log_mean.apply([value, share * (y - mean), second, second * (share - rest)])

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        if not self._has_closed_forms:
            return super().derivatives(response, eta, expected)
        y, weights, theta, mean = response.y, response.weights, self.theta, np.exp(eta[:, 0]) + 1e-300
        spread = mean + theta
        gain = weights * (theta / spread)
        information = gain * mean if expected else gain * (mean / spread) * (y + theta)
        loss = 2 * weights * (half_deviance(y, mean, theta) - _peak(response, theta))
        return Derivatives(loss, (gain * (y - mean))[:, None], information[:, None, None])

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        if not self._has_closed_forms:
            return super().information_gradient(response, eta, expected)
        mean, theta = self.mean(eta), self.theta
        share, rest = theta / (mean + theta), mean / (mean + theta)
        information = response.weights * (response.y + theta) * share * rest
        return (information * (share - rest))[:, None, None, None]

    def in_parameters(self, response: Response, eta: Array) -> list[InParameter] | None:
        """Differentiate in log θ.

        With e = (y − μ) / (μ + θ), minus half the deviance has the derivatives log(1 + e) − e and e² / (y + θ) in θ.
        """
        if not self._has_closed_forms:
            return None
        y, weights, theta, mean = response.y, response.weights, self.theta, self.mean(eta)
        total, spread, error = y + theta, mean + theta, y - mean
        excess = error / spread
        peak_first, peak_second = _peak_slopes(response, theta)
        first = theta * (peak_first + log_ratio(total, spread, error) - excess)
        second = first + theta**2 * (peak_second + excess * excess / total)
        product, tilt = weights * (theta / spread) * (mean / spread), (mean - theta) / spread
        information = product * (theta + total * tilt)
        bend = product * (theta * (1 + 2 * tilt) + total * (3 * tilt * tilt - 1) / 2)
        hessian = [-2 * weights @ second]
        return [InParameter.of(-2 * weights * first, product * error, information, hessian, bend)]

    @property
    def _has_closed_forms(self) -> bool:
        """Whether the link is the log, and the density is not a subclass's own."""
        return self.link.name == "log" and type(self) is NegativeBinomial

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array | None:
        if offset.any() or type(self) is not NegativeBinomial:
            return None
        return self.deviance(response, offset + self.flat_start(mean))

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        return _peak(response, self.theta)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        mean = self.mean(eta)
        return mean * (1 + mean / self.theta)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        share = self.theta / (self.theta + self.mean(eta))
        return np.where(y < 0, 0, special.betainc(self.theta, np.floor(np.maximum(y, 0)) + 1, share))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.poisson(rng.gamma(self.theta, self.mean(eta) / self.theta)).astype(float)


def half_deviance(y: Array, mean: Array, theta: float) -> Array:
    """Return half the unit deviance."""
    total, spread, error = y + theta, mean + theta, y - mean
    own = log_ratio(np.maximum(y, 1e-300) * spread, mean * total, theta * error)
    return y * own + theta * log_ratio(spread, total, -error)


def _peak(response: Response, theta: float) -> Array:
    """Return the log probability of each count when that is the mean."""
    if response.counts:
        indices, largest = response.counts
        return _peak_table(largest, theta)[0].take(indices)
    y = response.y
    count = np.where(y > 0, y, 1)
    remainder = stirling_remainder(count + theta) - stirling_remainder(theta) - stirling_remainder(count)
    return np.where(y > 0, remainder - (LOG_TWO_PI + np.log(count) + np.log1p(count / theta)) / 2, 0)


def _peak_slopes(response: Response, theta: float) -> Array:
    """Return the first two derivatives of `_peak` in θ, as rows."""
    if response.counts:
        indices, largest = response.counts
        return _peak_table(largest, theta)[1:].take(indices, axis=1)
    y = response.y
    first, second = stirling_derivatives(np.append(y, 0) + theta, 2)
    of_root = y / (y + theta) / (2 * theta)  # from −½ log(1 + y / θ)
    bend_of_root = -of_root * (1 / theta + 1 / (y + theta))
    return np.array([first[:-1] - first[-1] + of_root, second[:-1] - second[-1] + bend_of_root])


@lru_cache(maxsize=8)
def _peak_table(largest: int, theta: float) -> Array:
    """Return `_peak` and `_peak_slopes` as rows, for each count up to the largest.

    With t = k + θ, from a count of k to the next the peak changes by k·log(1 + 1 / k) − (t + 1)·log(1 + 1 / t).
    """
    counts = np.arange(float(largest))
    shifted = counts + theta
    inverse = 1 / shifted
    logarithm = np.log1p(inverse)
    changes = np.zeros((3, largest + 1))
    changes[0, 1:] = counts * np.log1p(1 / np.maximum(counts, 1)) - (shifted + 1) * logarithm
    changes[1, 1:] = inverse - logarithm
    changes[2, 1:] = inverse * inverse / (-1 - shifted)
    return changes.cumsum(axis=1)
