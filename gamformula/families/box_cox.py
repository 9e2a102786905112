"""Positive responses that are normal after a Box-Cox transformation, and may be censored."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError
from gamformula.families.base import Response, require
from gamformula.families.censored import CensoredNormal
from gamformula.families.censoring import prior_weights
from gamformula.families.extended import read_numbers
from gamformula.linalg import Array

_EXPONENTS = np.linspace(-1, 2, 13)  # the starts that are compared
_FURTHEST = 5.0
_LOST_DIGITS = np.log(1e7)  # where y^λ is smaller, (y^λ − 1) / λ is too nearly constant to fit


class CensoredBoxCox(CensoredNormal):
    """Responses for which ``(y**lam - 1) / lam`` is normal with variance ``sigma**2 / weight``: mgcv's `bcg`.

    The response is as for `CensoredNormal`, where a 0 in either column marks left censoring. The linear predictor
    gives the mean of the transformed response. Quantiles and simulations are in the response's own units.

    Parameters
    ----------
    theta : (float, float), optional
        `lam` and `sigma`: fixed if `sigma` is positive; otherwise `lam` is where the search starts.
    link : {"identity", "log", "sqrt"}
    """

    name, count, transforms_response, has_mean = "bcg", 2, True, False
    # λ changes the units of everything else, so it is none of the `parameters`. It has a search of its own.
    exponent = 1.0
    log_centre = 0.0  # the log of the response's geometric mean
    record_entries: ClassVar = {"exponent": "exponent", "log_centre": "log_centre"}

    def __init__(self, theta: Any = None, link: str | None = None) -> None:
        super().__init__(theta, link)
        self.parameters, self.lower, self.upper = self.parameters[1:], self.lower[1:], self.upper[1:]
        if self.given is not None:
            self.exponent = float(self.given[0])

    def _read_theta(self, theta: Any) -> tuple[Array, bool]:
        exponent, sigma = read_numbers(theta, "bcg theta", 2)
        if not sigma:
            raise FormulaError(
                "the second entry of bcg theta is the standard deviation, which cannot be zero"
            )
        return np.array([exponent, abs(sigma)]), bool(sigma > 0)

    @property
    def parameter_count(self) -> int:
        return 0 if self.fixed else 2

    @property
    def exponent_limits(self) -> tuple[float, float]:
        """The range in which λ is sought."""
        reach = min(_FURTHEST, _LOST_DIGITS / max(abs(self.log_centre), 1e-9))
        return (-reach, _FURTHEST) if self.log_centre > 0 else (-_FURTHEST, reach)

    def with_exponent(self, exponent: float) -> Self:
        """Return a copy at another λ, with σ moved as the slope of the transformation is at the geometric mean."""
        shift = (exponent - self.exponent) * self.log_centre
        return self._searching(
            self.parameters + shift, self.lower + shift, self.upper + shift, exponent=exponent
        )

    @property
    def theta(self) -> Array:
        return np.array([self.exponent, self.spread])

    def _transformed(self, y: Any) -> Any:
        return np.where(np.isinf(y), y, special.boxcox(y, self.exponent))

    def _restored(self, z: Array) -> Array:
        """Undo the transformation. Beyond its range the response is zero, or for a negative λ infinite."""
        beyond = 0.0 if self.exponent > 0 else np.inf
        return np.where(self.exponent * z <= -1, beyond, special.inv_boxcox(z, self.exponent))

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if y.ndim == 2 and y.shape[1] == 2:
            # Between zero and a limit, in either order, is at most that limit.
            is_left = (y == 0).any(axis=1) & np.isfinite(y).all(axis=1) & (y >= 0).all(axis=1)
            at_most = np.column_stack([y.max(axis=1), np.full(len(y), -np.inf)])
            y = np.where(is_left[:, None], at_most, y)
        response = super().check(y, weights, levels)
        require(response.y > 0, response.y, "the bcg family needs positive values")
        return response

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        weight, log_centre = response.weights.mean(), float(np.log(response.y).mean())
        learned = {"unit_deviation": float(weight**-0.5), "log_centre": log_centre}
        if self.fixed:
            return self._searching([], 0, 0, **learned)
        # Over its geometric mean, the response is likeliest under the λ that leaves it least spread.
        relative = response.y * np.exp(-log_centre)
        spreads = np.array([special.boxcox(relative, exponent).std() for exponent in _EXPONENTS])
        log_spread = np.log((spreads.min() or 1.0) * np.sqrt(weight)) + log_centre
        box = log_spread + np.array(self.spread_range)
        family = self._searching(log_spread, *box, exponent=1.0, **learned)
        start = _EXPONENTS[spreads.argmin()] if self.given is None else self.given[0]
        return family.with_exponent(float(np.clip(start, *family.exponent_limits)))

    def notes(self) -> list[str]:
        least, most = self.exponent_limits
        if self.fixed or least + 0.01 < self.exponent < most - 0.01:
            return super().notes()
        advice = "The response varies too little to decide it; family='cnorm' needs none."
        if abs(self.exponent) < _FURTHEST - 0.01:
            advice = "Rescale the response to be nearer 1."
        return [f"the Box-Cox exponent is at its limit of {self.exponent:.3g}. {advice}", *super().notes()]

    def flat_start(self, mean: float) -> Array:
        return super().flat_start(self._transformed(mean))

    def log_density(self, response: Response, *eta: Any) -> Any:
        exact = response.columns[:, 0] == response.columns[:, 1]
        log_jacobian = exact * (self.exponent - 1) * np.log(response.y)
        return super().log_density(response, *eta) + log_jacobian / prior_weights(response)

    def typical_response(self, eta: Array) -> Array:
        """Return the median."""
        return self._restored(self.mean(eta))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return np.where(y < 0, 0, super().cdf(np.maximum(y, 0), eta, weights, scale))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return self._restored(super().draw(rng, eta, weights, scale))


class RelativeBoxCox(CensoredNormal):
    """The same model for the response over its geometric mean g. Its `parameters` are λ and log σ.

    The transformed response is then (z − z(g)) / g^λ, whose units hardly change with λ.
    """

    def __init__(self, original: CensoredBoxCox, log_centre: float) -> None:
        super().__init__()
        self.log_centre, self.unit_deviation = log_centre, original.unit_deviation
        shift, (least, most) = original.exponent * log_centre, original.exponent_limits
        self.parameters = np.append(original.exponent, original.parameters - shift)
        self.lower, self.upper = (
            np.append(least, original.lower - shift),
            np.append(most, original.upper - shift),
        )

    def _transformed(self, y: Any) -> Any:
        return np.where(np.isinf(y), y, special.boxcox(y * np.exp(-self.log_centre), self.parameters[0]))

    def flat_start(self, mean: float) -> Array:
        return super().flat_start(self._transformed(mean))

    def log_density(self, response: Response, *eta: Any) -> Any:
        exact, log_y = response.columns[:, 0] == response.columns[:, 1], np.log(response.y)
        log_jacobian = exact * (self.parameters[0] * (log_y - self.log_centre) - log_y)
        return super().log_density(response, *eta) + log_jacobian / prior_weights(response)
