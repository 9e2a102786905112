"""Paths for least squares: from cross-products if the data is tall or sparse, and by screening if it is wide."""

from collections.abc import Iterator

import numpy as np

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.active_set import ActiveSet
from gamformula.models.elastic_net.numerics.hessian import (
    DenseHessian,
    Hessian,
    profile_products,
    pseudo_inverse,
)
from gamformula.models.elastic_net.numerics.ridge import is_plain_ridge, ridge_solutions
from gamformula.models.elastic_net.numerics.sample import Penalties, Point, Sample, screen

_TOLERANCE = 1e-10  # on the gradient, relative to the response's spread
_STRETCH, _SPARE = 10, 250  # steps between checks of all columns, and columns in reserve for them
_BLOCK = 2**18  # numbers in a cache-sized run of rows


def cross_products(sample: Sample) -> Array:
    """Return the weighted cross-products of the free columns, the penalised ones and the response."""
    parts = (sample.free, sample.penalised.toarray(), (sample.response.y - sample.offset)[None])
    width, roots = sum(map(len, parts)), np.sqrt(sample.response.weights)
    products, rows = np.zeros((width, width)), max(_BLOCK // width, 1024)
    for start in range(0, len(roots), rows):
        block = np.vstack([part[:, start : start + rows] for part in parts])
        block *= roots[start : start + rows]
        products += block @ block.T
    return products


def tall_path(products: Array, penalties: Penalties) -> Iterator[Point]:
    """Trace a path from `cross_products` divided by the total weight."""
    profile = profile_products(products, len(products) - len(penalties.factors) - 1)
    assert isinstance(profile.hessian, DenseHessian)
    matrix = profile.hessian.matrix
    hessian = np.ascontiguousarray(matrix[:-1, :-1])
    linear, null_deviance = matrix[-1, :-1], abs(matrix[-1, -1])
    if is_plain_ridge(penalties):
        solutions = _ridge_path(hessian, linear, penalties)
    else:
        tolerance = _TOLERANCE * np.sqrt(null_deviance)
        solutions = _active_set_path(
            DenseHessian(hessian), np.zeros(len(linear)), linear, penalties, tolerance
        )
    for b, score, converged in solutions:
        free = profile.loadings[:, -1] - profile.loadings[:, :-1] @ b
        # ‖y − Xb‖² = yᵀy − bᵀ(Xᵀy + Xᵀ(y − Xb))
        deviance = max(null_deviance - b @ (linear + score), 0.0)
        yield Point(free, b, deviance, converged)


def sparse_path(sample: Sample, penalties: Penalties) -> Iterator[Point]:
    """Trace a path on columns whose cross-products are cheap to form and to solve with."""
    null, residual = _null_fit(sample)
    profile = sample.penalised.profile(sample.free, sample.shares)
    linear, null_deviance = sample.penalised.dot(sample.shares * residual), sample.shares @ residual**2
    tolerance = _TOLERANCE * np.sqrt(null_deviance)
    solutions = _active_set_path(profile.hessian, np.zeros(len(linear)), linear, penalties, tolerance)
    for b, score, converged in solutions:
        deviance = max(null_deviance - b @ (linear + score), 0.0)
        yield Point(null - profile.loadings @ b, b, deviance, converged)


def wide_path(sample: Sample, penalties: Penalties) -> Iterator[Point]:
    """Trace a path a stretch at a time on a few likely columns, then check all columns in one product.

    The path resumes, with a fresh choice of columns, from the first step that fails the check.
    """
    shares, target = sample.shares, sample.response.y - sample.offset
    null, residual = _null_fit(sample)
    tolerance = _TOLERANCE * np.sqrt(shares @ residual**2)
    score = sample.penalised.dot(shares * residual)
    b = np.zeros(len(score))
    done = 0
    while done < len(penalties):
        chosen = screen(score, penalties.factors, b, _SPARE)
        stretch = penalties.take(slice(done, done + _STRETCH), chosen)
        columns = sample.penalised.pick(chosen)
        profile = columns.profile(sample.free, shares)
        solutions = _active_set_path(profile.hessian, b[chosen], score[chosen], stretch, tolerance)
        values, _, converged = map(np.array, zip(*solutions, strict=True))
        free = null - values @ profile.loadings.T
        residuals = target - free @ sample.free - columns.combine(values)
        scores = sample.penalised.dot((residuals * shares).T).T
        for at, score in enumerate(scores):
            b = np.zeros(len(b))
            b[chosen] = values[at]
            overlooked = np.abs(score) > penalties.l1[done] * penalties.factors + tolerance
            overlooked[chosen] = False
            if converged[at] and overlooked.any():
                break
            yield Point(free[at], b, shares @ residuals[at] ** 2, converged[at])
            done += 1


def _null_fit(sample: Sample) -> tuple[Array, Array]:
    """Return the coefficients and residuals of a fit with the free columns alone."""
    target, weighted = sample.response.y - sample.offset, sample.free * sample.shares
    null = pseudo_inverse(weighted @ sample.free.T) @ (weighted @ target)
    return null, target - null @ sample.free


def _ridge_path(hessian: Array, linear: Array, penalties: Penalties) -> Iterator[tuple[Array, Array, bool]]:
    """Yield what `_active_set_path` does, for a penalty that needs no iteration."""
    for b in ridge_solutions(hessian, linear, penalties):
        yield b, linear - hessian @ b, True


def _active_set_path(
    hessian: Hessian, start: Array, score: Array, penalties: Penalties, tolerance: float
) -> Iterator[tuple[Array, Array, bool]]:
    """Yield the coefficients at each step, their score, and whether they converged."""
    solver = ActiveSet(hessian, start, score)
    for step in range(len(penalties)):
        converged = solver.minimise(*penalties.at(step), tolerance)
        yield solver.coefficients.copy(), solver.score, converged
