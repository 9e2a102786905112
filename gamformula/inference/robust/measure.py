"""Measure a robust covariance from the rows."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from gamformula.data.base import Data
from gamformula.design.terms import Design
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.cox import CoxProblem
from gamformula.fit.problem import Problem
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.contributions import (
    OWN_FIT,
    Contributions,
    Contributors,
    Nesting,
    Projection,
    RiskSetRows,
    SummedRows,
    WhitenedRows,
)
from gamformula.inference.robust.estimator import Estimator, has_design_effect
from gamformula.inference.robust.jackknife import Squares, cluster_squares, row_squares
from gamformula.inference.robust.serial import long_run_variance, plug_in_bandwidth
from gamformula.inference.sandwich import Sandwich
from gamformula.linalg import Array

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
_NO_WEIGHT = 1e-5  # the working weight of a row that is predicted exactly
_FLOOR = 1e-12  # this share of the model's variance keeps the robust one above rounding error
_RIDGE = 1e-13


class Loners(NamedTuple):
    """How many rows or clusters alone determine some direction, and those directions' share of H⁻¹[places]."""

    number: int
    inverse: Array


class Measured(NamedTuple):
    """A robust covariance, and the loners among the rows, or among the clusters of each margin."""

    sandwich: Sandwich
    loners: list[Loners]


class _Variance(NamedTuple):
    """The variance of the score, what joint tests add to it, and each margin's sums."""

    observed: Array
    shortfall: Array | None
    margins: list[Squares]


def measure(
    estimator: Estimator,
    problem: Problem,
    data: Data,
    design: Design,
    posterior: Posterior,
    separated: bool = False,
) -> Measured:
    """Take a pass over the rows for each clustering. The posterior's information must be at its coefficients.

    A `separated` fit has rows that it predicts exactly. Their residuals show nothing, so they get the model's variance.
    """
    is_nested = _of_sources(design, estimator.nested.intersection(design.layout.penalised))
    places = np.flatnonzero(~is_nested[: posterior.information.dense_size])
    if not (len(places) and posterior.scale > 0):
        return Measured(Sandwich(places, np.zeros((len(places),) * 2), np.ones(len(places))), [])

    # A root of H⁻¹, turned so that its first columns alone move the shared coefficients.
    root = posterior.hessian.factorise().inverse_root().columns
    turn, triangle = np.linalg.qr(root[places].T)
    axes = root @ turn
    axes[places] = triangle.T

    contributors = _contributors(estimator, problem, data, design, posterior, axes, places)
    observed, shortfall, margins = _score_variance(estimator, contributors, posterior, problem.totals.rows)
    if separated:
        observed = observed + contributors.sum(_exact_rows_information, None)
    # Random effects within clusters are part of how the clusters' scores vary.
    of_nested = posterior.total_penalty.matrix.masked(is_nested)
    modelled = axes.T @ (posterior.information @ axes + of_nested @ axes)
    observed = observed + _FLOOR * modelled

    def unwhitened(variance: Array) -> Array:
        half = linalg.solve_triangular(triangle, variance, check_finite=False)
        whole = linalg.solve_triangular(triangle, half.T, check_finite=False)
        return (whole + whole.T) / 2

    effects = np.ones(len(is_nested))
    if has_design_effect(estimator.name, estimator.sampling_weights):
        effects = _design_effects(design, posterior, axes, observed, modelled)
    loners = [Loners(own.loners, triangle.T @ own.alone @ triangle) for own in margins]
    joint = None if shortfall is None else unwhitened(shortfall)
    return Measured(Sandwich(places, unwhitened(observed - modelled), effects[places], joint), loners)


def _of_sources(design: Design, sources: frozenset[int]) -> Array:
    """Mark the coefficients of some of the layout's sources."""
    marks = np.zeros(design.penalty.size, dtype=bool)
    for term in design.terms:
        marks[design.internal(term)] = term.source in sources
    return marks


