"""Put the model's columns in a form that is safe to compute with, and carry coefficients back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from gamformula.families import Response
from gamformula.linalg import EPSILON, Array
from gamformula.models.elastic_net.numerics.sample import Sample
from gamformula.models.elastic_net.numerics.storage import ROUNDING, Columns, project_out, root_mean_square

_ALIKE = 1e-9


@dataclass(frozen=True)
class Standardisation:
    """The change from the user's columns X to a `Sample`'s, which leaves the penalised problem as it is.

    The sample's free columns F are orthonormal, with ``X[free] = triangle.T @ F``. Its penalised columns Z
    have mean square one once F is projected out: ``X[penalised] = loadings.T @ F + scales * Z``.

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
        cls, x: Columns, is_free: Array, response: Response, offset: Array, linear: bool
    ) -> tuple[Self, Sample]:
        """Transform the model's columns."""
        shares = response.weights / response.weights.sum()
        kept, basis, triangle = _orthonormalise(x.pick(np.flatnonzero(is_free)).toarray(), shares)
        z, loadings, scales, absorbed = x.pick(np.flatnonzero(~is_free)).standardised(basis, shares)
        baseline = np.zeros(len(basis))
        if linear:
            y = response.y - offset
            baseline = project_out(y, basis, shares)
            explained = root_mean_square(y, shares) <= 16 * EPSILON * root_mean_square(response.y, shares)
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

    def factors(self, x: Columns, weights: Array, folds: Array | None, standardize: bool) -> Array:
        """Return the penalty factors of Z: a row for all the data, then one for each fold's training rows."""
        count = 0 if folds is None else int(folds.max()) + 1
        if not standardize:
            factors = np.tile(1 / self.scales, (1 + count, 1))
        else:
            factors = x.pick(self.penalised).deviations(weights / weights.sum(), folds) / self.scales
        factors[:, self.absorbed] = np.median(factors[0, ~self.absorbed]) if not self.absorbed.all() else 1.0
        return factors


def projected_columns(sample: Sample, places: Array) -> Array:
    """Return some columns of Z, less what F spans."""
    columns = sample.penalised.pick(places).toarray()
    project_out(columns, sample.free, sample.shares)
    return columns


def duplicate_columns(sample: Sample, factors: Array) -> list[tuple[Array, Array]]:
    """Group the columns of Z that are equal up to sign and F, and equally penalised. Return places and signs."""
    # Equal columns have equal products with a random vector, so only runs of close products need comparing.
    noise = np.random.default_rng(0).standard_normal(len(sample.offset))
    probe = sample.penalised.dot(noise - sample.shares * ((sample.free @ noise) @ sample.free))
    order = np.argsort(np.abs(probe), kind="stable")
    order = order[probe[order] != 0]
    close = np.diff(np.abs(probe[order])) <= _ALIKE * np.sqrt(len(noise))
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False))
    groups = []
    for first, last in edges.reshape(-1, 2):
        places = np.sort(order[first : last + 1])
        while len(places) > 1:
            signs = np.sign(probe[places] * probe[places[0]])
            columns = projected_columns(sample, places)
            same = np.abs(columns * signs[:, None] - columns[0]).mean(axis=1) <= _ALIKE
            same &= np.abs(factors[places] / factors[places[0]] - 1) <= _ALIKE
            if same.sum() > 1:
                groups.append((places[same], signs[same]))
            places = places[~same]
    return sorted(groups, key=lambda group: group[0][0])


def share_equally(sample: Sample, free: Array, penalised: Array, groups: list[tuple[Array, Array]]) -> None:
    """Give duplicate columns equal coefficients, in place: the only optimum, or for the lasso the even one."""
    for places, signs in groups:
        mean = penalised[:, places] @ signs / len(signs)
        shared = np.outer(mean, signs) + 0.0  # the sum turns -0.0 into 0.0
        on_free = sample.penalised.pick(places).dot((sample.free * sample.shares).T)
        free -= (shared - penalised[:, places]) @ on_free
        penalised[:, places] = shared


def _orthonormalise(x: Array, shares: Array) -> tuple[list[int], Array, Array]:
    """Do Gram-Schmidt in order, passing over dependent columns. Return those kept, the basis and the triangle."""
    kept: list[int] = []
    basis, triangle = np.zeros_like(x), np.zeros((len(x), len(x)))
    for place, column in enumerate(x.copy()):
        size, at = root_mean_square(column, shares), len(kept)
        parts = project_out(column, basis[:at], shares)
        length = root_mean_square(column, shares)
        if length > ROUNDING * size:
            basis[at] = column / length
            triangle[:at, at] = parts
            triangle[at, at] = length
            kept.append(place)
    return kept, basis[: len(kept)], triangle[: len(kept), : len(kept)]
