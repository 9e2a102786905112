"""The Problem interface: the only place where fitting touches rows.

Each method is a sum over shards with a coefficient-sized result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np

from gamformula.families import Derivatives, Family, Response
from gamformula.fit.shards import Shard, Shards, total
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Bordered, Transform

# Under separation the likelihood rises for ever. A slope this faint, on the linear predictor of rows
# at the edge of the response's range, stops it at a finite point and moves nothing else measurably.
_TILT = 1e-9


@dataclass(frozen=True)
class Quadratic:
    """The deviance near some coefficients: ``deviance - 2 score·step + step·information·step``."""

    coefficients: Array
    deviance: float
    score: Array
    information: Bordered

    @cached_property
    def resolution(self) -> float:
        """The deviance that rounding the linear predictor would cause. Less than this means nothing."""
        return float(
            (16 * EPSILON) ** 2 * (np.abs(self.information.diagonal()) @ self.coefficients**2) + 1e-300
        )


@dataclass(frozen=True)
class Totals:
    """What the criteria need to know about the response.

    Attributes
    ----------
    rows : int
    mean : float
        The weighted mean response.
    weights, counts : ndarray
        The distinct prior weights, and how many rows have each.
    saturated_constant : float
    """

    rows: int
    mean: float
    weights: Array
    counts: Array
    saturated_constant: float

    @classmethod
    def of(cls, family: Family, response: Response) -> "Totals":
        weights, counts = np.unique(response.weights, return_counts=True)
        mean = float(np.average(response.y, weights=response.weights))
        return cls(len(response.y), mean, weights, counts, family.saturated_constant(response))


class Problem:
    """A likelihood in well-conditioned coefficients.

    Parameters
    ----------
    shards : Shards
    family : Family
    to_columns : Transform
        Turns the coefficients into those of the shards' columns.
    totals : Totals
    """

    def __init__(self, shards: Shards, family: Family, to_columns: Transform, totals: Totals) -> None:
        self.shards, self.family, self.to_columns, self.totals = shards, family, to_columns, totals
        self._fixed_information: Bordered | None = None
        # By the sign of the boundary: none, upper, lower. Rare outcomes get a fainter tilt.
        self._tilts = _TILT * np.array([0, abs(1 - totals.mean), -min(abs(totals.mean), 1)])

    def reexpressed(self, to_columns: Transform, start: Quadratic) -> tuple["Problem", Quadratic]:
        """Change from the shards' own columns to other coefficients, carrying the `start` model along."""
        problem, back = Problem(self.shards, self.family, to_columns, self.totals), to_columns.transposed
        information, score = back.congruent(start.information), back @ start.score
        problem._fixed_information = information if self.family.linear else None
        return problem, Quadratic(np.zeros_like(score), start.deviance, score, information)

    def unweighted_gram(self) -> Bordered:
        """Return XᵀX in the shards' own columns."""
        return reduce(add, self.shards.map(_unweighted_gram))

    def tilt_gradient(self) -> Array:
        """Return the force with which the tilt holds the coefficients back from infinity."""
        return self.to_columns.transposed @ sum(
            self.shards.map(partial(_tilt_gradient, self.family, self._tilts))
        )

    def deviance(self, coefficients: Array) -> float:
        """Return the deviance; infinity where the coefficients are impossible."""
        work = partial(_deviance, self.family, self._tilts, self.to_columns @ coefficients)
        return _finite_or_infinite(sum(self.shards.map(work)))

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        """Expand the deviance about some coefficients, with the observed or the expected information."""
        work = partial(_expand, self.family, self._tilts, self.to_columns @ coefficients, expected)
        return self._sum(coefficients, work)

    def start(self, size: int) -> Quadratic:
        """Return the working model at the family's starting values, which no coefficients need attain."""
        return self._sum(np.zeros(size), partial(_expand_at_start, self.family, self.totals.mean))

    def flat_start(self, size: int) -> Quadratic:
        """Return the least-squares problem of making the fit as near constant as the model allows."""
        return self._sum(np.zeros(size), partial(_expand_at_constant, self.family, self.totals.mean))

    def curvature_gradient(self, coefficients: Array, middle: Bordered, expected: bool = False) -> Array:
        """Return the gradient of ``trace(middle @ information)`` in the coefficients, `middle` held fixed."""
        if self.family.linear:
            return np.zeros_like(coefficients)
        columns, middle = self.to_columns @ coefficients, self.to_columns.congruent(middle.on_pattern())
        work = partial(_curvature_gradient, self.family, columns, middle, expected)
        return self.to_columns.transposed @ sum(self.shards.map(work))

    def _sum(self, coefficients: Array, expand: Callable[[Shard], Derivatives]) -> Quadratic:
        information = self._fixed_information
        deviance, score, *gram = total(self.shards.map(partial(_contract, expand, information is None)))
        information = information or self.to_columns.transposed.congruent(*gram)
        if self.family.linear:
            self._fixed_information = information
        score = self.to_columns.transposed @ score
        return Quadratic(coefficients, _finite_or_infinite(deviance + 0 * score.sum()), score, information)


