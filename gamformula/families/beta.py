"""Proportions that are not counts out of a total."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError
from gamformula.families.base import Edge, Response, require
from gamformula.families.extended import ExtendedFamily, read_numbers, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.stirling import LOG_TWO_PI, hurwitz, stirling_remainder
from gamformula.linalg import Array


class Beta(ExtendedFamily):
    """Values between 0 and 1 with variance ``mean * (1 - mean) / (1 + theta)``: mgcv's `betar`.

    Parameters
    ----------
    theta : float, optional
        The precision: fixed if positive; if negative, its size is where the search starts. By default it
        is estimated.
    link : {"logit", "probit", "cloglog", "cauchit"}
    eps : float, optional
        Move values that are nearer than this to 0 or 1 to that distance. Without it, exact zeros and ones
        are refused, since the fit would depend on where they were moved to.
    """

    name, links = "betar", ("logit", "probit", "cloglog", "cauchit")
    unimodal_links = ("logit", "probit", "cloglog")
    record_entries: ClassVar = {"eps": "eps"}

    def __init__(self, theta: float | None = None, link: str | None = None, eps: float | None = None) -> None:
        super().__init__(theta, link)
        self.eps = None if eps is None else float(read_numbers(eps, "betar eps")[0])
        if self.eps is not None and not 1e-15 <= self.eps < 0.5:
            raise FormulaError(f"betar eps must be between 1e-15 and 0.5, not {eps!r}")

    @property
    def theta(self) -> float:
        return float(self.given[0] if self.fixed else np.exp(self.parameters[0]))

    @property
    def title(self) -> str:
        return f"Beta regression({rounded(self.theta)})"

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        super().check(y, weights, levels)
        require((y >= 0) & (y <= 1), y, "the betar family needs proportions between 0 and 1")
        if self.eps:
            return Response(np.clip(y, self.eps, 1 - self.eps), weights)
        advice = 'family="betar(eps=0.001)" moves them inwards; family="quasibinomial" allows them'
        require((y > 0) & (y < 1), y, f"the betar family allows no exact zeros or ones ({advice})")
        return Response(y, weights)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        if self.fixed:
            return self
        mean, variance = response.y.mean(), response.y.var()
        crude = np.log(mean * (1 - mean) / variance) if variance else 0.0
        return self._searching(crude if self.given is None else np.log(self.given), -10, crude + 20)

    def notes(self) -> list[str]:
        if self.fixed or self.parameters[0] < self.upper[0] - 2:
            return []
        return ["the proportions are fitted almost exactly, so the precision theta is at its upper limit."]

    def start(self, response: Response, mean: float) -> Array:
        return self.link.link(0.9 * response.y + 0.1 * mean)[:, None]

    def mean_limits(self) -> list[Edge]:
        if not self.eps:
            return []
        return [
            Edge(0.0, self.eps, "every response was moved up to eps"),
            Edge(1 - self.eps, 1.0, "every response was moved down to 1 - eps"),
        ]

    def log_density(self, response: Response, *eta: Any) -> Any:
        y, phi = response.y, self.theta
        log_mean, log_rest, _ = self.link.log_probabilities(value_of(eta[0]))
        value = _log_density(y, log_mean, log_rest, phi)
        if not isinstance(eta[0], Jet):
            return value
        a, b = phi * np.exp(log_mean), phi * np.exp(log_rest)
        first = phi * (special.logit(y) - special.digamma(a) + special.digamma(b))
        third = 2 * phi**3 * (hurwitz(3, a) - hurwitz(3, b)) if eta[0].order > 2 else None
        return self._mean_of(eta[0]).apply([value, first, -(phi**2) * _trigammas(a, b), third])

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        y, phi = response.y, self.theta
        target, logit = special.logit(y), np.log((phi * y + 0.5) / (phi * (1 - y) + 0.5))
        for _ in range(50):  # Newton's method for the best mean
            a, b = phi * special.expit(logit), phi * special.expit(-logit)
            step = (target - special.digamma(a) + special.digamma(b)) / (_trigammas(a, b) * a * b / phi)
            logit = logit + np.clip(step, -1, 1)
            if np.abs(step).max(initial=0) < 1e-6:
                break
        return _log_density(y, special.log_expit(logit), special.log_expit(-logit), phi)

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array | None:
        """Measure from the mean response, as mgcv does, though another constant would fit slightly better."""
        return None if offset.any() else self.deviance(response, offset + self.flat_start(mean))

    def expected_information(self, response: Response, eta: Array) -> Array:
        mean, rest, slope = self.theta * np.exp(self.link.log_probabilities(eta[:, 0]))
        return (slope**2 * _trigammas(mean, rest))[:, None, None]

    def response_variance(self, eta: Array, weights: Array) -> Array:
        mean = self.mean(eta)
        return mean * (1 - mean) / (1 + self.theta)

    def _shapes(self, eta: Array) -> Array:
        return self.theta * np.exp(self.link.log_probabilities(eta[:, 0])[:2]) + 1e-300

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.betainc(*self._shapes(eta), np.clip(y, 0, 1))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return np.clip(rng.beta(*self._shapes(eta)), 1e-300, 1 - 2**-53)


def _trigammas(a: Array, b: Array) -> Array:
    return hurwitz(2, np.array([a, b])).sum(axis=0)


def _log_density(y: Array, log_mean: Array, log_rest: Array, phi: float) -> Array:
    a, b, log_y, log_other = phi * np.exp(log_mean), phi * np.exp(log_rest), np.log(y), np.log1p(-y)
    divergence = a * (log_mean - log_y) + b * (log_rest - log_other)
    remainder = stirling_remainder(phi) - stirling_remainder(a) - stirling_remainder(b)
    return (np.log(phi) + log_mean + log_rest - LOG_TWO_PI) / 2 - log_y - log_other + remainder - divergence
