"""Find the straight lines, or planes, among a smooth's functions. It takes no data."""

from typing import NamedTuple

import numpy as np

from gamformula.bases import Basis
from gamformula.design.curve import Curve
from gamformula.design.terms import Term
from gamformula.linalg import Array, orthogonal_complement, row_kronecker

# The share of a function's square that may be other than linear. Most bases hold lines exactly; those
# with a first-derivative penalty hold them only nearly.
EXACT, _NEARLY = 1e-14, 0.01


class Lines(NamedTuple):
    """Coefficients of nearly straight functions, as columns, and the nonlinear share of each one's square."""

    coefficients: Array
    nonlinear_shares: Array


def find_lines(curve: Curve, term: Term) -> tuple[Array, Lines]:
    """Return orthonormal internal coefficients for the term's unpenalised lines, and its other lines."""
    basis, x = curve.basis, _probe_points(curve)
    planes = _planes(curve, x)
    values = basis.evaluate(x) @ term.to_columns
    unpenalised = np.eye(values.shape[1], term.free)
    free = _straight_among(values @ unpenalised, planes, EXACT)
    free_axes = np.linalg.qr(unpenalised @ free.coefficients)[0]

    # If the basis holds every line, any that the term lacks was left to another term, and needs no stand-in.
    holds_all = len(_straight_among(basis.functions(x), planes, EXACT).nonlinear_shares) == planes.shape[1]
    rest = orthogonal_complement(free_axes)
    rest_values = less_projection(values @ rest, values @ free_axes)
    others = _straight_among(rest_values, planes, EXACT if holds_all else _NEARLY)
    return free_axes, Lines(rest @ others.coefficients, others.nonlinear_shares)


def less_projection(columns: Array, onto: Array) -> Array:
    """Return what least squares on some other columns leaves of the columns."""
    return columns - onto @ np.linalg.lstsq(onto, columns)[0]


def _single_margins(curve: Curve) -> dict[int, Basis]:
    """Return the margins, or else the whole basis, that take one covariate, by that covariate's place."""
    return {places.start: margin for margin, places in curve.margins if places.stop - places.start == 1}


def _probe_points(curve: Curve) -> Array:
    """Return points that lie as densely as the knots do.

    Evenly spread points would all but miss the stretch where a skewed covariate has most of its data.
    """
    x = curve.probe_points()
    random = np.random.default_rng(0)
    for place, margin in _single_margins(curve).items():
        knots = margin.knot_values()
        if len(knots):
            knots = np.unique(np.clip(np.append(knots, curve.ranges[:, place]), *curve.ranges[:, place]))
            ranks = np.linspace(0, len(knots) - 1, len(x))
            x[:, place] = random.permutation(np.interp(ranks, np.arange(len(knots)), knots))
    return x


def _planes(curve: Curve, x: Array) -> Array:
    """Return an orthonormal basis for the planes at some points. Each level of a random margin has its own."""
    sloping, multipliers = np.array(curve.extrapolates), []
    for place, margin in _single_margins(curve).items():
        if margin.multiplies_others:
            sloping[place] = False
            multipliers.append(margin.evaluate(x[:, [place]]))
    plane = np.column_stack([np.ones(len(x)), x[:, sloping] - x[:, sloping].mean(axis=0)])
    return np.linalg.qr(row_kronecker([plane, *multipliers]))[0]


def _straight_among(values: Array, planes: Array, tolerance: float) -> Lines:
    """Find the combinations of some functions' values that lie along the planes, the straightest first."""
    if not values.size:
        return Lines(np.zeros((0, 0)), np.zeros(0))
    q, r = np.linalg.qr(values)
    _, sines, vectors = np.linalg.svd(q - planes @ (planes.T @ q), full_matrices=False)
    straight = np.flatnonzero(sines**2 < tolerance)[::-1]
    return Lines(np.linalg.lstsq(r, vectors[straight].T)[0], sines[straight] ** 2)
