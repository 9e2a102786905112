"""What the families share whose responses may be known only to lie in an interval."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.families.base import InParameter, Response, require
from gamformula.families.extended import ExtendedFamily, LocationFamily, robust_spread, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.several import FAINT, RUNNING
from gamformula.linalg import Array, powers_of

_NARROW = 1e-4  # in units of the spread; the density times the width is then the more accurate probability


def prior_weights(response: Response) -> Array:
    """Return the weights that divide the variance. Sampling weights multiply the log density instead."""
    return response.as_observed().weights


class Censored(ExtendedFamily):
    """A family whose response is ``cbind(y, limit)``.

    A row is exact if `limit` equals `y`, at most `y` if `limit` is ``-inf``, above `y` if it is ``inf``, and
    otherwise between `y` and `limit`. With one column, every row is exact. The response's `extra` holds each row's
    lower and upper limit.
    """

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if y.ndim > 1 and y.shape[1] != 2:
            raise UnsuitableData(f"the {self.name} family needs one response column or two, not {y.shape[1]}")
        first, second = (y, y) if y.ndim == 1 else y.T
        super().check(first, weights, levels)
        rule = f"the {self.name} family needs a second column that is -inf or at least the first"
        require((second >= first) | (second == -np.inf), second, rule)
        return Response(first, weights, extra=np.sort(np.column_stack([first, second]), axis=1))

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        """Return the distribution function at each end of each row's interval."""
        lower, upper = (self.cdf(end, eta, response.weights, scale) for end in response.columns.T)
        return lower, upper


