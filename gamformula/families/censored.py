"""Normal responses of which some are known only to lie in an interval."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import UnsuitableData
from gamformula.families.base import Response, require
from gamformula.families.extended import LocationFamily, robust_spread, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.several import FAINT, RUNNING
from gamformula.families.stirling import LOG_TWO_PI
from gamformula.linalg import Array

_NARROW = 1e-4  # in standard deviations; the density times the width is then the more accurate probability


class CensoredNormal(LocationFamily):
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

    name, links = "cnorm", ("identity", "log", "sqrt")
    unimodal_links = ("identity",)
    unit_deviation = 1.0  # a typical row's standard deviation, as a multiple of theta
    record_entries: ClassVar = {"unit_deviation": "unit_deviation"}

    @property
    def theta(self) -> float:
        return float(self.given[0] if self.fixed else np.exp(self.parameters[0]))

    @property
    def title(self) -> str:
        return f"cnorm({rounded(self.theta)})"

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if y.ndim > 1 and y.shape[1] != 2:
            raise UnsuitableData(f"the cnorm family needs one response column or two, not {y.shape[1]}")
        first, second = (y, y) if y.ndim == 1 else y.T
        super().check(first, weights, levels)
        rule = "the cnorm family needs a second column that is -inf or at least the first"
        require((second >= first) | (second == -np.inf), second, rule)
        return Response(first, weights, extra=np.sort(np.column_stack([first, second]), axis=1))

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        unit_deviation = float(response.weights.mean() ** -0.5)
        if self.fixed:
            return self._searching([], 0, 0, unit_deviation=unit_deviation)
        y = response.y
        log_spread = np.log((y.std() or robust_spread(y)) * np.sqrt(response.weights.mean()))
        start = log_spread if self.given is None else np.log(self.given)
        return self._searching(
            start, *(log_spread + np.array(self.spread_range)), unit_deviation=unit_deviation
        )

    def notes(self) -> list[str]:
        if self._at_lower(0):
            return ["every row is fitted exactly, so the cnorm standard deviation is at its lower limit."]
        if not self.fixed and self.parameters[0] > self.upper[0] - 2:
            return [
                "the rows are so heavily censored that the cnorm standard deviation has no finite estimate."
            ]
        return []

    def start(self, response: Response, mean: float) -> Array:
        return self._start_at(response.y, mean)

    def log_density(self, response: Response, *eta: Any) -> Any:
        """Return the log density per unit of weight, since here a weight divides the variance."""
        mean = self._mean_of(eta[0])
        parts = self._expand(response, value_of(mean)) / response.weights
        density = mean.apply(list(parts)) if isinstance(mean, Jet) else parts[0]
        return density + self._restraint(response, eta[0], mean)

    def _restraint(self, response: Response, eta: Any, mean: Any) -> Any:
        """Pull each mean faintly away from the open end of its row's interval.

        If a level's rows are all censored on one side, the likelihood rises for ever. This stops their
        mean some six standard deviations past their limits, and moves nothing else measurably.
        """
        left, right = np.isinf(_limits(response)).T
        strength = FAINT / (self.theta * np.sqrt(response.weights))
        restraint = (mean - response.y) * (strength * left - strength * right)
        # Under the log link a mean may reach zero first, while its predictor runs on.
        return restraint + eta * (FAINT * left / response.weights) if self.link.name == "log" else restraint

    def restraint_score(self, response: Response, eta: Array) -> Array:
        """Return the derivative of the weighted restraint, shape (n, 1)."""
        (predictor,) = Jet.variables(eta, 1)
        slopes = self._restraint(response, predictor, self._mean_of(predictor)).derivatives(1, 1)
        return response.weights[:, None] * slopes

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        """Mark the rows whose means would keep falling, and rising, if unrestrained."""
        shifts = moves[:, 0] * self.link.slope(eta[:, 0]) / (self.theta * self.unit_deviation)
        falling, rising = shifts < -RUNNING, shifts > RUNNING
        if self.link.name == "log":
            falling |= moves[:, 0] < -RUNNING
        return {
            "separation: every response is left-censored, so the mean has no lower bound,": falling,
            "separation: every response is right-censored, so the mean has no upper bound,": rising,
        }

    def deviance(self, response: Response, eta: Array) -> Array:
        peak = response.weights * self.peak_log_density(response, eta)
        return 2 * (peak - self._expand(response, self.mean(eta))[0])

    def _expand(self, response: Response, mean: Array) -> Array:
        """Return each row's log-likelihood and its three derivatives in the mean, shape (4, n)."""
        (low, high), precision = _limits(response).T, np.sqrt(response.weights) / self.theta
        wide = (width := high - low) * precision > _NARROW
        width = np.where(wide, 0, width)
        z = (response.y - mean + width / 2) * precision
        value = np.log(precision * np.where(width > 0, width, 1)) - (z * z + LOG_TWO_PI) / 2
        parts = np.array([value, z, np.full(len(z), -1.0), np.zeros(len(z))])
        parts[:, wide] = _interval(((low - mean) * precision)[wide], ((high - mean) * precision)[wide])
        return parts * precision ** np.arange(4)[:, None]

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        bounded = np.isfinite(_limits(response)).all(axis=1)
        middle = np.where(bounded, _limits(response).mean(axis=1), response.y)
        return np.where(bounded, self._expand(response, middle)[0], 0) / response.weights

    def expected_information(self, response: Response, eta: Array) -> Array:
        """Return the curvature in the mean, carried to the predictor. The censoring's own law is unknown."""
        curvature = -self._expand(response, self.mean(eta))[2] / response.weights
        return (curvature * self.link.slope(eta[:, 0]) ** 2)[:, None, None]

    def response_residuals(self, response: Response, eta: Array) -> Array:
        """Return the expected error, given what is known of each row."""
        return self._expand(response, self.mean(eta))[1] * self.response_variance(eta, response.weights)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return self.theta**2 / weights

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.ndtr((y - self.mean(eta)) * np.sqrt(weights) / self.theta)

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        """Return the distribution function at each end of each row's interval."""
        lower, upper = (self.cdf(end, eta, response.weights, scale) for end in _limits(response).T)
        return lower, upper

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate the response before any censoring."""
        return rng.normal(self.mean(eta), self.theta / np.sqrt(weights))


def _limits(response: Response) -> Array:
    """Return the lower and upper limit of each row, shape (n, 2)."""
    return response.extra


def _interval(low: Array, high: Array) -> list[Array]:
    """Return log(Φ(high − t) − Φ(low − t)) and its three derivatives at t = 0."""
    sign = np.where(low > -high, -1.0, 1.0)  # work in the lower tail, where Φ keeps its digits
    a, b = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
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
