"""Adaptive smooths, whose penalty varies with the covariates (Wood 2017, section 5.3.5): ad."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from gamformula.bases.base import Basis, Covariates, Options
from gamformula.bases.bspline import CyclicPSpline, PSpline
from gamformula.bases.cubic import CubicSpline, CyclicCubicSpline
from gamformula.bases.tensor import TensorProduct
from gamformula.errors import Unsuitable, listing
from gamformula.linalg import Array, symmetric_root
from gamformula.memory import check_memory

_SPLINES: dict[str, type[Basis]] = {
    "ps": PSpline,
    "cr": CubicSpline,
    "cp": CyclicPSpline,
    "cc": CyclicCubicSpline,
}
_DEFAULTS = {1: (40, 5), 2: (15, 3)}  # k and m, by the number of covariates
_LEAST_SIZE = 4


@dataclass(frozen=True, kw_only=True)
class Adaptive(Basis):
    """A spline with a weighted penalty on the second differences of its coefficients.

    The weights are themselves a spline, of size `m` along each covariate, whose coefficients are the
    smoothing parameters.
    """

    spline: Basis

    even_knots = True
    sized_by_part = True
    extras = ("bs",)
    record_entries: ClassVar = {"spline": "spline"}

    @classmethod
    def needs_period(cls, xt: Mapping[str, Any], covariates: int) -> bool:
        return covariates == 1 and np.ravel(xt.get("bs", "ps")).tolist() in (["cc"], ["cp"])

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        dimension = covariates.points.shape[1]
        if options.margin or dimension > 2:
            raise Unsuitable(
                'an adaptive smooth is s(x, bs="ad") or s(x, z, bs="ad"). It cannot take more covariates, nor '
                "be a margin of a tensor product."
            )
        if len(options.m) > dimension:
            raise Unsuitable("m is the size of the penalty's basis: one number, or one for each covariate")
        sizes = options.xt.get("k", [options.k] * dimension)
        if len(sizes) != dimension:
            raise Unsuitable("k is the size of the spline: one number, or one for each covariate")
        margins = [_margin(covariates, replace(options, k=k), axis) for axis, k in enumerate(sizes)]
        counts = [_weight_count(options, at, margin, dimension) for at, margin in enumerate(margins[::-1])]
        size = float(np.prod([margin.size for margin in margins]))
        check_memory(10 * np.prod(counts) * size**2, f"an adaptive smooth of {size:,.0f} functions")
        if dimension == 1:
            (spline,) = margins
            return cls(
                k=spline.k, roots=tuple(_curve_roots(spline, *counts)), period=spline.period, spline=spline
            )
        spline = TensorProduct.of(margins, [1, 1], centred=False)
        return cls(
            k=max(margin.k for margin in margins), roots=tuple(_surface_roots(margins, counts)), spline=spline
        )

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        return self.spline.evaluate(x, derivative)

    def extrapolates(self, covariates: int) -> list[bool]:
        return self.spline.extrapolates(covariates)


def _margin(covariates: Covariates, options: Options, axis: int) -> Basis:
    """Learn the spline along one covariate."""
    code = np.ravel(options.xt.get("bs", "ps")).tolist()
    if len(code) != 1 or str(code[0]) not in _SPLINES:
        raise Unsuitable(f"the bs in xt must be one of {listing(list(_SPLINES))}, not {listing(code)}")
    kind, values = _SPLINES[code[0]], Covariates.of(covariates.points[:, [axis]])
    knots = None if options.knots is None else options.knots[:, [axis]]
    period = options.period
    if kind.cyclic and period is None:
        if knots is None or knots.min() == knots.max():
            raise Unsuitable(
                "a cyclic adaptive surface needs both ends of each cycle, as in knots={'x': [0, 24], 'z': [0, 7]}"
            )
        period = (float(knots.min()), float(knots.max()))
    k = options.k
    if knots is None or len(knots) == 2:
        default = _DEFAULTS[covariates.points.shape[1]][0]
        k = Options(k).size(default, _LEAST_SIZE + kind.cyclic, values.distinct)
    spline = kind.learn(values, Options(k, knots=knots, period=period))
    if spline.size < _LEAST_SIZE:
        raise Unsuitable(f"an adaptive smooth needs more than {spline.k} knots")
    return spline


def _weight_count(options: Options, axis: int, spline: Basis, dimension: int) -> int:
    """Read `m` for one covariate. There must be fewer weights than differences to weigh."""
    most = spline.size - 3
    count = options.order(min(axis, max(len(options.m) - 1, 0)), min(_DEFAULTS[dimension][1], most), 1, 1000)
    if count > most:
        raise Unsuitable(f"with k={spline.k}, m can be at most {most}. Lower m or raise k.")
    return count


def _weights(places: int, count: int, degree: int, cyclic: bool = False) -> Array:
    """Return `count` B-splines at evenly spaced places. They sum to one."""
    if count == 1:
        return np.ones((places, 1))
    x = np.linspace(0, 1, places)[:, None]
    options = Options(count, (min(degree, count - 1) - 1.0, 0.0), period=(0.0, 1.0) if cyclic else None)
    values = (CyclicPSpline if cyclic else PSpline).learn(Covariates.of(x), options).evaluate(x)
    return np.where(values > 1e-14, values, 0)


def _curve_roots(spline: Basis, count: int) -> Iterator[Array]:
    """As in mgcv, two weights are a constant and a line, and differences do not wrap around a cycle."""
    differences = np.diff(np.eye(spline.size), 2, axis=0)
    places = len(differences)
    if count == 2:
        weights = np.vander(np.arange(1, places + 1) / spline.size, 2, increasing=True)
    else:
        weights = _weights(places, count, 3, spline.cyclic)
    for weight in weights.T:
        yield (np.sqrt(weight)[:, None] * differences)[weight > 0]


def _surface_roots(margins: list[Basis], counts: list[int]) -> Iterator[Array]:
    """Weigh the discrete thin plate penalty, f_xx² + 2 f_xz² + f_zz², on the grid of coefficients.

    As in mgcv, `counts` and the penalties' order take the second covariate first.
    """
    second, first = (
        [_weighted_squares(weight) for weight in _weights(margin.size, count, 2).T]
        for margin, count in zip(margins[::-1], counts, strict=True)
    )
    for (z0, z1, z2), (x0, x1, x2) in product(second, first):
        yield symmetric_root(np.kron(x2, z0) + 2 * np.kron(x1, z1) + np.kron(x0, z2), 1e-13)


def _weighted_squares(weight: Array) -> list[Array]:
    """Return the weighted sums of squares of the coefficients, their central slopes and their bends."""
    identity = np.eye(len(weight))
    differences = (identity[2:] - identity[:-2]) / 2, np.diff(identity, 2, axis=0)
    return [np.diag(weight), *(rows.T * weight[1:-1] @ rows for rows in differences)]
