"""Amounts that are either exactly zero or positive, such as the cost of claims."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError
from gamformula.families.base import Response, require
from gamformula.families.extended import NonNegativeFamily, read_numbers, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.tweedie_distribution import TweedieDistribution
from gamformula.linalg import Array

_EDGE = 10.0  # the bound on the logit of the power's place between its limits


class Tweedie(NonNegativeFamily):
    """Variance ``dispersion * mean**p``, with p between 1 and 2: mgcv's `tw`.

    Parameters
    ----------
    theta : float, optional
        The power p: fixed if positive; if negative, its size is where the search starts. By default it is
        estimated. The dispersion always is.
    link : {"log", "identity", "sqrt", "inverse"}
    a, b : float, default 1.01 and 1.99
        The limits of an estimated power.
    p : float, optional
        Another name for `theta`.
    """

    name, links = "tw", ("log", "identity", "sqrt", "inverse")
    unimodal_links, has_atom = ("log",), True
    # The last of the `parameters` is the log dispersion of the response in this unit. That frees it
    # from the response's own unit, and from much of its dependence on the power.
    unit = 1.0
    record_entries: ClassVar = {"least_power": "a", "greatest_power": "b", "response_unit": "unit"}

    def __init__(
        self,
        theta: float | None = None,
        link: str | None = None,
        a: float = 1.01,
        b: float = 1.99,
        *,
        p: float | None = None,
    ) -> None:
        if p is not None and theta is not None:
            raise FormulaError("`p` and `theta` both name the Tweedie power. Give one.")
        super().__init__(p if theta is None else theta, link)
        self.a, self.b = read_power_limits(a, b, self.name)
        low, high = (1, 2) if self.fixed else (self.a, self.b)
        if self.given is not None and not low < self.given[0] < high:
            raise FormulaError(
                f"the Tweedie power must be between {low} and {high}, not {self.given[0]:g}. "
                'For 1 use family="quasipoisson", and for 2 family="Gamma".'
            )
        self.parameters = np.zeros(2 - self.fixed)
        self.lower, self.upper = self.parameters - _EDGE, self.parameters + _EDGE

    @property
    def theta(self) -> float:
        if self.fixed:
            return float(self.given[0])
        return float(self.a + (self.b - self.a) * special.expit(self.parameters[0]))

    @property
    def dispersion(self) -> float:
        """The scale parameter φ."""
        return float(np.exp(self.parameters[-1]) * self.unit ** (2 - self.theta))

    @property
    def title(self) -> str:
        return f"Tweedie(p={rounded(self.theta)})"

    @property
    def _distribution(self) -> TweedieDistribution:
        return TweedieDistribution(self.theta, self.dispersion)

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y >= 0, y, "the tw family needs values of zero or more")
        return response

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        unit = float(response.y.mean())
        place = 0.5 if self.given is None else (self.given[0] - self.a) / (self.b - self.a)
        # The mean deviance about a constant estimates the dispersion, and one huge value cannot ruin it.
        deviance = 4 * np.mean((np.sqrt(response.y / unit) - 1) ** 2) or 1.0
        box = np.array([[special.logit(place), -_EDGE, _EDGE], [np.log(deviance), -30, 15]])
        return self._searching(*box[int(self.fixed) :].T, unit=unit)

    def with_dispersion(self, dispersion: float) -> Self:
        """Return a copy that holds the dispersion at a value, whatever the power."""
        start, lower, upper = np.array([self.parameters, self.lower, self.upper])
        start[-1] = lower[-1] = upper[-1] = np.log(dispersion)
        return self._searching(start, lower, upper, unit=1.0)

    def notes(self) -> list[str]:
        if self.fixed or abs(self.parameters[0]) < _EDGE - 4:
            return []
        side, other = ("upper", "Gamma") if self.parameters[0] > 0 else ("lower", "quasipoisson")
        return [
            f'the Tweedie power is at its {side} limit of {rounded(self.theta, 2)}. Consider family="{other}".'
        ]

    def log_density(self, response: Response, *eta: Any) -> Any:
        y, p, phi, log_mean = response.y, self.theta, self.dispersion, self._log_mean_of(eta[0])
        value = self._distribution.peak(y) - self._distribution.half_deviance(y, value_of(log_mean)) / phi
        if not isinstance(log_mean, Jet):
            return value
        up = np.exp((2 - p) * log_mean.value) / phi
        down = y * np.exp((1 - p) * np.maximum(log_mean.value, -700)) / phi
        return log_mean.apply([value, *((1 - p) ** k * down - (2 - p) ** k * up for k in range(3))])

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        return self._distribution.peak(response.y)

    def deviance(self, response: Response, eta: Array) -> Array:
        """Return the usual deviance, which is not divided by the dispersion."""
        return (
            2 * response.weights * self._distribution.half_deviance(response.y, self._log_mean_of(eta[:, 0]))
        )

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return self.dispersion * np.maximum(self.mean(eta) ** self.theta, 1e-300)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return self._distribution.cdf(y, self.mean(eta))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return self._distribution.draw(rng, self.mean(eta))


def read_power_limits(a: Any, b: Any, family: str) -> tuple[float, float]:
    """Check the limits of an estimated power."""
    low, high = read_numbers([a, b], f"the {family} limits a and b", 2).tolist()
    if not 1 < low < high < 2:
        raise FormulaError(f"the {family} limits need 1 < a < b < 2, not a={a} and b={b}")
    return low, high