def _contributors(
    estimator: Estimator,
    problem: Problem,
    data: Data,
    design: Design,
    posterior: Posterior,
    axes: Array,
    places: Array,
) -> Contributors:
    to_columns = design.to_columns
    if isinstance(problem, CoxProblem):
        assert data.whole is not None
        return RiskSetRows(problem, data.whole.rows, posterior.coefficients, to_columns @ axes)
    is_nuisance = np.ones(len(axes), dtype=bool)
    is_nuisance[places] = False
    nestings = {}
    for clustering in estimator.clusterings:
        is_nested = is_nuisance & _of_sources(design, clustering.nested)
        if is_nested.any():
            other_leverage = posterior.edf[is_nuisance & ~is_nested].sum() / problem.totals.rows
            nestings[clustering.keys] = Nesting(to_columns @ (axes * ~is_nested[:, None]), other_leverage)
    inverse = to_columns.congruent(posterior.inverse).on_pattern() if is_nuisance.any() else None
    projection = Projection(to_columns @ posterior.coefficients, to_columns @ axes, nestings, inverse)
    if isinstance(problem, CorrelatedProblem):
        assert data.whole is not None
        return WhitenedRows(problem, data.whole.rows, projection)
    return SummedRows(data, design.layout, problem.family, projection)


def _score_variance(
    estimator: Estimator, contributors: Contributors, posterior: Posterior, rows: int
) -> _Variance:
    """Return the variance of the score over the scale, where the Hessian is the identity."""
    if estimator.clusterings:
        return _by_clusters(estimator, contributors, posterior.scale)
    squares = row_squares(contributors, LEVERAGE_POWERS.get(estimator.name, 0.0))
    variance = squares.moves
    if estimator.name == "HAC":
        scores = np.concatenate(contributors.sum(_listed_scores, None))
        variance = long_run_variance(scores, plug_in_bandwidth(scores))
    if estimator.name in ("HC1", "HAC"):
        variance = variance * rows / max(rows - posterior.edf.sum(), 1)
    return _Variance(variance / posterior.scale + squares.alone, None, [squares])


def _exact_rows_information(own: Contributions) -> Array:
    exact = np.abs(own.weights) < _NO_WEIGHT
    return np.tensordot(own.left[exact], own.right[exact], axes=([0, 1], [0, 1]))


def _listed_scores(own: Contributions) -> list[Array]:
    return [own.scores]


def _by_clusters(estimator: Estimator, contributors: Contributors, scale: float) -> _Variance:
    """Add the clusterings' variances by inclusion and exclusion (Cameron, Gelbach and Miller 2011).

    A difference can have negative parts, which are dropped. The directions in which some cluster is alone, such as
    fixed effects, have many of those. They are set aside first, lest the repair spill into the other coefficients.
    """
    variances, margins = [], []
    for clustering in estimator.clusterings:
        squares, count = cluster_squares(contributors, clustering), len(clustering.codes)
        variances.append((count - 1) / count * squares.moves / scale)
        if len(clustering.keys) == 1:
            margins.append(squares)
    if len(variances) == 1:
        return _Variance(variances[0] + margins[0].alone, None, margins)
    shares, directions = np.linalg.eigh(sum(own.alone for own in margins))
    aside = directions[:, shares > OWN_FIT]
    rest = np.eye(len(aside)) - aside @ aside.T
    kept = rest @ np.array(variances) @ rest
    signed = np.tensordot([clustering.sign for clustering in estimator.clusterings], kept, 1)
    values, vectors = np.linalg.eigh(signed)
    variance = signed - (vectors * np.minimum(values, 0)) @ vectors.T
    shortfall = _positive_part(kept[: len(margins)].mean(axis=0) - variance, kept.sum(axis=0))
    return _Variance(variance + aside @ aside.T, shortfall, margins)


def _positive_part(matrix: Array, metric: Array) -> Array:
    """Drop a symmetric matrix's negative eigenvalues, in coordinates where the metric is the identity."""
    metric = metric + _RIDGE * max(np.trace(metric), 1) * np.eye(len(metric))
    values, vectors = linalg.eigh(matrix, metric)
    axes = metric @ vectors
    return (axes * np.maximum(values, 0)) @ axes.T


def _design_effects(
    design: Design, posterior: Posterior, axes: Array, observed: Array, modelled: Array
) -> Array:
    """Return how many times more each smooth's roughness β̂ᵀSβ̂ owes to noise than the model thinks: at least one.

    Noise adds tr(SV) to it, where V is the sampling covariance. Random effects have variances to estimate, not a
    smoothness, and are left alone.
    """
    penalised = posterior.total_penalty.matrix @ axes
    actual, expected = (np.einsum("ij,ij->i", penalised, axes @ middle) for middle in (observed, modelled))
    effects = np.ones(len(axes))
    for term in design.smooths:
        own = design.internal(term)
        if not design.is_random(term) and expected[own].sum() > 0:
            effects[own] = max(actual[own].sum() / expected[own].sum(), 1)
    return effects
