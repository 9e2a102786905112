"""What the data on one side of a point says about the spline there, without loss of accuracy.

The smoothing spline is the posterior mean of an integrated Wiener process with a flat start, so the
data to the left of a point amounts to a quadratic ``sᵀJs − 2ηᵀs`` in s = (value, slope). As in
an information filter, J is the information matrix and η the information vector. All quantities here
are divided by λ: a knot of weight w has `precision` p = w / λ.

J follows a Riccati recursion. Write it with a function D and its derivatives,

    J = [[D‴ / 2, −D″ / 2], [−D″ / 2, D′]] / D,    det J = D⁗ / 2D,

and the recursion becomes linear: D starts as 1, is a quartic between knots, and at a knot D‴ gains
2pD and D⁗ gains 2pD′. That only ever adds and multiplies positive numbers and never divides by a
gap, so J keeps its relative accuracy however close the knots are. The banded normal equations have
entries of order λ / gap³ instead, which swamp the weights long before a million random points.

A `jet` holds D and its four derivatives along its first axis. Only their ratios matter.
"""

import math

import numpy as np
from scipy.linalg import blas

from gamformula.linalg import Array

_START = np.array([1.0, 0, 0, 0, 0])
_MOST_RUNS, _PIECE = 2000, 8000  # sizes that keep the working arrays in cache


def advance(jet: Array, gaps: Array) -> Array:
    """Carry jets across stretches without data, and rescale them."""
    moved, power = jet.copy(), gaps
    for order in range(1, 5):
        moved[:-order] += power / math.factorial(order) * jet[order:]
        power = power * gaps
    moved *= 1 / moved[(0,) * (jet.ndim - 1)]
    return moved


def observe(jet: Array, precision: Array) -> None:
    """Add a knot's data to jets, in place."""
    jet[3:] += 2 * precision * jet[:2]


def arriving_jets(gaps: Array, precision: Array) -> tuple[Array, Array]:
    """Return the jets that arrive at each knot from the left and from the right, with D = 1.

    The knots are cut into runs that are stepped through side by side: first to find each run's
    5 × 5 transfer matrix, and then from each of its ends.
    """
    count = len(precision)
    length = math.ceil(max(math.sqrt(count) / 12, count / _MOST_RUNS))
    runs = -(-count // length)
    steps = np.zeros((2, runs * length))
    steps[0, : count - 1], steps[1, :count] = gaps, precision
    steps = np.ascontiguousarray(steps.reshape(2, runs, length).transpose(2, 0, 1))

    transfers = np.repeat(np.eye(5)[:, :, None], runs, axis=2)
    for gap, weight in steps:
        observe(transfers, weight)
        transfers = advance(transfers, gap)
    jets = np.empty((2, length, 5, runs))
    jet = _scan(transfers.transpose(2, 0, 1).copy())[:, :, 0].T.copy()
    for at, (gap, weight) in enumerate(steps):
        jets[0, at] = jet
        observe(jet, weight)
        jet = advance(jet, gap)
    # Crossing a run backwards is its transfer matrix reflected in the antidiagonal.
    jet = _scan(transfers.T[::-1, ::-1, ::-1].copy())[::-1, :, 0].T.copy()
    for at in reversed(range(length)):
        jets[1, at] = jet = advance(jet, steps[at, 0])
        observe(jet, steps[at, 1])
    left, right = jets.transpose(0, 2, 3, 1).reshape(2, 5, -1)[:, :, :count]
    return left, right


def _scan(transfers: Array) -> Array:
    """Return the jet that enters each of a chain of transfer matrices, by merging neighbours."""
    jets = np.empty((len(transfers), 5, 1))
    if len(transfers) == 1:
        jets[0, :, 0] = _START
        return jets
    firsts, merged = transfers[:-1:2], transfers[::2].copy()
    merged[: len(firsts)] = transfers[1::2] @ firsts
    jets[::2] = _scan(merged / merged[:, :1, :1])
    jets[1::2] = firsts @ jets[:-1:2]
    return jets / jets[:, :1]


def arriving_information(jets: Array, gaps: Array, precision: Array, y: Array) -> Array:
    """Return the η that arrives at each knot from the left, of shape (2, m)."""
    information = np.zeros((2, len(y)))
    for start in range(0, len(gaps), _PIECE):
        part = slice(start, start + _PIECE + 1)
        information[:, part] = _information_from(
            information[:, start], jets[:, part], gaps[start : start + _PIECE], precision[part], y[part]
        )
    return information


def _information_from(first: Array, jets: Array, gaps: Array, precision: Array, y: Array) -> Array:
    """Follow ``η[i+1] = G[i] (η[i] + (p[i] y[i], 0))``, which is one banded triangular system."""
    d1, d2, d3, d4 = jets[1:, :-1]
    h, p = gaps, precision[:-1]
    # The terms of D's Taylor series across each gap, less their factorials.
    square, third = h * h, d3 + 2 * p
    t1, t2, t3 = h * d1, square * d2, square * h * third
    shrink = 1 / (1 + t1 + t2 / 2 + t3 / 6 + square * square * (d4 + 2 * p * d1) / 24)
    band = np.zeros((len(precision), 2, 4))  # minus G, in BLAS's layout
    band[:-1, 0, 2] = value_from_value = -(1 + t1 + t2 / 4) * shrink
    band[:-1, 0, 3] = slope_from_value = h * (1 + t1 / 2 + t2 / 12) * shrink
    band[:-1, 1, 1] = -(h * d2 / 2 + square * third / 4) * shrink
    band[:-1, 1, 2] = (t2 / 4 + t3 / 12 - 1) * shrink
    right, data = np.zeros((len(precision), 2)), -p * y[:-1]
    right[0] = first
    right[1:, 0], right[1:, 1] = value_from_value * data, slope_from_value * data
    # scipy.linalg has no triangular banded solver, and solve_banded would factorise the band first.
    solved = blas.dtbsv(3, band.reshape(-1, 4).T, right.reshape(-1), lower=1, diag=1, overwrite_x=1)
    return solved.reshape(-1, 2).T


def determinant(left: Array, right: Array) -> Array:
    """Return det J for the data on both sides together. Both jets have D = 1."""
    return (left[4] + right[4] + left[1] * right[3] + left[2] * right[2] + left[3] * right[1]) / 2
