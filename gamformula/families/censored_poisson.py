"""Counts of which some are known only to lie in an interval."""

from typing import Any

import numpy as np
from scipy import special

from gamformula.families.base import Response, require
from gamformula.families.censoring import Censored
from gamformula.families.exponential import is_integral
from gamformula.families.extended import NonNegativeFamily
from gamformula.families.jet import value_of
from gamformula.families.several import composed
from gamformula.families.stirling import LOG_TWO_PI, poisson_divergence, stirling_remainder
from gamformula.linalg import Array

_UNDERFLOW = 1e-280


class CensoredPoisson(Censored, NonNegativeFamily):
    """Poisson counts seen through censoring: mgcv's `cpois`.

    The response is as for `CensoredNormal`. A limit is best put between two counts, such as 4.5. A whole one is
    outside its interval if it is the lower limit, and inside if it is the upper. Weights repeat rows.

    Parameters
    ----------
    link : {"log", "identity", "sqrt"}
    """

    name, links, count, discrete = "cpois", ("log", "identity", "sqrt"), 0, True
    unimodal_links = ("log",)

    def __init__(self, link: str | None = None) -> None:
        super().__init__(None, link)

    @property
    def theta(self) -> Array:
        return np.zeros(0)

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        low, high = response.columns.T
        require(high >= 0, response.y, "the cpois family needs counts of zero or more")
        whole = (low < high) | is_integral(response.y)
        require(whole, low, "the cpois family needs whole counts in the rows that are not censored")
        first, last = _counts(response)
        require(
            first <= last,
            low,
            "the cpois family needs a whole count above the first column and up to the second",
        )
        return Response(np.maximum(response.y, 0), weights, extra=response.columns)

    def doubt(self, response: Response) -> str | None:
        low, high = response.columns.T
        whole = (low < high) & (low >= 0) & (low == np.round(low))
        if not whole.any():
            return None
        limit = low[whole.argmax()]
        return (
            f"has whole numbers as lower limits, such as {limit:g}, which stands for {limit + 1:g} or more. "
            f"For {limit:g} or more write {limit - 0.5:g}; to confirm it, write {limit + 0.5:g}."
        )

    def boundary(self, response: Response) -> Array | None:
        first, last = _counts(response)
        return np.isinf(last).astype(np.int8) - ((first == 0) & (self.link.name == "log"))

    @property
    def boundary_descriptions(self) -> tuple[str, str]:
        return "only zeros and left-censored counts", "only right-censored counts"

    def log_density(self, response: Response, *eta: Any) -> Any:
        log_mean = self._log_mean_of(eta[0])
        return composed(log_mean, list(_expand(*_counts(response), np.exp(value_of(log_mean)) + 1e-300)))

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        first, last = _counts(response)
        peak, bounded = np.zeros(len(first)), (first > 0) & np.isfinite(last)
        first, last = first[bounded], last[bounded]
        # The best mean is the geometric mean of the counts in the interval.
        best = np.exp((special.gammaln(last + 1) - special.gammaln(first)) / (last + 1 - first))
        peak[bounded] = _expand(first, last, best)[0]
        return peak

    def expected_information(self, response: Response, eta: Array) -> Array:
        """Return the curvature in the log mean, carried to the predictor. The censoring's own law is unknown."""
        mean = self.mean(eta)
        curvature = np.maximum(-_expand(*_counts(response), mean)[2], 0)
        return (curvature * (self.link.slope(eta[:, 0]) / mean) ** 2)[:, None, None]

    def response_residuals(self, response: Response, eta: Array) -> Array:
        """Return the expected error, given what is known of each row."""
        return _expand(*_counts(response), self.mean(eta))[1]

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return self.mean(eta)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return _at_most(np.floor(y), self.mean(eta))

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        first, last = _counts(response)
        return _at_most(first - 1, self.mean(eta)), _at_most(last, self.mean(eta))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate the response before any censoring."""
        return rng.poisson(self.mean(eta)).astype(float)


def _counts(response: Response) -> tuple[Array, Array]:
    """Return the least and the greatest count that each row can be."""
    low, high = response.columns.T
    exact = low == high
    first = np.where(exact, np.round(low), np.maximum(np.floor(low) + 1, 0))
    return first, np.where(exact, first, np.floor(high))


def _at_most(count: Array, mean: Array) -> Array:
    return np.where(count < 0, 0, np.where(count == np.inf, 1, special.gammaincc(count + 1, mean)))


def _above(count: Array, mean: Array) -> Array:
    return np.where(count < 0, 1, np.where(count == np.inf, 0, special.gammainc(count + 1, mean)))


def _log_chance(count: Array, mean: Array) -> Array:
    """Return the log probability of a finite count."""
    own = np.maximum(count, 1)
    positive = -poisson_divergence(own, mean) - stirling_remainder(own) - (LOG_TWO_PI + np.log(own)) / 2
    return np.where(count > 0, positive, -mean)


def _expand(first: Array, last: Array, mean: Array) -> Array:
    """Return the log probability of the counts from `first` to `last`, and three derivatives in the log mean.

    So far out in a tail that the probability underflows, the nearest count stands for the interval.
    """
    nearest = np.clip(np.round(mean), first, last)
    parts = np.array([_log_chance(nearest, mean), nearest - mean, -mean, -mean])
    rows = np.flatnonzero(first < last)
    a, b, own = first[rows], last[rows], mean[rows]
    chance = np.where(own < a, _above(a - 1, own) - _above(b, own), _at_most(b, own) - _at_most(a - 1, own))
    usable = chance > _UNDERFLOW
    parts[:, rows[usable]] = _interval(a[usable], b[usable] + 1, own[usable], np.log(chance[usable]))
    return parts


def _interval(start: Array, stop: Array, mean: Array, log_chance: Array) -> list[Array]:
    """Expand log P, for the probability P of the counts from `start` up to but without `stop`.

    With f for the probability of one count, dP/d log μ = start·f(start) − stop·f(stop), and d log f(k) = k − μ.
    """
    stop = np.where(np.isinf(stop), 0, stop)
    entering, leaving = (end * np.exp(_log_chance(end, mean) - log_chance) for end in (start, stop))
    first = entering - leaving
    at_start, at_stop = start - mean - first, stop - mean - first
    second = entering * at_start - leaving * at_stop
    third = entering * at_start**2 - leaving * at_stop**2 - first * (mean + second)
    return [log_chance, first, second, third]
