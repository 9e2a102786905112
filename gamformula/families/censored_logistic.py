"""Logistic responses of which some are known only to lie in an interval."""

import numpy as np
from scipy import special

from gamformula.families.censoring import CensoredLocation
from gamformula.linalg import Array

_ALMOST_ONE = 1 - 2**-53


class CensoredLogistic(CensoredLocation):
    """Logistic errors with scale ``theta / sqrt(weight)``, seen through censoring: mgcv's `clog`.

    The response is as for `CensoredNormal`. For the log of a survival time, this is the log-logistic model.

    Parameters
    ----------
    theta : float, optional
        The scale: fixed if positive; if negative, its size is where the search starts. By default it is estimated.
    link : {"identity", "log", "sqrt"}
    """

    name, spread_name, unit_variance = "clog", "scale", np.pi**2 / 3

    def _point(self, z: Array) -> list[Array]:
        size, first = np.abs(z), np.tanh(z / 2)
        tail = np.exp(-size)
        second = -2 * tail / (1 + tail) ** 2
        return [-size - 2 * np.log1p(tail), first, second, second * first]

    def _interval(self, low: Array, high: Array) -> list[Array]:
        return logistic_interval(low, high, high - low)

    def _fourth(self, z: Array, derivatives: Array, is_exact: Array) -> Array:
        second = derivatives[1]  # −f in a tail and −2f at a point, and the density f has f″ = f·(1 − 6f)
        return second * (1 + np.where(is_exact, 3, 6) * second)

    def _standard_cdf(self, z: Array) -> Array:
        return special.expit(z)

    def _error_with_score(self, score: Array) -> Array:
        return 2 * np.arctanh(np.clip(score, -_ALMOST_ONE, _ALMOST_ONE))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate the response before any censoring."""
        return rng.logistic(self.mean(eta), self.spread / np.sqrt(weights))


def logistic_interval(low: Array, high: Array, width: Array) -> list[Array]:
    """Return log(F(high − t) − F(low − t)) for the logistic F, and its three derivatives at t = 0.

    F(high) − F(low) = F(high)·F(−low)·(1 − exp(−width)), which holds its digits in the tails.
    """
    ends = np.array([-low, high])
    tails = np.exp(-np.abs(ends))
    logs = np.minimum(ends, 0) - np.log1p(tails)
    beyond = np.where(ends > 0, tails, 1) / (1 + tails)  # 1 − F
    densities = tails / (1 + tails) ** 2
    bends = densities * (1 - 2 * beyond)
    value = logs[0] + logs[1] + np.log(-np.expm1(-width))
    return [value, beyond[0] - beyond[1], -densities[0] - densities[1], bends[0] - bends[1]]
