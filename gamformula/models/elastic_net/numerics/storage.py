"""The interface to a model's columns, and its plain form. Arrays here have a row for each column of the model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.hessian import Profile, profile_rows

ROUNDING = 1e-12  # what is left of a column that others determine, relative to its values
_CONSTANT_IN_FOLD = 1e-12  # a variance in a fold, relative to that in all rows


class Standardised(NamedTuple):
    """Columns Z with ``X = loadings.T @ basis + scales * Z``, and a mark on those that are zero.

    What the basis does not span of each other one has mean square one.
    """

    columns: "Columns"
    loadings: Array
    scales: Array
    absorbed: Array


class Columns(ABC):
    """Some columns X of a model matrix."""

    is_dense: ClassVar[bool]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pick(self, places: Array) -> "Columns":
        """Copy some of the columns."""

    @abstractmethod
    def take(self, rows: Array) -> "Columns":
        """Copy some of the rows of data."""

    @abstractmethod
    def toarray(self) -> Array:
        """Return the entries."""

    @abstractmethod
    def dot(self, values: Array) -> Array:
        """Return each column's product with a vector, or with each column of a matrix."""

    @abstractmethod
    def combine(self, coefficients: Array) -> Array:
        """Return the sum of the columns times a vector of coefficients, or times each row of a matrix."""

    @abstractmethod
    def magnitudes(self) -> Array:
        """Return each column's largest absolute value."""

    @abstractmethod
    def sort_keys(self, places: Sequence[int]) -> Iterator[Array]:
        """Yield keys that sort the rows of data as these columns would, one after another."""

    @abstractmethod
    def profile(self, free: Array, weights: Array) -> Profile:
        """Return the weighted cross-products, with some free columns eliminated."""

    @abstractmethod
    def standardised(self, basis: Array, shares: Array) -> Standardised:
        """Standardise against a basis that is orthonormal under `shares`. This may overwrite the columns."""

    @abstractmethod
    def deviations(self, shares: Array, folds: Array | None) -> Array:
        """Return standard deviations in all rows, then without each fold. This may overwrite the columns.

        Without an intercept a constant column has an effect, so its size stands in for its spread.
        """


@dataclass(frozen=True)
class DenseColumns(Columns):
    """Columns stored in full, so that picking some of them is cheap."""

    values: Array
    is_dense = True

    def __len__(self) -> int:
        return len(self.values)

    def pick(self, places: Array) -> "DenseColumns":
        return DenseColumns(self.values[places])

    def take(self, rows: Array) -> "DenseColumns":
        return DenseColumns(self.values.take(rows, axis=1))

    def toarray(self) -> Array:
        return self.values

    def dot(self, values: Array) -> Array:
        return self.values @ values

    def combine(self, coefficients: Array) -> Array:
        return coefficients @ self.values

    def magnitudes(self) -> Array:
        return np.maximum(self.values.max(axis=1), -self.values.min(axis=1))

    def sort_keys(self, places: Sequence[int]) -> Iterator[Array]:
        return (self.values[at] for at in places)

    def profile(self, free: Array, weights: Array) -> Profile:
        return profile_rows(free, self.values, weights)

    def standardised(self, basis: Array, shares: Array) -> Standardised:
        z = self.values
        sizes = root_mean_square(z, shares)
        loadings = project_out(z, basis, shares)
        scales = root_mean_square(z, shares)
        absorbed = scales <= ROUNDING * sizes
        z[absorbed], scales[absorbed] = 0, 1
        z /= scales[:, None]
        return Standardised(self, loadings, scales, absorbed)

    def deviations(self, shares: Array, folds: Array | None) -> Array:
        x, first = self.values, self.values[:, 0].copy()
        x -= first[:, None]  # makes a constant exactly zero
        x -= (x @ shares)[:, None]
        variances = root_mean_square(x, shares)[None] ** 2
        if folds is not None:
            held, by_row = fold_shares(shares, folds), np.ascontiguousarray(x.T)
            sums = held @ by_row
            variances = with_training_variances(variances, held, sums, held @ np.square(by_row, out=by_row))
        return np.where(variances > 0, np.sqrt(variances), np.abs(first))


def fold_shares(shares: Array, folds: Array) -> sparse.csr_array:
    """Return a row for each fold, with the shares of the rows of data that it holds."""
    return sparse.csr_array((shares, (folds, np.arange(len(folds)))))


def with_training_variances(overall: Array, held: sparse.csr_array, sums: Array, squares: Array) -> Array:
    """Add a row of variances without each fold, given the folds' `sums` and `squares` about the overall means.

    A column that is constant without some fold keeps its overall spread there, and so stays out of that fit.
    """
    training_share = 1 - held.sum(axis=1)[:, None]
    variances = (overall - squares) / training_share - (sums / training_share) ** 2
    return np.vstack([overall, np.where(variances > _CONSTANT_IN_FOLD * overall, variances, overall)])


def root_mean_square(x: Array, shares: Array) -> Array:
    """Return it for `x` or each of its rows."""
    return np.sqrt(np.einsum("...j,...j,j->...", x, x, shares))


def project_out(x: Array, basis: Array, shares: Array) -> Array:
    """Remove, in place, the part of `x` or its rows that an orthonormal basis spans. Return the coordinates."""
    weighted, coordinates = basis * shares, np.zeros((len(basis), *x.shape[:-1]))
    for _ in range(2):  # the second sweep removes the first one's rounding error
        part = weighted @ x.T
        coordinates += part
        x -= np.dot(part.T, basis)
    return coordinates
