"""Weights that fall with distance, measured in neighbourhood radii."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamformula.linalg import Array

# Points that tie with the radius get one weight, on whichever side of it rounding has put them.
_EDGE = 1e-10
_GAUSSIAN_RADIUS = 2.5  # in standard deviations, which gives about the spread of the tricube


class Kernel(NamedTuple):
    """`weigh` takes squared distances, which it may overwrite. It is 1 at zero and nil beyond `reach`."""

    weigh: Callable[[Array], Array]
    reach: float


def _cap(values: Array) -> Array:
    values *= -1 - _EDGE
    values += 1
    return np.maximum(values, 0, out=values)


def _tricube(squares: Array) -> Array:
    squares *= np.sqrt(squares)
    base = _cap(squares)
    base *= base * base
    return base


def _gaussian(squares: Array) -> Array:
    return np.exp(-(_GAUSSIAN_RADIUS**2) / 2 * squares)


def _uniform(squares: Array) -> Array:
    return (squares <= 1 + _EDGE).astype(float)


KERNELS = {
    "tricube": Kernel(_tricube, 1.0),
    "epanechnikov": Kernel(_cap, 1.0),
    "gaussian": Kernel(_gaussian, 3.5),
    "uniform": Kernel(_uniform, 1 + _EDGE),
}
