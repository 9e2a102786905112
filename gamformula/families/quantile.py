"""Quantile regression by a smoothed pinball loss (Fasiolo and others 2021)."""

from copy import copy
from typing import ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError
from gamformula.families.base import Derivatives, Response
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.linalg import Array

_BANDWIDTH = 0.5  # about 0.13 standard deviations at a normal 0.9 quantile, with 100 rows per df
_FEWEST_BEYOND = 10


class Quantile(LikelihoodFamily):
    """A quantile of the response, with no assumption about its distribution.

    A residual z, in units of its row's spread, costs ``rate * ((level - 1) * z + h * log(1 + exp(z / h)))``.
    `gam` chooses the bandwidth h and the learning rate. A response's `extra` columns, which it supplies
    too, are each row's spread and a first estimate of its quantile.

    Parameters
    ----------
    probability : float, default 0.5
        The share of responses that lie below the curve.
    link : {"identity"}

    Attributes
    ----------
    bandwidth, rate : float
    level : float
        The probability, adjusted so that smoothing the loss does not move its minimum.
    """

    name = "quantile"
    unimodal_links = ("identity",)
    has_mean = False
    bandwidth, rate, density = 1.0, 1.0, 0.25
    record_entries: ClassVar = {
        "probability": "probability",
        "adjusted_probability": "level",
        "bandwidth": "bandwidth",
        "learning_rate": "rate",
        "density": "density",
    }

    def __init__(self, probability: float = 0.5, link: str = "identity") -> None:
        if not (isinstance(probability, int | float | np.floating) and 0 < probability < 1):
            raise FormulaError(
                f"a quantile must be one number between 0 and 1, such as 0.9, not {probability!r}"
            )
        if link != "identity":
            raise FormulaError(
                f"the quantile family has only the identity link, not {link!r}. Transform the response "
                "instead: the quantile of log(y) is the log of the quantile of y."
            )
        self.probability = self.level = float(probability)

    def __repr__(self) -> str:
        return f"Quantile({self.probability:g})"

    @property
    def title(self) -> str:
        return f"quantile({self.probability:g})"

    @property
    def outputs(self) -> dict:
        return {"quantile": self.link}

    def calibrated(self, residuals: Array, weights: Array, rows_per_df: float) -> Self:
        """Return a copy tuned to standardised residuals, with so many rows for each degree of freedom.

        The bandwidth shrinks as the cube root of the rows that inform the tail. The rate makes the
        variance of the score equal the information, so that the posterior is as wide as the sampling
        distribution.
        """
        family, tail = copy(self), min(self.probability, 1 - self.probability)
        low, middle, high = weighted_quantiles(
            residuals, weights, self.probability + tail * np.array([-0.5, 0, 0.5])
        )
        width = max(high - low, tail / 10)  # tied responses leave no width at all
        family.bandwidth = float(_BANDWIDTH * width * min(rows_per_df * tail, 1e12) ** (-1 / 3))
        below = special.expit((middle - residuals) / family.bandwidth)
        # Where ties make an atom, the share below it is no guide to the level.
        family.level = float(
            np.clip(np.average(below, weights=weights), *(self.probability + tail * np.array([-0.25, 0.25])))
        )
        family.density = float(np.average(below * (1 - below), weights=weights) / family.bandwidth)
        scatter = np.average(weights * (family.level - below) ** 2, weights=weights)
        family.rate = float(family.density / max(scatter, tail * weights.mean() / 10))
        return family

    def sparse_tail(self, rows: int, edf: float) -> list[str]:
        """Warn if too few rows lie beyond the quantile to place it."""
        beyond = rows * min(self.probability, 1 - self.probability)
        if beyond >= max(_FEWEST_BEYOND, 2 * edf):
            return []
        return [
            f"only about {beyond:.3g} of the {rows:,} rows lie beyond the {self.probability:g} quantile, too few "
            "for this model, so the curve and its intervals are unreliable. Use fewer terms or a less "
            "extreme quantile."
        ]

    def _standardised(self, response: Response, eta: Array) -> tuple[Array, Array | float]:
        """Return the residuals in bandwidths, and each row's bandwidth in the response's units."""
        width = self.bandwidth * (1.0 if response.extra is None else response.extra[:, 0])
        return (response.y - eta) / width, width

    def start(self, response: Response, mean: float) -> Array:
        return response.y[:, None] if response.extra is None else response.extra[:, 1:]

    def log_density(self, response: Response, *eta: Array) -> Array:
        z = self._standardised(response, eta[0])[0]
        return -self.rate * self.bandwidth * ((self.level - 1) * z + np.logaddexp(0, z))

    def peak_log_density(self, response: Response, eta: Array) -> float:
        return -self.rate * self.bandwidth * float(special.entr(self.level) + special.entr(1 - self.level))

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        z, width = self._standardised(response, eta[:, 0])
        below, slope = special.expit(-z), response.weights * self.rate * self.bandwidth / width
        bend = self.density * self.bandwidth if expected else below * special.expit(z)
        return Derivatives(
            self.loss(response, eta),
            (slope * (self.level - below))[:, None],
            (slope * bend / width)[:, None, None],
        )

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        z, width = self._standardised(response, eta[:, 0])
        information = self.derivatives(response, eta).information[:, 0, 0]
        return ((not expected) * information * np.tanh(z / 2) / width)[:, None, None, None]

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return np.nan  # the loss is tuned to each model, so it cannot rank them


def weighted_quantiles(values: Array, weights: Array, shares: Array) -> Array:
    """Return quantiles, placing each value at the middle of its weight."""
    order = np.argsort(values)
    places = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(shares * weights.sum(), places, values[order])
