"""Counts whose chance of a zero has its own relation to the linear predictor."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError, UnsuitableData
from gamformula.families.base import InParameter, Response, require
from gamformula.families.exponential import is_integral
from gamformula.families.extended import ExtendedFamily, read_numbers, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array

_CERTAIN = 30.0  # a log hazard at which no zero is possible
_LOG_SLOPE = (-10.0, 4.0)
_LOG_RATES = (-300.0, 6.0)  # beyond these, the chance of a positive count is the rate, or one, to 130 digits
_MAX_PEAK_STEPS, _PEAK_GAIN = 100, 1e-14


class ZeroInflatedPoisson(ExtendedFamily):
    """A hurdle model with one linear predictor η: mgcv's `ziP`.

    A count is positive with probability ``1 - exp(-exp(intercept + slope * η))``, and is then Poisson with
    rate ``exp(η)``, given that it is not zero. `theta` reports the intercept and the slope.

    Parameters
    ----------
    theta : (float, float), optional
        Fixes the intercept and ``log(slope - b)``. By default they are estimated.
    link : {"identity"}
    b : float, default 0
        The lower limit of the slope.
    """

    name, links, count, discrete = "ziP", ("identity",), 2, True
    # The first of the `parameters` is the log hazard at this η, which hardly depends on the slope.
    centre = 0.0
    truncated = False  # whether the response has no zeros
    record_entries: ClassVar = {"least_slope": "b", "centre": "centre", "truncated": "truncated"}

    def __init__(self, theta: Any = None, link: str | None = None, b: float = 0.0) -> None:
        super().__init__(theta, link)
        self.b = float(read_numbers(b, "ziP b")[0])
        if self.b < 0:
            raise FormulaError(f"ziP b must be zero or more, not {b!r}")

    def _read_theta(self, theta: Any) -> tuple[Array, bool]:
        return read_numbers(theta, "ziP theta", 2), True

    @property
    def theta(self) -> Array:
        if self.truncated:
            return np.array([_CERTAIN, self.b])
        level, log_slope = self.given if self.fixed else self.parameters
        slope = self.b + np.exp(log_slope)
        return np.array([level - slope * self.centre, slope])

    @property
    def unimodal(self) -> bool:
        """An estimated slope multiplies the coefficients, so a flat one with steep terms can be another mode."""
        return self.fixed or self.truncated

    @property
    def title(self) -> str:
        return f"Zero inflated Poisson({rounded(self.theta)})"

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": LINKS["log"]}

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        super().check(y, weights, levels)
        require((y >= 0) & is_integral(y), y, "the ziP family needs whole counts of zero or more")
        return Response(np.round(y), weights)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        y = response.y
        if y.max() < 2:
            raise UnsuitableData(
                'the ziP family needs some counts above 1. For zeros and ones, use family="binomial".'
            )
        if self.fixed:
            return self
        if y.all():
            return self._searching([], 0, 0, truncated=True)
        start = [np.log(-np.log(np.mean(y == 0))), np.log(0.5)]
        box = np.column_stack([(-_CERTAIN, _CERTAIN), _LOG_SLOPE])
        return self._searching(start, *box, centre=float(np.log(y[y > 0]).mean()), truncated=False)

    def notes(self) -> list[str]:
        if self.truncated:
            return [
                "the response has no zeros, so there is no zero inflation to estimate. The fit is a Poisson "
                'model truncated at zero; if zeros were possible, use family="poisson".'
            ]
        if self._at_lower(1):
            return [
                f"the ziP slope is at its lower limit of {self.b:g}: zeros get no rarer than that as the counts "
                'rise. To give them their own formula, use family="ziplss".'
            ]
        if not self.fixed and self.parameters[1] > _LOG_SLOPE[1] - 0.5:
            return [
                'the ziP slope is at its upper limit: the terms separate the zeros. Consider family="ziplss".'
            ]
        return []

    def start(self, response: Response, mean: float) -> Array:
        return np.log(np.where(response.y > 0, (response.y + mean) / 2, mean / 2))[:, None]

    def flat_start(self, mean: float) -> Array:
        return np.log([mean])

    def boundary(self, response: Response) -> Array:
        lowest = 1 if self.truncated else 0
        return -(response.y == lowest).astype(np.int8)

    @property
    def boundary_descriptions(self) -> tuple[str, str]:
        lowest, highest = super().boundary_descriptions
        return "only ones" if self.truncated else lowest, highest

    def _log_hazard(self, eta: Any) -> Any:
        intercept, slope = self.theta
        return intercept + slope * eta

    def log_density(self, response: Response, *eta: Any) -> Any:
        parts = self._expand(response.y, value_of(eta[0]))
        return eta[0].apply(list(parts)) if isinstance(eta[0], Jet) else parts[0]

    def _expand(self, y: Array, log_rate: Array) -> Array:
        """Return each row's log probability and its three derivatives in η, as rows."""
        count = -np.exp(log_rate) - _log_chance(log_rate)[:4]
        count[0] += y * log_rate - special.gammaln(y + 1)
        count[1] += y
        presence = _presence(y, self._log_hazard(log_rate))[:4]
        return np.where(y > 0, count, 0) + presence * self.theta[1] ** np.arange(4)[:, None]

    def in_parameters(self, response: Response, eta: Array) -> list[InParameter] | None:
        """Differentiate in the level and in t = log(slope − b), which act only through the log hazard h.

        With f for the log probability of presence or absence, its part of the score is slope·f′(h), and of the
        information −slope²·f″(h). The level moves h one for one. t moves the slope by u = eᵗ, and h by
        v = u·(η − centre); and each of those is its own derivative in t.
        """
        if type(self) is not ZeroInflatedPoisson:  # a subclass may have another density
            return None
        slope, u = self.theta[1], np.exp(self.parameters[1])
        v = u * (eta[:, 0] - self.centre)
        _, first, second, third, fourth = response.weights * _presence(
            response.y, self._log_hazard(eta[:, 0])
        )
        in_level = InParameter.of(
            -2 * first, slope * second, -(slope**2) * third, [-2 * second.sum()], -(slope**2) * fourth
        )
        in_slope = InParameter.of(
            -2 * first * v,
            u * first + slope * second * v,
            -slope * (2 * u * second + slope * third * v),
            [-2 * second @ v, -2 * (second * v + first) @ v],
            -2 * u * (u + slope) * second - slope * v * ((4 * u + slope) * third + slope * fourth * v),
        )
        return [in_level, in_slope]

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        """Climb to each count's best η by Newton's method, and bisect where that leaves the bracket."""
        counts, rows = np.unique(response.y, return_inverse=True)
        positive = np.maximum(counts, 1)
        low, best, high = np.full(len(counts), -40.0), np.log(positive), np.log(counts + 100)
        for _ in range(_MAX_PEAK_STEPS):
            peak, score, second, _ = self._expand(positive, best)
            low, high = np.where(score > 0, best, low), np.where(score < 0, best, high)
            target = best - score / np.minimum(second, -1e-300)
            target = np.where((low <= target) & (target <= high), target, (low + high) / 2)
            if (score * (target - best) <= _PEAK_GAIN).all():
                break
            best = target
        return np.where(counts > 0, peak, 0)[rows]

    def expected_information(self, response: Response, eta: Array) -> Array:
        log_hazard, mean = self._log_hazard(eta[:, 0]), _truncated_mean(eta[:, 0])
        presence = self.theta[1] ** 2 * np.exp(np.minimum(log_hazard, _CERTAIN)) * _odds(log_hazard)
        return (presence + self._chance(eta) * mean * (1 - _odds(eta[:, 0])))[:, None, None]

    def _chance(self, eta: Array) -> Array:
        """Return the probability of a positive count."""
        return -np.expm1(-np.exp(np.minimum(self._log_hazard(eta[:, 0]), _LOG_RATES[1])))

    def mean(self, eta: Array) -> Array:
        return self._chance(eta) * _truncated_mean(eta[:, 0])

    def response_variance(self, eta: Array, weights: Array) -> Array:
        mean = self.mean(eta)
        return mean * (1 + np.exp(eta[:, 0]) - mean)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        rate = np.exp(eta[:, 0]) + 1e-300
        beyond = special.pdtrc(np.floor(np.maximum(y, 0)), rate) / -np.expm1(-rate)
        return np.where(y < 0, 0, np.maximum(1 - self._chance(eta) * beyond, 0))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        # Given that a Poisson process has a first event, draw its time and count the later ones.
        rate = np.exp(eta[:, 0])
        left = np.maximum(rate + np.log1p(rng.random(len(rate)) * np.expm1(-rate)), 0)
        return (rng.random(len(rate)) < self._chance(eta)) * (1.0 + rng.poisson(left))


def _odds(log_rate: Array) -> Array:
    """Return the rate times the odds of a Poisson zero, which is the derivative of `_log_chance`."""
    rate = np.exp(log_rate.clip(*_LOG_RATES))
    return rate / np.expm1(rate)


def _truncated_mean(log_rate: Array) -> Array:
    return np.exp(log_rate) + _odds(log_rate)


def _presence(y: Array, log_hazard: Array) -> Array:
    """Return the log probability that each count is positive, or zero, as it is; and four derivatives, as rows."""
    return np.where(y > 0, _log_chance(log_hazard), -np.exp(log_hazard))


def _log_chance(log_rate: Array) -> Array:
    """Return the log of the probability that a Poisson count is positive, and four derivatives, as rows."""
    rate = np.exp(log_rate.clip(*_LOG_RATES))
    value = np.log(-np.expm1(-rate)) + np.minimum(log_rate - _LOG_RATES[0], 0)
    first = rate / np.expm1(rate)
    second = first * (1 - rate - first)
    factor, carried = 1 - rate - 2 * first, first * rate
    third = second * factor - carried
    return np.array([value, first, second, third, third * factor - 2 * second * (rate + second) - carried])
