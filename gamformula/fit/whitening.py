"""AR(1) errors, turned into independent ones.

With unit-variance errors of which row i has correlation r with the row before, the differences
``(e[i] - r * e[i - 1]) / sqrt(1 - r**2)`` are independent with unit variance. Applied to the response
and to the model matrix, they leave an ordinary Gaussian model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.families import Response
from gamformula.fit.shards import Predicted, Result, Shard, Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Dense


@dataclass(frozen=True)
class Autocorrelation:
    """AR(1) errors on the rows of a fit.

    Attributes
    ----------
    rho : float
    gaps : ndarray of int
        How many steps each row comes after the one before; zero where a series starts.
    estimated : bool
    """

    rho: float
    gaps: Array
    estimated: bool = False

    @cached_property
    def correlations(self) -> Array:
        """Each row's correlation with the one before."""
        return np.where(self.gaps > 0, self.rho**self.gaps, 0.0)

    def adjusted(self, totals: Totals) -> Totals:
        """Add the log determinant of the whitening to the likelihood's constants."""
        change = -float(np.log1p(-(self.correlations**2)).sum()) / 2
        return replace(
            totals,
            saturated_constant=totals.saturated_constant + change,
            likelihood_constant=totals.likelihood_constant + change,
        )


def whiten(values: Array, correlations: Array, before: Array = 0.0) -> Array:
    """Whiten the columns of `values` in place. `before` is the row that precedes them."""
    values[1:] -= correlations[1:, None] * values[:-1]
    values[:1] -= correlations[0] * before
    values /= np.sqrt(1 - correlations**2)[:, None]
    return values


@dataclass(frozen=True)
class WhitenedShards:
    """Shards with independent errors of weight one.

    `row` gives the row at a position, as a shard. Any tail's level must be constant within a series.
    """

    shards: Shards
    row: Callable[[int], Shard]
    correlations: Array

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        return self.shards.sum(lambda shard: function(self._whitened(shard)))

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        return self.sum(lambda shard: function(shard.predicted(coefficients)))

    def _whitened(self, shard: Shard) -> Shard:
        assert shard.start is not None
        matrix = shard.matrices[0]
        correlations = self.correlations[shard.start : shard.start + matrix.rows]
        before = _weighted(self.row(shard.start - 1)) if correlations[0] else (0.0,) * 4
        head, factors, y, offset = (
            whiten(values, correlations, last) for values, last in zip(_weighted(shard), before, strict=True)
        )
        tail = replace(matrix.tail, factors=factors) if matrix.tail else None
        blocks = replace(matrix, parts=((np.arange(matrix.head), Dense(head)),), tail=tail)
        return Shard((blocks,), Response(y[:, 0], np.ones(matrix.rows)), offset, shard.start)


def _weighted(shard: Shard) -> tuple[Array, ...]:
    """Return the head's columns, the tail's factors, the response and the offset, at unit variance."""
    matrix, roots = shard.matrices[0], np.sqrt(shard.response.weights)[:, None]
    factors = matrix.tail.factors if matrix.tail and matrix.tail.factors is not None else 1.0
    head = Blocks(matrix.rows, matrix.parts, matrix.head).toarray()
    return tuple(roots * values for values in (head, factors, shard.response.y[:, None], shard.offset))
