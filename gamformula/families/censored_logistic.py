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
        return _tails(z, z)

    def _interval(self, low: Array, high: Array) -> list[Array]:
        # F(high) − F(low) = F(high) (1 − F(low)) (1 − exp(low − high))
        value, *derivatives = _tails(low, high)
        return [value + np.log(-np.expm1(low - high)), *derivatives]

    def _standard_cdf(self, z: Array) -> Array:
        return special.expit(z)

    def _error_with_score(self, score: Array) -> Array:
        return 2 * np.arctanh(np.clip(score, -_ALMOST_ONE, _ALMOST_ONE))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate the response before any censoring."""
        return rng.logistic(self.mean(eta), self.spread / np.sqrt(weights))


def _tails(low: Array, high: Array) -> list[Array]:
    """Return log F(high − t) + log(1 − F(low − t)) and its three derivatives at t = 0."""
    below, above = special.expit(low), special.expit(-high)
    at_low, at_high = below * special.expit(-low), above * special.expit(high)  # the densities
    value = special.log_expit(high) + special.log_expit(-low)
    return [value, below - above, -at_low - at_high, at_low * (1 - 2 * below) - at_high * (1 - 2 * above)]
