"""Put the model's columns in a form that is safe to compute with, and carry coefficients back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from gamformula.families import Response
from gamformula.linalg import EPSILON, Array
from gamformula.models.elastic_net.numerics.sample import Sample

_ROUNDING = 1e-12  # what is left of a column that others determine, relative to its values
_CONSTANT_IN_FOLD = 1e-12  # a variance in a fold, relative to that in all rows
_ALIKE = 1e-9


@dataclass(frozen=True)
class Standardisation:
    """The change from the user's columns X to a `Sample`'s, which leaves the penalised problem as it is.

    The sample's free columns F are orthonormal, with ``X[free] = triangle.T @ F``. Its penalised columns Z
    are orthogonal to them and have mean square one: ``X[penalised] = loadings.T @ F + scales * Z``.

    Attributes
    ----------
    free, penalised : ndarray of int
        Places in X. An unpenalised column that those before it determine is in neither.
    absorbed : ndarray of bool
        The penalised columns that the free ones determine, such as constants. Their Z is zero.
    baseline : ndarray
        The coefficients of F that were taken out of a Gaussian response, along with the offset.
    """

    width: int
    free: Array
    penalised: Array
    triangle: Array
    loadings: Array
    scales: Array
    absorbed: Array
    baseline: Array

    @classmethod
    def learn(
        cls, x: Array, is_free: Array, response: Response, offset: Array, linear: bool
    ) -> tuple[Self, Sample]:
        """Transform `x`, which has a row per column of the model."""
        shares = response.weights / response.weights.sum()
        kept, basis, triangle = _orthonormalise(x[is_free], shares)
        z = x[~is_free]
        sizes = _root_mean_square(z, shares)
        loadings = _project_out(z, basis, shares)
        scales = _root_mean_square(z, shares)
        absorbed = scales <= _ROUNDING * sizes
        z[absorbed], scales[absorbed] = 0, 1
        z /= scales[:, None]
        baseline = np.zeros(len(basis))
        if linear:
            y = response.y - offset
            baseline = _project_out(y, basis, shares)
            explained = _root_mean_square(y, shares) <= 16 * EPSILON * _root_mean_square(response.y, shares)
            response = replace(response, y=y * (not explained))
            offset = np.zeros(len(y))
        places = np.flatnonzero(is_free)[kept], np.flatnonzero(~is_free)
        columns = cls(len(x), *places, triangle, loadings, scales, absorbed, baseline)
        return columns, Sample(basis, z, response, offset)

    def restore(self, free: Array, penalised: Array) -> Array:
        """Return the coefficients of X, a row per step of a path. Dropped columns get NaN."""
        result = np.full((len(free), self.width), np.nan)
        slopes = np.where(self.absorbed, 0.0, penalised / self.scales)
        result[:, self.penalised] = slopes
        free = self.baseline + free - slopes @ self.loadings.T
        result[:, self.free] = solve_triangular(self.triangle, free.T, check_finite=False).T
        return result

    def factors(self, x: Array, weights: Array, folds: Array | None, standardize: bool) -> Array:
        """Return the penalty factors of Z: a row for all the data, then one for each fold's training rows."""
        count = 0 if folds is None else int(folds.max()) + 1
        if not standardize:
            factors = np.tile(1 / self.scales, (1 + count, 1))
        else:
            deviations = _standard_deviations(x[self.penalised], weights, folds)
            # Without an intercept a constant column has an effect; its size stands in for its spread.
            factors = np.where(deviations > 0, deviations, np.abs(x[self.penalised, 0])) / self.scales
        factors[:, self.absorbed] = np.median(factors[0, ~self.absorbed]) if not self.absorbed.all() else 1.0
        return factors


def duplicate_columns(columns: Array, factors: Array) -> list[tuple[Array, Array]]:
    """Group the columns of Z that are equal up to sign and equally penalised. Return places and signs."""
    # Equal columns have equal products with a random vector, so only runs of close products need comparing.
    probe = columns @ np.random.default_rng(0).standard_normal(columns.shape[1])
    order = np.argsort(np.abs(probe), kind="stable")
    order = order[probe[order] != 0]
    close = np.diff(np.abs(probe[order])) <= _ALIKE * np.sqrt(columns.shape[1])
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False))
    groups = []
    for first, last in edges.reshape(-1, 2):
        places = np.sort(order[first : last + 1])
        while len(places) > 1:
            signs = np.sign(probe[places] * probe[places[0]])
            same = np.abs(columns[places] * signs[:, None] - columns[places[0]]).mean(axis=1) <= _ALIKE
            same &= np.abs(factors[places] / factors[places[0]] - 1) <= _ALIKE
            if same.sum() > 1:
                groups.append((places[same], signs[same]))
            places = places[~same]
    return sorted(groups, key=lambda group: group[0][0])


def share_equally(coefficients: Array, groups: list[tuple[Array, Array]]) -> None:
    """Give duplicate columns equal coefficients, in place: the only optimum, or for the lasso the even one."""
    for places, signs in groups:
        mean = coefficients[:, places] @ signs / len(signs)
        coefficients[:, places] = np.outer(mean, signs) + 0.0  # the sum turns -0.0 into 0.0


def _root_mean_square(x: Array, shares: Array) -> Array:
    return np.sqrt(np.einsum("...j,...j,j->...", x, x, shares))


def _project_out(x: Array, basis: Array, shares: Array) -> Array:
    """Remove, in place, the part of `x` or its rows that an orthonormal basis spans. Return the coordinates."""
    weighted, coordinates = basis * shares, np.zeros((len(basis), *x.shape[:-1]))
    for _ in range(2):  # the second sweep removes the first one's rounding error
        part = weighted @ x.T
        coordinates += part
        x -= np.dot(part.T, basis)
    return coordinates


def _orthonormalise(x: Array, shares: Array) -> tuple[list[int], Array, Array]:
    """Do Gram-Schmidt in order, passing over dependent columns. Return those kept, the basis and the triangle."""
    kept: list[int] = []
    basis, triangle = np.zeros_like(x), np.zeros((len(x), len(x)))
    for place, column in enumerate(x.copy()):
        size, at = _root_mean_square(column, shares), len(kept)
        parts = _project_out(column, basis[:at], shares)
        length = _root_mean_square(column, shares)
        if length > _ROUNDING * size:
            basis[at] = column / length
            triangle[:at, at] = parts
            triangle[at, at] = length
            kept.append(place)
    return kept, basis[: len(kept)], triangle[: len(kept), : len(kept)]


def _standard_deviations(x: Array, weights: Array, folds: Array | None) -> Array:
    """Return them for all rows, then with each fold left out. This overwrites `x`.

    A column that is constant without some fold keeps its overall spread there, and so stays out of that fit.
    """
    shares = weights / weights.sum()
    x -= x[:, :1].copy()  # makes a constant exactly zero
    x -= (x @ shares)[:, None]
    overall = _root_mean_square(x, shares)[None] ** 2
    if folds is None:
        return np.sqrt(overall)
    held = sparse.csr_array((shares, (folds, np.arange(len(folds)))))
    training_share = 1 - held.sum(axis=1)[:, None]
    by_row = np.ascontiguousarray(x.T)
    means = -(held @ by_row) / training_share
    variances = (overall - held @ np.square(by_row, out=by_row)) / training_share - means**2
    variances = np.where(variances > _CONSTANT_IN_FOLD * overall, variances, overall)
    return np.sqrt(np.vstack([overall, variances]))
