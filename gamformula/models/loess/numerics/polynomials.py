"""Monomials in several variables, their weighted sums, and normal equations made of those."""

from functools import cache
from itertools import product

import numpy as np

from gamformula.linalg import Array

# The share of a column's square that those before it must leave unexplained, if it is to be used.
_INDEPENDENT = 1e-10


@cache
def exponents(dimension: int, degree: int) -> dict[tuple[int, ...], int]:
    """Index the monomials up to a degree, lowest degree first, so that a shorter list starts a longer one."""
    powers = [each for each in product(range(degree + 1), repeat=dimension) if sum(each) <= degree]
    powers.sort(key=lambda each: (sum(each), max(each), each[::-1]))
    return {each: at for at, each in enumerate(powers)}


def _lowered(powers: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*powers[:axis], powers[axis] - 1, *powers[axis + 1 :])


def monomials(offsets: Array, degree: int, weights: Array | float = 1.0) -> Array:
    """Return `weights` times each monomial of `offsets`, whose first axis is the variable."""
    places = exponents(len(offsets), degree)
    values = np.empty((len(places), *offsets.shape[1:]))
    values[0] = weights
    for powers, at in list(places.items())[1:]:
        axis = powers.index(max(powers))
        np.multiply(values[places[_lowered(powers, axis)]], offsets[axis], out=values[at])
    return values


@cache
def _pascal_steps(dimension: int, degree: int) -> list[tuple[int, list[int], list[int]]]:
    places, steps = exponents(dimension, degree), []
    for axis, least in product(range(dimension), range(1, degree + 1)):
        chosen = [powers for powers in places if powers[axis] >= least]
        steps.append((axis, [places[p] for p in chosen], [places[_lowered(p, axis)] for p in chosen]))
    return steps


def shifted(moments: Array, offsets: Array, degree: int) -> Array:
    """Turn sums of monomials of x into those of ``x + offsets``. A single row stands for x = 0."""
    if len(moments) == 1:
        return monomials(offsets, degree, moments[0])
    moments = moments.copy()
    for axis, higher, lower in _pascal_steps(len(offsets), degree):
        moments[higher] += offsets[axis] * moments[lower]
    return moments


@cache
def product_places(dimension: int, first: int, second: int) -> Array:
    """Index the product of each monomial up to the first degree with each up to the second."""
    places, rows = exponents(dimension, first + second), np.array(list(exponents(dimension, first)))
    return np.array(
        [[places[tuple(row + column)] for column in exponents(dimension, second)] for row in rows]
    )


def solve_leading(grams: Array, right: Array) -> tuple[Array, Array]:
    """Solve normal equations stacked along the last axis, leaving out columns that earlier ones explain.

    Return the solutions, and which of the systems lost a column. No SciPy solver drops columns in order.
    """
    size = len(grams)
    floors = _INDEPENDENT * np.abs(np.einsum("iim->im", grams))
    work = np.concatenate([grams, right[:, None]], axis=1)
    inverses = np.zeros_like(right)  # of the pivots of Gaussian elimination; zero for a column left out
    for at in range(size):
        np.divide(1, work[at, at], out=inverses[at], where=work[at, at] > floors[at])
        work[at + 1 :, at + 1 :] -= (work[at + 1 :, at] * inverses[at])[:, None] * work[at, at + 1 :]
    solution = np.zeros_like(right)
    for at in reversed(range(size)):
        solution[at] = (work[at, size] - (work[at, :size] * solution).sum(axis=0)) * inverses[at]
    return solution, (inverses == 0).any(axis=0)
