"""What the families with several linear predictors share."""

from abc import abstractmethod
from copy import copy
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.errors import FormulaError, choose
from gamformula.families.base import Family, Response
from gamformula.families.extended import read_numbers
from gamformula.families.jet import Jet, value_of
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link, ShiftedLog, read_link
from gamformula.linalg import Array

FAINT = 1e-9  # the weight of a restraint, against one for a row
RUNNING = 0.02  # a linear predictor is running off if, unrestrained, a Newton step would move it this far
SCALE_FLOOR = 1e-6  # as a share of the response's own spread
_LARGEST_LOG = 100.0


class SeveralPredictors(LikelihoodFamily):
    """A likelihood in several linear predictors, which may be greatest where one of them is infinite.

    A `restraint` keeps the optimum finite, and moves no fit measurably that is away from such limits.

    Parameters
    ----------
    link : str or list of str, optional
        The link of the first linear predictor, or R's list with a link for each.
    """

    links: tuple[str, ...] = ("identity",)  # the default first
    later_links: tuple[str, ...] = ()
    logs_are_implied = False  # whether R calls the first link the identity, of the log of a mean or rate
    listed_links: tuple[
        tuple[str, ...], ...
    ] = ()  # what R's list may call each later link; the default first

    def __init__(self, link: Any = None) -> None:
        self.link = read_link(self._read_links(link)[0], self.name, self.links)

    def _read_links(self, link: Any) -> list[Any]:
        """Return the first link as it was given, and R's name for each of the others."""
        if not isinstance(link, list | tuple):
            return [link, *(choices[0] for choices in self.listed_links)]
        if len(link) != 1 + len(self.listed_links):
            example = ", ".join(f'"{own[0]}"' for own in (self.links, *self.listed_links))
            raise FormulaError(
                f"the {self.name} family needs a link for each predictor, as in list({example})"
            )
        first, *later = link
        if first == "identity" and self.logs_are_implied:
            first = "log"
        pairs = enumerate(zip(later, self.listed_links, strict=True), 2)
        return [first, *(choose(f"link {k} of {self.name}", name, choices) for k, (name, choices) in pairs)]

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


class WithScale(SeveralPredictors):
    """A family whose second predictor η gives a scale of ``floor + exp(η)``. mgcv sets that floor by `b`."""

    floor = 0.0
    record_entries: ClassVar = {"floor": "floor"}

    def _set_floor(self, b: Any) -> None:
        if b is not None:
            self.floor = float(read_numbers(b, f"{self.name} b")[0])
        if self.floor < 0:
            raise FormulaError(f"{self.name} b is the least scale, so it must be zero or more, not {b!r}")

    def _set_log_floor(self, link: Any, b: Any) -> None:
        """Take `b` as the log of the floor. As in mgcv, the identity link has no floor."""
        if b is None or self._read_links(link)[1] == "identity" or (np.ndim(b) == 0 and b == -np.inf):
            return
        log_floor = read_numbers(b, f"{self.name} b")[0]
        if log_floor > _LARGEST_LOG:
            raise FormulaError(f"{self.name} b is the log of the least scale, so {b!r} is too large")
        self.floor = float(np.exp(log_floor))

    @property
    def link_names(self) -> str:
        return " ".join((self.link.name, self._scale_link.name, *self.later_links[1:]))

    @property
    def _scale_link(self) -> Link:
        return ShiftedLog(self.floor) if self.floor else LINKS["log"]

    def _log_scale(self, eta: Any) -> Any:
        """Return the log of the scale, given its predictor as an array or a jet."""
        return np.logaddexp(eta, np.log(self.floor)) if self.floor else eta

    def _log_scale_slope(self, eta: Array) -> Array:
        """Return the derivative of `_log_scale`."""
        return special.expit(eta - np.log(self.floor)) if self.floor else np.ones(len(eta))

    def _vanishing(self, eta: Array, moves: Array, log_least: float) -> dict[str, Array]:
        """Mark the rows whose scale would keep falling, below the log at which the restraint takes hold."""
        name, falling = list(self.outputs)[1], moves[:, 1] < -RUNNING
        if self.floor:
            at_floor = eta[:, 1] < max(np.log(self.floor) - 4, log_least)
            return {f"the {name} runs to its floor of {self.floor:g}, which b sets,": at_floor & falling}
        return {f"the {name} runs to zero": (eta[:, 1] < log_least) & falling}


class LocationScale(WithScale):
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
        return self._vanishing(eta, moves, self.log_floor + 5)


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
