"""Columns of which most belong to the levels of one factor, so that a row of data has at most one of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy import sparse

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.hessian import ArrowHessian, Profile, positive_eigenpairs
from gamformula.models.elastic_net.numerics.storage import (
    Columns,
    DenseColumns,
    Standardised,
    fold_shares,
    with_training_variances,
)

_LEAST_LEFT = 0.01  # of a level's mean square, if what is left is to be found by subtraction


@dataclass(frozen=True)
class FactorColumns(Columns):
    """The levels' columns, which are sparse, and a few others.

    Attributes
    ----------
    levels : sparse array, shape (columns, rows of data)
        It is empty at the places of the others.
    others : DenseColumns
    places : ndarray of int
        Where each of the others stands.
    """

    levels: sparse.csc_array
    others: DenseColumns
    places: Array
    is_dense = False

    def __len__(self) -> int:
        return self.levels.shape[0]

    @cached_property
    def _among_others(self) -> Array:
        """Each column's number among the others, or -1 for a level."""
        numbers = np.full(len(self), -1)
        numbers[self.places] = np.arange(len(self.places))
        return numbers

    @cached_property
    def _by_row(self) -> sparse.csr_array:
        return self.levels.T

    def pick(self, places: Array) -> "FactorColumns":
        numbers = self._among_others[places]
        others = self.others.pick(numbers[numbers >= 0])
        return FactorColumns(self.levels[places], others, np.flatnonzero(numbers >= 0))

    def take(self, rows: Array) -> "FactorColumns":
        return FactorColumns(self.levels[:, rows], self.others.take(rows), self.places)

    def toarray(self) -> Array:
        values = self.levels.toarray(order="C")
        values[self.places] = self.others.values
        return values

    def dot(self, values: Array) -> Array:
        products = self.levels @ values
        products[self.places] = self.others.dot(values)
        return products

    def combine(self, coefficients: Array) -> Array:
        return (self._by_row @ coefficients.T).T + self.others.combine(coefficients[..., self.places])

    def magnitudes(self) -> Array:
        sizes = abs(self.levels).max(axis=1).toarray()
        sizes[self.places] = self.others.magnitudes()
        return sizes

    def sort_keys(self, places: Sequence[int]) -> Iterator[Array]:
        for are_levels, run in groupby(places, lambda at: self._among_others[at] < 0):
            own = list(run)
            if not are_levels:
                yield from self.others.sort_keys(self._among_others[own].tolist())
                continue
            # The earlier a row's level comes, the further it is sorted from the rows that are zero throughout.
            levels = self.levels[own]
            yield np.arange(len(own), 0, -1) @ levels.sign()
            yield levels.sum(axis=0)

    def profile(self, free: Array, weights: Array) -> Profile:
        weighted = free * weights
        values, vectors = positive_eigenpairs(weighted @ free.T)
        whitener = vectors / np.sqrt(values)
        on_free = self.dot(weighted.T) @ whitener
        on_others = self.dot((self.others.values * weights).T)
        hessian = ArrowHessian(self._squares @ weights, self.places, on_others, on_free)
        return Profile(hessian, whitener @ on_free.T, whitener @ whitener.T)

    @cached_property
    def _squares(self) -> sparse.csc_array:
        return self.levels**2

    def standardised(self, basis: Array, shares: Array) -> Standardised:
        """Scale the levels' columns, but leave in them what the basis spans, so that they stay sparse."""
        squares = self._squares @ shares
        left = squares - np.sum((self.levels @ (basis * shares).T) ** 2, axis=1)
        split = self._with_dense(left < _LEAST_LEFT * squares)
        absorbed = left <= 0
        scales, loadings = np.sqrt(np.where(absorbed, 1, left)), np.zeros((len(basis), len(self)))
        own = split.places
        _, loadings[:, own], scales[own], absorbed[own] = split.others.standardised(basis, shares)
        levels = sparse.csc_array(sparse.diags_array(1 / scales) @ split.levels)
        return Standardised(FactorColumns(levels, split.others, own), loadings, scales, absorbed)

    def deviations(self, shares: Array, folds: Array | None) -> Array:
        squares, means = self._squares @ shares, self.levels @ shares
        variances = (squares - means**2)[None]
        split = self._with_dense(variances[0] < _LEAST_LEFT * squares)
        if folds is not None:
            held = fold_shares(shares, folds)
            totals, sums = held.sum(axis=1)[:, None], (held @ self._by_row).toarray()
            about_means = (held @ self._squares.T).toarray() - means * (2 * sums - totals * means)
            variances = with_training_variances(variances, held, sums - totals * means, about_means)
        deviations = np.sqrt(variances.clip(0))
        deviations[:, split.places] = split.others.deviations(shares, folds)
        return deviations

    def _with_dense(self, marked: Array) -> "FactorColumns":
        """Store some of the levels' columns in full."""
        if not marked.any():
            return self
        moved = np.flatnonzero(marked)
        others = DenseColumns(np.vstack([self.others.values, self.levels[moved].toarray()]))
        levels = sparse.csc_array(sparse.diags_array(1.0 - marked) @ self.levels)
        return FactorColumns(levels, others, np.append(self.places, moved))
