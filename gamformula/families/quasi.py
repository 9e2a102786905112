"""A mean and a variance function, with no distribution behind them (Wedderburn 1974)."""

from copy import copy
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from gamformula.errors import UnsuitableData, choose
from gamformula.families.base import Derivatives, Edge, Response, require, zero_limits
from gamformula.families.binomial import QuasiBinomial
from gamformula.families.exponential import (
    ExponentialFamily,
    Gamma,
    Gaussian,
    InverseGaussian,
    Quasi,
    QuasiPoisson,
)
from gamformula.families.links import LINKS, Link, ProbabilityLink
from gamformula.linalg import Array

VARIANCES: dict[str, type[ExponentialFamily]] = {
    "constant": Gaussian,
    "mu(1-mu)": QuasiBinomial,
    "mu": QuasiPoisson,
    "mu^2": Gamma,
    "mu^3": InverseGaussian,
}
_NEAR_ZERO = 1e-8  # as a share of the mean response
_TRACE = 1e-8  # as a share of that


class QuasiLikelihood(Quasi):
    """Any link with any of five variance functions, and an estimated scale: R's `quasi`.

    Parameters
    ----------
    link : str or Link, default "identity"
        Any of `LINKS`, or a `power`.
    variance : {"constant", "mu(1-mu)", "mu", "mu^2", "mu^3"}

    Attributes
    ----------
    like : ExponentialFamily
        The family with that variance and link. It supplies the deviance, and the shape of simulated responses.
    near_zero : float
        Under "mu^2" a zero has an infinite deviance. Its loss is measured from a mean of this size instead.
    """

    name, links = "quasi", tuple(LINKS)
    outputs_are_linked = True
    near_zero = 1.0
    record_entries: ClassVar = {
        "like": "like",
        "near_zero": "near_zero",
        "least_squares": "linear",
        "discrete": "discrete",
        "counts_trials": "counts_trials",
    }

    def __init__(self, link: str | Link | None = None, variance: str = "constant") -> None:
        super().__init__(link)
        written = variance.replace(" ", "") if isinstance(variance, str) else variance
        self.like = VARIANCES[choose("quasi variance", written, VARIANCES)]().with_link(self.link)
        self.canonical, self.linear = self.like.canonical, self.like.linear
        self.discrete, self.counts_trials = self.like.discrete, self.like.counts_trials

    def __repr__(self) -> str:
        return f"QuasiLikelihood(link={self.link.name!r}, variance={self.variance_name!r})"

    @property
    def variance_name(self) -> str:
        """R's name for the variance function."""
        return next(name for name, kind in VARIANCES.items() if type(self.like) is kind)

    @property
    def title(self) -> str:
        return f"quasi({self.variance_name})"

    @property
    def unimodal(self) -> bool:
        return self.like.unimodal

    @property
    def measures_zeros(self) -> bool:
        """Whether a zero's loss is measured from `near_zero`."""
        return isinstance(self.like, Gamma)

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if self.counts_trials:
            like = copy(self.like)
            like.name = self.title  # for its messages
            return like.check(y, weights, levels)
        response, rule = super().check(y, weights, levels), f"quasi with variance {self.variance_name} needs"
        if isinstance(self.like, InverseGaussian):
            require(y > 0, y, f"{rule} positive values")
        elif self.like.power:
            require(y >= 0, y, f"{rule} values of zero or more")
        return response

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        mean = np.average(response.y, weights=response.weights)
        if not np.isfinite(self.link.mean(self.link.link(mean))) or (self.link.name == "sqrt" and mean <= 0):
            raise UnsuitableData(
                f"the {self.link.name} link cannot give the mean response, which is {mean:g}"
            )
        return self.measured_from(_NEAR_ZERO * mean)

    def measured_from(self, near_zero: float) -> Self:
        """Return a copy with another `near_zero`."""
        family = copy(self)
        family.near_zero = float(near_zero)
        return family

    def start(self, response: Response, mean: float) -> Array:
        if self.counts_trials or self.linear:
            return self.like.start(response, mean)
        y = np.where(response.y / mean > 0, response.y, 0)
        y = np.minimum(y, 1) if isinstance(self.link, ProbabilityLink) else y
        return self.link.link((y + mean) / 2)[:, None]

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        result = self.like.derivatives(self._lifted(response), eta, expected)
        return result._replace(deviance=result.deviance - self._excess(response, self.near_zero))

    def loss(self, response: Response, eta: Array) -> Array:
        return self.like.deviance(self._lifted(response), eta) - self._excess(response, self.near_zero)

    def deviance(self, response: Response, eta: Array) -> Array:
        """Return the deviance as R reports it, which measures zeros from one and is never negative."""
        return np.maximum(self.like.deviance(self._lifted(response), eta) - self._excess(response, 1.0), 0)

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        return self.like.information_gradient(self._lifted(response), eta, expected)

    def _lifted(self, response: Response) -> Response:
        """Replace zeros whose deviance is infinite by a trace, which changes the score by as little."""
        if not self.measures_zeros:
            return response
        return replace(response, y=np.where(response.y == 0, _TRACE * self.near_zero, response.y))

    def _excess(self, response: Response, origin: float) -> Array | float:
        """Return how much the deviance of each lifted zero exceeds 2w(log(μ / origin) − 1)."""
        if not self.measures_zeros:
            return 0.0
        return 2 * response.weights * (response.y == 0) * np.log(origin / (_TRACE * self.near_zero))

    def mean(self, eta: Array) -> Array:
        return self.like.mean(eta)

    def variance(self, mean: Array) -> Array:
        return self.like.variance(mean)

    def log_variance_slope(self, mean: Array) -> Array:
        return self.like.log_variance_slope(mean)

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return self.like.unit_deviance(y, mean)

    def allows(self, mean: Array) -> Array:
        return self.like.allows(mean)

    def boundary(self, response: Response) -> Array | None:
        if isinstance(self.like, QuasiPoisson) and isinstance(self.link, ProbabilityLink):
            return -(response.y == 0).astype(np.int8)
        return self.like.boundary(response)

    @property
    def boundary_descriptions(self) -> tuple[str, str]:
        return self.like.boundary_descriptions

    def mean_limits(self) -> list[Edge]:
        if self.measures_zeros:
            return zero_limits(self.link) or [Edge.of_link(0.0, 0.0, "every response is zero", self.link)]
        if isinstance(self.like, QuasiPoisson) and isinstance(self.link, ProbabilityLink):
            return []  # its zeros are at a `boundary`
        return self.like.mean_limits()

    def abandoned(self, response: Response, eta: Array, mean: float) -> Array:
        return self.like.abandoned(response, eta, mean)

    def abandonment(self, excess: float) -> str | None:
        return self.like.abandonment(excess)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return self.like.cdf(y, eta, weights, scale)

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return self.like.draw(rng, eta, weights, scale)
