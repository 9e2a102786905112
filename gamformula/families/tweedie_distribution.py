"""The Tweedie distribution between the powers 1 and 2: a Poisson number of gamma-distributed claims."""

from typing import Any, NamedTuple

import numpy as np

from gamformula.families.tweedie_series import compound_cdf, log_series
from gamformula.linalg import Array


class TweedieDistribution(NamedTuple):
    """Variance ``dispersion * mean**power``. Except in `peak`, either may differ from row to row."""

    power: Any
    dispersion: Any

    @property
    def shape(self) -> Any:
        """That of the gamma distribution of one claim."""
        return (2 - self.power) / (self.power - 1)

    def half_deviance(self, y: Array, log_mean: Any) -> Any:
        """Return half the unit deviance. The power and the log of the mean may be jets."""
        p, positive = self.power, y > 0
        log_y = np.where(positive, np.log(np.where(positive, y, 1)), log_mean)
        gap = log_mean - log_y
        shortfall = np.expm1((2 - p) * gap) / (2 - p) - np.expm1((1 - p) * gap) / (1 - p)
        return np.exp((2 - p) * log_y) * (shortfall + ~positive / (2 - p))

    def peak(self, y: Array) -> Array:
        """Return the log density of each response when that is the mean."""
        peak, positive = np.zeros(len(y)), np.flatnonzero(y)
        log_y = np.log(y[positive])
        peak[positive] = log_series(self.log_rate(log_y), self.shape) - log_y
        return peak

    def log_rate(self, log_mean: Array) -> Array:
        """Return the log of the expected number of claims."""
        return (2 - self.power) * log_mean - np.log(self.dispersion * (2 - self.power))

    def _claims(self, mean: Array) -> tuple[Array, Array]:
        """Return the expected number of claims, and the scale of each one's gamma distribution."""
        p = self.power
        return mean ** (2 - p) / (self.dispersion * (2 - p)), self.dispersion * (p - 1) * mean ** (p - 1)

    def cdf(self, y: Array, mean: Array) -> Array:
        rate, size = self._claims(mean)
        return np.where(y < 0, 0, compound_cdf(np.maximum(y, 0) / size, rate, self.shape))

    def draw(self, rng: np.random.Generator, mean: Array) -> Array:
        rate, size = self._claims(mean)
        return rng.gamma(rng.poisson(rate) * self.shape, size)
