"""What the families with one linear predictor and constant parameters, R's `theta`, have in common."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from gamformula.errors import FormulaError
from gamformula.families.base import Edge, Response, zero_limits
from gamformula.families.jet import Jet
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import read_link
from gamformula.linalg import Array


class ExtendedFamily(LikelihoodFamily):
    """A family whose `theta` is estimated unless it is given. As in mgcv, a negative one is only a start.

    Attributes
    ----------
    given : ndarray or None
        The user's `theta`, without signs.
    fixed : bool
        Whether that is to be kept.
    lower, upper : ndarray
        The box in which `parameters` are sought, once the family is adapted to a response.
    """

    links: tuple[str, ...]  # the default first
    count: int | None = 1  # the length of `theta`, unless the response decides it
    fisher = True
    given: Array
    record_entries: ClassVar = {
        "given_theta": "given",
        "theta_fixed": "fixed",
        "lower_bounds": "lower",
        "upper_bounds": "upper",
    }

    def __init__(self, theta: Any = None, link: str | None = None) -> None:
        self.link = read_link(link, self.name, self.links)
        self.given, self.fixed = (None, False) if theta is None else self._read_theta(theta)
        self.parameters = np.zeros(0 if self.fixed else self.count or 0)
        self.lower, self.upper = self.parameters - 20, self.parameters + 20

    def __repr__(self) -> str:
        theta = f"theta={np.squeeze(self.given).tolist()}, " if self.fixed else ""
        return f"{type(self).__name__}({theta}link={self.link.name!r})"

    @property
    @abstractmethod
    def theta(self) -> Any:
        """The parameters, as R's ``getTheta(TRUE)`` gives them."""

    def parameter_bounds(self) -> tuple[Array, Array]:
        return self.lower, self.upper

    def _read_theta(self, theta: Any) -> tuple[Array, bool]:
        values = read_numbers(theta, f"{self.name} theta", self.count)
        if not values.all():
            raise FormulaError(f"{self.name} theta cannot be zero. Leave it out to have it estimated.")
        return np.abs(values), bool((values > 0).all())

    def _searching(self, start: Any, lower: Any, upper: Any, **learned: Any) -> Self:
        """Return a copy that seeks its `parameters` in a box, and has `learned` as attributes."""
        start = np.atleast_1d(np.clip(start, lower, upper)).astype(float)
        family = self.with_parameters(start)
        family.lower, family.upper = lower + 0 * start, upper + 0 * start
        vars(family).update(learned)
        return family

    def _at_lower(self, index: int) -> bool:
        """Tell whether a parameter has run to the edge of its box. The criterion is flat by then."""
        return bool(len(self.parameters) and self.parameters[index] < self.lower[index] + 2)

    def _mean_of(self, eta: Any) -> Any:
        """Return the mean, given a linear predictor that may be a `Jet`."""
        if self.link.name == "identity":
            return eta
        if not isinstance(eta, Jet):
            return self.link.mean(eta)
        slope, (bend, bend_slope) = self.link.slope(eta.value), self.link.bend(eta.value)
        return eta.apply([self.link.mean(eta.value), slope, slope * bend, slope * (bend**2 + bend_slope)])

    def _log_mean_of(self, eta: Any) -> Any:
        return eta if self.link.name == "log" else np.log(self._mean_of(eta))


class NonNegativeFamily(ExtendedFamily):
    """An extended family for zeros and positive values."""

    def start(self, response: Response, mean: float) -> Array:
        return self.link.link((response.y + np.clip(response.y, mean / 2, mean)) / 2)[:, None]

    def allows(self, mean: Array) -> Array:
        return mean >= 0

    def mean_limits(self) -> list[Edge]:
        return zero_limits(self.link)

    def boundary(self, response: Response) -> Array | None:
        return -(response.y == 0).astype(np.int8) if self.link.name == "log" else None

    def expected_information(self, response: Response, eta: Array) -> Array:
        slope = self.link.slope(eta[:, 0])
        return (slope / self.response_variance(eta, response.weights) * slope)[:, None, None]


class LocationFamily(ExtendedFamily):
    """An extended family for any numbers, with a spread in the units of the response."""

    # The log of the spread is sought in this range about the response's own.
    spread_range = (-18.0, 10.0)

    def _start_at(self, y: Array, mean: float) -> Array:
        # The response may stray to where the link has no value, though the mean may not.
        near = y if self.link.name == "identity" else np.where(y / mean > 0, y, mean / 10)
        return self.link.link(near)[:, None]


def read_numbers(value: Any, name: str, count: int | None = 1) -> Array:
    """Require an argument to be `count` finite numbers, or any number of them if that is None."""
    try:
        values = np.atleast_1d(np.array(value, dtype=float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim > 1 or not np.isfinite(values).all() or len(values) != (count or len(values)):
        wanted = "a finite number" if count == 1 else f"a list of {count or 'some'} finite numbers"
        advice = ". A name in a family's call takes its value from `env`." if isinstance(value, str) else ""
        raise FormulaError(f"{name} must be {wanted}, not {value!r}{advice}")
    return values


def read_count(value: Any, name: str, least: int) -> int:
    """Require an argument to be a whole number, no smaller than `least`."""
    number = read_numbers(value, name)[0]
    if number < least or number % 1:
        raise FormulaError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(number)


def robust_spread(y: Array) -> float:
    """Return a positive estimate of the standard deviation that outliers cannot inflate."""
    distances = np.abs(y - np.median(y))
    return float(1.48 * np.median(distances) or distances.mean() or abs(y[0]) or 1)


def rounded(values: Any, digits: int = 3) -> str:
    """Write numbers as mgcv does in a family's name, but keep some digits of very small ones."""
    shown = (
        f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{round(value, digits):.10g}"
        for value in np.ravel(values)
    )
    return ",".join(shown)
