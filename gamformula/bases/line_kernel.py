"""Sums of the one-dimensional thin plate kernel over sorted knots, in time linear in their number.

With q = 2m - 1 odd, |x - t|^q is (x - t)^q signed by which side t lies on. So the coefficient of each power of
x is a sum over the knots to the left less a sum over those to the right.
"""

import math
from collections.abc import Callable

import numpy as np

from gamformula.linalg import Array, powers_of

_RUN = 16  # knots; between those of one run the kernel is written out, which spares most cumulative sums


def kernel_product(knots: Array, degree: int, factor: float) -> Callable[[Array], Array]:
    """Return the function that multiplies vectors by the matrix of ``factor * |s - t| ** degree``."""
    runs = knots.take(np.arange(-(-len(knots) // _RUN) * _RUN), mode="clip").reshape(-1, _RUN)
    gaps = np.abs(runs[:, :, None] - runs[:, None])
    near = math.prod([gaps] * degree, start=factor)
    powers = powers_of(runs, degree)
    sources, targets = (
        (powers[::-1].T * _binomial(degree, factor)).transpose(1, 2, 0),
        powers.transpose(1, 2, 0),
    )
    sources, targets = np.ascontiguousarray(sources), np.ascontiguousarray(targets)

    def multiply(vectors: Array) -> Array:
        padded = np.zeros((*runs.shape, vectors.shape[1]))
        padded.reshape(runs.size, -1)[: len(knots)] = vectors
        own = sources @ padded
        left = own.cumsum(axis=0)
        return (near @ padded + targets @ (2 * left - own - left[-1])).reshape(runs.size, -1)[: len(knots)]

    return multiply


def kernel_taylor(knots: Array, degree: int, factor: float, weights: Array) -> Array:
    """Expand weighted sums of that kernel to the left of the first knot, then to the right of each.

    The result has shape (knots + 1, degree + 1, sums).
    """
    powers = powers_of(np.concatenate([knots[:1], knots]), degree)
    sources = powers[::-1, 1:] * _binomial(degree, 2 * factor)[:, None]
    sums = np.empty((degree + 1, weights.shape[1], len(knots) + 1))
    np.multiply(sources[:, None], weights.T, out=sums[:, :, 1:])
    sums[:, :, 0] = sources @ weights / -2
    sums.cumsum(axis=2, out=sums)
    for done in range(degree):  # Horner's rule, repeated, moves the origin from zero to each knot
        for power in range(degree - 1, done - 1, -1):
            sums[power] += powers[1] * sums[power + 1]
    return sums.transpose(2, 0, 1)


def _binomial(degree: int, factor: float) -> Array:
    """Return the coefficient of x^k t^(degree - k) in ``factor * (x - t) ** degree``."""
    return np.array([factor * math.comb(degree, k) * (-1) ** (degree - k) for k in range(degree + 1)])
