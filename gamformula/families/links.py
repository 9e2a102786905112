"""Link functions, each described by its inverse: the mean as a function of the linear predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from gamformula.errors import FormulaError, choose
from gamformula.linalg import Array

_TINY = 1e-300


class Link(ABC):
    """Maps the linear predictor η to the mean μ."""

    name: str
    plain_state = True  # its attributes are plain data, so it can be saved

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """Return η."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Return μ, or NaN where η is outside the link's range."""

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """Return dμ/dη."""

    @abstractmethod
    def bend(self, eta: Array) -> tuple[Array, Array]:
        """Return the first and second derivatives of log|dμ/dη|, which stay finite in the tails."""

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        """Return the logs of μ, of 1 − μ and of |dμ/dη|, for a mean that is a probability."""
        mean = self.mean(eta)
        return np.log(mean), np.log1p(-mean), np.log(np.abs(self.slope(eta)))


@dataclass(frozen=True)
class Power(Link):
    """η = μ ** exponent."""

    name: str
    exponent: float
    record_entries: ClassVar = {"name": "name", "exponent": "exponent"}

    def link(self, mean: Array) -> Array:
        return mean**self.exponent

    def mean(self, eta: Array) -> Array:
        mean = eta ** (1 / self.exponent)
        return mean if abs(self.exponent) == 1 else np.where(eta > 0, mean, np.nan)

    def slope(self, eta: Array) -> Array:
        return eta ** (1 / self.exponent - 1) / self.exponent

    def bend(self, eta: Array) -> tuple[Array, Array]:
        if self.exponent == 1:
            return 0.0, 0.0
        first = (1 / self.exponent - 1) / eta
        return first, -first / eta


class Log(Link):
    """η = log μ."""

    name = "log"

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta) + _TINY

    slope = mean

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return 1.0, 0.0

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        return eta, np.log(-np.expm1(eta)), eta


class ProbabilityLink(Link):
    """A link whose inverse is a distribution function. Subclasses give its logarithms."""

    def mean(self, eta: Array) -> Array:
        return np.exp(self.log_probabilities(eta)[0])

    def slope(self, eta: Array) -> Array:
        return np.exp(self.log_probabilities(eta)[2])


class Logit(ProbabilityLink):
    """η = log(μ / (1 − μ))."""

    name = "logit"

    def link(self, mean: Array) -> Array:
        return special.logit(mean)

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return -np.tanh(eta / 2), -2 * self.slope(eta)

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        shared = np.log1p(np.exp(-np.abs(eta)))
        success, failure = np.minimum(eta, 0) - shared, np.minimum(-eta, 0) - shared
        return success, failure, success + failure


class Probit(ProbabilityLink):
    """μ is the normal distribution function of η."""

    name = "probit"

    def link(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return -eta, -1.0

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        return special.log_ndtr(eta), special.log_ndtr(-eta), -(eta**2 + np.log(2 * np.pi)) / 2


class ComplementaryLogLog(ProbabilityLink):
    """η = log(−log(1 − μ))."""

    name = "cloglog"

    @staticmethod
    def _hazard(eta: Array) -> Array:
        # Past this, μ is 1 to within exp(-1e13), and η - hazard would lose η to rounding.
        return np.exp(np.minimum(eta, 30)) + _TINY

    def link(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return 1 - self._hazard(eta), -self._hazard(eta)

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        hazard = self._hazard(eta)
        return np.log(-np.expm1(-hazard)), -hazard, np.log(hazard) - hazard


class Cauchit(ProbabilityLink):
    """μ is the Cauchy distribution function of η."""

    name = "cauchit"

    def link(self, mean: Array) -> Array:
        return np.tan(np.pi * (mean - 0.5))

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return -2 * eta / (1 + eta**2), 2 * (eta**2 - 1) / (1 + eta**2) ** 2

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        success, failure = np.arctan2(1, -eta) / np.pi, np.arctan2(1, eta) / np.pi
        return np.log(success), np.log(failure), -np.log(np.pi * (1 + eta**2))


@dataclass(frozen=True)
class ShiftedLog(Link):
    """η = log(μ − floor)."""

    floor: float
    name = "logb"

    def link(self, mean: Array) -> Array:
        return np.log(mean - self.floor)

    def mean(self, eta: Array) -> Array:
        return self.floor + np.exp(eta)

    def slope(self, eta: Array) -> Array:
        return np.exp(eta)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return 1.0, 0.0


@dataclass(frozen=True)
class BoundedLogit(Link):
    """A logit, stretched so that μ lies between two limits."""

    lowest: float
    highest: float
    name = "logit"

    def link(self, mean: Array) -> Array:
        return special.logit((mean - self.lowest) / (self.highest - self.lowest))

    def mean(self, eta: Array) -> Array:
        return self.lowest + (self.highest - self.lowest) * special.expit(eta)

    def slope(self, eta: Array) -> Array:
        return (self.highest - self.lowest) * LINKS["logit"].slope(eta)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return LINKS["logit"].bend(eta)


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Power("identity", 1),
        Power("inverse", -1),
        Power("sqrt", 0.5),
        Power("1/mu^2", -2),
        Log(),
        Logit(),
        Probit(),
        ComplementaryLogLog(),
        Cauchit(),
    )
}


def power(exponent: float = 1.0) -> Link:
    """Return the link η = μ ** exponent. As in R, an exponent of zero or less gives the log.

    Parameters
    ----------
    exponent : float, default 1

    Returns
    -------
    Link
    """
    if not isinstance(exponent, int | float | np.number) or not np.isfinite(exponent):
        raise FormulaError(f"the exponent of a power link must be a finite number, not {exponent!r}")
    if exponent <= 0:
        return LINKS["log"]
    named = {1: LINKS["identity"], 0.5: LINKS["sqrt"]}
    return named.get(exponent) or Power(f"mu^{exponent:.3g}", float(exponent))


def read_link(link: str | Link | None, family: str, choices: tuple[str, ...], powers: bool = False) -> Link:
    """Return one of a family's links: the first by default. With `powers`, any `power` is allowed too."""
    if powers and isinstance(link, Power):
        return link
    name = link.name if isinstance(link, Link) else link
    return LINKS[choose(f"{family} link", choices[0] if name is None else name, choices)]
