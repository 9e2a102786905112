"""Forecasts that carry the residuals of past rows forward.

Let row i have the fitted mean μᵢ and, at a scale of one, the standard deviation σᵢ. The process gives the weights W
by which past errors forecast new ones. With the Pearson residuals r, the best linear forecast is

    mᵢ = μᵢ + σᵢ·(Wr)ᵢ.

The coefficients move μᵢ, but they move the residuals the other way. With sᵢ = σᵢ / (dμ/dη), an error δ in them
moves the forecast, on the scale of the link, by

    dᵢᵀδ,    dᵢ = xᵢ − sᵢ·Σⱼ Wᵢⱼ xⱼ / sⱼ.

A new response keeps its family's distribution, and the process acts on its normal score: a Gaussian copula. For
Gaussian errors all of this is exact.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.design.layout import Layout
from gamformula.families import Family, Gaussian, Response
from gamformula.fit.processes import Conditional, Places, Process
from gamformula.formula.rows import Rows
from gamformula.inference.bands import times_block
from gamformula.inference.statistics import quantile_residuals, residuals
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.parallel import split_rows

_RUN_NUMBERS = 2**21
_NEAREST_LIMIT = 0.01  # a forecast keeps this share of the fitted mean's distance from a limit of its range


class PlacedRows(NamedTuple):
    """Some rows, with their places, their prior weights and their fitted linear predictors of shape (n, 1)."""

    rows: Rows
    places: Places
    weights: Array
    eta: Array

    def take(self, rows: Array | slice) -> "PlacedRows":
        return PlacedRows(self.rows.take(rows), self.places.take(rows), self.weights[rows], self.eta[rows])


@dataclass(frozen=True)
class Forecast:
    """The `new` rows, given the `response` of the `past` ones. Those are only the ones that matter."""

    family: Family
    scale: float
    process: Process
    past: PlacedRows
    response: Response
    new: PlacedRows
    errors: Conditional

    @classmethod
    def of(
        cls,
        family: Family,
        scale: float,
        process: Process,
        past: PlacedRows,
        response: Response,
        new: PlacedRows,
    ) -> "Forecast":
        errors = process.condition(past.places, new.places)
        return cls(family, scale, process, past.take(errors.rows), response.take(errors.rows), new, errors)

    def _deviations(self, rows: PlacedRows) -> Array:
        """Return σ, as a column."""
        return np.sqrt(self.family.response_variance(rows.eta, rows.weights))[:, None]

    def _link_deviations(self, rows: PlacedRows) -> Array:
        """Return s, as a column."""
        return self._deviations(rows) / self.family.link.slope(rows.eta)

    @cached_property
    def eta(self) -> Array:
        """The link of the forecast m."""
        family, fitted = self.family, self.family.mean(self.new.eta)[:, None]
        pearson = residuals(family, self.response, self.past.eta, "pearson")
        means = fitted + self._deviations(self.new) * self.errors.forecast(pearson[:, None])
        beyond = np.array([-1.0, 2.0])
        has_floor, has_ceiling = ~(family.allows(beyond) & np.isfinite(family.link.link(beyond)))
        if has_floor:
            means = np.maximum(means, _NEAREST_LIMIT * fitted)
        if has_ceiling:
            means = np.minimum(means, 1 - _NEAREST_LIMIT * (1 - fitted))
        return family.link.link(means)

    @property
    def stretch(self) -> Array:
        """What turns a small change at the fitted predictors into the same change of the mean at `eta`."""
        link = self.family.link
        return link.slope(self.new.eta) / link.slope(self.eta)

    @cached_property
    def scores(self) -> Array:
        """The expected normal score of each new response, as a column."""
        if isinstance(self.family, Gaussian):  # the general way stops at ±8
            past = residuals(self.family, self.response, self.past.eta, "scaled.pearson", self.scale)
        else:
            middles = np.full(len(self.past.eta), 0.5)
            past = quantile_residuals(self.family, self.response, self.past.eta, self.scale, middles)
        return self.errors.forecast(past[:, None])

    def variances(self, layout: Layout, covariance: Symmetric, wanted: Collection[str]) -> Array:
        """Return each dᵀVd, shape (n, 1, 1), for the covariance V of the layout's coefficients."""
        variances, places = np.zeros(len(self.new.eta)), self.new.places
        order = np.lexsort([*places.points.T, places.groups])
        for run in split_rows(len(order), max(_RUN_NUMBERS // layout.size, 1)) if len(order) else ():
            new = self.new.take(order[run])
            errors = self.process.condition(self.past.places, new.places)
            past = self.past.take(errors.rows)
            own = layout.all_columns(new.rows, wanted)
            earlier = layout.all_columns(past.rows) if len(errors.rows) else own[:0]
            used = np.flatnonzero(own.any(axis=0) | earlier.any(axis=0))
            carried = errors.forecast(earlier[:, used] / self._link_deviations(past))
            gradients = own[:, used] - self._link_deviations(new) * carried
            variances[order[run]] = np.sum(times_block(gradients, covariance, used) * gradients, axis=1)
        return np.maximum(variances, 0)[:, None, None]

    def interval_scores(self, variances: Array, multiple: float) -> tuple[Array, Array]:
        """Return the normal scores of a prediction interval's ends, given the `variances` of the forecasts.

        They are scores under the distribution that ignores the past but has those variances. In a score's units,
        let those be u, and let the error have the variance v. Then the ends are (score ± multiple·√(v + u)) / √(1 + u).
        """
        shares = variances.ravel() / (self.scale * self._link_deviations(self.new).ravel() ** 2)
        half = multiple * np.sqrt(self.errors.variances + shares)
        low, high = (self.scores[:, 0] + sign * half for sign in (-1, 1))
        return low / np.sqrt(1 + shares), high / np.sqrt(1 + shares)

    def quantile_scores(self, probability: float) -> Array:
        """Return the normal scores of a quantile, taking the coefficients as known."""
        return self.scores[:, 0] + special.ndtri(probability) * np.sqrt(self.errors.variances)

    def moves(self, past_etas: Array) -> Array:
        """Return how far the new rows' errors move, in units of σ, under other past predictors: a column for each."""
        return -self.errors.forecast((past_etas - self.past.eta) / self._link_deviations(self.past))

    def eta_draws(self, etas: Array, past_etas: Array) -> Array:
        """Return the link of the forecast under draws of the new and the past predictors."""
        moves = etas - self.new.eta + self._link_deviations(self.new) * self.moves(past_etas)
        return self.eta + self.stretch * moves

    def score_draws(self, past_etas: Array, rng: np.random.Generator) -> Array:
        """Draw the new responses' normal scores, one path for each draw of the past predictors.

        How far a path will stray from its forecast is simulated by forecasting a simulated past.
        """
        known, places = len(self.past.eta), self.past.places.joined(self.new.places)
        strays = [
            errors[known:] - self.errors.forecast(errors[:known])
            for errors in error_draws(self.process, places, rng, past_etas.shape[1])
        ]
        return self.scores + self.moves(past_etas) / np.sqrt(self.scale) + np.hstack(strays)


def error_draws(process: Process, places: Places, rng: np.random.Generator, count: int) -> Iterator[Array]:
    """Yield draws of the errors as columns, a batch at a time."""
    for batch in split_rows(count, max(_RUN_NUMBERS // max(len(places), 1), 1)):
        size = batch.stop - batch.start
        yield process.draw(places, rng, size) if len(places) else np.zeros((0, size))
