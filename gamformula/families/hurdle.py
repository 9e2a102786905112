"""Counts in two stages: whether there are any, and how many if so."""

from typing import Any

import numpy as np
from scipy import special

from gamformula.families.base import Response, require
from gamformula.families.jet import value_of
from gamformula.families.links import LINKS, Link
from gamformula.families.several import FAINT, RUNNING, SeveralPredictors, composed, diagonal
from gamformula.linalg import Array

_PRESENCE = LINKS["cloglog"]
_RARE = 1e-5


class HurdlePoisson(SeveralPredictors):
    """Zero, or else a Poisson count given that it is positive.

    The predictors are the log of the Poisson rate, and the complementary log-log of the probability of
    presence, that is, of a positive count.
    """

    name, predictors, discrete = "ziplss", 2, True
    unimodal_links = ("log",)
    links, later_links = ("log",), ("cloglog",)
    listed_links, logs_are_implied = (("identity",),), True

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": LINKS["log"], "rate": self.link, "presence": _PRESENCE}

    @property
    def predictor_names(self) -> list[str]:
        return ["log_rate", "cloglog_presence"]

    def responses(self, eta: Array) -> Array:
        return np.column_stack([self.mean(eta), np.exp(eta[:, 0]), _PRESENCE.mean(eta[:, 1])])

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require((y >= 0) & (y == np.round(y)), y, "the ziplss family needs whole numbers from 0 up")
        return response

    def flat_start(self, mean: float) -> Array:
        return np.array([np.log(max(mean, 1.0)), 0.0])

    def start(self, response: Response, mean: float) -> Array:
        present = response.y > 0
        rates = np.where(present, response.y, max(mean, 1.0))
        return np.column_stack([np.log(rates), _PRESENCE.link(0.25 + present / 2)])

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        positive = _log_positive(eta[1]) + _log_truncated(response.y, eta[0])
        return np.where(response.y > 0, positive, -np.exp(eta[1]))

    def restraint(self, *eta: Any) -> Any:
        return FAINT * sum(special.log_expit(own) + special.log_expit(-own) for own in eta)

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        (rate, hazard), (rate_move, hazard_move) = np.exp(eta.T), moves.T
        return {
            "the probability of a positive count runs to zero": (hazard < _RARE) & (hazard_move < -RUNNING),
            "the probability of a zero runs to zero": (hazard > -np.log(_RARE)) & (hazard_move > RUNNING),
            "the probability of a count above one runs to zero": (rate < _RARE) & (rate_move < -RUNNING),
        }

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        y = np.maximum(response.y, 2)
        rate = y + special.lambertw(-y * np.exp(-y)).real  # at which the truncated mean is y
        return np.where(response.y > 1, _log_truncated(y, np.log(rate)), 0)

    def expected_information(self, response: Response, eta: Array) -> Array:
        present, absent, slope = _PRESENCE.log_probabilities(eta[:, 1])
        mean = _truncated_mean(eta[:, 0])
        variance = mean * np.maximum(1 - mean + np.exp(eta[:, 0]), 0)
        return diagonal(np.exp(present) * variance, np.exp(2 * slope - present - absent))

    def mean(self, eta: Array) -> Array:
        return _PRESENCE.mean(eta[:, 1]) * _truncated_mean(eta[:, 0])

    def response_variance(self, eta: Array, weights: Array) -> Array:
        mean = self.mean(eta)
        return mean * (1 - mean + np.exp(eta[:, 0]))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        rate = self.link.mean(eta[:, 0])
        above = special.gammainc(np.floor(np.maximum(y, 0)) + 1, rate) / special.gammainc(1, rate)
        return np.where(y < 0, 0, 1 - _PRESENCE.mean(eta[:, 1]) * above)

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        # Given any event in a unit of time, draw the time of the first, then the number after it.
        rate = np.exp(eta[:, 0])
        remaining = np.maximum(rate + np.log1p(rng.random(len(eta)) * np.expm1(-rate)), 0)
        return (rng.random(len(eta)) < _PRESENCE.mean(eta[:, 1])) * (1.0 + rng.poisson(remaining))


def _truncated_mean(log_rate: Array) -> Array:
    return 1 / special.exprel(-np.exp(log_rate))


def _log_positive(log_rate: Any) -> Any:
    """Return the log probability that a Poisson count is positive."""
    rate = np.exp(np.clip(value_of(log_rate), -700, 7))
    slope = 1 / special.exprel(rate)
    bend = 1 - slope - rate  # the derivative of the log of the slope
    derivatives = [slope, slope * bend, slope * (bend * (bend - slope) - rate)]
    return composed(log_rate, [np.log(-np.expm1(-rate)), *derivatives])


def _log_truncated(y: Array, log_rate: Any) -> Any:
    """Return the log probability of a count, given that it is positive."""
    # Measured from the count itself, so that large counts lose no digits that depend on the rate.
    y = np.maximum(y, 1)
    gap = log_rate - np.log(y)
    return y * (gap - np.expm1(gap)) - _log_positive(log_rate) + (y * np.log(y) - y - special.gammaln(y + 1))
