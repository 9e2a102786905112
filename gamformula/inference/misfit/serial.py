"""Correlation between the residuals of rows that are neighbours along a covariate."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from gamformula.inference.misfit.sample import Ordering, Residuals
from gamformula.linalg import Array

_FEWEST_PAIRS = 12
MOST_TIES = 2.5  # rows to a place, on average, unless the places are many
_FEWEST_TIED_PLACES = 100
_FADED, _MOST_LAGS = 0.08, 50  # the sum of two lags' correlations at which they have faded
_POOLED_LAGS, _POOLED_FADING = (
    np.arange(1, 11),
    0.8,
)  # the test is best for correlation that fades at this rate
_MOST_SMOOTHED = 1 / 3  # of the frequencies; beyond that, sinc describes a smooth too roughly
_SAME_GAP = 0.11  # of the usual gap; months differ by that much
_MOST_GAPS = 0.6  # the share that must be the same; working days have 0.8


class Autocorrelation(NamedTuple):
    """The correlation at one lag, the p-value for its being above zero, and the number of pairs behind it."""

    correlation: float
    p_value: float
    pairs: int


@dataclass(frozen=True)
class Series:
    """Standardised residuals in order. Rows of the same group and place are merged, so ties need no breaking.

    Attributes
    ----------
    ordering : Ordering
    values, places : ndarray
        The residuals, and the covariate at each.
    groups : ndarray of int, optional
        Each one's group, numbered from zero.
    clusters : tuple of ndarray
        Each one's cluster, for each factor of a robust covariance.
    rows : int
        How many there were before merging.
    is_tally : bool
        Whether merged rows cancelled each other, as those of a frequency table do.
    """

    ordering: Ordering
    values: Array
    places: Array
    groups: Array | None
    clusters: tuple[Array, ...]
    rows: int
    is_tally: bool = False

    @classmethod
    def of(cls, rows: Residuals, ordering: Ordering, clusters: Sequence[str] = ()) -> Self:
        order, groups = rows.order(ordering.key), None
        if ordering.groups:
            codes = _combined(rows, ordering.groups)[order]
            within = codes.argsort(kind="stable")
            order, codes = order[within], codes[within]
            groups = np.append(0, (codes[1:] != codes[:-1]).cumsum())
        values, places = rows.standardised[order], rows.columns[ordering.key][order]
        is_new = places[1:] != places[:-1]
        if groups is not None:
            is_new |= groups[1:] != groups[:-1]
        is_tally = False
        if not is_new.all():
            starts = np.append(0, np.flatnonzero(is_new) + 1)
            scores, weights = (np.add.reduceat(own[0][order], starts) for own in (rows.scores, rows.weights))
            values, places, order = scores / np.sqrt(weights), places[starts], order[starts]
            groups = None if groups is None else groups[starts]
            is_tally = values @ values / len(values) < rows.standardised @ rows.standardised / len(rows) / 2
        in_clusters = tuple(rows.columns[key][order] for key in clusters)
        return cls(ordering, values, places, groups, in_clusters, len(rows), is_tally)

    @property
    def is_tied(self) -> bool:
        """Whether many rows were merged."""
        return len(self.values) < 0.9 * self.rows

    @property
    def orders_rows(self) -> bool:
        """Whether the covariate puts the rows in sequence, or only sorts them into classes as ages would."""
        if self.rows <= MOST_TIES * len(self.values):
            return not self.is_tally
        return self.groups is None and not self.is_tally and len(self.values) >= _FEWEST_TIED_PLACES

    @cached_property
    def is_regular(self) -> bool:
        return is_evenly_spaced(self.places)

    def longest(self, count: int) -> list["Series"]:
        """Return the longest groups, each as a series of its own."""
        assert self.groups is not None
        chosen = np.argsort(-np.bincount(self.groups), kind="stable")[:count]
        marks = [self.groups == group for group in chosen]
        return [
            Series(self.ordering, self.values[own], self.places[own], None, (), own.sum()) for own in marks
        ]

    @cached_property
    def neighbours(self) -> Autocorrelation:
        """The correlation at a lag of one."""
        return self.at_lag(1)

    @property
    def is_plainly_independent(self) -> bool:
        """Whether a glance shows that the first lag is under one standard error, which spares its full test."""
        if self.groups is not None or self.clusters:
            return False
        values, share = self.values, self._smoothed(1)[0]
        least = len(values) ** -0.5 - share / (1 - share)
        return bool(values[1:] @ values[:-1] < least * (values @ values))

    @property
    def pooled(self) -> Autocorrelation:
        """The first lags together. White noise, as in counts, can thin a correlation that still lasts.

        With the weights w, this is the least-squares a of ρ(lag) = a·w(lag), and Stouffer's combination of the tests.
        """
        correlations, p_values, pairs = np.array([self.at_lag(lag) for lag in _POOLED_LAGS.tolist()]).T
        weights = np.where(np.isnan(correlations), 0, _POOLED_FADING ** (_POOLED_LAGS - 1))
        scores = special.ndtri(p_values.clip(np.finfo(float).tiny, 1 - np.finfo(float).eps))
        p_value = special.ndtr(weights @ scores / np.linalg.norm(weights))
        correlation = weights @ np.nan_to_num(correlations) / (weights @ weights)
        return Autocorrelation(float(correlation), float(p_value), int(pairs[0]))

    @cached_property
    def inflation(self) -> float:
        """How many times the variance of a mean of neighbours is raised: as under AR(1), or by 1 + 2·Σρ if more.

        The lags are summed two at a time, as Geyer's are, so that one that is low by chance does not end the sum.
        """
        first = min(self.neighbours.correlation, 0.999)
        odd_lags = range(1, _MOST_LAGS, 2)
        couples = (self.at_lag(lag).correlation + self.at_lag(lag + 1).correlation for lag in odd_lags)
        summed = 1 + 2 * sum(itertools.takewhile(lambda value: value > _FADED, couples))
        return min(max((1 + first) / (1 - first), summed), self.length)

    @property
    def length(self) -> float:
        """The mean number of residuals in a group."""
        return len(self.values) / (1 if self.groups is None else self.groups[-1] + 1)

    def at_lag(self, lag: int) -> Autocorrelation:
        """Measure the correlation of residuals so many places apart, in one group but in different clusters.

        About the mean of a group of T, independent residuals of variance v have the covariance −v/T. That is
        added back, and so is what a smooth took. The test takes the larger of the usual variance and White's,
        which allows for unequal spread.
        """
        centred, variances, shortfalls = self._centred
        earlier, later = centred[:-lag], centred[lag:]
        products = earlier * later + shortfalls[lag:]
        variances = variances[lag:]
        linked = [own[lag:] != own[:-lag] for own in self.clusters]
        if self.groups is not None:
            linked.append(self.groups[lag:] == self.groups[:-lag])
        if linked:
            kept = np.logical_and.reduce(linked)
            earlier, products, variances = earlier[kept], products[kept], variances[kept]
        pairs, total, spread = len(products), products.sum(), variances.sum()
        if pairs < _FEWEST_PAIRS or not spread > 0:
            return Autocorrelation(np.nan, 1.0, pairs)
        correlation = total / spread
        unexplained = products - correlation * earlier * earlier
        variance = max(spread**2 / pairs, unexplained @ unexplained)
        for own in self.clusters:  # the products of rows from the same two clusters are alike
            couples = np.sort([own[lag:][kept], own[:-lag][kept]], axis=0).astype(np.int64)
            sums = np.bincount(
                np.unique(couples[0] * (couples.max() + 1) + couples[1], return_inverse=True)[1], products
            )
            variance = max(variance, sums @ sums)
        share, smoothed = self._smoothed(lag)
        restored = (1 - share) * correlation + share * smoothed
        p_value = special.ndtr(-restored * spread / ((1 - share) * variance**0.5))
        return Autocorrelation(float(restored), float(p_value), pairs)

    def _smoothed(self, lag: int) -> tuple[float, float]:
        """Return the share of independent errors' variance that smooths take, and that part's correlation.

        A smooth of m degrees of freedom takes the m lowest frequencies of a series of T. Those have the
        correlation sinc(lag·m/T), so without them even independent errors look negatively correlated.
        """
        edf = self.ordering.leverage * self.rows
        if not edf:
            return 0.0, 0.0
        angle = math.pi * lag * edf / self.length
        return min(edf / len(self.values), _MOST_SMOOTHED), math.sin(angle) / angle

    @cached_property
    def _centred(self) -> tuple[Array, Array, Array]:
        """Each residual less its group's mean, and that group's v and v/T."""
        if self.groups is None:
            count = len(self.values)
            centred = self.values - self.values.sum() / count
            variances = np.full(count, centred @ centred / max(count - 1, 1))
            return centred, variances, variances / count
        sizes = np.bincount(self.groups)
        centred = self.values - (np.bincount(self.groups, self.values) / sizes)[self.groups]
        variances = np.bincount(self.groups, centred * centred) / np.maximum(sizes - 1, 1)
        return centred, variances[self.groups], (variances / sizes)[self.groups]


def is_evenly_spaced(places: Array) -> bool:
    """Tell whether most neighbours among some sorted values are the same distance apart, as times tend to be."""
    gaps = np.diff(places)
    gaps = gaps[gaps > 0]
    return len(gaps) > 0 and bool(np.mean(np.abs(gaps / np.median(gaps) - 1) < _SAME_GAP) > _MOST_GAPS)


def _combined(rows: Residuals, keys: Sequence[str]) -> Array:
    """Give each combination of some factors a code, of a type small enough to sort quickly."""
    codes = rows.columns[keys[0]].astype(np.int64)
    for key in keys[1:]:
        codes = codes * (rows.columns[key].max() + 1) + rows.columns[key]
    return codes.astype(np.min_scalar_type(codes.max()))
