"""Successes out of trials. The tails are handled in logarithms, so no probability is ever clipped."""

import numpy as np
from scipy import special

from gamformula.errors import UnsuitableData, listing
from gamformula.families.base import Derivatives, Edge, Response, require, zero_limits
from gamformula.families.exponential import ExponentialFamily, Quasi, is_integral
from gamformula.families.links import Power, ProbabilityLink
from gamformula.linalg import Array


class Binomial(ExponentialFamily):
    """Binary outcomes and proportions. Links: logit, probit, cloglog, cauchit, log, identity.

    The response is 0 or 1, logical, a two-level factor whose first level is failure, a proportion with
    the numbers of trials as weights, or ``cbind(successes, failures)``.
    """

    name, links = "binomial", ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    unimodal_links = ("logit", "probit", "cloglog", "log", "identity")
    discrete = True
    counts_trials = True

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if len(levels) > 2:
            raise UnsuitableData(
                f"the {self.name} family needs two outcomes, but there are {len(levels):,}: "
                f"{listing(levels)}. "
                f'Say which is success, as in I(y == "{levels[-1]}").'
            )
        if y.ndim == 1:
            require((y >= 0) & (y <= 1), y, f"the {self.name} family needs values from 0 to 1")
            return Response(y, weights)
        if y.shape[1] != 2:
            raise UnsuitableData("the response must be cbind(successes, failures)")
        require((y >= 0) & np.isfinite(y), y, "successes and failures must be finite and not negative")
        trials = y.sum(axis=1)
        return Response(y[:, 0] / np.where(trials > 0, trials, 1), weights * trials, trials)

    def doubt(self, response: Response) -> str | None:
        y, trials = response.y, response.weights if response.trials is None else response.trials
        whole = (y == 0) | (y == 1) | is_integral(y * trials)
        if self.scale is None or whole.all():
            return None
        return (
            "has proportions that are not whole successes out of their trials, such as "
            f"{y[whole.argmin()]:g}. "
            'Pass the numbers of trials as `weights`, or use family="quasibinomial".'
        )

    def start(self, response: Response, mean: float) -> Array:
        trust = np.clip((response.weights - 1) / (response.weights + 1), 0, 0.9)
        return self.link.link(mean + trust * (response.y - mean))[:, None]

    def boundary(self, response: Response) -> Array | None:
        if isinstance(self.link, Power):
            return None
        return ((response.y == 1) & isinstance(self.link, ProbabilityLink)).astype(np.int8) - (
            response.y == 0
        )

    @property
    def boundary_descriptions(self) -> tuple[str, str]:
        return "no positive case", "no negative case"

    def mean_limits(self) -> list[Edge]:
        ones = Edge.of_link(1.0, 1.0, "every case is positive", self.link)
        if isinstance(self.link, Power):
            return [*zero_limits(self.link), ones]
        return [ones] if self.link.name == "log" else []

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def log_variance_slope(self, mean: Array) -> Array:
        return (1 - 2 * mean) / self.variance(mean)

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))

    def deviance(self, response: Response, eta: Array) -> Array:
        return self.derivatives(response, eta, expected=True).deviance

    def _log_slopes(self, log_success: Array, log_failure: Array, log_slope: Array) -> tuple[Array, Array]:
        """Return the derivatives in η of log μ and of −log(1 − μ), given the link's `log_probabilities`."""
        up, down = np.exp(log_slope - log_success), np.exp(log_slope - log_failure)
        return (-up, -down) if isinstance(self.link, Power) and self.link.exponent < 0 else (up, down)

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        y, weights, eta = response.y, response.weights, eta[:, 0]
        if self.canonical:
            odds = np.exp(-np.abs(eta))  # of the less likely outcome
            likely = 1 / (1 + odds)
            residual = y - (eta > 0)
            loss = np.log1p(odds) - residual * eta
            score, information = residual + np.where(eta > 0, odds, -odds) * likely, odds * likely * likely
        else:
            log_success, log_failure, log_slope = self.link.log_probabilities(eta)
            up, down = self._log_slopes(log_success, log_failure, log_slope)
            loss, score = -y * log_success - (1 - y) * log_failure, y * up - (1 - y) * down
            bend = self.link.bend(eta)[0]
            information = up * down if expected else y * up * (up - bend) + (1 - y) * down * (down + bend)
        if ((y > 0) & (y < 1)).any():
            loss -= special.entr(y) + special.entr(1 - y)
        return Derivatives(
            2 * weights * loss, (weights * score)[:, None], (weights * information)[:, None, None]
        )

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        y, eta = response.y, eta[:, 0]
        if self.canonical:
            odds = np.exp(-np.abs(eta))
            likely = 1 / (1 + odds)
            gradient = np.copysign(odds * (1 - odds), -eta) * likely * likely * likely
        else:
            log_success, log_failure, log_slope = self.link.log_probabilities(eta)
            up, down = self._log_slopes(log_success, log_failure, log_slope)
            bend, bend_slope = self.link.bend(eta)
            if expected:
                gradient = up * down * (2 * bend - up + down)
            else:
                gradient = (1 - y) * down * ((bend + down) * (bend + 2 * down) + bend_slope)
                gradient -= y * up * ((bend - up) * (bend - 2 * up) + bend_slope)
        return (response.weights * gradient)[:, None, None, None]

    def saturated_constant(self, response: Response) -> float:
        y, trials = response.y, response.weights if response.trials is None else response.trials
        mixed = (y > 0) & (y < 1)
        y, trials, copies = y[mixed], trials[mixed], (response.weights / trials)[mixed]
        successes = np.round(y * trials)
        ways = -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)
        return float(copies @ (ways - trials * (special.entr(y) + special.entr(1 - y))))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        trials = np.maximum(np.round(weights), 1)
        successes = np.floor(y * trials + 1e-9)
        below = special.betaincc(successes + 1, trials - successes, np.clip(self.mean(eta), 0, 1))
        return np.where(successes < 0, 0, np.where(successes >= trials, 1, below))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        trials = np.maximum(np.round(weights), 1).astype(int)
        return rng.binomial(trials, np.clip(self.mean(eta), 0, 1)) / trials


class QuasiBinomial(Quasi, Binomial):
    """Proportions with variance proportional to the binomial's. Links as for `Binomial`."""

    name = "quasibinomial"

    def _beta(self, eta: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """Return the beta distribution with the right mean and variance, as far as one exists."""
        mean, size = np.clip(self.mean(eta), 1e-12, 1 - 1e-12), np.maximum(weights / scale - 1, 1e-3)
        return mean * size, (1 - mean) * size

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.betainc(*self._beta(eta, weights, scale), np.clip(y, 0, 1))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return rng.beta(*self._beta(eta, weights, scale))
