"""Paths for least squares: from cross-products if the data is tall, and by screening if it is wide."""

from collections.abc import Iterator

import numpy as np

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.active_set import ActiveSet
from gamformula.models.elastic_net.numerics.curvature import (
    Curvature,
    Gram,
    profile_products,
    profile_rows,
    pseudo_inverse,
)
from gamformula.models.elastic_net.numerics.ridge import is_plain_ridge, ridge_solutions
from gamformula.models.elastic_net.numerics.sample import Penalties, Point, Sample, screen

_TOLERANCE = 1e-10  # on the gradient, relative to the response's spread
_STRETCH, _SPARE = 10, 250  # steps between checks of all columns, and columns in reserve for them
_BLOCK = 2**18  # numbers in a cache-sized run of rows


def cross_products(sample: Sample) -> Array:
    """Return the weighted cross-products of the free columns, the penalised ones and the response."""
    parts = (sample.free, sample.penalised, (sample.response.y - sample.offset)[None])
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
    assert isinstance(profile.curvature, Gram)
    matrix = profile.curvature.matrix
    hessian, linear, square = np.ascontiguousarray(matrix[:-1, :-1]), matrix[-1, :-1], abs(matrix[-1, -1])
    solutions = (
        ((b, linear - hessian @ b, True) for b in ridge_solutions(hessian, linear, penalties))
        if is_plain_ridge(penalties)
        else _solutions(Gram(hessian), np.zeros(len(linear)), linear, penalties, _TOLERANCE * np.sqrt(square))
    )
    for b, pull, converged in solutions:
        free = profile.loadings[:, -1] - profile.loadings[:, :-1] @ b
        yield Point(free, b, max(square - b @ (linear + pull), 0.0), converged)


def wide_path(sample: Sample, penalties: Penalties) -> Iterator[Point]:
    """Trace a path a stretch at a time on a few likely columns, then check all columns in one product.

    The path resumes, with a fresh choice of columns, from the first step that fails the check.
    """
    shares, target = sample.shares, sample.response.y - sample.offset
    weighted = sample.free * shares
    null = pseudo_inverse(weighted @ sample.free.T) @ (weighted @ target)
    residual = target - null @ sample.free
    tolerance = _TOLERANCE * np.sqrt(shares @ residual**2)
    b, pull, done = np.zeros(len(sample.penalised)), sample.penalised @ (shares * residual), 0
    while done < len(penalties):
        chosen, steps = screen(pull, penalties.factors, b, _SPARE), slice(done, done + _STRETCH)
        columns = sample.penalised[chosen]
        profile = profile_rows(sample.free, columns, shares)
        solutions = _solutions(
            profile.curvature, b[chosen], pull[chosen], penalties.take(steps, chosen), tolerance
        )
        values, _, converged = map(np.array, zip(*solutions, strict=True))
        free = null - values @ profile.loadings.T
        residuals = target - free @ sample.free - values @ columns
        pulls = (residuals * shares) @ sample.penalised.T
        for at, pull in enumerate(pulls):
            b = np.zeros(len(b))
            b[chosen] = values[at]
            overlooked = np.abs(pull) > penalties.l1[done] * penalties.factors + tolerance
            overlooked[chosen] = False
            if converged[at] and overlooked.any():
                break
            yield Point(free[at], b, shares @ residuals[at] ** 2, converged[at])
            done += 1


def _solutions(
    curvature: Curvature, start: Array, pull: Array, penalties: Penalties, tolerance: float
) -> Iterator[tuple[Array, Array, bool]]:
    """Yield the coefficients at each step, the pull on them, and whether they converged."""
    solver = ActiveSet(curvature, start, pull)
    for step in range(len(penalties)):
        converged = solver.minimise(*penalties.at(step), tolerance)
        yield solver.coefficients.copy(), solver.pull, converged
