"""What larger bases changed in a fit, in units of its standard errors."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gamformula.data.base import Chunk, Data
from gamformula.design.columns import Columns
from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.formula.rows import Rows
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array, Cholesky
from gamformula.matrix import Symmetric

_RIDGE = 1e-10
_ROUNDING = 1e-10  # as a share of a term's square. Without noise, standard errors are smaller still.


class Fitted(NamedTuple):
    """A fit in its layout's columns."""

    layout: Layout
    coefficients: Array
    covariance: Symmetric

    @classmethod
    def of(cls, design: Design, posterior: Posterior) -> Self:
        to_columns = design.to_columns
        covariance = to_columns.congruent(posterior.covariance).on_pattern()
        return cls(design.layout, to_columns @ posterior.coefficients, covariance)

    def values(self, rows: Rows, labels: Collection[str] | None = None) -> Array:
        return self.layout.products(rows, self.coefficients, labels)

    def with_variances(self, rows: Rows, labels: Collection[str] | None = None) -> tuple[Array, Array]:
        values, covariances = linear_predictors(self.layout, rows, self.coefficients, self.covariance, labels)
        return values, covariances.diagonal(axis1=1, axis2=2)


def squared_changes(before: Fitted, after: Fitted, places: Sequence[int], data: Data) -> Array:
    """Return the mean squared change of each of some sources, over its mean variance. It takes one pass.

    Only what the old columns could not express counts, since a term also moves when others do. Nor does a term
    change by more than the whole predictor, since overlapping terms can trade a pattern. A row is weighted by the
    precision of its linear predictor, so that the least informed rows do not decide.
    """
    of_whole, *sums = data.sum(partial(_chunk_sums, before, after, places), after.layout.shard_rows)
    return np.array([min(_unexplained(products), of_whole) / variance for products, variance in sums])


def _chunk_sums(before: Fitted, after: Fitted, places: Sequence[int], chunk: Chunk) -> tuple:
    """Return the whole squared change, then each source's cross-products of old columns and change, and variance."""
    rows = chunk.rows
    whole, whole_variances = after.with_variances(rows)
    weights = np.where(whole_variances > 0, 1 / whole_variances, 0)
    sums = []
    for at in places:
        source, k = before.layout.sources[at], before.layout.predictors[at]
        values, variances = after.with_variances(rows, source.labels)
        change = values - before.values(rows, source.labels)
        columns = np.column_stack([source_columns(source, rows), change[:, k]])
        variance = weights[:, k] @ (variances + _ROUNDING * values**2)[:, k]
        sums.append(((columns.T * weights[:, k]) @ columns, variance))
    return np.vdot(weights, (whole - before.values(rows)) ** 2), *sums


def _unexplained(products: Array) -> float:
    """Return the residual sum of squares of the last column, regressed on the others."""
    across = products[-1, :-1]
    return float(products[-1, -1] - across @ ridge_solution(products[:-1, :-1], across))


def source_columns(source: Columns, rows: Rows) -> Array:
    """Return one source's columns in full."""
    return Layout.of([source], [0]).all_columns(rows)


def ridge_solution(gram: Array, right: Array) -> Array:
    """Solve normal equations under a faint ridge, as some functions of a basis may have no rows."""
    ridge = _RIDGE * (gram.diagonal() + gram.diagonal().mean())
    return Cholesky(gram + np.diag(ridge)).solve(right)
