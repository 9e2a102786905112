"""What the families with several linear predictors share."""

from abc import abstractmethod
from copy import copy
from typing import Any, ClassVar

import numpy as np

from gamformula.errors import choose
from gamformula.families.base import Family, Response
from gamformula.families.jet import Jet, value_of
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array

FAINT = 1e-9  # the weight of a restraint, against one for a row
RUNNING = 0.02  # a linear predictor is running off if, unrestrained, a Newton step would move it this far
SCALE_FLOOR = 1e-6  # as a share of the response's own spread


class SeveralPredictors(LikelihoodFamily):
    """A likelihood in several linear predictors, which may be greatest where one of them is infinite.

    A `restraint` keeps the optimum finite, and moves no fit measurably that is away from such limits.

    Parameters
    ----------
    link : str, optional
        The link of the first linear predictor.
    """

    links: tuple[str, ...] = ("identity",)  # the default first
    later_links: tuple[str, ...] = ()

    def __init__(self, link: str | None = None) -> None:
        self.link = LINKS[choose(f"{self.name} link", self.links[0] if link is None else link, self.links)]

    @property
    def link_names(self) -> str:
        return " ".join((self.link.name, *self.later_links))

    @abstractmethod
    def free_log_density(self, response: Response, *eta: Any) -> Any:
        """Return each row's log density without the restraint."""

    @abstractmethod
    def restraint(self, *eta: Any) -> Any:
        """Return what is added to each row's log density to keep the optimum finite."""

    @abstractmethod
    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        """Mark the rows in each kind of trouble, given how their predictors would move if unrestrained."""

    def log_density(self, response: Response, *eta: Any) -> Any:
        return self.free_log_density(response, *eta) + self.restraint(*eta)

    def deviance(self, response: Response, eta: Array) -> Array:
        gap = self.peak_log_density(response, eta) - self.free_log_density(response, *eta.T)
        return 2 * response.weights * gap

    def restraint_score(self, response: Response, eta: Array) -> Array:
        """Return the derivatives of the weighted restraint, shape (n, K)."""
        slopes = self.restraint(*Jet.variables(eta, 1)).derivatives(1, self.predictors)
        return response.weights[:, None] * slopes


class LocationScale(SeveralPredictors):
    """A family whose first two predictors are a location and the log of a scale, in the response's units.

    Attributes
    ----------
    log_spread : float
        The log of a scale that is wide enough to start from.
    log_floor : float
        The log of the scale at which the restraint takes hold.
    """

    log_spread = 0.0
    log_floor = float(np.log(SCALE_FLOOR))
    record_entries: ClassVar = {"start_log_scale": "log_spread", "least_log_scale": "log_floor"}

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Family:
        family = copy(self)
        wide, typical = scale_estimates(response.y)
        family.log_spread, family.log_floor = float(np.log(wide)), float(np.log(SCALE_FLOOR * typical))
        return family

    def flat_start(self, mean: float) -> Array:
        start = np.zeros(self.predictors)
        start[:2] = self.link.link(np.float64(mean)), self.log_spread
        return start

    def start(self, response: Response, mean: float) -> Array:
        # With no residuals, the first step smooths the response and leaves the other predictors flat.
        eta = super().start(response, mean)
        positive = np.maximum(response.y, abs(mean) / 10)
        eta[:, 0] = response.y if self.link.name == "identity" else self.link.link(positive)
        eta[:, 1] += 0.5  # which that step takes off again
        return eta

    def restraint(self, *eta: Any) -> Any:
        return -0.5 * np.exp(2 * (self.log_floor - eta[1]))

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        vanishing = (eta[:, 1] < self.log_floor + 5) & (moves[:, 1] < -RUNNING)
        return {f"the {list(self.outputs)[1]} runs to zero": vanishing}


def scale_estimates(values: Array) -> tuple[float, float]:
    """Return two positive measures of spread: one that spans all the values, and one that ignores outliers."""
    gaps = np.abs(values - np.median(values))
    if not gaps.any():
        return 1.0, 1.0
    return float(max(values.std(), gaps.max() / 20)), float(np.median(gaps[gaps > 0]))


def composed(x: Any, derivatives: list[Any]) -> Any:
    """Return a function of an array or a jet, given its value and first three derivatives."""
    return x.apply(derivatives) if isinstance(x, Jet) else derivatives[0]


def inverse_link(link: Link, eta: Any) -> Any:
    """Return a link's inverse at an array or a jet."""
    if link.name == "identity":
        return eta
    at = value_of(eta)
    slope, (bend, bend_slope) = link.slope(at), link.bend(at)
    return composed(eta, [link.mean(at), slope, slope * bend, slope * (bend * bend + bend_slope)])


def diagonal(*entries: Array) -> Array:
    """Return a diagonal matrix for each row, shape (n, K, K)."""
    return np.column_stack(entries)[:, :, None] * np.eye(len(entries))
