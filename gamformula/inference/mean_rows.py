"""The mean row of the model matrix, which gives a linear predictor's overall level."""

from collections.abc import Collection
from typing import Any

import numpy as np
import scipy

from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Design
from gamformula.linalg import Array
from gamformula.matrix import Symmetric


def mean_row(layout: Layout, predictor: int, gram: Symmetric) -> Array:
    """Return a predictor's mean row, given XᵀX. It is zero if there is no intercept to measure it by."""
    intercept = _intercept(layout, predictor)
    if not intercept.any():
        return intercept
    # XᵀX is summed over the predictors, so it counts a column once for each that it shares with the intercept.
    sums = gram @ intercept
    with_intercept = set(layout.predictors_of(_intercept_sources(layout, predictor)[0]))
    for at, predictors in layout.shared.items():
        sums[layout.starts[at] :][: layout.sources[at].width] /= len(with_intercept & set(predictors)) or 1
    return _normalised(layout, predictor, sums)


def weighted_mean_row(design: Design, predictor: int, information: Symmetric) -> Array:
    """Return the mean row weighted by each row's information, given XᵀWX in the internal coefficients."""
    layout, intercept = design.layout, _intercept(design.layout, predictor)
    if not intercept.any():
        return intercept
    # The unpenalised parametric coefficients' map has orthonormal columns, so its transpose undoes it.
    sums = information @ np.where(design.penalty.penalised, 0, design.to_columns.transposed @ intercept)
    by_term = [_with_products(term.to_columns, sums[design.internal(term)]) for term in design.terms]
    return _normalised(layout, predictor, np.concatenate(by_term))


def _with_products(to_columns: Any, products: Array) -> Array:
    """Return the shortest row r for which ``r @ to_columns`` is given."""
    if isinstance(to_columns, int):
        return products
    if isinstance(to_columns, np.ndarray):
        return products @ np.linalg.pinv(to_columns)
    transposed = scipy.sparse.linalg.LinearOperator(
        to_columns.shape[::-1], to_columns.T.__matmul__, to_columns.__matmul__
    )
    return scipy.sparse.linalg.lsqr(transposed, products, atol=1e-14, btol=1e-14)[0]


def _intercept(layout: Layout, predictor: int) -> Array:
    """Return the coefficients that give a column of ones; zeros if there is no intercept."""
    coefficients = np.zeros(layout.size)
    for at in _intercept_sources(layout, predictor)[:1]:
        coefficients[layout.starts[at]] = 1
    return coefficients


def _intercept_sources(layout: Layout, predictor: int) -> list[int]:
    return [at for at, source in parametric_sources(layout, predictor).items() if source.has_intercept]


def _normalised(layout: Layout, predictor: int, sums: Array) -> Array:
    """Turn the columns' sums into means, and leave out the other predictors' columns."""
    own = [source for at, source in enumerate(layout.sources) if predictor in layout.predictors_of(at)]
    means = sums / (sums @ _intercept(layout, predictor))
    return share_of(layout, means, [label for source in own for label in source.labels])


def share_of(layout: Layout, row: Array, labels: Collection[str]) -> Array:
    """Keep the part of a row that belongs to the sources of some terms."""
    kept = np.zeros(layout.size)
    for at, source in enumerate(layout.sources):
        if any(label in labels for label in source.labels):
            span = slice(layout.starts[at], layout.starts[at] + source.width)
            kept[span] = row[span]
    return kept


def coded_means(layout: Layout, predictor: int, row: Array) -> dict[str, Array]:
    """Express a mean row as the means of each parametric term's own columns, by label."""
    by_label = {}
    for at, source in parametric_sources(layout, predictor).items():
        means = row[layout.starts[at] :][: source.width] @ source.from_public()
        for term, places in zip(source.terms, source.places, strict=True):
            by_label[term.label] = means[places]
    return by_label


def parametric_sources(layout: Layout, predictor: int) -> dict[int, ParametricColumns]:
    """Return a predictor's own parametric columns and any that it shares, by their places among the sources."""
    return {at: source for at, source in layout.parametric.items() if predictor in layout.predictors_of(at)}
