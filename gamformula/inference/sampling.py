"""Draws from the posterior of the coefficients, and what they imply for rows."""

from collections.abc import Collection, Iterator

import numpy as np

from gamformula.design.terms import Design
from gamformula.errors import DataError
from gamformula.families import Family
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.matrix import Bordered, LowRank
from gamformula.parallel import split_rows

_BATCH_NUMBERS = 2**22


def coefficient_draws(
    mean: Array, covariance: Bordered, count: int, rng: np.random.Generator
) -> Iterator[tuple[slice, Array]]:
    """Yield batches of normal draws as columns, each with its place among all the draws.

    Apart from the tail's own blocks, a covariance has low rank: it lives in the head and in the span of
    the tail's left factor. So only a square of that size is ever decomposed.
    """
    head, tail = len(covariance.head), covariance.tail
    core, sizes = covariance.head, np.sqrt(covariance.head.diagonal())
    if tail:
        span = np.linalg.qr(tail.left)[0]
        side, corner = span.T @ covariance.side, (span.T @ tail.left) @ (tail.right.T @ span)
        core = np.block([[core, side.T], [side, corner]])
        sizes = np.append(sizes, np.full(len(corner), np.sqrt(np.abs(corner).max(initial=0))))
        own = LowRank.of_blocks(np.linalg.cholesky(tail.blocks)) if tail.blocks.any() else tail
    root = covariance_root(core, sizes)
    for batch in split_rows(count, max(_BATCH_NUMBERS // len(mean), 1)):
        noise = rng.standard_normal((batch.stop - batch.start, len(mean) + (tail.size if tail else 0))).T
        if not tail:
            yield batch, mean[:, None] + root @ noise
            continue
        # Projecting noise on the span keeps the draws from depending on which basis it was given.
        shared = root @ np.vstack([noise[:head], span.T @ noise[len(mean) :]])
        yield (
            batch,
            mean[:, None] + np.vstack([shared[:head], span @ shared[head:] + own @ noise[head : len(mean)]]),
        )


def covariance_root(matrix: Array, sizes: Array) -> Array:
    """Return R with ``R @ R.T`` the matrix, given the sizes of its variables.

    It is unique, so rounding cannot flip a draw's sign.
    """
    sizes = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
    return sizes[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def predictor_draws(
    design: Design, rows: Rows, wanted: Collection[str], batches: Iterator[tuple[slice, Array]], count: int
) -> Array:
    """Return the linear predictors under draws of the internal coefficients, shape (draws, n, K)."""
    layout = design.layout
    eta = np.tile(layout.offset(rows), (count, 1, 1))
    for batch, coefficients in batches:
        columns = np.ascontiguousarray((design.to_columns @ coefficients).T)
        for run in layout.runs(len(rows)) if len(rows) else ():
            for k, matrix in enumerate(layout.matrices(rows.take(run), wanted)[0]):
                for own, draw in zip(eta[batch], columns, strict=True):
                    own[run, k] += matrix.matvec(draw)
    return eta


def response_draws(
    family: Family, eta: Array, weights: Array, scale: float, rng: np.random.Generator
) -> Array:
    """Simulate a response for each row, or NaN where the predictors lie beyond the range of the link."""
    result, allowed = np.full(len(eta), np.nan), family.allows(family.responses(eta)[:, 0])
    try:
        result[allowed] = family.draw(rng, eta[allowed], weights[allowed], scale)
    except ValueError as refusal:
        if type(refusal) is not ValueError:  # the family's own error, not NumPy's
            raise
        raise DataError(
            f"some draws of the linear predictor, which run from {eta.min():.3g} to {eta.max():.3g}, are too "
            "extreme to simulate a response from. Look for separation or extrapolation in those rows."
        ) from None
    return result
