"""Draws from the posterior of the coefficients, and what they imply for rows."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from gamformula.design.terms import Design
from gamformula.errors import DataError
from gamformula.families import Family
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.parallel import split_rows

_BATCH_NUMBERS = 2**22


def coefficient_draws(
    mean: Array, covariance: Symmetric, count: int, rng: np.random.Generator
) -> Iterator[tuple[slice, Array]]:
    """Yield batches of normal draws as columns, each with its place among all the draws."""
    draw = covariance.sampler()
    for batch in split_rows(count, max(_BATCH_NUMBERS // len(mean), 1)):
        yield batch, mean[:, None] + draw(rng, batch.stop - batch.start)


def predictor_draws(
    design: Design, rows: Rows, wanted: Collection[str], batches: Iterable[tuple[slice, Array]], count: int
) -> Array:
    """Return the linear predictors under draws of the internal coefficients, shape (draws, n, K)."""
    layout = design.layout
    eta = np.tile(layout.offset(rows, wanted), (count, 1, 1))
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
    allowed = family.allows(family.responses(eta)[:, 0])
    result = np.full(eta.shape if family.response_names else len(eta), np.nan)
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