def _finite_or_infinite(value: float) -> float:
    return float(value) if np.isfinite(value) else np.inf


def _tilt(family: Family, tilts: Array, shard: Shard) -> Array | None:
    sides = family.boundary(shard.response)
    return None if sides is None else tilts[sides] * shard.response.weights


def _tilt_gradient(family: Family, tilts: Array, shard: Shard) -> Array:
    return shard.matrices[0].rmatvec(_tilt(family, tilts, shard))


def _unweighted_gram(shard: Shard) -> Bordered:
    return reduce(add, (matrix.gram(np.ones(matrix.rows), matrix) for matrix in shard.matrices))


def _deviance(family: Family, tilts: Array, columns: Array, shard: Shard) -> float:
    eta, tilt = shard.predictors(columns), _tilt(family, tilts, shard)
    return family.deviance(shard.response, eta).sum() + (0 if tilt is None else 2 * tilt @ eta[:, 0])


def _expand(family: Family, tilts: Array, columns: Array, expected: bool, shard: Shard) -> Derivatives:
    eta, tilt = shard.predictors(columns), _tilt(family, tilts, shard)
    deviance, score, information = family.derivatives(shard.response, eta, expected)
    if tilt is not None:
        deviance = deviance.sum() + 2 * tilt @ eta[:, 0]
        score[:, 0] -= tilt
    return Derivatives(deviance, score, information)


def _expand_at_start(family: Family, mean: float, shard: Shard) -> Derivatives:
    eta = family.start(shard.response, mean)
    deviance, score, information = family.derivatives(shard.response, eta, expected=True)
    shift = eta - shard.offset
    pull = np.einsum("nkl,nl->nk", information, shift)
    return Derivatives(deviance.sum() + np.vdot(2 * score + pull, shift), score + pull, information)


def _expand_at_constant(family: Family, mean: float, shard: Shard) -> Derivatives:
    shift = -shard.offset
    shift[:, 0] += family.link.link(np.float64(mean))
    rows, predictors = shift.shape
    return Derivatives(shift**2, shift, np.broadcast_to(np.eye(predictors), (rows, predictors, predictors)))


def _contract(expand: Callable[[Shard], Derivatives], with_gram: bool, shard: Shard) -> tuple:
    deviance, score, information = expand(shard)
    matrices = shard.matrices
    sums = (deviance.sum(), sum(matrix.rmatvec(score[:, k]) for k, matrix in enumerate(matrices)))
    if not with_gram:
        return sums
    pairs = combinations_with_replacement(range(len(matrices)), 2)
    return *sums, reduce(add, (matrices[k].gram(information[:, k, j], matrices[j]) for k, j in pairs))


def _curvature_gradient(
    family: Family, columns: Array, middle: Bordered, expected: bool, shard: Shard
) -> Array:
    matrices = shard.matrices
    gradient = family.information_gradient(shard.response, shard.predictors(columns), expected)
    by_row: Array = sum(
        (1 + (j != k)) * matrices[k].row_quadratic(middle, matrices[j])[:, None] * gradient[:, k, j]
        for k, j in combinations_with_replacement(range(len(matrices)), 2)
    )
    return sum(matrix.rmatvec(by_row[:, k]) for k, matrix in enumerate(matrices))
