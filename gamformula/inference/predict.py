"""Linear predictors and their variances, a shard of rows at a time."""

from collections.abc import Collection

import numpy as np

from gamformula.design.cycles import check_within_guesses
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Design
from gamformula.families.links import Link
from gamformula.formula.rows import Rows
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.memory import check_memory
from gamformula.parallel import threaded_map

_ESTIMABLE = 1e-4


def linear_predictors(
    layout: Layout,
    rows: Rows,
    columns: Array,
    covariance: Symmetric | None = None,
    wanted: Collection[str] | None = None,
) -> tuple[Array, Array]:
    """Return the wanted terms' sum without offsets, shape (n, K), and each row's covariance, shape (n, K, K).

    `columns` and `covariance` are in the layout's own columns. Without that the covariances are empty.
    """
    count = layout.predictor_count
    values = np.zeros((len(rows), count))
    eta_covariance = np.zeros((len(rows) if covariance else 0, count, count))

    def fill(run: slice) -> None:
        if not covariance:
            values[run] = layout.products(rows.take(run), columns, wanted)
            return
        matrices = layout.matrices(rows.take(run), wanted)[0]
        for k, matrix in enumerate(matrices):
            values[run, k] = matrix.matvec(columns)
            for j, other in enumerate(matrices[: k + 1]):
                eta_covariance[run, k, j] = eta_covariance[run, j, k] = matrix.row_quadratic(
                    covariance, other
                )

    list(threaded_map(fill, layout.runs(len(rows)) if len(rows) else []))
    return values, eta_covariance


def standard_errors(eta_covariance: Array) -> Array:
    """Return the standard errors, shape (n, K), that rows' covariances imply."""
    return np.sqrt(np.maximum(eta_covariance.diagonal(axis1=1, axis2=2), 0))


def through_link(link: Link, estimate: Array, se: Array, lower: Array, upper: Array) -> tuple[Array, ...]:
    """Carry a band to the mean's scale. An end that passes the link's pole or range leaves the band open."""
    fit, slope = link.mean(estimate), link.slope(estimate)
    ends = np.array([link.mean(lower), link.mean(upper)])
    low, high = np.where(slope >= 0, ends, ends[::-1])
    unknown, slack = np.isnan(fit + se), 1e-9 * np.abs(fit)
    return (
        fit,
        se * np.abs(slope),
        np.where((low <= fit + slack) | unknown, low, np.where(fit >= 0, 0, -np.inf)),
        np.where((high >= fit - slack) | unknown, high, np.inf),
    )


def coded_column_means(source: ParametricColumns, gram: Symmetric) -> Array:
    """Return the means of a linear model's coded columns. Their sums are their cross-products with the intercept."""
    totals = gram @ np.eye(1, gram.size)[0]
    return totals @ source.from_public() / totals[0]


def centred_terms(
    design: Design, posterior: Posterior, gram: Symmetric, rows: Rows, labels: Collection[str]
) -> list[tuple[Array, Array]]:
    """Return parametric terms less their training means, with variances, as R's `lm` does."""
    source, block = design.layout.parametric[0], design.terms[0]
    means = coded_column_means(source, gram)
    own, to_public = design.ordinary_part(block)
    results = []
    for at, (term, places) in enumerate(zip(source.terms, source.places, strict=True)):
        if term.label not in labels:
            continue
        if at == source.last:
            shift = np.append(np.zeros(source.others.width), means[places])
            results.append(_less_mean(design, posterior, rows, term.label, shift))
            continue
        matrix = (term.matrix(rows) - means[places]) @ to_public[places]
        variances = np.sum(matrix @ posterior.covariance.block(own) * matrix, axis=1)
        results.append((matrix @ posterior.coefficients[own, None], variances[:, None, None]))
    return results


def _less_mean(
    design: Design, posterior: Posterior, rows: Rows, label: str, mean: Array
) -> tuple[Array, Array]:
    """Return one term less its value at a mean row m, with the variances xᵀVx − 2xᵀVm + mᵀVm."""
    columns, covariance = (
        design.to_columns @ posterior.coefficients,
        design.to_columns.congruent(posterior.covariance),
    )
    values, variances = linear_predictors(design.layout, rows, columns, covariance, {label})
    image = covariance @ mean
    across = linear_predictors(design.layout, rows, image, None, {label})[0]
    return values - mean @ columns, variances - 2 * across[:, :, None] + mean @ image


def prediction_matrix(design: Design, rows: Rows, wanted: Collection[str]) -> Array:
    """Return the matrix that turns the public coefficients into linear predictors."""
    layout = design.layout
    check_memory(3.0 * len(rows) * layout.size, f"a prediction matrix of {len(rows):,} by {layout.size:,}")
    columns = layout.all_columns(rows, wanted)
    blocks = [
        columns[:, design.columns(term)]
        if isinstance(term.from_public, int)
        else columns[:, design.columns(term)] @ term.from_public
        for term in design.terms
    ]
    return np.hstack(blocks)[:, design.shown]


def prediction_notes(design: Design, rows: Rows, wanted: Collection[str]) -> list[str]:
    """Warn of rows that lie well outside the training data, or that depend on a dropped coefficient.

    Rows outside a cycle whose period was guessed are refused.
    """
    layout, notes = design.layout, []
    check_within_guesses(layout, rows, wanted)
    for at, _ in layout.serving(wanted) if len(rows) else ():
        if at in layout.penalised:
            notes += layout.penalised[at].extrapolation_notes(rows, wanted)
    if design.aliases.size and layout.labels <= set(wanted):
        # One generic combination of the aliases vanishes only where all of them do.
        mixture = design.aliases @ np.sqrt(np.arange(2, design.aliases.shape[1] + 2))
        gaps = linear_predictors(layout, rows, np.append(mixture, np.zeros(layout.size - len(mixture))))[0]
        if count := int((np.abs(gaps) > _ESTIMABLE).any(axis=1).sum()):
            notes.append(
                f"{count:,} of the rows break a pattern that held in all the training data, such "
                "as a combination "
                "of levels never occurring. Their predictions depend on a dropped coefficient, "
                "and are arbitrary."
            )
    return list(dict.fromkeys(notes))
