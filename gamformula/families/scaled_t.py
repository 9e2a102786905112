"""Numbers with heavier tails than the normal distribution's."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError
from gamformula.families.base import Edge, Response, location_limits
from gamformula.families.extended import LocationFamily, read_numbers, robust_spread, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.stirling import LOG_TWO_PI, stirling_remainder
from gamformula.linalg import Array

_LOG_EXCESS_DF = (-9.0, 9.0)  # the range of the log of the degrees of freedom above their minimum
_NEARLY_NORMAL = 20.0  # degrees of freedom above their minimum


class ScaledT(LocationFamily):
    """The mean plus `sigma` times a t variable with `nu` degrees of freedom: mgcv's `scat`.

    Parameters
    ----------
    theta : (float, float), optional
        `nu` and `sigma`: fixed if both are positive; otherwise their sizes are where the search starts. By
        default they are estimated.
    link : {"identity", "log", "inverse"}
    min_df : float, default 3
        The lower limit of an estimated `nu`. The variance is finite only above 2.
    """

    name, links, count = "scat", ("identity", "log", "inverse"), 2
    centre, spread = 0.0, np.inf  # robust summaries of the response
    record_entries: ClassVar = {"min_df": "min_df", "centre": "centre", "spread": "spread"}

    def __init__(self, theta: Any = None, link: str | None = None, min_df: float = 3.0) -> None:
        super().__init__(theta, link)
        self.min_df = float(read_numbers(min_df, "scat min_df")[0])
        if self.min_df <= 0:
            raise FormulaError(f"scat min_df must be positive, not {min_df!r}")

    @property
    def theta(self) -> Array:
        return self.given.copy() if self.fixed else np.exp(self.parameters) + np.array([self.min_df, 0])

    @property
    def title(self) -> str:
        return f"Scaled t({rounded(self.theta)})"

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        spread = robust_spread(response.y)
        learned = {"centre": float(np.median(response.y)), "spread": spread}
        if self.fixed:
            return self._searching([], 0, 0, **learned)
        nu, sigma = (self.min_df + 3, spread) if self.given is None else self.given
        box = np.column_stack([_LOG_EXCESS_DF, np.log(spread) + np.array(self.spread_range)])
        return self._searching(np.log([max(nu - self.min_df, 0.1), sigma]), *box, **learned)

    def notes(self) -> list[str]:
        if self._at_lower(1):
            return ["most rows are fitted exactly, so the scaled t's sigma is at its lower limit, near zero."]
        if self._at_lower(0):
            return [
                f"the scaled t's degrees of freedom are at their lower limit of {self.min_df:g}. The tails may "
                "be heavier still; to allow that, lower min_df in gf.families.ScaledT."
            ]
        if not self.fixed and self.theta[0] > self.min_df + _NEARLY_NORMAL:
            return [
                f"the residuals show no heavy tails: with {self.theta[0]:.4g} degrees of freedom the scaled t "
                'is almost a normal distribution. family="gaussian" would do as well.'
            ]
        return []

    def start(self, response: Response, mean: float) -> Array:
        # The first step is by least squares, which outliers would drag along.
        reach = 5 * self.spread
        return self._start_at(
            np.clip(response.y, self.centre - reach, self.centre + reach), self.centre or mean
        )

    def mean_limits(self) -> list[Edge]:
        return location_limits(self.link)

    def log_density(self, response: Response, *eta: Any) -> Any:
        nu, sigma = self.theta
        mean, precision = self._mean_of(eta[0]), 1 / (sigma * np.sqrt(nu))
        error = (response.y - value_of(mean)) * precision
        value = self._peak() - (nu + 1) / 2 * np.log1p(error * error)
        if not isinstance(mean, Jet):
            return value
        share = 1 / (1 + error * error)
        gain = (nu + 1) * precision * share
        first = gain * error
        second = gain * precision * (1 - 2 * share)
        return mean.apply([value, first, second, 2 * precision**2 * first * share * (1 - 4 * share)])

    def _peak(self) -> float:
        nu, sigma = self.theta
        remainder = stirling_remainder((nu + 1) / 2) - stirling_remainder(nu / 2)
        return float((nu * np.log1p(1 / nu) - 1 - LOG_TWO_PI) / 2 + remainder - np.log(sigma))

    def peak_log_density(self, response: Response, eta: Array) -> float:
        return self._peak()

    def expected_information(self, response: Response, eta: Array) -> Array:
        nu, sigma = self.theta
        return ((nu + 1) / (nu + 3) * (self.link.slope(eta[:, 0]) / sigma) ** 2)[:, None, None]

    def response_variance(self, eta: Array, weights: Array) -> Array:
        nu, sigma = self.theta
        return np.full(len(eta), sigma**2 * nu / (nu - 2) if nu > 2 else np.inf)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        nu, sigma = self.theta
        return special.stdtr(nu, (y - self.mean(eta)) / sigma)

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        nu, sigma = self.theta
        return self.mean(eta) + sigma * rng.standard_t(nu, len(eta))
