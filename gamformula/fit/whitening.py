"""AR(1) errors, turned into independent ones.

With unit-variance errors of which row i has correlation r with the row before, the differences
``(e[i] - r * e[i - 1]) / sqrt(1 - r**2)`` are independent with unit variance. Applied to the response
and to the model matrix, they leave an ordinary Gaussian model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamformula.families import Response
from gamformula.fit.error_structure import ErrorStructure
from gamformula.fit.shards import Predicted, Result, Shard, Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import Array


@dataclass(frozen=True)
class Autocorrelation(ErrorStructure):
    """AR(1) errors on the rows of a fit.

    Attributes
    ----------
    gaps : ndarray of int
        How many steps each row comes after the one before; zero where a series starts.
    rho : float
    estimated : int
    """

    gaps: Array
    rho: float
    estimated: int = 0
    independent = False

    @property
    def parameters(self) -> dict[str, float]:
        return {"rho": self.rho}

    @cached_property
    def correlations(self) -> Array:
        """Each row's correlation with the one before."""
        return np.where(self.gaps > 0, self.rho**self.gaps, 0.0)

    def whitened(self, shards: Shards) -> Shards:
        return WhitenedShards(shards, self.correlations)

    def adjusted(self, totals: Totals) -> Totals:
        # L is bidiagonal, with 1 / √(1 − r²) on its diagonal.
        log_determinant = -float(np.log1p(-(self.correlations**2)).sum()) / 2
        return replace(
            totals,
            saturated_constant=totals.saturated_constant + log_determinant,
            likelihood_constant=totals.likelihood_constant + log_determinant,
        )

    def standardised(self, residuals: Array) -> Array:
        return whiten(residuals[:, None].copy(), self.correlations)[:, 0]

    def matches(self, other: ErrorStructure) -> bool:
        return isinstance(other, Autocorrelation) and np.array_equal(self.correlations, other.correlations)


def whiten(values: Array, correlations: Array, before: Array = 0.0) -> Array:
    """Whiten the columns of `values` in place. `before` is the row that precedes them."""
    values[1:] -= correlations[1:, None] * values[:-1]
    values[:1] -= correlations[0] * before
    values /= np.sqrt(1 - correlations**2)[:, None]
    return values


@dataclass(frozen=True)
class WhitenedShards:
    """Shards with independent errors of weight one. Whitening must not join levels; see `Blocks.values`."""

    shards: Shards
    correlations: Array

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        return self.shards.sum(lambda shard: function(self._whitened(shard)))

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        return self.sum(lambda shard: function(shard.predicted(coefficients)))

    def sum_with_moments(self, function: Callable[[Shard], Result]) -> tuple[Result, Any]:
        # The moments are those of the columns before whitening, on which the constraints are defined.
        return self.shards.sum_with_moments(lambda shard: function(self._whitened(shard)))

    def row(self, position: int) -> Shard:
        return self._whitened(self.shards.row(position))

    def _whitened(self, shard: Shard) -> Shard:
        assert shard.start is not None
        matrix = shard.matrices[0]
        correlations = self.correlations[shard.start : shard.start + matrix.rows]
        before = _Weighted(0.0, 0.0, 0.0)
        if correlations[0]:  # a series runs on from the previous shard
            before = _weighted(self.shards.row(shard.start - 1))
        columns, y, offset = (
            whiten(values, correlations, last) for values, last in zip(_weighted(shard), before, strict=True)
        )
        response = Response(y[:, 0], np.ones(matrix.rows))
        return Shard((matrix.with_values(columns),), response, offset, shard.start)


class _Weighted(NamedTuple):
    """The parts of a shard, each times the roots of the prior weights so that the errors have equal variance."""

    columns: Array
    y: Array
    offset: Array


def _weighted(shard: Shard) -> _Weighted:
    roots = np.sqrt(shard.response.weights)[:, None]
    return _Weighted(
        roots * shard.matrices[0].values(), roots * shard.response.y[:, None], roots * shard.offset
    )