class CensoredLocation(Censored, LocationFamily):
    """The mean plus ``spread / sqrt(weight)`` times a symmetric standard variable, seen through censoring."""

    links = ("identity", "log", "sqrt")
    unimodal_links = ("identity",)
    spread_name = "standard deviation"
    unit_variance = 1.0  # of the standard variable
    unit_deviation = 1.0  # a typical row's spread, as a multiple of `spread`
    record_entries: ClassVar = {"unit_deviation": "unit_deviation"}

    @abstractmethod
    def _point(self, z: Array) -> list[Array]:
        """Return the standard variable's log density at z − t, and its three derivatives at t = 0."""

    @abstractmethod
    def _interval(self, low: Array, high: Array) -> list[Array]:
        """Return the log of its probability from low − t to high − t, and the three derivatives at t = 0."""

    @abstractmethod
    def _fourth(self, z: Array, derivatives: Array, is_exact: Array) -> Array:
        """Return the fourth derivative from the first three, for rows that are exact or censored on one side at z."""

    @abstractmethod
    def _standard_cdf(self, z: Array) -> Array:
        """Return its distribution function."""

    @abstractmethod
    def _error_with_score(self, score: Array) -> Array:
        """Return the z at which `_point` has this first derivative."""

    def _transformed(self, y: Any) -> Any:
        """Return responses on the scale of the mean."""
        return y

    def _limits(self, response: Response) -> Array:
        """Return the lower and upper limit of each row on the scale of the mean, shape (n, 2)."""
        return self._transformed(response.columns)

    @property
    def spread(self) -> float:
        """The multiple of the standard variable in a row of weight one."""
        return float(self.given[-1] if self.fixed else np.exp(self.parameters[-1]))

    @property
    def theta(self) -> Any:
        return self.spread

    @property
    def title(self) -> str:
        return f"{self.name}({rounded(self.theta)})"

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
        if self._at_lower(-1):
            return [
                f"every row is fitted exactly, so the {self.name} {self.spread_name} is at its lower limit."
            ]
        if not self.fixed and self.parameters[-1] > self.upper[-1] - 2:
            return [
                f"the rows are so heavily censored that the {self.name} {self.spread_name} has no finite estimate."
            ]
        return []

    def start(self, response: Response, mean: float) -> Array:
        return self._start_at(self._transformed(response.y), self._transformed(mean))

    def log_density(self, response: Response, *eta: Any) -> Any:
        """Return the log density per unit of weight, since here a prior weight divides the variance."""
        mean = self._mean_of(eta[0])
        parts = self._expand(response, value_of(mean)) / prior_weights(response)
        density = mean.apply(list(parts)) if isinstance(mean, Jet) else parts[0]
        return density + self._restraint(response, eta[0], mean)

    def in_parameters(self, response: Response, eta: Array) -> list[InParameter] | None:
        """Differentiate in θ = log(spread). Other links, other densities and rows with two limits are differenced.

        With the precision p ∝ exp(−θ), a row's log-likelihood is a function g of z = p·(y − μ), less θ if the row is
        exact. Its kth derivative in μ is pᵏ·gₖ(z), and ∂gₖ/∂θ = z·gₖ₊₁.
        """
        low, high = response.columns.T
        is_exact, left, right = low == high, np.isinf(low), np.isinf(high)
        has_own_density = type(self).log_density is not CensoredLocation.log_density
        if self.link.name != "identity" or has_own_density or not (is_exact | left | right).all():
            return None
        precision, counts = self._precision(response), response.weights / prior_weights(response)
        z = precision * (response.y - eta[:, 0])
        derivatives = self._expand(response, eta[:, 0])[1:] / powers_of(precision, 3)[1:]
        first, second, third = derivatives
        fourth = self._fourth(z, derivatives, is_exact)
        first = first + FAINT * left - FAINT * right  # the restraint is a function of z too
        change = z * second - first
        loss = -2 * counts * (z * first - is_exact)
        information = counts * precision**2 * (2 * second - z * third)
        bend = counts * precision**2 * (z * (5 * third - z * fourth) - 4 * second)
        hessian = [-2 * counts @ (z * change)]
        return [InParameter.of(loss, counts * precision * change, information, hessian, bend)]

    def _restraint(self, response: Response, eta: Any, mean: Any) -> Any:
        """Pull each mean faintly away from the open end of its row's interval.

        If a level's rows are all censored on one side, the likelihood rises for ever. This stops their
        mean far past their limits, and moves nothing else measurably.
        """
        left, right = np.isinf(self._limits(response)).T
        weights = prior_weights(response)
        strength = FAINT / (self.spread * np.sqrt(weights))
        restraint = (mean - self._transformed(response.y)) * (strength * left - strength * right)
        # Under the log link a mean may reach zero first, while its predictor runs on.
        return restraint + eta * (FAINT * left / weights) if self.link.name == "log" else restraint

    def restraint_score(self, response: Response, eta: Array) -> Array:
        """Return the derivative of the weighted restraint, shape (n, 1)."""
        (predictor,) = Jet.variables(eta, 1)
        slopes = self._restraint(response, predictor, self._mean_of(predictor)).derivatives(1, 1)
        return response.weights[:, None] * slopes

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        """Mark the rows whose means would keep falling, and rising, if unrestrained."""
        shifts = moves[:, 0] * self.link.slope(eta[:, 0]) / (self.spread * self.unit_deviation)
        falling, rising = shifts < -RUNNING, shifts > RUNNING
        if self.link.name == "log":
            falling |= moves[:, 0] < -RUNNING
        return {
            "separation: every response is left-censored, so the mean has no lower bound,": falling,
            "separation: every response is right-censored, so the mean has no upper bound,": rising,
        }

    def deviance(self, response: Response, eta: Array) -> Array:
        fitted = self._expand(response, self.mean(eta))[0] / prior_weights(response)
        return 2 * response.weights * (self.peak_log_density(response, eta) - fitted)

    def _precision(self, response: Response) -> Array:
        """Return the reciprocal of each row's spread."""
        return np.sqrt(prior_weights(response)) / self.spread

    def _expand(self, response: Response, mean: Array) -> Array:
        """Return each row's log-likelihood and its three derivatives in the mean, shape (4, n)."""
        (low, high), precision = self._limits(response).T, self._precision(response)
        wide = (width := high - low) * precision > _NARROW
        width = np.where(wide, 0, width)
        parts = np.array(self._point((np.where(wide, mean, low) - mean + width / 2) * precision))
        parts[0] += np.log(precision * np.where(width > 0, width, 1))
        if len(rows := np.flatnonzero(wide)):
            parts[:, rows] = self._interval(
                ((low - mean) * precision)[rows], ((high - mean) * precision)[rows]
            )
        for order in (1, 2, 3):
            parts[order:] *= precision
        return parts

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        bounded = np.isfinite(self._limits(response)).all(axis=1)
        middle = np.where(bounded, self._limits(response).mean(axis=1), 0)
        return np.where(bounded, self._expand(response, middle)[0], 0) / prior_weights(response)

    def expected_information(self, response: Response, eta: Array) -> Array:
        """Return the curvature in the mean, carried to the predictor. The censoring's own law is unknown."""
        curvature = -self._expand(response, self.mean(eta))[2] / prior_weights(response)
        information = curvature * self.link.slope(eta[:, 0]) ** 2
        if (
            self.link.name == "log"
        ):  # without the restraint's, a mean near zero has a variance that drowns the others
            information += FAINT * np.isinf(self._limits(response)[:, 0]) / prior_weights(response)
        return information[:, None, None]

    def response_residuals(self, response: Response, eta: Array) -> Array:
        """Return the error, or for a censored row the one that would pull on the mean as hard."""
        precision = self._precision(response)
        low, high = self._limits(response).T
        pull = self._expand(response, self.mean(eta))[1] / precision
        return np.where(low == high, low - self.mean(eta), self._error_with_score(pull) / precision)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return self.unit_variance * self.spread**2 / weights

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return self._standard_cdf((self._transformed(y) - self.mean(eta)) * np.sqrt(weights) / self.spread)
