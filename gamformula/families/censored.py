"""Normal responses of which some are known only to lie in an interval."""

import numpy as np
from scipy import special

from gamformula.families.censoring import CensoredLocation
from gamformula.families.jet import FUNCTIONS
from gamformula.families.stirling import LOG_TWO_PI
from gamformula.linalg import Array


class CensoredNormal(CensoredLocation):
    """Normal errors with variance ``theta**2 / weight``, seen through censoring: mgcv's `cnorm`.

    The response is ``cbind(y, limit)``. A row is exact if `limit` equals `y`, at most `y` if `limit` is
    ``-inf``, at least `y` if it is ``inf``, and otherwise between `y` and `limit`. With one column, every
    row is exact. Predictions are of the uncensored response.

    Parameters
    ----------
    theta : float, optional
        The standard deviation: fixed if positive; if negative, its size is where the search starts. By
        default it is estimated.
    link : {"identity", "log", "sqrt"}
    """

    name = "cnorm"

    def _point(self, z: Array) -> list[Array]:
        return [-(z * z + LOG_TWO_PI) / 2, z, np.full(len(z), -1.0), np.zeros(len(z))]

    def _interval(self, low: Array, high: Array) -> list[Array]:
        sign = np.where(low > -high, -1.0, 1.0)  # work in the lower tail, where Φ keeps its digits
        a, b = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
        if np.isinf(a).all():  # as a rule, rows are censored on one side only
            value, first, second, third = FUNCTIONS[special.log_ndtr](b)
            return [value, -sign * first, second, -sign * third]
        log_a, log_b = special.log_ndtr(a), special.log_ndtr(b)
        share = -np.expm1(log_a - log_b)
        a = np.where(np.isfinite(a), a, 0)
        # The density at each end, over the probability.
        at_a, at_b = (np.sqrt(2 / np.pi) / special.erfcx(-end / np.sqrt(2)) / share for end in (a, b))
        at_a = at_a * np.exp(log_a - log_b)
        first = at_a - at_b
        second = (a - first) * at_a - (b - first) * at_b
        third = ((a - first) ** 2 - 1) * at_a - ((b - first) ** 2 - 1) * at_b - first * second
        return [log_b + np.log(share), sign * first, second, sign * third]

    def _fourth(self, z: Array, derivatives: Array, is_exact: Array) -> Array:
        """Differentiate g₂ = g₁·(z − g₁), which holds in a tail, twice. For an exact row that gives zero, rightly."""
        first, second, third = derivatives
        return third * (z - 2 * first) - 2 * second * (1 + second)

    def _standard_cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def _error_with_score(self, score: Array) -> Array:
        return score

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate the response before any censoring."""
        return rng.normal(self.mean(eta), self.spread / np.sqrt(weights))
